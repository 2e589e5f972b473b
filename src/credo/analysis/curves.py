"""The average prediction as one variable runs over its range."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.averages import MOST_LEVELS, Averages, Change, Split
from credo.analysis.contrasts import all_levels, chosen_variables, value_of, value_text
from credo.analysis.effects import estimated, predicted, summarised
from credo.analysis.population import Population, people_of, spread_of
from credo.analysis.result import Result, bound_names
from credo.data.chunks.base import Chunks
from credo.display.summary import Block, Table, cell
from credo.errors import LimitError, ParameterError
from credo.formula.design import Variable
from credo.numerics.arrays import tails
from credo.regression.fit import FittedRegression

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_POINTS, _SAMPLE, _BUDGET = 41, 5000, 2**24


@dataclass(frozen=True, eq=False, repr=False)
class Curve(Result):
    """One row for each ``value`` of the variable, level of ``by`` and level of the outcome."""

    variable: Variable
    by: str | None
    prob: float
    count: int

    def _describe(self) -> tuple[str, list[Block]]:
        (_, values), *labels, middle, spread, lower, upper = self.columns.items()
        reach = None if self.variable.levels else float(np.ptp(values)) / 50
        cells = [[value_text(self.variable, value, reach) for value in values]]
        cells += [column for _, column in labels]
        cells += [list(map(cell, own, spread[1])) for _, own in (middle, spread, lower, upper)]
        header = [self.variable.name, *(self.by or "" if n == "by" else n for n, _ in labels)]
        header += [middle[0], spread[0], *bound_names(self.prob)]
        title = (
            f"The average of {predicted(self.fit.model)} over {self.count:,} rows, with "
            f"{self.variable.name} set to each value"
        )
        return title, [Table(header, list(zip(*cells, strict=True)), labels=1 + len(labels))]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curve with its band, or a point and an interval for each level."""
        from credo.analysis.curve_plots import plot_curve

        return plot_curve(self, ax)


def curves(
    fit: FittedRegression, names: Any, by: str | None, at: Any, data: Any, prob: float
) -> list[Curve]:
    """A curve for each variable. On a long table they average over a spread of its rows."""
    model, rows, others = fit.model, fit.rows(data), [] if by is None else [str(by)]
    variables = chosen_variables(model.design, names, by)
    tails(prob)
    people = people_of(model, others, rows)
    sample, step = spread_of(model, people, others, _SAMPLE, least=1000)
    averages = Averages.of(model, people, Split.of(model, sample, by))
    if step > 1 and averages.rows > _SAMPLE:
        few = Chunks[Population]([Population(sample, np.ones(sample.rows))], sample.names)
        averages = Averages.of(model, few, averages.split)
    found = []
    for variable in variables:
        values = _values(variable, sample, at)
        changes = [Change(variable.name, value) for value in values]
        figures = partial(averages.under, changes)
        draws, point = estimated(fit, averages, figures, len(changes), _BUDGET, True)
        cells = product(values, averages.levels, averages.outcomes)
        value, level, outcome = map(list, zip(*cells, strict=True))
        columns: dict[str, Any] = {"value": value} | ({"by": level} if by is not None else {})
        columns |= {"outcome": outcome} if model.family.categorical else {}
        symmetric = model.family.location_scale
        columns |= summarised(fit, draws, point, prob, symmetric)
        found.append(Curve(fit, rows, columns, variable, by, prob, averages.rows))
    return found


def _values(variable: Variable, sample: Any, at: Any) -> list[Any]:
    if at is not None:
        if isinstance(at, str) or not np.iterable(at) or not (at := [*at]):
            raise ParameterError(f"at= takes a list of values, such as [0, 5, 10], not {at!r}.")
        if len(at) > MOST_LEVELS:
            raise LimitError(f"at= takes at most {MOST_LEVELS} values, not {len(at):,}.")
        return [value_of(variable, value) for value in at]
    if variable.levels:
        return [*all_levels(variable)]
    x = np.unique(sample.numbers(variable.name).values)
    if len(x) == 2:
        return [*x.tolist()]
    # Half the points follow the data, so that a skewed variable's curve is smooth where it bends.
    even, levels = np.linspace(x[0], x[-1], _POINTS // 2 + 1), np.linspace(0, 1, _POINTS // 2 + 2)
    return [*np.unique(np.append(even, np.quantile(x, levels[1:-1]))).tolist()]
