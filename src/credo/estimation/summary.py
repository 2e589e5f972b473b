"""An estimate in words and a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.display.summary import Block, Summary, Table, cell, number
from credo.inference.priors import brief
from credo.inference.results import METHODS
from credo.numerics.arrays import tails

if TYPE_CHECKING:
    from credo.estimation.result import Estimate

MOST_ROWS = 30


def parameter_columns(fit: "Estimate", names: Sequence[str], prob: float | None) -> dict[str, Any]:
    value, error = ("mean", "sd") if fit.method == "posterior" else ("estimate", "se")
    lower, upper = zip(*(fit.interval(name, prob) for name in names), strict=True)
    return {
        "parameter": list(names),
        value: [fit.coef[name] for name in names],
        error: [fit.sd[name] for name in names],
        "lower": list(lower),
        "upper": list(upper),
    }


def prior_text(fit: "Estimate", name: str) -> str:
    """A prior in brief, with a star on a default."""
    prior = fit.priors.get(name)
    if prior is None or isinstance(prior, float):
        return "" if prior is None else f"fixed at {prior:.15g}"
    return brief(prior) + " *" * (name in fit.answer.priors.defaults)


def verdict(fit: "Estimate") -> str:
    """One line on how far to trust the estimate."""
    if fit.method == "posterior":
        return fit.diagnostics.verdict
    profiled = "likelihood" if fit.method == "mle" else "posterior density"
    basis = "a large-sample approximation"
    if fit.family == "Uniform" and fit.method == "mle":
        basis = "exact for this family"
    return (
        f"Log likelihood {number(fit.loglik, 0.1)}. The intervals come from the profile "
        f"{profiled}, and their level is {basis}."
    )


def summarise(fit: "Estimate", prob: float) -> Summary:
    answer = fit.answer
    facts = [("Rows", f"{answer.weight:,.15g}"), ("Method", METHODS[fit.method])]
    if (trials := answer.layout.known.get("n")) is not None:
        facts.insert(1, ("Trials", "given for each row" if np.ndim(trials) else f"{trials:,.0f}"))
    if answer.layout.vector in fit.priors:
        facts.append(("Prior", prior_text(fit, answer.layout.vector)))
    blocks: list[Block] = [Table((), facts, labels=2), _parameter_table(fit, prob)]
    if answer.priors.defaults:
        blocks.append("* Default prior: weak, and in the data's own units.")
    blocks += [f"Note: {note}" for note in fit.notes]
    return Summary(f"{fit.family} distribution", [*blocks, verdict(fit)])


def _parameter_table(fit: "Estimate", prob: float) -> Table:
    columns = parameter_columns(fit, fit.answer.names[:MOST_ROWS], prob)
    priors = [prior_text(fit, name) for name in columns["parameter"]]
    header = ["", *[*columns][1:3], *(f"{100 * level:.4g}%" for level in tails(prob))]
    header += ["prior"] * any(priors)
    rows = []
    for prior, name, value, error, low, high in zip(priors, *columns.values(), strict=True):
        # A skewed interval has a short side, and a parameter on a bound has no error.
        sides = [side for side in (error, value - low, high - value) if 0 < side < np.inf]
        beside = min(sides, default=low / 10 if 0 < low < high else 0.0)
        figures = [cell(figure, beside) for figure in (value, error, low, high)]
        rows.append([name, *figures, *[prior] * any(priors)])
    if more := len(fit.answer.names) - len(rows):
        rows.append([f"... {more:,} more", *[""] * (len(header) - 1)])
    return Table(header, rows, remarks=any(priors))


def record(fit: "Estimate") -> dict[str, Any]:
    columns, checks = parameter_columns(fit, fit.answer.names, None), fit.diagnostics
    return {
        "family": fit.family,
        "method": fit.method,
        "rows_used": fit.answer.weight,
        "coef": fit.coef,
        "sd": fit.sd,
        "prob": fit.prob,
        **{end: dict(zip(fit.coef, columns[end], strict=True)) for end in ("lower", "upper")},
        "priors": {name: prior_text(fit, name) for name in fit.priors},
        **({} if fit.method == "posterior" else {"loglik": fit.loglik}),
        "diagnostics": {"ok": checks.ok, **vars(checks), "verdict": verdict(fit)},
        "notes": fit.notes,
    }
