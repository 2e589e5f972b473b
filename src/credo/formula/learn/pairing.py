"""Know a fit's rows again, in any order, by how the outcome goes with the first predictors."""

import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np

from credo.data.columns import Column, Numbers
from credo.formula.encode.selection import Selection
from credo.formula.parse.terms import Formula, columns_of
from credo.numerics.arrays import Floats


@lru_cache(maxsize=64)
def paired_columns(formula: Formula) -> tuple[str, ...]:
    """The outcome's column and two more, which show a shuffle and cost a fit next to nothing."""
    others = [*columns_of(formula.parts), *formula.grouping_columns]
    return tuple(dict.fromkeys([*columns_of([formula.outcome]), *others]))[:3]


@np.errstate(all="ignore")
def pairing_of(rows: Selection, names: Sequence[str]) -> Floats:
    """For each column, the weighted sums of it, of its square, and of it times the first."""
    columns: dict[str, Column] = {**rows.labels, **rows.numbers}
    values = [as_scores(columns[name]) for name in names]
    weighted = values if rows.weights is None else [rows.weights * own for own in values]
    pairs = zip(weighted, values, strict=True)
    return np.array([[np.add.reduce(by), by.dot(own), by.dot(values[0])] for by, own in pairs])


@np.errstate(all="ignore")
def first_mismatch(fitted: Floats, given: Floats, weight: float) -> int | None:
    """The first column whose mean, or covariance with the outcome, differs beyond rounding."""
    (mean, square, product), (given_mean, _, given_product) = fitted.T / weight, given.T / weight
    sd, size = np.sqrt(abs(square - mean**2)), np.sqrt(square)
    moved = abs(mean - given_mean) > 1e-6 * sd + 1e-12 * size
    gap = (product - mean * mean[0]) - (given_product - given_mean * given_mean[0])
    unpaired = abs(gap) > 1e-6 * sd * sd[0] + 1e-12 * size * size[0]
    return int(moved.argmax()) if moved.any() else 0 if unpaired.any() else None


def as_scores(column: Column) -> Floats:
    """A column's numbers, or for each label a number that only its spelling decides."""
    if isinstance(column, Numbers):
        return column.values
    return np.array([*map(_score, column.levels), np.nan]).take(column.codes)


def _score(level: str) -> float:
    """Numbers that are read as labels keep their values."""
    with suppress(ValueError):
        if math.isfinite(number := float(level)):
            return number
    return zlib.crc32(level.casefold().encode(errors="replace")) / 2**32
