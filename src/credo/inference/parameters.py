"""Named blocks of parameters, each with its bounds and prior, over unconstrained coordinates.

A parameter's *value* is measured from its block's origin, in its unit. Each value is fixed, or
is a function of one *coordinate* of a point, which has no bounds.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from credo.distributions.continuous.flat import Flat
from credo.distributions.core.family import Parametric
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError, quoted
from credo.inference.bounds import Bounds
from credo.inference.log_prior import PriorTerm
from credo.inference.priors import Prior
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.matrices import Affine, dense, identity, scale_rows

_MAX_STEP = 2.0  # In a bounded coordinate, where a long step leaps past any structure.
_DRIFT = 0.3


@dataclass(frozen=True, eq=False)
class ParameterBlock:
    """Parameters that lie from ``low`` to ``high``, and are fixed where the two are equal.

    A ``prior`` narrows that range to its support, or as a number, fixes them. A point estimate
    may lie at a bound, unless that is one of the ``excluded``.
    """

    name: str
    shape: tuple[int, ...] = ()
    low: Floats | float = -math.inf
    high: Floats | float = math.inf
    prior: Prior | None = None
    origin: Floats | float = 0.0
    unit: Floats | float = 1.0
    excluded: tuple[float, ...] = (-math.inf, math.inf)

    @cached_property
    def range(self) -> tuple[Floats | float, Floats | float]:
        """What both the bounds and the prior allow."""
        if self.prior is None:
            return self.low, self.high
        if isinstance(self.prior, float):
            return self.prior, self.prior
        least, most = self.prior.support
        low, high = np.maximum(self.low, least), np.minimum(self.high, most)
        if not np.all(low < high):
            raise ParameterError(
                f"{quoted([self.name])} must lie between {np.max(self.low):.15g} and "
                f"{np.min(self.high):.15g}, where its prior {self.prior!r} has no probability. "
                "Choose a prior that covers some of that range."
            )
        return low, high


@dataclass(frozen=True, eq=False)
class Parameters:
    """The ``blocks`` end to end. ``pinned`` fixes further values, by position.

    ``terms`` are further priors, each on an affine map of all the values. A likelihood takes
    ``to_model`` of the values, or else the values, with ``infinity`` standing for an infinite one.
    The last ``tail`` = (groups, width) of them are the tail of its curvature: free, unbounded, and
    left as they are by ``to_model``.
    """

    blocks: Sequence[ParameterBlock]
    terms: Sequence[PriorTerm] = ()
    to_model: Affine | None = None
    tail: tuple[int, int] = (0, 1)
    pinned: Mapping[int, float] = field(default_factory=dict)
    infinity: float = math.inf

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each block lies among the values."""
        found, start = {}, 0
        for block in self.blocks:
            found[block.name] = slice(start, start := start + math.prod(block.shape))
        return found

    @cached_property
    def size(self) -> int:
        return sum(math.prod(block.shape) for block in self.blocks)

    @cached_property
    def _table(self) -> Floats:
        table = np.empty((4, self.size))
        for block, at in zip(self.blocks, self.slices.values(), strict=True):
            table[0, at], table[1, at] = block.range
            table[2, at], table[3, at] = block.origin, block.unit
        return table

    @cached_property
    def to_natural(self) -> Affine:
        """From the values to the parameters as their blocks state them."""
        return Affine(scale_rows(identity(self.size), self._table[3]), self._table[2])

    def natural(self, values: Floats) -> Floats:
        """``to_natural`` of columns that may be infinite, which rounding keeps within bounds."""
        low, high, origin, unit = self._table[..., None]
        return np.asarray(np.minimum(np.maximum(origin + unit * values, low), high))

    def from_natural(self, natural: Floats) -> Floats:
        return np.asarray((natural - self._table[2]) / self._table[3])

    @cached_property
    def ranges(self) -> Floats:
        """The lowest of each value, above the highest."""
        ranges = self.from_natural(self._table[:2])
        for position, value in self.pinned.items():
            ranges[:, position] = value
        return ranges

    @cached_property
    def free(self) -> Integers:
        """The position among the values of each coordinate."""
        return np.flatnonzero(self.ranges[0] < self.ranges[1])

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(*self.ranges.take(self.free, 1))

    @cached_property
    def max_step(self) -> Floats:
        """How far one step of a search may move each coordinate."""
        limits = np.full(len(self.free), math.inf)
        limits[self.bounds.which] = _MAX_STEP
        return limits

    @cached_property
    def priors(self) -> list[PriorTerm]:
        """The ``terms``, and the blocks' own priors, with those of one family as a batch."""
        alike: dict[object, list[tuple[int, Univariate]]] = {}
        for block, at in zip(self.blocks, self.slices.values(), strict=True):
            if isinstance(prior := block.prior, Univariate) and not isinstance(prior, Flat):
                key = type(prior) if isinstance(prior, Parametric) else id(prior)
                alike.setdefault(key, []).extend((j, prior) for j in range(at.start, at.stop))
        terms = [*self.terms]
        for pairs in alike.values():
            positions, prior = [j for j, _ in pairs], pairs[0][1]
            if any(other is not prior for _, other in pairs):
                each = [other._arguments() for _, other in pairs]
                prior = type(prior)(**{name: [one[name] for one in each] for name in each[0]})
            terms.append(PriorTerm(prior, Affine(*(part[positions] for part in self.to_natural))))
        return terms

    def pinning(self, values: Mapping[int, float]) -> "Parameters":
        return replace(self, pinned={**self.pinned, **values})

    def restrict(self, mapping: Affine, infinity: float = math.inf) -> Affine:
        """A map of all the values, as a map of the free ones."""
        if len(self.free) == self.size:
            return mapping
        fixed = np.where(self.ranges[0] < self.ranges[1], 0.0, self.ranges[0])
        endless = np.isinf(fixed := fixed.clip(-infinity, infinity))
        shift = mapping.shift + mapping.matrix @ np.where(endless, 0.0, fixed)
        for position in endless.nonzero()[0].tolist():  # A product would spread NaN from 0 × ∞.
            column = dense(mapping.matrix[:, [position]])[:, 0]
            shift[column != 0] = column[column != 0] * fixed[position]
        return Affine(mapping.matrix[:, self.free], shift)

    def constrain(self, points: Floats) -> Floats:
        """The free values, for columns of coordinates."""
        if not len(which := self.bounds.which):
            return points
        values = points.copy()
        with np.errstate(over="ignore"):
            values[which] = self.bounds.constrain(points.take(which, 0)).values
        return values

    def values(self, points: Floats) -> Floats:
        """All the values, for columns of coordinates."""
        values = self.ranges[:1].T.repeat(points.shape[1], axis=1)
        values[self.free] = self.constrain(points)
        return values

    def slopes(self, point: Floats) -> Floats:
        """The derivative of each free value in its coordinate."""
        which, slopes = self.bounds.which, np.ones(len(point))
        if len(which):
            slopes[which] = self.bounds.constrain(point[which, None]).slope[:, 0]
        return slopes

    def point(self, values: Floats, margin: float = 0.05) -> Floats:
        """The coordinates of all the ``values``. One that is out of range moves just inside."""
        point, which = values[self.free], self.bounds.which
        if len(which):
            point[which] = self.bounds.unconstrain(point[which], margin)
        return point

    def limits_reached(self, step: Floats) -> dict[int, float]:
        """The bounds that a search is drifting to along ``step``, if an estimate may lie there."""
        steps, reached = step[self.bounds.which], {}
        stops = [at.stop for at in self.slices.values()]
        positions, limits = self.free[self.bounds.which], self.bounds.limits(steps)
        for at, limit, length in zip(positions.tolist(), limits.tolist(), steps, strict=True):
            block = self.blocks[np.searchsorted(stops, at, side="right")]
            natural = self._table[int(limit > self.ranges[0, at]), at]
            if abs(length) > _DRIFT and natural not in block.excluded:
                reached[at] = limit
        return reached
