"""The design of one linear predictor: its fixed effects, random effects and offset."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import repeat, takewhile

import numpy as np

from credo.formula.encode.centring import Triplets
from credo.formula.encode.encoding import Encoder
from credo.formula.encode.groups import Grouping, GroupTerm, group_codes, group_labels, serial_codes
from credo.formula.encode.layout import ColumnLayout, TermColumns
from credo.formula.encode.matrix import AveragedLevels, DenseColumn, DesignMatrix, IndicatorColumns
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.encode.smooths import SmoothColumns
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
        (mean, sd, gap), *others = self._learned.spreads[self._span]
        sd, zeros = np.concatenate([sd, *(s.basis.sds for s in self.smooths)]), 0.0 * self._curved
        return [Spreads(np.append(mean, zeros), sd, np.append(gap, zeros)), *others]

    @cached_property
    def _groupings(self) -> list[tuple[RandomTerm, Grouping]]:
        found = dict(zip(self._formula.groups, self._learned.groupings, strict=True))
        return [(group, found[group]) for group in self._formula.sides[self._name].groups]

    @cached_property
    def smooths(self) -> tuple[SmoothColumns, ...]:
        """Each curve or surface. Their columns follow those of the ordinary terms."""
        sides, found, start = self._formula.sides, [], len(self._layouts[0].names)
        before = takewhile(lambda name: name != self._name, sides)
        first = sum(len(sides[name].smooths) for name in before)
        for index, term in enumerate(sides[self._name].smooths, first):
            basis = self._learned.bases[index]
            curves: list[tuple[int | None, str]] = [(None, term.label)]
            if by := term.by and term.by.parts[0].word:
                levels = self._learned.levels[by]
                curves = [(k, f"{term.label}:{by}[{level}]") for k, level in enumerate(levels)]
            for level, name in curves:
                positions = range(start, start := start + len(basis.sds))
                found.append(SmoothColumns(name, index, level, basis, positions, bool(term.size)))
        return tuple(found)

    @cached_property
    def smoothed(self) -> list[int]:
        """The coefficients that only smooths have: their effects, and their straight lines."""
        only = self._formula.sides[self._name].smoothed
        lines = (b for b in self._layouts[0].blocks if any(name in only for name, _ in b.powers))
        positions = [j for block in lines for j in range(block.start, block.start + block.size)]
        return [*positions, *self._curved.tolist()]

    @cached_property
    def _curved(self) -> Integers:
        return np.arange(len(self._layouts[0].names), len(self.names))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the printed coefficients."""
        curved = (f"{s.name}[{k + 1}]" for s in self.smooths for k in range(len(s.positions)))
        return (*self._layouts[0].names, *curved)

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
        # A smooth's line stays centred, so that other coefficients are not read at its 0.
        kept = dict.fromkeys(self._formula.sides[self._name].smoothed, 0.0)
        plain, curved = self._layouts[0].printing.at(self._learned.centres | kept), self._curved
        rows, columns = np.append(plain.rows, curved), np.append(plain.columns, curved)
        return Triplets(rows, columns, np.append(plain.values, np.ones(len(curved))))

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

    @cached_property
    def dense(self) -> Integers:
        """The columns that are in no slot, which start with the constant if there is one."""
        return frozen(np.append(self._layouts[0].dense, self._curved))

    @cached_property
    def groups(self) -> tuple[GroupTerm, ...]:
        """The group terms."""
        learned, terms = self._learned, []
        for index, (group, grouping) in enumerate(self._groupings, 1):
            layout = self._layouts[index]
            own = [learned.group_levels[column] for column in group.columns]
            levels = own[0] if len(own) == 1 else group_labels(grouping.cells, own)
            name, counts = self._grouping_name(group.columns), grouping.counts
            if group.time and (timeline := grouping.timeline):
                name = f"ar1({group.time.word}{'|' * bool(name)}{name})"
                levels = timeline.labels(levels, learned.kinds[group.time.word] == "dates")
                counts = np.ones(len(levels))
            rows, columns, values = layout.printing.at(learned.centres)
            matrix = np.zeros((len(layout.names),) * 2)
            matrix[rows, columns] = values
            _, sd, gap = self._spreads[index]
            matrix, sd, gap, counts = map(frozen, (matrix, sd, gap, counts))
            terms.append(
                GroupTerm(
                    name,
                    levels,
                    layout.names,
                    group.correlated,
                    matrix,
                    sd,
                    gap,
                    counts,
                    grouping.timeline,
                )
            )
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
        self._add_smooths(matrix, rows, encoder)
        levels = self._learned.group_levels
        for index, (group, grouping) in enumerate(self._groupings if groups else (), 1):
            codes, new = group_codes(rows, group.columns, levels, grouping, fitting)
            near = None
            if group.time and grouping.timeline:
                times = rows.values(group.time)
                codes, new, near = serial_codes(rows, times, codes, new, grouping.timeline)
                if fitting:
                    rows.refuse(
                        codes < 0,
                        f"The model has no effect at {group.time.text} =",
                        times,
                        "Fit it again on all the rows.",
                    )
            matrix.neighbours.append(None if fitting else near)
            matrix.groups.append((codes, encoder.effects(self._layouts[index])))
            matrix.new_groups.append(new)
        return matrix

    def _add_smooths(self, matrix: DesignMatrix, rows: ModelFrame, encoder: Encoder) -> None:
        for _, index, level, basis, positions, _ in self.smooths:
            term = self._formula.smooths[index]
            arguments = [rows.values(argument) for argument in term.arguments]
            if not level:  # The levels share the columns and cells of the first.
                columns, cells = basis.columns(arguments), partial(basis.box.cells, arguments)
            share = encoder.indicator(term.by.parts[0].word, level or 0) if term.by else None
            own = columns if share is None else columns * share
            matrix.dense.extend(map(DenseColumn, positions, own, repeat(0.0)))
            matrix.places.append((cells, share))


def offset_alone(side: RightSide, rows: ModelFrame) -> DesignMatrix:
    """A matrix that has its offset, and no columns yet."""
    offsets = [rows.values(offset) for offset in side.offsets]
    offset = sum(offsets[1:], start=offsets[0]) if offsets else None
    return DesignMatrix(rows.count, offset, [], [], [], [], [], [], [])
