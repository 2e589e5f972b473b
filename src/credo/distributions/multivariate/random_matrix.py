"""What the Wishart and the inverse Wishart share: the Bartlett decomposition.

For either, the Cholesky factors of a draw and of the scale differ by a lower triangular matrix
with independent entries: standard normals below the diagonal, and on it the roots of chi-squares
with df, df - 1, … degrees of freedom.
"""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np

from credo.distributions.continuous.gamma import gamma_kl
from credo.distributions.core import multivariate_plot as plots
from credo.distributions.core.array_domains import MATRIX, asymmetry, in_order, sized
from credo.distributions.core.base import Shape, derived, moment, plain
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.core.joint import Continuous, Coordinates, Joint, is_key
from credo.distributions.core.multivariate import Multivariate
from credo.distributions.core.univariate import Univariate
from credo.distributions.core.variates import Variates
from credo.errors import DataError, ParameterError
from credo.numerics.arrays import Floats, Seed, first_fault, generator
from credo.numerics.compiling import jitable
from credo.numerics.elementwise import evaluate
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.mahalanobis import row_sums
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.optimize.roots import positive_crossing
from credo.numerics.primitives import Value, anywhere, log
from credo.numerics.special.deviance import deviance, gamma_peak, log_shortfall
from credo.numerics.special.gamma import digamma, digamma_remainder
from credo.numerics.special.tails import LOG_HALF
from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@jitable
def _diagonal_term(root: Value, shape: Value, slope: Value) -> Value:
    """What an entry on the triangle's diagonal adds to the log density, less its constant."""
    log_half = 2.0 * log(root) + LOG_HALF
    return slope * log_half - deviance(shape, 0.5 * root * root - shape, log_half - log(shape))


class RandomMatrix(Multivariate, Continuous):
    """A positive definite matrix. ``quantile`` and ``interval`` describe its diagonal."""

    parameters: ClassVar = {"df": POSITIVE, "scale": MATRIX}
    df: Value
    _matrix: PositiveDefinite
    _power: ClassVar[int]
    """The power of a draw that has a Wishart distribution."""

    def __init__(self, df: object, scale: object, *, names: Sequence[str] | None = None) -> None:
        owner = type(self).__name__
        df = REAL.check(owner, "df", df)
        matrix = MATRIX.check(owner, "scale", in_order(scale, names))
        if not (allowed := np.greater(df, matrix.size - 1)).all():
            raise ParameterError(
                f"{owner}'s df must be above {matrix.size - 1}, one less than the size of its "
                f"scale, but it is {first_fault(df, allowed)}."
            )
        batches = {"df": np.shape(df), "scale": matrix.batch}
        event = (matrix.size, matrix.size)
        self._keep(event, batches, names, df=df, _matrix=matrix, _matrices={"scale": matrix})

    @moment
    def scale(self) -> Floats:
        return self._matrix.matrix

    def _df_with(self, axes: int) -> Floats:
        return np.reshape(self.df, (*np.shape(self.df), *[1] * axes))

    @derived
    def _shapes(self) -> Floats:
        """The gamma shapes of half the squares on the triangle's diagonal."""
        return 0.5 * (self._df_with(1) - np.arange(self._matrix.size))

    @abstractmethod
    def _covariance(self, product: Floats, crossed: Floats, axes: int) -> Floats:
        """Cov(X_ij, X_kl), from S_ij S_kl and S_ik S_jl + S_il S_jk, which have ``axes`` axes."""

    @moment
    def var(self) -> Floats:
        squares = self.scale**2
        return self._covariance(squares, squares + cholesky.outer(self._matrix.diagonal), 2)

    @derived
    def cov(self) -> Floats:
        """Cov(X[i, j], X[k, l]) at [i, j, k, l]."""
        product = np.einsum("...ij,...kl->...ijkl", self.scale, self.scale)
        crossed = product.swapaxes(-3, -2)
        return self._covariance(product, crossed + crossed.swapaxes(-2, -1), 4)

    @derived
    def mean_log_det(self) -> Value:
        """E[log det X]."""
        standard = (evaluate(digamma, self._shapes) + math.log(2)).sum(axis=-1)
        return self._matrix.log_det + self._power * standard

    @abstractmethod
    def _triangle(self, lower: Floats) -> Floats:
        """Bartlett's triangle, from the factor of a draw."""

    @abstractmethod
    def _factor(self, triangle: Floats) -> Floats:
        """The inverse of ``_triangle``."""

    def _logpdf(self, x: Floats) -> Value:
        result = self._log_of_factor(cholesky.factorise(x))
        uneven = cholesky.asymmetric(x)
        if anywhere(uneven) or anywhere(~np.isfinite(result)):
            result = np.where(uneven.any(axis=(-2, -1)) | ~np.isfinite(result), -math.inf, result)
            return np.where(np.isnan(x).any(axis=(-2, -1)), math.nan, result)
        return result

    @np.errstate(all="ignore")
    def logpdf_cholesky(self, lower: object) -> Value:
        """The log density of the matrix L Lᵀ, from its lower triangular factor L."""
        return plain(self._log_of_factor(np.tril(self._points(lower))))

    def _log_of_factor(self, lower: Floats) -> Value:
        triangle = np.ascontiguousarray(self._triangle(lower))
        cells = triangle.reshape(*triangle.shape[:-2], self._matrix.size**2)
        roots = cells[..., :: self._matrix.size + 1]
        terms = row_sums(evaluate(_diagonal_term, roots, self._shapes, self._slopes))
        roots[...] = 0.0
        return self._log_constant + terms - 0.5 * np.vecdot(cells, cells)

    @derived
    def _slopes(self) -> Floats:
        """Each term of log det X is a multiple of its term of the triangle's."""
        size = self._matrix.size
        return 0.5 * np.arange(size) - self._power * 0.5 * (size + 1)

    @derived
    def _log_constant(self) -> Value:
        size = self._matrix.size
        log_det = self._matrix.log_det + self._power * size * math.log(2)
        peaks = evaluate(gamma_peak, self._shapes).sum(axis=-1)
        return peaks - 0.5 * (size + 1) * log_det - 0.25 * size * (size - 1) * math.log(math.pi)

    def _entropy(self) -> Value:
        size, shapes = self._matrix.size, self._shapes
        falls = (shapes * evaluate(digamma_remainder, shapes)).sum(axis=-1)
        rises = self._log_constant + evaluate(digamma, shapes) @ self._slopes
        return falls + 0.25 * size * (size - 1) - rises

    def _kl(self, other: Joint) -> Value | None:
        if type(other) is not type(self):
            return None
        mine, theirs = (self._matrix, other._matrix)[:: self._power]
        roots, shear = mine.relative_to(theirs)
        ratios = roots * roots
        uneven = evaluate(log_shortfall, ratios - 1, np.log(ratios)) @ np.arange(mine.size)
        gammas = gamma_kl(self._shapes, 1.0, other._shapes, ratios).sum(axis=-1)
        return gammas + 0.5 * (uneven + self.df * shear)

    def _build_factor(self, variates: Variates, shape: Shape) -> Floats:
        size = self._matrix.size
        triangle, steps = np.zeros((*shape, size, size)), np.arange(size)
        logs = variates.log_gamma(self._shapes[..., :: self._power], (*shape, size))
        triangle[..., steps, steps] = np.exp(0.5 * (logs + math.log(2))).clip(1e-300)
        rows, columns = np.nonzero(steps[:, None] > steps)
        triangle[..., rows, columns] = variates.normal((*shape, len(rows)))
        return self._factor(triangle)

    def _build(self, variates: Variates, shape: Shape) -> Floats:
        return cholesky.gram(self._build_factor(variates, shape))

    @np.errstate(all="ignore")
    def sample_cholesky(self, size: int | Shape | None = None, rng: Seed = None) -> Floats:
        """The lower factors of random draws, which stay exact where a draw is nearly singular."""
        return self._build_factor(Variates(generator(rng)), self._draw_shape(size))

    def marginal(self, coordinates: Coordinates) -> Univariate | Self:
        """The distribution of these rows and columns, or of one diagonal entry for a lone one."""
        kept = self._positions(coordinates)
        if is_key(coordinates):
            return self._diagonal(self.df, self._matrix.diagonal[..., kept[0]])
        df = self.df - (self._power < 0) * (self._matrix.size - len(kept))
        return type(self)(df, self._matrix.select(kept), names=self._names_at(kept))

    @abstractmethod
    def _diagonal(self, df: Value, scale: Value) -> Univariate:
        """The distribution of a diagonal entry, given the scale's."""

    @derived
    def _coordinates(self) -> Univariate:
        return self._diagonal(self._df_with(1), self._matrix.diagonal)

    def _draw_on(self, ax: "Axes", rows: Floats | None, names: Sequence[str]) -> None:
        corner = self.marginal([0, 1])
        assert isinstance(corner, RandomMatrix)
        plots.draw_matrices(ax, corner.sample_cholesky(40, rng=0), corner.mean, rows)
        ax.set(xlabel=names[0], ylabel=names[1])

    @classmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> Self:
        size = math.isqrt(data.size)
        if size * size != data.size:
            raise DataError(f"{cls.__name__} is fitted to square matrices, not {data.size} cells.")
        data.require(REAL, cls.__name__)
        means = data.means(lambda block: cls._statistics(block, size))
        mean, mean_log_det = PositiveDefinite(means[:-1].reshape(size, size)), means[-1]
        df, scale = fixed.get("df"), fixed.get("scale")
        if scale is not None:
            scale = sized(MATRIX.check(cls.__name__, "scale", scale), size)
        if np.ndim(df) or (scale is not None and (scale.size != size or scale.batch)):  # type: ignore[arg-type]
            raise ParameterError(f"Fix df at one number, or scale at one {size} × {size} matrix.")
        if df is None:
            df = cls._estimate_df(mean, mean_log_det, scale)
        if scale is None:
            scale = mean.scaled(1 / cls(df, mean).df)
            scale = scale if cls._power > 0 else scale.inverse
        return cls(df, scale)

    @classmethod
    def _estimate_df(
        cls, mean: PositiveDefinite, mean_log_det: float, scale: PositiveDefinite | None
    ) -> float:
        """Match E[log det], as a function of how far df is above its least value."""
        steps = np.arange(mean.size)
        if scale is not None:
            wanted = mean_log_det - cls._power * scale.log_det - mean.size * math.log(2)

            def rising(spare: float) -> float:
                return float(evaluate(digamma, 0.5 * (spare + steps)).sum() - wanted)

        else:
            shortfall = float(mean.log_det - mean_log_det)
            if not shortfall > 1e-13 * (mean.size + abs(mean_log_det)):
                raise cls._no_maximum("the data are constant: every matrix is the same")

            def rising(spare: float) -> float:
                remainders = evaluate(digamma_remainder, 0.5 * (spare + steps))
                return float(
                    shortfall - (remainders + np.log1p(steps[::-1] / (spare + steps))).sum()
                )

        return mean.size - 1 + positive_crossing(rising, 1.0)

    @classmethod
    def _statistics(cls, block: Batch, size: int) -> Floats:
        """The cells and the log determinant of the power of each matrix that is a Wishart."""
        matrices = PositiveDefinite(block.x.reshape(-1, size, size))
        wrong = cholesky.asymmetric(matrices.values).any(axis=(1, 2))
        wrong |= ~(cholesky.diagonal(matrices.lower) > 0).all(axis=1)
        if wrong.any():
            row = wrong.argmax()
            cause = asymmetry(matrices.values[row]) or "it is singular or indefinite"
            raise DataError(
                f"To fit {cls.__name__}, the matrix {block.where(row)} must be symmetric and "
                f"positive definite, but {cause}. Correct or remove it."
            )
        cells = matrices.values
        if cls._power < 0:
            cells = cholesky.gram(cholesky.transposed(matrices.whitener))
        return np.column_stack([cells.reshape(-1, size * size), cls._power * matrices.log_det])
