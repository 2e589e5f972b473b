"""``credo plot``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli import averaging, saved
from credo.cli.output import flag_doubt
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    output: Annotated[Path, typer.Option("-o", "--output", help="A PNG, SVG or PDF to write.")],
    kind: Annotated[
        str,
        typer.Argument(help="coefficients, effects, checks, traces, groups, forest or survival."),
    ] = "coefficients",
    names: Annotated[
        list[str] | None, typer.Argument(help="The parameters, variables or groupings to draw.")
    ] = None,
    data: saved.Data = None,
    by: averaging.Levels = None,
    prob: saved.ModelProb = None,
) -> None:
    """Draw a saved regression."""
    from credo.display.plots import save_plot

    fit = saved.regression(model)
    rows = (
        saved.rows(reading, data) if kind in ("effects", "checks", "forest", "survival") else None
    )
    save_plot(fit.plot(kind, names or None, by=by, data=rows, prob=prob), output)
    flag_doubt(fit)
