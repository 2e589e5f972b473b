"""From bytes to UTF-8 text, by chardet's detection of the encoding."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

import numpy as np

from credo.data.io.unpacking import Bytes, scan
from credo.data.options import option
from credo.errors import DataError

Text = TypeVar("Text", bound=Bytes)

_LETTER = re.compile(r"[^\0-\x7f\xa0€…‘’“”•–—©®°±µ·×²£³]|[£³][a-z]".encode("cp1252"))
"""What shows a language. The signs of units do not, but £ and ³ are the Polish Ł and ł too."""
_SAMPLE_BYTES = 200_000
_LIKELY = 0.9
"""The share of the best guess's confidence with which Western text is as good a guess."""


def find_encoding(pieces: Iterable[Bytes]) -> str | None:
    """The encoding of Unicode or Western text, or None for UTF-8.

    Any other is a question, as a guess among code pages is often wrong, and silently so.
    """
    for raw in pieces:
        wide = b"\0" in raw[:8]
        with suppress(UnicodeError):
            if not wide and (max(scan(raw, np.ndarray.max), default=0) < 128 or str(raw, "utf-8")):
                continue
        # The library weighs only the start of what it is given.
        letter = None if wide else _LETTER.search(raw)
        start = max(letter.start() - 1000, 0) if letter else 0
        if (wide or letter) and (name := _detected(raw[start : start + _SAMPLE_BYTES])):
            return name
        logging.getLogger("credo").info(
            "Reading Western Windows text. If accents look wrong, name the --encoding."
        )
        return "cp1252"
    return None


def _detected(sample: bytes) -> str | None:
    """A form of Unicode, or None for Western text."""
    from chardet import detect_all

    best, *others = detect_all(sample, ignore_threshold=True, prefer_superset=True)
    if (name := (best["encoding"] or "UTF-8").replace("Windows-", "cp")).lower().startswith("utf"):
        return name
    rivals = [
        each["encoding"] for each in others if each["confidence"] >= _LIKELY * best["confidence"]
    ]
    same = sample.decode(name, "replace") == sample.decode("cp1252", "replace")
    if not (same or "Windows-1252" in rivals):
        raise DataError(
            f"It is not Unicode, and looks like {name} text. If so, pass "
            f"{option('encoding', name)}. If it is Western European, pass cp1252."
        )
    return None


@contextmanager
def decoding(encoding: str) -> Iterator[None]:
    """Say what to do about bytes that are not text in this encoding."""
    try:
        yield
    except UnicodeError:
        raise DataError(
            f"It is not {encoding} text. If it is text, name its encoding, as in "
            f"{option('encoding', 'cp1252')} for Western Windows, or cp1251 for Cyrillic. "
            "Otherwise save it as CSV, Parquet, xlsx or JSON Lines."
        ) from None


def as_utf8(raw: Text, encoding: str | None) -> Text | bytes:
    """Text in any encoding as UTF-8."""
    if not (encoding := encoding or find_encoding([raw])):
        return raw
    with decoding(encoding):
        return str(raw, encoding).encode()
