"""The order and scale in which the passes over rows hold the parameters, called θ."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.errors import LimitError, quoted
from credo.families.base import Parameter
from credo.numerics.arrays import Flags, Floats, Integers
from credo.numerics.linalg.matrices import Affine, Entries, from_parts
from credo.regression.model import Model
from credo.regression.predictor import effect_scales

MOST_HEAD = 6000
"""The most parameters outside the tail: the largest factor, or the large groupings."""
MOST_CROSS = 2**28
"""The most products of that number and the number of all the parameters."""

_LEAST_TAIL = 100
_MOST_DENSE_EFFECTS, _MOST_DENSE_CROSS = 200, 10**6


class NamedPositions(NamedTuple):
    """Some of the model's parameters. A factor's or a grouping's are (levels, width)."""

    name: str
    positions: Integers


@dataclass(frozen=True, eq=False)
class ParameterLayout:
    """θ holds the dense coefficients, the shared parameters, then the factors and groupings.

    Dense columns and a location-scale outcome are standardised, so θ is of order 1 in any units.
    ``recombination``, if there is one, makes nearly collinear main columns orthogonal.
    The last and largest is the curvature's tail if it is a grouping, or large and ``tail_allowed``.
    """

    model: Model
    tail_allowed: bool
    recombination: Floats | None = field(default=None)

    def __post_init__(self) -> None:
        if self.head > MOST_HEAD or self.head * self.model.size > MOST_CROSS:
            blocks = quoted(block.name for block in self._by_level[::-1])
            raise LimitError(
                f"The model has {self.model.size:,} parameters, {self.head:,} of them outside its "
                f"largest factor or its groupings. The limits are {MOST_HEAD:,} for the second "
                f"number and {MOST_CROSS:,} for their product. "
                + (f"Is one of {blocks} an id, or can its rare levels be merged?" if blocks else "")
            )

    @cached_property
    def groupings(self) -> list[NamedPositions]:
        """The random effects of each grouping, from all its terms, largest or serial last."""
        parts: dict[str, list[Integers]] = {}
        for covariance in self.model.covariances:
            parts.setdefault(covariance.term.name, []).append(covariance.effects)
        blocks = (NamedPositions(name, np.hstack(effects)) for name, effects in parts.items())
        serial = self.model.serial and self.model.serial.term.name
        return sorted(blocks, key=lambda block: (block.name == serial, block.positions.size))

    @cached_property
    def _by_level(self) -> list[NamedPositions]:
        factors = (
            NamedPositions(
                predictor.design.names[start].rpartition("[")[0],
                predictor.coefficients[:, start : start + size].T,
            )
            for predictor in self.model.predictors
            for start, size in predictor.design.slot_ranges
        )
        return sorted(factors, key=lambda block: block.positions.size) + self.groupings

    @cached_property
    def blocks(self) -> list[NamedPositions]:
        """All the parameters, in θ's order."""
        model = self.model
        blocks = [
            *(
                (f"{p.prefixes[0]}coef", p.coefficients.take(p.design.dense, 1))
                for p in model.predictors
            ),
            *((each.name, np.array([j])) for j, each in model.constant_parameters.items()),
            ("cuts", model.cuts),
            *((f"{name} ({own.item(0)})", own) for name, own in self._by_level),
        ]
        return [NamedPositions(name, positions) for name, positions in blocks if positions.size]

    @cached_property
    def order(self) -> Integers:
        """The model's parameter at each position of θ."""
        return np.concatenate([block.positions.ravel() for block in self.blocks])

    @cached_property
    def index(self) -> Integers:
        """The position in θ of each of the model's parameters."""
        return self.order.argsort()

    @cached_property
    def is_random(self) -> Flags:
        """Which positions of θ hold random effects."""
        return self.model.is_random[self.order]

    @cached_property
    def crossed(self) -> list[tuple[int, int]]:
        """The groups and width of each grouping in the tail, if several are large."""
        most = max(min(_MOST_DENSE_EFFECTS, _MOST_DENSE_CROSS // self.model.size), 16)
        large = [each.positions.shape for each in self.groupings if each.positions.size > most]
        return large if len(large) > 1 and not self.model.serial else []

    @cached_property
    def tail(self) -> tuple[int, int]:
        """The number of blocks in the curvature's tail, and their width."""
        if not self._by_level:
            return 0, 1
        if self.crossed:
            return sum(groups * width for groups, width in self.crossed), 1
        last = self._by_level[-1].positions
        if self.groupings or (self.tail_allowed and last.size >= _LEAST_TAIL):
            return len(last), last.shape[1]
        return 0, 1

    @cached_property
    def head(self) -> int:
        return self.model.size - self.tail[0] * self.tail[1]

    def set_parameter(self, theta: Floats, parameter: Parameter, value: float) -> None:
        """Give a family's parameter one value in all rows, in multiples of its unit."""
        model = self.model
        for position, own in model.constant_parameters.items():
            if own is parameter:
                theta[self.index[position]] = value
        for predictor in model.predictors:
            if predictor.parameter is parameter and predictor.design.intercept is not None:
                position = predictor.coefficients[0, predictor.design.intercept]
                theta[self.index[position]] = parameter.link.forward(
                    value * model.unit_of(parameter)
                )

    @cached_property
    def to_centred(self) -> Affine:
        """From θ to the centred parameters."""
        model, index = self.model, self.index
        units, base = np.ones(model.size), np.zeros(model.size)
        for position, parameter in model.constant_parameters.items():
            units[position] = 1.0 if position in model.hidden else model.unit_of(parameter)
        parts: list[Entries] = [(np.arange(model.size), index, units)]
        for predictor in model.predictors:
            design, (location, unit) = predictor.design, predictor.standardisation
            units[predictor.coefficients] = unit / predictor.column_scales
            for effects, term in zip(predictor.effects, design.groups, strict=True):
                units[effects] = unit / effect_scales(term)
            if design.intercept is not None:
                others = design.dense[1:]
                shifts = (predictor.column_means / predictor.column_scales)[others] * -unit
                for own in predictor.coefficients:
                    parts.append((own[design.intercept], index[own[others]], shifts))
                    base[own[design.intercept]] = location
        mapping = from_parts(parts, model.size)
        if self.recombination is not None:
            dense = index[model.main.coefficients[:, model.design.dense]]
            rest = np.arange(dense.size, model.size)
            parts = [
                (dense[:, :, None], dense[:, None], self.recombination),
                (rest, rest, np.ones(1)),
            ]
            mapping = mapping @ from_parts(parts, model.size)
        return Affine(mapping, base)
