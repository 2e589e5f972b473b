"""The one pipeline of marginal standardisation: make rows, predict draws, and average them.

Means, curves and effects choose the scenarios, and compare what comes back.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple, TypedDict

import numpy as np

from credo.analysis.binning import ROWS_AT_ONCE, binned_sums
from credo.analysis.draws import in_blocks
from credo.analysis.estimates import POINTS, Label, heading, require_few
from credo.analysis.identification import twin_points
from credo.analysis.population import Population, beside_predictors, read, subsample, table_of
from credo.analysis.scenarios import Change, Extent, listed, set_values, values_of, variables_of
from credo.analysis.strata import Strata, distinct_rows
from credo.analysis.surrogate import across_draws, are_small
from credo.data.chunks.base import Chunks
from credo.data.columns import Codes, Column, Labels, Numbers
from credo.data.table import Table, find_name
from credo.errors import LimitError, ParameterError, quoted, require_choice
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats, evenly_spaced, tails
from credo.numerics.keywords import require_names
from credo.numerics.threads import parallel_map, ranges
from credo.progress import progress
from credo.regression.fit import FittedRegression
from credo.regression.model import Model
from credo.regression.prediction.linear import LinearPredictors, group_terms
from credo.regression.prediction.response import Response, node_count

MOST_COMBINATIONS = 1_000_000
_MOST_VALUES = 12  # A number with more distinct values is taken at its quartiles.
_SLAB = 512  # Draws at a time, so that their coefficients stay in the cache.
_MUCH_EFFORT, _RESTRICTED_MEAN, _PLAIN_WIDTH = 12, 16, 8
_SAMPLE, _FEWEST_BINNED, _MOST_NUMBERS = 5000, 256, 2**25
# A sample's average has too much variance, by about its parameters over its rows.
_ROWS_FOR_EACH_PARAMETER = 50
_PROBES, _MOST_SAMPLING_ERROR = 6, 0.2  # That many sds widen an interval by 2%.

_GROUP_REMARKS = {
    "average": "These average over the distribution of groups, so the intervals are for groups at "
    'large. For the fitted groups, as in poststratification, use groups="own".',
    "own": "Each row keeps its own group's effects, so the intervals are for these groups alone.",
    "new": "These are for one new group, so the intervals include the spread between groups.",
    "typical": "These are for a typical group, whose effects are 0.",
}


class Request(NamedTuple):
    """The keywords that all averages share, as the user gave them."""

    by: str | Sequence[str] | None = None
    within: str | Sequence[str] | None = None
    at: Mapping[str, object] | None = None
    over: str = "rows"
    groups: str | None = None
    data: object = None
    weights: str | None = None
    prob: float = 0.95


class About(TypedDict):
    """The fields that all the estimates from one set of averages share."""

    fit: FittedRegression
    rows: Chunks[Table]
    title: str
    prob: float
    median: bool
    remarks: tuple[str, ...]


class _Cells(NamedTuple):
    """Rows to average, with each one's weight and the position of its stratum."""

    table: Table
    weights: Floats
    codes: Codes


@dataclass(frozen=True, eq=False)
class Averages:
    """Averages over ``people`` within ``strata``, with columns set to each combination of ``held``.

    ``sample`` is a spread of the rows, which only chooses values and fills plots.
    """

    fit: FittedRegression
    request: Request
    response: Response
    rows: Chunks[Table]
    people: Chunks[Population]
    sample: Table
    held: dict[str, list[Label]]
    strata: Strata

    @classmethod
    def of(
        cls, fit: FittedRegression, focal: Sequence[str], scale: str, request: Request
    ) -> "Averages":
        """Make the rows. A predictor in ``by`` is set, if a ``focal`` column is compared."""
        model, variables = fit.model, variables_of(fit.model.design)
        require_choice("set of rows", request.over, ("rows", "balanced"))
        require_names(weights=request.weights)
        tails(request.prob)
        rows, at = fit.rows(request.data), set_values(model.design, request.at)
        by, within = (
            [find_name(name, [*variables]) or name for name in listed(key, names)]
            for key, names in (("by", request.by), ("within", request.within))
        )
        settable = {name for name, own in variables.items() if own.kind != "group"} - {*focal}
        settable = settable if focal or request.over == "balanced" else {*at}
        held = [name for name in dict.fromkeys([*by, *at]) if name in settable]
        apart = [name for name in dict.fromkeys([*by, *within]) if name not in held]
        response = Response.checked(model, scale, request.groups or "average")
        response = replace(response, own=frozenset(apart if request.groups is None else ()))
        if request.over == "balanced" and (apart or response.groups == "own"):
            raise ParameterError(
                'over="balanced" makes its own rows, which have no group and no column outside '
                f'the formula. Use over="rows", or leave out {quoted(apart or ["own"])}.'
            )
        absent = {
            name: variables[name].levels
            for name in (*focal, *held)
            if name in model.design.variables
            and not rows.find(name)
            and (variables[name].levels or name in at)
        }
        others = [*apart, *filter(None, [request.weights])]
        used = [*filter(rows.find, [*variables, *beside_predictors(model)]), *others]
        people = rows.only(used).map(partial(_people, response, absent, apart, request.weights))
        sample = subsample(model, people, apart, _SAMPLE, least=1000).table
        values = {name: at.get(name) or _usual(model, sample, name) for name in held}
        edges = {name: _quartiles(read(model, sample, name)) for name in apart}
        return cls(fit, request, response, rows, people, sample, values, Strata(edges))

    @cached_property
    def _census(self) -> tuple[int, list[tuple[str, ...]]]:
        counts, found = zip(
            *self.people.each(partial(_census, self.response, self.strata)), strict=True
        )
        return sum(counts), list(dict.fromkeys(level for part in found for level in part))

    @property
    def levels(self) -> list[tuple[str, ...]]:
        """The strata that have rows."""
        return self._census[1]

    def extents(self, names: Sequence[str]) -> dict[str, Extent]:
        """The mean and range of some numbers, over all the rows."""
        parts = np.array(list(self.people.each(partial(_extents, names)))).reshape(
            -1, len(names), 4
        )
        return {
            name: Extent(float(own[0].sum() / own[1].sum()), own[2].min(), own[3].max())
            for name, own in zip(names, parts.transpose(1, 2, 0), strict=True)
        }

    def _stand_in(
        self,
        changes: Sequence[Change],
        least: int,
        probed: Callable[[Chunks[_Cells]], Floats],
        exact: Floats,
    ) -> tuple[Chunks[_Cells], Floats, Floats] | None:
        """A sample that halves the work, and the factor and shift that give it the right level.

        It has the ``least`` rows in the lightest stratum, or more, until its figures that are
        ``probed`` at a few draws follow the ``exact`` ones.
        """
        model, apart = self.fit.model, [*self.strata.edges]
        found, codes = self.strata.of(model, self.sample)
        wanted = least * self.sample.rows // np.bincount(codes).min()
        # Far along a survival curve, chances that are all but 0 rest on a few rows.
        negligible = 1e-5 if len(self.outcomes) > 1 and not self.fit.levels else 1e-13
        while len(found) == len(self.levels) and 2 * wanted <= self._census[0]:
            few = subsample(model, self.people, apart, wanted, least=wanted).table
            people = Chunks[Population]([Population(few, np.ones(few.rows))], ())
            rough = probed(cells := replace(self, people=people)._cells(changes))
            scaled = not (self.response.affine or changes[0].reach) and (rough[..., 0] > 0).all()
            factor = exact[..., :1] / rough[..., :1] if scaled else np.ones(())
            if are_small(misses := exact - factor * rough, exact, _MOST_SAMPLING_ERROR, negligible):
                return cells, factor, misses[..., :1]
            wanted *= 4
        return None

    @property
    def outcomes(self) -> tuple[str, ...]:
        return self.response.outcomes

    @cached_property
    def _points(self) -> tuple[Floats, tuple[str, ...]]:
        return twin_points(self.fit, self.rows)

    @cached_property
    def _encoded(self) -> Encoded:
        return self.response.encode(self.sample)

    def about(self, title: str) -> About:
        """The fields of any estimates that are made of these averages."""
        response, weights = self.response, self.request.weights
        over = f"{self._census[0]:,} rows" + f", weighted by {weights}" * bool(weights)
        if self.request.over == "balanced":
            over = "all combinations of the other factors, with numbers at their means"
        terms = [own.term for own in self.fit.model.grouped]
        kept = dict.fromkeys(term.name for term in terms if response.own and response.keeps(term))
        remarks = [f"Each row keeps its own effects of {quoted(kept)}."] * bool(kept)
        remarks += [_GROUP_REMARKS[response.groups]] * any(own.name not in kept for own in terms)
        return {
            "fit": self.fit,
            "rows": self.rows,
            "title": f"{title} {response.words()}, over {over}",
            "prob": self.request.prob,
            "median": bool(self.fit.model.covariances or response.transform)
            and bool(response.unstable(self._encoded).any()),
            "remarks": (*remarks, *self._points[1]),
        }

    def labels(
        self, first: Mapping[str, Sequence[Label]], count: int
    ) -> tuple[dict[str, list[Label]], tuple[str, ...]]:
        """The labels of ``count`` scenarios' averages, and the names of those for ``by``."""
        keys = tuple(heading(name, [*first]) for name in (*self.held, *self.strata.edges))
        cells = product(range(count), product(*self.held.values()), self.levels, self.outcomes)
        rows = [(*(own[j] for own in first.values()), *a, *b, c) for j, a, b, c in cells]
        columns = map(list, zip(*rows, strict=True))
        names = [*first, *keys] + ["outcome"] * self.fit.model.family.categorical
        return dict(zip(names, columns, strict=False)), keys

    def under(self, changes: Sequence[Change], budget: float) -> tuple[Floats, int]:
        """The average under each change, and the step between the draws that it has.

        The axes are the changes, the rest of ``labels``, and the columns of ``Estimates.values``.
        ``budget`` is the number of predictions past which draws are interpolated or thinned.
        """
        model, response = self.fit.model, self.response
        combinations = math.prod(map(len, self.held.values()))
        require_few(count := len(changes) * combinations * len(self.levels) * len(self.outcomes))
        fixed = [dict(zip(self.held, own, strict=True)) for own in product(*self.held.values())]
        scenarios = [(change, others) for change in changes for others in fixed]
        draws = self.fit.answer.by_chain
        used = np.ones(len(draws), dtype=bool)
        for term in group_terms(model, self._encoded) if model.covariances else ():
            used[term.covariance.effects] = response.keeps(term.covariance.term)
        effort = len(scenarios) * len(self.outcomes)  # In plain predictions, for each row and draw.
        effort *= 2 if changes[0].reach else 1  # A slope takes a prediction on either side.
        effort *= _RESTRICTED_MEAN if _integrates(response) else 1
        if not response.affine and response.groups == "average" and not used.all():
            effort *= node_count(LinearPredictors(model, draws))
        slab = _SLAB if len(self.outcomes) <= _MUCH_EFFORT else _SLAB // 16

        def figures(over: Chunks[_Cells], draws: Floats, at_large: bool = False) -> Floats:
            slabs = [draws[:, slice(*piece)].copy() for piece in ranges(draws.shape[1], slab)]
            work = partial(_sums, response, slabs, scenarios, len(self.levels), at_large)
            sums, weights = map(sum, zip(*over.each(work), strict=True))
            means = np.asarray(sums) / np.asarray(weights)[:, None, None]
            return np.asarray(means.reshape(len(changes), -1, draws.shape[1]))

        cells, twins, points = self._cells(changes), self._points[0], None
        factor, shift = np.ones(()), np.zeros(())
        least = max(_SAMPLE, _ROWS_FOR_EACH_PARAMETER * int(used.sum()))
        width = 1 if response.affine else 1 + math.ceil(len(model.design.dense) / _PLAIN_WIDTH)
        if effort * width > _MUCH_EFFORT * combinations and sum(cells.each(_length)) > 2 * least:
            probes = np.hstack([twins, draws[:, evenly_spaced(_PROBES, draws.shape[1])]])
            probed = partial(figures, draws=probes, at_large=True)
            points = probed(cells)
            if stand_in := self._stand_in(changes, least, probed, points):
                cells, factor, shift = stand_in
        elif self.fit.answer.estimate is not None or np.ptp(twins, axis=1).any():
            points = figures(cells, twins, at_large=True)
        cost, most = effort * sum(cells.each(_length)), _MOST_NUMBERS // count
        each = partial(figures, cells)
        found, step = across_draws(each, draws, used, cost, budget, most, response.affine)
        points = found[..., [0, 0]] if points is None else points[..., :POINTS]
        return np.concatenate([points, factor * found + shift], axis=-1), step

    def _cells(self, changes: Sequence[Change]) -> Chunks[_Cells]:
        design, name = self.fit.model.design, changes[0].name
        variables = variables_of(design) if self.request.over == "balanced" else design.variables
        moves = name is not None and changes[0].value is None
        free = [own for own in variables if own not in self.held and (moves or own != name)]
        if self.request.over == "balanced":
            table = self._grid([own for own in free if variables[own].kind == "factor"])
            return Chunks([_Cells(table, np.ones(table.rows), np.zeros(table.rows, np.int32))], ())
        if self.response.groups == "own" or self.response.own:  # Any column may define groups.
            free = [*variables]
        else:
            free = [own for own in free if variables[own].kind != "group"]
        present = name if moves else None
        trials = self.fit.model.trials if self.request.weights is None else None
        options = self.response, self.strata, self.levels, free, present, trials
        return self.people.map(partial(_collapsed, *options))

    def _grid(self, factors: Sequence[str]) -> Table:
        """The reference grid: every combination of the ``factors``, with numbers at their means."""
        variables = variables_of(self.fit.model.design)
        shape = [len(variables[name].levels) for name in factors]
        if (rows := math.prod(shape)) > MOST_COMBINATIONS:
            raise LimitError(
                f"The other factors have {rows:,} combinations, and the limit is "
                f'{MOST_COMBINATIONS:,}. Use over="rows".'
            )
        codes = dict(zip(factors, np.indices(shape, np.int32).reshape(-1, rows), strict=True))
        numbers = [name for name, own in variables.items() if own.kind == "number"]
        extents = self.extents(numbers) if numbers else {}
        columns: dict[str, Column] = {
            name: Numbers(np.full(rows, extents[name].mean), own.dated)
            if name in extents
            else Labels(codes.get(name, np.zeros(rows, np.int32)), own.levels, declared=True)
            for name, own in variables.items()
        }
        return table_of(columns, rows)


def _integrates(response: Response) -> bool:
    """Whether each prediction is the area under a survival curve."""
    restricted = response.model.family.centre == "restricted mean"
    return restricted and len(response.outcomes) == 1 and not response.affine


def _quartiles(column: Column) -> tuple[float, ...]:
    """Those of a number with many values, and otherwise none."""
    if not isinstance(column, Numbers) or len(np.unique(column.values)) <= _MOST_VALUES:
        return ()
    edges = np.nanquantile(column.values, [0.25, 0.5, 0.75], method="inverted_cdf")
    return tuple(np.unique(edges).tolist())


def _usual(model: Model, sample: Table, name: str) -> list[Label]:
    number = not variables_of(model.design)[name].levels
    return [*(_quartiles(sample.numbers(name)) if number else ())] or values_of(
        model.design, sample, name
    )


def _people(
    response: Response,
    absent: Mapping[str, tuple[str, ...]],
    apart: Sequence[str],
    weights: str | None,
    table: Table,
) -> Population:
    """A column that will be set in every row may be ``absent`` from the table."""
    table, variables = response.completed(table), response.model.design.variables
    for name, levels in absent.items():
        ones = Numbers(np.ones(table.rows), variables[name].dated)
        table = table.replace(
            name, Labels(np.zeros(table.rows, np.int32), levels) if levels else ones
        )
    return Population.of(response.model, apart, weights, table)


def _census(
    response: Response, strata: Strata, people: Population
) -> tuple[int, list[tuple[str, ...]]]:
    return people.table.rows, strata.of(response.model, people.table)[0]


def _extents(names: Sequence[str], people: Population) -> list[tuple[float, ...]]:
    found: list[tuple[float, ...]] = []
    for name in names:
        x = people.table.numbers(name).values
        x, weights = x[~np.isnan(x)], people.weights[~np.isnan(x)]
        ends = x.min(initial=np.inf), x.max(initial=-np.inf)
        found.append((float(weights @ x), weights.sum(), *ends))
    return found


def _length(cells: _Cells) -> int:
    return cells.table.rows


def _collapsed(
    response: Response,
    strata: Strata,
    levels: list[tuple[str, ...]],
    free: Sequence[str],
    present: str | None,
    trials: str | None,
    people: Population,
) -> _Cells:
    """The rows that have the column ``present``, as one where they agree in the ``free`` ones.

    A row counts once for each of its ``trials``, as it would if they were rows of their own.
    """
    model, (table, weights) = response.model, people
    if trials and table.find(trials):
        weights = weights * np.nan_to_num(table.numbers(trials).values, nan=1.0)
    if present and (gaps := table.numbers(present).missing).any():
        table, weights = table.take(~gaps), weights[~gaps]
    (own, codes), places = strata.of(model, table), {level: j for j, level in enumerate(levels)}
    codes = np.array([places[level] for level in own], np.int32)[codes]
    columns = (read(model, table, name) for name in free)
    keys = [column.values if isinstance(column, Numbers) else column.codes for column in columns]
    if any(len(np.unique(key[:_SAMPLE])) > len(key[:_SAMPLE]) / 2 for key in keys):
        return _Cells(table, weights, codes)
    first, merged = distinct_rows([codes, *keys], table.rows)
    return _Cells(table.take(first), np.bincount(merged, weights).astype(np.float64), codes[first])


def _sums(
    response: Response,
    slabs: Sequence[Floats],
    scenarios: Sequence[tuple[Change, dict[str, Label]]],
    levels: int,
    at_large: bool,
    cells: _Cells,
) -> tuple[Floats, Floats]:
    """The weighted sums (scenarios, strata, outcomes, S), and the weight of each stratum."""
    model, outcomes = response.model, len(response.outcomes)
    if scenarios[0][0].reach and response.affine and model.design.intercept is not None:
        # The intercept cancels, and a large one would take a slope's digits with it.
        others = np.arange(len(slabs[0])) != model.main.coefficients[0, model.design.intercept]
        slabs = [np.where(others[:, None], slab, 0.0) for slab in slabs]
    costly = outcomes > 1 or _integrates(response)
    # A slope is a small difference, which binning would spoil.
    costly &= len(model.predictors) == 1 and not (model.family.levels or scenarios[0][0].reach)
    linears = [LinearPredictors(model, slab, seed) for seed, slab in enumerate(slabs)]

    def summed(linear: LinearPredictors, encoded: Encoded, weights: Floats) -> Floats:
        total = np.zeros((levels, outcomes, count := linear.draws.shape[1]))

        def block(rows: slice) -> tuple[np.ndarray, Floats]:
            own = np.unique(cells.codes[rows]) if levels > 1 else np.zeros(1, np.intp)
            means = response(linear, encoded, rows).reshape(outcomes, -1, count)
            return own, ((cells.codes[rows] == own[:, None]) * weights[rows]) @ means

        def binned(rows: slice) -> tuple[np.ndarray, Floats]:
            own, codes = np.unique(cells.codes[rows], return_inverse=True)
            codes = codes.astype(np.intp)
            return own, binned_sums(response, linear, encoded, rows, codes, weights[rows])

        parts = in_blocks(block, encoded.rows, outcomes * count)
        if costly and encoded.rows >= _FEWEST_BINNED:
            pieces = [slice(*piece) for piece in ranges(encoded.rows, ROWS_AT_ONCE)]
            parts = iter(parallel_map(binned, pieces))
        for own, sums in parts:
            total[own] += sums.swapaxes(0, 1)
        return total

    found = np.zeros((len(scenarios), levels, outcomes, sum(slab.shape[1] for slab in slabs)))
    with progress("Averaging predictions") as report:
        for done, (change, fixed) in enumerate(scenarios):
            report(done / len(scenarios))
            for changes, factor in change.applied(cells.table):
                encoded = response.encode(cells.table, {**fixed, **changes})
                encoded = response.at_large(encoded) if at_large else encoded
                weights = cells.weights * factor
                found[done] += np.dstack([summed(own, encoded, weights) for own in linears])
    return found, np.bincount(cells.codes, cells.weights, levels).astype(np.float64)
