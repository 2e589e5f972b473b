"""A process as text, as JSON and as a table of predictions."""

import math
from collections import Counter
from typing import Any

import numpy as np

from credo.display.summary import Block, Summary, TextTable, number
from credo.numerics.arrays import Floats, frozen
from credo.processes.algebra import Covariance, Product, Sum
from credo.processes.covariances import Periodic
from credo.processes.findings import findings
from credo.processes.fitting import FEW_ROWS
from credo.processes.inputs import Inputs
from credo.processes.state import ProcessState
from credo.statistics.reading import is_table


def _term_names(covariance: Covariance) -> list[str]:
    """Each term's class, numbered where it repeats."""
    kinds, seen, names = [type(term).__name__ for term in covariance.terms], Counter[str](), []
    for kind in kinds:
        seen[kind] += 1
        names.append(f"{kind}#{seen[kind]}" if kinds.count(kind) > 1 else kind)
    return names


def _described(covariance: Covariance, inputs: Inputs) -> list[tuple[str, bool]]:
    """Each setting's label, and whether it is measured in days."""
    described = []
    for name, term in zip(_term_names(covariance), covariance.terms, strict=True):
        described.append((f"{name}.sd", False))
        for setting, rule in term.per_input.items():
            for column in term._inputs or ():
                which = f"[{inputs.names[column]}]" if len(inputs.names) > 1 else ""
                days = inputs.dated[column] and rule.__name__ != "shape"
                described.append((f"{name}.{setting}{which}", days))
    return described


def hyperparameters(state: ProcessState) -> dict[str, float]:
    covariance = state.learned.covariance
    labels = (label for label, _ in _described(covariance, state.rows.inputs))
    return dict(zip(labels, covariance._settings(), strict=True))


def draws_by_name(state: ProcessState) -> dict[str, Floats]:
    learned, names = state.learned, list(hyperparameters(state))
    pairs = () if learned.draws is None else zip(learned.free, learned.draws, strict=True)
    return {names[place]: frozen(draws.T) for place, draws in pairs}


def _outline(covariance: Covariance, names: list[str]) -> str:
    if not isinstance(covariance, Sum | Product):
        return names.pop(0)
    if isinstance(covariance, Sum):
        return " + ".join(_outline(part, names) for part in covariance.parts)
    parts = ((_outline(part, names), isinstance(part, Sum)) for part in covariance.parts)
    return " * ".join(f"({text})" if summed else text for text, summed in parts)


def summarise(state: ProcessState | None, template: Covariance | None, df: float) -> Summary:
    kind = "Gaussian process" if df == math.inf else f"Student-t process (df {df:g})"
    if state is None:
        return Summary(f"{kind}, not fitted", [f"Covariance: {template or 'to be chosen'}"])
    rows, learned, best = state.rows, state.learned, state.best
    dropped = f" ({rows.dropped:,} left out for missing values)" if rows.dropped else ""
    chosen = ", chosen by the evidence" if template is None else ""
    outline = _outline(learned.covariance, _term_names(learned.covariance))
    blocks: list[Block] = [
        f"Rows: {len(rows.y):,}{dropped}. Prior mean: {number(best.mean, digits=4)}. "
        f"Log evidence: {best.log_evidence:,.2f}.",
        *(findings(state) if template is None else ()),
        f"Covariance{chosen}: {outline}",
        _settings(state),
    ]
    if learned.diagnostics:
        blocks.append(learned.diagnostics.verdict)
    elif learned.free:
        few = ' On so few rows, that makes intervals too narrow: use the method "posterior".'
        known = "Predictions take the learned settings as known."
        blocks.append(known + few * (state.fitted_rows < FEW_ROWS))
    return Summary(f"{kind}: {rows.outcome} from {', '.join(rows.inputs.names)}", blocks)


def _settings(state: ProcessState) -> TextTable:
    rows, learned = state.rows, state.learned
    draws, lines = draws_by_name(state), []
    settings = zip(
        _described(learned.covariance, rows.inputs), learned.covariance._settings(), strict=True
    )
    for place, ((label, days), value) in enumerate(settings):
        ends = np.quantile(draws[label], [0.025, 0.975]) if label in draws else [math.nan] * 2
        cells = [value, *ends] if draws else [value]
        shown = ["" if math.isnan(cell) else number(cell, digits=4) for cell in cells]
        if days and ".centre" in label:
            shown[0], days = str(np.datetime64(round(value), "D")), False
        source = "learned" if place in learned.free else "fixed"
        lines.append([label, source, *shown, "days" if days else ""])
    header = ["setting", "", *(["mode", "2.5%", "97.5%"] if draws else ["value"]), ""]
    return TextTable(header, lines, labels=2)


def record(state: ProcessState) -> dict[str, Any]:
    rows, learned, best = state.rows, state.learned, state.best
    return {
        "outcome": rows.outcome,
        "inputs": rows.inputs.names,
        "rows": len(rows.y),
        "rows_dropped": rows.dropped,
        "df": best.df,
        "mean": best.mean,
        "covariance": _outline(learned.covariance, _term_names(learned.covariance)),
        "hyperparameters": hyperparameters(state),
        "log_evidence": best.log_evidence,
        "periods": [term.period for term in learned.covariance.terms if isinstance(term, Periodic)],
        "backtest": learned.backtest and learned.backtest._asdict(),
    }


def band_table(new: Any, columns: dict[str, Floats], keep: bool) -> Any:
    """The columns in the kind of frame that ``new`` is, or else in a Polars one."""
    from credo.data.table import as_table

    if hasattr(new, "to_frame") and hasattr(new, "dtype"):  # A series, whose index is kept.
        new = new.to_frame(name=str(new.name or "x"))
    if is_table(new) and not hasattr(new, "dtype"):
        table = as_table(new)
        # A column of the user's own keeps its name, and so its values.
        taken = keep and any(name in table.names for name in columns)
        return table.answer({"predicted_" * taken + k: v for k, v in columns.items()}, keep)
    return as_table(columns).answer(columns)
