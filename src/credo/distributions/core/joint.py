"""Distributions of several numbers at once: vectors, matrices and pairs of them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from credo.distributions.core.array_domains import Names, checked_names
from credo.distributions.core.base import Proper, Shape, plain
from credo.distributions.core.variates import Quantiles, Variates
from credo.errors import ParameterError
from credo.numerics.arrays import Floats, in_base
from credo.numerics.integrate.cubature import average
from credo.numerics.keywords import ordered
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.statistics.dataset import Vectors

Coordinates: TypeAlias = int | str | Iterable[int | str]
"""A position or a name, or a list of them."""


class Joint(Proper):
    """A distribution of several numbers. ``names`` label its coordinates, if they have any."""

    names: Names = None
    _matrices: Mapping[str, PositiveDefinite] = {}
    _fit_keywords: ClassVar[tuple[str, ...]] = ()
    _takes_gaps: ClassVar[bool] = False

    def _keep(
        self,
        event: Shape,
        batches: Mapping[str, Shape],
        names: Sequence[str] | None,
        /,
        **state: object,
    ) -> None:
        """Finish construction, given each parameter's part of the batch."""
        self._set(event_shape=event, **state)
        if names is not None:
            self._set(names=checked_names(type(self).__name__, names, event[0] if event else 1))
        if any(batches.values()):
            self._set_batch(batches)

    def _arguments(self) -> dict[str, Value]:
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

    def expect(self, f: Callable[..., ArrayLike]) -> Value:
        """E[f(X)], where f takes one value or, faster, an array with the event's axes last.

        This is a numerical approximation that checks itself. It is good to about 1e-8 for a smooth
        f of up to three variables. Otherwise its standard error is typically 1e-3 to 1e-5 of
        E|f|, and one above 1e-2 is an error.

        >>> import credo
        >>> joint = credo.MultivariateNormal([1, 2], [[1, 0.5], [0.5, 1]])
        >>> round(joint.expect(lambda x: x[0] * x[1]), 9)
        2.5
        """
        if not callable(f):
            raise ParameterError(f"expect needs a function of x, not {f!r}.")
        lead = 1 + len(self.batch_shape)

        def on_points(x: object) -> Floats:
            parts = x if isinstance(x, tuple) else (x,)
            values = _on_each(f, [part.reshape(-1, *part.shape[lead:]) for part in parts])
            return values.reshape(*parts[0].shape[:lead], *values.shape[1:])

        return plain(self._expect(on_points))

    @abstractmethod
    def _expect(self, f: Callable[[Any], Floats]) -> Floats:
        """E[f(X)], where f takes and gives arrays with points on an axis before the batch's."""

    @np.errstate(all="ignore")
    def kl(self, other: "Joint", base: float = np.e) -> Value:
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
        return plain(np.maximum(in_base(value, base), np.zeros(shape)))

    @property
    def _kind(self) -> object:
        """What two distributions share if they are over the same values."""
        return self.event_shape, self.discrete

    def _broadcasts(self, other: "Joint") -> bool:
        pairs = zip(self.batch_shape[::-1], other.batch_shape[::-1], strict=False)
        return all(mine == theirs or 1 in (mine, theirs) for mine, theirs in pairs)

    @abstractmethod
    def _kl(self, other: "Joint") -> Value | None:
        """The divergence, if it has a closed form."""

    @classmethod
    def fit(
        cls,
        x: object,
        weights: object = None,
        *,
        columns: Sequence[str] | None = None,
        **fixed: object,
    ) -> Self:
        """The maximum-likelihood member of the family, with any parameters ``fixed`` by name.

        ``x`` is an array with a value on each step of its first axis, or a table or file of any
        size, whose ``columns`` (all, by default) name the coordinates. Weights count as repeated
        rows, and may be a column's name.

        >>> import credo
        >>> credo.MultivariateNormal.fit({"a": [1, 2, 6], "b": [0, 4, 2]}, unbiased=True)
        MultivariateNormal(mean=[3, 2], cov=[[7, 1], [1, 4]], names=['a', 'b'])
        """
        cls._require_parameters(fixed, *cls._fit_keywords)
        fixed = {name: value for name, value in fixed.items() if value is not None}
        data = cls._rows(x, weights, columns)
        with np.errstate(all="ignore"):
            fitted: Self = cls._fit(data, **fixed)
        return fitted._also_noted(data.note)

    @classmethod
    def _rows(cls, x: object, weights: object, columns: Sequence[str] | None) -> Vectors:
        return Vectors.read(x, weights, columns, cls._takes_gaps)

    @classmethod
    @abstractmethod
    def _fit(cls, data: Vectors, **fixed: Value) -> Any:
        """The estimate, which may be a limit in another family."""


class Continuous(Joint):
    """A family whose draws are a function of standard normal and gamma variables."""

    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        with np.errstate(all="ignore"):
            return self._build(Variates(rng), shape)

    @abstractmethod
    def _build(self, variates: Variates, shape: Shape) -> Value:
        """Draws, from standard variables."""

    @np.errstate(all="ignore")
    def _expect(self, f: Callable[[Any], Floats]) -> Floats:
        batch = self.batch_shape
        self._build(probe := Quantiles(np.zeros((1, 1)), batch), (1, *batch))
        return average(lambda z: f(self._build(Quantiles(z, batch), (len(z), *batch))), probe.used)


def is_key(keys: object) -> bool:
    """Whether one coordinate is meant, and not a list of them."""
    return isinstance(keys, str) or not hasattr(keys, "__iter__")


def as_keys(keys: Coordinates) -> list[int | str]:
    return [keys] if is_key(keys) else list(ordered("the coordinates", keys))  # type: ignore[list-item, arg-type]


def _briefest(matrix: PositiveDefinite) -> Floats:
    return matrix.values if matrix.form == "diagonal" and not matrix.batch else matrix.matrix


def _on_each(f: Callable[..., ArrayLike], parts: list[Floats]) -> Floats:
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
