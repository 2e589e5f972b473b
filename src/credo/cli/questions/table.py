"""``credo table``"""

from pathlib import Path
from typing import Annotated

import typer

from credo.cli import saved
from credo.cli.output import flag_doubt, show
from credo.errors import require_choice


def command(
    models: Annotated[list[Path], typer.Argument(help="One or more saved regressions.")],
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A .md, .tex or .html file to write.")
    ] = None,
    format: Annotated[
        str, typer.Option(metavar="markdown|latex|html", help="What to print, with no -o.")
    ] = "markdown",
    uncertainty: Annotated[
        str, typer.Option(metavar="interval|sd", help="What stands beside each estimate.")
    ] = "interval",
    prob: saved.ModelProb = None,
) -> None:
    """A table of regressions side by side, for a paper."""
    from credo.analysis.report.paper import FORMATS, paper_table

    require_choice("format", format, [*FORMATS.values()])
    alike = len({path.stem for path in models}) < len(models)
    fits = {str(path) if alike else path.stem: saved.regression(path) for path in models}
    table = paper_table(fits, uncertainty=uncertainty, prob=prob)
    if output is None:
        show(getattr(table, format)().rstrip())
    else:
        table.save(output)
    for fit in fits.values():
        flag_doubt(fit)
