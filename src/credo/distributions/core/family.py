"""Named families of one number, which can be fitted to data or chosen from an interval."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.data.frames import require_aligned
from credo.distributions.core.base import Sampler, moment
from credo.distributions.core.domains import NON_NEGATIVE, POSITIVE, REAL, Domain, Interval
from credo.distributions.core.scalar import Derivatives, require_order
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError
from credo.numerics.arrays import tails
from credo.numerics.autodiff.graph import derivative, symbol
from credo.numerics.autodiff.program import Program
from credo.numerics.elementwise import evaluate
from credo.numerics.primitives import Symbolic, Value
from credo.statistics.dataset import Observations, require_weight


class Formulas(NamedTuple):
    """A family's jitable functions, each of which takes the parameters after its first argument.

    The last two then take a view of the tail (see ``numerics.special.tails``).
    """

    log_density: Callable[..., Value]
    tail: Callable[..., Value] | None = None
    quantile: Callable[..., Value] | None = None


class Parametric(Univariate):
    """A distribution with named parameters. ``observable`` is the data that ``fit`` accepts.

    A parameter, or x, may be a symbol of ``numerics.autodiff``. It is then not checked, and
    ``logpdf`` gives the traced log density, as ``logcdf`` and ``logsf`` do for closed forms.
    """

    observable: ClassVar[Domain]
    # Further keywords of ``fit``: another name for a parameter has a domain, and an option none.
    _fit_keywords: ClassVar[Mapping[str, Domain | None]] = {}

    _formulas: ClassVar[Formulas]
    _shape_parameters: ClassVar[tuple[str, ...]] = ()  # Those that ``between`` may be given.
    _parameter_kind = "numbers"

    _exponential_family: ClassVar[bool] = False
    """Whether the free fit's ``_kl``, and a density's ``_entropy``, give the whole likelihood."""
    _ends_are_parameters: ClassVar[bool] = False
    """Whether the support moves with the parameters, so that the likelihood peaks at a jump."""
    _cornered: ClassVar[bool] = False
    """Whether the density has a corner at its mode."""
    _location_may_split: ClassVar[bool] = False
    """Whether the tails are so heavy that the likelihood can have a mode at each cluster."""

    @cached_property
    def _terms(self) -> tuple[Value, ...]:
        """The parameters, as the formulas take them."""
        return tuple(self._arguments().values())

    def _logpdf(self, x: Value) -> Value:
        return evaluate(self._formulas.log_density, x, *self._terms)

    def _tail(self, x: Value, wanted: float) -> Value:
        assert self._formulas.tail is not None
        return evaluate(self._formulas.tail, x, *self._terms, wanted)

    def _inverse(self, level: Value, given: Value) -> Value:
        assert self._formulas.quantile is not None
        return evaluate(self._formulas.quantile, level, *self._terms, given)

    def _traced(self, x: Value) -> Value:
        """The log density within the support, in terms that can be differentiated."""
        return self._formulas.log_density(x, *self._terms)

    def _traced_tail(self, x: Value, side: float) -> Value:
        """The same for the log of the lower tail, if ``side`` is 1, or of the upper, if -1."""
        raise TypeError(f"The tails of {type(self).__name__} cannot be traced.")

    def _traces(self, x: object) -> bool:
        return any(isinstance(each, Symbolic) for each in (x, *self._terms))

    def cdf(self, x: Value) -> Value:
        return np.exp(self.logcdf(x)) if self._traces(x) else super().cdf(x)

    def sf(self, x: Value) -> Value:
        return np.exp(self.logsf(x)) if self._traces(x) else super().sf(x)

    def logpdf(self, x: Value) -> Value:
        return self._traced(x) if self._traces(x) else super().logpdf(x)

    def logcdf(self, x: Value) -> Value:
        return self._traced_tail(x, 1.0) if self._traces(x) else super().logcdf(x)

    def logsf(self, x: Value) -> Value:
        return self._traced_tail(x, -1.0) if self._traces(x) else super().logsf(x)

    def _derivatives(self, x: Value) -> Derivatives:
        """By automatic differentiation. Common priors have their own, which speed a whole fit."""
        if self.discrete:
            return super()._derivatives(x)
        first, second = _derivative_program(type(self)).run(x, *self._arguments().values())
        return first, second

    def fisher_information(self) -> Value:
        """The covariance of one value's score, as a matrix over the parameters but any trials.

        >>> import credo
        >>> credo.Normal(0, 2).fisher_information().round(9) + 0
        array([[0.25, 0.  ],
               [0.  , 0.5 ]])
        """
        if self._ends_are_parameters:
            raise ParameterError("The support moves with the parameters, so this is undefined.")
        x, symbols = symbol("x"), {name: symbol(name) for name in self._arguments()}
        density = type(self)(**symbols)._traced(x)
        scores = [derivative(density, each) for name, each in symbols.items() if name != "n"]

        def mean(product: Value) -> Value:
            program = Program([[x, *symbols.values()]], [[product]])
            return self.expect(lambda at: program(at, *self._arguments().values()) + 0 * at)

        entries = np.array([[mean(first * second) for first in scores] for second in scores])
        return np.moveaxis(entries, (0, 1), (-2, -1))

    def _bulk_sampler(self) -> Sampler:
        return self._draw if self._formulas.quantile is None else self._draw_by_inversion

    def record(self) -> dict[str, object]:
        """The family, its parameters and its main moments as plain data."""
        named = {"family": type(self).__name__, "parameters": self._arguments(), "note": self.note}
        return named | {"mean": self.mean, "sd": self.sd, "median": self.median}

    @classmethod
    def fit(
        cls,
        x: object,
        weights: object = None,
        *,
        column: str | None = None,
        **fixed: ArrayLike | None,
    ) -> Self:
        """The maximum-likelihood member of the family, with any parameters ``fixed`` by name.

        ``x`` is an array, or a table or file of any size with the name of its ``column``, where
        ``weights`` may be a name too. Weights count as repeated rows.

        >>> import credo
        >>> credo.Gamma.fit([0.002, 0.03, 0.11, 0.4, 0.9, 2.7])
        Gamma(shape=0.404852, rate=0.586459)
        >>> credo.Normal.fit({"x": [1, 3], "rows": [3, 1]}, "rows", column="x", mean=1)
        Normal(mean=1, sd=1)
        """
        require_aligned({"x": x, **fixed})
        checked = cls._checked(fixed)
        return cls._fit_observations(Observations.read(x, weights, column), **checked)

    @classmethod
    def _checked(cls, fixed: Mapping[str, object]) -> dict[str, Value]:
        cls._require_parameters(fixed, *cls._fit_keywords)
        domains = {**cls.parameters, **cls._fit_keywords}
        checked: dict[str, Value] = {
            name: value for name, value in fixed.items() if value is not None
        }
        for name, value in checked.items():
            if domain := domains[name]:
                checked[name] = domain.check(cls.__name__, name, value)
                if np.ndim(value) and name != "n":
                    raise ParameterError(f"A fixed {name} must be one number, not an array.")
        return checked

    @classmethod
    @np.errstate(all="ignore")
    def _fit_observations(cls, data: Observations, **fixed: Value) -> Self:
        cls._require_observable(data, cls.observable)
        return cls._fit(data, **fixed)._also_noted(data.note)

    @classmethod
    def _require_observable(cls, data: Observations, domain: Domain) -> None:
        require_weight(data.moments.weight, cls.__name__)
        if not (isinstance(domain, Interval) and data.within(domain)):
            data.require(domain, cls.__name__)

    @classmethod
    @abstractmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        """The estimate, from data that is known to be ``observable``."""

    @classmethod
    def _require_spread(cls, data: Observations, centre: float | None = None) -> None:
        """Refuse constant data, unless a fixed ``centre`` lies elsewhere."""
        low, high = data.moments.low, data.moments.high
        if low == high and centre in (None, low):
            raise cls._no_maximum(f"the data are constant: every value is {low:.15g}")

    @classmethod
    def between(cls, low: float, high: float, prob: float = 0.95, **fixed: float) -> Self:
        """The member with ``prob`` between ``low`` and ``high``, and the rest in equal tails.

        >>> import credo
        >>> round(credo.LogNormal.between(10, 1000, prob=0.9).median, 9)
        100.0
        """
        fixed = cls._checked(fixed)
        one_end = len(cls.parameters) == 1 and not cls.discrete
        ends = [
            (NON_NEGATIVE if one_end else cls.observable).check(
                f"{cls.__name__}.between", name, value
            )
            for name, value in (("low", low), ("high", high))
        ]
        if np.ndim(low) or np.ndim(high):
            raise ParameterError("low and high must each be one number.")
        require_order(*ends)
        for name in fixed.keys() - cls._shape_parameters:
            raise ParameterError(f"The two ends settle {cls.__name__}'s {name}. Leave it out.")
        if one_end and low != 0:
            raise ParameterError(
                f"{cls.__name__} has one parameter, so it cannot meet two ends. Give low=0 to put "
                f"prob below {high:g}, or choose a Gamma or a LogNormal."
            )
        return cls._between(ends[0], ends[1], tails(prob)[0], **fixed)

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        raise ParameterError(
            f"{cls.__name__} takes whole values, so its tails cannot be set exactly. "
            "Choose a Beta for a probability, or a Gamma for a rate."
        )


@cache
def _derivative_program(family: type[Parametric]) -> Program:
    x, parameters = symbol("x"), {name: symbol(name) for name in family.parameters}
    first = derivative(family(**parameters)._traced(x), x)
    return Program([[x, *parameters.values()]], [[first, derivative(first, x)]])


class ScaleFamily(Parametric):
    """A family with only a scale, whose density falls from 0."""

    observable = NON_NEGATIVE
    support = (0.0, math.inf)
    _scale_power: ClassVar[int] = 1  # The parameter is this power of the scale.

    @moment
    def mode(self) -> Value:
        return 0.0

    @classmethod
    def _of(cls, value: float) -> Self:
        return cls(**dict.fromkeys(cls.parameters, value))

    @classmethod
    def _fit(cls, data: Observations, **fixed: Value) -> Self:
        return cls(**fixed) if fixed else cls._of(cls._estimate_scale(data) ** cls._scale_power)

    @classmethod
    @abstractmethod
    def _estimate_scale(cls, data: Observations) -> float:
        """The scale with the highest likelihood."""

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        """The member with both tails' share above ``high``."""
        return cls._of((high / cls._of(1.0).quantile(2 * tail, upper=True)) ** cls._scale_power)


class SymmetricFamily(Parametric):
    """A family that is symmetric about its mode, ``loc``."""

    parameters: ClassVar = {"loc": REAL, "scale": POSITIVE}
    observable = REAL
    loc: Value
    scale: Value

    def __init__(self, loc: ArrayLike, scale: ArrayLike) -> None:
        super().__init__(loc, scale)

    @moment
    def mean(self) -> Value:
        return self.loc

    @moment
    def mode(self) -> Value:
        return self.loc

    @classmethod
    def _between(cls, low: float, high: float, tail: float, **fixed: float) -> Self:
        return cls(*centre_and_scale(cls(0, 1), low, high, tail))


def centre_and_scale(
    standard: Univariate, low: float, high: float, tail: float
) -> tuple[float, float]:
    """The shift and stretch that give a symmetric distribution this interval."""
    reach = standard.quantile(tail, upper=True)
    if reach == math.inf:
        raise ParameterError(f"The tails of {standard!r} are too heavy for so large a prob.")
    return 0.5 * low + 0.5 * high, (0.5 * high - 0.5 * low) / reach
