"""A costly smooth function at many points, from its values at a few."""

import math
from collections.abc import Callable

import numpy as np

from credo.numerics.arrays import Floats

_NODES = 18
_ANGLES = (np.arange(_NODES) + 0.5) * (np.pi / _NODES)
_TRANSFORM = np.cos(np.outer(np.arange(_NODES), _ANGLES)) * (2 / _NODES)
_ROUNDING = 4e-15


def interpolated(function: Callable[[Floats], Floats], x: Floats) -> Floats | None:
    """``function(x)``, by a Chebyshev series between each pair of whole numbers that x spans.

    It is None unless every series dies away to within rounding. A NaN in x stays NaN.

    >>> x = np.linspace(-3, 2, 99)
    >>> bool(abs(interpolated(np.sin, x) - np.sin(x)).max() < 1e-14), interpolated(np.cbrt, x)
    (True, None)
    """
    whole = np.floor(x)
    first, last = (extreme.reduce(whole, axis=None) for extreme in (np.fmin, np.fmax))
    if not math.isfinite(last - first):
        return None
    values = function(np.arange(first, last + 1) + 0.5 * (1 + np.cos(_ANGLES))[:, None])
    series = _TRANSFORM @ (values - values[0])
    if not (abs(series[-2:]) <= _ROUNDING * (1 + abs(series[1]))).all():
        return None
    series[0] = 0.5 * series[0] + values[0]
    pieces, twice = np.fmax(whole - first, 0.0).astype(np.intp), 4 * (x - whole) - 2
    total, before = series[-3].take(pieces), 0.0
    for terms in series[-4:0:-1]:  # Clenshaw's recurrence.
        total, before = twice * total - before + terms.take(pieces), total
    return np.asarray(0.5 * twice * total - before + series[0].take(pieces))
