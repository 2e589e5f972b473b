"""The sum or the product of two continuous variables, by adaptive Gauss-Legendre quadrature."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np

from credo.distributions.core.base import Shape, derived, moment
from credo.distributions.core.family import Parametric
from credo.distributions.core.scalar import Derivatives
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.compound import Compound, require_univariate
from credo.distributions.derived.maps import differences
from credo.distributions.derived.mixture import Mixture
from credo.distributions.derived.transformed import Transformed
from credo.distributions.derived.truncated import Truncated
from credo.errors import LimitError, ParameterError, require_choice
from credo.numerics.arrays import Floats, Integers
from credo.numerics.chebyshev import LogInterpolant
from credo.numerics.integrate.quadrature import gauss_legendre
from credo.numerics.optimize.roots import invert
from credo.numerics.primitives import Value
from credo.numerics.special.tails import LOG_CDF, LOG_SF, log_complement, smaller_tail, view_tail
from credo.numerics.threads import ranges

MOST_TERMS, _MOST_MARKS = 32, 400
_OPERATIONS = {"+": np.add, "*": np.multiply}
_DEPTHS = np.array([0.7, 3.0, 12.0, 60.0, 760.0])
_COARSE, _FINE, _TOLERANCE, _UNDERFLOW = 10, 16, 1e-10, -680.0
_MOST_HALVINGS, _MOST_OPEN, _PANELS_AT_ONCE = 60, 40, 1500


class Combined(Compound):
    """``first + second`` or ``first * second``, for independent continuous variables.

    The density and the tails are good to a relative 1e-8, down to 1e-250.

    >>> import credo
    >>> round((credo.Uniform(0, 1) + credo.Uniform(0, 1)).cdf(0.5), 12)
    0.125
    """

    first: Univariate
    operation: str
    second: Univariate
    _terms: int
    _nesting = 1  # Its parts are integrated once, so their depth costs nothing further.

    def __init__(self, first: Univariate, operation: str, second: Univariate) -> None:
        require_choice("operation", operation, _OPERATIONS)
        for part in (first, second):
            if require_univariate("Combined", part).discrete or part.batch_shape:
                raise ParameterError(f"Combined needs one continuous distribution, not {part!r}.")
        if (terms := _count(first) + _count(second)) > MOST_TERMS:
            raise LimitError(
                f"At most {MOST_TERMS} variables can be combined numerically. Use draws."
            )
        self._set(first=first, operation=operation, second=second, _terms=terms)

    def _arguments(self) -> dict[str, Value]:
        return {"first": self.first, "operation": self.operation, "second": self.second}

    def _call(self) -> str:
        return f"({self.first._call()} {self.operation} {self.second._call()})"

    def _each_pair(self, first: Value, second: Value) -> Floats:
        pairs = _OPERATIONS[self.operation].outer(first, second)
        return np.unique(np.where(np.isnan(pairs), 0.0, pairs))  # 0 × ∞ is 0.

    @derived
    def support(self) -> tuple[Value, Value]:
        ends = self._each_pair(self.first.support, self.second.support)
        return float(ends[0]), float(ends[-1])

    @moment
    def mean(self) -> Value:
        return _OPERATIONS[self.operation](self.first.mean, self.second.mean)

    @moment
    def sd(self) -> Value:
        x, y = self.first, self.second
        if self.operation == "+":
            return np.hypot(x.sd, y.sd)
        return np.hypot(x.sd * np.hypot(y.sd, y.mean), y.sd * x.mean if x.mean else 0.0)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        return _OPERATIONS[self.operation](
            self.first._draw(rng, shape), self.second._draw(rng, shape)
        )

    @derived
    def _parts(self) -> list[tuple[Univariate, Floats]]:
        """Each variable with the points that cut it into smooth panels, from the narrower."""
        parts = sorted((self.first, self.second), key=lambda part: np.ptp(part.interval(0.5)))
        marks = [np.union1d(_landmarks(part), _corners(part)).clip(-1e300, 1e300) for part in parts]
        if max(map(len, marks)) > _MOST_MARKS:
            raise LimitError(
                "A mixture of so many parts cannot be combined numerically. Combine the continuous "
                "variables first, and any counts last."
            )
        return list(zip(parts, marks, strict=True))

    def _other(self, z: Floats, y: Floats) -> Floats:
        return z - y if self.operation == "+" else z / y

    def _given(self, other: Univariate, tails: bool, z: Floats, y: Floats, own: Floats) -> Floats:
        """The logs of the density at z, and of its ``tails``, once one variable is y.

        Each variable integrates the share of the density where it is the denser (Veach's balance
        heuristic), so that neither meets the other's poles.
        """
        x, scale = self._other(z, y), np.log(abs(y)) if self.operation == "*" else 0.0
        rival = np.log(abs(x)) - scale if self.operation == "*" else 0.0
        density = -scale - np.logaddexp(-other._logpdf(x), rival - own)
        if not tails:
            return np.asarray(density[None])
        lower = other._tail(x, LOG_CDF)
        both = np.array([lower, log_complement(lower)])
        return np.array([density, *np.where((y < 0) & (self.operation == "*"), both[::-1], both)])

    @np.errstate(all="ignore")
    def _integrated(self, z: Floats) -> Floats:
        """The logs of the density, the cdf and the survival function."""
        sums: list[Floats] = []
        for (own, marks), (other, theirs) in (self._parts, self._parts[::-1]):
            mine = np.broadcast_to([0.0, *marks], (len(z), len(marks) + 1))
            edges = np.nan_to_num(
                np.hstack([mine, self._other(z[:, None], theirs), z[:, None] / 2])
            )
            edges = np.sort(edges.clip(*np.clip(own.support, -1e300, 1e300)), axis=1)
            sums.append(_log_means(own, partial(self._given, other, not sums), z, edges))
        return np.array([np.logaddexp(sums[0][0], sums[1][0]), *sums[0][1:]])

    @derived
    def _bulk(self) -> Floats:
        draws = self._draw(np.random.default_rng(0), (400,))
        return np.quantile(draws, [0.02, 0.25, 0.5, 0.75, 0.98])

    @derived
    def _interpolants(self) -> list[LogInterpolant]:
        (low, high), corners, width = self.support, _corners(self), self._bulk[3] - self._bulk[1]
        cut = (
            0.0 if 0 in corners else self._bulk[2] if (low, high) == (-math.inf, math.inf) else low
        )
        reach = self._each_pair(*(marks[[0, -1]] for _, marks in self._parts))[[0, -1]]
        far, found = reach.clip(cut - 1e100 * width, cut + 1e100 * width), []

        def margin(end: float) -> float:
            """How near to an end the rounding of x lets the interpolant reach."""
            least = min(1e-10 * abs(end), (1e-4 if end in (low, high) else 1e-10) * width)
            return float(max(least, 4e-16 * abs(end), 1e-100 * width))

        for start, stop in pairwise(np.unique([low, cut, high]).tolist()):
            first = far[0] if start == -math.inf else start + margin(start)
            last = far[1] if stop == math.inf else stop - margin(stop)
            marks = np.concatenate([[first, last], self._bulk, corners[:_MOST_MARKS]])
            found.append(LogInterpolant(self._integrated, start, stop, marks.clip(first, last)))
        return found

    @np.errstate(all="ignore")
    def _logs(self, x: Value, rows: list[int]) -> Floats:
        """Some ``rows`` of ``_integrated``. For an array, they are interpolated."""
        (low, high), flat = self.support, np.ravel(x)
        logs = np.where([flat < -math.inf, flat >= high, flat <= low], 0.0, -math.inf)[rows]
        inside = (flat > low) & (flat < high)
        if not np.ndim(x) and (x or self.operation == "+"):  # A product may have a pole at 0.
            logs = self._integrated(flat)[rows] if inside else logs
        else:
            for own in self._interpolants:
                if (here := inside & (flat >= own.low) & (flat <= own.high)).any():
                    logs[:, here] = [own(row, flat[here]) for row in rows]
        return np.where(np.isnan(flat), math.nan, logs).reshape(len(rows), *np.shape(x))

    def _logpdf(self, x: Value) -> Value:
        return self._logs(x, [0])[0]

    @np.errstate(all="ignore")
    def _tail(self, x: Value, wanted: float) -> Value:
        lower, upper = self._logs(x, [1, 2])
        return view_tail(np.minimum(lower, upper), np.where(lower < upper, 1.0, -1.0), wanted)

    @np.errstate(all="ignore")
    def _inverse(self, level: Value, given: Value) -> Value:
        log_tail, side, _ = smaller_tail(np.asarray(level), given)

        def miss(x: Floats) -> tuple[Value, Value]:
            density, lower, upper = self._logs(x, [0, 1, 2])
            found = np.where(side > 0, lower, upper)
            # Far from the root, Newton's steps only halve the distance, and bisection is quicker.
            near = abs(found - log_tail) < 10 - log_tail
            return side * (found - log_tail), np.where(near, np.exp(density - found), math.nan)

        low, high = np.broadcast_arrays(*self.support, log_tail)[:2]
        x = np.where(log_tail == -math.inf, np.where(side > 0, low, high), invert(miss, low, high))
        return np.where(np.isnan(log_tail), math.nan, x)

    def _derivatives(self, x: Value) -> Derivatives:
        room = np.minimum(x - self.support[0], self.support[1] - x)
        step = 0.3 * np.minimum(room, self._bulk[3] - self._bulk[1])
        first, second = differences(self._logpdf, np.atleast_1d(x), step, 2)
        return first.reshape(np.shape(x)), second.reshape(np.shape(x))


def _count(of: Univariate) -> int:
    if isinstance(of, Mixture):
        return max(map(_count, of.components))
    if isinstance(of, Truncated | Transformed):
        return _count(of.base)
    return of._terms if isinstance(of, Combined) else 1


def _landmarks(of: Univariate) -> Floats:
    if isinstance(of, Mixture):
        return np.concatenate([*map(_landmarks, of.components)])
    return np.concatenate([of._inverse(-_DEPTHS, LOG_CDF), of._inverse(-_DEPTHS[1:], LOG_SF)])


def _corners(of: Univariate) -> Floats:
    """Where the density may not be smooth."""
    inner: Value = [of.mode] if isinstance(of, Parametric) and of._cornered else []
    if isinstance(of, Mixture):
        inner = np.concatenate([*map(_corners, of.components)])
    elif isinstance(of, Truncated | Transformed):
        inner = of._forward(_corners(of.base)) if isinstance(of, Transformed) else _corners(of.base)
    elif isinstance(of, Combined):
        inner = of._each_pair(_corners(of.first), _corners(of.second))
        inner = np.append(inner, [0.0] * (of.operation == "*"))
    points = np.unique(np.append(inner, of.support).clip(*of.support))
    points = points[np.isfinite(points)]
    return np.asarray(points[:: 1 + len(points) // 100] if isinstance(of, Combined) else points)


def _log_means(
    of: Univariate, logs: Callable[[Floats, Floats, Floats], Floats], z: Floats, edges: Floats
) -> Floats:
    """log E[exp(logs(z, Y, log density of Y))] for each z, over panels between its ``edges``."""
    owners, places = np.nonzero(edges[:, :-1] < edges[:, 1:])
    starts, stops = edges[owners, places], edges[owners, places + 1]
    totals: Value = None
    for halving in range(_MOST_HALVINGS + 1):
        pieces = (slice(*piece) for piece in ranges(len(owners), _PANELS_AT_ONCE))
        found = [_panels(of, logs, z[owners[at]], starts[at], stops[at]) for at in pieces]
        coarse, fine = np.concatenate(found, axis=-1)
        totals = np.full((len(fine), len(z)), -math.inf) if totals is None else totals
        whole = _added(totals, owners, fine)[:, owners]
        rough = abs(np.exp(fine - whole) - np.exp(coarse - whole)) > _TOLERANCE
        split = (rough & (whole > _UNDERFLOW)).any(axis=0) & (halving < _MOST_HALVINGS)
        split &= np.bincount(owners, split)[owners] <= _MOST_OPEN + edges.shape[1] * (not halving)
        totals = _added(totals, owners[~split], fine[:, ~split])
        if not split.any():
            break
        middles = _placed(starts[split], stops[split], np.array(0.5))[0]
        starts, stops = np.append(starts[split], middles), np.append(middles, stops[split])
        owners = np.tile(owners[split], 2)
    return np.asarray(totals)


def _added(totals: Floats, owners: Integers, logs: Floats) -> Floats:
    totals = totals.copy()
    for row, own in zip(totals, logs, strict=True):
        np.logaddexp.at(row, owners, own)
    return totals


def _placed(starts: Floats, stops: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Points along panels, and the log slope there. A panel of many magnitudes is geometric."""
    first, span = np.log(abs(starts)), np.log(abs(stops)) - np.log(abs(starts))
    geometric = (np.sign(starts) == np.sign(stops)) & (abs(span) > 1.5)
    logs = first + span * shares
    points = np.where(geometric, np.sign(starts) * np.exp(logs), starts + (stops - starts) * shares)
    return points, np.where(geometric, logs + np.log(abs(span)), np.log(stops - starts))


def _panels(
    of: Univariate,
    logs: Callable[[Floats, Floats, Floats], Floats],
    z: Floats,
    starts: Floats,
    stops: Floats,
) -> Floats:
    """Each panel's part of the mean by a coarse rule and a fine one, as (2, rows, panels)."""
    nodes, weights = np.hstack([gauss_legendre(_COARSE), gauss_legendre(_FINE)])[..., None]
    y, slopes = _placed(starts, stops, (1 + nodes) / 2)
    density = of._logpdf(y).clip(max=1e4)
    terms = np.concatenate([np.zeros((1, *y.shape)), logs(z, y, density)])
    terms = np.fmax(terms + (density + slopes + np.log(weights / 2)), -math.inf)
    sums = np.array([_log_total(part) for part in np.split(terms, [_COARSE], axis=1)])
    # Where the rules miss the panel's own mass, as beside a pole, they give only an average.
    if (missed := np.flatnonzero(abs(sums[0, 0] - sums[1, 0]) > _TOLERANCE)).size:
        sums[..., missed] += of._log_between(starts[missed], stops[missed]) - sums[:, :1, missed]
    return np.asarray(np.fmax(sums[:, 1:], -math.inf))


def _log_total(terms: Floats) -> Floats:
    top = terms.max(axis=1).clip(-1e308)
    return np.asarray(top + np.log(np.exp(terms - top[:, None]).sum(axis=1)))
