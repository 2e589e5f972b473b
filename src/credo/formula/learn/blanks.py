"""Blank predictors: keep their rows by the missing-indicator method, or ask before losing them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.encode.contrasts import factor_of
from credo.formula.encode.matrix import by_column
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.encode.selection import Needs, counted
from credo.formula.learn.counts import RowCounts
from credo.formula.learn.first_pass import kinds_of, merged_kinds
from credo.formula.parse.names import subtracted
from credo.formula.parse.syntax import Expression, name_node
from credo.formula.parse.terms import Formula, RightSide, columns_of
from credo.statistics.moments import Moments


class KeptBlanks(NamedTuple):
    """``means`` fill each predictor's blanks, and are 0 for factors, which get a level.

    ``patterns`` has the columns that had blanks. Those with one number had them in the same rows.
    """

    means: dict[str, float]
    patterns: dict[str, int]

    def fills(self, fitting: bool) -> tuple[tuple[str, float], ...]:
        """A fit can keep only the blanks that it has a coefficient for."""
        return tuple(item for item in self.means.items() if item[0] in self.patterns or not fitting)


class BlankStatistics(NamedTuple):
    """The ``rows`` that lack at most predictors, with each predictor's ``blanks`` among them.

    ``digests`` hash the places of those blanks, and ``moments`` describe the other cells.
    """

    rows: int
    blanks: Counter[str]
    kinds: dict[str, str]
    digests: dict[str, bytes]
    moments: dict[str, Moments]

    @classmethod
    def of(cls, needs: Needs, table: Table) -> "BlankStatistics":
        rows = ModelFrame(table, needs)
        digests, moments = {}, {}
        for name, blank in rows.filled.items():
            digests[name] = blake2b(np.packbits(blank).tobytes()).digest()
            if name in rows.numbers and not blank.all():
                weights = None if rows.weights is None else rows.weights[~blank]
                moments[name] = Moments.of(rows.numbers[name].values[~blank], weights)
        kinds = kinds_of(rows)
        return cls(rows.count, Counter(counted(rows.filled)), kinds, digests, moments)

    def merge(self, later: "BlankStatistics") -> "BlankStatistics":
        both = self.moments.keys() & later.moments.keys()
        return BlankStatistics(
            self.rows + later.rows,
            self.blanks + later.blanks,
            merged_kinds(self.kinds, later.kinds),
            {n: blake2b(own + later.digests[n]).digest() for n, own in self.digests.items()},
            self.moments
            | later.moments
            | {n: self.moments[n].merge(later.moments[n]) for n in both},
        )

    def kept(self) -> KeptBlanks:
        """How to keep all the rows."""
        if empty := [name for name, count in self.blanks.items() if count == self.rows]:
            raise DataError(
                f"There is nothing but blanks in {quoted(empty)}. Leave that out of the formula; "
                f'after ".", write "{subtracted(empty)}".'
            )
        means = {name: float(self.moments.get(name, Moments()).mean) for name in self.digests}
        blanked = {name: digest for name, digest in self.digests.items() if self.blanks[name]}
        numbers = {digest: number for number, digest in enumerate(blanked.values())}
        return KeptBlanks(means, {name: numbers[digest] for name, digest in blanked.items()})


def blank_statistics(
    formula: Formula, needs: Needs, roles: tuple[str, ...], chunks: Chunks[Table]
) -> BlankStatistics:
    """Make one pass. No blank is kept in the outcome, an offset, or one of the ``roles``."""
    required = {*columns_of([*formula.response.required, *formula.offsets]), *roles}
    fills = tuple((name, 0.0) for name in formula.predictor_columns if name not in required)
    summarise = partial(BlankStatistics.of, needs._replace(fills=fills))
    return chunks.reduce(summarise, BlankStatistics.merge)


def refuse_heavy_loss(counts: RowCounts, found: BlankStatistics) -> None:
    """Ask what to do if blank predictors would lose over half the rows."""
    if 2 * counts.used >= found.rows:
        return
    ranked = found.blanks.most_common()
    worst = [name for name, count in ranked if 2 * count > found.rows] or [ranked[0][0]]
    ways = [f'Leave the worst columns out of the formula (after ".", write "{subtracted(worst)}")']
    if ranked[0][1] < found.rows:
        ways.append('keep every row with blanks="keep" (--blanks keep)')
    if counts.used:
        ways.append(f'fit the {counts.used:,} anyway with blanks="drop" (--blanks drop)')
    raise DataError(
        f"Dropping the rows with blanks would leave {counts.used:,} of {found.rows:,}: "
        f"{by_column(found.blanks, 'is blank')}. {', or '.join(ways)}."
    )


def with_indicators(
    formula: Formula, patterns: Mapping[str, int], texts: frozenset[str]
) -> Formula:
    """The formula with a term ``blank(x)`` wherever a number x that had blanks is used."""
    sides = {name: _with_indicators(side, patterns, texts) for name, side in formula.sides.items()}
    return replace(formula, sides=sides) if patterns else formula


def _with_indicators(
    side: RightSide, patterns: Mapping[str, int], texts: frozenset[str]
) -> RightSide:
    """Columns that are blank in the same rows share one indicator, or a factor's blank level."""
    factors = [factor_of(term[0], texts) for term in side.terms if len(term) == 1]
    covered = {patterns[name] for name in factors if name and name in patterns}
    numeric = (part for term in side.every_term for part in term if not factor_of(part, texts))
    terms = list(side.terms)
    for name in columns_of(numeric):
        if name in patterns and patterns[name] not in covered:
            covered.add(patterns[name])
            column = name_node(name)
            terms.append((Expression("call", f"blank({column.text})", "blank", (column,)),))
    return side._replace(terms=tuple(sorted(terms, key=len)))
