"""SciPy's tails and quantiles, for short arrays of ordinary values.

Below the size at which formulas are compiled, their loops run in NumPy at a fifth of the speed of
SciPy's. These give NaN wherever SciPy may lose digits, or None if they have nothing to offer, and
``completed`` leaves the rest to the formula.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from credo.numerics.chebyshev import interpolated
from credo.numerics.elementwise import COMPILE_FROM, FEW
from credo.numerics.primitives import Value, anywhere
from credo.numerics.special.normal import ROOT_HALF
from credo.numerics.special.tails import LOG_CDF

# Between these shapes, SciPy's relative error is under 1e-12. A Poisson's tail is a gamma's, but
# without the rounding of x times a rate, which a large shape magnifies.
_SHAPES = {"gamma": (0.01, 4e6), "poisson": (1.0, 1e15), "beta": (0.1, 1e4), "student": (0.5, 1e9)}
_LEAST_TAIL = 1e-20
_INTERPOLATE_FROM = 500


@cache
def _library(family: str) -> tuple[Any, ...]:
    """The lower and the upper tail of a standard distribution, and the inverse of each."""
    if family == "half-cauchy":
        angle = 0.5 * math.pi
        return lambda z: np.arctan(z) / angle, lambda z: np.arctan(1 / abs(z)) / angle, None, None
    import scipy
    from scipy import special

    if family == "normal":
        tail, inverse = special.ndtr, special.ndtri
        return tail, lambda z: tail(-z), inverse, lambda level: -inverse(level)
    if family == "half-normal":
        return (
            lambda z: special.erf(z * ROOT_HALF),
            lambda z: special.erfc(z * ROOT_HALF),
            lambda level: special.erfinv(level) / ROOT_HALF,
            lambda level: special.erfcinv(level) / ROOT_HALF,
        )
    if family in ("gamma", "poisson"):
        return (
            lambda shape, x: special.gammainc(shape, _gamma_point(shape, x)),
            lambda shape, x: special.gammaincc(shape, _gamma_point(shape, x)),
            lambda shape, level: _gamma_point(shape, special.gammaincinv(shape, level)),
            lambda shape, level: _gamma_point(shape, special.gammainccinv(shape, level)),
        )
    if family == "beta":
        return special.betainc, _beta_sf, special.betaincinv, special.betainccinv
    tails = _student_cdf, lambda df, z: _student_cdf(df, -z)
    if np.lib.NumpyVersion(scipy.__version__) < "1.17.0":  # Its search stopped at ten figures.
        return *tails, None, None
    return *tails, _student_quantile, lambda df, level: -_student_quantile(df, level)


def _gamma_point(shape: Value, x: Value) -> Value:
    """x, or NaN where it underflows, or where a large shape's series would be cut short.

    Within 4.5 sds of the mean, SciPy uses Temme's expansion in place of that series.
    """
    if anywhere(large := shape > 1e5):
        x = np.where(large & (abs(x - shape) > 4.4 * shape**0.5), math.nan, x)
    return _above(x, 1e-300)


def _beta_sf(a: Value, b: Value, x: Value) -> Value:
    """The mirror image's cdf, with what rounding 1 - x lost. ``betaincc`` is ten times as slow."""
    from scipy.special import betainc, betaln

    y = 1.0 - x
    density = np.exp((a - 1) * np.log(x) + (b - 1) * np.log(y) - betaln(a, b))
    return np.where(x > 1e-8, betainc(b, a, y) + density * ((1.0 - y) - x), math.nan)


def _student_cdf(df: Value, z: Value) -> Value:
    """With the Cauchy's closed form, as SciPy's cancels near the centre."""
    from scipy.special import stdtr

    if np.ndim(df):
        return np.where(df == 1, _student_cdf(1.0, z), stdtr(df, z))
    return np.arctan2(1.0, -z) / math.pi if df == 1 else stdtr(df, z)


def _student_quantile(df: Value, level: Value) -> Value:
    """Near the centre, where ``stdtrit`` cancels, z² / (df + z²) is a beta's quantile."""
    from scipy.special import betaincinv, stdtrit

    def central(df: Value, gap: Value) -> Value:
        share = betaincinv(0.5, 0.5 * df, 2.0 * abs(gap))
        return np.copysign(np.sqrt(df * share / (1.0 - share)), gap)

    gap = level - 0.5
    return completed(np.where(abs(gap) < 0.02, math.nan, stdtrit(df, level)), central, df, gap)


def _suited(family: str, shapes: tuple[Value, ...], x: Value) -> list[Value] | None:
    """The shapes, with NaN for those that SciPy is not trusted with, if it is of any use."""
    if type(x) is float and {*map(type, shapes)} <= {float}:
        return None
    # Without a shape there is no loop, so a few values are not worth importing SciPy for.
    if not (1 if shapes else FEW) < np.broadcast(x, *shapes).size < COMPILE_FROM:
        return None
    least, most = _SHAPES.get(family, (0.0, 0.0))
    suited = []
    for shape in shapes:
        trusted = (shape >= least) & (shape <= most)
        if trusted is False:
            return None
        suited.append(shape if trusted is True else np.where(trusted, shape, math.nan))
    return suited


def ordinary_tail(
    family: str,
    shapes: tuple[Value, ...],
    x: Value,
    wanted: float,
    standardise: Callable[[Value], Value] = lambda x: x,
    *,
    last_digit: bool = False,
) -> Value | None:
    """A view of the tail at x of a family's standard member.

    The quantile of a count's cdf is that count only if a tail near 1 has its ``last_digit``.
    """
    if (suited := _suited(family, shapes, x)) is None:
        return None
    own, other = _library(family)[:2] if wanted > 0 else _library(family)[1::-1]
    with np.errstate(all="ignore"):
        x = standardise(x)
        tail = _above(own(*suited, x), _LEAST_TAIL)
        as_log = abs(wanted) == LOG_CDF
        found, near_one = np.log(tail) if as_log else tail, tail > (0.9 if as_log else 0.998)
        if (as_log or last_digit) and anywhere(near_one):
            rest = _above(other(*_chosen(near_one, *suited, x)), _LEAST_TAIL if as_log else -1.0)
            found[near_one] = np.log1p(-rest) if as_log else 1.0 - rest
    return found


def ordinary_quantile(
    family: str,
    shapes: tuple[Value, ...],
    level: Value,
    given: Value,
    restore: Callable[[Value], Value] = lambda z: z,
) -> Value | None:
    """The inverse of ``ordinary_tail``, where ``restore`` undoes its ``standardise``."""
    if (suited := _suited(family, shapes, level)) is None or _library(family)[2] is None:
        return None
    if anywhere(abs(given) == LOG_CDF):
        level = np.where(level < -0.5, np.exp(level), math.nan)  # Nearer 1, exp would round.
    level = np.where((level > _LEAST_TAIL) & (level < 1.0), level, math.nan)
    many = level.size >= _INTERPOLATE_FROM and {*map(type, suited)} == {float}
    found = _interpolated_quantile(family, suited, level, given) if many else None
    with np.errstate(over="ignore"):
        return restore(_searched_quantile(family, suited, level, given) if found is None else found)


def _searched_quantile(family: str, shapes: list[Value], level: Value, given: Value) -> Value:
    lower, upper = _library(family)[2:]
    if type(given) is float:
        return (lower if given > 0 else upper)(*shapes, level)
    below, above = (np.where(side * given > 0, level, math.nan) for side in (1, -1))
    return np.fmax(lower(*shapes, below), upper(*shapes, above))


@np.errstate(all="ignore")
def _interpolated_quantile(
    family: str, shapes: list[float], level: Value, given: Value
) -> Value | None:
    """On the log scale, a quantile is a smooth function of the normal's at the same level."""
    from scipy.special import ndtr, ndtri

    def log_quantile(z: Value) -> Value:
        tail = ndtr(-abs(z))
        x = _searched_quantile(family, shapes, tail, -z)
        if family == "student":  # Near 0, the ratio must be to the z of the rounded tail.
            return np.log(abs(x / ndtri(tail)))
        return np.log(x)

    z = ndtri(level) * np.sign(given)
    closed_form = family == "student" and shapes[0] in (1, 2, 4)
    if closed_form or (logs := interpolated(log_quantile, z)) is None:
        return None
    size = np.exp(logs)
    if family == "student":
        return size * z
    # Near 1, a beta's quantile needs all its digits to keep those of its upper tail.
    near_one = family == "beta" and size > 0.99
    found = np.where(near_one, math.nan, size) if anywhere(near_one) else size
    return completed(found, _searched_quantile, family, shapes, level, given)


def completed(found: Value | None, exact: Callable[..., Value], *arguments: Any) -> Value:
    """``found``, with ``exact(*arguments)`` wherever it is NaN, or everywhere if it is None."""
    if found is None:
        return exact(*arguments)
    if np.count_nonzero(missing := np.isnan(found)):
        found[missing] = exact(*_chosen(missing, *arguments))
    return found


def _above(values: Value, least: float) -> Value:
    low = values <= least
    return np.where(low, math.nan, values) if anywhere(low) else values


def _chosen(flags: Value, *arguments: Any) -> list[Any]:
    """The entries of each array at the flags. Other arguments pass through."""
    return [
        (a if a.shape == flags.shape else np.broadcast_to(a, flags.shape))[flags]
        if isinstance(a, np.ndarray)
        else a
        for a in arguments
    ]
