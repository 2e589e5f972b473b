"""What the pairs whose statistics are plain sums share."""

from abc import abstractmethod
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from credo.conjugate.batch import Batch
from credo.conjugate.pair import Pair
from credo.distributions.domains import COUNT
from credo.numerics.arrays import Floats, Integers
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value
from credo.numerics.row_blocks import map_blocks, row_blocks
from credo.numerics.special.gamma import log_gamma, log_rising

_TABULATED = 16_384


class Totals(NamedTuple):
    """The weight of some rows, their ``sums``, and the log likelihood's part with no parameter."""

    weight: Value
    sums: Floats
    constant: Value = 0.0

    @classmethod
    def of(cls, batch: Batch, sums: tuple[Value, Value], constant: Value = 0.0) -> "Totals":
        """From two terms for each row, and a third for the constant."""
        both = np.array([batch.total(terms) for terms in sums]).T
        return cls(batch.total(), both, batch.total(constant))

    def merge(self, other: "Totals") -> "Totals":
        return Totals(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def scaled(self, factor: Value) -> "Totals":
        sums = self.sums * np.asarray(factor)[..., None]
        return Totals(self.weight * factor, sums, self.constant * factor)


class Counting(Pair):
    """A pair whose posterior adds the sums of the rows to ``start``, the prior's parameters."""

    start: Floats

    @property
    def empty(self) -> Totals:
        return Totals(0.0, np.zeros(len(self.start)))

    def summarise(self, batch: Batch) -> Totals:
        blocks = row_blocks(len(batch.x), self.width or 1)
        if len(blocks) == 1 or batch.groups is not None:
            return self._totals(batch)
        return reduce(Totals.merge, map_blocks(lambda rows: self._totals(batch.take(rows)), blocks))

    @abstractmethod
    def _totals(self, batch: Batch) -> Totals: ...

    def _updated(self, statistic: Totals) -> Floats:
        """The posterior's parameters, on the first axis."""
        return np.asarray(self.start + statistic.sums).T


@cache
def _table() -> Floats:
    return np.asarray(evaluate(log_gamma, np.arange(1.0, _TABULATED + 1)))


def checked_counts(batch: Batch, what: str, given: bool = False) -> Floats | Integers:
    """The batch's counts, as integers where they are small enough to look up."""
    values: Floats = batch.given if given else batch.x
    if values.size and values.min() >= 0 and values.max() < _TABULATED:
        whole = values.astype(np.intp)
        if (whole == values).all():
            return whole
    batch.require_within(COUNT, what, given)
    return values


def log_factorial(counts: Value) -> Value:
    """log k!, for what ``checked_counts`` gives."""
    if isinstance(counts, np.ndarray) and counts.dtype.kind == "i":
        return _table().take(counts, mode="clip")
    return evaluate(log_gamma, counts + 1.0)


def times_log(factor: Value, x: Value) -> Value:
    """factor · log x, which is 0 wherever the factor is."""
    with np.errstate(all="ignore"):
        return np.where(factor == 0, 0.0, factor * np.log(x))


def log_shares_evidence(start: Floats, statistic: Totals) -> Value:
    """The log evidence of counts in categories whose shares follow Dirichlet(start)."""
    each = evaluate(log_rising, start, statistic.sums).sum(axis=-1)
    whole = evaluate(log_rising, float(start.sum()), statistic.sums.sum(axis=-1))
    return statistic.constant + each - whole


def log_rate_evidence(shape: float, rate: float, events: Value, exposure: Value) -> Value:
    """log E[λ^events · exp(-λ · exposure)], for λ from Gamma(shape, rate)."""
    rising = evaluate(log_rising, shape, events)
    return rising - shape * np.log1p(exposure / rate) - events * np.log(rate + exposure)
