"""Estimability: what the data cannot tell changes along a null vector of the design."""

from functools import partial

import numpy as np

from credo.analysis.draws import in_blocks
from credo.analysis.pointwise import ObservedRows
from credo.analysis.training import training_cases
from credo.errors import CredoError
from credo.numerics.arrays import Floats
from credo.regression.context import COLLINEAR
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.response import Response

_UNCHECKED = (
    "The model has collinear columns, so the priors alone may decide some of these figures. To "
    "find which, use the rows that it was fitted to."
)


def twin_points(fit: FittedRegression, data: object) -> tuple[Floats, tuple[str, ...]]:
    """The fit's centre, and a point that predicts the fitted rows alike, as (parameters, 2).

    They differ only if columns are collinear. A remark says if the rows are not there to tell.
    """
    points, count = np.repeat(fit.answer.centre, 2, axis=1), fit.model.coefficient_count
    if not any(note.endswith(COLLINEAR) for note in fit.notes):
        return points, ()
    try:
        cases = training_cases(fit, data if fit._tables is None else None)
    except CredoError:
        return points, (_UNCHECKED,)
    sds = fit.answer.centred[:count].std(axis=(1, 2))  # A fixed coefficient cannot move.
    products = np.asarray(sum(cases.each(partial(_products, np.diag(1.0 * (sds > 0))))))
    scales = np.where(products.diagonal() > 0, products.diagonal() ** -0.5, sds)
    values, vectors = np.linalg.eigh(products * scales * scales[:, None])
    null = vectors[:, values < 1e-11] * scales[:, None]
    move = null @ np.random.default_rng(0).standard_normal(null.shape[1])
    if move.any():
        points[:count, 1] += move / abs(move[sds > 0] / sds[sds > 0]).max()
    return points, ()


def _products(basis: Floats, cases: ObservedRows) -> Floats:
    """XᵀX for the columns of all the coefficients."""
    linear = LinearPredictors(cases.model, basis)
    encoded = Response(cases.model).regrouped(cases.encoded, lambda *_: None, lambda _: False)

    def block(rows: slice) -> Floats:
        x = linear(encoded, rows, offset=False).reshape(-1, len(basis))
        return x.T @ x

    return sum(in_blocks(block, cases.rows, len(basis)), start=np.zeros_like(basis))
