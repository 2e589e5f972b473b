"""Find the rows that are sums of other rows, by their arithmetic."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Flags, Floats

_NEAR = 2000
"""After the first, a subtotal's rows are sought nearby first, which keeps the search linear."""


class SumRows(NamedTuple):
    """Rows that sum up the others, and roughly the ``chance`` that data would do so by accident."""

    rows: tuple[int, ...] = ()
    chance: float = 1.0
    share: float = 0.0
    """The share of their columns of numbers that add up. Others may be rates or years."""
    partial: bool = False
    """Whether they were found in a part of a table, whose other parts will have more."""


def find_sums(columns: Floats, partial: bool = False) -> SumRows:
    """The least likely accident among these columns of numbers, in which NaN is a gap.

    A ``partial`` table is the start or the end of one, and may be cut within a run of rows.

    >>> find_sums(np.array([[1, 2, 4, 5, 12], [3.5, 1, 2, 6, 12.5]])).rows
    (4,)
    """
    filled = np.isfinite(columns) & (abs(columns) < 1e150)
    columns = np.where(filled, columns, 0)
    units = _last_digits(columns)
    chances: dict[tuple[int, ...], list[float]] = defaultdict(list)
    ended = _ends_in_sum(columns, units) | _ends_in_sum(columns[:, ::-1], units)
    for k in np.flatnonzero(ended | partial):
        for rows, chance in dict(_patterns(columns[k], units[k], partial)).items():
            chances[rows].append(chance)
    found = [SumRows()]
    for rows, each in chances.items():
        share = len(each) / max(filled[:, rows].all(axis=1).sum(), len(each))
        found.append(SumRows(rows, float(np.prod(each)) / share**2, share, partial))
    return min(found, key=lambda sums: sums.chance)


def closing_subtotals(columns: Floats) -> SumRows:
    """The subtotals among the last rows of a longer table."""
    columns = np.where(abs(columns) < 1e150, columns, 0)
    ended = _ends_in_sum(columns, _last_digits(columns))
    return find_sums(columns[ended], partial=True) if ended.any() else SumRows()


def _ends_in_sum(columns: Floats, units: Floats) -> Flags:
    """Whether each column's last value is the sum of some before it, or half the sum of all."""
    sums = columns[:, -2::-1].cumsum(axis=1)
    sums[:, 0] = sums[:, -1] / 2
    slack = _slack(units[:, None], columns.shape[1])
    return np.asarray((abs(sums - columns[:, -1:]) <= slack).any(axis=1))


def _patterns(
    values: Floats, unit: float, partial: bool
) -> Iterator[tuple[tuple[int, ...], float]]:
    """Subtotals below or above their rows, with a grand total at either end or with none."""
    rows = np.arange(len(values))
    for grand, rest in ((rows[:0], rows), (rows[-1:], rows[:-1]), (rows[:1], rows[1:])):
        for order in (rest, rest[::-1]):
            ends, chance = _subtotals(values[order], unit, len(order) // 2 * partial)
            gap = abs(values[order[ends]].sum() - values[grand].sum())
            if chance < 1 and (partial or not len(grand) or gap <= _slack(unit, len(values))):
                yield tuple(sorted([*order[ends].tolist(), *grand.tolist()])), chance


def _subtotals(values: Floats, unit: float, spare: int) -> tuple[list[int], float]:
    """Cut all but ``spare`` values into runs that end in their sums, or give a chance of 1."""
    ends: list[int] = []
    chances: dict[float, float] = {}  # By sum, as a design repeats 1, 2, 3 for other reasons.
    end, longest, slack = len(values) - 1, 0, _slack(unit, np.arange(1, len(values)))
    while end > 0 and len(ends) <= 2 + 3 * len(chances):
        above, total = values[end - 1 :: -1], values[end]
        for reach in (min(_NEAR + 4 * longest, end) if ends else end, end):
            if len(fits := np.flatnonzero(abs(above[:reach].cumsum() - total) <= slack[:reach])):
                break
        else:
            break
        if fits[-1] < end - 1:  # Among numbers of both signs, a far fit is likely an accident.
            fits = np.split(fits, np.flatnonzero(np.diff(fits) > 20) + 1)[0]
        run, error = above[: fits[-1] + 1], slack[fits[-1]]
        if np.count_nonzero(abs(run) > 2 * error + unit / 2) > 1 and abs(total) > error:
            # The chance to hit the sum, and then, for a value like the others, to be the largest.
            hit = (unit + 2 * error) / np.hypot(total, np.linalg.norm(run))
            hit /= len(run) + 1 if abs(total) > abs(run).max() else 1
            chances[total] = min(hit * (1 if len(run) == len(values) - 1 else len(run)), 1)
        ends.append(end)
        end, longest = end - len(run) - 1, max(longest, len(run))
    return (ends, float(np.prod(list(chances.values())))) if end < spare else ([], 1.0)


def _last_digits(columns: Floats) -> Floats:
    """The unit that each column is rounded to."""
    units = 10.0 ** np.arange(3, -10, -1)
    scaled = np.hstack([columns[:, :20], columns[:, -20:]])[..., None] / units
    fits = ((abs(scaled - scaled.round()) < 1e-4) & ((scaled == 0) | (abs(scaled) > 0.5))).all(
        axis=1
    )
    fits[:, -1] = True
    return np.asarray(np.maximum(units[fits.argmax(axis=1)], 1e-12 * abs(columns).max(axis=1)))


def _slack(unit: float | Floats, count: int | np.ndarray) -> Floats:
    """How far rounding may part a sum from its terms. Whole numbers are taken as exact."""
    return np.asarray(0.6 * unit * np.sqrt(count) * (unit < 1))
