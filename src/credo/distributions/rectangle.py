"""The probability of a box under a normal or a Student-t, by Genz's separation of variables.

Given those before it, each coordinate is a truncated normal. Placing it at a quantile and
multiplying the masses turns the box into a smooth integral over the unit cube.
"""

import math

import numpy as np
from scipy.special import log_expit, log_ndtr, ndtri_exp

from credo.distributions.noise import Quantiles
from credo.numerics.arrays import Floats
from credo.numerics.cholesky import factorise
from credo.numerics.cubature import average
from credo.numerics.primitives import Value
from credo.numerics.threads import parallel_map, ranges

_BOXES_AT_ONCE = 256


def log_rectangle(low: Floats, high: Floats, correlation: Floats | None, df: Value) -> Floats:
    """log P(low ≤ X ≤ high) for standardised X. ``correlation`` is None for the identity."""
    batch = () if correlation is None else correlation.shape[:-2]
    shape = np.broadcast_shapes(low.shape[:-1], high.shape[:-1], batch, np.shape(df))
    size = low.shape[-1]
    low, high = (np.broadcast_to(end, (*shape, size)).reshape(-1, size) for end in (low, high))
    df = np.broadcast_to(df, shape).reshape(-1)
    members = np.broadcast_to(np.arange(math.prod(batch)).reshape(batch), shape).reshape(-1)

    def work(piece: tuple[int, int]) -> Floats:
        rows = slice(*piece)
        own = None if correlation is None else correlation.reshape(-1, size, size)[members[rows]]
        with np.errstate(all="ignore"):
            return _log_boxes(low[rows], high[rows], own, df[rows])

    pieces = ranges(len(df), max(1, _BOXES_AT_ONCE // size))
    return np.concatenate([np.empty(0), *parallel_map(work, pieces)]).reshape(shape)


def _log_boxes(low: Floats, high: Floats, correlation: Floats | None, df: Floats) -> Floats:
    heavy, lower = bool((df < math.inf).any()), None
    if correlation is not None:
        # With the tightest bounds first, the later masses vary least.
        order = np.argsort(_slice_of_normal(low, high)[0], axis=-1, kind="stable")
        low, high = (np.take_along_axis(end, order, -1) for end in (low, high))
        boxes = np.arange(len(df))[:, None, None]
        lower = factorise(correlation[boxes, order[:, :, None], order[:, None, :]])
    half = np.minimum(df, 1e30) / 2
    # A far box is reached by a small chi-square, so draw that from a tilted law and reweight.
    nearest = np.maximum(np.maximum(low, -high), 0.0).max(axis=-1)
    log_tilt = np.logaddexp(0.0, 2 * np.log(np.minimum(nearest, 1e300)) - np.log(2 * half))

    def log_masses(points: Floats) -> Floats:
        if not heavy:
            return _log_product(low[None], high[None], lower, points)
        log_gamma = Quantiles(points[:, :1], df.shape).log_gamma(half, (len(points), len(df)))
        stretch = np.exp(0.5 * (log_gamma - np.log(half) - log_tilt)).clip(1e-300)[..., None]
        reweighting = -np.expm1(-log_tilt) * np.exp(log_gamma) - half * log_tilt
        return np.asarray(
            reweighting + _log_product(low * stretch, high * stretch, lower, points[:, 1:])
        )

    dimensions = heavy + (0 if lower is None else low.shape[-1] - 1)
    middle = log_masses(np.zeros((1, dimensions)))[0]
    if not dimensions:
        return np.asarray(middle)
    mean = average(lambda points: np.exp(log_masses(points) - middle), dimensions)
    return np.asarray(np.where(middle == -math.inf, middle, np.minimum(middle + np.log(mean), 0.0)))


def _log_product(low: Floats, high: Floats, lower: Floats | None, points: Floats) -> Floats:
    """The log of the product of the conditional masses, for each point and box."""
    if lower is None:
        return np.asarray(_slice_of_normal(low, high)[0].sum(axis=-1))
    size = low.shape[-1]
    placed, total = np.zeros((size, len(points), len(lower))), np.zeros((len(points), len(lower)))
    for i in range(size):
        shift = np.einsum("jpb,bj->pb", placed[:i], lower[:, i, :i]) if i else 0.0
        ends = [(end[..., i] - shift) / lower[:, i, i] for end in (low, high)]
        log_mass, log_below, side = _slice_of_normal(*ends)
        total += log_mass
        if i + 1 < size:
            level = np.logaddexp(log_below, log_expit(side * points[:, i, None]) + log_mass)
            quantile = ndtri_exp(np.minimum(level, -1e-300))
            placed[i] = np.where(log_mass > -math.inf, side * quantile, 0.0)
    return total


def _slice_of_normal(low: Floats, high: Floats) -> tuple[Floats, Floats, Floats]:
    """The log mass between the ends, the log mass beyond them on one side, and that side."""
    mirrored = low > -high  # Two cdfs near 1 would cancel.
    below = log_ndtr(np.where(mirrored, -high, low))
    above = log_ndtr(np.where(mirrored, -low, high))
    log_mass = above + np.log1p(-np.exp(below - above))
    return np.where(below == above, -math.inf, log_mass), below, np.where(mirrored, -1.0, 1.0)
