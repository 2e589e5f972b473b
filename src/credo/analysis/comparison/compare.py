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
from credo.data.table import Table as Rows
from credo.display.summary import Block, TextTable
from credo.errors import DataError, quoted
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

    loos: Mapping[str, Loo]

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
        kinds = {own.fit.model.family.support.discrete for own in self.loos.values()}
        if len(kinds) > 1:
            blocks.append(
                "Note: this sets densities against probabilities, which is fair only where the "
                "outcome moves in steps of 1 and its noise is well above 1."
            )
        blocks += dict.fromkeys(note for own in self.loos.values() for note in own.notes)
        by = self.loos[self.best].by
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

    >>> import credo
    >>> table = {"x": range(12), "y": [1, 3, 2, 5, 4, 6, 8, 7, 9, 12, 10, 11]}
    >>> compare(credo.regress("y ~ 1", table, rng=0), credo.regress("y ~ x", table, rng=0)).best
    'y ~ x'
    """
    named, random = named_fits(fits, least=2, numbered=False), generator(rng)
    for fit in named.values():
        require_posterior(fit, "A comparison")
    with working(threads):
        rows = {name: fit.rows(data) for name, fit in named.items()}
        _require_same_rows(named, rows)
        loos = {name: loo(fit, rows[name], by, refits, random) for name, fit in named.items()}
    loos = dict(sorted(loos.items(), key=lambda item: -item[1].elpd))
    used = [each["elpd"][each["weight"] > 0] for each in loos.values()]
    best = next(iter(loos.values()))
    weights = best["weight"][best["weight"] > 0]
    gaps, errors = np.array([weighted_total(own - used[0], weights) for own in used]).T
    columns = {"model": [*loos], "difference": gaps, "difference_se": errors} | {
        name: np.array([getattr(each, name) for each in loos.values()])
        for name in ("elpd", "se", "p_loo")
    }
    return Comparison(best.fit, best.rows, columns, loos)


def _require_same_rows(fits: Mapping[str, FittedRegression], rows: Mapping[str, Any]) -> None:
    """Rows are the same if they agree, in order, in the outcome and in every shared column."""
    seen: dict[Any, tuple[str, Floats]] = {}
    for name, fit in fits.items():
        others = [other.model.design.variables for other in fits.values() if other is not fit]
        shared = [own for own in fit.model.design.variables if any(own in o for o in others)]
        parts = list(
            rows[name].only(fit.model.design.columns).each(partial(_marks, fit.model, shared))
        )
        marks = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        # Tables of equal length must also have dropped the same rows.
        kept = marks.pop(None)
        marks["", "which rows were dropped", len(kept)] = kept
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
