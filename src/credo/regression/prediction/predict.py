"""Each row's prediction, as an interval or as draws, a block of rows at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from credo.data.table import Table
from credo.errors import DataError, quoted
from credo.formula.design import Encoded, GroupTerm
from credo.formula.encode.matrix import NewGroups, RowReport
from credo.inference.answer import Answer
from credo.inference.results import quantiles
from credo.numerics.arrays import Flags, Floats, Integers, tails
from credo.numerics.threads import parallel_map, ranges, serial_blas, using_threads
from credo.progress import progress
from credo.regression.prediction.linear import LinearPredictors, Rows
from credo.regression.prediction.new_outcomes import NewOutcomes
from credo.regression.prediction.posterior_draws import PosteriorDraws
from credo.regression.prediction.response import Response, normal_rule
from credo.regression.prediction.sigma_points import SigmaPoints

_BLOCK = 2**18  # Rows times draws.
_MANY_ROWS, _MANY_LEFT = 100, 1000
_LEAST_DRAWS, _ENOUGH_DRAWS = 512, 2048


def quantile_multiple(level: float, freedom: float) -> float:
    """How many standard errors from an estimate the bound at ``level`` lies."""
    if math.isinf(freedom):
        return NormalDist().inv_cdf(level)
    from credo.distributions.continuous.student_t import StudentT

    return float(StudentT(freedom, 0.0, 1.0).quantile(level))


def _as_one(term: GroupTerm, new: NewGroups | None) -> NewGroups | None:
    """An interval is for one row at a time, so all new groups can share their draws."""
    return new and NewGroups(np.zeros_like(new.codes), ("",))


class _NewRows(NamedTuple):
    """With their trials or errors, and flags on those that get a median in place of a mean."""

    encoded: Encoded
    sizes: Floats | None
    medians: Flags


@dataclass(frozen=True, eq=False)
class Predictions:
    """One call's settings, applied to any number of chunks. ``interval`` is what they bound."""

    response: Response
    posterior: PosteriorDraws
    interval: str | None
    prob: float
    new_levels: str
    seed: int
    threads: int | None

    @cached_property
    def _tails(self) -> Floats:
        return np.array(tails(self.prob))

    @property
    def answer(self) -> Answer:
        return self.posterior.answer

    @property
    def linear(self) -> LinearPredictors:
        return self.posterior.linear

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
    def _points(self) -> SigmaPoints:
        score = quantile_multiple(self._tails[1], math.inf)
        return SigmaPoints(self.response, self.posterior.inputs, score)

    @cached_property
    def _outcomes(self) -> NewOutcomes:
        return NewOutcomes(self.response, self.linear, self._tails, self.seed)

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
            medians = response.unstable(encoded) & (self.answer.estimate is None)
            values = self._values(_NewRows(encoded, self._sizes(table, encoded), medians))
        columns: dict[str, Floats | list[str | None]] = dict(zip(self.names, values, strict=True))
        if family.categorical and self.interval == "outcome":
            columns["likely levels" + "_" * ("likely levels" in columns)] = self._likely(values)
        return columns, encoded.report, int(medians.sum())

    def _values(self, given: _NewRows) -> Floats:
        """The columns by the quickest way that suits each row, with NaN in the unusable rows."""
        model, encoded, linear, left = self.response.model, given.encoded, self.linear, None
        values = np.full((len(self.names), encoded.report.rows), np.nan)
        fill = partial(self._fill, values, encoded)
        if self._spread is not None and not given.medians.any():
            fill(partial(self._from_gaussian, self._spread, encoded), len(self._spread.draws))
            return values
        many = encoded.rows >= max(_MANY_ROWS, model.size // 2) and not encoded.averaged
        unbounded = model.family.categorical and self.interval != "mean"
        if unbounded and self.answer.estimate is not None:
            linear = self.posterior.centre
        elif many and linear.draws.shape[1] >= _LEAST_DRAWS:
            fill(partial(self._from_points, given), self._points.width)
            missing = np.isnan(values).any(axis=0)
            left = np.flatnonzero(missing if encoded.kept is None else missing[encoded.kept])
            linear = self.posterior.thinned(_ENOUGH_DRAWS) if len(left) >= _MANY_LEFT else linear
        outcomes = replace(self._outcomes, linear=linear)
        fill(partial(self._from_draws, outcomes, given), linear.draws.shape[1], left)
        return values

    def _from_draws(self, outcomes: NewOutcomes, given: _NewRows, rows: Rows) -> Floats:
        response, linear, (encoded, _, medians) = self.response, outcomes.linear, given
        if self.interval != "mean" and self.answer.estimate is not None:
            return self._finished(given, rows, [np.empty(0)], outcomes.bounds)
        draws = response(linear, encoded, rows)
        mean = draws.mean(axis=-1)
        if medians[rows].any():
            middle = np.median(response(linear, response.at_large(encoded), rows), axis=-1)
            mean = np.where(medians[rows], middle, mean)
        bounds = [*quantiles(draws, self._tails)] if self.interval == "mean" else []
        return self._finished(given, rows, [mean, *bounds], outcomes.bounds)

    def _from_points(self, given: _NewRows, rows: Rows) -> Floats:
        """The same, or NaN in a row that needs the draws."""
        bounded, medians = self.interval == "mean", given.medians[rows]
        mean, *ends = self._points.expected(given.encoded, rows, bool(bounded or medians.any()))
        mean = np.where(medians, ends[1], mean) if medians.any() else mean
        return self._finished(given, rows, [mean, *ends[::2] * bounded], self._points.outcomes)

    def _finished(
        self,
        given: _NewRows,
        rows: Rows,
        expected: list[Floats],
        outcome_bounds: Callable[[Encoded, Rows, Floats | None], Floats],
    ) -> Floats:
        """The columns, from the posterior mean of the ``expected`` outcome and any bounds on it.

        A point estimate's own prediction takes the place of that mean.
        """
        response, (encoded, sizes, _) = self.response, given
        mean, *bounds = expected
        if self.answer.estimate is not None:
            mean = response(self.posterior.centre, response.at_large(encoded), rows)[..., 0]
        if self.interval == "outcome" and not response.model.family.categorical:
            own = None if sizes is None else sizes[rows]
            mean = mean * own if response.model.trials and own is not None else mean
            bounds = [*self._outcomes.original(outcome_bounds(encoded, rows, own))]
        if response.transform:  # It may reverse the order.
            bounds = [np.minimum(*bounds), np.maximum(*bounds)]
        return np.vstack([mean, *bounds])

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
        values = np.full((count * (levels or 1), encoded.report.rows), np.nan)
        self._fill(values, encoded, block, count)
        shaped = np.moveaxis(values.reshape(levels, count, table.rows), 0, 2) if levels else values
        return shaped, encoded.report

    def _fill(
        self,
        values: Floats,
        encoded: Encoded,
        block: Callable[[Any], Floats],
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
        model, centre = self.response.model, self.posterior.centre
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
