"""``credo ab``"""

import re
from pathlib import Path
from typing import Annotated

import typer

from credo.cli.commands.visitors import read_share
from credo.cli.output import FAILED_CHECKS, AsJson, option, show, show_json
from credo.cli.reading import Reading
from credo.errors import ParameterError, quoted

_TOTALS = re.compile(r"(?:(.+)[=:])?\s*(-?\d+(?:,\d{3})*)\s*/\s*(-?\d+(?:,\d{3})*)")


def command(
    reading: Reading,
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TABLE OUTCOME",
            help="A table and its outcome's column, or totals such as A=120/1000 B=150/1000.",
        ),
    ] = None,
    by: Annotated[str | None, option("COLUMN", "The arm that each row is in.")] = None,
    kind: Annotated[
        str | None,
        option("NAME", "conversion, count, mean or revenue. [default: from the values]"),
    ] = None,
    event: Annotated[str | None, option("VALUE", "The outcome that is a conversion.")] = None,
    trials: Annotated[str | None, option("COLUMN", "The visitors in a row of totals.")] = None,
    exposure: Annotated[str | None, option("COLUMN", "The exposure of each count.")] = None,
    sd: Annotated[str | None, option("COLUMN", "The sd, where the outcome is a mean.")] = None,
    weights: Annotated[str | None, option("COLUMN", "How many times each row counts.")] = None,
    blanks: Annotated[
        str | None, option("zero|drop", "Whether an empty outcome is 0, or unknown.")
    ] = None,
    segment: Annotated[str | None, option("COLUMN", "Compare within its levels too.")] = None,
    covariate: Annotated[
        list[str] | None, option("COLUMN", "Adjust for this, from before the test. Repeatable.")
    ] = None,
    split: Annotated[
        str | None,
        option("SHARES", 'As planned: 90/10, A=90,B=10, "equal", or "any" for no check.'),
    ] = None,
    control: Annotated[str | None, option("ARM", "The arm that lifts are over.")] = None,
    better: Annotated[str | None, option("higher|lower", "[default: higher]")] = None,
    prior: Annotated[
        str | None, option("DISTRIBUTION", "For conversions or counts, such as 'Beta(2, 50)'.")
    ] = None,
    prob: Annotated[
        float | None, option("P", "For each interval, and to name a winner. [default: 0.95]")
    ] = None,
    state: Annotated[
        Path | None, option("FILE", "Add the rows to the test in this file, or start it.")
    ] = None,
    sequential: Annotated[
        bool | None,
        option(
            None, "Allow for repeated looks. [default: with --state]", "--sequential/--one-look"
        ),
    ] = None,
    again: Annotated[
        bool, typer.Option("--again", help="Count a table that the state file has counted.")
    ] = False,
    lift: Annotated[
        str | None, option("SHARE", "Also give the visitors needed to detect this lift, as 5%.")
    ] = None,
    power: Annotated[float, typer.Option(help="The chance of detecting it.")] = 0.8,
    plot: Annotated[Path | None, option("FILE", "Draw the posteriors as PNG, SVG or PDF.")] = None,
    as_json: AsJson = False,
) -> None:
    """Compare the arms of an A/B/n test."""
    from credo.cli.priors import read_priors
    from credo.experiments.ab import ab

    wanted = None if lift is None else read_share("--lift", lift)
    data, outcome = _data(words or [], reading)
    test = ab(
        data,
        outcome,
        by,
        kind=kind,
        event=event,
        trials=trials,
        exposure=exposure,
        sd=sd,
        weights=weights,
        blanks=blanks,
        segment=segment,
        covariate=covariate or None,
        split=split,
        control=control,
        better=better,
        prior=prior
        if prior in (None, "jeffreys")
        else read_priors([f"prior={prior}"]).get("prior"),
        prob=prob,
        state=state,
        sequential=sequential,
        again=again,
    )
    needed = None if wanted is None or test.shortage else test.visitors_needed(wanted, power)
    if as_json:
        show_json(test.record() | ({} if wanted is None else {"visitors_needed": needed}))
    else:
        show(test.summary())
        if needed is not None:
            unit = "of exposure in all" if test.settings.exposure else "visitors in all"
            show(f"\nDetecting a lift of {lift} with power {power:g} takes {needed:,} {unit}.")
    if plot is not None:
        from credo.display.plots import save_plot

        save_plot(test.plot(), plot)
    if not test.diagnostics.ok:
        raise typer.Exit(FAILED_CHECKS)


def _data(words: list[str], reading: Reading) -> tuple[object, str | None]:
    """The table or the totals that the words stand for, and the outcome's column."""
    totals = [found for found in map(_TOTALS.fullmatch, words) if found]
    if totals and len(totals) == len(words):
        names = [found[1] or chr(ord("A") + at) for at, found in enumerate(totals)]
        if len(set(names)) < len(names):
            raise ParameterError(f"Give each arm once, not {quoted(names)}.")
        pairs = [[float(part.replace(",", "")) for part in found.groups()[1:]] for found in totals]
        return dict(zip(names, pairs, strict=True)), None
    if len(words) > 2 or totals:
        raise ParameterError(
            f"Give one table and its outcome, or totals such as A=120/1000, not {quoted(words)}."
        )
    return reading.chunks(words[0]) if words else None, words[1] if len(words) == 2 else None
