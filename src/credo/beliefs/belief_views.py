"""A belief as a table, as text and as plain data."""

from typing import Any

import numpy as np

from credo.beliefs.learned import Learned
from credo.beliefs.model import BeliefModel
from credo.display.summary import Summary, TextTable, number
from credo.distributions.core.base import _shown, plain
from credo.numerics.arrays import tails
from credo.statistics.batch import left_out
from credo.statistics.moments import taken

_MEASURES = ("mean", "sd", "lower", "upper")
_MOST_LINES = 24


def columns(
    model: BeliefModel, learned: Learned, prob: float, most_groups: int | None = None
) -> dict[str, Any]:
    """Each group's parameters in turn, with their posterior mean, sd and interval."""
    tails(prob)
    pair, (statistic, _, groups, _) = model.pair, learned
    if groups is None:
        parts, proper = pair.marginals(model.posterior(learned)), np.ones(1, dtype=bool)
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


def summarise(model: BeliefModel, learned: Learned, prob: float) -> Summary:
    (pair, half_life, _), groups = model, learned.groups
    rows = float(np.sum(learned.seen))
    title = f"{pair.family[0].upper()}{pair.family[1:]} belief from {rows:,.10g} rows"
    title = title.removesuffix("s" * (rows == 1))
    known = [f"{k} = {_shown(v)}" for k, v in pair.known.items() if k not in ("names", "size")]
    facts = [f"Prior: {pair.prior or 'Jeffreys (improper)'}."]
    facts += [f"Known: {', '.join(known)}."] * bool(known)
    if half_life is not None:
        facts.append(f"A row's weight halves with each {half_life:,g} later rows.")
    notes = [model.shortage(learned), left_out(learned.missing)]
    if groups is not None:
        title += f" in {len(groups):,} groups"
    elif notes[0] or pair.width == 0:
        return Summary(title, [" ".join(facts), *filter(None, notes)])
    else:
        facts.append(f"Posterior: {model.posterior(learned)}.")
        if pair.prior is not None and rows:
            facts.append(f"Log evidence: {plain(pair.log_evidence(learned.statistic)):,.2f}.")

    table = columns(model, learned, prob, _MOST_LINES)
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
        title, [" ".join(facts), TextTable(header, lines, len(labels)), *filter(None, notes)]
    )


def record(model: BeliefModel, learned: Learned) -> dict[str, object]:
    pair = model.pair
    answered = learned.groups is not None or not (model.shortage(learned) or pair.width == 0)
    return {
        "family": pair.family,
        "prior": str(pair.prior or "jeffreys"),
        "known": pair.known,
        "rows": plain(learned.statistic.weight),
        "rows_needed": plain(pair.shortfall(learned.statistic) + 0.0),
        "log_evidence": plain(pair.log_evidence(learned.statistic))
        if answered and pair.prior
        else None,
        "posterior": columns(model, learned, 0.95) if answered else None,
    }
