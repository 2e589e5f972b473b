"""What the pairs whose sufficient statistics are plain sums share."""

from abc import abstractmethod
from functools import cache
from operator import add
from typing import NamedTuple

import numpy as np

from credo.conjugate.pair import OUTCOME, ConjugatePair, OutcomeMoments
from credo.distributions.core.domains import COUNT
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import log_gamma, log_rising
from credo.statistics.batch import Batch, in_blocks

_TABULATED = 16_384


class Totals(NamedTuple):
    """The weight of some rows, their ``sums``, and the log likelihood's part with no parameter.

    ``checksum`` is Σ log k! over the counts, which tells rows apart where their sums agree.
    """

    weight: Value
    sums: Value
    constant: Value = 0.0
    checksum: Value = 0.0

    @classmethod
    def of(
        cls, batch: Batch, sums: tuple[Value, Value], constant: Value = 0.0, checksum: Value = 0.0
    ) -> "Totals":
        """From two terms for each row, and the totals of the last two fields."""
        both = np.array([batch.total(terms) for terms in sums]).T
        weight = batch.total()
        return cls(weight, both, constant + 0.0 * weight, checksum + 0.0 * weight)

    def merge(self, other: "Totals") -> "Totals":
        return Totals(*map(add, self, other))

    def scaled(self, factor: Value) -> "Totals":
        sums = self.sums * np.asarray(factor)[..., None]
        return Totals(self.weight * factor, sums, self.constant * factor, self.checksum * factor)


class SumsPair(ConjugatePair[Totals]):
    """A pair whose posterior adds the sums of the rows to ``start``, the prior's parameters."""

    start: Floats
    takes_integers = True

    def _start_at(self, *parameters: float) -> None:
        self.start, self.empty = np.array(parameters), Totals(0.0, np.zeros(len(parameters)))

    def summarise(self, batch: Batch) -> Totals:
        return in_blocks(self._totals, batch, self.width or 1)

    @abstractmethod
    def _totals(self, batch: Batch) -> Totals: ...

    def outcome_moments(self, statistic: Totals) -> OutcomeMoments:
        return {
            name: (np.divide(total, statistic.weight), np.nan * total)
            for name, total in self._outcome_totals(statistic).items()
        }

    def _outcome_totals(self, statistic: Totals) -> dict[str, Value]:
        return {OUTCOME: statistic.sums[..., 0], "log k!": statistic.checksum}

    def _updated(self, statistic: Totals) -> Floats:
        """The posterior's parameters in turn."""
        return np.asarray(self.start + statistic.sums).T


@cache
def _table() -> Floats:
    return np.asarray(evaluate(log_gamma, np.arange(1.0, _TABULATED + 1)))


def checked_counts(batch: Batch, what: str, given: bool = False) -> Value:
    """The batch's counts, as integers if and only if they are small enough to look up."""
    values = batch.given if given else batch.x
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.intp, copy=False)
    # Seen without its sign, a negative number is a vast one.
    small = whole.view(np.uintp).max(initial=0) < _TABULATED
    if small and (whole is values or (whole == values).all()):
        return whole
    batch.require_within(COUNT, what, given)
    return values.astype(np.float64, copy=False)


def log_factorials(batch: Batch, counts: Value) -> Value:
    """The total of log k! over the rows, for what ``checked_counts`` gives."""
    if counts.dtype.kind == "i":
        logs: Value = _table().take(counts, mode="clip")
    else:
        logs = evaluate(log_gamma, counts + 1.0)
    if batch.weights is None and batch.groups is None:
        return logs.sum() * (1 if len(counts) == len(batch.x) else len(batch.x))
    each = logs if logs.ndim == 1 else logs.sum(axis=1)
    return batch.total(np.broadcast_to(each, len(batch.x)))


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
