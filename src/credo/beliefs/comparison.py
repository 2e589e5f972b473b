"""Compare independent quantities by quadrature, so that no answer depends on random draws."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from credo.distributions.normal import Normal
from credo.numerics.arrays import Floats, tails
from credo.numerics.quadrature import integrate
from credo.numerics.roots import invert
from credo.numerics.threads import ranges

_STANDARD = Normal(0.0, 1.0)
_EDGES = np.array([-8.0, -6, -4.5, -3, -2, -1, 0, 1, 2, 3, 4.5, 6, 8])
# The rule's tolerance is relative. Adding this to each integrand makes it 1e-8, and absolute.
_PEDESTAL = 1000.0
_AT_ONCE = 256


class Contenders(NamedTuple):
    """Distributions of one ``family``, whose ``parameters`` have an entry for each."""

    family: Any
    parameters: dict[str, Floats]

    def pick(self, which: Any = slice(None)) -> Any:
        return self.family(**{name: values[which] for name, values in self.parameters.items()})

    def chances_and_losses(self, higher: bool) -> tuple[Floats, Floats]:
        """Each one's probability of being best, and how far it is expected to trail the best."""
        each, own = self.pick(), np.eye(len(self.pick().mean), dtype=bool)
        leader = each.mean.max() if higher else each.mean.min()
        unit = np.subtract(*each.interval(0.5)).min() * (-1 if higher else 1)

        def integrands(x: Floats) -> Floats:
            beaten = each.cdf(x[..., None]) if higher else each.sf(x[..., None])
            best = np.where(own, 1.0, beaten).prod(axis=-1)
            return np.stack([best, best * (x - leader) / unit], axis=1)

        chances, gains = _average(each, integrands)
        # The best value's mean is the sum of what each brings while it is the best.
        losses = _tidied(gains.sum() + (leader - each.mean) / unit, np.inf) * abs(unit)
        return _tidied(chances), losses

    def chances_above(self, base: int) -> Floats:
        """Each other's probability of being above the ``base``."""
        return _tidied(_average(self.pick([base]), self._others(base).sf))

    def _others(self, base: int) -> Any:
        return self.pick(np.arange(len(self.pick().mean)) != base)

    def contrast(self, base: int, prob: float, origin: float | None = None) -> Floats:
        """The median and interval of each other less the ``base``, in three rows.

        With an ``origin`` they are of the log of the ratio, once that is added to both.
        """
        each, control = self._others(base), self.pick([base])
        levels = np.array([0.5, *tails(prob)])[:, None]

        def scaled(x: Floats) -> Floats:
            return x if origin is None else np.log(np.maximum(x + origin, 1e-300))

        # Neither side passes its quantile at half a tail often enough to leave these bounds.
        low, high = (
            scaled(each.quantile(half, upper=up)) - scaled(control.quantile(half, upper=not up))
            for half, up in ((levels / 2, False), ((1 - levels) / 2, True))
        )
        wanted = _STANDARD.quantile(levels)
        last: list[Floats] = []

        def excess(step: Floats) -> tuple[Floats, Floats]:
            """Normal scores rise almost linearly across the bounds, which suits secants."""
            gap = low + (step - 1) * (high - low)

            def below(x: Floats) -> Any:
                x = x[..., None]
                return each.cdf(x + gap if origin is None else x + (x + origin) * np.expm1(gap))

            value = _STANDARD.quantile(_average(control, below).clip(1e-14, 1 - 1e-14)) - wanted
            slope = (value - last[1]) / (step - last[0]) if last else np.full(low.shape, 2.0)
            last[:] = step, value
            return np.where(abs(value) < 1e-7, 0.0, value), np.where(slope > 0, slope, 2.0)

        with np.errstate(all="ignore"):
            steps = invert(excess, np.ones(low.shape), np.full(low.shape, 2.0))
        return np.asarray(low + (steps - 1) * (high - low))


def _tidied(values: Floats, most: float = 1.0) -> Floats:
    """Without the digits that are only the rule's error, and so within their range."""
    return np.asarray(values.round(10).clip(0, most) + 0.0)


def _average(distribution: Any, function: Callable[[Floats], Floats]) -> Floats:
    """The mean of a function of values from a batch of distributions, which are its last axis.

    Integrating over normal scores needs no density, which may have no bound near 0 or 1.
    """

    def weighted(scores: Floats) -> Floats:
        x = distribution.quantile(_STANDARD.cdf(scores)[:, None])
        values = np.concatenate([function(x[slice(*ends)]) for ends in ranges(len(x), _AT_ONCE)])
        return np.asarray((values.T * _STANDARD.pdf(scores)).T + _PEDESTAL)

    return np.asarray(integrate(weighted, _EDGES)[0] - _PEDESTAL * np.ptp(_EDGES))
