"""The modes that heavy tails give a level or a group, by a scan of each one's own location.

Where many of a level's rows are outliers on one side, they could as well be its centre, and the
others its outliers. The scan holds all else still, so its peaks are only starts for a search.
"""

import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.subsets import taken
from credo.regression.passes.tiles import DATA, WEIGHT

Found = TypeVar("Found")

MOST_MODES = 32
_FAR, _MANY = 3.0, 0.25  # An outlier's residual, in robust sds, and their share of a level.
_HOPELESS, _NEGLIGIBLE, _DEEP = -20.0, math.log(1e-3), math.log(0.01)
_MOST_CLIMBS, _GRID = 6, np.linspace(0, 1, 32)


class _Level(NamedTuple):
    """``rows``, whose location rises by 1 if θ[``positions``] rises by ``steps``.

    A group also has the ``peers`` in θ whose spread is its prior.
    """

    rows: Integers
    positions: Integers
    steps: Floats
    peers: Integers | None = None


class Move(NamedTuple):
    """A change in θ to another peak of one level, and the rise in log density that it gives."""

    rise: float
    positions: Integers
    change: Floats

    def of(self, theta: Floats) -> Floats:
        moved = theta.copy()
        moved[self.positions] += self.change
        return moved


class Summit(NamedTuple, Generic[Found]):
    """What a search ``found``, with its θ and the log height or mass by which it is ranked."""

    found: Found
    theta: Floats
    height: float


def level_modes(
    rows: LogLikelihood, first: Summit[Found], climb: Callable[[Floats], Summit[Found] | None]
) -> tuple[list[Summit[Found]], list[Move]]:
    """The best summit and others near it in height, and the moves from the best to its rivals."""
    best = first
    for _ in range(4):
        moves = sorted(_moves(rows, best.theta), key=lambda move: -move[0].rise)
        rising = {move.positions.tobytes(): move for move, _ in reversed(moves) if move.rise > 0}
        tries = [climb(_moved(best.theta, [*rising.values()]))] if rising else []
        others: list[Summit[Found]] = []
        rivals: list[Move] = []
        for count, move in enumerate(move for move, deep in moves if deep):
            if count < _MOST_CLIMBS:  # Sigma and the tails adapt, which the scan cannot see.
                tries.append(there := climb(move.of(best.theta)))
                made = ((there or best).theta - best.theta)[move.positions] @ move.change
                if not there or made < move.change @ move.change / 2:
                    continue
                others.append(there)
                move = move._replace(rise=there.height - best.height)
            if move.rise > _NEGLIGIBLE:
                rivals.append(move)
        top = max(filter(None, tries), key=lambda summit: summit.height, default=best)
        if top.height < best.height + 0.01:
            break
        best = top
    return [best, *others], rivals


def combinations(theta: Floats, rivals: list[Move]) -> list[Floats]:
    """A start for each choice of a peak for each level, if they are few enough to cover."""
    choices: dict[bytes, list[list[Move]]] = {}
    for move in rivals:
        choices.setdefault(move.positions.tobytes(), [[]]).append([move])
    if len(choices) < 2 or math.prod(map(len, choices.values())) > MOST_MODES:
        return []
    return [_moved(theta, sum(choice, [])) for choice in product(*choices.values())]  # noqa: RUF017


def _moved(theta: Floats, moves: list[Move]) -> Floats:
    for move in moves:
        theta = move.of(theta)
    return theta


def residuals(rows: PackedRows, theta: Floats, picks: Integers | slice, dense: bool) -> Floats:
    """y less its offset, factors and random effects, and less the ``dense`` columns' part too."""
    main = rows.main_columns
    left = np.array(rows.columns[DATA].read(picks) - rows.columns[main.start - 1].read(picks))
    for column, coefficient in zip(rows.columns[main] * dense, theta, strict=False):
        left -= coefficient * column.read(picks)
    for slot in rows.slots:
        if slot.input == 0 and slot.codes is not None:
            codes = slot.codes[picks]
            effects = theta[slot.start + codes * slot.stride]
            left -= np.where(codes < 0, 0.0, effects * slot.values.read(picks))
    return left


def _moves(whole: LogLikelihood, theta: Floats) -> Iterator[tuple[Move, bool]]:
    """Each other peak of each level, and whether a deep valley lies before it."""
    design = whole.layout.model.design
    if not (design.groups or design.gap.any()):
        return
    rows = whole.drawn
    left = residuals(rows, theta, slice(None), dense=True)
    noise = 1.5 * float(np.median(abs(left)))
    weights = np.broadcast_to(rows.columns[WEIGHT].read(), rows.count)
    sides = [weights, weights * (left > _FAR * noise), weights * (left < -_FAR * noise)]
    points = np.empty((0, 0))
    for level in _levels(whole, rows, np.array(sides)):
        if not points.size:
            points = np.repeat(theta[:, None], 2 * len(_GRID), axis=1)
        own = np.append(left[level.rows], 0.0)
        between = own.min() + np.ptp(own) * _GRID[1:]
        shifts = np.sort([0.0, *np.quantile(own, _GRID, method="nearest"), *between])
        points[level.positions] += level.steps[:, None] * shifts
        heights = taken(rows, level.rows).gradient(points, wanted=False)[-1]
        if level.peers is not None:  # The prior of a group, with its sd integrated out.
            rest = theta[level.peers] @ theta[level.peers] - theta[level.positions] ** 2
            rest += len(level.peers) * noise**2 / len(level.rows)
            heights -= len(level.peers) / 2 * np.log(rest + points[level.positions[0]] ** 2)
        points[level.positions] = theta[level.positions, None]
        shifts, kept = np.unique(shifts, return_index=True)
        heights, here = heights[kept] - heights[kept[shifts == 0]], int(np.argmin(abs(shifts)))
        walls = np.pad(heights, 1, constant_values=-math.inf)
        for at in np.flatnonzero((heights > walls[:-2]) & (heights > walls[2:])).tolist():
            valley = heights[min(at, here) : max(at, here) + 1].min()
            if heights[at] > 0.5 or valley < min(heights[at], 0.0) > _HOPELESS:
                yield Move(heights[at], level.positions, level.steps * shifts[at]), valley < _DEEP


def _levels(whole: LogLikelihood, rows: PackedRows, sides: Floats) -> Iterator[_Level]:
    """The levels and groups in which many rows, by the weights of the ``sides``, are far out."""
    layout, model = whole.layout, whole.layout.model
    design, intercept = model.design, model.design.intercept is not None

    def doubtful(codes: Integers) -> Iterator[tuple[int, Integers]]:
        totals, *far = (np.bincount(codes + 1, side) for side in sides)
        for code in np.flatnonzero((np.maximum(*far) >= _MANY * totals) & (totals > 0)) - 1:
            if code >= 0 or intercept:
                yield int(code), np.flatnonzero(codes == code)

    for slot in rows.slots:
        if slot.input or slot.codes is None or slot.values.values is not None:
            continue
        every = slot.start + slot.stride * np.arange(slot.codes.max() + 1)
        step, random = 1 / slot.values.scale, layout.order[slot.start] >= model.population_size
        for code, own in doubtful(slot.codes):
            if code >= 0:
                yield _Level(own, every[[code]], np.array([step]), every if random else None)
            else:  # The baseline moves with the intercept, against all the other levels.
                yield _Level(own, np.append(0, every), np.append(1.0, [-step] * len(every)))
    if layout.recombination is not None or not intercept:
        return
    for term in design.terms:  # A factor with few levels is held as standardised columns.
        own = np.flatnonzero(np.isin(design.dense, term.positions))
        if len(own) and design.gap[term.positions].all():
            columns = np.array([rows.columns[rows.main_columns][at].read() for at in own])
            low, gap = columns.min(axis=1), np.ptp(columns, axis=1)
            marks = columns > low[:, None]
            steps = np.column_stack([-low / gap, np.diag(1 / gap)])
            steps = np.vstack([steps, np.eye(1, len(own) + 1) - steps.sum(axis=0)])
            for code, members in doubtful(np.where(marks.any(axis=0), marks.argmax(axis=0), -1)):
                moved = np.flatnonzero(steps[code])
                yield _Level(members, np.append(0, own)[moved], steps[code, moved])
