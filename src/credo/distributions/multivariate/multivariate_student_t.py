"""The multivariate Student-t distribution."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from credo.distributions.continuous.student_t import ENDLESS_DF, StudentT
from credo.distributions.core.array_domains import MATRIX, VECTOR
from credo.distributions.core.base import Shape, derived, moment
from credo.distributions.core.domains import POSITIVE_OR_INFINITE
from credo.distributions.core.variates import Quantiles, Variates
from credo.distributions.fitting.elliptical_fit import estimate_student
from credo.distributions.multivariate.elliptical import Elliptical
from credo.errors import ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.integrate.cubature import average
from credo.numerics.linalg.cholesky import applied, transposed
from credo.numerics.linalg.mahalanobis import squared_lengths
from credo.numerics.primitives import Value, at_most
from credo.numerics.special.deviance import student_log_height
from credo.numerics.special.gamma import digamma_rise
from credo.statistics.dataset import Vectors


class MultivariateStudentT(Elliptical):
    """A normal vector whose covariance, ``scale``, is divided by a chi-square over its ``df``.

    The matrix may be given as ``MultivariateNormal`` takes it, and ``df=inf`` is that family.
    ``given`` adds a degree of freedom for each known coordinate, and widens the rest by how far
    out those are. ``fit`` takes missing cells as NaN.

    >>> MultivariateStudentT(3, [0, 0], 1).given({0: 3.0})
    MultivariateStudentT(df=4, loc=[0], scale=[3])
    """

    parameters: ClassVar = {"df": POSITIVE_OR_INFINITE, "loc": VECTOR, "scale": MATRIX}
    _fit_keywords: ClassVar = ("precision",)
    df: Value

    def __init__(
        self,
        df: object,
        loc: object,
        scale: object = None,
        *,
        precision: object = None,
        names: Sequence[str] | None = None,
    ) -> None:
        df = POSITIVE_OR_INFINITE.check("MultivariateStudentT", "df", df)
        self._set(df=df, _df=df, _finite_df=at_most(df, ENDLESS_DF))
        self._place(loc, scale, precision, names, df=np.shape(df))

    _finite_df: Value

    @moment
    def loc(self) -> Floats:
        return self._centre

    @derived
    def scale(self) -> Floats:
        return self._batched(self._matrix.matrix)

    @moment
    def mean(self) -> Floats:
        return np.asarray(self._coordinates.mean)

    @moment
    def var(self) -> Floats:
        return np.asarray(np.asarray(self._inflation)[..., None] * self._matrix.diagonal)

    @derived
    def cov(self) -> Floats:
        """df / (df - 2) times ``scale``. For df in (1, 2], variances are inf and the rest NaN."""
        inflation = np.asarray(self._inflation)[..., None, None]
        defined = np.isfinite(inflation) | np.eye(self._matrix.size, dtype=bool)
        return np.where(defined, inflation * self.scale, math.nan)

    @derived
    def _inflation(self) -> Value:
        finite = np.divide(self._finite_df, self._finite_df - 2)
        return np.where(self.df > 2, finite, np.where(self.df > 1, math.inf, math.nan))

    def _conditioned(self, rest: Self, seen: Floats) -> Self:
        count, df = seen.shape[-1], self._finite_df
        widened = rest._matrix.scaled((df + squared_lengths(seen)) / (df + count))
        return type(self)(self.df + count, rest._centre, widened, names=rest.names)

    def _scalar(self, centre: Value, scale: Value, axes: int = 0) -> StudentT:
        df = np.asarray(self.df)[..., None] if axes and np.ndim(self.df) else self.df
        return StudentT(df, centre, scale)

    @derived
    def _peak(self) -> Value:
        height = evaluate(student_log_height, self._finite_df, float(self._matrix.size))
        return height - 0.5 * self._matrix.log_det

    def _log_at(self, distances: Floats) -> Value:
        df = self._finite_df
        return self._peak - 0.5 * (df + self._matrix.size) * np.log1p(distances / df)

    def _log_far(self, log_distances: Floats) -> Value:
        fall = 0.5 * (self.df + self._matrix.size) * (log_distances - np.log(self._finite_df))
        return self._peak - fall

    def _entropy(self) -> Value:
        half_df, half_size = 0.5 * self._finite_df, 0.5 * self._matrix.size
        fall = (half_df + half_size) * evaluate(digamma_rise, half_df, half_size)
        return fall - self._peak

    def _cross_entropy(self, source: Elliptical) -> Value:
        """By log(1 + Q) = E[(1 - exp(-s Q)) / s], for an exponential s.

        Given the source's chi-square, Q is a quadratic form in normals, and E[exp(-s Q)] has a
        closed form. So two variables are left to integrate, whatever the vector's length.
        """
        batch, df = np.broadcast_shapes(self.batch_shape, source.batch_shape), self._finite_df
        gaps = self._matrix.whiten(source._centre - self._centre)
        if self._matrix.form == source._matrix.form == "diagonal":
            sds = source._matrix.relative_to(self._matrix)[0]
        else:
            axes, sds, _ = np.linalg.svd(self._matrix.whiten_columns(source._matrix.lower))
            gaps = applied(transposed(axes), gaps)
        half = 0.5 * at_most(source._df, ENDLESS_DF)

        def integrand(points: Floats) -> Floats:
            variates, shape = Quantiles(points, batch), (len(points), *batch)
            s, mixing = (np.exp(variates.log_gamma(alpha, shape)) for alpha in (1.0, half))
            spread = (2 * s / df * half / mixing)[..., None] * sds**2
            fall = 0.5 * np.log1p(spread) + (s / df)[..., None] * gaps**2 / (1 + spread)
            return np.asarray(-np.expm1(-fall.sum(axis=-1)) / s)

        fall = 0.5 * (df + self._matrix.size) * average(integrand, 2)
        fall = np.where((self.df == math.inf) & (source._df <= 2), math.inf, fall)
        return fall - self._peak

    def _build(self, variates: Variates, shape: Shape) -> Floats:
        half = 0.5 * self._finite_df
        stretch = np.exp(0.5 * (np.log(half) - variates.log_gamma(half, shape)))
        draws = self._matrix.unwhiten(variates.normal(shape + self.event_shape))
        draws *= stretch[..., None]
        draws += self._centre
        return draws

    @classmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> Self:
        df = POSITIVE_OR_INFINITE.check(cls.__name__, "df", fixed["df"]) if "df" in fixed else None
        if np.ndim(df):  # type: ignore[arg-type]
            raise ParameterError("A fixed df must be one number, not an array.")
        fitted = cls(*estimate_student(data, df, *cls._fixed_parts(data, fixed)), names=data.names)
        if df is None and fitted.df == math.inf:
            return fitted._noted(
                "The likelihood is highest as df grows without limit, which is a normal."
            )
        return fitted
