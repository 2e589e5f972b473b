"""What ``credo.estimate`` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.archive.saveable import Saveable
from credo.data.frames import frame_like
from credo.display.summary import Summarised, Summary
from credo.distributions.derived.mixture import Mixture
from credo.distributions.fitting.observations import Observations
from credo.errors import ParameterError, require_choice
from credo.estimation.answer import Answer, LikelihoodRatio, Surface
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.results import ByName, quantiles
from credo.numerics.arrays import Floats, frozen, tails
from credo.numerics.threads import serial_blas

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PREDICTIVE_DRAWS = 256


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(Summarised, Saveable):
    """A family's parameters, with their uncertainty. ``prob`` is that of each printed interval."""

    family: str
    method: str
    answer: Answer
    prob: float
    _surface: Surface | None = None
    _data: Observations | None = None
    _kind: str = "polars"
    _intervals: dict[tuple[str, float], tuple[float, float]] = field(default_factory=dict)

    def _by_name(self, values: Any) -> ByName[Any]:
        return ByName(zip(self.answer.names, values, strict=True))

    @cached_property
    def coef(self) -> ByName[float]:
        """Each parameter's posterior mean, or its estimate."""
        return self._by_name(self.answer.values.tolist())

    @cached_property
    def sd(self) -> ByName[float]:
        """Each parameter's posterior sd, or its standard error, which is NaN on a bound."""
        return self._by_name(self.answer.errors.tolist())

    @cached_property
    def cov(self) -> Floats:
        """The covariance, in the order of ``coef``. For "mle" it is the inverse information."""
        values, errors, correlation = (
            self.answer.values,
            self.answer.errors,
            self.answer.correlation,
        )
        with np.errstate(all="ignore"):
            if correlation is None:
                odds = np.sqrt(values / (1 - values))
                correlation = np.where(np.eye(len(odds), dtype=bool), 1.0, -np.outer(odds, odds))
            return frozen(errors[:, None] * correlation * errors)

    @cached_property
    def draws(self) -> ByName[Floats]:
        """Each parameter's equally weighted posterior draws, as (chains, draws)."""
        if self.answer.draws is None:
            raise ParameterError(f'method="{self.method}" has no draws. Use the default method.')
        return self._by_name(frozen(self.answer.draws).swapaxes(1, 2))

    @property
    def loglik(self) -> float:
        """The log likelihood at a point estimate, with all its constants."""
        if self.method == "posterior":
            raise ParameterError('A posterior has no one log likelihood. Use method="mle".')
        return self.answer.loglik

    @cached_property
    def priors(self) -> ByName[Any]:
        """The distribution or the fixed value that each parameter had, defaults included."""
        return ByName(self.answer.priors.by_name)

    @property
    def diagnostics(self) -> Diagnostics:
        return self.answer.diagnostics

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about this estimate."""
        return tuple(filter(None, self.answer.notes))

    @property
    def distribution(self) -> Any:
        """The distribution at the estimate, or at the posterior medians (a vector's means)."""
        return self.answer.distribution

    @cached_property
    def predictive(self) -> Any:
        """The distribution of a new value. A posterior's allows for the parameters' uncertainty.

        That is exact for shares, and otherwise a mixture over 256 of the draws.
        """
        answer = self.answer
        if answer.draws is None or (answer.exact and self.family == "Categorical"):
            return answer.distribution
        if answer.exact:
            from credo.distributions.multivariate.dirichlet_multinomial import DirichletMultinomial

            return DirichletMultinomial(alpha=answer.exact.alpha, **answer.layout.known)
        members = map(answer.layout.member, _spread_out(answer.draws).T.tolist())
        return Mixture(list(members))

    def interval(self, name: str, prob: float | None = None) -> tuple[float, float]:
        """A parameter's equal-tailed posterior interval, or a point estimate's profile interval.

        >>> import credo
        >>> fit = credo.estimate(credo.Poisson, [0, 0, 0], method="mle")
        >>> [round(end, 4) for end in fit.interval("rate")]
        [0.0, 0.6402]
        """
        prob = self.prob if prob is None else prob
        tails(prob)
        if name not in self.coef:
            require_choice("parameter", name, self.coef)
        if (key := (name, float(prob))) not in self._intervals:
            self._intervals[key] = self._interval(name, float(prob))
        return self._intervals[key]

    @cached_property
    def _positions(self) -> ByName[int]:
        return self._by_name(range(len(self.answer.names)))

    def _interval(self, name: str, prob: float) -> tuple[float, float]:
        position, answer = self._positions[name], self.answer
        if isinstance(self.priors.get(name), float):
            return self.coef[name], self.coef[name]
        if answer.exact:
            low, high = answer.exact.marginal(position).interval(prob)
        elif answer.draws is not None:
            low, high = quantiles(answer.draws[position].flatten(), np.array(tails(prob))).tolist()
        else:
            surface = self._live(f"an interval other than its {100 * self.prob:.4g}%")
            with serial_blas():
                low, high = surface.ends(position, surface.fall(prob))
        return low, high

    def test(self, values: Mapping[str, Any] | None = None, /, **fixed: Any) -> LikelihoodRatio:
        """The likelihood-ratio test of fixing some parameters, by keyword or in a dict.

        >>> import credo
        >>> fit = credo.estimate(credo.Categorical, [0, 1, 2], [10, 25, 25], method="mle")
        >>> fit.test(p=[1 / 3, 1 / 3, 1 / 3])
        LikelihoodRatio(statistic=8.451, df=2, p_value=0.0146)
        """
        if self.method != "mle":
            raise ParameterError('A likelihood-ratio test needs method="mle".')
        fixed = {**values, **fixed} if isinstance(values, Mapping) else fixed
        if (
            not fixed
            or not isinstance(values, Mapping | None)
            or any(v is None for v in fixed.values())
        ):
            raise ParameterError("Give the values to test, as in test(shape=1).")
        fixed = {name: float(v) if isinstance(v, Real) else v for name, v in fixed.items()}
        with serial_blas():
            return self._live("a test").test(fixed)

    def _live(self, what: str) -> Surface:
        if self._surface is None:
            raise ParameterError(
                f"A loaded estimate holds no rows, so it cannot give {what}. Estimate it again."
            )
        return self._surface

    def summary(self, prob: float | None = None) -> Summary:
        """Each parameter with its interval and prior, and the verdict."""
        from credo.estimation.summary import summarise

        return summarise(self, self.prob if prob is None else prob)

    def table(self, prob: float | None = None) -> Any:
        """Every parameter in a frame like the data's: its mean or estimate, sd and interval."""
        from credo.estimation.summary import parameter_columns

        return frame_like(self._kind, parameter_columns(self, self.answer.names, prob))

    def record(self) -> dict[str, Any]:
        """The summary as plain data."""
        from credo.estimation.summary import record

        return record(self)

    def plot(self) -> "Figure":
        """The fit over its data, and each parameter's posterior or profile likelihood."""
        from credo.estimation.plot import plot

        return plot(self, self._surface, self._data)

    def _fields(self) -> dict[str, Any]:
        from credo.estimation.saving import to_fields

        return to_fields(self)

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> "Estimate":
        from credo.estimation.saving import from_fields

        return from_fields(fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._fields(),)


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
