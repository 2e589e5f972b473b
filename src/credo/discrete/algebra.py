"""Factor products, marginals and evidence, on arrays whose axes are named variables."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from credo.discrete.levels import Axes, positions, shape_of
from credo.errors import ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats

_ROUNDING = 1e-12


class Potential(NamedTuple):
    """An array with an axis for each variable."""

    axes: Axes
    cells: Floats

    def axis(self, name: str) -> int:
        if name not in self.axes:
            raise ParameterError(
                f"There is no variable {quoted([name])}. {suggestion(name, self.axes)}"
            )
        return list(self.axes).index(name)

    def summed_to(self, names: Sequence[str]) -> "Potential":
        """Sum out every other variable, and put the axes in the order of ``names``."""
        cells = np.moveaxis(self.cells, [self.axis(name) for name in names], range(len(names)))
        # A contiguous last axis is summed in pairs, so that long sums keep their digits.
        rows = np.ascontiguousarray(cells).reshape(*cells.shape[: len(names)], -1)
        return Potential({name: self.axes[name] for name in names}, np.asarray(rows.sum(axis=-1)))

    def aligned(self, axes: Axes) -> Floats:
        """The cells, ordered and padded so as to broadcast over ``axes``."""
        own = [name for name in axes if name in self.axes]
        cells = self.summed_to(own).cells
        for axis, name in enumerate(own):
            if axes[name] != self.axes[name]:
                cells = cells.take(positions(name, self.axes[name], axes[name]), axis)
        return cells.reshape([len(axes[name]) if name in own else 1 for name in axes])

    def restricted(self, event: Mapping[str, object]) -> "Potential":
        """Keep the cells of an event. One level removes its axis, and several shorten it."""
        factor = self
        for name, value in event.items():
            axis, axes = factor.axis(name), dict(factor.axes)
            if isinstance(value, list | tuple | set | frozenset | range | np.ndarray):
                kept = np.unique(positions(name, axes[name], value))
                axes[name] = tuple(axes[name][position] for position in kept)
            else:
                kept = positions(name, axes.pop(name), [value])[0]
            factor = Potential(axes, np.asarray(factor.cells.take(kept, axis)))
        return factor


def product(one: Potential, other: Potential, axes: Axes) -> Floats:
    """The product over ``axes``. What is undefined does not matter where it cannot happen."""
    shape_of(axes)
    left, right = one.aligned(axes), other.aligned(axes)
    return np.where((left == 0) | (right == 0), 0.0, left * right)


def dependence(
    joint: Potential, a: Sequence[str], b: Sequence[str], given: Sequence[str]
) -> Floats:
    """P(a, b, given) and log P(a, b | given) / (P(a | given) P(b | given)), as two rows.

    Only the cells that independence would make possible are kept.
    """
    whole = joint.summed_to([*given, *a, *b])
    with np.errstate(all="ignore"):
        left, right, base = (
            np.log(whole.summed_to([*given, *part]).aligned(whole.axes)) for part in (a, b, ())
        )
        expected = left + right - base
        possible = expected > -np.inf
        return np.array([whole.cells[possible], (np.log(whole.cells) - expected)[possible]])


def negligible(log_ratios: Floats) -> bool:
    """Whether each ratio is 1 to within rounding, however rare its cell."""
    return bool((abs(log_ratios) <= _ROUNDING).all())
