"""Searches that need only values: differential evolution, and Nelder and Mead's simplex."""

from collections.abc import Callable

import numpy as np

from credo.numerics.arrays import Floats

_GENERATIONS, _RESTARTS = 40, 8


def evolve(heights: Callable[[Floats], Floats], points: Floats, rng: np.random.Generator) -> Floats:
    """The best point of each island, from the highest, after Storn and Price's evolution (1997).

    ``points`` is (size, islands, members), and ``heights`` takes columns. Islands never mix, so
    they can end at different modes.
    """
    size, islands, members = points.shape
    each = np.arange(islands)

    def judged(trial: Floats) -> Floats:
        return np.asarray(np.fmax(heights(trial.reshape(size, -1)), -np.inf).reshape(islands, -1))

    values = judged(points)
    for _ in range(_GENERATIONS):
        best = points[:, each, values.argmax(axis=1), None]
        first, second = (points[..., rng.permutation(members)] for _ in range(2))
        pull, stride = rng.random((2, islands, members))
        trial = points + pull * (best - points) + (0.3 + 0.7 * stride) * (first - second)
        better = (found := judged(trial)) > values
        points, values = np.where(better, trial, points), np.where(better, found, values)
    return points[:, each, values.argmax(axis=1)][:, np.argsort(-values.max(axis=1))]


def simplex_maximum(height: Callable[[Floats], float], size: int) -> Floats | None:
    """The maximum near 0 of a function with corners, whose scale is about 1, if one is found.

    A simplex can stall on a ridge, so it is restarted until it gains nothing.
    """
    from scipy.optimize import minimize

    point, lowest = np.zeros(size), -height(np.zeros(size))
    for restart in range(_RESTARTS):
        simplex = point + np.eye(size + 1, size, -1) * (-0.5) ** restart
        options = {"initial_simplex": simplex, "xatol": 1e-7, "fatol": 1e-8, "adaptive": size > 2}
        found = minimize(lambda at: -height(at), point, method="Nelder-Mead", options=options)
        if found.success and lowest - found.fun < 1e-7:
            return point
        point, lowest = found.x, found.fun
    return None
