"""What is done to a column in every row: set it, shift it, or take the slope along it."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from credo.data.columns import Labels, label_of, match_levels
from credo.data.parsing.typed import date_label
from credo.data.table import Table, find_name
from credo.errors import DataError, LimitError, ParameterError, quoted, suggestion
from credo.formula.design import Design, Variable
from credo.numerics.arrays import Floats

MOST_LEVELS = 200


class Extent(NamedTuple):
    """A number's mean and range."""

    mean: float
    low: float
    high: float


class Change(NamedTuple):
    """Set ``name`` to ``value``, or else add ``shift`` to it. With no name, rows stay as they are.

    With a ``reach`` it is the slope, by a central difference. The step is a small part of that
    reach, or of the distance to the nearest of the ``edges`` at which the formula has no value.
    """

    name: str | None = None
    value: float | str | None = None
    shift: float = 0.0
    reach: float = 0.0
    edges: tuple[float, ...] = ()

    def applied(self, table: Table) -> list[tuple[dict[str, Floats | float | str], Floats | float]]:
        """Sets of new columns, each with what multiplies its predictions in their sum."""
        if self.name is None:
            return [({}, 1.0)]
        if self.value is not None:
            return [({self.name: self.value}, 1.0)]
        x = table.numbers(self.name).values
        if not self.reach:
            return [({self.name: x + self.shift}, 1.0)]
        room = np.min([np.full(len(x), self.reach), *(abs(x - at) for at in self.edges)], axis=0)
        step = np.maximum(1e-5 * room, np.spacing(abs(x)))
        above, below = x + step, x - step
        return [
            ({self.name: above}, 1 / (above - below)),
            ({self.name: below}, 1 / (below - above)),
        ]


def slope(design: Design, name: str, row: Table, extent: Extent, reach: float) -> Change | None:
    """The slope, unless there is none: at a jump, or where a row is on the edge of a domain."""

    def defined(value: float) -> bool:
        try:
            design.encode(row, fitting=False, groups=False, changes={name: value})
        except DataError:
            return False
        return True

    if name in design.compared_columns:
        return None
    edges = [] if defined(0.0) else [0.0]
    for end, side in ((extent.low, -1), (extent.high, 1)):
        trials = (end + side * reach * 0.1**power for power in range(25))
        if (edge := next((at for at in trials if at == end or defined(at)), end)) == end:
            return None
        edges.append(edge)
    return Change(name, reach=reach, edges=tuple(edges))


def listed(keyword: str, names: object) -> list[str]:
    """One name of a column, several or none."""
    names = [] if names is None else names if isinstance(names, list | tuple) else [names]
    if not all(isinstance(name, str | int) for name in names):
        raise ParameterError(f"{keyword}= takes the name of a column or a list of them: {names!r}.")
    return list(dict.fromkeys(map(str, names)))


def variables_of(design: Design) -> dict[str, Variable]:
    """The predictors' columns, and factors such as weekday(d) that can be set as if they were."""
    derived = design.derived_factors.items()
    return design.variables | {name: Variable(name, "factor", own, False) for name, own in derived}


def chosen_variables(design: Design, names: object, by: object = None) -> list[Variable]:
    """The variables that were named, or else all but ``by``, groups, offsets and huge factors."""
    if names is not None:
        return [_variable(design, name) for name in listed("variable", names)]
    variables = variables_of(design)
    taken = [find_name(name, [*variables]) for name in listed("by", by)] + [*design.offset_columns]
    # Derived factors speak for their columns, unless those are also terms.
    terms = {*design.names, *design.smoothed_columns}
    taken += [name for name in design.derived_columns if name not in terms]
    return [
        variable
        for name, variable in variables.items()
        if variable.kind != "group" and name not in taken and len(variable.levels) <= MOST_LEVELS
    ]


def _variable(design: Design, name: str) -> Variable:
    if (own := find_name(name, [*(variables := variables_of(design))])) is None:
        raise ParameterError(
            f"{quoted([name])} is not a column that the predictors use. "
            f"{suggestion(name, variables)}"
        )
    if variables[own].kind == "group":
        raise ParameterError(
            f"{quoted([own])} only defines groups, and a row never changes its group. For each "
            f'group\'s average use means(by="{own}"), and for its deviation group_effects().'
        )
    return variables[own]


def set_values(design: Design, at: Mapping[str, object] | None) -> dict[str, list[float | str]]:
    """The values that ``at`` gives for each column."""
    if not isinstance(at, Mapping | None):
        raise ParameterError(f'at= takes values by column, as in {{"x": [0, 5]}}, not {at!r}.')
    found = {}
    for name, given in (at or {}).items():
        variable = _variable(design, str(name))
        values = [*given] if np.iterable(given) and not isinstance(given, str) else [given]
        if not 0 < len(values) <= MOST_LEVELS:
            error = LimitError if values else ParameterError
            raise error(f"at= takes from 1 to {MOST_LEVELS} values, not {len(values):,}.")
        found[variable.name] = [value_of(variable, value) for value in values]
    return found


def values_of(design: Design, sample: Table, name: str) -> list[float | str]:
    """A factor's levels, or a number's distinct values."""
    if not (levels := variables_of(design)[name].levels):
        x = sample.numbers(name).values
        return [*np.unique(x[~np.isnan(x)]).tolist()]
    if len(levels) > MOST_LEVELS:
        raise LimitError(
            f"{quoted([name])} has {len(levels):,} levels, and the limit is {MOST_LEVELS}. Name "
            "the ones that you want, with between= or at=."
        )
    return [*levels]


def value_text(variable: Variable, value: float | str) -> str:
    return date_label(value) if variable.dated and not isinstance(value, str) else label_of(value)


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
