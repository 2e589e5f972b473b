"""Each row's log likelihood under many draws, which is what cross-validation starts from."""

from collections.abc import Callable

import numpy as np

from credo.families.base import ENDLESS
from credo.families.outcome import Outcome
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import loop_over
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value
from credo.numerics.simd.vectors import WIDTH, ahead, broadcast_window, load, store, window
from credo.regression.model import Model
from credo.regression.passes.shared_term import shared_picks
from credo.regression.prediction.linear import LinearPredictors


class RowDensities:
    """The log density of each of a chunk's rows, with all its constants and without its weight."""

    def __init__(self, model: Model, encoded: Encoded, outcome: Outcome) -> None:
        self._encoded, data = encoded, model.family.data(outcome)
        derived = (
            evaluate(each.function, *(data[name] for name in each.names))
            for each in model.kernel.pointwise.derived
        )
        self._data = np.column_stack(
            np.broadcast_arrays(*(data[name] for name in model.kernel.data), *derived)
        )
        self._picks = shared_picks(model, self._data[:, 0])

    def __call__(self, linear: LinearPredictors, rows: slice) -> Floats:
        """As (rows, S), where S is a multiple of 16."""
        model, eta = linear.model, np.ascontiguousarray(linear(self._encoded, rows))
        shared = np.nan_to_num(
            linear.draws[model.shared], nan=np.nan, posinf=ENDLESS, neginf=-ENDLESS
        )
        stages, picks = model.kernel.pointwise, self._picks[rows]
        work = np.empty(2 * (len(eta) + picks.shape[1]) * WIDTH)
        hoisted = np.empty((stages.hoisted, eta.shape[2]))
        _pointwise_loop(stages.prepare, stages.row)(
            self._data[rows], eta, shared, picks, hoisted, work
        )
        return np.asarray(eta[0])


@loop_over
def _pointwise_loop(
    prepare: Callable[..., Value], row: Callable[..., Value]
) -> Callable[..., None]:
    def pointwise_loop(
        data: Floats, eta: Floats, shared: Floats, picks: Integers, hoisted: Floats, work: Floats
    ) -> None:
        """Write the densities over the first linear predictor."""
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
