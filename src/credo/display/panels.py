"""Pictures for a page, whose words are left to the browser, which can wrap and reorder them."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.display.plots import styled
from credo.display.summary import number
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_INCHES, _MOST_TICKS, _MANY_DOTS = (3.4, 2.2), 10, 300


class IntervalRow(NamedTuple):
    """A name, its figures, and the ``places`` of its lower end, middle and upper end in percent."""

    name: str
    middle: str
    interval: str
    places: tuple[float, ...]


class IntervalList(NamedTuple):
    """Rows on one scale, with the place of 0 if that means no effect."""

    rows: list[IntervalRow]
    zero: float | None


def interval_list(
    names: Sequence[str], ends: Sequence[Floats], signed: bool = True, unit: str = ""
) -> IntervalList:
    """``ends`` are the middles, the lower ends and the upper ends."""
    finite = np.append(np.asarray(ends)[np.isfinite(ends)], [0.0] * signed)
    low, span = (finite.min(), np.ptp(finite) or 1.0) if len(finite) else (0.0, 1.0)
    rows, usual = [], float(np.median(np.nan_to_num(ends[2] - ends[1]))) if names else 0.0
    for name, middle, lower, upper in zip(names, *ends, strict=True):
        if np.isnan(middle):
            rows.append(IntervalRow(name, "not identified", "", ()))
            continue
        # Rows that are about as precise as the rest have as many decimals.
        width = usual if usual / 4 < upper - lower < 4 * usual else upper - lower
        texts = [number(each, width / 4) for each in (middle, lower, upper)]
        places = (100 * (np.array([lower, middle, upper]) - low) / span).clip(0, 100).round(1)
        shown = "+" * bool(signed and middle > 0) + texts[0] + unit
        rows.append(IntervalRow(name, shown, f"{texts[1]} to {texts[2]}", (*places,)))
    return IntervalList(rows, round(-100 * low / span, 1) if signed else None)


class Panel(NamedTuple):
    """One pair of axes as SVG, with its words apart. The ``key`` has signs, colours and names."""

    svg: str
    title: str
    x: str
    y: str
    key: list[tuple[str, str, str]]


def panels_of(picture: "Axes | Figure") -> list[Panel]:
    """Close a plot, and give each of its axes at a size that suits a phone."""
    from matplotlib import pyplot

    figure: Any = picture.figure
    pyplot.close(figure)
    figure.set_layout_engine("none")
    figure.set_size_inches(_INCHES)
    panels = []
    for ax in (ax for ax in figure.axes if ax.axison):
        for other in figure.axes:
            other.set_visible(other is ax)
        words = ax.get_title("left"), ax.get_xlabel(), ax.get_ylabel(), _taken_key(ax)
        ax.set_title("", loc="left")
        ax.set(xlabel="", ylabel="", position=(0.15, 0.15, 0.8, 0.8))
        ax.tick_params(labelsize=9.5, labelbottom=True)
        for marks in ax.collections:
            if len(marks.get_offsets()) > _MANY_DOTS:  # They would hide the curve.
                marks.set(sizes=[3], alpha=0.25)
        file, bare = io.StringIO(), dict.fromkeys(["Creator", "Date", "Format", "Type"])
        with styled():
            figure.savefig(file, format="svg", bbox_inches="tight", transparent=True, metadata=bare)
        svg = file.getvalue()
        panels.append(Panel(svg[svg.index("<svg") :].replace("#000000", "currentColor"), *words))
    return panels


def _taken_key(ax: "Axes") -> list[tuple[str, str, str]]:
    """Take off the legend, and put numbers in the place of any names along the x axis."""
    from matplotlib.colors import to_hex
    from matplotlib.lines import Line2D
    from matplotlib.ticker import FixedLocator

    key = []
    handle: Any
    colour: Any
    if legend := ax.get_legend():
        if title := legend.get_title().get_text():
            key.append(("", "none", f"{title}:"))
        for handle, text in zip(legend.legend_handles, legend.get_texts(), strict=True):
            if isinstance(handle, Line2D):
                sign, colour = "●━"[handle.get_marker() in ("None", "")], handle.get_color()
            else:
                sign, colour = "■", np.ravel(handle.get_facecolor())
            shade = to_hex(colour, keep_alpha=True).replace("#000000ff", "currentColor")
            key.append((sign, shade, text.get_text()))
        legend.remove()
    names = [tick.get_text() for tick in ax.get_xticklabels()]
    if isinstance(ax.xaxis.get_major_locator(), FixedLocator) and (
        not "".join(names).isascii() or len(names) * max(map(len, names), default=0) > 30
    ):
        step = -(-len(names) // _MOST_TICKS)
        numbers = [str(place) for place in range(1, len(names) + 1)]
        ax.set_xticks(ax.get_xticks()[::step], numbers[::step], rotation=0, ha="center")
        key += [(f"{n}:", "currentColor", name) for n, name in zip(numbers, names, strict=True)]
    return key
