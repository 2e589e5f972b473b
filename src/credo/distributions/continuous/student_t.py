"""Student's t distribution."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.base import Shape, moment, one_of
from credo.distributions.core.domains import POSITIVE, POSITIVE_OR_INFINITE, REAL
from credo.distributions.core.family import Formulas, Parametric, centre_and_scale
from credo.distributions.core.scalar import Derivatives
from credo.distributions.fitting.location_scale import chain_terms
from credo.distributions.fitting.student_t_fit import estimate_student
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import COMPILE_FROM, evaluate
from credo.numerics.primitives import (
    Value,
    anywhere,
    at_least,
    at_most,
    copysign,
    exp,
    expm1,
    log,
    log1p,
    polynomial,
    sqrt,
    where,
)
from credo.numerics.special.deviance import student_log_height
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI, digamma_rise
from credo.numerics.special.incomplete import beta_tail, quantile_shift, scaled_exp
from credo.numerics.special.tails import CDF, LOG_HALF, LOG_SF, both_tails, view_tail
from credo.statistics.dataset import Observations

_MANY = 2000
ENDLESS_DF = 1e200
"""Degrees of freedom that stand in for infinity: the normal's digits hold out to 1e90 scales."""
SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(11))
"""sin(z) / z in z², for |z| up to π / 2."""


@jitable
def log_fall(z: Value, df: Value) -> Value:
    """log(1 + z² / df), even where the square overflows."""
    odds = z * z / df
    if anywhere(odds == math.inf):
        return where(odds == math.inf, 2.0 * log(abs(z)) - log(df), log1p(odds))
    return log1p(odds)


@jitable
def _log_density(x: Value, df: Value, loc: Value, scale: Value, height: Value) -> Value:
    return height - 0.5 * (df + 1.0) * log_fall((x - loc) / scale, df)


@jitable
def _tail(x: Value, df: Value, loc: Value, scale: Value, wanted: Value) -> Value:
    # z² / (df + z²) follows Beta(1/2, df / 2), whose upper tail is both of this one's.
    z = (x - loc) / scale
    odds, log_y = at_most(z * z / df, 1e300), -log_fall(z, df)
    y = 1.0 / (1.0 + odds)
    share, half = odds * y, 0.5 * df
    both = beta_tail(0.5, half, share, y, half * share - 0.5 * y, log(share), log_y, LOG_SF)
    return view_tail(both + LOG_HALF, copysign(1.0, -z), wanted)


@jitable
def _polar_draw(first: Value, second: Value, df: Value, loc: Value, scale: Value) -> Value:
    """One coordinate of a bivariate t, from uniforms for its radius and its angle (Bailey)."""
    angle, power = math.pi * (second - 0.5), -log1p(-first) / df
    radius = exp(power) * sqrt(-df * expm1(-2.0 * power))
    return loc + scale * radius * (angle * polynomial(angle * angle, SINE))


def student_derivatives(z: Value, df: Value, scale: Value) -> Derivatives:
    """Those of the log density, at z scales from the centre."""
    share = 1 / (1 + z * z / df)
    weight = (1 + 1 / df) * share / scale
    return -weight * z, weight * (1 - 2 * share) / scale


@jitable
def _fit_terms(x: Value, loc: Value, scale: Value, df: Value) -> tuple[Value, ...]:
    """What the gradient and the Hessian of the log likelihood need from each row."""
    # Clipping keeps the square finite, and changes the bounded terms by less than rounding.
    z = at_most(at_least((x - loc) / scale, -1e100), 1e100)
    inverse = 1.0 / (df + z * z)
    far = z * z * inverse
    weight = (df + 1.0) * inverse
    first, second, third, fourth, fifth = chain_terms(z, weight * z, weight * (1.0 - 2.0 * far))
    mixed = z * inverse * (1.0 - weight)
    fall = log_fall((x - loc) / scale, df)
    return first, second, third, fourth, fifth, fall, far * far, mixed, mixed * z


class StudentT(Parametric):
    """Student's t, given its ``scale`` or its ``precision``, 1 / scale². ``df=inf`` is the normal.

    ``fit`` gives the best interior maximum of the likelihood, or the normal limit with a note.

    >>> StudentT(3, 0, 1).quantile(1e-250)
    -2.22576982382...e+83
    """

    _location_may_split = True
    parameters: ClassVar = {"df": POSITIVE_OR_INFINITE, "loc": REAL, "scale": POSITIVE}
    _formulas = Formulas(_log_density, _tail)
    observable = REAL
    _shape_parameters = ("df",)
    _fit_keywords: ClassVar = {"precision": POSITIVE}
    df: Value
    loc: Value
    scale: Value
    _df: Value

    def __init__(
        self,
        df: ArrayLike,
        loc: ArrayLike = 0.0,
        scale: ArrayLike | None = None,
        *,
        precision: ArrayLike | None = None,
    ) -> None:
        if precision is not None:
            one_of("StudentT", scale=scale, precision=precision)
            scale = POSITIVE.check("StudentT", "precision", precision) ** -0.5
        super().__init__(df, loc, 1.0 if scale is None else scale)
        self._set(_df=(df := at_most(self.df, ENDLESS_DF)), _terms=(df, self.loc, self.scale))

    @moment
    def precision(self) -> Value:
        return 1 / self.scale / self.scale

    @moment
    def mean(self) -> Value:
        return where(self.df > 1, self.loc, math.nan)

    def _mean_between(self, low: Value, high: Value, log_mass: Value) -> Value:
        def excess(end: Value) -> Value:
            """E[X - loc; X > end], over the mass."""
            z = (end - self.loc) / self.scale
            height = np.exp(self._logpdf(end) - log_mass) * self.scale
            return where(abs(z) < math.inf, height * (1 + z * z / self._df), 0.0)

        first, last = excess(low), excess(high)
        shift = (first - last) / (1 - 1 / self._df)
        sure = (first + last) * (1 - log_mass) < 1e4 * np.minimum(
            (high - low) / self.scale, 1 + abs(shift)
        )
        return where(sure & (self.df > 1.01), self.loc + self.scale * shift, math.nan)

    @moment
    def sd(self) -> Value:
        finite = self.scale * np.sqrt(np.divide(self._df, self._df - 2))
        return np.where(self.df > 2, finite, np.where(self.df > 1, math.inf, math.nan))

    @moment
    def mode(self) -> Value:
        return self.loc

    def _entropy(self) -> Value:
        fall = 0.5 * (self._df + 1) * evaluate(digamma_rise, 0.5 * self._df, 0.5)
        return fall - evaluate(student_log_height, self._df, 1.0) + np.log(self.scale)

    def _logpdf(self, x: Value) -> Value:
        height = evaluate(student_log_height, self._df, 1.0) - log(self.scale)
        return evaluate(_log_density, x, *self._terms, height)

    def _traced(self, x: Value) -> Value:
        z, half = (x - self.loc) / self.scale, 0.5 * self._df
        remainders = traceable.stirling_remainder(half + 0.5) - traceable.stirling_remainder(half)
        height = remainders + half * log1p(1.0 / self._df) - (0.5 + LOG_ROOT_TWO_PI)
        return height - log(self.scale) - (half + 0.5) * log1p(z * z / self._df)

    def _derivatives(self, x: Value) -> Derivatives:
        return student_derivatives((x - self.loc) / self.scale, self._df, self.scale)

    def _inverse(self, level: Value, given: Value) -> Value:
        many = _MANY < np.size(level) < COMPILE_FROM and not (self.batch_shape or np.ndim(given))
        if not (many and abs(given) == CDF and self._df >= 2):
            return self._solved(level, given)
        from scipy.special import stdtrit

        # SciPy's is several times as quick, and keeps its digits but near the centre and far out.
        found = self.loc + given * self.scale * stdtrit(self._df, level)
        if (rest := ~(abs(level - 0.5) > 0.02) | (level < 1e-10) | (level > 0.999)).any():
            found[rest] = self._solved(level[rest], given)
        return found

    def _solved(self, level: Value, given: Value) -> Value:
        log_both, side = evaluate(both_tails, level, given, outputs=2)
        shift = quantile_shift(log_both, 0.5, 0.5 * self._df, LOG_SF)
        return self.loc - side * evaluate(scaled_exp, self.scale, 0.5 * shift)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        uniforms = rng.random(shape), rng.random(shape)
        return evaluate(_polar_draw, *uniforms, *self._terms)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        if "precision" in fixed:
            fixed["scale"] = cls(1, 0, fixed.get("scale"), precision=fixed.pop("precision")).scale
        if "scale" not in fixed:
            cls._require_spread(data, fixed.get("loc"))
        found = estimate_student(data, _fit_terms, fixed)
        if found is None:
            raise cls._no_maximum(
                "it grows without end while the scale shrinks onto one value",
                "Fix a larger df, or model the repeated value apart.",
            )
        if found["df"] == math.inf and "df" not in fixed:
            return cls(**found)._noted(
                "The likelihood is highest as df grows without limit, which is a normal."
            )
        return cls(**found)

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        df = fixed.pop("df", 4.0)
        return cls(df, *centre_and_scale(cls(df), low, high, tail))
