"""The log-logistic distribution."""

import math

import numpy as np

from credo.distributions.continuous.log_location_scale import (
    LogLocationScale,
    from_standard,
    standard_log,
)
from credo.distributions.continuous.logistic import Logistic, logistic_quantile, logistic_tail
from credo.distributions.core.base import moment
from credo.distributions.core.family import Formulas
from credo.errors import FitError
from credo.numerics.autodiff import functions as traceable
from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value, exp, log, log1p, polynomial
from credo.numerics.special.incomplete import scaled_exp
from credo.statistics.dataset import Observations


@jitable
def _log_density(x: Value, shape: Value, scale: Value) -> Value:
    distance = abs(standard_log(x, shape, scale))
    return from_standard(x, shape, scale, -distance - 2.0 * log1p(exp(-distance)))


@jitable
def _tail(x: Value, shape: Value, scale: Value, wanted: Value) -> Value:
    return logistic_tail(standard_log(x, shape, scale), 0.0, 1.0, wanted)


@jitable
def _quantile(level: Value, shape: Value, scale: Value, given: Value) -> Value:
    return scaled_exp(scale, logistic_quantile(level, 0.0, 1.0, given) / shape)


class LogLogistic(LogLocationScale):
    """The distribution with P(X > x) = 1 / (1 + (x / scale)^shape). Its median is ``scale``.

    >>> round(LogLogistic(2, 10).sf(30), 12)
    0.1
    """

    _formulas = Formulas(_log_density, _tail, _quantile)

    @moment
    def mean(self) -> Value:
        return np.where(self.shape > 1, self.scale / np.sinc(1 / self.shape), math.inf)

    @moment
    def sd(self) -> Value:
        # The squared coefficient of variation is tan(a) / a - 1, which cancels for a small a.
        a = math.pi / self.shape
        series = a * a * polynomial(a * a, (1 / 3, 2 / 15, 17 / 315, 62 / 2835))
        squared = np.where(a < 0.02, series, np.tan(a) / a - 1)
        return np.where(self.shape > 2, self.mean * np.sqrt(squared), math.inf)

    @moment
    def mode(self) -> Value:
        return self.scale * np.maximum((self.shape - 1) / (self.shape + 1), 0.0) ** (1 / self.shape)

    def _entropy(self) -> Value:
        return np.log(self.scale) - np.log(self.shape) + 2

    def _traced(self, x: Value) -> Value:
        z = self._traced_z(x)
        return traceable.log_logistic(z) + traceable.log_logistic(-z) + log(self.shape) - log(x)

    def _traced_tail(self, x: Value, side: float) -> Value:
        return traceable.log_logistic(side * self._traced_z(x))

    @classmethod
    def _fit_logs(
        cls, logs: Observations, shape: float | None, loc: float | None
    ) -> tuple[float, float]:
        fixed = Logistic._checked({"loc": loc, "scale": shape and 1 / shape})
        try:
            fitted = Logistic._fit(logs, **fixed)
        except FitError:
            raise cls._no_maximum(
                "it is flat to within rounding", "Leave the shape free."
            ) from None
        return 1 / fitted.scale, fitted.loc
