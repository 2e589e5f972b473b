"""What a covariance function is, and the sums and products of them."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import accumulate, pairwise, product
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from credo.display.summary import harmless
from credo.distributions.core.domains import NON_NEGATIVE, POSITIVE_OR_INFINITE, REAL
from credo.errors import ArchiveError, LimitError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats
from credo.numerics.keywords import Strict
from credo.numerics.primitives import Value
from credo.processes import hyperparameters
from credo.processes.components import Component
from credo.processes.hyperparameters import Axis, Free, Rule, Setting, checked, listed, resolved
from credo.processes.inputs import read_inputs
from credo.processes.pairs import Pairs, Slopes
from credo.processes.tiles import between, within

MOST_TERMS = 64


class Scales(NamedTuple):
    """The data that settings are scaled to, with the inputs' names and the unit of an sd."""

    axes: Sequence[Axis]
    names: Sequence[str]
    unit: float
    pinned: bool = False
    """Whether another factor carries the amplitude, so that this one's cannot be learned."""
    stagger: float = 1.0


class Covariance(Strict, ABC):
    """A covariance function. ``+`` and ``*`` combine two, and a number stands for a constant."""

    @property
    @abstractmethod
    def terms(self) -> "list[Term]":
        """The functions that it is built from, from left to right."""

    @abstractmethod
    def _evaluate(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]:
        """Each member's covariances, with its row of ``settings`` in place of ``_settings``."""

    @abstractmethod
    def _components(self, t: Floats) -> list[Component]:
        """The function of one input as a sum, with its features at the times ``t``."""

    @abstractmethod
    def _scaled_to(self, scales: Scales) -> Self:
        """The same function with a number or a ``Free`` for every setting of every input."""

    @abstractmethod
    def _with_all(self, values: Iterator[float]) -> Self:
        """The same function with the next of ``values`` in place of each setting."""

    def _with(self, places: Sequence[int], values: Iterable[float]) -> Self:
        """The same function with these of its ``_settings`` replaced."""
        new = dict(zip(places, values, strict=True))
        return self._with_all(new.get(place, old) for place, old in enumerate(self._settings()))

    @abstractmethod
    def _record(self) -> dict[str, Any]:
        """Plain data, from which ``restore`` makes it again."""

    def _settings(self) -> list[Setting]:
        return [value for term in self.terms for own in term._values.values() for value in own]

    def __call__(self, x: Any, other: Any = None) -> Floats:
        """The matrix between the rows of ``x`` and of ``other``, or, with noise, within ``x``."""
        inputs, a = read_inputs(x)
        complete = self._complete(inputs.names)
        if other is None:
            lower = np.tril(within(complete, a))
            return np.asarray(lower + np.tril(lower, -1).T)
        return between(complete, a, inputs.read(other))

    def _complete(self, names: Sequence[str]) -> Self:
        """The function over these inputs, if it has nothing left to learn."""
        for term in self.terms:
            for name, values in term._values.items():
                if not all(isinstance(value, float) for value in values):
                    raise ParameterError(
                        f"{type(term).__name__}'s {name} is not known until a fit learns it. Give "
                        "it as a number, or call fit first."
                    )
        return self._scaled_to(Scales([Axis(np.zeros(1), 0)] * len(names), names, 1.0))

    def __add__(self, other: "Covariance | float") -> "Covariance":
        return Sum.of(self, other)

    def __radd__(self, other: float) -> "Covariance":
        return Sum.of(other, self)

    def __mul__(self, other: "Covariance | float") -> "Covariance":
        return Product.of(self, other)

    def __rmul__(self, other: float) -> "Covariance":
        return Product.of(other, self)


class Term(Covariance):
    """sd² times a function of two points. A subclass lists its settings and supplies ``_shape``.

    A setting is a number that fixes it, a distribution as its prior, or None to learn it. All but
    ``sd`` may be a list with one for each of the ``inputs``, which are names or positions.
    """

    per_input: ClassVar[Mapping[str, Rule]] = {}
    kinds: ClassVar[dict[str, type["Term"]]] = {}
    noise: ClassVar[bool] = False
    harmonics: int | None = None
    _values: dict[str, list[Setting]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Term.kinds[cls.__name__] = cls

    def __init__(self, *, sd: Any = None, inputs: Any = None, **settings: Any) -> None:
        owner = type(self).__name__
        for name in settings.keys() - self.per_input.keys():
            hint = suggestion(name, [*self.per_input, "sd", "inputs"])
            raise ParameterError(f'{owner} has no setting "{name}". {hint}')
        self._values = {"sd": [checked(owner, "sd", sd, NON_NEGATIVE)]}
        for name in self.per_input:
            domain = REAL if name == "centre" else POSITIVE_OR_INFINITE
            self._values[name] = [
                checked(owner, name, v, domain) for v in listed(settings.get(name))
            ]
        self._inputs = None if inputs is None else listed(inputs)

    @abstractmethod
    def _shape(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes | None]:
        """The function at an sd of 1. Its settings run by ``per_input``, and then by input."""

    def _component(self, t: Floats) -> Component:
        """The function of one input at an sd of 1, if it has a state-space form."""
        raise NotImplementedError

    def _components(self, t: Floats) -> list[Component]:
        shape = self._component(t)
        return [shape._replace(amplitude=self.sd * shape.amplitude)]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("_values", ()):
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}.")
        values = self._values[name]
        return values[0] if len(values) == 1 else tuple(values)

    @property
    def terms(self) -> "list[Term]":
        return [self]

    def _evaluate(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]:
        shape, shape_slopes = self._shape(pairs.of(self._inputs or []), settings[:, 1:])
        variance = np.square(settings[:, :1, None])
        value = variance * shape

        def slopes(out: Floats, factor: Value) -> None:
            np.multiply(value, 2 * factor, out=out[:, 0])
            if shape_slopes:
                shape_slopes(out[:, 1:], variance * factor)

        return value, slopes

    def _scaled_to(self, scales: Scales) -> Self:
        term = copy.copy(self)
        term._inputs = columns = self._columns(scales.names)
        # A line's steepness is all in its lengths, so an sd could add nothing to them.
        lined = hyperparameters.reach in self.per_input.values() and None in self._values["length"]
        sd = hyperparameters.amplitude(scales.unit, self.noise)
        if not self.noise:
            sd = replace(sd, typical=sd.typical * scales.stagger**0.5)
        pinned = (scales.pinned or lined) and self._values["sd"][0] is None
        term._values = {"sd": [scales.unit if pinned else resolved(self._values["sd"][0], sd)]}
        for name, rule in self.per_input.items():
            given = self._values[name]
            if len(given) not in (1, len(columns)):
                raise ParameterError(
                    f"{type(self).__name__} has {len(given)} values of {name} for {len(columns)} "
                    "inputs. Give one, or one for each."
                )
            defaults = (_staggered(rule(scales.axes[i]), scales.stagger) for i in columns)
            term._values[name] = list(map(resolved, given * len(columns), defaults))
        return term

    def _columns(self, names: Sequence[str]) -> list[int]:
        columns = []
        for key in range(len(names)) if self._inputs is None else self._inputs:
            if key not in names and key not in range(len(names)):
                raise ParameterError(f"There is no input {quoted([key])}. {suggestion(key, names)}")
            columns.append(names.index(key) if isinstance(key, str) else int(key))
        if not columns:
            raise ParameterError("inputs is empty. Name at least one, or leave it out for all.")
        return columns

    def _with_all(self, values: Iterator[float]) -> Self:
        term = copy.copy(self)
        term._values = {name: [next(values) for _ in own] for name, own in self._values.items()}
        return term

    def _record(self) -> dict[str, Any]:
        settings = self._values | {"sd": self._values["sd"][0]}
        inputs = {"inputs": self._inputs} if self.per_input and self._inputs is not None else {}
        harmonics = {"harmonics": self.harmonics} if self.harmonics else {}
        return {"kind": type(self).__name__, "settings": settings | inputs | harmonics}

    def __repr__(self) -> str:
        def shown(value: Setting) -> str:
            return f"{value:.4g}" if isinstance(value, float) else repr(value)

        given = [
            f"{name}={shown(own[0])}" if len(own) == 1 else f"{name}=[{', '.join(map(shown, own))}]"
            for name, own in [*list(self._values.items())[1:], ("sd", self._values["sd"])]
            if own != [None]
        ]
        if self.harmonics:
            given.append(f"harmonics={self.harmonics}")
        if self.per_input and self._inputs and self._inputs != list(range(len(self._inputs))):
            given.append(f"inputs={self._inputs}")
        return harmless(f"{type(self).__name__}({', '.join(given)})")


class Combination(Covariance):
    _combine: ClassVar[np.ufunc]

    def __init__(self, parts: Sequence[Covariance]) -> None:
        self.parts = tuple(parts)
        if len(self.terms) > MOST_TERMS:
            raise LimitError(f"A covariance may have at most {MOST_TERMS} terms. Use fewer.")

    @classmethod
    def of(cls, *operands: "Covariance | float") -> Covariance:
        parts: list[Covariance] = []
        for operand in operands:
            if isinstance(operand, Real):
                variance = NON_NEGATIVE.check("A covariance", "constant", operand)
                parts.append(Term.kinds["Constant"](sd=math.sqrt(variance)))
            elif isinstance(operand, Covariance):
                parts += operand.parts if isinstance(operand, cls) else [operand]
            else:
                raise ParameterError(f"A covariance cannot be combined with {str(operand)[:60]}.")
        return cls(parts)

    @property
    def terms(self) -> list[Term]:
        return [term for part in self.parts for term in part.terms]

    @cached_property
    def _spans(self) -> list[slice]:
        """Where each part's settings lie among all of them."""
        ends = accumulate((len(part._settings()) for part in self.parts), initial=0)
        return [slice(*span) for span in pairwise(ends)]

    def _evaluate(self, pairs: Pairs, settings: Floats) -> tuple[Value, Slopes]:
        spans = zip(self.parts, self._spans, strict=True)
        values, each = zip(*[p._evaluate(pairs, settings[:, s]) for p, s in spans], strict=True)

        def slopes(out: Floats, factor: Value) -> None:
            for place, span in enumerate(self._spans):
                each[place](
                    out[:, span], self._factor(factor, values[:place] + values[place + 1 :])
                )

        return reduce(self._combine, values), slopes

    @abstractmethod
    def _factor(self, factor: Value, others: Sequence[Value]) -> Value:
        """What multiplies one part's slopes, given the values of the ``others``."""

    def _with_all(self, values: Iterator[float]) -> Self:
        return type(self)([part._with_all(values) for part in self.parts])

    def _record(self) -> dict[str, Any]:
        return {"kind": type(self).__name__, "parts": [part._record() for part in self.parts]}


class Sum(Combination):
    """The covariance of independent functions added together."""

    _combine = np.add

    def _factor(self, factor: Value, others: Sequence[Value]) -> Value:
        return factor

    def _components(self, t: Floats) -> list[Component]:
        return [component for part in self.parts for component in part._components(t)]

    def _scaled_to(self, scales: Scales) -> Self:
        # Later parts start shorter and smaller, or alike parts would never come to differ.
        parts = []
        for part in self.parts:
            parts.append(part._scaled_to(scales))
            alone = isinstance(part, Term) and hyperparameters.length in part.per_input.values()
            scales = scales._replace(pinned=False, stagger=scales.stagger / (10 if alone else 1))
        return type(self)(parts)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))


class Product(Combination):
    """The covariance of independent functions multiplied together."""

    _combine = np.multiply

    def _factor(self, factor: Value, others: Sequence[Value]) -> Value:
        return reduce(np.multiply, others, factor)

    def _components(self, t: Floats) -> list[Component]:
        choices = product(*(part._components(t) for part in self.parts))
        return [reduce(Component.times, factors) for factors in choices]

    def _scaled_to(self, scales: Scales) -> Self:
        """One factor carries the units and the amplitude: the first with every sd left to learn."""
        open_ = [all(not isinstance(term.sd, float) for term in part.terms) for part in self.parts]
        carrier = open_.index(True) if any(open_) else None
        scales = scales._replace(stagger=1.0)
        unitless = scales._replace(unit=1.0, pinned=carrier is not None)
        return type(self)(
            [p._scaled_to(scales if i == carrier else unitless) for i, p in enumerate(self.parts)]
        )

    def __repr__(self) -> str:
        return " * ".join(f"({p!r})" if isinstance(p, Sum) else repr(p) for p in self.parts)


def restore(record: Mapping[str, Any]) -> Covariance:
    """The covariance that ``_record`` described. Its kind is looked up among those defined."""
    kind = record["kind"]
    if "parts" in record:
        return {"Sum": Sum, "Product": Product}[kind]([restore(part) for part in record["parts"]])
    if kind not in Term.kinds:
        raise ArchiveError(f"it uses the covariance {quoted([kind])}. Define that class first.")
    return Term.kinds[kind](**record["settings"])


def _staggered(default: Free | float, stagger: float) -> Free | float:
    if isinstance(default, Free) and default.role == "length":
        return replace(default, typical=default.typical * stagger)
    return default
