"""The probability of a range of outcomes, and draws from within one."""

import math
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np

from credo.families.base import Inputs, Known, OutcomeDistribution
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.graph import as_node, terms
from credo.numerics.primitives import Value, expm1, log, where
from credo.numerics.special.tails import LOG_HALF

_MANY, _SHRINKING = 200, 0.8

Tail: TypeAlias = Callable[[Value, Value], Value]
"""From a bound and a side to the log of that tail."""


def log_between(tail: Tail, low: Value, high: Value, side: Value) -> Value:
    """The log probability above ``low`` if ``side`` is 1, up to ``high`` if -1, and between if 2.

    Subtracting two tails near 1 cancels, so subtract on the side where they are small.
    """
    both = side == 2.0
    side = where(both, where(tail(low, 1.0) < LOG_HALF, 1.0, -1.0), side)
    near, far = (tail(where(side > 0.0, a, b), side) for a, b in ((low, high), (high, low)))
    return near + where(both, log(-expm1(far - near)), 0.0)


def only_where(condition: Value, log_density: Value) -> Value:
    """The density where a condition on the data holds, and else 0, with its terms kept apart."""
    return sum(where(condition, term, 0.0) for term in terms(as_node(log_density)))


def without(known: Mapping[str, Value], *names: str) -> dict[str, Value]:
    return {name: values for name, values in known.items() if name not in names}


def draw_between(
    outcome: Callable[[Inputs, Known], OutcomeDistribution],
    inputs: Inputs,
    known: Known,
    bounds: tuple[Floats | float, Floats | float],
    draws: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Replace the ``draws`` that are not above the first bound and up to the second."""

    def some(values: Floats | float) -> Floats:
        return np.broadcast_to(values, draws.shape)[outside]

    # Drawing again is far cheaper than a quantile, while it leaves ever fewer outside.
    before = math.inf
    while (outside := (draws <= bounds[0]) | (draws > bounds[1])).any():
        own = outcome([*map(some, inputs)], {name: some(each) for name, each in known.items()})
        left = int(np.count_nonzero(outside))
        if _MANY < left < _SHRINKING * before:
            draws[outside], before = own.sample(rng=rng), left
            continue
        (low, high), share = map(some, bounds), rng.random(left)
        far, near = own.sf(high), own.sf(low)
        found = own.quantile((far + share * (near - far)).clip(1e-300, 1 - 1e-16), upper=True)
        draws[outside] = np.clip(found, np.nextafter(low, np.inf), high)
        break
    return draws
