"""Summaries and plots of distributions of one number."""

import math
import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from credo.display.plots import BAND_OPACITY, COLOURS, GREY, canvas
from credo.display.summary import Summary, TextTable, harmless, number
from credo.distributions.core.base import Distribution
from credo.distributions.core.domains import REAL
from credo.distributions.core.scalar import Scalar
from credo.errors import LimitError
from credo.numerics.arrays import Floats
from credo.statistics.dataset import Observations
from credo.statistics.moments import Tally

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLOTTED_VALUES = 8192
_LEVELS = (0.025, 0.25, 0.5, 0.75, 0.975)
_MOST_MEMBERS = 20
_MOST_BARS = 60
_LABEL_WIDTH = 40
_DRAWN: "WeakKeyDictionary[object, tuple[Scalar, int]]" = WeakKeyDictionary()


def summarise(of: Scalar) -> Summary:
    """A row of moments and quantiles for each member, or for the first of a large batch."""
    if of.event_shape or getattr(of, "labels", None):
        return Distribution.summary(of)
    columns = [of.mean, of.sd, of.mode, *(of.quantile(level) for level in _LEVELS)]
    members = np.reshape(np.broadcast_arrays(*columns), (len(columns), -1)).T
    rows = [
        [
            _cell(value, abs(row[6] - row[4]) / 10, of.discrete and place > 1)
            for place, value in enumerate(row)
        ]
        for row in members[:_MOST_MEMBERS].tolist()
    ]
    header = ["mean", "sd", "mode", *(f"{100 * level:g}%" for level in _LEVELS)]
    more = (
        f"These are the first {len(rows)} of {len(members):,}." if len(members) > len(rows) else ""
    )
    return Summary(of._call(), [TextTable(header, rows, labels=0), *filter(None, [more, of.note])])


def _cell(value: float, resolution: float, whole: bool) -> str:
    if math.isnan(value):
        return "none"
    if whole and abs(value) < 1e15 and not value % 1:
        return f"{value:,.0f}"
    return number(value, resolution if abs(value) > 100 * resolution > 0 else None)


def _window(of: Scalar) -> tuple[float, float]:
    """Nearly all of the mass, short of what would flatten a heavy-tailed curve."""
    low, first, third, high = (of.quantile(level) for level in (0.001, 0.25, 0.75, 0.999))
    reach = 6 * (third - first) + (30 if of.discrete else 0)
    low = np.minimum(np.maximum(low, first - reach), of.quantile(0.1))
    high = np.maximum(np.minimum(high, third + reach), of.quantile(0.9))
    if not of.discrete:  # Tails can be so heavy that even the quartiles lie where nothing shows.
        x = of.quantile(np.linspace(0.001, 0.999, 199).reshape(-1, *[1] * len(of.batch_shape)))
        seen = np.where(of.logpdf(x) >= of.logpdf(of.median) - 4, x - of.median, 0.0)
        span = np.where(
            np.isinf(of.support[0]) & np.isinf(of.support[1]), np.ptp(seen, axis=0), np.inf
        )
        span = np.where((high - low > 20 * span) & (span > 0), 0.5 * span, np.inf)
        low, high = np.maximum(low, of.median - span), np.minimum(high, of.median + span)
    least, most = of.support
    low, high = (
        np.where(abs(end - edge) < 0.2 * (high - low), edge, end)
        for end, edge in ((low, least), (high, most))
    )
    return max(float(np.min(low)), -1e300), min(float(np.max(high)), 1e300)


class Histogram(NamedTuple):
    """The share of the data in each bar. The bars leave out far values."""

    edges: Floats
    shares: Floats

    @classmethod
    def of(cls, data: Tally, rows: float) -> "Histogram":
        least, low, first, third, high, most = data.quantiles(
            [0, 0.05, 0.25, 0.75, 0.95, 1]
        ).tolist()
        low, high = max(least, low - 0.75 * (high - low)), min(most, high + 0.75 * (high - low))
        low, high = (low, high) if low < high else (least, most)
        width = 2 * (third - first) / max(rows, 1) ** (1 / 3)  # Freedman and Diaconis's rule.
        count = int(np.clip((high - low) / width if width else 30, 8, _MOST_BARS))
        if np.all(data.values % 1 == 0):
            step = 1 if high - low < _MOST_BARS / 2 else math.ceil((high - low + 1) / count)
            edges = low - 0.5 + step * np.arange((high - low) // step + 2)
        else:
            edges = np.linspace(low, high, count + 1) if low < high else low + np.array([-0.5, 0.5])
        weights = np.histogram(data.values, edges, weights=data.weights)[0]
        return cls(edges, weights / data.weights.sum())

    def draw(self, ax: "Axes") -> tuple[float, float, float]:
        """Draw it on the scale of a density, and give the range drawn and the tallest bar."""
        hidden, heights = 1 - self.shares.sum(), self.shares / np.diff(self.edges)
        label = f"data ({hidden:.1%} beyond the axis)" if hidden > 1e-9 else "data"
        ax.stairs(heights, self.edges, fill=True, color=GREY, alpha=0.35, label=label)
        return float(self.edges[0]), float(self.edges[-1]), float(heights.max())


def _points(of: Scalar, low: float, high: float) -> Floats:
    if not of._whole:
        values: Floats = of._arguments()["values"]
        return values[(values >= low) & (values <= high)]
    if of.discrete:
        return np.unique(np.round(np.linspace(math.ceil(low), math.floor(high), 400)))
    if of.batch_shape:
        return np.linspace(low, high, 500)
    # Quantiles find narrow peaks, and the support's ends make a jump upright.
    ends = np.nextafter(of.support, [-math.inf, math.inf])
    extra = np.concatenate([of.quantile(np.linspace(0.03, 0.97, 189)), of.support, ends])
    return np.union1d(np.linspace(low, high, 500), extra[(extra >= low) & (extra <= high)])


def _heights(of: Scalar, x: Floats) -> Floats:
    return np.reshape(of.pdf(x.reshape(-1, *[1] * len(of.batch_shape))), (len(x), -1))


def _curves(ax: "Axes", of: Scalar, x: Floats, labels: Sequence[str], shaded: bool) -> float:
    """Draw each member, and give the height that the axis needs, which a pole does not set."""
    heights = _heights(of, x)
    dotted = of.discrete and len(x) <= _MOST_BARS
    for member, (column, label) in enumerate(zip(heights.T, labels, strict=True)):
        colour = COLOURS[len(ax.lines) % len(COLOURS)]
        line = "o" if dotted and shaded else "o-" if dotted else "-"
        ax.plot(
            x,
            column,
            line,
            color=colour,
            label=textwrap.fill(label, _LABEL_WIDTH),
            markersize=4,
            linewidth=1.5 - 0.6 * dotted,
        )
        _DRAWN[ax.lines[-1]] = of, member
        if shaded and dotted:
            ax.vlines(x, 0, column, color=colour)
        elif shaded:
            ax.fill_between(x, column, color=colour, alpha=BAND_OPACITY, linewidth=0)
    finite = np.where(np.isfinite(heights), heights, 0.0)
    low, high = np.min(of.support[0]), np.max(of.support[1])
    away = np.minimum(x - low, high - x) > 0.01 * (x[-1] - x[0])
    most = math.inf if of.discrete else 3 * finite[away].max(initial=0)
    return float(min(finite.max(), most))


def draw(
    ax: "Axes",
    curves: Sequence[tuple[Scalar, Sequence[str]]],
    data: Histogram | None,
    shaded: bool = True,
) -> None:
    """Draw labelled distributions, over the data if there is any."""
    from matplotlib.ticker import MaxNLocator

    first, top, earlier_top = curves[0][0], 0.0, ax.get_ylim()[1] if ax.has_data() else 0.0
    if data is None:
        low, high = _window(first)
    else:
        low, high, top = data.draw(ax)
    margin = 0.0 if first.discrete else 0.04 * (high - low)
    low, high = low - margin, high + margin
    alone = data is None and len(curves) == 1 and not first.batch_shape
    # Curves that are there already are drawn again, over the range that they all share.
    earlier = [(line, *_DRAWN[line]) for line in ax.lines if line in _DRAWN]
    for line, *_ in earlier:
        low, high = min(low, np.min(line.get_xdata())), max(high, np.max(line.get_xdata()))
    for line, of, member in earlier:
        line.set_data(x := _points(of, low, high), _heights(of, x)[:, member])
    for of, labels in curves:
        top = max(top, _curves(ax, of, _points(of, low, high), labels, alone and shaded))
    ax.set_ylim(0, max((1.05 if alone else 1.4) * top, earlier_top) or 1)
    ax.set_ylabel("probability" if first.discrete else "density")
    if first.discrete and first._whole:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    if len(ax.get_legend_handles_labels()[1]) > 1:
        ax.legend(fontsize="small")


def _member_labels(of: Scalar) -> list[str]:
    """The parameters that tell the members of a batch apart, or else their positions."""
    varying = {
        name: np.broadcast_to(value, of.batch_shape)
        for name, value in of._arguments().items()
        if isinstance(value, np.ndarray) and name != "weights"
    }
    return [
        ", ".join(f"{name} = {number(values.item(place))}" for name, values in varying.items())
        or f"member {list(place)}"
        for place in np.ndindex(of.batch_shape)
    ]


def plot(
    of: Scalar,
    data: object,
    weights: object,
    ax: "Axes | None",
    label: str | None,
    shaded: bool = True,
) -> "Axes":
    """One distribution, or each of a small batch, over any data."""
    count = math.prod(of.batch_shape)
    if not 0 < count <= _MOST_MEMBERS:
        raise LimitError(
            f"A plot shows from 1 to {_MOST_MEMBERS} distributions, and this batch has {count:,}."
        )
    bars = None
    if data is not None:
        observed = Observations.read(data, weights)
        observed.require(REAL, "a histogram", verb="draw")
        bars = Histogram.of(observed.sketch(PLOTTED_VALUES), observed.moments.weight)
    name = of._call() if len(of._call()) <= 64 else f"{of._call()[:61]}..."
    with canvas(ax) as axes:
        fresh = not axes.lines
        labels = _member_labels(of) if of.batch_shape else [name]
        if label is not None:
            labels = [
                harmless(f"{label}: {each}" if of.batch_shape else f"{label}") for each in labels
            ]
        draw(axes, [(of, labels)], bars, shaded)
        if label is not None:
            axes.legend(fontsize="small")
        axes.set_title(name if fresh and bars is None else "")
        axes.set_xlabel(axes.get_xlabel() or "x")
    return axes
