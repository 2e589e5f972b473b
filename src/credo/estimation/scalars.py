"""The model of one column from a family of numbers."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.core.domains import REAL
from credo.distributions.fitting.observations import Observations
from credo.errors import FitError, ParameterError
from credo.estimation.condense import condense
from credo.estimation.information import SPREADS, Spread
from credo.estimation.layout import Layout
from credo.estimation.model import Model, Parameter
from credo.estimation.priors import WIDTH, location_prior, scale_prior
from credo.estimation.scalar_likelihoods import Divergence, Tallied, summed
from credo.numerics.arrays import Floats
from credo.statistics.moments import Tally

_SCALES = frozenset({"sd", "log_sd", "scale"})
_FEW_ROWS = 100
_FINE_BINS = 1 / 32
_MOST_CONDENSING_ERROR = 0.01


class ScalarModel(Model):
    """A family's parameters but any trials, which go by another name if that is ``mentioned``.

    ``rough`` allows the coarser summary of the rows that suffices for random draws.
    """

    def __init__(
        self,
        family: Any,
        data: Observations,
        known: Mapping[str, Any],
        mentioned: Mapping[str, object],
        rough: bool = False,
    ) -> None:
        self.family, self.data, self._rough = family, data, rough
        self._domains = {**family.parameters, **family._fit_keywords}
        names, self._known = self._names({**mentioned, **known}), self._checked(known)
        self.fixed = {name: value for name, value in self._known.items() if name in names}
        self.layout = Layout(family, names, {"n": self._known["n"]} if "n" in known else {})
        self.fitted = self._fit(self._known)
        self.weight, self.note = data.moments.weight, data.note
        self._located = any(self._domains[name] is REAL for name in names)
        self.location_and_scale = self._located and names[-1] in _SCALES
        self._has_scale = self._located or family.__name__.startswith("Half")

    def _names(self, mentioned: Mapping[str, object]) -> tuple[str, ...]:
        others = [name for name, domain in self.family._fit_keywords.items() if domain]
        self.family._require_parameters(mentioned, *others)
        names = [name for name in self.family.parameters if name != "n"]
        for other in mentioned.keys() & others:  # Each is another name for the last parameter.
            if names[-1] in mentioned:
                raise ParameterError(f"Give {names[-1]} or {other}, as each settles the other.")
            names[-1] = other
        return tuple(names)

    def _checked(self, known: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self.family._checked(dict(known)))

    def _fit(self, known: Mapping[str, Any]) -> Any:
        try:
            return self.family._fit_observations(self.data, **known)
        except FitError as error:
            return error

    def given(self, more: Mapping[str, Any]) -> Model:
        return type(self)(self.family, self.data, {**self._known, **more}, {})

    def closed_form(self) -> tuple[Spread, float] | None:
        names, best = self.layout.names, self.best()
        if names[-1] not in self.family.parameters:
            return None
        if not self.fixed:
            return self._closed_form(best)
        if len(names) == len(self.fixed) or self.family.__name__ not in SPREADS:
            return None
        spread = SPREADS[self.family.__name__](best).beside(free=int(names[0] in self.fixed))
        return spread and (spread, self.loglik(best))

    def _closed_form(self, best: Any) -> tuple[Spread, float] | None:
        """With nothing fixed, and each parameter by its usual name."""
        if (name := self.family.__name__) not in SPREADS:
            return None
        if not (spread := SPREADS[name](best)).sds[0]:  # It lies on a bound.
            return None
        # The fit's own means of the sufficient statistics are the rows', and so is its mean log
        # density. A count's density also has a part with no parameter, which needs the rows.
        return spread, self.loglik(best) if best.discrete else -self.weight * best.entropy()

    @cached_property
    def _scale(self) -> float:
        """For a family that has a scale: the fitted one, or else a guess."""
        if not isinstance(self.fitted, FitError):
            return float([*self.fitted._arguments().values()][-1])
        size = self.data.moments.sd or abs(self.data.moments.mean)
        return float(size if size and self.family.observable is REAL else 1.0)

    def _guesses(self) -> dict[str, float]:
        """Values for parameters whose fit is missing or on a bound. The rest get 1."""
        mean = self.data.moments.mean
        return {"mean": mean, "loc": mean, "sd": self._scale, "scale": self._scale}

    @cached_property
    def _typical(self) -> dict[str, float]:
        guesses = self._guesses()
        values = zip(self.layout.names, self.layout.values(self.fitted).tolist(), strict=True)
        return {
            name: value
            if self._domains[name].low < value < self._domains[name].high
            else guesses.get(name, 1.0)
            for name, value in values
        }

    @cached_property
    def parameters(self) -> list[Parameter]:  # type: ignore[override]
        # A log-normal's location can be moved in its sufficient statistic, but not in its rows.
        shifts = self.family.observable is REAL or self._reference is not None
        return [
            Parameter(name, REAL, value, self._scale, value * shifts)
            if (domain := self._domains[name]) is REAL
            else Parameter(name, domain, value, value if domain.high == math.inf else 1.0)
            for name, value in self._typical.items()
        ]

    @property
    def _origin(self) -> float:
        return sum(parameter.origin for parameter in self.parameters)

    @cached_property
    def _reference(self) -> Any:
        """The fit with nothing fixed, where that is a sufficient statistic."""
        if self.family.__name__ not in SPREADS:
            return None
        fitted = self._fit({}) if self.fixed else self.fitted
        return None if isinstance(fitted, FitError) else fitted

    @cached_property
    def _condensed(self) -> Tally | None:
        """Values that stand in for many rows of a smooth family with no sufficient statistic."""
        exact = self.family.discrete or self.family.__name__ in SPREADS
        if exact or self.weight <= _FEW_ROWS or isinstance(self.fitted, FitError):
            return None
        # The error in a posterior mean, in sds, grows as √rows times the width's fourth power.
        return self._condense(max(0.5 * self.weight**-0.125, 0.01) if self._rough else _FINE_BINS)

    def _condense(self, width: float) -> Tally | None:
        return condense(self.data, self._origin, self._scale, width)

    @cached_property
    def _tally(self) -> Tally:
        values, weights = self._condensed or self.data.tally
        return Tally(values if self._condensed else values - self._origin, weights)

    @cached_property
    def _likelihood(self) -> Divergence | Tallied:
        if self._reference is None:
            return Tallied(self.layout, *self._tally)
        offsets = self.layout.values(self._reference) - [each.origin for each in self.parameters]
        return Divergence(self.layout, self.layout.member(offsets.tolist()), self.weight)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self._likelihood.cost

    def log_likelihood(self, offsets: Floats) -> Floats:
        return self._likelihood(offsets)

    def refined(self, offsets: Floats) -> Model | None:
        if self._condensed is None:
            return None
        # The bins suit the fit, and only differences from the log likelihood there matter.
        centre = [[each.typical - each.origin] for each in self.parameters]
        offsets = np.hstack([centre, offsets])
        members = map(self.layout.member, offsets.T.tolist())
        exact = np.array([summed(member, self.data, self._origin) for member in members])
        if np.ptp(exact - self._likelihood(offsets)) < _MOST_CONDENSING_ERROR:
            return None
        model = type(self)(self.family, self.data, self._known, dict.fromkeys(self.layout.names))
        model._condensed = None
        return model

    def loglik(self, member: Any) -> float:
        return summed(member, self.data)

    def default_prior(self, name: str) -> Any:
        self.require_fit(name)
        if not self._has_scale:
            return LogNormal(math.log(self._typical[name]), WIDTH)
        # As in regression, the data's own mean and sd, which cover every mode that there may be.
        plain, moments = self.family.observable is REAL, self.data.moments
        spread = max(self._scale, moments.sd) if plain else self._scale
        if self._domains[name] is not REAL:
            return scale_prior(spread, self.weight)
        return location_prior(moments.mean if plain else self._typical[name], spread, self.weight)

    def unbounded_mass(self, flat: set[str]) -> str:
        widens = self._has_scale and self.layout.names[-1] in flat & _SCALES
        return self._too_few(len(flat)) if widens else ""

    def _too_few(self, count: int) -> str:
        """The likelihood falls as width^-rows, and ``count`` flat priors grow as width^count."""
        rows = f"{count} row{'s' * (count > 1)}"
        return f"that takes more than {rows}" if self.weight <= count else ""
