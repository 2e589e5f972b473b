"""The result of ``credo.shrink``."""

from typing import TYPE_CHECKING, Any

from credo.archive.saveable import Saveable
from credo.display.summary import Summarised, Summary
from credo.experiments import shrink_views
from credo.experiments.conventions import restored_conventions, saved_conventions
from credo.experiments.marginal import FittedPrior
from credo.experiments.populations import POPULATIONS
from credo.experiments.shrink_posteriors import GroupPosteriors
from credo.experiments.shrink_rows import ShrinkRoles
from credo.numerics.arrays import tails
from credo.numerics.keywords import require_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Shrinkage(GroupPosteriors, Summarised, Saveable):
    """A prior that was learned from many groups, and their estimates shrunk towards it."""

    def summary(self) -> Summary:
        """The prior, and the groups with the highest and lowest estimates."""
        return shrink_views.summarise(self)

    def record(self) -> dict[str, object]:
        """The prior and the groups as plain data, which is what ``--json`` prints."""
        return shrink_views.record(self)

    def plot(self, *, ax: "Axes | None" = None) -> "Axes":
        """Draw each group's raw and shrunken estimate."""
        return shrink_views.plot(self, ax)

    def _fields(self) -> dict[str, Any]:
        parts = {"roles": self.roles._asdict(), "fitted": self.fitted._asdict()}
        return parts | {
            "prob": self.prob,
            "missing": self.missing,
            **saved_conventions(self.conventions),
        }

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> "Shrinkage":
        roles, saved = ShrinkRoles(**fields["roles"]), fields["fitted"]
        require_names(**roles._asdict())
        fitted = FittedPrior(
            doubts=saved.pop("doubts"), **{name: float(saved[name]) for name in saved}
        )
        tails(fields["prob"])
        POPULATIONS[roles.role].distribution(fitted.mean, min(fitted.strength, 1.0))
        if fitted.doubts.ndim != 2 or len(fitted.doubts) != 4 or roles.outcome is None:
            raise ValueError("its prior is incomplete")
        return cls(
            roles, fitted, fields["prob"], int(fields["missing"]), restored_conventions(fields)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return self._restore, (self._fields(),)  # Work that goes to a cluster carries no rows.
