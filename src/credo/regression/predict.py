"""Predictions with intervals, a block of rows at a time."""

import math
from dataclasses import replace
from functools import cached_property
from statistics import NormalDist
from typing import Any, TypeVar

import numpy as np

from credo.data.columns import Labels
from credo.data.table import Table
from credo.errors import DataError, quoted, require_choice
from credo.formula.design import DesignMatrix, Encoded
from credo.inference.answer import Answer
from credo.inference.results import quantiles
from credo.numerics.arrays import Floats, Seed, generator, tails
from credo.numerics.threads import parallel_map, ranges, serial_blas, using_threads
from credo.progress import progress
from credo.regression.linear import LinearPredictors
from credo.regression.model import Model

_BLOCK = 2**18  # Rows times draws.
_LEAST_OUTCOMES = 4000
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(12)


def quantile_multiple(level: float, freedom: float) -> float:
    """How many standard errors from an estimate the bound at ``level`` lies."""
    if math.isinf(freedom):
        return NormalDist().inv_cdf(level)
    from credo.distributions.continuous.student_t import StudentT

    return float(StudentT(freedom, 0.0, 1.0).quantile(level))


Matrix = TypeVar("Matrix", bound=DesignMatrix)


def _in_new_groups(matrix: Matrix) -> Matrix:
    return replace(matrix, groups=[(np.full_like(c, -1), each) for c, each in matrix.groups])


class Predictions:
    """One call's settings, applied to any number of chunks."""

    def __init__(
        self,
        model: Model,
        answer: Answer,
        interval: str | None,
        groups: str,
        prob: float,
        rng: Seed,
        threads: int | None,
    ) -> None:
        self.model, self.result = model, answer
        self.family = model.family
        self.classes = self.family.categorical
        if interval is not None:
            require_choice("interval", interval, ("mean", "outcome"))
        require_choice("choice of groups", groups, ("own", "new", "population"))
        self.groups = groups
        self.interval = interval or (None if self.classes else "mean")
        self.tails, self.threads = np.array(tails(prob)), threads
        self.seed = int(generator(rng).integers(2**63))

    def frame(self, table: Table, keep: bool = False) -> Any:
        """One chunk's predictions, after its own columns if they are to be kept."""
        columns = self.columns(table)
        while keep and any(map(table.find, columns)):
            columns = {f"predicted {name}": values for name, values in columns.items()}
        return table.answer(columns, keep=keep)

    @cached_property
    def linear(self) -> LinearPredictors:
        return LinearPredictors(
            self.model, self.result.centred.reshape(len(self.result.centred), -1)
        )

    @cached_property
    def centre(self) -> LinearPredictors:
        """At the estimate, or at the posterior mean."""
        estimate = self.result.estimate
        point = self.linear.draws.mean(axis=1) if estimate is None else estimate
        return LinearPredictors(self.model, point[:, None])

    @cached_property
    def spread(self) -> LinearPredictors | None:
        """Where the answer is a Gaussian: columns whose predictors' squares sum to a variance."""
        plain = self.interval == "mean" or math.isfinite(self.result.freedom)
        plain = plain and not (self.model.covariances or self.model.design.parts)
        if self.classes or not plain or self.result.diagnostics.route != "gaussian":
            return None
        count = self.model.coefficient_count
        return LinearPredictors(self.model, self.result.root[:count, :count])

    @property
    def names(self) -> list[str]:
        if not self.classes:
            return ["mean", "lower", "upper"]
        levels = self.family.levels
        if self.interval != "mean":
            return [*levels]
        return [*levels, *(f"{level} {end}" for end in ("lower", "upper") for level in levels)]

    def columns(self, table: Table) -> dict[str, Any]:
        """The predictions for one chunk."""
        with using_threads(self.threads), serial_blas(), np.errstate(all="ignore"):
            encoded = self._encode(table)
            sizes = self._sizes(table, encoded)
            plug_in = self.classes and self.interval != "mean" and self.result.estimate is not None
            width = (self.centre if plug_in else self.spread or self.linear).draws.shape[1]
            width *= max(len(self.family.levels) * self.classes, 1)
            width = max(width, len(encoded.dense), 8)
            pieces = ranges(encoded.rows, max(_BLOCK // width, 1))
            values = np.empty((len(self.names), encoded.rows))
            with progress("Predicting") as report:

                def work(piece: tuple[int, int]) -> None:
                    rows = slice(*piece)
                    values[:, rows] = self._block(
                        encoded, rows, None if sizes is None else sizes[rows]
                    )
                    report(piece[1] / encoded.rows)

                parallel_map(work, pieces)
        if encoded.kept is not None:
            values, found = np.full((len(values), table.rows), np.nan), values
            values[:, encoded.kept] = found
        columns: dict[str, Any] = dict(zip(self.names, values, strict=True))
        if self.classes and self.interval == "outcome":
            name = "likely levels" + "_" * any(each == "likely levels" for each in columns)
            columns[name] = self._likely_levels(values)
        return columns

    def _encode(self, table: Table) -> Encoded:
        design = self.model.design
        if self.groups != "new":
            return design.encode(table, fitting=False, groups=self.groups == "own")
        for name, kind, levels, _ in design.variables.values():
            if kind == "group":  # The table need not have the column.
                table = table.replace(name, Labels(np.zeros(table.rows, np.int32), levels[:1]))
        encoded = design.encode(table, fitting=False)
        parts = {name: _in_new_groups(matrix) for name, matrix in encoded.parts.items()}
        return replace(_in_new_groups(encoded), parts=parts)

    def _sizes(self, table: Table, encoded: Encoded) -> Floats | None:
        """Each row's trials or standard error, on which a new outcome depends."""
        name = self.model.trials or self.model.se
        if self.interval != "outcome" or name is None:
            return None
        sizes = table.numbers(name).values
        bad = (sizes < 0) | np.isinf(sizes) | (bool(self.model.trials) & (sizes % 1 > 0))
        if bad.any():
            rule = "a whole number of trials" if self.model.trials else "a standard error"
            raise DataError(
                f"A new outcome needs {rule}, but {quoted([name])} is {sizes[bad.argmax()]:g} in "
                f"{table.place(int(bad.argmax()))}. Correct that row."
            )
        return sizes if encoded.kept is None else sizes[encoded.kept]

    def _block(self, encoded: Encoded, rows: slice, sizes: Floats | None) -> Floats:
        if self.spread is not None:
            return self._from_gaussian(self.spread, encoded, rows)
        mean_of, point = self.family.mean, self.result.estimate is not None
        if point:
            mean = self.centre.mean(encoded, rows)[..., 0]
            if self.classes and self.interval != "mean":
                return mean
        inputs = self.linear.inputs(encoded, rows)
        if self.classes:
            chances = mean_of(inputs)
            mean = mean if point else chances.mean(axis=-1)
            if self.interval != "mean":
                return mean
            return np.concatenate([mean, *quantiles(chances, self.tails)])
        mean = mean if point else mean_of(inputs).mean(axis=-1)
        if self.interval == "mean":  # The mean rises with η, so it has η's quantiles.
            bounds = mean_of([quantiles(inputs[0], self.tails)])
        else:
            bounds = self._outcome_bounds(inputs, sizes, rows.start)
            if self.model.trials and sizes is not None:
                mean = mean * sizes
        return np.concatenate([mean[None], bounds])

    def _from_gaussian(self, spread: LinearPredictors, encoded: Encoded, rows: slice) -> Floats:
        eta, *others = self.centre.inputs(encoded, rows)
        parts = spread(encoded, rows, offset=False)[0] / self.model.unit
        sd = np.sqrt(np.einsum("ij,ij->i", parts, parts))[:, None] * self.model.unit
        if self.result.estimate is None:
            at_nodes = self.family.mean([eta + sd * _NODES])
            mean = at_nodes @ (_NODE_WEIGHTS / _NODE_WEIGHTS.sum())
        else:
            mean = self.family.mean([eta])[:, 0]
        if self.interval == "outcome":
            sd = np.hypot(sd, self.family.spread([eta, *others], {}))
        bounds = self.family.mean([eta + sd * self._multiples])
        return np.concatenate([mean[None], bounds.T])

    @cached_property
    def _multiples(self) -> Floats:
        multiple = quantile_multiple(self.tails[1], self.result.freedom)
        return np.array([-multiple, multiple])

    @cached_property
    def _noise(self) -> Floats:
        """Evenly spaced quantiles of the noise, shuffled among the draws, for every row to use."""
        shared = np.tile(self.linear.draws[self.model.shared], self._repeats)
        order = np.random.default_rng(self.seed).permutation(shared.shape[1])
        noise = self.family.outcome([np.zeros(1), *shared], {})
        return np.where(shared[0] > 0, noise.quantile((order + 0.5) / len(order)), 0.0)

    @property
    def _repeats(self) -> int:
        return math.ceil(_LEAST_OUTCOMES / len(self.linear.draws.T))

    def _outcome_bounds(self, inputs: list[Floats], sizes: Floats | None, first: int) -> Floats:
        inputs = [np.tile(values, self._repeats) for values in inputs]
        if self.family.location_scale and not self.model.design.parts:
            scale = 1.0 if sizes is None else sizes[:, None]
            return quantiles(inputs[0] + scale * self._noise, self.tails)
        rng = np.random.default_rng([self.seed, first])
        known = (
            {} if sizes is None else dict.fromkeys(self.model.known, np.nan_to_num(sizes)[:, None])
        )
        outcomes = np.sort(self.family.simulate(inputs, known, rng))
        bounds: Floats = outcomes[:, np.ceil(self.tails * outcomes.shape[1]).astype(int) - 1].T
        return bounds if sizes is None else np.where(np.isnan(sizes), np.nan, bounds)

    def _likely_levels(self, chances: Floats) -> list[str | None]:
        """The levels that hold ``prob`` of a new outcome: a range if ordered, else the fewest."""
        levels, (low, high) = np.array(self.family.levels, dtype=object), self.tails
        if self.family.cuts:
            below = chances.cumsum(axis=0)
            inside = (below >= low) & (below - chances < high)
        else:
            order = np.argsort(-chances, axis=0)
            ranked, inside = np.take_along_axis(chances, order, 0), np.empty(chances.shape, bool)
            np.put_along_axis(inside, order, ranked.cumsum(axis=0) - ranked < high - low, 0)
        sets, which = np.unique(inside.T, axis=0, return_inverse=True)
        texts = [", ".join(levels[chosen]) or None for chosen in sets]
        return [texts[index] for index in which.tolist()]
