"""Finite mixtures."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from credo.display.plots import canvas
from credo.display.summary import Summary
from credo.distributions.core.base import Distribution, Shape, derived, moment, plain
from credo.distributions.core.counting import whole_quantile
from credo.distributions.core.domains import Interval
from credo.distributions.core.joint import Coordinates
from credo.distributions.core.multivariate_plot import draw_grid, legend_beside, require_single
from credo.distributions.core.scalar import Derivatives
from credo.distributions.core.univariate import Univariate
from credo.distributions.core.univariate_display import plot
from credo.distributions.derived.compound import Compound, require_univariate
from credo.distributions.derived.mixture_views import draw_ellipses, draw_parts, fitted_tables
from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats, Seed, first_fault, generator
from credo.numerics.elementwise import evaluate
from credo.numerics.optimize.roots import invert
from credo.numerics.primitives import Symbolic, Value, anywhere, log
from credo.numerics.special.tails import CDF, log_sum, smaller_tail
from credo.statistics.dataset import Vectors

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Mixture(Compound):
    """One of the ``components``, chosen with probabilities ``weights``, which default to equal.

    The weights' last axis runs over the components. These are all continuous or all discrete.
    Mixtures of vectors have a density, draws, a mean, a covariance and marginals. One that ``fit``
    made has its ``loglik``, and the ``bic`` of each number of components that was tried.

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
    loglik = math.nan
    bic: Mapping[int, float] = {}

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

    def _fields(self) -> dict[str, Any]:
        scores = {"loglik": self.loglik, "bic": [*self.bic.items()]}
        return super()._fields() | (scores if self.bic else {})

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        mixture = super()._restore({k: v for k, v in fields.items() if k not in ("loglik", "bic")})
        if bic := {int(k): float(value) for k, value in fields.get("bic", ())}:
            mixture._set(loglik=float(fields["loglik"]), bic=bic)
        return mixture

    @classmethod
    def fit(
        cls,
        x: object,
        k: int | Iterable[int] = 2,
        *,
        family: object = None,
        df: float | None = None,
        weights: object = None,
        column: str | None = None,
        columns: Sequence[str] | None = None,
        starts: int = 30,
        rng: Seed = None,
    ) -> Self:
        """The most likely mixture of ``k`` normals or, with ``family=credo.StudentT``, Student-ts.

        Given a range of k, it is the one with the lowest BIC. ``x`` is an array, or a table or file
        of any size. Several ``columns`` give multivariate components, with full covariances.

        >>> Mixture.fit([0.9, 1.2, 1.5, 7.0, 8.0, 9.1, 9.9], rng=0).weights.round(3)
        array([0.429, 0.571])
        """
        from credo.distributions.fitting.mixture_fit import fit_mixtures

        data = Vectors.read(x, weights, columns if column is None else [column])
        sizes = [*islice(k, 1000)] if isinstance(k, Iterable) else [k]
        fits = fit_mixtures(data, sizes, family, df, starts, generator(rng))
        # A collapsed component's likelihood says more about rounding than about clusters.
        best = min(fits.values(), key=lambda each: (each.held, each.bic))
        bic = {size: each.bic for size, each in fits.items() if best.held or not each.held}
        left_out, largest = len(bic) < len({*sizes}), len(best.weights) == max(sizes)
        notes = {
            "A component rests on tied values or very few rows.": best.held,
            "Sizes that collapse, or that have too few rows, are left out.": left_out,
            "The largest k is best, so try larger ones.": largest and len(bic) > 1,
            "The search had not settled, as the components overlap so much.": not best.converged,
            data.note: True,
        }
        fields = {"components": best.components, "weights": best.weights, "loglik": best.loglik}
        note = " ".join(text for text, holds in notes.items() if holds).strip()
        return cls._restore(fields | {"bic": bic.items(), "note": note})

    def record(self) -> dict[str, object]:
        """The components and their weights as plain data, with the scores of a fit."""

        def of_part(part: Univariate) -> dict[str, object]:
            arguments = part._arguments()
            nested = {k: v._call() for k, v in arguments.items() if isinstance(v, Distribution)}
            return {"family": type(part).__name__} | arguments | nested

        parts = [*map(of_part, self.components)]
        scores = {"loglik": self.loglik, "bic": self.bic, "note": self.note}
        return {"components": parts, "weights": self.weights, **scores}

    def summary(self) -> Summary:
        if len(self.components) not in self.bic:
            return super().summary()
        title = f"{type(self.components[0]).__name__} mixture, log likelihood {self.loglik:,.1f}"
        return Summary(title, [*fitted_tables(self.components, self.weights, self.bic), self.note])

    def marginal(self, coordinates: Coordinates) -> "Mixture":
        """For a mixture of vectors, that of some coordinates, by position or name."""
        parts: Any = self.components
        if not self.event_shape:
            raise ParameterError("A mixture of single numbers has no marginals.")
        return Mixture([part.marginal(coordinates) for part in parts], self.weights)

    def plot(
        self,
        data: object = None,
        *,
        weights: object = None,
        label: str | None = None,
        ax: "Axes | None" = None,
    ) -> Any:
        """Draw the components, over ``data`` if there is any. Over two coordinates give a grid."""
        if not self.event_shape:
            label = label or (None if data is None else "mixture")
            axes = plot(self, data, weights, ax, label, shaded=self.discrete)
            if not (self.discrete or self.batch_shape or (ax is not None and len(ax.lines) > 1)):
                draw_parts(axes, self.components, self.weights)
            return axes
        first: Any = self.components[0]
        if not all(hasattr(part, "mahalanobis") for part in self.components):
            raise ParameterError("A mixture of vectors is drawn if they are normals or Student-ts.")
        require_single(self)
        rows = None if data is None else first._points(data).reshape(-1, *self.event_shape)
        names = first.names or [f"x[{i}]" for i in range(self.event_shape[0])]
        if len(names) == 1:
            return self.marginal(0).plot(None if rows is None else rows[rows == rows], ax=ax)
        # A row has the colour of its component in all the coordinates, whichever are drawn.
        shares = None if rows is None else self.membership(rows)

        def draw(panel: "Axes", pair: "Mixture", cells: Floats | None) -> None:
            draw_ellipses(panel, pair.components, self.weights, cells, shares)

        if len(names) > 2:
            return draw_grid("Mixture", names, rows, self.marginal, ax, draw)
        with canvas(ax) as axes:
            draw(axes, self, rows)
            axes.set(title="Mixture", xlabel=names[0], ylabel=names[1])
            legend_beside(axes)
        return axes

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

    def _derivatives(self, x: Value) -> Derivatives:
        shares = np.moveaxis(self.membership(x), -1, 0)
        parts = [
            (s, *part._derivatives(x)) for s, part in zip(shares, self._of_numbers(), strict=True)
        ]
        gradient = sum(np.where(s > 0, s * first, 0.0) for s, first, _ in parts)
        terms = (
            np.where(s > 0, s * (second + (first - gradient) ** 2), 0.0)
            for s, first, second in parts
        )
        return gradient, sum(terms)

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
    parts = tuple(
        part if getattr(part, "event_shape", ()) else require_univariate("Mixture", part)
        for part in components
    )
    kinds = {(part.event_shape, part.discrete) for part in parts}
    if len(kinds) > 1:
        raise ParameterError(
            "A mixture's components must be all continuous or all discrete, and of one dimension. "
            "For extra zeros among counts, use Poisson(0) as a component."
        )
    names = {getattr(part, "names", None) or getattr(part, "labels", None) for part in parts}
    if len(named := sorted(filter(None, names), key=str)) > 1:
        raise ParameterError(
            f"A mixture's components need the same names in the same order, but one has "
            f"{quoted(named[0])} where another has {quoted(named[1])}."
        )
    return parts
