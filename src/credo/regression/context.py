"""What the three methods share: the rows, their checks, the log posterior and its starts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar

import numpy as np

from credo.errors import FitError, quoted
from credo.families.outcome import OutcomeSummary
from credo.inference.fit import Optimum, maximise, with_prior_modes
from credo.inference.log_posterior import LogPosterior
from credo.inference.target import anchored
from credo.numerics.arrays import Floats
from credo.numerics.optimize.modes import distinct
from credo.numerics.optimize.newton import find_mode
from credo.regression.collinearity import examine
from credo.regression.constraints import Parametrisation
from credo.regression.failures import is_only_far
from credo.regression.layout import ParameterLayout
from credo.regression.model import Model
from credo.regression.modes.level_modes import Summit, combinations, level_modes
from credo.regression.modes.prior_modes import prior_mode_starts
from credo.regression.modes.rivals import Rival
from credo.regression.modes.starts import plain_start, resistant_starts, squares_start
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.sufficient import SufficientStatistics
from credo.regression.priors import Priors
from credo.regression.problem import Problem

COLLINEAR = "so the priors alone share out the effect."
"""How the note on collinear columns ends, which is a saved fit's only record of them."""


class Optima(list[Optimum]):
    """Modes from the highest, and the ``rivals`` of the first, which chains must visit."""

    rivals: Sequence[Rival] = ()


@dataclass(frozen=True, eq=False)
class FitContext:
    """A problem laid out for the engine. ``collinear`` lists any coefficients that are so."""

    rows: LogLikelihood
    priors: Priors
    summary: OutcomeSummary
    collinear: list[int]
    conflicts: Sequence[str] = ()
    """Notes on any of the user's priors that conflict with the data."""

    sounder: LogLikelihood | None = None
    """The rows with any nearly collinear columns recombined, as wide priors need them."""

    near_centre: ClassVar[bool] = False
    """Whether the rows stand for the data only near one mode, so that no other is sought."""

    @classmethod
    def of(cls, problem: Problem, priors: Priors) -> "FitContext":
        model = problem.model
        restricted = priors.ranges.keys() - model.constant_parameters.keys()
        layout = ParameterLayout(model, tail_allowed=not (restricted or model.penalties))
        rows = LogLikelihood.of(layout, problem.chunks.map(partial(PackedRows.of, layout)))
        collinear, sounder = examine(rows)
        loose = [j for j in collinear if not priors.is_proper(j)]
        if collinear and loose == collinear:
            raise FitError(
                f"{_relation(_columns(model, collinear))}, so the data cannot "
                "determine every coefficient. Drop a term, or use the default method and priors."
            )
        # Proper priors condition the problem, and would be stiff in the recombined columns.
        held = priors.all_proper and not (priors.widths or model.family.location_scale)
        return cls(rows if held else sounder, priors, problem.summary, collinear, (), sounder)

    @property
    def notes(self) -> list[str]:
        notes = [*self.conflicts]
        for shrunk in (each for each in self.priors.model.shrunk if each.prior is None):
            form = "a horseshoe" if shrunk.sparse else "a ridge"
            notes.append(
                "There are too many slopes for the rows, so the default prior learned how far to "
                f"shrink them. It is {form}{' that lets a few be large' * shrunk.mixed}. To "
                "estimate one without shrinking it, give it a prior by name."
            )
        if self.collinear:
            names = _columns(self.priors.model, self.collinear)
            notes.append(f"{_relation(names)}, {COLLINEAR}")
        model = self.priors.model
        unnamed = {model.names[j] for j in model.cuts if not model.family.ordered}
        if widths := [name for name in self.priors.widths if name not in unnamed]:
            priors = "prior of {} was" if len(widths) == 1 else "priors of {} were"
            notes.append(f"The default {priors.format(quoted(widths))} widened to suit the data.")
        return notes

    def in_memory(self) -> "FitContext":
        """This, or the same on the weighted sample of rows that are not in memory."""
        return (
            self
            if self.rows.chunks.in_memory
            else replace(self, rows=self.rows.sample, sounder=(self.sounder or self.rows).sample)
        )

    def under(self, priors: Priors) -> "FitContext":
        """The same rows under other priors, which bound no further parameter."""
        if priors is self.priors:
            return self
        other = replace(self, priors=priors, rows=self.sounder or self.rows)
        if (
            "squares" in vars(self) and other.rows is self.rows
        ):  # They take a pass, and do not depend on the priors.
            vars(other)["squares"] = self.squares
        return other

    @cached_property
    def squares(self) -> SufficientStatistics:
        return SufficientStatistics.of(self.rows)

    @cached_property
    def parametrisation(self) -> Parametrisation:
        return Parametrisation(self.rows.layout, self.priors)

    def target(self, jacobian: bool) -> LogPosterior:
        likelihood = self.squares if self.priors.model.has_sufficient_statistics else self.rows
        return LogPosterior(likelihood, self.parametrisation.parameters, jacobian)

    def maximise(self, target: LogPosterior, starts: Sequence[Floats] = ()) -> Optima:
        """The modes above these values of θ, or above the usual starts, from the highest."""
        values = [*map(self.parametrisation.values, starts or self.starts())]
        many = target.likelihood is self.rows and self.rows.sample is not self.rows
        found = maximise(target, values, self.rows.sample if many else None)
        if found[0].mode.ending == "drifting" and is_only_far(self.parametrisation, found[0]):
            found[0] = replace(found[0], mode=replace(found[0].mode, ending="converged"))
        if self.priors.multimodal and not self.near_centre:
            found = with_prior_modes(found, self.parametrisation.readout)
        optima = Optima(found)
        if not (self.heavy_tailed and np.isfinite(optima[0].mode.point).all()):
            return optima
        # A search may have failed on the saddle between two modes of a level.
        first = self._summit(optima[0])

        def climb(theta: Floats) -> Summit[Optimum] | None:
            [best] = maximise(target, [self.parametrisation.values(theta)])
            return self._summit(best) if best.mode.ending == "converged" else None

        summits, moves = level_modes(self.rows, first, climb)
        theta = summits[0].theta
        summits += filter(None, map(climb, combinations(theta, moves) if target.jacobian else ()))
        every = [*optima, *(summit.found for summit in summits if summit is not first)]
        if target.jacobian:
            every = [Optimum(target, mode) for mode in distinct(each.mode for each in every)]
        optima = Optima(sorted(every, key=lambda o: (o.mode.ending == "failed", -o.mode.value)))
        optima.rivals = [Rival.of_level(self.rows.layout, theta, move) for move in moves]
        return optima

    @property
    def heavy_tailed(self) -> bool:
        """Whether a level's own location may have several modes."""
        family = self.priors.model.family
        return family.location_scale and not (family.log_concave or self.near_centre)

    def _summit(self, optimum: Optimum) -> Summit[Optimum]:
        theta = self.parametrisation.theta(optimum.mode.point, optimum.target.parameters)
        return Summit(optimum, theta, optimum.mode.value)

    def with_effects_held(self, target: LogPosterior, theta: Floats) -> Optimum:
        """A search in which random effects have a plain prior, so only coefficients can drift."""
        start = self.parametrisation.point(theta)
        held = self.rows.layout.is_random[target.parameters.free]
        mode = find_mode(
            anchored(target, start, held.astype(float)), start, target.parameters.max_step
        )
        return Optimum(target, mode)

    def without_priors(self) -> "FitContext":
        priors = self.priors
        fixed = {key: value for key, value in priors.given.items() if isinstance(value, float)}
        return replace(self, priors=Priors(priors.model, fixed, defaults=False))

    def plain_start(self) -> Floats:
        return plain_start(self.rows.layout, self.summary)

    def starts(self) -> list[Floats]:
        layout, family = self.rows.layout, self.priors.model.family
        if not family.location_scale:
            return [*self.prior_mode_starts, self.plain_start()]
        start = squares_start(layout, self.squares)
        resistant = [] if family.log_concave else resistant_starts(self.rows, self.squares)
        return [*self.prior_mode_starts, start, *resistant]

    @cached_property
    def prior_mode_starts(self) -> list[Floats]:
        """A start for each mode that the user's priors may add, or none if they can add none."""
        if not self.priors.multimodal:
            return []
        loose = replace(self, priors=self.priors.log_concave())
        target = loose.target(jacobian=True)
        if self.priors.model.scaled:
            best = loose.with_effects_held(target, self.plain_start())
        else:
            best = loose.maximise(target)[0]
        if best.mode.ending != "converged":
            return []
        return prior_mode_starts(self.priors, loose.parametrisation, best.mode)

    @property
    def exact(self) -> bool:
        """Whether the predictors give the outcome to within rounding, which leaves sigma at 0."""
        model, layout = self.priors.model, self.rows.layout
        if (sigma := model.scale) is None or model.se or model.scaled:
            return False
        if model.family.modifiers or not model.family.location_scale:
            return False
        if any(
            at != sigma or low > 0 for at, (low, _) in self.priors.ranges.items() if at <= sigma
        ):
            return False
        # Each term was rounded at its own printed size, which offsets can make large.
        mapping, base = layout.to_centred
        printed = model.printed((mapping @ self.squares.best + base)[:, None])[:, 0]
        size = float(abs(printed[0])) + abs(model.centre)
        exact = self.squares.noise < 1e-13 + 4 * math.ulp(1.0) * size / model.unit
        if exact and self.collinear and self.squares.spare > 0:
            raise FitError(
                f"{_relation(_columns(model, self.collinear))}, and they give the "
                "outcome exactly, so there is neither noise to measure nor one answer. Drop terms "
                "or repeated rows, or fix sigma."
            )
        return exact and not self.collinear

    @property
    def residual_weight(self) -> float:
        """The rows, less the coefficients that were fitted to them."""
        model = self.priors.model
        count = model.coefficient_count
        known = sum(at < count for at in self.priors.fixed)
        return model.design.total_weight - model.fixed_effect_count + known


def _columns(model: Model, positions: list[int]) -> list[str]:
    """The names of the coefficients, of which only another parameter's keep their prefix."""
    main = model.design.names
    return [main[j] if j < len(main) else model.names[j] for j in positions]


def _relation(names: list[str]) -> str:
    if len(names) == 1:
        return f"The column {quoted(names)} is the same in every row"
    return f"The columns {quoted(names)} are exactly collinear"
