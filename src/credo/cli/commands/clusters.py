"""``credo clusters``: the groups among a table's rows, by a mixture model."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credo.cli.output import AsJson, Save, Seed, option, present, tell
from credo.cli.reading import Reading
from credo.errors import DataError, ParameterError, quoted, require_choice

if TYPE_CHECKING:
    from credo.data.table import Table

_PLOTTED_COLUMNS, _PLOTTED_ROWS = 8, 2000


def command(
    data: Annotated[str, typer.Argument(help='The table, or "-" for standard input.')],
    reading: Reading,
    columns: Annotated[
        list[str] | None,
        option(
            "COLUMN", "A column to use. Repeatable. [default: all numbers]", "--columns", "--column"
        ),
    ] = None,
    k: Annotated[str, typer.Option("--k", "-k", help="How many clusters, or a range.")] = "1-8",
    family: Annotated[str, typer.Option(help="normal, or student for heavy tails.")] = "normal",
    df: Annotated[float | None, option("N", "A Student-t's df. [default: learned]")] = None,
    weights: Annotated[str | None, option("COLUMN", "How many times each row counts.")] = None,
    starts: Annotated[int, typer.Option(help="How many starts to try for each k.")] = 30,
    seed: Seed = 0,
    output: Annotated[
        Path | None,
        option("FILE", 'Write each row with its cluster here, or "-".', "-o", "--output"),
    ] = None,
    plot: Annotated[Path | None, option("FILE", "Draw the clusters as PNG, SVG or PDF.")] = None,
    save: Save = None,
    as_json: AsJson = False,
) -> None:
    """Find clusters of rows, and the probability that each row belongs to each."""
    import numpy as np

    import credo
    from credo.data.columns import Labels
    from credo.display.plots import save_plot
    from credo.statistics.reading import numbers_of, other_columns

    families = {"normal": credo.Normal, "student": credo.StudentT}
    require_choice("family", family, families)
    if not (ends := re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", k)):
        raise ParameterError(f"--k takes a number or a range such as 2-6, not {quoted([k])}.")
    chunks, sizes = reading.chunks(data), range(int(ends[1]), int(ends[2] or ends[1]) + 1)
    used = chunks.only(columns) if columns else chunks
    first = next(
        used.each(lambda table: table.take(slice(0, None, 1 + table.rows // _PLOTTED_ROWS)))
    )
    if not (names := columns):
        others = other_columns(chunks.names, weights)
        if not (names := [name for name in others if _is_measured(first, name)]):
            raise DataError("No column holds measurements. Name those to use with --column.")
        if left := [name for name in others if name not in names]:
            tell(f"Left out, as text, codes or row numbers: {quoted(left)}. Choose with --column.")
    mixture = credo.Mixture.fit(
        chunks,
        sizes,
        family=families[family],
        df=df,
        weights=weights,
        columns=names,
        starts=starts,
        rng=seed,
    )

    def cells(table: "Table") -> Any:
        return numbers_of(table, names if len(names) > 1 else names[0])

    def assigned(table: "Table") -> Any:
        shares = mixture.membership(cells(table))
        best = Labels(
            np.where(np.isnan(shares[:, 0]), -1, shares.argmax(axis=1)),
            tuple(str(j + 1) for j in range(shares.shape[1])),
        )
        return table.answer(
            {"cluster": best} | {f"p_{j + 1}": p for j, p in enumerate(shares.T)}, keep=True
        )

    if save is not None:
        mixture.save(save)
    if output is not None:
        chunks.write(assigned, output)
    if plot is not None:
        rows = cells(first)
        if len(names) == 1:
            picture = mixture.plot(rows[rows == rows])
            picture.set_xlabel(names[0])
        else:
            shown = range(min(len(names), _PLOTTED_COLUMNS))
            picture = mixture.marginal(shown).plot(rows[:, shown])
        save_plot(picture, plot)
    if str(output) != "-":
        present(mixture, as_json)


def _is_measured(table: "Table", name: str) -> bool:
    """Whether a column holds numbers that are neither a few codes nor a count of the rows."""
    import numpy as np

    from credo.data.columns import Numbers

    if not isinstance(column := table.column(name), Numbers) or column.dated:
        return False
    values = column.values[~np.isnan(column.values)]
    whole, distinct = not (values % 1).any(), len(np.unique(values))
    return distinct > 1 and not (whole and (distinct <= 5 or (np.diff(values) > 0).all()))
