"""Fill some of a table's columns from one joint model, with values that each could hold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import numpy as np

from credo.data.table import Table
from credo.distributions.fitting.expectation_maximisation import State
from credo.distributions.fitting.gaps import Gaps
from credo.imputation.columns import HeldValues
from credo.imputation.donors import donor_chances, quantiles
from credo.imputation.model import Imputation, drawn
from credo.numerics.arrays import Floats
from credo.numerics.row_blocks import map_blocks
from credo.statistics.batch import Batch

FilledColumns: TypeAlias = dict[str, object]


def added_names(column: HeldValues) -> list[str]:
    """The columns that say how sure a filled value is."""
    return [column.name + end for end in (["_prob"] if column.is_text else ["_lower", "_upper"])]


@dataclass(frozen=True)
class Filler:
    """The ``columns`` of a model, and the ``targets`` among them, whose gaps it fills."""

    columns: Sequence[HeldValues]
    targets: Sequence[HeldValues]
    restrict: bool

    @property
    def labels(self) -> list[str]:
        own = ([f"{c.name}[{n}]" for n in c.labels[1:]] or [c.name] * c.width for c in self.columns)
        return [label for labels in own for label in labels]

    def cells(self, table: Table) -> Floats:
        return np.vstack([column.encoded(table).T for column in self.columns]).T

    @cached_property
    def _starts(self) -> dict[str, int]:
        starts = accumulate((column.width for column in self.columns), initial=0)
        return dict(zip((column.name for column in self.columns), starts, strict=False))

    @property
    def _from_donors(self) -> list[HeldValues]:
        varying = (column for column in self.targets if column.width)
        return [c for c in varying if c.is_text or (self.restrict and c.is_restricted)]

    def _blocks(self, table: Table) -> list[Batch]:
        return Batch(self.cells(table), place=lambda row: f"in {table.place(row)}").blocks()

    def estimates(self, model: Imputation | None, tail: float, table: Table) -> FilledColumns:
        """Each target with its best guesses, and the columns of ``added_names``."""
        multiples = model.quantiles(tail) if model else np.empty(0)
        logged = np.array([self._starts[c.name] for c in self.targets if c.logged], dtype=np.intp)

        def fill(block: Batch) -> Floats:
            assert model is not None
            found = model.intervals(multiples, block, logged)
            for column in self._from_donors:
                start, values = self._starts[column.name], column.candidates[0][:, 0]
                rows = np.flatnonzero(np.isnan(block.x[:, start]))
                chances, suits = donor_chances(model.state, block.x[rows], start, column)
                rows, chances = rows[suits], chances[suits]
                if column.is_text:
                    found[:2, rows, start] = chances.argmax(axis=1), chances.max(axis=1)
                    continue
                ends = [values[quantiles(chances, level)] for level in (tail, 1 - tail)]
                middle = values[quantiles(chances, 0.5)] if column.is_listed else chances @ values
                found[:, rows, start] = [middle.clip(*ends), *ends]
            return found

        blocks = map_blocks(fill, self._blocks(table)) if model else []
        return self._columns(table, blocks, parts=3)

    def draws(self, state: State | None, seed: int, table: Table) -> FilledColumns:
        """Each target with random values. Each that comes from donors then informs the rest."""

        def fill(block: Batch) -> Floats:
            assert state is not None
            x, levels = block.x.copy(), []
            rng = np.random.default_rng([seed, Gaps.of(block).key, 1])
            for column in self._from_donors:
                start = self._starts[column.name]
                rows = np.flatnonzero(np.isnan(x[:, start]))
                chances, suits = donor_chances(state, x[rows], start, column)
                rows, chosen = rows[suits], quantiles(chances, rng.random(len(rows)))[suits]
                x[rows, start : start + column.width] = column.candidates[0][chosen]
                levels += [(rows, start, chosen)] * column.is_text
            x = drawn(state, seed, block._replace(x=x))
            for rows, start, chosen in levels:
                x[rows, start] = chosen
            return x[None]

        blocks = map_blocks(fill, self._blocks(table)) if state else []
        return self._columns(table, blocks, parts=1)

    def _columns(self, table: Table, blocks: list[Floats], parts: int) -> FilledColumns:
        """In the ``blocks``, a gap in text has its level's number and then its probability."""
        columns: FilledColumns = {}
        for column in self.targets:
            names = [column.name, *added_names(column)][:parts]
            if column.width:
                found = np.hstack([block[..., self._starts[column.name]] for block in blocks])
            else:
                constant = [0.0, 1.0, 1.0] if column.is_text else [column.moments.low] * 3
                found = np.repeat(np.array(constant)[:parts, None], table.rows, axis=1)
            if column.is_text:
                sure = np.where(table.labels(column.name, column.labels).missing, found[1:2], 1.0)
                columns |= zip(names, [column.with_levels(table, found[0]), *sure], strict=True)
                continue
            own, found = (
                table.numbers(column.name).values,
                np.exp(found) if column.logged else found,
            )
            found = np.where(np.isnan(own), column.nearest(found) if self.restrict else found, own)
            if parts > 1:  # A bound may have moved one of the three past another.
                found[1:] = found.min(axis=0), found.max(axis=0)
            whole = self.restrict and column.whole and math.hypot(*column.moments[4:]) < 2**50
            columns |= zip(names, found.astype(np.int64) if whole else found, strict=True)
        return columns
