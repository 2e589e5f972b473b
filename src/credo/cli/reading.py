"""The options of every command that reads a table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from credo.cli.output import option
from credo.errors import ParameterError
from credo.files import PathLike

if TYPE_CHECKING:
    from credo.data.chunks.base import Chunks
    from credo.data.table import Table


@dataclass(frozen=True)
class Reading:
    """How to read the tables that a command is given. Each field is an option."""

    separator: Annotated[str | None, option("CHAR", 'The character between cells, or "tab".')] = (
        None
    )
    decimal: Annotated[str | None, option(".|,", "The decimal mark.")] = None
    encoding: Annotated[str | None, option("NAME", "The text's encoding, such as cp1251.")] = None
    sheet: Annotated[str | None, option("NAME", "A workbook's sheet, by name or number.")] = None
    header_row: Annotated[
        int | None, option("N", "The row of headings, or 0 if there is none.")
    ] = None
    missing: Annotated[
        list[str] | None,
        option("WORD", 'A word for a missing value, or "" for none. Repeatable.'),
    ] = None
    dates: Annotated[str | None, option("ORDER", "day-first, month-first or year-first.")] = None
    case: Annotated[
        str | None, option("merge|keep", "For levels that differ only in letter case.")
    ] = None
    totals: Annotated[str | None, option("drop|keep", "For rows that may sum up others.")] = None
    scheduler: Annotated[str | None, option("ADDRESS", "Read and work on this Dask cluster.")] = (
        None
    )

    def table(self, path: PathLike) -> "Table":
        """The whole table, in memory."""
        from credo.data.read import read_table

        if self.scheduler is not None:
            raise ParameterError("This command works on one machine. Leave out --scheduler.")
        return read_table(path, **self._options())

    def chunks(self, path: PathLike) -> "Chunks[Table]":
        """The table in chunks, which stream if it is large."""
        from credo.data.read import scan_table

        return scan_table(path, scheduler=self.scheduler, **self._options())

    def _options(self) -> dict[str, Any]:
        options = {name: value for name, value in vars(self).items() if name != "scheduler"}
        return options | {"missing": self.missing or None}
