"""``credo show``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli.output import AsJson, present


def command(
    file: Annotated[Path, typer.Argument(help="Any file that Credo saved.")],
    as_json: AsJson = False,
) -> None:
    """Print what a saved file holds."""
    from credo.archive.loading import load

    present(load(file), as_json)
