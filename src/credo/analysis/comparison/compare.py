"""Rank models of the same rows by how well they predict."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.comparison.loo import Loo, loo, weighted_total
from credo.analysis.draws import require_posterior
from credo.analysis.methods import working
from credo.analysis.plots import plot_intervals
from credo.analysis.pointwise import ObservedRows
from credo.analysis.result import Result, named_fits
from credo.data.chunks.base import Chunks
from credo.data.table import Table as Rows
from credo.display.summary import Block, TextTable
from credo.errors import DataError, ParameterError, quoted
from credo.estimation.predictions import CrossValidation
from credo.estimation.result import Estimate
from credo.inference.diagnostics.verdict import Diagnostics
from credo.numerics.arrays import Floats, Seed, generator
from credo.numerics.keywords import strict
from credo.regression.fit import FittedRegression
from credo.regression.model import Model
from credo.statistics.same_rows import as_scores

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SMALL = 4.0  # Below this, a difference in elpd matters little, and its standard error is poor.


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """The models, best first. ``difference`` is each one's elpd less the best's."""

    loos: Mapping[str, Loo | CrossValidation]
    _mixes_kinds: bool = False
    """Whether some of the outcomes are discrete and some continuous."""

    @property
    def best(self) -> str:
        """The name of the model with the highest elpd."""
        return str(self.columns["model"][0])

    @property
    def diagnostics(self) -> Diagnostics:
        """The checks on a fit that failed them, or else on the best."""
        return min((each.diagnostics for each in self.loos.values()), key=lambda own: own.ok)

    @property
    def verdict(self) -> str:
        gaps, errors = -self["difference"][1:], self["difference_se"][1:]
        close = self["model"][1:][(gaps < _SMALL) | (gaps < 2 * errors)].tolist()
        if close:
            return (
                f"{quoted([self.best])} predicts best, but these rows cannot tell it from "
                f"{quoted(close)}: the difference is under {_SMALL:g}, or two standard errors."
            )
        return f"{quoted([self.best])} predicts clearly best."

    def record(self) -> dict[str, Any]:
        return {"best": self.best, "verdict": self.verdict, "rows": super().record()["rows"]}

    def _describe(self) -> tuple[str, list[Block]]:
        names, *figures = self.columns.values()
        cells = [[f"{value:,.1f}" for value in column] for column in figures]
        cells[0][0] = cells[1][0] = ""
        header = "", "difference", "se", "elpd", "se", "parameters"
        blocks: list[Block] = [
            TextTable(header, list(zip(names, *cells, strict=True))),
            self.verdict,
        ]
        blocks += [f"{name}: {own.verdict}" for name, own in self.loos.items() if own.unreliable]
        if self._mixes_kinds:
            blocks.append(
                "Note: this sets densities against probabilities, which is fair only where the "
                "outcome moves in steps of 1 and its noise is well above 1."
            )
        regressions = [own for own in self.loos.values() if isinstance(own, Loo)]
        blocks += dict.fromkeys(note for own in regressions for note in own.notes)
        by = regressions[0].by if regressions else None
        return f"Comparison by cross-validation, leaving out each {by or 'row'}", blocks

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each model's difference from the best, with two standard errors on each side."""
        middle, reach = self["difference"], 2 * self["difference_se"]
        label = "Difference in elpd from the best, ± 2 standard errors"
        return plot_intervals(
            self.columns["model"], middle, middle - reach, middle + reach, label, ax
        )


@strict
def compare(
    *fits: Any,
    data: Any = None,
    by: str | None = None,
    refits: int | None = None,
    rng: Seed = 0,
    threads: int | None = None,
) -> Comparison:
    """Rank fits to the same rows by cross-validation of each row, or of each group of ``by``.

    Give the fits one by one, as a list, or as a dict that names them. Each difference has its own
    standard error, from the rows' paired differences. Loaded models need their rows as ``data``.
    Posteriors from ``credo.estimate`` may be among them, and have their rows left out one by one.

    >>> import credo
    >>> table = {"x": range(12), "y": [1, 3, 2, 5, 4, 6, 8, 7, 9, 12, 10, 11]}
    >>> compare(credo.regress("y ~ 1", table, rng=0), credo.regress("y ~ x", table, rng=0)).best
    'y ~ x'
    """
    named = named_fits(fits, least=2, numbered=False, kinds=(FittedRegression, Estimate))
    estimates = {name: fit for name, fit in named.items() if isinstance(fit, Estimate)}
    regressions = {name: fit for name, fit in named.items() if name not in estimates}
    if estimates and by is not None:
        raise ParameterError(f"{quoted(estimates)} has no groups to leave out. Drop by=.")
    for fit in regressions.values():
        require_posterior(fit, "A comparison")
    for fit in estimates.values():
        fit._require_posterior("A comparison")
    random, found = generator(rng), dict[str, Loo | CrossValidation]()
    with working("Comparing", threads):
        rows = {name: fit.rows(data) for name, fit in regressions.items()}
        marks = {name: _regression_marks(regressions, name, rows[name]) for name in regressions}
        _require_same_rows(marks | {name: _estimate_marks(fit) for name, fit in estimates.items()})
        for name, fit in named.items():
            found[name] = (
                fit.loo() if name in estimates else loo(fit, rows[name], by, refits, random)
            )
    loos = dict(sorted(found.items(), key=lambda item: -item[1].elpd))
    used, (weights, *_) = zip(*(_pointwise(named[n], own) for n, own in loos.items()), strict=True)
    gaps, errors = np.array([weighted_total(own - used[0], weights) for own in used]).T
    columns = {"model": [*loos], "difference": gaps, "difference_se": errors} | {
        name: np.array([getattr(each, name) for each in loos.values()])
        for name in ("elpd", "se", "p_loo")
    }
    kinds = {fit.model.family.support.discrete for fit in regressions.values()}
    kinds |= {fit.distribution.discrete for fit in estimates.values()}
    best = next(iter(loos))
    return Comparison(named[best], rows.get(best), columns, loos, len(kinds) > 1)


def _pointwise(fit: Any, found: Loo | CrossValidation) -> tuple[Floats, Floats]:
    """The left-out log density and the weight of each row that counts."""
    if isinstance(found, Loo):
        elpd, weights = found["elpd"], found["weight"]
    else:
        elpd, weights = found.pointwise, fit._outcome()[1]
    return elpd[weights > 0], weights[weights > 0]


def _estimate_marks(fit: Estimate) -> dict[Any, Floats]:
    outcome, weights = fit._outcome()
    return {("", "the outcome"): outcome[weights > 0], ("", "the weights"): weights[weights > 0]}


def _regression_marks(
    fits: Mapping[str, FittedRegression], name: str, rows: Chunks[Rows]
) -> dict[Any, Floats]:
    model = fits[name].model
    others = [other.model.design.variables for other in fits.values() if other is not fits[name]]
    shared = [own for own in model.design.variables if any(own in o for o in others)]
    parts = list(rows.only(model.design.columns).each(partial(_marks, model, shared)))
    marks = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    # Tables of equal length must also have dropped the same rows.
    kept = marks.pop(None)
    return marks | {("", "which rows were dropped", len(kept)): kept}


def _require_same_rows(marked: Mapping[str, Mapping[Any, Floats]]) -> None:
    """Rows are the same if they agree, in order, in the outcome and in every shared column."""
    seen: dict[Any, tuple[str, Floats]] = {}
    for name, marks in marked.items():
        for key, values in marks.items():
            first, theirs = seen.setdefault(key, (name, values))
            if len(values) != len(theirs):
                fault = f"they used {len(theirs):,} and {len(values):,} rows"
            elif not np.allclose(values, theirs, rtol=1e-12, atol=0):
                fault = f"they differ in {key[1]}"
            else:
                continue
            raise DataError(
                f"{quoted([first, name])} were fitted to different rows: {fault}. Fit both to "
                "the same outcome and rows, in one order. If values are missing, first drop the "
                "rows that either model cannot use."
            )


def _marks(model: Model, shared: list[str], table: Rows) -> dict[Any, Floats]:
    """Numbers that identify the rows used, by column and description."""
    cases = ObservedRows.of(model, table)
    kept = np.ones(table.rows, dtype=bool) if cases.encoded.kept is None else cases.encoded.kept
    outcome = as_scores(cases.outcome.column)
    if model.design.outcome_transform and cases.encoded.original is not None:
        outcome = cases.encoded.original
    marks: dict[Any, Floats] = {
        ("", "the outcome"): outcome,
        ("", "the weights"): cases.weights,
        ("", "the trials"): cases.trials,
        None: kept.astype(np.float64),
    }
    return marks | {(n, quoted([n])): as_scores(table.column(n))[kept] for n in shared}
