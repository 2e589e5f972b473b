"""The joint posterior of two parameters, by a Gaussian kernel density estimate of their draws."""

from typing import TYPE_CHECKING

import numpy as np

from credo.display.plots import canvas
from credo.display.summary import harmless
from credo.distributions.core.multivariate_plot import draw_regions, legend_beside
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BINS = 150


def plot_joint(draws: Floats, names: tuple[str, str], ax: "Axes | None") -> "Axes":
    """Shade the densest regions. The kernel follows the draws' own tilt, so a ridge stays thin."""
    from scipy.ndimage import gaussian_filter

    first, second = draws - (centre := draws.mean(axis=1, keepdims=True))
    slope = first @ second / (first @ first)
    upright = np.array([first, second - slope * first])
    low, high = np.quantile(upright, [0.002, 0.998], axis=1)
    ends = np.column_stack([1.2 * low - 0.2 * high, 1.2 * high - 0.2 * low])
    counts, *edges = np.histogram2d(upright[0], upright[1], _BINS, ends)
    spreads = np.ptp(np.quantile(upright, [0.25, 0.75], axis=1), axis=0) / 1.35
    heights = gaussian_filter(
        counts, spreads * len(first) ** (-1 / 6) * _BINS / np.ptp(ends, axis=1)
    )
    x, y = np.meshgrid(*((each[1:] + each[:-1]) / 2 for each in edges), indexing="ij")
    at_draws = np.repeat(heights.ravel(), counts.ravel().astype(int))
    at_draws = np.pad(at_draws, (0, len(first) - len(at_draws)))
    with canvas(ax) as ax:
        x, y = x + centre[0], y + slope * x + centre[1]
        draw_regions(ax, lambda z, **style: ax.contourf(x, y, z, **style), heights, at_draws)
        shown = np.array([x, y])[:, heights >= np.quantile(at_draws, 0.02)]
        limits = np.column_stack([shown.min(axis=1), shown.max(axis=1)])
        ax.set(title="Joint posterior", xlabel=harmless(names[0]), ylabel=harmless(names[1]))
        ax.set(xlim=limits[0], ylim=limits[1])
        legend_beside(ax)
    return ax
