"""What a conjugate pair supplies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from credo.distributions.core.array_domains import Names
from credo.distributions.core.base import Distribution
from credo.errors import ParameterError
from credo.numerics.primitives import Value, where
from credo.statistics.batch import Batch

NUMBERS = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_])
"""The types of a lone value that need no array to be read."""
LARGEST = 2**53


class Pair(ABC):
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

    takes_integers = False
    """Whether a batch may hold integers, which saves converting counts there and back."""

    width: int | None = None
    """How many numbers a row holds, if it is a vector. It is 0 until that is settled."""
    names: Names = None
    labels: tuple[str, ...] | None = None

    def __init__(self, form: Any, prior: Any, known: Mapping[str, Any]) -> None:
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

    @property
    @abstractmethod
    def empty(self) -> Any:
        """The statistic of no rows."""

    @abstractmethod
    def summarise(self, batch: Batch) -> Any:
        """The statistic of some rows. Impossible ones are an error."""

    @abstractmethod
    def one(self, x: Any, given: dict[str, Any]) -> Any:
        """A lone row that is plainly possible, for ``gather``. Anything else gives None."""

    def alone(self, row: Any) -> Any:
        """The statistic of one row that ``one`` has passed, which a pair may have more quickly."""
        return self.summarise(self.gather([row]))

    def gather(self, rows: Sequence[Any]) -> Batch:
        """The batch of rows that ``one`` has passed."""
        if self.given is None:
            return Batch(np.array(rows, dtype=np.float64))
        cells = np.fromiter(chain.from_iterable(rows), np.float64).reshape(len(rows), -1)
        return Batch(cells[:, 0], given=cells[:, 1:] if self.given == "x" else cells[:, 1])

    def shortfall(self, statistic: Any) -> Value:
        """The fewest further rows that could make the posterior proper."""
        return 0.0 * statistic.weight

    @abstractmethod
    def posterior(self, statistic: Any) -> Any:
        """The distribution of the unknown parameters."""

    @abstractmethod
    def predictive(self, statistic: Any, given: Any) -> Any:
        """The distribution of one more row."""

    @abstractmethod
    def log_evidence(self, statistic: Any) -> Value:
        """The log density of the rows, averaged over a proper prior."""

    @abstractmethod
    def log_likelihood(self, statistic: Any, *parameters: Any) -> Value:
        """The log density of the rows at these values of the ``unknowns``."""

    @property
    @abstractmethod
    def unknowns(self) -> tuple[str, ...]:
        """The names of the parameters that the prior is over."""

    def marginals(self, distribution: Any) -> dict[str, Any]:
        """The parts of a prior or posterior that are one number each, by name."""
        return {self.unknowns[0]: distribution}

    @property
    def by_precision(self) -> bool:
        return self.form is not self.forms[0]

    def _needed(self, given: Any) -> Any:
        if given is None:
            raise ParameterError(
                f"A {self.family} belief needs {self.given}= for each row that it learns from or "
                f"predicts, as in update(y, {self.given}=...) and predict({self.given}=...)."
            )
        return given


def rows_beyond(weight: Value, bound: float) -> Value:
    """How many more rows take ``weight`` above ``bound``."""
    return np.maximum(np.floor(bound - weight) + 1, 0.0)


def blended(prior_mean: Value, mean: Value, half_gap: Value, kept: Value, moved: Value) -> Value:
    """kept · prior_mean + moved · mean, where the two shares sum to 1.

    Starting from the heavier end keeps its digits, however far away the other lies.
    """
    start, share = where(moved > kept, mean, prior_mean), where(moved > kept, -kept, moved)
    return start + 2 * share * half_gap
