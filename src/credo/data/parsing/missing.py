"""Which words stand for a missing value."""

import re
from collections.abc import Callable

from credo.data.columns import truth
from credo.data.options import Options, option
from credo.data.parsing.profile import MANY, ColumnProfile
from credo.errors import DataError, quoted

_ALWAYS = frozenset(
    ["N/A", "n/a", "N/a", "#N/A", "#NA", "n.a.", "N.A.", "NaN", "nan", "<NA>", "NaT", "\\N"]
)
"""Spellings that no category has."""

_MOSTLY = frozenset(["NA", "na", "NULL", "null", "?", ".", "-", "--", "–", "—"])
"""Spellings that a category sometimes has: North America, a null allele, the minus strand."""

SELDOM = frozenset(["None", "none", "NONE", "nil"])
"""Spellings that are mostly a real answer."""

USUAL_MARKERS = _ALWAYS | _MOSTLY
UNCALCULATED = "#UNCALCULATED!"
"""What stands in a workbook's cell whose formula has no saved result."""

MARKERS = USUAL_MARKERS | SELDOM | {"", UNCALCULATED}
"""Every word that may stand for a missing value among levels."""

_AMONG_VALUES = {word.casefold() for word in USUAL_MARKERS} | {
    *("missing", "(missing)", "(null)", "-nan", "n.a", "n\\a", "#nv", "..", "...", "---")
}
_SEXES = frozenset(["male", "female", "m", "f", "man", "woman", "men", "women"])
_REGION = re.compile(
    r"(?i)(\w+ )?(europe|asia|africa|america|oceania|pacific|emea|apac|latam|eu)(?![a-z/])"
)
_CODE = re.compile(r"[A-Z]{2,5}")


def is_infinity(word: str) -> bool:
    """Whether a word is a number among numbers, though it may be a category elsewhere."""
    return word.lstrip("+-").lower() in {"inf", "infinity"}


def is_marker(word: str, options: Options) -> bool:
    """Whether a word stands for a missing value, given that it is none of a model's levels."""
    return word in (USUAL_MARKERS if options.missing is None else options.missing)


def missing_among_values(word: str, profile: ColumnProfile, options: Options) -> bool:
    """Whether a word in a column of numbers or dates stands for a missing value."""
    if word in SELDOM and len(profile.variety) > MANY:
        return True  # Beside a few doses or counts, "none" may well mean zero.
    return word.casefold() in _AMONG_VALUES or word in (options.missing or ())


def missing_among_levels(
    name: str,
    profile: ColumnProfile,
    options: Options,
    typed: bool,
    habitual: Callable[[str], bool],
) -> set[str]:
    """The words of a text column that stand for a missing value.

    ``habitual`` says whether the table's number columns write a word for their own gaps. A
    ``typed`` source has nulls of its own, so there a doubtful word is a level and no error.
    """
    words = profile.words.keys()
    if options.missing is not None:
        return words & options.missing
    missing = words & _ALWAYS
    doubtful = sorted(words & _MOSTLY) + sorted(words & SELDOM)
    levels = words - missing - set(doubtful) if doubtful else set()
    for word in doubtful:
        if word == "-" and "+" in levels:
            continue
        fits = _fits_in(word, levels)
        if word in SELDOM:
            if typed or not habitual(word):
                continue
        elif not fits and (habitual(word) or (not typed and _stands_out(levels, profile))):
            missing.add(word)
            continue
        elif typed:
            continue
        raise DataError(
            f"{quoted([name])} holds {quoted([word])} beside {quoted(sorted(levels), most=4)}, so "
            f"it may be a level or a missing value. If it is missing, pass "
            f"{option('missing', word)}. To keep it as a level, pass {option('missing', '')}."
        )
    return missing


def _fits_in(word: str, levels: set[str]) -> bool:
    """Whether the word looks like one more of these levels."""
    if not word.isupper() or word in SELDOM or all(truth(each) is not None for each in levels):
        return False
    if 2 * sum(bool(_CODE.fullmatch(level)) for level in levels) >= len(levels):
        return True
    return word == "NA" and len(levels) <= MANY and any(map(_REGION.match, levels))


def _stands_out(levels: set[str], profile: ColumnProfile) -> bool:
    """Whether a marker for gaps is the only likely reading, with no other column to go by."""
    if all(truth(level) is not None or level.casefold() in _SEXES for level in levels):
        return True
    marked = profile.words.keys() & _MOSTLY
    foreign = len(levels) > MANY or all(map(str.islower, levels))
    return foreign and not profile.counts["blank"] and marked <= {"NA", "NULL", "?"}
