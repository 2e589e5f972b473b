"""The logistic distribution."""

import math
from typing import Self

import numpy as np

from credo.distributions.core.base import moment
from credo.distributions.core.family import Formulas, SymmetricFamily
from credo.distributions.fitting.location_scale import chain, chain_terms, maximise
from credo.numerics.arrays import Floats
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, anywhere, at_most, copysign, exp, log, log1p, where
from credo.numerics.special.tails import LOG_CDF, LOG_HALF, smaller_tail
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, loc: Value, scale: Value) -> Value:
    distance = abs(x - loc) / scale
    return -distance - 2.0 * log1p(exp(-distance)) - log(scale)


@jitable
def logistic_tail(x: Value, loc: Value, scale: Value, wanted: Value) -> Value:
    z = copysign(1.0, wanted) * ((x - loc) / scale)
    small = exp(-abs(z))
    if anywhere(abs(wanted) == LOG_CDF):
        return at_most(z, 0.0) - log1p(small)
    return where(z < 0.0, small, 1.0) / (1.0 + small)


@jitable
def logistic_quantile(level: Value, loc: Value, scale: Value, given: Value) -> Value:
    log_tail, side, inside = smaller_tail(level, given)
    log_twice_tail = where(inside < 0.5, log1p(-inside), log_tail - LOG_HALF)
    return loc - side * scale * (log1p(inside) - log_twice_tail)


@jitable
def _fit_terms(x: Value, loc: Value, scale: Value) -> tuple[Value, ...]:
    z = (x - loc) / scale
    small = exp(-abs(z))
    share = 1.0 / (1.0 + small)
    gradient, curvature = copysign((1.0 - small) * share, z), 2.0 * small * share * share
    first, second, third, fourth, fifth = chain_terms(z, gradient, curvature)
    return _log_density(z, 0.0 * z, 1.0), first, second, third, fourth, fifth


class Logistic(SymmetricFamily):
    """The distribution whose cdf is 1 / (1 + exp(-(x - loc) / scale)).

    >>> round(Logistic(0, 1).quantile(0.75), 6)
    1.098612
    """

    _log_concave = _light_tailed = True
    _formulas = Formulas(_log_density, logistic_tail, logistic_quantile)

    @moment
    def sd(self) -> Value:
        return self.scale * (math.pi / math.sqrt(3))

    def _entropy(self) -> Value:
        return np.log(self.scale) + 2

    def _traced(self, x: Value) -> Value:
        z = (x - self.loc) / self.scale
        return traceable.log_logistic(z) + traceable.log_logistic(-z) - log(self.scale)

    def _traced_tail(self, x: Value, side: float) -> Value:
        return traceable.log_logistic(side * (x - self.loc) / self.scale)

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        def surface(point: Floats) -> tuple[float, Floats, Floats]:
            means = data.averages(_fit_terms, point[0], exp(point[1]), outputs=6).tolist()
            gradient, hessian = chain(means[1:])
            return means[0] - point[1], np.array(gradient), np.array(hessian)

        loc = fixed.get("loc", data.moments.mean)
        if "scale" not in fixed:
            cls._require_spread(data, fixed.get("loc"))
        scale = fixed.get("scale") or 0.55 * math.hypot(data.moments.sd, data.moments.distance(loc))
        free = [axis for axis, name in enumerate(cls.parameters) if name not in fixed]
        point, _, peak = maximise(surface, np.array([loc, math.log(scale)]), free)
        if not peak:
            raise cls._no_maximum("it is flat to within rounding", "Leave the scale free.")
        return cls(**{"loc": point[0], "scale": math.exp(point[1])} | fixed)
