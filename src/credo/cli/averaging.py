"""The options that the commands for means, curves, effects and survival share."""

from dataclasses import dataclass
from typing import Annotated, Any

import typer

from credo.cli.output import Threads, option
from credo.cli.saved import Data, ModelProb, values
from credo.errors import ParameterError

Levels = Annotated[
    list[str] | None, option("COLUMN", "One result for each of its levels. Repeatable.")
]
Scale = Annotated[str, typer.Option(metavar="NAME", help="modelled, original or link.")]
Across = Annotated[
    list[str] | None, option("COLUMN", "Then give differences across this --by. Repeatable.")
]


@dataclass(frozen=True)
class ScenarioOptions:
    """Which rows to predict for, and what to set in them."""

    data: Data = None
    by: Levels = None
    at: Annotated[
        list[str] | None, option("COLUMN=A,B", "The values to set a column to. Repeatable.")
    ] = None
    within: Annotated[
        list[str] | None, option("COLUMN", "Split the rows by it, and do not set it. Repeatable.")
    ] = None
    groups: Annotated[
        str | None,
        option("NAME", "Group effects: average, own, new or typical. [default: average]"),
    ] = None
    prob: ModelProb = None
    threads: Threads = None

    def keywords(self, rows: object, variable: str | None) -> dict[str, Any]:
        """For the method of the command's name. A bare list in ``--at`` is for the ``variable``."""
        at = {}
        for text in self.at or ():
            name, _, listed = text.partition("=") if "=" in text else (variable, "", text)
            if name is None:
                raise ParameterError(
                    f"--at takes a column and its values, as in x=0,5, not {text!r}."
                )
            at[name.strip()] = values(listed)
        return vars(self) | {"data": rows, "at": at}


@dataclass(frozen=True)
class AverageOptions(ScenarioOptions):
    """Also how to weight those rows."""

    over: Annotated[str, typer.Option(metavar="rows|balanced", help="What to average over.")] = (
        "rows"
    )
    weights: Annotated[str | None, option("COLUMN", "How much each row of --data counts.")] = None
