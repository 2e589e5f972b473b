"""Know rows that a test has counted, by a rolling hash and a bottom-k sketch.

A Rabin-Karp rolling hash finds a counted table anywhere in a new one. A bottom-k sketch finds its
rows in another order, or some of them, where they can be told from new rows at all.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.errors import DataError
from credo.statistics.same_rows import BASE, row_hashes

_MODULUS = 2**64
_SKETCH = 512
_LONG_RUN = 200
"""A shorter table of arms and outcomes might recur inside a long one by chance."""
_TELLING = 20
"""So many rows do not recur by chance, each exactly as often as before."""


class CountedTable(NamedTuple):
    """Σ hash(row i) · baseⁱ modulo 2⁶⁴, and the least distinct hashes above how often each came.

    Saved files hold these, so the arithmetic must never change.
    """

    rows: int
    value: int
    sketch: NDArray[np.uint64] = np.zeros((2, 0), dtype=np.uint64)


class _Scan(NamedTuple):
    """A new table. For each counted one: whether it is inside, and how often its rows come."""

    table: CountedTable
    inside: NDArray[np.bool_]
    recurrences: list[NDArray[np.uint64]]

    @classmethod
    def of(cls, counted: Sequence[CountedTable], table: Table) -> "_Scan":
        hashes = row_hashes(table)
        powers = np.append(np.uint64(1), np.full_like(hashes, BASE).cumprod())
        sums = np.append(np.uint64(0), (hashes * powers[1:]).cumsum())

        def holds(rows: int, value: int) -> bool:
            windows = sums[rows:] - sums[:-rows]
            found = windows == np.uint64(value) * powers[: len(windows)]
            return bool(found[: None if rows >= _LONG_RUN else 1].any())

        inside = [0 < rows <= table.rows and holds(rows, value) for rows, value, _ in counted]
        hashes.sort()
        recurrences = [
            (hashes.searchsorted(keys, "right") - hashes.searchsorted(keys)).astype(np.uint64)
            for keys in (each.sketch[0] for each in counted)
        ]
        sketch = _least(hashes, np.ones(len(hashes)))
        return cls(
            CountedTable(table.rows, int(sums[-1]), sketch),
            np.array(inside, dtype=bool),
            recurrences,
        )

    def merge(self, later: "_Scan") -> "_Scan":
        (rows, value, sketch), more = self.table, later.table
        value = (value + more.value * pow(BASE, rows, _MODULUS)) % _MODULUS
        table = CountedTable(rows + more.rows, value, _least(*np.hstack([sketch, more.sketch])))
        recurrences = list(map(np.add, self.recurrences, later.recurrences))
        return _Scan(table, self.inside | later.inside, recurrences)


def _least(hashes: NDArray[np.uint64], counts: NDArray[np.number]) -> NDArray[np.uint64]:
    keys, places = np.unique(hashes, return_inverse=True)
    return np.array([keys, np.bincount(places, counts).astype(np.uint64)])[:, :_SKETCH].copy()


def require_new(
    chunks: Chunks[Table], counted: Sequence[CountedTable], labelled: bool
) -> CountedTable:
    """Refuse rows that were ``counted``. ``labelled`` rows hold more than the test uses."""
    table, inside, recurrences = chunks.reduce(partial(_Scan.of, counted), _Scan.merge)
    for at, (earlier, now) in enumerate(zip(counted, recurrences, strict=True)):
        before, grown = earlier.sketch[1], table.rows > earlier.rows
        same = now.any() and (now == before)[now > 0].all()
        whole = same and now.all() and (labelled or grown or len(now) >= _TELLING)
        # Where some rows repeat within a table, a rare one may well come again in the next.
        telling = now.sum() if before.max(initial=0) == 1 else now[now >= 5].sum()
        if earlier.rows and (inside[at] or earlier[:2] == table[:2] or whole):
            what = f"{earlier.rows:,} of these rows were" if grown else "This table was"
        elif same and labelled and telling >= _TELLING:
            what = "Some of these rows were"
        else:
            continue
        raise DataError(
            f"{what} already counted, as table {at + 1} of this test, so nothing was added. Give "
            "only new rows. If these are new and just look the same, use again=True (--again)."
        )
    return table
