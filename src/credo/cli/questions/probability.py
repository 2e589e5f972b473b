"""``credo probability``"""

from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import AsJson, flag_doubt, show, show_json
from credo.display.summary import chance, harmless


def command(
    model: saved.SavedModel,
    statements: Annotated[list[str], typer.Argument(help='Such as "a > b", in quotes.')],
    as_json: AsJson = False,
) -> None:
    """The posterior probability of statements about parameters."""
    fit = saved.regression(model)
    found = {statement: fit.probability(statement) for statement in statements}
    if as_json:
        show_json(found)
    else:
        show("\n".join(f"P({harmless(text)}): {chance(value)}" for text, value in found.items()))
    flag_doubt(fit)
