"""Multi-start search for the distinct modes of a function."""

from collections.abc import Iterable

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.optimize.newton import Mode, find_mode
from credo.numerics.optimize.objective import Curved

_APART = 0.5  # In sds.


def find_modes(
    target: Curved,
    starts: Iterable[Floats],
    max_step: Floats | float | None = None,
    enough: float = 1e-20,
) -> list[Mode]:
    """The ``distinct`` ends of Newton's method from each start."""
    return distinct([find_mode(target, start, max_step, enough) for start in starts])


def distinct(modes: Iterable[Mode]) -> list[Mode]:
    """The modes that differ, from the highest. A failed search stays only if all failed."""
    ranked = sorted(modes, key=lambda mode: (mode.ending == "failed", -mode.value))
    kept = ranked[:1]
    for mode in ranked[1:]:
        if mode.ending != "failed" and all(differ(mode, other) for other in kept):
            kept.append(mode)
    return kept


def differ(first: Mode, second: Mode) -> bool:
    """Whether two modes in the same coordinates are over half an sd apart in any of them."""
    sds = np.fmin(first.sds, second.sds)
    return bool((abs(first.point - second.point) > _APART * sds).any())
