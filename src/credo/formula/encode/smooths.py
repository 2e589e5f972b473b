"""Thin plate regression splines (Wood, 2003), as independent effects with one sd.

A curve's prior is the Gaussian process whose mode is the cubic smoothing spline, or its periodic
form, and a surface's is the thin plate's. The columns are that prior's leading principal
components over the places that have data, once straight lines are taken out.
"""

import math
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats, Integers
from credo.numerics.threads import parallel_map, ranges

CELLS = 4096
_BLOCK = 2**16
_HALF = 0.4871  # A cell's edge is not at a round share of the range, where rounding would decide.


class Box(NamedTuple):
    """The range of a smooth's arguments, or one period of a ``cyclic`` one.

    Positions in it run from 0 to 1. ``aspect`` turns those into distances, in which each argument
    has the same sd.
    """

    low: Floats
    width: Floats
    aspect: Floats
    cyclic: bool

    def positions(self, arguments: list[Floats]) -> Floats:
        """As (arguments, rows)."""
        shares = (np.array(arguments) - self.low[:, None]) / self.width[:, None]
        return shares % 1 if self.cyclic else shares

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the grid of cells."""
        return (round(CELLS ** (1 / len(self.low))),) * len(self.low)

    @property
    def _steps(self) -> int:
        return self.shape[0] - (not self.cyclic)

    def cells(self, arguments: list[Floats]) -> Integers:
        """Each row's cell, or the nearest."""
        steps = np.floor(self.positions(arguments) * self._steps + _HALF).astype(np.intp)
        return np.asarray(
            np.ravel_multi_index(tuple(steps), self.shape, "wrap" if self.cyclic else "clip")
        )

    def centres(self, cells: Integers) -> Floats:
        return np.array(np.unravel_index(cells, self.shape)) / self._steps

    def features(self, positions: Floats, knots: Floats) -> Floats:
        """The generalised covariance with each knot, then what it leaves free, as (that, rows)."""
        out = np.empty((knots.shape[1] + 1 + len(knots) * (not self.cyclic), positions.shape[1]))
        kernel, free = np.split(out, [knots.shape[1]])
        free[0], free[1:] = 1.0, positions[: len(free) - 1]
        if len(knots) == 2:
            gaps = (positions[:, None] - knots[..., None]) * self.aspect[:, None, None]
            squares = gaps[0] ** 2 + gaps[1] ** 2 + 1e-300
            kernel[:] = squares * np.log(squares) / 2
        else:
            gap = np.abs(np.subtract(positions, knots.T, out=kernel), out=kernel)
            kernel *= -gap * (1 - gap) ** 2 if self.cyclic else gap * gap
        return out

    def beyond(self, positions: Floats) -> Floats:
        """The prior sd of what the process adds past each side, which no fitted row sees."""
        past = np.vstack([-positions, positions - 1]).clip(0) * np.tile(self.aspect, 2)[:, None]
        return np.asarray(2 * past[: 0 if self.cyclic else None] ** (2 - len(positions) / 2))

    def spread(self, positions: Floats, count: int) -> Floats:
        """So many of the positions, each the farthest from those before it."""
        nearest, chosen = np.full(positions.shape[1], math.inf), []
        for _ in range(min(count, len(nearest))):
            chosen.append(int(nearest.argmax()))
            gaps = abs(positions - positions[:, chosen[-1:]])
            gaps = np.minimum(gaps, 1 - gaps) if self.cyclic else gaps
            np.minimum(nearest, np.float32(self.aspect**2 @ gaps**2), out=nearest)
        return positions[:, chosen]


class Basis(NamedTuple):
    """The columns are ``weights`` times the box's features, then those beyond it times ``reach``.

    ``sds`` are the columns' own, whose squares sum to 1. ``counts`` has the weight of the rows in
    each cell, and is not saved.
    """

    box: Box
    knots: Floats
    weights: Floats
    sds: Floats
    reach: float
    counts: Floats | None = None

    @classmethod
    def of(cls, box: Box, counts: Floats, size: int) -> "Basis":
        """With at most ``size`` dimensions, which include the constant and the lines."""
        cells = np.flatnonzero(counts)
        positions, shares = box.centres(cells), counts[cells] / counts.sum()
        knots = box.spread(positions, size + size // 2)
        count = knots.shape[1]
        kernel, free = np.split(box.features(knots, knots), [count])
        contrasts = np.linalg.qr(free.T, mode="complete")[0][:, len(free) :]
        values, vectors = np.linalg.eigh(contrasts.T @ kernel @ contrasts)
        sound = values > 1e-14 * values[-1]
        whitening = (contrasts @ vectors[:, sound] / np.sqrt(values[sound])).T

        kernel, free = np.split(features := box.features(positions, knots), [count])
        roots = np.sqrt(shares)
        lines = np.linalg.lstsq((free * roots).T, (whitening @ kernel * roots).T)[0]
        weights = np.hstack([whitening, -lines.T])
        columns = weights @ features
        leading = np.linalg.eigh(columns @ columns.T)[1].T[::-1][: size - len(free)]
        columns = leading @ columns
        # An eigenvector's sign is arbitrary, and must not turn on rounding.
        leading *= np.where(columns @ np.sin(1.0 + cells) < 0, -1.0, 1.0)[:, None]
        sds = np.sqrt(columns**2 @ shares)
        reach = 1 / float(np.hypot.reduce(sds))
        weights, sds = reach * leading @ weights, reach * sds
        sds = np.append(sds, np.zeros(len(box.beyond(knots))))
        return cls(box, knots, weights, sds, reach, counts)

    @property
    def lines(self) -> int:
        """How many straight lines it leaves to ordinary terms."""
        return 0 if self.box.cyclic else len(self.knots)

    @property
    def size(self) -> int:
        """Its k."""
        return len(self.weights) + self.lines + 1

    def columns(self, arguments: list[Floats]) -> Floats:
        """As (columns, rows)."""
        if (rows := len(arguments[0])) > 1 and all(own.min() == own.max() for own in arguments):
            one = self.columns([own[:1] for own in arguments])  # As when a curve sets its column.
            return np.broadcast_to(one, (len(one), rows))
        box, positions = self.box, self.box.positions(arguments)
        out = np.zeros((len(self.sds), positions.shape[1]))

        def fill(piece: tuple[int, int]) -> None:
            features = box.features(positions[:, slice(*piece)], self.knots)
            np.matmul(self.weights, features, out=out[: len(self.weights), slice(*piece)])

        parallel_map(fill, ranges(positions.shape[1], max(_BLOCK // self.knots.shape[1], 256)))
        outside = np.flatnonzero(((positions < 0) | (positions > 1)).any(axis=0))
        out[len(self.weights) :, outside] = self.reach * box.beyond(positions[:, outside])
        return out


class SmoothColumns(NamedTuple):
    """A design's columns for one curve: that of the ``term`` at an index, in one ``level``.

    ``fixed`` says that the formula gave its k.
    """

    name: str
    term: int
    level: int | None
    basis: Basis
    positions: range
    fixed: bool
