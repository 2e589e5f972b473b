"""The design of one linear predictor: its fixed effects, random effects and offset."""

from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import numpy as np

from credo.formula.encode.centring import Triplets
from credo.formula.encode.encoding import Encoder
from credo.formula.encode.groups import Grouping, GroupTerm, group_codes, group_labels
from credo.formula.encode.layout import ColumnLayout, TermColumns
from credo.formula.encode.matrix import AveragedLevels, DenseColumn, DesignMatrix, IndicatorColumns
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.learn.learning import LearnedState, layouts_of
from credo.formula.learn.spreads import Spreads
from credo.formula.parse.syntax import name_node
from credo.formula.parse.terms import Formula, RandomTerm, RightSide
from credo.numerics.arrays import Floats, Integers, frozen


@dataclass(frozen=True, eq=False)
class PredictorDesign:
    """The centred model of one linear predictor. Its coefficients θ match ``names`` by position."""

    _formula: Formula
    _learned: LearnedState
    _name: str

    @cached_property
    def _span(self) -> slice:
        """Where its layouts are among those of all sides."""
        sides = self._formula.sides
        before = takewhile(lambda name: name != self._name, sides)
        start = sum(1 + len(sides[name].groups) for name in before)
        return slice(start, start + 1 + len(sides[self._name].groups))

    @cached_property
    def _layouts(self) -> tuple[ColumnLayout, ...]:
        return layouts_of(self._formula, self._learned.kinds, self._learned.levels)[self._span]

    @cached_property
    def _spreads(self) -> list[Spreads]:
        return self._learned.spreads[self._span]

    @cached_property
    def _groupings(self) -> list[tuple[RandomTerm, Grouping]]:
        found = dict(zip(self._formula.groups, self._learned.groupings, strict=True))
        return [(group, found[group]) for group in self._formula.sides[self._name].groups]

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the printed coefficients."""
        return self._layouts[0].names

    @property
    def terms(self) -> tuple[TermColumns, ...]:
        """The terms, the intercept included, with the positions of their coefficients."""
        return self._layouts[0].terms

    @property
    def intercept(self) -> int | None:
        """The position whose centred column is the constant 1, if there is one."""
        return self._layouts[0].constant

    @cached_property
    def to_printed(self) -> Triplets:
        """The rows, columns and values of the sparse matrix T with printed = T θ."""
        return self._layouts[0].to_printed(self._learned.centres)

    @property
    def mean(self) -> Floats:
        """The weighted mean of each centred column."""
        return frozen(self._spreads[0].mean)

    @property
    def sd(self) -> Floats:
        """The sd of each centred column, dividing by the total weight. It is 0 for a constant."""
        return frozen(self._spreads[0].sd)

    @property
    def gap(self) -> Floats:
        """The distance between a centred column's values if it has exactly two, and else 0."""
        return frozen(self._spreads[0].gap)

    @property
    def slot_ranges(self) -> tuple[tuple[int, int], ...]:
        """The start and size of each slot that ``encode`` gives."""
        return self._layouts[0].slots

    @property
    def dense(self) -> Integers:
        """The columns that are in no slot, which start with the constant if there is one."""
        return self._layouts[0].dense

    @cached_property
    def groups(self) -> tuple[GroupTerm, ...]:
        """The group terms."""
        learned, terms = self._learned, []
        for index, (group, grouping) in enumerate(self._groupings, 1):
            layout = self._layouts[index]
            levels = group_labels(grouping.cells, [learned.group_levels[c] for c in group.columns])
            rows, columns, values = layout.to_printed(learned.centres)
            matrix = np.zeros((len(layout.names),) * 2)
            matrix[rows, columns] = values
            _, sd, gap = self._spreads[index]
            arrays = map(frozen, (matrix, sd, gap, grouping.counts))
            name = self._grouping_name(group.columns)
            terms.append(GroupTerm(name, levels, layout.names, group.correlated, *arrays))
        return tuple(terms)

    def _grouping_name(self, columns: tuple[str, ...]) -> str:
        """Odd names keep their backticks if two groupings would otherwise share a name."""
        groupings = {group.columns for group in self._formula.groups}
        plain = len({":".join(own) for own in groupings}) == len(groupings)
        return ":".join(name if plain else name_node(name).text for name in columns)

    def _matrix(
        self, rows: ModelFrame, encoder: Encoder, fitting: bool, groups: bool
    ) -> DesignMatrix:
        matrix = offset_alone(self._formula.sides[self._name], rows)
        columns = list(encoder.columns(self._layouts[0]))
        matrix.dense.extend(column for column in columns if isinstance(column, DenseColumn))
        matrix.slots.extend(column for column in columns if isinstance(column, IndicatorColumns))
        matrix.averaged.extend(column for column in columns if isinstance(column, AveragedLevels))
        levels = self._learned.group_levels
        for index, (group, grouping) in enumerate(self._groupings if groups else (), 1):
            codes, new = group_codes(rows, group.columns, levels, grouping, fitting)
            matrix.groups.append((codes, encoder.effects(self._layouts[index])))
            matrix.new_groups.append(new)
        return matrix


def offset_alone(side: RightSide, rows: ModelFrame) -> DesignMatrix:
    """A matrix that has its offset, and no columns yet."""
    offsets = [rows.values(offset) for offset in side.offsets]
    offset = sum(offsets[1:], start=offsets[0]) if offsets else None
    return DesignMatrix(rows.count, offset, [], [], [], [], [])
