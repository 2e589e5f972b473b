"""What ``credo.estimate`` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from credo.display.summary import Block, Summary, Table, number
from credo.distributions.core.base import Distribution
from credo.distributions.derived.mixture import Mixture
from credo.estimation.layout import JointLayout, Layout
from credo.estimation.plot import plot
from credo.estimation.priors import NamedPriors
from credo.inference.answer import Answer
from credo.inference.fitted import Fitted
from credo.inference.priors import Prior, brief
from credo.inference.profile import Profile
from credo.inference.results import METHODS, ByName
from credo.numerics.arrays import Floats, Integers, tails
from credo.statistics.dataset import Observations

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 30
_PREDICTIVE_DRAWS = 256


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
        if self.layout.vector != "p":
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
        if self.method != "posterior" or (exact and self.family == "Categorical"):
            return self.distribution
        if exact:
            from credo.distributions.multivariate.dirichlet_multinomial import DirichletMultinomial

            return DirichletMultinomial(alpha=exact.alpha, **self.layout.known)
        return Mixture([*map(self.layout.member, _spread_out(self.printed).T.tolist())])

    def _prior_text(self, name: str) -> str:
        prior = self.priors.get(name)
        if prior is None or isinstance(prior, float):
            return "" if prior is None else f"fixed at {prior:.15g}"
        widened = ", widened" * (name in self._priors.widened)
        return brief(prior) + widened + " *" * (name in self._priors.defaults)

    def _prior_texts(self, positions: list[int]) -> list[str]:
        return [self._prior_text(self._names[j]) for j in positions]

    def _verdict(self) -> str:
        if self.method == "posterior":
            return self.diagnostics.verdict
        profiled = "likelihood" if self.method == "mle" else "posterior density"
        exact = self.family == "Uniform" and self.method == "mle"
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
        blocks: list[Block] = [Table((), facts, labels=2), table]
        if self._priors.defaults:
            wider = " It was widened where the data outgrew it." * bool(self._priors.widened)
            blocks.append(f"* Default prior: weak, and in the data's own units.{wider}")
        blocks += [f"Note: {note}" for note in self.notes]
        return Summary(f"{self.family} distribution", [*blocks, self._verdict()])

    def record(self) -> dict[str, Any]:
        """The summary as plain data."""
        own = {"family": self.family, "method": self.method, "rows_used": self._weight}
        priors = {name: self._prior_text(name) for name in self.priors}
        return own | self._record() | {"priors": priors}

    def plot(self) -> "Figure":
        """The fit over its data, and each parameter's posterior or profile likelihood."""
        return plot(self, self.layout, self.distribution, self.priors, self._data, self.family)

    def _fields(self) -> dict[str, Any]:
        # A profile needs the rows, so the printed intervals go with the estimate.
        ends = [] if self.method == "posterior" else [*map(self.interval, self._names)]
        return {
            "family": self.family,
            "method": self.method,
            "prob": self.prob,
            "intervals": np.array(ends),
            "layout": {key: value for key, value in vars(self.layout).items() if key != "family"},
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
        # Only a posterior's layout makes members, and its distribution is never a limit.
        kind = JointLayout if family == "MultivariateNormal" else Layout
        layout = kind(type(member), names, dict(saved["known"]), str(saved["vector"]))
        answer = Answer.from_fields(fields["answer"], len(names), method)
        by_name, *marked = fields["priors"]
        priors = NamedPriors(dict(by_name), *(tuple(map(str, each)) for each in marked))
        sound = (
            isinstance(member, Distribution)
            and all(isinstance(prior, Distribution | float) for prior in by_name.values())
            and (answer.posterior is None or answer.posterior.alpha.shape == (len(names),))
            and fields["intervals"].shape == ((0,) if method == "posterior" else (len(names), 2))
        )
        if not sound:
            raise ValueError("its estimates do not match its parameters")
        tails(prob := float(fields["prob"]))
        weight = float(fields["weight"])
        fit = cls(method, answer, layout, member, priors, weight, prob=prob, family=family)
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


def _spread_out(draws: Floats) -> Floats:
    """The middle draw of each of 256 equal cells, which stand for them all better than any 256."""
    values = draws.reshape(len(draws), -1)
    varying = values[np.ptp(values, axis=1) > 0]
    cells = [np.arange(values.shape[1])]
    for level in range(_PREDICTIVE_DRAWS.bit_length()):
        key = varying[level % len(varying)]
        cells = [cell[key[cell].argsort()] for cell in cells]
        if len(cells) < _PREDICTIVE_DRAWS:
            cells = [half for cell in cells for half in np.array_split(cell, 2)]
    return values[:, [cell[len(cell) // 2] for cell in cells]]
