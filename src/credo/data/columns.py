"""The two kinds of column that models see, and the spelling of levels."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time
from decimal import Decimal
from functools import reduce
from itertools import compress
from numbers import Integral, Real
from typing import Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.row_blocks import BLOCK_CELLS, row_blocks
from credo.numerics.threads import parallel_map, ranges

Codes: TypeAlias = NDArray[np.int32]
Positions: TypeAlias = NDArray[np.integer]
RowChoice: TypeAlias = Positions | Flags | slice
Scalar = TypeVar("Scalar", bound=np.generic)

_TRUTHS = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0"], True),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0"], False),
}
INVISIBLE = " \0\x1a\u200b\u200e\u200f\ufeff"
_NUMERAL = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,3})?")
_PADDED = re.compile("[1-9]0")


@dataclass(frozen=True, eq=False)
class Numbers:
    """Contiguous float64 values, NaN where missing. They may be the user's own: never write.

    Dates and times are ``dated``, and count days since 1970.
    """

    values: Floats
    dated: bool = False

    def __len__(self) -> int:
        return len(self.values)

    @property
    def missing(self) -> Flags:
        """Which rows hold no value."""
        return np.isnan(self.values)

    def take(self, rows: RowChoice) -> "Numbers":
        """Some of the rows."""
        return Numbers(np.ascontiguousarray(self.values[rows]), self.dated)


@dataclass(frozen=True, eq=False)
class Labels:
    """Each row's position in ``levels``, and -1 where missing.

    ``declared`` levels come from a categorical type, in its order, and may have no rows. Other
    levels are sorted, as numbers if they are, and all have rows.
    """

    codes: Codes
    levels: tuple[str, ...]
    declared: bool = False
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def missing(self) -> Flags:
        """Which rows hold no value."""
        return self.codes < 0

    def take(self, rows: RowChoice) -> "Labels":
        """Some of the rows."""
        taken = replace(self, codes=np.ascontiguousarray(self.codes[rows]))
        return taken if self.declared else taken.used()

    def used(self) -> "Labels":
        """The same rows, without the levels that none of them holds."""
        present = count_codes(self.codes, len(self.levels)) > 0
        if present.all():
            return self
        levels = tuple(level for level, kept in zip(self.levels, present, strict=True) if kept)
        return replace(self, codes=recode(self.codes, np.cumsum(present) - 1), levels=levels)


Column: TypeAlias = Numbers | Labels


@np.errstate(all="ignore")
def as_decimals(values: Floats) -> Floats:
    """Each fraction that is single precision's form of a decimal of seven digits, as that decimal.

    It goes by the value and not by the column's type, which a copy of some rows may have lost.

    >>> as_decimals(np.array([np.float32(0.1), 0.1, 0.125, 0.1000000015], float)).tolist()
    [0.1, 0.1, 0.125, 0.1000000015]
    """
    rows = np.flatnonzero((values.astype(np.float32) == values) & (values != np.rint(values)))
    if not len(rows):
        return values
    singles, decimals = values[rows], values.copy()
    exponents = np.floor(np.log10(abs(singles)))
    # From 100,000, a seventh digit could be that of a true eighth.
    for digits in (7 - (exponents >= 5), 6):
        scales = 10.0 ** (digits - 1 - exponents)
        rounded = np.rint(singles * scales) / scales
        same = rounded.astype(np.float32) == singles
        decimals[rows[same]] = rounded[same]
    return decimals


def look_up(values: NDArray[Scalar], codes: Positions) -> NDArray[Scalar]:
    """``values[codes]``, in blocks, as NumPy would first copy all the codes to 64 bits."""
    found = np.empty(codes.shape, dtype=values.dtype)
    blocks = row_blocks(len(codes), 1)
    parallel_map(lambda rows: values.take(codes[rows], out=found[rows], mode="wrap"), blocks)
    return found


def count_codes(codes: Positions, size: int) -> Integers:
    """How many rows hold each code below ``size``."""
    blocks = ranges(len(codes), max(BLOCK_CELLS, 16 * size)) or [(0, 0)]
    counts = parallel_map(lambda ends: np.bincount(codes[slice(*ends)] + 1, None, size + 1), blocks)
    return reduce(np.add, counts)[1:]


def recode(codes: Positions, positions: Sequence[int] | Positions) -> Codes:
    """``positions[codes]``, in which -1 stays -1."""
    return look_up(np.append(positions, -1).astype(np.int32), codes)


def labelled(codes: Positions, spelled: Sequence[str | None], sort: bool = True) -> Labels:
    """Labels in which code ``k`` is ``spelled[k]``. Equal spellings merge, and None is missing."""
    distinct = [level for level in dict.fromkeys(spelled) if level is not None]
    levels = tuple(sorted(distinct) if sort else distinct)
    if levels == tuple(spelled):
        return Labels(codes.astype(np.int32), levels)
    positions: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
    return Labels(recode(codes, [positions.get(level, -1) for level in spelled]), levels)


def label_of(value: object) -> str:
    """The one spelling of a value as a level. Text gets plain spaces and composed accents.

    >>> [label_of(value) for value in (1, 1.0, "1", True, 2.5, " a ")]
    ['1', '1', '1', 'true', '2.5', 'a']
    """
    if isinstance(value, str):
        return " ".join(_normalised("NFC", value).split()).strip(INVISIBLE)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | Integral) or (isinstance(value, Decimal) and str(value).isdigit()):
        return str(int(value))
    if isinstance(value, Real | Decimal):
        number = float(str(value) if isinstance(value, np.floating) else value)
        return str(int(number)) if number.is_integer() and abs(number) < 1e16 else repr(number)
    if isinstance(value, np.datetime64):
        return label_of(value.astype("datetime64[us]").item())
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return str(value).strip()


def labels_of(values: Sequence[object]) -> list[str]:
    """``label_of`` each value, without a call for each if they are whole numbers or tidy text."""
    kinds, plain = set(map(type, values)), list(map(str, values))
    if kinds == {int} or (kinds == {str} and _is_tidy(" ".join(plain))):
        return plain
    return list(map(label_of, values))


def _is_tidy(text: str) -> bool:
    return text.isascii() and text.isprintable() and "  " not in f" {text} "


def folded(word: str) -> str:
    """What a word shares with those that differ only in case, a final stop or their letters' form.

    >>> folded("Ｓt.") == folded("ST")
    True
    """
    return (word if word.isascii() else _normalised("NFKC", word)).casefold().removesuffix(".")


def _normalised(form: Literal["NFC", "NFKC"], text: str) -> str:
    """Unicode's normal form, but not of long text, as a run of accents takes quadratic time."""
    return unicodedata.normalize(form, text) if len(text) <= 1000 else text


def truth(level: str) -> bool | None:
    """Whether a level says yes or no, or None if it says neither.

    >>> truth("Yes"), truth("FALSE"), truth("maybe")
    (True, False, None)
    """
    return _TRUTHS.get(level.strip().casefold())


def are_codes(cells: Collection[str]) -> bool:
    """Whether numerals differ by their spelling, so that they must not be taken for numbers.

    >>> are_codes(["1.1", "1.10"]), are_codes(["1.10", "1.2"]), are_codes(["1.0", "2.5"])
    (True, True, False)
    """
    if all(map(str.isdecimal, cells)):
        return False
    numerals = set(filter(_NUMERAL.fullmatch, cells))
    endings = {cell.partition(".")[2] for cell in numerals}
    padded = any(map(_PADDED.fullmatch, endings)) and 1 in map(len, endings)
    return padded or len({_meaning(cell, False) for cell in numerals}) < len(numerals)


def match_levels(labels: Labels, known: Sequence[str]) -> tuple[Codes, tuple[str, ...]]:
    """Each row's position in ``known``, and the levels with rows that are not among them.

    Rows that are missing or unseen get -1. A level that is not spelled as a known one still
    matches if exactly one known level is the same number, or the same answer of yes or no. Codes
    such as 1.1 and 1.10 match only as they are spelled.

    >>> match_levels(Labels(np.int32([0, 1, 2]), ("1.0", "3", "q")), ["1", "2", "3"])
    (array([ 0,  2, -1], dtype=int32), ('q',))
    """
    if labels.levels == known:
        return labels.codes, ()
    exact = {level: position for position, level in enumerate(known)}
    positions = [exact.get(level, -1) for level in labels.levels]
    if -1 not in positions:
        return recode(labels.codes, positions), ()
    yes_or_no = all(truth(level) is not None for level in known)
    # Beside 1.1, a new 1.10 is another code. Beside 1, a new 1.0 is the same number.
    others = {f"{level}0" for level in labels.levels if "." in level}
    alike: dict[object, int] = {}
    for position, level in enumerate(() if are_codes(known) else labels_of(known)):
        meaning = _meaning(level, yes_or_no)
        alike[meaning] = -1 if meaning in alike else position
    for code, level in enumerate(labels.levels):
        if positions[code] < 0 and level not in others:
            positions[code] = alike.get(_meaning(label_of(level), yes_or_no), -1)
    unseen = (count_codes(labels.codes, len(positions)) > 0) & np.less(positions, 0)
    return recode(labels.codes, positions), tuple(compress(labels.levels, unseen))


def _meaning(level: str, yes_or_no: bool) -> object:
    if yes_or_no and (answer := truth(level)) is not None:
        return ("answer", answer)
    if level.isascii() and level.isdecimal() and len(level) < 20:
        return int(level)
    if level.casefold() in {"yes", "no", "true", "false"}:
        return level.casefold()
    return Decimal(level.replace(",", ".")) if _NUMERAL.fullmatch(level) else level


def find_name(name: str, names: Sequence[str]) -> str | None:
    """The one of ``names`` that is ``name``, if need be in another letter case or spacing."""
    if name in names:
        return name
    folded, pairs = label_of(name).casefold(), zip(names, labels_of(names), strict=True)
    alike = [own for own, label in pairs if label.casefold() == folded]
    return alike[0] if len(alike) == 1 else None
