"""Distributions whose value is one vector or matrix."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.data.frames import require_aligned
from credo.display.plots import canvas
from credo.display.summary import Summary, TextTable, number
from credo.distributions.core import multivariate_plot as plots
from credo.distributions.core.array_domains import Names, in_order
from credo.distributions.core.base import Shape, plain
from credo.distributions.core.domains import REAL
from credo.distributions.core.joint import Coordinates, Joint, as_keys
from credo.distributions.core.univariate import Univariate
from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats, Integers, Seed, as_numbers
from credo.numerics.primitives import Value
from credo.numerics.row_blocks import BLOCK_CELLS, map_blocks, row_blocks
from credo.numerics.threads import serial_blas
from credo.statistics.reading import is_table, numbers_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_ROWS = 30


class Multivariate(Joint):
    """A distribution of one vector or matrix. ``_coordinates`` holds each coordinate's own."""

    _coordinates: Univariate
    _plotted_in_pairs = False

    def _points(self, x: object) -> Floats:
        """``x`` as an array that ends with the event's axes. A table is matched by name."""
        if self.names and len(self.event_shape) == 1 and type(x) is not np.ndarray:
            x = self._by_name(x, self.names)
        points, event = as_numbers("x", in_order(x, self.names), DataError), self.event_shape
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
    def _by_name(x: Any, names: Sequence[str]) -> object:
        if isinstance(x, Mapping) or (hasattr(x, "keys") and not is_table(x)):
            if absent := [name for name in names if name not in x]:
                raise DataError(f"x has no value for {quoted(absent)}.")
            values = [as_numbers(name, x[name], DataError) for name in names]
            return np.stack(np.broadcast_arrays(*values), axis=-1)
        if is_table(x):
            from credo.data.table import as_table

            return numbers_of(as_table(x), names)
        return x

    def sample(self, size: int | Shape | None = None, rng: Seed = None) -> Value:
        if math.prod(self._draw_shape(size) + self.event_shape) < BLOCK_CELLS:
            return super().sample(size, rng)
        with serial_blas():
            return super().sample(size, rng)

    @np.errstate(all="ignore")
    def logpdf(self, x: object) -> Value:
        points = self._points(x)
        if points.size <= BLOCK_CELLS or self.batch_shape:
            return plain(self._logpdf(points))
        rows = points.reshape(-1, *self.event_shape)
        log_density = np.errstate(all="ignore")(self._logpdf)
        result, blocks = np.empty(len(rows)), row_blocks(len(rows), rows[0].size)
        map_blocks(lambda block: np.copyto(result[block], log_density(rows[block])), blocks)
        return result.reshape(points.shape[: -len(self.event_shape)])

    @abstractmethod
    def _logpdf(self, x: Floats) -> Value: ...

    @property
    def sd(self) -> Value:
        return np.sqrt(self.var)

    def quantile(self, q: object, *, upper: bool = False) -> Value:
        """Each coordinate's own quantile, with the axes of ``q`` before the coordinates'."""
        return self._coordinates.quantile(as_numbers("q", q)[..., None], upper=upper)

    def interval(self, prob: float = 0.95) -> tuple[Value, Value]:
        """The ends of each coordinate's own equal-tailed interval."""
        return self._coordinates.interval(prob)

    def summary(self) -> Summary:
        """The parameters, and for one vector, each coordinate's mean, sd and interval."""
        whole = super().summary()
        if self.batch_shape or len(self.event_shape) > 1:
            return whole
        names = self.names or [f"x[{i}]" for i in range(self.event_shape[0])]
        figures = zip(names[:_MOST_ROWS], self.mean, self.sd, *self.interval(), strict=False)
        rows = [[name, *(number(value, digits=4) for value in own)] for name, *own in figures]
        return Summary(
            whole.title, [TextTable(["", "mean", "sd", "2.5%", "97.5%"], rows), *whole.blocks]
        )

    @abstractmethod
    def marginal(self, coordinates: Coordinates, /) -> "Univariate | Multivariate":
        """The distribution of some coordinates, or of one number for a lone one."""

    def plot(
        self, data: object = None, *, label: str | None = None, ax: "Axes | None" = None
    ) -> "Axes | Figure":
        """Draw the distribution, over ``data`` if there is any. A grid gives its figure."""
        plots.require_single(self)
        rows = None if data is None else self._points(data).reshape(-1, *self.event_shape)
        names = self.names or [f"x[{i}]" for i in range(self.event_shape[0])]
        if len(names) == 1:
            only = self.marginal(0)
            return only.plot(None if rows is None else rows[rows == rows], label=label, ax=ax)
        if len(names) > 2 and self._plotted_in_pairs:
            return plots.draw_grid(label or type(self).__name__, names, rows, self.marginal, ax)
        with canvas(ax) as ax:
            self._draw_on(ax, rows, names)
            ax.set_title(label or type(self).__name__)
        return ax

    @abstractmethod
    def _draw_on(self, ax: "Axes", rows: Floats | None, names: Sequence[str]) -> None: ...

    def _positions(self, keys: Coordinates) -> Integers:
        """Where some coordinates stand, given their positions or names."""
        size, names, found = self.event_shape[0], self.names or (), []
        places = {name: place for place, name in enumerate(names)}
        for key in (listed := as_keys(keys)):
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
            raise ParameterError(f"Choose one or more coordinates, each once, not {listed}.")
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
        require_aligned({key: values[key] for key in keys})
        known = self._positions(keys)
        rest = np.flatnonzero(np.bincount(known, minlength=self.event_shape[0]) == 0)
        if not len(rest):
            raise ParameterError("Every coordinate is given. Leave one out, or use logpdf.")
        columns = [REAL.check("given", quoted([key]), values[key]) for key in keys]
        try:
            shape = np.broadcast_shapes(self.batch_shape, *map(np.shape, columns))
        except ValueError:
            shapes = [np.shape(column) for column in columns]
            raise ParameterError(f"The given values have unlike shapes: {shapes[:8]}.") from None
        return known, np.stack([np.full(shape, c) for c in columns], axis=-1), rest
