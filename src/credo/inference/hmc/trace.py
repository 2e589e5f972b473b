"""The draws that chains leave: those that are kept, and all of them as the checks need them."""

import math
from collections.abc import Callable

import numpy as np

from credo.inference.diagnostics.convergence import BINS, Convergence, convergence
from credo.numerics.arrays import Floats, evenly_spaced
from credo.numerics.compiling import loop

Reader = Callable[[Floats], Floats]
"""Turns points (size, S) into other values (any number, S)."""

MANY_PARAMETERS, THINNED_DRAWS = 3000, 1280
"""With over so many parameters, a result keeps only so many draws, unless more are asked for."""


class Trace:
    """``draws`` (parameters, draws, chains) are ``keep`` of the points, and ``judge`` is checked.

    The largest of thousands of R-hats passes only on long chains. So a trace with a ``most`` keeps
    only that many draws of a chain, evenly spaced, and holds the rest as the numbers of fine bins.
    """

    def __init__(self, keep: Reader, judge: Reader, most: int | None) -> None:
        self._keep, self._judge, self._most = keep, judge, most
        self.draws, self.densities, self.length = np.empty((0, 0, 0)), np.empty((0, 0)), 0
        self._judged: list[np.ndarray] = []
        self._room, self._planned = np.empty(0), 0
        self._iterations = np.empty(0, np.intp)  # Those that are kept.
        self._standard: tuple[Floats, Floats] | None = None

    @property
    def values(self) -> float:
        """The memory held, in doubles."""
        return self.draws.size + sum(each.nbytes for each in self._judged) / 8

    def plan(self, length: int) -> None:
        """Make room for the chains to reach this length."""
        count = min(self._most or length, length)
        wanted, held = evenly_spaced(count, length), self._iterations
        if len(held):  # Each that is wanted from the past is the nearest that was kept.
            for place in range(np.count_nonzero(wanted < self.length) * (count < length)):
                source = place * length * len(held) // (count * self.length)
                self.draws[:, place] = self.draws[:, source]
                self.densities[place] = self.densities[source]
            if more := count - len(held):
                self.draws = np.pad(self.draws, [(0, 0), (0, more), (0, 0)], "empty")
                self.densities = np.pad(self.densities, [(0, more), (0, 0)], "empty")
        self._iterations, self._planned = wanted, length

    def add(self, points: Floats, densities: Floats) -> None:
        """Take the next iterations, as (size, iterations, chains)."""
        _, count, chains = points.shape
        kept = self._keep(points.reshape(len(points), -1))
        if not self.length:
            self.draws = np.empty((len(kept), len(self._iterations), chains))
            self.densities = np.empty(self.draws.shape[1:])
        judged = self._compact(self._judge(kept)).reshape(-1, count, chains)
        if not self._room.size:  # Whole iterations lie together, so that they fill it page by page.
            self._room = np.empty((self._planned - self.length, len(judged), chains), judged.dtype)
            self._judged.append(self._room.swapaxes(0, 1))
        self._room[:count], self._room = judged.swapaxes(0, 1), self._room[count:]
        first, last = self._iterations.searchsorted([self.length, self.length + count])
        own = self._iterations[first:last] - self.length if last - first < count else slice(None)
        self.draws[:, first:last] = kept.reshape(-1, count, chains)[:, own]
        self.densities[first:last] = densities[own]
        self.length += count

    def _compact(self, values: Floats) -> np.ndarray:
        if not self._most:
            return values
        if self._standard is None:
            centre = np.median(values, axis=1, keepdims=True)
            spread = 2 * np.median(abs(values - centre), axis=1)
            spread = np.where(spread > 0, spread, np.ptp(values, axis=1))
            self._standard = centre[:, 0], np.where(spread > 0, spread, 1.0)
        _bin(
            np.ascontiguousarray(values), *self._standard, bins := np.empty(values.shape, np.uint8)
        )
        return bins

    def convergence(self) -> Convergence:
        """R-hats are those of the whole chains, and sample sizes those of the kept draws."""
        found = convergence(self._judged)
        if (spacing := self.length / len(self._iterations)) == 1:
            return found

        def thinned(ess: Floats) -> Floats:  # As for a first-order autoregression.
            whole = self.length * self.densities.shape[1]
            rho = ((whole - ess) / (whole + ess)).clip(0) ** spacing
            return np.asarray(self.densities.size * (1 - rho) / (1 + rho))

        return Convergence(found.r_hat, thinned(found.bulk_ess), thinned(found.tail_ess))


@loop
def _bin(values: Floats, centres: Floats, spreads: Floats, bins: np.ndarray) -> None:
    for i in range(len(values)):
        for j in range(values.shape[1]):
            deviation = values[i, j] - centres[i]
            place = (1 + deviation / (spreads[i] + abs(deviation))) * (BINS / 2)
            bins[i, j] = np.int32(min(place, BINS - 1.0) if place > 0 else 0.0)


def iterations_at_once(size: int, chains: int) -> int:
    """How many to add to a trace together, so that they stay in the cache."""
    return max(1, 2**17 // (size * chains) // 2 * 2)


def likely_length(size: int, chains: int, correlation: float, r_hat: float) -> float:
    """How long chains must be for chance to leave the R-hats of ``size`` parameters under a limit.

    Successive draws have this ``correlation``. Wilson and Hilferty give the largest χ².
    """
    spread = 2 / (9 * (2 * chains - 1))
    largest = (1 - spread + math.sqrt(2 * math.log(size)) * math.sqrt(spread)) ** 3
    return 2 * (largest * (1 + correlation) / (1 - correlation) - 1) / (r_hat**2 - 1)
