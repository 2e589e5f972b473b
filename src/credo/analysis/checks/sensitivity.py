"""How far each conclusion moves when the model is fitted again with tighter and wider priors."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.draws import require_noise
from credo.analysis.result import Result
from credo.analysis.training import problem_of, training_cases
from credo.display.summary import Block, TextTable, cell, chance
from credo.errors import ParameterError, quoted
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.priors import Prior
from credo.numerics.arrays import Floats, Seed, generator
from credo.regression.fit import FittedRegression
from credo.regression.priors import PriorGroup, Priors
from credo.regression.random_effects.covariances import GroupCovariance
from credo.regression.random_effects.penalties import Penalty
from credo.regression.solve import solve

if TYPE_CHECKING:
    from matplotlib.axes import Axes


MOST_SHIFT = 0.25
"""The move, in posterior sds, from which a parameter counts as sensitive."""

_NOISE = 0.2  # An interval's end may move this many sds by Monte Carlo error alone.
_MOST_ROWS = 40
_SIDES = "tighter", "wider"


def stretched(prior: Prior, factor: float) -> Prior:
    """The prior with its spread multiplied by ``factor``, or itself if it has no one spread."""
    if isinstance(prior, float | None):
        return prior
    values, square = prior._arguments(), factor * factor
    match type(prior).__name__:
        case "Truncated":
            changes = {"base": stretched(values["base"], factor)}
        case "Uniform":
            reach = factor * (prior.high - prior.low) / 2
            changes = {"low": prior.mean - reach, "high": prior.mean + reach}
        case "Exponential":
            changes = {"rate": prior.rate / factor}
        case "Gamma" | "InverseGamma" | "Beta":  # Two shapes, or a shape and its counterpart.
            changes = {name: value / square for name, value in values.items()}
        case "NormalInverseGamma":
            changes = {name: values[name] / square for name in ("kappa", "shape", "scale")}
        case "Transformed" | "Mixture" | "Flat":
            return prior
        case _:
            changes = {n: values[n] * factor for n in ("sd", "scale", "log_sd") if n in values}
    return type(prior)(**values | changes)


@dataclass(frozen=True, eq=False)
class _Stretched(Priors):
    """Default priors with their spreads multiplied by ``factor``."""

    factor: float

    @cached_property
    def terms(self) -> list[PriorGroup]:
        return [
            term._replace(distribution=stretched(term.distribution, self.factor))
            if term.default
            else term
            for term in super().terms
        ]

    def typical_sds(self, covariance: GroupCovariance | Penalty) -> Floats:
        return super().typical_sds(covariance) * self.factor


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """Each parameter as ``fitted``, and under ``tighter`` and ``wider`` priors.

    ``shift`` is the larger move, in sds. ``flips`` says whether either set of priors changes
    which side of 0 the interval lies on, or whether it holds 0.
    """

    factor: float
    checks: tuple[Diagnostics, ...]
    unchanged: tuple[str, ...]

    @property
    def diagnostics(self) -> Diagnostics:
        """The checks on a fit that failed them, or else on the first."""
        return min(self.checks, key=lambda own: own.ok)

    @property
    def sensitive(self) -> list[str]:
        """The parameters that move by a quarter of an sd, or whose conclusion flips."""
        flagged = (self["shift"] > MOST_SHIFT) | self["flips"]
        order = np.argsort(-self["shift"], kind="stable")
        return [self.columns["parameter"][j] for j in order if flagged[j]]

    @property
    def verdict(self) -> str:
        if not self.sensitive:
            return (
                f"No conclusion depends on the priors: nothing moves by more than "
                f"{self['shift'].max():.2f} sd."
            )
        flipped = self["parameter"][self["flips"]].tolist()
        flips = f" Whether the interval holds 0 changes for {quoted(flipped, 3)}." * bool(flipped)
        return (
            f"Priors matter for {quoted(self.sensitive, 3)}, by up to {self['shift'].max():.2f} "
            f"sd.{flips} Choose those priors with care, or add rows."
        )

    def record(self) -> dict[str, Any]:
        about = {"factor": self.factor, "sensitive": self.sensitive, "verdict": self.verdict}
        return super().record() | about

    def _listed(self) -> list[int]:
        return sorted(np.argsort(-self["shift"], kind="stable")[:_MOST_ROWS].tolist())

    def _describe(self) -> tuple[str, list[Block]]:
        columns, order = self.columns, ("tighter", "fitted", "wider")
        chances = [f"p_positive_{side}" for side in order if f"p_positive_{side}" in columns]
        rows = [
            [columns["parameter"][j]]
            + [cell(columns[side][j], columns["sd"][j]) for side in order]
            + [f"{columns['shift'][j]:.2f}"]
            + [" / ".join(filter(None, (chance(columns[n][j]) for n in chances)))] * bool(chances)
            for j in self._listed()
        ]
        header = ["", *order, "shift (sd)"] + ["P(>0)"] * bool(chances)
        blocks: list[Block] = [TextTable(header, rows), self.verdict]
        if (rest := len(columns["shift"]) - len(rows)) > 0:
            blocks.append(f"The other {rest:,} parameters move less. See table() for them all.")
        if self.unchanged:
            blocks.append(f"Note: the prior on {quoted(self.unchanged)} has no spread to change.")
        return f"Sensitivity to priors {self.factor:g} times as tight and as wide", blocks

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each parameter's move, in sds, under the tighter and the wider priors."""
        from credo.analysis.plots import plot_shifts

        listed = self._listed()
        moves = {side: ((self[side] - self["fitted"]) / self["sd"])[listed] for side in _SIDES}
        return plot_shifts(self["parameter"][listed].tolist(), moves, MOST_SHIFT, ax)


def sensitivity(fit: FittedRegression, data: object, factor: object, rng: Seed) -> Sensitivity:
    if fit.method == "mle":
        raise ParameterError("Maximum likelihood uses no priors. Fit it with the default method.")
    if not isinstance(factor, Real) or not 1 < float(factor) <= 100:
        raise ParameterError(f"factor must be above 1 and at most 100, not {factor!r}.")
    require_noise(fit, "Sensitivity")
    model, rows, random, times = fit.model, fit.rows(data), generator(rng), float(factor)
    problem = problem_of(model, training_cases(fit, rows))
    free = [j for j in fit.reported if j not in model.latent and fit.sd[model.names[j]]]
    fits = {"fitted": fit}
    for side, stretch in zip(_SIDES, (1 / times, times), strict=True):
        given = {key: stretched(prior, stretch) for key, prior in fit.plan.priors.items()}
        plan = replace(fit.plan, conjugate=stretched(fit.plan.conjugate, stretch))
        answer = solve(
            problem, plan, random, _Stretched(model, given, True, stretch, widths=plan.widths)
        )
        fits[side] = replace(fit, answer=answer)

    figures = {side: [*each._columns(fit.prob, free).values()] for side, each in fits.items()}
    names, middle, sds, lower, upper, *_ = figures["fitted"]
    columns = {"parameter": names, "sd": sds} | {side: own[1] for side, own in figures.items()}
    columns["shift"], columns["flips"] = np.zeros(len(free)), np.zeros(len(free), dtype=bool)
    for _, value, _, low, high, *_ in (figures[side] for side in _SIDES):
        columns["shift"] = np.fmax(columns["shift"], abs(value - middle) / sds)
        for mine, theirs in ((lower, low), (upper, high)):
            columns["flips"] |= ((mine > 0) != (theirs > 0)) & (abs(mine - theirs) > _NOISE * sds)
    if fit.answer.estimate is None:
        columns |= {f"p_positive_{side}": own[5] for side, own in figures.items()}
    unchanged = tuple(
        key
        for key, prior in fit.plan.priors.items()
        if not isinstance(prior, float) and stretched(prior, times) is prior
    )
    checks = tuple(each.diagnostics for each in fits.values())
    return Sensitivity(fit, rows, columns, times, checks, unchanged)
