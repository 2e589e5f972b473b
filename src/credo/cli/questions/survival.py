"""``credo survival``"""

from typing import Annotated

import typer

from credo.cli import averaging, saved
from credo.cli.output import option
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    options: averaging.ScenarioOptions,
    new: Annotated[str | None, typer.Argument(help="A few rows, which get a curve each.")] = None,
    times: Annotated[str | None, option("A,B,C", "The times at which to give the chance.")] = None,
) -> None:
    """Survival curves, with median and restricted mean times."""
    fit, data = saved.regression(model), options.data
    rows = saved.rows(reading, data) if new is None or data else None
    found = fit.survival(
        None if new is None else reading.chunks(new),
        saved.values(times),
        **options.keywords(rows, None),
    )
    deliver(found)
