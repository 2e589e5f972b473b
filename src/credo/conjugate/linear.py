"""A Normal-Inverse-Gamma prior on a linear regression's coefficients and noise."""

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from credo.conjugate.normal import log_spread_evidence
from credo.conjugate.pair import OUTCOME, OutcomeMoments, rows_beyond
from credo.conjugate.vector import SizedPair, column_moments, scatter_of
from credo.distributions.continuous.student_t import StudentT
from credo.distributions.core.array_domains import VECTOR, Names, split_names
from credo.distributions.core.base import Distribution
from credo.distributions.core.domains import POSITIVE
from credo.distributions.core.univariate import Univariate
from credo.distributions.multivariate.normal_gamma import NormalGamma
from credo.distributions.multivariate.normal_inverse_gamma import NormalInverseGamma
from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats
from credo.numerics.linalg.cholesky import applied, diagonal, invert_lower, transposed
from credo.numerics.linalg.positive_definite import PositiveDefinite
from credo.numerics.primitives import Value
from credo.numerics.row_blocks import map_blocks
from credo.numerics.special.gamma import LOG_ROOT_TWO_PI
from credo.numerics.threads import ranges
from credo.statistics.batch import Batch
from credo.statistics.moments import taken
from credo.statistics.vector_moments import VectorMoments, rank_shortfall, rooted, stacked, triangle

_CELLS = 2**18


class Solution(NamedTuple):
    """The posterior, in coordinates φ whose intercept is the outcome's excess at the rows' mean.

    φ has the mean ``centre`` and, given the variance v, the covariance v · root · rootᵀ. The
    coefficients are ``shear`` · φ + ``base``. ``log_det`` is that of φ's precision at v = 1.
    """

    centre: Floats
    root: Floats
    shear: Floats
    base: Floats
    log_det: Value
    squares: Value
    shape: Value
    rate: Value

    @property
    def coefficients(self) -> Floats:
        return applied(self.shear, self.centre) + self.base


class LinearPair(SizedPair):
    """y = intercept + x · slopes + normal noise. Jeffreys' prior is ∝ 1 / variance.

    The posterior is a least-squares problem, with the prior as further rows. ``width`` counts the
    predictors, and the statistic is that of the predictors and then the outcome.
    """

    family = "linear"
    forms = (NormalInverseGamma, NormalGamma)
    knowns: ClassVar = (set(), {"intercept"})
    given = "x"
    shape: float
    rate: float

    def _prepare(self) -> None:
        intercept, prior = self.known.get("intercept", True), self.prior
        if not isinstance(intercept, bool | np.bool_):
            raise ParameterError(f"intercept must be True or False, not {intercept!r}.")
        self.intercept = int(intercept)
        self._settle()
        self.unknowns = ("coef", self.form._spread_name)
        self.empty = VectorMoments.empty(self.width + 1)
        self.shape, self.rate = (0.0, 0.0) if prior is None else (prior.shape, prior._rate)
        if prior is None or not prior.event_shape:  # One loc stands for every coefficient's.
            return
        width, names = prior.event_shape[0] - self.intercept, prior.names
        names = names and names[self.intercept :]
        if (self.width or width) != width or (names and (self.names or names) != names):
            raise ParameterError(
                f"The prior is for {quoted(names) if names else f'{width} predictors'}"
                f"{' and the intercept' * self.intercept}, but x has "
                f"{quoted(self.names) if self.names else self.width}. Correct its loc, or set "
                f"intercept={not intercept}."
            )
        self.width, self.names = width, self.names or names or None
        self.empty = VectorMoments.empty(width + 1)

    def settled(self, width: int, names: Names) -> "LinearPair":
        if width == self.width or not self.width:
            return super().settled(width, names)
        raise ParameterError(
            f"The belief has {self.width} slopes{' beside its intercept' * self.intercept}, but x "
            f"has {width} columns. Correct x, or the prior and intercept=."
        )

    @property
    def size(self) -> int:
        """The number of coefficients."""
        return self.intercept + self.width

    def summarise(self, batch: Batch) -> VectorMoments:
        return scatter_of(batch, [self._needed(batch.given), batch.x[:, None]])

    def outcome_moments(self, statistic: VectorMoments) -> OutcomeMoments:
        return {OUTCOME: column_moments(statistic, [-1])}

    def _data_rows(self, statistic: VectorMoments) -> Floats:
        """Rows of predictors for φ and of an outcome, with the same products as the data's."""
        if not self.intercept:
            return statistic.about(0.0, statistic.weight)
        rows = np.zeros((*statistic.root.shape[:-2], self.size + 1, self.size + 1))
        rows[..., :1, :1], rows[..., 1:, 1:] = rooted(statistic.weight), statistic.root
        return rows

    def shortfall(self, statistic: VectorMoments) -> Value:
        if self.prior is not None:
            return super().shortfall(statistic)
        lacking = rank_shortfall(self._data_rows(statistic))
        return np.maximum(lacking, rows_beyond(statistic.weight, self.size))

    def solve(self, statistic: VectorMoments, to_prior: Floats | None = None) -> Solution:
        """The posterior, where the prior is on ``to_prior`` times the coefficients."""
        if np.size(statistic.weight) > (step := _CELLS // (self.size + 1) ** 2 + 1):
            cuts = [slice(*ends) for ends in ranges(len(statistic.weight), step)]
            parts = [taken(statistic, cut) for cut in cuts]
            solved = map_blocks(lambda part: self.solve(part, to_prior), parts)
            return Solution(*map(np.concatenate, zip(*solved, strict=True)))
        size, prior, rows = self.size, self.prior, self._data_rows(statistic)
        shear = np.zeros((*rows.shape[:-2], size, size)) + np.eye(size)
        first = np.eye(1, size)[0] * self.intercept
        if self.intercept:
            shear[..., 0, 1:] = -statistic.mean[..., :-1]
        shape = self.shape + 0.5 * (statistic.weight - size * (prior is None))
        if prior is not None:
            mapping = np.eye(size) if to_prior is None else to_prior
            height, residue = statistic.centre[..., -1:], statistic.residue[..., -1:]
            gaps = (prior.loc - height * (mapping @ first)) - residue * (mapping @ first)
            own = np.concatenate([mapping @ shear, gaps[..., None]], axis=-1)
            whitened = prior._unit.whiten_columns(own)
            rows = stacked(rows, whitened)
        centre, root, log_det, squares = _least_squares(rows)
        base = statistic.mean[..., -1:] * first
        return Solution(centre, root, shear, base, log_det, squares, shape, self.rate + squares / 2)

    def distribution(self, solution: Solution, names: Sequence[str] | None) -> Distribution:
        kappa = PositiveDefinite.from_root(solution.shear @ solution.root).inverse
        return self._member(
            solution.coefficients, kappa, solution.shape, solution.rate, names=names
        )

    @property
    def _coefficient_names(self) -> list[str] | None:
        if self.prior is not None and self.prior.names:
            return list(self.prior.names)
        return ["Intercept"] * self.intercept + list(self.names) if self.names else None

    def posterior(self, statistic: VectorMoments) -> Distribution:
        return self.distribution(self.solve(statistic), self._coefficient_names)

    def predictive(self, statistic: VectorMoments, given: Value) -> StudentT:
        solution, x = self.solve(statistic), self._needed(given)
        if self.intercept:
            gaps = -statistic._replace(
                centre=statistic.centre[..., :-1], residue=statistic.residue[..., :-1]
            ).distance(x)
            x = np.concatenate([np.ones((*gaps.shape[:-1], 1)), gaps], axis=-1)
        loc = (x * solution.centre).sum(axis=-1) + solution.base[..., 0]
        leverage = np.square(applied(transposed(solution.root), x)).sum(axis=-1)
        scale = np.sqrt(solution.rate / solution.shape * (1 + leverage))
        return StudentT(2 * solution.shape, loc, scale)

    def evidence_of(self, solution: Solution, weight: Value) -> Value:
        unit = self.prior._unit
        volume = unit.log_det * (self.size // unit.size) + solution.log_det
        return log_spread_evidence(self.shape, self.rate, weight, solution.squares) - 0.5 * volume

    def log_evidence(self, statistic: VectorMoments) -> Value:
        return self.evidence_of(self.solve(statistic), statistic.weight)

    def log_likelihood(self, statistic: VectorMoments, *parameters: Value) -> Value:
        values = split_names(parameters[0], self._coefficient_names)[0]
        coefficients = VECTOR.check(self.family, "coef", values)
        if coefficients.shape[-1] != self.size:
            raise ParameterError(f"coef needs {self.size} numbers, not {coefficients.shape[-1]}.")
        spread = POSITIVE.check(self.family, self.unknowns[1], parameters[1])
        precision, slopes = spread**self.form._power, coefficients[..., self.intercept :]
        contrast = np.concatenate([-slopes, np.ones((*slopes.shape[:-1], 1))], axis=-1)
        gaps = statistic.distance(
            coefficients[..., :1] * self.intercept * np.eye(self.width + 1)[-1]
        )
        level = (gaps * contrast).sum(axis=-1)
        within = np.square(applied(statistic.root, contrast)).sum(axis=-1)
        each = 0.5 * (np.log(precision) - precision * level**2) - LOG_ROOT_TWO_PI
        return statistic.weight * each - 0.5 * precision * within

    def marginals(self, distribution: Value) -> dict[str, Univariate]:
        slopes = [f"x[{j}]" for j in range(self.width)]
        names = self._coefficient_names or ["Intercept"] * self.intercept + slopes
        means = distribution.marginal(0)
        each = {n: means.marginal(j) if means.event_shape else means for j, n in enumerate(names)}
        return each | {self.unknowns[1]: distribution.marginal(1)}


def _least_squares(rows: Floats) -> tuple[Floats, Floats, Value, Value]:
    """Regress the last column on the others.

    This gives the solution, a root of the inverse of the products, the log of their determinant,
    and the sum of squared residuals. A prior on an intercept far from the data makes a row that
    dwarfs the rest, and QR keeps the digits of the others only if it meets the largest first.
    """
    *lead, height, width = rows.shape
    size, sizes = width - 1, np.asfortranarray(abs(rows[..., :-1]))  # Groups are then the runs.
    # The data's own rows come first, and set each column's units.
    typical = sizes[..., :width, :].max(axis=-2, keepdims=True)
    sizes /= np.where(typical > 0, typical, sizes.max(axis=-2, keepdims=True))
    down, across = (np.argsort(-sizes.max(axis=axis), axis=-1) for axis in (-1, -2))
    order = np.concatenate([across, np.full_like(across[..., :1], size)], axis=-1)
    groups = np.arange(math.prod(lead)).reshape(*lead, 1)
    upper = triangle(rows.take(width * (height * groups + down)[..., None] + order[..., None, :]))
    factor, places = upper[..., :size, :size], size * groups + across
    centre, root = np.empty(places.size), np.empty((places.size, size))
    centre[places] = np.linalg.solve(factor, upper[..., :size, size:])[..., 0]
    root[places] = transposed(invert_lower(transposed(factor)))
    log_det, squares = 2 * np.log(diagonal(factor)).sum(axis=-1), upper[..., -1, -1] ** 2
    return centre.reshape(places.shape), root.reshape(factor.shape), log_det, squares
