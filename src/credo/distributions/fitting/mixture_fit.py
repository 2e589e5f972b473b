"""Mixtures of normals or Student-ts, by EM from many starts, with SQUAREM (Varadhan, 2008).

The starts run side by side on a sample of the rows, and only the best go on to all of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any, NamedTuple

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.core.domains import POSITIVE, REAL
from credo.distributions.multivariate.multivariate_normal import MultivariateNormal
from credo.distributions.multivariate.multivariate_student_t import MultivariateStudentT
from credo.errors import FitError, LimitError, ParameterError
from credo.numerics.arrays import Flags, Floats, whole_number
from credo.numerics.threads import ranges, serial_blas
from credo.statistics.batch import Batch
from credo.statistics.dataset import Vectors

MOST_COMPONENTS, MOST_COLUMNS = 100, 200
_SAMPLE, _CELLS, _BINS_AN_SD = 1000, 2**16, 100
_SHORT, _LONG, _FINALISTS = 12, 500, 5
_DF_RANGE = np.log([1.0, 1000.0])

Pass = Callable[[Callable[[Floats, Floats], Floats]], Floats]
"""The sum of a function of standardised rows, as (columns, rows), and their weights."""


class MixtureFit(NamedTuple):
    """The best mixture of one size. ``held`` says that a component is as narrow as it may be."""

    components: list[Any]
    weights: Floats
    loglik: float
    bic: float
    held: bool
    converged: bool


@dataclass(frozen=True)
class _Steps:
    """EM on *states* (starts, k, ·): each log weight, log df, centre and flattened matrix.

    No matrix is narrower than the diagonal ``floor``. ``df`` is None where it is learned.
    """

    floor: Floats
    df: float | None

    def unpacked(self, states: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
        """Log weights, df, centres, matrices, and each matrix's least excess over the floor."""
        size = len(self.floor)
        matrices = states[..., 2 + size :].reshape(*states.shape[:2], size, size)
        excess, axes = np.linalg.eigh(matrices - np.diag(self.floor))
        matrices = axes * excess.clip(0)[..., None, :] @ axes.swapaxes(2, 3) + np.diag(self.floor)
        logs = states[..., 0] - np.logaddexp.reduce(states[..., 0], axis=1, keepdims=True)
        df = np.exp(states[..., 1].clip(*_DF_RANGE)) if self.df is None else logs * 0 + self.df
        return logs, df, states[..., 2 : 2 + size], matrices, excess[..., 0]

    def __call__(self, over: Pass, states: Floats) -> tuple[Floats, Floats]:
        """The states' mean log likelihoods, and the states one step on."""
        from scipy.special import gammaln

        logs, df, centres, matrices, _ = self.unpacked(states)
        size, normal, root = len(self.floor), self.df == math.inf, np.linalg.cholesky(matrices)
        inverse, powers = np.linalg.inv(root), (df + size) / 2
        heights = (
            logs - np.log(root.diagonal(0, 2, 3)).sum(axis=-1) - size / 2 * math.log(2 * math.pi)
        )
        if not normal:
            heights += gammaln(powers) - gammaln(df / 2) - size / 2 * np.log(df / 2)

        def sums(x: Floats, weights: Floats) -> Floats:
            white = (inverse @ x if size > 1 else inverse * x) - inverse @ centres[..., None]
            distances = np.einsum("skdn,skdn->skn", white, white)
            falls = 0.5 * distances if normal else np.log1p(distances / df[..., None])
            terms = heights[..., None] - (falls if normal else powers[..., None] * falls)
            terms -= (top := terms.max(axis=1, keepdims=True))
            shares = np.exp(terms.clip(-200.0, out=terms), out=terms)
            shares *= weights / (total := shares.sum(axis=1, keepdims=True))
            pulls = (
                shares if normal else shares * (2 * powers[..., None] / (df[..., None] + distances))
            )
            pulled, counts = white * pulls[:, :, None], shares.sum(axis=-1)
            loglik = (top + np.log(total)) @ weights + 0 * counts
            spread = counts if normal else np.einsum("skn,skn->sk", shares, falls)
            second = (pulled @ white.swapaxes(2, 3)).reshape(*counts.shape, -1)
            return np.dstack(
                [loglik, counts, pulls.sum(axis=-1), spread, pulled.sum(axis=-1), second]
            )

        found = over(
            lambda x, weights: sum(
                (
                    sums(x[:, a:b], weights[a:b])
                    for a, b in ranges(len(weights), max(_CELLS // centres.size, 64))
                ),
                np.zeros(()),
            )
        )
        loglik, counts, pulls, falls = np.moveaxis(found[..., :4], -1, 0)
        moves = found[..., 4 : 4 + size, None] / pulls[..., None, None]
        scatter = found[..., 4 + size :].reshape(root.shape) / pulls[..., None, None]
        # Dividing by the pulls, and not the counts, is the faster step of Kent, Tyler and Vardi.
        matrices = root @ (scatter - moves * moves.swapaxes(2, 3)) @ root.swapaxes(2, 3)
        log_df = 0 * counts if self.df else _next_log_df(df, size, (pulls + falls) / counts)
        after = [
            np.log(counts),
            log_df,
            centres + (root @ moves)[..., 0],
            matrices.reshape(*counts.shape, -1),
        ]
        return loglik[:, 0] / counts.sum(axis=1), np.dstack(after)

    def run(
        self, over: Pass, states: Floats, cycles: int, tolerance: float
    ) -> tuple[Floats, Floats, Flags]:
        """The mean log likelihoods and the states that they end at, and which have not settled."""
        heights, states, moving = (
            np.full(len(states), -np.inf),
            states.copy(),
            np.ones(len(states), bool),
        )
        for _ in range(cycles):
            first, once = self(over, start := states[moving])
            second, twice = self(over, once)
            heights[moving], states[moving] = second, once
            going = abs(second - first) > tolerance
            moving[moving] = going
            if not going.any():
                break
            step, bend = (once - start)[going], (twice - 2 * once + start)[going]
            sizes = [np.linalg.norm(each, axis=(1, 2), keepdims=True) for each in (step, bend)]
            reach = (sizes[0] / (sizes[1] + 1e-300)).clip(1, 50)
            third, leap = self(over, start[going] + 2 * reach * step + reach**2 * bend)
            states[moving] = np.where((third >= second[going])[:, None, None], leap, twice[going])
        return heights, states, moving


def _next_log_df(df: Floats, size: int, mean: Floats) -> Floats:
    """McLachlan and Peel's update, given the ``mean`` of each row's pull plus its log fall."""
    from scipy.special import digamma, polygamma

    gap = (mean - 1 + np.log(df / 2) - digamma((df + size) / 2)).clip(1e-4)
    half = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(2):  # Newton's method on log(half) - ψ(half) = gap, in 1 / half.
        half = 1 / (
            1 / half + (np.log(half) - digamma(half) - gap) / (half - half**2 * polygamma(1, half))
        )
    return np.asarray(np.log(2 * half).clip(*_DF_RANGE))


def _starts(x: Floats, weights: Floats, k: int, count: int, rng: np.random.Generator) -> Floats:
    """Partitions about seeds. Half are those of k-means++, and the rest have seeds drawn evenly."""
    size, shares, spread = len(x), weights / weights.sum(), np.arange(count)[:, None] % 2 == 0
    nearest, owners = np.full((count, len(shares)), np.inf), np.zeros((count, len(shares)), int)
    for part in range(k):
        odds = shares * (np.where(spread, nearest, nearest > 0) if part else np.ones(nearest.shape))
        seeds = (odds / rng.standard_exponential(odds.shape)).argmax(axis=1)
        distances = sum((column - column[seeds, None]) ** 2 for column in x)
        owners, nearest = (
            np.where(distances < nearest, part, owners),
            np.minimum(distances, nearest),
        )
    members = (owners[:, None] == np.arange(k)[:, None]) * shares + 1e-12 * shares
    totals = members.sum(axis=-1)
    centres = members @ x.T / totals[..., None]
    gaps = (x - own[..., None] for own in centres)
    within = np.array(
        [g * m[:, None] @ g.swapaxes(1, 2) for g, m in zip(gaps, members, strict=True)]
    )
    # Each part starts with some of the pooled spread, so that none starts collapsed.
    matrices = 0.8 * within / totals[..., None, None] + 0.2 * within.sum(axis=1, keepdims=True)
    return np.dstack(
        [np.log(totals), 0 * totals + 2.5, centres, matrices.reshape(count, k, size * size)]
    )


def _sample(data: Vectors, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The distinct rows and their weights, or about ``size`` rows that are drawn by weight."""
    rows, weight = data.reduce(lambda part: np.array([len(part.x), part.total()]), add)
    seed = int(rng.integers(2**62))

    def drawn(part: Batch) -> Floats:
        counts = part.counts
        if rows > 2 * size:
            counts = np.random.default_rng([seed, len(counts)]).poisson(counts * size / weight)
        return np.column_stack([part.x[counts > 0], counts[counts > 0]])

    table = data.reduce(drawn, lambda first, second: np.vstack([first, second]))
    distinct, places = np.unique(table[:, :-1], axis=0, return_inverse=True)
    return distinct, np.bincount(places.ravel(), table[:, -1]).astype(float)


def _binned(over: Pass) -> Pass:
    """For one column, two values in each narrow bin that keep its weight, mean and variance."""

    def sums(x: Floats, weights: Floats) -> Floats:
        bins = (
            (np.arcsinh(x[0]) * _BINS_AN_SD + 8 * _BINS_AN_SD).clip(0, 16 * _BINS_AN_SD).astype(int)
        )
        return np.array(
            [np.bincount(bins, weights * x[0] ** p, 16 * _BINS_AN_SD + 1) for p in range(3)]
        )

    totals = over(sums)
    weights, first, second = totals[:, totals[0] > 0]
    means, sds = first / weights, np.sqrt((second / weights - (first / weights) ** 2).clip(0))
    return lambda work: work(np.append(means - sds, means + sds)[None], np.tile(weights / 2, 2))


def fit_mixtures(
    data: Vectors, sizes: Sequence[int], family: Any, df: Any, starts: int, rng: np.random.Generator
) -> dict[int, MixtureFit]:
    """The best mixture of each size that the rows are enough for."""
    if family not in (None, Normal, StudentT, MultivariateNormal, MultivariateStudentT):
        raise ParameterError(
            "family must be credo.Normal or credo.StudentT, or a multivariate one."
        )
    heavy = family in (StudentT, MultivariateStudentT)
    if df is not None and not heavy:
        raise ParameterError("df goes with family=credo.StudentT.")
    df = math.inf if not heavy else df if df is None else float(POSITIVE.check("fit", "df", df))
    sizes, starts = (
        sorted({whole_number("k", k, least=1) for k in sizes}),
        whole_number("starts", starts, least=1),
    )
    if not sizes or sizes[-1] > MOST_COMPONENTS or data.size > MOST_COLUMNS:
        raise LimitError(
            f"A mixture takes 1 to {MOST_COMPONENTS} components and {MOST_COLUMNS} columns."
        )
    data.require(REAL, "a mixture")
    whole, size = MultivariateNormal._fit(data), data.size  # It refuses a column with no spread.
    weight = float(data.reduce(Batch.total, add))
    x, weights = _sample(data, max(_SAMPLE, 20 * sizes[-1] * (size + 1)), rng)
    x = np.ascontiguousarray(((x - whole.mean) / whole.sd).T)
    gaps = [np.diff(np.unique(column), append=np.inf).clip(max=1.0) for column in x]
    # No component is narrower than the rounding of the values.
    steps = _Steps(np.array([max(each.min() ** 2 / 12, 1e-13) for each in gaps]), df)
    spacing = min(np.median(each) for each in gaps)
    standard = data.blocks.map(
        lambda b: (np.ascontiguousarray(((b.x - whole.mean) / whole.sd).T), b.counts)
    )
    passes: list[Pass] = [lambda work: work(x, weights)]
    if not math.isclose(weights.sum(), weight, rel_tol=1e-12):
        passes.append(lambda work: standard.reduce(lambda block: work(*block), add))
        passes[1:1] = [_binned(passes[1])] if size == 1 else []

    def collapsed(states: Floats) -> Flags:
        """Whether a component sits on tied values, or on a few that happen to be close."""
        logs, *_, excess = steps.unpacked(states)
        rows = np.exp(logs) * min(weight, weights.sum())
        few = (rows < size + 0.5) | ((rows < 5 * (size + 1)) & (excess < spacing**2))
        return np.asarray((few | (excess <= 0)).any(axis=1))

    def ranked(heights: Floats, states: Floats, most: int) -> Floats:
        order = np.lexsort([-heights, collapsed(states)])
        return states[order[abs(np.diff(heights[order], prepend=np.inf)) > 1e-7][:most]]

    found = {}
    for k in (
        k for k in sizes if k == 1 or k * (size + 1) <= min(weight, x.shape[1] * (size + 1) / 2)
    ):
        with np.errstate(all="ignore"), serial_blas():
            first = _starts(x, weights, k, starts if k > 1 else 1, rng)
            heights, states, _ = steps.run(passes[0], first, _SHORT, 1e-7)
            # Some that lead at first go on to collapse, so a few are followed at a time.
            for some in np.split(
                ranked(heights, states, starts), range(_FINALISTS, starts, _FINALISTS)
            ):
                if len(some):
                    heights, states, moving = steps.run(
                        passes[0], some, _LONG, 1e-10 if len(passes) == 1 else 1e-7
                    )
                    if not collapsed(states).all():
                        break
            for over in passes[1:]:
                close = heights > heights[np.lexsort([-heights, collapsed(states)])[0]] - 0.01
                heights, states, _ = steps.run(
                    over,
                    ranked(heights[close], states[close], 3),
                    1 if over is passes[-1] else _LONG,
                    1e-5 / weight,
                )
                heights, states, moving = steps.run(
                    over, ranked(heights, states, 1), _LONG, 1e-3 / weight
                )
        best = np.lexsort([-heights, collapsed(states)])[:1]
        logs, dfs, centres, matrices, _ = (each[0] for each in steps.unpacked(states[best]))
        order = centres[:, 0].argsort()
        build = partial(
            _component, heavy, family in (MultivariateNormal, MultivariateStudentT), data.names
        )
        parts = [
            build(dfs[j], whole.mean + whole.sd * centres[j], matrices[j], whole.sd) for j in order
        ]
        loglik = weight * float(heights[best][0] - np.log(whole.sd).sum())
        free = k * (1 + (df is None) + size * (size + 3) // 2) - 1
        bic = free * math.log(weight) - 2 * loglik
        found[k] = MixtureFit(
            parts,
            np.exp(logs[order]),
            loglik,
            bic,
            bool(collapsed(states[best])[0]),
            not moving[best][0],
        )
    if not found:
        raise FitError(
            f"There are too few distinct rows for {sizes[0]} components. Use fewer, or add rows. "
            "Weights count as repeated rows."
        )
    return found


def _component(
    heavy: bool,
    vector: bool,
    names: Sequence[str] | None,
    df: float,
    centre: Floats,
    matrix: Floats,
    sds: Floats,
) -> Any:
    if len(centre) == 1 and not vector:
        place = centre[0], sds[0] * math.sqrt(matrix.item())
        return StudentT(df, *place) if heavy else Normal(*place)
    matrix = (matrix + matrix.T) / 2 * np.outer(sds, sds)
    if heavy:
        return MultivariateStudentT(df, centre, matrix, names=names)
    return MultivariateNormal(centre, matrix, names=names)
