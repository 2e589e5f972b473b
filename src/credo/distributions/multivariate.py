"""Distributions of several numbers at once: vectors, matrices and pairs of them."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from credo.distributions.array_domains import Names, checked_names
from credo.distributions.base import Distribution, Shape, plain
from credo.distributions.domains import REAL, as_numbers
from credo.distributions.noise import Noise, Quantiles, Random
from credo.distributions.vector_rows import Vectors, is_table, stacked
from credo.errors import DataError, FitError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats, Integers, Seed
from credo.numerics.cubature import average
from credo.numerics.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.row_blocks import BLOCK_CELLS, map_blocks, row_blocks
from credo.numerics.threads import serial_blas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Key = int | str


class Joint(Distribution):
    """A distribution of several numbers. ``names`` label its coordinates, if they have any."""

    discrete = False
    names: Names = None
    _matrices: Mapping[str, PositiveDefinite] = {}
    _fit_keywords: ClassVar[tuple[str, ...]] = ()
    mean: Any
    var: Any
    cov: Any
    mode: Any

    def _keep(
        self, event: Shape, batches: Mapping[str, Shape], names: Any, /, **state: Any
    ) -> None:
        """Finish construction, given each parameter's part of the batch."""
        self._set(event_shape=event, **state)
        if names is not None:
            self._set(names=checked_names(type(self).__name__, names, event[0] if event else 1))
        if any(batches.values()):
            self._set_batch(batches)

    def _arguments(self) -> dict[str, Any]:
        arguments = {
            name: _briefest(self._matrices[name]) if name in self._matrices else getattr(self, name)
            for name in self.parameters
        }
        return arguments | ({"names": list(self.names)} if self.names else {})

    def _fields(self) -> dict[str, Any]:
        # A matrix is saved as it is held, since a factor has digits that its square lacks.
        held = {name: {"form": m.form, "values": m.values} for name, m in self._matrices.items()}
        return super()._fields() | held

    def _noted(self, note: str) -> Self:
        return self._restore(self._fields() | self._matrices | {"note": note})  # type: ignore[operator]

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        with np.errstate(all="ignore"):
            return self._build(Random(rng), shape)

    def _build(self, noise: Noise, shape: Shape) -> Value:
        """Draws of a continuous family, from standard variables."""
        raise NotImplementedError

    def expect(self, f: Callable[..., Any]) -> Value:
        """E[f(X)], where f takes one value or, faster, an array with the event's axes last.

        This is a numerical approximation that checks itself. It is good to about 1e-8 for a smooth
        f of up to three variables. Otherwise its standard error is typically 1e-3 to 1e-5 of
        E|f|, and one above 1e-2 is an error.

        >>> import credo
        >>> joint = credo.MultivariateNormal([1, 2], [[1, 0.5], [0.5, 1]])
        >>> round(joint.expect(lambda x: x[0] * x[1]), 9)
        2.5
        """
        lead = 1 + len(self.batch_shape)

        def on_points(x: Any) -> Floats:
            parts = x if isinstance(x, tuple) else (x,)
            values = _on_each(f, [part.reshape(-1, *part.shape[lead:]) for part in parts])
            return values.reshape(*parts[0].shape[:lead], *values.shape[1:])

        return plain(self._expect(on_points))

    @np.errstate(all="ignore")
    def _expect(self, f: Callable[[Any], Floats]) -> Floats:
        """E[f(X)], where f takes and gives arrays with points on an axis before the batch's."""
        batch = self.batch_shape
        self._build(probe := Quantiles(np.zeros((1, 1)), batch), (1, *batch))
        return average(lambda z: f(self._build(Quantiles(z, batch), (len(z), *batch))), probe.used)

    @np.errstate(all="ignore")
    def entropy(self) -> Value:
        """-E[log density], in nats."""
        return plain(self._entropy() + np.zeros(self.batch_shape))

    @abstractmethod
    def _entropy(self) -> Value: ...

    @np.errstate(all="ignore")
    def kl(self, other: "Joint") -> Value:
        """The Kullback-Leibler divergence E[log p(X) - log q(X)] of ``other``, q, from this p."""
        if not (
            isinstance(other, Joint) and self._kind == other._kind and self._broadcasts(other)
        ) or (self.names and other.names and self.names != other.names):
            raise ParameterError(
                f"kl needs a distribution of the same values as {self!r}, with any names in the "
                f"same order, not {other!r}."
            )
        shape = np.broadcast_shapes(self.batch_shape, other.batch_shape)
        value = self._kl(other)
        if value is None:
            wider = (slice(None), *[None] * (len(shape) - len(self.batch_shape)))
            value = self._expect(lambda x: self.logpdf(x[wider]) - other.logpdf(x[wider]))
        return plain(np.maximum(value, np.zeros(shape)))

    @property
    def _kind(self) -> object:
        """What two distributions share if they are over the same values."""
        return self.event_shape, self.discrete

    def _broadcasts(self, other: "Joint") -> bool:
        pairs = zip(self.batch_shape[::-1], other.batch_shape[::-1], strict=False)
        return all(mine == theirs or 1 in (mine, theirs) for mine, theirs in pairs)

    @abstractmethod
    def _kl(self, other: Any) -> Value | None:
        """The divergence, if it has a closed form."""

    @classmethod
    def fit(
        cls, x: Any, weights: Any = None, *, columns: Sequence[str] | None = None, **fixed: Any
    ) -> Self:
        """The maximum-likelihood member of the family, with any parameters ``fixed`` by name.

        ``x`` is an array with a value on each step of its first axis, or a table or file of any
        size, whose ``columns`` (all, by default) name the coordinates. Weights count as repeated
        rows, and with a table they are a column's name.

        >>> import credo
        >>> credo.MultivariateNormal.fit({"a": [1, 2, 6], "b": [0, 4, 2]}, unbiased=True)
        MultivariateNormal(mean=[3, 2], cov=[[7, 1], [1, 4]], names=['a', 'b'])
        """
        cls._require_parameters(fixed, *cls._fit_keywords)
        fixed = {name: value for name, value in fixed.items() if value is not None}
        data, left_out = cls._rows(x, weights, columns)
        with np.errstate(all="ignore"):
            fitted: Self = cls._fit(data, **fixed)
        notes = " ".join(filter(None, [fitted.note, left_out]))
        return fitted._noted(notes) if left_out else fitted

    @classmethod
    def _rows(cls, x: Any, weights: Any, columns: Any) -> tuple[Vectors, str]:
        """The rows that count, and a note of any that do not."""
        return Vectors.read(x, weights, columns).complete()

    @classmethod
    @abstractmethod
    def _fit(cls, data: Vectors, **fixed: Any) -> Any: ...

    @classmethod
    def _no_maximum(cls, cause: str, way_out: str = "Fix a parameter, or add rows.") -> FitError:
        return FitError(f"The {cls.__name__} likelihood has no maximum, as {cause}. {way_out}")

    def plot(self, data: Any = None, *, ax: "Axes | None" = None) -> Any:
        """Draw the distribution, over ``data`` if there is any. A grid gives its figure."""
        from credo.distributions.multivariate_plot import plot

        return plot(self, data, ax)


class Multivariate(Joint):
    """A distribution of one vector or matrix. ``_coordinates`` holds each coordinate's own."""

    _coordinates: Any

    def _points(self, x: Any) -> Floats:
        """``x`` as an array that ends with the event's axes. A table is matched by name."""
        if self.names and len(self.event_shape) == 1 and type(x) is not np.ndarray:
            x = self._by_name(x, self.names)
        points, event = as_numbers("x", x, DataError), self.event_shape
        if points.shape[-len(event) :] == event and not self.batch_shape:
            return points
        if math.prod(event) == 1 and points.shape[-len(event) :] != event:
            points = points.reshape(*points.shape, *event)
        try:
            if points.shape[-len(event) :] != event:
                raise ValueError
            if self.batch_shape:
                np.broadcast_shapes(points.shape[: -len(event)], self.batch_shape)
        except ValueError:
            raise DataError(
                f"x has shape {points.shape}, but {type(self).__name__} needs one that ends with "
                f"{self.batch_shape + event}. The axes of draws come first."
            ) from None
        return points

    @staticmethod
    def _by_name(x: Any, names: Sequence[str]) -> Any:
        if isinstance(x, Mapping) or (hasattr(x, "keys") and not is_table(x)):
            if absent := [name for name in names if name not in x]:
                raise DataError(f"x has no value for {quoted(absent)}.")
            values = [as_numbers(name, x[name], DataError) for name in names]
            return np.stack(np.broadcast_arrays(*values), axis=-1)
        if is_table(x):
            from credo.data.table import as_table

            return stacked(as_table(x), names)
        return x

    def sample(self, size: int | Shape | None = None, rng: Seed = None) -> Value:
        many = math.prod(self._draw_shape(size) + self.event_shape) >= BLOCK_CELLS
        with serial_blas() if many else nullcontext():
            return super().sample(size, rng)

    @np.errstate(all="ignore")
    def logpdf(self, x: Any) -> Value:
        points = self._points(x)
        if points.size <= BLOCK_CELLS or self.batch_shape:
            return plain(self._logpdf(points))
        rows, log_density = (
            points.reshape(-1, *self.event_shape),
            np.errstate(all="ignore")(self._logpdf),
        )
        result, blocks = np.empty(len(rows)), row_blocks(len(rows), rows[0].size)
        map_blocks(lambda block: np.copyto(result[block], log_density(rows[block])), blocks)
        return result.reshape(points.shape[: -len(self.event_shape)])

    @abstractmethod
    def _logpdf(self, x: Floats) -> Value: ...

    @property
    def sd(self) -> Value:
        return np.sqrt(self.var)

    def quantile(self, q: Any, *, upper: bool = False) -> Value:
        """Each coordinate's own quantile, with the axes of ``q`` before the coordinates'."""
        return self._coordinates.quantile(as_numbers("q", q)[..., None], upper=upper)

    def interval(self, prob: float = 0.95) -> Any:
        """The ends of each coordinate's own equal-tailed interval."""
        return self._coordinates.interval(prob)

    def _positions(self, keys: Any) -> Integers:
        """Where some coordinates stand, given their positions or names."""
        size, names, found = self.event_shape[0], self.names or (), []
        places = {name: place for place, name in enumerate(names)}
        for key in [keys] if is_key(keys) else keys:
            if isinstance(key, str) and key in places:
                found.append(places[key])
            elif (
                isinstance(key, Integral) and not isinstance(key, bool) and -size <= int(key) < size
            ):
                found.append(int(key) % size)
            else:
                hint = suggestion(key, names) if names else f"Use a position from 0 to {size - 1}."
                raise ParameterError(f"There is no coordinate {quoted([key])}. {hint}")
        if not found or len(set(found)) < len(found):
            raise ParameterError(f"Choose one or more coordinates, each once, not {list(keys)}.")
        return np.array(found)

    def _names_at(self, positions: Integers) -> Names:
        return None if self.names is None else tuple(self.names[place] for place in positions)

    def _evidence(self, values: Any) -> tuple[Integers, Floats, Integers]:
        """What ``given`` is told: the known positions, their values, and the other positions."""
        if not hasattr(values, "keys"):
            from credo.data.table import as_table

            table = as_table(values)
            values = {name: table.numbers(name).values for name in table.names}
        keys = list(values.keys())
        known = self._positions(keys)
        rest = np.setdiff1d(np.arange(self.event_shape[0]), known)
        if not len(rest):
            raise ParameterError("Every coordinate is given. Leave one out, or use logpdf.")
        columns = [REAL.check("given", quoted([key]), values[key]) for key in keys]
        try:
            shape = np.broadcast_shapes(self.batch_shape, *map(np.shape, columns))
        except ValueError:
            shapes = [np.shape(column) for column in columns]
            raise ParameterError(f"The given values have unlike shapes: {shapes[:8]}.") from None
        return known, np.stack([np.broadcast_to(c, shape) for c in columns], axis=-1), rest


def is_key(keys: object) -> bool:
    """Whether one coordinate is meant, and not a list of them."""
    return isinstance(keys, str) or not hasattr(keys, "__iter__")


def _briefest(matrix: PositiveDefinite) -> Floats:
    return matrix.values if matrix.form == "diagonal" and not matrix.batch else matrix.matrix


def _on_each(f: Callable[..., Any], parts: list[Floats]) -> Floats:
    """f at each step of the first axis: at once, if that gives what a call for each would."""
    count = len(parts[0])
    try:
        values = np.asarray(f(*parts), dtype=float)
    except (TypeError, ValueError, IndexError):
        values = np.zeros(())
    if values.shape[:1] == (count,):
        try:
            ends = np.array([f(*(part[end] for part in parts)) for end in (0, count // 3, -1)])
        except (TypeError, ValueError, IndexError):
            return values  # f takes only arrays of points.
        same = values[[0, count // 3, -1]]
        if ends.shape == same.shape and np.allclose(ends, same, 1e-9, 0, equal_nan=True):
            return values
    return np.array([f(*point) for point in zip(*parts, strict=True)], dtype=float)
