"""Each row's prediction, as an interval or as draws, a block of rows at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np

from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.design import Encoded, GroupTerm
from credo.formula.encode.matrix import NewGroups, RowReport
from credo.inference.answer import Answer
from credo.inference.results import quantiles
from credo.numerics.arrays import Floats, Integers, tails
from credo.numerics.threads import parallel_map, ranges, serial_blas, using_threads
from credo.progress import progress
from credo.regression.prediction.bulk_bounds import BulkBounds
from credo.regression.prediction.cornish_fisher import FEW_DRAWS, fewer_draws
from credo.regression.prediction.linear import LinearPredictors, Rows
from credo.regression.prediction.new_outcomes import NewOutcomes
from credo.regression.prediction.response import Response, normal_rule

_BLOCK = 2**18  # Rows times draws.
_MANY_ROWS = 5000


def quantile_multiple(level: float, freedom: float) -> float:
    """How many standard errors from an estimate the bound at ``level`` lies."""
    if math.isinf(freedom):
        return NormalDist().inv_cdf(level)
    from credo.distributions.continuous.student_t import StudentT

    return float(StudentT(freedom, 0.0, 1.0).quantile(level))


def _as_one(term: GroupTerm, new: NewGroups | None) -> NewGroups | None:
    """An interval is for one row at a time, so all new groups can share their draws."""
    return new and NewGroups(np.zeros_like(new.codes), ("",))


@dataclass(frozen=True, eq=False)
class Predictions:
    """One call's settings, applied to any number of chunks. ``interval`` is what they bound."""

    response: Response
    answer: Answer
    interval: str | None
    prob: float
    new_levels: str
    seed: int
    threads: int | None

    @cached_property
    def _tails(self) -> Floats:
        return np.array(tails(self.prob))

    @cached_property
    def linear(self) -> LinearPredictors:
        """With the draws in the order of ``fit.draws``, one chain after another."""
        draws = self.answer.centred.swapaxes(1, 2)
        return LinearPredictors(self.response.model, draws.reshape(len(draws), -1))

    @cached_property
    def _centre(self) -> LinearPredictors:
        """At the estimate, or at the posterior mean."""
        estimate = self.answer.estimate
        point = self.linear.draws.mean(axis=1) if estimate is None else estimate
        return LinearPredictors(self.response.model, point[:, None])

    @cached_property
    def _spread(self) -> LinearPredictors | None:
        """Columns whose predictors' squares sum to η's variance, where a Gaussian η will do."""
        model, gaussian = self.response.model, self.answer.diagnostics.route == "gaussian"
        least_squares = math.isfinite(self.answer.freedom) and model.has_sufficient_statistics
        plain = self.interval == "mean" or (least_squares and not model.known)
        if not (plain and gaussian) or model.covariances or model.linear_predictors > 1:
            return None
        exact = self.interval == "outcome" and self.answer.estimate is not None
        alone = model.family.link_gives_mean and not self.response.bends
        if model.family.categorical or not (exact or alone or self.response.scale == "link"):
            return None
        count = model.coefficient_count
        return LinearPredictors(model, self.answer.root[:count, :count])

    @cached_property
    def _few(self) -> LinearPredictors:
        return fewer_draws(self.linear)

    @cached_property
    def _bulk(self) -> BulkBounds | None:
        if self._spread is not None or self.response.model.family.categorical:
            return None
        noisy = self.interval == "outcome"
        return BulkBounds.of(self.response, self._few, self._centre, self._tails, noisy)

    @cached_property
    def _outcomes(self) -> NewOutcomes:
        return NewOutcomes(self.response, self.linear, self._centre, self._tails, self.seed)

    @property
    def names(self) -> list[str]:
        family = self.response.model.family
        if not family.categorical:
            return ["mean", "lower", "upper"]
        ends = ("lower", "upper") * (self.interval == "mean")
        return [*family.levels, *(f"{level} {end}" for end in ends for level in family.levels)]

    def columns(self, table: Table) -> tuple[dict[str, Floats | list[str | None]], RowReport, int]:
        """One chunk's predictions, what became of its rows, and how many have medians."""
        response, family = self.response, self.response.model.family
        with using_threads(self.threads), serial_blas(), np.errstate(all="ignore"):
            table = response.completed(table)
            encoded = response.regrouped(response.encode(table, None, self.new_levels), _as_one)
            sizes, sampled = self._sizes(table, encoded), self.answer.estimate is None
            medians, at_large = response.unstable(encoded) & sampled, response.at_large(encoded)
            many = encoded.rows >= _MANY_ROWS
            thinned = many and sampled and len(self.linear.draws.T) > FEW_DRAWS

            def block(linear: LinearPredictors, rows: Rows) -> Floats:
                if self._spread is not None and not medians.any():
                    return self._from_gaussian(self._spread, encoded, rows)
                draws = None
                if self.interval == "mean" or sampled:
                    draws = response(linear, encoded, rows)
                if draws is None or not sampled:
                    mean = response(self._centre, at_large, rows)[..., 0]
                elif medians[rows].any():
                    middle = np.median(response(linear, at_large, rows), axis=-1)
                    mean = np.where(medians[rows], middle, draws.mean(axis=-1))
                else:
                    mean = draws.mean(axis=-1)
                if draws is not None and self.interval == "mean":
                    return np.vstack([mean, *quantiles(draws, self._tails)])
                if family.categorical:
                    return mean
                own = None if sizes is None else sizes[rows]
                mean = mean * own if response.model.trials and own is not None else mean
                return np.vstack([mean, self._outcomes.bounds(encoded, rows, own, many)])

            if thinned and self._bulk and not encoded.averaged:
                values = self._filled(partial(self._bulk, encoded), encoded, 3, 32)
                left = np.isnan(values[1, slice(None) if encoded.kept is None else encoded.kept])
                exact, width = partial(block, self.linear), len(self.linear.draws.T)
                self._fill(values, exact, encoded, width, np.flatnonzero(left | medians))
            else:
                linear = self._few if thinned else self.linear
                plug_in = family.categorical and self.interval != "mean" and not sampled
                width = (self._centre if plug_in else self._spread or linear).draws.shape[1]
                values = self._filled(partial(block, linear), encoded, len(self.names), width)
        columns: dict[str, Floats | list[str | None]] = dict(zip(self.names, values, strict=True))
        if family.categorical and self.interval == "outcome":
            columns["likely levels" + "_" * ("likely levels" in columns)] = self._likely(values)
        return columns, encoded.report, int(medians.sum())

    def draws(self, linear: LinearPredictors, chunk: int, table: Table) -> tuple[Floats, RowReport]:
        """Draws of the mean or of a new outcome, as (S, rows), or (S, rows, levels) of chances."""
        response, family, count = self.response, self.response.model.family, len(linear.draws.T)
        table = response.completed(table)
        encoded = response.encode(table, None, self.new_levels)
        sizes = self._sizes(table, encoded)

        def block(rows: slice) -> Floats:
            if self.interval != "outcome":
                values = response(linear, encoded, rows)
            else:
                own = None if sizes is None else sizes[rows]
                rng = np.random.default_rng([self.seed, chunk, rows.start])
                values = self._outcomes.original(
                    self._outcomes.simulated(linear.inputs(encoded, rows), own, rng)
                )
            return values.swapaxes(-1, -2).reshape(-1, values.shape[-2])

        levels = len(family.levels) * (family.categorical and self.interval != "outcome")
        values = self._filled(block, encoded, count * (levels or 1), count)
        shaped = np.moveaxis(values.reshape(levels, count, table.rows), 0, 2) if levels else values
        return shaped, encoded.report

    def _filled(
        self, block: Callable[[slice], Floats], encoded: Encoded, height: int, width: int
    ) -> Floats:
        """The ``block`` of all the rows side by side, with NaN in those that cannot be used."""
        self._fill(values := np.full((height, encoded.report.rows), np.nan), block, encoded, width)
        return values

    def _fill(
        self,
        values: Floats,
        block: Callable[[Any], Floats],
        encoded: Encoded,
        width: int,
        which: Integers | None = None,
    ) -> None:
        """Write the ``block`` of the usable rows, or of some, which take ``width`` numbers each."""
        family, count = self.response.model.family, encoded.rows if which is None else len(which)
        width = max(width * max(len(family.levels) * family.categorical, 1), len(encoded.dense), 8)
        places = None if encoded.kept is None else np.flatnonzero(encoded.kept)
        with progress("Predicting") as report:

            def work(piece: tuple[int, int]) -> None:
                rows: Rows = slice(*piece) if which is None else which[slice(*piece)]
                values[:, rows if places is None else places[rows]] = block(rows)
                report(piece[1] / count)

            parallel_map(work, ranges(count, max(_BLOCK // width, 1)))

    def _sizes(self, table: Table, encoded: Encoded) -> Floats | None:
        """Each row's trials or standard error, on which a new outcome depends."""
        model = self.response.model
        if self.interval != "outcome" or not model.known:
            return None
        [(key, name)] = model.known.items()
        sizes = model.roles.as_known(key, table.numbers(name).values)
        bad = (
            (table.numbers(name).values < 0)
            | np.isinf(sizes)
            | (bool(model.trials) & (sizes % 1 > 0))
        )
        if bad.any():
            rule = "a whole number of trials" if model.trials else "a standard error or precision"
            value = table.numbers(name).values[bad.argmax()]
            raise DataError(
                f"A new outcome needs {rule}, but {quoted([name])} is {value:g} in "
                f"{table.place(int(bad.argmax()))}. Correct that row."
            )
        return sizes if encoded.kept is None else sizes[encoded.kept]

    def _from_gaussian(self, spread: LinearPredictors, encoded: Encoded, rows: Rows) -> Floats:
        model, centre = self.response.model, self._centre
        eta, parts = centre(encoded, rows), spread(encoded, rows, offset=False)[0] / model.unit
        sd = np.sqrt(np.einsum("ij,ij->i", parts, parts))[:, None] * model.unit
        nodes, weights = normal_rule((12 if self.answer.estimate is None else 1,))
        mean = self.response.at(centre, eta + sd * nodes.T) @ weights
        if self.interval == "outcome":
            sd = np.hypot(sd, model.family.spread(centre.inputs_from(eta), {}))
            bounds = self._outcomes.original(eta[0] + sd * self._multiples)
        else:
            bounds = self.response.at(centre, eta + sd * self._multiples)
        return np.vstack([mean, np.minimum(*bounds.T), np.maximum(*bounds.T)])

    @cached_property
    def _multiples(self) -> Floats:
        multiple = quantile_multiple(self._tails[1], self.answer.freedom)
        return np.array([-multiple, multiple])

    def _likely(self, chances: Floats) -> list[str | None]:
        """The levels that hold ``prob`` of a new outcome: a range if ordered, else the fewest."""
        family, (low, high) = self.response.model.family, self._tails
        if family.ordered:
            below = chances.cumsum(axis=0)
            inside = (below >= low) & (below - chances < high)
        else:
            order = np.argsort(-chances, axis=0)
            ranked, inside = np.take_along_axis(chances, order, 0), np.empty(chances.shape, bool)
            np.put_along_axis(inside, order, ranked.cumsum(axis=0) - ranked < high - low, 0)
        sets, which = np.unique(inside.T, axis=0, return_inverse=True)
        texts = [", ".join(np.array(family.levels, dtype=object)[own]) or None for own in sets]
        return [texts[index] for index in which.tolist()]
