"""A probability table as text and as a plot."""

from itertools import islice, product
from typing import TYPE_CHECKING

import numpy as np

from credo.data.columns import label_of
from credo.discrete.algebra import Potential
from credo.display.plots import canvas
from credo.display.summary import Summary, TextTable, number
from credo.errors import LimitError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS = 40
_MOST_PLOTTED = 10_000
_MOST_LABELLED = 150


def _shown(probability: float) -> str:
    return "undefined" if np.isnan(probability) else number(probability, digits=4)


def summarise(title: str, factor: Potential) -> Summary:
    cells = zip(product(*factor.axes.values()), factor.cells.flat, strict=True)
    rows = [[*map(label_of, levels), _shown(p)] for levels, p in islice(cells, _MOST_ROWS)]
    hidden = factor.cells.size - len(rows)
    more = f"{hidden:,} more rows are in to_frame()." if hidden else ""
    return Summary(title, [TextTable([*factor.axes, "probability"], rows, len(factor.axes)), more])


def draw(title: str, factor: Potential, ax: "Axes | None") -> "Axes":
    """Bars for one variable. For more, a shaded grid with the last variable across."""
    if factor.cells.size > _MOST_PLOTTED:
        raise LimitError(
            f"{title} has {factor.cells.size:,} cells, and a plot takes {_MOST_PLOTTED:,}. "
            "Plot a marginal."
        )
    *down, across = factor.axes
    columns = list(map(label_of, factor.axes[across]))
    with canvas(ax) as ax:
        if down:
            rows = [
                ", ".join(map(label_of, r)) for r in product(*map(factor.axes.__getitem__, down))
            ]
            _shade(ax, factor.cells.reshape(len(rows), -1))
            step = len(rows) // 30 + 1
            ax.set_yticks(range(len(rows))[::step], rows[::step])
        else:
            bars = ax.bar(range(len(columns)), factor.cells)
            if len(columns) <= 12:
                ax.bar_label(bars, list(map(_shown, factor.cells)))
        step = len(columns) // 30 + 1
        crowded = sum(map(len, columns[::step])) > 60
        ax.set_xticks(range(len(columns))[::step], columns[::step], rotation=90 * crowded)
        ax.set(title=title, xlabel=across, ylabel=", ".join(down) or "probability")
    return ax


def _shade(ax: "Axes", grid: np.ndarray) -> None:
    image = ax.imshow(grid, aspect="auto", vmin=0)
    if grid.size > _MOST_LABELLED or grid.shape[1] > 10:
        ax.figure.colorbar(image, ax=ax, label="probability")
        return
    for (row, column), p in np.ndenumerate(grid):
        colour = "white" if p > 0.6 * np.nanmax(grid) else "black"
        ax.text(column, row, _shown(p), ha="center", va="center", color=colour)
