"""Pictures of a belief: a panel for each of its first few parameters."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.display.plots import BAND_OPACITY, COLOURS, GREY, new_figure, styled
from credo.errors import ParameterError
from credo.numerics.arrays import Floats, tails
from credo.statistics.batch import Batch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from credo.beliefs.belief import Belief

_MOST_PANELS, _ACROSS = 9, 3
_STEPS = 80


def curves(belief: "Belief", ax: "Axes | None") -> Any:
    """The prior, the posterior, and their ratio: the likelihood, averaged over other parameters."""
    pair = _ungrouped(belief)._model.pair
    posteriors = pair.marginals(belief.posterior)
    priors = {} if belief.prior is None else pair.marginals(pair.posterior(pair.empty))

    def draw(panel: "Axes", name: str) -> None:
        posterior, prior = posteriors[name], priors.get(name)
        x = _grid(posterior, prior)
        density, likelihood = posterior.pdf(x), None
        if prior is not None:
            panel.plot(x, prior.pdf(x), color=GREY, label="prior")
            likelihood = posterior.logpdf(x) - prior.logpdf(x)
        elif pair.width is None and len(pair.unknowns) == 1:
            likelihood = belief.log_likelihood(**{name: x})
        top = crest(posterior)
        if likelihood is not None and belief.rows:
            scaled = top * np.exp(likelihood - likelihood.max())
            panel.plot(x, scaled, color=COLOURS[1], linestyle="--", label="likelihood (scaled)")
        panel.plot(x, density, color=COLOURS[0], label="posterior")
        panel.fill_between(x, density, color=COLOURS[0], alpha=BAND_OPACITY, linewidth=0)
        panel.set(xlabel=name, ylabel="density", ylim=(0, 1.35 * top))

    return _panels(list(posteriors), ax, draw)


def crest(distribution: Any) -> float:
    """The height of a density over its bulk, since at an end it may have no bound."""
    return float(distribution.pdf(distribution.quantile(np.linspace(0.25, 0.75, 51))).max())


def _grid(posterior: Any, prior: Any) -> Floats:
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
    belief: "Belief",
    data: Any,
    ax: "Axes | None",
    weights: Any = None,
    column: Any = None,
    prob: float = 0.95,
    **given: Any,
) -> Any:
    """The posterior's median and interval against the number of rows."""
    model = _ungrouped(belief)._model
    model, source = model.read(data, weights, column, None, model.given(given, ("column", "prob")))
    batch = source if isinstance(source, Batch) else source[1].read(source[0].to_table())
    levels, count = np.array([0.5, *tails(prob)]), len(batch.x)
    spaced = np.concatenate([np.geomspace(1, count + 1, _STEPS), np.linspace(1, count + 1, _STEPS)])
    seen, paths = [], []
    for start, stop in pairwise([0, *np.unique(spaced.round().astype(int)) - 1]):
        learned = model.of_rows(batch.take(slice(start, stop)))
        belief = belief._followed_by(learned, model)
        if stop == count or not belief._shortage():
            parts = list(model.pair.marginals(belief.posterior).items())[:_MOST_PANELS]
            seen.append(belief._learned.seen)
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


def _ungrouped(belief: "Belief") -> "Belief":
    if belief.groups is not None:
        raise ParameterError("Choose a group to plot, as in belief[belief.groups[0]].plot().")
    return belief


def _panels(names: list[str], ax: "Axes | None", draw: Callable[["Axes", str], None]) -> Any:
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
