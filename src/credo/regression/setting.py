"""Everything that the three methods share: the rows, their checks, the target and its starts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

from credo.errors import FitError, quoted
from credo.families.measured import Measured
from credo.families.survey import Survey
from credo.numerics.arrays import Floats
from credo.regression.arrangement import Arrangement
from credo.regression.collinearity import examine
from credo.regression.coordinates import Coordinates
from credo.regression.humps import hump_starts
from credo.regression.priors import Priors
from credo.regression.problem import Problem
from credo.regression.row_sum import LogLikelihood
from credo.regression.rows import Rows
from credo.regression.search import find_modes, with_effects_held
from credo.regression.squares import SufficientStatistics
from credo.regression.starts import plain_start, resistant_starts, squares_start
from credo.regression.target import RegressionTarget


@dataclass(frozen=True, eq=False)
class Setting:
    """A problem laid out for the engine. ``collinear`` lists any design columns that are so."""

    rows: LogLikelihood
    priors: Priors
    survey: Survey
    collinear: list[int]

    @classmethod
    def of(cls, problem: Problem, priors: Priors) -> "Setting":
        model = problem.model
        positives = model.shared.tolist()[: len(model.likelihood.positives)]
        restricted = priors.ranges.keys() - positives
        arrangement = Arrangement(model, tail_allowed=not restricted)
        rows = LogLikelihood.of(arrangement, problem.chunks.map(partial(Rows.of, arrangement)))
        collinear, sounder = examine(rows)
        loose = [j for j in collinear if not priors.is_proper(j)]
        if collinear and loose == collinear:
            raise FitError(
                f"{_relation([model.design.names[j] for j in collinear])}, so the data cannot "
                "determine every coefficient. Drop a term, or use the default method and priors."
            )
        # Proper priors condition the problem, and would be stiff in the recombined columns.
        held = priors.defaults and all(map(priors.is_proper, priors.owners))
        measured = isinstance(model.likelihood, Measured)
        return cls(rows if held and not measured else sounder, priors, problem.survey, collinear)

    @property
    def notes(self) -> list[str]:
        if not self.collinear:
            return []
        names = [self.priors.model.design.names[j] for j in self.collinear]
        return [f"{_relation(names)}, so the priors alone share out the effect."]

    @cached_property
    def squares(self) -> SufficientStatistics:
        return SufficientStatistics.of(self.rows)

    @cached_property
    def coordinates(self) -> Coordinates:
        return Coordinates(self.rows.arrangement, self.priors)

    def target(self, jacobian: bool, coordinates: Coordinates | None = None) -> RegressionTarget:
        quadratic = self.priors.model.likelihood.quadratic
        likelihood = self.squares if quadratic else self.rows
        return RegressionTarget(likelihood, coordinates or self.coordinates, jacobian)

    def without_priors(self) -> "Setting":
        priors = self.priors
        fixed = {key: value for key, value in priors.given.items() if isinstance(value, float)}
        return replace(self, priors=Priors(priors.model, fixed, defaults=False))

    def plain_start(self) -> Floats:
        return plain_start(self.rows.arrangement, self.survey)

    def starts(self) -> list[Floats]:
        arrangement, likelihood = self.rows.arrangement, self.priors.model.likelihood
        if not isinstance(likelihood, Measured):
            return [*self.hump_starts, self.plain_start()]
        start = squares_start(arrangement, self.survey, self.squares)
        resistant = [] if likelihood.concave else resistant_starts(self.rows, start)
        return [*self.hump_starts, start, *resistant]

    @cached_property
    def hump_starts(self) -> list[Floats]:
        """A start for each mode that the user's priors may add, or none if they can add none."""
        if not self.priors.humped:
            return []
        loose = replace(self, priors=self.priors.without_humps())
        target = loose.target(jacobian=True)
        if self.priors.model.design.groups:
            mode = with_effects_held(target, target.coordinates.point(self.plain_start()))
        else:
            mode = find_modes(target, loose.starts())[0]
        converged = mode.ending == "converged"
        return hump_starts(self.priors, target.coordinates, mode) if converged else []

    @property
    def exact(self) -> bool:
        """Whether the predictors give the outcome to within rounding, which leaves sigma at 0."""
        model, arrangement = self.priors.model, self.rows.arrangement
        if not isinstance(model.likelihood, Measured) or model.se or model.design.groups:
            return False
        sigma = int(model.shared[0])
        if any(
            at != sigma or low > 0 for at, (low, _) in self.priors.ranges.items() if at <= sigma
        ):
            return False
        # Each term was rounded at its own printed size, which offsets can make large.
        mapping, base = arrangement.to_centred
        printed = model.printed((mapping @ self.squares.best + base)[:, None])[:, 0]
        size = float(abs(printed[0])) + abs(model.centre)
        exact = self.squares.noise < 1e-13 + 4 * math.ulp(1.0) * size / model.unit
        if exact and self.collinear and self.squares.spare > 0:
            raise FitError(
                f"{_relation([model.design.names[j] for j in self.collinear])}, and they give the "
                "outcome exactly, so there is neither noise to measure nor one answer. Drop terms "
                "or repeated rows, or fix sigma."
            )
        return exact and not self.collinear

    @property
    def residual_weight(self) -> float:
        """The rows, less the coefficients that were fitted to them."""
        model = self.priors.model
        count = model.coefficients.size
        return model.design.total_weight - count + sum(at < count for at in self.priors.fixed)


def _relation(names: list[str]) -> str:
    if len(names) == 1:
        return f"The column {quoted(names)} is the same in every row"
    return f"The columns {quoted(names)} are exactly collinear"
