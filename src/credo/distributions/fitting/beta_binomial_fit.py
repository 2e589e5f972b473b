"""The beta-binomial's likelihood equations."""

import math
from typing import NamedTuple

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import crossing, positive_crossing
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import digamma_rise


class Trials(NamedTuple):
    """Counts of successes, the trials that each is out of, and each one's share of the weight."""

    wins: Floats
    n: Value
    shares: Floats

    @property
    def rate(self) -> float:
        wins = self.shares @ self.wins
        return float(wins / (wins + self.shares @ (self.n - self.wins)))

    def mirrored(self) -> "Trials":
        """The failures as successes."""
        return self._replace(wins=self.n - self.wins)

    def all_or_nothing(self) -> bool:
        return bool(np.all((self.wins == 0) | (self.wins == self.n)))

    def overdispersed(self) -> bool:
        """Whether the likelihood rises on leaving the binomial limit (Tarone's score)."""
        p = self.rate
        gaps = self.wins - self.n * p
        expected = self.n * p * (1 - p)
        excess = self.shares @ (gaps * gaps - expected - (1 - 2 * p) * gaps)
        return bool(excess > 1e-7 * np.sum(self.shares * expected))

    def _rise(self, shape: float, counts: Value) -> float:
        return float(np.sum(self.shares * evaluate(digamma_rise, shape, counts)))

    def first_shape(self, b: float) -> float:
        """The best a at this b."""
        return positive_crossing(lambda a: self._rise(a + b, self.n) - self._rise(a, self.wins), b)

    def shapes(self) -> tuple[float, float]:
        """The best a and b: the best split of each total, and then the best total."""
        losses, start = self.n - self.wins, math.log(self.rate / (1 - self.rate))

        def split(total: float, log_odds: float) -> tuple[float, float]:
            return total / (1 + math.exp(-log_odds)), total / (1 + math.exp(log_odds))

        def best_split(total: float) -> tuple[float, float]:
            def falling(log_odds: float) -> float:
                a, b = split(total, log_odds)
                return self._rise(b, losses) - self._rise(a, self.wins)

            return split(total, crossing(falling, start, 0.1))

        def falling(total: float) -> float:
            a, b = best_split(total)
            gains = a * self._rise(a, self.wins) + b * self._rise(b, losses)
            return total * self._rise(total, self.n) - gains

        return best_split(positive_crossing(falling, float(np.mean(self.n))))
