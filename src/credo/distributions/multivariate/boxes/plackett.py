"""The probability of a box under a normal of a few coordinates, by Plackett's identity.

The probability's derivative in a correlation is the density of that pair at the box's corners,
times the probability of the other coordinates given the pair. So integrating the last coordinate's
correlations up from 0 leaves boxes with one and with two fewer coordinates.

Coordinates are on the first axes and boxes on the rest. ``ends`` has an axis before those: the
upper ends and, unless they are all -inf, the lower.
"""

import math
from functools import cache

import numpy as np
from scipy.special import ndtr

from credo.numerics.arrays import Floats, Integers
from credo.numerics.integrate.quadrature import gauss_legendre
from credo.numerics.linalg.cholesky import factorise

FARTHEST = 40.0
"""An end that stands in for infinity, as the density there underflows."""

_ROUNDING = 1e-14
_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]]) / (2 * math.pi)


@cache
def terms(size: int, sides: int, order: int) -> int:
    """The work that one box takes."""
    if size < 2:
        return 1
    corners = (size - 1) * sides * sides * order
    return terms(size - 1, sides, order) + corners * terms(size - 2, sides, order)


def squared_away(misfit: Floats, size: Floats) -> Floats:
    """The error of a rule with twice the digits of one that has this misfit, less a margin."""
    return misfit * np.sqrt(misfit / (size + 1e-300))


def normal_box(ends: Floats, correlation: Floats, order: int) -> tuple[Floats, Floats]:
    """The probability, by rules of ``order`` nodes, and a generous estimate of its error."""
    alone = _interval(ends[:, -1])
    if len(correlation) == 1:
        return alone, _ROUNDING * alone
    apart, apart_error = normal_box(ends[:, :-1], correlation[:-1, :-1], order)
    nodes, rules = _rules(order)
    # Along Fisher's z of the multiple correlation, the slope is smooth however near 1 that is.
    reach = np.minimum(np.maximum(_multiple(correlation), 1e-3), 1 - 1e-16)[..., None]
    length = np.arctanh(reach)
    path = np.tanh(length * nodes)
    links = correlation[-1, :-1, ..., None] * (path / reach)
    spread = np.sqrt((1.0 - links) * (1.0 + links))
    signs = _SIGNS[: len(ends), : len(ends)].reshape(len(ends), len(ends), *[1] * links.ndim)
    pace = correlation[-1, :-1, ..., None] * (length / reach * (1.0 - path * path)) / spread
    # The axes are now the last coordinate's end, its partner's end, the partner, boxes and nodes.
    first = ends[:, :-1, ..., None]
    second = (ends[:, None, None, -1, ..., None] - links * first) / spread
    slopes = np.exp(-0.5 * (first * first + second * second)) * (signs * pace)
    error = alone * apart_error
    if len(correlation) > 2:
        rest, rest_error = normal_box(*_given(ends, correlation, links, spread, second), order)
        error = error + (abs(slopes) * rest_error).sum(axis=(0, 1, 2)) @ rules[:, 0]
        slopes *= rest
    size = abs(slopes).sum(axis=(0, 1, 2)) @ rules[:, 0]
    found = slopes.sum(axis=(0, 1, 2)) @ rules
    misfit = abs(found[..., 1]) + abs(found[..., 2])
    return alone * apart + found[..., 0], error + squared_away(misfit, size) + _ROUNDING * size


def _given(
    ends: Floats, correlation: Floats, links: Floats, spread: Floats, second: Floats
) -> tuple[Floats, Floats]:
    """The standardised box of the other coordinates, given each pair at each of its corners."""
    partners, others = _others(len(links))
    near = correlation[others, partners][..., None]
    gain = (links[others] - near * links) / spread
    cov = correlation[others[:, None], others][..., None] - near[:, None] * near
    cov = cov - gain[:, None] * gain
    sds = np.sqrt(cov[partners[:-1], partners[:-1]])
    gaps = ends[:, others[:, None, None]][..., None] - near[:, None, None] * ends[:, :-1, ..., None]
    standard = (gaps - gain[:, None, None] * second) / sds[:, None, None]
    return standard, (cov / (sds[:, None] * sds))[:, :, None, None]


def _interval(ends: Floats) -> Floats:
    if len(ends) == 1:
        return np.asarray(ndtr(ends[0]))
    high, low = ends
    # Mirroring keeps two cdfs near 1 from cancelling.
    return np.asarray(ndtr(np.minimum(high, -low)) - ndtr(np.minimum(low, -high)))


def _multiple(correlation: Floats) -> Floats:
    """The correlation of the last coordinate with its regression on the others."""
    if len(correlation) == 2:
        return np.asarray(abs(correlation[0, 1]))
    left = factorise(correlation.transpose(*range(2, correlation.ndim), 0, 1))[..., -1, -1]
    return np.asarray(np.sqrt(abs(1.0 - left * left)))


@cache
def _others(count: int) -> tuple[Integers, Integers]:
    """Each position, and in its column the rest."""
    steps = np.arange(count)
    return steps, steps[:-1, None] + (steps[:-1, None] >= steps)


@cache
def _rules(order: int) -> tuple[Floats, Floats]:
    """Nodes on (0, 1). Weights for the integral, and for the last two Legendre coefficients."""
    nodes, weights = gauss_legendre(order)
    basis = np.polynomial.legendre.legvander(nodes, order - 1)[:, [0, -2, -1]]
    return 0.5 * (nodes + 1), 0.5 * weights[:, None] * basis * [1, order, order]
