"""The likelihood of rows that are independent draws from one distribution."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from credo.distributions.core.base import Distribution
from credo.distributions.core.domains import Interval
from credo.distributions.core.univariate import Univariate
from credo.errors import FitError
from credo.estimation.layout import Layout
from credo.estimation.traced import TracedLikelihood
from credo.inference.parameters import ParameterBlock
from credo.numerics.arrays import Floats
from credo.numerics.optimize.objective import Expansion

LEVELS_OFF = "the likelihood levels off towards infinity"
_SAMPLED_ROWS = 2000
_TINY, _HUGE = 1e-300, 1e300

Start = Mapping[str, float]
Member = TypeVar("Member", bound=Distribution)


@dataclass(frozen=True, eq=False, kw_only=True)
class IndependentRows:
    """A likelihood over the values of some ``blocks``, each of one parameter.

    Its functions take columns of *offsets*: the parameters less their origins, which keeps the
    digits of data far from 0.
    """

    layout: Layout
    blocks: Sequence[ParameterBlock]
    typical: Floats
    """A finite guess at each parameter."""
    weight: float
    note: str
    best: Distribution | FitError | None
    """The family's own fit, the error that says why it has none, or None if it must be sought."""
    log_likelihood: Callable[[Floats], Floats]
    """It may lack its constant, unless the maximum can be a limit in another family."""
    cost: float
    loglik: Callable[[Any], float]
    """That of one distribution, on all the rows and with all its constants."""
    default_prior: Callable[[str], Univariate]
    given: Callable[[Mapping[str, object]], "IndependentRows"]
    """The same rows, with more parameters fixed."""
    score: Callable[[Floats], Floats] | None = None
    """The gradient of ``log_likelihood``, where parameters are too many for differences."""
    traced: TracedLikelihood | None = None
    """The same with exact derivatives, which then take the place of differences."""
    improper: Callable[[set[str]], str] = lambda flat: ""
    """Why the posterior's total is infinite when these priors are flat, if it surely is."""
    starts: Sequence[Start] = ()
    """Values from which a search may reach another mode."""
    fallback: Start | None = None
    """A start that is possible whatever is fixed, for when the first is not."""
    analytic: bool = False
    """Whether it is smooth everywhere, and costs nothing for each row."""
    advice: str = ""
    """What else to try if a search finds no maximum."""
    branches: bool = False
    """Whether a profile may have branches that only the family's own fit would find."""
    refined: Callable[[Floats], "IndependentRows | None"] = lambda offsets: None
    """The exact likelihood, if this one is an approximation and fails at these points."""

    @cached_property
    def fixed(self) -> dict[str, float]:
        return {block.name: block.prior for block in self.blocks if block.prior is not None}

    @cached_property
    def origins(self) -> Floats:
        return np.array([[block.origin] for block in self.blocks])

    @cached_property
    def _scaling(self) -> Floats:
        ends = np.array([[each.unit, each.low, each.high] for each in self.blocks]).T[..., None]
        ends[1:] = (ends[1:] - self.origins + [[[_TINY]], [[0.0]]]).clip(-_HUGE, _HUGE)
        return ends

    @cached_property
    def sample(self) -> "IndependentRows | None":
        """Some of many traced rows, on which a search can go most of its way."""
        if self.traced is None or len(self.traced.rows) < 4 * _SAMPLED_ROWS:
            return None
        return replace(self, traced=self.traced.thinned(_SAMPLED_ROWS))

    def _offsets(self, values: Floats) -> Floats:
        """The family accepts these, wherever the values are."""
        units, least, most = self._scaling
        return np.asarray(np.fmin(np.fmax(values * units, least), most))

    def values(self, values: Floats) -> Floats:
        return self.log_likelihood(self._offsets(values))

    def gradient(self, values: Floats) -> tuple[Floats, Floats]:
        offsets = self._offsets(values)
        if self.traced:
            value, score = self.traced.gradient(offsets)
            return value, score * (self._scaling[0] / self.traced.unit)
        assert self.score is not None
        return self.log_likelihood(offsets), self.score(offsets) * self._scaling[0]

    def expand(self, values: Floats) -> Expansion:
        assert self.traced is not None
        value, score, curvature = self.traced.expand(self._offsets(values[:, None])[:, 0])
        units = self._scaling[0, :, 0] / self.traced.unit
        return Expansion(value, score * units, curvature.stretched(units))

    def fitted(self) -> Distribution | None:
        """``best``, with an error raised."""
        if isinstance(self.best, FitError):
            raise self.best
        return self.best


def block_in(
    domain: Interval, name: str, fixed: Start, unit: float, origin: float = 0.0
) -> ParameterBlock:
    """One parameter that ranges over a ``domain``, unless it is among the ``fixed``."""
    ends = zip((domain.low, domain.high), domain.closed, strict=True)
    excluded = tuple(end for end, closed in ends if not closed)
    unit = unit if domain.high == math.inf else 1.0
    return ParameterBlock(
        name, (), domain.low, domain.high, fixed.get(name), origin, unit, excluded
    )


def attempt(fit: Callable[..., Member], *arguments: object, **known: object) -> Member | FitError:
    """A family's ``fit``, or the error that says why there is none."""
    try:
        return fit(*arguments, **known)
    except FitError as error:
        return error


def typical_concentrations(counts: Floats) -> Floats:
    """Shapes in proportion to ``counts`` with a geometric mean of e, finite whatever the data."""
    logs = np.log(counts + 0.5)
    return np.asarray(np.exp(logs - logs.mean() + 1))
