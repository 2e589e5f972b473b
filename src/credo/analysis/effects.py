"""Average marginal effects and contrasts, found by changing the data and predicting again."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.analysis.averages import Averages, Request
from credo.analysis.estimates import COMPARISONS, POINTS, Estimates, Label, compared
from credo.analysis.plots import plot_intervals
from credo.analysis.result import interval_text
from credo.analysis.scenarios import (
    Change,
    chosen_variables,
    listed,
    slope,
    value_of,
    value_text,
    values_of,
)
from credo.display.summary import Block
from credo.errors import ParameterError, quoted, require_choice
from credo.formula.design import Variable
from credo.regression.fit import FittedRegression
from credo.regression.prediction.response import Response

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {"ratio": "Ratios of", "odds": "Odds ratios for"}
_MOST_SENTENCES, _BUDGET = 6, 2**27


class NamedContrast(NamedTuple):
    """A short ``label`` for a table, and a ``phrase`` that can begin a sentence.

    The phrase for a slope speaks of ``units``, a round number that suits the variable's spread.
    """

    variable: str
    label: str
    phrase: str
    units: float = 1.0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effects(Estimates):
    """One row for each contrast, level of ``by`` and level of the outcome.

    ``p_positive`` is the probability that the prediction rises.
    """

    contrasts: Sequence[NamedContrast]
    response: Response
    scale: str

    @property
    def _headings(self) -> Mapping[str, str]:
        return {self.axes[0]: "by"} if len(self.axes) == 1 else {}

    @property
    def _ends(self) -> np.ndarray:
        return np.asarray(self.ends * [contrast.units for contrast in self.contrasts])

    @property
    def sentences(self) -> tuple[str, ...]:
        """Each row in words."""
        return tuple(self._sentence(row, *ends) for row, ends in enumerate(self._ends.T.tolist()))

    def _sentence(self, row: int, middle: float, lower: float, upper: float) -> str:
        start, outcomes = self.contrasts[row].phrase, self.labels.get("outcome")
        target = self.response.words(str(outcomes[row]) if outcomes else "")
        if places := [f"{key} is {self.text(key, self.labels[key][row])}" for key in self.axes]:
            start = f"Where {' and '.join(places)}, {start[0].lower()}{start[1:]}"
        if math.isnan(middle):
            return f"{start} has an effect that the data cannot identify."
        doubt = ", so the direction is not clear" * (lower < (self.null or 0) < upper)
        verb = "multiplies" if self.null else "changes"
        amount = "+" * (middle > 0 and not self.null) + interval_text(
            middle, lower, upper, self.prob
        )
        target = "the odds behind " * (self.scale == "odds") + target
        return f"{start} {verb} {target} by {amount}{doubt}."

    def record(self) -> dict[str, Any]:
        by = self.axes[0] if len(self.axes) == 1 else self.axes or None
        return super().record() | {"by": by, "scale": self.scale, "sentences": self.sentences}

    def _describe(self) -> tuple[str, list[Block]]:
        words = self.sentences if len(self) <= _MOST_SENTENCES else ()
        return self.title, [self.figures(), *words, *self.notes]

    def plot(self, ax: "Axes | None" = None) -> Any:
        """A figure of each contrast with its interval, or the axes if they were given."""
        keys, names = [*self.labels][2:], []
        for row, (variable, label, _, units) in enumerate(self.contrasts):
            amount = label if units == 1 else f"per {units:,.10g} {label.split()[-1]}s"
            places = (f", {key} {self.text(key, self.labels[key][row])}" for key in keys)
            names.append(f"{variable}: {amount}{''.join(places)}")
        title = f"{self.title.partition(', over')[0]}, with {100 * self.prob:.4g}% intervals"
        middle, lower, upper = self._ends
        axes = plot_intervals(names, middle, lower, upper, title, ax, self.null)
        return axes.figure if ax is None else axes


def effects(
    fit: FittedRegression,
    names: object,
    change: object,
    between: object,
    scale: str,
    request: Request,
) -> Effects:
    require_choice("scale", scale, (*COMPARISONS, "original", "link"))
    taken = [*listed("by", request.by), *(request.at if isinstance(request.at, Mapping) else ())]
    variables = chosen_variables(fit.model.design, names, taken)
    if not variables:
        raise ParameterError("This model has no predictor to have an effect. Add one, or name one.")
    if change is not None and between is not None:
        raise ParameterError("Give either change= or between=, not both.")
    if len(variables) > 1 and between is not None:
        raise ParameterError('between= is for one variable, as in effects("x", between=(0, 1)).')
    if scale == "odds" and not fit.levels:
        raise ParameterError('Only a probability has odds. Use scale="ratio" for a mean.')
    how = scale if scale in _TITLES else "difference"
    on = {"difference": "modelled", "ratio": "original", "odds": "modelled"}.get(scale, scale)
    averages = Averages.of(fit, [variable.name for variable in variables], on, request)
    if both := [own.name for own in variables if own.name in (request.at or ())]:
        raise ParameterError(f"at= holds other columns still. For {quoted(both)}, use between=.")

    contrasts, parts = list[NamedContrast](), []
    for variable in variables:
        changes, own = _contrasts(averages, variable, change, between, how == "difference")
        values, step = averages.under(changes, _BUDGET)
        values = values if len(values) == 1 else compared(values[1:], values[:1], how)
        contrasts += own
        parts.append((values.reshape(-1, values.shape[-1]), step))
    step = max(own for _, own in parts)
    rows = [np.hstack([v[:, :POINTS], v[:, POINTS :: step // own]]) for v, own in parts]
    first: dict[str, list[Label]] = {
        "variable": [contrast.variable for contrast in contrasts],
        "contrast": [contrast.label for contrast in contrasts],
    }
    labels, keys = averages.labels(first, len(contrasts))
    about = averages.about(_TITLES.get(scale, "Average effects on"))
    about["median"] |= how != "difference"
    return Effects(
        **about,
        labels=labels,
        values=np.vstack(rows),
        step=step,
        axes=keys,
        null=float(how != "difference"),
        symmetric=not about["median"],
        contrasts=[
            own for own in contrasts for _ in range(len(labels["variable"]) // len(contrasts))
        ],
        response=averages.response,
        scale=scale,
    )


def _contrasts(
    averages: Averages, variable: Variable, change: object, between: object, slopes: bool
) -> tuple[list[Change], list[NamedContrast]]:
    """What was asked for, or else each level against the first, or else a slope if ``slopes``.

    Each change after the first is set against the first, and one alone is a slope.
    """
    design, sample, name = averages.fit.model.design, averages.sample, variable.name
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
        return _between(variable, values_of(design, sample, name))
    x = sample.numbers(name).values
    x, gap = x[~np.isnan(x)], design.gap[design.names.index(name)] if name in design.names else 1
    if gap == 1 and np.isin(x, (0, 1)).all():
        return _between(variable, [0.0, 1.0])
    if not slopes:
        return _shift(variable, 1.0)
    extent = averages.extents([name])[name]
    sd = float(x.std()) or max(abs(extent.mean), 1.0)
    if (found := slope(design, name, sample.take([0]), extent, sd)) is None:
        return _shift(variable, float(f"{sd:.2g}"))
    unit = "day" if variable.dated else "unit"
    units = 1.0 if 0.3 < sd < 30 else 10.0 ** math.floor(math.log10(sd))
    amount = unit if units == 1 else f"{units:,.10g} {unit}s"
    return [found], [NamedContrast(name, f"per {unit}", f"Each further {amount} of {name}", units)]


def _shift(variable: Variable, size: float) -> tuple[list[Change], list[NamedContrast]]:
    name, unit = variable.name, " days" * variable.dated
    phrase = f"{'Raising' if size > 0 else 'Lowering'} {name} by {abs(size):,.10g}{unit}"
    return [Change(name), Change(name, shift=size)], [
        NamedContrast(name, f"{size:+,.10g}{unit}", phrase)
    ]


def _between(
    variable: Variable, values: Sequence[Label]
) -> tuple[list[Change], list[NamedContrast]]:
    name, (first, *others) = variable.name, (value_text(variable, value) for value in values)
    return [Change(name, value) for value in values], [
        NamedContrast(name, f"{other} vs {first}", f"Changing {name} from {first} to {other}")
        for other in others
    ]
