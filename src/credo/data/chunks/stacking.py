"""Treat the parts of a table as one."""

from collections.abc import Sequence

import polars as pl

from credo.data.frames import Frame, PolarsFrame
from credo.data.parsing.profile import Survey
from credo.data.places import joined
from credo.data.table import Table
from credo.errors import DataError, quoted


def detached(table: Table) -> Table:
    """A part with all its cells, unjudged, in a Polars frame."""
    cells = Frame.answer(table.frame, {}, slice(None), keep=True)
    return Table(PolarsFrame(cells), table.places, table.options, table.typed)


def stacked(parts: Sequence[Table]) -> Table:
    """One table of the rows of detached parts."""
    first = parts[0]
    for part in parts:
        require_same_names(first.names, source_of(first), part.names, source_of(part))
    frames = [with_columns(part, first.names).frame.native for part in parts]
    places = joined([part.places for part in parts], [part.rows for part in parts])
    frame = pl.concat(frames, how="vertical_relaxed")
    return Table(PolarsFrame(frame), places, first.options, first.typed)


def with_columns(part: Table, names: Sequence[str]) -> Table:
    """A part in a Polars frame, with just these of its columns, in this order."""
    if part.names == tuple(names):
        return part
    frame = pl.DataFrame([part.frame.native.get_column(name) for name in names])
    return Table(PolarsFrame(frame), part.places, part.options, part.typed)


def require_same_names(
    names: Sequence[str], source: str, others: Sequence[str], other: str
) -> None:
    """Refuse parts of one table that have different columns."""
    if odd := sorted(set(names) ^ set(others)):
        having, lacking = (source, other) if odd[0] in names else (other, source)
        raise DataError(
            f"There is a column {quoted(odd[:1])} in {having}, but not in {lacking}. Give every "
            "part the same columns, or move the odd one away."
        )


def source_of(part: Table) -> str:
    """The file or partition that a part is from."""
    return part.places.runs[0].source


def merge_surveys(first: dict[str, Survey], later: dict[str, Survey]) -> dict[str, Survey]:
    """The surveys of each text column over two parts."""
    return first | later | {name: first[name].merge(later[name]) for name in first.keys() & later}
