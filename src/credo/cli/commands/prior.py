"""``credo prior``: choose a prior from an interval."""

import re
from pathlib import Path
from typing import Annotated

import typer

from credo.cli.output import AsJson, Prob, Save, present, show
from credo.errors import require_choice


def command(
    family: Annotated[
        str, typer.Argument(help="Such as normal, student-t, lognormal, gamma or beta.")
    ],
    low: Annotated[float, typer.Option(help="The lower end of the interval.")],
    high: Annotated[float, typer.Option(help="The upper end of the interval.")],
    prob: Prob = 0.95,
    df: Annotated[
        float | None, typer.Option(help="A Student-t's degrees of freedom. [default: 4]")
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the prior to this PNG, SVG or PDF.")
    ] = None,
    save: Save = None,
    as_json: AsJson = False,
) -> None:
    """Find the prior that puts a probability between two values, with equal tails."""
    import credo
    from credo.display.plots import save_plot
    from credo.distributions.core.family import Parametric
    from credo.distributions.fitting.describe import CONTINUOUS

    offered: list[type[Parametric]] = [*CONTINUOUS, credo.Cauchy, credo.ChiSquared]
    families = {each.__name__.lower(): each for each in offered}
    name = re.sub(r"[\s_-]", "", family.lower())
    name = "studentt" if name in ("t", "student") else name
    require_choice("continuous family", name, families)
    prior = families[name].between(low, high, prob, **({} if df is None else {"df": df}))
    if plot:
        save_plot(prior.plot(), plot)
    if save:
        prior.save(save)
    present(prior, as_json)
    if not as_json:
        below, above = (f"{100 * tail:.4g}%" for tail in (prior.cdf(low), prior.sf(high)))
        show(f"\nIt puts {below} below {low:.15g}, and {above} above {high:.15g}.")
