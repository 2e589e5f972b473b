"""Positive definite matrices A = L Lᵀ, dense or diagonal, with leading axes for a batch."""

from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.cholesky import applied, transposed
from credo.numerics.linalg.mahalanobis import squared_distances, squared_lengths

Form: TypeAlias = Literal["diagonal", "matrix", "inverse", "lower"]


class Partition(NamedTuple):
    """A covariance, as that of the known coordinates and a regression of the rest on them.

    The rest have the mean ``gain`` · L⁻¹ · known, where L is the factor of ``known``. The gain is
    None where it is zero.
    """

    known: "PositiveDefinite"
    gain: Floats | None
    rest: "PositiveDefinite"


class PositiveDefinite:
    """A matrix that is held as it was given: as itself, as its inverse or as its lower factor L.

    Its other forms, such as the ``whitener`` L⁻¹, are made on demand.
    """

    def __init__(self, values: Floats, form: Form = "matrix") -> None:
        self.values, self.form = values, form
        self.size: int = values.shape[-1]
        self.batch: tuple[int, ...] = values.shape[:-2]

    @classmethod
    def from_root(cls, roots: Floats) -> "PositiveDefinite":
        """B Bᵀ."""
        return cls(cholesky.factorise_root(roots), "lower")

    @cached_property
    def matrix(self) -> Floats:
        return self.values if self.form == "matrix" else cholesky.gram(self.lower)

    @cached_property
    def lower(self) -> Floats:
        if self.form == "inverse":
            return cholesky.invert_lower(self.whitener)
        return self.values if self.form == "lower" else cholesky.factorise(self.values)

    @cached_property
    def whitener(self) -> Floats:
        if self.form == "inverse":
            # Factorising from the last coordinate gives A⁻¹ = Wᵀ W with a lower W, which is L⁻¹.
            flipped = cholesky.factorise(self.values[..., ::-1, ::-1])
            return np.ascontiguousarray(transposed(flipped)[..., ::-1, ::-1])
        return np.ascontiguousarray(cholesky.invert_lower(self.lower))

    @property
    def diagonal(self) -> Floats:
        if self.form == "matrix":
            return cholesky.diagonal(self.values)
        return squared_lengths(self.lower)

    @cached_property
    def log_det(self) -> Floats:
        if self.form == "inverse":
            return -cholesky.log_determinant(self.whitener)
        return cholesky.log_determinant(self.lower)

    @cached_property
    def inverse(self) -> "PositiveDefinite":
        if self.form == "lower":
            found = PositiveDefinite.from_root(transposed(self.whitener))
            vars(found)["inverse"] = self  # Going back would factorise again.
            return found
        return PositiveDefinite(self.values, "matrix" if self.form == "inverse" else "inverse")

    def unwhiten(self, vectors: Floats) -> Floats:
        """L z, which has covariance A where z is standard."""
        return applied(self.lower, vectors)

    def whiten(self, vectors: Floats) -> Floats:
        return applied(self.whitener, vectors)

    def distances(self, x: Floats, centre: Floats) -> Floats:
        """The squared Mahalanobis distances, (x − centre)ᵀ A⁻¹ (x − centre)."""
        return squared_distances(x, centre, self.whitener, diagonal=False)

    def scaled(self, factor: Floats | float) -> "PositiveDefinite":
        power = {"matrix": 1, "inverse": -1, "lower": 0.5}[self.form]
        return PositiveDefinite(
            self.values * np.asarray(factor, float)[..., None, None] ** power, self.form
        )

    def select(self, kept: Integers) -> "PositiveDefinite":
        """These rows and columns of A."""
        if self.form == "matrix":
            return PositiveDefinite(self.values[..., kept[:, None], kept])
        return PositiveDefinite.from_root(self.lower[..., kept, :])

    def split(self, known: Integers, rest: Integers) -> Partition:
        lower, n = self.select(np.concatenate([known, rest])).lower, len(known)
        return Partition(
            PositiveDefinite(lower[..., :n, :n], "lower"),
            lower[..., n:, :n],
            PositiveDefinite(lower[..., n:, n:], "lower"),
        )

    def times_lower(self, matrices: Floats) -> Floats:
        """M L, a root of M A Mᵀ."""
        return matrices @ self.lower

    def whiten_columns(self, matrices: Floats) -> Floats:
        """L⁻¹ M."""
        return self.whitener @ matrices

    def relative_to(self, other: "PositiveDefinite") -> tuple[Floats, Floats]:
        """L in the coordinates that whiten ``other``: its diagonal, and the rest's squared size."""
        if isinstance(self, DiagonalMatrix) and isinstance(other, DiagonalMatrix):
            return np.sqrt(self.values / other.values), np.zeros(())
        lower = other.whiten_columns(self.lower)
        return cholesky.diagonal(lower), squared_lengths(np.tril(lower, -1)).sum(axis=-1)


class DiagonalMatrix(PositiveDefinite):
    """A diagonal matrix. Only ``matrix``, ``lower`` and ``whitener`` take more than linear time."""

    def __init__(self, values: Floats) -> None:
        self.values, self.size, self.batch = values, values.shape[-1], values.shape[:-1]
        self.form, self._roots = "diagonal", np.sqrt(values)

    @cached_property
    def matrix(self) -> Floats:
        return self.values[..., None] * np.eye(self.size)

    @cached_property
    def lower(self) -> Floats:
        return self._roots[..., None] * np.eye(self.size)

    @cached_property
    def whitener(self) -> Floats:
        return np.eye(self.size) / self._roots[..., None]

    @property
    def diagonal(self) -> Floats:
        return self.values

    @cached_property
    def log_det(self) -> Floats:
        return np.asarray(np.log(self.values).sum(axis=-1))

    @cached_property
    def inverse(self) -> "DiagonalMatrix":
        return DiagonalMatrix(1 / self.values)

    def unwhiten(self, vectors: Floats) -> Floats:
        return vectors * self._roots

    def whiten(self, vectors: Floats) -> Floats:
        return vectors / self._roots

    def distances(self, x: Floats, centre: Floats) -> Floats:
        return squared_distances(x, centre, 1 / self._roots, diagonal=True)

    def scaled(self, factor: Floats | float) -> "DiagonalMatrix":
        return DiagonalMatrix(self.values * np.asarray(factor)[..., None])

    def select(self, kept: Integers) -> "DiagonalMatrix":
        return DiagonalMatrix(self.values[..., kept])

    def split(self, known: Integers, rest: Integers) -> Partition:
        return Partition(self.select(known), None, self.select(rest))

    def times_lower(self, matrices: Floats) -> Floats:
        return matrices * self._roots[..., None, :]

    def whiten_columns(self, matrices: Floats) -> Floats:
        return matrices / self._roots[..., None]
