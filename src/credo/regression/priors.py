"""The prior on each parameter: the user's, on it as printed, or else the default."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.flat import Flat
from credo.distributions.continuous.half_cauchy import HalfCauchy
from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.univariate import Univariate
from credo.errors import ParameterError, quoted, suggestion
from credo.inference.priors import Prior
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg.matrices import Entries, Matrix, from_parts
from credo.regression.model import Model
from credo.regression.penalised.shrinkage import SlopePrior
from credo.regression.random_effects.covariances import GroupCovariance
from credo.regression.random_effects.penalties import Penalty

WIDTH = 2.5


class PriorGroup(NamedTuple):
    """One distribution for some parameters. A default is on them as ``to_defaults`` gives them."""

    positions: Integers
    distribution: Univariate
    default: bool


def widened(prior: Univariate, factor: Floats | float) -> Univariate:
    """The prior with its scale multiplied by ``factor``, if it has one."""
    if np.all(factor == 1):
        return prior
    powers = {"sd": 1, "scale": 1, "log_sd": 1, "rate": -1}
    values = prior._arguments().items()
    return type(prior)(**{name: value * factor ** powers.get(name, 0) for name, value in values})


@dataclass(frozen=True, eq=False)
class Priors:
    """What the user has ``given``, by key. The defaults fill in the rest, if ``defaults``.

    ``widths`` has the factor by which each default that gave way to the data is wider, by name.
    A profile has some parameters ``held`` at printed values, by position, under the same priors.
    """

    model: Model
    given: Mapping[str, Prior]
    defaults: bool
    widths: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    held: Mapping[int, float] = field(default_factory=dict, kw_only=True)

    @cached_property
    def owners(self) -> dict[int, str]:
        """The key that covers each parameter that the user has spoken for."""
        if not self.given:
            return {}
        model = self.model
        closed = {*model.hidden, *model.latent}
        named = {model.names[j]: [j] for j in range(model.population_size) if j not in closed}
        keys = {each.key: each.slopes.tolist() for each in model.predictors}
        if model.design.names[:1] == ("Intercept",) and not model.family.cuts:
            keys["Intercept"] = model.main.coefficients[:, 0].tolist()
        if model.family.cuts:
            keys["cuts"] = model.cuts.tolist()
        keys |= named | {model.names[j]: [j] for j in range(model.size, len(model.names))}
        for key in self.given.keys() - keys.keys():
            raise ParameterError(
                f"There is no parameter {quoted([key])} to give a prior. {suggestion(key, keys)}"
            )
        keys = {key: own for key, own in keys.items() if key in self.given}
        return {
            j: key for key in keys if not isinstance(self.given[key], SlopePrior) for j in keys[key]
        }

    @cached_property
    def on_scales(self) -> dict[int, Prior]:
        """The user's priors on group sds and correlations, by position."""
        return {j: self.given[key] for j, key in self.owners.items() if j >= self.model.size}

    def as_printed(self, covariance: GroupCovariance) -> bool:
        """Whether these scales' priors are on them as printed: if one given would else be moved."""
        moved = np.count_nonzero(covariance.term.to_printed, axis=1) > 1
        changed = [*moved, *(moved[i] or moved[j] for i, j in covariance.pairs)]
        given = self.on_scales.keys() | self.held.keys()
        return any(c and j in given for j, c in enumerate(changed, covariance.start))

    def typical_sds(self, covariance: GroupCovariance | Penalty) -> Floats:
        """The scale of the default prior on each sd of some random effects, unwidened."""
        predictor = covariance.predictor
        if isinstance(covariance, Penalty):
            count, share = len(covariance.effects), 1.0
            if covariance.is_horseshoe:  # About ten slopes, or half, are not near 0.
                share = min(10 / max(count - 10, 1), 1) / math.sqrt(self.model.design.total_weight)
            elif not covariance.is_smooth:
                share = 2 / math.sqrt(count)
            return np.array([predictor.unit * share])
        return predictor.unit / predictor.spans(self.model.design.total_weight, covariance.term)

    def sd_defaults(self, covariance: GroupCovariance | Penalty) -> list[Univariate]:
        """The default prior on each sd of some random effects."""
        if isinstance(covariance, Penalty):
            typical = float(self.typical_sds(covariance)[0])
            if covariance.is_smooth:  # A curve of many turns needs a vast sd.
                return [LogNormal(math.log(typical), WIDTH)]
            if covariance.is_horseshoe:
                return [HalfCauchy(typical)]
        means = self.typical_sds(covariance) * self._factors[covariance.start :][: covariance.width]
        return [Exponential(rate=1 / mean) for mean in means.tolist()]

    @cached_property
    def _factors(self) -> Floats:
        if not self.widths:
            return np.ones(self.model.parameter_count)
        return np.array([self.widths.get(name, 1.0) for name in self.model.names])

    def widening(self, positions: Integers, factors: Floats) -> "Priors":
        """The same, with these defaults wider again by these factors."""
        names, wider = self.model.names, self._factors.copy()
        wider[positions] *= factors
        if len(cuts := np.intersect1d(self.model.cuts, positions)):  # They share one prior.
            wider[cuts] = wider[cuts].max()
        return replace(self, widths={names[j]: float(wider[j]) for j in np.flatnonzero(wider > 1)})

    @cached_property
    def fixed(self) -> dict[int, float]:
        """The printed value of each parameter that is fixed."""
        chosen = ((j, self.given[key]) for j, key in self.owners.items())
        return {j: prior for j, prior in chosen if isinstance(prior, float)} | dict(self.held)

    @cached_property
    def terms(self) -> list[PriorGroup]:
        covered: dict[str, list[int]] = {}
        for position, key in self.owners.items():
            if position < self.model.size and not isinstance(self.given[key], float | Flat):
                covered.setdefault(key, []).append(position)
        terms = [PriorGroup(np.array(covered[key]), self.given[key], False) for key in covered]
        return terms + [term for term in self.default_terms if term.positions[0] < self.model.size]

    @cached_property
    def own(self) -> dict[int, Univariate]:
        """The user's proper distributions, by position."""
        chosen = ((j, self.given[key]) for j, key in self.owners.items())
        return {j: prior for j, prior in chosen if not isinstance(prior, float | Flat)}

    def flattened(self) -> "Priors":
        """The same, with flat priors in the place of the user's ``own``."""
        keys = {self.owners[j] for j in self.own}
        return replace(self, given={**self.given, **dict.fromkeys(keys, Flat())})

    @cached_property
    def multimodal(self) -> list[PriorGroup]:
        """The user's priors that may give a posterior further modes."""
        own = (term for term in self.terms if not term.default)
        return [term for term in own if not term.distribution._log_concave]

    def log_concave(self) -> "Priors":
        """The same with defaults for the ``multimodal``, whose keys may cover other keys."""
        dropped = {j for term in self.multimodal for j in term.positions.tolist()}
        kept = {j: key for j, key in self.owners.items() if j not in dropped}
        given = {self.model.names[j]: self.given[key] for j, key in kept.items()}
        return Priors(self.model, given, defaults=True, widths=self.widths, held=self.held)

    @cached_property
    def default_terms(self) -> list[PriorGroup]:
        """The defaults in use, with those of the group sds, which ``terms`` leaves out."""
        if not self.defaults:
            return []
        model, factors = self.model, self._factors
        open_ = ~model.is_random[: model.population_size]
        open_[[j for j in (*self.owners, *model.hidden) if j < len(open_)]] = False
        means, sds = np.zeros((2, model.coefficient_count))
        for each in model.predictors:
            sds[each.coefficients] = WIDTH * each.unit / each.spans(model.design.total_weight)
            if each.design.intercept is not None:
                own = each.coefficients[:, each.design.intercept]
                means[own], sds[own] = each.centre, WIDTH * each.unit
        terms = []
        if len(positions := np.flatnonzero(open_[: len(sds)])):
            normal = Normal(means[positions], sds[positions] * factors[positions])
            terms.append(PriorGroup(positions, normal, True))
        for position, parameter in model.constant_parameters.items():
            if open_[position]:
                prior = widened(parameter.prior(model.unit_of(parameter)), factors[position])
                terms.append(PriorGroup(np.array([position]), prior, True))
        if len(cuts := model.cuts[open_[model.cuts]]):
            terms.append(PriorGroup(cuts, widened(model.family.cut_prior, factors[cuts[0]]), True))
        for covariance in model.covariances:
            for j, prior in enumerate(self.sd_defaults(covariance), covariance.start):
                if j not in self.owners:
                    terms.append(PriorGroup(np.array([j]), prior, True))
        return terms

    @cached_property
    def to_defaults(self) -> Matrix:
        """From centred parameters to the same, with intercepts and cuts at the columns' means."""
        model = self.model
        everything = np.arange(model.size)
        parts: list[Entries] = [(everything, everything, np.ones(1))]
        for each in model.predictors:
            if (intercept := each.design.intercept) is not None:
                means = each.design.mean.copy()
                if each is model.main:
                    parts.append((model.cuts[:, None], each.coefficients[0], -means))
                means[intercept] = 0.0
                parts.append((each.coefficients[:, [intercept]], each.coefficients, means))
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

    def bounds(self, position: int) -> tuple[float, float]:
        """The range of a printed parameter, under its prior."""
        model, (low, high) = self.model, (-math.inf, math.inf)
        if parameter := model.constant_parameters.get(position):
            low, high = parameter.bounds
        elif position >= model.size:
            low, high = (0.0, math.inf) if position in model.sds else (-1.0, 1.0)
            timeline = (
                model.serial and position == model.serial.start + 1 and model.serial.term.timeline
            )
            low = 0.0 if timeline and not timeline.regular else low  # Part of a step has no sign.
        if isinstance(prior := self.given.get(self.owners.get(position, "")), Univariate):
            low, high = max(low, prior.support[0]), min(high, prior.support[1])
        return low, high

    def judged(self, centred: Floats) -> Floats:
        """The printed parameters, with those that are fixed made 0 for checks to pass over."""
        values = self.model.printed(centred)
        values[[*self.model.hidden, *self.fixed]] = 0.0
        return values

    @property
    def all_proper(self) -> bool:
        return self.defaults and all(map(self.is_proper, self.owners))

    def is_proper(self, position: int) -> bool:
        """Whether something other than the data holds this parameter."""
        key = self.owners.get(position)
        return self.defaults if key is None else not isinstance(self.given[key], Flat)
