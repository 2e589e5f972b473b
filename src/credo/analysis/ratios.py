"""Odds and rate ratios: the coefficients of a model with a logit or log link, exponentiated."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from credo.analysis.result import Result, bound_names
from credo.display.summary import Block, Table, chance, number
from credo.errors import ParameterError
from credo.regression.fit import FittedRegression

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Ratios(Result):
    """``ratio`` is the posterior median of exp(coefficient), or that at the estimate."""

    prob: float

    def _describe(self) -> tuple[str, list[Block]]:
        names, *figures = self.columns.values()
        # A ratio near 1 needs the digits that show its distance from it.
        reach = [
            (high - low) / 4 if high < 2 * low else None
            for low, high in zip(*figures[1:3], strict=True)
        ]
        cells = [list(map(number, column, reach)) for column in figures[:3]]
        cells += [list(map(chance, column)) for column in figures[3:]]
        header = ["", "ratio", *bound_names(self.prob), "P(>1)"][: 1 + len(cells)]
        design = self.fit.model.design
        note = "Each is for one more unit of its column, with the other columns held still"
        note += ", within one group." if design.groups else "."
        if len(design.terms) - ("Intercept" in design.names) > len(design.variables):
            note += (
                " A variable in an interaction or a power has no single ratio: effects(scale="
                '"odds") or "ratio" gives its average.'
            )
        title = f"{self.fit.model.family.ratios}: {self.fit.formula}"
        return title, [Table(header, list(zip(names, *cells, strict=True))), note]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each ratio with its interval, on a log scale."""
        from credo.analysis.plots import plot_intervals

        names, ratios, lower, upper, *_ = self.columns.values()
        return plot_intervals(
            names, ratios, lower, upper, self.fit.model.family.ratios, ax, ratios=True
        )


def ratios(fit: FittedRegression, prob: float) -> Ratios:
    if not fit.model.family.ratios:
        scale = "odds" if fit.levels else "ratio"
        raise ParameterError(
            f"The coefficients of the {fit.family} family are not logs of ratios. Use "
            f'effects(scale="{scale}"), or `credo effects --scale {scale}`.'
        )
    if not len(positions := fit.model.main.slopes):
        raise ParameterError("This model has no predictor to have a ratio. Add one.")
    names, middle, _, lower, upper, *above = fit._columns(prob, positions).values()
    if above:
        middle = np.median(fit.printed[positions], axis=(1, 2))
    with np.errstate(over="ignore"):
        figures = dict(
            zip(("ratio", "lower", "upper"), np.exp([middle, lower, upper]), strict=True)
        )
    columns = {"parameter": names, **figures} | ({"p_above_1": above[0]} if above else {})
    return Ratios(fit, fit._tables, columns, prob)
