"""Know rows again without keeping them: exactly by their hashes, or to rounding by checksums.

Saved files hold both, so their arithmetic must never change.
"""

import math
import zlib
from collections.abc import Sequence
from hashlib import blake2b
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from credo.data.columns import Column, Numbers
from credo.data.table import Table
from credo.errors import DataError
from credo.numerics.arrays import Floats

_Bits: TypeAlias = NDArray[np.uint64]

BASE, _MODULUS = 0x9E3779B97F4A7C15, 2**64


@np.errstate(all="ignore")
def checksums(columns: Sequence[Floats], weights: Floats | None = None) -> Floats:
    """For each column, the weighted sums of it, of its square, and of it times the first.

    Those of chunks add up, and the order of the rows does not matter.
    """
    weighted = columns if weights is None else [weights * own for own in columns]
    pairs = zip(weighted, columns, strict=True)
    return np.array([[by.sum(), by.dot(own), by.dot(columns[0])] for by, own in pairs])


def checksums_from_moments(mean: Floats, var: Floats) -> Floats:
    """The checksums of one column, for a weight of 1. A ``var`` of NaN is not compared."""
    # The second sum sets the tolerance, which is then a billionth of the mean.
    square = mean * mean + np.where(np.isnan(var), np.square(1e-3 * mean), var)
    return np.stack([mean, square, mean * mean + var], axis=-1)[..., None, :]


@np.errstate(all="ignore")
def first_mismatch(known: Floats, given: Floats, weight: float) -> int | None:
    """The first column whose mean differs beyond rounding, or 0 if a covariance with it does."""
    (mean, square, product), (given_mean, _, given_product) = known.T / weight, given.T / weight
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
    try:
        number = math.nan if level[:1].isalpha() else float(level)  # Failing is slow.
    except ValueError:
        number = math.nan
    if math.isfinite(number):
        return number
    return zlib.crc32(level.casefold().encode(errors="replace")) / 2**32


def row_hashes(table: Table) -> _Bits:
    """A hash of each row's cells, whatever the file's format or the order of its columns."""
    hashes = np.zeros(table.rows, np.uint64)
    for name in table.names:
        hashes += _mixed(_mixed(_cells(table, name)) + np.uint64(_text_hash(name)))
    return hashes


def _cells(table: Table, name: str) -> _Bits:
    try:
        column = table.column(name)
    except DataError:  # A column that is not used may hold anything.
        return np.zeros(table.rows, np.uint64)
    if isinstance(column, Numbers):
        return np.where(column.missing, np.uint64(1), (column.values + 0.0).view(np.uint64))
    return np.array([*map(_text_hash, column.levels), 1], np.uint64)[column.codes]


def _text_hash(text: str) -> int:
    return int.from_bytes(blake2b(text.casefold().encode(), digest_size=8).digest())


def _mixed(bits: _Bits) -> _Bits:
    """Spread each bit over all the others."""
    bits = (bits ^ (bits >> 32)) * np.uint64(BASE)
    return np.asarray(bits ^ (bits >> 29))
