"""The options of every command that reads a table."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credo.files import PathLike

if TYPE_CHECKING:
    from credo.data.chunks import Chunks
    from credo.data.table import Table


@dataclass(frozen=True)
class Reading:
    """How to read the tables that a command is given. Each field is an option."""

    separator: Annotated[str | None, typer.Option(help="Character between cells.")] = None

    def table(self, path: PathLike) -> "Table":
        """The whole table, in memory."""
        from credo.data.read import read_table

        return read_table(path)

    def chunks(self, path: PathLike) -> "Chunks[Table]":
        """The table in chunks, which stream if it is large."""
        from credo.data.chunks import as_chunks

        return as_chunks(self.table(path))


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, gathered in its argument ``reading: Reading``."""
    options = [
        inspect.Parameter(
            field.name, inspect.Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
        )
        for field in fields(Reading)
    ]

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        reading = Reading(**{option.name: arguments.pop(option.name) for option in options})
        command(**arguments, reading=reading)

    own = inspect.signature(command, eval_str=True).parameters.values()
    parameters = [parameter for parameter in own if parameter.name != "reading"] + options
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_options
