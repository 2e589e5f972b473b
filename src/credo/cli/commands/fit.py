"""``credo fit``"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from credo.cli.output import (
    AsJson,
    Prob,
    Save,
    Seed,
    Threads,
    command_line,
    flag_doubt,
    option,
    show,
    show_json,
    tell,
)
from credo.cli.reading import Reading
from credo.cli.saved import values

if TYPE_CHECKING:
    from credo.inference.engine import RouteChoice


def command(
    data: Annotated[str, typer.Argument(help='The table, or "-" for standard input.')],
    formula: Annotated[str, typer.Argument(help='The model, such as "y ~ a + b * c".')],
    reading: Reading,
    family: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="normal, student, logistic, probit, cloglog, beta-binomial, softmax, "
            "ordinal-probit, ordinal-logit, poisson, negbinomial, gamma, lognormal, weibull, "
            "loglogistic, cox or beta. [default: chosen from the outcome]",
        ),
    ] = None,
    zeros: Annotated[str | None, option("inflated|hurdle", "Model extra zeros.")] = None,
    method: Annotated[
        str, typer.Option(metavar="NAME", help="posterior, map or mle.")
    ] = "posterior",
    prior: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=PRIOR", help="Such as 'x=Normal(0, 2)' or df=4. Repeatable."),
    ] = None,
    default_priors: Annotated[
        str, option("NAME", "adaptive, to widen those that pull against the data, or fixed.")
    ] = "adaptive",
    weights: Annotated[str | None, option("COLUMN", "The weight of each row.")] = None,
    weights_are: Annotated[
        str | None,
        option(
            "KIND", "frequencies, sampling or precisions. Whole numbers are taken as the first."
        ),
    ] = None,
    strata: Annotated[str | None, option("COLUMN", "A survey's strata.")] = None,
    clusters: Annotated[str | None, option("COLUMN", "A survey's primary sampling units.")] = None,
    trials: Annotated[
        str | None, option("COLUMN", "The trials in which the outcome counts events.")
    ] = None,
    se: Annotated[str | None, option("COLUMN", "Known standard errors of the outcome.")] = None,
    levels: Annotated[
        str | None, typer.Option(metavar="A,B,C", help="The outcome's levels, in order.")
    ] = None,
    event: Annotated[
        str | None, typer.Option(metavar="LEVEL", help="The outcome to model as 1.")
    ] = None,
    blanks: Annotated[
        str | None, option("keep|drop", "What to do with a row that has a blank predictor.")
    ] = None,
    prob: Prob = 0.95,
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="The fewest draws to keep.")
    ] = None,
    effort: Annotated[float, typer.Option(help="Multiplies the work allowed for sampling.")] = 1.0,
    route: Annotated[
        str, typer.Option(metavar="auto|gaussian|hmc", help="Insist on a route to the posterior.")
    ] = "auto",
    holdout: Annotated[
        float | None, option("SHARE", "Fit the other rows, and score this share.")
    ] = None,
    save: Save = None,
    group_effects: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the table of each group's effects.")
    ] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")
    ] = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Fit a regression to a table, and check the answer."""
    from credo.api import regress
    from credo.cli.priors import read_priors

    rows, held = reading.chunks(data), None
    if holdout is not None:
        from credo.analysis.comparison.score import split

        rows, held = split(rows, holdout, seed)
    fit = regress(
        formula,
        rows,
        family=family,
        zeros=zeros,
        method=method,
        priors=read_priors(prior or []),
        default_priors=default_priors,
        weights=weights,
        weights_are=weights_are,
        strata=strata,
        clusters=clusters,
        trials=trials,
        se=se,
        levels=values(levels),
        event=event,
        blanks=blanks,
        prob=prob,
        draws=draws,
        effort=effort,
        route=cast("RouteChoice", route),
        rng=seed,
        threads=threads,
    )
    if save is not None:
        fit.save(save)
    if group_effects is not None:
        from credo.data.io.write import write_table

        write_table(fit.group_effects(), group_effects)
    conclusion = report and fit.report(report, command=command_line(), rng=seed, threads=threads)
    scores = None if held is None else fit.score(held, rng=seed, threads=threads)
    if as_json:
        if conclusion:
            tell(str(conclusion))
        show_json(fit.record() | ({"holdout": scores.record()} if scores else {}))
    else:
        summary = fit.summary()
        if conclusion:  # Its verdict also covers the model, so it takes the place of the fit's own.
            summary = replace(summary, blocks=[*summary.blocks[:-1], *conclusion.summary().blocks])
        show(f"{summary}\n\n{scores}" if scores else summary)
    flag_doubt(fit, say=as_json)
