"""The choices that settle an ambiguous file."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from credo.data.columns import label_of
from credo.errors import ParameterError, require_choice
from credo.numerics.arrays import whole_number

DATE_ORDERS = ("day-first", "month-first", "year-first")
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Options:
    """The arguments of ``read_table``. None leaves the choice to the file's contents."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    header_row: int | None = None
    missing: frozenset[str] | None = None
    dates: str | None = None
    case: str | None = None
    totals: str | None = None


class Convention(NamedTuple):
    """How a column was read for a fit. It settles what new rows leave in doubt."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    case: str | None = None
    dated: bool | None = None
    """Whether it held dates, which tells whether 202312 is a month or a number."""

    @classmethod
    def restored(cls, saved: Mapping[str, Any]) -> "Convention":
        """A convention from what its ``_asdict()`` gave, checked."""
        options = checked_options({name: saved[name] for name in saved if name != "dated"})
        dated = None if saved.get("dated") is None else bool(saved["dated"])
        missing = tuple(sorted(options.missing or ()))
        return cls(options.decimal, options.dates, missing, options.case, dated)


def checked_options(given: dict[str, Any]) -> Options:
    """Validate the reading options that a user gave."""
    for name in given:
        require_choice("reading option", name, [field.name for field in fields(Options)])
    chosen = {name: value for name, value in given.items() if value is not None}
    for name, what, choices in [
        ("decimal", "decimal mark", (".", ",")),
        ("dates", "date order", DATE_ORDERS),
        ("case", "rule for letter case", ("merge", "keep")),
        ("totals", "rule for totals", ("drop", "keep")),
    ]:
        if name in chosen:
            require_choice(what, chosen[name], choices)
    if "separator" in chosen:
        chosen["separator"] = _separator(str(chosen["separator"]))
    if "header_row" in chosen:
        chosen["header_row"] = whole_number("header_row", chosen["header_row"], least=0)
    if "encoding" in chosen:
        chosen["encoding"] = _encoding(str(chosen["encoding"]))
    if (words := chosen.get("missing")) is not None:
        several = isinstance(words, Iterable) and not isinstance(words, str)
        chosen["missing"] = frozenset(map(label_of, words if several else [words]))
    return Options(**chosen)


def option(name: str, value: object) -> str:
    """An option as both kinds of user type it.

    >>> option("header_row", 3)
    '--header-row 3 (in Python, read_table(path, header_row=3))'
    """
    python = f'"{value}"' if isinstance(value, str) else value
    shell = value if str(value).replace("-", "").isalnum() else f'"{value}"'
    return f"--{name.replace('_', '-')} {shell} (in Python, read_table(path, {name}={python}))"


def _separator(given: str) -> str:
    separator = SEPARATOR_NAMES.get(given.lower(), given)
    if len(separator.encode(errors="replace")) != 1 or not separator.isascii() or given in '"\r\n':
        raise ParameterError(
            f'The separator must be one plain character, such as ";" or "tab", not "{given}".'
        )
    return separator


def _encoding(given: str) -> str:
    try:
        "".encode(given)  # Unlike a look-up, this refuses codecs that are not for text.
        return codecs.lookup(given).name
    except (LookupError, ValueError):
        raise ParameterError(
            f'There is no encoding "{given}". Usual ones are utf-8, utf-16 and cp1252.'
        ) from None
