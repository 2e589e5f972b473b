"""The posterior of a few linear forms in each of many rows: their covariances and quantiles.

The draws are held in single precision, so that a row visits a thousand in a fifth of a microsecond.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from credo.numerics.arrays import Floats, Integers, evenly_spaced
from credo.numerics.compiling import jitable, loop
from credo.numerics.primitives import Value
from credo.numerics.simd.vectors import (
    WIDTH,
    ahead,
    aligned,
    aligned_empty,
    load,
    spread,
    store,
    total,
)
from credo.regression.prediction.moment_tensors import MomentTensors

Form: TypeAlias = list[tuple[ArrayLike, ArrayLike]]
"""Terms to add up. Each has the place of a variable and its weight, for all rows or for each."""

DrawArrays: TypeAlias = tuple[Floats, Floats, Floats]

MOST_MATCHED = 128

_STRIDE, _AMPLE = 4 * WIDTH, 4096
_MOST_IN_TENSORS, _LEAST_TENSOR_ROWS = 15, 1000
_BINS, _REACH, _WILD = 512, 8.0, 30.0  # A histogram's bins, its sds each way, its most kurtosis.
_MOST_SKEWNESS, _KURTOSES, _MOST_CANCELLED = 0.5, (-0.6, 0.7), 1e4


def thinning(most: int, count: int) -> Integers:
    """Which of so many draws a table keeps."""
    return evenly_spaced(min(most, count) // _STRIDE * _STRIDE, count)


class Forms(NamedTuple):
    """The terms of some forms, as (terms, rows). Those of each run between two of the ``ends``."""

    places: Integers
    weights: Floats
    ends: Integers

    @classmethod
    def of(cls, forms: Sequence[Form], rows: int) -> "Forms":
        terms = [term for form in forms for term in form]
        places, weights = np.empty((len(terms), rows), np.intp), np.empty((len(terms), rows))
        for k, term in enumerate(terms):
            places[k], weights[k] = term
        return cls(places, weights, np.cumsum([0, *map(len, forms)]))

    def combined(self, factors: Floats) -> "Forms":
        """The one form that is their sum, with a factor for each in each row."""
        weights = self.weights * factors.repeat(np.diff(self.ends), axis=0)
        return Forms(self.places, weights, self.ends[[0, -1]])

    def take(self, rows: Integers) -> "Forms":
        return Forms(self.places.take(rows, axis=1), self.weights.take(rows, axis=1), self.ends)


@dataclass(frozen=True, eq=False)
class DrawTable:
    """Each variable is its mean, plus its size times ``deviations`` that are at most about 1."""

    means: Floats
    sizes: Floats
    deviations: NDArray[Any]

    @classmethod
    def of(cls, blocks: Sequence[Floats], kept: Integers) -> "DrawTable":
        """The ``kept`` draws of some blocks of variables, with the means of all the draws.

        If both are few, they have the covariances of all the draws too.
        """
        means = np.concatenate([block.mean(axis=1) for block in blocks])
        few = np.vstack([block.take(kept, axis=1) for block in blocks])
        few -= few.mean(axis=1, keepdims=True)
        sizes = abs(few).max(axis=1)
        few /= (units := np.where(sizes > 0, sizes, 1.0)[:, None])
        thinned = len(kept) < min(blocks[0].shape[1], _AMPLE)
        if thinned and len(few) <= MOST_MATCHED and np.isfinite(means).all():
            whole = np.vstack(blocks)
            whole -= means[:, None]
            whole /= units
            few = _matched(few, whole @ whole.T / whole.shape[1])
        deviations = aligned_empty(few.shape, np.float32)
        deviations[:] = few
        return cls(means, sizes, deviations)

    def moments(self, forms: Forms) -> tuple[Floats, Floats]:
        """The means (forms, rows), and the Cholesky factors (forms, forms, rows) of covariances."""
        count, rows = len(forms.ends) - 1, forms.places.shape[1]
        means, roots = np.empty((count, rows)), np.zeros((count, count, rows))
        _moments(self._arrays, *forms, means, roots, self._room(forms))
        return means, roots

    def quantiles(self, form: Forms, scores: Floats) -> Floats:
        """One form's quantiles (scores, rows) at some normal scores.

        They come from four moments, by Cornish and Fisher's expansion, and are NaN in a row that
        is too far from normal for that.
        """
        rows = form.places.shape[1]
        if len(self.means) <= _MOST_IN_TENSORS and rows >= _LEAST_TENSOR_ROWS and self._tensors:
            shapes = self._tensors.shapes(form.places, form.weights)
        else:
            shapes = np.empty((5, rows))
            _shapes(self._arrays, form.places, form.weights, shapes, self._room(form))
        mean, size, sd, skewness, kurtosis = shapes
        usual = (
            (abs(skewness) < _MOST_SKEWNESS) & (kurtosis > _KURTOSES[0]) & (kurtosis < _KURTOSES[1])
        )
        scale, z = np.where(usual & (sd * _MOST_CANCELLED > 1), size * sd, np.nan), scores
        terms = [z, (z**2 - 1) / 6, (z**3 - 3 * z) / 24, (5 * z - 2 * z**3) / 36, z**0]
        skewed = scale * skewness
        return np.asarray(
            np.transpose(terms) @ [scale, skewed, scale * kurtosis, skewed * skewness, mean]
        )

    def counted(self, form: Forms, scores: Floats) -> Floats:
        """The same from a histogram, with NaN only for a very long tail."""
        out = np.empty((len(scores), form.places.shape[1]))
        _counted(self._arrays, form.places, form.weights, scores, out, self._room(form))
        return out

    @property
    def _arrays(self) -> DrawArrays:
        return self.means, self.sizes, self.deviations

    @cached_property
    def _tensors(self) -> MomentTensors | None:
        sound = np.isfinite(self.sizes).all() and self.sizes.any()
        return MomentTensors.of(*self._arrays) if sound else None

    def _room(self, forms: Forms) -> NDArray[np.float32]:
        """For one row's deviations in each form, and its terms' shares."""
        size = (len(forms.ends) - 1) * self.deviations.shape[1] + len(forms.places)
        return np.empty(size + WIDTH, np.float32)


def _matched(draws: Floats, covariance: Floats) -> Floats:
    """Centred draws, stretched as little as gives them this ``covariance``."""
    variances, axes = np.linalg.eigh(draws @ draws.T / draws.shape[1])
    varies = variances > 1e-10 * variances[-1]
    axes, sds = axes[:, varies], np.sqrt(variances[varies])
    ratios, turn = np.linalg.eigh((axes / sds).T @ covariance @ (axes / sds))
    stretch = (turn * (np.sqrt(ratios.clip(0)) - 1)) @ turn.T
    return np.asarray(draws + (axes * sds) @ stretch @ (axes / sds).T @ draws)


@jitable
def _add_up(
    table: DrawArrays, places: Integers, weights: Floats, start: int, end: int, row: int, out: Value
) -> tuple[float, float]:
    """One row's mean and size, and in ``out`` its deviations, which are followed by spare room."""
    means, sizes, draws = table
    count, mean, size = draws.shape[1], 0.0, 1e-300
    for k in range(start, end):
        mean += weights[k, row] * means[places[k, row]]
        size += abs(weights[k, row]) * sizes[places[k, row]]
    for k in range(start, end):
        out[count + k] = weights[k, row] * sizes[places[k, row]] * (1 / size)
    for first in range(0, count, _STRIDE):
        a = b = c = d = spread(np.float32(0.0))
        for k in range(start, end):
            at, share = places[k, row] * count + first, spread(out[count + k])
            a += share * load(draws, at)
            b += share * load(draws, at + WIDTH)
            c += share * load(draws, at + 2 * WIDTH)
            d += share * load(draws, at + 3 * WIDTH)
        store(out, first, a)
        store(out, first + WIDTH, b)
        store(out, first + 2 * WIDTH, c)
        store(out, first + 3 * WIDTH, d)
    return mean, size


@loop
def _moments(
    table: DrawArrays,
    places: Integers,
    weights: Floats,
    ends: Integers,
    centres: Floats,
    roots: Floats,
    room: Floats,
) -> None:
    count, units = table[2].shape[1], np.empty(len(centres))
    sums = aligned(room, 0)
    for row in range(centres.shape[1]):
        for i in range(len(centres)):
            out = ahead(sums, i * count)
            mean, units[i] = _add_up(table, places, weights, ends[i], ends[i + 1], row, out)
            centres[i, row] = mean
            for j in range(i + 1):
                even = odd = spread(np.float32(0.0))
                for at in range(0, count, 2 * WIDTH):
                    even += load(out, at) * load(sums, j * count + at)
                    odd += load(out, at + WIDTH) * load(sums, j * count + at + WIDTH)
                left = whole = np.float64(total(even + odd)) / count
                for k in range(j):
                    left -= roots[i, k, row] * roots[j, k, row]
                if j == i:
                    roots[i, i, row] = math.sqrt(left) if left > 1e-6 * whole else 0.0 * whole
                elif roots[j, j, row] > 0:
                    roots[i, j, row] = left / roots[j, j, row]
        for i in range(len(centres)):
            for j in range(i + 1):
                roots[i, j, row] *= units[i]


@jitable
def _shape(deviations: Value, count: int) -> tuple[float, float, float]:
    """Their sd, skewness and excess kurtosis."""
    second = third = fourth = spread(np.float32(0.0))
    for at in range(0, count, 2 * WIDTH):
        a, b = load(deviations, at), load(deviations, at + WIDTH)
        aa, bb = a * a, b * b
        second += aa + bb
        third += aa * a + bb * b
        fourth += aa * aa + bb * bb
    sd = math.sqrt(total(second) / count)
    return sd, total(third) / (count * sd**3), total(fourth) / (count * sd**4) - 3


@loop
def _shapes(
    table: DrawArrays, places: Integers, weights: Floats, out: Floats, room: Floats
) -> None:
    sums = aligned(room, 0)
    for row in range(out.shape[1]):
        out[0, row], out[1, row] = _add_up(table, places, weights, 0, len(places), row, sums)
        out[2, row], out[3, row], out[4, row] = _shape(sums, table[2].shape[1])


@loop
def _counted(
    table: DrawArrays, places: Integers, weights: Floats, scores: Floats, out: Floats, room: Floats
) -> None:
    count, bins = table[2].shape[1], np.empty(_BINS, np.int32)
    sums, cells = aligned(room, 0), np.empty(count, np.uint32)
    ranks = np.array([count * math.erfc(-z / math.sqrt(2)) / 2 for z in scores])
    for row in range(out.shape[1]):
        mean, size = _add_up(table, places, weights, 0, len(places), row, sums)
        sd, _, kurtosis = _shape(sums, count)
        if not (sd * _MOST_CANCELLED > 1 and kurtosis < _WILD):
            out[:, row] = math.nan
            continue
        bins[:], width = 0, 2 * _REACH * sd / _BINS
        for at in range(count):  # Apart from the counting, this loop is vectorised.
            cells[at] = min(max(sums[at] * (1 / width) + _BINS / 2, 0.0), _BINS - 1.0)
        for cell in cells:
            bins[cell] += 1
        place = below = 0
        for k in range(len(ranks)):
            if ranks[k] <= below:
                place = below = 0
            while below + bins[place] < ranks[k]:
                below, place = below + bins[place], place + 1
            within = (ranks[k] - below) / bins[place]
            out[k, row] = mean + size * width * (place + within - _BINS / 2)
