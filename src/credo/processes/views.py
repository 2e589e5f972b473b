"""A process as text, as JSON and as a table of predictions."""

import math
from collections import Counter
from typing import Any

import numpy as np

from credo.display.summary import Block, Summary, TextTable, number
from credo.numerics.arrays import Floats
from credo.processes.algebra import Covariance, Product, Sum
from credo.processes.covariances import Periodic
from credo.processes.findings import findings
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


def _outline(covariance: Covariance, names: list[str]) -> str:
    if not isinstance(covariance, Sum | Product):
        return names.pop(0)
    if isinstance(covariance, Sum):
        return " + ".join(_outline(part, names) for part in covariance.parts)
    parts = ((_outline(part, names), isinstance(part, Sum)) for part in covariance.parts)
    return " * ".join(f"({text})" if summed else text for text, summed in parts)


def kind(df: float) -> str:
    return "Gaussian process" if df == math.inf else f"Student-t process (df {df:g})"


def summarise(state: ProcessState, chosen: bool, table: TextTable | None, verdict: str) -> Summary:
    """The ``table`` has the learned settings. The covariance may have been ``chosen`` too."""
    rows, (covariance, _, free, *_), best = state.rows, state.learned, state.best
    dropped = f" ({rows.dropped:,} left out for missing values)" if rows.dropped else ""
    doubt = f" ± {number(state.learned.level)}" * bool(state.learned.level)
    described, fixed = _described(covariance, rows.inputs), []
    for place, value in enumerate(covariance._settings()):
        label, days = described[place]
        if place not in free:
            dated = days and ".centre" in label
            shown = np.datetime64(round(value), "D") if dated else number(value, digits=5)
            fixed.append((label, str(shown)))
    remarks = {
        "* Default prior: wide, and in the data's own units.": "*" in "".join(state.learned.priors),
        "Lengths of time are in days.": any(days for _, days in described),
    }
    blocks: list[Block] = [
        f"Rows: {len(rows.y):,}{dropped}. Prior mean: {number(best.mean, digits=4)}{doubt}. "
        f"Log evidence: {best.log_evidence:,.2f}.",
        *(findings(state) if chosen else ()),
        f"Covariance{', chosen by the evidence' * chosen}: "
        + _outline(covariance, _term_names(covariance)),
        table or "",
        TextTable(("fixed", "value"), fixed) if fixed else "",
        " ".join(text for text, holds in remarks.items() if holds),
        verdict,
    ]
    return Summary(f"{kind(best.df)}: {rows.outcome} from {', '.join(rows.inputs.names)}", blocks)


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
