"""The profile likelihood of a regression, by fitting again with some parameters held."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real

from credo.errors import ParameterError, quoted, require_choice
from credo.inference.answer import Answer
from credo.inference.profile import LikelihoodRatio, Profile, ProfileCurve
from credo.numerics.arrays import Floats
from credo.regression.priors import Priors
from credo.regression.problem import Problem
from credo.regression.solve import Plan, solve


@dataclass(frozen=True, eq=False)
class RegressionProfile(Profile):
    """``best`` has these printed ``estimates`` and ``errors``."""

    problem: Problem
    plan: Plan
    priors: Priors
    best: Answer
    estimates: Floats
    errors: Floats

    def _fall(self, held: Mapping[int, float]) -> float:
        other = solve(self.problem, self.plan, 0, replace(self.priors, held=held))
        if self.plan.method == "mle":
            return self.best.loglik - other.loglik
        assert self.best.log_density is not None
        assert other.log_density is not None
        return float(self.best.log_density[0] - other.log_density[0])

    def ends(self, position: int, fall: float) -> tuple[float, float]:
        low, high = self.priors.bounds(position)
        centre, error = float(self.estimates[position]), float(self.errors[position])
        curve = ProfileCurve(lambda value: self._fall({position: value}), centre, error, low, high)
        if math.isinf(centre):
            curve = replace(curve, centre=max(100.0, 2 * low))
        return curve.end(-1, fall), curve.end(1, fall)

    def test(self, fixed: Mapping[str, object]) -> LikelihoodRatio:
        model, held = self.priors.model, {}
        closed = {*model.hidden, *model.latent, *self.priors.fixed}
        free = {name: j for j, name in enumerate(model.names) if j not in closed}
        for name, value in fixed.items():
            require_choice("free parameter", name, free)
            if not isinstance(value, Real) or math.isnan(value):
                raise ParameterError(f"{quoted([name])} needs a number to test, not {value!r}.")
            held[free[name]] = float(value)
        on_bounds = [j for j, value in held.items() if value in self.priors.bounds(j)]
        # An effect that does not vary has no correlations either.
        lost = {
            position
            for each in model.covariances
            for position, pair in enumerate(each.pairs, each.start + each.width)
            if any(held.get(each.start + k) == 0 for k in pair) and position in free.values()
        }
        return LikelihoodRatio.of(self._fall(held), len(lost | held.keys()), bool(on_bounds))
