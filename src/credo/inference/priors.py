"""Priors as users give them, and as summaries show them."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, TypeAlias

from credo.display.summary import number
from credo.distributions.continuous.flat import Flat
from credo.distributions.core.base import Distribution
from credo.errors import ParameterError, quoted

Prior: TypeAlias = Any
"""A continuous scalar distribution, or a number that fixes the parameter."""


def checked_priors(priors: object, method: str, joint: tuple[type, ...] = ()) -> dict[str, Prior]:
    """The ``priors`` argument, with each value a float or one continuous distribution.

    A model may also take priors of some ``joint`` classes, which it checks itself.
    """
    if priors is None:
        return {}
    if not isinstance(priors, Mapping):
        raise ParameterError(
            "priors must map names to distributions or numbers, such as "
            f"{{'coef': credo.Normal(0, 1)}}, not {priors!r}."
        )
    checked: dict[str, Prior] = {}
    for key, prior in priors.items():
        if isinstance(prior, joint):
            checked[key] = prior
        elif isinstance(prior, Real) and not math.isnan(prior):
            checked[key] = float(prior)
        elif (
            not isinstance(prior, Distribution)
            or getattr(prior, "discrete", True)
            or (prior.batch_shape or prior.event_shape)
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


def brief(prior: Any) -> str:
    """A prior with its numbers to three figures, and a rate or scale named."""
    values = prior._arguments()
    if not values or not all(isinstance(value, float) for value in values.values()):
        return repr(prior)
    named = {"rate"} | ({"scale"} if "shape" in values else set())
    parts = (
        f"{name}=" * (name in named) + number(v).replace(",", "") for name, v in values.items()
    )
    return f"{type(prior).__name__}({', '.join(parts)})"
