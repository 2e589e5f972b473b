"""How much each row counts in a Student-t fit."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.cases import Cases
from credo.analysis.draws import centre, in_blocks, require_noise, thinned
from credo.data.table import Table
from credo.errors import ParameterError
from credo.families.base import ENDLESS
from credo.families.student import Student, row_weight
from credo.files import PathLike
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.regression.linear import Linear

if TYPE_CHECKING:
    from credo.regression.fit import Regression

_BUDGET, _LEAST_DRAWS = 2**26, 128  # The budget is in rows times draws.


def row_weights(fit: "Regression", data: Any, keep: bool, to: PathLike | None) -> Any:
    if not isinstance(fit.model.likelihood, Student):
        raise ParameterError(
            f"Every row counts alike in the {fit.family} family. Row weights come from "
            'family="student". To find odd rows here, use check() or loo().'
        )
    require_noise(fit, "A row's weight")
    most = max(_BUDGET / fit.model.design.rows_used, _LEAST_DRAWS)
    draws = thinned(fit, most) if fit.answer.estimate is None else centre(fit)
    work, rows = partial(_frame, Linear(fit.model, draws), keep), fit.rows(data)
    rows = rows if keep else rows.only(fit.model.design.columns)
    return rows.answer(work) if to is None else rows.write(work, to)


def _frame(linear: Linear, keep: bool, table: Table) -> Any:
    cases, (sigma, df) = Cases.of(linear.model, table), linear.shared
    y, errors = cases.observed.y, cases.errors

    def block(rows: slice) -> Floats:
        residuals = y[rows, None] - linear(cases.encoded, rows)[0]
        weights = evaluate(
            row_weight, residuals / (sigma * errors[rows, None]), df.clip(0, ENDLESS)
        )
        return np.array([weights.mean(axis=1), residuals.mean(axis=1)])

    found = cases.to_given(np.hstack([np.empty((2, 0)), *in_blocks(block, cases.rows, len(sigma))]))
    columns = dict(zip(("weight", "residual"), found, strict=True))
    while keep and any(map(table.find, columns)):
        columns = {f"fitted {name}": values for name, values in columns.items()}
    return table.answer(columns, keep=keep)
