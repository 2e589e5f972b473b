"""Where to begin the search for a mode, in θ."""

from functools import partial

import numpy as np

from credo.families.outcome import OutcomeSummary
from credo.numerics.arrays import Floats
from credo.regression.layout import ParameterLayout
from credo.regression.modes.level_modes import residuals
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.sufficient import SufficientStatistics
from credo.regression.passes.tiles import WEIGHT

_MOST_ROWS, _MOST_SUBSET_COLUMNS, _SUBSETS = 1000, 12, 40


def plain_start(layout: ParameterLayout, summary: OutcomeSummary) -> Floats:
    """The fit with no predictors but the intercept."""
    model, main = layout.model, layout.model.main
    intercepts, cuts = model.family.start(summary)
    theta, (location, unit) = np.zeros(model.size), main.standardisation
    if model.design.intercept is not None:
        positions = main.coefficients[:, model.design.intercept]
        theta[layout.index[positions]] = (intercepts - location) / unit
    theta[layout.index[model.cuts]] = cuts
    for parameter in model.family.parameters:
        layout.set_parameter(theta, parameter, parameter.typical)
    return theta


def squares_start(layout: ParameterLayout, squares: SufficientStatistics) -> Floats:
    """The least-squares fit, for a location-scale family."""
    return _with_noise(layout, squares.best, max(squares.noise, 1e-12))


def _with_noise(
    layout: ParameterLayout, theta: Floats, scale: float, shapes: float | None = None
) -> Floats:
    """θ with this scale, and with the family's other parameters at ``shapes`` or typical."""
    theta = theta.copy()
    for each in layout.model.family.parameters:
        layout.set_parameter(theta, each, scale if each.is_scale else shapes or each.typical)
    return theta


def resistant_starts(rows: LogLikelihood, squares: SufficientStatistics) -> list[Floats]:
    """Starts for a heavy-tailed fit that outliers, in y or in the predictors, do not drag.

    They are least trimmed squares of the dense columns: from least squares, from the rows that
    are typical in every column, and from random sets of as many rows as there are columns.
    """
    size, start, noise = (
        len(rows.layout.model.design.dense),
        squares.best,
        max(squares.noise, 1e-12),
    )
    light = _with_noise(rows.layout, start, noise, 100.0)
    share = min(1.0, _MOST_ROWS / rows.totals.rows)
    table = rows.chunks.reduce(
        partial(_even_rows, share, start), lambda a, b: np.concatenate([a, b])
    )
    y, weights, x = table[:, 0], table[:, 1], table[:, 2:]
    if not 0 < 2 * size < len(y):
        return [light]

    distances = abs(x - np.median(x, axis=0))
    typical = (distances <= 4 * np.quantile(distances, 0.6, axis=0)) | (
        np.median(distances, 0) == 0
    )
    chosen = np.array([np.ones(len(y)), typical.all(axis=1)])
    if size <= _MOST_SUBSET_COLUMNS:
        picks = np.random.default_rng(0).integers(len(y), size=(_SUBSETS, size))
        chosen = np.concatenate([chosen, np.zeros((_SUBSETS, len(y)))])
        np.put_along_axis(chosen[2:], picks, 1.0, axis=1)
    for _ in range(3):
        weighted = x.T * (chosen * weights)[:, None]
        ridge = 1e-8 * weights.mean() * np.eye(size)
        fits = np.linalg.solve(weighted @ x + ridge, weighted @ y[:, None])[..., 0]
        misses = abs(y - fits @ x.T)
        middle = np.partition(misses, (len(y) + size) // 2, axis=1)[:, (len(y) + size) // 2]
        chosen = (misses <= middle[:, None]).astype(np.float64)

    starts = [light]
    for best in dict.fromkeys([int(middle.argmin()), 1]):
        starts.append(_with_noise(rows.layout, start, max(middle[best], 1e-6 * noise), 2.0))
        starts[-1][:size] = fits[best]
    return starts


def _even_rows(share: float, theta: Floats, rows: PackedRows) -> Floats:
    """An even spread of rows: y less its offset and factors, the weight, then the dense columns."""
    count = int(np.ceil(share * rows.count))
    picks = np.linspace(0, rows.count - 1, count).round().astype(np.intp)
    table, y = rows.read(picks), residuals(rows, theta, picks, dense=False)
    return np.column_stack([y, table[:, WEIGHT], table[:, rows.main_columns]])
