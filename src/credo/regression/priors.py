"""The prior on each parameter: the user's, on it as printed, or else the default."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from credo.distributions.continuous.flat import Flat
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.base import Distribution
from credo.errors import ParameterError, quoted, suggestion
from credo.families.measured import Measured
from credo.families.ordinal import Ordinal
from credo.formula.design import GroupTerm
from credo.inference.priors import Prior
from credo.numerics.arrays import Floats, Integers
from credo.regression.covariances import Covariance
from credo.regression.matrices import Entries, Matrix, from_parts
from credo.regression.model import Model

WIDTH = 2.5

_LOG_CONCAVE = ("Normal", "HalfNormal", "Logistic", "Uniform", "Exponential")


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
        has_intercept = model.design.names[:1] == ("Intercept",)
        keys = {"coef": model.coefficients[:, has_intercept:].ravel().tolist()}
        if has_intercept and not model.likelihood.cuts:
            keys["Intercept"] = model.coefficients[:, 0].tolist()
        if model.likelihood.cuts:
            keys["cuts"] = model.cuts.tolist()
        keys |= named | {model.names[j]: [j] for j in range(model.size, len(model.names))}
        for key in self.given.keys() - keys.keys():
            raise ParameterError(
                f"There is no parameter {quoted([key])} to give a prior. {suggestion(key, keys)}"
            )
        return {j: key for key in keys if key in self.given for j in keys[key]}

    @cached_property
    def on_scales(self) -> dict[int, Prior]:
        """The user's priors on group sds and correlations, by position."""
        return {j: self.given[key] for j, key in self.owners.items() if j >= self.model.size}

    def as_printed(self, covariance: Covariance) -> bool:
        """Whether these scales' priors are on them as printed: if one given would else be moved."""
        moved = np.count_nonzero(covariance.term.to_printed, axis=1) > 1
        changed = [*moved, *(moved[i] or moved[j] for i, j in covariance.pairs)]
        return any(c and j in self.on_scales for j, c in enumerate(changed, covariance.start))

    def typical_sds(self, term: GroupTerm) -> Floats:
        """The mean of the default Exponential prior on each sd of a group term."""
        return self.model.unit / spans(self.model, term.sd, term.gap)

    @cached_property
    def fixed(self) -> dict[int, float]:
        """The printed value of each parameter that is fixed."""
        chosen = ((j, self.given[key]) for j, key in self.owners.items())
        return {j: prior for j, prior in chosen if isinstance(prior, float)}

    @cached_property
    def terms(self) -> list[Term]:
        covered: dict[str, list[int]] = {}
        for position, key in self.owners.items():
            if position < self.model.size and not isinstance(self.given[key], float | Flat):
                covered.setdefault(key, []).append(position)
        terms = [Term(np.array(covered[key]), self.given[key], False) for key in covered]
        return terms + self._default_terms() if self.defaults else terms

    @cached_property
    def humped(self) -> list[Term]:
        """The user's priors that may give a posterior further modes."""
        own = (term for term in self.terms if not term.default)
        return [term for term in own if type(term.distribution).__name__ not in _LOG_CONCAVE]

    def without_humps(self) -> "Priors":
        """The same with defaults in the place of ``humped``, whose keys may cover other keys."""
        dropped = {j for term in self.humped for j in term.positions.tolist()}
        kept = {j: key for j, key in self.owners.items() if j not in dropped}
        given = {self.model.names[j]: self.given[key] for j, key in kept.items()}
        return Priors(self.model, given, defaults=True)

    def _default_terms(self) -> list[Term]:
        model, design = self.model, self.model.design
        open_ = np.ones(len(model.names), dtype=bool)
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
        return {j: ends for j, ends in ranges.items() if j < self.model.size}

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
        from credo.distributions.continuous.exponential import Exponential

        return Exponential(rate=1 / unit)
    if name == "df":
        from credo.distributions.continuous.gamma import Gamma

        return Gamma(2.0, rate=0.1)
    from credo.distributions.continuous.log_normal import LogNormal

    return LogNormal(1.0, 2.0)
