"""Run an A/B/n test on a table, alone or on top of the days before."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from credo.archive.state import changed, saved
from credo.data.chunks.base import Chunks
from credo.data.read import as_chunks
from credo.data.table import Table
from credo.errors import DataError, ParameterError, quoted
from credo.experiments.ab_test import ABTest
from credo.experiments.arms import Visits, columns_of, read_visits
from credo.experiments.conventions import conventions_of
from credo.experiments.overlap import require_new
from credo.experiments.settings import ROW_ROLES, ABSettings, ArmPrior
from credo.files import PathLike
from credo.numerics.keywords import strict


@strict
def ab(
    data: object = None,
    outcome: str | None = None,
    by: str | None = None,
    *,
    kind: str | None = None,
    event: object = None,
    trials: str | None = None,
    exposure: str | None = None,
    sd: str | None = None,
    weights: str | None = None,
    blanks: str | None = None,
    segment: str | None = None,
    covariate: str | Sequence[str] | None = None,
    split: str | Sequence[float] | Mapping[Any, float] | None = None,
    control: object = None,
    better: str | None = None,
    prior: ArmPrior = None,
    prob: float | None = None,
    state: PathLike | None = None,
    sequential: bool | None = None,
    again: bool = False,
) -> ABTest:
    """Compare the mean of ``outcome`` between the arms that the column ``by`` names.

    ``kind`` is conversion, count, mean or revenue, and is chosen from the values if left out.
    ``event`` names the value that is a conversion, where the outcome is not yes and no.
    A row may hold totals: successes in ``trials``, events in an ``exposure``, or the mean and
    ``sd`` of ``trials`` values. In place of a table, a dict may map arms to (successes, trials).
    ``blanks`` says whether an empty outcome is "zero", or is a row to "drop".

    ``segment`` names a column within whose levels to compare too. ``covariate`` names columns from
    before the test, to adjust for. ``split`` has the arms' planned shares, or is "equal" or "any".

    Lifts are over the ``control``. ``better`` is "higher" or "lower". An arm wins when its
    probability of being best reaches ``prob``, 0.95, which is also what each interval holds.

    With ``state``, the rows are added to the test in that file, whose settings are the defaults.
    A winner then needs more, to allow for looking again, unless ``sequential`` is False. Rows that
    it has counted are refused, unless they are to count ``again``.

    >>> test = ab({"A": (120, 1000), "B": (150, 1000)})
    >>> test.winner, round(test.p_best["B"], 3)
    ('B', 0.975)
    """
    given = {n: v for n, v in locals().items() if n in ABSettings._fields and v is not None}
    if data is None:
        if state is None or (test := saved(state, ABTest)) is None:
            raise ParameterError("Give a table, or the state file of a test that has begun.")
        inherited = {name: v for name, v in test.inherited.items() if name not in given}
        return replace(test, settings=_settings(test, inherited | given), inherited=inherited)
    if state is not None:
        return changed(state, ABTest, partial(_next_look, data, given, again))
    if sequential:
        raise ParameterError("A sequential test needs a file to remember its looks. Add state=.")
    test = _added(data, given, None)[0]
    test.require_rows()
    return test


def _settings(earlier: ABTest | None, given: dict[str, object]) -> ABSettings:
    """Today's settings. Those left out are the earlier days'."""
    if earlier is None:
        return ABSettings.checked(given)
    before = earlier.settings
    # Rows one day and totals the next make one test.
    forgotten = [*earlier.inherited, *ROW_ROLES * ("outcome" in given)]
    settings = ABSettings.checked(before._asdict() | dict.fromkeys(forgotten) | given)
    for role in ("outcome", "segment", "covariate"):
        old, new = (np.ravel(getattr(each, role) or []).tolist() for each in (before, settings))
        if str(old).casefold() != str(new).casefold():
            raise ParameterError(
                f"The saved test's {role} is {quoted(old) or 'none'}, not {quoted(new)}. Keep to "
                "that, or start another state file."
            )
    if settings.kind is None and earlier.statistics.total.any() and earlier.kind != "mean":
        # A stray value must be an error, and not turn a test of conversions into another kind.
        settings = settings._replace(kind=earlier.kind)
    return settings


def _next_look(
    data: object, given: dict[str, object], again: bool, earlier: ABTest | None
) -> ABTest:
    test, chunks = _added(data, given, earlier)
    sources = () if earlier is None else earlier.sources
    labelled = len(chunks.names) > len(_used(test.settings))
    sources = (*sources, require_new(chunks, () if again else sources, labelled))
    looks = (each for each in (earlier, test) if each is not None and not each.shortage)
    first = next((each.first_look or float(each.statistics.weight.sum()) for each in looks), None)
    return replace(test, sources=sources, first_look=first)


def _used(settings: ABSettings) -> list[str]:
    return [*columns_of(settings).used, *filter(None, [settings.segment]), *settings.covariate]


def _added(
    data: Any, given: dict[str, Any], earlier: ABTest | None
) -> tuple[ABTest, Chunks[Table]]:
    if _holds_pairs(data, given, earlier):
        name = "successes" if earlier is None else earlier.settings.outcome
        wins, tries = zip(*data.values(), strict=True)
        data = {"arm": list(data), name: wins, "trials": tries}
        given = given | {"outcome": name, "by": "arm", "trials": "trials"}
    chunks = as_chunks(data, kept=False)
    if earlier is None and not {"outcome", "by"} <= given.keys():
        raise ParameterError(
            f"Name the outcome's column, and the arms' with by=. The table has "
            f"{quoted(chunks.names, 12)}."
        )
    settings = _settings(earlier, given)
    used, known = _used(settings), {} if earlier is None else earlier.conventions
    visits = chunks.only(used).reduce(partial(read_visits, settings, known), Visits.merge)
    if earlier is not None:
        visits = earlier.visits.merge(visits.spelled_as(earlier.visits))
    conventions = conventions_of(chunks, used, known)
    test = ABTest(settings, visits, conventions=conventions, _frames=chunks.kind)
    if earlier is None and settings.event is not None and not test.statistics.total.any():
        raise DataError(
            f"No row of {quoted([settings.outcome])} is {quoted([settings.event])}. Check event=."
        )
    test.require_plain_blanks()
    return test, chunks


def _holds_pairs(data: object, given: dict[str, object], earlier: ABTest | None) -> bool:
    return (
        isinstance(data, Mapping)
        and len(data) > 0
        and not given.keys() & {"outcome", "by", *ROW_ROLES}
        and (earlier is None or earlier.settings.by not in data)
        and all(np.shape(pair) == (2,) for pair in data.values())
    )
