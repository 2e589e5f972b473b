"""Marginal means and curves: the average prediction with a column set to each value."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from credo.analysis.averages import Averages, Request
from credo.analysis.curve_plots import plot_means
from credo.analysis.estimates import Estimates, Label, heading
from credo.analysis.scenarios import (
    Change,
    chosen_variables,
    listed,
    set_values,
    values_of,
    variables_of,
)
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.response import Response

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS, _FINE, _MOST_POINTS, _FEW = 41, 4001, 800, 12
_MOST_MISS = 0.005  # Of a straight line between two points, as a share of the curve's height.


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Means(Estimates):
    """One row for each value of the ``variable``, each level of ``by`` and each of the outcome."""

    averages: Averages
    variable: str | None

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The means with their intervals or band, over the data."""
        if self.variable is None:
            axes: Axes = super().plot(ax)
            return axes
        return plot_means(self, self.averages, self.variable, ax)


class Curve(Means):
    """Its table calls the variable ``value``, and a single further column ``by``."""

    @property
    def _headings(self) -> Mapping[str, str]:
        names = ("value", "by")[: 2 if len(self.axes) == 2 else 1]
        return {} if {*names} & {*self.axes[1:]} else dict(zip(self.axes, names, strict=False))


def means(
    fit: FittedRegression, names: object, scale: str, request: Request, kind: type[Means] = Means
) -> Means:
    """Any of the ``names`` after the first count as ``by``."""
    design = fit.model.design
    variables = [] if names is None else [own.name for own in chosen_variables(design, names)]
    request = request._replace(by=[*variables[1:], *listed("by", request.by)])
    averages = Averages.of(fit, variables[:1], scale, request)
    changes, first = [Change()], dict[str, list[Label]]()
    for name in variables[:1]:
        values = set_values(design, request.at).get(name) or _values(averages, name, kind is Curve)
        changes, first = [Change(name, value) for value in values], {heading(name): values}
    found, step = averages.under(changes, 2**24 if len(changes) > _FEW else 2**27)
    labels, keys = averages.labels(first, len(changes))
    transform, no_ratio = design.outcome_transform, ""
    if scale == "link" or (transform and scale != "original"):
        no_ratio = 'A ratio is for the outcome itself. Ask for these with scale="original".'
    return kind(
        **averages.about("Marginal means:"),
        labels=labels or {"quantity": ["all rows"]},
        values=found.reshape(-1, found.shape[-1]),
        step=step,
        axes=(*first, *keys),
        symmetric=averages.response.affine,
        no_ratio=no_ratio,
        averages=averages,
        variable=variables[0] if variables else None,
    )


def _values(averages: Averages, name: str, smooth: bool) -> list[Label]:
    """A factor's levels or a number's few values, or else its quartiles or a ``smooth`` curve's."""
    design, sample = averages.fit.model.design, averages.sample
    values = values_of(design, sample, name)
    if variables_of(design)[name].levels or len(values) <= (2 if smooth else _FEW):
        return values
    if not smooth:
        x = sample.numbers(name).values
        return [*np.unique(np.nanquantile(x, [0.25, 0.5, 0.75], method="inverted_cdf")).tolist()]
    _, low, high = averages.extents([name])[name]
    # Half the points follow the data, so that a skewed variable's curve is smooth where it bends.
    even, levels = np.linspace(low, high, _POINTS // 2 + 1), np.linspace(0, 1, _POINTS // 2 + 2)
    return [
        *_refined(
            averages, name, np.union1d(even, np.quantile(np.array(values), levels[1:-1]))
        ).tolist()
    ]


def _refined(averages: Averages, name: str, points: np.ndarray) -> np.ndarray:
    """Add points where straight lines miss a few rows' own curves, as Douglas and Peucker do."""
    fit, sample = averages.fit, averages.sample
    fine = np.union1d(points, np.linspace(points[0], points[-1], _FINE))
    rows = np.unique(np.linspace(0, sample.rows - 1, 5).astype(np.intp))
    response = Response(fit.model, averages.response.scale, "typical")
    encoded = response.encode(sample.take(rows.repeat(len(fine))), {name: np.tile(fine, len(rows))})
    linear = LinearPredictors(fit.model, fit.answer.centre)
    curves = response(linear, encoded, slice(None)).reshape(-1, len(fine))
    curves = curves - curves[:, :1]
    curves, chosen = curves / np.ptp(curves, axis=1).max(), np.isin(fine, points)
    while True:
        lines = [np.interp(fine, fine[chosen], own[chosen]) for own in curves]
        misses, gaps = abs(curves - lines).max(axis=0), np.cumsum(chosen) - 1
        worst = np.maximum.reduceat(misses, np.flatnonzero(chosen))[gaps]
        added = (misses == worst) & (misses > _MOST_MISS)
        if not added.any() or chosen.sum() + added.sum() > _MOST_POINTS:
            return fine[chosen]
        chosen |= added
