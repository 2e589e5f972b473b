"""``credo derive``"""

from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    reading: Reading,
    deliver: saved.Delivery,
    expressions: Annotated[
        list[str],
        typer.Argument(
            help='Such as "a / b", in quotes. Put -- before one that starts with a minus.'
        ),
    ],
    data: saved.Data = None,
    prob: saved.ModelProb = None,
) -> None:
    """Any arithmetic on a regression's parameters, with its interval."""
    rows = None if data is None else reading.chunks(data)
    found = saved.regression(model).derive(expressions, data=rows, prob=prob)
    deliver(found)
