"""A summary that reads well in a terminal and in a notebook, with users' text kept as text."""

import html
import math
import re
import textwrap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

LINE = 100
_DIRECTION_MARKS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")
_LETTERS = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
RIGHT_TO_LEFT = re.compile(rf"[{_LETTERS}](?:[ \d_.\u200c-]{{0,20}}[{_LETTERS}])*")
"""A run of Arabic, Hebrew or a like script, with the spaces and figures inside it."""


def harmless(text: str) -> str:
    r"""Spell out the characters that would command a terminal.

    >>> print(harmless("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or c in _DIRECTION_MARKS else c
        for c in text
    )


def number(value: float, beside: float | None = None, digits: int = 3) -> str:
    """A number to ``digits`` figures, or to the second figure of the uncertainty ``beside`` it.

    >>> number(0.123456), number(12345.678), number(2.5e-7), number(1234.5678, beside=0.025)
    ('0.123', '12,346', '2.5e-07', '1,234.568')
    """
    if not math.isfinite(value) or (value == 0 and not beside):
        return f"{value:g}"
    if beside and math.isfinite(beside):
        places = 1 - math.floor(math.log10(abs(beside)))
        figures = places + math.floor(math.log10(abs(value or beside)))
        if places > 6 or abs(value) >= 1e9:
            return f"{value:.{min(max(figures, 1), 15)}e}"
        return f"{round(value, max(places, 0)) + 0.0:,.{max(places, 0)}f}"
    if 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def text_width(text: str) -> int:
    """In columns of a terminal, of which a Chinese character takes two."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


@dataclass(frozen=True)
class TextTable:
    """Cells of text, aligned right but for the first ``labels`` and last ``remarks`` columns."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1
    remarks: int = 0

    def _left(self, column: int, columns: int) -> bool:
        return not self.labels <= column < columns - self.remarks

    def text(self) -> str:
        rows = [[harmless(cell) for cell in row] for row in (self.header, *self.rows) if row]
        widths = [max(map(text_width, column)) for column in zip(*rows, strict=True)]

        def line(row: Sequence[str]) -> str:
            gaps = [
                " " * (width - text_width(cell)) for cell, width in zip(row, widths, strict=True)
            ]
            pairs = enumerate(zip(row, gaps, strict=True))
            return "  ".join(
                c + gap if self._left(i, len(row)) else gap + c for i, (c, gap) in pairs
            )

        lines = [line(row).rstrip() for row in rows]
        if self.header:
            lines.insert(1, "-" * (sum(widths) + 2 * len(widths) - 2))
        return "\n".join(lines)

    def html(self) -> str:
        def line(row: Sequence[str], tag: str) -> str:
            sides = ["left" if self._left(i, len(row)) else "right" for i in range(len(row))]
            cells = zip(sides, map(escaped, row), strict=True)
            return "".join(f'<{tag} style="text-align:{side}">{c}</{tag}>' for side, c in cells)

        head = f"<thead><tr>{line(self.header, 'th')}</tr></thead>" if self.header else ""
        body = "".join(f"<tr>{line(row, 'td')}</tr>" for row in self.rows)
        return f"<table>{head}<tbody>{body}</tbody></table>"


Block: TypeAlias = str | TextTable


def escaped(text: str) -> str:
    """Text as HTML, in which a right-to-left name does not turn the figures after it around.

    >>> escaped("عمر[25-34] < 1")
    '<bdi>عمر</bdi>[25-34] &lt; 1'
    """
    return RIGHT_TO_LEFT.sub(r"<bdi>\g<0></bdi>", html.escape(harmless(text)))


def _wrapped(text: str) -> str:
    return textwrap.fill(harmless(text), LINE, break_long_words=False, break_on_hyphens=False)


@dataclass(frozen=True, repr=False)
class Summary:
    """A title, then paragraphs and tables. ``str`` gives its text, and notebooks show HTML."""

    title: str
    blocks: Sequence[Block] = ()

    def __repr__(self) -> str:
        blocks = (self.title, *self.blocks)
        return "\n\n".join(_wrapped(b) if isinstance(b, str) else b.text() for b in blocks if b)

    def __contains__(self, text: str) -> bool:
        return " ".join(text.split()) in " ".join(repr(self).split())

    def _repr_html_(self) -> str:
        parts = (f"<p>{escaped(b)}</p>" if isinstance(b, str) else b.html() for b in self.blocks)
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<p><strong>{escaped(self.title)}</strong></p>{''.join(parts)}</div>"
        )


class Summarised(ABC):
    """An object that prints as its ``summary()``."""

    __slots__ = ()

    @abstractmethod
    def summary(self) -> Summary:
        """What a reader should know about this object."""

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def cell(value: float, sd: float) -> str:
    """A figure in a table of estimates, to the precision that its sd supports."""
    return "" if math.isnan(value) else number(value, sd, digits=6)


def chance(probability: float) -> str:
    """A probability from draws, which never claims to be exactly 0 or 1."""
    if not 0.001 <= probability <= 0.999:
        return "" if math.isnan(probability) else "<0.001" if probability < 0.5 else ">0.999"
    return f"{probability:.3f}"
