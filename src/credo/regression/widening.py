"""Default priors that give way to the data, by empirical Bayes on their widths.

A fit under very wide priors is the reference. A default is widened only if the fit under the
defaults departs from that, in a parameter that the data pin down, or as a whole by more than the
priors themselves would expect. What the data leave undetermined keeps its default.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credo.inference.fit import Optimum
from credo.numerics.arrays import Flags, Floats
from credo.numerics.linalg.curvature import Factor
from credo.numerics.linalg.matrices import Matrix, by_rows
from credo.regression.context import FitContext
from credo.regression.failures import PERFECT
from credo.regression.priors import Priors, widened

MOST_PULL = 0.25
"""How far a default may move what the data pin down, in standard errors."""

_CLEAR, _PRECISE = 4.0, 0.1  # Pinned down: in errors from the prior's centre, or error / its sd.
_KNOWN = 1.7  # A positive parameter is more errors than this from 0, if the data limit it.
_SATURATED = 0.03  # A prior that holds a far outlier back has over this share of the curvature.
_LEAST_SPARE = 5  # With fewer rows to spare, the noise is too uncertain to judge a prior by.
_FAR, _NEAR = 2.0**20, 2.0**8  # The reference's widths. Under separation, only the second ends.
_GRID: Floats = np.exp2(np.arange(-5.0, 41.0))[:, None]
_STAGES = ((2, 0.1), (8, 0.03), (32, 0.003))  # Multiples of the best width, and least own pulls.


@dataclass(frozen=True, eq=False)
class RoughFit:
    """The parameters at a mode, by position, and the Gaussian that they have there.

    Its ``parts`` are independent: each has rows that map the coordinates of a curvature's factor.
    """

    values: Floats
    parts: list[tuple[Matrix, Factor]]
    loglik: float
    misfit: float
    """Minus the log likelihood, given any random effects."""

    @classmethod
    def of(cls, context: FitContext, best: Optimum, to: Matrix) -> "RoughFit":
        """The parameters are ``to`` times the centred ones."""
        parameters, point = best.target.parameters, best.mode.point
        centred = parameters.restrict(context.parametrisation.to_centred)
        rows = by_rows(to @ centred.matrix * parameters.slopes(point))
        values = to @ centred(parameters.constrain(point[:, None]))[:, 0]
        log_prior = best.target.transform(point[:, None]).log_prior[0]
        loglik = best.mode.value - log_prior
        return cls(values, [(rows, best.mode.factor)], loglik, -loglik)

    @cached_property
    def sds(self) -> Floats:
        sds = np.zeros(len(self.values))
        for rows, factor in self.parts:
            sds[: rows.shape[0]] = np.hypot(sds[: rows.shape[0]], factor.sds(rows))
        return sds

    def response(self, gradient: Floats) -> Floats:
        """How far the mode would move if the log density gained this gradient."""
        move = np.zeros(len(gradient))
        for rows, factor in self.parts:
            move[: rows.shape[0]] += rows @ factor.solve(rows.T @ gradient[: rows.shape[0]])
        return move


Fitter = Callable[[FitContext], RoughFit | None]


class _Pulls:
    """What each default prior does at a fit. Arrays run over ``positions``."""

    def __init__(self, priors: Priors, fit: RoughFit) -> None:
        self.priors, self.fit, self.terms = priors, fit, priors.default_terms
        self.positions = np.concatenate([term.positions for term in self.terms])
        self.values, self.sds = fit.values[self.positions], fit.sds[self.positions]
        figures, start = np.empty((4, len(self.positions))), 0
        for positions, prior, _ in self.terms:
            own = slice(start, start := start + len(positions))
            figures[0, own], figures[1, own] = prior._derivatives(self.values[own])[0], prior.sd
            figures[2, own], figures[3, own] = prior.support[0] == 0, prior.mean
        self.gradient: Floats = figures[0]
        self.positive: Flags = figures[2] == 1
        self.shares = np.where(self.positive, 0.0, (self.sds / figures[1]) ** 2)
        # Flat in a positive parameter and flat in its logarithm are equally good references.
        slack = np.where(self.positive, 1 / self.values, 0.0)
        self.own = np.fmax((abs(self.gradient) - slack) * self.sds, 0.0)
        self.scores = abs(self.values - np.where(self.positive, 0.0, figures[3])) / self.sds

    @cached_property
    def continuous(self) -> Flags:
        """Which are linear, but not slopes of two-valued columns, and so may have any size."""
        flags = np.ones(len(self.priors.model.names), dtype=bool)
        for each in self.priors.model.predictors:
            flags[each.coefficients] = each.design.gap == 0
        return np.asarray(flags[self.positions] & ~self.positive)

    @property
    def slight(self) -> bool:
        """Whether one Newton step towards the flat-prior fit shows that no more are needed."""
        gradient, share = np.zeros(len(self.fit.values)), self.shares.sum()
        gradient[self.positions] = np.where(self.positive, 0.0, self.gradient)
        move = self.fit.response(gradient)
        pulls = np.where(self.positive, self.own, abs(move[self.positions]) / self.sds)
        # The priors' share of the curvature bounds how much a full step would add.
        firm = (self.scores > _CLEAR * (1 - share) - 1) | (self.shares < 2 * _PRECISE**2)
        if share > 0.5 or gradient @ move > 0.5:
            return False
        if pulls[firm].max(initial=0.0) > MOST_PULL * (1 - share):
            return False
        saturated = self.shares > _SATURATED
        quadratic = self.priors.model.has_sufficient_statistics
        return quadratic or not (saturated.any() and self.continuous[saturated].any())

    def best_widths(self, errors: Floats) -> Floats:
        """The multiple of each width that gives the values, give or take, the most density."""
        found, start = [], 0
        for positions, prior, _ in self.terms:
            own = slice(start, start := start + len(positions))
            ends = self.values[own] + np.array([-1, 1])[:, None, None] * errors[own]
            heights = widened(prior, _GRID).logpdf(ends).sum(axis=0)
            found.append(_GRID[heights.argmax(axis=0), 0])
        return np.concatenate(found)


def is_pulled(priors: Priors, fit: RoughFit) -> bool:
    """Whether a default plainly pulls a parameter that is pinned down in spite of it."""
    pulls = _Pulls(priors, fit)
    return bool((pulls.own[pulls.scores > _CLEAR] > MOST_PULL / 2).any())


def giving_way(context: FitContext, first: RoughFit | None, fitter: Fitter) -> Priors:
    """The priors, with those defaults widened that would pull the ``first`` fit from the data."""
    priors, model = context.priors, context.priors.model
    trust = 1.0  # Corrects a squared score for a noise that is estimated from few rows.
    if model.family.parameters and not model.se:
        if context.residual_weight < _LEAST_SPARE:
            return priors
        trust = (context.residual_weight - 2) / model.design.total_weight
    for _ in range(4):  # The reference is only so wide, and a widened fit may show more.
        if first is None or (pulls := _Pulls(priors, first)).slight:
            break
        wider, first = _widen(context.under(priors), pulls, first, fitter, trust)
        if wider is priors:
            break
        priors = wider
    return priors


def _widen(
    context: FitContext, pulls: _Pulls, fit: RoughFit, fitter: Fitter, trust: float
) -> tuple[Priors, RoughFit]:
    priors, at = context.priors, pulls.positions

    def under(factors: Floats) -> tuple[Priors, RoughFit | None]:
        wider = priors.widening(at, factors)
        return wider, fitter(context.under(wider))

    collinear = np.isin(at, context.collinear)
    widths = np.where(pulls.positive & (pulls.own < MOST_PULL / 5), 1.0, _NEAR)
    far = np.where((pulls.continuous | pulls.positive) & ~collinear & (widths > 1), _FAR, widths)
    if not (reference := under(far)[1] or under(far := widths)[1]):
        return priors, fit
    if priors.model.family.levels and reference.misfit < PERFECT:
        return priors, fit
    there = free = _Pulls(priors, reference)
    # Separation leaves a coefficient with a vast error, which only the wide prior limits.
    known = (there.shares < 1) | ((there.scores > 0.1) & (there.shares < 0.005 * far**2))
    known |= (there.scores > _CLEAR) & (far == _FAR)
    shared = collinear & pulls.continuous  # Only their sum is known, but that may be far out.
    within = there.best_widths(0 * there.sds) < far / 8  # An sd is not, if groups separate.
    known = np.where(there.positive, (there.scores > _KNOWN) & within, known | shared)
    if (far[~known] > 1).any():
        if not (reference := under(np.where(known, far, 1.0))[1]):
            return priors, fit
        there = _Pulls(priors, reference)

    scores = known * free.scores * math.sqrt(trust)
    clear = scores > _CLEAR
    pinned = clear | (known & ~free.positive & (free.shares < _PRECISE**2))
    # If the defaults are right, the likelihood ratio is a sum of χ²s weighted by their shares.
    expected = pulls.shares.sum() + 1e-2 + pulls.positive.sum() * 1e-2

    def fault(other: RoughFit, allowed: float) -> bool:
        gaps = abs(other.values[at] - there.values)[pinned] / there.sds[pinned]
        ratio = 2 * trust * (reference.loglik - other.loglik)
        return bool(gaps.max(initial=0.0) > MOST_PULL or ratio > allowed)

    suspect = ((scores > (1 if known.all() else 3)) & (there.own > _STAGES[0][1])).any()
    if not fault(fit, expected + 8 * math.sqrt(expected) if suspect else math.inf):
        return priors, fit
    best = there.best_widths(np.where(shared, 0.0, there.sds))
    found, last = (priors, fit), np.ones(len(at))
    for among, (multiple, least) in [(clear, _STAGES[0]), *((known, each) for each in _STAGES)]:
        factors = np.where(among & (far > 1) & (there.own > least), (multiple * best).clip(1), 1.0)
        if np.array_equal(factors, last):
            continue
        wider, other = under(last := factors)
        if other:
            found = wider, other
            if not fault(other, expected + 3 * math.sqrt(expected)):
                break
    return found
