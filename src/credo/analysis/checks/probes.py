"""Columns made from the predictors, along which a sound model leaves no pattern in residuals."""

from typing import NamedTuple

import numpy as np

from credo.data.table import Table
from credo.formula.design import Design
from credo.numerics.arrays import Floats

_BINS, _MOST_PREDICTORS, _MOST_LEVELS = 8, 40, 12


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


def _numbers(design: Design, table: Table) -> dict[str, Floats]:
    """Each numeric predictor that varies, standardised, with its furthest values drawn in."""
    found = {}
    for name, kind, _, _ in [*design.variables.values()][:_MOST_PREDICTORS]:
        if kind == "number" and np.ptp(x := table.numbers(name).values):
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
    for name, kind, levels, _ in [*design.variables.values()][:_MOST_PREDICTORS]:
        if kind == "factor" and len(levels) <= _MOST_LEVELS:
            codes = table.labels(name, levels).codes
            inside = np.unique(codes)[:, None] == codes
            sets.append((name, inside - inside.mean(axis=1, keepdims=True)))
    return Probes.of(sets)
