"""Learn from the data all that a formula needs, in as few passes as it allows."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Labels, match_levels
from credo.data.options import Convention
from credo.data.table import Table
from credo.errors import DataError, quoted, suggestion
from credo.formula.encode.contrasts import Levels, factor_of
from credo.formula.encode.derived import OTHER
from credo.formula.encode.groups import Grouping
from credo.formula.encode.layout import ColumnLayout, lay_out
from credo.formula.encode.model_frame import require_room
from credo.formula.encode.selection import Needs
from credo.formula.encode.smooths import Basis
from credo.formula.learn.blanks import KeptBlanks
from credo.formula.learn.counts import RowCounts
from credo.formula.learn.first_pass import DesignStatistics, first_pass, measure
from credo.formula.learn.groupings import learn_grouping
from credo.formula.learn.identifiers import refuse_crossed_ids, refuse_dotted_ids
from credo.formula.learn.passes import Learner, PassRequest, run_together
from credo.formula.learn.smooths import learn_basis
from credo.formula.learn.spreads import Spreads, learn_spreads
from credo.formula.learn.transforms import Scale, Transform, learn_transform
from credo.formula.outcome import inverted, sole_column
from credo.formula.parse.arithmetic import LEARNED, literal
from credo.formula.parse.derived import compared, compares_text
from credo.formula.parse.names import subtracted
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import Formula, distinct
from credo.numerics.arrays import Floats
from credo.statistics.levels import BLANK, LevelWeights
from credo.statistics.moments import Moments


class LearnedState(NamedTuple):
    """What the data adds to a formula.

    ``spreads`` has an entry for each layout, ``groupings`` for each group term and ``bases`` for
    each smooth.
    ``one_sided`` says that the outcome takes no power or reciprocal of a negative number.
    """

    counts: RowCounts
    kinds: dict[str, str]
    conventions: dict[str, Convention]
    blanks: KeptBlanks
    levels: dict[str, tuple[str, ...]]
    level_weights: dict[str, Floats]
    group_levels: dict[str, tuple[str, ...]]
    transforms: dict[str, Transform]
    centres: dict[str, float]
    spreads: list[Spreads]
    groupings: list[Grouping]
    bases: list[Basis]
    one_sided: bool


def text_columns(formula: Formula, kinds: Mapping[str, str]) -> frozenset[str]:
    """The columns that are factors without being asked to be."""
    return frozenset(p.word for p in formula.parts if p.kind == "name" and kinds[p.word] == "text")


def layouts_of(
    formula: Formula, kinds: Mapping[str, str], levels: Levels
) -> tuple[ColumnLayout, ...]:
    """For each side in turn, the layout of its terms and then that of each group term."""
    return lay_out(formula, tuple(levels.items()), text_columns(formula, kinds))


def first_statistics(formula: Formula, needs: Needs, table: Table) -> DesignStatistics:
    """One chunk's part of the first pass."""
    return first_pass(formula, needs, _stages(formula)[0][1], table)


def learns_outcome(formula: Formula) -> bool:
    """Whether the outcome or an offset has a transform that must be learned first."""
    return any(map(_stage, (formula.outcome, *formula.offsets)))


def learn(
    formula: Formula,
    needs: Needs,
    blanks: KeptBlanks,
    chunks: Chunks[Table],
    found: DesignStatistics,
) -> LearnedState:
    """After the first pass, learn each layer of transforms, and measure the centred columns."""
    counts = found.counts
    _require_rows(counts)
    texts = text_columns(formula, found.kinds)
    measured = _by_expression(found.measured, found.moments)
    names = [name for part in formula.parts if (name := factor_of(part, texts)) is not None]
    tallies = {name: _pooled(formula, name, own.used()) for name, own in found.tallies.items()}
    needs = needs._replace(lumps=lumps_of(formula, {n: own.levels for n, own in tallies.items()}))
    _require_matches(formula, measured)
    _require_events(formula, counts)
    factors = {name: tallies[name] for name in names}
    _require_levels(factors)
    factors = {name: _reference_first(name, tally, formula) for name, tally in factors.items()}
    levels = {name: tally.levels for name, tally in factors.items()}
    refuse_dotted_ids(formula, levels, measured, counts)
    refuse_crossed_ids(formula, texts, levels, counts)
    layouts = layouts_of(formula, found.kinds, levels)
    if chunks.in_memory:
        require_room(sum(layout.computed for layout in layouts), counts.used)

    transforms: dict[str, Transform] = {}
    run = partial(run_together, chunks=chunks, needs=needs, transforms=transforms)
    for calls, expressions in _stages(formula)[1:]:
        learned = run([learn_transform(call, measured[call.parts[0].text]) for call in calls])
        for call, transform in zip(calls, learned, strict=True):
            transforms[call.text] = transform
            if isinstance(transform, Scale):
                measured[call.text] = transform.moments(measured[call.parts[0].text])
        measured |= run([_measure([e for e in expressions if e.text not in measured])])[0]
    centres = {v.text: float(measured[v.text].mean) for v in formula.variates if v.text in measured}

    grouped = {name: tallies[name] for name in formula.grouping_columns}
    learners: list[Learner[Any]] = [
        *(learn_basis(smooth, measured, levels) for smooth in formula.smooths),
        *(learn_spreads(layout, factors, measured, centres, counts.weight) for layout in layouts),
        *(learn_grouping(group, grouped, found.kinds) for group in formula.groups),
    ]
    results = run(learners)
    bases, results = results[: len(formula.smooths)], results[len(formula.smooths) :]
    return LearnedState(
        counts=counts,
        kinds=found.kinds,
        conventions=found.conventions,
        blanks=blanks,
        levels=levels,
        level_weights={name: tally.weights for name, tally in factors.items()},
        group_levels={name: tally.levels for name, tally in grouped.items()},
        transforms=transforms,
        centres=centres,
        spreads=results[: len(layouts)],
        groupings=results[len(layouts) :],
        bases=bases,
        one_sided=_is_one_sided(formula.outcome, transforms, measured),
    )


def relearn_groups(
    formula: Formula, needs: Needs, learned: LearnedState, chunks: Chunks[Table]
) -> LearnedState:
    """The state with the groups of these rows."""
    found = chunks.reduce(partial(first_pass, formula, needs, ()), DesignStatistics.merge)
    grouped = {name: found.tallies[name].used() for name in formula.grouping_columns}
    learners = [learn_grouping(group, grouped, learned.kinds) for group in formula.groups]
    return learned._replace(
        group_levels={name: tally.levels for name, tally in grouped.items()},
        groupings=run_together(learners, chunks, needs, {}),
    )


def _is_one_sided(
    outcome: Expression, transforms: Mapping[str, Transform], measured: Mapping[str, Moments]
) -> bool:
    if (transform := inverted(outcome, transforms)) is None:
        return False
    own = measured[sole_column(outcome)[0].text]
    return transform.is_one_sided(np.array([own.low, own.high]))


def learned_calls(formula: Formula) -> list[Expression]:
    """The calls of scale, poly and spline."""
    nodes = (node for part in (formula.outcome, *formula.parts) for node in part.walk())
    return distinct(node for node in nodes if node.calls(*LEARNED))


@lru_cache(maxsize=64)
def _stages(formula: Formula) -> list[tuple[list[Expression], list[Expression]]]:
    """The calls to learn at each stage, and the expressions that can then be measured."""
    calls = learned_calls(formula)
    # Nothing is learned from the outcome and offsets, but a fault in them should surface here.
    checked = [node for node in (formula.outcome, *formula.offsets) if not _stage(node)]
    wanted = [*formula.variates, *(call.parts[0] for call in calls)]
    wanted += [argument for smooth in formula.smooths for argument in smooth.arguments]
    wanted += [node for node in checked if not node.calls("C")]
    wanted = distinct(wanted + sole_column(formula.outcome) + _text_comparisons(formula))
    return [
        ([c for c in calls if _stage(c) == stage], [w for w in wanted if _stage(w) == stage])
        for stage in range(max(map(_stage, calls), default=0) + 1)
    ]


def _stage(node: Expression) -> int:
    return node.calls(*LEARNED) + max(map(_stage, node.parts), default=0)


def _measure(expressions: Sequence[Expression]) -> Learner[dict[str, Moments]]:
    if not expressions:
        return {}
    found = yield PassRequest(partial(measure, expressions=expressions), Moments.merge)
    return _by_expression([node.text for node in expressions], found)


def _by_expression(texts: Sequence[str], moments: Moments) -> dict[str, Moments]:
    return dict(zip(texts, map(Moments._make, np.transpose(moments).tolist()), strict=True))


def _require_rows(counts: RowCounts) -> None:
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


def lumps_of(formula: Formula, levels: Levels) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """The levels of each call of lump."""
    lumps = (name for name, node in formula.derived.items() if node.calls("lump"))
    return tuple((name, levels[name]) for name in lumps if name in levels)


def _pooled(formula: Formula, name: str, tally: LevelWeights) -> LevelWeights:
    if (node := formula.derived.get(name)) and node.calls("lump"):
        return _lumped(tally, int(literal(node.parts[1]) or 0))
    return tally


def _lumped(tally: LevelWeights, count: int) -> LevelWeights:
    """The ``count`` heaviest levels, then one for all the others. Ties go by spelling."""
    weights = dict(zip(tally.levels, tally.weights.tolist(), strict=True))
    # Rounding in the sums of weights must not decide a tie.
    ranked = sorted(weights.keys() - {BLANK, OTHER}, key=lambda v: (-np.float32(weights[v]), v))
    rest = {*ranked[count:], OTHER} & weights.keys()
    totals = {level: own for level, own in weights.items() if level not in rest and level != BLANK}
    totals |= {OTHER: sum(weights[level] for level in sorted(rest))} if rest else {}
    totals |= {BLANK: weights[BLANK]} if BLANK in weights else {}
    return LevelWeights(tuple(totals), np.array([*totals.values()]), "declared")


def _text_comparisons(formula: Formula) -> list[Expression]:
    """The derived columns that say whether a column is some text."""
    read = (*formula.response.required, *formula.parts)
    names = (n for part in read if not part.calls("C") for n in part.walk() if n.kind == "name")
    tests = {
        name
        for name, node in formula.derived.items()
        if compares_text(node) and node.joins("==", "!=")
    }
    return [node for node in names if node.word in tests]


def _require_matches(formula: Formula, measured: Mapping[str, Moments]) -> None:
    """Refuse text that no row has, which is most likely misspelled."""
    for test in _text_comparisons(formula):
        node, own = formula.derived[test.word], measured[test.text]
        if (own.high if node.joins("==") else 1 - own.low) == 0:
            name, text = compared(node)
            raise DataError(
                f"{quoted([name])} is never {quoted([text])} in the rows used. Check the spelling."
            )


def _require_events(formula: Formula, counts: RowCounts) -> None:
    if (event := formula.response.event) and not counts.censored[0]:
        raise DataError(
            f"No row has an event, as {quoted([event.text])} is 0 or false in all those "
            "used. Check which value means one."
        )


def _require_levels(factors: Mapping[str, LevelWeights]) -> None:
    if lone := [name for name, tally in factors.items() if len(tally.levels) < 2]:
        first, *others = lone
        alike = f" The same goes for {quoted(others)}." if others else ""
        raise DataError(
            f"{quoted([first])} has only one level, {quoted(factors[first].levels)}, in the rows "
            f"used, so it can have no effect.{alike} Remove that from the formula; after "
            f'".", write "{subtracted(lone)}".'
        )


def _reference_first(name: str, tally: LevelWeights, formula: Formula) -> LevelWeights:
    if (reference := formula.references.get(name)) is None:
        return tally
    (first,), _ = match_levels(Labels(np.zeros(1, np.int32), (reference.strip(),)), tally.levels)
    if first < 0:
        raise DataError(
            f"{quoted([name])} has no level {quoted([reference])} in the rows used, so it cannot "
            f"be the reference. {suggestion(reference, tally.levels)}"
        )
    return tally.take([first, *range(first), *range(first + 1, len(tally.levels))])
