"""Plots of distributions of several numbers: contours, the simplex, ellipses and bars."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from credo.data.columns import label_of
from credo.display.plots import COLOURS, GREY, new_figure, styled
from credo.distributions.continuous.beta import Beta
from credo.distributions.core.base import Distribution
from credo.distributions.core.scalar import Scalar
from credo.errors import LimitError, ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.linalg.cholesky import factorise
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MASSES = (0.5, 0.8, 0.95)
_MOST_IN_GRID = 8
_MOST_BARS = 100
_MOST_POINTS = 5000
_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.5, 0.75**0.5]])


def require_single(distribution: Distribution) -> None:
    if distribution.batch_shape:
        raise ParameterError(
            f"A plot shows one distribution, but this is a batch of shape "
            f"{distribution.batch_shape}. Make one member, and plot that."
        )


def legend_beside(ax: "Axes") -> None:
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _shade(index: int) -> tuple[str, float]:
    return COLOURS[0], (0.55, 0.32, 0.14)[index]


def _scatter(ax: "Axes", points: Floats | None) -> None:
    if points is not None:
        points = points[:: len(points) // _MOST_POINTS + 1]
        opacity = float(np.clip(12 / np.sqrt(len(points) + 1), 0.15, 0.8))
        x, y = points.T
        ax.scatter(x, y, s=7, color="black", alpha=opacity, linewidths=0, label="data")


def circle() -> Floats:
    angles = np.linspace(0, 2 * np.pi, 200)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def mass_radius(mass: float, df: float) -> float:
    """That of the circle that holds ``mass`` of a standard Student-t in two dimensions."""
    return float(np.sqrt(min(df, 1e9) * np.expm1(-2 / min(df, 1e9) * np.log1p(-mass))))


def draw_contours(
    ax: "Axes", centre: Floats, matrix: PositiveDefinite, df: float, rows: Floats | None
) -> None:
    """The ellipses that hold each mass."""
    inner = centre[None]
    for index, mass in enumerate(_MASSES):
        outline = centre + mass_radius(mass, df) * matrix.unwhiten(circle())
        ring = np.concatenate([outline, inner[::-1]])
        ax.fill(*ring.T, color=_shade(index), linewidth=0, label=f"{mass:.0%}")
        inner = outline
    _scatter(ax, rows)


def draw_grid(
    title: str,
    names: Sequence[str],
    rows: Floats | None,
    marginal: Callable[[Value], Value],
    ax: "Axes | None",
    draw: Callable[..., None] = lambda ax, pair, rows: pair._draw_contours(ax, rows),
) -> "Figure":
    """Each coordinate's density on the diagonal, and each pair's contours below it."""
    size = len(names)
    if size > _MOST_IN_GRID or ax is not None:
        room = "One set of axes takes 2" if ax is not None else f"A grid takes {_MOST_IN_GRID}"
        raise LimitError(f"{room} coordinates, not {size}. Plot a marginal([...]) of fewer.")
    with styled():
        figure = new_figure((1 + 1.7 * size, 0.6 + 1.6 * size))
        grid = figure.subplots(size, size, sharex="col")
        for (i, j), panel in np.ndenumerate(grid):
            if j < i:
                draw(panel, marginal([j, i]), None if rows is None else rows[:, [j, i]])
            elif j == i:
                _draw_density(marginal(i), None if rows is None else rows[:, i], panel)
            panel.set(visible=j <= i, xlabel=names[j] if i == size - 1 else None)
            panel.set_ylabel(names[i] if j == 0 < i else "")
            panel.tick_params(labelleft=j == 0 < i, labelsize="small")
            panel.locator_params(nbins=3)
        for i in range(2, size):
            for panel in grid[i, 1:i]:
                panel.set_ylim(grid[i, 0].get_ylim())
        figure.legend(*grid[1, 0].get_legend_handles_labels(), loc="upper right")
        figure.suptitle(title, x=0.02, ha="left", size="medium")
    return figure


def _draw_density(scalar: Scalar, values: Floats | None, ax: "Axes") -> None:
    ends = scalar.interval(0.99)
    if values is not None and (values == values).any():
        shown = values[(values >= ends[0]) & (values <= ends[1])]
        heights = np.full(len(shown), 20 / (ends[1] - ends[0]) / (values == values).sum())
        ax.hist(shown, 20, range=ends, weights=heights, color=GREY, alpha=0.4)
    x = np.linspace(ends[0], ends[1], 200)
    ax.plot(x, scalar.pdf(x))
    ax.set_yticks([])


def draw_regions(ax: "Axes", fill: Callable[..., object], heights: Floats, sampled: Floats) -> None:
    """Shade the densest regions, whose edges are quantiles of the log density of draws."""
    edges = np.quantile(np.nan_to_num(sampled), [1 - mass for mass in _MASSES])
    if edges[0] - edges[-1] < 1e-9:
        fill(np.zeros(heights.shape), levels=[-1, 1], colors=[_shade(1)])
        ax.fill([], [], color=_shade(1), linewidth=0, label="uniform")
        return
    top = max(heights.max(), edges[0]) + 1
    for index, (low, high) in enumerate(zip(edges, [top, *edges], strict=False)):
        if low < high:
            fill(heights.clip(edges[-1] - 50), levels=[low, high], colors=[_shade(index)])
            ax.fill([], [], color=_shade(index), linewidth=0, label=f"{_MASSES[index]:.0%}")


def draw_simplex(
    ax: "Axes", joint: Distribution, alpha: Floats, rows: Floats | None, names: Sequence[str]
) -> None:
    # A grid at the quantiles of stick-breaking follows the mass, however concentrated that is.
    levels = 1 / (1 + np.exp(-np.linspace(-9, 9, 90)))

    def steps(share: Beta) -> Floats:
        return np.union1d(share.quantile(levels), np.linspace(0, 1, 90)).clip(1e-12, 1 - 1e-12)

    top, across = np.meshgrid(
        steps(Beta(alpha[2], alpha[:2].sum())), steps(Beta(alpha[1], alpha[0]))
    )
    shares = np.stack([(1 - top) * (1 - across), (1 - top) * across, top], axis=-1)
    x, y = np.moveaxis(shares @ _CORNERS, -1, 0)
    sampled = joint.logpdf(joint.sample(10_000, rng=0).clip(1e-300))
    draw_regions(
        ax, lambda z, **style: ax.contourf(x, y, z, **style), joint.logpdf(shares), sampled
    )
    ax.fill(*_CORNERS.T, fill=False, edgecolor=GREY)
    _scatter(ax, None if rows is None else rows @ _CORNERS)
    for name, corner, lift in zip(names, _CORNERS, (-12, -12, 10), strict=True):
        ax.annotate(name, corner, (0, lift), textcoords="offset points", ha="center", va="center")
    ax.set(aspect="equal", xlim=(-0.1, 1.1), ylim=(-0.08, 0.96))
    ax.set_axis_off()
    ax.legend(loc="upper right")


def draw_pair(ax: "Axes", joint: Distribution, spread_name: str, data: Value) -> "Axes":
    draws = joint.sample(10_000, rng=0)
    sampled = joint.logpdf(draws)
    inner = np.array(draws)[:, sampled >= np.nanquantile(sampled, 0.02)]
    if not np.isfinite(inner).all():
        raise ParameterError(f"{joint!r} is too vague to draw: much of it is past 1e308.")
    x, y = np.meshgrid(*(np.linspace(part.min(), part.max(), 200) for part in inner))
    draw_regions(
        ax, lambda z, **style: ax.contourf(x, y, z, **style), joint.logpdf((x, y)), sampled
    )
    _scatter(ax, None if data is None else np.column_stack(data))
    ax.set(title=type(joint).__name__, xlabel="mean", ylabel=spread_name)
    legend_beside(ax)
    return ax


def draw_matrices(ax: "Axes", factors: Floats, mean: Floats, rows: Floats | None) -> None:
    """Each matrix as the ellipse one sd from the centre of a normal with that covariance."""
    groups = [("draws", COLOURS[0], factors)]
    if rows is not None:
        groups.append(("data", "black", factorise(rows[:40, :2, :2])))
    if np.isfinite(mean).all():
        groups.append(("mean", COLOURS[1], factorise(mean)[None]))
    for label, colour, factors in groups:
        x, y = np.moveaxis(factors @ circle().T, 1, 0)
        thin = len(factors) > 1
        lines = ax.plot(x.T, y.T, color=colour, alpha=0.3 if thin else 1, lw=0.8 if thin else 2)
        lines[0].set_label(label)
    legend_beside(ax)


def _label_rows(ax: "Axes", names: Sequence[object]) -> None:
    if len(names) > _MOST_BARS:
        raise LimitError(f"A plot takes {_MOST_BARS} categories, not {len(names):,}. Merge some.")
    ax.set_yticks(range(len(names)), [label_of(name)[:40] for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(axis="y", labelsize=min(10, 220 / len(names)))


def draw_shares(ax: "Axes", parts: Scalar, rows: Floats | None, names: Sequence[str]) -> None:
    """The intervals of a batch of ``parts``, one for each category."""
    _label_rows(ax, names)
    places = np.arange(len(names))
    for index, mass in reversed(list(enumerate(_MASSES))):
        low, high = parts.interval(mass)
        ax.hlines(places, low, high, color=_shade(index), lw=7, label=f"{mass:.0%}")
    ax.scatter(parts.mean, places, color=COLOURS[1], zorder=3, label="mean")
    if rows is not None:
        jitter = np.random.default_rng(0).uniform(0.12, 0.32, rows.shape)
        _scatter(ax, np.column_stack([rows.T.ravel(), (places + jitter).T.ravel()]))
    ax.set_xlabel("count" if parts.discrete else "share")
    legend_beside(ax)


def draw_categories(ax: "Axes", p: Floats, seen: Floats | None, labels: Sequence[object]) -> None:
    _label_rows(ax, labels)
    ax.barh(range(len(p)), p, label="probability")
    if seen is not None:
        ax.scatter(seen, range(len(p)), color="black", zorder=3, label="share of data")
        legend_beside(ax)
    ax.set_xlabel("probability")
