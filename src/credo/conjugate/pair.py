"""What a conjugate pair supplies, and the pooling of means that several share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, Self, TypeAlias, TypeVar

import numpy as np

from credo.distributions.core.array_domains import Names
from credo.distributions.core.base import Distribution
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError
from credo.numerics.primitives import Value, where
from credo.statistics.batch import Batch

Sufficient = TypeVar("Sufficient", bound=tuple[Value, ...])
"""The sufficient statistic of a pair."""

OutcomeMoments: TypeAlias = dict[str, tuple[Value, Value]]
"""The mean and variance of each named function of a row. NaN stands for one that is not kept.

All pairs use ``OUTCOME`` for the row itself, or for the sum of its numbers.
"""
OUTCOME = ""


class ConjugatePair(ABC, Generic[Sufficient]):
    """A likelihood, with some parameters ``known``, and a conjugate prior on the others.

    All that it learns from rows is in a statistic: a named tuple of numbers with a ``weight``,
    which merges with another. Each field may have a leading axis of groups, and every answer
    then has that axis too.

    ``prior`` is None where the Jeffreys prior has no finite total. ``form`` is the prior's family.
    """

    family: ClassVar[str]
    forms: ClassVar[tuple[type[Distribution], ...]]
    """The families of prior. The second, if there is one, is over a precision."""
    knowns: ClassVar[tuple[set[str], ...]] = (set(),)
    """Each set of parameters that may be known."""
    given: ClassVar[str | None] = None
    """The keyword for what comes with each row."""

    unknowns: tuple[str, ...]
    """The names of the parameters that the prior is over."""
    empty: Sufficient
    """The statistic of no rows."""

    takes_integers = False
    """Whether a batch may hold integers, which saves converting counts there and back."""

    width: int | None = None
    """How many numbers a row holds, if it is a vector. It is 0 until that is settled."""
    names: Names = None
    labels: tuple[str, ...] | None = None

    def __init__(self, form: Any, prior: Any, known: Mapping[str, Value]) -> None:
        self.form, self.prior, self.known = form, prior, dict(known)
        if prior is not None and prior.batch_shape:
            raise ParameterError(f"The prior must be one distribution, not a batch: {prior!r}.")
        self._prepare()

    @abstractmethod
    def _prepare(self) -> None:
        """Check what is known, and hold the prior's parameters, or those of Jeffreys' prior."""

    def settled(self, width: int, names: Names) -> Self:
        """The pair for rows of this width and these names, if it left either open."""
        return self

    @abstractmethod
    def summarise(self, batch: Batch) -> Sufficient:
        """The statistic of some rows. Impossible ones are an error."""

    def shortfall(self, statistic: Sufficient) -> Value:
        """The fewest further rows that could make the posterior proper."""
        return 0.0 * statistic[0]

    @abstractmethod
    def posterior(self, statistic: Sufficient) -> Any:
        """The distribution of the unknown parameters."""

    @abstractmethod
    def predictive(self, statistic: Sufficient, given: Value) -> Distribution:
        """The distribution of one more row."""

    @abstractmethod
    def log_evidence(self, statistic: Sufficient) -> Value:
        """The log density of the rows, averaged over a proper prior."""

    @abstractmethod
    def log_likelihood(self, statistic: Sufficient, *parameters: Value) -> Value:
        """The log density of the rows at these values of the ``unknowns``."""

    @abstractmethod
    def outcome_moments(self, statistic: Sufficient) -> OutcomeMoments:
        """What the statistic still knows of the outcome, by which its rows are known again."""

    def marginals(self, distribution: Value) -> dict[str, Univariate]:
        """The parts of a prior or posterior that are one number each, by name."""
        return {self.unknowns[0]: distribution}

    @property
    def by_precision(self) -> bool:
        return self.form is not self.forms[0]

    def _member(self, *values: Value, **keywords: object) -> Distribution:
        """The member of the prior's family with these parameters, in their order."""
        member: Distribution = self.form(
            **dict(zip(self.form.parameters, values, strict=True)), **keywords
        )
        return member

    def _needed(self, given: Value) -> Value:
        if given is None:
            raise ParameterError(
                f"A {self.family} belief needs {self.given}= for each row that it learns from or "
                f"predicts, as in update(y, {self.given}=...) and predict({self.given}=...)."
            )
        return given


AnyPair: TypeAlias = ConjugatePair[Any]


def rows_beyond(weight: Value, bound: float) -> Value:
    """How many more rows take ``weight`` above ``bound``."""
    return np.maximum(np.floor(bound - weight) + 1, 0.0)


def blended(prior_mean: Value, mean: Value, half_gap: Value, kept: Value, moved: Value) -> Value:
    """kept · prior_mean + moved · mean, where the two shares sum to 1.

    Starting from the heavier end keeps its digits, however far away the other lies.
    """
    start, share = where(moved > kept, mean, prior_mean), where(moved > kept, -kept, moved)
    return start + 2 * share * half_gap


def prior_overlap(kappa: float, weight: Value) -> Value:
    """The weight of the squared gap between the means of ``kappa`` prior rows and of the data."""
    return weight if kappa == math.inf else kappa * (weight / (kappa + weight))


def pooled_mean(
    loc: Value, kappa: float, mean: Value, half_gap: Value, weight: Value
) -> tuple[Value, Value]:
    """The mean and the weight of ``kappa`` prior rows at ``loc`` together with the data."""
    total = kappa + weight
    if kappa == math.inf:
        return loc, total
    return blended(loc, mean, half_gap, kappa / total, weight / total), total
