"""The model of one column from a family of numbers."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from credo.distributions.bernoulli import Bernoulli
from credo.distributions.beta import Beta
from credo.distributions.binomial import successes
from credo.distributions.domains import REAL
from credo.distributions.exponential import Exponential
from credo.distributions.gamma import Gamma
from credo.distributions.log_normal import LogNormal
from credo.distributions.normal import Normal
from credo.distributions.observations import Observations
from credo.distributions.statistics import Tally
from credo.errors import FitError, ParameterError
from credo.estimation.condense import condense
from credo.estimation.layout import Layout
from credo.estimation.model import LEVELS_OFF, Model, Parameter, typical_concentrations
from credo.estimation.priors import WIDTH
from credo.estimation.scalar_likelihoods import Divergence, Tallied, summed
from credo.numerics.arrays import Floats

_EXPONENTIAL = frozenset(
    {"Bernoulli", "Beta", "Exponential", "Gamma", "HalfNormal"}
    | {"InverseGamma", "LogNormal", "Normal", "Poisson"}
)
_ENDLESS = {"StudentT": ("df",), "NegativeBinomial": ("r",), "BetaBinomial": ("a", "b")}
_SCALES = frozenset({"sd", "log_sd", "scale"})
_FEW_ROWS = 100
_FINE_BINS = 1 / 32
_MOST_CONDENSING_ERROR = 0.01


def parameter_names(family: Any, mentioned: Mapping[str, object]) -> tuple[str, ...]:
    """The family's parameters. The last goes by its other name where the user has used that."""
    others = [name for name, domain in family._fit_keywords.items() if domain]
    family._require_parameters(mentioned, *others)
    names = [name for name in family.parameters if name != "n"]
    for other in others:
        # Only a mean can describe a negative binomial of infinite r.
        if other in mentioned or (other == "mean" and mentioned.get("r") == math.inf):
            if names[-1] in mentioned:
                raise ParameterError(f"Give {names[-1]} or {other}, as each settles the other.")
            names[-1] = other
    return tuple(names)


class ScalarModel(Model):
    """``rough`` allows the coarser summary of the rows that suffices for random draws."""

    def __init__(
        self,
        family: Any,
        data: Observations,
        known: Mapping[str, Any],
        names: tuple[str, ...],
        rough: bool = False,
    ) -> None:
        self.family, self.data, self._rough = family, data, rough
        limit = {"r": math.inf} if "r" in known and known["r"] == math.inf else {}
        self._known = family._checked({n: v for n, v in known.items() if n not in limit}) | limit
        if "n" in family.parameters and "n" not in self._known:
            raise ParameterError(f"{family.__name__} needs the number of trials. Give n=.")
        self.fixed = {name: value for name, value in self._known.items() if name != "n"}
        self.layout = Layout(family, names, {"n": self._known["n"]} if "n" in known else {})
        self.fitted = self._fit(self._known)
        self.weight, self.note = data.moments.weight, data.note

        self._domains = {**family.parameters, **family._fit_keywords}
        self._located = any(self._domains[name] is REAL for name in names)
        self.location_and_scale = self._located and names[-1] in _SCALES

    def _fit(self, known: Mapping[str, Any]) -> Any:
        try:
            return self.family._fit_observations(self.data, **known)
        except FitError as error:
            return error

    def given(self, more: Mapping[str, Any]) -> Model:
        known = {**self._known, **more}
        return type(self)(self.family, self.data, known, parameter_names(self.family, known))

    @cached_property
    def _trials(self) -> tuple[Floats, Floats, Any]:
        """Each distinct count with its weight, and its number of trials if the family has one."""
        if not self.layout.known:
            return *self.data.tally, None
        wins, trials, shares = successes(self.data, self._known["n"], self.family.__name__)
        if np.ndim(trials):
            pairs = Tally.of(wins + 1j * trials, shares)  # Complex numbers sort as pairs.
            wins, trials, shares = pairs.values.real.copy(), pairs.values.imag.copy(), pairs.weights
        return wins, shares * self.weight, trials

    @cached_property
    def _outcomes(self) -> Floats:
        """The total successes and failures."""
        wins, weights, trials = self._trials
        return np.array([weights @ wins, weights @ (trials - wins)])

    @cached_property
    def _scale(self) -> float:
        """The fitted scale of a family that has one, or else the data's own size."""
        if isinstance(self.fitted, FitError):
            return float(self.data.moments.sd or abs(self.data.moments.mean) or 1.0)
        return float([*self.fitted._arguments().values()][-1])

    @cached_property
    def _typical(self) -> dict[str, float]:
        names, mean = self.layout.names, self.data.moments.mean
        if self.family.__name__ == "BetaBinomial":
            return dict(zip(names, typical_concentrations(self._outcomes).tolist(), strict=True))
        guesses = {"df": 10.0, "r": 10.0, "p": 0.5, "mean": mean, "loc": mean}
        guesses |= {"sd": self._scale, "scale": self._scale} if self._located else {}
        if self.family.__name__ == "NegativeBinomial":
            guesses |= {"p": 10 / (10.5 + mean), "mean": mean + 0.5}
        typical = {name: guesses.get(name, 1.0) for name in names}
        if not isinstance(self.fitted, FitError):
            for name, value in zip(names, self.layout.values(self.fitted).tolist(), strict=True):
                if self._domains[name].low < value < self._domains[name].high:
                    typical[name] = value
        if "r" in typical and self.layout.values(self.fitted)[0] == math.inf and "p" in typical:
            typical["p"] = guesses["p"]
        return typical

    @cached_property
    def parameters(self) -> list[Parameter]:  # type: ignore[override]
        parameters = []
        for name, value in self._typical.items():
            domain = self._domains[name]
            if domain is not REAL:
                parameters.append(Parameter(name, domain, value, 1.0 if name == "p" else value))
            else:
                shifts = self.family.observable is REAL or self._reference is not None
                parameters.append(Parameter(name, domain, value, self._scale, value * shifts))
        return parameters

    @cached_property
    def _reference(self) -> Any:
        """The fit with nothing fixed, where that is a sufficient statistic."""
        if self.family.__name__ not in _EXPONENTIAL:
            return None
        fitted = self._fit({}) if self.fixed else self.fitted
        return None if isinstance(fitted, FitError) else fitted

    @property
    def _origin(self) -> float:
        return sum(parameter.origin for parameter in self.parameters)

    @property
    def _condensed(self) -> bool:
        smooth = not (self.family.discrete or self.family.__name__ in _EXPONENTIAL)
        return smooth and self.weight > _FEW_ROWS and not isinstance(self.fitted, FitError)

    @cached_property
    def _likelihood(self) -> Divergence | Tallied:
        layout = self.layout
        if self._reference is not None:
            offsets = layout.values(self._reference) - [each.origin for each in self.parameters]
            return Divergence(layout, layout.member(offsets.tolist()), self.weight)
        if self.family.__name__ == "Binomial":
            total = float(self._outcomes.sum())
            trial = Bernoulli(float(self._outcomes[0]) / total)
            return Divergence(Layout(Bernoulli, ("p",)), trial, total)
        if self._condensed:
            # The error in a posterior mean, in sds, grows as √rows times the width's fourth power.
            width = 0.5 * self.weight**-0.125 if self._rough else _FINE_BINS
            core = self._scale * math.sqrt(min(self._typical.get("df", 1.0), 1.0))
            tally = condense(self.data, self._origin, core, max(width, 0.01))
            # A second cluster, packed into a few wide bins, could hide a mode.
            far = tally.weights[abs(tally.values) > 3 * self._scale]
            if not (self._may_split and far.max(initial=0.0) > 0.1 * self.weight):
                return Tallied(layout, *tally)
        return self._every_row()

    def _every_row(self) -> Tallied:
        values, weights, trials = self._trials
        return Tallied(self.layout, values - self._origin, weights, trials)

    @property
    def cost(self) -> float:  # type: ignore[override]
        return self._likelihood.cost

    def log_likelihood(self, offsets: Floats) -> Floats:
        return self._likelihood(offsets)

    def refined(self, offsets: Floats) -> Model | None:
        if not self._condensed:
            return None
        members = map(self.layout.member, offsets.T.tolist())
        exact = np.array([summed(member, self.data, self._origin) for member in members])
        if np.ptp(exact - self._likelihood(offsets)) < _MOST_CONDENSING_ERROR:
            return None
        model = type(self)(self.family, self.data, self._known, self.layout.names)
        model._likelihood = self._every_row()
        return model

    def loglik(self, member: Any) -> float:
        if not self.layout.known:
            return summed(member, self.data)
        wins, weights, trials = self._trials
        return float(weights @ type(member)(**member._arguments() | {"n": trials}).logpdf(wins))

    def default_prior(self, name: str) -> Any:
        value, kind = self._typical[name], self.family.__name__
        if name in ("df", "r", "p"):
            return {"df": Gamma(2.0, rate=0.1), "r": LogNormal(1.0, 2.0), "p": Beta(1.0, 1.0)}[name]
        if self.family.discrete and name in ("rate", "mean"):
            return Exponential(rate=0.1 / (self.data.moments.mean + 1))
        if not self.family.discrete:
            self.require_fit(name)
        if self._located or kind.startswith("Half"):
            unit = self._spread() * math.sqrt(self.weight / max(self.weight - 1, self.weight / 2))
            located = self._domains[name] is REAL
            centre = self.data.moments.mean if name in ("mean", "loc") else value
            return Normal(centre, WIDTH * unit) if located else Exponential(rate=1 / unit)
        return LogNormal(math.log(value), WIDTH)

    def _spread(self) -> float:
        """The data's sd, as in regression, unless the scale is larger. It covers every mode."""
        if self.family.observable is REAL:
            return max(self._scale, self.data.moments.sd)
        return self._scale

    def unbounded_mass(self, flat: set[str]) -> str:
        if flat.issuperset(_ENDLESS.get(self.family.__name__, [""])):
            return LEVELS_OFF
        widening = self.location_and_scale or self.family.__name__.startswith("Half")
        if widening and self.layout.names[-1] in flat:
            return self._too_few(len(flat - {"df"}))
        return ""

    def _too_few(self, count: int) -> str:
        """The likelihood falls as width^-rows, and ``count`` flat priors grow as width^count."""
        return f"that takes more than {count} row{'s' * (count > 1)}" * (self.weight <= count)

    @property
    def _may_split(self) -> bool:
        """Only very heavy tails, or a scale that cannot grow, give the location several modes."""
        if self.family.__name__ != "StudentT" or "loc" in self.fixed:
            return False
        return self._typical["df"] <= 1.5 or self.layout.names[-1] in self.fixed

    def other_starts(self) -> list[dict[str, float]]:
        if not self._may_split:
            return []
        assert isinstance(self._likelihood, Tallied)
        tally = Tally(self._likelihood.values, self._likelihood.weights)
        places = np.unique(tally.quantiles(np.linspace(0.05, 0.95, 7))) + self._origin
        return [{"loc": place, "scale": 0.3 * self._scale} for place in places.tolist()]
