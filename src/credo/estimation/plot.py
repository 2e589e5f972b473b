"""An estimate as a row of panels."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from credo.display.plots import BAND_OPACITY, COLOURS, GREY, new_figure, styled
from credo.display.summary import harmless
from credo.distributions.continuous.flat import Flat
from credo.distributions.core.univariate import Univariate
from credo.distributions.core.univariate_display import PLOTTED_VALUES, Histogram, draw
from credo.estimation.function_layout import FunctionLayout
from credo.estimation.functions import OwnModel
from credo.estimation.layout import Layout
from credo.inference.fitted import Fitted
from credo.inference.priors import Prior
from credo.inference.profile import Profile
from credo.numerics.arrays import Floats, tails
from credo.numerics.primitives import Value
from credo.statistics.dataset import Observations

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BAND_DRAWS, _MOST_BARS, _MOST_ACROSS = 400, 30, 4
_ROOT_FALLS = np.linspace(0.12, 2.0, 12)


def plot(
    fit: Fitted,
    layout: Layout,
    member: Univariate,
    priors: Mapping[str, Prior],
    data: Observations | None,
    title: str,
    curve: "Callable[[Axes], None] | None",
) -> "Figure":
    free = [name for name in fit.coef if not isinstance(priors.get(name), float)]
    with styled():
        if layout.vector:
            names = layout.names[:_MOST_BARS]
            figure = new_figure((6.4, 1.4 + 0.3 * len(names)))
            _intervals(figure.subplots(), fit, names, title)
            return figure
        # With its own number of trials in each row, the data have no one distribution.
        fitted = bool(curve) if isinstance(layout, FunctionLayout) else not member.batch_shape
        lines = -(-(count := max(len(free) + fitted, 1)) // _MOST_ACROSS)
        across = -(-count // lines)
        figure = new_figure((3.4 * across, 3.2 * lines))
        panels = [figure.add_subplot(lines, across, 1 + at) for at in range(count)]
        if curve:
            curve(ax := panels.pop(0))
            ax.set_title(harmless(title))
        elif fitted:
            _over_data(ax := panels.pop(0), fit, layout, member, data)
            ax.set(title=title, xlabel="x" if data is None else harmless(data.name))
        for ax, name in zip(panels, free, strict=False):
            if fit.method == "posterior":
                _posterior(ax, fit, name, priors[name])
            elif profile := fit._profile():
                _profile(ax, fit, name, profile)
            else:
                _intervals(ax, fit, (name,), title)
    return figure


def draw_curve(
    model: OwnModel, predict: Callable[[Layout, int], Floats], prob: float, ax: "Axes"
) -> None:
    """The fitted mean and its band along the function's one column, or else along itself."""
    columns, y = model.columns(), model.outcome.x
    x: Value
    name, x = next(iter(columns.items())) if len(columns) == 1 else ("fitted mean", None)
    if name in model.layout.known:
        grid = np.linspace(np.min(x), np.max(x), 200)
        found = predict(model.layout.given({name: grid}), len(grid))
    else:
        found = predict(model.layout, len(y))
        grid = x = found[0] if x is None else x
    mean, low, high = found[:, order := np.argsort(grid)]
    ax.fill_between(grid[order], low, high, color=COLOURS[0], alpha=BAND_OPACITY, linewidth=0)
    ax.plot(grid[order], mean, color=COLOURS[0])
    ax.plot(x, y, "o", color=GREY, markersize=3, rasterized=len(y) > 2000)
    ax.set(xlabel=harmless(name), ylabel=f"outcome, and its mean's {100 * prob:.4g}% band")


def _over_data(
    ax: "Axes", fit: Fitted, layout: Layout, member: Univariate, data: Observations | None
) -> None:
    bars = None if data is None else Histogram.of(data.sketch(PLOTTED_VALUES), data.moments.weight)
    draw(ax, [(member, ["fitted"])], bars)
    if fit.method == "posterior":
        x = np.asarray(ax.lines[0].get_xdata())
        members = layout.member(fit.printed.reshape(len(fit.printed), -1, 1)[:, -_BAND_DRAWS:])
        heights = np.sort(members.pdf(x), axis=0)
        low, high = heights[[int(level * len(heights)) for level in tails(fit.prob)]]
        if member.discrete:
            ax.vlines(x, low, high, color=COLOURS[0], alpha=2 * BAND_OPACITY, linewidth=3)
        else:
            ax.fill_between(x, low, high, color=COLOURS[0], alpha=BAND_OPACITY, linewidth=0)


def _shade(ax: "Axes", fit: Fitted, name: str, title: str) -> None:
    ends = np.clip(fit.interval(name), *ax.get_xlim())
    ax.axvspan(*ends, color=COLOURS[0], alpha=BAND_OPACITY / 2, linewidth=0)
    ax.set(title=f"{title}, with {100 * fit.prob:.4g}% shaded", xlabel=name, ylim=(0, None))
    if ax.get_xscale() == "linear":
        ax.locator_params(axis="x", nbins=4)


def _posterior(ax: "Axes", fit: Fitted, name: str, prior: Prior) -> None:
    draws = fit.draws[name].ravel()
    if getattr(prior, "discrete", False):
        values, counts = np.unique(draws, return_counts=True)
        ax.vlines(values, 0, counts / len(draws), color=COLOURS[0])
        ax.plot(values, counts / len(draws), "o", markersize=4, label="posterior")
        ax.plot(values, prior.pdf(values), "_", color=COLOURS[1], label="prior")
        ax.set(title="Posterior", xlabel=name, ylim=(0, None))
        ax.legend(fontsize="small")
        return
    low, high = np.quantile(draws, [0.001, 0.995])
    edges = np.linspace(low, high, 41)
    heights = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
    ax.stairs(heights, edges, fill=True, color=COLOURS[0], alpha=0.6, label="posterior")
    if not isinstance(prior, Flat):
        ax.plot(edges, prior.pdf(edges), color=COLOURS[1], label="prior")
        ax.legend(fontsize="small")
    _shade(ax, fit, name, "Posterior")
    ax.set(ylim=(0, 1.3 * heights.max()), yticks=[])


def _profile(ax: "Axes", fit: Fitted, name: str, profile: Profile) -> None:
    position, falls = [*fit.coef].index(name), _ROOT_FALLS**2
    lows, highs = np.array([profile.ends(position, fall) for fall in falls.tolist()]).T
    values = np.concatenate([lows[::-1], [fit.coef[name]], highs])
    heights = np.exp(-np.concatenate([falls[::-1], [0.0], falls]))
    ax.plot(values[np.isfinite(values)], heights[np.isfinite(values)])
    ax.axhline(np.exp(-profile.fall(fit.prob)), color=GREY, linewidth=0.8, linestyle=":")
    finite = values[np.isfinite(values)]
    if len(finite) > 1 and 0 < 30 * finite.min() < finite.max():
        ax.set_xscale("log")
    ax.set_xlim(ax.get_xlim())
    _shade(ax, fit, name, "Profile")
    ax.set(ylim=(0, 1.05), ylabel="relative height")


def _intervals(ax: "Axes", fit: Fitted, names: tuple[str, ...], title: str) -> None:
    """A dot and a bar for each name. A bar that never ends runs off the axis."""
    figures = np.array([[fit.coef[name], *fit.interval(name)] for name in names])
    largest = np.max(figures, where=np.isfinite(figures), initial=0.0) or 1.0
    values, lows, highs = np.minimum(figures, 2 * largest).T
    places = np.arange(len(names))
    ax.hlines(places, lows, highs, color=COLOURS[0])
    ax.plot(values, places, "o")
    if np.isinf(figures).any():
        ax.set_xlim(right=1.5 * largest)
    ax.set_yticks(places, [harmless(name)[:40] for name in names])
    ax.set(ylim=(len(names) - 0.5, -0.5), title=f"{title}: {100 * fit.prob:.4g}% intervals")
