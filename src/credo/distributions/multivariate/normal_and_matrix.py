"""What the normal-Wishart and the normal-inverse-Wishart share: a spread that is a matrix."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from credo.distributions.core.array_domains import MATRIX, VECTOR, in_order, split_names
from credo.distributions.core.base import Shape, derived
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.core.variates import Variates
from credo.distributions.multivariate.elliptical import centred
from credo.distributions.multivariate.normal_and_spread import NormalAndSpread, Pair
from credo.distributions.multivariate.random_matrix import RandomMatrix
from credo.errors import DataError
from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.mahalanobis import squared_lengths
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors


class NormalAndMatrix(NormalAndSpread):
    """A precision matrix P with a Wishart distribution, and a mean of precision kappa · P."""

    parameters: ClassVar = {"loc": VECTOR, "kappa": POSITIVE, "df": POSITIVE, "scale": MATRIX}
    _family: ClassVar[type[RandomMatrix]]
    df: Value

    def __init__(
        self,
        loc: object,
        kappa: object,
        df: object,
        scale: object,
        *,
        names: Sequence[str] | None = None,
    ) -> None:
        owner = type(self).__name__
        loc, names = split_names(loc, names)
        loc, scale = centred(
            owner, "loc", loc, MATRIX.check(owner, "scale", in_order(scale, names))
        )
        kappa, df = POSITIVE.check(owner, "kappa", kappa), POSITIVE.check(owner, "df", df)
        batches = {"loc": loc.shape[:-1], "kappa": np.shape(kappa), "df": np.shape(df)}
        self._keep(
            (scale.size,), batches | {"scale": scale.batch}, names, _matrices={"scale": scale}
        )
        spread = self._family(np.broadcast_to(df, self.batch_shape), scale, names=names)
        self._set(loc=loc, kappa=kappa, df=df, _centre=loc, _spread=spread)

    @derived
    def scale(self) -> Floats:
        return self._matrices["scale"].matrix

    @classmethod
    def _as_covariance(cls, spread: PositiveDefinite) -> PositiveDefinite:
        """The inverse of a precision, and a covariance as it is. It is its own inverse."""
        return spread.inverse if cls._power > 0 else spread

    @classmethod
    def _precision_root(cls, lower: Floats) -> Floats:
        """A triangular R whose Rᵀ R is the precision, from the factor of the spread."""
        return cholesky.transposed(lower) if cls._power > 0 else cholesky.invert_lower(lower)

    def _covariance(self, spread: object) -> PositiveDefinite:
        matrix = centred("given", "loc", self.loc, MATRIX.check("given", self._spread_name, spread))
        return self._as_covariance(matrix[1]).scaled(1 / self.kappa)

    def _typical(self) -> tuple[PositiveDefinite, Value]:
        spare = self.df - self.event_shape[0] + 1
        return self._matrices["scale"].scaled(self.df**self._power), spare

    def _widening(self) -> Value:
        return self.df / (self.df - self.event_shape[0] + 1)

    def _log_normal(self, gaps: Floats, spread: Floats) -> Value:
        root = self._precision_root(cholesky.factorise(spread))
        height = self.event_shape[0] * (0.5 * np.log(self.kappa) - LOG_ROOT_TWO_PI)
        distances = self.kappa * squared_lengths(cholesky.applied(root, gaps))
        return height + 0.5 * (cholesky.log_determinant(root) - distances)

    def _updated(self, gaps: Floats) -> RandomMatrix:
        scatter = self._as_covariance(self._matrices["scale"]).matrix
        scatter = scatter + np.asarray(self.kappa)[..., None, None] * cholesky.outer(gaps)
        return self._family(
            self.df + 1, self._as_covariance(PositiveDefinite(scatter)), names=self.names
        )

    def _log_det_shortfall(self) -> Value:
        return self._power * (self._typical()[0].log_det - self._spread.mean_log_det)

    def _build(self, variates: Variates, shape: Shape) -> Pair:
        lower = self._spread._build_factor(variates, shape)
        root = lower if self._power < 0 else cholesky.transposed(cholesky.invert_lower(lower))
        gaps = cholesky.applied(root, variates.normal(shape + self.event_shape))
        return Pair(self.loc + gaps / np.sqrt(self.kappa)[..., None], cholesky.gram(lower))

    @classmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> Self:
        """The first columns are the mean, and the rest the spread's cells."""
        size = math.isqrt(data.size)
        if size * (size + 1) != data.size:
            raise DataError(f"{cls.__name__} is fitted to a pair (means, matrices) of one size.")
        data.require(REAL, cls.__name__)
        spread = cls._family._fit(data.changed(lambda b: b.x[:, size:], size * size), **fixed)
        names = data.names and data.names[:size]

        def whitened(block: Batch, point: Floats) -> tuple[Floats, Floats]:
            lower = cholesky.factorise(block.x[:, size:].reshape(-1, size, size))
            root = cls._precision_root(lower)
            return root, cholesky.applied(root, block.x[:, :size] - point)

        def normal_equations(block: Batch) -> Floats:
            root, gaps = whitened(block, origin)
            columns = np.concatenate([root, gaps[..., None]], axis=-1)
            return (cholesky.transposed(root) @ columns).reshape(len(root), data.size)

        if "loc" in fixed:
            loc = cls(fixed["loc"], 1, size, np.eye(size), names=names).loc
        else:
            origin = data.changed(lambda block: block.x[:, :size], size).moments().mean
            system = data.means(normal_equations).reshape(size, size + 1)
            root = PositiveDefinite(system[:, :-1]).whitener
            loc = origin + root.T @ (root @ system[:, -1])
        distance = data.means(lambda block: squared_lengths(whitened(block, loc)[1]))
        if "kappa" not in fixed and not distance[0] > 0:
            raise cls._no_maximum("the means are constant, which drives kappa to infinity")
        kappa = fixed.get("kappa", size / distance[0])
        return cls(loc, kappa, spread.df, spread._matrix, names=names)
