"""Run an A/B/n test on a table, alone or on top of the days before."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from credo.beliefs.fingerprint import Fingerprint
from credo.beliefs.learned import Learned
from credo.beliefs.reading import Columns
from credo.beliefs.state import changed, saved
from credo.conjugate.batch import in_blocks
from credo.data.chunks.base import Chunks, as_chunks
from credo.data.columns import Numbers
from credo.data.table import Table
from credo.errors import DataError, LimitError, ParameterError, quoted
from credo.experiments.ab_test import ABTest, Source, Terms
from credo.experiments.arms import Arm, summarise_arms
from credo.files import PathLike
from credo.numerics.keywords import require_names, strict

MOST_ARMS = 100
_ROLES = ("outcome", "by", "trials", "exposure", "sd", "weights")


@strict
def ab(
    data: Any = None,
    outcome: str | None = None,
    by: str | None = None,
    *,
    kind: str | None = None,
    event: object = None,
    trials: str | None = None,
    exposure: str | None = None,
    sd: str | None = None,
    weights: str | None = None,
    control: object = None,
    better: str | None = None,
    prior: Any = None,
    prob: float | None = None,
    state: PathLike | None = None,
    again: bool = False,
) -> ABTest:
    """Compare the mean of ``outcome`` between the arms that the column ``by`` names.

    ``kind`` is conversion, count, mean or revenue, and is chosen from the values if left out.
    ``event`` names the value that is a conversion, where the outcome is not yes and no.
    A row may hold totals: successes in ``trials``, events in an ``exposure``, or the mean and
    ``sd`` of ``trials`` values. In place of a table, a dict may map arms to (successes, trials).

    Lifts are over the ``control``. ``better`` is "higher" or "lower". An arm wins when its
    probability of being best reaches ``prob``, 0.95, which is also what each interval holds.

    With ``state``, the rows are added to the test in that file, whose settings are the defaults.
    A table that it has counted is refused, unless it is to count ``again``.

    >>> test = ab({"A": (120, 1000), "B": (150, 1000)})
    >>> test.winner, round(test.p_best["B"], 4)
    ('B', 0.9753)
    """
    roles = dict(zip(_ROLES, (outcome, by, trials, exposure, sd, weights), strict=True))
    require_names(**roles)
    choices = {"kind": kind, "control": control, "better": better, "prior": prior, "prob": prob}
    given = {
        name: value
        for name, value in (roles | choices | {"event": event}).items()
        if value is not None
    }
    if data is None:
        if state is None or (test := saved(state, ABTest)) is None:
            raise ParameterError("Give a table, or the state file of a test that has begun.")
        return ABTest(_terms(test, given), test.learned, test.sources)
    if state is not None:
        return changed(state, ABTest, partial(_added, data, given, not again, True))
    test = _added(data, given, False, False, None)
    test.require_rows()
    return test


def _terms(earlier: ABTest | None, given: dict[str, Any]) -> Terms:
    """Today's settings. Those left out are the earlier days'."""
    kept = {} if earlier is None else earlier.terms._asdict()
    if "outcome" in given:  # Rows one day and totals the next make one test.
        kept |= dict.fromkeys([*_ROLES[2:], "event"])
    terms = Terms(**kept | given).checked()
    if earlier is None:
        return terms
    before = earlier.terms
    if str(terms.outcome).casefold() != str(before.outcome).casefold():
        raise ParameterError(
            f"The saved test is of {quoted([before.outcome])}, not {quoted([terms.outcome])}. "
            "Rename the column, or start another state file."
        )
    if before.kind is None and terms.kind is None and earlier.learned.statistic.total.any():
        # A stray value must be an error, and not turn a test of conversions into another kind.
        terms = terms._replace(kind="conversion" if earlier.kind == "conversion" else None)
    return terms


def _added(
    data: Any, given: dict[str, Any], guard: bool, remember: bool, earlier: ABTest | None
) -> ABTest:
    if _holds_pairs(data, given, earlier):
        name = "successes" if earlier is None else earlier.terms.outcome
        wins, tries = zip(*data.values(), strict=True)
        data = {"arm": list(data), name: wins, "trials": tries}
        given = given | {"outcome": name, "by": "arm", "trials": "trials"}
    chunks = as_chunks(data)
    if earlier is None and not {"outcome", "by"} <= given.keys():
        raise ParameterError(
            f"Name the outcome's column, and the arms' with by=. The table has "
            f"{quoted(chunks.names, 12)}."
        )
    terms = _terms(earlier, given)
    sources = () if earlier is None else earlier.sources
    if remember:
        sources = (*sources, _source(chunks, sources if guard else ()))
    x = terms.outcome if terms.sd is None else (terms.outcome, terms.sd)
    columns = Columns(x, terms.trials or terms.exposure, terms.weights, terms.by)
    learned = chunks.only(columns.used).reduce(partial(_learn, columns, terms), _joined)
    if earlier is None and terms.event is not None and not learned.statistic.total.any():
        raise DataError(
            f"No row of {quoted([terms.outcome])} is {quoted([terms.event])}. Check event=."
        )
    if earlier is not None:
        learned = _joined(earlier.learned, _respelled(learned, earlier.arms))
    return ABTest(terms, learned, sources, chunks.kind)


def _holds_pairs(data: Any, given: dict[str, Any], earlier: ABTest | None) -> bool:
    return (
        isinstance(data, Mapping)
        and len(data) > 0
        and not given.keys() & set(_ROLES)
        and (earlier is None or earlier.terms.by not in data)
        and all(np.shape(pair) == (2,) for pair in data.values())
    )


def _learn(columns: Columns, terms: Terms, table: Table) -> Learned:
    if terms.event is not None:
        try:  # Naming the event keeps one such as "none" from being read as missing.
            labels = table.labels(terms.outcome, [terms.event])
        except DataError:  # The table may have it in another letter case.
            labels = table.labels(terms.outcome)
        named = np.array([level.casefold() == terms.event.casefold() for level in labels.levels])
        table = table.replace(terms.outcome, Numbers(np.append(named, np.nan)[labels.codes]))
    batch, groups, missing = columns.read(table)
    arms = in_blocks(partial(summarise_arms, kind=terms.kind), batch)
    return _limited(Learned(arms, arms.rows, groups, missing))


def _joined(earlier: Learned, later: Learned) -> Learned:
    return _limited(earlier.then(later, Arm()))


def _limited(learned: Learned) -> Learned:
    if len(learned.seen) > MOST_ARMS:
        raise LimitError(
            f"A test may have {MOST_ARMS} arms, but by= names {len(learned.seen):,} or more. "
            "Is it an id? To compare many groups, use shrink."
        )
    return learned


def _respelled(learned: Learned, known: tuple[str, ...]) -> Learned:
    """The rows, with an arm in another letter case named as it was on the days before."""
    if learned.groups is None or learned.groups.dtype.kind != "O":
        return learned
    today = learned.groups.tolist()
    absent = {name.casefold(): name for name in known if name not in today}
    names = [name if name in known else absent.pop(name.casefold(), name) for name in today]
    return learned._replace(groups=np.array(names, dtype=object))


def _source(chunks: Chunks[Table], counted: tuple[Source, ...]) -> Source:
    """The table's fingerprint. It must not be one of those ``counted``, or start with one."""
    work = partial(Fingerprint.of, lengths={source.rows for source in counted})
    rows, value, starts = chunks.reduce(work, Fingerprint.merge)
    for number, source in enumerate(counted, 1):
        if source.rows and (starts | {rows: value}).get(source.rows) == source.value:
            part = (
                "This table was" if source.rows == rows else f"Its first {source.rows:,} rows were"
            )
            raise DataError(
                f"{part} already counted, as table {number} of this test, so nothing was added. "
                "Give only new rows. If these are new and just look the same, use again=True "
                "(--again)."
            )
    return Source(rows, value)
