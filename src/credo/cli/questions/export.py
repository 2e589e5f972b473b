"""``credo export``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import flag_doubt
from credo.cli.reading import Reading
from credo.errors import ParameterError


def command(
    model: saved.SavedModel,
    reading: Reading,
    output: Annotated[Path, typer.Option("-o", "--output", help="The netCDF file to write.")],
    data: saved.Data = None,
) -> None:
    """Write a regression's draws for ArviZ. --data adds each row's log likelihood."""
    from credo.display.writing import writing

    try:
        from credo.adapters.arviz import to_arviz
    except ImportError as error:
        raise ParameterError(f"This needs ArviZ ({error}). Run pip install arviz.") from error

    fit = saved.regression(model)
    exported = to_arviz(fit, None if data is None else reading.chunks(data))
    with writing(output) as temporary:
        temporary.touch()  # Fails in plainer words than the netCDF library would.
        exported.to_netcdf(str(temporary))
    flag_doubt(fit)
