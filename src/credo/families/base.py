"""What a regression family declares, and what follows from that."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.columns import Codes, Numbers
from credo.distributions.core.univariate import Univariate
from credo.families.links import IDENTITY, LOG, Link
from credo.families.outcome import Outcome, OutcomeSummary, constant_outcome
from credo.numerics.arrays import Flags, Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value

ENDLESS = 1e30
"""Stands in for an infinite ``df`` or ``shape``, at which the densities reach their limits."""

_EXTREME = 1e270  # A mean or scale in any units is within this factor of 1.

Inputs: TypeAlias = Sequence[Floats]
"""The main linear predictors, the ``parameters`` on their own scales, then any cut points.

Each broadcasts to (rows, draws).
"""

Known: TypeAlias = Mapping[str, Floats | float]
"""What is known of each row beside its outcome, by keyword: ``trials``, ``se``, bounds."""

IN_OUTCOME_UNITS = "y", "upper", "least", "most"
"""The data that are standardised along with the outcome."""


class Support(NamedTuple):
    """The outcomes that are possible: between two bounds, or ``with_zero``, or whole from 0."""

    words: str
    low: float = -math.inf
    high: float = math.inf
    discrete: bool = False
    with_zero: bool = False
    way_out: str = "Correct or remove that row."

    def contains(self, y: Floats) -> Flags:
        if self.discrete:
            return np.asarray((y >= 0) & (y == np.floor(y)))
        return np.asarray((y > self.low) & (y < self.high) | (y == 0) & self.with_zero)


REALS = Support("numbers")
COUNTS = Support("counts", 0.0, discrete=True)
LEVELS = COUNTS._replace(words="levels")
POSITIVES = Support("positive numbers", 0.0)._replace(
    way_out='If zeros are real, model them with zeros="hurdle". Otherwise correct that row.'
)
SHARES = Support("shares between 0 and 1", 0.0, 1.0)._replace(
    way_out="If the shares come from counts, fit those with trials= and the beta-binomial family. "
    "Otherwise censor them, as in censored(y, low=0.001, high=0.999)."
)


class OutcomeDistribution(Protocol):
    """What is asked of the outcome's distribution, which is a batch."""

    @property
    def mean(self) -> Value: ...

    @property
    def sd(self) -> Value: ...

    def cdf(self, y: Value, /) -> Value: ...

    def sf(self, y: Value, /) -> Value: ...

    def quantile(self, level: Value, /, *, upper: bool = False) -> Value: ...

    def sample(self, *, rng: np.random.Generator) -> Value: ...


class Parameter(NamedTuple):
    """A parameter beside the mean. It is one number for all the rows, unless it has a formula.

    Its default ``prior`` is made from its unit, of which its ``typical`` value is a multiple. A
    scale is in the outcome's units. ``limit`` names the family that this one becomes as the
    parameter grows without end, and one that ``vanishes`` may be 0. If every row's ``se`` is
    multiplied by c, the parameter makes up for that when it is multiplied by c to the ``se_power``.
    """

    name: str
    prior: Callable[[float], Univariate]
    link: Link = LOG
    typical: float = 1.0
    is_scale: bool = False
    limit: str = ""
    se_power: float = 0.0
    vanishes: bool = False

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = (float(self.link.inverse(end)) for end in (-np.inf, np.inf))
        return low, high

    @property
    def excluded(self) -> tuple[float, ...]:
        """The bounds at which no estimate may lie."""
        low, high = self.bounds
        return (low,) * (not self.vanishes) + (high,) * (not self.limit)


@dataclass(frozen=True)
class RegressionFamily:
    """The distribution of one row's outcome. It knows nothing of designs, weights or priors.

    A subclass sets the attributes that differ, and gives ``log_density`` and ``distribution``.
    An instance holds the outcome's ``levels``, if it has any.
    """

    levels: tuple[str, ...] = ()

    name: ClassVar[str]
    title: ClassVar[str]
    support: ClassVar[Support] = REALS
    link: ClassVar[Link] = IDENTITY
    parameters: ClassVar[tuple[Parameter, ...]] = ()
    options: ClassVar[tuple[str, ...]] = ()
    """Which of ``levels``, ``event``, ``trials``, ``se`` and ``precisions`` it takes."""
    needs: ClassVar[tuple[str, ...]] = ()
    """Which of those it cannot do without."""
    link_gives_mean: ClassVar[bool] = True
    """Whether ``mean`` is the inverse link of η, and so depends on nothing else."""
    centre: ClassVar[str] = "mean"
    """The word for what ``mean`` gives."""
    ratios: ClassVar[str] = ""
    """What exp of a coefficient is called, if it means anything."""
    alternatives: ClassVar[Mapping[str, str]] = {}
    """The family to try when a predictive check of each name fails."""
    log_concave: ClassVar[bool] = True
    """Whether the likelihood has a single mode."""
    noise_known: ClassVar[bool] = False
    """Whether the mean fixes the noise so that one row can show a group's effect."""
    location_scale: ClassVar[bool] = False
    """Whether η and the scale are in the outcome's units, so that least squares is a start."""
    additive: ClassVar[bool] = False
    """Whether the outcome is η + scale × noise."""
    gaussian: ClassVar[bool] = False
    """Whether that noise is normal, so that sums of squares can replace the rows."""
    categorical: ClassVar[bool] = False
    """Whether ``mean`` gives a probability for each level."""
    ordered: ClassVar[bool] = False
    """Whether cut points between the levels take the place of an intercept."""
    has_tails: ClassVar[bool] = False
    """Whether it gives ``log_tail``, and so can be censored and truncated."""
    costly_tails: ClassVar[bool] = False
    """Whether a tail is worth skipping in the rows that do not need it."""
    has_corner: ClassVar[bool] = False
    """Whether the density has a corner, which Newton's method sees rounded."""
    only_survival: ClassVar[bool] = False
    """Whether it takes only the censoring and entry of ``surv``."""
    modifiers: ClassVar[tuple[str, ...]] = ()
    """Those that made this family from another: inflated, hurdle, truncated, entry, censored."""
    zeros: ClassVar[str | None] = None
    survival: ClassVar[bool] = False
    """Whether the outcome is a time to an event."""
    proportional_hazards: ClassVar[bool] = False
    """Whether the predictors multiply the hazard alike at all times."""
    cut_name: ClassVar[str] = "cut"
    cut_prior: ClassVar[Univariate]
    """The default prior of each cut point."""
    row_weight: ClassVar[Callable[..., Floats] | None] = None
    """How much each row counts, from y, the inputs and what is known, if outliers count less."""
    primitive: ClassVar[Callable[..., Value] | None] = None
    """A row's program, in the place of ``log_density`` where η is a vector of any length."""

    def log_density(self, *inputs: Any, **known: Any) -> Value:
        """One row's log density with all its constants, from y, η and the other parameters.

        It is traced, and each term of the sum is then computed no more often than what it
        depends on changes.
        """
        raise NotImplementedError

    def log_tail(self, *inputs: Any, **known: Any) -> Value:
        """From y, a side and the inputs: log P(outcome > y) on side 1, or log P(≤ y) on side -1."""
        raise NotImplementedError

    def distribution(self, *parameters: Any, **known: Any) -> Univariate:
        """The outcome's distribution, from the inverse link of η and the other parameters."""
        raise NotImplementedError

    # Reading the outcome

    @property
    def follow_up(self) -> tuple[float, float]:
        """For times to events: where the clock starts, and the last time that was seen."""
        return 0.0, math.inf

    def checked(self, outcome: Outcome) -> Outcome:
        """Refuse rows that the family cannot have, and give the rest as ``learn`` needs them."""
        y = outcome.numbers(self.title)
        if self.support is not REALS:
            rule = f"{self.title} needs {self.support.words}"
            outcome.refuse(~self.support.contains(y), rule, y, way_out=self.support.way_out)
        return outcome._replace(column=Numbers(y))

    def learn(
        self, summary: OutcomeSummary, levels: Sequence[str] | None, event: str | None
    ) -> Self:
        """Check that the outcome as a whole suits the family, and fix its levels."""
        values = summary.values
        # Equal outcomes still say something where the offsets differ.
        if values.low == values.high and (values.high == 0 or summary.residuals.sd == 0):
            raise constant_outcome(summary.name, values.high)
        return self

    def scan(self, chunks: Chunks[tuple[Any, Outcome]], summary: OutcomeSummary) -> Self:
        """Learn whatever needs a further pass over the rows."""
        return self

    def for_rows(self, rows_per_parameter: float) -> Self:
        """Learn whatever depends on the size of the model."""
        return self

    def identity(self) -> dict[str, list[Any]]:
        """What a saved fit knows the family by, if its name is not enough."""
        return {}

    def template(self) -> Self:
        """The same without what it has learned, if that leaves the traced density as it is."""
        return replace(self, levels=())

    def observe(self, outcome: Outcome) -> Floats:
        """A chunk's outcome as numbers: its own, or positions among the levels."""
        return outcome.numbers(self.title)

    @property
    def columns(self) -> tuple[str, ...]:
        """Keywords of ``log_density`` that the family itself gives for each row."""
        return ()

    def data(self, outcome: Outcome) -> dict[str, Floats | float]:
        """y and the keywords of ``log_density``, for a chunk's rows."""
        return {"y": self.observe(outcome), **outcome.known, **self.constants()}

    def constants(self) -> dict[str, float]:
        """Keywords of ``log_density`` that are the same in every row."""
        return {}

    def rounded_constants(self) -> dict[str, float]:
        """Those of the ``constants`` that change to round a corner."""
        return {}

    def picks(self, y: Floats) -> list[Codes]:
        """The cut points that each row takes, or -1 for none. With no picks, it takes them all."""
        return []

    # The parameters

    @property
    def prefixes(self) -> tuple[str, ...]:
        """What goes before the coefficients' names, for each linear predictor of the mean."""
        return ("",)

    @property
    def cuts(self) -> int:
        return len(self.levels) - 1 if self.ordered else 0

    def describe(self, outcome: str) -> str:
        """What is modelled, in a few words."""
        mean = f"the {self.centre} of {outcome}"
        return mean if self.link is IDENTITY else f"the {self.link.name} of {mean}"

    def standard(self, summary: OutcomeSummary) -> tuple[float, float]:
        """The typical value and the unit of the linear predictor, which default priors use."""
        if self.link is LOG:
            return float(np.log(summary.values.total)) - summary.log_exposure, 1.0
        return 0.0, self.link.unit

    def start(self, summary: OutcomeSummary) -> tuple[Floats, Floats]:
        """A fair guess at the intercepts and the cut points, with no other predictors."""
        return np.array(self.standard(summary)[:1]), np.empty(0)

    # The outcome, given the parameters

    def mean(self, inputs: Inputs) -> Floats:
        """The expected outcome of one trial, or each level's probability on a first axis."""
        if not self.link_gives_mean:
            return np.array(self.outcome(inputs, {}).mean)
        return np.asarray(evaluate(self.link.inverse, inputs[0]))

    def outcome(self, inputs: Inputs, known: Known) -> OutcomeDistribution:
        """The distribution of each row under each draw, of which far ones are kept in range."""
        mean = np.asarray(evaluate(self.link.inverse, inputs[0]))
        if self.link is LOG:
            mean = mean.clip(1 / _EXTREME, ENDLESS if self.support.discrete else _EXTREME)
        elif self.link is not IDENTITY:
            mean = mean.clip(1 / _EXTREME, 1 - 1e-16)
        others = (
            values.clip(1 / most, most) if parameter.link is LOG else values
            for parameter, values in zip(self.parameters, inputs[1:], strict=False)
            for most in [_EXTREME if parameter.is_scale else ENDLESS]
        )
        return self.distribution(mean, *others, **known)

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        """One outcome for each row and draw."""
        return np.asarray(self.outcome(inputs, known).sample(rng=rng), dtype=np.float64)

    def completed(
        self, y: Floats, inputs: Inputs, known: Known, rng: np.random.Generator
    ) -> Floats:
        """The real outcomes under each draw, with any that were censored drawn from their range."""
        return np.broadcast_to(y, inputs[0].shape)

    def spread(self, inputs: Inputs, known: Known) -> Floats:
        """The size of the noise, by which residuals are standardised."""
        outcome = self.outcome(inputs, known)
        if self.centre == "mean":
            return np.asarray(outcome.sd)
        return np.asarray((outcome.quantile(0.84) - outcome.quantile(0.16)) / 2)

    def surprise(self, y: Floats, inputs: Inputs, known: Known) -> Floats:
        """The probability of an outcome at least as far out as y, on either side."""
        outcome = self.outcome(inputs, known)
        tail = np.minimum(outcome.cdf(y), outcome.sf(y - self.support.discrete))
        return np.asarray(2 * tail.clip(max=0.5))
