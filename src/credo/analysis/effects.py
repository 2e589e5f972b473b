"""Average effects on the outcome's own scale, found by changing the data and predicting again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from credo.analysis.averages import Averages, Change, Split
from credo.analysis.contrasts import chosen_variables, contrasts_of
from credo.analysis.population import people_of, spread_of
from credo.analysis.result import Result, bound_names, interval_text
from credo.analysis.surrogate import across_draws
from credo.display.summary import Block, Table, cell, chance
from credo.errors import ParameterError, require_choice
from credo.inference.results import mean_and_sd, quantiles
from credo.numerics.arrays import Floats, tails
from credo.regression.fit import FittedRegression
from credo.regression.model import Model
from credo.regression.predict import quantile_multiple

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from credo.analysis.methods import Regression

SCALES = {"difference": "Average effects on", "ratio": "Ratios of", "odds": "Odds ratios for"}
_SAMPLE, _MOST_SENTENCES, _BUDGET = 20_000, 6, 2**27


class _Row(NamedTuple):
    variable: str
    contrast: str
    by: str
    outcome: str
    phrase: str
    step: float


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Result):
    """One row for each contrast, level of ``by`` and level of the outcome.

    ``sentences`` says each row in words, and ``draws`` is (rows, S). ``p_positive`` is the
    probability that the prediction rises.
    """

    by: str | None
    scale: str
    prob: float
    count: int
    sentences: tuple[str, ...]
    draws: Floats

    def record(self) -> dict[str, Any]:
        about = {"by": self.by, "scale": self.scale, "prob": self.prob}
        return super().record() | about | {"sentences": self.sentences}

    @property
    def notes(self) -> list[str]:
        note = (
            "Note: each row keeps its own group's effects, so the intervals are for these groups. "
            "For groups at large, see the coefficients."
        )
        return [note] if self.fit.model.design.groups else []

    def figures(self) -> Table:
        """The table that the summary prints."""
        labels = [
            name for name in ("variable", "contrast", "by", "outcome") if name in self.columns
        ]
        header = [{"variable": "", "by": self.by or ""}.get(name, name) for name in labels]
        figures = [name for name in self.columns if name not in labels]
        header += [*figures[:2], *bound_names(self.prob), "P(rise)"][: len(figures)]
        sds = self.columns[figures[1]]
        cells = [list(map(cell, self.columns[name], sds)) for name in figures[:4]]
        cells += [list(map(chance, self.columns[name])) for name in figures[4:]]
        rows = zip(*(self.columns[name] for name in labels), *cells, strict=True)
        return Table(header, list(rows), labels=len(labels))

    def _describe(self) -> tuple[str, list[Block]]:
        title = f"{SCALES[self.scale]} {predicted(self.fit.model)}, over {self.count:,} rows"
        words = self.sentences if len(self.sentences) <= _MOST_SENTENCES else ()
        return title, [self.figures(), *words, *self.notes]

    def plot(self) -> "Figure":
        """The average prediction as each variable changes, with bands."""
        variables = list(dict.fromkeys(self.columns["variable"]))
        figure: Figure = cast("Regression", self.fit).plot(
            "effects", variables, by=self.by, data=self.rows, prob=self.prob
        )
        return figure


def predicted(model: Model, level: str = "") -> str:
    """What a prediction is, in a few words."""
    family, outcome = model.family, model.design.outcome_name
    if model.trials:
        return f"the chance that a trial counts in {outcome}"
    if family.categorical and not level:
        return f"the probability of each level of {outcome}"
    if family.levels:
        return f"P({outcome} = {level or family.levels[1]})"
    return f"the {family.centre} of {outcome}"


def effects(
    fit: FittedRegression,
    names: Any,
    by: str | None,
    change: Any,
    between: Any,
    scale: str,
    data: Any,
    prob: float,
) -> Effects:
    model, design = fit.model, fit.model.design
    variables = chosen_variables(design, names, by)
    _check_request(model, len(variables), by, change, between, scale)
    tails(prob)
    rows, others = fit.rows(data), [] if by is None else [by]
    people = people_of(model, others, rows)
    sample = spread_of(model, people, others, _SAMPLE, least=1000).table
    averages = Averages.of(model, people, Split.of(model, sample, by))

    additive, labels, found = scale == "difference", list[_Row](), []
    for variable in variables:
        own = contrasts_of(design, variable, sample, change, between, slopes=additive)
        figures = partial(_contrasted, averages, own.changes, scale)
        found.append(estimated(fit, averages, figures, len(own.changes), _BUDGET, additive))
        cells = product(range(len(own.labels)), averages.levels, averages.outcomes)
        labels += [
            _Row(variable.name, own.labels[j], level, outcome, own.phrases[j], own.step)
            for j, level, outcome in cells
        ]
    count = min(each.shape[1] for each, _ in found)
    draws = np.vstack([each[:, np.arange(count) * each.shape[1] // count] for each, _ in found])
    point = np.concatenate([at for _, at in found])

    listed = ["variable", "contrast"] + ["by"] * (by is not None)
    listed += ["outcome"] * model.family.categorical
    columns: dict[str, Any] = {name: [getattr(row, name) for row in labels] for name in listed}
    columns |= summarised(fit, draws, point, prob, symmetric=additive)
    *_, middle, _, lower, upper = columns.values()
    if not len(point):
        columns["p_positive"] = (draws > float(not additive)).mean(axis=1)
    sentences = tuple(
        _sentence(model, row, by, scale, ends * row.step, prob)
        for row, ends in zip(labels, np.column_stack([middle, lower, upper]), strict=True)
    )
    return Effects(fit, rows, columns, by, scale, prob, averages.rows, sentences, draws)


def _check_request(
    model: Model, count: int, by: Any, change: Any, between: Any, scale: str
) -> None:
    require_choice("scale", scale, SCALES)
    if not count:
        raise ParameterError("This model has no predictor to have an effect. Add one, or name one.")
    if not isinstance(by, str | None):
        raise ParameterError(f"by= takes the name of one column, not {by!r}.")
    if change is not None and between is not None:
        raise ParameterError("Give either change= or between=, not both.")
    if count > 1 and between is not None:
        raise ParameterError('between= is for one variable, as in effects("x", between=(0, 1)).')
    if scale == "odds" and not model.family.levels:
        raise ParameterError('Only a probability has odds. Use scale="ratio" for a mean.')


def _contrasted(averages: Averages, changes: list[Change], scale: str, draws: Floats) -> Floats:
    model = averages.model
    if scale == "difference" and model.family.location_scale:
        # The intercept cancels, and a large one would take the differences' digits with it.
        draws = draws.copy()
        draws[model.main.coefficients[0, model.design.intercept or 0]] *= (
            model.design.intercept is None
        )
    means = averages.under(changes, draws)
    if scale == "odds":
        means = means / (1 - means)
    return np.asarray(means[1:] - means[0] if scale == "difference" else means[1:] / means[0])


def estimated(
    fit: FittedRegression,
    averages: Averages,
    figures: Callable[[Floats], Floats],
    changes: int,
    budget: float,
    additive: bool,
) -> tuple[Floats, Floats]:
    """Figures made of averages, as (figures, S), and at the point estimate if there is one."""
    centred, estimate = fit.answer.centred, fit.answer.estimate
    linear = additive and fit.model.family.location_scale
    cost = changes * averages.rows * len(averages.outcomes)
    draws = centred.swapaxes(1, 2).reshape(len(centred), -1)
    found = across_draws(figures, draws, cost, budget, linear)
    point = np.empty(0) if estimate is None else figures(estimate[:, None]).ravel()
    return found.reshape(-1, found.shape[-1]), point


def summarised(
    fit: FittedRegression, draws: Floats, point: Floats, prob: float, symmetric: bool
) -> dict[str, Floats]:
    """The middle, spread and interval of each row of draws."""
    means, sds = mean_and_sd(draws)
    lower, upper = quantiles(draws.copy(), np.array(tails(prob)))
    if not len(point):
        return {"mean": means, "sd": sds, "lower": lower, "upper": upper}
    if symmetric:
        reach = quantile_multiple(tails(prob)[1], fit.answer.freedom) * sds
        lower, upper = point - reach, point + reach
    return {"estimate": point, "se": sds, "lower": lower, "upper": upper}


def _sentence(
    model: Model, row: _Row, by: str | None, scale: str, ends: Floats, prob: float
) -> str:
    (middle, lower, upper), target, start = ends.tolist(), predicted(model, row.outcome), row.phrase
    if by is not None:
        start = f"Where {by} is {row.by}, {start[0].lower()}{start[1:]}"
    doubt = ", so the direction is not clear" * (lower < float(scale != "difference") < upper)
    if scale != "difference":
        verb, target = "multiplies", "the odds behind " * (scale == "odds") + target
    elif middle < 0:
        verb, middle, lower, upper = "lowers", -middle, -upper, -lower
    else:
        verb = "raises"
    return f"{start} {verb} {target} by {interval_text(middle, lower, upper, prob)}{doubt}."
