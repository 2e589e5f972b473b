"""The terms of the log likelihood with no linear predictor in them, summed by distinct outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop_over
from credo.numerics.optimize.objective import Expansion
from credo.numerics.primitives import Value
from credo.numerics.simd.products import add_scaled
from credo.numerics.simd.vectors import WIDTH, ahead, broadcast_window, load, window
from credo.regression.layout import ParameterLayout
from credo.regression.model import Model


def shared_picks(model: Model, y: Floats) -> Integers:
    """Each row's place among the shared parameters, for each input after the linear predictors.

    A row that lacks a cut point takes the first, which its density does not use.
    """
    count, cuts = len(model.kernel.shared), model.family.picks(y)
    picks = np.empty((len(y), count + len(cuts)), np.int64)
    for k in range(picks.shape[1]):
        picks[:, k] = k if k < count else count + cuts[k - count].clip(0)
    return picks


@dataclass(frozen=True, eq=False)
class SharedTerm:
    """``values`` of the outcome have these ``weights``."""

    layout: ParameterLayout
    values: Floats
    weights: Floats

    @cached_property
    def _where(self) -> slice:
        model = self.layout.model
        first = int(self.layout.index[model.shared[0]])
        return slice(first, first + len(model.shared))

    @cached_property
    def _rows(self) -> tuple[Floats, Integers]:
        model = self.layout.model
        data = np.ones((len(self.values), len(model.kernel.data)))
        constants = [*model.family.constants().values()]
        data[:, 0], data[:, data.shape[1] - len(constants) :] = self.values, constants
        return data, shared_picks(model, self.values)

    def _sums(self, shared: Floats, curvature: Floats) -> Floats:
        """The gradient over the value. The first point's ``curvature`` is added, given room."""
        out, (data, picks) = np.zeros((len(shared) + 1, shared.shape[1])), self._rows
        work = np.empty(picks.shape[1] * (picks.shape[1] + 2) * WIDTH)
        loop = _shared_loop(self.layout.model.kernel.shared_term)
        loop(data, picks, self.weights, shared, work, out, curvature)
        return out

    def at(self, theta: Floats) -> Floats | float:
        if not self.layout.model.kernel.shared_term:
            return 0.0
        return np.asarray(self._sums(theta[self._where], _NO_ROOM)[-1])

    def add_to_gradient(self, theta: Floats, value: Floats, gradient: Floats) -> None:
        if self.layout.model.kernel.shared_term:
            sums = self._sums(theta[self._where], _NO_ROOM)
            value += sums[-1]
            gradient[self._where] += sums[:-1]

    def added(self, theta: Floats, expansion: Expansion) -> Expansion:
        if not self.layout.model.kernel.shared_term:
            return expansion
        (value, gradient, curvature), own = expansion, self._where
        gradient, head = gradient.copy(), curvature.head.copy()
        square = np.zeros((own.stop - own.start,) * 2)
        sums = self._sums(np.repeat(theta[own, None], WIDTH, axis=1), square)[:, 0]
        gradient[own] += sums[:-1]
        head[own, own] += square
        return Expansion(value + sums[-1], gradient, replace(curvature, head=head))


_NO_ROOM = np.empty((0, 0))


@loop_over
def _shared_loop(term: Callable[..., Value]) -> Callable[..., None]:
    def shared_loop(
        data: Floats,
        picks: Integers,
        weights: Floats,
        shared: Floats,
        work: Floats,
        out: Floats,
        curvature: Floats,
    ) -> None:
        (count, points), inputs = shared.shape, picks.shape[1]
        x = window(ahead(work, 0), WIDTH, inputs)
        gradient = window(ahead(work, inputs * WIDTH), WIDTH, inputs)
        second_order = ahead(work, 2 * inputs * WIDTH)
        for lane in range(0, points, WIDTH):
            for i in range(len(data)):
                for k in range(inputs):
                    x[k] = load(shared, picks[i, k] * points + lane)
                own = broadcast_window(ahead(data, i * data.shape[1]), 1, data.shape[1])
                value = term(own, x, gradient, window(second_order, WIDTH, 0))
                add_scaled(out, count * points + lane, value, weights[i])
                for k in range(inputs):
                    add_scaled(out, picks[i, k] * points + lane, gradient[k], weights[i])
                    for m in range(inputs if len(curvature) else 0):
                        entry = second_order[(max(k, m) * inputs + min(k, m)) * WIDTH]
                        curvature[picks[i, k], picks[i, m]] += entry * weights[i]

    return shared_loop
