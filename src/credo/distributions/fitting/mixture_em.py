"""EM for mixtures of normals or Student-ts, from many starts, with SQUAREM (Varadhan, 2008).

*States* have the shape (starts, k, ·), with each component's log weight, log df, centre and
flattened matrix. Rows are standardised, and lie as (columns, rows).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from credo.numerics.arrays import Flags, Floats
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.numerics.threads import ranges

_CELLS = 2**16
_DF_RANGE = np.log([1.0, 1000.0])
_SPLIT = 0.8  # How far each half of a split component moves, in sds.

Pass: TypeAlias = Callable[[Callable[[Floats, Floats], Floats]], Floats]
"""The sum of a function of some rows and their weights."""


class Components(NamedTuple):
    """States, unpacked. ``excess`` is each matrix's least eigenvalue above the floor."""

    log_weights: Floats
    df: Floats
    centres: Floats
    matrices: Floats
    excess: Floats


class Runs(NamedTuple):
    """The ``states`` that runs ended at, their mean log likelihoods, and which have not settled."""

    heights: Floats
    states: Floats
    moving: Flags


def _packed(log_weights: Floats, log_df: Floats, centres: Floats, matrices: Floats) -> Floats:
    return np.dstack([log_weights, log_df, centres, matrices.reshape(*log_weights.shape, -1)])


@dataclass(frozen=True)
class MixtureEm:
    """No matrix is narrower than the diagonal ``floor``. ``df`` is None where it is learned."""

    floor: Floats
    df: float | None

    def unpacked(self, states: Floats) -> Components:
        size, floor = len(self.floor), np.diag(self.floor)
        matrices = states[..., 2 + size :].reshape(*states.shape[:2], size, size)
        excess, axes = np.linalg.eigh(matrices - floor)
        matrices = axes * excess.clip(0)[..., None, :] @ axes.mT + floor
        logs = states[..., 0] - np.logaddexp.reduce(states[..., 0], axis=1, keepdims=True)
        df = np.exp(states[..., 1].clip(*_DF_RANGE)) if self.df is None else logs * 0 + self.df
        return Components(logs, df, states[..., 2 : 2 + size], matrices, excess[..., 0])

    def step(self, over: Pass, states: Floats) -> tuple[Floats, Floats]:
        """The states' mean log likelihoods, and the states one step on."""
        from scipy.special import gammaln

        logs, df, centres, matrices, _ = parts = self.unpacked(states)
        size, root = len(self.floor), np.linalg.cholesky(matrices)
        peaks = logs - np.log(root.diagonal(0, 2, 3)).sum(axis=-1) - size * LOG_ROOT_TWO_PI
        if self.df != math.inf:
            peaks += gammaln((df + size) / 2) - gammaln(df / 2) - size / 2 * np.log(df / 2)
        expect = partial(self._expect, parts, np.linalg.inv(root), peaks)

        def in_blocks(x: Floats, weights: Floats) -> Floats:
            blocks = ranges(len(weights), max(_CELLS // centres.size, 64))
            return sum((expect(x[:, a:b], weights[a:b]) for a, b in blocks), np.zeros(()))

        sums = over(in_blocks)
        loglik, counts, pulls, falls = np.moveaxis(sums[..., :4], -1, 0)
        # Dividing by the pulls, and not the counts, is the faster step of Kent, Tyler and Vardi.
        moves = sums[..., 4 : 4 + size, None] / pulls[..., None, None]
        scatter = sums[..., 4 + size :].reshape(root.shape) / pulls[..., None, None]
        centres = centres + (root @ moves)[..., 0]
        matrices = root @ (scatter - moves * moves.mT) @ root.mT
        log_df = 0 * counts if self.df else _next_log_df(df, size, (pulls + falls) / counts)
        return loglik[:, 0] / counts.sum(axis=1), _packed(np.log(counts), log_df, centres, matrices)

    def _expect(
        self, parts: Components, whitener: Floats, peaks: Floats, x: Floats, weights: Floats
    ) -> Floats:
        """The E step's sums. A row's *pull* is its membership times its Student-t precision.

        They are of the log likelihood, the memberships, the pulls, the log falls from the peak, and
        the whitened rows and their products.
        """
        size, df, normal = len(x), parts.df[..., None], self.df == math.inf
        white = (whitener @ x if size > 1 else whitener * x) - whitener @ parts.centres[..., None]
        distances = np.einsum("skdn,skdn->skn", white, white)
        falls = 0.5 * distances if normal else np.log1p(distances / df)
        terms = peaks[..., None] - (falls if normal else (df + size) / 2 * falls)
        terms -= (top := terms.max(axis=1, keepdims=True))
        shares = np.exp(terms.clip(-200.0, out=terms), out=terms)
        shares *= weights / (total := shares.sum(axis=1, keepdims=True))
        pulls = shares if normal else shares * ((df + size) / (df + distances))
        pulled, counts = white * pulls[:, :, None], shares.sum(axis=-1)
        loglik = (top + np.log(total)) @ weights + 0 * counts
        fall = counts if normal else np.einsum("skn,skn->sk", shares, falls)
        products = (pulled @ white.mT).reshape(*counts.shape, -1)
        return np.dstack([loglik, counts, pulls.sum(axis=-1), fall, pulled.sum(axis=-1), products])

    def run(self, over: Pass, states: Floats, cycles: int, tolerance: float) -> Runs:
        """In each cycle, take two steps and then extrapolate along them."""
        heights, moving = np.full(len(states), -np.inf), np.ones(len(states), bool)
        states = states.copy()
        for _ in range(cycles):
            first, once = self.step(over, start := states[moving])
            second, twice = self.step(over, once)
            heights[moving], states[moving] = second, once
            going = abs(second - first) > tolerance
            moving[moving] = going
            if not going.any():
                break
            step, change = (once - start)[going], (twice - 2 * once + start)[going]
            sizes = [np.linalg.norm(each, axis=(1, 2), keepdims=True) for each in (step, change)]
            reach = (sizes[0] / (sizes[1] + 1e-300)).clip(1, 50)
            third, ahead = self.step(over, start[going] + 2 * reach * step + reach**2 * change)
            states[moving] = np.where((third >= second[going])[:, None, None], ahead, twice[going])
        return Runs(heights, states, moving)

    def split_starts(self, state: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Copies of one state, with a component dropped and another split (Ueda and others)."""
        logs, df, centres, matrices, _ = self.unpacked(np.repeat(state[None], count, axis=0))
        for copy in range(count):
            pair = rng.choice(len(state), 2, replace=False)
            own, direction = (copy, pair[0]), rng.standard_normal(len(self.floor))
            move = np.linalg.cholesky(matrices[own]) @ direction * _SPLIT / math.hypot(*direction)
            logs[copy, pair], df[copy, pair] = logs[own] - math.log(2), df[own]
            centres[copy, pair] = centres[own] + np.array([move, -move])
            matrices[copy, pair] = matrices[own] - np.outer(move, move)
        return _packed(logs, np.log(df).clip(*_DF_RANGE), centres, matrices)


def _next_log_df(df: Floats, size: int, mean: Floats) -> Floats:
    """McLachlan and Peel's update, given the ``mean`` of each row's pull plus its log fall."""
    from scipy.special import digamma, polygamma

    gap = (mean - 1 + np.log(df / 2) - digamma((df + size) / 2)).clip(1e-4)
    half = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(2):  # Newton's method on log(half) - ψ(half) = gap, in 1 / half.
        miss, slope = np.log(half) - digamma(half) - gap, half**2 * polygamma(1, half) - half
        half = 1 / (1 / half - miss / slope)
    return np.asarray(np.log(2 * half).clip(*_DF_RANGE))


def seeded_starts(
    x: Floats, weights: Floats, k: int, count: int, rng: np.random.Generator
) -> Floats:
    """Partitions about seeds. Half are those of k-means++, and the rest have seeds drawn evenly."""
    shares, spread = weights / weights.sum(), np.arange(count)[:, None] % 2 == 0
    nearest, owners = np.full((count, len(shares)), np.inf), np.zeros((count, len(shares)), int)
    for part in range(k):
        odds = shares * (np.where(spread, nearest, nearest > 0) if part else np.ones(nearest.shape))
        seeds = (odds / rng.standard_exponential(odds.shape)).argmax(axis=1)
        distances = sum((column - column[seeds, None]) ** 2 for column in x)
        owners = np.where(distances < nearest, part, owners)
        nearest = np.minimum(distances, nearest)
    members = (owners[:, None] == np.arange(k)[:, None]) * shares + 1e-12 * shares
    totals = members.sum(axis=-1)
    centres = members @ x.T / totals[..., None]
    gaps = (x - own[..., None] for own in centres)
    within = np.array([g * m[:, None] @ g.mT for g, m in zip(gaps, members, strict=True)])
    # Each part starts with some of the pooled spread, so that none starts collapsed.
    matrices = 0.8 * within / totals[..., None, None] + 0.2 * within.sum(axis=1, keepdims=True)
    return _packed(np.log(totals), 0 * totals + 2.5, centres, matrices)
