"""One chunk of rows, laid out for the compiled passes, and those passes spread over threads."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from credo.data.columns import Codes
from credo.families.base import Likelihood
from credo.families.survey import Outcome
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats
from credo.numerics.threads import parallel_map, ranges
from credo.regression.arrangement import Arrangement
from credo.regression.curvature_pass import Sums, curvature_pass
from credo.regression.gradient_pass import gradient_pass
from credo.regression.tiles import DENSE, TILE, Source

Part = TypeVar("Part")

_LIKE_CODES = np.empty(0, np.int32)
_LEAST_SHARED, _PIECE = 4e-5, 4e-4  # Seconds of work worth waking a thread for, and in a piece.


class Column(NamedTuple):
    """``(values - shift) * scale``, or the constant ``scale`` where there are no values."""

    values: Floats | None
    shift: float = 0.0
    scale: float = 1.0

    def read(self, rows: Any, count: int) -> Floats:
        if self.values is None:
            return np.full(count, self.scale)
        return np.asarray((self.values[rows] - self.shift) * self.scale)


class Slot(NamedTuple):
    """Adds θ[start + code × stride], times the row's value, to one input."""

    input: int
    start: int
    stride: int
    codes: Codes | None
    values: Column


@dataclass(frozen=True, eq=False)
class Rows:
    """``columns`` are y, the likelihood's aid, the weight, the offset, then the dense ones."""

    likelihood: Likelihood
    count: int
    columns: tuple[Column, ...]
    slots: tuple[Slot, ...]
    inputs: int
    head: int
    block: int

    @classmethod
    def of(cls, arrangement: Arrangement, chunk: tuple[Encoded, Outcome]) -> "Rows":
        (encoded, outcome), model = chunk, arrangement.model
        likelihood, (location, unit) = model.likelihood, arrangement.outcome
        observed, weights = likelihood.observe(outcome), outcome.weights
        if outcome.trials is not None:
            weights = outcome.trials if weights is None else weights * outcome.trials
        errors = None
        if model.se:
            errors = encoded.weights[model.se]
            outcome.refuse(errors <= 0, "Standard errors must be positive", errors, model.se)
            errors = errors / unit
            if likelihood.quadratic:
                weights, errors = (1.0 if weights is None else weights) / errors**2, None

        given = {column.position: column for column in encoded.dense}
        means, inverses = arrangement.means.tolist(), (1 / arrangement.scales).tolist()
        dense = [
            Column(given[j].values, given[j].shift + means[j], inverses[j])
            if j in given
            else Column(None)
            for j in arrangement.dense.tolist()
        ]
        slots = _linear_slots(arrangement, encoded)
        for k, (first, codes) in enumerate(observed.picks):
            start = int(arrangement.index[model.shared[first]])
            slots.append(Slot(model.predictors + k, start, 1, codes, Column(None if k else errors)))
        columns = (
            Column(observed.y, location, 1 / unit),
            Column(observed.aid),
            Column(weights),
            Column(encoded.offset, 0.0, 0.0 if encoded.offset is None else 1 / unit),
            *dense,
        )
        inputs = model.predictors + len(observed.picks)
        shape = arrangement.head, arrangement.tail[1]
        return cls(likelihood, encoded.rows, columns, tuple(slots), inputs, *shape)

    def read(self, rows: Any) -> Floats:
        """The ``columns`` of some rows, given as a slice or by position, as (rows, columns)."""
        count = len(range(self.count)[rows] if isinstance(rows, slice) else rows)
        return np.array([column.read(rows, count) for column in self.columns]).T

    def recombined(self, combinations: Floats) -> "Rows":
        """The rows with these combinations of the dense columns in their place."""
        new = np.empty((len(combinations), self.count))
        for piece in ranges(self.count, 8192):
            new[:, slice(*piece)] = combinations.T @ self.read(slice(*piece))[:, DENSE:].T
        return replace(self, columns=(*self.columns[:DENSE], *map(Column, new)))

    @cached_property
    def source(self) -> Source:
        columns = (*self.columns, *(slot.values for slot in self.slots))
        slots = [(*slot[:3], _address(slot.codes, np.int32, self.count)) for slot in self.slots]
        return Source(
            np.array([_address(c.values, np.float64, self.count) for c in columns], np.int64),
            np.array([column[1:] for column in columns], np.float64),
            np.array(slots, np.int64).reshape(-1, 4),
            _LIKE_CODES,
            len(self.columns) - DENSE,
            len(self.likelihood.predictors),
            self.inputs,
        )

    def __getstate__(self) -> dict[str, Any]:
        # Addresses mean nothing in another process.
        return {name: value for name, value in vars(self).items() if name != "source"}

    @cached_property
    def cost(self) -> float:
        """Rough seconds for the gradient at one point, on one thread."""
        products = (len(self.columns) - DENSE) * len(self.likelihood.predictors)
        return self.count * (5e-10 * self.inputs + 4e-11 * products + 2e-10 * len(self.slots))

    def _shared(
        self,
        work: Callable[[tuple[int, int]], Part],
        merge: Callable[[Part, Part], Part],
        seconds: float,
        sums: int,
        step: int = TILE,
    ) -> Part:
        """Share out ranges of rows. Each has ``sums`` of its own, which must be worth it."""
        if seconds < _LEAST_SHARED:
            return work((0, self.count))
        worth = min(seconds / _PIECE, seconds / (2e-8 * sums), 32)
        size = step * math.ceil(self.count / step / (2 * max(int(worth / 2), 1)))
        return reduce(merge, parallel_map(work, ranges(self.count, size)))

    def gradient(self, theta: Floats, slopes: bool = True) -> Floats:
        """The gradient at each column of ``theta``, or 0 without ``slopes``, over the value."""
        row, source = self.likelihood.row, self.source
        return self._shared(
            lambda piece: gradient_pass(row, source, theta, *piece, slopes),
            np.ndarray.__iadd__,
            self.cost * theta.shape[1],
            theta.size,
        )

    def sums(self, theta: Floats, every: int, squares: bool) -> Sums:
        """The expansion at ``theta``, from one tile of rows in ``every``."""
        row, source, step = self.likelihood.row, self.source, every * TILE
        seconds = self.cost / every * (8 + source.dense * source.predictors / 3)

        def work(piece: tuple[int, int]) -> Sums:
            span = *piece, step
            return curvature_pass(row, source, theta, self.head, self.block, span, squares)

        return self._shared(work, Sums.merge, seconds, len(theta) * (self.head + 16), step)


def _linear_slots(arrangement: Arrangement, encoded: Encoded) -> list[Slot]:
    """The slots of factors and group effects."""
    model, index, slots = arrangement.model, arrangement.index, []
    for start, _, codes, values in encoded.slots:
        column = Column(values, 0.0, 1 / arrangement.scales[start])
        for k, first in enumerate(index[model.coefficients[:, start]].tolist()):
            slots.append(Slot(k, first, model.predictors, codes, column))
    terms = zip(encoded.groups, model.effects, model.design.groups, strict=True)
    for (codes, effect_values), effects, term in terms:
        scales = arrangement.effect_scales(term)
        for k, (firsts, seconds) in enumerate(index[effects[:, :2]].tolist()):
            for e, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
                column = Column(effect_values[e], 0.0, 1 / scales[e])
                slots.append(Slot(k, first, second - first, codes, column))
    return slots


def _address(values: np.ndarray | None, kind: type, count: int) -> int:
    """Where the passes find an array, which they then read with no checks of their own."""
    if values is None:
        return 0
    if values.dtype != kind or values.shape != (count,) or not values.flags.c_contiguous:
        raise TypeError(f"A pass needs {count} contiguous {kind}, not {values!r}.")
    return int(values.__array_interface__["data"][0])
