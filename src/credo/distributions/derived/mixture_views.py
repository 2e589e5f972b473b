"""A mixture as text and as a plot."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.display.plots import BAND_OPACITY, COLOURS
from credo.display.summary import Block, TextTable, number
from credo.distributions.core.multivariate_plot import circle, mass_radius
from credo.distributions.core.univariate import Univariate
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 5000


def fitted_tables(parts: Sequence[Any], weights: Floats, bic: Mapping[int, float]) -> list[Block]:
    """Each component's share, centre and spread, and how each number of components scored."""
    heavy, names = hasattr(parts[0], "df"), getattr(parts[0], "names", None)
    centres = np.array([np.ravel(part.mode) for part in parts]).T
    scales = np.array(
        [part._scales if part.event_shape else [part.scale if heavy else part.sd] for part in parts]
    ).T
    rows = [["share", *(f"{share:.1%}" for share in weights)]]
    for at, pairs in enumerate(zip(centres, scales, strict=True)):
        cells = (f"{number(c, s)} ± {number(s, s)}" for c, s in zip(*pairs, strict=True))
        rows.append([names[at] if names else f"x[{at}]" if len(centres) > 1 else "x", *cells])
    rows += [["df", *(number(part.df) for part in parts)]] if heavy else []
    blocks: list[Block] = [TextTable(["component", *(str(j + 1) for j in range(len(parts)))], rows)]
    blocks.append(
        f"Each cell is a component's {'centre ± its scale' if heavy else 'mean ± its sd'}."
    )
    if len(bic) > 1:
        above = (f"{each - bic[len(parts)]:,.1f}" for each in bic.values())
        blocks.append(TextTable(["k", *map(str, bic)], [["BIC above the choice", *above]]))
    return blocks


def draw_parts(ax: "Axes", parts: Sequence[Univariate], weights: Floats) -> None:
    """Shade each weighted component under the curve that was drawn last."""
    x = np.asarray(ax.lines[-1].get_xdata())
    for at, (part, share) in enumerate(zip(parts, weights, strict=True)):
        colour = COLOURS[(at + 1) % len(COLOURS)]
        ax.fill_between(x, share * part.pdf(x), color=colour, alpha=BAND_OPACITY, linewidth=0)


def draw_ellipses(
    ax: "Axes", parts: Sequence[Any], weights: Floats, rows: Floats | None, shares: Floats | None
) -> None:
    """Ellipses that hold 50% and 95% of each component, and each row in its likeliest's colour."""
    for at, (part, share) in enumerate(zip(parts, weights, strict=True)):
        for mass, label in ((0.5, None), (0.95, f"{at + 1}: {share:.0%}")):
            outline = part._centre + mass_radius(mass, part._df) * part._matrix.unwhiten(circle())
            colour = COLOURS[at % len(COLOURS)]
            ax.fill(*outline.T, color=colour, alpha=BAND_OPACITY, linewidth=0, label=label)
    if rows is not None and shares is not None:
        step = len(rows) // _MOST_POINTS + 1
        colours = np.array(COLOURS)[shares[::step].argmax(axis=1) % len(COLOURS)]
        ax.scatter(rows[::step, 0], rows[::step, 1], s=7, c=colours, alpha=0.8, linewidths=0)
