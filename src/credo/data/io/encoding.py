"""From bytes to UTF-8 text."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import TypeVar

import numpy as np

from credo.data.io.unpacking import Bytes, scan
from credo.data.options import option
from credo.errors import DataError

Text = TypeVar("Text", bound=Bytes)

_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
_ALPHABETS = {
    "cp1252": "àâäçéèêëîïôöœùûüß àáäçéèíïñòóöúü àáâãçéêíóôõúü àäéèìòöùü åäæéøöüß äõöüšž",
    "cp1250": "áäčďéěíĺľňóôöŕřšťúůüýž ąćęłńóöśüźż áéíóöőúüű čćđöšüž ăâîşţ",
    "cp1254": "âçğıİîöşûü",
    "cp1257": "ąčęėįšųūž āčēģīķļņšūž",
}
"""The accented letters of each language that a code page serves, with some that it borrows."""
_ACCENTED = re.compile(rb"[\x80-\xff](?:(?<=[\xc0-\xff])|(?<=[A-Za-z].)(?=[A-Za-z]))")


def find_encoding(pieces: Iterable[Bytes]) -> str | None:
    """The encoding of text, or None for UTF-8, which the library may take for UTF-16.

    Other code pages are left out, as the guess among them is often wrong, and silently so.
    """
    for raw in pieces:
        with suppress(UnicodeError):
            is_ascii = max(scan(raw, np.ndarray.max), default=0) < 128
            if b"\0" not in raw[:8] and (is_ascii or str(raw, "utf-8")):
                continue
        from charset_normalizer import from_bytes

        # A table's punctuation counts as mess, so the default of 0.2 refuses many a sound one.
        found = from_bytes(
            raw[:], threshold=0.45, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        ).best()
        if found and found.encoding == "cp1252":
            _refuse_other_alphabets(raw)
            logging.getLogger("credo").info(
                "Reading Western Windows text. If accents look wrong, name the --encoding."
            )
        return found.encoding if found else "UTF-8"
    return None


def _refuse_other_alphabets(raw: Bytes) -> None:
    """Ask about text whose letters are one language's, but only if it is not read as Western."""
    used = b"".join({found[0] for found in islice(_ACCENTED.finditer(raw), 100_000)})
    for encoding, alphabets in _ALPHABETS.items():
        pairs = zip(used.decode(encoding, "replace"), used.decode("cp1250", "replace"), strict=True)
        letters = {own for own, central in pairs if own.isalpha() or central.isalpha()}
        if any(letters <= {*each, *each.upper()} for each in alphabets.split()):
            if used.decode(encoding, "replace") == used.decode("cp1252", "replace"):
                return
            raise DataError(
                f"It is not Unicode, and its letters look like those of {encoding}. If so, pass "
                f"{option('encoding', encoding)}. If it is Western European, pass cp1252."
            )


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
