"""The prior on each parameter: the user's, on it as printed, or else the default."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credo.distributions.base import Distribution
from credo.distributions.flat import Flat
from credo.distributions.normal import Normal
from credo.errors import ParameterError, quoted, suggestion
from credo.likelihoods.measured import Measured
from credo.likelihoods.ordinal import Ordinal
from credo.numerics.arrays import Floats, Integers
from credo.regression.matrices import Entries, Matrix, from_parts
from credo.regression.model import Model

Prior: TypeAlias = Any
"""A continuous scalar distribution, or a number that fixes the parameter."""

WIDTH = 2.5


class Term(NamedTuple):
    """One distribution for some parameters. A default is on them as ``to_defaults`` gives them."""

    positions: Integers
    distribution: Any
    default: bool


@dataclass(frozen=True, eq=False)
class Priors:
    """What the user has ``given``, by key. The defaults fill in the rest, if ``defaults``."""

    model: Model
    given: Mapping[str, Prior]
    defaults: bool

    @cached_property
    def owners(self) -> dict[int, str]:
        """The key that covers each parameter that the user has spoken for."""
        if not self.given:
            return {}
        model = self.model
        count = model.coefficients.size + len(model.shared)
        named = {model.names[j]: [j] for j in range(count) if j not in model.hidden}
        has_intercept = model.design.names[0] == "Intercept"
        keys = {"coef": model.coefficients[:, has_intercept:].ravel().tolist()}
        if has_intercept and not model.likelihood.cuts:
            keys["Intercept"] = model.coefficients[:, 0].tolist()
        if model.likelihood.cuts:
            keys["cuts"] = model.cuts.tolist()
        keys |= named
        for key in self.given.keys() - keys.keys():
            raise ParameterError(
                f"There is no parameter {quoted([key])} to give a prior. {suggestion(key, keys)}"
            )
        return {j: key for key in keys if key in self.given for j in keys[key]}

    @cached_property
    def fixed(self) -> dict[int, float]:
        """The printed value of each parameter that is fixed."""
        chosen = ((j, self.given[key]) for j, key in self.owners.items())
        return {j: prior for j, prior in chosen if isinstance(prior, float)}

    @cached_property
    def terms(self) -> list[Term]:
        covered: dict[str, list[int]] = {}
        for position, key in self.owners.items():
            if not isinstance(self.given[key], float | Flat):
                covered.setdefault(key, []).append(position)
        terms = [Term(np.array(covered[key]), self.given[key], False) for key in covered]
        return terms + self._default_terms() if self.defaults else terms

    def _default_terms(self) -> list[Term]:
        model, design = self.model, self.model.design
        open_ = np.ones(model.size, dtype=bool)
        open_[[*self.owners, *model.hidden]] = False
        means = np.zeros(len(design.names))
        sds = WIDTH * model.unit / spans(model, design.sd, design.gap, design.mean)
        if design.intercept is not None:
            means[design.intercept], sds[design.intercept] = model.centre, WIDTH * model.unit
        terms = []
        if len(positions := model.coefficients[open_[model.coefficients]]):
            columns = positions % len(design.names)
            terms.append(Term(positions, Normal(means[columns], sds[columns]), True))
        for position, name in zip(model.shared, model.likelihood.positives, strict=False):
            if open_[position]:
                terms.append(Term(np.array([position]), _default_positive(name, model.unit), True))
        if isinstance(model.likelihood, Ordinal) and len(cuts := model.cuts[open_[model.cuts]]):
            # Dirichlet(1) shares are flat, which leaves the Jacobian: F's density at each cut.
            terms.append(Term(cuts, model.likelihood.errors, True))
        return terms

    @cached_property
    def to_defaults(self) -> Matrix:
        """From centred parameters to the same, with intercepts and cuts at the columns' means."""
        model, design = self.model, self.model.design
        everything = np.arange(model.size)
        parts: list[Entries] = [(everything, everything, np.ones(1))]
        if design.intercept is not None:
            means = design.mean.copy()
            parts.append((model.cuts[:, None], model.coefficients[0], -means))
            means[design.intercept] = 0.0
            parts.append((model.coefficients[:, [design.intercept]], model.coefficients, means))
        return from_parts(parts, model.size)

    @cached_property
    def ranges(self) -> dict[int, tuple[float, float]]:
        """The lowest and highest printed value of each parameter that the user has restricted."""
        ranges = {j: (value, value) for j, value in self.fixed.items()}
        for position, key in self.owners.items():
            if position not in ranges:
                low, high = map(float, self.given[key].support)
                if low > -math.inf or high < math.inf:
                    ranges[position] = low, high
        return ranges

    def is_proper(self, position: int) -> bool:
        """Whether something other than the data holds this parameter."""
        key = self.owners.get(position)
        return self.defaults if key is None else not isinstance(self.given[key], Flat)


def spans(model: Model, sd: Floats, gap: Floats, mean: Floats | float = 1.0) -> Floats:
    """The sx of each column: a typical change in it."""
    weight = model.design.total_weight
    sd = sd * math.sqrt(weight / (weight - 1)) if weight >= 2 else sd
    if not isinstance(model.likelihood, Measured):
        sd = np.where(gap > 0, gap, sd)
    return np.where(sd > 0, sd, np.where(mean != 0, np.abs(mean), 1.0))


def _default_positive(name: str, unit: float) -> Distribution:
    if name == "sigma":
        from credo.distributions.exponential import Exponential

        return Exponential(rate=1 / unit)
    if name == "df":
        from credo.distributions.gamma import Gamma

        return Gamma(2.0, rate=0.1)
    from credo.distributions.log_normal import LogNormal

    return LogNormal(1.0, 2.0)


def checked_priors(priors: object, method: str) -> dict[str, Prior]:
    """The ``priors`` argument, with each value a float or one continuous distribution."""
    if priors is None:
        return {}
    if not isinstance(priors, Mapping):
        raise ParameterError(
            "priors must map names to distributions or numbers, such as "
            f"{{'coef': credo.Normal(0, 1)}}, not {priors!r}."
        )
    checked: dict[str, Prior] = {}
    for key, prior in priors.items():
        if isinstance(prior, Real) and not math.isnan(prior):
            checked[key] = float(prior)
        elif not (isinstance(prior, Distribution) and hasattr(prior, "derivatives")) or (
            prior.batch_shape or prior.event_shape
        ):
            raise ParameterError(
                f"The prior for {quoted([key])} must be a number or one continuous distribution, "
                f"such as credo.Normal(0, 1), not {prior!r}."
            )
        elif method == "mle" and not isinstance(prior, Flat):
            raise ParameterError(
                f"Maximum likelihood uses no prior, but {quoted([key])} has {prior!r}. Use the "
                'method "map", or give a number to fix the parameter.'
            )
        else:
            checked[key] = prior
    return checked
