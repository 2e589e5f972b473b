"""Stateful transforms, which learn from the data: ``scale``, ``poly`` and ``spline``."""

from typing import NamedTuple, TypeAlias

import numpy as np

from credo.errors import DataError, quoted
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.learn.knots import learn_knots, too_few_values
from credo.formula.learn.passes import Learner, PassRequest
from credo.formula.parse.arithmetic import basis_size
from credo.formula.parse.syntax import Expression
from credo.numerics.arrays import Floats
from credo.numerics.threads import ranges
from credo.statistics.moments import Moments

_BLOCK = 8192


class Scale(NamedTuple):
    """(x − mean) / sd, with R's sd, which divides by n − 1."""

    mean: float
    sd: float

    def apply(self, x: Floats) -> Floats:
        return (x - self.mean) / self.sd

    def moments(self, x: Moments) -> Moments:
        """The moments of scale(x), which follow from those of x without a pass."""
        low, high = self.apply(np.array([x.low, x.high])).tolist()
        return Moments(x.weight, x.distance(self.mean) / self.sd, 0.0, x.sd / self.sd, low, high)


class Polynomial(NamedTuple):
    """R's orthonormal polynomials, by their recurrence in z = (x − mean) / sd.

    p₀ = ``steps[0]``, and steps[j + 1] pⱼ₊₁ = (z − centres[j]) pⱼ − steps[j] pⱼ₋₁.
    """

    mean: float
    sd: float
    centres: Floats
    steps: Floats

    def apply(self, x: Floats) -> Floats:
        z = (x - self.mean) / self.sd
        columns = np.empty((len(self.centres), len(x)))
        before, last = 0.0, self.steps[0]
        for j, centre in enumerate(self.centres):
            columns[j] = ((z - centre) * last - self.steps[j] * before) / self.steps[j + 1]
            before, last = last, columns[j]
        return columns


class Spline(NamedTuple):
    """Natural cubic splines. Column j is 0 at knots up to j, and 1 at the later ones.

    So a coefficient is the rise from one knot to the next, whichever way the axis runs.
    """

    knots: Floats

    def apply(self, x: Floats) -> Floats:
        widths = np.diff(self.knots)
        coefficients = _cubics(widths / widths.max())
        columns = np.empty((len(widths), len(x)))
        for start, stop in ranges(len(x), _BLOCK):
            piece = np.searchsorted(self.knots, x[start:stop], "right")
            left = np.maximum(piece - 1, 0)
            t = (x[start:stop] - self.knots[left]) / widths[np.minimum(left, len(widths) - 1)]
            value = coefficients[3].take(piece, axis=1)
            for power in (2, 1, 0):
                value *= t
                value += coefficients[power].take(piece, axis=1)
            columns[:, start:stop] = value
        return columns


Transform: TypeAlias = Scale | Polynomial | Spline


def _cubics(widths: Floats) -> Floats:
    """Coefficients (power, column, piece) in t, which runs from 0 to 1 across an interval.

    The first and last pieces are the straight lines beyond the knots.
    """
    count = len(widths)
    heights, rises = np.tri(count + 1, count, -1), np.eye(count)
    inside = widths[1:-1]
    curvatures = np.zeros((count + 1, count))
    if count > 1:
        system = np.diag(2 * (widths[:-1] + widths[1:])) + np.diag(inside, 1) + np.diag(inside, -1)
        curvatures[1:-1] = np.linalg.solve(system, np.diff(rises / widths[:, None], axis=0))
    left, right = curvatures[:-1] * widths[:, None] ** 2, curvatures[1:] * widths[:, None] ** 2
    pieces = np.zeros((4, count + 2, count))
    pieces[:, 1:-1] = heights[:-1], rises - 2 * left - right, 3 * left, right - left
    pieces[1, 0] = pieces[1, 1]
    pieces[:2, -1] = heights[-1], rises[-1] + left[-1] + 2 * right[-1]
    return np.ascontiguousarray(pieces.swapaxes(1, 2))


def learn_transform(call: Expression, argument: Moments) -> Learner[Transform]:
    """Learn one call, given the moments of its argument."""
    weight, mean, sd = float(argument.weight), float(argument.mean), float(argument.sd)
    if sd == 0:
        raise DataError(
            f"{quoted([call.parts[0].text])} has only one value, so {quoted([call.text])} does "
            "not exist. Remove it from the formula."
        )
    if call.word == "scale":
        # Weights that sum to about 1 or less are shares, and count no sample to correct for.
        return Scale(mean, sd * (weight / (weight - 1)) ** 0.5 if weight > 1.5 else sd)
    if call.word == "poly":
        return (yield from _learn_polynomial(call, mean, sd))
    return Spline((yield from learn_knots(call, basis_size(call))))


def _learn_polynomial(call: Expression, mean: float, sd: float) -> Learner[Polynomial]:
    """Read the recurrence off the QR factor of the powers, as Golub and Welsch do."""
    degree = basis_size(call)

    def merge(*factors: Floats) -> Floats:
        return np.asarray(np.linalg.qr(np.vstack(factors), mode="r"))

    def summarise(rows: ModelFrame) -> Floats:
        z = (rows.values(call.parts[0]) - mean) / sd
        factor = np.zeros((degree + 1, degree + 1))
        for start, stop in ranges(len(z), _BLOCK):
            powers = np.vander(z[start:stop], degree + 1, increasing=True)
            if rows.weights is not None:
                powers *= np.sqrt(rows.weights[start:stop, None])
            factor = merge(factor, powers)
        return factor

    factor = yield PassRequest(summarise, merge)
    diagonal = np.abs(np.diag(factor))
    if not (diagonal > 1e-11 * np.linalg.norm(factor, axis=0)).all():
        raise too_few_values(call, degree)
    centres = np.diff(np.diag(factor, 1) / np.diag(factor)[:-1], prepend=0)
    return Polynomial(mean, sd, centres, diagonal / np.append(diagonal[0] ** 2, diagonal[:-1]))
