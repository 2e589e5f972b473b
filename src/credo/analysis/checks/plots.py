"""Plots of the real outcomes against simulated ones."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.checks.predictive_checks import Finding, bin_means
from credo.analysis.plots import MOST_NAMES, label, legend, name_columns, panels
from credo.display.plots import BAND_OPACITY, COLOURS, GREY, styled
from credo.numerics.arrays import Floats
from credo.regression.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MODEL, _DATA = COLOURS[0], COLOURS[-1]
_ENDS = 0.025, 0.975


def plot_checks(
    model: Model, findings: Sequence[Finding], statistics: Mapping[str, Floats], cells: Floats
) -> "Figure":
    pictured = [finding for finding in findings if finding.values is not None]
    count = 2 + len(pictured)
    with styled():
        figure, (first, second, *others) = panels(count, 2 if count == 4 else 3, (3.9, 3.0))
        _histogram(first, model, statistics["histogram"], cells)
        _calibration(second, model, statistics)
        for ax, finding in zip(others, pictured, strict=True):
            _statistic(ax, finding)
    return figure


def _histogram(ax: "Axes", model: Model, shares: Floats, edges: Floats) -> None:
    (real, simulated), middles = shares, (edges[1:] + edges[:-1]) / 2
    lower, upper = np.quantile(simulated, _ENDS, axis=1)
    shading: dict[str, Any] = {"color": _MODEL, "alpha": 1.5 * BAND_OPACITY, "linewidth": 0}
    band = ax.bar(middles, upper - lower, 0.85 * np.diff(edges), lower, **shading)
    [dots] = ax.plot(middles, real[:, 0], "o", color=_DATA, markersize=3.5)
    names = model.family.levels
    if names and not model.trials and len(names) <= MOST_NAMES // 2:
        name_columns(ax, names)
    ax.set_ylim(0, 1.3 * max(upper.max(), real.max()))
    ax.set(title="Outcomes", xlabel=label(model.design.outcome_name), ylabel="Share of rows")
    legend(ax, [dots, band], ["data", "model, 95%"], loc="upper right", ncols=2)


def _calibration(ax: "Axes", model: Model, statistics: Mapping[str, Floats]) -> None:
    """Residuals within bins of the prediction, and the range that chance gives them."""
    predicted, (real, simulated) = statistics["predicted"][0], statistics["seen"]
    family, handles = model.family, []
    classes = family.categorical
    ax.axhline(0, color=GREY, linewidth=0.8)
    for place, own in enumerate(predicted[: len(COLOURS)]):
        counts = np.isfinite(own).sum(axis=1)
        filled = counts > counts.max() / 2
        x, colour = bin_means(own[filled]), COLOURS[place]
        lower, upper = np.nanquantile((simulated[place] - own)[filled], _ENDS, axis=1)
        ax.fill_between(x, lower, upper, color=colour, alpha=BAND_OPACITY / (1 + classes), lw=0)
        gaps = bin_means((real[place] - own)[filled])
        handles += ax.plot(x, gaps, "o", color=colour if classes else _DATA, markersize=3.5)
    ax.set(title="Calibration", xlabel="Predicted", ylabel="Observed less predicted")
    ax.locator_params(axis="x", nbins=5)
    if classes:
        legend(ax, handles, family.levels[: len(handles)])


def _statistic(ax: "Axes", finding: Finding) -> None:
    assert finding.values is not None
    real, simulated = float(np.median(finding.values[0])), finding.values[1]
    # A prior's far tail would squeeze everything else into one bar.
    quartiles = np.quantile(simulated[np.isfinite(simulated)], [0.25, 0.75])
    inside = simulated[abs(simulated - quartiles.mean()) <= 5 * (np.ptp(quartiles) or np.inf)]
    distinct = np.unique(inside[np.isfinite(inside)])
    counts, edges = np.histogram(inside[np.isfinite(inside)], min(len(distinct), 25))
    bars = ax.stairs(counts, edges, fill=True, color=_MODEL, alpha=2 * BAND_OPACITY)
    line = ax.axvline(real, ymax=0.85, color=_DATA if finding.ok else COLOURS[1], linewidth=1.8)
    ax.set(title=finding.name.capitalize(), xlabel=label(finding.label), yticks=[])
    ax.set_ylim(0, 1.25 * counts.max())
    ax.locator_params(axis="x", nbins=5)
    ax.spines["left"].set_visible(False)
    legend(ax, [line, bars], ["data", "simulated"], loc="upper right", ncols=2)
