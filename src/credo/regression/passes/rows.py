"""One chunk of rows, laid out for the compiled passes, and those passes spread over threads."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from credo.data.columns import Codes
from credo.families.base import IN_OUTCOME_UNITS
from credo.families.kernel import DataFormula, Kernel, kernel_of
from credo.families.outcome import Outcome, distinct_values
from credo.formula.design import DesignMatrix, Encoded
from credo.numerics.arrays import Floats, Integers
from credo.numerics.elementwise import evaluate
from credo.numerics.simd.vectors import padded
from credo.numerics.threads import parallel_map, ranges
from credo.regression.layout import ParameterLayout
from credo.regression.model import Model
from credo.regression.passes.curvature import Sums, curvature_pass
from credo.regression.passes.gradient import gradient_pass
from credo.regression.passes.tiles import COUNT, DATA, FIRST, TILE, RowSource
from credo.regression.predictor import Predictor, effect_scales

Part = TypeVar("Part")

_LIKE_CODES = np.empty(0, np.int32)
_LEAST_SHARED, _PIECE = 1e-4, 4e-4  # Seconds of work worth waking a thread for, and in a piece.


class ScaledColumn(NamedTuple):
    """``(values - shift) * scale``, or the constant ``scale`` where there are no values."""

    values: Floats | None
    shift: float = 0.0
    scale: float = 1.0

    def read(self, rows: slice | Integers = slice(None)) -> Floats | float:
        if self.values is None:
            return self.scale
        values = self.values[rows]
        return values if self[1:] == (0, 1) else (values - self.shift) * self.scale


class Slot(NamedTuple):
    """Adds θ[start + code × stride], times the row's value, to one input."""

    input: int
    start: int
    stride: int
    codes: Codes | None
    values: ScaledColumn


def data_columns(model: Model, outcome: Outcome) -> dict[str, ScaledColumn]:
    """The kernel's data by name, standardised as the passes have them."""
    (location, unit), data, columns = model.main.standardisation, model.family.data(outcome), {}
    for name in model.kernel.data:
        if isinstance(values := data[name], float):
            columns[name] = ScaledColumn(None, 0.0, values)
        elif name in IN_OUTCOME_UNITS:
            columns[name] = ScaledColumn(values, location, 1 / unit)
        else:
            columns[name] = ScaledColumn(values, 0.0, 1 / model.se_unit if name == "se" else 1.0)
    return columns


def derived_column(formula: DataFormula, data: Mapping[str, ScaledColumn]) -> ScaledColumn:
    values = evaluate(formula.function, *(data[name].read() for name in formula.names))
    return ScaledColumn(values) if np.ndim(values) else ScaledColumn(None, 0.0, float(values))


@dataclass(frozen=True, eq=False)
class PackedRows:
    """``columns`` and ``linear`` are as a tile has them.

    ``tally`` has the distinct outcomes if the kernel's shared term needs them, or else a 0, and
    the weight of each. ``rounded`` has the constants that round a corner in the density.
    """

    kernel: Kernel
    count: int
    columns: tuple[ScaledColumn, ...]
    linear: Integers
    slots: tuple[Slot, ...]
    inputs: int
    head: int
    block: int
    crossed: list[tuple[int, int]]
    tally: tuple[Floats, Floats]
    rounded: Mapping[str, float]

    @classmethod
    def of(cls, layout: ParameterLayout, chunk: tuple[Encoded, Outcome]) -> "PackedRows":
        (encoded, outcome), model = chunk, layout.model
        kernel, data, weights = model.kernel, data_columns(model, outcome), outcome.weights
        y = data["y"].values
        assert y is not None
        total = encoded.rows if weights is None else weights.sum()
        tally = (
            distinct_values(y, weights)
            if kernel.tallies
            else (np.zeros(1), np.full(1, total, float))
        )
        if "se" in data and model.has_sufficient_statistics:  # Least squares are then weighted.
            weights = (1.0 if weights is None else weights) / np.square(data.pop("se").read())
            kernel = kernel_of(model.family, (), ())
        derived = (derived_column(formula, data) for formula in kernel.rows.derived)
        columns = [ScaledColumn(weights), *data.values(), *derived]

        linear: list[tuple[int, int, int, int]] = []
        slots: list[Slot] = []
        base = place = 0
        for predictor, matrix in model.matrices(encoded):
            slots += _linear_slots(layout, predictor, matrix, len(linear))
            count = len(predictor.design.dense)
            for _ in predictor.prefixes:
                linear.append((len(columns) + 1, count, base, place))
                base += count
            columns += [_offset(model, predictor, matrix), *_dense(predictor, matrix)]
            place += padded(count)
        shared = [(base + k, None) for k in range(len(kernel.shared))]
        picks = [(base + len(shared), codes) for codes in model.family.picks(y)]
        for k, (start, codes) in enumerate([*shared, *picks], len(linear)):
            slots.append(Slot(k, start, 1, codes, ScaledColumn(None)))
        inputs, shape = len(linear) + len(shared) + len(picks), (layout.head, layout.tail[1])
        return cls(
            kernel,
            encoded.rows,
            (*columns,),
            np.array(linear),
            (*slots,),
            inputs,
            *shape,
            layout.crossed,
            tally,
            model.family.rounded_constants(),
        )

    @property
    def smoothed(self) -> "PackedRows":
        """The same rows under the density with its corner rounded, which has a curvature."""
        return self._rounded if self.rounded else self

    @cached_property
    def _rounded(self) -> "PackedRows":
        columns = list(self.columns)
        for name, value in self.rounded.items():
            columns[DATA + self.kernel.data.index(name)] = ScaledColumn(None, 0.0, value)
        return replace(self, columns=tuple(columns), rounded={})

    @property
    def main_columns(self) -> slice:
        """Where the main design's dense columns are among the ``columns``."""
        first, count = self.linear[0, [FIRST, COUNT]].tolist()
        return slice(first, first + count)

    def read(self, rows: slice | Integers) -> Floats:
        """The ``columns`` of some rows, as (rows, columns)."""
        count = len(range(self.count)[rows] if isinstance(rows, slice) else rows)
        table = np.empty((len(self.columns), count))
        for out, column in zip(table, self.columns, strict=True):
            out[:] = column.read(rows)
        return table.T

    def recombined(self, combinations: Floats) -> "PackedRows":
        """The rows with these combinations of the main dense columns in their place."""
        new, columns = np.empty((len(combinations), self.count)), list(self.columns)
        for piece in ranges(self.count, 8192):
            new[:, slice(*piece)] = (
                combinations.T @ self.read(slice(*piece))[:, self.main_columns].T
            )
        columns[self.main_columns] = map(ScaledColumn, new)
        return replace(self, columns=tuple(columns))

    @cached_property
    def source(self) -> RowSource:
        columns = (*self.columns, *(slot.values for slot in self.slots))
        slots = [(*slot[:3], _address(slot.codes, np.int32, self.count)) for slot in self.slots]
        return RowSource(
            np.array([_address(c.values, np.float64, self.count) for c in columns], np.int64),
            np.array([column[1:] for column in columns], np.float64),
            np.array(slots, np.int64).reshape(-1, 4),
            _LIKE_CODES,
            self.linear,
            1 + len(self.kernel.modelled),
            len(self.kernel.shared),
            self.inputs,
            self.kernel.rows.hoisted,
        )

    def __getstate__(self) -> dict[str, object]:
        # Addresses mean nothing in another process.
        return {
            name: value for name, value in vars(self).items() if name not in ("source", "_rounded")
        }

    @cached_property
    def _products(self) -> int:
        return int(self.linear[:, COUNT].sum())

    @cached_property
    def cost(self) -> float:
        """Rough seconds for the gradient at one point, on one thread."""
        return self.count * (5e-10 * self.inputs + 4e-11 * self._products + 2e-10 * len(self.slots))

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

    def gradient(self, theta: Floats, wanted: bool = True) -> Floats:
        """The gradient at each column of ``theta``, if ``wanted``, over the value."""
        stages, source = self.kernel.rows, self.source
        return self._shared(
            lambda piece: gradient_pass(stages, source, theta, *piece, wanted),
            np.ndarray.__iadd__,
            self.cost * theta.shape[1],
            theta.size,
        )

    def sums(self, theta: Floats, every: int, squares: bool) -> Sums:
        """The expansion at ``theta``, from one tile of rows in ``every``."""
        stages, source, step = self.kernel.rows, self.smoothed.source, every * TILE
        seconds = self.cost / every * (8 + self._products / 3)

        def work(piece: tuple[int, int]) -> Sums:
            span = *piece, step
            return curvature_pass(
                stages, source, theta, self.head, self.block, self.crossed, span, squares
            )

        return self._shared(work, Sums.merge, seconds, len(theta) * (self.head + 16), step)


def _offset(model: Model, predictor: Predictor, matrix: DesignMatrix) -> ScaledColumn:
    """A scale's offset also takes the outcome's unit off it."""
    shift = math.log(model.unit_of(predictor.parameter)) if predictor.parameter else 0.0
    if matrix.offset is None:
        return ScaledColumn(None, 0.0, -shift)
    return ScaledColumn(matrix.offset, shift, 1 / predictor.standardisation[1])


def _dense(predictor: Predictor, matrix: DesignMatrix) -> list[ScaledColumn]:
    given = {column.position: column for column in matrix.dense}
    means, inverses = predictor.column_means.tolist(), (1 / predictor.column_scales).tolist()
    return [
        ScaledColumn(given[j].values, given[j].shift + means[j], inverses[j])
        if j in given
        else ScaledColumn(None)
        for j in predictor.design.dense.tolist()
    ]


def _linear_slots(
    layout: ParameterLayout, predictor: Predictor, matrix: DesignMatrix, first_input: int
) -> list[Slot]:
    """The slots of factors and random effects."""
    index, slots = layout.index, []
    for start, _, codes, values in matrix.slots:
        column = ScaledColumn(values, 0.0, 1 / predictor.column_scales[start])
        for k, first in enumerate(index[predictor.coefficients[:, start]].tolist(), first_input):
            slots.append(Slot(k, first, len(predictor.prefixes), codes, column))
    terms = zip(matrix.groups, predictor.effects, predictor.design.groups, strict=True)
    for (codes, effect_values), effects, term in terms:
        scales = effect_scales(term)
        for k, (firsts, seconds) in enumerate(index[effects[:, :2]].tolist(), first_input):
            for e, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
                column = ScaledColumn(effect_values[e], 0.0, 1 / scales[e])
                slots.append(Slot(k, first, second - first, codes, column))
    return slots


def _address(values: np.ndarray | None, kind: type, count: int) -> int:
    """Where the passes find an array, which they then read with no checks of their own."""
    if values is None:
        return 0
    if values.dtype != kind or values.shape != (count,) or not values.flags.c_contiguous:
        raise TypeError(f"A pass needs {count} contiguous {kind}, not {values!r:.200}.")
    return int(values.__array_interface__["data"][0])
