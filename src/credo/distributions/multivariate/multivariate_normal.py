"""The multivariate normal distribution."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from credo.distributions.continuous.normal import Normal, normal_kl
from credo.distributions.core.array_domains import MATRIX, VECTOR, in_order
from credo.distributions.core.base import Shape, derived, moment, plain
from credo.distributions.core.joint import Coordinates, Joint, as_keys
from credo.distributions.core.variates import Variates
from credo.distributions.fitting.elliptical_fit import estimate_normal
from credo.distributions.multivariate.elliptical import Elliptical, centred, shifted
from credo.numerics.arrays import Floats
from credo.numerics.linalg.cholesky import applied, invert_lower, transposed
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.statistics.dataset import Vectors


class MultivariateNormal(Elliptical):
    """The normal distribution of a vector, given its ``cov`` or its inverse, ``precision``.

    A vector in place of the matrix is its diagonal, and a number is every entry of that diagonal.
    Both take linear time. ``names``, or the keys of a dict as ``mean``, label the coordinates.

    ``fit`` takes missing cells as NaN. It also takes ``unbiased=True``, which divides by n - 1,
    and ``structure="diagonal"`` or ``"isotropic"``.

    >>> round(MultivariateNormal(0, [1e8, 1e-4]).logpdf([1e4, 0.01]), 12)
    -7.443047252397
    """

    parameters: ClassVar = {"mean": VECTOR, "cov": MATRIX}
    _parameter_kind = "mean and covariance"
    _fit_keywords: ClassVar = ("precision", "unbiased", "structure")

    def __init__(
        self,
        mean: object,
        cov: object = None,
        *,
        precision: object = None,
        names: Sequence[str] | None = None,
    ) -> None:
        self._place(mean, cov, precision, names)

    @moment
    def mean(self) -> Floats:
        return self._centre

    @moment
    def var(self) -> Floats:
        return self._matrix.diagonal

    @derived
    def cov(self) -> Floats:
        return self._batched(self._matrix.matrix)

    def _scalar(self, centre: Value, scale: Value, axes: int = 0) -> Normal:
        return Normal(centre, scale)

    @derived
    def _peak(self) -> Value:
        return -0.5 * self._matrix.log_det - self._matrix.size * LOG_ROOT_TWO_PI

    def _log_at(self, distances: Floats) -> Value:
        return self._peak - 0.5 * distances

    def _entropy(self) -> Value:
        return 0.5 * self._matrix.size - self._peak

    def _kl(self, other: Joint) -> Value | None:
        if not isinstance(other, MultivariateNormal):
            return super()._kl(other)
        sds, shear = self._matrix.relative_to(other._matrix)
        gaps = other._matrix.whiten(self._centre - other._centre)
        return normal_kl(gaps, sds, 1.0).sum(axis=-1) + 0.5 * shear

    def _cross_entropy(self, source: Elliptical) -> Value:
        # The log density is quadratic, so its mean needs only the first two moments.
        finite = np.greater(source._df, 2)
        cov = source._matrix.scaled(1 + 2 / np.where(finite, source._df - 2, np.inf))
        matched = MultivariateNormal(source._centre, cov)
        return np.where(finite, matched.kl(self) + matched.entropy(), np.inf)

    def _build(self, variates: Variates, shape: Shape) -> Floats:
        draws = self._matrix.unwhiten(variates.normal(shape + self.event_shape))
        draws += self._centre
        return draws

    def mutual_information(self, a: Coordinates, b: Coordinates, base: float = np.e) -> Value:
        """How much some coordinates say about others: in nats or, with ``base=2``, in bits."""
        first, second = as_keys(a), as_keys(b)
        apart = self.marginal(first).entropy(base) + self.marginal(second).entropy(base)
        return plain(np.maximum(apart - self.marginal(first + second).entropy(base), 0.0))

    def predictive(self, matrix: object = 1.0, *, noise: object, shift: object = 0.0) -> Self:
        """The distribution of y = ``matrix @ X + shift`` + an error of covariance ``noise``."""
        rows, centre, errors = self._measurement(matrix, noise, shift)
        roots = _side_by_side(self._matrix.times_lower(rows), errors.lower)
        return type(self)(centre, PositiveDefinite.from_root(roots))

    def observe(
        self, y: object, matrix: object = 1.0, *, noise: object, shift: object = 0.0
    ) -> Self:
        """Bayes' rule: the distribution of X once the y of ``predictive`` has been seen.

        Rows of ``y`` give a batch, with the posterior after each row alone. With a diagonal
        ``noise``, the time is linear in the length of y.

        >>> MultivariateNormal([0, 0], 1).observe([3], [[1, 1]], noise=1).mean.round(9)
        array([1., 1.])
        """
        rows, centre, errors = self._measurement(matrix, noise, shift)
        y = centred("observe", "y", in_order(y, self.names), errors)[0]
        surprise = errors.whiten(-shifted(centre, -y))
        # In the prior's whitened coordinates this is ridge regression, which QR solves without
        # squaring. Reversing the columns makes the root that it gives lower triangular.
        design = transposed(errors.whiten_columns(self._matrix.times_lower(rows)))
        stacked = transposed(_side_by_side(design, np.eye(self._matrix.size)))
        basis, upper = np.linalg.qr(stacked[..., ::-1])
        basis, triangle = basis[..., : errors.size, ::-1], upper[..., ::-1, ::-1]
        root = self._matrix.lower @ invert_lower(triangle)
        mean = self._centre + applied(root, applied(transposed(basis), surprise))
        signs = np.sign(root.diagonal(0, -2, -1))[..., None, :]
        return type(self)(mean, PositiveDefinite(root * signs + 0.0, "lower"), names=self.names)

    def _measurement(
        self, matrix: object, noise: object, shift: object
    ) -> tuple[Floats, Floats, PositiveDefinite]:
        """The map, the mean of y and the covariance of its error."""
        rows = self._linear_map(matrix)
        centre = shifted(applied(rows, self._centre), in_order(shift, self.names))
        errors = MATRIX.check("The measurement", "noise", in_order(noise, self.names))
        return rows, *centred("The measurement", "y", centre, errors)

    @classmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> Self:
        mean, cov = cls._fixed_parts(data, fixed)
        structure, unbiased = fixed.get("structure", "full"), fixed.get("unbiased", False)
        return cls(*estimate_normal(data, mean, cov, structure, unbiased), names=data.names)


def _side_by_side(left: Floats, right: Floats) -> Floats:
    rows = np.broadcast_shapes(left.shape[:-1], right.shape[:-1])
    return np.concatenate([np.broadcast_to(m, (*rows, m.shape[-1])) for m in (left, right)], -1)
