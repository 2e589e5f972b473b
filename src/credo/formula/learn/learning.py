"""Learn from the data all that a formula needs, in as few passes as it allows."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Labels, match_levels
from credo.data.table import Table
from credo.errors import DataError, quoted, suggestion
from credo.formula.encode.coding import Levels, factor_of, too_large
from credo.formula.encode.groups import Grouping, learn_grouping
from credo.formula.encode.layout import Layout, lay_out
from credo.formula.encode.rows import require_room
from credo.formula.encode.selection import Needs, needs_of
from credo.formula.learn import moments
from credo.formula.learn.moments import Moments
from credo.formula.learn.pairing import paired_columns
from credo.formula.learn.passes import Learner, Request, run_together
from credo.formula.learn.spreads import Spreads, learn_spreads
from credo.formula.learn.survey import Counts, Survey, Tally, measure, survey
from credo.formula.learn.transforms import Polynomial, Scale, Spline, learn_transform
from credo.formula.parse.arithmetic import LEARNED
from credo.formula.parse.syntax import Node
from credo.formula.parse.terms import Formula, distinct
from credo.numerics.arrays import Floats

_ID_FROM = 1_000


class Learned(NamedTuple):
    """What the data adds to a formula.

    ``spreads`` has an entry for the formula's terms, and then one for each group term.
    """

    counts: Counts
    kinds: dict[str, str]
    levels: dict[str, tuple[str, ...]]
    group_levels: dict[str, tuple[str, ...]]
    transforms: dict[str, Scale | Polynomial | Spline]
    centres: dict[str, float]
    spreads: list[Spreads]
    groupings: list[Grouping]


@lru_cache(maxsize=64)
def fitting_needs(formula: Formula, weights: tuple[str, ...], others: tuple[str, ...]) -> Needs:
    """The columns that a fit reads."""
    needs = needs_of([formula.outcome, *formula.parts], formula.grouping_columns)
    return needs._replace(numbers=needs.numbers + others, weights=weights)


def text_columns(formula: Formula, kinds: Mapping[str, str]) -> frozenset[str]:
    """The columns that are factors without being asked to be."""
    return frozenset(p.word for p in formula.parts if p.kind == "name" and kinds[p.word] == "text")


def layouts_of(formula: Formula, kinds: Mapping[str, str], levels: Levels) -> tuple[Layout, ...]:
    """The layout of the formula's terms, and then that of each group term."""
    return lay_out(formula, tuple(levels.items()), text_columns(formula, kinds))


def first_survey(formula: Formula, needs: Needs, table: Table) -> Survey:
    """One chunk's part of the first pass."""
    return survey(table, needs, _stages(formula)[0][1], paired_columns(formula))


def learns_outcome(formula: Formula) -> bool:
    """Whether the outcome or an offset has a transform that must be learned first."""
    return any(map(_stage, (formula.outcome, *formula.offsets)))


def learn(formula: Formula, needs: Needs, chunks: Chunks[Table], found: Survey) -> Learned:
    """After the first pass, learn each layer of transforms, and measure the centred columns."""
    _require_rows(found.counts)
    texts = text_columns(formula, found.kinds)
    names = [name for part in formula.parts if (name := factor_of(part, texts)) is not None]
    factors = {name: _factor(name, found.tallies[name], formula) for name in names}
    levels = {name: tally.levels for name, tally in factors.items()}
    grouped = {name: _used(found.tallies[name]) for name in formula.grouping_columns}
    _refuse_ids(formula, texts, levels, found.counts)
    layouts = layouts_of(formula, found.kinds, levels)
    if chunks.in_memory:
        require_room(sum(layout.computed for layout in layouts), found.counts.used)

    measured = dict(zip(found.measured, np.array(found.moments).T, strict=True))
    transforms: dict[str, Any] = {}
    run = partial(run_together, chunks=chunks, needs=needs, transforms=transforms)
    for calls, expressions in _stages(formula)[1:]:
        arguments = {call.text: Moments(*measured[call.parts[0].text]) for call in calls}
        transforms |= run({c.text: learn_transform(c, arguments[c.text]) for c in calls})
        for text, argument in arguments.items():
            if isinstance(scale := transforms[text], Scale):
                measured[text] = _scaled(argument, scale)
        measured |= run({0: _measure([e for e in expressions if e.text not in measured])})[0]
    centres = {v.text: float(measured[v.text][1]) for v in formula.variates if v.text in measured}

    learners: dict[Any, Learner[Any]] = {
        group.columns: learn_grouping(group.columns, grouped) for group in formula.groups
    }
    for index, layout in enumerate(layouts):
        learners[index] = learn_spreads(layout, factors, measured, centres, found.counts.weight)
    results = run(learners)
    return Learned(
        found.counts,
        found.kinds,
        levels,
        {name: tally.levels for name, tally in grouped.items()},
        transforms,
        centres,
        [results[index] for index in range(len(layouts))],
        [results[group.columns] for group in formula.groups],
    )


def learned_calls(formula: Formula) -> list[Node]:
    """The calls of scale, poly and spline."""
    nodes = (node for part in (formula.outcome, *formula.parts) for node in part.walk())
    return distinct(node for node in nodes if node.calls(*LEARNED))


@lru_cache(maxsize=64)
def _stages(formula: Formula) -> list[tuple[list[Node], list[Node]]]:
    """The calls to learn at each stage, and the expressions that can then be measured."""
    calls = learned_calls(formula)
    # Nothing is learned from the outcome and offsets, but a fault in them should surface here.
    checked = [node for node in (formula.outcome, *formula.offsets) if not _stage(node)]
    wanted = [*formula.variates, *(call.parts[0] for call in calls)]
    wanted += [node for node in checked if not node.calls("C")]
    wanted = distinct(wanted)
    return [
        ([c for c in calls if _stage(c) == stage], [w for w in wanted if _stage(w) == stage])
        for stage in range(max(map(_stage, calls), default=0) + 1)
    ]


def _stage(node: Node) -> int:
    return node.calls(*LEARNED) + max(map(_stage, node.parts), default=0)


def _measure(expressions: Sequence[Node]) -> Learner[dict[str, Floats]]:
    if not expressions:
        return {}
    found = yield Request(partial(measure, expressions=expressions), moments.merge)
    return dict(zip((node.text for node in expressions), np.transpose(found), strict=True))


def _scaled(argument: Moments, scale: Scale) -> Floats:
    """The moments of scale(x), which follow from those of x without a pass."""
    shifts = np.array([0, scale.mean, 0, scale.mean, scale.mean, 0])
    return np.asarray(np.subtract(argument, shifts) / [1, *[scale.sd] * 5])


def _require_rows(counts: Counts) -> None:
    if counts.used:
        return
    if not counts.missing and not counts.weightless:
        raise DataError("The table has no rows. Check the file, or any filter applied to it.")
    if not counts.missing:
        raise DataError(
            "Every row has a weight of 0, so there is nothing to fit. Check the weights."
        )
    name, count = max(counts.missing_by_column.items(), key=lambda item: item[1])
    raise DataError(
        f"No row has a value in every column that the model uses: {quoted([name])} is missing in "
        f"{count:,} of {counts.missing + counts.weightless:,} rows. Fill it in, or leave it out."
    )


def _used(tally: Tally) -> Tally:
    return tally if tally.weights.all() else tally.take(np.flatnonzero(tally.weights).tolist())


def _factor(name: str, tally: Tally, formula: Formula) -> Tally:
    """A factor's levels that have rows, with the reference first."""
    tally = _used(tally)
    if len(tally.levels) < 2:
        raise DataError(
            f"{quoted([name])} has only one level, {quoted(tally.levels)}, in the rows used, so it "
            f'can have no effect. Remove it from the formula; after ".", subtract it with "-".'
        )
    if (reference := formula.references.get(name)) is None:
        return tally
    (first,), _ = match_levels(Labels(np.zeros(1, np.int32), (reference.strip(),)), tally.levels)
    if first < 0:
        raise DataError(
            f"{quoted([name])} has no level {quoted([reference])} in the rows used, so it cannot "
            f"be the reference. {suggestion(reference, tally.levels)}"
        )
    return tally.take([first, *range(first), *range(first + 1, len(tally.levels))])


def _refuse_ids(formula: Formula, texts: frozenset[str], levels: Levels, counts: Counts) -> None:
    """Refuse an interaction with a large factor that has about as many levels as there are rows."""
    rows = max(counts.used, counts.weight)
    ids = {name for name, own in levels.items() if len(own) > max(_ID_FROM, rows / 2)}
    for term in formula.terms if ids else ():
        for name in ids.intersection(factor_of(part, texts) for part in term if len(term) > 1):
            limit = f"there are only {rows:,.0f} rows"
            raise too_large(term, [name], levels, len(levels[name]) - 1, limit)
