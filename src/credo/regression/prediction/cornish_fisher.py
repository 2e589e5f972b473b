"""Quantiles of many rows' linear predictors from four moments, by Cornish and Fisher's expansion.

The means are those of all the draws, and so are the coefficients' covariances. The rest comes from
some of the draws, in single precision. A row that is too far from normal gets no answer here.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from credo.formula.design import Encoded
from credo.numerics.arrays import Floats, Integers, evenly_spaced
from credo.numerics.compiling import loop
from credo.numerics.simd.vectors import WIDTH, load, spread, total
from credo.regression.prediction.linear import LinearPredictors, group_terms

FEW_DRAWS = 1024
MOST_SCORE = 2.6
"""The expansion is trusted up to this normal score, which is that of a 99% interval."""

_MOST_SKEWNESS, _KURTOSES, _MOST_CANCELLED = 0.7, (-0.6, 1.2), 1e4


def fewer_draws(linear: LinearPredictors) -> LinearPredictors:
    """Evenly spaced draws, in which the coefficients have the means and covariances of them all."""
    draws, count = linear.draws, linear.model.coefficient_count
    few = draws.take(evenly_spaced(FEW_DRAWS, draws.shape[1]), axis=1)
    varies = np.flatnonzero(np.ptp(few[:count], axis=1) > 0)
    if 0 < len(varies) <= FEW_DRAWS // 4:
        means = (whole := draws[varies]).mean(axis=1, keepdims=True)
        root = np.asarray(np.linalg.qr((whole - means).T / math.sqrt(draws.shape[1]), mode="r"))
        white, own = np.linalg.qr((few[varies] - few[varies].mean(axis=1, keepdims=True)).T)
        signs = np.sign(root.diagonal()) * np.sign(own.diagonal())
        few[varies] = means + root.T @ (white * signs).T * math.sqrt(FEW_DRAWS)
    return LinearPredictors(linear.model, few, linear.seed)


@dataclass(frozen=True, eq=False)
class RowQuantiles:
    """Those of the main linear predictor plus ``extra``, which has a value for each of ``few``."""

    few: LinearPredictors
    extra: Floats

    @cached_property
    def _standardised(self) -> tuple[Floats, Floats]:
        """Each parameter's deviations over their largest size, and that size.

        A new group's effects stand in the place of their sds, and ``extra`` comes last.
        """
        few, rng = self.few, np.random.default_rng(1)  # The noise in ``extra`` has seed 0.
        deviations = np.vstack([few.draws, self.extra])
        for own in few.model.covariances:
            white = rng.permuted(np.tile(few.scores, (own.width, 1)), axis=1)
            deviations[own.start : own.start + own.width] = np.einsum(
                "sij,js->is", few.roots[own.start], white
            )
        deviations -= deviations.mean(axis=1, keepdims=True)
        sizes = abs(deviations).max(axis=1)
        deviations /= np.where(sizes > 0, sizes, 1.0)[:, None]
        return np.ascontiguousarray(deviations, np.float32), sizes

    def deviations(self, encoded: Encoded, rows: slice, scores: Floats) -> Floats:
        """How far from its mean each row has the quantile of each normal score, or else NaN."""
        model, (draws, sizes) = self.few.model, self._standardised
        own, count = model.main.coefficients[0], len(range(encoded.rows)[rows])
        given = {each.position: each.values[rows] - each.shift for each in encoded.dense}
        terms: list[tuple[ArrayLike, ArrayLike]] = [
            (own[j], given.get(j, 1.0)) for j in model.design.dense.tolist()
        ]
        for start, _, codes, values in encoded.slots:
            scale = (codes[rows] >= 0) * (1.0 if values is None else values[rows])
            terms.append((own[start + codes[rows].clip(0)], scale))
        for term in (each for each in group_terms(model, encoded) if each.place == 0):
            for k, (effects, values) in enumerate(
                zip(term.covariance.effects.T, term.columns, strict=True)
            ):
                codes = term.codes[rows]
                scale = ((codes >= 0) | bool(term.new)) * (1.0 if values is None else values[rows])
                terms.append(
                    (np.where(codes < 0, term.covariance.start + k, effects[codes]), scale)
                )
        terms += [(len(sizes) - 1, 1.0)] * bool(sizes[-1])
        places, weights = np.empty((len(terms), count), np.intp), np.empty((len(terms), count))
        for k, term_parts in enumerate(terms):
            places[k], weights[k] = term_parts
        out, work = np.empty((len(scores), count)), np.empty(len(terms), np.float32)
        _expand(draws, sizes, places, weights, scores, out, work)
        return out


@loop
def _expand(
    draws: Floats,
    sizes: Floats,
    places: Integers,
    weights: Floats,
    scores: Floats,
    out: Floats,
    shares: Floats,
) -> None:
    zero = spread(np.float32(0.0))
    for row in range(out.shape[1]):
        whole = 1e-300
        for k in range(len(shares)):
            whole += abs(weights[k, row]) * sizes[places[k, row]]
        for k in range(len(shares)):
            shares[k] = weights[k, row] * sizes[places[k, row]] / whole
        second = third = fourth = zero
        for first in range(0, FEW_DRAWS, 4 * WIDTH):
            a = b = c = d = zero
            for k in range(len(shares)):
                at, share = places[k, row] * FEW_DRAWS + first, spread(shares[k])
                a += share * load(draws, at)
                b += share * load(draws, at + WIDTH)
                c += share * load(draws, at + 2 * WIDTH)
                d += share * load(draws, at + 3 * WIDTH)
            aa, bb, cc, dd = a * a, b * b, c * c, d * d
            second += (aa + bb) + (cc + dd)
            third += aa * a + bb * b + cc * c + dd * d
            fourth += aa * aa + bb * bb + cc * cc + dd * dd
        variance = total(second) / FEW_DRAWS
        sd = math.sqrt(variance)
        skewness = total(third) / (FEW_DRAWS * variance * sd)
        kurtosis = total(fourth) / (FEW_DRAWS * variance * variance) - 3
        usual = abs(skewness) < _MOST_SKEWNESS and _KURTOSES[0] < kurtosis < _KURTOSES[1]
        sd = sd * whole if usual and sd * _MOST_CANCELLED > 1 else math.nan
        linear, cubic = 1 - kurtosis / 8 + skewness**2 * (5 / 36), kurtosis / 24 - skewness**2 / 18
        for k in range(len(scores)):
            z = scores[k]
            out[k, row] = sd * (z * (linear + cubic * z * z) + skewness * (1 / 6) * (z * z - 1))
