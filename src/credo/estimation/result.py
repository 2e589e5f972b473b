"""What ``credo.estimate`` returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from credo.data.frames import frame_like
from credo.display.summary import Block, Summary, TextTable, number
from credo.distributions.core.base import Distribution
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.categorical import Categorical
from credo.distributions.multivariate.dirichlet_multinomial import DirichletMultinomial
from credo.errors import CredoError, ParameterError, require_choice
from credo.estimation.function_layout import Fingerprint, FunctionLayout
from credo.estimation.functions import OwnModel
from credo.estimation.layout import JointLayout, Layout, require_known
from credo.estimation.plot import draw_curve, plot
from credo.estimation.predictions import CrossValidation, cross_validate, predictions, predictive
from credo.estimation.priors import NamedPriors
from credo.inference.answer import Answer
from credo.inference.evidence import BayesFactor, Evidence
from credo.inference.fitted import Fitted
from credo.inference.priors import Prior, brief
from credo.inference.profile import Profile
from credo.inference.results import METHODS, ByName
from credo.numerics.arrays import Floats, Integers, Seed, generator, tails
from credo.progress import progress
from credo.statistics.dataset import Observations, chunks_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS, _MOST_VALUES = 30, 8


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Fitted):
    """A family's parameters, with their uncertainty. ``prob`` is that of each printed interval.

    ``distribution`` is the member at the estimate, or at the posterior medians (a vector's means).
    """

    method: str
    answer: Answer
    layout: Layout
    distribution: Any
    _priors: NamedPriors
    _weight: float
    _surface: Profile | None = None
    prob: float = 0.95
    _data: Observations | None = None
    _library: str = "polars"
    family: str = ""
    probabilities: Mapping[str, Categorical] = field(default_factory=dict)
    """The posterior of each parameter that has a discrete prior."""
    _evidence: Callable[[np.random.Generator], Evidence] | None = None
    _null: Callable[[Mapping[str, Prior], np.random.Generator], Evidence] | None = None
    """The evidence under other priors."""
    _again: Callable[[Floats, Floats], "Estimate"] | None = None
    """The same fit, to these values with these weights."""
    _model: OwnModel | None = None
    _fingerprint: Fingerprint | None = None
    """That of a loaded fit's function."""

    @property
    def formula(self) -> str:
        """What a comparison calls this model: the name of its family or its function."""
        return self.family

    @cached_property
    def priors(self) -> ByName[Prior]:
        """The distribution or the fixed value that each parameter had, defaults included."""
        return ByName(self._priors.by_name)

    @property
    def _names(self) -> tuple[str, ...]:
        return self.layout.names

    @cached_property
    def _fixed(self) -> dict[int, float]:
        priors = enumerate(map(self.priors.get, self._names))
        return {position: prior for position, prior in priors if isinstance(prior, float)}

    @property
    def _kind(self) -> str:
        return self._library

    def _profile(self) -> Profile | None:
        return self._surface

    def _correlation(self) -> Floats:
        if not self.layout.are_shares:
            return super()._correlation()
        odds = np.sqrt(self._moments[0] / (1 - self._moments[0]))
        return np.where(np.eye(len(odds), dtype=bool), 1.0, -np.outer(odds, odds))

    def _posterior_intervals(self, positions: Integers, prob: float) -> Floats:
        if (exact := self.answer.posterior) is None:
            return super()._posterior_intervals(positions, prob)
        return np.array([exact.marginal(j).interval(prob) for j in positions.tolist()]).T

    @cached_property
    def predictive(self) -> Any:
        """The distribution of a new value. A posterior's allows for the parameters' uncertainty.

        That is exact for shares, and otherwise a mixture over 256 of the draws.
        """
        exact = self.answer.posterior
        if self.method != "posterior" or (exact and isinstance(self.distribution, Univariate)):
            return self.distribution
        if exact:
            return DirichletMultinomial(alpha=exact.alpha, **self.layout.known)
        return predictive(self.layout, self.printed)

    @property
    def _is_own(self) -> bool:
        return isinstance(self.layout, FunctionLayout)

    def _function_layout(self) -> FunctionLayout:
        if not isinstance(self.layout, FunctionLayout):
            raise ParameterError(
                "This is for a function of your own. For a family, use predictive."
            )
        return self.layout

    @np.errstate(all="ignore")
    def with_function(self, function: Callable[..., Distribution], /, **data: object) -> Self:
        """A loaded fit with its function again, so that it can predict. A file holds no code.

        The function must be the one that was fitted. ``data`` are any other arguments of it.
        """
        if self._model is not None:
            raise ParameterError("This fit has its function already. To try another, fit that one.")
        layout = self._function_layout().with_function(function, data)
        if self._fingerprint is not None:
            self._fingerprint.require_match(layout, [*self.coef.values()])
        fit = replace(self, layout=layout)
        fit._profiled.update(self._profiled)
        return fit

    @np.errstate(all="ignore")
    def predict(
        self,
        new: object = None,
        /,
        *,
        interval: str = "mean",
        prob: float | None = None,
        **arrays: object,
    ) -> Any:
        """A function's ``mean`` for each row, with ``lower`` and ``upper`` bounds.

        The rows are those that were fitted, those of the table ``new``, or ``arrays`` for the
        function's arguments. The ``interval`` is for the "mean", or for a new "outcome".
        """
        require_choice("interval", interval, ["mean", "outcome"])
        layout, model, values = self._function_layout(), self._model, self.printed[:, 0, 0].tolist()
        table = None if new is None else chunks_of(new).to_table()
        if new is None and not arrays and model and layout.columns:
            table = model.table
        if table is not None or arrays:
            layout, complete = layout.at_new_rows(table, arrays, values)
        else:
            shape = model.outcome.x.shape if model else layout.member(values).batch_shape
            complete = np.ones(shape or 1, dtype=bool)
        figures = np.full((3, len(complete)), np.nan)
        if rows := int(complete.sum()):
            figures[:, complete] = self._predicted(layout, rows, interval == "outcome", prob)
        columns = dict(zip(("mean", "lower", "upper"), figures, strict=True))
        return frame_like(self._library, columns) if table is None else table.answer(columns)

    def _predicted(
        self, layout: Layout, rows: int, outcome: bool = False, prob: float | None = None
    ) -> Floats:
        best = None if self.method == "posterior" else [*self.coef.values()]
        return predictions(
            layout, self.printed, best, rows, outcome, self.prob if prob is None else prob
        )

    def _require_posterior(self, what: str) -> Callable[[np.random.Generator], Evidence]:
        if self._evidence is None:
            raise ParameterError(
                f"{what} needs a posterior and its rows, so not a point estimate or a loaded fit. "
                "Fit it again with the default method."
            )
        return self._evidence

    @np.errstate(all="ignore")
    def evidence(self, *, rng: Seed = 0) -> Evidence:
        """The probability of the data, averaged over the priors, which must be proper."""
        return replace(self._require_posterior("The evidence")(generator(rng)), formula=self.family)

    def bayes_factor(
        self,
        rival: "Estimate | Mapping[str, float] | None" = None,
        /,
        *,
        rng: Seed = 0,
        **fixed: float,
    ) -> BayesFactor:
        """This model's evidence over that of a ``rival`` fit to the same data, or of a point null.

        The null has some parameters ``fixed``, and the others keep their priors.

        >>> import credo
        >>> coin = credo.estimate(credo.Binomial, [9], n=10, priors={"p": credo.Beta(1, 1)}, rng=0)
        >>> round(float(coin.bayes_factor(p=0.5)))
        9
        """
        mine = self.evidence(rng=rng)
        if isinstance(rival, Estimate) and not fixed:
            if self._outcome_sums() != rival._outcome_sums():
                raise ParameterError("A Bayes factor compares two fits to the same values.")
            theirs = rival.evidence(rng=rng)
            if theirs.formula == mine.formula:
                mine = replace(mine, formula="this fit")
                theirs = replace(theirs, formula="its rival")
            return BayesFactor(mine, theirs)
        if not (isinstance(rival, Mapping | None) and (fixed := {**(rival or {}), **fixed})):
            example = f"{self._names[0]}=0"
            raise ParameterError(f"Give another fit, or the null's values, as in {example}.")
        if self._null is None:
            raise ParameterError("For shares, compare evidence() with the null's own logpdf.")
        require_known(self.family, fixed, self._names)
        null = self._null({**self.priors, **fixed}, generator(rng))
        stated = ", ".join(f"{name} = {value:g}" for name, value in fixed.items())
        return BayesFactor(replace(mine, formula="the alternative"), replace(null, formula=stated))

    @np.errstate(all="ignore")
    def loo(self) -> CrossValidation:
        """Leave-one-out cross-validation: how well the model predicts each row from the others."""
        self._require_posterior("Cross-validation")
        x, weights = self._outcome()

        def refit(weights: Floats) -> Floats | None:
            assert self._again is not None
            try:
                fit = self._again(x, weights)
            except CredoError:
                return None
            return fit.printed if fit.diagnostics.ok else None

        with progress("Cross-validating"):
            return cross_validate(self.layout, self.printed, x, weights, refit, self.diagnostics)

    def _outcome(self) -> tuple[Floats, Floats]:
        """Each row's value and weight."""
        if self._model is not None:
            return self._model.outcome.x, self._model.outcome.counts
        if self._data is None:
            raise ParameterError(f"This needs one number for each row, which {self.family} lacks.")
        x, weights = self._data.reduce(
            lambda rows: np.array([rows.x, rows.counts]), lambda a, b: np.hstack([a, b])
        )
        return x, weights

    def _outcome_sums(self) -> list[str]:
        """Figures that two fits to the same values share."""
        if self._model is None and self._data is None:
            return [f"{self._weight:.9g}"]
        x, weights = self._outcome()
        return [f"{weights @ abs(x) ** power:.9g}" for power in (0, 0.5, 1)]

    def _prior_text(self, name: str) -> str:
        prior = self.priors.get(name)
        if prior is None or isinstance(prior, float):
            return "" if prior is None else f"fixed at {prior:.15g}"
        widened = ", widened" * (name in self._priors.widened)
        if isinstance(prior, Categorical):
            return f"{len(prior.p):,} values"
        return brief(prior) + widened + " *" * (name in self._priors.defaults)

    def _prior_texts(self, positions: list[int]) -> list[str]:
        return [self._prior_text(self._names[j]) for j in positions]

    def _verdict(self) -> str:
        if self.method == "posterior":
            return self.diagnostics.verdict
        profiled = "likelihood" if self.method == "mle" else "posterior density"
        exact = self.layout.are_ends and self.method == "mle"
        basis = "exact for this family" if exact else "a large-sample approximation"
        return (
            f"Log likelihood {number(self.loglik, 0.1)}. The intervals come from the profile "
            f"{profiled}, and their level is {basis}."
        )

    def summary(self, prob: float | None = None) -> Summary:
        """Each parameter with its interval and prior, and the verdict."""
        facts = [("Rows", f"{self._weight:,.15g}"), ("Method", METHODS[self.method])]
        if (n := self.layout.known.get("n")) is not None:
            facts.insert(1, ("Trials", "given for each row" if np.ndim(n) else f"{n:,.0f}"))
        if self.layout.vector in self.priors:
            facts.append(("Prior", self._prior_text(self.layout.vector)))
        listed = self.shown[:MOST_ROWS].tolist()
        left_out = {listed[-1]: len(self.shown) - len(listed)}
        table = self._parameter_table(self.prob if prob is None else prob, listed, left_out)
        blocks: list[Block] = [TextTable((), facts, labels=2), table]
        for name, own in self.probabilities.items():
            likely = np.sort(np.argsort(-own.p)[:_MOST_VALUES])
            cells = [(f"{own._numbers[at]:.6g}", number(own.p[at])) for at in likely]
            blocks.append(TextTable((name, "probability"), cells, labels=0))
        if self._priors.defaults:
            wider = " It was widened where the data outgrew it." * bool(self._priors.widened)
            blocks.append(f"* Default prior: weak, and in the data's own units.{wider}")
        blocks += [f"Note: {note}" for note in self.notes]
        kind = type(self.distribution).__name__
        title = f"{kind} model: {self.family}" if self._is_own else f"{self.family} distribution"
        return Summary(title, [*blocks, self._verdict()])

    def record(self) -> dict[str, Any]:
        """The summary as plain data."""
        own = {"family": self.family, "method": self.method, "rows_used": self._weight}
        priors = {name: self._prior_text(name) for name in self.priors}
        return own | self._record() | {"priors": priors}

    def plot(self) -> "Figure":
        """The fit over its data, and each parameter's posterior or profile likelihood."""
        curve = (
            partial(draw_curve, self._model, self._predicted, self.prob) if self._model else None
        )
        return plot(
            self, self.layout, self.distribution, self.priors, self._data, self.family, curve
        )

    def _fields(self) -> dict[str, Any]:
        # A profile needs the rows, so the printed intervals go with the estimate.
        ends = [] if self.method == "posterior" else [*map(self.interval, self._names)]
        layout, known, fingerprint = self.layout, self.layout.known, self._fingerprint
        if isinstance(layout, FunctionLayout):
            known = layout.constants
            if self._model is not None:
                fingerprint = Fingerprint.of(layout, [*self.coef.values()])
        return {
            "family": self.family,
            "method": self.method,
            "prob": self.prob,
            "intervals": np.array(ends),
            "layout": {"names": layout.names, "known": known, "vector": layout.vector},
            "own": self._is_own,
            "fingerprint": fingerprint,
            "probabilities": dict(self.probabilities),
            "distribution": self.distribution,
            "priors": self._priors,
            "weight": self._weight,
            "answer": self.answer.to_fields(),
        }

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        fields = fields if "layout" in fields else _from_format_1(fields)
        family, method, saved = str(fields["family"]), fields["method"], fields["layout"]
        names, member = tuple(map(str, saved["names"])), fields["distribution"]
        discrete, known = dict(fields.get("probabilities", {})), dict(saved["known"])
        if fields.get("own"):
            layout: Layout = FunctionLayout.without_function(names, known)
        else:  # Only a posterior's layout makes members, and its distribution is never a limit.
            joint = getattr(member, "_parameter_kind", None) == "mean and covariance"
            kind = JointLayout if joint else Layout
            layout = kind(type(member), names, known, str(saved["vector"]))
        answer = Answer.from_fields(fields["answer"], len(names), method)
        by_name, *marked = fields["priors"]
        priors = NamedPriors(dict(by_name), *(tuple(map(str, each)) for each in marked))
        sound = (
            isinstance(member, Distribution)
            and all(isinstance(prior, Distribution | float) for prior in by_name.values())
            and all(isinstance(each, Categorical) for each in discrete.values())
            and (answer.posterior is None or answer.posterior.alpha.shape == (len(names),))
            and fields["intervals"].shape == ((0,) if method == "posterior" else (len(names), 2))
        )
        if not sound:
            raise ValueError("its estimates do not match its parameters")
        tails(prob := float(fields["prob"]))
        fit = cls(method, answer, layout, member, priors, float(fields["weight"]), prob=prob)
        fingerprint = Fingerprint.restored(fields.get("fingerprint"))
        fit = replace(fit, family=family, probabilities=discrete, _fingerprint=fingerprint)
        for name, (low, high) in zip(names, fields["intervals"].tolist(), strict=False):
            fit._profiled[name, prob] = low, high
        return fit


def _from_format_1(fields: Mapping[str, Any]) -> dict[str, Any]:
    """There, the answer also held the model, and every method's means and sds."""
    old = fields["answer"]
    values, errors, draws = old["values"], old["errors"], old["draws"]
    answer = {name: old[name] for name in ("diagnostics", "notes", "loglik")}
    answer |= {"freedom": np.inf, "log_evidence": np.nan, "correlated": old["correlation"]}
    if draws is None:
        answer |= {"centred": values[:, None, None], "estimate": values, "errors": errors}
    else:
        answer |= {"centred": draws, "moments": np.stack([values, errors])}
    return {**fields, **old, "answer": answer | {"posterior": old["exact"]}}
