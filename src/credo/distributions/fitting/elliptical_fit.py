"""Maximum likelihood for the multivariate normal and Student-t, with or without missing cells."""

import math
from functools import cached_property, partial

import numpy as np

from credo.distributions.core.domains import REAL
from credo.distributions.fitting.expectation_maximisation import (
    MOST_DF,
    EmResult,
    ExpectationMaximisation,
    State,
)
from credo.distributions.fitting.gaps import Gaps
from credo.errors import DataError, FitError, LimitError, ParameterError, require_choice
from credo.numerics.arrays import Floats
from credo.numerics.linalg import cholesky
from credo.numerics.linalg.positive_definite import DiagonalMatrix, PositiveDefinite
from credo.statistics.batch import Batch
from credo.statistics.dataset import Blocks, Vectors, require_weight
from credo.statistics.moments import Moments

MOST_COLUMNS = 10_000
MOST_COLUMNS_BY_EM = 1_000
MOST_PASSES = 2000


def estimate_normal(
    data: Vectors, mean: Floats | None, cov: PositiveDefinite | None, structure: str, unbiased: bool
) -> tuple[Floats, PositiveDefinite]:
    """The mean and the covariance: from one pass if no cell is missing, and otherwise by EM."""
    require_choice("structure", structure, ["full", "diagonal", "isotropic"])
    if cov is not None and structure != "full":
        raise ParameterError("A fixed cov leaves no structure to choose. Leave one of them out.")
    lost = int(bool(unbiased) and mean is None and cov is None)
    sample = Sample(data, "MultivariateNormal")
    if structure != "full" or isinstance(cov, DiagonalMatrix):
        return _estimate_columns(sample, mean, cov, structure == "isotropic", lost)
    sample.require_width(MOST_COLUMNS)
    moments = data.moments()
    if not (moments.finite and abs(moments.root).max() < 1e150):
        state = sample.settled(sample.run_em(math.inf, mean, cov))
        most = sample.together.max() if lost else 1.0
        return state.centre, state.matrix.scaled(most / _spare(most, lost))
    require_weight(moments.weight, sample.owner)
    if cov is None:
        rows = moments.root if mean is None else moments.about(mean, moments.weight)
        cov = PositiveDefinite(cholesky.gram(rows.T) / _spare(moments.weight, lost))
        # Summing many rows leaves more rounding than a matrix that is typed in has.
        left = cholesky.diagonal(cov.lower) ** 2 / cov.diagonal
        if not (sound := left > 2e-14 * data.size).all():
            raise sample.collapse(int(sound.argmin()))
    return moments.mean if mean is None else mean, cov


def _estimate_columns(
    sample: "Sample", mean: Floats | None, cov: PositiveDefinite | None, pooled: bool, lost: int
) -> tuple[Floats, PositiveDefinite]:
    """Independent columns are fitted apart, in linear time, and gaps do not matter."""
    columns = sample.columns
    centre = columns.mean if mean is None else mean
    if cov is None:
        squares = columns.squares + (
            0 if mean is None else columns.weight * columns.distance(mean) ** 2
        )
        spare = np.array([_spare(weight, lost) for weight in columns.weight])
        variances = np.full(len(spare), squares.sum() / spare.sum()) if pooled else squares / spare
        if not variances.all():
            raise sample.collapse(int(variances.argmin()))
        cov = DiagonalMatrix(variances)
    return centre, cov


def _spare(weight: float, lost: int) -> float:
    if weight <= lost:
        raise FitError(
            f"An unbiased covariance needs more than one row, but the weights sum to {weight:g}. "
            "Weights count as repeated rows."
        )
    return weight - lost


def estimate_student(
    data: Vectors, df: float | None, loc: Floats | None, scale: PositiveDefinite | None
) -> tuple[float, Floats, PositiveDefinite]:
    """df, loc and scale at the interior maximum, or at the normal limit if that is higher."""
    sample = Sample(data, "MultivariateStudentT")
    state = sample.settled(sample.best_student(df, loc, scale))
    return state.df, state.centre, state.matrix


class Sample:
    """Rows that may have gaps, with what EM needs to know of them first."""

    def __init__(self, data: Vectors, owner: str, ridge: Floats | float = 0.0) -> None:
        """``ridge`` is the share of each column's variance that EM adds to it."""
        self.data, self.owner, self._ridge = data, owner, ridge

    @cached_property
    def columns(self) -> Moments:
        """The moments of each column's own cells."""
        self.data.require(REAL, self.owner, gaps=True)
        columns = self.data.blocks.reduce(_column_moments, Moments.merge)
        if not columns.weight.all():
            empty = self.data.label(int(columns.weight.argmin()))
            raise DataError(f"{self.owner} cannot be fitted, as {empty} is empty. Leave it out.")
        if not (usable := (columns.sd < 1e150) & ((columns.sd > 1e-150) | (columns.sd == 0))).all():
            column = int(usable.argmin())
            raise DataError(
                f"The sd of {self.data.label(column)} is {columns.sd[column]:.3g}, whose square is "
                "out of range. Change its units."
            )
        return columns

    @cached_property
    def together(self) -> Floats:
        """The weight of the rows that hold each pair of columns."""
        return self.data.blocks.reduce(_together, np.add)

    @cached_property
    def _bulk(self) -> Floats:
        """A rough median of each column, and a spread about it, whatever the outliers."""
        middle, spread = self.data.blocks.reduce(_bulk, lambda a, b: np.where(a == a, a, b))
        middle = np.where(middle == middle, middle, self.columns.mean)
        return np.array([middle, np.where(spread > 0, spread, self.columns.sd)])

    @cached_property
    def gaps(self) -> Blocks[Gaps]:
        return self.gaps_of(self.data.blocks)

    def gaps_of(self, blocks: Blocks[Batch]) -> Blocks[Gaps]:
        """The rows that hold anything, less ``origin``, so that an offset costs no digits."""
        return blocks.map(partial(_prepared, self.origin))

    @property
    def origin(self) -> Floats:
        return np.asarray(self._bulk[0])

    def require_width(self, most: int) -> None:
        if self.data.size > most:
            raise LimitError(
                f"There are {self.data.size:,} columns, and this fit takes at most {most:,}. Check "
                'that the rows are on the first axis, or fit a normal with structure="diagonal".'
            )

    def run_em(
        self,
        df: float | None,
        centre: Floats | None,
        matrix: PositiveDefinite | None,
        passes: int = MOST_PASSES,
    ) -> EmResult:
        """Run EM with the parameters that are not None fixed."""
        self.require_width(MOST_COLUMNS_BY_EM)
        columns = self.columns
        start = columns.mean if df == math.inf else self.origin
        spread = columns.sd if df == math.inf else self._bulk[1]
        if centre is not None:
            start, spread = centre, np.hypot(spread, start - centre)
        if matrix is None:
            if not spread.all():
                raise self.collapse(int(spread.argmin()))
            self._require_pairs()
        ridge = self._ridge * spread**2 if np.any(self._ridge) else None
        em = ExpectationMaximisation(self.gaps, centre is None, matrix is None, df is None, ridge)
        found = em.maximise(
            State(start - self.origin, matrix or DiagonalMatrix(spread**2), df or 4.0), passes
        )
        ended = self.origin + found.state.centre if centre is None else centre
        return found._replace(state=found.state._replace(centre=ended))

    def best_student(
        self, df: float | None, loc: Floats | None, scale: PositiveDefinite | None
    ) -> EmResult:
        found = self.run_em(df, loc, scale)
        if df is not None or found.collapsed is not None:
            return found
        if found.state.df < MOST_DF:
            # A normal converges slowly on heavy tails, but its height is soon near enough.
            limit = self.run_em(math.inf, loc, scale, passes=60)
            if limit.collapsed is not None or limit.loglik <= found.loglik:
                return found
        return self.run_em(math.inf, loc, scale)

    def _require_pairs(self) -> None:
        for i, j in np.argwhere(self.together == 0)[:1]:
            raise FitError(
                f"No row holds both {self.data.label(i)} and {self.data.label(j)}, so nothing says "
                "how they vary together. Leave one of them out."
            )

    def settled(self, found: EmResult) -> State:
        """The state that EM converged to, or an error that says why there is none."""
        if found.collapsed is not None:
            raise self.collapse(found.collapsed, heavy=found.state.df < math.inf)
        if found.slowness == math.inf:
            raise FitError(
                f"{self.owner} did not converge in {MOST_PASSES:,} passes of EM. Its likelihood "
                "may have no maximum. Leave out the emptiest columns, or fix a parameter."
            )
        return found.state

    def collapse(self, column: int, heavy: bool = False) -> FitError:
        """The error for a matrix that is singular from this column on."""
        label, start = self.data.label(column), f"The {self.owner} likelihood has no maximum, as"
        if self.columns.low[column] == self.columns.high[column]:
            value = f"{self.columns.low[column]:.15g}"
            return FitError(f"{start} {label} is constant: every value is {value}. Leave it out.")
        if heavy:
            return FitError(
                f"{start} the scale collapses in {label}: too many rows share a value, or lie on "
                "one plane. Leave that column out, add rows, or fix a larger df."
            )
        return FitError(
            f"{start} the columns before {label} determine it in the rows that hold them all. "
            f"Leave it out, or add rows: {self.data.size} columns need more than that many."
        )


def _column_moments(block: Batch) -> Moments:
    rows, columns = np.nonzero(block.x == block.x)
    weights = None if block.weights is None else block.weights[rows]
    return Moments.of_groups(block.x[rows, columns], columns, block.x.shape[1], weights)


def _together(block: Batch) -> Floats:
    seen = (block.x == block.x).astype(float)
    return np.asarray(seen.T @ (seen * block.counts[:, None]))


def _bulk(block: Batch) -> Floats:
    def middle(values: Floats) -> Floats:
        places = np.maximum((values == values).sum(axis=0) - 1, 0) // 2
        ordered = np.sort(values, axis=0)  # NaN sorts last.
        return np.asarray(ordered[places, np.arange(len(places))])

    if not len(rows := block.x[:: len(block.x) // 256 + 1]):
        return np.full((2, block.x.shape[1]), math.nan)
    return np.array([middle(rows), middle(abs(rows - middle(rows)))])


def _prepared(origin: Floats, block: Batch) -> Gaps:
    block = block.take((block.x == block.x).any(axis=1))
    return Gaps.of(block._replace(x=block.x - origin))
