"""Where a user finds each row of a table."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True)
class Run:
    """Rows that follow each other in one source."""

    start: int = 0
    """The position of the first one in the table."""
    before: int | None = 0
    """How many rows of data the source has before it, if that is known."""
    lines: "range | NDArray[Any] | None" = None
    """Each row's number as an editor shows it, where titles and blank rows count."""
    sheet: bool = False
    source: str = ""


@dataclass(frozen=True)
class Places:
    """The runs of rows that make up a table."""

    runs: tuple[Run, ...] = (Run(),)

    def __call__(self, index: int) -> str:
        """The place of a row, as in "row 212 (line 213)"."""
        run = self.runs[bisect_right(self.runs, index, key=lambda run: run.start) - 1]
        offset = index - run.start
        place = f"row {(run.before or 0) + offset + 1}"
        if run.sheet and run.lines is not None:
            place = f"row {run.lines[offset]} of the sheet"
        elif run.lines is not None:
            line = f"line {run.lines[offset]}"
            place = line if run.before is None else f"{place} ({line})"
        return f"{place} of {run.source}" if run.source else place

    def within(self, source: str) -> "Places":
        """The same places, which also name their file or partition."""
        return Places(tuple(replace(run, source=source) for run in self.runs))


def joined(places: Sequence[Places], heights: Sequence[int]) -> Places:
    """The places of tables that are stacked in order."""
    runs, start = [], 0
    for each, height in zip(places, heights, strict=True):
        runs += [replace(run, start=run.start + start) for run in each.runs]
        start += height
    return Places(tuple(runs))
