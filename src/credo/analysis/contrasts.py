"""Which changes to a variable make up its effect."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from credo.analysis.averages import MOST_LEVELS, Change
from credo.data.columns import Labels, label_of, match_levels
from credo.data.parsing.typed import date_label
from credo.data.table import Table, find_name
from credo.display.summary import number
from credo.errors import DataError, LimitError, ParameterError, quoted, suggestion
from credo.formula.design import Design, Variable


class Contrasts(NamedTuple):
    """Each of ``changes`` after the first is set against the first.

    Each has a short label for a table, and a phrase that can begin a sentence. The phrase for a
    slope speaks of ``step`` units, a round number that suits the variable's spread.
    """

    changes: list[Change]
    labels: list[str]
    phrases: list[str]
    step: float = 1.0


def chosen_variables(design: Design, names: Any, by: str | None = None) -> list[Variable]:
    """The variables that were named, or else all but ``by``, groups, offsets and huge factors."""
    if names is not None:
        listed = names if isinstance(names, list | tuple) else [names]
        return [_variable(design, name) for name in dict.fromkeys(map(str, listed))]
    return [
        variable
        for name, variable in design.variables.items()
        if variable.kind != "group"
        and name != by
        and len(variable.levels) <= MOST_LEVELS
        and name not in design.offset_columns
    ]


def _variable(design: Design, name: str) -> Variable:
    if (own := find_name(name, [*design.variables])) is None:
        raise ParameterError(
            f"{quoted([name])} is not a column that the predictors use. "
            f"{suggestion(name, design.variables)}"
        )
    return design.variables[own]


def contrasts_of(
    design: Design, variable: Variable, sample: Table, change: Any, between: Any, slopes: bool
) -> Contrasts:
    """What was asked for, or else each level against the first, or else a slope if ``slopes``."""
    name = variable.name
    if between is not None:
        if isinstance(between, str) or not np.iterable(between) or len(between := [*between]) < 2:
            raise ParameterError(f"between= takes two values, as in (0, 10), not {between!r}.")
        return _between(variable, [value_of(variable, value) for value in between])
    if change is not None:
        if variable.levels:
            raise ParameterError(
                f"{quoted([name])} has levels, so nothing can be added to it. Name two of them "
                "with between=, or leave out change=."
            )
        if not isinstance(change, Real) or not 0 < abs(float(change)) < math.inf:
            raise ParameterError(f"change= takes a number other than 0, not {change!r}.")
        return _shift(variable, float(change))
    if variable.levels:
        return _between(variable, all_levels(variable))
    x = sample.numbers(name).values
    gap = design.gap[design.names.index(name)] if name in design.names else 1
    if gap == 1 and np.isin(x, (0, 1)).all():
        return _between(variable, [0.0, 1.0])
    return _slope(design, variable, sample) if slopes else _shift(variable, 1.0)


def all_levels(variable: Variable) -> tuple[str, ...]:
    if len(variable.levels) > MOST_LEVELS:
        raise LimitError(
            f"{quoted([variable.name])} has {len(variable.levels):,} levels, and the limit is "
            f"{MOST_LEVELS}. Name the ones that you want, with between= or at=."
        )
    return variable.levels


def _slope(design: Design, variable: Variable, sample: Table) -> Contrasts:
    """The slope, or a rise of one sd where there is none: at a jump, or the edge of a domain."""
    name, x = variable.name, sample.numbers(variable.name).values
    scale = float(x.std()) or max(abs(float(x[0])), 1.0)
    changes = [Change(name, shift=side, scale=scale) for side in (-1.0, 1.0)]
    try:
        design.encode(changes[0].applied(sample)[0], fitting=False)
    except DataError:
        return _shift(variable, float(f"{scale:.2g}"))
    if name in design.compared_columns:
        return _shift(variable, float(f"{scale:.2g}"))
    unit = "day" if variable.dated else "unit"
    step = 1.0 if 0.3 < scale < 30 else 10.0 ** math.floor(math.log10(scale))
    amount = unit if step == 1 else f"{step:,.10g} {unit}s"
    return Contrasts(changes, [f"per {unit}"], [f"Each further {amount} of {name}"], step)


def _shift(variable: Variable, size: float) -> Contrasts:
    name, unit = variable.name, " days" * variable.dated
    phrase = f"{'Raising' if size > 0 else 'Lowering'} {name} by {abs(size):,.10g}{unit}"
    return Contrasts([Change(name), Change(name, shift=size)], [f"{size:+,.10g}{unit}"], [phrase])


def _between(variable: Variable, values: Sequence[float | str]) -> Contrasts:
    first, *others = (value_text(variable, value) for value in values)
    return Contrasts(
        [Change(variable.name, value) for value in values],
        [f"{other} vs {first}" for other in others],
        [f"Changing {variable.name} from {first} to {other}" for other in others],
    )


def value_text(variable: Variable, value: float | str, beside: float | None = None) -> str:
    if isinstance(value, str):
        return value
    if variable.dated:
        return date_label(value)
    return number(value, beside) if beside else label_of(value)


def value_of(variable: Variable, value: Any) -> float | str:
    """A value that the user gave for a variable: one of its levels, a number or a date."""
    if variable.levels:
        given = Labels(np.zeros(1, np.int32), (label_of(value),))
        if (code := match_levels(given, variable.levels)[0][0]) < 0:
            raise ParameterError(
                f"{quoted([variable.name])} has no level {quoted([value])}. "
                f"{suggestion(value, variable.levels)}"
            )
        return variable.levels[int(code)]
    try:
        if variable.dated and not isinstance(value, Real):
            value = np.datetime64(value, "ms").astype(np.int64) / 864e5
        if math.isfinite(value := float(value)):
            return float(value)
    except (TypeError, ValueError):
        pass
    kind = "a date such as 2024-01-31" if variable.dated else "a finite number"
    raise ParameterError(f"A value of {quoted([variable.name])} must be {kind}, not {value!r}.")
