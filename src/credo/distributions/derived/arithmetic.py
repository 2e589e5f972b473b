"""Arithmetic on independent random variables: closed forms, exact sums, or else quadrature."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.continuous.cauchy import Cauchy
from credo.distributions.continuous.chi_squared import ChiSquared
from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.half_normal import HalfNormal
from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.continuous.uniform import Uniform
from credo.distributions.core.array_domains import in_order
from credo.distributions.core.base import Distribution, plain
from credo.distributions.core.domains import REAL
from credo.distributions.core.expectation import vectorised
from credo.distributions.core.family import SymmetricFamily
from credo.distributions.core.operators import NOT_A_NUMBER, Inequality
from credo.distributions.core.univariate import Univariate
from credo.distributions.counts.bernoulli import Bernoulli
from credo.distributions.counts.binomial import Binomial
from credo.distributions.counts.geometric import Geometric
from credo.distributions.counts.negative_binomial import NegativeBinomial
from credo.distributions.counts.poisson import Poisson
from credo.distributions.derived.combined import Combined
from credo.distributions.derived.maps import turning_points
from credo.distributions.derived.mixture import Mixture
from credo.distributions.derived.tabulated import ROUNDING, Tabulated, tabulate
from credo.distributions.derived.transformed import Transformed
from credo.distributions.derived.truncated import Truncated
from credo.distributions.multivariate.categorical import Categorical
from credo.distributions.multivariate.elliptical import Elliptical
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.errors import ParameterError
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Symbolic, Value

_MOST_PAIRS, _MOST_SUMMED, _MOST_PAIRED, _MOST_MIXED = 10_000_000, 100_000, 3000, 2000
_STANDARD = Normal(0, 1)
_SLIVER = 1e-13
"""No more probability than this lies between the two sides of a jump."""


@np.errstate(all="ignore")
def apply(ufunc: np.ufunc, *operands: object) -> Distribution | Inequality:
    """The distribution of a NumPy function of independent variables and numbers."""
    operation = ufunc.__name__
    if any(isinstance(each, Symbolic) for each in operands):
        raise TypeError(NOT_A_NUMBER)
    names = next((each.names for each in operands if isinstance(each, Elliptical)), None)
    checked = [
        each if _random(each) else REAL.check("Arithmetic", "number", in_order(each, names))
        for each in operands
    ]
    for each in checked:
        usable = isinstance(each, Univariate) and not each.event_shape
        linear = isinstance(each, Elliptical) and operation in _LINEAR
        if isinstance(each, Distribution) and not (usable or linear):
            raise ParameterError(f"There is no rule to {operation} {each!r}. Use its draws.")
    return _RULES[operation](*checked) if operation in _RULES else _without_rule(ufunc, *checked)


def _without_rule(ufunc: np.ufunc, x: Any, y: Any = None) -> Distribution:
    """Any other function of one variable, or of two that are discrete."""
    if not {"d->d", "dd->d"} & {*ufunc.types}:
        raise ParameterError(f"numpy.{ufunc.__name__} does not take a distribution. Use X.map(f).")
    if y is None:
        return mapped(x, ufunc)
    _single(x, y)
    if not (_random(x) and _random(y)):
        return mapped(x, lambda at: ufunc(at, y)) if _random(x) else mapped(y, partial(ufunc, x))
    if not (x.discrete and y.discrete):
        raise ParameterError(
            f"numpy.{ufunc.__name__} takes two variables only if both are discrete. Use draws."
        )
    return _pairs(x, y, ufunc)


def _random(x: object) -> bool:
    return isinstance(x, Distribution)


def _single(*operands: Distribution | ArrayLike) -> None:
    if any(
        each.batch_shape if isinstance(each, Distribution) else np.ndim(each) for each in operands
    ):
        raise ParameterError("This has no closed form, so it takes one distribution at a time.")


def _affine(x: Any, scale: Value, shift: Value) -> Any:
    if isinstance(x, Elliptical):
        return x.affine(np.diag(scale) if np.ndim(scale) else scale, shift, x.names)
    if not np.ndim(scale + shift) and (scale, shift) == (1, 0):
        return x
    if x.discrete:
        _single(x, scale, shift)
        return _pairs(x, Tabulated([shift]), lambda a, b: _sum(a * scale, b))
    if np.any(scale == 0):
        raise ParameterError("A continuous variable times 0 is the number 0, and has no density.")
    if isinstance(x, Normal):
        return Normal(shift + scale * x.mean, abs(scale) * x.sd)
    if isinstance(x, StudentT | SymmetricFamily):
        return type(x)(
            **x._arguments() | {"loc": shift + scale * x.loc, "scale": abs(scale) * x.scale}
        )
    if isinstance(x, Uniform):
        ends = shift + scale * x.low, shift + scale * x.high
        return Uniform(np.minimum(*ends), np.maximum(*ends))
    if isinstance(x, Transformed):
        moved = {"shift": shift + scale * x.shift, "scale": scale * x.scale}
        return Transformed(**x._arguments() | moved)
    if np.all((scale > 0) & (shift == 0)):
        if isinstance(x, Exponential):
            return Exponential(rate=x.rate / scale)
        if isinstance(x, Gamma):
            return Gamma(x.shape, rate=x.rate / scale)
        if isinstance(x, LogNormal):
            return LogNormal(x.log_mean + np.log(scale), x.log_sd)
    return Transformed(x, shift=shift, scale=scale)


def _sum(a: Value, b: Value) -> Value:
    return np.where(abs(a + b) <= ROUNDING * abs(a), 0.0, a + b)


def _closed_sum(x: Any, y: Any) -> Distribution | None:
    def both(*families: type) -> bool:
        return isinstance(x, families) and isinstance(y, families)

    def total(name: str) -> Value:  # An exponential is a gamma of shape 1, and so on.
        return getattr(x, name, 1.0) + getattr(y, name, 1.0)

    if both(Normal):
        return Normal(total("mean"), np.hypot(x.sd, y.sd))
    if (
        both(MultivariateNormal)
        and x.event_shape == y.event_shape
        and (x.names == y.names or not (x.names and y.names))
    ):
        return MultivariateNormal(total("mean"), total("cov"), names=x.names or y.names)
    if both(Cauchy):
        return Cauchy(total("loc"), total("scale"))
    if both(Poisson):
        return Poisson(total("rate"))
    if both(ChiSquared):
        return ChiSquared(total("df"))
    if both(Gamma, Exponential) and np.all(x.rate == y.rate):
        return Gamma(total("shape"), rate=x.rate)
    if both(Binomial, Bernoulli) and np.all(x.p == y.p):
        return Binomial(total("n"), x.p)
    if both(NegativeBinomial, Geometric) and np.all((x.p == y.p) & (total("r") < math.inf)):
        return NegativeBinomial(total("r"), x.p)
    return None


def _add(x: Any, y: Any) -> Any:
    if not (_random(x) and _random(y)):
        return _affine(x, 1.0, y) if _random(x) else _affine(y, 1.0, x)
    if (closed := _closed_sum(x, y)) is not None:
        return closed
    for first, second in ((x, y), (y, x)):
        # A shift is taken outside, where it costs a pole at 0 none of its digits.
        if isinstance(first, Transformed) and np.any(first.shift):
            return _add(_add(_affine(first, 1.0, -first.shift), second), first.shift)
    return _combine(x, "+", y)


def _multiply(x: Any, y: Any) -> Any:
    if not (_random(x) and _random(y)):
        return _affine(x, y, 0.0) if _random(x) else _affine(y, x, 0.0)
    if isinstance(x, LogNormal) and isinstance(y, LogNormal):
        return LogNormal(x.log_mean + y.log_mean, np.hypot(x.log_sd, y.log_sd))
    return _combine(x, "*", y)


def _combine(x: Univariate, operation: str, y: Univariate) -> Distribution:
    if x.event_shape or y.event_shape:
        raise ParameterError(
            "Random vectors combine only as a sum of normals of one size and names."
        )
    _single(x, y)
    if not (x.discrete or y.discrete):
        return Combined(x, operation, y)
    x, y = (x, y) if x.discrete else (y, x)
    if not y.discrete:
        table, each = tabulate(x, _MOST_MIXED), _add if operation == "+" else _multiply
        if operation == "*" and 0 in table.values:
            raise ParameterError(
                f"{x!r} can be 0, so the product is partly discrete and partly continuous. "
                "Truncate it with low=1 for the continuous part, or use draws."
            )
        return Mixture([each(y, value) for value in table.values.tolist()], table.p)._noted(
            table.note
        )
    if operation == "+":
        x, y = (tabulate(each, _MOST_SUMMED) for each in (x, y))
        if all(each._whole and np.ptp(each.values) < _MOST_SUMMED for each in (x, y)):
            first, second = (np.bincount((t.values - t.values[0]).astype(int), t.p) for t in (x, y))
            p = np.convolve(first, second)
            values = x.values[0] + y.values[0] + np.arange(len(p))
            return Tabulated(values, p.clip(max=1))._noted(x.note or y.note)
    x, y = (x, y) if x.sd > y.sd else (y, x)
    return _pairs(x, y, _sum if operation == "+" else np.multiply)


def _pairs(x: Univariate, y: Univariate, f: Callable[[Value, Value], Value]) -> Tabulated:
    second = tabulate(y, _MOST_PAIRED)
    first = tabulate(x, _MOST_PAIRS // len(second.values))
    values = f(first.values[:, None], second.values) + np.zeros(len(second.values))
    if not np.isfinite(values).all():
        at = first.values[np.argwhere(~np.isfinite(values))[0, 0]]
        raise ParameterError(
            f"{x!r} can be {at:g}, where the result is not a finite number. Truncate it first."
        )
    table = Tabulated(values.ravel(), np.outer(first.p, second.p).ravel())
    return table._noted(first.note or second.note)


def mapped(x: Univariate, f: Callable[[Value], Value]) -> Univariate:
    """The distribution of f(X). For a continuous X, it mixes the parts on which f is monotone."""
    _single(x)
    if x.discrete:
        return _pairs(x, Tabulated([0]), lambda a, _: vectorised(f)(a))
    with np.errstate(all="ignore"):
        cuts = turning_points(x, vectorised(f))
    try:
        return _piecewise(x, cuts, partial(Transformed, function=f), _SLIVER)
    except ParameterError:  # It goes on turning beyond the quantiles that were searched.
        bulk = Truncated(x, *x.interval(1 - 4e-12))
        found = _piecewise(bulk, cuts, partial(Transformed, function=f), _SLIVER)
        return found._noted("Tails under 2e-12 are left out.")


def _piecewise(
    x: Univariate, cuts: list[float], change: Callable[[Univariate], Univariate], least: float = 0.0
) -> Univariate:
    low, high = x.support
    if not (cuts := [cut for cut in cuts if np.any((low < cut) & (cut < high))]):
        return change(x)
    _single(x)
    shares = {ends: x.probability(*ends) for ends in pairwise([-math.inf, *cuts, math.inf])}
    kept = {ends: share for ends, share in shares.items() if share > least}
    return Mixture([change(Truncated(x, *ends)) for ends in kept], [*kept.values()])


def _absolute(x: Univariate) -> Univariate:
    if isinstance(x, Normal) and not np.any(x.mean):
        return HalfNormal(x.sd)
    if x.discrete:
        return mapped(x, abs)
    return _piecewise(x, [0.0], lambda part: part if np.all(part.support[0] >= 0) else -part)


def _random_power(x: Any, power: Univariate) -> Distribution:
    if np.all((x.support[0] >= 0) & (x.cdf(0.0) == 0) if _random(x) else x > 0):
        return _named("exp", _multiply(power, _named("log", x) if _random(x) else np.log(x)))
    if power.discrete and (not _random(x) or x.discrete):
        return _without_rule(np.power, x, power)
    raise ParameterError(
        f"A random power needs a base above 0 unless both are discrete, and here the base is {x!r} "
        f"and the power {power!r}. Truncate the base or take its absolute value, or use draws."
    )


def _power(x: Any, power: Any) -> Any:
    if _random(power):
        return _random_power(x, power)
    if np.ndim(power) or not power:
        raise ParameterError(f"A power must be one number other than 0, not {power}.")
    if x.discrete:
        return mapped(x, lambda values: values**power)
    if isinstance(x, LogNormal):
        return LogNormal(power * x.log_mean, abs(power) * x.log_sd)
    if power == 2 and isinstance(x, Normal) and not np.any(x.mean):
        return ChiSquared(1) if x == _STANDARD else Gamma(0.5, scale=2 * x.var)

    def of_part(part: Univariate) -> Univariate:
        if power % 1 or np.all(part.support[0] >= 0):
            return Transformed(part, power)
        return Transformed(-part, power, scale=(-1) ** power)

    return x if power == 1 else _piecewise(x, [] if power % 1 else [0.0], of_part)


def _named(name: str, x: Univariate) -> Univariate:
    if name == "exp" and isinstance(x, Normal):
        return LogNormal(x.mean, x.sd)
    if name == "log" and isinstance(x, LogNormal):
        return Normal(x.log_mean, x.log_sd)
    return mapped(x, getattr(np, name)) if x.discrete else Transformed(x, name)


def _divide(x: Any, y: Any) -> Any:
    if isinstance(x, Normal) and isinstance(y, Normal) and not (np.any(x.mean) or np.any(y.mean)):
        return Cauchy(0, x.sd / y.sd)
    if not _random(y) and np.any(y == 0):
        raise ParameterError("A variable cannot be divided by 0.")
    return _multiply(x, _power(y, -1.0) if _random(y) else 1 / y)


def _matmul(x: Elliptical | Floats, y: Elliptical | Floats) -> Distribution:
    if isinstance(x, Elliptical) and not isinstance(y, Distribution):
        return x.affine(np.transpose(y))
    if isinstance(y, Elliptical) and not isinstance(x, Distribution):
        return y.affine(x)
    raise ParameterError("@ takes a matrix of numbers and a normal or Student-t vector.")


def _greater(x: Any, y: Any, strict: bool) -> Inequality:
    x, y = (
        tabulate(each, _MOST_PAIRS) if isinstance(each, Categorical) else each for each in (x, y)
    )
    if not _random(x):
        return Inequality(plain(y.cdf(y._just_below(x) if strict else x)))
    if _random(y):
        x, y = x - y, 0.0
    return Inequality(x.sf(y if strict else x._just_below(y)))


_RULES: dict[str, Callable[..., Distribution | Inequality]] = {
    "add": _add,
    "subtract": lambda x, y: _add(x, -y),
    "positive": lambda x: x,
    "negative": lambda x: _affine(x, -1.0, 0.0),
    "multiply": _multiply,
    "divide": _divide,
    "matmul": _matmul,
    "power": _power,
    "absolute": _absolute,
    "square": lambda x: _power(x, 2.0),
    "sqrt": lambda x: _power(x, 0.5),
    "exp": partial(_named, "exp"),
    "log": partial(_named, "log"),
    "greater": lambda x, y: _greater(x, y, strict=True),
    "greater_equal": lambda x, y: _greater(x, y, strict=False),
    "less": lambda x, y: _greater(y, x, strict=True),
    "less_equal": lambda x, y: _greater(y, x, strict=False),
}
_LINEAR = ("add", "subtract", "positive", "negative", "multiply", "divide", "matmul")
