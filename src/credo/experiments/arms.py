"""What is kept of each arm of a test, and the posterior of its mean for each kind of outcome."""

from typing import Any, NamedTuple

import numpy as np

from credo.conjugate.batch import Batch
from credo.conjugate.catalogue import find_pair
from credo.conjugate.counting import Totals
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.core.domains import COUNT, NON_NEGATIVE, REAL
from credo.errors import ParameterError
from credo.experiments.comparison import Contenders
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.statistics.moments import Moments

KINDS = ("conversion", "count", "mean", "revenue")
_FAMILIES = {"conversion": "Binomial", "count": "Poisson"}
_POOLED_ROWS = 5.0
"""How many rows the dispersion of all the arms counts as, beside an arm's own."""


class Arm(NamedTuple):
    """The ``Moments`` of the outcome for each unit, then the rows, the sum and any fractions.

    A unit is a visitor, or a unit of exposure. These serve every kind of outcome.
    """

    weight: Value = 0.0
    centre: Value = 0.0
    residue: Value = 0.0
    sd: Value = 0.0
    low: Value = np.inf
    high: Value = -np.inf
    rows: Value = 0.0
    total: Value = 0.0
    fractions: Value = 0.0

    @property
    def moments(self) -> Moments:
        return Moments(*self[:6])

    def merge(self, other: "Arm") -> "Arm":
        sums = (mine + theirs for mine, theirs in zip(self[6:], other[6:], strict=True))
        return Arm(*self.moments.merge(other.moments), *sums)

    @property
    def natural_kind(self) -> str:
        """The kind that the values suggest. Whole numbers alone do not make counts."""
        low, high = self.low.min(initial=np.inf), self.high.max(initial=-np.inf)
        if low >= 0 and high <= 1 and not self.fractions.any():
            return "conversion"
        return "revenue" if low == 0 else "mean"


def summarise_arms(batch: Batch, kind: str | None) -> Arm:
    """From rows, or from totals with their trials or exposure. A second column is an sd."""
    if batch.x.ndim == 2:
        return _of_means(batch, kind)
    x, sizes = batch.x, batch.given
    if kind in _FAMILIES:
        family = "Bernoulli" if kind == "conversion" and sizes is None else _FAMILIES[kind]
        find_pair(family, "jeffreys", {}).summarise(batch._replace(groups=None, weights=None))
    else:
        batch.require_within(NON_NEGATIVE if kind == "revenue" else REAL, f"A {kind or 'value'}")
    total, fractions = batch.total(x), batch.total(1.0 * (x != np.floor(x)))
    if sizes is None:
        moments = _moments(batch, x, None)
        return Arm(*moments, moments.weight, total, fractions)
    moments = _moments(batch, x / np.where(sizes > 0, sizes, 1.0), sizes)
    if kind == "count":
        return Arm(*moments, batch.total(1.0 * (sizes > 0)), total, fractions)
    sd, ones = np.sqrt((moments.mean * (1 - moments.mean)).clip(0)), np.ones(batch.count)
    return Arm(*moments._replace(sd=sd, low=0 * ones, high=ones), moments.weight, total, fractions)


def _moments(batch: Batch, values: Floats, sizes: Floats | None) -> Moments:
    weights = batch.weights
    if sizes is not None:
        weights = sizes if weights is None else weights * sizes
    assert batch.groups is not None
    return Moments.of_groups(values, batch.groups, batch.count, weights)


def _of_means(batch: Batch, kind: str | None) -> Arm:
    (means, sds), sizes = batch.x.T, batch.given
    batch._replace(x=means).require_within(NON_NEGATIVE if kind == "revenue" else REAL, "A mean")
    batch._replace(x=sds).require_within(NON_NEGATIVE, "An sd")
    batch.require_within(COUNT, "Trials", given=True)
    moments = _moments(batch, means, sizes)
    within = batch.total((sizes - 1).clip(0) * sds**2) / (moments.weight + (moments.weight == 0))
    moments = moments._replace(sd=np.hypot(moments.sd, np.sqrt(within)))
    return Arm(*moments, moments.weight, batch.total(sizes * means), batch.total())


def require_prior(kind: str, prior: Any) -> None:
    if prior is not None and kind not in _FAMILIES:
        raise ParameterError(
            f"Only conversions and counts take a prior, and this outcome's kind is {kind}. "
            "Leave it out, or use credo.regress."
        )
    if prior is not None:
        find_pair(_FAMILIES[kind], prior, {})


def rows_needed(kind: str, arms: Arm) -> Floats:
    """The fewest further rows with which each arm could have a posterior with a mean."""
    if kind in _FAMILIES:
        return np.asarray(1.0 * (arms.weight == 0))
    constant = arms.sd == 0 if kind == "mean" else not arms.total.any()
    return np.asarray(np.maximum(np.ceil(3 - arms.weight), constant))


def dispersions(arms: Arm) -> Floats:
    """How many times a Poisson's variance the counts in each arm have, and at least 1."""
    freedom = np.where(arms.total > 0, arms.rows - 1, 0.0).clip(0)
    pearson = (freedom > 0) * arms.moments.squares / np.where(freedom > 0, arms.moments.mean, 1.0)
    pooled = pearson.sum() / freedom.sum() if freedom.any() else 1.0
    return np.asarray(((pearson + _POOLED_ROWS * pooled) / (freedom + _POOLED_ROWS)).clip(1))


def posteriors(kind: str, arms: Arm, prior: Any) -> tuple[Contenders, float]:
    """The posterior of each arm's mean less an origin, and that origin."""
    moments = arms.moments
    if kind in _FAMILIES:
        pair = find_pair(_FAMILIES[kind], prior or "jeffreys", {})
        sums = np.array([arms.total, arms.weight - arms.total * (kind == "conversion")])
        sums = sums / dispersions(arms) if kind == "count" else sums
        posterior = pair.posterior(Totals(arms.rows, sums.T))
        return Contenders(type(posterior), posterior._arguments()), 0.0
    if kind == "mean":
        origin, df = float(np.median(moments.centre)), moments.weight - 1
        parameters = {"df": df, "loc": moments.distance(origin), "scale": moments.sd / np.sqrt(df)}
        return Contenders(StudentT, parameters), origin

    # Each arm gains half a visitor who spends nothing, and half of one who spends the amount in
    # which the test's revenue typically comes. Where all orders are equal, that is Jeffreys' prior.
    sizes = np.hypot(moments.mean, moments.sd)
    half = 0.5 * float((sizes * (moments.weight * sizes / arms.total.sum())).sum())
    moments = moments.merge(Moments(1.0, half, 0.0, half, 0.0, 2 * half))
    shape = (moments.weight + 1) * (moments.mean / moments.sd) ** 2
    return Contenders(Gamma, {"shape": shape, "rate": shape / moments.mean}), 0.0
