"""The log posterior over coordinates that are free of bounds and units."""

import math
from collections.abc import Mapping
from itertools import product
from typing import Any

import numpy as np

from credo.distributions.continuous.flat import Flat
from credo.errors import LimitError, ParameterError, quoted
from credo.estimation.model import Model
from credo.estimation.priors import humps, jumps, layers, stacked
from credo.inference.bounds import Bounds, Mapped
from credo.numerics.arrays import Floats

_TINY, _HUGE = 1e-300, 1e300
_MOST_PIECES = 64

Range = tuple[float, float]


class Density:
    """The likelihood times the ``priors``, with a coordinate for each parameter that is free.

    An infinite coordinate puts its parameter on a bound. With ``jacobian`` this is a density of
    the coordinates, to draw from. Without, its peak is the parameters' own. ``within`` narrows
    the range of the parameters at some positions, and ``log_share`` is added to the log density.
    """

    def __init__(
        self,
        model: Model,
        priors: Mapping[str, Any],
        jacobian: bool,
        within: Mapping[int, Range] | None = None,
        log_share: float = 0.0,
    ) -> None:
        self.model, self.jacobian, self._log_share = model, jacobian, log_share
        parameters = model.parameters
        self.free = np.flatnonzero([each.name not in model.fixed for each in parameters])
        self.priors = {
            j: prior
            for j in self.free.tolist()
            if not isinstance(prior := priors.get(parameters[j].name, Flat()), Flat)
        }
        self._terms = stacked(self.priors)
        self.ranges = [(within or {}).get(j) or self._range(j) for j in range(len(parameters))]
        self._low, self._high = np.array(self.ranges).T[..., None]
        self._origin = np.array([[each.origin] for each in parameters])
        self._unit = np.array([[each.unit] for each in parameters])
        self._least = np.array([[max(each.domain.low + _TINY, -_HUGE)] for each in parameters])
        self._most = np.array([[min(each.domain.high, _HUGE)] for each in parameters])
        self._known = self._low - self._origin
        low, high = ((end - self._origin) / self._unit for end in (self._low, self._high))
        self._bounds = Bounds(low[self.free, 0], high[self.free, 0])
        self.bounded = self._bounds.which

    def _range(self, position: int) -> Range:
        """What the domain, the data and the prior all allow."""
        name, domain, *_, (least, most) = self.model.parameters[position]
        if name in self.model.fixed:
            return self.model.fixed[name], self.model.fixed[name]
        least, most = max(least, domain.low), min(most, domain.high)
        prior = self.priors.get(position, Flat())
        low, high = max(least, float(prior.support[0])), min(most, float(prior.support[1]))
        if not low < high:
            raise ParameterError(
                f"{quoted([name])} must lie between {least:.15g} and {most:.15g}, where its prior "
                f"{prior!r} has no probability. Choose a prior that covers some of that range."
            )
        return low, high

    def pieces(self) -> list["Density"]:
        """Parts that sum to this density, each smooth and, to draw from, of one scale."""
        choices = {position: self._choices(position) for position in self.priors}
        if not 0 < (count := math.prod(map(len, choices.values()))) <= _MOST_PIECES:
            raise LimitError(
                f"The priors' jumps, and their mixtures of narrow and wide parts, must make from 1 "
                f"to {_MOST_PIECES} pieces that have some probability. Use simpler priors."
            )
        if count == 1 and all(len(humps(prior)) == 1 for prior in self.priors.values()):
            return [self]
        names, pieces = [self.model.parameters[j].name for j in choices], []
        for chosen in product(*choices.values()):
            shares, priors, spans = zip(*chosen, strict=True)
            named = dict(zip(names, priors, strict=True))
            within = dict(zip(choices, spans, strict=True))
            log_share = sum(map(math.log, shares))
            pieces.append(type(self)(self.model, named, self.jacobian, within, log_share))
        return pieces

    def _choices(self, position: int) -> list[tuple[float, Any, Range]]:
        """The parts of one prior: the share of each, its distribution, and its range."""
        whole, (least, most), choices = self.priors[position], self.ranges[position], []
        if len(humps(whole)) == 1:
            return [(1.0, whole, (least, most))]
        for share, prior in layers(whole) if self.jacobian else [(1.0, whole)]:
            low, high = max(least, float(prior.support[0])), min(most, float(prior.support[1]))
            inner = sorted({jump for jump in jumps(prior) if low < jump < high})
            # Each piece stops just short of a jump, so that its prior is that of its own side.
            starts, stops = (np.nextafter(inner, end).tolist() for end in (high, low))
            for span in zip([low, *starts], [*stops, high], strict=True):
                if share and span[0] < span[1] and (not inner or prior.probability(*span) > 0):
                    choices.append((share, prior, span))
        return choices

    def _mapped(self, points: Floats) -> tuple[Floats, Mapped]:
        mapped, scaled = self._bounds.constrain(points[self.bounded]), points.copy()
        scaled[self.bounded] = mapped.values
        if len(self.free) == len(self._unit):
            return scaled * self._unit, mapped
        offsets = self._known.repeat(points.shape[1], axis=1)
        offsets[self.free] = scaled * self._unit[self.free]
        return offsets, mapped

    def offsets(self, points: Floats) -> Floats:
        """What the model's likelihood takes. Its family accepts them wherever the point is."""
        return self._safe(self._mapped(points)[0])

    def _safe(self, offsets: Floats) -> Floats:
        return np.asarray(np.fmin(np.fmax(offsets, self._least), self._most))

    def from_offsets(self, offsets: Floats) -> Floats:
        return np.asarray(np.minimum(np.maximum(offsets + self._origin, self._low), self._high))

    def printed(self, points: Floats) -> Floats:
        """Every parameter as users see it, (parameters, S)."""
        return self.from_offsets(self._mapped(points)[0])

    def stretch(self, points: Floats) -> Floats:
        """The derivative of each free parameter in its coordinate."""
        stretch = self._unit[self.free].repeat(points.shape[1], axis=1)
        stretch[self.bounded] *= self._bounds.constrain(points[self.bounded]).slope
        return stretch

    def value(self, points: Floats) -> Floats:
        """The log density at each column."""
        offsets, mapped = self._mapped(points)
        total, printed = self.model.log_likelihood(self._safe(offsets)), self.from_offsets(offsets)
        for positions, prior in self._terms:
            total = total + prior.logpdf(printed[positions].T).sum(axis=1)
        total = total + mapped.log_jacobian + self._log_share if self.jacobian else total
        return np.where(np.isnan(total) | np.isnan(points).any(axis=0), -math.inf, total)

    def slopes(self, points: Floats) -> Floats:
        """The gradient at each column, for a model that has its own."""
        offsets, mapped = self._mapped(points)
        slopes, printed = self.model.slopes(self._safe(offsets)), self.from_offsets(offsets)
        for positions, prior in self._terms:
            slopes[positions] += prior.derivatives(printed[positions].T)[0].T
        gradient: Floats = slopes[self.free] * self.stretch(points)
        gradient[self.bounded] += self.jacobian * mapped.jacobian_slope
        return gradient

    def point(self, values: Floats) -> Floats:
        """The coordinates of printed values. One that is out of range moves just inside."""
        point: Floats = ((values[:, None] - self._origin) / self._unit)[self.free, 0]
        margin = min(0.1, 1 / self.model.weight)
        point[self.bounded] = self._bounds.unconstrain(point[self.bounded], margin)
        return point

    def exact_point(self, values: Floats) -> Floats:
        """The coordinates of printed values, which are infinite at a bound."""
        point, values = self.point(values), values[self.free]
        low, high = self._low[self.free, 0], self._high[self.free, 0]
        point[values >= high] = np.where(low > -math.inf, math.inf, -math.inf)[values >= high]
        point[values <= low] = -math.inf
        return point


class Uncentred(Density):
    """A density whose location, the last but one parameter, is measured in its scale, the last.

    Given one row, the usual coordinates make a funnel that has no peak, and these do not.
    """

    @classmethod
    def suits(cls, density: Density) -> bool:
        model, location = density.model, len(density.free) - 2
        both_free = model.fixed.keys().isdisjoint(model.layout.names[-2:])
        return model.location_and_scale and both_free and location not in density.bounded

    def _mapped(self, points: Floats) -> tuple[Floats, Mapped]:
        offsets, mapped = super()._mapped(points)
        scale = offsets[-1] / self._unit[-1]
        offsets[-2] *= scale
        return offsets, mapped._replace(slope=np.vstack([mapped.slope, scale]))
