"""Times of entry and exit, with Kaplan and Meier's estimate and Harrell's concordance."""

from typing import NamedTuple

import numpy as np

from credo.analysis.pointwise import ObservedRows
from credo.numerics.arrays import Flags, Floats, Integers


class FollowUp(NamedTuple):
    """A row is at risk after its ``entry`` and up to its ``exit``, which may be an ``event``."""

    entry: Floats
    exit: Floats
    event: Flags
    weights: Floats

    @classmethod
    def of(cls, cases: ObservedRows) -> "FollowUp":
        known = cases.outcome.known
        entry = known.get("least", np.full(cases.rows, -np.inf))
        return cls(entry, cases.y, known["side"] == 0, cases.weights)

    def take(self, rows: Flags) -> "FollowUp":
        return FollowUp(self.entry[rows], self.exit[rows], self.event[rows], self.weights[rows])

    def at_risk(self, values: Floats, times: Floats) -> Floats:
        """The sum of the rows' ``values``, on a first axis, over those at risk at each time."""

        def from_then_on(ends: Floats) -> Floats:
            order = np.argsort(-ends)
            sums = np.insert(values[order].cumsum(axis=0), 0, 0.0, axis=0)
            return sums[(-ends[order]).searchsorted(-times, "right")]

        return from_then_on(self.exit) - from_then_on(self.entry)

    def kaplan_meier(self) -> tuple[Floats, Floats]:
        """The first entry and each time of exit, and the share with no event by then."""
        times, codes = np.unique(self.exit, return_inverse=True)
        events = np.bincount(codes, self.weights * self.event)
        at_risk = self.at_risk(self.weights, times)
        shares = np.cumprod(1 - events / np.maximum(at_risk, np.maximum(events, 1e-300)))
        return np.append(max(self.entry.min(), 0.0), times), np.append(1.0, shares)

    def concordance(self, predicted: Floats) -> tuple[float, float]:
        """The chance that a row which outlasts an event had the longer prediction, and its error.

        Equal predictions count half, and the error is the infinitesimal jackknife's.
        """
        ranks = np.unique(predicted, return_inverse=True)[1]
        places = np.unique([self.entry, self.exit], return_inverse=True)[1].reshape(2, -1)
        # A row that is censored at an event's time outlasts it.
        entry, exit_ = 2 * places[0] + 1, 2 * places[1] + ~self.event
        weights, events, top = self.weights, self.weights * self.event, 2 * places.max() + 1
        others = _pairs(exit_, weights, exit_, ranks) - _pairs(entry, weights, exit_, ranks)
        ranks = ranks.max() - ranks
        earlier = _pairs(top - exit_, events, top - exit_, ranks)
        earlier -= _pairs(top - exit_, events, top - entry, ranks)
        right, every = events * others + weights * earlier
        found = right.sum() / every.sum()
        gaps = right - found * every
        return float(found), float(2 * np.sqrt((gaps**2 / weights).sum()) / every.sum())


def _pairs(times: Integers, weights: Floats, after: Integers, ranks: Integers) -> Floats:
    """For each row, the weight of the ``times`` past its ``after``: of higher rank, and of any.

    Equal ranks count half. Higher ones are found a binary digit at a time, as in a merge sort.
    """
    span = max(times.max(), after.max()) + 1

    def later(blocks: Integers, wanted: Integers) -> Floats:
        order = np.argsort(keys := blocks * span + times)
        sums, keys = np.append(0.0, weights[order].cumsum()), keys[order]
        ends = keys.searchsorted([wanted * span + after, (wanted + 1) * span - 1], "right")
        return np.asarray(sums[ends[1]] - sums[ends[0]])

    higher = later(ranks, ranks) / 2
    for digit in range(int(ranks.max()).bit_length()):
        blocks = ranks >> digit
        higher += later(blocks, blocks + 1) * (blocks % 2 == 0)
    return np.array([higher, later(0 * ranks, 0 * ranks)])
