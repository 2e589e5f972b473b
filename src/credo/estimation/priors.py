"""The prior on each parameter: the user's, or else a default that follows the data."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.flat import Flat
from credo.distributions.continuous.normal import Normal
from credo.distributions.core.univariate import Univariate
from credo.errors import FitError, ParameterError, quoted, suggestion
from credo.estimation.independent_rows import IndependentRows
from credo.inference.priors import Prior

WIDTH = 2.5


class NamedPriors(NamedTuple):
    """A distribution or a fixed value for each name that has one. Some are ``defaults``."""

    by_name: Mapping[str, Prior]
    defaults: tuple[str, ...] = ()
    widened: tuple[str, ...] = ()


def complete(rows: IndependentRows, given: Mapping[str, Prior], method: str) -> NamedPriors:
    """Give each free parameter its own prior, or its vector's, or the default."""
    names = rows.layout.names
    vectors = {name: name.partition("[")[0] for name in names}
    keys = list(dict.fromkeys([*vectors.values(), *names]))
    for key in given.keys() - {*keys}:
        raise ParameterError(
            f"There is no parameter {quoted([key])} to give a prior. {suggestion(key, keys)}"
        )
    if method == "mle":
        return NamedPriors(rows.fixed)
    chosen = {name: given.get(name, given.get(vectors[name])) for name in names} | rows.fixed
    defaults = tuple(name for name, prior in chosen.items() if prior is None)
    chosen |= {name: rows.default_prior(name) for name in defaults}
    flat = {name for name, prior in chosen.items() if isinstance(prior, Flat)}
    if method == "posterior" and (cause := rows.improper(flat)):
        raise FitError(
            f"With a flat prior on {quoted(sorted(flat))} there is no posterior, as {cause}. Give "
            "a proper prior, or leave the default."
        )
    return NamedPriors(chosen, defaults)


def own_priors(rows: IndependentRows, priors: NamedPriors) -> dict[int, Univariate]:
    """The proper priors that the user gave, by position."""
    return {
        position: prior
        for position, name in enumerate(rows.layout.names)
        if name not in priors.defaults and isinstance(prior := priors.by_name.get(name), Univariate)
    }


def require_fit(fitted: object, name: str) -> None:
    """Refuse a default prior that is centred on the fit, where there is none."""
    if isinstance(fitted, FitError):
        raise FitError(
            f"{fitted} The default prior on {quoted([name])} takes its units from that "
            "maximum, so another way out is to give a prior of your own."
        )


def location_prior(centre: float, spread: float, weight: float) -> Normal:
    """The default for a location, where ``spread`` is an sd with the divisor ``weight``."""
    return Normal(centre, WIDTH * _unbiased(spread, weight))


def scale_prior(spread: float, weight: float) -> Exponential:
    return Exponential(rate=1 / _unbiased(spread, weight))


def _unbiased(spread: float, weight: float) -> float:
    return spread * math.sqrt(weight / max(weight - 1, weight / 2))
