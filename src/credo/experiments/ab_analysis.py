"""The figures of an A/B/n test: its checks, each arm's standing, and the winner."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

import numpy as np

from credo.data.columns import find_name
from credo.distributions.core.univariate import Univariate
from credo.errors import DataError, FitError, ParameterError, quoted, suggestion
from credo.experiments import sample_ratio, sequential
from credo.experiments.arms import Arm, Visits
from credo.experiments.comparison import ArmPosteriors
from credo.experiments.cuped import Adjustment
from credo.experiments.posteriors import posteriors, require_prior, rows_needed
from credo.experiments.sample_ratio import ALARM
from credo.experiments.settings import ABSettings
from credo.numerics.arrays import Floats

Figure = TypeVar("Figure")

_CONTROLS = ("control", "baseline", "original", "ctrl", "old", "placebo")
_SURELY = 1e-6
_FEW_BLANKS, _EVEN_BLANKS = 0.2, 0.05  # A share of the rows, and a p-value.


class Contrast(NamedTuple):
    """A posterior median, and the ends of its interval."""

    median: float
    lower: float
    upper: float


class SplitCheck(NamedTuple):
    """Whether the arms look as if visitors were dealt to them at random, and if not, why not."""

    ok: bool = True
    verdict: str = ""
    p_value: float = math.nan
    """That of the arms' sizes."""


@dataclass(frozen=True, eq=False, repr=False)
class ABAnalysis:
    """``first_look`` is the size of a test with a state file when it could first be judged.

    A segment's analysis has its whole test as ``parent``.
    """

    settings: ABSettings
    visits: Visits
    first_look: float | None = None
    parent: "ABAnalysis | None" = None

    def __post_init__(self) -> None:
        arms, kind = self.statistics, self.kind
        require_prior(kind, self.settings.prior)
        unfit = {
            "conversion": arms.natural_kind != "conversion",
            "count": arms.fractions.any() or (arms.low < 0).any(),
        }
        if unfit.get(kind):
            raise DataError(f"The rows that the test has counted cannot be of the kind {kind}.")
        if len(self.arms) > 1:
            _ = self.control, self.diagnostics

    @cached_property
    def arms(self) -> tuple[str, ...]:
        return self.parent.arms if self.parent else self._counted.levels("arm")

    @cached_property
    def _counted(self) -> Visits:
        return self.visits.only(lambda key: self.settings.blanks == "zero" or not key.blank)

    @cached_property
    def statistics(self) -> Arm:
        return self._counted.by_arm(self.arms)

    @cached_property
    def _blanks(self) -> Arm:
        return self.visits.only(lambda key: key.blank).by_arm(self.visits.levels("arm"))

    @property
    def missing(self) -> int:
        """How many rows were left out for an empty cell."""
        dropped = 0 if self.settings.blanks == "zero" else int(self._blanks.rows.sum())
        return self.visits.missing + dropped

    @property
    def kind(self) -> str:
        return self.settings.kind or self.statistics.natural_kind

    @cached_property
    def control(self) -> str:
        """The arm that was named, or else one with a name like "control", or else the first."""
        if (named := self.settings.control) is None:
            usual = (find_name(name, self.arms) for name in _CONTROLS)
            return next(filter(None, usual), self.arms[0])
        if (found := find_name(named, self.arms)) is None:
            hint = suggestion(named, self.arms)
            raise ParameterError(f"There is no arm {quoted([named])} to be the control. {hint}")
        return found

    def require_plain_blanks(self) -> None:
        """Ask what a blank outcome means, unless blanks are few and as common in every arm."""
        if self.settings.blanks is not None or not (blank := self._blanks.rows).any():
            return
        rows = self.visits.by_arm(arms := self.visits.levels("arm")).rows
        uneven = sample_ratio.dependence(np.array([blank, rows - blank])) < _EVEN_BLANKS
        if uneven or blank.sum() > _FEW_BLANKS * rows.sum():
            each = zip(arms[:6], blank, rows, strict=False)
            counts = ", ".join(f"{b:,.0f} of {n:,.0f} in {quoted([arm])}" for arm, b, n in each)
            raise DataError(
                f"{quoted([self.settings.outcome])} is blank in many rows: {counts}. Is a blank 0, "
                'as for a visitor who bought nothing? If so, use blanks="zero" (--blanks zero). If '
                'its value is unknown, blanks="drop" compares the other rows.'
            )

    @cached_property
    def shortage(self) -> str:
        """Why the arms cannot be compared yet, or nothing."""
        if len(self.arms) < 2:
            held = f"only {quoted(self.arms)}" if self.arms else "none with a complete row"
            return f"A test needs two arms, but {quoted([self.settings.by])} has {held}. Add rows."
        needed = rows_needed(self.kind, self.statistics, bool(self.settings.covariate))
        if not needed.any() and self.adjustment is not None:
            needed = np.floor(2 - self.adjustment.freedom).clip(0)
        if not (most := int(needed.max())):
            return ""
        return (
            f"The arm {quoted([self.arms[needed.argmax()]])} needs at least {most} more "
            f"row{'s' * (most > 1)}, and equal values may not count. Add rows or, if these are "
            "totals, name their trials=, exposure= or sd=."
        )

    def require_rows(self) -> None:
        if self.shortage:
            raise FitError(self.shortage)

    @cached_property
    def adjustment(self) -> Adjustment | None:
        joints = [joint for arm in self.arms if (joint := self._counted.pooled(arm).joint)]
        return Adjustment.of(joints) if joints else None

    @cached_property
    def diagnostics(self) -> SplitCheck:
        """The check of the split. No winner is named while it fails."""
        if self.parent is not None:
            return self.parent.diagnostics
        settings, arms = self.settings, self.visits.levels("arm")
        sizes = self.visits.by_arm(arms).weight
        if settings.split == "any" or settings.exposure or len(arms) < 2 or not sizes.all():
            return SplitCheck()
        plan = sample_ratio.planned_shares(settings.split, arms, sizes)
        counts, shares = self.visits.by_arm(plan).weight, np.array([*plan.values()])
        ratio = " : ".join(f"{share:.3g}" for share in shares[:10]) + " …" * (len(shares) > 10)
        parts = (self._in_segment(segment) for segment in self.visits.levels("segment"))
        if (chance := sample_ratio.mismatch(counts, shares)) < ALARM:
            held = ", ".join(
                f"{n:,.0f} in {quoted([a])}" for a, n in zip(plan, counts[:10], strict=False)
            )
            wanted = "the planned" if settings.split else "the nearest simple ratio,"
            fault = f"the visitors ({held}) are too far from {wanted} {ratio}"
        elif (
            sample_ratio.dependence(np.array([each.by_arm(arms).weight for each in parts])) < ALARM
        ):
            fault = f"the arms' mixes of {quoted([settings.segment])} differ too much"
        elif not self.shortage and self.adjustment and self.adjustment.balance < ALARM:
            fault = f"the arms differ in {quoted(settings.covariate)} too much"
        else:
            return SplitCheck(True, f"The split agrees with {ratio}.", chance)
        verdict = (
            f"The split fails its check, so no winner is named: {fault} for chance (p < {ALARM}). "
            "Look for a fault in how visitors were assigned or logged. Give the planned shares in "
            'split= (--split), or "any" if the arms were not assigned at random.'
        )
        return SplitCheck(False, verdict, chance)

    def _in_segment(self, segment: str) -> Visits:
        return self.visits.only(lambda key: key.segment == segment)

    @cached_property
    def _segments(self) -> dict[str, Self]:
        if self.settings.segment is None or self.shortage:
            return {}
        settings = self.settings._replace(segment=None, kind=self.kind)
        return {
            name: replace(self, settings=settings, visits=self._in_segment(name), parent=self)
            for name in self._counted.levels("segment")
        }

    @property
    def segments(self) -> dict[str, Self]:
        """The test within each level of ``segment``. A winner there must clear a higher bar."""
        return dict(self._segments)

    @cached_property
    def heterogeneity(self) -> float:
        """The p-value of Cochran's Q, were lifts (for means, differences) alike in all segments."""
        ready = [each._posteriors for each in self._segments.values() if not each.shortage]
        if len(ready) < 2:
            return math.nan
        means = np.array([each.pick().mean + each.origin for each in ready])
        sds = np.array([each.spreads for each in ready])
        if self.kind != "mean" and means.min() > 0:
            means, sds = np.log(means), sds / means
        segment, arm = np.indices(means.shape).reshape(2, -1)
        design = np.hstack([np.eye(len(ready))[segment], np.eye(len(self.arms))[arm, 1:]])
        design, scores = design * (sds.min() / sds).reshape(-1, 1), (means - means[0, 0]) / sds
        residuals = scores.ravel() - design @ np.linalg.lstsq(design, scores.ravel())[0]
        return sample_ratio.chi_squared_tail(residuals @ residuals, len(design) - design.shape[1])

    @cached_property
    def _posteriors(self) -> ArmPosteriors:
        self.require_rows()
        return posteriors(self.kind, self.statistics, self.settings.prior, self.adjustment)

    def _by_arm(self, values: Iterable[Figure]) -> dict[str, Figure]:
        return dict(zip(self.arms, values, strict=True))

    def _by_other(self, values: Iterable[Figure]) -> dict[str, Figure]:
        return dict(zip((arm for arm in self.arms if arm != self.control), values, strict=True))

    @property
    def posterior(self) -> dict[str, Univariate]:
        """The distribution of each arm's rate or mean."""
        return self._by_arm(map(self._posteriors.placed, range(len(self.arms))))

    @cached_property
    def _standing(self) -> tuple[Floats, Floats]:
        return self._posteriors.chances_and_losses(self.settings.better == "higher")

    @property
    def p_best(self) -> dict[str, float]:
        """The probability that each arm is the best."""
        return self._by_arm(self._standing[0].tolist())

    @property
    def expected_loss(self) -> dict[str, float]:
        """What choosing each arm is expected to cost beside the best, in the outcome's units."""
        return self._by_arm(self._standing[1].tolist())

    @cached_property
    def _above(self) -> Floats:
        return self._posteriors.chances_above(self.arms.index(self.control))

    @property
    def p_beats_control(self) -> dict[str, float]:
        """The probability that each other arm is better than the control."""
        higher = self.settings.better == "higher"
        return self._by_other((self._above if higher else 1 - self._above).tolist())

    @cached_property
    def _differences(self) -> Floats:
        return self._posteriors.contrast(self.arms.index(self.control), self.settings.prob)

    @property
    def difference(self) -> dict[str, Contrast]:
        """Each other arm's mean less the control's."""
        return self._by_other(map(Contrast._make, self._differences.T.tolist()))

    @cached_property
    def _lifts(self) -> Floats:
        each, base = self._posteriors, self.arms.index(self.control)
        if each.pick().cdf(-each.origin).max() > _SURELY:
            return np.full((3, len(self.arms) - 1), math.nan)
        return np.asarray(np.expm1(each.contrast(base, self.settings.prob, each.origin)))

    @property
    def lift(self) -> dict[str, Contrast]:
        """That difference as a share of the control's mean. It is NaN if a mean may be below 0."""
        return self._by_other(map(Contrast._make, self._lifts.T.tolist()))

    @property
    def best(self) -> str:
        """The arm that is likeliest to be the best."""
        return self.arms[self._standing[0].argmax()]

    @property
    def threshold(self) -> float:
        """The ``p_best`` that makes a winner: ``prob``, or more for many looks or segments."""
        return self._threshold_at(self.statistics.weight.sum())

    def _threshold_at(self, size: float) -> float:
        prob, first = self.settings.prob, self.first_look
        if self.parent is not None:
            prob = 1 - (1 - prob) / len(self.parent._segments)
            size = self.parent.statistics.weight.sum()
        once = self.settings.sequential is False
        return sequential.threshold(prob, None if once or first is None else size / first)

    @property
    def winner(self) -> str | None:
        """The best arm, if its ``p_best`` has reached the ``threshold`` and the split is sound."""
        won = self.p_best[self.best] >= self.threshold and self.diagnostics.ok
        return self.best if won else None

    def visitors_needed(self, lift: float, power: float = 0.8) -> int:
        """The size, in all arms together, at which an arm with this ``lift`` would win.

        It goes by the control's mean and spread so far, and this test's split and rule.
        """
        base, arms = self.arms.index(self.control), self.statistics
        mean, sd = float(self.posterior[self.control].mean), self._posteriors.spreads[base]
        plain = self.kind == "conversion" and self.adjustment is None
        own, lifted = sequential.outcome_variances(
            mean, lift, None if plain else float(sd * math.sqrt(arms.weight[base]))
        )
        if not plain and self.kind != "mean":  # More orders or events bring more variance.
            lifted *= max(1 + lift, 0.0)
        shares = [arms.weight[base], *np.delete(arms.weight, base)]
        size = float(arms.weight.sum())
        for _ in range(20):  # The threshold moves slowly with the size.
            size = sequential.sample_size((own, lifted), shares, power, self._threshold_at(size))
            size = max(size, self.first_look or 1)
        return math.ceil(size)
