"""Kaplan and Meier's estimate of survival, drawn over the model's."""

from typing import TYPE_CHECKING

import numpy as np

from credo.analysis.averages import Request
from credo.analysis.pointwise import held_out
from credo.analysis.survival.curves import survival
from credo.analysis.survival.follow_up import FollowUp
from credo.display.plots import COLOURS, canvas
from credo.regression.fit import FittedRegression

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_survival(fit: FittedRegression, request: Request, ax: "Axes | None") -> "Axes":
    """The model's average curve within each level of ``by``, under that level's own steps."""
    request = request._replace(by=None, within=request.by, data=fit.rows(request.data))
    curves = survival(fit, None, fit.model.family.follow_up[1], request)
    averages, model = curves.averages, fit.model
    needed = [*model.design.columns, *averages.strata.edges]
    cases, table = held_out(model, averages.rows.only(needed).to_table())
    levels, codes = averages.strata.of(model, table)
    follow_up = FollowUp.of(cases)
    times, fitted = (
        np.reshape(curves.fine[name], (len(averages.levels), -1)) for name in ("time", "estimate")
    )
    with canvas(ax, (6.4, 3.8)) as ax:
        curves.plot(ax)
        for k, level in enumerate(averages.levels):
            if level in levels:
                own = follow_up.take(codes == levels.index(level))
                steps, shares = own.kaplan_meier()
                # Rows that all enter late say nothing of the time before.
                shares *= np.interp(steps[0], times[k], fitted[k])
                ax.step(steps, shares, where="post", color=COLOURS[k % len(COLOURS)], lw=0.8)
        ax.set_title(f"{ax.get_title(loc='left') or ax.get_title()}, and Kaplan-Meier steps")
    return ax
