"""What the distributions of counts over categories share.

Each is the law of independent counts given their total. So its log mass is the sum of theirs less
that of the total, and keeps all the accuracy that those have.
"""

import heapq
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from itertools import combinations, islice
from typing import Self

import numpy as np

from credo.distributions.core.array_domains import split_names
from credo.distributions.core.base import Shape, derived, moment, plain
from credo.distributions.core.domains import COUNT, Domain
from credo.distributions.core.joint import Joint
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.shares import Composition
from credo.errors import DataError, ParameterError
from credo.numerics.arrays import Floats, first_fault
from credo.numerics.integrate.cubature import repeated_average
from credo.numerics.linalg.mahalanobis import row_sums
from credo.numerics.primitives import Value, anywhere
from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors
from credo.statistics.moments import Moments

_MOST_SUMMED_CELLS = 2**21


class CountVector(Composition):
    """How ``n`` trials fall between categories. Draws are integers."""

    discrete = True
    n: Value

    @abstractmethod
    def _unbound(self, weight: Value, mean: Value) -> Univariate:
        """The independent count that has this weight and this mean."""

    @derived
    def _parts(self) -> Univariate:
        return self._unbound(self._weights, self.mean)

    @derived
    def _log_total(self) -> Value:
        return self._unbound(self._weights.sum(axis=-1), self.n).logpdf(self.n)

    def _trials(self, axes: int) -> Value:
        return self.n[..., None] if axes and np.ndim(self.n) else self.n

    @moment
    def mean(self) -> Floats:
        return np.asarray(self._trials(1) * self._shares)

    def _logpdf(self, x: Floats) -> Value:
        terms = row_sums(self._parts._logpdf(x))
        return np.where(abs(row_sums(x) - self.n) > 0, -math.inf, terms - self._log_total)

    def _mean_log_mass(self, under: "CountVector") -> Value:
        """E[log q(X)], where q is ``under``, one category at a time."""
        shape = np.broadcast_shapes(self.batch_shape, under.batch_shape) + self.event_shape
        terms = self._coordinates._expect_smooth(under._parts._logpdf, shape)
        return np.where(self.n == under.n, terms.sum(axis=-1) - under._log_total, -math.inf)

    def _entropy(self) -> Value:
        return np.maximum(-self._mean_log_mass(self), 0.0)

    def _kl(self, other: Joint) -> Value:
        assert isinstance(other, CountVector)
        ruled_out = ((self.mean > 0) & (other.mean == 0)).any(axis=-1)
        return np.where(ruled_out, math.inf, self._mean_log_mass(self) - self._mean_log_mass(other))

    @np.errstate(all="ignore")
    def _expect(self, f: Callable[[Floats], Floats]) -> Floats:
        """An exact sum where the outcomes are few enough, and otherwise an average of draws."""
        size, batch, most = self.event_shape[0], self.batch_shape, int(np.max(self.n))
        outcomes = math.comb(most + size - 1, min(size - 1, most, 64))
        if np.ndim(self.n) or outcomes * size > _MOST_SUMMED_CELLS:
            rng = np.random.default_rng(0)
            return repeated_average(
                lambda _, start, stop: f(self._draw(rng, (stop - start, *batch)))
            )
        total = np.zeros(())
        for counts in _outcomes(most, size):
            x = counts.reshape(-1, *[1] * len(batch), size) + np.zeros((*batch, size))
            masses, values = self.pdf(x), f(x)
            masses = masses.reshape(masses.shape + (1,) * (values.ndim - masses.ndim))
            total = total + (masses * np.where(masses > 0, values, 0.0)).sum(axis=0)
        return total

    def given(self, values: object) -> Self:
        """The distribution of the other categories' counts, once these are known."""
        _, seen, rest = self._evidence(values)
        left = self.n - COUNT.check("given", "count", seen).sum(axis=-1)
        if not (allowed := left >= 0).all():
            fault = first_fault(self.n - left, allowed)
            raise ParameterError(
                f"The given counts must not sum to more than n, but reach {fault}."
            )
        return self._like(self._weights[..., rest], self._names_at(rest), n=plain(left))

    def _apportioned(self, weights: Floats) -> Floats:
        """The counts that maximise Π weightᶜ / c!, for each member of the batch."""
        weights = np.broadcast_to(weights, self.batch_shape + self.event_shape)
        n = np.broadcast_to(self.n, self.batch_shape)
        counts = np.floor(n[..., None] * (weights / weights.sum(axis=-1, keepdims=True)))
        for member in np.ndindex(self.batch_shape):
            own, count = weights[member], counts[member]
            # Fewer trials than categories are left, and each goes where it gains most.
            gains = sorted(zip(-own / (count + 1), range(len(own)), strict=True))
            for _ in range(min(int(n[member] - count.sum()), len(own))):
                best = gains[0][1]
                count[best] += 1
                heapq.heapreplace(gains, (-own[best] / (count[best] + 1), best))
        return np.asarray(counts)

    def _draw_counts(self, rng: "np.random.Generator", shares: Floats, shape: Shape) -> Value:
        if anywhere(self.n >= 2**63):
            raise ParameterError(f"Draws are 64-bit integers, so n must be below {2**63:,}.")
        return rng.multinomial(np.asarray(self.n).astype(np.int64), shares, shape)

    @classmethod
    def _totals(cls, data: Vectors, fixed: Mapping[str, object]) -> tuple[Moments, str]:
        """Check the counts, and give their row totals with a note if those differ."""
        data.require(COUNT, cls.__name__)
        n = COUNT.check(cls.__name__, "n", fixed["n"]) if "n" in fixed else None
        name, domain = list(cls.parameters.items())[1]
        if np.ndim(n) or _shape(cls, name, domain, fixed, data) != (data.size,):  # type: ignore[arg-type]
            raise ParameterError(f"Fix n at one number, or {name} at one for each column.")

        def totals(block: Batch) -> Moments:
            sums = row_sums(block.x)
            if n is not None and (wrong := sums != n).any():
                raise DataError(
                    f"With n = {n:.15g}, each row must sum to that, but the sum is "
                    f"{sums[wrong][0]:.15g} {block.where(wrong.argmax())}. Or leave n out."
                )
            return Moments.of(sums, block.weights)

        found = data.blocks.reduce(totals, Moments.merge)
        if not found.high:
            raise DataError(f"{cls.__name__} cannot be fitted, as every count is 0.")
        uneven = f"Rows sum to between {found.low:,.0f} and {found.high:,.0f}; n is their mean."
        return found, uneven if found.low < found.high else ""


def _shape(
    owner: type, name: str, domain: Domain, fixed: Mapping[str, object], data: Vectors
) -> Shape:
    if name not in fixed:
        return (data.size,)
    return np.shape(domain.check(owner.__name__, name, split_names(fixed[name], data.names)[0]))


def _outcomes(n: int, size: int) -> Iterator[Floats]:
    """Every way to split n between ``size`` categories, as rows, a part at a time."""
    dividers = combinations(range(n + size - 1), size - 1)
    while part := list(islice(dividers, 4096)):
        places = np.array(part, dtype=float).reshape(len(part), size - 1)
        yield np.diff(places, prepend=-1, append=n + size - 1) - 1
