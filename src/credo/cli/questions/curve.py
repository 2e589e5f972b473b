"""``credo curve``"""

from typing import Annotated

import typer

from credo.cli import averaging, saved
from credo.cli.output import AsJson
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    options: averaging.AverageOptions,
    variable: Annotated[str, typer.Argument(help="The column to run across its range.")],
    scale: averaging.Scale = "modelled",
    output: saved.Output = None,
    plot: saved.Plot = None,
    as_json: AsJson = False,
) -> None:
    """The average prediction as one column changes."""
    fit = saved.regression(model)
    keywords = options.keywords(saved.rows(reading, options.data), variable)
    saved.deliver(fit.curve(variable, scale=scale, **keywords), output, plot, as_json)
