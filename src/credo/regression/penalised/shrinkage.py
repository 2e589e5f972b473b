"""Priors on many slopes at once, whose scale is learned."""

from dataclasses import dataclass
from typing import NamedTuple

from credo.numerics.arrays import Integers

USUAL_COUNT = 10.0
"""Under the default mixture, the share of p slopes that have a large part is Beta(1, p / this)."""

SLABS = 0.06, 0.09, 0.135, 0.2
"""The large parts' sd is any one of these shares of the usual default's.

Longer tails would give near-collinear pairs a mode of their own, which no chain finds.
"""


@dataclass(frozen=True)
class SlopePrior:
    """A prior for ``"coef"``, on the slopes per sd of their columns."""

    def _arguments(self) -> dict[str, float]:
        return {}


class Ridge(SlopePrior):
    """Normal slopes with one learned sd, for many small effects.

    >>> import credo
    >>> table = {"a": [1, 2, 3, 4, 5, 6], "b": [2, 1, 4, 3, 6, 7], "y": [1, 3, 2, 5, 4, 6]}
    >>> list(credo.regress("y ~ .", table, priors={"coef": Ridge()}, rng=0).coef)
    ['Intercept', 'a', 'b', 'sigma', 'sd(coef)']
    """


class Horseshoe(SlopePrior):
    """The regularised horseshoe (Piironen and Vehtari, 2017), for a few large effects among many.

    Each slope's sd is a common one times its own half-Cauchy multiple, and is softly capped at
    that of its default prior.
    """


class ShrunkSlopes(NamedTuple):
    """Some ``columns`` of the ``predictor`` at an index, under a ``prior``, or None by default.

    The default is a ridge, unless it is ``mixed``, so that a few slopes have a large part besides,
    or ``sparse``, which is the horseshoe.
    """

    predictor: int
    prior: SlopePrior | None
    columns: Integers
    mixed: bool = False
    sparse: bool = False
