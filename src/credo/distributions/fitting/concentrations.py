"""The likelihood equations of the Dirichlet, the Dirichlet-multinomial, and their beta forms."""

from typing import NamedTuple

import numpy as np

from credo.errors import FitError
from credo.numerics.arrays import Floats, Integers
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import positive_crossing
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import digamma_remainder, digamma_rise, remainder_fall
from credo.statistics.moments import Tally

_MOST_STEPS, _NUDGE = 1000, 1e-7
_MOST_TOTAL = 1e6
"""The Σ alpha, in units of the largest row's total, that stands for infinity."""


def dirichlet_shapes(shares: Floats, shortfalls: Floats) -> Floats:
    """Solve ψ(alpha) - ψ(Σ alpha) = mean log x = log share - shortfall, with no cancellation.

    Each shape is total × share × exp(gain). Newton's method moves the gains and the log of the
    total, until the equations hold and the shapes add up to the total.
    """
    gains, total = np.zeros(len(shares)), 0.5 * (len(shares) - 1) / (shares @ shortfalls)
    for _ in range(_MOST_STEPS):
        parts = shares * np.exp(gains)
        shapes = total * np.append(parts, 1.0)
        remainders = evaluate(digamma_remainder, shapes)
        falls = evaluate(remainder_fall, shapes, _NUDGE * shapes) / _NUDGE
        misses = (gains + (remainders[-1] - remainders[:-1]) + shortfalls) / (1 + falls[:-1])
        slopes = (falls[:-1] - falls[-1]) / (1 + falls[:-1])
        step = (shares @ np.expm1(gains) - parts @ misses) / (parts @ slopes)
        moves = -misses - slopes * step
        length = max(abs(step), abs(moves).max())
        total, gains = total * np.exp(step / max(length, 1.0)), gains + moves / max(length, 1.0)
        if length < 1e-8:
            return np.asarray(total * shares * np.exp(gains))
    raise FitError("No solution lies within the range of floating-point numbers.")


def concentrations(
    counts: Floats, categories: Integers, weights: Floats, totals: Tally
) -> Floats | None:
    """Solve Σ ψ(alpha + x) - ψ(alpha) = Σ ψ(A + n) - ψ(A) in each category, for A = Σ alpha.

    The ``counts`` x are above 0, and the rows' ``totals`` are n. It is None if A is infinite.
    """
    rows = np.bincount(categories, weights)
    size = len(rows)

    def scores(alpha: Floats) -> Floats:
        rises = evaluate(digamma_rise, alpha[categories], counts)
        return np.bincount(categories, weights * rises, size).astype(float)

    def alphas(total: float) -> Floats:
        wanted = totals.weights @ evaluate(digamma_rise, total, totals.values)
        # 1 / score is concave and nearly linear, so secants climb to the root from below.
        alpha, last, last_height = rows / wanted, np.zeros(size), np.zeros(size)
        for _ in range(50):
            height = 1 / scores(alpha)
            step = (1 / wanted - height) * (alpha - last) / (height - last_height)
            step = np.where(
                abs(height * wanted - 1) > 1e-15, np.nan_to_num(step, posinf=0, neginf=0), 0.0
            )
            alpha, last, last_height = alpha + step, alpha, height
            if (abs(step) <= 1e-13 * alpha).all():
                break
        return np.asarray(alpha)

    ceiling = _MOST_TOTAL * totals.values.max()
    total = positive_crossing(lambda a: 1 - alphas(a).sum() / a if a < ceiling else 1.0, 1.0)
    return alphas(total) if total < 0.99 * ceiling else None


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

    def shapes(self) -> Floats | None:
        """The best a and b, or None if they are infinite."""
        cells = np.array([self.wins, self.n - self.wins])
        sides, rows = np.nonzero(cells)
        totals = Tally.of(cells.sum(axis=0), self.shares)
        return concentrations(cells[sides, rows], sides, self.shares[rows], totals)
