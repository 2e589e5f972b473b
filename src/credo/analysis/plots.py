"""Plots of named intervals, and of other plain figures."""

import textwrap
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.display.plots import BAND_OPACITY, COLOURS, GREY, canvas, new_figure
from credo.display.summary import RIGHT_TO_LEFT, harmless, number, text_width
from credo.numerics.arrays import Flags, Floats

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.container import Container
    from matplotlib.figure import Figure

MOST_NAMES = 60
_LONGEST, _LONGEST_TICK, _MOST_DOTS = 48, 22, 5000


def label(text: str, most: int = _LONGEST) -> str:
    """A user's text as a plot shows it: as typed, but with the middle of a wide one left out."""
    text = harmless(text)
    if (room := most * len(text) // max(text_width(text), 1)) < len(text):
        text = f"{text[: room - room // 3 - 1]}…{text[-(room // 3) :]}"
    # The mark keeps figures that follow a right-to-left word in their order.
    return RIGHT_TO_LEFT.sub("\\g<0>\u200e", text)


def labels(names: Sequence[str], most: int = _LONGEST) -> list[str]:
    """Like ``label``, but names that would be shortened alike show the part where they differ.

    >>> labels([f"Agrees {how} with the plan" for how in ("a lot", "a bit")], 12)
    ['…a lot w…plan', '…a bit w…plan']
    """
    shown = [label(name, most) for name in names]
    for short in dict.fromkeys(shown):
        alike = [place for place, own in enumerate(shown) if own == short]
        if len({names[place] for place in alike}) > 1:
            common = commonprefix([names[place] for place in alike])  # noqa: RUF071
            start = max(len(common) - 2, 1)
            rests = labels([names[place][start:] for place in alike], most)
            for place, rest in zip(alike, rests, strict=True):
                shown[place] = f"…{rest}"
    return shown


def name_columns(ax: "Axes", names: Sequence[str]) -> None:
    """Name the first places along the x axis, briefly enough to leave the plot its room."""
    shown = labels(names, _LONGEST_TICK)
    crowded = len(shown) * max(map(text_width, shown), default=0) > 32
    slant: Any = {"rotation": 40 if len(shown) <= 10 else 90, "ha": "right", "va": "center"}
    ax.set_xticks(
        range(len(shown)), shown, **(slant | {"rotation_mode": "anchor"} if crowded else {})
    )


def panels(count: int, columns: int, size: tuple[float, float]) -> "tuple[Figure, list[Axes]]":
    """A figure with ``count`` axes of this size. Call it inside ``styled``."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = new_figure((size[0] * columns, size[1] * rows))
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend(
    ax: "Axes", handles: "Sequence[Artist | Container]", names: Sequence[str], **options: Any
) -> None:
    """A legend that also keeps the names that start with an underscore."""
    drawn = ax.legend(handles, [" "] * len(names), fontsize="small", **options)
    for text, name in zip(drawn.get_texts(), labels(names, 32), strict=True):
        text.set_text(name)


def list_size(names: Sequence[str]) -> tuple[float, float]:
    """The size of a plot with a row for each name, which leaves the names their own room."""
    if len(names) > MOST_NAMES:
        return 6.4, 5.0
    longest = max((text_width(label(name)) for name in names), default=0)
    return max(6.4, 4.8 + 0.08 * longest), 1.0 + 0.26 * len(names)


def _name_rows(ax: "Axes", names: Sequence[str]) -> None:
    shown = names if len(names) <= MOST_NAMES else ()
    ax.set_yticks(range(len(shown)), labels(shown))
    margin = max(0.6, len(names) / 50)
    ax.set_ylim(len(names) - 1 + margin, -margin)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def plot_intervals(
    names: Sequence[str],
    middle: Floats,
    lower: Floats,
    upper: Floats,
    title: str,
    ax: "Axes | None" = None,
    null: float | None = 0.0,
) -> "Axes":
    """A point and a line for each name, beside a rule at ``null``. At 1, they are ratios."""
    with canvas(ax, list_size(names)) as ax:
        places, many = np.arange(len(names)), len(names) > MOST_NAMES
        if null is not None:
            ax.axvline(null, color=GREY, linewidth=0.8)
        opacity = 2 * BAND_OPACITY if many else 1.0
        ax.hlines(places, lower, upper, COLOURS[0], linewidth=0.7 if many else 1.8, alpha=opacity)
        ax.plot(middle, places, "o", color=COLOURS[0], markersize=1.5 if many else 5)
        _name_rows(ax, names)
        ax.set_xlabel(textwrap.fill(harmless(title), 60))
        if null == 1:
            ax.set_xscale("log")
            _plain_log_ticks(ax)
    return ax


def _plain_log_ticks(ax: "Axes") -> None:
    """Matplotlib's own are written as mathematics, which the style does not parse."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1.0, 2.0, 5.0) if decades < 3 else (1.0,)
    ax.xaxis.set_major_locator(MaxNLocator(6) if decades < 1 else LogLocator(subs=steps))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(lambda value, _: number(value))


def plot_shifts(
    names: Sequence[str], moves: Mapping[str, Floats], limit: float, ax: "Axes | None"
) -> "Axes":
    with canvas(ax, list_size([*names, "legend"])) as ax:
        ax.axvspan(-limit, limit, color=GREY, alpha=BAND_OPACITY / 2, linewidth=0)
        ax.axvline(0, color=GREY, linewidth=0.8)
        dots = [
            ax.plot(move, range(len(names)), marker, color=colour)[0]
            for move, marker, colour in zip(moves.values(), "os", COLOURS, strict=False)
        ]
        _name_rows(ax, names)
        ax.set_xlabel("Move of the mean, in sds")
        sides = [f"{side} priors" for side in moves]
        legend(ax, dots, sides, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax


def plot_influence(
    shapes: Floats, refitted: Flags, limit: float, unit: str, ax: "Axes | None"
) -> "Axes":
    with canvas(ax, (6.4, 3.2)) as ax:
        rows = np.flatnonzero(shapes > -np.inf)
        rows = rows[np.argsort(-shapes[rows], kind="stable")[:_MOST_DOTS]]
        heights, again = shapes[rows].clip(max=2.0), refitted[rows]
        ax.plot(rows[~again] + 1, heights[~again], ".", color=COLOURS[0], markersize=3)
        if again.any():
            dots = ax.plot(rows[again] + 1, heights[again], "s", color=COLOURS[1], markersize=4)
            legend(ax, dots, ["refitted"], loc="lower left", bbox_to_anchor=(0, 1))
        ax.axhline(limit, color=GREY, linewidth=0.8, linestyle="--")
        some = f" (the {_MOST_DOTS:,} highest)" * (len(rows) == _MOST_DOTS)
        ax.locator_params(axis="x", integer=True)
        ax.set(xlabel=label(unit) + some, ylabel="Pareto k")
    return ax
