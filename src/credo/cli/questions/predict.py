"""``credo predict``"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from credo.cli.averaging import Scale
from credo.cli.output import Seed, Threads, flag_doubt
from credo.cli.reading import Reading
from credo.cli.saved import ModelProb, Output
from credo.errors import ParameterError, require_choice


def command(
    model: Annotated[Path, typer.Argument(help="A file that `credo fit` or `credo smooth` saved.")],
    data: Annotated[str, typer.Argument(help='The new rows, or "-" for standard input.')],
    reading: Reading,
    output: Output = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Put the table's own columns first.")
    ] = False,
    interval: Annotated[
        str | None,
        typer.Option(metavar="mean|outcome", help="Bound the mean, or a new outcome."),
    ] = None,
    groups: Annotated[
        str,
        typer.Option(metavar="own|new|average|typical", help="Whose group effects each row gets."),
    ] = "own",
    scale: Scale = "modelled",
    new_levels: Annotated[
        str,
        typer.Option(metavar="error|empty|average", help="What a level that was not fitted gets."),
    ] = "error",
    draws: Annotated[
        int | None, typer.Option(metavar="N", help="Write so many joint draws, and no intervals.")
    ] = None,
    prob: ModelProb = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> None:
    """Predict new rows from a saved regression or process, with intervals."""
    import credo
    from credo.numerics.threads import using_threads

    fit = credo.load(model)
    if hasattr(fit, "bands"):  # Asking for its class would import every model.
        require_choice("interval", interval := interval or "outcome", ["outcome", "mean"])
        if (groups, scale, new_levels, draws) != ("own", "modelled", "error", None):
            raise ParameterError("A process takes no --groups, --scale, --new-levels or --draws.")
        given = {} if prob is None else {"prob": prob}
        bands = partial(fit.bands, noise=interval == "outcome", keep=keep, **given)
        with using_threads(threads):
            reading.chunks(data).write(bands, output)
    elif isinstance(fit, credo.Regression):
        rows = reading.chunks(data)
        options: dict[str, Any] = {"groups": groups, "scale": scale, "new_levels": new_levels}
        options |= {"rng": seed, "threads": threads}
        if draws is None:
            fit.predict(rows, interval=interval, prob=prob, keep=keep, to=output or "-", **options)
        else:
            from credo.data.io.write import write_table

            require_choice("interval", interval or "mean", ["outcome", "mean"])
            table = rows.to_table()
            values = fit.predict_draws(table, interval == "outcome", draws=draws, **options)
            levels = [f"{level} " for level in fit.levels] if values.ndim == 3 else [""]
            columns = {
                f"{level}draw {place}": own
                for place, draw in enumerate(values, 1)
                for level, own in zip(levels, draw.reshape(table.rows, -1).T, strict=True)
            }
            write_table(table.answer(columns, keep=keep), output)
    else:
        raise ParameterError(
            f'"{model}" holds a {type(fit).__name__}, not a regression or a process. Save one with '
            "`credo fit` or `credo smooth`."
        )
    if fit.diagnostics is not None:
        flag_doubt(fit)
