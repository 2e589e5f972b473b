"""Find design columns that are collinear, or so nearly that their products lose accuracy."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.threads import ranges
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.tiles import WEIGHT

_MOST_INFLATION = 1e5  # Of a variance by collinearity, which is also what products lose.
_RANK_TOLERANCE = 1e-12


class Collinearity(NamedTuple):
    """The design ``columns`` in an exact relation, or else the rows on a sounder basis."""

    columns: list[int]
    rows: LogLikelihood


def examine(rows: LogLikelihood) -> Collinearity:
    """Most designs pass on the products of a sample of rows. The others are factorised in full."""
    trials = (rows,) if rows.layout.model.has_sufficient_statistics else (rows.sample, rows)
    if any(map(_well_conditioned, trials)):
        return Collinearity([], rows)
    layout = rows.layout
    plain = np.flatnonzero(~layout.model.is_random[layout.model.design.dense])
    triangle, offsets = rows.chunks.reduce(partial(_triangle, plain), _merge_triangles)
    # A column far from 0 was rounded more coarsely than its spread suggests.
    if related := _related(triangle, _RANK_TOLERANCE * max(1.0, 1e-3 * offsets)):
        return Collinearity(layout.model.design.dense[plain[related]].tolist(), rows)
    if layout.model.penalties:  # Their priors are on the columns as they stand.
        return Collinearity([], rows)
    combinations = np.linalg.inv(triangle) * np.hypot.reduce(triangle[:, :1].ravel(), initial=0.0)
    recombined = LogLikelihood(
        replace(layout, recombination=combinations),
        rows.chunks.map(partial(PackedRows.recombined, combinations=combinations)),
        rows.totals,
    )
    if not (layout.model.design.slot_ranges or layout.model.design.parts):
        return Collinearity([], recombined)
    null = _null_directions(_design_products(recombined))
    null[: len(combinations)] = combinations @ null[: len(combinations)]
    involved = (abs(null) > 1e-6 * abs(null).max(axis=0, initial=0.0)).any(axis=1)
    columns = sorted(layout.order[involved].tolist())
    return Collinearity(columns, rows if columns else recombined)


def _design_products(rows: LogLikelihood) -> Curvature:
    """The products of each design's columns, with every other parameter set apart."""
    other = np.ones(rows.layout.model.size, dtype=bool)
    for predictor in rows.layout.model.predictors:
        other[rows.layout.index[predictor.coefficients[0]]] = False
    other |= rows.layout.is_random
    products, head = rows.gram.curvature, rows.layout.head
    if rows.layout.model.scaled:
        own = ~other[:head]
        products = Curvature(
            products.head * own * own[:, None], 0 * products.cross, products.blocks
        )
    return products.plus_diagonal(other.astype(np.float64))


def _well_conditioned(rows: LogLikelihood) -> bool:
    products = _design_products(rows)
    factor = products.factor()
    if factor is None:
        return False
    inflation = np.vecdot(factor.head.T, factor.head.T) * products.head.diagonal()
    return bool(inflation.max(initial=0.0) < _MOST_INFLATION)


def _triangle(which: Integers, rows: PackedRows) -> tuple[Floats, float]:
    """R of the QR factorisation of some dense columns, and their largest offset, in sds."""
    which = which + rows.main_columns.start
    size = len(columns := [rows.columns[j] for j in which])
    found = (
        np.zeros((size, size)),
        max((abs(c.shift * c.scale) for c in columns), default=0.0),
    )
    for piece in ranges(rows.count, 4096):
        block = rows.read(slice(*piece))
        found = _merge_triangles(found, (block[:, which] * np.sqrt(block[:, [WEIGHT]]), 0.0))
    return found


def _merge_triangles(a: tuple[Floats, float], b: tuple[Floats, float]) -> tuple[Floats, float]:
    return np.asarray(np.linalg.qr(np.concatenate([a[0], b[0]]), mode="r")), max(a[1], b[1])


def _related(triangle: Floats, tolerance: float) -> list[int]:
    """The columns that are combinations of earlier ones, and those earlier ones."""
    basis, kept, dependent = np.empty((len(triangle), 0)), [], []
    for j, column in enumerate(triangle.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if np.linalg.norm(rest) <= tolerance * np.linalg.norm(column):
            dependent.append(j)
        else:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(j)
    if not dependent:
        return []
    shares = abs(np.linalg.lstsq(triangle[:, kept], triangle[:, dependent])[0])
    return sorted(dependent + np.array(kept, dtype=int)[(shares > 1e-6).any(axis=1)].tolist())


def _null_directions(products: Curvature) -> Floats:
    """Columns that between them touch every coefficient which the data cannot determine."""
    diagonal, head = products.diagonal(), len(products.head)
    empty = diagonal == 0
    diagonal = np.where(empty, 1.0, diagonal)
    scaled = products.cross / diagonal[head:, None]
    rest = products.head + np.diag(empty[:head]) - products.cross.T @ scaled
    scales = diagonal[:head] ** -0.5
    values, vectors = np.linalg.eigh(rest * scales * scales[:, None])
    null = vectors[:, values < 1e-11] * scales[:, None]
    return np.column_stack([np.concatenate([null, -scaled @ null]), empty])
