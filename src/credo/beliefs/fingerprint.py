"""Know a table again by its cells, whatever its file's name, format or chunks."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.data.columns import Numbers
from credo.errors import DataError

if TYPE_CHECKING:
    from credo.data.table import Table

_BASE, _MODULUS = 0x9E3779B97F4A7C15, 2**64


class Fingerprint(NamedTuple):
    """Σ hash(row i) · baseⁱ, modulo 2⁶⁴. ``starts`` has the same for some numbers of first rows.

    Saved files hold these, so the arithmetic must never change.
    """

    rows: int
    value: int
    starts: dict[int, int]

    @classmethod
    def of(cls, table: "Table", lengths: Iterable[int]) -> "Fingerprint":
        hashes = np.zeros(table.rows, np.uint64)
        for name in table.names:
            hashes += _mixed(_mixed(_cells(table, name)) + _text_hash(name))
        sums = np.append(np.uint64(0), (hashes * np.full_like(hashes, _BASE).cumprod()).cumsum())
        return cls(table.rows, int(sums[-1]), {n: int(sums[n]) for n in lengths if n <= table.rows})

    def merge(self, later: "Fingerprint") -> "Fingerprint":
        value = (self.value + later.value * pow(_BASE, self.rows, _MODULUS)) % _MODULUS
        return Fingerprint(self.rows + later.rows, value, self.starts)


def _cells(table: "Table", name: str) -> Any:
    try:
        column = table.column(name)
    except DataError:  # A column that the test does not use may hold anything.
        return np.zeros(table.rows, np.uint64)
    if isinstance(column, Numbers):
        return np.where(column.missing, np.uint64(1), (column.values + 0.0).view(np.uint64))
    return np.array([*map(_text_hash, column.levels), 1], np.uint64)[column.codes]


def _text_hash(text: str) -> int:
    return int.from_bytes(blake2b(text.casefold().encode(), digest_size=8).digest())


def _mixed(bits: Any) -> Any:
    """Spread each bit over all the others."""
    bits = (bits ^ (bits >> 32)) * np.uint64(_BASE)
    return bits ^ (bits >> 29)
