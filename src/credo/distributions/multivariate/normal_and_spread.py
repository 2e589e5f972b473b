"""The conjugate priors of a normal: a spread, and then a normal mean whose own depends on it."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from credo.display.plots import canvas
from credo.distributions.core import multivariate_plot as plots
from credo.distributions.core.base import Proper, Shape, derived, plain
from credo.distributions.core.domains import REAL
from credo.distributions.core.joint import Continuous, Coordinates, Joint, as_keys
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.elliptical import Elliptical
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from credo.errors import DataError, ParameterError, quoted
from credo.numerics.arrays import Floats, Seed, as_numbers, generator
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.statistics.dataset import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Pair(NamedTuple):
    """Something about the mean, and the same about the variance, covariance or precision."""

    mean: Value
    spread: Value


class NormalAndSpread(Continuous):
    """A joint distribution whose values, draws and moments are each a ``Pair`` (mean, spread).

    ``marginal`` and ``given`` know the parts as 0 and 1, or as "mean" and by the spread's own name.
    """

    _spread_name: ClassVar[str]
    _power: ClassVar[int]
    """The power of the spread that is a precision."""

    loc: Value
    kappa: Value
    _spread: Any
    """The distribution of the spread."""
    _centre: Floats
    """``loc`` with an axis of coordinates, even where the mean is one number."""

    @abstractmethod
    def _covariance(self, spread: object) -> PositiveDefinite:
        """The covariance of the mean at this spread, which is checked."""

    @abstractmethod
    def _typical(self) -> tuple[object, Value]:
        """The spread whose precision is the mean precision, and the df of the mean's marginal."""

    @abstractmethod
    def _log_normal(self, gaps: Floats, spread: Floats) -> Value:
        """The log density of the mean, given the spread, at these ``gaps`` from ``loc``."""

    @abstractmethod
    def _updated(self, gaps: Floats) -> Proper:
        """The distribution of the spread, given the mean."""

    @abstractmethod
    def _log_det_shortfall(self) -> Value:
        """log det E[P] - E[log det P], where P is the precision of the mean given the spread."""

    def _widening(self) -> Value:
        """The scale of the mean's marginal, over its covariance at the typical spread."""
        return 1.0

    def _outward(self, vector: Elliptical) -> Elliptical | Univariate:
        return vector if self.event_shape else vector.marginal(0)

    def _normal(self, spread: object) -> MultivariateNormal:
        centre = np.broadcast_to(self._centre, (*self.batch_shape, self._centre.shape[-1]))
        return MultivariateNormal(centre, self._covariance(spread), names=self.names)

    @derived
    def _marginals(self) -> Pair:
        typical, df = self._typical()
        scale = self._covariance(typical).scaled(self._widening())
        mean = MultivariateStudentT(df, self._centre, scale, names=self.names)
        return Pair(self._outward(mean), self._spread)

    def _of_parts(self, name: str) -> Pair:
        return Pair(*(getattr(part, name) for part in self._marginals))

    @property
    def mean(self) -> Pair:
        return self._of_parts("mean")

    @property
    def var(self) -> Pair:
        return self._of_parts("var")

    @property
    def sd(self) -> Pair:
        return self._of_parts("sd")

    @property
    def cov(self) -> Pair:
        """The covariance within each part. The two are uncorrelated, though not independent."""
        return self._of_parts("cov")

    @property
    def mode(self) -> Pair:
        """The joint peak, whose spread differs from the peak of the spread's marginal."""
        return Pair(self._marginals.mean.mode, self._updated(0 * self._centre).mode)

    def quantile(self, q: object, *, upper: bool = False) -> Pair:
        """Each part's own quantile."""
        return Pair(*(part.quantile(q, upper=upper) for part in self._marginals))

    def interval(self, prob: float = 0.95) -> Pair:
        """Each part's own equal-tailed interval."""
        return Pair(*(part.interval(prob) for part in self._marginals))

    def _part(self, key: object) -> int:
        names = {0: 0, "mean": 0, 1: 1, "spread": 1, self._spread_name: 1}
        if not isinstance(key, int | str | np.integer) or key not in names:
            raise ParameterError(
                f'There is no part {quoted([key])}. Choose 0 or "mean", or else 1 or '
                f'"{self._spread_name}".'
            )
        return names[key]

    def marginal(self, part: Coordinates) -> Proper:
        """The distribution of the mean, which is a Student-t, or that of the spread."""
        parts = [self._part(key) for key in as_keys(part)]
        if parts == [0, 1]:
            return self
        if len(parts) != 1:
            raise ParameterError(f"Choose one part, not {as_keys(part)}.")
        chosen: Proper = self._marginals[parts[0]]
        return chosen

    def given(self, values: Mapping[int | str, object]) -> Proper:
        """The distribution of one part once the other is known, as in ``given({"mean": 0.3})``."""
        if not hasattr(values, "items") or len(values) != 1:
            raise ParameterError('given needs a dict with one part, such as {"mean": 0.3}.')
        ((key, value),) = values.items()
        if self._part(key):
            return self._outward(self._normal(value))
        return self._updated(self._gaps(REAL.check("given", "mean", value)))

    def _gaps(self, mean: object) -> Floats:
        if self.event_shape:
            return np.asarray(self._marginals.mean._points(mean) - self._centre)
        return np.asarray(np.asarray(self._marginals.mean._points(mean))[..., None] - self._centre)

    @np.errstate(all="ignore")
    def logpdf(self, x: Value, spread: object = None) -> Value:
        """The log density at a pair (mean, spread), which may be passed as two arguments."""
        if spread is None:
            if not isinstance(x, tuple | list) or len(x) != 2:
                raise DataError(f"{type(self).__name__} needs a mean and a {self._spread_name}.")
            x, spread = x
        gaps, spread = self._gaps(x), np.asarray(self._spread._points(spread))
        own = self._spread.logpdf(spread)
        try:
            total = own + self._log_normal(gaps, spread)
        except ValueError:
            shapes = f"{np.shape(x)} and {spread.shape}"
            raise DataError(f"The mean and the spread have unlike shapes: {shapes}.") from None
        missing = np.isnan(own) | np.isnan(gaps).any(axis=-1)
        return plain(np.where(np.isnan(total) & ~missing, -np.inf, total))

    def pdf(self, x: object, spread: object = None) -> Value:
        return super().pdf(x if spread is None else (x, spread))

    def sample(self, size: int | Shape | None = None, rng: Seed = None) -> Pair:
        """Random means and spreads, with the axes of ``size`` first."""
        return Pair(*map(plain, self._draw(generator(rng), self._draw_shape(size))))

    def plot(self, data: object = None, *, ax: "Axes | None" = None) -> "Axes | Figure":
        """Draw the joint density, or that of a vector mean, over ``data`` if there is any."""
        plots.require_single(self)
        if self.event_shape:
            mean: Elliptical = self._marginals.mean
            return mean.plot(data[0] if isinstance(data, tuple) else data, ax=ax)
        with canvas(ax) as ax:
            return plots.draw_pair(ax, self, self._spread_name, data)

    def _entropy(self) -> Value:
        mean = self._normal(self._typical()[0]).entropy()
        return self._spread.entropy() + mean + 0.5 * self._log_det_shortfall()

    @property
    def _kind(self) -> object:
        return type(self), self.event_shape

    def _kl(self, other: Joint) -> Value:
        assert isinstance(other, NormalAndSpread)
        # The divergence of the means is linear in the precision, so its mean stands for it.
        typical = self._typical()[0]
        return self._spread.kl(other._spread) + self._normal(typical).kl(other._normal(typical))

    @classmethod
    def _rows(cls, x: object, weights: object, columns: Sequence[str] | None) -> Vectors:
        """A pair of arrays becomes rows with the mean's cells and then the spread's."""
        if isinstance(x, tuple) and len(x) == 2:
            parts = [np.atleast_1d(as_numbers("x", part, DataError)) for part in x]
            if len(parts[0]) != len(parts[1]) or not parts[0].size:
                raise DataError(f"There are {len(parts[0]):,} means but {len(parts[1]):,} spreads.")
            x = np.hstack([part.reshape(len(part), -1) for part in parts])
        return super()._rows(x, weights, columns)
