"""The result of an A/B/n test."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.archive.saveable import Saveable
from credo.data.frames import frame_like
from credo.display.summary import Summarised, Summary
from credo.experiments import ab_views
from credo.experiments.ab_analysis import ABAnalysis
from credo.experiments.arms import Arm, Stratum, StratumSums, Visits
from credo.experiments.conventions import Conventions, restored_conventions, saved_conventions
from credo.experiments.overlap import CountedTable
from credo.experiments.settings import ABSettings
from credo.statistics.vector_moments import VectorMoments

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ABTest(ABAnalysis, Summarised, Saveable):
    """What ``credo.ab`` returns. Its dicts have an entry for each arm, by name.

    ``inherited`` holds the defaults under which an earlier version saved it, until rows are added.
    """

    sources: tuple[CountedTable, ...] = ()
    inherited: dict[str, str] = field(default_factory=dict)
    conventions: Conventions = field(default_factory=dict)
    _frames: str = "polars"

    @property
    def sentence(self) -> str:
        """The verdict in plain words."""
        return ab_views.sentence(self)

    def summary(self) -> Summary:
        """The verdict, each arm's figures, any segments, and the model."""
        return ab_views.summarise(self, len(self.sources))

    def table(self, *, segments: bool = False) -> Any:
        """A row for each arm, or for each in each of the ``segments``, in a frame."""
        rows = ab_views.segment_records(self) if segments else ab_views.arm_records(self)
        return frame_like(self._frames, {name: [row[name] for row in rows] for name in rows[0]})

    def record(self) -> dict[str, object]:
        """The summary as plain data, which is what ``--json`` prints."""
        return ab_views.record(self)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each arm's posterior."""
        return ab_views.plot(self, ax)

    def _fields(self) -> dict[str, Any]:
        return {
            "terms": self.settings._asdict(),
            "strata": [[key, *sums] for key, sums in self.visits.strata.items()],
            "missing": self.visits.missing,
            "first_look": self.first_look,
            "sources": self.sources,
            "inherited": self.inherited,
            **saved_conventions(self.conventions),
        }

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> "ABTest":
        fields = _from_pooled_arms(fields) if "learned" in fields else fields
        settings = ABSettings.checked(fields["terms"])
        strata = {
            Stratum(str(arm), str(segment), bool(blank)): _checked_sums(settings, *sums)
            for (arm, segment, blank), *sums in fields["strata"]
        }
        sources = tuple(
            CountedTable(int(rows), int(value), *(np.uint64(s).reshape(2, -1) for s in sketch))
            for rows, value, *sketch in fields["sources"]
        )
        if (first := fields["first_look"]) is not None and not 0 < first < np.inf:
            raise ValueError("its first look has no size")
        visits = Visits(strata, int(fields["missing"]))
        inherited, conventions = dict(fields["inherited"]), restored_conventions(fields)
        return cls(settings, visits, first, None, sources, inherited, conventions)


def _checked_sums(settings: ABSettings, arm: list[float], joint: list[Any] | None) -> StratumSums:
    size = 1 + 2 * len(settings.covariate)
    shapes = [(), (size,), (size,), (size, size)] if settings.covariate else []
    if list(map(np.shape, joint or ())) != shapes or len(arm) < 9 or not arm[0] >= 0:
        raise ValueError("its statistics do not match its settings")
    return StratumSums(Arm(*map(float, arm)), VectorMoments(*joint) if joint else None)


def _from_pooled_arms(fields: dict[str, Any]) -> dict[str, Any]:
    """The first release kept one set of sums for each arm, and had other defaults."""
    terms, learned = fields["terms"], fields["learned"]
    inherited = {"split": "any"} | ({"prior": "jeffreys"} if terms["prior"] is None else {})
    each = zip(learned["groups"], np.array(learned["statistic"]).T.tolist(), strict=True)
    return fields | {
        "terms": terms | inherited,
        "strata": [[Stratum(arm), sums, None] for arm, sums in each],
        "missing": learned["missing"],
        "first_look": None,
        "inherited": inherited,
    }
