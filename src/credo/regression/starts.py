"""Where to begin the search for a mode, in θ."""

import numpy as np

from credo.families.survey import Survey
from credo.numerics.arrays import Floats
from credo.regression.arrangement import Arrangement
from credo.regression.row_sum import LogLikelihood
from credo.regression.rows import Rows
from credo.regression.squares import SufficientStatistics
from credo.regression.tiles import DENSE, OFFSET, WEIGHT, Y

_MOST_ROWS, _MOST_SUBSET_COLUMNS, _SUBSETS = 1000, 12, 40


def plain_start(arrangement: Arrangement, survey: Survey) -> Floats:
    """The fit with no predictors but the intercept."""
    model, (location, unit) = arrangement.model, arrangement.outcome
    intercepts, shared = model.likelihood.start(survey)
    theta = np.zeros(model.size)
    if model.design.intercept is not None:
        positions = model.coefficients[:, model.design.intercept]
        theta[arrangement.index[positions]] = (intercepts - location) / unit
    theta[arrangement.index[model.shared]] = shared
    return theta


def squares_start(
    arrangement: Arrangement, survey: Survey, squares: SufficientStatistics
) -> Floats:
    """The least-squares fit, for an outcome that is measured."""
    theta, shared = squares.best.copy(), arrangement.index[arrangement.model.shared]
    theta[shared] = plain_start(arrangement, survey)[shared]
    theta[shared[0]] = max(squares.noise, 1e-12)
    return theta


def resistant_starts(rows: LogLikelihood, start: Floats) -> list[Floats]:
    """Starts for a heavy-tailed fit that outliers, in y or in the predictors, do not drag.

    They are least trimmed squares of the dense columns: from least squares, from the rows that
    are typical in every column, and from random sets of as many rows as there are columns.
    """
    size, model = len(rows.arrangement.dense), rows.arrangement.model
    shared = rows.arrangement.index[model.shared]
    light = start.copy()
    light[shared[1:]] = 100.0
    share = min(1.0, _MOST_ROWS / rows.totals.rows)
    table = rows.chunks.reduce(_Spread(share, start), lambda a, b: np.concatenate([a, b]))
    y, weights, x = table[:, Y], table[:, WEIGHT], table[:, DENSE:]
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
        starts.append(theta := start.copy())
        theta[:size] = fits[best]
        theta[shared] = max(middle[best], 1e-6 * start[shared[0]]), 2.0
    return starts


class _Spread:
    """Reads an even spread of a chunk's rows, with the offset and factors taken off y."""

    def __init__(self, share: float, theta: Floats) -> None:
        self._share, self._theta = share, theta

    def __call__(self, rows: Rows) -> Floats:
        count = int(np.ceil(self._share * rows.count))
        picks = np.linspace(0, rows.count - 1, count).round().astype(np.intp)
        table = rows.read(picks)
        table[:, Y] -= table[:, OFFSET]
        for slot in rows.slots:
            if slot.input == 0 and slot.codes is not None:
                codes = slot.codes[picks]
                effects = self._theta[slot.start + codes * slot.stride]
                table[:, Y] -= np.where(codes < 0, 0.0, effects * slot.values.read(picks, count))
        return table
