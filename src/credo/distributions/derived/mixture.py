"""Finite mixtures."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import ClassVar

import numpy as np

from credo.distributions.core.base import Distribution, Shape, derived, moment, plain
from credo.distributions.core.counting import whole_quantile
from credo.distributions.core.domains import Interval
from credo.distributions.core.scalar import Expanded
from credo.distributions.core.univariate import Univariate
from credo.distributions.derived.compound import Compound, require_univariate
from credo.errors import ParameterError
from credo.numerics.arrays import Floats, first_fault
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import invert
from credo.numerics.primitives import Symbolic, Value, anywhere, log
from credo.numerics.special.tails import CDF, log_sum, smaller_tail


class Mixture(Compound):
    """One of the ``components``, chosen with probabilities ``weights``, which default to equal.

    The weights' last axis runs over the components. These are all continuous or all discrete.
    Mixtures of vectors have a density, draws, a mean and a covariance.

    >>> import credo
    >>> both = Mixture([credo.Normal(0, 1), credo.Normal(10, 3)], [0.8, 0.2])
    >>> both.mean, round(both.var, 9)
    (2.0, 18.6)
    """

    parameters: ClassVar = {
        "weights": Interval("between 0 and 1", 0.0, 1.0, closed=(True, True), rank=1)
    }
    components: tuple[Univariate, ...]
    weights: Floats

    def __init__(self, components: Sequence[Distribution], weights: object = None) -> None:
        parts = _checked_components(components)
        if isinstance(weights, list | tuple) and any(isinstance(w, Symbolic) for w in weights):
            self._set(components=parts, weights=list(weights), discrete=parts[0].discrete)
            return
        super().__init__(np.full(len(parts), 1 / len(parts)) if weights is None else weights)
        totals = self.weights.sum(axis=-1)
        if self.weights.shape[-1] != len(parts):
            raise ParameterError(
                f"There are {len(parts)} components but {self.weights.shape[-1]} weights."
            )
        if not np.all(whole := abs(totals - 1) < 1e-6):
            raise ParameterError(
                f"Mixture's weights must sum to 1, but they sum to "
                f"{first_fault(totals, whole)}. Divide them by their sum."
            )
        self._nest(parts)
        shapes = {f"component {place}": part.batch_shape for place, part in enumerate(parts)}
        self._set_batch(
            {"weights": self.batch_shape} | {name: shape for name, shape in shapes.items() if shape}
        )
        self._set(
            components=parts,
            event_shape=parts[0].event_shape,
            discrete=getattr(parts[0], "discrete", False),
        )

    def _arguments(self) -> dict[str, Value]:
        return {"components": list(self.components), "weights": self.weights}

    @derived
    def _shares(self) -> list[Value]:
        shares = np.moveaxis(self.weights / self.weights.sum(axis=-1, keepdims=True), -1, 0)
        return [plain(share) for share in shares]

    @np.errstate(all="ignore")
    def _average(self, value: Callable[[Univariate], Value], rank: int = 0) -> Value:
        """The weighted mean of a value with ``rank`` axes. Unused components do not count."""
        shares = (np.reshape(share, np.shape(share) + (1,) * rank) for share in self._shares)
        pairs = zip(shares, self.components, strict=True)
        return sum(np.where(share > 0, share * value(part), 0.0) for share, part in pairs)

    def _log_terms(self, log_value: Callable[[Univariate], Value]) -> Iterator[Value]:
        """Each component's log weight plus its log value."""
        for share, part in zip(self._shares, self.components, strict=True):
            value = log_value(part)
            yield log(share) + (np.where(share > 0, value, 0.0) if anywhere(share == 0) else value)

    @np.errstate(all="ignore")
    def _log_average(self, log_value: Callable[[Univariate], Value]) -> Value:
        return reduce(partial(evaluate, log_sum), self._log_terms(log_value))

    def _extremes(
        self, value: Callable[[Univariate], Value], other: Callable[[Univariate], Value]
    ) -> tuple[Value, Value]:
        """The least ``value`` and the greatest ``other``, among the components with some weight."""
        pairs = list(zip(self._shares, self._of_numbers(), strict=True))
        least = reduce(np.minimum, (np.where(s > 0, value(part), math.inf) for s, part in pairs))
        most = reduce(np.maximum, (np.where(s > 0, other(part), -math.inf) for s, part in pairs))
        return plain(least), plain(most)

    def _of_numbers(self) -> tuple[Univariate, ...]:
        if self.event_shape:
            raise ParameterError(
                "A mixture of vectors has only a density, draws, a mean and a covariance."
            )
        return self.components

    @derived
    def support(self) -> tuple[Value, Value]:
        return self._extremes(lambda part: part.support[0], lambda part: part.support[1])

    @moment
    def mean(self) -> Value:
        return self._average(lambda part: part.mean, len(self.event_shape))

    @moment
    def sd(self) -> Value:
        # The law of total variance, in a unit that keeps the squares finite.
        def spread(part: Univariate) -> Value:
            return np.hypot(part.sd, part.mean - self.mean)

        rank = len(self.event_shape)
        unit = self._average(spread, rank)
        unit = np.where((unit > 0) & (unit < math.inf), unit, 1.0)
        return unit * np.sqrt(self._average(lambda part: (spread(part) / unit) ** 2, rank))

    @derived
    def cov(self) -> Value:
        def about_mean(part: Univariate) -> Value:
            gap = part.mean - self.mean
            return part.cov + gap[..., :, None] * gap[..., None, :]

        return self._average(about_mean, 2) if len(self.event_shape) == 1 else self.var

    def _peaks(self) -> list[Value]:
        ends = [end for part in self.components for end in (part.support[0], part.support[1] + 1)]
        return [*ends, *(peak for part in self.components for peak in part._peaks())]

    def _mode_candidates(self) -> list[Value]:
        return [np.where(np.isnan(part.mode), part.median, part.mode) for part in self.components]

    def _expect(self, f: Callable[[Floats], Floats], shape: Shape) -> Value:
        self._of_numbers()
        return self._average(lambda part: part._expect(f, shape))

    def logpdf(self, x: Value) -> Value:
        if self._traces(x):
            pairs = zip(self.weights, self.components, strict=True)
            return reduce(np.logaddexp, (log(share) + part.logpdf(x) for share, part in pairs))
        points = x if self.event_shape else self._points(x)
        return plain(self._log_average(lambda part: part.logpdf(points)))

    def _logpdf(self, x: Value) -> Value:
        return self.logpdf(x)

    def membership(self, x: Value) -> Floats:
        """The probability that each x came from each component, which run along the last axis."""
        with np.errstate(all="ignore"):
            terms = np.stack(np.broadcast_arrays(*self._log_terms(lambda part: part.logpdf(x))))
            shares = np.exp(terms - terms.max(axis=0))
            return np.asarray(np.moveaxis(shares / shares.sum(axis=0), 0, -1))

    def _log_kernel(self, x: Value) -> Expanded:
        shares = np.moveaxis(self.membership(x), -1, 0)
        parts = [
            (s, *part._log_kernel(x)) for s, part in zip(shares, self._of_numbers(), strict=True)
        ]
        gradient = sum(np.where(s > 0, s * first, 0.0) for s, _, first, _ in parts)
        terms = (
            np.where(s > 0, s * (second + (first - gradient) ** 2), 0.0)
            for s, _, first, second in parts
        )
        return self._logpdf(x), gradient, sum(terms)

    @np.errstate(all="ignore")
    def _tail(self, x: Value, wanted: float) -> Value:
        self._of_numbers()
        if abs(wanted) == CDF:
            return np.minimum(self._average(lambda part: part._tail(x, wanted)), 1.0)
        own = self._log_average(lambda part: part._tail(x, wanted))
        if not np.any(own > -0.01):
            return own
        return np.where(own > -0.01, np.log1p(-self._tail(x, -wanted / 2)) + 0.0, own)

    @np.errstate(all="ignore")
    def _inverse(self, level: Value, given: Value) -> Value:
        def own(part: Univariate) -> Value:
            return part._inverse(level, given)

        # The quantile lies between those of the components.
        low, high = self._extremes(own, own)
        if self.discrete:
            return whole_quantile(self, level, given, low)
        log_tail, side, _ = smaller_tail(np.asarray(level), given)

        def miss(x: Floats) -> tuple[Value, Value]:
            found = self._log_average(lambda part: part._side_tail(x, side))
            return side * (found - log_tail), np.exp(self._logpdf(x) - found)

        x = invert(miss, *np.broadcast_arrays(low, high, log_tail)[:2])
        return np.where(log_tail == -math.inf, np.where(side > 0, low, high), x)

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        steps = np.cumsum(self._shares, axis=0)
        place = rng.random(shape) * steps[-1]
        chosen = np.asarray(sum((place >= step for step in steps[:-1]), np.zeros(shape, np.intp)))
        masks = [chosen == number for number in range(len(self.components))]
        parts = [
            np.asarray(part._draw(rng, shape))[mask]
            if part.batch_shape
            else part._draw(rng, (int(mask.sum()),))
            for part, mask in zip(self.components, masks, strict=True)
        ]
        draws = np.empty(shape + self.event_shape, np.result_type(*{part.dtype for part in parts}))
        for mask, part in zip(masks, parts, strict=True):
            draws[mask] = part
        return draws


def _checked_components(components: object) -> tuple[Univariate, ...]:
    if not isinstance(components, list | tuple) or not components:
        raise ParameterError(f"Mixture needs a list of distributions, not {str(components)[:80]}.")
    for part in components:
        if not (isinstance(part, Distribution) and part.event_shape):
            require_univariate("Mixture", part)
    kinds = {(part.event_shape, getattr(part, "discrete", False)) for part in components}
    if len(kinds) > 1:
        raise ParameterError(
            "A mixture's components must be all continuous or all discrete, and of one dimension. "
            "For extra zeros among counts, use Poisson(0) as a component."
        )
    return tuple(components)
