"""The one style of every plot: calm, and safe for colour-blind readers."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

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


@contextmanager
def styled() -> Iterator[None]:
    """Draw in Credo's style, and leave the user's own settings as they were."""
    import matplotlib
    from cycler import cycler

    with matplotlib.rc_context({**_STYLE, "axes.prop_cycle": cycler(color=COLOURS)}):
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


def _export(picture: Any, file: Any, kind: str, **options: Any) -> None:
    from matplotlib import pyplot

    with styled():
        picture.figure.savefig(file, format=kind, dpi=150, **options)
    pyplot.close(picture.figure)


def to_svg(picture: "Axes | Figure") -> str:
    """Close a plot, and give it as an element for a page."""
    file = io.StringIO()
    _export(picture, file, "svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    return file.getvalue()[file.getvalue().index("<svg") :]


def save_plot(picture: "Axes | Figure", path: PathLike) -> None:
    """Close a plot, and write it in the format that the name ends with."""
    kind = Path(path).suffix.lstrip(".").lower()
    require_choice("picture format", kind, ["png", "svg", "pdf", "jpg", "jpeg"])
    with writing(path) as temporary:
        _export(picture, temporary, kind)
