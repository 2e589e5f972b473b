"""What a regression family supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from credo.data.columns import Codes, Labels, label_of, truth
from credo.errors import DataError, ParameterError, quoted
from credo.families.survey import Outcome, Survey
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value

ENDLESS = 1e30
"""Stands in for an infinite ``df`` or ``shape``, at which the formulas reach their limits."""


class Observed(NamedTuple):
    """A chunk's outcome as ``row`` takes it.

    ``aid`` is a second number for each row that saves work. ``picks`` has, for each input after
    the linear predictors, the first shared parameter that it may take and each row's count on
    from there (None for 0, and -1 for no parameter).
    """

    y: Floats
    aid: Floats | None = None
    picks: tuple[tuple[int, Codes | None], ...] = ()


@dataclass(frozen=True)
class Likelihood(ABC):
    """A family, fitted to one outcome's ``levels`` if it has any.

    ``row(y, aid, x, slope, bend)`` is a formula. It gives one row's log density from its inputs
    ``x``: the linear predictors, then shared parameters. It sets ``slope[k]`` to the derivative
    in ``x[k]``, and, unless ``bend`` is None, ``bend[k * len(x) + m]`` to minus the second
    derivative, for m ≤ k.

    Two parts of the density are kept out of that hot loop. ``constant`` has no parameters, and
    the formula ``shared_term(y, shared, slope, bend)`` has only the shared ones, with a slope
    and a bend for each. It needs only the distinct values of y, and not even those unless
    ``term_reads_y``.
    """

    levels: tuple[str, ...] = ()

    name: ClassVar[str]
    title: ClassVar[str]
    row: ClassVar[Callable[..., Value]]
    shared_term: ClassVar[Callable[..., Value] | None] = None
    term_reads_y: ClassVar[bool] = False
    positives: ClassVar[tuple[str, ...]] = ()
    """The shared parameters that are single positive numbers."""
    options: ClassVar[tuple[str, ...]] = ()
    """Which of ``levels``, ``event``, ``trials`` and ``se`` the family takes."""
    link_scale: ClassVar[float] = 1.0
    """The size, on this family's scale, of a change of 1 in the log odds."""
    concave: ClassVar[bool] = True
    """Whether the likelihood has a single mode."""
    noise_known: ClassVar[bool] = False
    """Whether the mean fixes the noise so that one row can show a group's effect."""
    quadratic: ClassVar[bool] = False
    """Whether ``row`` is minus half the squared residual over sigma², so that sums replace rows."""

    @classmethod
    def checked(cls, outcome: Outcome) -> Outcome:
        """Refuse rows that the family cannot have, and give the rest as ``learn`` needs them."""
        return outcome

    @classmethod
    @abstractmethod
    def learn(cls, survey: Survey, levels: Sequence[str] | None, event: str | None) -> Self:
        """Check that the outcome suits the family, and fix its levels."""

    @property
    def predictors(self) -> tuple[str, ...]:
        """What goes before the coefficients' names, for each linear predictor."""
        return ("",)

    @property
    def cuts(self) -> int:
        """How many ordered cut points are shared, in place of an intercept."""
        return 0

    @property
    def shared(self) -> tuple[str, ...]:
        return (*self.positives, *(f"cut[{k + 1}]" for k in range(self.cuts)))

    def describe(self, outcome: str) -> str:
        """What is modelled, in a few words."""
        return f"the mean of {outcome}"

    def standard(self, survey: Survey) -> tuple[float, float]:
        """The typical value and the unit of the linear predictor, which default priors use."""
        return 0.0, self.link_scale

    @abstractmethod
    def start(self, survey: Survey) -> tuple[Floats, Floats]:
        """A fair guess at the intercepts and the shared parameters, with no other predictors."""

    @abstractmethod
    def observe(self, outcome: Outcome) -> Observed:
        """Check a chunk's outcome, and put it in the form that ``row`` takes."""

    def constant(self, outcome: Outcome) -> Value:
        """Each row's part of the log density that has no parameter in it."""
        return 0.0

    @abstractmethod
    def mean(self, eta: Floats, shared: Floats) -> Floats:
        """The expected outcome (rows, S), or the probability of each class (classes, rows, S).

        ``eta`` is (predictors, rows, S), and ``shared`` is (parameters, S).
        """

    @abstractmethod
    def simulate(
        self, eta: Floats, shared: Floats, trials: Floats | None, rng: np.random.Generator
    ) -> Floats:
        """One outcome, or position in ``levels``, for each row and draw."""


class Classes(Likelihood, ABC):
    """A family that predicts the probability of each of several levels."""

    options = ("levels",)

    def simulate(
        self, eta: Floats, shared: Floats, trials: Floats | None, rng: np.random.Generator
    ) -> Floats:
        below = self.mean(eta, shared)[:-1].cumsum(axis=0) < rng.random(eta.shape[1:])
        return np.asarray(below.sum(axis=0), dtype=np.float64)


def chosen_levels(
    survey: Survey, levels: Sequence[str] | None, keep_empty: bool
) -> tuple[str, ...]:
    """The levels that were asked for, or else the outcome's own, of which two must have rows."""
    if len(survey.seen) < 2:
        raise constant_outcome(survey.name, survey.seen[0])
    if levels is None:
        return tuple(survey.tally or () if keep_empty and survey.declared else survey.seen)
    if len(set(levels)) < len(levels):
        raise ParameterError(f"levels= names a level twice: {quoted(levels)}.")
    survey.weights(levels)
    return tuple(levels)


def constant_outcome(name: str, value: Any) -> DataError:
    return DataError(
        f"{quoted([name])} is {quoted([label_of(value)])} in every row that is used, so there is "
        "nothing to explain. Check the column, and which rows were dropped."
    )


def numbers(outcome: Outcome, title: str) -> Floats:
    """The outcome as numbers, with yes and no as 1 and 0."""
    column = outcome.column
    if not isinstance(column, Labels):
        return column.values
    answers = [truth(level) for level in column.levels]
    if None in answers:
        raise DataError(
            f"{title} needs numbers, but {quoted([outcome.name])} holds "
            f"{quoted(column.levels, 4)}. "
            "For categories, choose the family logistic, softmax or ordinal-logit."
        )
    return np.array(answers, dtype=np.float64)[column.codes]
