"""The result of an A/B/n test."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.archive.saveable import Saveable
from credo.beliefs.learned import Learned
from credo.data.columns import label_of
from credo.data.frames import frame_like
from credo.data.table import find_name
from credo.display.summary import Summarised, Summary
from credo.errors import DataError, FitError, ParameterError, quoted, require_choice, suggestion
from credo.experiments.arms import KINDS, Arm, posteriors, require_prior, rows_needed
from credo.experiments.comparison import Contenders
from credo.numerics.arrays import Floats, tails

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CONTROLS = ("control", "baseline", "original", "ctrl", "old", "placebo")
_SURELY = 1e-6


class Terms(NamedTuple):
    """The arguments of ``ab`` that a test remembers."""

    outcome: str
    by: str
    trials: str | None = None
    exposure: str | None = None
    sd: str | None = None
    weights: str | None = None
    kind: str | None = None
    event: Any = None
    control: Any = None
    better: str = "higher"
    prior: Any = None
    prob: float = 0.95

    def checked(self) -> "Terms":
        """The terms, with the kind that any totals imply."""
        require_choice("choice of better", self.better, ("higher", "lower"))
        tails(self.prob)
        if self.kind is not None:
            require_choice("kind of outcome", self.kind, KINDS)
        totals = tuple(role for role in ("trials", "exposure", "sd") if getattr(self, role))
        allowed = {
            (): (None, *KINDS),
            ("trials",): ("conversion",),
            ("exposure",): ("count",),
            ("trials", "sd"): ("mean", "revenue"),
        }.get(totals, ())
        if not allowed or self.kind not in (None, *allowed):
            raise ParameterError(
                "Totals need trials= for conversions, exposure= for counts, or trials= and sd= "
                f"beside a mean or a mean revenue, not {quoted(totals)} for "
                f"{self.kind or 'this outcome'}."
            )
        if self.event is not None and (totals or self.kind not in (None, "conversion")):
            raise ParameterError(
                "event= goes only with conversions that have a row for each visit."
            )
        event, control = (None if v is None else label_of(v) for v in (self.event, self.control))
        kind, prob = self.kind or allowed[0], float(self.prob)
        return self._replace(kind=kind, event=event, control=control, prob=prob)


class Source(NamedTuple):
    """The fingerprint of a table that was counted."""

    rows: int
    value: int


class Range(NamedTuple):
    """A posterior median, and the ends of its interval."""

    median: float
    lower: float
    upper: float


@dataclass(frozen=True, eq=False, repr=False)
class ABTest(Summarised, Saveable):
    """What ``credo.ab`` returns. Its dicts have an entry for each arm, by name."""

    terms: Terms
    learned: Learned
    sources: tuple[Source, ...] = ()
    _frames: str = "polars"

    def __post_init__(self) -> None:
        arms, kind = self.learned.statistic, self.kind
        require_prior(kind, self.terms.prior)
        unfit = {
            "conversion": arms.natural_kind != "conversion",
            "count": arms.fractions.any() or (arms.low < 0).any(),
            "revenue": (arms.low < 0).any(),
        }
        if unfit.get(kind):
            raise DataError(f"The rows that the test has counted cannot be of the kind {kind}.")
        if len(self.arms) > 1:
            _ = self.control

    @property
    def kind(self) -> str:
        return str(self.terms.kind or self.learned.statistic.natural_kind)

    @cached_property
    def arms(self) -> tuple[str, ...]:
        return tuple(map(str, self.learned.groups.tolist()))  # type: ignore[union-attr]

    @cached_property
    def control(self) -> str:
        """The arm that was named, or else one with a name like "control", or else the first."""
        if (named := self.terms.control) is None:
            usual = (find_name(name, self.arms) for name in _CONTROLS)
            return next(filter(None, usual), self.arms[0])
        if (found := find_name(named, self.arms)) is None:
            hint = suggestion(named, self.arms)
            raise ParameterError(f"There is no arm {quoted([named])} to be the control. {hint}")
        return found

    @property
    def shortage(self) -> str:
        """Why the arms cannot be compared yet, or nothing."""
        if len(self.arms) < 2:
            held = f"only {quoted(self.arms)}" if self.arms else "none with a complete row"
            return f"A test needs two arms, but {quoted([self.terms.by])} has {held}. Add rows."
        needed = rows_needed(self.kind, self.learned.statistic)
        if not needed.any():
            return ""
        most = int(needed.max())
        return (
            f"The arm {quoted([self.arms[needed.argmax()]])} needs at least {most} more "
            f"row{'s' * (most > 1)}, and equal values may not count. Add rows or, if these are "
            "totals, name their trials=, exposure= or sd=."
        )

    def require_rows(self) -> None:
        if shortage := self.shortage:
            raise FitError(shortage)

    @cached_property
    def _posteriors(self) -> tuple[Contenders, float]:
        self.require_rows()
        return posteriors(self.kind, self.learned.statistic, self.terms.prior)

    def _by_arm(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.arms, values, strict=True))

    @property
    def posterior(self) -> dict[str, Any]:
        """The distribution of each arm's rate or mean."""
        each, origin = self._posteriors
        moved = {key: values + origin * (key == "loc") for key, values in each.parameters.items()}
        return self._by_arm(map(Contenders(each.family, moved).pick, range(len(self.arms))))

    @cached_property
    def _standing(self) -> tuple[Floats, Floats]:
        return self._posteriors[0].chances_and_losses(self.terms.better == "higher")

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
        return self._posteriors[0].chances_above(self.arms.index(self.control))

    @property
    def p_beats_control(self) -> dict[str, float]:
        """The probability that each other arm is better than the control."""
        return self._others(self._above if self.terms.better == "higher" else 1 - self._above)

    def _others(self, values: Floats) -> dict[str, Any]:
        others = (arm for arm in self.arms if arm != self.control)
        each = zip(others, values.T.tolist(), strict=True)
        return {arm: Range(*value) if values.ndim > 1 else value for arm, value in each}

    @cached_property
    def _differences(self) -> Floats:
        return self._posteriors[0].contrast(self.arms.index(self.control), self.terms.prob)

    @property
    def difference(self) -> dict[str, Range]:
        """Each other arm's mean less the control's."""
        return self._others(self._differences)

    @cached_property
    def _lifts(self) -> Floats:
        (contenders, origin), base = self._posteriors, self.arms.index(self.control)
        if self.kind == "mean" and contenders.pick().cdf(-origin).max() > _SURELY:
            return np.full((3, len(self.arms) - 1), math.nan)
        return np.asarray(np.expm1(contenders.contrast(base, self.terms.prob, origin)))

    @property
    def lift(self) -> dict[str, Range]:
        """That difference as a share of the control's mean. It is NaN if a mean may be below 0."""
        return self._others(self._lifts)

    @property
    def best(self) -> str:
        """The arm that is likeliest to be the best."""
        return self.arms[self._standing[0].argmax()]

    @property
    def winner(self) -> str | None:
        """The best arm, if its probability of being so has reached ``prob``."""
        return self.best if self.p_best[self.best] >= self.terms.prob else None

    @property
    def sentence(self) -> str:
        """The verdict in plain words."""
        from credo.experiments.ab_views import sentence

        return self.shortage or sentence(self)

    def summary(self) -> Summary:
        """The verdict, each arm's figures, and the model."""
        from credo.experiments.ab_views import summarise

        return summarise(self)

    def table(self) -> Any:
        """A row for each arm, in a frame like the data's."""
        from credo.experiments.ab_views import arm_records

        rows = arm_records(self)
        return frame_like(self._frames, {name: [row[name] for row in rows] for name in rows[0]})

    def record(self) -> dict[str, Any]:
        """The summary as plain data, which is what ``--json`` prints."""
        from credo.experiments.ab_views import record

        return record(self)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each arm's posterior."""
        from credo.experiments.ab_views import plot

        return plot(self, ax)

    def _fields(self) -> dict[str, Any]:
        terms, learned = self.terms._asdict(), self.learned.to_fields()
        return {"terms": terms, "learned": learned, "sources": self.sources}

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> "ABTest":
        sources = tuple(Source(*map(int, source)) for source in fields["sources"])
        learned = Learned.from_fields(fields["learned"], Arm())
        return cls(Terms(**fields["terms"]).checked(), learned, sources)
