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
from credo.regression.prediction.response import Response, normal_rule

_BLOCK = 2**18  # Rows times draws.
_LEAST_OUTCOMES, _MANY_ROWS = 4000, 5000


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
            many = sampled and encoded.rows >= _MANY_ROWS and len(self.linear.draws.T) > FEW_DRAWS

            def block(rows: Rows) -> Floats:
                if many and family.categorical and self.interval != "mean":
                    return np.asarray(response(self._few, encoded, rows).mean(axis=-1))
                if self._spread is not None and not medians.any():
                    return self._from_gaussian(self._spread, encoded, rows)
                draws = None
                if self.interval == "mean" or sampled:
                    draws = response(self.linear, encoded, rows)
                if draws is None or not sampled:
                    mean = response(self._centre, at_large, rows)[..., 0]
                elif medians[rows].any():
                    middle = np.median(response(self.linear, at_large, rows), axis=-1)
                    mean = np.where(medians[rows], middle, draws.mean(axis=-1))
                else:
                    mean = draws.mean(axis=-1)
                if draws is not None and self.interval == "mean":
                    return np.vstack([mean, *quantiles(draws, self._tails)])
                if family.categorical:
                    return mean
                own = None if sizes is None else sizes[rows]
                mean = mean * own if response.model.trials and own is not None else mean
                return np.vstack([mean, self._outcome_bounds(encoded, rows, own)])

            plug_in = family.categorical and self.interval != "mean" and not sampled
            width = (self._centre if plug_in else self._spread or self.linear).draws.shape[1]
            if many and self._bulk and not encoded.averaged:
                values = self._filled(partial(self._bulk, encoded), encoded, 3, 32)
                left = np.isnan(values[1, slice(None) if encoded.kept is None else encoded.kept])
                self._fill(values, block, encoded, width, np.flatnonzero(left | medians))
            else:
                values = self._filled(block, encoded, len(self.names), width)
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
                values = self._original(self._simulated(linear.inputs(encoded, rows), own, rng))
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
            bounds = self._original(eta[0] + sd * self._multiples)
        else:
            bounds = self.response.at(centre, eta + sd * self._multiples)
        return np.vstack([mean, np.minimum(*bounds.T), np.maximum(*bounds.T)])

    @cached_property
    def _multiples(self) -> Floats:
        multiple = quantile_multiple(self._tails[1], self.answer.freedom)
        return np.array([-multiple, multiple])

    @cached_property
    def _noise(self) -> Floats:
        """Evenly spaced quantiles of the noise, shuffled among the draws, for every row to use."""
        model = self.response.model
        shared = np.tile(self.linear.draws[model.shared], self._repeats)
        order = np.random.default_rng(self.seed).permutation(shared.shape[1])
        noise = model.family.outcome([np.zeros(1), *shared], {})
        return np.where(shared[0] > 0, noise.quantile((order + 0.5) / len(order)), 0.0)

    @property
    def _repeats(self) -> int:
        return math.ceil(_LEAST_OUTCOMES / len(self.linear.draws.T))

    def _simulated(
        self, inputs: list[Floats], sizes: Floats | None, rng: np.random.Generator
    ) -> Floats:
        model = self.response.model
        if sizes is None:
            return model.family.simulate(inputs, {}, rng)
        known = dict.fromkeys(model.known, np.nan_to_num(sizes)[:, None])
        return np.where(np.isnan(sizes)[:, None], np.nan, model.family.simulate(inputs, known, rng))

    def _original(self, outcomes: Floats) -> Floats:
        return self.response.transform.inverse(outcomes) if self.response.transform else outcomes

    def _outcome_bounds(self, encoded: Encoded, rows: Rows, sizes: Floats | None) -> Floats:
        model = self.response.model
        inputs = [np.tile(values, self._repeats) for values in self.linear.inputs(encoded, rows)]
        if model.family.additive and not model.design.parts:
            scale = 1.0 if sizes is None else sizes[:, None]
            bounds = quantiles(inputs[0] + scale * self._noise, self._tails)
        else:
            rng = np.random.default_rng(
                [self.seed, rows.start if isinstance(rows, slice) else rows[0]]
            )
            outcomes = np.sort(self._simulated(inputs, sizes, rng))
            bounds = outcomes[:, np.ceil(self._tails * outcomes.shape[1]).astype(int) - 1].T
        return np.sort(self._original(bounds), axis=0)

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
