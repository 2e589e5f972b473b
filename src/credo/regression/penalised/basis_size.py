"""Whether a smooth's basis limits the fit, by its degrees of freedom and by a score test."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from credo.formula.encode.smooths import CELLS
from credo.numerics.arrays import Floats
from credo.numerics.simd.vectors import WIDTH
from credo.numerics.threads import parallel_map, ranges
from credo.regression.context import FitContext
from credo.regression.model import Model
from credo.regression.passes.pointwise import RowDensities
from credo.regression.prediction.linear import GivenPredictors, LinearPredictors
from credo.regression.problem import Chunk, Problem, encoded_rows
from credo.regression.random_effects.search import NestedMode

MOST_SIZE = 320
"""The largest k that a smooth grows to."""

_MOST_COLUMNS = 1000  # In all the levels of one smooth.
_FULL = 0.65  # With more of its k in use, the first effect left out would keep a fifth of its size.
_WORTH = 1.25  # The least growth that repays another fit.
_CLEAR = 4.0  # A score test's statistic, in sds.


def with_larger_bases(
    problem: Problem, context: FitContext, found: NestedMode
) -> tuple[Problem | None, list[str]]:
    """The problem with more room for the smooths that need it, and notes on those denied it."""
    model, sizes, limited = problem.model, dict[int, int](), []
    if problem.tables is None or not model.smooths or not np.isfinite(found.at.value):
        return None, []
    centred = found.centred(context)
    if model.scale is not None and centred[model.scale] < 1e-4 * model.unit and not model.known:
        return None, []  # With no noise, any misfit shows, however slight.
    wanted = _wanted_sizes(problem, centred, found.freedoms)
    for penalty, size in zip(model.smooths, wanted, strict=True):
        smooth = penalty.smooth
        curves = sum(other.smooth.term == smooth.term for other in model.smooths)
        larger = 0 if smooth.fixed else min(size, MOST_SIZE, _MOST_COLUMNS // curves)
        if larger > _WORTH * smooth.basis.size:
            sizes[smooth.term] = max(larger, sizes.get(smooth.term, 0))
        elif size:
            limited.append(f"{penalty.prefix}{penalty.label} (k={smooth.basis.size})")
    grown = replace(model, design=model.design.resized(sizes))
    if sizes and grown.size > model.size:
        return replace(problem, model=grown, chunks=encoded_rows(grown, problem.tables)), []
    note = f"The basis may limit the fit of {', '.join(limited)}. Try a larger k."
    return None, [note] * bool(limited)


def _wanted_sizes(problem: Problem, centred: Floats, freedoms: Floats) -> list[int]:
    """A larger k for each smooth that would gain by one, or else 0."""
    model, wanted = problem.model, []
    sums = reduce(np.ndarray.__iadd__, problem.chunks.each(partial(_cell_scores, model, centred)))
    for penalty, freedom, own in zip(model.smooths, freedoms, sums, strict=False):
        basis = penalty.smooth.basis
        assert basis.counts is not None
        places = np.count_nonzero(basis.counts)
        size = _finer_pattern(own.reshape(2, *basis.box.shape), basis.size)
        if freedom > _FULL * basis.size:
            size = max(size, min(2 * basis.size, int(places)))
        wanted.append(size if places > basis.size else 0)
    return wanted


def _finer_pattern(sums: Floats, size: int) -> int:
    """The number of bins in which the scores agree most clearly, if they do, and else 0.

    ``sums`` are those of the scores and of their squares in each cell. Under a fit that misses
    nothing, the products of two rows' scores in one bin have mean 0.
    """
    clearest, found = _CLEAR, 0
    while (bins := sums[0].size) >= size:
        scores, squares = sums
        statistic = (scores**2 - squares).sum() / np.sqrt(2 * (squares**2).sum())
        if statistic > clearest and bins <= 4 * MOST_SIZE:
            clearest, found = statistic, max(bins // 2, 2 * size)
        for axis in range(1, sums.ndim):
            sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], 2), axis)
    return found


def _cell_scores(model: Model, centred: Floats, chunk: Chunk) -> Floats:
    """For each smooth, the sums of its rows' scores and of their squares, as (2, cells)."""
    (encoded, outcome), sums = chunk, []
    densities, linear = RowDensities(model, *chunk), LinearPredictors(model, centred[:, None])
    draws = linear.draws.repeat(WIDTH, axis=1)
    weights = 1.0 if outcome.weights is None else outcome.weights
    each = [(p, matrix) for p, matrix in model.matrices(encoded) for _ in p.prefixes]

    def differences(place: int, step: float, piece: tuple[int, int]) -> Floats:
        eta = linear(encoded, slice(*piece)).repeat(WIDTH, axis=-1)
        eta[place, :, 0] += step
        logs = densities(GivenPredictors(model, draws, eta=eta), slice(*piece))
        return np.asarray(logs[:, 1] - logs[:, 0])

    for place, (predictor, matrix) in enumerate(each):
        work = partial(differences, place, 1e-7 * predictor.unit)
        pieces = ranges(encoded.rows * bool(matrix.places), 4096)
        scores = np.concatenate([[], *parallel_map(work, pieces)])
        for cells, share in matrix.places:
            own = weights * scores * (1.0 if share is None else share)
            sums.append([np.bincount(cells(), x, CELLS) for x in (own, own * scores)])
    return np.array(sums)
