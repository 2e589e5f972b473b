"""Columns that have a type of their own, other than text."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from credo.data.cells import Cells, declared
from credo.data.columns import (
    Column,
    Labels,
    Numbers,
    Positions,
    Scalar,
    count_codes,
    label_of,
    labelled,
    labels_of,
    recode,
)
from credo.errors import DataError, quoted
from credo.numerics.arrays import Flags, Integers
from credo.numerics.threads import parallel_map, ranges, require_polars_threads

if TYPE_CHECKING:
    import polars as pl

_EARLY_CELLS = 1 << 15
_TICKS_A_DAY = {"ms": 864e5, "us": 864e8, "ns": 864e11}


def typed_column(name: str, cells: Cells) -> Column:
    """The numbers or labels that a typed column holds."""
    if isinstance(cells, Labels):
        return cells
    if not isinstance(cells, np.ndarray):
        return _from_polars(name, cells)
    if cells.dtype.kind == "b":
        return _booleans(cells)
    return Numbers(np.ascontiguousarray(cells, dtype=np.float64))


def numbers_as_labels(numbers: Numbers, cells: "Cells | None" = None) -> Labels:
    """Numbers as levels, in numeric order. The ``cells`` that they are from may be more exact."""
    values = numbers.values
    spell = (lambda days: list(map(date_label, days))) if numbers.dated else labels_of
    low, high = values.min(initial=np.inf), values.max(initial=-np.inf)
    if -(2**24) < low <= high < min(low + len(values), 2**24):
        codes = values.astype(np.int32)
        if (codes == values).all():  # Whole numbers in a short range need no sorting.
            codes -= int(low)
            found = count_codes(codes, int(high - low) + 1) > 0
            levels = tuple(spell((np.flatnonzero(found) + int(low)).tolist()))
            return Labels(codes if found.all() else recode(codes, np.cumsum(found) - 1), levels)
    present = ~numbers.missing
    if isinstance(cells, np.ndarray) and not numbers.dated:
        values = cells
    elif not (numbers.dated or cells is None or isinstance(cells, Labels | np.ndarray)):
        # As float64, long ids merge and 0.1 is not 0.1.
        if str(cells.dtype) in {"Int64", "UInt64", "Float32"}:
            values = cells.fill_null(0).to_numpy()
        elif str(cells.dtype).startswith(("Decimal", "Int128", "UInt128")):
            values = np.array(cells.to_list(), dtype=object)
    distinct, inverse = np.unique(values[present], return_inverse=True)
    codes = np.full(len(values), -1, dtype=np.int32)
    codes[present] = inverse
    return labelled(codes, spell(list(distinct)), sort=False)


def date_label(days: float) -> str:
    """A date as a level."""
    try:
        # A float64 holds the days to about a microsecond, so ten of those are exact.
        return label_of(datetime(1970, 1, 1) + timedelta(microseconds=10 * round(days * 864e7)))
    except OverflowError:
        return label_of(days)


def codes_of(series: "pl.Series") -> Positions:
    """The codes of an Enum or of booleans, and -1 for a null."""
    import polars as pl

    codes = series.to_physical()
    return (codes.cast(pl.Int32).fill_null(-1) if codes.has_nulls() else codes).to_numpy()


def number_in(word: str) -> float | None:
    """The number that a word spells, if any."""
    try:
        return None if "_" in word else float(word)
    except ValueError:
        return None


def factorise(cells: "pl.Series") -> "tuple[Positions, pl.Series]":
    """Each text's position among the distinct ones, or -1, and those as they first appear."""
    require_polars_threads()
    # The first cells mostly hold every level, which saves a pass.
    early = cells.head(_EARLY_CELLS).unique(maintain_order=True).drop_nulls()
    if len(early) >= _EARLY_CELLS // 4:
        return _factorise_many(cells)
    codes = _codes_among(early, cells)
    if np.count_nonzero(codes < 0) == cells.null_count():
        return codes, early
    late, codes = np.flatnonzero(codes < 0), codes.astype(np.int32)
    own, others = _factorise_many(cells.gather(late))
    codes[late] = np.where(own < 0, -1, own + len(early))
    return codes, early.append(others)


def _factorise_many(cells: "pl.Series") -> "tuple[Positions, pl.Series]":
    first = _first_rows(cells)
    new = (first == np.arange(len(cells))) & cells.is_not_null().to_numpy()
    return np.where(new, np.cumsum(new, dtype=np.int32) - 1, -1).take(first), cells.filter(new)


def _codes_among(known: "pl.Series", cells: "pl.Series") -> Positions:
    """To guess by 16 bits of a hash, and cast only the wrong guesses, is a third faster."""
    import polars as pl

    kind = pl.Enum(known)
    if len(cells) < _EARLY_CELLS or known.is_empty():
        return codes_of(cells.cast(kind, strict=False)).astype(np.int16)
    guesses = np.zeros(1 << 16, dtype=np.int32)
    guesses[known.hash().to_numpy().astype(np.uint16)] = np.arange(len(known))

    def checked_guess(piece: pl.Series) -> Positions:
        codes = guesses.take(piece.hash().to_numpy().view(np.int64) & 0xFFFF)
        if (right := known.gather(codes.view(np.uint32)) == piece).sum() < len(piece):
            wrong = (~right).fill_null(True).arg_true()
            codes[wrong.to_numpy()] = codes_of(piece.gather(wrong).cast(kind, strict=False))
        return codes

    return in_pieces(checked_guess, cells, np.int16)


def _first_rows(cells: "pl.Series") -> Integers:
    """The first row that holds each row's text.

    Polars's hash table of many texts outgrows the processor's cache, and takes six times as long
    as sorting numbers whose upper bits are a hash of the text, and whose lower bits are its row.
    """
    size = len(cells)
    low = np.uint64((1 << size.bit_length()) - 1)
    keys = cells.hash().to_numpy() & ~low
    keys |= np.arange(size, dtype=np.uint64)
    keys.sort()
    rows = (keys & low).view(np.int64)
    starts = np.flatnonzero(np.append(True, keys[1:] ^ keys[:-1] > low))
    first = np.empty(size, dtype=np.int64)
    first[rows] = rows[starts].repeat(np.diff(starts, append=size))
    if len(clashes := cells.ne_missing(cells.gather(first)).arg_true().to_numpy()):
        first[clashes] = clashes[_first_rows(cells.gather(clashes))]
    return first


def in_pieces(
    convert: "Callable[[pl.Series], NDArray[np.number]]", cells: "pl.Series", dtype: type[Scalar]
) -> NDArray[Scalar]:
    """``convert(cells)`` on all threads, where Polars would use one."""
    found = np.empty(len(cells), dtype)
    pieces = [slice(*bounds) for bounds in ranges(len(cells), 1 << 17)]
    parallel_map(lambda rows: np.copyto(found[rows], convert(cells[rows]), "unsafe"), pieces)
    return found


def _booleans(codes: Positions | Flags) -> Labels:
    return Labels(codes.astype(np.int32), ("false", "true")).used()


def _from_polars(name: str, series: "pl.Series") -> Column:
    import polars as pl

    dtype = series.dtype
    if dtype.is_numeric() or dtype == pl.Null:
        return Numbers(_floats(series))
    if dtype == pl.Boolean:
        return _booleans(codes_of(series))
    if dtype.is_temporal():
        return Numbers(days_of(series), dated=dtype in (pl.Date, pl.Datetime))
    if isinstance(dtype, pl.Enum):
        return declared(codes_of(series), dtype.categories.to_list(), ordered=True)
    if dtype == pl.Categorical:
        codes, levels = factorise(series.cast(pl.String))
        return labelled(codes, [level or None for level in labels_of(levels.to_list())])
    raise DataError(
        f"{quoted([name])} must hold one number, date or text in each row, but its type is "
        f"{dtype.base_type()}."
    )


def days_of(series: "pl.Series") -> NDArray[np.float64]:
    """Dates as days since 1970, and times and durations as days."""
    import polars as pl

    ticks = (
        1.0 if series.dtype == pl.Date else _TICKS_A_DAY[getattr(series.dtype, "time_unit", "ns")]
    )
    return _floats(series.cast(pl.Int64)) / ticks


def _floats(series: "pl.Series") -> NDArray[np.float64]:
    import polars as pl

    return series.cast(pl.Float64).to_numpy()
