"""Each row's log likelihood under many draws, which is what cross-validation starts from."""

from collections.abc import Callable

import numpy as np

from credo.families.kernel import Stages
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop_over
from credo.numerics.primitives import Value
from credo.numerics.simd.vectors import WIDTH, ahead, broadcast_window, load, store, window


def pointwise_pass(
    stages: Stages, data: Floats, eta: Floats, shared: Floats, picks: Integers
) -> Floats:
    """The log densities (rows, S), written over the first of the linear predictors ``eta``.

    ``data`` is (rows, columns), and ``picks`` has each row's place in ``shared`` (parameters, S)
    for each further input. S is a multiple of 16.
    """
    work = np.empty(2 * (len(eta) + picks.shape[1]) * WIDTH)
    hoisted = np.empty((stages.hoisted, eta.shape[2]))
    _pointwise_loop(stages.prepare, stages.row)(data, eta, shared, picks, hoisted, work)
    return np.asarray(eta[0])


@loop_over
def _pointwise_loop(
    prepare: Callable[..., Value], row: Callable[..., Value]
) -> Callable[..., None]:
    def pointwise_loop(
        data: Floats, eta: Floats, shared: Floats, picks: Integers, hoisted: Floats, work: Floats
    ) -> None:
        linear, rows, draws = eta.shape
        inputs = linear + picks.shape[1]
        x = window(ahead(work, 0), WIDTH, inputs)
        spare = window(ahead(work, inputs * WIDTH), WIDTH, inputs)
        for r in range(rows):
            own = broadcast_window(ahead(data, r * data.shape[1]), 1, data.shape[1])
            for lane in range(0, draws, WIDTH):
                for k in range(linear):
                    x[k] = load(eta, (k * rows + r) * draws + lane)
                for k in range(inputs - linear):
                    x[linear + k] = load(shared, picks[r, k] * draws + lane)
                kept = window(ahead(hoisted, lane), draws, len(hoisted))
                if r == 0:
                    prepare(x, kept)
                store(eta, r * draws + lane, row(own, x, kept, spare, None))

    return pointwise_loop
