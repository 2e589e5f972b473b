"""``credo update``"""

from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import AsJson, Save, Seed, Threads, present, tell
from credo.cli.reading import Reading


def command(
    model: saved.SavedModel,
    more: Annotated[str, typer.Argument(help='The new rows, or "-" for standard input.')],
    reading: Reading,
    data: saved.Data = None,
    weights: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN", help="How many times each new row counts. [default: as fitted]"
        ),
    ] = None,
    save: Save = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Add rows to a saved regression. It asks for the earlier ones only if it needs them."""
    fit, earlier = saved.regression(model), None if data is None else reading.chunks(data)
    updated = fit.update(reading.chunks(more), earlier, weights=weights, rng=seed, threads=threads)
    if save is None:
        tell("The saved model is unchanged. To keep the update, name a file with --save.")
    else:
        updated.save(save)
    present(updated, as_json)
