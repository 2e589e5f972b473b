"""Many rows' predictions from a few points each, by the central-difference transform.

Sigma points in a row's inputs (Nørgaard, Poulsen and Ravn, 2000) give a prediction's mean, its
curvature and the direction in which it changes. Its bounds lie in that direction, at the quantiles
that the draws have there, as in second-order reliability methods. A row that bends too much is NaN.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.families.base import OutcomeDistribution
from credo.families.links import IDENTITY, LOG, LOGIT, Link
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.regression.prediction.linear import Rows, group_terms, row_count
from credo.regression.prediction.linear_forms import Forms
from credo.regression.prediction.response import Response, normal_rule
from credo.regression.prediction.row_inputs import MOST_SCORE, RowInputs

_NORMAL, _STEP, _NODES = Normal(0.0, 1.0), math.sqrt(3), 9
_GRID = np.linspace(-3.5, 3.5, 71)  # Normal scores, for a mean that needs more than those nodes.
_MOST_BEND = 0.4  # The sum of the curvatures' sizes, in sds.
_MOST_WIDENING, _SETTLED = 2.5, 0.15  # Of an outcome's normal score: a ratio, and a change.


class Stencil(NamedTuple):
    """A function's value at the centre, and what its values at the sigma points say of it.

    Its mean is ``shift`` from that value, and ``bend`` adds up the sizes of its curvatures.
    """

    centre: Floats
    gradient: Floats
    sd: Floats
    shift: Floats
    bend: Floats

    @classmethod
    def of(cls, values: Floats) -> "Stencil":
        up, down = np.split(values[1:], 2)
        gradient, curvatures = (up - down) / (2 * _STEP), (up + down - 2 * values[0]) / _STEP**2
        sd, shift = np.sqrt(np.square(gradient).sum(axis=0)), curvatures.sum(axis=0) / 2
        return cls(values[0], gradient, sd, shift, abs(curvatures).sum(axis=0))


@dataclass(frozen=True, eq=False)
class SigmaPoints:
    """Predicts a ``response`` as all the draws would. Bounds are at normal scores ± ``score``."""

    response: Response
    inputs: RowInputs
    score: float

    @property
    def width(self) -> int:
        """About how many numbers a row takes in each array."""
        model = self.response.model
        return max((model.linear_predictors + len(model.shared)) ** 2, model.coefficient_count)

    @cached_property
    def _scores(self) -> Floats:
        return np.array([-self.score, 0.0, self.score])

    @cached_property
    def _link(self) -> Link:
        """To the scale on which the expected outcome is nearest to linear in the inputs."""
        link = LOG if self.response.bends else self.response.model.family.link
        return link if link in (IDENTITY, LOG) else LOGIT

    def expected(self, encoded: Encoded, rows: Rows, bounded: bool) -> list[Floats]:
        """The expected outcome's mean and, if ``bounded``, one bound, its median and the other.

        The mean and the median are those of the average over any new groups.
        """
        response, family = self.response, self.response.model.family
        terms = [
            term for term in group_terms(response.model, encoded) if term.codes[rows].min() < 0
        ]
        new = any(term.new for term in terms)
        plain = family.link_gives_mean and not (family.categorical or response.bends)
        if response.affine or (plain and all(term.new for term in terms)):
            form = Forms.of(self.inputs.forms(encoded, rows)[0][:1], row_count(encoded, rows))
            found = self._monotone(form, self._scores[: 3 * bounded])
            if response.affine or self._link is LOGIT:
                return found
        elif bounded or not new:
            found = self._curved(*self.inputs.stacked(encoded, rows), bounded)
        else:
            found = [np.empty(0)]
        if new:
            found[::2] = self.expected(response.at_large(encoded), rows, bounded)[::2]
        return found

    def _monotone(self, form: Forms, scores: Floats) -> list[Floats]:
        """A monotone function of one form has its quantiles, and its mean follows from those."""
        inputs = self.inputs
        if self.response.affine:
            mean = (form.weights * inputs.few.means[form.places]).sum(axis=0)
            ends = inputs.quantiles(form, scores) if len(scores) else ()
            return [*self._through_link(np.array([mean, *ends]))]
        nodes, weights = normal_rule((_NODES,))
        values = self._through_link(etas := inputs.few.quantiles(form, np.append(nodes, scores)))
        found = np.vstack([weights @ values[:_NODES], values[_NODES:]])
        # The nodes suit a logistic up to an sd of 3, and an exponential up to 1.
        sds, reach = (etas[5] - etas[4]) / nodes[5], 3 if self._link is LOGIT else 1
        usual = (sds < reach * self.response.model.unit) & (scores <= MOST_SCORE).all()
        if len(left := np.flatnonzero(~usual)):
            etas = inputs.many.counted(form.take(left), np.append(_GRID, scores))
            values, ends = np.split(self._through_link(etas), [len(_GRID)])
            found[:, left] = [np.average(values, 0, np.exp(-(_GRID**2) / 2)), *ends]
        return [*found]

    def _through_link(self, eta: Floats) -> Floats:
        response, link = self.response, self.response.model.family.link
        mean = eta if response.affine else evaluate(link.inverse, eta)
        return response.transform.inverse(mean) if response.transform else np.asarray(mean)

    def _curved(self, forms: Forms, varied: list[int], bounded: bool) -> list[Floats]:
        centre, roots = self.inputs.fewest.moments(forms)
        plain = Stencil.of(values := self._at(points := _sigma_points(centre, roots), varied))
        mean = np.where(plain.bend <= plain.sd, plain.centre + plain.shift, np.nan)
        if not bounded:
            return [mean]
        # A variance that is unsure has a long tail, which strays far past the sigma points.
        unsure = (points[len(points) - len(varied) :] < 0).any(axis=(0, 1))
        bounds, most_bend = np.empty((3, *mean.shape)), np.where(unsure, 0.2, 1.0) * _MOST_BEND
        for k in range(len(mean)):
            own = Stencil.of(self._straightened(values[:, k]))
            factors = _solved(roots, direction := own.gradient / own.sd)
            reaches = self.inputs.quantiles(forms.combined(factors), self._scores)
            low, middle, high = reaches - (factors * centre).sum(axis=0)
            line = np.einsum("ijr,jr->ir", roots, direction)[:, None] * np.array([low, high])
            lower, upper = self._straightened(self._at(centre[:, None] + line, varied)[:, k])
            # The parabola through those and the centre leaves the curvature across the line.
            below, above = (lower - own.centre) / low, (upper - own.centre) / high
            along = (above - below) / (high - low)
            median = own.centre + middle * (below + along * (middle - low))
            across = np.where(own.bend <= most_bend * own.sd, own.shift - along, np.nan)
            bounds[:, k] = np.array([lower, median, upper]) + across
        return [mean, *evaluate(self._link.inverse, bounds)]

    def _at(self, points: Floats, varied: list[int]) -> Floats:
        """The expected outcome (points, levels, rows) at points (inputs, points, rows)."""
        eta, shared, variances = self.inputs.split(points)
        added = dict(zip(varied, variances, strict=True))
        values = self.response.averaged(self.inputs.linear, eta, added, shared)
        unknown = 0.0 * points[:, 1].sum(axis=0)
        return np.asarray(values.reshape(-1, *points.shape[1:]).swapaxes(0, 1) + unknown)

    def _straightened(self, values: Floats) -> Floats:
        odds = values / (1 - values) if self._link is LOGIT else values
        return values if self._link is IDENTITY else np.log(odds)

    def outcomes(self, encoded: Encoded, rows: Rows, sizes: Floats | None) -> Floats:
        """The bounds on a new outcome, in rows with these trials or errors.

        The normal score of the outcome's cdf is nearly linear in the inputs. So their uncertainty
        asks only for a more extreme quantile of the distribution at the centre.
        """
        inputs, count = self.inputs, row_count(encoded, rows)
        sizes = np.ones(count) if sizes is None else sizes
        if "noise" in inputs.places:
            form = [*inputs.forms(encoded, rows)[0][0], (inputs.places["noise"], sizes)]
            return inputs.quantiles(Forms.of([form], count), self._scores[::2])
        points = _sigma_points(*inputs.fewest.moments(inputs.stacked(encoded, rows)[0]))
        found, scores = np.full(2 * count, np.nan), self._scores[::2].repeat(count)
        left = np.flatnonzero(np.tile(np.isfinite(points).all(axis=(0, 1)) & (sizes > 0), 2))
        wider = scores.copy()
        for first in (True, False):
            if len(left):
                own, last = (points[..., left % count], sizes[left % count]), wider[left]
                guesses = None if first else found[left]
                found[left], wider[left] = self._widened(*own, scores[left], guesses)
                left = left[(abs(wider[left] - last) > _SETTLED) & ~np.isnan(found[left])]
        found[left] = np.nan
        return found.reshape(2, count)

    def _widened(
        self, points: Floats, sizes: Floats, scores: Floats, guesses: Floats | None
    ) -> tuple[Floats, Floats]:
        """Better quantiles than any ``guesses``, and their scores at the centre."""
        middle = self._outcome(points[:, :1], sizes)
        ends = middle.quantile(_NORMAL.cdf(scores[None])) if guesses is None else guesses[None]
        around = self._outcome(points, sizes)
        below = around.cdf(np.tile(ends, points.shape[1]))
        greatest = below[:, : len(sizes)] > 1 - 1e-9  # There, every cdf is 1.
        if self.response.model.family.support.discrete and greatest.any():
            below = around.cdf(np.tile(ends - greatest, points.shape[1]))
        own = Stencil.of(_NORMAL.quantile(below.clip(1e-15, 1 - 1e-15)).reshape(points.shape[1:]))
        widening = np.hypot(1, own.sd)
        firm = (own.bend <= _MOST_BEND * widening) & (widening < _MOST_WIDENING)
        wider = np.where(firm, scores * widening - own.shift, scores).clip(-7, 7)
        ends = middle.quantile(_NORMAL.cdf(wider[None]))[0]
        return np.where(firm, ends, np.nan), wider

    def _outcome(self, points: Floats, sizes: Floats) -> OutcomeDistribution:
        model, (eta, shared, _) = self.response.model, self.inputs.split(points)
        known = dict.fromkeys(model.known, np.tile(sizes, points.shape[1]))
        return model.family.outcome(self.inputs.linear.inputs_from(eta, shared), known)


def _sigma_points(centre: Floats, roots: Floats) -> Floats:
    """The centre, then a step along each white axis, then against: (inputs, points, rows)."""
    steps = np.concatenate([0 * roots[:, :1], _STEP * roots, -_STEP * roots], axis=1)
    return centre[:, None] + steps


def _solved(roots: Floats, direction: Floats) -> Floats:
    """The factors of the inputs whose sum measures the distance along a white ``direction``."""
    factors = np.zeros_like(direction)
    for i in reversed(range(len(roots))):
        left = direction[i] - (roots[i + 1 :, i] * factors[i + 1 :]).sum(axis=0)
        np.divide(left, roots[i, i], out=factors[i], where=roots[i, i] > 0)
    return factors
