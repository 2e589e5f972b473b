"""The sets that vector and matrix parameters live in, and the names of their coordinates."""

from collections.abc import Mapping, Sequence
from typing import Any, get_args

import numpy as np

from credo.distributions.core.domains import POSITIVE, REAL, Domain, Interval
from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats, Integers, first_fault, frozen
from credo.numerics.keywords import ordered
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.positive_definite import DiagonalMatrix, Form, PositiveDefinite
from credo.numerics.primitives import anywhere

SUM_TOLERANCE = 1e-6
"""How far shares may sum from 1, which lets single precision through."""

Names = tuple[str, ...] | None


class Simplex(Interval):
    """Probabilities that sum to 1 along the last axis."""

    def check(self, owner: str, name: str, value: object) -> Floats:
        shares: Floats = super().check(owner, name, value)
        totals = shares.sum(axis=-1)
        # Leaving a sum that is 1 to within rounding alone makes this check change nothing twice.
        if not anywhere(inexact := abs(totals - 1) > 1e-14):
            return shares
        if not (allowed := abs(totals - 1) <= SUM_TOLERANCE).all():
            raise ParameterError(
                f"{owner}'s {name} must sum to 1, but its sum is {first_fault(totals, allowed)}. "
                "Correct it, or divide it by its sum."
            )
        return frozen(shares / np.where(inexact, totals, 1)[..., None])


class Concentrations(Interval):
    """Two or more positive numbers along the last axis."""

    def check(self, owner: str, name: str, value: object) -> Floats:
        alpha: Floats = super().check(owner, name, value)
        if alpha.shape[-1] < 2:
            raise ParameterError(f"{owner}'s {name} needs at least two categories.")
        return alpha


class Matrices(Domain):
    """Positive definite matrices. A vector is a diagonal, and a number a constant diagonal."""

    rank = 2

    def check(self, owner: str, name: str, value: object) -> PositiveDefinite:
        if isinstance(value, PositiveDefinite):
            return value
        form: Form | None = None
        if isinstance(value, dict) and value.get("form") in get_args(Form):
            form, value = value["form"], value["values"]
        values = np.asarray(REAL.check(owner, name, value))
        if not values.size:
            raise ParameterError(f"{owner}'s {name} is empty.")
        if form == "diagonal" or values.ndim < 2:
            return DiagonalMatrix(np.atleast_1d(POSITIVE.check(owner, name, values)))
        if values.shape[-1] != values.shape[-2]:
            raise ParameterError(f"{owner}'s {name} must be square, not of shape {values.shape}.")
        if form == "lower":
            POSITIVE.check(owner, f"factor of {name}", cholesky.diagonal(values))
            return PositiveDefinite(np.tril(values), form)
        if fault := asymmetry(values):
            raise ParameterError(f"{owner}'s {name} must be symmetric, but {fault}.")
        matrix = PositiveDefinite(cholesky.symmetrised(values))
        if anywhere(singular := cholesky.dependent(matrix.lower)):
            fault = _indefiniteness(values, np.argwhere(singular)[0])
            raise ParameterError(f"{owner}'s {name} must be positive definite, but {fault}.")
        return matrix.inverse if form == "inverse" else matrix


def asymmetry(values: Floats) -> str:
    """The first pair of mirrored entries that differ, or nothing."""
    if not anywhere(uneven := cholesky.asymmetric(values)):
        return ""
    *batch, i, j = map(int, np.argwhere(uneven)[0])
    here, there = (*batch, i, j), (*batch, j, i)
    return f"it is {values[here]:.15g} at {here} and {values[there]:.15g} at {there}"


def _indefiniteness(values: Floats, place: Integers) -> str:
    *batch, last = map(int, place)
    block = values[tuple(batch)][: last + 1, : last + 1]
    if block[last, last] <= 0:
        return f"it is {block[last, last]:.15g} at {(*batch, last, last)}, on its diagonal"
    correlations = block / cholesky.outer(np.sqrt(block.diagonal()))
    other = int(abs(correlations[last, :last]).argmax())
    if abs(correlations[last, other]) >= 1:
        return (
            f"{block[other, last]:.15g} at {(*batch, other, last)} means a correlation of "
            f"{correlations[last, other]:.6g}, and correlations lie strictly between -1 and 1"
        )
    which = f" of matrix {tuple(batch)}" if batch else ""
    return (
        f"rows 0 to {last}{which} have an eigenvalue of {np.linalg.eigvalsh(correlations)[0]:.3g} "
        f"as correlations. Check row {last}, or drop it if the others determine it"
    )


def sized(matrix: PositiveDefinite, size: int) -> PositiveDefinite:
    """The matrix, grown to ``size`` if it is one number."""
    if isinstance(matrix, DiagonalMatrix) and matrix.size == 1 != size:
        return DiagonalMatrix(np.broadcast_to(matrix.values, (*matrix.batch, size)))
    return matrix


def split_names(values: Any, names: Sequence[object] | None) -> tuple[Any, Any]:
    """The numbers and the names of a vector that may be a dict or a pandas series."""
    keys = list(values.keys()) if hasattr(values, "items") else []
    # Other series' numbers may be those of rows, but the index of ``value_counts`` holds labels.
    counted = names is None and str(getattr(values, "name", "")) == "proportion"
    labelled = isinstance(values, Mapping) or counted or all(isinstance(k, str) for k in keys)
    if not keys or not labelled:
        return values, names
    if names is not None and set(names) != set(keys):
        raise ParameterError(f"The names {quoted(names)} differ from the keys {quoted(keys)}.")
    names = keys if names is None else names
    by_name = dict(values.items())
    return np.moveaxis(np.array([by_name[name] for name in names]), 0, -1), names


def checked_names(owner: str, names: Sequence[str] | None, size: int) -> Names:
    if names is None:
        return None
    listed = tuple(map(str, [names] if isinstance(names, str) else ordered("names", names)))
    if len(listed) != size or len(set(listed)) != size:
        raise ParameterError(f"{owner} needs {size} different names, not {quoted(listed)}.")
    return listed


def in_order(values: Any, names: Sequence[str] | None) -> object:
    """A pandas series or frame, with each axis that ``names`` label in their order."""
    for axis, labels in enumerate(getattr(values, "axes", ())):
        if names and len(labels) == len(names) and set(labels) == set(names):
            values = values.reindex(list(names), axis=axis)
    return values


VECTOR = Interval("a finite number", rank=1)
SHARES = Simplex("between 0 and 1", 0.0, 1.0, closed=(True, True), rank=1)
CONCENTRATIONS = Concentrations("positive and finite", 0.0, rank=1)
MATRIX = Matrices("positive definite")
