"""When to name a winner, by a mixture sequential probability ratio test, and the sample size.

A test that is looked at again and again uses Robbins's normal mixture boundary (1970).
"""

import math
from collections.abc import Sequence
from numbers import Real

from credo.distributions.continuous.normal import Normal
from credo.errors import ParameterError
from credo.experiments.sample_ratio import read_split
from credo.numerics.arrays import tails, whole_number
from credo.numerics.keywords import strict

_STANDARD = Normal(0.0, 1.0)


def threshold(prob: float, growth: float | None) -> float:
    """The probability of being best that makes a winner, at ``growth`` times the first look's size.

    Two equal arms ever reach it with a chance of at most 2 (1 − ``prob``), which is what a single
    look has. That is what None stands for.

    >>> [round(threshold(0.95, growth), 4) for growth in (None, 1, 7, 100)]
    [0.95, 0.9994, 0.9971, 0.9989]
    """
    if growth is None or prob <= 0.5:
        return prob
    squared = (1 + 1 / growth) * (math.log1p(growth) - 2 * math.log(2 * (1 - prob)))
    return max(float(_STANDARD.cdf(math.sqrt(squared))), prob)


@strict
def visitors_needed(
    baseline: float,
    lift: float,
    *,
    sd: float | None = None,
    split: str | Sequence[float] = (1, 1),
    power: float = 0.8,
    prob: float = 0.95,
    looks: int = 1,
) -> int:
    """The visitors, in all arms together, with which an arm that has this ``lift`` would win.

    ``baseline`` is the control's conversion rate, or its mean beside its ``sd``. ``lift`` is a
    share of that, so 0.1 is 10%. ``split`` has each arm's share, with the control's first.
    ``power`` is the chance of the win, and ``looks`` the number of equal tables that will be added
    to a state file. It is a normal approximation.

    >>> visitors_needed(0.10, 0.2), visitors_needed(0.10, 0.2, looks=14)
    (6047, 12965)
    """
    shares = read_split(split)
    if shares is None or isinstance(shares, str):
        raise ParameterError('split= must list the arms\' shares, as in "50/50".')
    shares = list(shares.values()) if isinstance(shares, dict) else shares
    variances = outcome_variances(baseline, lift, sd)
    growth = None if whole_number("looks", looks) == 1 else looks
    tails(prob)
    return sample_size(variances, shares, power, threshold(prob, growth))


def outcome_variances(baseline: float, lift: float, sd: float | None) -> tuple[float, float]:
    """The variance of one visitor in the control and with the lift, in units of the difference."""
    for name, value in {"baseline": baseline, "lift": lift, "sd": 1 if sd is None else sd}.items():
        if not isinstance(value, Real) or not 1e-100 < abs(value) < 1e100:
            raise ParameterError(f"{name} must be a number other than 0, not {value!r}.")
    if sd is not None:
        return ((sd / baseline / lift) ** 2,) * 2
    rates = baseline, baseline * (1 + lift)
    if not (min(rates) > 0 and max(rates) < 1):
        raise ParameterError(
            f"Conversion rates lie between 0 and 1, but these are {rates[0]:g} and {rates[1]:g}. "
            "Write 5% as 0.05, or for a mean give its sd= too."
        )
    control, lifted = (rate * (1 - rate) / (baseline * lift) ** 2 for rate in rates)
    return control, lifted


def sample_size(
    variances: tuple[float, float], shares: Sequence[float], power: float, needed: float
) -> int:
    """Visitors in all, for P(best) to reach ``needed``. Rivals share the risk, by Bonferroni."""
    if not isinstance(power, Real) or not 0.5 <= power < 1:
        raise ParameterError(f"power must be at least 0.5 and below 1, not {power!r}.")
    rivals = len(shares) - 1
    score = sum(float(_STANDARD.quantile(1 - (1 - p) / rivals)) for p in (needed, power))
    variance = variances[0] / min(shares[:1] if rivals == 1 else shares)
    return math.ceil(max(score, 0) ** 2 * (variance + variances[1] / min(shares[1:])) * sum(shares))
