"""A polynomial surrogate: a smooth figure at every draw, from its values at a few.

An average prediction is linear in the parameters under an identity link, and otherwise nearly a
polynomial of low degree once rows are many. A fitted one stands in if it misses by little.
"""

import math
from collections.abc import Callable

import numpy as np

from credo.numerics.arrays import Flags, Floats, evenly_spaced

MOST_MISS = 0.01
"""The root mean square error that is allowed, in the figure's own sds."""

_QUICK, _AFFORDABLE = 2**21, 2**24  # Predictions not worth a polynomial, and not worth thinning.
_AMPLE_DRAWS, _MOST_TERMS = 4096, 300


def across_draws(
    figures: Callable[[Floats], Floats],
    draws: Floats,
    used: Flags,
    cost: float,
    budget: float,
    most: int,
    linear: bool,
    least: int = 1024,
) -> tuple[Floats, int]:
    """``figures(draws)``, whose last axis follows the draws, and the step between those it has.

    Only the ``used`` parameters matter. One draw takes ``cost`` predictions, and the ``budget`` is
    for them all. About the ``least`` draws are kept, and there is room for about ``most``. A step
    is a power of 2, so any two share draws.
    """
    step = _step_for(draws.shape[1], most)
    draws = draws[:, ::step]
    size, count = int(used.sum()), draws.shape[1]
    degrees = [1] if linear else [1, 2] if cost * count > budget else [2] * (cost * count > _QUICK)
    more = _step_for(count, max(min(budget / cost, _AMPLE_DRAWS), _AFFORDABLE / cost, least))
    for degree in degrees:
        terms = math.comb(size + degree, degree)
        if terms <= _MOST_TERMS and 2 * (probes := 16 + 3 * terms) <= min(count, 2 * count / more):
            chosen = evenly_spaced(probes, count)
            found = _extended(figures(draws[:, chosen]), _powers(draws[used], degree), chosen)
            if found is not None:
                return found, step
    return figures(draws[:, ::more]), step * more


def _step_for(count: int, wanted: float) -> int:
    """The power of 2 that thins so many draws to about the number ``wanted``."""
    return int(2 ** max(round(math.log2(count / wanted)), 0))


def _powers(draws: Floats, degree: int) -> Floats:
    """A constant, the parameters that vary, and for degree 2 their products."""
    moving = draws[np.isfinite(draws).all(axis=1) & (np.ptp(draws, axis=1) > 0)]
    moving = moving - moving.mean(axis=1, keepdims=True)
    moving /= abs(moving).max(axis=1, keepdims=True)
    later, earlier = np.tril_indices(len(moving) * (degree - 1))
    return np.vstack([np.ones(draws.shape[1]), moving, moving[later] * moving[earlier]])


def _extended(found: Floats, powers: Floats, chosen: np.ndarray) -> Floats | None:
    """The polynomial through the figures at the ``chosen`` draws, if it misses by little."""
    flat = found.reshape(-1, len(chosen))
    if not np.isfinite(flat).all():
        return None
    fitted = np.linalg.lstsq(powers[:, chosen].T, (flat - flat[:, :1]).T)[0].T @ powers
    fitted = (fitted + flat[:, :1]).reshape(*found.shape[:-1], -1)
    # The fit has soaked up a share of the misses here, and adds as much at the other draws.
    misses = (fitted[..., chosen] - found) / (1 - len(powers) / len(chosen))
    return np.asarray(fitted) if are_small(misses, found, MOST_MISS) else None


def are_small(misses: Floats, figures: Floats, most: float, least: float = 1e-13) -> bool:
    """Whether they are within so many sds, in differences along the first axis too.

    A miss under the share ``least`` of the largest figure always is.
    """
    rounding = least * abs(figures).max()
    pairs = (misses, figures), (np.diff(misses, axis=0), np.diff(figures, axis=0))
    return not any((a.std(axis=-1) > most * b.std(axis=-1) + rounding).any() for a, b in pairs)
