"""Plots of marginal means and curves, over the data."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from credo.analysis.averages import Averages
from credo.analysis.estimates import Estimates, Label
from credo.analysis.plots import MOST_NAMES, label, legend, name_columns, panels
from credo.analysis.pointwise import held_out
from credo.analysis.population import read
from credo.analysis.scenarios import variables_of
from credo.data.columns import Labels
from credo.display.plots import BAND_OPACITY, COLOURS, GREY, canvas, styled
from credo.errors import CredoError, LimitError, ParameterError
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS, _MOST_DOTS, _BINS = 48, 1500, 12
_DASHES, _MARKERS = ("-", "--", ":", "-."), "osD^v"


def plot_curves(curves: Sequence[tuple[Estimates, Averages, str]]) -> "Figure":
    """A panel for each variable, and for each level of ``by`` too if the outcome has several."""
    if not curves:
        raise ParameterError("This model has no predictor to have an effect. Add one, or name one.")
    parts: list[tuple[Estimates, Averages, str]] = []
    for curve, averages, name in curves:
        by = _texts(curve, curve.axes[1:] if "outcome" in curve.labels else ())
        parts += [(curve[by == level], averages, name) for level in dict.fromkeys(by.tolist())]
    if len(parts) > _MOST_PANELS:
        raise LimitError(
            f"This plot would have {len(parts):,} panels, and the limit is {_MOST_PANELS}. Name "
            "the variables to plot."
        )
    size = (6.4, 4.0) if len(parts) == 1 else (3.9, 3.0)
    with styled():
        figure, axes = panels(len(parts), 2 if len(parts) == 4 else 3, size)
        for place, (ax, part) in enumerate(zip(axes, parts, strict=True)):
            plot_means(*part, ax, keyed=not place)
            if place:
                ax.sharey(axes[0])
                ax.set_ylabel("")
        axes[0].autoscale(axis="y")
    return figure


def _texts(means: Estimates, keys: Sequence[str]) -> np.ndarray:
    rows = range(len(means))
    return np.array([", ".join(means.text(k, means.labels[k][j]) for k in keys) for j in rows])


def plot_means(
    means: Estimates, averages: Averages, name: str, ax: "Axes | None", keyed: bool = True
) -> "Axes":
    """A line and a band along a number, or points and intervals at levels, joined if ordered."""
    (axis, *others), design = means.labels, means.fit.model.design
    variable, keys = variables_of(design)[name], [k for k in others if len({*means.labels[k]}) > 1]
    lines, middle, lower, upper = (
        _texts(means, keys),
        means["estimate"],
        means["lower"],
        means["upper"],
    )
    names, values = list(dict.fromkeys(lines.tolist())), list(dict.fromkeys(means.labels[axis]))
    apart = bool(variable.levels) or len(values) <= 2
    places = dict(zip(values, range(len(values)) if apart else values, strict=True))
    x = np.array([places[value] for value in means.labels[axis]], dtype=np.float64)
    column = read(means.fit.model, averages.sample, name) if name in design.variables else None
    joined = column is None or (isinstance(column, Labels) and column.ordered)
    joined = joined or all(re.search(r"\d", level) for level in variable.levels or "-")
    shifts = [apart * (0.5 * (place + 0.5) / len(names) - 0.25) for place in range(len(names))]
    with canvas(ax) as ax:
        if variable.dated and not apart:
            ax.xaxis_date()
        _plot_data(ax, averages, name, places if apart else None, keys, names, shifts)
        handles = []
        for place, line in enumerate(names):
            own, colour = np.flatnonzero(lines == line), COLOURS[place % len(COLOURS)]
            own = own[np.argsort(x[own], kind="stable")]
            at, dashes = x[own] + shifts[place], _DASHES[place // len(COLOURS) % len(_DASHES)]
            if apart:
                ax.vlines(at, lower[own], upper[own], colour, linewidth=1.8)
                style = _MARKERS[place % len(_MARKERS)] + dashes * joined
                handles += ax.plot(at, middle[own], style, color=colour, markersize=5, lw=1)
            else:
                ax.fill_between(at, lower[own], upper[own], color=colour, alpha=BAND_OPACITY, lw=0)
                handles += ax.plot(at, middle[own], color=colour, linestyle=dashes)
        _label_x(ax, [means.text(axis, value) for value in values] if apart else [], variable.dated)
        words = "Probability" if "outcome" in others else averages.response.words()
        ax.set(xlabel=label(name), ylabel=label(words.removeprefix("the ")))
        if alone := [key for key in others if key not in keys]:
            ax.set_title(label(f"{', '.join(alone)}: {_texts(means, alone)[0]}"))
        if keys and keyed and len(names) <= len(COLOURS) * len(_DASHES):
            title = label(", ".join(design.outcome_name if k == "outcome" else k for k in keys))
            legend(ax, handles, names, title=title, title_fontsize="small", alignment="left")
    return ax


def _plot_data(
    ax: "Axes",
    averages: Averages,
    name: str,
    places: Mapping[Label, Label] | None,
    keys: list[str],
    lines: list[str],
    shifts: list[float],
) -> None:
    """The rows as dots in their lines' colours, or for two outcomes their shares within bins."""
    model, response = averages.fit.model, averages.response
    if model.family.categorical or response.scale == "link" or not averages.sample.find(name):
        return
    try:
        cases, table = held_out(model, averages.sample)
    except CredoError:  # The rows need not have an outcome.
        return
    if cases.encoded.censoring:  # As dots, censored values would pass for true ones.
        return
    y = response.transform.inverse(cases.y) if response.transform else cases.y / cases.trials

    def texts(column: str) -> list[str]:
        if column in averages.strata.edges:
            labels = averages.strata.labels(model, table, column)
        else:
            labels = table.labels(column, model.design.variables[column].levels)
        return [labels.levels[code] for code in labels.codes]

    if model.design.variables[name].levels and places is not None:
        x = np.array([places.get(level, np.nan) for level in texts(name)])
    else:
        x = table.numbers(name).values
        x = x if places is None else np.array([places.get(value, np.nan) for value in x])
    columns = [texts(key) for key in keys if table.find(key)]
    own = [", ".join(cells) for cells in zip(*columns, strict=True)] if columns else [""] * len(x)
    codes = np.array([lines.index(line) if line in lines else -1 for line in own])
    rng = np.random.default_rng(0)
    for code in np.unique(codes).tolist():
        rows = np.flatnonzero((codes == code) & ~np.isnan(x))
        if model.family.levels:
            dots = _binned(x[rows], y[rows], cases.trials[rows])
        else:
            dots = np.unique([x[rows], y[rows]], axis=1)
            dots = rng.permutation(dots, axis=1)[:, : _MOST_DOTS // len(lines)]
        if places is not None:
            dots[0] += shifts[code] * (code >= 0) + rng.uniform(-0.15, 0.15, len(dots.T)) / len(
                lines
            )
        colour = COLOURS[code % len(COLOURS)] if code >= 0 and len(lines) > 1 else GREY
        size = 18 if model.family.levels else 8
        ax.scatter(dots[0], dots[1], size, colour, alpha=0.4, linewidths=0, zorder=0.5)


def _binned(x: Floats, shares: Floats, trials: Floats) -> Floats:
    edges = np.unique(x)
    if len(edges) > _BINS:
        edges = np.quantile(x, np.arange(1, _BINS + 1) / _BINS)
    codes = np.unique(edges.searchsorted(x), return_inverse=True)[1]
    sums = [np.bincount(codes, trials * own) for own in (x, shares)]
    return np.asarray(np.array(sums, dtype=np.float64) / np.bincount(codes, trials))


def _label_x(ax: "Axes", levels: list[str], dated: bool) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if levels:
        name_columns(ax, levels if len(levels) <= MOST_NAMES // 2 else [])
        ax.set_xlim(-0.5, len(levels) - 0.5)
    elif dated:
        locator = AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    else:
        ax.locator_params(axis="x", nbins=6)
