"""Pictures of a belief: a panel for each of its first few parameters."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from credo.beliefs.learned import Learned
from credo.beliefs.model import BeliefModel
from credo.display.plots import BAND_OPACITY, COLOURS, GREY, new_figure, styled
from credo.distributions.core.univariate import Univariate
from credo.numerics.arrays import Floats, tails
from credo.statistics.batch import Batch

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_PANELS, _ACROSS = 9, 3
_STEPS = 80


def curves(model: BeliefModel, learned: Learned, ax: "Axes | None") -> "Axes | Figure":
    """The prior, the posterior, and their ratio: the likelihood, averaged over other parameters."""
    pair = model.pair
    posteriors = pair.marginals(model.posterior(learned))
    priors = {} if pair.prior is None else pair.marginals(pair.posterior(pair.empty))

    def draw(panel: "Axes", name: str) -> None:
        posterior, prior = posteriors[name], priors.get(name)
        x = _grid(posterior, prior)
        density, likelihood = posterior.pdf(x), None
        if prior is not None:
            panel.plot(x, prior.pdf(x), color=GREY, label="prior")
            likelihood = posterior.logpdf(x) - prior.logpdf(x)
        elif pair.width is None and len(pair.unknowns) == 1:
            likelihood = pair.log_likelihood(learned.statistic, x)
        top = crest(posterior)
        if likelihood is not None and learned.statistic.weight:
            scaled = top * np.exp(likelihood - likelihood.max())
            panel.plot(x, scaled, color=COLOURS[1], linestyle="--", label="likelihood (scaled)")
        panel.plot(x, density, color=COLOURS[0], label="posterior")
        panel.fill_between(x, density, color=COLOURS[0], alpha=BAND_OPACITY, linewidth=0)
        panel.set(xlabel=name, ylabel="density", ylim=(0, 1.35 * top))

    return _panels(list(posteriors), ax, draw)


def crest(distribution: Univariate) -> float:
    """The height of a density over its bulk, since at an end it may have no bound."""
    return float(distribution.pdf(distribution.quantile(np.linspace(0.25, 0.75, 51))).max())


def _grid(posterior: Univariate, prior: Univariate | None) -> Floats:
    """Points across the posterior, and as much of the prior as leaves it visible."""
    low, high = posterior.interval(0.995)
    own, reach = np.linspace(low, high, 300), 2 * (high - low)
    start, stop = (low, high) if prior is None else prior.interval(0.95)
    ends = max(min(start, low - reach / 10), low - reach), min(max(stop, high), high + reach)
    if np.ptp(posterior.support) < 2 * reach:  # Such as a probability that is still in doubt.
        ends = posterior.support
    x = np.union1d(own, np.linspace(ends[0], max(ends[1], high + reach / 10), 300))
    return np.asarray(x[(x > posterior.support[0]) & (x < posterior.support[1])])


def narrowing(
    model: BeliefModel,
    learned: Learned,
    data: object,
    ax: "Axes | None",
    weights: object = None,
    column: object = None,
    prob: float = 0.95,
    **given: object,
) -> "Axes | Figure":
    """The posterior's median and interval against the number of rows."""
    model, source = model.read(data, weights, column, None, model.given(given, ("column", "prob")))
    batch = source if isinstance(source, Batch) else source[1].read(source[0].to_table())
    levels, count = np.array([0.5, *tails(prob)]), len(batch.x)
    spaced = np.concatenate([np.geomspace(1, count + 1, _STEPS), np.linspace(1, count + 1, _STEPS)])
    seen, paths = [], []
    for start, stop in pairwise([0, *np.unique(spaced.round().astype(int)) - 1]):
        learned = model.joined(learned, model.of_rows(batch.take(slice(start, stop))))
        if stop == count or not model.shortage(learned):
            parts = list(model.pair.marginals(model.posterior(learned)).items())[:_MOST_PANELS]
            seen.append(learned.seen)
            paths.append({name: part.quantile(levels) for name, part in parts})

    def draw(panel: "Axes", name: str) -> None:
        median, low, high = np.array([path[name] for path in paths]).T
        band = f"{100 * prob:g}% interval"
        panel.plot(seen, median, color=COLOURS[0], label="posterior median")
        panel.fill_between(seen, low, high, alpha=BAND_OPACITY, linewidth=0, label=band)
        # The first intervals can be thousands of times as wide as the last.
        settled = np.searchsorted(seen, seen[0] + (seen[-1] - seen[0]) / 10)
        least, most = low[settled:].min(), high[settled:].max()
        limits = max(low.min(), 2 * least - most), min(high.max(), 2 * most - least)
        panel.set(xlabel="rows", ylabel=name, ylim=limits)

    return _panels(list(paths[-1]), ax, draw)


def _panels(
    names: list[str], ax: "Axes | None", draw: Callable[["Axes", str], None]
) -> "Axes | Figure":
    """Draw each parameter. Axes that the user passed take the first alone."""
    names = names[: _MOST_PANELS if ax is None else 1]
    across = 2 if len(names) == 4 else min(len(names), _ACROSS)
    down = math.ceil(len(names) / across)
    with styled():
        if ax is None:
            figure = new_figure((3.6 * across, 2.8 * down + 0.4) if len(names) > 1 else None)
            panels = [figure.add_subplot(down, across, i + 1) for i in range(len(names))]
        else:
            panels = [ax]
        for panel, name in zip(panels, names, strict=True):
            draw(panel, name)
        if len(panels) == 1:
            panels[0].legend()
            return panels[0]
        figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=3)
        return figure
