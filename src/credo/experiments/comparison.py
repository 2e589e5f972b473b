"""Each arm's chance of being best, expected loss and lift, by quadrature over normal scores."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.transformed import Transformed
from credo.errors import FitError
from credo.numerics.arrays import Flags, Floats, Integers, tails
from credo.numerics.integrate.quadrature import integrate
from credo.numerics.optimize.roots import invert
from credo.numerics.primitives import Value
from credo.numerics.threads import ranges

_STANDARD = Normal(0.0, 1.0)
_STEP, _MIDDLE = 0.25, 32
_SCORES = _STEP * np.arange(-_MIDDLE, _MIDDLE + 1)
_LEVELS, _WEIGHTS = _STANDARD.cdf(_SCORES), _STEP * _STANDARD.pdf(_SCORES)
_TOLERANCE = 1e-8
_EDGES = np.array([-8.0, -6, -4.5, -3, -2, -1, 0, 1, 2, 3, 4.5, 6, 8])
# The adaptive rule's tolerance is relative. Adding this to each integrand makes it absolute.
_PEDESTAL = 1000.0
_AT_ONCE = 256


class _RoughBeta(Beta):
    """A Beta from SciPy alone, whose errors of up to 1e-10 do not matter to these integrals.

    For thousands of trials, that is fifty times as quick as keeping every digit.
    """

    def cdf(self, x: ArrayLike) -> Value:
        from scipy.special import betainc

        return betainc(self.a, self.b, np.clip(x, 0.0, 1.0))

    def sf(self, x: ArrayLike) -> Value:
        return 1 - self.cdf(x)

    def quantile(self, q: ArrayLike, **_: object) -> Value:
        from scipy.special import betaincinv

        return betaincinv(self.a, self.b, q)


@dataclass(frozen=True)
class ArmPosteriors:
    """Distributions of one ``family``, whose ``parameters`` have an entry for each.

    They are measured from ``origin``, so that an offset costs no digits.
    """

    family: Callable[..., Univariate]
    parameters: dict[str, Floats]
    origin: float = 0.0

    def placed(self, which: int) -> Univariate:
        """One of them, measured from 0."""
        if "loc" in self.parameters:
            moved = self.parameters | {"loc": self.parameters["loc"] + self.origin}
            return ArmPosteriors(self.family, moved).pick(which)
        own = self.pick(which)
        return Transformed(own, shift=self.origin) if self.origin else own

    @property
    def spreads(self) -> Floats:
        """Each one's sd, or for a Student-t its scale, which is finite with any df."""
        return np.asarray(self.parameters.get("scale", self.pick().sd))

    def pick(self, which: int | slice | Integers = slice(None)) -> Univariate:
        return self.family(**{name: values[which] for name, values in self.parameters.items()})

    def _rough(self, which: slice | Integers = slice(None)) -> Univariate:
        shapes = np.array([*self.parameters.values()])
        quick = self.family is Beta and shapes.min() >= 0.1 and shapes.max() <= 1e9
        return (replace(self, family=_RoughBeta) if quick else self).pick(which)

    @cached_property
    def _nodes(self) -> Floats:
        """Each one's quantiles at evenly spaced normal scores, in a column."""
        nodes: Floats = self._rough().quantile(_LEVELS[:, None])
        # Where two each have 0.6% of their mass rounded to an end, their order there is lost.
        low, high = nodes[_MIDDLE - 10] < 1e-300, nodes[_MIDDLE + 10] == 1
        if self.family is Beta and max(low.sum(), high.sum()) > 1:
            raise FitError(
                "Under this prior, arms with no events, or only events, have rates too near 0 or 1 "
                "to compare. Use the default prior, or one whose a and b are at least 0.2."
            )
        return nodes

    def chances_and_losses(self, higher: bool) -> tuple[Floats, Floats]:
        """Each one's probability of being best, and how far it is expected to trail the best."""
        each, count = self._rough(), self._nodes.shape[1]
        rivals = self._rough((np.arange(count)[:, None] + np.arange(1, count)) % count)
        leader = each.mean.max() if higher else each.mean.min()
        unit = _spreads(self._nodes).max() * (1 if higher else -1)

        def integrands(x: Floats) -> Floats:
            best = (rivals.cdf if higher else rivals.sf)(x[..., None]).prod(axis=-1)
            return np.stack([best, best * (x - leader) / unit], axis=1)

        chances, gains = _average(each, self._nodes, integrands)
        # The best value's mean is the sum of what each brings while it is the best.
        losses = _tidied(gains.sum() + (leader - each.mean) / unit, np.inf) * abs(unit)
        return _tidied(chances), losses

    def chances_above(self, base: int) -> Floats:
        """Each other's probability of being above the ``base``."""
        narrow, wide, swapped = _paired(self._nodes, base)
        below = _average(self._rough(narrow), self._nodes[:, narrow], self._rough(wide).cdf)
        return _tidied(np.where(swapped, below, 1 - below))

    def contrast(self, base: int, prob: float, origin: float | None = None) -> Floats:
        """The median and interval of each other less the ``base``, in three rows.

        With an ``origin`` they are of the log of the ratio, once that is added to both.
        """
        nodes = self._nodes
        scaled = nodes if origin is None else np.log(np.maximum(nodes + origin, 1e-300))
        narrow, wide, swapped = _paired(scaled, base)
        inner, outer = self._rough(narrow), self._rough(wide)
        levels = np.array([0.5, *tails(prob)])

        # Neither side passes its quantile at half a tail often enough to leave these bounds.
        down, up = (np.searchsorted(_LEVELS, np.stack([levels, 1 - levels]) / 2) - 1).clip(0)
        low = scaled[down][:, wide] - scaled[-1 - down][:, narrow]
        high = scaled[-1 - up][:, wide] - scaled[up][:, narrow]
        spreads = _spreads(scaled)
        steepness = (high - low) / np.hypot(spreads[narrow], spreads[wide])
        wanted = _STANDARD.quantile(levels[:, None])
        last = [np.nan * low, np.nan * low, steepness]  # A step, its value and the slope there.

        def excess(step: Floats) -> tuple[Floats, Floats]:
            """Normal scores rise almost linearly across the bounds, which suits secants."""
            gap = low + (step - 1) * (high - low)

            def below(x: Floats) -> Value:
                x = x[:, None]
                if origin == 0:  # The sum below would cancel for a tiny ratio.
                    return outer.cdf(x * np.exp(gap))
                return outer.cdf(x + gap if origin is None else x + (x + origin) * np.expm1(gap))

            chances = _average(inner, nodes[:, narrow], below)
            value = _STANDARD.quantile(chances.clip(1e-14, 1 - 1e-14)) - wanted
            slope = (value - last[1]) / (step - last[0])
            last[:] = step, value, np.where(slope > 0, slope, last[2])
            return np.where(abs(value) < 1e-7, 0.0, value), last[2]

        with np.errstate(all="ignore"):
            steps = invert(excess, np.ones(low.shape), np.full(low.shape, 2.0))
        steps = np.where(abs(last[1]) < 1e-7, last[0] - last[1] / last[2], steps)
        found = low + (steps - 1) * (high - low)
        return np.asarray(np.where(swapped, -found[[0, 2, 1]], found))


def _spreads(nodes: Floats) -> Floats:
    """Each column's sd, if it were normal."""
    return np.asarray((nodes[_MIDDLE + 2] - nodes[_MIDDLE - 2]) / (4 * _STEP))


def _paired(nodes: Floats, base: int) -> tuple[Integers, Integers, Flags]:
    """The narrower and the wider of each other and the ``base``, and whether the base is the wider.

    Over the narrower, the wider one's cdf is smooth.
    """
    spreads = _spreads(nodes)
    others = np.delete(np.arange(len(spreads)), base)
    swapped = spreads[others] < spreads[base]
    return np.where(swapped, others, base), np.where(swapped, base, others), swapped


def _tidied(values: Floats, most: float = 1.0) -> Floats:
    """Without the digits that are only the rule's error, and so within their range."""
    return np.asarray(values.round(10).clip(0, most) + 0.0)


def _average(
    distribution: Univariate, nodes: Floats, function: Callable[[Floats], Floats]
) -> Floats:
    """The mean of a function of values from a batch of distributions, which are its last axis.

    Integrating over normal scores needs no density, which may have no bound near 0 or 1. Even
    steps are then almost exact for a smooth function, as their agreement with longer ones shows.
    """

    def weighted(scores: Floats) -> Floats:
        x = distribution.quantile(_STANDARD.cdf(scores)[:, None])
        values = np.concatenate([function(x[slice(*ends)]) for ends in ranges(len(x), _AT_ONCE)])
        return np.asarray((values.T * _STANDARD.pdf(scores)).T)

    terms = (function(nodes).T * _WEIGHTS).T
    total: Floats = terms.sum(axis=0)
    if abs(total - 2 * terms[::2].sum(axis=0)).max() < _TOLERANCE:
        return total
    between = _STEP * weighted(_SCORES[1:] - _STEP / 2).sum(axis=0)
    if abs(total - between).max() < 2 * _TOLERANCE:
        return np.asarray((total + between) / 2)
    raised = integrate(lambda scores: weighted(scores) + _PEDESTAL, _EDGES)[0]
    return np.asarray(raised - _PEDESTAL * np.ptp(_EDGES))
