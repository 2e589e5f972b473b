"""What estimation needs to know of a family and its data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from credo.distributions.continuous.gamma import Gamma
from credo.distributions.core.domains import Interval
from credo.errors import FitError, quoted
from credo.estimation.information import Spread
from credo.estimation.layout import Layout
from credo.numerics.arrays import Floats

LEVELS_OFF = "the likelihood levels off towards infinity"


class Parameter(NamedTuple):
    """One number to estimate. ``typical`` is a finite guess, and ``unit`` a large change in it.

    The likelihood takes its offset from ``origin``, which keeps the digits of data far from 0.
    ``allowed`` is any range, within the ``domain``, that the data confine it to.
    """

    name: str
    domain: Interval
    typical: float
    unit: float
    origin: float = 0.0
    allowed: tuple[float, float] = (-math.inf, math.inf)


class Model(ABC):
    """A likelihood. ``fixed`` holds the values of those ``parameters`` that are known.

    ``fitted`` is the family's own fit, or the error that says why there is none. ``cost`` is the
    rough seconds for the likelihood at one point.
    """

    layout: Layout
    parameters: Sequence[Parameter]
    fixed: Mapping[str, float]
    fitted: Any
    weight: float
    note: str
    cost: float
    has_slopes = False
    location_and_scale = False

    @abstractmethod
    def log_likelihood(self, offsets: Floats) -> Floats:
        """At each column of ``offsets``, (parameters, S).

        It may lack its constant, unless the maximum can be a limit in another family.
        """

    def slopes(self, offsets: Floats) -> Floats:
        """The gradient of ``log_likelihood``, for a model that ``has_slopes``."""
        raise NotImplementedError

    @abstractmethod
    def loglik(self, member: Any) -> float:
        """The log likelihood of one distribution, on all the rows and with all its constants."""

    @abstractmethod
    def default_prior(self, name: str) -> Any:
        """A weak prior that follows the data's units."""

    @abstractmethod
    def given(self, more: Mapping[str, Any]) -> "Model":
        """The model with ``more`` parameters fixed."""

    def best(self) -> Any:
        """The maximum-likelihood distribution, or None if it must be searched for."""
        if isinstance(self.fitted, FitError):
            raise self.fitted
        return self.fitted

    def closed_form(self) -> tuple[Spread, float] | None:
        """The spread and the log likelihood at ``best``, if formulas give them."""
        return None

    def require_fit(self, name: str) -> None:
        """Refuse a default prior that is centred on the fit, where there is none."""
        if isinstance(self.fitted, FitError):
            raise FitError(
                f"{self.fitted} The default prior on {quoted([name])} takes its units from that "
                "maximum, so another way out is to give a prior of your own."
            )

    def unbounded_mass(self, flat: set[str]) -> str:
        """Why the posterior's total is infinite when these priors are flat, if it surely is."""
        return ""

    def other_starts(self) -> list[dict[str, float]]:
        """Values from which a search may reach another mode."""
        return []

    def rival(self, name: str, value: float) -> dict[str, float] | None:
        """The best values with one parameter at ``value``, if a profile may have other branches.

        It is a ``FitError`` if the likelihood there grows without end.
        """
        return None

    def refined(self, offsets: Floats) -> "Model | None":
        """An exact model, if this one is an approximation and fails at these points."""
        return None

    def p_value(self, fall: float, count: int) -> float:
        """The chance that fixing ``count`` true values costs this much log likelihood."""
        return chi_squared_tail(fall, count)

    def fall(self, prob: float) -> float:
        """How far the profile log likelihood falls at the ends of an interval."""
        return chi_squared_fall(prob)


def chi_squared_tail(fall: float, count: int) -> float:
    """Wilks's p-value: twice the fall is χ², so the fall itself is a gamma."""
    return float(Gamma(count / 2, rate=1.0).sf(fall)) if count else float(fall <= 0)


def chi_squared_fall(prob: float) -> float:
    return float(Gamma(0.5, rate=1.0).quantile(prob))


def typical_concentrations(counts: Floats) -> Floats:
    """Shapes in proportion to ``counts`` with a geometric mean of e, finite whatever the data."""
    logs = np.log(counts + 0.5)
    return np.asarray(np.exp(logs - logs.mean() + 1))
