"""Shrunken estimates in words, a table and a picture."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from credo.data import table as data
from credo.data.columns import Labels
from credo.display.plots import COLOURS, GREY, canvas
from credo.display.summary import Summary, TextTable, number
from credo.errors import DataError, quoted
from credo.experiments.shrink_posteriors import COLUMNS, GroupPosteriors
from credo.numerics.arrays import Integers, tails
from credo.statistics.batch import left_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN, _DRAWN = 20, 40


class ShrunkGroup(NamedTuple):
    """One group's name, with its ``COLUMNS``."""

    name: str
    raw: float
    shrunk: float
    sd: float
    lower: float
    upper: float
    shrinkage: float


def _extremes(result: GroupPosteriors, most: int) -> list[ShrunkGroup]:
    """The groups from the highest estimate down, less those in the middle if there are too many."""

    def ends(count: int) -> Integers:
        return np.arange(count) if count <= most else np.r_[: most // 2, count - most // 2 : count]

    def of_chunk(table: data.Table) -> list[ShrunkGroup]:
        columns = result.estimates(table)
        order = np.argsort(-columns[1], kind="stable")[: np.isfinite(columns[1]).sum()]
        rows = order[ends(len(order))]
        names = _names(result, table, rows)
        return [
            ShrunkGroup(n, *values)
            for n, values in zip(names, columns.T[rows].tolist(), strict=True)
        ]

    def merged(first: list[ShrunkGroup], second: list[ShrunkGroup]) -> list[ShrunkGroup]:
        both = sorted(first + second, key=lambda group: -group.shrunk)
        return [both[place] for place in ends(len(both))]

    return result.groups().reduce(of_chunk, merged)


def _names(result: GroupPosteriors, table: data.Table, rows: Integers) -> list[str]:
    """What the rows are called in the first column that has no part in the model, if any."""
    used = {table.find(name) for name in result.roles.pooled[1:] if name is not None}
    for name in table.names:
        try:
            if name not in used and (
                name == table.names[0] or isinstance(table.column(name), Labels)
            ):
                return [text or "" for text in table.take(rows).texts(name).to_list()]
        except DataError:  # A column that the model does not use may hold anything.
            continue
    return [table.place(row) for row in rows]


def _prior_sentence(result: GroupPosteriors) -> str:
    noun, prior = result.roles.population.noun, result.prior
    if prior is None:
        return (
            f"The groups differ no more than chance explains, so the best prior gives each the "
            f"{noun} {number(result.mean, digits=4)}. The intervals allow for differences that "
            "the data are too few to show."
        )
    return (
        f"The best prior is {prior}: true {noun}s average {number(result.mean, prior.sd / 10)}, "
        f"with an sd of {number(prior.sd)}. The intervals also allow, approximately, for doubt "
        "about this prior."
    )


def summarise(result: GroupPosteriors) -> Summary:
    roles, count = result.roles, result.fitted.groups
    title = (
        f"Shrunken {roles.population.noun}s of {quoted([roles.outcome])} in {count:,.10g} groups"
    )
    notes = [left_out(result.missing)] * bool(result.missing)
    if result._groups is None:
        return Summary(title, [_prior_sentence(result), *notes])
    groups = _extremes(result, _SHOWN + 2)
    lines = [
        [name, *(number(v, sd) for v in (raw, shrunk, lower, upper)), f"{shrinkage:.0%}"]
        for name, raw, shrunk, sd, lower, upper, shrinkage in groups
    ]
    if len(lines) > _SHOWN + 1:
        lines[_SHOWN // 2 : -_SHOWN // 2] = [["...", *[""] * 5]]
        notes.append("These are the highest and lowest. table(), or -o FILE, has every group.")
    ends = [f"{100 * tail:g}%" for tail in tails(result.prob)]
    table = TextTable([roles.by or "group", "raw", "shrunk", *ends, "shrinkage"], lines)
    return Summary(title, [_prior_sentence(result), table, *notes])


def record(result: GroupPosteriors) -> dict[str, object]:
    prior = result.prior
    plain = {
        "outcome": result.roles.outcome,
        "prior": prior and {"family": type(prior).__name__, **prior._arguments()},
        "mean": result.mean,
        "sd": 0.0 if prior is None else prior.sd,
        "log_evidence": result.log_evidence,
        "prob": result.prob,
        "rows_missing": result.missing,
    }
    if result._groups is None:
        return plain
    chunks = result.groups().each(partial(_records, result))
    return plain | {"groups": [group for chunk in chunks for group in chunk]}


def _records(result: GroupPosteriors, table: data.Table) -> list[dict[str, object]]:
    names, values = _names(result, table, np.arange(table.rows)), result.estimates(table).T.tolist()
    each = zip(names, values, strict=True)
    return [{"group": name} | dict(zip(COLUMNS, own, strict=True)) for name, own in each]


def plot(result: GroupPosteriors, ax: "Axes | None") -> "Axes":
    groups = _extremes(result, _DRAWN)[::-1]
    names, raw, shrunk, _, lower, upper, _ = zip(*groups, strict=True)
    lines, roles = np.arange(len(groups)), result.roles
    with canvas(ax, (6.4, 1.6 + 0.2 * max(len(groups), 8))) as axes:
        axes.axvline(result.mean, color=GREY, linewidth=1, label="prior mean")
        axes.hlines(lines, lower, upper, color=COLOURS[0], linewidth=1.2)
        axes.plot(raw, lines, "o", color=COLOURS[1], fillstyle="none", label="raw")
        label = f"shrunk, with {100 * result.prob:g}% interval"
        axes.plot(shrunk, lines, "o", color=COLOURS[0], label=label)
        axes.set_yticks(lines, [name[:30] for name in names])
        axes.set(xlabel=f"{roles.population.noun} of {roles.outcome}", ylim=(-1, len(groups)))
        if result.fitted.groups > len(groups) == _DRAWN:
            axes.set_ylabel(f"the {_DRAWN // 2} highest and {_DRAWN // 2} lowest groups")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1)
    return axes
