"""``credo visitors``"""

from typing import Annotated

import typer

from credo.cli.output import AsJson, option, show, show_json
from credo.errors import ParameterError, quoted


def command(
    baseline: Annotated[str, option("RATE", "The control's conversion rate, as 4%, or its mean.")],
    lift: Annotated[str, option("SHARE", "The change to detect, as 10% of the baseline.")],
    sd: Annotated[float | None, option(None, "The sd, where the baseline is a mean.")] = None,
    split: Annotated[str, typer.Option(help="The arms' shares, the control's first.")] = "50/50",
    power: Annotated[float, typer.Option(help="The chance of detecting it.")] = 0.8,
    prob: Annotated[float, typer.Option(help="The probability that names a winner.")] = 0.95,
    looks: Annotated[int, typer.Option(help="The tables that a state file will take.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Work out how many visitors an A/B/n test needs."""
    from credo.experiments.sequential import visitors_needed

    base, change = read_share("--baseline", baseline), read_share("--lift", lift)
    needed = visitors_needed(base, change, sd=sd, split=split, power=power, prob=prob, looks=looks)
    if as_json:
        show_json({"visitors_needed": needed})
    else:
        show(
            f"Detecting a change from {base:g} to {base * (1 + change):g} with power {power:g} "
            f"takes about {needed:,} visitors in all, split {split}."
        )


def read_share(name: str, text: str) -> float:
    """A number, which may be written as a percentage."""
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ParameterError(
            f"{name} takes a number, as 0.05 or 5%, not {quoted([text])}."
        ) from None
