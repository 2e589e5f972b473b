"""What the commands that question a saved regression share."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credo.cli.output import AsJson, present
from credo.cli.reading import Reading
from credo.errors import ParameterError

if TYPE_CHECKING:
    from credo.analysis.methods import Regression
    from credo.data.chunks.base import Chunks
    from credo.data.table import Table

SavedModel = Annotated[Path, typer.Argument(help="A file that `credo fit --save` wrote.")]
Data = Annotated[
    str | None,
    typer.Option(metavar="TABLE", help='The rows that were fitted, or "-" for standard input.'),
]
ModelProb = Annotated[
    float | None,
    typer.Option("--prob", help="Probability in each interval. [default: the model's]"),
]
Refits = Annotated[
    int | None,
    typer.Option(metavar="N", help="The most rows to leave out exactly, by fitting again."),
]
Output = Annotated[
    Path | None,
    typer.Option(
        "-o", "--output", help="Write the table as CSV, TSV, Parquet, xlsx or JSON Lines."
    ),
]


def regression(path: Path) -> "Regression":
    from credo.analysis.methods import Regression
    from credo.archive.loading import load

    if not isinstance(fit := load(path), Regression):
        raise ParameterError(
            f'"{path}" holds a {type(fit).__name__}, not a regression. '
            "Make one with `credo fit --save`."
        )
    return fit


def rows(reading: Reading, data: str | None) -> "Chunks[Table]":
    """The table of ``--data``, which this command needs."""
    if data is None:
        raise ParameterError("A saved model holds no training rows. Name their table with --data.")
    return reading.chunks(data)


def values(text: str | None) -> list[str] | None:
    """The items of a list such as ``a, b``, with any that holds a comma in quotes."""
    return None if text is None else next(csv.reader([text], skipinitialspace=True))


@dataclass(frozen=True)
class Delivery:
    """Where a result goes. Each field is an option."""

    output: Output = None
    plot: Annotated[Path | None, typer.Option("--plot", help="Draw it, as PNG, SVG or PDF.")] = None
    as_json: AsJson = False

    def __call__(self, result: Any) -> None:
        """Write a result's table and picture if they are wanted, and print it."""
        if self.output is not None:
            from credo.data.io.write import write_table

            write_table(result.table(), self.output)
        if self.plot is not None:
            from credo.display.plots import save_plot

            save_plot(result.plot(), self.plot)
        present(result, self.as_json)
