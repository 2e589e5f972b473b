"""The order and scale in which the passes over rows hold the parameters, called θ."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.errors import LimitError, quoted
from credo.families.measured import Measured
from credo.formula.design import GroupTerm
from credo.numerics.arrays import Floats, Integers
from credo.regression.matrices import Entries, Matrix, from_parts
from credo.regression.model import Model

MOST_HEAD = 6000
"""The most parameters outside the largest factor or grouping."""
MOST_CROSS = 2**28
"""The most products of that number and the number of all the parameters."""

_LEAST_TAIL = 100


class Block(NamedTuple):
    """The parameters of a factor, or of all the terms of one grouping, as (levels, width)."""

    name: str
    positions: Integers


@dataclass(frozen=True, eq=False)
class Arrangement:
    """θ holds the dense coefficients, the shared parameters, then the blocks, largest last.

    Dense columns are centred and scaled, and so is a measured outcome, so θ is of order 1 in any
    units. ``recombination``, if there is one, makes nearly collinear dense columns orthogonal.
    The last block is the curvature's tail if it is a grouping, or large and ``tail_allowed``.
    """

    model: Model
    tail_allowed: bool
    recombination: Floats | None = field(default=None)

    def __post_init__(self) -> None:
        if self.head > MOST_HEAD or self.head * self.model.size > MOST_CROSS:
            blocks = quoted(block.name for block in self.blocks[::-1])
            raise LimitError(
                f"The model has {self.model.size:,} parameters, {self.head:,} of them outside its "
                f"largest factor or grouping. The limits are {MOST_HEAD:,} for the second number "
                f"and {MOST_CROSS:,} for their product. "
                + (f"Is one of {blocks} an id, or can its rare levels be merged?" if blocks else "")
            )

    @property
    def dense(self) -> Integers:
        return self.model.design.dense

    @cached_property
    def blocks(self) -> list[Block]:
        model, design = self.model, self.model.design
        if not (design.slot_ranges or design.groups):
            return []
        factors = [
            Block(
                design.names[start].rpartition("[")[0],
                model.coefficients[:, start : start + size].T,
            )
            for start, size in design.slot_ranges
        ]
        groupings: dict[str, list[Integers]] = {}
        for term, effects in zip(design.groups, model.effects, strict=True):
            groupings.setdefault(term.name, []).extend(effects)
        groups = [Block(name, np.hstack(parts)) for name, parts in groupings.items()]
        return [
            block
            for kind in (factors, groups)
            for block in sorted(kind, key=lambda block: block.positions.size)
        ]

    @cached_property
    def order(self) -> Integers:
        """The model's parameter at each position of θ."""
        dense = self.model.coefficients.take(self.dense, 1).ravel()
        return np.concatenate(
            [dense, self.model.shared, *(b.positions.ravel() for b in self.blocks)]
        )

    @cached_property
    def index(self) -> Integers:
        """The position in θ of each of the model's parameters."""
        return self.order.argsort()

    @cached_property
    def tail(self) -> tuple[int, int]:
        """The number of blocks in the curvature's tail, and their width."""
        if not self.blocks:
            return 0, 1
        last = self.blocks[-1].positions
        if self.model.design.groups or (self.tail_allowed and last.size >= _LEAST_TAIL):
            return len(last), last.shape[1]
        return 0, 1

    @cached_property
    def head(self) -> int:
        return self.model.size - self.tail[0] * self.tail[1]

    @cached_property
    def outcome(self) -> tuple[float, float]:
        """What is taken off the outcome, and what it is then divided by."""
        model = self.model
        if not isinstance(model.likelihood, Measured):
            return 0.0, 1.0
        return (0.0 if model.design.intercept is None else model.centre), model.unit

    @cached_property
    def means(self) -> Floats:
        """What is taken off each design column."""
        design = self.model.design
        means = np.zeros(len(design.names))
        if design.intercept is not None:
            others = self.dense[1:]
            means[others] = design.mean[others]
        return means

    @cached_property
    def scales(self) -> Floats:
        """What each design column is divided by. All the columns of a slot share theirs."""
        design = self.model.design
        scales = np.hypot(design.sd, design.mean - self.means)
        for start, size in design.slot_ranges:
            scales[start : start + size] = np.hypot.reduce(scales[start : start + size])
        scales[scales == 0] = 1.0
        return scales

    @staticmethod
    def effect_scales(term: GroupTerm) -> Floats:
        """What the column of each of a group term's effects is divided by."""
        return np.where(term.sd > 0, term.sd, 1.0)

    @cached_property
    def to_centred(self) -> tuple[Matrix, Floats]:
        """The C and c with centred parameters = C θ + c."""
        model, index, intercept = self.model, self.index, self.model.design.intercept
        location, unit = self.outcome
        units, base = np.empty(model.size), np.zeros(model.size)
        units[model.coefficients], units[model.shared] = unit / self.scales, 1.0
        if isinstance(model.likelihood, Measured) and not model.se:
            units[model.shared[0]] = unit
        for effects, term in zip(model.effects, model.design.groups, strict=True):
            units[effects] = unit / self.effect_scales(term)
        parts: list[Entries] = [(np.arange(model.size), index, units)]
        if intercept is not None:
            others = self.dense[1:]
            shifts = (self.means / self.scales)[others] * -unit
            for own in model.coefficients:
                parts.append((own[intercept], index[own[others]], shifts))
                base[own[intercept]] = location
        mapping = from_parts(parts, model.size)
        if self.recombination is not None:
            dense = index[model.coefficients[:, self.dense]]
            rest = np.arange(dense.size, model.size)
            parts = [
                (dense[:, :, None], dense[:, None], self.recombination),
                (rest, rest, np.ones(1)),
            ]
            mapping = mapping @ from_parts(parts, model.size)
        return mapping, base
