"""``credo curve``"""

from typing import Annotated

import typer

from credo.cli import averaging, saved
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    options: averaging.AverageOptions,
    variable: Annotated[str, typer.Argument(help="The column to run across its range.")],
    scale: averaging.Scale = "modelled",
) -> None:
    """The average prediction as one column changes."""
    fit = saved.regression(model)
    keywords = options.keywords(saved.rows(reading, options.data), variable)
    deliver(fit.curve(variable, scale=scale, **keywords))
