"""Predictions and leave-one-out cross-validation, from an estimate's draws."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from credo.display.summary import Block, Summarised, Summary, TextTable, number
from credo.distributions.derived.mixture import Mixture
from credo.estimation.layout import Layout
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.results import quantiles
from credo.numerics.arrays import Floats, tails

_PREDICTIVE_DRAWS = 256
_MOST_DRAWS, _LEAST_DRAWS, _BUDGET = 4096, 256, 2**25  # The budget is in rows times draws.
_MOST_REFITS, _WORTH_REFITTING = 10, 0.5  # An estimate of k is itself off by about 0.1.


def thinned(draws: Floats, rows: int) -> list[list[float]]:
    """As many draws of all the parameters as so many rows can afford, in a multiple of 16."""
    flat = draws.reshape(len(draws), -1)
    count = min(max(_BUDGET // rows, _LEAST_DRAWS), _MOST_DRAWS, flat.shape[1]) // 16 * 16
    return list(flat[:, np.linspace(0, flat.shape[1] - 1, count).astype(np.intp)].T.tolist())


def predictive(layout: Layout, draws: Floats) -> Mixture:
    return Mixture([*map(layout.member, _spread_out(draws).T.tolist())])


def predictions(
    layout: Layout, draws: Floats, best: list[float] | None, rows: int, outcome: bool, prob: float
) -> Floats:
    """Each row's mean, at the ``best`` values or over the draws, and an interval about it."""
    means = np.array([np.broadcast_to(layout.member(at).mean, rows) for at in thinned(draws, rows)])
    centre = means.mean(axis=0) if best is None else layout.member(best).mean
    ends = (
        predictive(layout, draws).interval(prob)
        if outcome
        else quantiles(means.T.copy(), np.array(tails(prob)))
    )
    return np.array([np.broadcast_to(column, rows) for column in (centre, *ends)])


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Summarised):
    """``elpd`` is the sum of the rows' log densities, each predicted without that row.

    ``se`` is its standard error, and ``p_loo`` the effective number of parameters. ``pointwise``
    and ``pareto_k`` have an entry for each row that was fitted. ``unreliable`` counts those whose
    k was too high, and that were not ``refitted``.
    """

    elpd: float
    se: float
    p_loo: float
    pointwise: Floats
    pareto_k: Floats
    refitted: int
    unreliable: int
    diagnostics: Diagnostics
    """The checks on the fit."""

    @property
    def ok(self) -> bool:
        return not self.unreliable and self.diagnostics.ok

    @property
    def verdict(self) -> str:
        trust = "UNRELIABLE, and probably too high" if self.unreliable else "Reliable"
        counts = f"{self.refitted:,} refitted, {self.unreliable:,} left as they are"
        return f"{trust}. Rows with a high Pareto k: {counts}."

    def summary(self) -> Summary:
        figures = [
            ("Log predictive density (elpd)", number(self.elpd, self.se or None)),
            ("Its standard error", number(self.se, self.se or None)),
            ("Effective parameters", f"{self.p_loo:,.1f}"),
        ]
        doubt = "" if self.diagnostics.ok else self.diagnostics.verdict
        blocks: list[Block] = [TextTable((), figures), self.verdict, doubt]
        return Summary("Leave-one-out cross-validation", blocks)


def cross_validate(
    layout: Layout,
    draws: Floats,
    x: Floats,
    weights: Floats,
    refit: Callable[[Floats], Floats | None],
    diagnostics: Diagnostics,
) -> CrossValidation:
    """Pareto-smoothed importance sampling. ``refit`` gives sound draws under other weights."""
    from credo.inference.diagnostics.psis import leave_out, most_reliable_shape

    def densities(draws: Floats) -> Floats:
        return np.stack([layout.member(at).logpdf(x) for at in thinned(draws, len(x))], axis=1)

    shares, logs = np.minimum(weights, 1.0), densities(draws)
    elpd, within, shapes = leave_out(np.where(weights[:, None] > 0, logs, 0.0), shares)
    doubtful, refitted = np.flatnonzero(shapes > _WORTH_REFITTING), np.zeros(len(x), dtype=bool)
    for row in doubtful[np.argsort(-shapes[doubtful])][:_MOST_REFITS].tolist():
        if (without := refit(weights - shares * (np.arange(len(x)) == row))) is not None:
            heights = np.exp((own := densities(without)[row]) - own.max())
            # An average that rests on a few draws is no better than the weights were.
            if heights.std() < 0.2 * heights.mean() * math.sqrt(len(own)):
                elpd[row], refitted[row] = own.max() + math.log(heights.mean()), True
    whole = float(weights @ elpd)
    se = math.sqrt(weights @ (elpd - whole / weights.sum()) ** 2)
    p_loo = float(weights @ within) - whole
    left = (shapes > most_reliable_shape(logs.shape[1])) & ~refitted
    counts = int(refitted.sum()), int(left.sum())
    return CrossValidation(whole, se, p_loo, elpd, shapes, *counts, diagnostics)


def _spread_out(draws: Floats) -> Floats:
    """The middle draw of each of 256 equal cells, which stand for them all better than any 256."""
    values = draws.reshape(len(draws), -1)
    varying = values[np.ptp(values, axis=1) > 0]
    cells = [np.arange(values.shape[1])]
    for level in range(_PREDICTIVE_DRAWS.bit_length()):
        key = varying[level % len(varying)]
        cells = [cell[key[cell].argsort()] for cell in cells]
        if len(cells) < _PREDICTIVE_DRAWS:
            cells = [half for cell in cells for half in np.array_split(cell, 2)]
    return values[:, [cell[len(cell) // 2] for cell in cells]]
