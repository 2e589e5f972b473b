"""The density of some rows under a fit without them, by refitting and Bennett's bridge.

That density is the ratio of two evidences. An average over the refit's draws misses it where the
rows would pull the posterior far, so fits with the rows partly left in fill the gap.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from credo.analysis.draws import thinned
from credo.analysis.pointwise import ObservedRows
from credo.analysis.training import problem_of, recounted
from credo.data.chunks.base import Chunks
from credo.errors import FitError
from credo.numerics.arrays import Floats
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.solve import solve

_MOST_ERROR, _MOST_STEPS, _DRAWS = 0.1, 16, 4096


class LeftOut(NamedTuple):
    """Some ``rows`` of one ``chunk``, whose likelihood with these ``weights`` is wanted.

    The fit holds the power ``share`` of that likelihood. ``integrated`` gives its log at some
    draws with the rows' own effects integrated out, given whether those draws have seen the rows.
    """

    chunk: int
    rows: slice
    weights: Floats
    share: float = 1.0
    integrated: Callable[[Floats, bool], Floats] | None = None


def log_density_without(
    fit: FittedRegression, chunks: list[ObservedRows], out: LeftOut, rng: np.random.Generator
) -> float | None:
    """It is None if a fit fails its checks, or the bridge's error cannot be made small."""
    own, counts = chunks[out.chunk], fit.model.design.counts

    @cache
    def draws(power: float) -> Floats:
        if power == out.share:
            return thinned(fit, _DRAWS)
        weights = own.weights.copy()
        weights[out.rows] -= (removed := (out.share - power) * out.weights)
        if (left := counts.weight - float(removed @ own.trials[out.rows])) <= 0:
            raise FitError("No row is left.")
        fewer = replace(own, outcome=own.outcome._replace(weights=weights))
        rest = Chunks[ObservedRows]([fewer if each is own else each for each in chunks], ())
        problem = problem_of(recounted(fit.model, counts._replace(weight=left)), rest)
        if not (answer := solve(problem, fit.plan, rng)).diagnostics.ok:
            raise FitError(answer.diagnostics.verdict)
        return thinned(replace(fit, answer=answer), _DRAWS)

    @cache
    def logs(power: float) -> Floats:
        return own.log_likelihood(LinearPredictors(fit.model, draws(power)), out.rows, out.weights)

    try:  # Under flat priors, the other rows may not determine every coefficient.
        if out.integrated is not None:
            value, error = bridge(*(out.integrated(draws(t), bool(t)) for t in (0.0, 1.0)))
            if error <= _MOST_ERROR:
                return value
        total, steps = 0.0, [(0.0, 1.0)]
        for _ in range(2 * _MOST_STEPS):
            low, high = steps.pop()
            value, error = bridge((high - low) * logs(low), (high - low) * logs(high))
            if not error <= _MOST_ERROR:
                middle = math.sqrt(low * high) or high / 8
                steps += [(middle, high), (low, middle)]
                continue
            total += value
            if not steps:
                return total
    except FitError:
        pass
    return None


def bridge(before: Floats, after: Floats) -> tuple[float, float]:
    """log E[likelihood] and its error, from its logs at draws without it and with it.

    This is Bennett's (1976) acceptance ratio. A third of the draws count as independent.

    >>> rng = np.random.default_rng(0)
    >>> round(bridge(rng.normal(0, 2, 9000), rng.normal(4, 2, 9000))[0], 1)
    2.0
    """
    both = np.append(before, after)
    low, high = both[np.isfinite(both)].min(initial=0.0), both[np.isfinite(both)].max(initial=0.0)
    for _ in range(80):
        value = float(low + high) / 2
        sides = -np.logaddexp(0, value - before), -np.logaddexp(0, after - value)
        first, second = (np.logaddexp.reduce(own) - math.log(len(own)) for own in sides)
        low, high = (value, high) if first > second else (low, value)
    shares = (np.exp(own - own.max()) for own in sides)
    return value, math.sqrt(sum(3 * own.var() / own.mean() ** 2 / len(own) for own in shares))
