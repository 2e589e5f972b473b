"""The conjugate priors of a Normal: on its mean, on its variance or precision, or on both."""

import math
from typing import ClassVar

import numpy as np

from credo.conjugate.counting import log_rate_evidence
from credo.conjugate.pair import (
    OUTCOME,
    ConjugatePair,
    OutcomeMoments,
    blended,
    pooled_mean,
    prior_overlap,
    rows_beyond,
)
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.inverse_gamma import InverseGamma
from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.core.base import Distribution
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.normal_gamma import NormalGamma
from credo.distributions.multivariate.normal_inverse_gamma import NormalInverseGamma
from credo.errors import ParameterError
from credo.numerics.primitives import Value
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.statistics.batch import Batch, in_blocks
from credo.statistics.moments import Moments


class NormalPair(ConjugatePair[Moments]):
    """A pair that learns from the rows' weight, mean and sd."""

    family = "Normal"
    empty = Moments()

    def _known_normal(self) -> Normal:
        """A Normal with the known parameters, which it checks."""
        spread = {} if self.known.keys() - {"mean"} else {"sd": 1.0}
        normal = Normal(**{"mean": 0.0} | spread | self.known)
        if normal.batch_shape:
            raise ParameterError("A known parameter must be one number, not an array.")
        self.known = {name: float(value) for name, value in self.known.items()}
        return normal

    def summarise(self, batch: Batch) -> Moments:
        if batch.groups is not None:
            return in_blocks(_of_groups, batch)
        moments = Moments.of(batch.x, batch.weights)
        if not (-math.inf < moments.low and moments.high < math.inf):
            batch.require_within(REAL, "A Normal's value")
        return moments

    def outcome_moments(self, statistic: Moments) -> OutcomeMoments:
        return {OUTCOME: (statistic.mean, statistic.var)}


def _of_groups(batch: Batch) -> Moments:
    assert batch.groups is not None
    batch.require_within(REAL, "A Normal's value")
    return Moments.of_groups(batch.x, batch.groups, batch.count, batch.weights)


def half_gap(moments: Moments, point: Value) -> Value:
    """Half the mean less ``point``, as the whole could overflow."""
    return (0.5 * moments.centre - 0.5 * point) + 0.5 * moments.residue


def log_normal_likelihood(moments: Moments, mean: object, sd: Value) -> Value:
    gap = np.where(moments.weight > 0, moments.distance(REAL.check("Normal", "mean", mean)), 0.0)
    squares = np.square(moments.sd / sd) + np.square(gap / sd)
    return -moments.weight * (0.5 * squares + np.log(sd) + LOG_ROOT_TWO_PI)


def log_spread_evidence(shape: float, rate: float, weight: Value, squares: Value) -> Value:
    """The log density of normal errors with these ``squares``, whose precision is a Gamma."""
    return log_rate_evidence(shape, rate, 0.5 * weight, 0.5 * squares) - weight * LOG_ROOT_TWO_PI


class NormalMean(NormalPair):
    """Precisions add, and weight the two means. Jeffreys' prior is flat.

    The formulas use ratios of sds, as a precision overflows long before an sd does.
    """

    forms = (Normal,)
    knowns: ClassVar = ({"sd"}, {"var"}, {"precision"})
    unknowns = ("mean",)

    def _prepare(self) -> None:
        self.sd = self._known_normal().sd

    def shortfall(self, statistic: Moments) -> Value:
        return rows_beyond(statistic.weight, 0.0) * (self.prior is None)

    def _lengths(self, statistic: Moments) -> tuple[Value, Value]:
        """√n times the prior's sd, and √n times the sd of the rows' mean before it was seen."""
        prior = self.prior.sd * statistic.weight**0.5
        return prior, np.hypot(prior, self.sd)

    def posterior(self, statistic: Moments) -> Normal:
        if self.prior is None:
            return Normal(statistic.mean, self.sd / statistic.weight**0.5)
        prior, both = self._lengths(statistic)
        gap, kept, moved = half_gap(statistic, self.prior.mean), self.sd / both, prior / both
        mean = blended(self.prior.mean, statistic.mean, gap, kept**2, moved**2)
        return Normal(mean, self.prior.sd * kept)

    def predictive(self, statistic: Moments, given: Value) -> Normal:
        posterior = self.posterior(statistic)
        return Normal(posterior.mean, np.hypot(posterior.sd, self.sd))

    def log_evidence(self, statistic: Moments) -> Value:
        both, weight = self._lengths(statistic)[1], statistic.weight
        gap = 2 * (half_gap(statistic, self.prior.mean) * weight**0.5 / both)
        within = 0.5 * np.square(statistic.sd / self.sd) + np.log(self.sd) + LOG_ROOT_TWO_PI
        return np.log(self.sd / both) - 0.5 * gap * gap - weight * within

    def log_likelihood(self, statistic: Moments, *parameters: Value) -> Value:
        return log_normal_likelihood(statistic, parameters[0], self.sd)


class _UnknownSpread(NormalPair):
    """The precision's Gamma(``shape``, ``rate``) gains half the rows, and half their squares.

    The prior counts as ``kappa`` rows at ``loc``. A known mean is infinitely many.
    """

    loc: float
    kappa: float
    shape: float
    rate: float

    @property
    def _spread_name(self) -> str:
        return "precision" if self.by_precision else "variance"

    def _squares(self, statistic: Moments) -> Value:
        overlap = prior_overlap(self.kappa, statistic.weight)
        return statistic.squares + np.square(2 * overlap**0.5 * half_gap(statistic, self.loc))

    def _updated(self, statistic: Moments) -> tuple[Value, Value, Value, Value]:
        loc, kappa = pooled_mean(
            self.loc, self.kappa, statistic.mean, half_gap(statistic, self.loc), statistic.weight
        )
        return (
            loc,
            kappa,
            self.shape + 0.5 * statistic.weight,
            self.rate + 0.5 * self._squares(statistic),
        )

    def predictive(self, statistic: Moments, given: Value) -> StudentT:
        loc, kappa, shape, rate = self._updated(statistic)
        return StudentT(2 * shape, loc, np.sqrt(rate / shape * (1 + 1 / kappa)))

    def log_evidence(self, statistic: Moments) -> Value:
        weight, squares = statistic.weight, self._squares(statistic)
        spread = log_spread_evidence(self.shape, self.rate, weight, squares)
        return spread - 0.5 * np.log1p(weight / self.kappa)

    def log_likelihood(self, statistic: Moments, *parameters: Value) -> Value:
        *_, mean, spread = self.loc, *parameters
        spread = POSITIVE.check(self.family, self._spread_name, spread)
        return log_normal_likelihood(
            statistic, mean, spread ** (-0.5 if self.by_precision else 0.5)
        )


class NormalSpread(_UnknownSpread):
    """An Inverse-Gamma on the variance, or a Gamma on the precision. Jeffreys' is 1 / variance."""

    forms = (InverseGamma, Gamma)
    knowns: ClassVar = ({"mean"},)

    def _prepare(self) -> None:
        self.loc, self.kappa = self._known_normal().mean, math.inf
        self.unknowns = (self._spread_name,)
        self.shape, self.rate = (0.0, 0.0) if self.prior is None else self.prior._terms

    def shortfall(self, statistic: Moments) -> Value:
        return 1.0 * (self._updated(statistic)[3] == 0)

    def posterior(self, statistic: Moments) -> Distribution:
        return self._member(*self._updated(statistic)[2:])


class NormalBoth(_UnknownSpread):
    """A Normal-Inverse-Gamma or a Normal-Gamma.

    Jeffreys' prior for the two taken separately is ∝ 1 / variance, and gives the t interval.
    """

    forms = (NormalInverseGamma, NormalGamma)

    def _prepare(self) -> None:
        if self.prior is not None and self.prior.event_shape:
            raise ParameterError(
                'The prior\'s loc must be one number. For coefficients, use Belief("linear", ...).'
            )
        self.unknowns = "mean", self._spread_name
        own = None if self.prior is None else [getattr(self.prior, n) for n in self.form.parameters]
        self.loc, self.kappa, self.shape, self.rate = own or (0.0, 0.0, -0.5, 0.0)

    def shortfall(self, statistic: Moments) -> Value:
        lacking = np.maximum(rows_beyond(statistic.weight, 1.0), statistic.sd == 0)
        return lacking * (self.prior is None)

    def posterior(self, statistic: Moments) -> Distribution:
        return self._member(*self._updated(statistic))

    def marginals(self, distribution: Value) -> dict[str, Univariate]:
        return {name: distribution.marginal(name) for name in self.unknowns}
