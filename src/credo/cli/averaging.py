"""The options that the commands for means, curves and effects share."""

from typing import Annotated

import typer

from credo.cli.output import option
from credo.cli.saved import values
from credo.errors import ParameterError

By = Annotated[list[str] | None, option("COLUMN", "One result for each of its levels. Repeatable.")]
Within = Annotated[
    list[str] | None, option("COLUMN", "Split the rows by it, and do not set it. Repeatable.")
]
At = Annotated[list[str] | None, option("COLUMN=A,B", "The values to set a column to. Repeatable.")]
Over = Annotated[str, typer.Option(metavar="rows|balanced", help="What to average over.")]
Groups = Annotated[
    str | None, option("NAME", "Group effects: average, own, new or typical. [default: average]")
]
Weights = Annotated[str | None, option("COLUMN", "How much each row of --data counts.")]
Scale = Annotated[str, typer.Option(metavar="NAME", help="modelled, original or link.")]
Pairs = Annotated[bool, typer.Option("--pairs", help="Give the difference of every pair.")]
Across = Annotated[
    list[str] | None, option("COLUMN", "Then give differences across this --by. Repeatable.")
]


def settings(at: list[str] | None, variable: str | None) -> dict[str, list[str] | None]:
    """The values of each ``--at``. A bare list is for the ``variable``."""
    found = {}
    for text in at or ():
        name, _, listed = text.partition("=") if "=" in text else (variable, "", text)
        if name is None:
            raise ParameterError(f"--at takes a column and its values, as in x=0,5, not {text!r}.")
        found[name.strip()] = values(listed)
    return found
