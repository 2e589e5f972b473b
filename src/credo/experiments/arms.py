"""The sufficient statistics of a test's arms, within each segment and apart for blank outcomes."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from credo.conjugate.catalogue import find_pair
from credo.data.columns import Numbers
from credo.data.table import Table
from credo.distributions.core.domains import COUNT, NON_NEGATIVE, REAL
from credo.errors import DataError, LimitError, quoted
from credo.experiments.conventions import Conventions
from credo.experiments.settings import ABSettings
from credo.numerics.arrays import Floats, Integers
from credo.numerics.primitives import Value
from credo.statistics.batch import Batch, compacted, in_blocks
from credo.statistics.moments import Moments, taken
from credo.statistics.reading import WHOLE_NUMBER, Columns, numbers_of, read_groups
from credo.statistics.vector_moments import VectorMoments

MOST_LEVELS = 100
"""Of arms, and of segments."""

NO_SEGMENT = "(blank)"


class Arm(NamedTuple):
    """The ``Moments`` of the outcome for each unit, which is a visitor or a unit of exposure.

    Sums follow: of rows, of the outcome, of the values that are not whole, of those that are 0, and
    of the sizes of those below 0. Each field is a number, or has one for each arm.
    """

    weight: Value = 0.0
    centre: Value = 0.0
    residue: Value = 0.0
    sd: Value = 0.0
    low: Value = np.inf
    high: Value = -np.inf
    rows: Value = 0.0
    total: Value = 0.0
    fractions: Value = 0.0
    zeros: Value = 0.0
    refunds: Value = 0.0

    @property
    def moments(self) -> Moments:
        return Moments(*self[:6])

    @property
    def gross(self) -> Value:
        """The sum of the outcome's sizes, whatever their signs."""
        return np.maximum(self.total + 2 * self.refunds, abs(self.total))

    def merge(self, other: "Arm") -> "Arm":
        sums = (mine + theirs for mine, theirs in zip(self[6:], other[6:], strict=True))
        return Arm(*self.moments.merge(other.moments), *sums)

    @property
    def natural_kind(self) -> str:
        """The kind that the values suggest. Whole numbers alone do not make counts."""
        low, high = self.low.min(initial=np.inf), self.high.max(initial=-np.inf)
        if low >= 0 and high <= 1 and not self.fractions.any():
            return "conversion"
        return "revenue" if low == 0 or 4 * self.zeros.sum() >= self.weight.sum() else "mean"


class Stratum(NamedTuple):
    """Some rows. A ``blank`` outcome is held as 0, so that it can be read either way later."""

    arm: str
    segment: str = ""
    blank: bool = False


class StratumSums(NamedTuple):
    """``joint`` is of the outcome, the covariates, and whether each of those is missing."""

    arm: Arm
    joint: VectorMoments | None = None

    def merge(self, other: "StratumSums") -> "StratumSums":
        joint = self.joint and other.joint and self.joint.merge(other.joint)
        return StratumSums(self.arm.merge(other.arm), joint)


Strata: TypeAlias = dict[Stratum, StratumSums]


class Visits(NamedTuple):
    """All the rows so far. ``missing`` counts those that lacked an arm, a size or a weight."""

    strata: Strata
    missing: int = 0

    def merge(self, other: "Visits") -> "Visits":
        strata = dict(self.strata)
        for key, sums in other.strata.items():
            strata[key] = strata[key].merge(sums) if key in strata else sums
        visits = Visits(strata, self.missing + other.missing)
        _require_few(len(visits.levels("arm")), len(visits.levels("segment")))
        return visits

    def levels(self, role: str) -> tuple[str, ...]:
        """The arms or the segments, in order."""
        names = {getattr(key, role) for key in self.strata}
        return tuple(sorted(names, key=int if all(map(WHOLE_NUMBER.fullmatch, names)) else str))

    def only(self, wanted: Callable[[Stratum], bool]) -> "Visits":
        return Visits({key: sums for key, sums in self.strata.items() if wanted(key)})

    def pooled(self, arm: str) -> StratumSums:
        """One arm's rows, whatever their segment."""
        parts = [sums for key, sums in self.strata.items() if key.arm == arm]
        return reduce(StratumSums.merge, parts or [StratumSums(Arm())])

    def by_arm(self, arms: Iterable[str]) -> Arm:
        fields = [self.pooled(arm).arm for arm in arms]
        return Arm(*np.reshape(fields, (-1, len(Arm._fields))).T)

    def spelled_as(self, earlier: "Visits") -> "Visits":
        """These rows, with an arm or segment in another letter case named as it was before."""

        def spellings(role: str) -> dict[str, str]:
            known, today = earlier.levels(role), self.levels(role)
            absent = {name.casefold(): name for name in known if name not in today}
            return {n: n if n in known else absent.pop(n.casefold(), n) for n in today}

        arms, segments = spellings("arm"), spellings("segment")
        keys = (Stratum(arms[arm], segments[segment], blank) for arm, segment, blank in self.strata)
        return Visits(dict(zip(keys, self.strata.values(), strict=True)), self.missing)


def _require_few(arms: int, segments: int) -> None:
    for count, role, noun in ((arms, "by", "arms"), (segments, "segment", "segments")):
        if count > MOST_LEVELS:
            raise LimitError(
                f"A test may have {MOST_LEVELS} {noun}, but {role}= names {count:,} or more. "
                "Is it an id? To compare many groups, use shrink."
            )


def columns_of(settings: ABSettings) -> Columns:
    x = settings.outcome if settings.sd is None else (settings.outcome, settings.sd)
    size = settings.trials or settings.exposure
    return Columns(x, size, settings.weights, settings.by, gaps=settings.sd is None)


def read_visits(settings: ABSettings, conventions: Conventions, table: Table) -> Visits:
    """Check a table's rows, and sum them."""
    table = table.read_as(conventions)
    if settings.event is not None:
        table = table.replace(settings.outcome, _events(table, settings.outcome, settings.event))
    batch = columns_of(settings).read(table)
    assert batch.keys is not None
    arms = list(map(str, batch.keys.tolist()))
    table = table if batch.origins is None else table.take(batch.origins)
    segments = [""]
    segment: Value = 0
    if settings.segment is not None:
        names, segment = read_groups(table, settings.segment)
        segments = list(dict.fromkeys([*map(str, names.tolist()), NO_SEGMENT]))
        segment = np.where(segment < 0, segments.index(NO_SEGMENT), segment)
    _require_few(len(arms), len(segments) - 1)

    blank = np.isnan(batch.x) if batch.x.ndim == 1 else np.zeros(len(batch.x), dtype=bool)
    keys: Integers = 2 * np.arange(len(arms))
    if settings.segment is not None or blank.any():
        codes = (np.asarray(batch.groups) * len(segments) + segment) * 2 + blank
        keys, groups = compacted(codes)
        batch = batch._replace(groups=groups, keys=keys.astype(np.int64))
    batch = batch._replace(x=np.where(blank, 0.0, batch.x)) if blank.any() else batch
    sums = in_blocks(partial(_summarise, kind=settings.kind), batch)
    joint = _joint_moments(batch, table, settings) if settings.covariate and len(blank) else None
    strata = {}
    for at, code in enumerate(keys.tolist()):
        arm, part = divmod(code // 2, len(segments))
        own = StratumSums(taken(sums, at), joint and taken(joint, at))
        strata[Stratum(arms[arm], segments[part], bool(code % 2))] = own
    return Visits(strata, batch.missing)


def _events(table: Table, outcome: str, event: str) -> Numbers:
    try:  # Naming the event keeps one such as "none" from being read as missing.
        labels = table.labels(outcome, [event])
    except DataError:  # The table may have it in another letter case.
        labels = table.labels(outcome)
    named = np.array([level.casefold() == event.casefold() for level in labels.levels])
    return Numbers(np.append(named, np.nan)[labels.codes])


def _joint_moments(batch: Batch, table: Table, settings: ABSettings) -> VectorMoments:
    """A visitor with no past keeps a place, through a column that marks the gap."""
    before = numbers_of(table, settings.covariate)
    gaps = np.isnan(before)
    before = np.where(gaps, 0.0, before)
    batch.require(
        np.isfinite(before),
        "A covariate must be finite",
        lambda cell: f"{quoted([settings.covariate[cell[1]]])} is {before[cell]}",
    )
    cells, groups = np.column_stack([batch.x, before, gaps]), np.asarray(batch.groups)
    return VectorMoments.of_groups(cells, groups, batch.count, batch.weights)


def _summarise(batch: Batch, kind: str | None) -> Arm:
    """From rows, or from totals with their trials or exposure. A second column is an sd."""
    if batch.x.ndim == 2:
        return _of_means(batch)
    x, sizes = batch.x, batch.given
    if kind in ("conversion", "count"):
        family = "Poisson" if kind == "count" else "Bernoulli" if sizes is None else "Binomial"
        find_pair(family, "jeffreys", {}).summarise(batch._replace(groups=None, weights=None))
    else:
        batch.require_within(REAL, f"A {kind or 'value'}")
    parts = x, x != np.floor(x), x == 0, np.maximum(-x, 0.0)
    sums = [batch.total(part) if part.any() else np.zeros(batch.count) for part in parts]
    if sizes is None:
        moments = _moments(batch, x, None)
        return Arm(*moments, moments.weight, *sums)
    moments = _moments(batch, x / np.where(sizes > 0, sizes, 1.0), sizes)
    if kind == "count":
        return Arm(*moments, batch.total(1.0 * (sizes > 0)), *sums)
    sd, ones = np.sqrt((moments.mean * (1 - moments.mean)).clip(0)), np.ones(batch.count)
    return Arm(*moments._replace(sd=sd, low=0 * ones, high=ones), moments.weight, *sums)


def _moments(batch: Batch, values: Floats, sizes: Floats | None) -> Moments:
    weights = batch.weights if sizes is None else batch.counts * sizes
    return Moments.of_groups(values, np.asarray(batch.groups), batch.count, weights)


def _of_means(batch: Batch) -> Arm:
    (means, sds), sizes = batch.x.T, batch.given
    batch._replace(x=means).require_within(REAL, "A mean")
    batch._replace(x=sds).require_within(NON_NEGATIVE, "An sd")
    batch.require_within(COUNT, "Trials", given=True)
    moments = _moments(batch, means, sizes)
    within = batch.total((sizes - 1).clip(0) * sds**2) / (moments.weight + (moments.weight == 0))
    moments = moments._replace(sd=np.hypot(moments.sd, np.sqrt(within)))
    total, refunds = (batch.total(sizes * part) for part in (means, (-means).clip(0)))
    return Arm(*moments, moments.weight, total, batch.total(), 0 * total, refunds)
