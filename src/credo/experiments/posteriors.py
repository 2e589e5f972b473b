"""The posterior of each arm's mean, for each kind of outcome.

The default prior is half an event, among as many visitors as bring one at the rate of all the arms
together. So an arm that has seen nothing yet stands with the rest, and not above them. An arm's
own rate takes that place where it is higher, so the prior moves it by half an event at most.
"""

import numpy as np

from credo.conjugate.catalogue import find_pair
from credo.conjugate.counting import Totals
from credo.distributions.continuous.beta import Beta
from credo.distributions.continuous.gamma import Gamma
from credo.distributions.continuous.student_t import StudentT
from credo.errors import ParameterError
from credo.experiments.arms import Arm
from credo.experiments.comparison import ArmPosteriors
from credo.experiments.cuped import Adjustment
from credo.experiments.settings import ArmPrior
from credo.numerics.arrays import Floats
from credo.numerics.primitives import Value
from credo.statistics.moments import Moments

_FAMILIES = {"conversion": "Binomial", "count": "Poisson"}
_POOLED_ROWS = 5.0
"""How many rows the dispersion of all the arms counts as, beside an arm's own."""
_POOLED_SHARE, _POOLED_ORDERS = 0.75, 100.0
"""How far a tiny arm's size of order rises to that of all arms, and the orders that halve that."""
_SKEWED_SHARE, _CHANCE_SKEW = 0.8, 0.5
"""The same share for skewed measurements, and the log ratio of reaches that counts as no skew."""


def require_prior(kind: str, prior: ArmPrior) -> None:
    if kind in _FAMILIES and prior is not None:
        find_pair(_FAMILIES[kind], prior, {})
    elif prior not in (None, "jeffreys"):
        raise ParameterError(
            f"Only conversions and counts take a prior, and this outcome's kind is {kind}. "
            "Leave it out, or use credo.regress."
        )


def rows_needed(kind: str, arms: Arm, adjusted: bool) -> Floats:
    """The fewest further rows with which each arm could have a posterior with a mean."""
    if kind in _FAMILIES and not adjusted:
        return np.asarray(1.0 * (arms.weight == 0))
    constant = arms.sd == 0 if kind == "mean" else not (arms.total.any() or arms.sd.any())
    return np.asarray(np.maximum(np.ceil(3 - arms.weight), constant))


def dispersions(arms: Arm) -> Floats:
    """How many times a Poisson's variance the counts in each arm have, and at least 1."""
    freedom = np.where(arms.total > 0, arms.rows - 1, 0.0).clip(0)
    pearson = (freedom > 0) * arms.moments.squares / np.where(freedom > 0, arms.moments.mean, 1.0)
    pooled = pearson.sum() / freedom.sum() if freedom.any() else 1.0
    return np.asarray(((pearson + _POOLED_ROWS * pooled) / (freedom + _POOLED_ROWS)).clip(1))


def posteriors(
    kind: str, arms: Arm, prior: ArmPrior, adjustment: Adjustment | None
) -> ArmPosteriors:
    if kind == "mean":
        return _of_means(arms.moments, adjustment, 1.0 if prior else _skew_pooling(arms))
    if kind != "revenue" and adjustment is None:
        return _of_events(kind, arms, prior)
    moments, order = _with_half_an_order(arms, prior)
    widening = _pooling(arms, moments, abs(order)) if kind == "revenue" and prior is None else 1.0
    if adjustment is not None:
        return _of_means(moments, adjustment, widening)
    return _of_revenue(arms, moments._replace(sd=moments.sd * widening), order)


def _of_events(kind: str, arms: Arm, prior: ArmPrior) -> ArmPosteriors:
    sums = np.array([arms.total, arms.weight - arms.total * (kind == "conversion")])
    sums = sums / dispersions(arms) if kind == "count" else sums
    if prior is not None:
        posterior = find_pair(_FAMILIES[kind], prior, {}).posterior(Totals(arms.rows, sums.T))
        return ArmPosteriors(type(posterior), posterior._arguments())
    events, rest = sums
    if kind == "count":
        centre = np.maximum((events.sum() + 0.5) / rest.sum(), events / rest)
        return ArmPosteriors(Gamma, {"shape": events + 0.5, "rate": rest + 0.5 / centre})
    # Of the pooled odds and the arm's own, those nearer to even. At even, this is Jeffreys' prior.
    pooled = np.full(len(events), (events.sum() + 0.5) / (rest.sum() + 0.5))
    with np.errstate(divide="ignore"):
        odds = np.median([pooled, events / rest, np.ones(len(events))], axis=0)
    return ArmPosteriors(Beta, {"a": events + odds.clip(1) / 2, "b": rest + (1 / odds).clip(1) / 2})


def _with_half_an_order(arms: Arm, prior: ArmPrior) -> tuple[Moments, float]:
    """The moments with the prior's visitors added, and the order in which revenue typically comes.

    Where all orders are equal, this is the prior of conversions.
    """
    moments, gross = arms.moments, arms.gross
    sizes = np.hypot(moments.mean, moments.sd)
    order = float((sizes * (moments.weight * sizes / (gross.sum() or sizes.sum()))).sum())
    rates = np.maximum(gross.sum() / arms.weight.sum(), gross / arms.weight) / order
    share = 0.5 if prior is not None or not gross.any() else rates.clip(max=0.5)
    signed = order if arms.total.sum() >= 0 else -order
    spread = order * np.sqrt(share * (1 - share))
    return moments.merge(Moments(0.5 / share, share * signed, 0.0, spread, 0.0, 0.0)), signed


def _pooling(arms: Arm, moments: Moments, order: float) -> Floats:
    """The factor on each arm's sd that raises its typical order, Σx² / Σ|x|, towards that of all.

    Under heavy tails a small arm has mostly missed its largest orders, and so looks both poor and
    certain. Arms of one size miss alike, so they stay as they are. None is narrowed, as its large
    orders may be its own. The constants come from simulation.
    """
    orders = arms.gross / order + 0.5
    own = moments.weight * (np.hypot(moments.mean, moments.sd) / order) ** 2 / orders
    share = _POOLED_SHARE * (1 - arms.weight / arms.weight.max()) / (1 + orders / _POOLED_ORDERS)
    return np.asarray(own.clip(max=1) ** (-0.5 * share))


def _skew_pooling(arms: Arm) -> Floats:
    """The factor that raises a smaller arm's sd towards that of all, as far as values are skewed.

    The reason is that of ``_pooling``. Skew is the ratio of the values' reaches above and below
    their means. Rows of totals do not show it, as their range cannot hold their variance.
    """
    moments = arms.moments
    unit = moments.sd.max()
    above, below = (abs(moments.distance(end)).max() / unit for end in (arms.high, arms.low))
    skew = abs(np.log(above / below)) if above * below > 0.999 else 0.0
    share = np.clip(skew - _CHANCE_SKEW, 0, _SKEWED_SHARE) * (1 - arms.weight / arms.weight.max())
    sds = moments.sd / unit
    return np.asarray((np.average(sds**2, weights=arms.weight) / sds**2).clip(1) ** (share / 2))


def _of_revenue(arms: Arm, moments: Moments, order: float) -> ArmPosteriors:
    """A Gamma with the moments of the Bayesian bootstrap, moved down as far as refunds reach."""
    refunds = np.maximum(arms.refunds, -arms.total) + max(-order, 0.0) / 2
    largest = max(-arms.low.min(), -order, 0.0)
    origin = -float(((refunds + 3 * np.sqrt(largest * refunds)) / moments.weight).max())
    shape = (moments.weight + 1) * (moments.distance(origin) / moments.sd) ** 2
    return ArmPosteriors(Gamma, {"shape": shape, "rate": shape / moments.distance(origin)}, origin)


def _of_means(moments: Moments, adjustment: Adjustment | None, widening: Value) -> ArmPosteriors:
    origin, df = float(np.median(moments.centre)), moments.weight - 1
    loc, scale = moments.distance(origin), moments.sd / np.sqrt(df)
    if adjustment is not None:
        loc, scale, df = adjustment.applied(loc, moments)
    return ArmPosteriors(StudentT, {"df": df, "loc": loc, "scale": scale * widening}, origin)
