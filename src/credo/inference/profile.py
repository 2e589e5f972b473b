"""Profile-likelihood intervals, and likelihood-ratio tests by Wilks's theorem."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np

from credo.display.summary import number
from credo.distributions.continuous.gamma import Gamma
from credo.errors import ParameterError
from credo.inference.bounds import Bounds
from credo.numerics.arrays import Floats

_LONGEST_STRIDE = 4.0  # In a bounded coordinate, which is like a logarithm.
_LEVEL = 1e-4


class LikelihoodRatio(NamedTuple):
    """Twice the log likelihood that fixing ``df`` parameters costs, and the p-value of that."""

    statistic: float
    df: int
    p_value: float

    def __repr__(self) -> str:
        statistic, p_value = number(self.statistic, digits=4), number(self.p_value)
        return f"LikelihoodRatio(statistic={statistic}, df={self.df}, p_value={p_value})"

    @classmethod
    def of(cls, fall: float, count: int, on_boundary: bool = False) -> "LikelihoodRatio":
        """Twice the ``fall`` is χ². With one value ``on_boundary``, it is half a χ² of one less."""
        fall = max(fall, 0.0)
        p_value = _chi_squared_tail(fall, count)
        if on_boundary:
            p_value = (p_value + _chi_squared_tail(fall if fall > 1e-9 else 0.0, count - 1)) / 2
        return cls(2 * fall, count, p_value)


def _chi_squared_tail(fall: float, count: int) -> float:
    return float(Gamma(count / 2, rate=1.0).sf(fall)) if count else float(fall <= 0)


class Profile(ABC):
    """What a point estimate is the top of. It rests on the rows, so it is not saved."""

    def fall(self, prob: float) -> float:
        """How far the profile falls at the ends of an interval."""
        return float(Gamma(0.5, rate=1.0).quantile(prob))

    @abstractmethod
    def ends(self, position: int, fall: float) -> tuple[float, float]:
        """Where one parameter's profile has fallen that far, or else its bound."""

    @abstractmethod
    def test(self, fixed: Mapping[str, Any]) -> LikelihoodRatio:
        """Compare the maximum with the one that has these further parameters fixed."""


@dataclass(frozen=True)
class QuadraticInLogs(Profile):
    """Wald's approximation for positive parameters, from their ``values`` and ``errors``."""

    values: Floats
    errors: Floats

    @np.errstate(over="ignore")
    def ends(self, position: int, fall: float) -> tuple[float, float]:
        value = self.values[position]
        factor = np.exp(math.sqrt(2 * fall) * self.errors[position] / value)
        return float(value / factor), float(value * factor)

    def test(self, fixed: Mapping[str, Any]) -> NoReturn:
        raise ParameterError("Fit again with those settings fixed, and compare the log_evidence.")


@dataclass(frozen=True)
class ProfileCurve:
    """The ``fall`` from the top at each value of one parameter, which lies between two bounds.

    The walk starts at ``centre``, which is the estimate unless that is on a bound, with strides
    of about ``sd``.
    """

    fall: Callable[[float], float]
    centre: float
    sd: float
    low: float = -math.inf
    high: float = math.inf

    @np.errstate(all="ignore")
    def end(self, side: float, level: float) -> float:
        """Where it falls to ``level``, below the estimate if ``side`` is -1 and above if 1."""
        from scipy.optimize import brentq

        bounds = Bounds(np.array([self.low]), np.array([self.high]))
        near, slope, longest = self.centre, 1.0, math.inf
        if len(bounds.which):
            near, longest = bounds.unconstrain(np.array([near]), 0.05)[0], _LONGEST_STRIDE
            slope = bounds.constrain(np.array([[near]])).slope.item()

        def value(at: float) -> float:
            return bounds.constrain(np.array([[at]])).values.item() if len(bounds.which) else at

        fall = cache(lambda at: self.fall(value(at)))

        def beyond(at: float) -> float:
            """Positive outside the interval. Roots make it nearly straight."""
            return math.sqrt(min(max(fall(at), 0.0), 1e6)) - math.sqrt(level)

        stride = float(np.fmin(1.1 * math.sqrt(2 * level) * self.sd / abs(slope), longest))
        outside, outward = beyond(near) > 0, side * math.copysign(1.0, slope)
        retreats = 4
        for _ in range(100):
            far = near + (-outward if outside else outward) * stride
            if (beyond(far) > 0) != outside:
                return value(brentq(beyond, near, far, xtol=1e-8 * stride))
            if fall(far) < -level:  # A spike, as a Student-t has on a row, may lie past the end.
                stride = longest = stride / 3
                if not (retreats := retreats - 1):
                    break
            elif not outside and stride == _LONGEST_STRIDE and abs(fall(far) - fall(near)) < _LEVEL:
                break
            else:
                near, stride = far, min(2 * stride, longest)
        return math.nan if outside else self.low if side < 0 else self.high


@np.errstate(all="ignore")
def wald_intervals(values: Floats, reach: Floats, low: Floats, high: Floats) -> Floats:
    """The ends (2, parameters) that lie ``reach`` away, in the log or logit of what has bounds."""
    ends: Floats = values + np.array([[-1.0], [1.0]]) * reach
    bounds = Bounds(np.where(reach > 0, low, -math.inf), np.where(reach > 0, high, math.inf))
    if len(which := bounds.which):
        centres = bounds.unconstrain(values[which], math.nan)[:, None]
        moves = reach[which, None] / bounds.constrain(centres).slope * [-1.0, 1.0]
        ends[:, which] = bounds.constrain(centres + moves).values.T
    return ends
