"""A process's mean and bands, over its rows."""

from typing import TYPE_CHECKING, Any

import numpy as np

from credo.display.plots import BAND_OPACITY, COLOURS, canvas, new_figure, styled
from credo.errors import ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats
from credo.processes.conditioned import Filtered
from credo.processes.state import ProcessState

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 12


def plot(state: ProcessState, new: Any, along: Any, prob: float, ax: "Axes | None") -> Any:
    inputs = state.rows.inputs
    names = inputs.names
    reach = state.rows.x if new is None else np.vstack([state.rows.x, inputs.read(new, gaps=True)])
    if not len(reach):
        raise ParameterError("This process has no rows, so pass the points to plot it over.")
    if along is not None and along not in names and along not in range(len(names)):
        raise ParameterError(f"There is no input {quoted([along])}. {suggestion(along, names)}")
    if along is not None or len(names) == 1:
        column = names.index(along) if isinstance(along, str) else int(along or 0)
        with canvas(ax, (8.0, 4.0)) as ax:
            _draw(state, reach, column, prob, ax)
            ax.legend().get_lines()[0].set_linewidth(1.2)
        return ax
    if ax is not None or len(names) > _MOST_PANELS:
        raise ParameterError(f"Choose one of the {len(names)} inputs with along=.")
    across = min(len(names), 3)
    down = -(-len(names) // across)
    with styled():
        figure = new_figure((3.2 * across + 0.6, 2.8 * down + 0.7))
        for column, panel in enumerate(figure.subplots(down, across, sharey=True).flat):
            if column < len(names):
                _draw(state, reach, column, prob, panel)
                panel.set_ylabel("" if column % across else panel.get_ylabel())
            panel.set_visible(column < len(names))
        figure.legend(
            *figure.axes[0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=2 * (across - 1),
        )
        figure.suptitle(
            "Each input, with the others at their medians", x=0.02, ha="left", size="medium"
        )
    return figure


def _draw(state: ProcessState, reach: Floats, column: int, prob: float, ax: "Axes") -> None:
    rows, middle = state.rows, np.nanmedian(reach, axis=0)
    ends = np.nanmin(reach[:, column]), np.nanmax(reach[:, column])
    most = 30_000 if isinstance(state.best, Filtered) else 2000
    steps = np.linspace(*ends, 200 if len(middle) > 1 else min(max(300, 3 * len(reach)), most))

    def held(values: Floats) -> Floats:
        points = np.tile(middle, (len(values), 1))
        points[:, column] = values
        return points

    def shown(values: Floats) -> Any:
        dated = rows.inputs.dated[column]
        return (values * 864e5).astype("datetime64[ms]") if dated else values

    for noise, what in [(True, "a new row"), (False, "the function")]:
        bands = state.bands(held(steps), noise, prob)
        style = {"color": COLOURS[0], "alpha": BAND_OPACITY * (0.8 if noise else 1.6), "lw": 0}
        label = f"{100 * prob:g}% for {what}"
        ax.fill_between(shown(steps), bands["lower"], bands["upper"], label=label, **style)  # type: ignore[arg-type]
    width = float(np.clip(3000 / len(steps), 0.1, 1.2))
    ax.plot(shown(steps), bands["mean"], color=COLOURS[0], lw=width, label="mean")
    own, y, label = rows.x[:, column], rows.y, "data"
    if len(middle) > 1 and len(y):
        # Moving each row by the fitted effect of its other inputs puts it beside this curve.
        there, here = (state.bands(x, False, prob)["mean"] for x in (held(own), rows.x))
        y, label = y + there - here, "data, adjusted to the medians"
    size = float(np.clip(150 / np.sqrt(len(y) + 1), 2, 16))
    ax.scatter(shown(own), y, s=size, color="black", alpha=0.6, linewidths=0, label=label, zorder=3)
    ax.set(xlabel=rows.inputs.names[column], ylabel=rows.outcome)
