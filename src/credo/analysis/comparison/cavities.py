"""Each row's density with the effects that it alone pins down integrated out.

A serial effect, or more slopes than rows, lets a fit follow each row so closely that no weights on
its draws can stand for leaving the row out. Given all else, the row's linear predictor has a normal
*cavity* distribution without it, and densities that are averaged over that make steady weights
(Vehtari, Mononen, Tolvanen, Sivula and Winther, 2016).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from credo.analysis.draws import thinned
from credo.analysis.pointwise import ObservedRows
from credo.analysis.training import problem_of
from credo.data.chunks.base import Chunks
from credo.numerics.arrays import Floats, evenly_spaced
from credo.numerics.simd.vectors import WIDTH
from credo.regression.context import FitContext
from credo.regression.fit import FittedRegression
from credo.regression.penalised.mixture import large_parts
from credo.regression.prediction.linear import GivenPredictors, LinearPredictors, group_terms
from credo.regression.prediction.response import normal_rule
from credo.regression.random_effects.serial import bridged

_DRAWS, _NEWTON_STEPS, _NODES = 2048, 3, 9


@dataclass(frozen=True, eq=False)
class Cavities:
    """``moments`` gives some rows' means, less ``linear``'s values at ``place``, and variances."""

    cases: ObservedRows
    linear: LinearPredictors
    place: int
    moments: Callable[[slice], tuple[Floats, Floats]]

    @classmethod
    def of(
        cls, fit: FittedRegression, cases: ObservedRows, rng: np.random.Generator
    ) -> Self | None:
        """Those of all the fitted rows, if the model has any and no row stands for several."""
        model = fit.model
        if cases.rows < model.design.rows_used or (cases.weights != 1).any():
            return None
        if any(each.is_mixed for each in model.penalties):
            return cls._of_slopes(fit, cases, rng)
        return cls._of_series(fit, cases) if model.serial and model.family.log_concave else None

    @classmethod
    def _of_series(cls, fit: FittedRegression, cases: ObservedRows) -> Self:
        linear = LinearPredictors(fit.model, thinned(fit, _DRAWS))
        terms = group_terms(fit.model, cases.encoded)
        [(place, own, codes, *_)] = (term for term in terms if term.covariance.term.timeline)
        assert own.term.timeline
        gaps, (sd, rho) = own.term.timeline.gaps, linear.draws[own.start : own.start + 2]

        def moments(rows: slice) -> tuple[Floats, Floats]:
            around = (codes[rows] + np.array([[-1], [1], [0]])) % len(own.effects)
            effects = linear.draws[own.effects[around, 0]]
            mean, share = bridged(effects, rho, gaps[codes[rows] + np.array([[0], [1]])])
            return mean - effects[2], sd**2 * share

        return cls(cases, linear, place, moments)

    @classmethod
    def _of_slopes(
        cls, fit: FittedRegression, cases: ObservedRows, rng: np.random.Generator
    ) -> Self:
        """A fit keeps only the sum of each slope's two parts, so the chains run again."""
        model, every = fit.model, slice(None)
        context = FitContext.of(problem_of(model, Chunks([cases], ())), fit.priors)
        draws, directions = large_parts(context, fit.plan.effort, rng)
        count = min(draws.shape[1], _DRAWS) // WIDTH * WIDTH
        linear = LinearPredictors(model, draws[:, evenly_spaced(count, draws.shape[1])])
        se = cases.known().get("se", np.ones((cases.rows, 1)))
        columns = LinearPredictors(model, directions)(cases.encoded, every, offset=False)[0]
        axes, lengths, _ = np.linalg.svd(columns / se, full_matrices=False)
        sigma, sd = linear.draws[[*model.shared, model.penalties[0].start]]
        shares = (signal := np.outer(lengths, sd) ** 2) / (signal + sigma**2)
        misses = (cases.y[:, None] - linear(cases.encoded, every)[0]) / se
        fitted = shares * (axes.T @ misses)

        def moments(rows: slice) -> tuple[Floats, Floats]:
            leverage = axes[rows] ** 2 @ shares
            rest = (1 - leverage).clip(1e-15)
            mean = (axes[rows] @ fitted - leverage * misses[rows]) / rest
            return se[rows] * mean, (se[rows] * sigma) ** 2 * leverage / rest

        return cls(cases, linear, 0, moments)

    def log_density(self, rows: slice) -> Floats:
        """As (rows, S), by Gauss-Hermite quadrature about the mode, in the cavity's own sds."""
        model, (shift, variance) = self.linear.model, self.moments(rows)
        eta, sd = self.linear(self.cases.encoded, rows), np.sqrt(variance).clip(1e-100)
        mean, given = eta[self.place] + shift, GivenPredictors(model, self.linear.draws, eta=eta)

        def joint(z: Floats) -> Floats:
            eta[self.place] = mean + sd * z
            return self.cases.log_density(given, rows) - z**2 / 2

        exact = model.family.gaussian and not self.place
        # The drawn effect is near the mode however far the row lies from its neighbours.
        mode, width = 0 * sd if exact else -shift / sd, np.full(1, 1.0 if exact else 0.1)
        for _ in range(1 if exact else _NEWTON_STEPS):
            down, middle, up = (joint(mode + side * width) for side in (-1, 0, 1))
            precision = np.fmax((2 * middle - up - down) / width**2, 1.0)
            mode, width = mode + (up - down) / (2 * width * precision), precision**-0.5
        nodes, weights = normal_rule((1 if exact else _NODES,))
        top = joint(mode)
        terms = (np.exp(joint(mode + width * x) - top + x**2 / 2) for x in nodes[:, 0])
        mass = sum(map(np.multiply, weights, terms))
        return np.asarray(top + np.log(mass * width))
