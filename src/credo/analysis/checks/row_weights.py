"""How much each row counts in a Student-t fit."""

from functools import partial
from typing import Any

import numpy as np

from credo.analysis.draws import in_blocks, require_noise, thinned
from credo.analysis.pointwise import ObservedRows
from credo.data.table import Table
from credo.errors import ParameterError
from credo.files import PathLike
from credo.numerics.arrays import Floats
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors

_BUDGET, _LEAST_DRAWS = 2**26, 128  # The budget is in rows times draws.


def row_weights(fit: FittedRegression, data: object, keep: bool, to: PathLike | None) -> Any:
    if fit.model.family.row_weight is None:
        raise ParameterError(
            f"Every row counts alike in the {fit.family} family. Row weights come from "
            'family="student". To find odd rows here, use check() or loo().'
        )
    require_noise(fit, "A row's weight")
    most = max(_BUDGET / fit.model.design.rows_used, _LEAST_DRAWS)
    draws = thinned(fit, most) if fit.answer.estimate is None else fit.answer.centre
    work, rows = partial(_frame, LinearPredictors(fit.model, draws), keep), fit.rows(data)
    rows = rows if keep else rows.only(fit.model.design.columns)
    return rows.answer(work) if to is None else rows.write(work, to)


def _frame(linear: LinearPredictors, keep: bool, table: Table) -> Any:
    cases, weight = ObservedRows.of(linear.model, table), linear.model.family.row_weight
    assert weight is not None

    def block(rows: slice) -> Floats:
        y, inputs = cases.y[rows, None], linear.inputs(cases.encoded, rows)
        weights = weight(y, inputs, cases.known(rows))
        return np.array([weights.mean(axis=1), (y - inputs[0]).mean(axis=1)])

    blocks = in_blocks(block, cases.rows, linear.draws.shape[1])
    found = cases.to_given(np.hstack([np.empty((2, 0)), *blocks]))
    columns = dict(zip(("weight", "residual"), found, strict=True))
    while keep and any(map(table.find, columns)):
        columns = {f"fitted {name}": values for name, values in columns.items()}
    return table.answer(columns, keep=keep)
