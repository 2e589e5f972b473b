"""Plots of the average prediction as a variable changes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.contrasts import value_text
from credo.analysis.curves import Curve
from credo.analysis.effects import predicted
from credo.analysis.plots import MOST_NAMES, label, legend, panels
from credo.display.plots import BAND_OPACITY, COLOURS, canvas, styled
from credo.errors import LimitError, ParameterError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS = 48
_DASHES, _MARKERS = ("-", "--", ":", "-."), "osD^v"


def plot_curves(curves: Sequence[Curve]) -> "Figure":
    """A panel for each variable, and for each level of ``by`` too if the outcome has several."""
    if not curves:
        raise ParameterError("This model has no predictor to have an effect. Add one, or name one.")
    parts: list[tuple[Curve, str | None]] = []
    for curve in curves:
        split = {"by", "outcome"} <= curve.columns.keys()
        parts += [
            (curve, level) for level in dict.fromkeys(curve.columns["by"] if split else [None])
        ]
    if len(parts) > _MOST_PANELS:
        raise LimitError(
            f"This plot would have {len(parts):,} panels, and the limit is {_MOST_PANELS}. Name "
            "the variables to plot."
        )
    size = (6.4, 4.0) if len(parts) == 1 else (3.9, 3.0)
    with styled():
        figure, axes = panels(len(parts), 2 if len(parts) == 4 else 3, size)
        for place, (ax, (curve, level)) in enumerate(zip(axes, parts, strict=True)):
            plot_curve(curve, ax, level, keyed=not place)
            if place:
                ax.sharey(axes[0])
                ax.set_ylabel("")
        axes[0].autoscale(axis="y")
    return figure


def plot_curve(
    curve: Curve, ax: "Axes | None", only: str | None = None, keyed: bool = True
) -> "Axes":
    """Draw the rows whose level of ``by`` is ``only``, or them all."""
    columns, variable, model = curve.columns, curve.variable, curve.fit.model
    kept = np.ones(len(columns["value"]), bool) if only is None else curve["by"] == only
    keys = [name for name in ("by", "outcome")[only is not None :] if name in columns]
    lines = np.array([", ".join(columns[key][j] for key in keys) for j in range(len(kept))])
    names = list(dict.fromkeys(lines[kept].tolist()))
    *_, middle, _, lower, upper = columns.values()
    values = list(dict.fromkeys(columns["value"]))
    apart = bool(variable.levels) or len(values) <= 2
    with canvas(ax) as ax:
        x: Any = np.arange(len(values)) if apart else np.array(values)
        if variable.dated and not apart:
            x = (x * 864e5).astype("datetime64[ms]")
        handles = []
        for place, name in enumerate(names):
            own, colour = kept & (lines == name), COLOURS[place % len(COLOURS)]
            if apart:
                shifted = x + 0.5 * (place + 0.5) / len(names) - 0.25
                ax.vlines(shifted, lower[own], upper[own], colour, linewidth=1.8)
                marker = _MARKERS[place % len(_MARKERS)]
                handles += ax.plot(shifted, middle[own], marker, color=colour, markersize=5)
            else:
                ax.fill_between(x, lower[own], upper[own], color=colour, alpha=BAND_OPACITY, lw=0)
                dashes = _DASHES[place // len(COLOURS) % len(_DASHES)]
                handles += ax.plot(x, middle[own], color=colour, linestyle=dashes)
        _label_x(ax, curve, values, apart)
        classes = "outcome" in columns
        ax.set_ylabel("Probability" if classes else label(predicted(model).removeprefix("the ")))
        if only is not None:
            ax.set_title(label(f"{curve.by}: {only}"))
        if keys and keyed and len(names) <= len(COLOURS) * len(_DASHES):
            titles = {"by": curve.by or "", "outcome": model.design.outcome_name}
            title = label(", ".join(titles[key] for key in keys))
            legend(ax, handles, names, title=title, title_fontsize="small", alignment="left")
    return ax


def _label_x(ax: "Axes", curve: Curve, values: list[Any], apart: bool) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    ax.set_xlabel(label(curve.variable.name))
    if apart:
        names = [label(value_text(curve.variable, value)) for value in values]
        names = names if len(names) <= MOST_NAMES // 2 else []
        slanted: Any = {"rotation": 40, "ha": "right"} if sum(map(len, names)) > 32 else {}
        ax.set_xticks(range(len(names)), names, **slanted)
        ax.set_xlim(-0.5, len(values) - 0.5)
    elif curve.variable.dated:
        locator = AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        ax.locator_params(axis="x", nbins=6)
