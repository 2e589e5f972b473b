"""Fill a table's missing numbers from its other columns."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks, as_chunks
from credo.data.columns import Labels, Numbers, match_levels
from credo.data.table import Table
from credo.distributions.fitting.vector_rows import Block, Vectors, table_blocks
from credo.errors import DataError, LimitError, ParameterError, quoted, require_choice
from credo.files import PathLike
from credo.imputation.model import Imputer, drawn
from credo.numerics.arrays import Floats, Seed, generator, tails, whole_number
from credo.numerics.keywords import require_names, strict
from credo.numerics.row_blocks import map_blocks
from credo.statistics.moments import Moments

MOST_LEVELS = 200
MOST_DRAWS = 10_000


@strict
def impute(
    data: Any,
    columns: Sequence[str] | None = None,
    *,
    family: str = "normal",
    weights: str | None = None,
    prob: float = 0.95,
    draws: int | None = None,
    rng: Seed = None,
    to: PathLike | None = None,
) -> Any:
    """The table with each missing number filled from the rest of its row.

    ``columns``, by default all the numeric ones, are modelled as one multivariate "normal" or
    "student". A text or date column that is named helps to predict, and is not itself filled. Each
    column with gaps gains ``<name>_lower`` and ``<name>_upper``, an approximate ``prob`` interval.
    ``weights`` names a column that says how many times each row counts in the model.

    With ``draws``, the result is instead a list of that many tables for multiple imputation, whose
    gaps are drawn from the posterior. ``to`` names a file to write in place of a result, or is "-"
    for standard output. There, draws are stacked and numbered in a column ``draw``.

    >>> impute({"x": [1, 2, 3, 4, 5], "y": [2, 5, 5, 8, None]})["y"][4]
    9.4999...
    """
    require_choice("family", family, ["normal", "student"])
    tail, source = tails(prob)[0], generator(rng)
    if draws is not None and whole_number("draws", draws) > MOST_DRAWS:
        raise LimitError(f"draws may be at most {MOST_DRAWS:,}, not {draws:,}. 20 to 100 is usual.")
    if isinstance(data, np.ndarray) and data.ndim == 2:
        data = {f"x{place}": column for place, column in enumerate(data.T)}
    chunks = as_chunks(data)
    require_names(weights=weights)
    plan = _Plan.of(chunks, columns, weights)
    if plan.levels and family == "student":
        raise ParameterError(
            f'The student family takes no text, as in {quoted(plan.levels)}. Use family="normal".'
        )
    suffixes = ("", "_lower", "_upper") if draws is None else ("",)
    numbered = draws is not None and to is not None
    added = [name + suffix for name in plan.gaps for suffix in suffixes[1:]] + ["draw"] * numbered
    if taken := [name for name in added if name in chunks.names]:
        raise DataError(f"The result adds {quoted(taken)}, which the table has. Rename it first.")
    fills: list[Callable[[Block], Floats] | None] = [None] * (draws or 1)
    df = np.inf
    if plan.gaps.keys() - plan.constants.keys():
        rows = Vectors.of_chunks(chunks, plan.cells, plan.labels, weights)
        imputer = Imputer(rows, family == "student")
        fills, df = [partial(imputer.model.intervals, tail)], imputer.model.state.df
        if draws is not None:
            states = list(imputer.states(draws, source))
            fills = [partial(drawn, state, int(source.integers(2**63))) for state in states]
    logging.getLogger("credo").info(plan.report(df, prob if draws is None else None))
    works = [
        partial(plan.answer, fill, suffixes, number if numbered else None)
        for number, fill in enumerate(fills, 1)
    ]
    if to is None:
        return chunks.answer(works[0]) if draws is None else [chunks.answer(work) for work in works]
    from credo.data.io.write import write_frames

    return write_frames(chain.from_iterable(map(chunks.each, works)), None if to == "-" else to)


class _Survey(NamedTuple):
    """One column: its numbers or its levels, and how many cells it could have filled."""

    moments: Moments
    levels: frozenset[str]
    gaps: int
    dated: bool

    def merge(self, other: "_Survey") -> "_Survey":
        moments, levels = self.moments.merge(other.moments), self.levels | other.levels
        if len(levels) > MOST_LEVELS:
            levels = frozenset(sorted(levels)[: MOST_LEVELS + 1])
        return _Survey(moments, levels, self.gaps + other.gaps, self.dated or other.dated)


def _survey(names: Sequence[str], weights: str | None, table: Table) -> list[_Survey]:
    counted = slice(None) if weights is None else table.weights(weights) > 0

    def of(column: Numbers | Labels) -> _Survey:
        if isinstance(column, Labels):
            levels = frozenset(column.take(counted).used().levels[: MOST_LEVELS + 1])
            return _Survey(Moments(), levels, int(column.missing.sum()), False)
        missing = column.missing
        present = column.values[counted][~missing[counted]]
        return _Survey(Moments.of(present), frozenset(), int(missing.sum()), column.dated)

    return [of(table.column(name)) for name in names]


def _merge(one: list[_Survey], other: list[_Survey]) -> list[_Survey]:
    return [mine.merge(theirs) for mine, theirs in zip(one, other, strict=True)]


class _Plan(NamedTuple):
    """The columns that vary, the text that helps, and the columns to fill with their gap counts."""

    numbers: list[str]
    levels: dict[str, list[str]]
    constants: dict[str, float]
    gaps: dict[str, int]

    @classmethod
    def of(
        cls, chunks: Chunks[Table], columns: Sequence[str] | None, weights: str | None
    ) -> "_Plan":
        every = [name for name in chunks.names if weights is None or name != chunks.find(weights)]
        asked = every if columns is None else [columns] if isinstance(columns, str) else columns
        names = list(dict.fromkeys(chunks.find(name) or name for name in asked))
        plan = cls([], {}, {}, {})
        try:
            surveys = chunks.reduce(partial(_survey, names, weights), _merge)
        except DataError as error:
            if columns is not None:
                raise
            raise DataError(
                f"{error} To leave a column out, list the others in columns."
            ) from error
        for name, found in zip(names, surveys, strict=True):
            if columns is None and (found.dated or not found.moments.weight):
                continue
            if not found.moments.weight:
                if not 0 < len(found.levels) <= MOST_LEVELS:
                    cause = f"has more than {MOST_LEVELS} levels" if found.levels else "is empty"
                    raise DataError(f"{quoted([name])} {cause}, so it cannot help. Leave it out.")
                plan.levels[name] = sorted(found.levels)
                continue
            if found.moments.low == found.moments.high and np.isfinite(found.moments.low):
                plan.constants[name] = found.moments.low
            else:
                plan.numbers.append(name)
            if found.gaps and not found.dated:
                plan.gaps[name] = found.gaps
        if not plan.numbers and not plan.constants:
            raise DataError(f"Only numbers can be imputed, and {quoted(names)} hold none.")
        return plan

    @property
    def labels(self) -> list[str]:
        indicators = (f"{name}[{level}]" for name, own in self.levels.items() for level in own[1:])
        return [*self.numbers, *indicators]

    def cells(self, table: Table) -> Floats:
        """The numbers, and then an indicator for each level but the first."""
        columns = [table.numbers(name).values for name in self.numbers]
        for name, levels in self.levels.items():
            codes = match_levels(table.labels(name, levels), levels)[0]
            columns += [np.where(codes < 0, np.nan, codes == i) for i in range(1, len(levels))]
        return np.array(columns).T

    def answer(
        self,
        fill: Callable[[Block], Floats] | None,
        suffixes: Sequence[str],
        number: int | None,
        table: Table,
    ) -> Any:
        """The chunk with its gaps filled. ``fill`` gives a matrix for each of the ``suffixes``."""
        blocks = [] if fill is None else map_blocks(fill, table_blocks(self.cells, None, table))
        columns = {}
        for name in self.gaps:
            for part, suffix in enumerate(suffixes):
                if name in self.constants:
                    own = table.numbers(name)
                    columns[name + suffix] = np.where(own.missing, self.constants[name], own.values)
                else:
                    place = self.numbers.index(name)
                    columns[name + suffix] = np.concatenate([b[part, :, place] for b in blocks])
        numbering = {} if number is None else {"draw": np.full(table.rows, number)}
        return table.answer(columns | numbering, keep=True)

    def report(self, df: float, prob: float | None) -> str:
        used = quoted([*self.numbers, *self.constants, *self.levels], 12)
        if not self.gaps:
            return f"No number is missing in {used}."
        counts = ", ".join(f"{count:,} in {quoted([name])}" for name, count in self.gaps.items())
        family = "normal" if df == np.inf else f"Student-t (df {df:.3g})"
        intervals = "" if prob is None else f" The {100 * prob:g}% intervals are approximate."
        return (
            f"Missing cells filled: {counts}. The model is a multivariate {family} of {used}, "
            f"which assumes that a cell's own value is not why it is missing.{intervals}"
        )
