"""The one style of every plot: calm, and safe for colour-blind readers."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from credo.display.writing import writing
from credo.errors import require_choice
from credo.files import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, less its yellow, which is faint on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY = "#8A8F98"
BAND_OPACITY = 0.2
NO_GLYPH = "Glyph .* missing"
"""Matplotlib's warning of a character that no font has."""

_STYLE: dict[Any, Any] = {
    "axes.edgecolor": GREY,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.figsize": (6.4, 4.0),
    "image.cmap": "Blues",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "credo",
    "text.parse_math": False,  # A dollar sign in a user's label stays a dollar sign.
    "text.usetex": False,
}


@cache
def _other_scripts() -> list[str]:
    """The installed fonts that have Chinese, Japanese or Korean, which Matplotlib's own lacks."""
    from matplotlib.font_manager import fontManager

    known = "Sans CJK|Source Han Sans|WenQuanYi|PingFang|Hiragino Sans|YaHei|Malgun|Arial Unicode"
    return sorted({font.name for font in fontManager.ttflist if re.search(known, font.name)})


@contextmanager
def styled() -> Iterator[None]:
    """Draw in Credo's style, and leave the user's own settings as they were."""
    import matplotlib
    from cycler import cycler

    fonts = list(dict.fromkeys([*matplotlib.rcParams["font.family"], *_other_scripts()]))
    own = {"axes.prop_cycle": cycler(color=COLOURS), "font.family": fonts}
    with matplotlib.rc_context(_STYLE | own):
        yield


@contextmanager
def canvas(ax: "Axes | None" = None, size: tuple[float, float] | None = None) -> "Iterator[Axes]":
    """The axes that the user passed, or new ones, with the style in force."""
    from matplotlib.ticker import ScalarFormatter

    with styled():
        axes = new_figure(size).subplots() if ax is None else ax
        yield axes
    for axis in (axes.xaxis, axes.yaxis):
        # These ticks are numbers, not users' text, and need mathematics on a log scale.
        if isinstance(axis.get_major_formatter(), ScalarFormatter):
            for tick in (*axis.majorTicks, *axis.minorTicks):
                tick.label1.set_parse_math(True)


def new_figure(size: tuple[float, float] | None = None) -> "Figure":
    """A figure that ``pyplot.show`` and notebooks will show. Call it inside ``styled``."""
    from matplotlib import pyplot

    return pyplot.figure(figsize=size)


def save_plot(picture: "Axes | Figure", path: PathLike) -> None:
    """Close a plot, and write it in the format that the name ends with."""
    from matplotlib import pyplot

    kind, figure = Path(path).suffix.lstrip(".").lower(), cast("Figure", picture.figure)
    require_choice("picture format", kind, ["png", "svg", "pdf", "jpg", "jpeg"])
    with writing(path) as temporary, styled(), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", NO_GLYPH)
        figure.savefig(temporary, format=kind, dpi=150)
    pyplot.close(figure)
    others = [each for each in caught if not re.match(NO_GLYPH, str(each.message))]
    for each in others:
        warnings.showwarning(each.message, each.category, each.filename, each.lineno)
    if kind != "svg" and len(others) < len(caught):
        logging.getLogger("credo").warning(
            "No installed font has some of this plot's characters, so they show as boxes. Save it "
            "as SVG, or install a Noto font for their script."
        )
