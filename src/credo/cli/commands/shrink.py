"""``credo shrink``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli.output import AsJson, Prob, Save, option, present
from credo.cli.reading import Reading


def command(
    data: Annotated[str, typer.Argument(help='The table, or "-" for standard input.')],
    outcome: Annotated[str, typer.Argument(help="The column of successes, counts or estimates.")],
    reading: Reading,
    trials: Annotated[str | None, option("COLUMN", "The trials behind the successes.")] = None,
    exposure: Annotated[str | None, option("COLUMN", "The exposure behind the counts.")] = None,
    se: Annotated[str | None, option("COLUMN", "The standard errors of the estimates.")] = None,
    by: Annotated[str | None, option("COLUMN", "Pool the rows into these groups.")] = None,
    weights: Annotated[str | None, option("COLUMN", "How many times each row counts.")] = None,
    prob: Prob = 0.95,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help='Write every group to this file, or "-" for CSV here.'),
    ] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the groups as PNG, SVG or PDF.")] = None,
    save: Save = None,
    as_json: AsJson = False,
) -> None:
    """Shrink the rates or means of many groups towards a prior learned from them."""
    from credo.experiments.shrink import shrink

    sizes = {"trials": trials, "exposure": exposure, "se": se}
    result = shrink(reading.chunks(data), outcome, by=by, weights=weights, prob=prob, **sizes)
    if save is not None:
        result.save(save)
    if output is not None:
        result.table(to=output)
    if plot is not None:
        from credo.display.plots import save_plot

        save_plot(result.plot(), plot)
    if str(output) != "-":
        present(result, as_json)
