"""Survival curves by marginal standardisation, with their medians and restricted means."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.analysis.averages import About, Averages, Request
from credo.analysis.estimates import Estimates, Label, heading
from credo.analysis.plots import label, legend
from credo.analysis.scenarios import Change
from credo.data.chunks.base import Chunks
from credo.data.columns import Labels
from credo.display.plots import COLOURS, canvas
from credo.display.summary import Block, number
from credo.errors import LimitError, ParameterError
from credo.numerics.arrays import Floats, Integers
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.response import Response

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 50
_DRAWN = "time", "estimate", "lower", "upper"
_TIMES, _EVEN, _EARLY, _LATE, _FURTHEST = 8, 64, 20, 24, 1000


@dataclass(frozen=True, eq=False)
class _Surviving(Response):
    """The chance of no event by each of the ``times``."""

    times: tuple[float, ...] = ()

    @property
    def affine(self) -> bool:
        return False

    @property
    def outcomes(self) -> tuple[str, ...]:
        return ("",) * len(self.times)

    def at(self, linear: LinearPredictors, eta: Floats, shared: Floats | None = None) -> Floats:
        outcome = self.model.family.outcome(linear.inputs_from(eta, shared), {})
        return np.asarray(outcome.sf(np.array(self.times)[:, None, None]))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Survival(Estimates):
    """The chance of no event, for each curve and time.

    ``medians`` and ``restricted_means`` have a row for each curve, and ``fine`` has the chances
    at enough times to draw.
    """

    medians: Estimates
    restricted_means: Estimates
    fine: Estimates
    averages: Averages

    def _describe(self) -> tuple[str, list[Block]]:
        blocks: list[Block] = [self.figures()]
        for own in (self.medians, self.restricted_means):
            blocks += [f"{own.title}:", own.figures()]
        return self.title, [*blocks, *dict.fromkeys([*self.notes, *self.medians.notes])]

    def record(self) -> dict[str, Any]:
        parts = {"medians": self.medians, "restricted_means": self.restricted_means}
        return super().record() | {name: own.record()["rows"] for name, own in parts.items()}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each curve with its band."""
        names, outcome = self.medians.names, self.fit.model.design.outcome_name
        figures = (np.reshape(self.fine[name], (len(names), -1)) for name in _DRAWN)
        with canvas(ax, (6.4, 3.8)) as ax:
            lines = []
            for k, (times, middle, lower, upper) in enumerate(zip(*figures, strict=True)):
                colour = COLOURS[k % len(COLOURS)]
                ax.fill_between(times, lower, upper, color=colour, alpha=0.18, linewidth=0)
                lines += ax.plot(times, middle, color=colour)
            ax.set(xlabel=label(outcome), ylabel="Share with no event yet", ylim=(0, 1.02))
            ax.set_title(f"Survival, with {100 * self.prob:.4g}% bands")
            if len(names) > 1:
                legend(ax, lines, names, title=label(", ".join(self.medians.labels)))
        return ax


def survival(fit: FittedRegression, new: object, times: object, request: Request) -> Survival:
    """A curve for each row of ``new``, or else averages as ``request`` says."""
    family = fit.model.family
    if not family.survival:
        raise ParameterError(
            'Survival curves are for times to events. Fit "surv(time, event) ~ ..." for them.'
        )
    origin, horizon = family.follow_up
    asked = _asked(times, origin, horizon)
    averages = Averages.of(fit, [""], "modelled", _for_each_row(fit, new, request))
    curves, _ = averages.labels({}, 1)
    if (count := len(next(iter(curves.values()), [""]))) > MOST_CURVES:
        raise LimitError(f"This asks for {count:,} curves, and the limit is {MOST_CURVES}.")
    grid = np.union1d(asked, _grid(origin, asked[-1], horizon))
    if family.support.discrete:  # The steps' corners make areas and medians exact.
        grid = np.union1d(asked, [np.floor(grid), np.floor(grid) + (1 - 1e-9)])
    plain = averages.response
    response = _Surviving(fit.model, plain.scale, plain.groups, plain.own, (*grid.tolist(),))
    found, step = replace(averages, response=response).under([Change()], 2**25)
    chances = np.minimum.accumulate(found.reshape(count, len(grid), -1).clip(0, 1), axis=1)

    about = averages.about("") | {"median": False}
    over = about["title"].removeprefix(f" {plain.words()}") * (new is None)
    names = {heading(name, ["time"]): own for name, own in curves.items()}

    def labels_at(places: Integers) -> dict[str, list[Label]]:
        repeated = {name: [each for each in own for _ in places] for name, own in names.items()}
        return repeated | {"time": grid[places].tolist() * count}

    def for_each_curve(about: About, values: Floats) -> Estimates:
        labels = names or {"quantity": ["all rows"]}
        return Estimates(**about, labels=labels, values=values, step=step, axes=tuple(names))

    shown, inside = grid.searchsorted(asked), np.flatnonzero(grid <= asked[-1])
    areas = grid[0] + np.trapezoid(chances[:, inside], grid[inside], axis=1)
    medians = _medians(grid, chances)
    late = [f"A median past {number(horizon)}, the last time in the data, is extrapolated."]
    late *= bool((np.median(medians, axis=1) > horizon).any())
    typical = about | {
        "title": "Median time",
        "median": True,
        "remarks": (*about["remarks"], *late),
    }
    restricted = about | {"title": f"Restricted mean time, up to {asked[-1]:,.6g}"}
    about |= {"title": f"The chance of no event by each time{over}"}
    values, fine = (chances[:, own].reshape(count * len(own), -1) for own in (shown, inside))
    axes = (*names, "time")
    return Survival(
        **about,
        labels=labels_at(shown),
        values=values,
        step=step,
        axes=axes,
        averages=averages,
        fine=Estimates(**about, labels=labels_at(inside), values=fine, step=step, axes=axes),
        medians=for_each_curve(typical, medians),
        restricted_means=for_each_curve(restricted, areas),
    )


def _asked(times: object, origin: float, horizon: float) -> Floats:
    """The times in order. By default they are round numbers within the data."""
    if times is None:
        rough = (horizon - origin) / _TIMES
        steps = np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(rough))
        step = steps[steps.searchsorted(rough)]
        return np.asarray(np.arange(origin // step + 1, horizon // step + 1) * step)
    try:
        asked = np.unique(np.asarray(times, dtype=np.float64))
    except (TypeError, ValueError):
        asked = np.empty(0)
    if not (len(asked) and np.isfinite(asked).all() and asked[0] >= origin < asked[-1]):
        raise ParameterError(
            f"times takes numbers from {origin:,.6g} on, in the outcome's units, not {times!r:.60}."
        )
    return asked


def _for_each_row(fit: FittedRegression, new: object, request: Request) -> Request:
    """The request, in which each row of any ``new`` table is an average of its own."""
    if new is None:
        return request
    if request.within or request.data is not None:
        raise ParameterError("Give new rows for a curve each, or data= and within= for averages.")
    table = fit.rows(new).to_table()
    if table.rows > MOST_CURVES:
        raise LimitError(
            f"A curve for each of {table.rows:,} rows passes the limit of {MOST_CURVES}. Pass them "
            "as data= (--data) for their average, or use predict for each row's typical time."
        )
    variables, name = fit.model.design.variables, "row"
    while name in variables:
        name += "_"
    rows = Labels(np.arange(table.rows, dtype=np.int32), (*map(str, range(1, table.rows + 1)),))
    known = all(table.find(own.name) for own in variables.values() if own.kind == "group")
    return request._replace(
        data=Chunks.of(table.replace(name, replace(rows, declared=True))),
        within=name,
        groups=request.groups or ("own" if known else "average"),
    )


def _grid(origin: float, last: float, horizon: float) -> Floats:
    """Even steps up to the ``last`` time, finer ones at the start, and longer ones after it."""
    shares = np.linspace(0, 1, _EVEN + 1), np.geomspace(1e-4, 0.2, _EARLY)
    later = np.geomspace(last - origin, _FURTHEST * (max(last, horizon) - origin), _LATE)[1:]
    within = np.linspace(last, max(last, horizon), _EARLY)
    return np.union1d(origin + np.append(np.concatenate(shares) * (last - origin), later), within)


def _medians(grid: Floats, chances: Floats) -> Floats:
    """Where curves (any, times, S) cross a half, by lines that are exact for a Weibull."""
    after = (chances[:, 1:-1] > 0.5).sum(axis=1, keepdims=True).clip(1) + 1
    ends = np.concatenate([after - 1, after], axis=1)
    heights = np.log(-np.log(np.take_along_axis(chances, ends, 1).clip(1e-300, 1 - 1e-15)))
    times = np.log(grid[ends] - grid[0])
    share = (np.log(np.log(2)) - heights[:, 0]) / np.diff(heights, axis=1)[:, 0]
    return np.asarray(grid[0] + np.exp(times[:, 0] + share * np.diff(times, axis=1)[:, 0]))
