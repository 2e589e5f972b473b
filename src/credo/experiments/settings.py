"""The arguments of an A/B/n test that it remembers."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from credo.data.columns import label_of
from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.gamma import Gamma
from credo.errors import ParameterError, quoted, require_choice
from credo.experiments.sample_ratio import SplitPlan, read_split
from credo.numerics.arrays import tails
from credo.numerics.keywords import require_names

KINDS = ("conversion", "count", "mean", "revenue")
ROW_ROLES = ("trials", "exposure", "sd", "weights", "event")
"""What says how a table's rows are laid out, which may differ from one table to the next."""

ArmPrior: TypeAlias = Beta | Gamma | str | None


class ABSettings(NamedTuple):
    """Each is as in ``ab``, where None leaves the choice to Credo."""

    outcome: str
    by: str
    trials: str | None = None
    exposure: str | None = None
    sd: str | None = None
    weights: str | None = None
    segment: str | None = None
    covariate: Sequence[str] = ()
    kind: str | None = None
    event: str | None = None
    control: str | None = None
    better: str = "higher"
    prior: ArmPrior = None
    prob: float = 0.95
    blanks: str | None = None
    split: SplitPlan = None
    sequential: bool | None = None

    @classmethod
    def checked(cls, arguments: dict[str, Any]) -> "ABSettings":
        """The settings that a user's arguments stand for, with the kind that any totals imply."""
        given = cls(**arguments)
        covariates = arguments.get("covariate", ())
        covariates = tuple(covariates) if isinstance(covariates, list | tuple) else (covariates,)
        require_names(**{role: getattr(given, role) for role in cls._fields[:7]})
        for name in covariates:
            require_names(covariate=name or 0)
        require_choice("choice of better", given.better, ("higher", "lower"))
        if given.blanks is not None:
            require_choice("choice of blanks", given.blanks, ("zero", "drop"))
        tails(given.prob)
        return given._replace(
            covariate=covariates,
            kind=given._implied_kind(),
            event=None if given.event is None else label_of(given.event),
            control=None if given.control is None else label_of(given.control),
            prob=float(given.prob),
            split=read_split(given.split),
        )

    def _implied_kind(self) -> str | None:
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
        if self.covariate and (totals or self.prior is not None):
            raise ParameterError(
                "covariate= needs a row for each visitor, and goes with neither totals nor prior=."
            )
        return self.kind or allowed[0]
