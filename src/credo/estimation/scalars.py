"""The likelihood and the default priors of one column, from any family of numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.exponential import Exponential
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.log_normal import LogNormal
from credo.distributions.core.domains import POSITIVE, REAL, Interval
from credo.distributions.core.family import Parametric, ScaleFamily
from credo.distributions.core.univariate import Univariate
from credo.distributions.counts.bernoulli import Bernoulli
from credo.distributions.counts.binomial import successes
from credo.errors import FitError, ParameterError
from credo.estimation.independent_rows import (
    LEVELS_OFF,
    IndependentRows,
    Start,
    attempt,
    block_in,
    typical_concentrations,
)
from credo.estimation.layout import Layout
from credo.estimation.priors import WIDTH, location_prior, require_fit, scale_prior
from credo.estimation.summaries import Divergence, Tallied, Width, summed
from credo.estimation.traced import TracedLikelihood
from credo.inference.parameters import ParameterBlock
from credo.numerics.arrays import Floats
from credo.numerics.autodiff.graph import symbol
from credo.numerics.primitives import Value
from credo.statistics.condense import condense
from credo.statistics.dataset import Observations
from credo.statistics.moments import Tally

_SCALES = frozenset({"sd", "log_sd", "scale"})
_UNITLESS_PRIORS = {"df": Gamma(2.0, rate=0.1), "r": LogNormal(1.0, 2.0), "p": Beta(1.0, 1.0)}
_FEW_ROWS, _VERY_FEW_ROWS = 100, 30
_FINE_BINS = 1 / 32
_MOST_CONDENSING_ERROR = 0.01


def scalar_rows(
    family: type[Parametric],
    data: Observations,
    known: Mapping[str, object],
    mentioned: Mapping[str, object],
    rough: bool = False,
) -> IndependentRows:
    """A family's parameters but any trials, which go by another name if that is ``mentioned``.

    ``rough`` allows the coarser summary of the rows that suffices for random draws.
    """
    # At infinite r, which only a mean can describe, a negative binomial is the Poisson.
    endless = isinstance(r := known.get("r"), float) and r == math.inf
    names = _names(family, {**mentioned, **known, **({"mean": None} if endless else {})})
    if "n" in family.parameters and "n" not in known:
        raise ParameterError(f"{family.__name__} needs the number of trials. Give n=.")
    limit = {"r": math.inf} if endless else {}
    known = family._checked({**known, **dict.fromkeys(limit)}) | limit
    layout = Layout(family, names, {"n": known["n"]} if "n" in known else {})
    fitted, weight = attempt(family._fit_observations, data, **known), data.moments.weight
    # The error in a posterior mean, in sds, grows as √rows times the bins' width to the fourth.
    bins = max(0.5 * weight**-0.125, 0.01) if rough else _FINE_BINS
    return _Column(family, layout, data, known, fitted, bins if weight > _FEW_ROWS else None).rows()


def _names(family: type[Parametric], mentioned: Mapping[str, object]) -> tuple[str, ...]:
    others = [name for name, domain in family._fit_keywords.items() if domain]
    family._require_parameters(mentioned, *others)
    names = [name for name in family.parameters if name != "n"]
    for other in mentioned.keys() & others:  # Each is another name for the last parameter.
        if names[-1] in mentioned:
            raise ParameterError(f"Give {names[-1]} or {other}, as each settles the other.")
        names[-1] = other
    return tuple(names)


@dataclass(frozen=True, eq=False)
class _Column:
    """A column with its family's ``fitted`` member, or error. ``bins`` may condense its rows."""

    family: type[Parametric]
    layout: Layout
    data: Observations
    known: Mapping[str, Value]
    fitted: Parametric | FitError
    bins: float | None

    def rows(self) -> IndependentRows:
        family, weight = self.family, self.data.moments.weight
        traced = self._traced()
        return IndependentRows(
            layout=self.layout,
            blocks=self._blocks,
            typical=np.array([*self._typical.values()]),
            weight=weight,
            note=self.data.note,
            best=self.fitted,
            log_likelihood=traced.values if traced else self._summary,
            traced=traced,
            cost=self._summary.cost,
            loglik=self._loglik,
            default_prior=self._default_prior,
            given=lambda more: scalar_rows(family, self.data, {**self.known, **more}, {}),
            improper=self._improper,
            starts=self._starts(),
            branches=family._location_may_split
            and "df" in self._domains
            and weight <= _VERY_FEW_ROWS,
            refined=self._refined,
            analytic=isinstance(self._summary, Divergence),
        )

    @cached_property
    def _domains(self) -> dict[str, Interval]:
        domains = {**self.family.parameters, **self.family._fit_keywords}
        return {name: cast(Interval, domains[name]) for name in self.layout.names}

    @property
    def _has_scale(self) -> bool:
        is_scale = issubclass(self.family, ScaleFamily) and self.family._scale_power == 1
        return is_scale or REAL in self._domains.values()

    @cached_property
    def _scale(self) -> float:
        """For a family that has a scale: the fitted one, or else a guess."""
        moments = self.data.moments
        if isinstance(self.fitted, FitError):
            size = moments.sd or abs(moments.mean)
            return float(size if size and self.family.observable is REAL else 1.0)
        *others, last = self.fitted._arguments().values()
        return float(last - others[0] if self.layout.are_ends else last)

    @cached_property
    def _typical(self) -> dict[str, float]:
        """The fit, or a guess where that is missing or on a bound."""
        moments, values = self.data.moments, self.layout.values(self.fitted).tolist()
        if self.layout.are_ends:
            return {"low": moments.low, "high": moments.high}
        if self.layout.names == ("a", "b") and "n" in self.known:
            return dict(zip("ab", typical_concentrations(self._outcomes).tolist(), strict=True))
        guesses = {"mean": moments.mean, "loc": moments.mean, "df": 10.0, "p": 0.5}
        if self._has_scale:
            guesses |= {"sd": self._scale, "scale": self._scale}
        elif "r" in self._domains:
            r, mean = values[0] if values[0] < math.inf else 10.0, moments.mean or 0.5
            guesses, values = {"r": r, "p": r / (r + mean), "mean": mean}, [math.nan] * 2
        return {
            name: value if domain.low < value < domain.high else guesses.get(name, 1.0)
            for (name, domain), value in zip(self._domains.items(), values, strict=True)
        }

    @cached_property
    def _blocks(self) -> list[ParameterBlock]:
        # A log-normal's location can be moved in its sufficient statistic, but not in its rows.
        shifts = self.family.observable is REAL or self._reference is not None
        blocks = [
            block_in(REAL, name, self.known, self._scale, value * shifts)
            if self._domains[name] is REAL
            else block_in(self._domains[name], name, self.known, value)
            for name, value in self._typical.items()
        ]
        if self.layout.are_ends:  # Each end lies beyond the data, or touches them.
            low, high = blocks
            return [replace(low, high=low.origin), replace(high, low=high.origin)]
        return blocks

    @property
    def _origin(self) -> float:
        return float(sum(block.origin for block in self._blocks))

    @cached_property
    def _reference(self) -> Parametric | None:
        """The fit with nothing fixed, where that is a sufficient statistic."""
        if not self.family._exponential_family or "n" in self.known:
            return None
        fit = self.family._fit_observations
        fitted = attempt(fit, self.data) if self.known else self.fitted
        return None if isinstance(fitted, FitError) else fitted

    @cached_property
    def _tallied(self) -> Tallied:
        """The distinct values, or the distinct pairs of successes and trials."""
        if "n" not in self.known:
            values, weights = self.data.tally
            return Tallied(self.layout, values - self._origin, weights)
        wins, trials, shares = successes(self.data, self.known["n"], self.family.__name__)
        if np.ndim(trials):
            pairs = Tally.of(wins + 1j * trials, shares)  # Complex numbers sort as pairs.
            wins, trials, shares = pairs.values.real.copy(), pairs.values.imag.copy(), pairs.weights
        return Tallied(self.layout, wins, shares * self.data.moments.weight, trials)

    @property
    def _outcomes(self) -> Floats:
        """The total successes and failures."""
        rows = self._tallied
        return np.array([rows.values, np.asarray(rows.trials) - rows.values]) @ rows.weights

    @property
    def _may_split(self) -> bool:
        """Only very heavy tails, or a scale that cannot grow, give the location several modes."""
        if not self.family._location_may_split or "loc" in self.known:
            return False
        return self._typical.get("df", 2.0) <= 1.5 or self.layout.names[-1] in self.known

    @cached_property
    def _condensed(self) -> Tally | None:
        """Values that stand in for many rows of a smooth family with no sufficient statistic."""
        family = self.family
        # Bins in x cannot follow a density that depends on log x near 0.
        rough = family.observable is POSITIVE or family._cornered or self.layout.are_ends
        exact = rough or family.discrete or family._exponential_family
        if exact or self.bins is None or isinstance(self.fitted, FitError):
            return None
        core = self._scale * math.sqrt(min(self._typical.get("df", 1.0), 1.0))
        tally = condense(self.data, self._origin, core, self.bins)
        # A second cluster, packed into a few wide bins, could hide a mode.
        heaviest = tally.weights[abs(tally.values) > 3 * self._scale].max(initial=0.0)
        return None if self._may_split and heaviest > 0.1 * self.data.moments.weight else tally

    @cached_property
    def _summary(self) -> Divergence | Tallied | Width:
        moments, layout = self.data.moments, self.layout
        if layout.are_ends:
            return Width(moments.high - moments.low, self._scale, moments.weight)
        if self.family._exponential_family and "n" in self.known:  # Each trial is a row.
            wins, losses = self._outcomes.tolist()
            pooled = Bernoulli(wins / (wins + losses))
            return Divergence(Layout(Bernoulli, ("p",)), pooled, wins + losses)
        if self._reference is not None:
            offsets = layout.values(self._reference) - [block.origin for block in self._blocks]
            return Divergence(layout, layout.member(offsets.tolist()), moments.weight)
        return Tallied(layout, *self._condensed) if self._condensed else self._tallied

    def _traced(self) -> TracedLikelihood | None:
        """Differences cannot measure the curvature of a likelihood that has corners."""
        if not self.family._cornered:
            return None
        names, rows = self.layout.names, self._tallied
        member = self.layout.member([*map(symbol, names)])
        return TracedLikelihood(member, names, rows.values, rows.weights, self._scale)

    def _refined(self, offsets: Floats) -> IndependentRows | None:
        if self._condensed is None:
            return None
        # The bins suit the fit, and only differences from the log likelihood there matter.
        centre = np.array([[self._typical[block.name] - block.origin] for block in self._blocks])
        offsets = np.hstack([centre, offsets])
        members = map(self.layout.member, offsets.T.tolist())
        exact = np.array([summed(member, self.data, self._origin) for member in members])
        if np.ptp(exact - self._summary(offsets)) < _MOST_CONDENSING_ERROR:
            return None
        return replace(self, bins=None).rows()

    def _loglik(self, member: Univariate) -> float:
        if self.family.discrete:
            return self._tallied.of_member(member)
        if member is self._reference:  # Its mean of each sufficient statistic is the rows' own.
            return float(-self.data.moments.weight * member.entropy())
        return summed(member, self.data)

    def _starts(self) -> list[Start]:
        if not self._may_split:
            return []
        tally = self._condensed or Tally(self._tallied.values, self._tallied.weights)
        places = np.unique(tally.quantiles(np.linspace(0.05, 0.95, 7))) + self._origin
        starts = [{"loc": place, "scale": 0.3 * self._scale} for place in places.tolist()]
        moments = self.data.moments
        normal = {"df": 30.0, "loc": moments.mean, "scale": moments.sd or self._scale}
        return [*starts, *[normal] * ("df" not in self.known)]

    def _default_prior(self, name: str) -> Univariate:
        family, moments, typical = self.family, self.data.moments, self._typical[name]
        if name in _UNITLESS_PRIORS and (family.discrete or self._has_scale):
            return _UNITLESS_PRIORS[name]
        if not family.discrete:
            require_fit(self.fitted, name)
        elif "n" not in self.known:  # It is a mean count.
            return Exponential(rate=0.1 / (moments.mean + 1))
        if not self._has_scale:
            return LogNormal(math.log(typical), WIDTH)
        # As in regression, the data's own mean and sd, which cover every mode that there may be.
        plain = family.observable is REAL and not self.layout.are_ends
        spread = max(self._scale, moments.sd) if plain else self._scale
        if self._domains[name] is not REAL:
            return scale_prior(spread, moments.weight)
        return location_prior(moments.mean if plain else typical, spread, moments.weight)

    def _improper(self, flat: set[str]) -> str:
        overdispersed = "r" in flat and "p" not in self.known
        if (
            ("df" in flat and self._has_scale)
            or overdispersed
            or (flat == {"a", "b"} and "n" in self.known)
        ):
            return LEVELS_OFF
        # The likelihood falls as width^-rows, and flat priors grow as width^count.
        widens = self._has_scale and self.layout.names[-1] in flat & _SCALES
        if (widens or self.layout.are_ends) and self.data.moments.weight <= len(flat):
            return f"that takes more than {len(flat)} row{'s' * (len(flat) > 1)}"
        return ""
