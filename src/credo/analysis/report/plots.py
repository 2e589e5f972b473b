"""Plots of a fit's parameters: coefficients, curves, group effects, a forest plot and traces."""

from typing import TYPE_CHECKING

import numpy as np

from credo.analysis.averages import Request
from credo.analysis.curve_plots import plot_curves
from credo.analysis.draws import require_posterior
from credo.analysis.means import Curve, means
from credo.analysis.plots import MOST_NAMES, label, legend, list_size, panels, plot_intervals
from credo.analysis.pointwise import held_out
from credo.analysis.scenarios import chosen_variables
from credo.analysis.training import training_cases
from credo.display.plots import COLOURS, canvas, new_figure, styled
from credo.display.summary import number
from credo.errors import ParameterError, quoted, suggestion
from credo.numerics.arrays import Floats, tails
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.predict import quantile_multiple

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


_MOST_TRACES, _CHAINS, _STEPS, _MOST_GROUPS = 8, 4, 500, 2000
_MOST_RATIO = 30  # Of the sizes of coefficients that can be read on one axis.


def _positions(fit: FittedRegression, names: object) -> list[int]:
    known = {fit.model.names[j]: j for j in fit.shown.tolist()}
    listed = [*names] if isinstance(names, list | tuple) and names else [names]
    for name in listed:
        if not isinstance(name, str) or name not in known:
            raise ParameterError(
                f"There is no parameter {quoted([name])}. {suggestion(name, known)}"
            )
    return [known[name] for name in listed]


def plot_coefficients(
    fit: FittedRegression, names: object, prob: float, ax: "Axes | None"
) -> "Axes":
    """The slopes. If their units are too unlike for one axis, each is for a typical change."""
    model, design = fit.model, fit.model.design
    slopes = fit.model.main.slopes if names is None else np.empty(0, np.intp)
    positions = (
        _positions(fit, names) if names is not None else slopes if len(slopes) else fit.shown
    )
    shown, middle, _, lower, upper, *_ = fit._columns(prob, positions).values()
    sizes, scales = np.fmax(abs(lower), abs(upper)), np.ones(len(shown))
    title = f"Coefficient, with {100 * prob:.4g}% interval"
    if len(slopes) and sizes.max() > _MOST_RATIO * sizes[sizes > 0].min(initial=np.inf):
        columns = slopes % len(design.names)
        sds = model.main.spans(design.total_weight)
        scales = np.where(design.gap > 0, design.gap, sds)[columns]
        shown = [
            n if by == 1 else f"{n} × {number(by, digits=2)}"
            for n, by in zip(shown, scales, strict=True)
        ]
        title = f"Coefficient × its column's sd, with {100 * prob:.4g}% interval"
    if len(shown) > MOST_NAMES:
        title += f" ({len(shown):,} of them, in order)"
    return plot_intervals(shown, middle * scales, lower * scales, upper * scales, title, ax)


def plot_effects(fit: FittedRegression, names: object, request: Request) -> "Figure":
    """The curve of each variable."""
    chosen = [own.name for own in chosen_variables(fit.model.design, names, request.by)]
    curves = [means(fit, name, "modelled", request, Curve) for name in chosen]
    return plot_curves([(c, c.averages, name) for c, name in zip(curves, chosen, strict=True)])


def forest_rows(
    fit: FittedRegression, data: object, prob: float
) -> tuple[list[str], list[Floats], Floats]:
    """The names and intervals of the studies and their totals, and each study's fitted value."""
    model = fit.model
    if not model.se:
        raise ParameterError("A forest plot needs each row's standard error. Fit with se=.")
    training_cases(fit, rows := fit.rows(data))
    cases, table = held_out(model, rows.only(model.design.columns).to_table())
    studies = [own.name for own in model.design.variables.values() if own.kind == "group"]
    columns = [table.labels(name) for name in studies]
    names = [
        " ".join(own.levels[own.codes[row]] for own in columns) or table.place(row)
        for row in range(table.rows)
    ]
    request, errors = Request(data=rows, prob=prob), cases.known()["se"][:, 0]
    pooled = {"pooled mean": "average"} | ({"a new study": "new"} if studies else {})
    totals = [means(fit, None, "modelled", request._replace(groups=g)) for g in pooled.values()]
    reach = quantile_multiple(tails(prob)[1], np.inf) * errors
    ends = [
        np.append(own, [total[name] for total in totals])
        for own, name in (
            (cases.y, "estimate"),
            (cases.y - reach, "lower"),
            (cases.y + reach, "upper"),
        )
    ]
    fitted = LinearPredictors(model, fit.answer.centre)(cases.encoded, slice(None))[0, :, 0]
    return [*names, *pooled], ends, fitted


def plot_forest(fit: FittedRegression, data: object, prob: float, ax: "Axes | None") -> "Axes":
    """Each study with its own interval and its shrunken estimate, above the pooled mean."""
    names, ends, fitted = forest_rows(fit, data, prob)
    title = f"{fit.model.design.outcome_name}, with {100 * prob:.4g}% intervals"
    with canvas(ax, list_size([*names, "legend"])) as ax:
        plot_intervals(names, ends[0], ends[1], ends[2], title, ax)
        handles, below = [ax.lines[-1]], np.arange(len(fitted), len(names))
        ax.hlines(below, ends[1][below], ends[2][below], COLOURS[1], linewidth=2.4)
        ax.plot(ends[0][below], below, "D", color=COLOURS[1], markersize=7)
        if fit.model.design.variables:
            handles += ax.plot(fitted, range(len(fitted)), "|", color=COLOURS[-1], markersize=9)
        kinds = ["as reported", "under the model"][: len(handles)]
        legend(ax, handles, kinds, loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    return ax


def plot_groups(fit: FittedRegression, grouping: object, prob: float) -> "Figure":
    """A panel for each varying effect, with the groups sorted by their deviations in the first."""
    wanted = grouping if isinstance(grouping, list | tuple) else [grouping]
    chosen = [each for each in fit.model.grouped if {None, each.term.name} & {*wanted}]
    if not fit.model.grouped:
        raise ParameterError('This model has no group effects. Add a term such as "(1 | group)".')
    if not chosen:
        hint = suggestion(wanted[0], {term.name: None for term in fit.model.design.groups})
        raise ParameterError(f"There is no grouping {quoted(wanted)}. {hint}")
    parts = [(each, effect) for each in chosen for effect in range(each.width)]
    height = max(list_size(each.term.levels)[1] for each in chosen)
    with styled():
        figure, axes = panels(len(parts), 3, (4.2 if len(parts) > 1 else 6.4, height + 0.3))
        for ax, (each, effect) in zip(axes, parts, strict=True):
            term = each.term
            figures = fit._columns(prob, each.effects[:, effect])
            _, middle, _, lower, upper, *_ = figures.values()
            if not effect or len(middle) > MOST_NAMES:
                places = np.linspace(0, len(middle) - 1, min(len(middle), _MOST_GROUPS))
                order = np.argsort(-middle, kind="stable")[places.round().astype(np.intp)]
            names, title = (
                [term.levels[j] for j in order],
                f"Deviation, with {100 * prob:.4g}% interval",
            )
            plot_intervals(names, middle[order], lower[order], upper[order], title, ax)
            ax.set_title(label(f"{each.prefix}{term.effects[effect]} | {term.name}"))
            if len(middle) > MOST_NAMES:
                ax.set_ylabel(f"{len(middle):,} groups, sorted")
    return figure


def plot_traces(fit: FittedRegression, names: object) -> "Figure":
    """A few chains of each parameter, beside the histogram of them all."""
    require_posterior(fit, "A trace")
    model = fit.model
    if names is None:
        free = [j for j in fit.shown.tolist() if fit.sd[model.names[j]]]
        scales = [j for j in free if j >= model.size or j in model.shared][: _MOST_TRACES // 2]
        coefficients = [j for j in free if j < model.coefficient_count and j not in model.latent]
        positions = coefficients[: _MOST_TRACES - len(scales)] + scales or fit.shown[:1].tolist()
    else:
        positions = _positions(fit, names)[:MOST_NAMES]
    with styled():
        figure = new_figure((7.5, 0.6 + 1.15 * len(positions)))
        grid = figure.subplots(len(positions), 2, sharey="row", squeeze=False, width_ratios=(5, 1))
        for (left, right), position in zip(grid, positions, strict=True):
            draws = fit.printed[position]
            left.plot(draws[:_STEPS, :_CHAINS], linewidth=0.6, alpha=0.8)
            left.set_title(label(model.names[position]), fontsize="small", pad=2)
            left.tick_params(labelsize="small", labelbottom=position == positions[-1])
            if fit.sd[model.names[position]]:
                counts, edges = np.histogram(draws, 30)
                right.stairs(counts, edges, orientation="horizontal", fill=True, color=COLOURS[0])
            right.set_axis_off()
        chains = fit.printed.shape[2]
        grid[-1, 0].set_xlabel(f"Draw, in {min(_CHAINS, chains)} of {chains} chains")
    return figure
