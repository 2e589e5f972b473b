"""What the multivariate normal and Student-t share: a centre, a matrix and a law for distance."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from credo.distributions.core import multivariate_plot as plots
from credo.distributions.core.array_domains import MATRIX, VECTOR, in_order, sized, split_names
from credo.distributions.core.base import Shape, derived, moment, one_of, plain
from credo.distributions.core.domains import REAL
from credo.distributions.core.joint import Continuous, Coordinates, Joint, is_key
from credo.distributions.core.multivariate import Multivariate
from credo.distributions.core.operators import RandomVariable
from credo.distributions.core.scalar import require_order
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError
from credo.numerics.arrays import Floats, as_numbers, frozen
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.statistics.dataset import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def scale_matrix(
    owner: str, name: str, matrix: object, precision: object, names: Sequence[str] | None
) -> PositiveDefinite:
    """The checked matrix, which may have been given as its inverse."""
    if one_of(owner, **{name: matrix, "precision": precision}) == name:
        return MATRIX.check(owner, name, in_order(matrix, names))
    return MATRIX.check(owner, "precision", in_order(precision, names)).inverse


def centred(
    owner: str, name: str, centre: object, matrix: PositiveDefinite
) -> tuple[Floats, PositiveDefinite]:
    """A checked centre and its matrix, where either may be one number for all coordinates."""
    centre = np.asarray(REAL.check(owner, name, centre))
    if not centre.ndim:
        return frozen(np.full(matrix.size, centre)), matrix
    matrix = sized(matrix, centre.shape[-1])
    if matrix.size != centre.shape[-1] or not matrix.size:
        raise ParameterError(
            f"{owner}'s {name} has {centre.shape[-1]} entries, but its matrix has {matrix.size}."
        )
    return centre, matrix


class Elliptical(Multivariate, Continuous, RandomVariable):
    """A vector whose density depends only on its Mahalanobis distance from a centre."""

    _centre: Floats
    _matrix: PositiveDefinite
    _df: Value = math.inf
    _takes_gaps = True
    _plotted_in_pairs = True

    def _place(
        self,
        centre: object,
        matrix: object,
        precision: object,
        names: Sequence[str] | None,
        **batch: Shape,
    ) -> None:
        """Check and keep the centre and the matrix, which are the last two parameters."""
        owner, (*_, centre_name, matrix_name) = type(self).__name__, self.parameters
        centre, names = split_names(centre, names)
        matrix = scale_matrix(owner, matrix_name, matrix, precision, names)
        centre, matrix = centred(owner, centre_name, centre, matrix)
        batch |= {centre_name: centre.shape[:-1], matrix_name: matrix.batch}
        held = {matrix_name: matrix}
        self._keep((matrix.size,), batch, names, _centre=centre, _matrix=matrix, _matrices=held)

    def _like(self, centre: Floats, matrix: PositiveDefinite, names: Sequence[str] | None) -> Self:
        """Another of the family, with any other parameters as they are."""
        *others, centre_name, matrix_name = self.parameters
        kept = {name: getattr(self, name) for name in others}
        return self._restore(kept | {centre_name: centre, matrix_name: matrix, "names": names})

    def _conditioned(self, rest: Self, seen: Floats) -> Self:
        """What the whitened coordinates ``seen`` do to the ``rest``, beyond what a normal's do."""
        return rest

    @abstractmethod
    def _scalar(self, centre: Value, scale: Value, axes: int = 0) -> Univariate:
        """The family's form for one number, with this many ``axes`` after the batch's."""

    @abstractmethod
    def _log_at(self, distances: Floats) -> Value:
        """The log density at these squared distances."""

    def _batched(self, matrices: Floats) -> Floats:
        return np.broadcast_to(matrices, self.batch_shape + self.event_shape * 2)

    @derived
    def precision(self) -> Floats:
        """The inverse of the matrix."""
        return self._batched(self._matrix.inverse.matrix)

    @moment
    def mode(self) -> Floats:
        return self._centre

    @derived
    def _coordinates(self) -> Univariate:
        return self._scalar(self.mode, self._scales, axes=1)

    @derived
    def _scales(self) -> Floats:
        return np.sqrt(self._matrix.diagonal)

    @derived
    def correlation(self) -> Floats:
        """The matrix, scaled to have ones on its diagonal."""
        return self._batched(self._matrix.matrix / cholesky.outer(self._scales))

    @np.errstate(all="ignore")
    def mahalanobis(self, x: object) -> Value:
        """The distance of ``x`` from the centre, in units of the matrix."""
        return plain(np.sqrt(self._matrix.distances(self._points(x), self._centre)))

    def _logpdf(self, x: Floats) -> Value:
        distances = self._matrix.distances(x, self._centre)
        result = self._log_at(distances)
        if np.count_nonzero(np.isfinite(distances)) < distances.size:
            # Measure the gaps in their own size, so that a square that overflowed keeps its log.
            gaps = x - self._centre
            reach = abs(gaps).max(axis=-1)
            shrunk = self._matrix.distances(gaps / reach[..., None], np.zeros(self.event_shape))
            logs = np.where(reach == math.inf, reach, np.log(shrunk) + 2 * np.log(reach))
            return np.where(distances < math.inf, result, self._log_far(logs))
        return result

    def _log_far(self, log_distances: Floats) -> Value:
        """``_log_at``, from the logs of distances that overflow."""
        return -0.5 * np.exp(log_distances)

    def _kl(self, other: Joint) -> Value | None:
        return (
            other._cross_entropy(self) - self.entropy() if isinstance(other, Elliptical) else None
        )

    @abstractmethod
    def _cross_entropy(self, source: "Elliptical") -> Value:
        """-E[log density], over draws from ``source``."""

    def marginal(self, coordinates: Coordinates) -> Univariate | Self:
        """The distribution of some coordinates, by position or name.

        A list gives a vector in that order, and a lone position or name gives one number.
        """
        kept = self._positions(coordinates)
        if is_key(coordinates):
            scale = np.sqrt(self._matrix.diagonal[..., kept[0]])
            return self._scalar(self._centre[..., kept[0]], scale)
        return self._like(self._centre[..., kept], self._matrix.select(kept), self._names_at(kept))

    def given(self, values: object) -> Self:
        """The distribution of the other coordinates, once these are known.

        ``values`` maps positions or names to numbers. Arrays of numbers, or a table's columns,
        give a batch with a member for each row.

        >>> import credo
        >>> heights = credo.MultivariateNormal({"mother": 165, "son": 178}, [[36, 21], [21, 49]])
        >>> heights.given({"mother": 177})
        MultivariateNormal(mean=[185], cov=[[36.75]], names=['son'])
        """
        if isinstance(values, dict) and not values:
            return self
        known, seen, rest = self._evidence(values)
        parts = self._matrix.split(known, rest)
        white = parts.known.whiten(seen - self._centre[..., known])
        centre = np.broadcast_to(self._centre[..., rest], (*white.shape[:-1], len(rest)))
        if parts.gain is not None:
            centre = centre + cholesky.applied(parts.gain, white)
        return self._conditioned(self._like(centre, parts.rest, self._names_at(rest)), white)

    def affine(
        self, matrix: object = 1.0, shift: object = 0.0, names: Sequence[str] | None = None
    ) -> Univariate | Self:
        """The distribution of ``matrix @ X + shift``.

        A number scales every coordinate. A vector gives one weighted sum, which is one number.

        >>> import credo
        >>> credo.MultivariateNormal([1, 2], [9, 16]).affine([1, -1])
        Normal(mean=-1, sd=5)
        """
        matrix = np.asarray(REAL.check("affine", "matrix", in_order(matrix, self.names)))
        shift = in_order(shift, names or self.names)
        if not matrix.ndim and matrix:
            centre = shifted(matrix * self._centre, shift)
            return self._like(centre, self._matrix.scaled(matrix**2), names or self.names)
        rows = self._linear_map(matrix)
        image = PositiveDefinite.from_root(self._matrix.times_lower(rows))
        if (flat := cholesky.dependent(image.lower, from_root=True)).any():
            raise ParameterError(
                f"Row {np.argwhere(flat)[0, -1]} of the matrix is 0, or a combination of the rows "
                "before it, so the result would have no density. Drop that row."
            )
        centre = cholesky.applied(rows, self._centre)
        if matrix.ndim == 1:
            shift = REAL.check("affine", "shift", shift)
            return self._scalar(centre[..., 0] + shift, image.lower[..., 0, 0])
        return self._like(shifted(centre, shift), image, names)

    def _linear_map(self, matrix: object) -> Floats:
        size = self.event_shape[0]
        rows = np.asarray(REAL.check(type(self).__name__, "matrix", in_order(matrix, self.names)))
        rows = np.atleast_2d(rows) if rows.ndim else rows * np.eye(size)
        if rows.shape[-1] != size or not rows.size:
            raise ParameterError(f"The matrix needs {size} columns, but has shape {rows.shape}.")
        return rows

    def probability(self, low: object = -math.inf, high: object = math.inf) -> Value:
        """P(low ≤ X ≤ high in every coordinate), as a numerical approximation like ``expect``."""
        return plain(np.exp(self._log_between(low, high)))

    def cdf(self, x: object) -> Value:
        """P(X ≤ x in every coordinate)."""
        return self.probability(high=x)

    def sf(self, x: object) -> Value:
        """P(X > x in every coordinate), which is less than 1 - cdf."""
        return self.probability(low=x)

    def logcdf(self, x: object) -> Value:
        return plain(self._log_between(-math.inf, x))

    def logsf(self, x: object) -> Value:
        return plain(self._log_between(x, math.inf))

    @np.errstate(all="ignore")
    def _log_between(self, low: object, high: object) -> Floats:
        from credo.distributions.multivariate.boxes.rectangle import log_rectangle

        low, high = (
            self._points(np.full(self.event_shape, end) if np.isscalar(end) else end)
            for end in (low, high)
        )
        require_order(low, high, strict=False)
        ends = [(end - self._centre) / self._scales for end in (low, high)]
        correlation = None if self._matrix.form == "diagonal" else self.correlation
        return log_rectangle(ends[0], ends[1], correlation, self._df)

    def _draw_contours(self, ax: "Axes", rows: Floats | None) -> None:
        plots.draw_contours(ax, self._centre, self._matrix, self._df, rows)

    def _draw_on(self, ax: "Axes", rows: Floats | None, names: Sequence[str]) -> None:
        self._draw_contours(ax, rows)
        ax.set(xlabel=names[0], ylabel=names[1])
        plots.legend_beside(ax)
        # Unnamed coordinates of like size are taken to share their units.
        if not self.names and self._scales.max() < 10 * self._scales.min():
            ax.set_aspect("equal")

    @classmethod
    def _fixed_parts(
        cls, data: Vectors, fixed: Mapping[str, object]
    ) -> tuple[Floats | None, PositiveDefinite | None]:
        """The centre and the matrix that a fit is told, each None if it is free."""
        owner, (*_, centre_name, matrix_name) = cls.__name__, cls.parameters
        centre, matrix = fixed.get(centre_name), None
        if centre is not None:
            centre = as_numbers(centre_name, split_names(centre, data.names)[0])
            centre = VECTOR.check(
                owner, centre_name, centre * np.ones(1 if centre.ndim else data.size)
            )
        told = (fixed.get(matrix_name), fixed.get("precision"))
        if any(value is not None for value in told):
            matrix = sized(scale_matrix(owner, matrix_name, *told, data.names), data.size)
        wrong_matrix = matrix is not None and (matrix.batch or matrix.size != data.size)
        if wrong_matrix or (centre is not None and centre.shape != (data.size,)):
            raise ParameterError(
                f"A fixed {matrix_name if wrong_matrix else centre_name} must suit the data's "
                f"{data.size} columns."
            )
        return centre, matrix


def shifted(vectors: Floats, shift: object) -> Floats:
    shift = REAL.check("The map", "shift", shift)
    try:
        return np.asarray(vectors + shift)
    except ValueError:
        raise ParameterError(
            f"The shift has shape {np.shape(shift)}, which does not suit {vectors.shape}."
        ) from None
