"""Columns made from the predictors, along which a sound model leaves no pattern in residuals."""

import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from credo.data.columns import Codes, Column, Numbers
from credo.data.table import Table
from credo.errors import DataError
from credo.formula.design import Design, Encoded
from credo.formula.learn.identifiers import ID_HEADING
from credo.numerics.arrays import Flags, Floats, Integers

_BINS, _MOST_LEVELS, _MOST_COLUMNS, _FEWEST_STEPS = 8, 12, 200, 8
MOST_PREDICTORS = 40
_TIMES = re.compile(r"(?i)^(t|time|timestamp|date|year|quarter|month|week|days?|hour|period|wave)$")


class Probes(NamedTuple):
    """Sets of ``columns`` (any, rows), each with its size and the predictor that it comes from."""

    columns: Floats
    sizes: list[int]
    owners: list[str]

    @classmethod
    def of(cls, sets: list[tuple[str, Floats]]) -> "Probes":
        columns = np.vstack([own for _, own in sets]) if sets else np.empty((0, 0))
        return cls(columns, [len(own) for _, own in sets], [name for name, _ in sets])

    def scores(self, squares: Floats) -> Floats:
        """Squared z-scores (classes, any, S) as one score for each set, (sets, S).

        Wilson and Hilferty's cube root puts sets of any size on the same scale.
        """
        sizes = np.array(self.sizes)[:, None]
        means = np.add.reduceat(squares.mean(axis=0), sizes.cumsum() - self.sizes) / sizes
        variances = 2 / (9 * sizes * len(squares))
        return np.asarray((np.cbrt(means) - 1 + variances) / np.sqrt(variances))


class Neighbours(NamedTuple):
    """The pairs of rows that are at one time or at the next, and in one group if there are any.

    In their ``order``, the rows of each time begin at ``starts``, and some ``follow`` the last.
    """

    name: str
    order: Integers
    starts: Integers
    follow: Flags
    pairs: float

    @classmethod
    def of(cls, name: str, times: Floats, encoded: Encoded) -> "Neighbours":
        shared = [codes for codes, _ in encoded.groups if len(np.unique(codes)) < len(codes) / 2]
        groups = max(shared, key=np.max, default=np.zeros(len(times), np.int32))
        order = np.lexsort(np.array([times, groups]))
        first, later = (np.append(True, np.diff(own[order]) != 0) for own in (groups, times))
        starts = np.flatnonzero(first | later)
        found = cls(name, order, starts, ~first[starts[1:]], 1.0)
        return found._replace(pairs=max(found.correlation(np.ones((len(times), 1))).item(), 1.0))

    def correlation(self, z: Floats) -> Floats:
        """That of the pairs' residuals (rows, S), which for a plain series is the lag-1 one."""
        sums, squares = np.add.reduceat(z[self.order], self.starts), (z * z).sum(axis=0)
        products = ((sums * sums).sum(axis=0) - squares) / 2 + self.follow @ (sums[1:] * sums[:-1])
        return np.asarray(products / self.pairs / (squares / len(z)))


def time_columns(design: Design, table: Table) -> list[str]:
    """A few columns with no blanks that hold dates, are named as times, or count off a series."""
    named, counting = [], []
    table = design.read(table)
    groups = [own.name for own in design.variables.values() if own.kind == "group"]
    units = [table.labels(name).codes for name in groups]
    outcome = table.column(design.outcome_columns[0])
    for name in table.names[:_MOST_COLUMNS]:
        with suppress(DataError):  # A column that is not used may hold anything.
            column = table.column(name)
            if name in design.outcome_columns or not isinstance(column, Numbers):
                continue
            if not (table.rows and np.ptp(column.values) > 0):
                continue
            if column.dated or _TIMES.search(name):
                named.append(name)
            elif name in groups or ID_HEADING.search(name):
                continue
            elif _counts_off(column.values, units) and not _sorts(column.values, outcome):
                counting.append(name)
    return [*named, *counting][:3]


def _sorts(values: Floats, outcome: Column) -> bool:
    """Whether the rows were sorted by their outcome, and then numbered by these values."""
    y = outcome.values if isinstance(outcome, Numbers) else outcome.codes
    steps = np.diff(y[np.argsort(values, kind="stable")])
    return not ((steps < 0).any() and (steps > 0).any())


def _counts_off(values: Floats, units: list[Codes]) -> bool:
    """Whether the values go in even steps, and each comes once, or once in each group."""
    steps, places = np.unique(values, return_inverse=True)
    gaps = np.diff(steps)
    if len(steps) < _FEWEST_STEPS or np.mean(abs(gaps / np.median(gaps) - 1) < 0.01) < 0.8:
        return False
    pairs = (np.unique(own.astype(np.int64) * len(steps) + places) for own in units)
    return len(steps) == len(values) or any(len(own) == len(values) for own in pairs)


def _numbers(design: Design, table: Table) -> dict[str, Floats]:
    """Each numeric predictor that varies, standardised, with its furthest values drawn in."""
    found = {}
    for name, kind, _, _ in [*design.variables.values()][:MOST_PREDICTORS]:
        x = table.numbers(name).values if kind == "number" else np.zeros(1)
        if not np.isnan(x).all() and np.ptp(x := np.nan_to_num(x, nan=float(np.nanmean(x)))):
            low, high = np.quantile(x, [0.01, 0.99], method="nearest")
            x = (x.clip(low, high) if low < high else x) - low
            found[name] = (x - x.mean()) / x.std()
    return found


def bends(design: Design, table: Table) -> Probes:
    """For each number with several values: its square and cube, and which range a row is in."""
    sets = []
    for name, x in _numbers(design, table).items():
        if (distinct := len(np.unique(x))) > 2:
            powers = np.linalg.qr(np.vander(x, min(distinct, 4), increasing=True))[0]
            codes = np.quantile(x, np.arange(1, _BINS) / _BINS).searchsorted(x)
            sets += [(name, powers.T[2:]), (name, 1.0 * (np.unique(codes)[:, None] == codes))]
    return Probes.of(sets)


def trends(design: Design, table: Table) -> Probes:
    """Each number, and the levels of each small factor, centred."""
    sets = [(name, x[None]) for name, x in _numbers(design, table).items()]
    for name, kind, levels, _ in [*design.variables.values()][:MOST_PREDICTORS]:
        if kind == "factor" and len(levels) <= _MOST_LEVELS:
            codes = table.labels(name, levels).codes
            inside = np.unique(codes)[:, None] == codes
            sets.append((name, inside - inside.mean(axis=1, keepdims=True)))
    return Probes.of(sets)
