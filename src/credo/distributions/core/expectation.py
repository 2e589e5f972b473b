"""Expectations of one number, by quadrature over its quantiles or a sum over its masses."""

import math
from collections.abc import Callable

import numpy as np

from credo.distributions.core.base import Shape, plain
from credo.distributions.core.scalar import Scalar
from credo.errors import FitError, ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.integrate.quadrature import integrate, summation_rule
from credo.numerics.primitives import Value, anywhere
from credo.numerics.special.tails import LOG_CDF, LOG_HALF, LOG_SF
from credo.numerics.threads import ranges

Integrand = Callable[[Floats], Floats]

# Depths in a tail, as -log(2 × its probability).
_DEPTHS = np.array([
    0, 0.125, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 11, 15, 20, 26, 34, 48, 70, 110, 200, 400, 700,
])  # fmt: skip
_NEGLIGIBLE_DEPTH, _BULK_PROBES = 26, 8
_MOST_ERROR = 1e-5
_MOST_TERMS = 20_000_000
_TERMS_AT_ONCE = 2**20
_EVEN_SUM_UP_TO = 2000
_SHORT_SUPPORT = 100


def vectorised(f: Callable[[Value], Value], whole: bool = False) -> Integrand:
    """``f`` as a function of arrays, even if it was written for one number at a time."""
    if not callable(f):
        raise ParameterError(f"A function of x is needed, not {f!r}.")

    def of_one(x: float) -> float:
        try:
            return float(f(int(x) if whole else x))
        except OverflowError:
            return math.inf
        except (ValueError, ZeroDivisionError):  # How ``math`` says NaN.
            return math.nan

    def of_array(x: Floats) -> Floats:
        try:
            values = np.asarray(f(x), dtype=np.float64)
        except (TypeError, ValueError):
            values = np.vectorize(of_one, otypes=[float])(x)
        if values.shape not in ((), x.shape):
            raise ParameterError(
                f"f must give one number for each x, but it turned shape {x.shape} into "
                f"{values.shape}."
            )
        return values if values.shape else np.broadcast_to(values, x.shape)

    return of_array


def _column(values: Floats, shape: Shape) -> Floats:
    return values.reshape(-1, *[1] * len(shape))


@np.errstate(all="ignore")
def by_quadrature(of: Scalar, f: Integrand, shape: Shape) -> Floats:
    """∫ f(quantile(u)) du, on the log scale of each tail, where no unit or peak can mislead."""
    lower, upper = (_one_tail(of, f, shape, view) for view in (LOG_CDF, LOG_SF))
    total, size, error = (first + second for first, second in zip(lower, upper, strict=True))
    if np.any(np.isfinite(total) & (error > _MOST_ERROR * size)):
        raise FitError(
            f"This expectation under {of!r} cannot be computed to five figures: the function is "
            "too rough, or too much mass lies where doubles round. Average it over draws instead."
        )
    return total


def _one_tail(of: Scalar, f: Integrand, shape: Shape, view: float) -> tuple[Floats, Floats, Floats]:
    """One half of the integral, the integral of the absolute value, and the error."""

    def weighted(depths: Floats) -> tuple[Floats, Floats]:
        x = np.broadcast_to(of._inverse(LOG_HALF - depths, view), (len(depths), *shape))
        return x, f(x) * (0.5 * np.exp(-depths))

    # Go only as deep as the numbers stay finite, and carry on from there at the last rate of decay.
    x, probes = weighted(_column(_DEPTHS, shape))
    usable = np.logical_and.accumulate(np.isfinite(probes[1:])).sum(axis=0)
    reach, stop = _DEPTHS[usable], np.minimum(usable + 1, len(_DEPTHS) - 1)[None]
    bad_x, bad = (np.take_along_axis(values, stop, 0)[0] for values in (x, probes))
    inside = (bad_x > of.support[0]) & (bad_x < of.support[1])
    undefined = inside & (reach < _NEGLIGIBLE_DEPTH) & np.isnan(bad)

    def stretched(depths: Floats) -> Floats:
        values = weighted(_column(depths, shape) * stretch)[1] * stretch
        # A pole at the median itself has no width.
        return np.where((_column(depths, shape) == 0) & ~np.isfinite(values), 0.0, values)

    edges = _DEPTHS[: np.max(usable, initial=1) + 1]
    stretch = reach / edges[-1]
    if not shape:  # One distribution can afford a finer first look, which finds narrower features.
        # A function that is level somewhere, as an indicator is, gives no hint of a step nearby.
        level = bool((np.diff(f(x[1 : usable + 1])) == 0)[:_BULK_PROBES].any())
        edges = np.union1d(edges, np.arange(0, min(edges[-1], 8), 2**-8 if level else 0.125))
    total, size, error = integrate(stretched, edges)
    first, middle, last = weighted(reach * _column(np.array([0.9, 0.95, 1.0]), shape))[1]
    rates = [np.log(abs(a / b)) / (0.05 * reach) for a, b in ((first, middle), (middle, last))]
    rest, other = (np.where(rate > 1e-9, last / rate, last * math.inf) for rate in rates[::-1])
    matters = ~(abs(last) <= 1e-17 * size)
    rest = np.where(reach == 0, bad, np.where(matters, rest, 0.0))
    error = error + np.where(matters, 10 * abs(rest - other), 0.0)
    return np.where(undefined, math.nan, total + rest), size, error


def _bulk(of: Scalar, depth: Value) -> tuple[Value, Value]:
    """A range outside which each tail holds under exp(-depth)."""
    low, high = of.support
    if not anywhere(high - low > _SHORT_SUPPORT):
        return low, high
    return of._inverse(-depth, LOG_CDF), of._inverse(-depth, LOG_SF)


def _terms(of: Scalar, f: Integrand, k: Floats, shape: Shape) -> Floats:
    k = np.broadcast_to(k, (len(k), *shape))
    mass = np.exp(of._logpdf(k))
    return np.where(mass > 0, mass * f(k), 0.0)


def _even_sum(
    of: Scalar, f: Integrand, shape: Shape, low: Value, stride: Value, steps: float
) -> Floats:
    """The sum over ``steps`` strides from ``low``, in which each term stands for its stride."""
    pieces = ranges(int(steps) + 1, max(_TERMS_AT_ONCE // max(math.prod(shape), 1), 1))
    places = (
        low + stride * _column(np.arange(*piece, dtype=np.float64), shape) for piece in pieces
    )
    return np.asarray(stride * sum(_terms(of, f, k, shape).sum(axis=0) for k in places))


def _thinned_sum(
    of: Scalar, f: Integrand, shape: Shape, ends: tuple[Value, Value], *cuts: Value
) -> Floats:
    """Sum by a rule for smooth terms, whose ranges for each member end at its peaks."""
    low, high = ends
    marks = [np.clip(np.nan_to_num(mark), low, high) for mark in (low, *of._peaks(), *cuts)]
    edges = np.sort([np.broadcast_to(edge, shape).ravel() for edge in (*marks, high + 1)], axis=0)
    nodes, weights, owners = summation_rule(edges[:-1].ravel(), edges[1:].ravel())
    # Lay each member's nodes down a column, padded with weight 0.
    members, count = owners % edges.shape[1], edges.shape[1]
    order = np.argsort(members, kind="stable")
    members = members[order]
    rows = np.arange(len(order)) - np.searchsorted(members, members)
    table = np.zeros((2, rows.max() + 1, count))
    table[:, rows, members] = nodes[order], weights[order]
    k, shares = table.reshape(2, -1, *shape)
    return np.asarray(np.where(shares != 0, shares * _terms(of, f, k, shape), 0.0).sum(axis=0))


@np.errstate(all="ignore")
def by_thinned_sum(of: Scalar, f: Integrand, shape: Shape) -> Floats:
    """The sum of mass × f, for a smooth f that grows no faster than a power."""
    # One value may hold nearly all the mass, so go deep enough to see what the others add.
    certain = (
        np.max([of._logpdf(peak) for peak in np.broadcast_arrays(*of._peaks())], axis=0) > -1e-3
    )
    low, high = _bulk(of, plain(np.where(certain, 700.0, 60.0)))
    # A single bump that dies away inside the support is summed to full accuracy by a hundred
    # evenly spaced terms. Strides that are powers of two keep huge counts exact.
    stride = np.maximum(2.0 ** np.floor(np.log2((high - low) / 100)), 1.0)
    clear = (low - 4 * stride > of.support[0]) & (high + 4 * stride < of.support[1])
    stride = np.where(clear & (len(of._peaks()) == 1), stride, 1.0)
    low = low - low % stride
    steps = np.max((high - low) / stride, initial=0)
    if steps <= _EVEN_SUM_UP_TO:
        return _even_sum(of, f, shape, low, stride, steps)
    return _thinned_sum(of, f, shape, (low, high))


@np.errstate(all="ignore")
def by_sum(of: Scalar, f: Integrand, shape: Shape) -> Floats:
    """The sum of mass × f over every value with a mass above 0, or a checked thinning of it."""
    low, high = _bulk(of, 700.0)
    width = np.max(high - low, initial=0)
    if width <= _MOST_TERMS:
        total = _even_sum(of, f, shape, low, 1.0, width)
    else:
        cuts = [of._inverse(math.log(level), LOG_CDF) + 1 for level in (0.07, 0.31, 0.83)]
        total, again = (_thinned_sum(of, f, shape, (low, high), *more) for more in ([], cuts))
        size = _thinned_sum(of, lambda k: abs(f(k)), shape, (low, high))
        if np.any(abs(total - again) > 1e-10 * size):
            raise FitError(
                f"{of!r} has over {_MOST_TERMS:,} likely values, too many to sum a function that "
                "is not smooth. Use probability for a range, or average over draws."
            )
    last = _terms(of, f, np.broadcast_to(high, shape)[None], shape)[0]
    # Terms that have not died away where the masses underflow make the sum diverge.
    endless = (high < of.support[1]) & (of._logpdf(high) < -600) & (abs(last) > 1e-9 * abs(total))
    return np.where(endless, last * math.inf, total)
