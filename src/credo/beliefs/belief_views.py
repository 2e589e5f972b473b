"""A belief as a table, as text and as plain data."""

from typing import TYPE_CHECKING, Any

import numpy as np

from credo.beliefs.groups import taken
from credo.display.summary import Summary, Table, number
from credo.distributions.core.base import _shown
from credo.numerics.arrays import tails
from credo.statistics.batch import left_out

if TYPE_CHECKING:
    from credo.beliefs.belief import Belief

_MEASURES = ("mean", "sd", "lower", "upper")
_MOST_LINES = 24


def columns(belief: "Belief", prob: float, most_groups: int | None = None) -> dict[str, Any]:
    """Each group's parameters in turn, with their posterior mean, sd and interval."""
    tails(prob)
    pair, (statistic, _, groups, _) = belief._model.pair, belief._learned
    if groups is None:
        parts, proper = pair.marginals(belief.posterior), np.ones(1, dtype=bool)
    else:
        groups, statistic = groups[:most_groups], taken(statistic, slice(most_groups))
        proper = pair.shortfall(statistic) == 0
        parts = pair.marginals(pair.posterior(taken(statistic, proper)))
    values = np.full((len(_MEASURES), len(proper), len(parts)), np.nan)
    for j, part in enumerate(parts.values()):
        values[:, proper, j] = np.reshape([part.mean, part.sd, *part.interval(prob)], (4, -1))
    table = {
        "parameter": list(parts) * len(proper),
        "rows": np.repeat(statistic.weight, len(parts)),
    } | dict(zip(_MEASURES, values.reshape(4, -1), strict=True))
    if groups is None:
        return table
    repeated = groups.repeat(len(parts))
    return {"group": repeated.tolist() if groups.dtype.kind == "O" else repeated} | table


def summarise(belief: "Belief", prob: float) -> Summary:
    (pair, half_life, _), groups = belief._model, belief.groups
    rows = float(np.sum(belief._learned.seen))
    title = f"{pair.family[0].upper()}{pair.family[1:]} belief from {rows:,.10g} rows"
    title = title.removesuffix("s" * (rows == 1))
    known = [f"{k} = {_shown(v)}" for k, v in pair.known.items() if k not in ("names", "size")]
    facts = [f"Prior: {belief.prior or 'Jeffreys (improper)'}."]
    facts += [f"Known: {', '.join(known)}."] * bool(known)
    if half_life is not None:
        facts.append(f"A row's weight halves with each {half_life:,g} later rows.")
    notes = [belief._shortage(), left_out(belief._learned.missing)]
    if groups is not None:
        title += f" in {len(groups):,} groups"
    elif notes[0] or pair.width == 0:
        return Summary(title, [" ".join(facts), *filter(None, notes)])
    else:
        facts.append(f"Posterior: {belief.posterior}.")
        if belief.prior is not None and rows:
            facts.append(f"Log evidence: {belief.log_evidence:,.2f}.")

    table = columns(belief, prob, _MOST_LINES)
    labels = [name for name in ("group", "parameter") if name in table]
    lines = [
        [
            *(str(table[name][i]) for name in labels),
            *[number(table["rows"][i])] * (groups is not None),
            *(number(table[name][i], table["sd"][i]) for name in _MEASURES),
        ]
        for i in range(min(len(table["mean"]), _MOST_LINES))
    ]
    ends = [f"{100 * tail:g}%" for tail in tails(prob)]
    header = [*labels, *["rows"] * (groups is not None), "mean", "sd", *ends]
    if len(table["mean"]) > _MOST_LINES or (groups is not None and len(groups) > _MOST_LINES):
        notes.append("These are the first lines. table() has them all.")
    return Summary(
        title, [" ".join(facts), Table(header, lines, len(labels)), *filter(None, notes)]
    )


def record(belief: "Belief") -> dict[str, Any]:
    pair = belief._model.pair
    answered = belief.groups is not None or not (belief._shortage() or pair.width == 0)
    return {
        "family": pair.family,
        "prior": str(belief.prior or "jeffreys"),
        "known": pair.known,
        "rows": belief.rows,
        "rows_needed": belief.rows_needed,
        "log_evidence": belief.log_evidence if answered and belief.prior else None,
        "posterior": columns(belief, 0.95) if answered else None,
    }
