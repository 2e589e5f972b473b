"""``credo describe``: which family suits a column."""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli.output import AsJson, Save, present
from credo.cli.reading import Reading


def command(
    data: Annotated[Path, typer.Argument(help="The table.")],
    column: Annotated[str | None, typer.Option(help="The column of numbers to describe.")] = None,
    weights: Annotated[str | None, typer.Option(help="A column that counts repeated rows.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the best fits to this PNG, SVG or PDF.")
    ] = None,
    save: Save = None,
    as_json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Fit the families that suit a column, and rank them."""
    import credo
    from credo.display.plots import save_plot

    found = credo.describe(reading.chunks(data), column, weights)
    if plot:
        save_plot(found.plot(), plot)
    if save:
        found.save(save)
    present(found, as_json)
