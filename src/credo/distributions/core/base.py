"""What every distribution is: checked parameters, shapes, a density and draws."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NoReturn, Self, TypeAlias

import numpy as np

from credo.archive.saveable import Saveable
from credo.display.summary import Summary, TextTable, harmless
from credo.distributions.core.domains import Domain
from credo.errors import FitError, ParameterError, suggestion
from credo.numerics.arrays import Seed, frozen, generator, in_base, whole_number
from credo.numerics.primitives import Value
from credo.numerics.threads import parallel_map, ranges

Shape: TypeAlias = tuple[int, ...]
Sampler: TypeAlias = Callable[["np.random.Generator", Shape], Value]

ParameterKind: TypeAlias = Literal["numbers", "shares", "concentrations", "mean and covariance"]
"""What a family's parameters are, where ``credo.estimate`` can give their uncertainty."""

_NUMBERS_A_PIECE = 65_536


class derived:
    """An attribute that is worked out on first use, without floating-point warnings."""

    def __init__(self, compute: Callable[[Any], object]) -> None:
        self._compute, self.__doc__ = np.errstate(all="ignore")(compute), compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        value = self._finish(instance, self._compute(instance))
        value = frozen(value) if isinstance(value, np.ndarray) and value.ndim else plain(value)
        return instance.__dict__.setdefault(self._name, value)

    def _finish(self, instance: "Distribution", value: Value) -> Value:
        return value


class moment(derived):
    """A derived attribute with one event's worth of numbers for each member of the batch."""

    def _finish(self, instance: "Distribution", value: Value) -> Value:
        shape = instance.batch_shape + instance.event_shape
        return np.broadcast_to(value, shape) if shape and np.shape(value) != shape else value


def plain(value: Value) -> Value:
    """A Python float in place of NumPy's one number. Anything else passes through."""
    if type(value) is float:
        return value
    is_number = isinstance(value, np.floating) or (isinstance(value, np.ndarray) and not value.ndim)
    return float(value) if is_number else value


def one_of(owner: str, **choices: object) -> str:
    """The name of the only argument given, among some that say the same thing."""
    given = [name for name, value in choices.items() if value is not None]
    if len(given) != 1:
        names = " or ".join(f"{name}=" for name in choices)
        raise ParameterError(f"{owner} needs either {names}{', not both' if given else ''}.")
    return given[0]


class Distribution(Saveable):
    """A probability distribution, or a batch of them where parameters are arrays.

    ``parameters`` maps each parameter's name, which is also its keyword, to its domain. Arrays of
    values have the axes of draws first, then ``batch_shape``, then ``event_shape``. ``note`` is
    what a reader should know about how a fit ended, and is printed with it.
    """

    parameters: ClassVar[Mapping[str, Domain]] = {}
    _parameter_kind: ClassVar[ParameterKind | None] = None
    batch_shape: Shape = ()
    event_shape: Shape = ()
    note = ""

    def __init__(self, *values: object) -> None:
        """Check and keep the values of ``parameters``, in their order."""
        shapes = {}
        for (name, domain), value in zip(self.parameters.items(), values, strict=False):
            self.__dict__[name] = checked = domain.check(type(self).__name__, name, value)
            if isinstance(checked, np.ndarray):
                shapes[name] = checked.shape[: checked.ndim - domain.rank]
        if shapes:
            self._set_batch(shapes)

    def _set(self, **state: object) -> None:
        """Keep more state. Only constructors call this."""
        self.__dict__.update(state)

    def _set_batch(self, shapes: Mapping[str, Shape]) -> None:
        try:
            self._set(batch_shape=np.broadcast_shapes(*shapes.values()))
        except ValueError:
            listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
            raise ParameterError(
                f"The shapes of {type(self).__name__}'s parameters do not broadcast: {listed}."
            ) from None

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError(f"A distribution does not change. Make a new {type(self).__name__}.")

    __delattr__ = __setattr__

    @abstractmethod
    def logpdf(self, x: Value) -> Value:
        """The log of the density, or of the mass. It is -inf outside the support."""

    def pdf(self, x: Value) -> Value:
        """The density, or the mass. It is 0 outside the support."""
        with np.errstate(over="ignore"):
            return plain(np.exp(self.logpdf(x)))

    def sample(self, size: int | Shape | None = None, rng: Seed = None) -> Value:
        """Random draws, of shape ``size + batch_shape + event_shape``."""
        shape, source = self._draw_shape(size), generator(rng)
        count, each = math.prod(shape), max(_NUMBERS_A_PIECE // math.prod(self.event_shape), 1)
        if self.batch_shape or count < 2 * each:
            drawn = np.asarray(self._draw(source, shape))
            return drawn if drawn.ndim else drawn.item()
        # Each piece has a stream of its own, so the draws do not depend on the number of threads.
        sampler, key = self._bulk_sampler(), source.integers(2**63, size=2).tolist()
        draws = np.empty((count, *self.event_shape), np.asarray(sampler(source, (1,))).dtype)

        def fill(piece: tuple[int, int]) -> None:
            stream = np.random.Generator(np.random.SFC64([*key, piece[0]]))
            draws[slice(*piece)] = sampler(stream, (piece[1] - piece[0],))

        parallel_map(fill, ranges(count, each))
        return draws.reshape(shape + self.event_shape)

    def _bulk_sampler(self) -> Sampler:
        """What makes many draws from one distribution, after any setting up that repays itself."""
        return self._draw

    def _draw_shape(self, size: int | Shape | None) -> Shape:
        sizes = () if size is None else size if isinstance(size, tuple | list) else (size,)
        return (*(whole_number("size", count, least=0) for count in sizes), *self.batch_shape)

    @abstractmethod
    def _draw(self, rng: "np.random.Generator", shape: Shape) -> Value:
        """Draws of shape ``shape + event_shape``, where ``shape`` ends with the batch's."""

    def _arguments(self) -> dict[str, Value]:
        """Keywords with which the constructor makes this distribution again."""
        return {name: getattr(self, name) for name in self.parameters}

    def _noted(self, note: str) -> Self:
        """The same distribution, with a note that is printed."""
        return self._restore(self._fields() | {"note": note})

    def _also_noted(self, note: str) -> Self:
        return self._noted(f"{self.note} {note}".lstrip()) if note else self

    def _fields(self) -> dict[str, Any]:
        return self._arguments() | ({"note": self.note} if self.note else {})

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        restored = cls(**{name: value for name, value in fields.items() if name != "note"})
        restored._set(note=str(fields.get("note", "")))
        return restored

    @classmethod
    def _require_parameters(cls, names: Mapping[str, object], *others: str) -> None:
        """Refuse keywords that name neither a parameter nor one of the ``others``."""
        for name in names.keys() - {*cls.parameters, *others}:
            hint = suggestion(name, [*cls.parameters, *others])
            raise ParameterError(f'{cls.__name__} has no parameter "{name}". {hint}')

    @classmethod
    def _no_maximum(cls, cause: str, way_out: str = "Fix a parameter, or add rows.") -> FitError:
        return FitError(f"The {cls.__name__} likelihood has no maximum, as {cause}. {way_out}")

    def __reduce__(self) -> tuple[object, ...]:
        return self._restore, (self._fields(),)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Distribution) or type(other) is not type(self):
            return NotImplemented
        mine, theirs = self._arguments(), other._arguments()
        return mine.keys() == theirs.keys() and all(
            np.array_equal(value, theirs[name]) for name, value in mine.items()
        )

    def __hash__(self) -> int:
        numbers = (value for value in self._arguments().values() if type(value) is float)
        return hash((type(self), self.batch_shape, *numbers))

    def _call(self) -> str:
        """The constructor's call, in brief."""
        listed = ", ".join(f"{name}={_shown(value)}" for name, value in self._arguments().items())
        return f"{type(self).__name__}({listed})"

    def summary(self) -> Summary:
        """The parameters."""
        rows = [(name, _shown(value)) for name, value in self._arguments().items()]
        return Summary(
            type(self).__name__, [TextTable((), rows, labels=2) if rows else "", self.note]
        )

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def __repr__(self) -> str:
        return harmless(f"{self._call()}  # {self.note}" if self.note else self._call())


class Proper(Distribution):
    """A distribution with a total of 1. A moment that diverges is infinite, or NaN if undefined."""

    discrete = False
    mean: Value
    var: Value
    sd: Value
    cov: Value
    mode: Value

    def logpmf(self, x: Value) -> Value:
        """The log of the probability of x, for a discrete distribution."""
        if not self.discrete:
            raise ParameterError(f"{type(self).__name__} is continuous. Use logpdf or pdf.")
        return self.logpdf(x)

    def pmf(self, x: Value) -> Value:
        """The probability of x, for a discrete distribution."""
        return plain(np.exp(self.logpmf(x)))

    @np.errstate(all="ignore")
    def entropy(self, base: float = math.e) -> Value:
        """-E[log density], in nats or, with ``base=2``, in bits."""
        return plain(in_base(self._entropy(), base) + np.zeros(self.batch_shape))

    @abstractmethod
    def _entropy(self) -> Value: ...


def _shown(value: object) -> str:
    """An argument in brief: six figures, and an array's shape once it is long."""
    if isinstance(value, np.ndarray):
        if value.size > 12:
            return f"<array of shape {value.shape}>"
        # What factorising a matrix leaves just short of 1 is 1.
        return _shown(
            (np.where(abs(value - 1) < 1e-12, 1.0, value) if value.ndim > 1 else value).tolist()
        )
    if isinstance(value, list | tuple):
        shown = [*map(_shown, value[:12]), *["..."] * (len(value) > 12)]
        return f"[{', '.join(shown)}]"
    if isinstance(value, float):
        if 1e5 <= abs(value) < 1e15:
            return f"{value:.0f}"
        # Six figures of 1 - p, so that a probability near 1 does not print as 1.
        nines = -math.floor(math.log10(1 - value)) if 0.99999 < value < 1 else 0
        return f"{value:.{min(6 + nines, 16)}g}"
    if isinstance(value, Distribution):
        return value._call()
    return str(getattr(value, "__name__", repr(value)))
