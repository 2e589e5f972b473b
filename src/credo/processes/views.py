"""A process as text, as JSON and as a table of predictions."""

import math
from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.display.summary import Block, Summary, Table, number
from credo.distributions.fitting.vector_rows import is_table
from credo.numerics.arrays import Floats
from credo.processes.algebra import Covariance, Product, Sum
from credo.processes.inputs import Inputs

if TYPE_CHECKING:
    from credo.processes.process import Process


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


def labels(covariance: Covariance, inputs: Inputs) -> list[str]:
    return [label for label, _ in _described(covariance, inputs)]


def _outline(covariance: Covariance, names: list[str]) -> str:
    if not isinstance(covariance, Sum | Product):
        return names.pop(0)
    if isinstance(covariance, Sum):
        return " + ".join(_outline(part, names) for part in covariance.parts)
    parts = ((_outline(part, names), isinstance(part, Sum)) for part in covariance.parts)
    return " * ".join(f"({text})" if summed else text for text, summed in parts)


def summarise(process: "Process") -> Summary:
    kind = (
        "Gaussian process" if process.df == math.inf else f"Student-t process (df {process.df:g})"
    )
    if process._state is None:
        return Summary(
            f"{kind}, not fitted", [f"Covariance: {process.covariance or 'to be chosen'}"]
        )
    rows, learned, best = process._state.rows, process._state.learned, process._state.best
    dropped = f" ({rows.dropped:,} left out for missing values)" if rows.dropped else ""
    chosen = ", chosen by the evidence" if process._template is None else ""
    outline = _outline(learned.covariance, _term_names(learned.covariance))
    blocks: list[Block] = [
        f"Rows: {len(rows.y):,}{dropped}. Prior mean: {number(best.mean, digits=4)}. "
        f"Log evidence: {process.log_evidence:,.2f}.",
        f"Covariance{chosen}: {outline}",
        _settings(process),
    ]
    if learned.diagnostics:
        blocks.append(learned.diagnostics.verdict)
    elif learned.free:
        blocks.append("Predictions take the learned settings as known.")
    return Summary(f"{kind}: {rows.outcome} from {', '.join(rows.inputs.names)}", blocks)


def _settings(process: "Process") -> Table:
    rows, learned = process._fitted.rows, process._fitted.learned
    draws, lines = process.draws, []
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
    return Table(header, lines, labels=2)


def record(process: "Process") -> dict[str, Any]:
    rows, learned, best = process._fitted.rows, process._fitted.learned, process._fitted.best
    return {
        "outcome": rows.outcome,
        "inputs": rows.inputs.names,
        "rows": len(rows.y),
        "rows_dropped": rows.dropped,
        "df": process.df,
        "mean": best.mean,
        "covariance": _outline(learned.covariance, _term_names(learned.covariance)),
        "hyperparameters": process.hyperparameters,
        "log_evidence": process.log_evidence,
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
