"""The probability of a box under a normal or a Student-t, by Genz's separation of variables.

Given those before it, each coordinate is a truncated normal. Placing it at a quantile and
multiplying the masses turns the box into a smooth integral over the unit cube.
"""

import math

import numpy as np
from scipy.special import log_expit, log_ndtr, ndtr, ndtri, ndtri_exp

from credo.distributions.core.variates import Quantiles
from credo.distributions.multivariate.boxes.tilting import centres, log_distance
from credo.numerics.arrays import Floats, Integers
from credo.numerics.integrate.cubature import Integrand, average
from credo.numerics.linalg.cholesky import applied, diagonal, factorise, outer
from credo.numerics.primitives import Value

_UNDERFLOW = -30.0  # Below this, tails are worked as logs.
_KNOTS = np.sinh(np.linspace(-4.4, 4.4, 1201))  # Log odds, out to the spacing of doubles.
_ENOUGH = 1e-4
_LOG_RANGE = 600.0


def tilted(
    low: Floats, high: Floats, df: Floats, lower: Floats | None = None
) -> tuple[Floats, Floats]:
    """Half of df, and the log of how far the chi-square shrinks on the way to a far box."""
    half = np.minimum(df, 1e30) / 2
    return half, np.logaddexp(0.0, 2 * log_distance(low, high, lower) - np.log(2 * half))


def log_separated(low: Floats, high: Floats, correlation: Floats | None, df: Floats) -> Floats:
    """The log probability of each row's box. ``correlation`` is None for the identity."""
    heavy, lower = bool((df < math.inf).any()), None
    if correlation is not None:
        order = _order(low, high, correlation)
        low, high = (np.take_along_axis(end, order, -1) for end in (low, high))
        boxes = np.arange(len(df))[:, None, None]
        lower = factorise(correlation[boxes, order[:, :, None], order[:, None, :]])
    half, log_tilt = tilted(low, high, df, lower if heavy else None)
    usual = np.exp(-0.5 * log_tilt)[:, None].clip(1e-300) if heavy else 1.0
    means = None if lower is None else centres(low * usual, high * usual, lower)

    dimensions = heavy + (0 if lower is None else low.shape[-1] - 1)

    def log_gammas(log_odds: Floats) -> Floats:
        return Quantiles(log_odds[:, None], df.shape).log_gamma(half, (len(log_odds), len(df)))

    # Quasi-Monte Carlo asks for many of these quantiles, and needs only five figures of each.
    table = log_gammas(_KNOTS).T if heavy and dimensions > 3 else None

    def log_masses(points: Floats) -> Floats:
        if not heavy:
            return _log_product(low[None], high[None], lower, points, means)
        if table is None:
            log_gamma = log_gammas(points[:, 0])
        else:
            log_gamma = np.transpose([np.interp(points[:, 0], _KNOTS, own) for own in table])
        stretch = np.exp(0.5 * (log_gamma - np.log(half) - log_tilt)).clip(1e-300)[..., None]
        reweighting = -np.expm1(-log_tilt) * np.exp(log_gamma) - half * log_tilt
        return np.asarray(
            reweighting + _log_product(low * stretch, high * stretch, lower, points[:, 1:], means)
        )

    middle = log_masses(np.zeros((1, dimensions)))[0]
    if not dimensions:
        return np.asarray(middle)
    return np.minimum(_log_average(log_masses, dimensions, middle), 0.0)


def _log_average(logs: Integrand, dimensions: int, unit: Floats) -> Floats:
    """The log of the mean of exp(logs), in units of exp(unit) unless some point dwarfs that."""
    highest = unit.copy()

    def relative(points: Floats) -> Floats:
        values = logs(points)
        np.fmax(highest, values.max(axis=0), out=highest)
        return np.asarray(np.exp(np.minimum(values - unit, _LOG_RANGE)))

    mean = average(relative, dimensions, _ENOUGH)
    if (dwarfed := highest - unit > _LOG_RANGE).any():
        return _log_average(logs, dimensions, np.where(dwarfed, highest, unit))
    return np.where(unit == -math.inf, unit, unit + np.log(mean))


def _order(low: Floats, high: Floats, correlation: Floats) -> Integers:
    """Each time, the tightest bounds given the medians so far, so later masses vary least."""
    boxes, order = np.arange(len(low)), np.zeros(low.shape, np.intp)
    centre, cov = np.zeros(low.shape), correlation
    for i in range(low.shape[-1]):
        sds = np.sqrt(diagonal(cov))
        sds[boxes[:, None], order[:, :i]] = 1.0
        log_mass, median = _place((low - centre) / sds, (high - centre) / sds, 0.0)
        log_mass[boxes[:, None], order[:, :i]] = math.inf
        order[:, i] = pick = log_mass.argmin(axis=-1)
        column = cov[boxes, pick] / sds[boxes, pick, None]
        centre, cov = centre + column * median[boxes, pick, None], cov - outer(column)
    return order


def _log_product(
    low: Floats, high: Floats, lower: Floats | None, points: Floats, means: Floats | None
) -> Floats:
    """The log of the product of the conditional masses, for each point and box.

    With ``means``, each coordinate is placed about its own, and the product is reweighted.
    """
    if lower is None:
        return np.asarray(_place(low, high, None)[0].sum(axis=-1))
    size = low.shape[-1]
    placed, total = np.zeros((len(lower), size, len(points))), np.zeros((len(lower), len(points)))
    low, high = low.transpose(2, 1, 0), high.transpose(2, 1, 0)
    open_below = (low == -math.inf).all(axis=(1, 2))
    if means is not None:
        centre = applied(lower, means).T[..., None]
        low, high = low - centre, high - centre
    for i in range(size):
        shift = (lower[:, i, None, :i] @ placed[:, :i])[:, 0] if i else 0.0
        sd = lower[:, i, i, None]
        start = None if open_below[i] else (low[i] - shift) / sd
        log_odds = points[:, i] if i + 1 < size else None
        log_mass, placed[:, i] = _place(start, (high[i] - shift) / sd, log_odds)
        total += log_mass
    if means is not None:
        total -= (means[:, None] @ placed)[:, 0] + 0.5 * np.vecdot(means, means)[:, None]
    return total.T


def _place(low: Floats | None, high: Floats, log_odds: Value) -> tuple[Floats, Value]:
    """The log of a standard normal's mass between the ends, and its quantile there if asked."""
    side: Value = 1.0
    if low is not None:  # Two cdfs near 1 would cancel, so mirror them.
        side = np.where(low > -high, -1.0, 1.0)
        low, high = np.minimum(low, -high), np.minimum(high, -low)
    if high.min() > _UNDERFLOW:
        below = 0.0 if low is None else ndtr(low)
        mass = np.maximum(ndtr(high) - below, 0.0)  # Rounding can reverse two close cdfs.
        if log_odds is None:
            return np.log(mass), 0.0
        level = below + mass / (1.0 + np.exp(-side * log_odds))
        return np.log(mass), side * ndtri(np.minimum(level, 1 - 2.0**-53))
    below, above = -math.inf if low is None else log_ndtr(low), log_ndtr(high)
    log_mass = np.where(below >= above, -math.inf, above + np.log1p(-np.exp(below - above)))
    if log_odds is None:
        return log_mass, 0.0
    level = np.minimum(np.logaddexp(below, log_expit(side * log_odds) + log_mass), -1e-300)
    return log_mass, np.where(log_mass > -math.inf, side * ndtri_exp(level), 0.0)
