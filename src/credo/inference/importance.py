"""Adaptive importance sampling (Cappé and others, 2008), for a posterior with few parameters.

It needs no gradient, and judges thousands of points at once where chains take steps in turn. Each
proposal is kept in proportion to its weight, the posterior's density over the proposals'. Where the
weights show a low bound, that is rejection sampling. Otherwise the heaviest repeat, as in a chain
(Andral and others, 2024), and are checked by their effective sizes and their Pareto k.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from credo.distributions.fitting.mixture_em import MixtureEm, seeded_starts
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.hmc.trace import Reader
from credo.inference.target import Density, log_densities
from credo.numerics.arrays import Floats, Integers
from credo.numerics.linalg import cholesky
from credo.numerics.optimize.newton import Mode
from credo.numerics.simd.vectors import padded
from credo.numerics.threads import ranges
from credo.progress import progress

_COSTLY = 1e-5
"""Past this cost of a gradient, fewer draws must do, and more parameters are worth trying."""
_CHAINS, _FIRST_PROPOSALS, _MOST_COMPONENTS, _ENOUGH_FOR_EM = 4, 1024, 10, 400
_WIDE_SHARE, _WIDE_SCALE, _SPANNING_SHARE, _INFLATION = 0.08, 3.0, 0.2, 1.5
_GOOD_SHARE, _MOST_SHARE, _MOST_PARETO_K = 0.25, 0.03, 0.7
_REPEATED_WORTH = 0.6
"""About what a draw is worth, where as many are made as the weights' effective size."""
_SCORES = np.linspace(-2.5, 2.5, 11)
_GAP = _SCORES[1] - _SCORES[0]
_LEVELS = np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in _SCORES])
_RUNNERS_UP = 16
"""So many weights must be over half the largest. One that stands alone is no sign of a bound."""


class Weighted(NamedTuple):
    """Columns of ``points``, each with the log of its weight."""

    points: Floats
    log_weights: Floats

    @property
    def weights(self) -> Floats:
        return np.asarray(np.exp(self.log_weights - self.log_weights.max()))

    @property
    def bounded(self) -> bool:
        """Whether rejection would keep a good share of them, under a bound that many are near."""
        weights = self.weights
        return bool(weights.mean() > _GOOD_SHARE and (weights > 0.5).sum() >= _RUNNERS_UP)

    @property
    def worth(self) -> float:
        """The effective draws that they would give: by rejection, or from Kish's formula."""
        weights = self.weights
        kish = weights.sum() ** 2 / (weights @ weights)
        return float(weights.sum() if self.bounded else _REPEATED_WORTH * kish)


class Proposal(NamedTuple):
    """A mixture of Student-ts, each with a little of a wide Cauchy, which finds far shelves.

    Each has a share, a centre as a column, and the root of its scale. If each coordinate has a row
    of ``knots``, the mixture is one of normal scores, and those are the values at the ``_SCORES``.
    """

    shares: Floats
    centres: Floats
    roots: Floats
    df: float = 5.0
    knots: Floats | None = None

    @classmethod
    def at(cls, modes: Sequence[Mode]) -> "Proposal":
        masses = np.array([mode.log_mass for mode in modes])
        shares = np.exp(masses - masses.max()) + 0.1
        roots = [mode.factor.unwhiten(np.eye(len(mode.point))) for mode in modes]
        centres = [mode.point[:, None] for mode in modes]
        return cls(shares / shares.sum(), np.array(centres), np.array(roots))

    def draw(self, target: Density, count: int, rng: np.random.Generator) -> Weighted:
        """In no random order: each component's proposals lie together."""
        precisions = rng.standard_gamma(self.df / 2, count) * (2 / self.df)
        wide = np.flatnonzero(rng.random(count) < _WIDE_SHARE)
        precisions[wide] = (rng.standard_normal(len(wide)) / _WIDE_SCALE) ** 2
        white = rng.standard_normal((self.roots.shape[1], count)) / np.sqrt(precisions)
        parts = np.split(white, rng.multinomial(count, self.shares).cumsum()[:-1], axis=1)
        scores = np.hstack(
            [c + r @ z for c, r, z in zip(self.centres, self.roots, parts, strict=True)]
        )
        blocks, size = [], padded(int(np.clip(5e-4 / (target.cost + 1e-9), 256, 4096)))
        with progress("Sampling") as report:
            for start, stop in ranges(count, size):
                report(start / count)
                blocks.append(self.weighted(target, scores[:, start:stop].copy()))
        return Weighted(*map(np.hstack, zip(*blocks, strict=True)))

    def weighted(self, target: Density, scores: Floats) -> Weighted:
        """The points that have these scores, with their weights up to a constant."""
        points, stretch = scores, np.ones(1)
        if self.knots is not None:
            places = (scores - _SCORES[0]) / _GAP
            pieces = places.clip(0, len(_SCORES) - 2).astype(np.intp)
            places -= pieces
            pieces += len(_SCORES) * np.arange(len(scores))[:, None]
            rises = np.diff(self.knots.ravel()).take(pieces)
            points, stretch = self.knots.take(pieces) + rises * places, rises.prod(axis=0)
        white = np.linalg.inv(self.roots) @ (scores - self.centres)
        squares, volumes = np.einsum("kin,kin->kn", white, white), np.linalg.slogdet(self.roots)[1]
        each = (1 - _WIDE_SHARE) * _student(squares, len(points), self.df, 1.0)
        each += _WIDE_SHARE * _student(squares, len(points), 1.0, _WIDE_SCALE)
        density = self.shares * np.exp(volumes[0] - volumes) @ each
        log_weights = log_densities(target, points) + np.log(stretch / density)
        return Weighted(points, np.fmax(log_weights, -np.inf))

    @classmethod
    def fitted(cls, rounds: Sequence[Weighted], rng: np.random.Generator) -> "Proposal":
        """By EM. Each round counts for its effective size, once its few heaviest are clipped."""
        size, parts = len(rounds[0].points), []
        for weights in (each.weights.clip(1e-100) for each in rounds):
            cap = max(np.sort(weights)[-2 * size - 5], weights.sum() / 50 * (len(rounds) > 2))
            clipped = weights.clip(max=cap)
            parts.append(clipped * (clipped.sum() / (clipped @ clipped)))
        weights, points = np.concatenate(parts), np.hstack([each.points for each in rounds])
        weights *= min(1.0, _ENOUGH_FOR_EM * size / weights.sum())
        kept = rng.random(len(weights)) < 4 * weights  # A few light points stand for the rest.
        weights, points = weights[kept].clip(0.25), points[:, kept]
        knots = np.array([_knots(row, weights) for row in points])
        scores = _scores(points, knots)
        count = int(np.clip(weights.sum() / (6 * size * (size + 3)), 1, _MOST_COMPONENTS))
        em, starts = (
            MixtureEm(np.full(size, 1e-6), 8.0),
            seeded_starts(scores, weights, count, 1, rng),
        )
        states = em.run(lambda work: work(scores, weights), starts, 8, 3e-3).states
        logs, df, centres, matrices, _ = (each[0] for each in em.unpacked(states))
        # One more component spans them all, and covers the gaps between them.
        shares = np.append((1 - _SPANNING_SHARE) * np.exp(logs), _SPANNING_SHARE)
        centres = np.vstack([centres, np.average(scores, axis=1, weights=weights)])
        matrices = np.vstack([matrices, [np.cov(scores, aweights=weights) + np.diag(em.floor)]])
        roots = cholesky.factorise(_INFLATION * matrices)
        return cls(shares, centres[..., None], roots, df[0], knots)


def _knots(values: Floats, weights: Floats) -> Floats:
    """The quantiles at the ``_SCORES``, with the gaps kept open, and widened at the ends."""
    order = values.argsort()
    knots = np.interp(_LEVELS, weights[order].cumsum() / weights.sum(), values[order])
    gaps = np.diff(knots).clip(np.ptp(knots) / 500)
    gaps[[0, -1]] = 2 * gaps[:3].max(), 2 * gaps[-3:].max()
    knots, middle = np.append(0.0, gaps.cumsum()), knots[len(knots) // 2]
    return np.asarray(knots + (middle - knots[len(knots) // 2]))


def _scores(points: Floats, knots: Floats | None) -> Floats:
    """By the piecewise linear map from the knots, which goes on past their ends."""
    if knots is None:
        return points
    scores = np.empty(points.shape)
    for out, values, own in zip(scores, points, knots, strict=True):
        piece = own[1:-1].searchsorted(values)
        out[:] = _SCORES[piece] + _GAP * (values - own[piece]) / np.diff(own)[piece]
    return scores


def _student(squares: Floats, size: int, df: float, scale: float) -> Floats:
    """The density of a round Student-t in ``size`` dimensions, at these squared lengths."""
    power, spread = (df + size) / 2, df * scale**2
    height = math.gamma(power) / math.gamma(df / 2) / (math.pi * spread) ** (size / 2)
    return np.asarray(height * (1 + squares / spread) ** -power)


@np.errstate(all="ignore")
def sample_by_importance(
    target: Density,
    modes: Sequence[Mode],
    keep: Reader,
    least: int,
    rng: np.random.Generator,
    keeping: float = 0.0,
) -> Answer | None:
    """``keep`` of at ``least`` so many draws that pass their checks, or else None.

    ``keeping`` is the seconds that each draw will cost later.
    """
    size, costly = len(modes[0].point), target.cost >= _COSTLY
    if size > (20 if costly else 8):
        return None
    wanted = padded(max(least, 2048 if target.cost + keeping >= _COSTLY else 8192))
    proposal, rounds, spent = Proposal.at(modes), list[Weighted](), 0
    budget = wanted * size * (22 if costly else 3)
    with progress("Adapting the proposals") as report:
        while spent < budget:
            report(len(rounds) / (len(rounds) + 3))
            count = padded(max(_FIRST_PROPOSALS, 200 * size) * (3 + len(rounds)) // 3)
            drawn = proposal.draw(target, count, rng)
            # Adapting goes on until it has cost half of what finishing would.
            while (
                count
                < (needed := count * wanted / drawn.worth)
                < max(wanted / _GOOD_SHARE, 2 * (spent + count))
            ):
                more = proposal.draw(target, padded(int(1.03 * needed) - count), rng)
                drawn = Weighted(*map(np.hstack, zip(drawn, more, strict=True)))
                count = len(drawn.log_weights)
            if math.isnan(needed):
                break
            if needed <= count:
                covered = not rounds or _covers(proposal, target, rounds, drawn)
                if covered and (answer := _resampled(drawn, wanted, keep, rng)):
                    return answer
                wanted = padded(wanted * 5 // 4)
            rounds, spent = [*rounds, drawn], spent + count
            proposal = Proposal.fitted(rounds[-4:], rng)
    return None


def _covers(proposal: Proposal, target: Density, rounds: list[Weighted], drawn: Weighted) -> bool:
    """Whether no earlier round's heaviest point would weigh much among those now ``drawn``."""
    tops = [each.points[:, each.log_weights.argmax()] for each in rounds]
    points = np.resize(tops, (padded(len(tops)), len(drawn.points))).T.copy()
    heaviest = (
        proposal.weighted(target, _scores(points, proposal.knots)).log_weights.max()
        - drawn.log_weights.max()
    )
    return bool(np.exp(heaviest) < _MOST_SHARE * drawn.weights.sum())


def _resampled(
    drawn: Weighted, count: int, keep: Reader, rng: np.random.Generator
) -> Answer | None:
    """Systematic resampling. Repeats stay together, so that any measure of the draws sees them."""
    order = rng.permutation(len(drawn.log_weights))
    bounded, weights = drawn.bounded, drawn.weights[order]
    count, edges = count if bounded else padded(int(count / _REPEATED_WORTH)), weights.cumsum()
    picks = edges.searchsorted((np.arange(count) + rng.random()) * (edges[-1] / count))
    picks = picks.reshape(_CHAINS, -1).T.ravel()
    draws = keep(drawn.points.take(order[picks], axis=1))
    checks = Diagnostics("rejection", bulk_ess=float(count), tail_ess=float(count))
    if not bounded:
        checks = _checked(draws, np.bincount(picks)[picks])
        heaviest = np.sort(drawn.log_weights)[-3 * math.isqrt(len(weights)) :]
        pareto_k = (heaviest - heaviest[0]).mean()  # By Hill's estimator.
        if not (pareto_k < _MOST_PARETO_K and checks.ok):
            return None
    return Answer(draws.reshape(len(draws), -1, _CHAINS), checks)


def _checked(draws: Floats, repeats: Integers) -> Diagnostics:
    """The effective sizes of the bulk and of each 5% tail, given how often each draw repeats."""
    low, high = np.quantile(draws, [0.05, 0.95], axis=1, keepdims=True)
    measures = np.array([(draws.clip(low, high) - low) / (high - low), draws < low, draws > high])
    squares = np.square(measures - measures.mean(axis=-1, keepdims=True))
    bulk, *tails = np.fmin.reduce(len(repeats) * squares.sum(axis=-1) / (squares @ repeats), axis=1)
    return Diagnostics("importance", bulk_ess=float(bulk), tail_ess=float(min(tails)))
