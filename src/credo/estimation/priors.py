"""The prior on each parameter: the user's, or else the model's default."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.flat import Flat
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.family import Family
from credo.distributions.derived.mixture import Mixture
from credo.distributions.derived.truncated import Truncated
from credo.errors import FitError, ParameterError, quoted, suggestion
from credo.estimation.model import Model
from credo.numerics.arrays import Integers

WIDTH = 2.5
_MOST_WIDTH_RATIO = 4.0


class Priors(NamedTuple):
    """A distribution or a fixed value for each name that has one. Some are ``defaults``."""

    by_name: Mapping[str, Any]
    defaults: tuple[str, ...] = ()


def complete(model: Model, given: Mapping[str, Any], method: str) -> Priors:
    """Give each free parameter its own prior, or its vector's, or the default."""
    names = model.layout.names
    vectors = {name: name.partition("[")[0] for name in names}
    keys = list(dict.fromkeys([*vectors.values(), *names]))
    for key in given.keys() - {*keys}:
        raise ParameterError(
            f"There is no parameter {quoted([key])} to give a prior. {suggestion(key, keys)}"
        )
    if method == "mle":
        return Priors(model.fixed)
    chosen = {name: given.get(name, given.get(vectors[name])) for name in names} | {**model.fixed}
    defaults = tuple(name for name, prior in chosen.items() if prior is None)
    chosen |= {name: model.default_prior(name) for name in defaults}
    flat = {name for name, prior in chosen.items() if isinstance(prior, Flat)}
    if method == "posterior" and (cause := model.unbounded_mass(flat)):
        raise FitError(
            f"With a flat prior on {quoted(sorted(flat))} there is no posterior, as {cause}. Give "
            "a proper prior, or leave the default."
        )
    return Priors(chosen, defaults)


def location_prior(centre: float, spread: float, weight: float) -> Normal:
    """The default for a location, where ``spread`` is an sd with the divisor ``weight``."""
    return Normal(centre, WIDTH * _unbiased(spread, weight))


def scale_prior(spread: float, weight: float) -> Exponential:
    return Exponential(rate=1 / _unbiased(spread, weight))


def _unbiased(spread: float, weight: float) -> float:
    return spread * math.sqrt(weight / max(weight - 1, weight / 2))


def humps(prior: Any) -> list[Any]:
    """The distributions that a prior is a mixture of, or else the prior alone."""
    if isinstance(prior, Truncated) and isinstance(prior.base, Mixture):
        prior = prior.base
    if isinstance(prior, Mixture):
        return [hump for part in prior.components for hump in humps(part)]
    return [prior]


def layers(prior: Any) -> list[tuple[float, Any]]:
    """A mixture of narrow and wide parts as those parts, with their shares. Any other stays whole.

    A slab under a spike need have no peak of its own, and chains about the spike would miss it.
    """
    if len(parts := humps(prior)) > 1:
        widths = [high - low for low, high in (part.interval(0.5) for part in parts)]
        if max(widths) > _MOST_WIDTH_RATIO * min(widths):
            return _parts(prior)
    return [(1.0, prior)]


def _parts(prior: Any) -> list[tuple[float, Any]]:
    if isinstance(prior, Mixture):
        each = zip(prior.weights.tolist(), prior.components, strict=True)
        return [(weight * share, hump) for weight, part in each for share, hump in _parts(part)]
    if isinstance(prior, Truncated) and isinstance(prior.base, Mixture):
        ends = prior.support
        return [
            (share * inside / prior.base.probability(*ends), Truncated(part, *ends))
            for share, part in _parts(prior.base)
            if (inside := part.probability(*ends)) > 0
        ]
    return [(1.0, prior)]


def jumps(prior: Any) -> list[float]:
    """Where a prior's density may jump."""
    return [float(end) for hump in humps(prior) for end in hump.support]


def stacked(priors: Mapping[int, Any]) -> list[tuple[Integers, Any]]:
    """Priors of one family as a batch, so that a long vector costs one call."""
    groups: dict[object, list[int]] = {}
    for position, prior in priors.items():
        key = type(prior) if isinstance(prior, Family) else id(prior)
        groups.setdefault(key, []).append(position)
    terms = []
    for positions in groups.values():
        prior = priors[positions[0]]
        if len(positions) > 1 and isinstance(prior, Family):
            each = [priors[position]._arguments() for position in positions]
            prior = type(prior)(**{name: [one[name] for one in each] for name in each[0]})
        terms.append((np.array(positions), prior))
    return terms
