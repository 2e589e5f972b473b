"""Estimate a distribution's parameters, and say how well they are known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import partial
from typing import Any

import numpy as np

from credo.data.frames import kind_of
from credo.distributions.core.base import Distribution
from credo.distributions.core.family import Parametric
from credo.distributions.core.univariate import Univariate
from credo.errors import LimitError, ParameterError, quoted, require_choice
from credo.estimation.concentrations import concentration_rows
from credo.estimation.enumeration import enumerated, split_discrete
from credo.estimation.evidence import evidence
from credo.estimation.functions import OwnModel
from credo.estimation.independent_rows import IndependentRows
from credo.estimation.joint_normal import joint_normal_rows
from credo.estimation.priors import NamedPriors, complete
from credo.estimation.result import Estimate
from credo.estimation.scalars import scalar_rows
from credo.estimation.shares import CategoryTotals
from credo.estimation.solve import solve
from credo.inference.evidence import Evidence
from credo.inference.hmc.sampler import Effort
from credo.inference.priors import Prior, checked_priors
from credo.inference.results import METHODS
from credo.numerics.arrays import Floats, Seed, checked_seed, generator, tails
from credo.numerics.primitives import Value
from credo.numerics.threads import serial_blas, using_threads
from credo.progress import progress
from credo.statistics.dataset import Observations, Vectors

MOST_WEIGHT = 1e13


def estimate(
    family: Any = None,
    x: object = None,
    /,
    weights: object = None,
    *,
    method: str = "posterior",
    priors: object = None,
    start: Mapping[str, float] | None = None,
    column: str | None = None,
    columns: Sequence[str] | None = None,
    prob: float = 0.95,
    draws: int | None = None,
    effort: float = 1.0,
    rng: Seed = None,
    threads: int | None = None,
    **known: object,
) -> Estimate:
    """Estimate the parameters of ``family``, such as ``credo.Gamma``, from the values ``x``.

    ``x``, ``weights``, ``column`` and ``columns`` are as in the family's ``fit``, and so are
    ``known`` parameters. ``method`` is posterior, map or mle. ``priors`` maps parameter names to
    distributions, or to numbers that fix them. The others get weak defaults, which are printed.

    ``family`` may be a function of named parameters that returns a distribution, written with
    NumPy. An argument that is a keyword here, has a default or names a column of the table ``x`` is
    data. Each parameter needs a prior, but under "mle". ``start`` guides the search.

    ``prob`` is the probability in each printed interval. A posterior has at least ``draws``
    draws, and ``effort`` multiplies the work that may be spent on passing its checks.

    >>> import credo
    >>> waits = [0.002, 0.03, 0.11, 0.4, 0.9, 2.7]
    >>> fit = estimate(credo.Gamma, waits, method="mle")
    >>> round(fit.sd["shape"], 4), round(fit.test(shape=1).p_value, 4)
    (0.1893, 0.0265)
    >>> estimate(credo.Gamma, waits, priors={"shape": credo.Uniform(0, 5)}, rng=0).diagnostics.ok
    True
    """
    family = known.pop("family", None) if family is None else family
    x = known.pop("x", None) if x is None else x  # Otherwise x= is a function's own argument.
    own = callable(family) and not isinstance(family, type)
    if not own:
        _require_family(family, start, known)
        _require_columns(family, column, columns)
    require_choice("method", method, METHODS)
    tails(prob)
    plan, rng = Effort.checked(effort, draws), checked_seed(rng)
    known = {name: value for name, value in known.items() if value is not None}
    with using_threads(threads), np.errstate(all="ignore"), progress("Estimating"):
        if own:
            model = OwnModel.read(family, x, weights, column, known, start)
            fit = _Task(model, method, plan).estimate(priors, generator(rng))
        elif family._parameter_kind == "shares":
            totals = CategoryTotals.read(family, x, weights, column, columns, known)
            fit = totals.estimate(priors, method, plan.draws, generator(rng))
        else:
            if issubclass(family, Parametric):
                data: Observations | Vectors = Observations.read(x, weights, column)
            else:
                data = family._rows(x, weights, columns)
            sample = _FamilyModel(family, data, known, rough=method == "posterior")
            fit = _Task(sample, method, plan).estimate(priors, generator(rng))
    return replace(fit, prob=float(prob), family=fit.layout.title, _library=kind_of(x))


@dataclass(frozen=True)
class _FamilyModel:
    """Draws from one member of a ``family``. ``rough`` is as in ``scalar_rows``."""

    family: Any
    data: Observations | Vectors
    known: Mapping[str, Value]
    rough: bool

    def rows(self, priors: Mapping[str, Prior]) -> IndependentRows:
        """The likelihood. A number in ``priors`` fixes its parameter."""
        fixed = {name: value for name, value in priors.items() if isinstance(value, float)}
        both = self.known.keys() & priors.keys()
        if both := {name for name in both if not np.array_equal(self.known[name], priors[name])}:
            raise ParameterError(
                f"{quoted(sorted(both))} is both a keyword and in priors. Drop one."
            )
        known = {**self.known, **fixed}
        if isinstance(self.data, Observations):
            return scalar_rows(self.family, self.data, known, priors, self.rough)
        if self.family._parameter_kind == "concentrations":
            return concentration_rows(self.family, self.data, known)
        return joint_normal_rows(self.data, known)

    def reweighted(self, x: Floats, weights: Floats) -> "_FamilyModel":
        return replace(self, data=Observations.read(x, weights))


@dataclass(frozen=True)
class _Task:
    """A family or a function with its data, which can be fitted under any priors."""

    model: _FamilyModel | OwnModel
    method: str
    effort: Effort

    def estimate(self, priors: object, rng: np.random.Generator) -> Estimate:
        """The fit, with what it needs to be fitted again to other rows or under other priors."""
        fit, model = self._solve(priors, rng), self.model
        fit = replace(fit, _null=self._evidence, _again=partial(self._reweighted, fit.priors))
        if isinstance(model, OwnModel):
            return replace(fit, _model=model)
        return replace(fit, _data=model.data) if isinstance(model.data, Observations) else fit

    def _solve(self, priors: object, rng: np.random.Generator) -> Estimate:
        rows, completed, discrete = self._posed(priors)
        with serial_blas():
            if discrete:
                return enumerated(rows, completed, discrete, self.effort, rng)
            return solve(rows, completed, self.method, self.effort, rng)

    @np.errstate(all="ignore")
    def _evidence(self, priors: Mapping[str, Prior], rng: np.random.Generator) -> Evidence:
        rows, completed, discrete = self._posed(priors)
        if not discrete:
            return evidence(rows, completed, self.effort, rng)
        found = enumerated(rows, completed, discrete, self.effort, rng)._evidence
        assert found is not None
        return found(rng)

    def _reweighted(self, priors: Mapping[str, Prior], x: Floats, weights: Floats) -> Estimate:
        return replace(self, model=self.model.reweighted(x, weights))._solve(priors, generator(0))

    def _posed(self, priors: object) -> tuple[IndependentRows, NamedPriors, dict[str, Univariate]]:
        """The likelihood and all its priors, with each that is discrete fixed and listed apart."""
        if isinstance(priors, Distribution):
            raise ParameterError(
                "priors maps each parameter's name to its own prior. For a conjugate prior on "
                "them all, use credo.Belief with prior=."
            )
        priors, discrete = split_discrete(priors, self.method)
        given = checked_priors(priors, self.method)
        rows = self.model.rows(given)
        if rows.weight > MOST_WEIGHT:
            raise LimitError(
                f"The weights sum to {rows.weight:.3g}, and above {MOST_WEIGHT:.0e} rounding "
                "hides the uncertainty. Weights count as repeated rows: scale them down."
            )
        return rows, complete(rows, given, self.method), discrete


def _require_family(family: object, start: object, known: Mapping[str, object]) -> None:
    for keyword in known:
        keywords = ["weights", *(estimate.__kwdefaults__ or ())]
        if nearest := get_close_matches(keyword, keywords, 1, 0.8):
            raise ParameterError(
                f'estimate has no keyword "{keyword}". Did you mean "{nearest[0]}"?'
            )
    if start is not None:
        raise ParameterError("start= is for a function of your own. A family finds its own start.")
    if isinstance(family, Distribution):
        name = type(family).__name__
        raise ParameterError(
            f"Give the family itself, credo.{name}, and any known parameters as keywords."
        )
    if not (
        isinstance(family, type) and issubclass(family, Distribution) and hasattr(family, "fit")
    ):
        shown = getattr(family, "__name__", None) or repr(family)[:60]
        raise ParameterError(
            "The first argument is a family that can be fitted, as in estimate(credo.Gamma, x), "
            f"or a function that returns a distribution, not {shown}."
        )
    if family._parameter_kind is None:
        raise ParameterError(
            f"estimate does not take {family.__name__}. Its fit gives the maximum likelihood, and "
            "credo.Belief the exact posterior under a conjugate prior, where there is one."
        )


def _require_columns(family: type[Distribution], column: object, columns: object) -> None:
    """Refuse the keyword that the family's own ``fit`` does not take."""
    takes_one = issubclass(family, Univariate)
    if (columns if takes_one else column) is not None:
        right, wrong = ("column", "columns") if takes_one else ("columns", "column")
        raise ParameterError(f"{family.__name__} takes {right}=, not {wrong}=.")
