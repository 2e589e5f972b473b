"""``credo smooth``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli.output import FAILED_CHECKS, AsJson, Prob, Save, Seed, Threads, present, tell
from credo.cli.reading import Reading
from credo.errors import ParameterError, require_choice


def command(
    data: Annotated[str, typer.Argument(help='The table, or "-" for standard input.')],
    x: Annotated[
        list[str], typer.Option("--x", "-x", help="An input column: numbers or dates. Repeatable.")
    ],
    y: Annotated[str, typer.Option("--y", "-y", help="The column to smooth.")],
    reading: Reading,
    ahead: Annotated[
        int, typer.Option(help="Forecast this many steps, at the input's usual spacing.")
    ] = 0,
    at: Annotated[
        Path | None, typer.Option(help="Predict this table's rows, not the fitted ones.")
    ] = None,
    period: Annotated[
        list[float] | None,
        typer.Option(
            help="A season's length, in days for dates. Repeatable. 0 is none. [default: found]"
        ),
    ] = None,
    df: Annotated[
        float | None, typer.Option(help="Use a Student-t process with this df, such as 5.")
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="mle|posterior", help="[default: posterior on a few rows, or else mle]"
        ),
    ] = None,
    effort: Annotated[float, typer.Option(help="A multiple of the sampler's budget.")] = 1.0,
    interval: Annotated[
        str, typer.Option(metavar="outcome|mean", help="Bound a new outcome, or the mean.")
    ] = "outcome",
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="A CSV, TSV, Parquet, xlsx or JSON Lines file to write."
        ),
    ] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the fit to this PNG, SVG or PDF.")] = None,
    prob: Prob = 0.95,
    save: Save = None,
    as_json: AsJson = False,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Smooth or forecast a column with a Gaussian process, and fill its gaps."""
    import credo
    from credo.data.io.write import write_table
    from credo.display.plots import save_plot
    from credo.numerics.arrays import tails
    from credo.processes.forecast import with_calendar, with_future

    require_choice("interval", interval, ["outcome", "mean"])
    tails(prob)
    if ahead and at:
        raise ParameterError("--ahead and --at both say which rows to predict. Give one.")
    if len(x) > 1 and (ahead or period):
        raise ParameterError("--ahead and --period need one --x. To predict from more, use --at.")
    table = with_calendar(reading.table(data), x[0]) if ahead else reading.table(data)
    new = reading.table(at) if at else with_future(table, x[0], y, ahead) if ahead else table
    periods = [own for own in period if own] if period else None
    blank = (
        credo.GaussianProcess(period=periods)
        if df is None
        else credo.StudentTProcess(df=df, period=periods)
    )
    fit = blank.fit(x, y, data=table, method=method, effort=effort, rng=seed, threads=threads)
    if save:
        fit.save(save)
    if plot:
        save_plot(fit.plot(new, prob=prob), plot)
    if output or not as_json:
        write_table(fit.bands(new, noise=interval == "outcome", prob=prob, keep=True), output)
    if output or as_json:
        present(fit, as_json)
        return
    tell(str(fit))
    if fit.diagnostics and not fit.diagnostics.ok:
        raise typer.Exit(FAILED_CHECKS)
