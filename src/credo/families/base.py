"""What a regression family declares, and what follows from that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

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
"""What is known of each row beside its outcome, by keyword: ``trials``, ``se``."""


class Support(NamedTuple):
    """The outcomes that are possible: in words, and as a test."""

    words: str
    contains: Callable[[Floats], Flags]
    discrete: bool = False


REALS = Support("numbers", np.isfinite)
POSITIVES = Support("positive numbers", lambda y: y > 0)
COUNTS = Support("counts", lambda y: (y >= 0) & (y == np.floor(y)), discrete=True)
LEVELS = COUNTS._replace(words="levels")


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
class Family:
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
    """Whether y = η + scale × noise, so that η is in the outcome's units."""
    gaussian: ClassVar[bool] = False
    """Whether that noise is normal, so that sums of squares can replace the rows."""
    categorical: ClassVar[bool] = False
    """Whether ``mean`` gives a probability for each level."""
    ordered: ClassVar[bool] = False
    """Whether cut points between the levels take the place of an intercept."""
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

    def distribution(self, *parameters: Any, **known: Any) -> Univariate:
        """The outcome's distribution, from the inverse link of η and the other parameters."""
        raise NotImplementedError

    # Reading the outcome

    def checked(self, outcome: Outcome) -> Outcome:
        """Refuse rows that the family cannot have, and give the rest as ``learn`` needs them."""
        y = outcome.numbers(self.title)
        if self.support is not REALS:
            outcome.refuse(~self.support.contains(y), f"{self.title} needs {self.support.words}", y)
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

    def observe(self, outcome: Outcome) -> Floats:
        """A chunk's outcome as numbers: its own, or positions among the levels."""
        return outcome.numbers(self.title)

    def constants(self) -> dict[str, float]:
        """Keywords of ``log_density`` that are the same in every row."""
        return {}

    def picks(self, y: Floats) -> list[Codes]:
        """The cut points that ``log_density`` takes after the parameters, or -1 for none."""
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
        return np.asarray(evaluate(self.link.inverse, inputs[0]))

    def outcome(self, inputs: Inputs, known: Known) -> Univariate:
        """The distribution of each row under each draw, of which far ones are kept in range."""
        mean = np.asarray(evaluate(self.link.inverse, inputs[0]))
        if self.link is LOG:
            mean = mean.clip(1 / _EXTREME, ENDLESS if self.support.discrete else _EXTREME)
        others = (
            values.clip(1 / most, most) if parameter.link is LOG else values
            for parameter, values in zip(self.parameters, inputs[1:], strict=True)
            for most in [_EXTREME if parameter.is_scale else ENDLESS]
        )
        return self.distribution(mean, *others, **known)

    def simulate(self, inputs: Inputs, known: Known, rng: np.random.Generator) -> Floats:
        """One outcome for each row and draw."""
        return np.asarray(self.outcome(inputs, known).sample(rng=rng), dtype=np.float64)

    def spread(self, inputs: Inputs, known: Known) -> Floats:
        """The size of the noise, by which residuals are standardised."""
        return np.asarray(self.outcome(inputs, known).sd)

    def surprise(self, y: Floats, inputs: Inputs, known: Known) -> Floats:
        """The probability of an outcome at least as far out as y, on either side."""
        outcome = self.outcome(inputs, known)
        tail = np.minimum(outcome.cdf(y), outcome.sf(y - self.support.discrete))
        return np.asarray(2 * tail.clip(max=0.5))
