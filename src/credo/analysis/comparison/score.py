"""Scores on held-out rows: the log score, errors and coverage, and those for classes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.analysis.draws import in_blocks, require_noise, thinned
from credo.analysis.plots import label, legend, panels
from credo.analysis.pointwise import held_out
from credo.analysis.predictions import settings
from credo.analysis.result import Result
from credo.analysis.survival.follow_up import FollowUp
from credo.data.chunks.base import Chunks
from credo.data.frames import frame_like
from credo.data.table import Table as Rows
from credo.display.plots import COLOURS, GREY, styled
from credo.display.summary import Block, TextTable, cell, number
from credo.errors import DataError, ParameterError
from credo.numerics.arrays import Floats, Seed, generator
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.predict import Predictions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DRAWS, _BINS = 2048, 10
_WORDS = {
    "log_score": "log score for each row (higher is better)",
    "rmse": "root mean square error",
    "mae": "mean absolute error",
    "coverage": "share inside their {:.4g}% intervals",
    "accuracy": "share in their likeliest class",
    "brier": "Brier score (lower is better)",
    "auc": "area under the ROC curve",
    "concordance": "concordance (0.5 is chance)",
}


class _Scored(NamedTuple):
    """A value for each row. For classes, the last two are (rows, levels) of chances and counts."""

    weights: Floats
    logs: Floats
    covered: Floats
    predicted: Floats
    seen: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Score(Result):
    """One row for each measure, which is also an attribute, and is NaN where it does not apply.

    ``tables`` are the columns of ``calibration``, ``lift`` and ``confusion``.
    """

    tables: Mapping[str, Mapping[str, Any]]
    prob: float
    count: int
    notes: tuple[str, ...]
    log_score: float = math.nan
    rmse: float = math.nan
    mae: float = math.nan
    coverage: float = math.nan
    accuracy: float = math.nan
    brier: float = math.nan
    auc: float = math.nan
    concordance: float = math.nan

    def _frame(self, name: str) -> Any:
        if name not in self.tables or self.rows is None:
            raise ParameterError(f"This outcome has no {name} table, which is for classes.")
        return frame_like(self.rows.kind, self.tables[name])

    @property
    def calibration(self) -> Any:
        """The mean prediction and outcome in each tenth of the predictions, for each level."""
        return self._frame("calibration")

    @property
    def lift(self) -> Any:
        """The share of events among the likeliest rows, and its ratio to that of all rows."""
        return self._frame("lift")

    @property
    def confusion(self) -> Any:
        """How many of each level were given each level as their likeliest."""
        return self._frame("confusion")

    def record(self) -> dict[str, Any]:
        scores = {name: getattr(self, name) for name in self.columns["measure"]}
        about = {"formula": self.fit.formula, "rows_used": self.count, "notes": self.notes}
        return about | scores | {**self.tables}

    def _describe(self) -> tuple[str, list[Block]]:
        rows = [
            (
                _WORDS[name].format(100 * self.prob),
                cell(value, sd if sd > 0 else 0.01),
                cell(sd, sd),
            )
            for name, value, sd in zip(*self.columns.values(), strict=True)
        ]
        blocks: list[Block] = [TextTable(("", "estimate", "se"), rows)]
        for name, table in self.tables.items() if self.fit.levels else ():
            if "level" not in table:
                cells = [
                    [c if isinstance(c, str) else number(c) for c in own] for own in table.values()
                ]
                blocks += [
                    f"{name.capitalize()}:",
                    TextTable([*table], [*zip(*cells, strict=True)]),
                ]
        title = f"Scores on {self.count:,} held-out rows: {self.fit.formula}"
        return title, [*blocks, *(f"Note: {note}" for note in self.notes)]

    def plot(self) -> "Figure":
        """The outcomes against their predictions, and for two classes the lift."""
        if not self.tables:
            raise ParameterError(
                'Censored rows have no such plot. For times, use plot("survival").'
            )
        table, name = self.tables["calibration"], self.fit.model.design.outcome_name
        levels = np.array(table.get("level", [""] * len(table["predicted"])))
        with styled():
            figure, (ax, *others) = panels(1 + ("lift" in self.tables), 2, (4.4, 3.8))
            ax.axline((table["predicted"][0],) * 2, slope=1, color=GREY, linewidth=0.8)
            names = list(dict.fromkeys(levels.tolist()))
            points = np.array([table["predicted"], table["observed"]])
            lines = [ax.plot(*points[:, levels == own], "o-", ms=4, lw=1)[0] for own in names]
            ax.set(title=label(f"Calibration: {name}"), xlabel="Predicted", ylabel="Observed")
            if len(names) > 1:
                legend(ax, lines, names)
            for ax in others:
                lift = self.tables["lift"]
                ax.axhline(1, color=GREY, linewidth=0.8)
                ax.plot(lift["top share"], lift["lift"], "o-", color=COLOURS[0], ms=4, lw=1)
                ax.set(
                    title="Lift",
                    xlabel="Share of rows, likeliest first",
                    ylabel="Times the overall rate",
                )
        return figure


def split(rows: Chunks[Rows], share: float, rng: Seed) -> tuple[Chunks[Rows], Chunks[Rows]]:
    """The rows to fit, and a random ``share`` to hold out, both in memory."""
    table = rows.to_table()
    held = generator(rng).permutation(table.rows) < share * table.rows - 0.5
    if held.all() or not held.any():
        raise ParameterError(
            f"A holdout of {share:g} leaves no row to score or to fit. Give a share such as 0.2."
        )
    return Chunks.of(table.take(~held)), Chunks.of(table.take(held))


def score(fit: FittedRegression, holdout: Any, prob: float, rng: Seed) -> Score:
    require_noise(fit, "A score")
    model, rows = fit.model, fit.rows(holdout)
    scale = "original" if model.design.outcome_transform else "modelled"
    interval = None if fit.levels and not model.trials else "outcome"
    predictions = settings(fit, interval, "own", scale, "average", prob, rng, None)
    sampled = fit.answer.estimate is None
    draws = (
        thinned(fit, _DRAWS)
        if sampled
        else fit.answer.centre.repeat(256 if model.covariances else 16, 1)
    )
    work = partial(_scored, predictions, LinearPredictors(model, draws))
    needed = [name for name in model.design.columns if name != model.weights or rows.find(name)]
    parts, given, times = zip(*rows.only(needed).each(work), strict=True)
    weights, logs, covered, predicted, seen = map(np.concatenate, zip(*parts, strict=True))
    if not len(weights):
        raise DataError("No held-out row has all the values that the model needs. Check the table.")

    measures, censored = {"log_score": _mean(logs, weights)}, np.isnan(covered).any()
    measures |= {} if censored else {"coverage": _mean(covered, weights)}
    if model.family.survival:
        follow_up = FollowUp(*map(np.concatenate, zip(*times, strict=True)))
        measures["concordance"] = follow_up.concordance(predicted)
    if censored:  # The exact rows alone are no fair sample.
        more, tables = dict[str, tuple[float, float]](), dict[str, dict[str, Any]]()
    elif fit.levels:
        more, tables = _of_classes(fit.levels, predicted, seen * weights[:, None])
    else:
        square, error = _mean((seen - predicted) ** 2, weights)
        more = {"rmse": (square**0.5, error / (2 * square**0.5 or 1))}
        more["mae"] = _mean(abs(seen - predicted), weights)
        tables = {"calibration": _calibration(predicted, seen * weights, weights)}
    measures |= more
    notes = [f"{sum(given) - len(weights):,} rows lack a value, and are left out."] * (
        sum(given) > len(weights)
    )
    notes += ["Some rows are censored, so errors and coverage are not known."] * bool(censored)
    notes += [f"All are for {predictions.response.words()}."] * (scale == "original")
    values, errors = np.array([*measures.values()]).T
    columns = {
        "measure": [*measures],
        "estimate": values,
        "sd": errors * (np.nan if model.is_survey else 1),
    }
    found = Score(fit, rows, columns, tables, prob, len(weights), tuple(notes))
    return replace(found, **dict(zip(measures, values.tolist(), strict=True)))


def _scored(
    predictions: Predictions, linear: LinearPredictors, table: Rows
) -> tuple[_Scored, int, Any]:
    model, (cases, used) = linear.model, held_out(linear.model, table)

    def block(rows: slice) -> Floats:
        logs = cases.log_density(linear, rows)
        top = logs.max(axis=1)
        return np.asarray(top + np.log(np.exp(logs - top[:, None]).mean(axis=1)))

    logs = np.concatenate([np.empty(0), *in_blocks(block, cases.rows, linear.draws.shape[1])])
    found, y = np.array([*predictions.columns(used)[0].values()], np.float64), cases.y
    if predictions.response.transform and cases.encoded.original is not None:
        y = cases.encoded.original
    if not model.family.categorical:
        (predicted, lower, upper), seen = found, y
        covered = 1.0 * ((lower <= y) & (y <= upper))
        if cases.encoded.censoring:
            covered[np.not_equal(*cases.encoded.censoring)] = np.nan
        if model.family.levels:
            predicted = np.column_stack([1 - predicted / cases.trials, predicted / cases.trials])
            seen = np.column_stack([cases.trials - y, y])
    else:
        predicted, seen = found.T, 1.0 * (y[:, None] == np.arange(len(found)))
    if model.family.levels and not model.trials:  # Is it among the fewest levels that hold prob?
        own = (predicted * seen).sum(axis=1, keepdims=True)
        covered = 1.0 * ((predicted * (predicted > own)).sum(axis=1) < predictions.prob)
    scored = _Scored(cases.weights, logs + cases.log_jacobian, covered, predicted, seen)
    return scored, table.rows, model.family.survival and FollowUp.of(cases)


def _mean(values: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted mean, and its standard error."""
    mean = weights @ values / (total := weights.sum())
    return float(mean), float(np.sqrt(weights @ (values - mean) ** 2) / total)


def _tenths(predicted: Floats, *amounts: Floats) -> Floats:
    """Sums of the ``amounts`` in bins of the prediction, with about equal sums of the first."""
    edges = np.quantile(
        predicted, np.arange(1, _BINS) / _BINS, weights=amounts[0], method="inverted_cdf"
    )
    sums = np.array(
        [np.bincount(edges.searchsorted(predicted), own) for own in amounts], np.float64
    )
    return np.asarray(sums[:, sums[0] > 0])


def _calibration(predicted: Floats, totals: Floats, weights: Floats) -> dict[str, Any]:
    rows, expected, seen = _tenths(predicted, weights, predicted * weights, totals)
    return {"rows": rows, "predicted": expected / rows, "observed": seen / rows}


def _of_classes(
    levels: tuple[str, ...], chances: Floats, counts: Floats
) -> tuple[dict[str, tuple[float, float]], dict[str, dict[str, Any]]]:
    """The Brier score is the event's for two classes, and the sum over the levels for more."""
    two, weights = len(levels) == 2, counts.sum(axis=1)
    best = 1.0 * (chances.argmax(axis=1)[:, None] == np.arange(len(levels)))
    squares = ((chances**2).sum(axis=1, keepdims=True) + 1 - 2 * chances) / (1 + two)
    brier, error = _mean(squares.ravel(), counts.ravel())
    measures = {"accuracy": _mean(best.ravel(), counts.ravel()), "brier": (brier, error)}
    given = {f"predicted {level}": own for level, own in zip(levels, best.T @ counts, strict=True)}
    each = [_calibration(p, own, weights) for p, own in zip(chances.T, counts.T, strict=True)]
    tables = {"confusion": {"outcome": [*levels], **given}, "calibration": each[-1]}
    if not two:
        names = np.repeat(levels, [len(own["rows"]) for own in each]).tolist()
        joined = {key: np.concatenate([own[key] for own in each]) for key in each[0]}
        return measures, tables | {"calibration": {"level": names, **joined}}
    measures |= {"rmse": (brier**0.5, error / (2 * brier**0.5 or 1))}
    rows, events = _tenths(chances[:, 1], weights, counts[:, 1])[:, ::-1].cumsum(axis=1)
    lift = {"top share": rows / rows[-1], "share of events": events / events[-1]}
    tables["lift"] = lift | {"lift": lift["share of events"] / lift["top share"]}
    return measures | {"auc": _auc(chances[:, 1], counts)}, tables


def _auc(chances: Floats, counts: Floats) -> tuple[float, float]:
    """The chance that an event outranks another row, with DeLong's standard error."""
    ranks = np.unique(chances.round(12), return_inverse=True)[1]
    others, events = (np.bincount(ranks, own).astype(np.float64) for own in counts.T)
    below, under = ((own.cumsum() - own / 2) / own.sum() for own in (others, events))
    (auc, first), (_, second) = _mean(below, events), _mean(under, others)
    return auc, math.hypot(first, second)
