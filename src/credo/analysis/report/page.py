"""One page on a fit, for a colleague to read."""

import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np

from credo.analysis.averages import Request
from credo.analysis.checks.check import check, p_text
from credo.analysis.checks.sensitivity import sensitivity
from credo.analysis.comparison.loo import loo
from credo.analysis.effects import effects
from credo.analysis.means import Curve, means
from credo.analysis.ratios import ratios
from credo.analysis.report import plots
from credo.analysis.report.accuracy import held_out_scores
from credo.analysis.report.ranking import Influence, ranked
from credo.analysis.report.verdict import Conclusion, conclusion
from credo.analysis.scenarios import MOST_LEVELS, variables_of
from credo.analysis.survival.kaplan_meier import plot_survival
from credo.display.pages import render, write_page
from credo.display.panels import IntervalList, Panel, interval_list, panels_of
from credo.display.plots import COLOURS, NO_GLYPH
from credo.display.summary import TextTable, harmless
from credo.distributions.core.base import Distribution
from credo.errors import FitError, LimitError, ParameterError
from credo.files import PathLike
from credo.numerics.arrays import Seed, generator
from credo.regression.fit import FittedRegression

Part = TypeVar("Part")

_MOST_DRAWN, _MOST_ROWS = 12, 30  # Variables with a picture, and rows in one.
_MOST_REFITTED = 200_000  # Rows, past which the page leaves out what takes further fits.


def report(
    fit: FittedRegression, path: PathLike, data: object, command: str | None, rng: Seed
) -> Conclusion:
    model, rows, random, notes = fit.model, fit.rows(data), generator(rng), [*fit.notes]
    request = Request(data=rows, prob=fit.prob)

    def attempt(wanted: object, work: Callable[[], Part]) -> Part | None:
        """A part that this fit cannot give leaves a note in its place."""
        try:
            return work() if wanted else None
        except (FitError, LimitError, ParameterError) as error:
            notes.append(str(error))
            return None

    checks = attempt(True, lambda: check(fit, rows, random))
    why_unchecked = "" if checks else notes.pop()
    influences = attempt(True, lambda: ranked(fit, request)) or []
    names = [own.variable.name for own in influences if len(own.variable.levels) <= _MOST_ROWS]
    names = names[:_MOST_DRAWN]
    found = attempt(names, lambda: effects(fit, names, None, None, "difference", request))
    factors = [own for own in model.design.variables.values() if own.kind == "factor"]
    if not (modest := model.design.rows_used <= _MOST_REFITTED):
        notes.append(
            "With so many rows, the page leaves out what takes further fits. The methods and "
            "commands score, loo and sensitivity give it."
        )
    refits, posterior = checks and modest, fit.answer.estimate is None
    held = attempt(refits, lambda: held_out_scores(fit, rows, random))
    each_row = attempt(refits and posterior, lambda: loo(fit, rows, None, None, random))
    moves = attempt(refits and fit.method != "mle", lambda: sensitivity(fit, rows, 2.0, random))
    scores = [("A held-out fifth of the rows", held)] if held else []
    if each_row:
        use = "A higher log predictive density is better. It ranks models of these same rows."
        scores.append(("Leave-one-out cross-validation", [use, *each_row.summary().blocks]))

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", NO_GLYPH)  # The browser's fonts draw the text.
        pictures = _effect_pictures(fit, influences, request) | {
            "check_panels": checks and panels_of(checks.plot()),
            "traces": fit.diagnostics.route in ("hmc", "gibbs")
            and not fit.diagnostics.ok
            and panels_of(plots.plot_traces(fit, None)),
            "survival": attempt(model.family.survival, lambda: _survival(fit, influences, request)),
            "lists": _lists(fit, request),
        }
    facts, table, more, footnotes = fit._sections(fit.prob)
    parameters, priors = _priors_apart(table)
    has_ratios = bool(model.family.ratios) and 0 < len(model.main.slopes) <= len(parameters.rows)
    concluded = conclusion(fit, influences, checks or why_unchecked, moves)
    page = render(
        __package__,
        "report.html",
        title=harmless(f"{model.family.title}: {model.design.outcome_name}"),
        conclusion=concluded,
        level=f"{100 * fit.prob:.4g}%",
        influences=influences,
        unranked=[own.name for own in factors if len(own.levels) > MOST_LEVELS],
        most_levels=MOST_LEVELS,
        tabled=len(names),
        **_ranking(fit, influences),
        **pictures,
        scores=scores,
        checks=checks,
        p_text=p_text,
        formula=fit.formula,
        facts=facts,
        computation="The computation: " + fit._verdict().removeprefix("Trustworthy: "),
        notes=notes,
        parameters=[parameters, *more],
        ratios=ratios(fit, fit.prob).summary() if has_ratios else None,
        effects=found,
        priors=[*priors, *footnotes],
        sensitivity=moves and moves.summary(),
        command=command,
        version=version("credo"),
        program=program(fit),
    )
    write_page(page, path)
    return concluded


def _ranking(fit: FittedRegression, influences: list[Influence]) -> dict[str, Any]:
    """Each row names its own target, if they are not all the same."""
    targets = {own.target for own in influences}
    ends = [*np.hstack([np.empty((3, 0)), *(own.difference.ends for own in influences)])]
    target = targets.pop() if (same := len(targets) == 1) else "the probability that it names"
    return {
        "target": target + ", in percentage points" * bool(fit.levels),
        "changes": [
            own.change + f", on {own.target}" * (not same) + f" ({own.rarity})" * bool(own.rarity)
            for own in influences
        ],
        "ranking": interval_list([own.variable.name for own in influences], ends),
    }


def _effect_pictures(
    fit: FittedRegression, influences: list[Influence], request: Request
) -> dict[str, Any]:
    """The first few variables that are clear or few, and every smooth."""
    design, few = fit.model.design, len(influences) <= _MOST_DRAWN / 2
    first = [own for own in influences if len(own.means) <= _MOST_ROWS and (own.clear or few)]
    drawn, smooths = {own.variable.name for own in first[:_MOST_DRAWN]}, design.smoothed_columns
    scale, unit = "original" if design.outcome_transform else "modelled", "%" * bool(fit.levels)
    factors, curves = [], []
    for own in influences:
        if (name := own.variable.name) in smooths or (
            name in drawn and not own.variable.levels and len(own.means) > 2
        ):
            by = smooths.get(name) if not fit.model.family.categorical else None
            by = by if by and len(variables_of(design)[by].levels) <= len(COLOURS) else None
            curve = means(fit, name, scale, request._replace(by=by), Curve)
            curves.append((name, *panels_of(curve.plot())))
        elif name in drawn:
            factors.append((own, interval_list(own.means.names, [*own.means.ends], False, unit)))
    undrawn = len(influences) - len(curves) - len(factors)
    return {"curves": curves, "factors": factors, "undrawn": undrawn}


def _survival(fit: FittedRegression, influences: list[Influence], request: Request) -> list[Panel]:
    """Curves for each level of the weightiest small factor, if there is one."""
    small = [own.variable.name for own in influences if 1 < len(own.variable.levels) <= 6]
    return panels_of(plot_survival(fit, request._replace(by=small[:1]), None))


def _lists(fit: FittedRegression, request: Request) -> list[tuple[str, str, IntervalList]]:
    """The studies of a meta-analysis, and the groups' effects: each a heading, caption and list."""
    lists = []
    if fit.model.se and fit.model.design.rows_used <= MOST_LEVELS:
        names, ends, _ = plots.forest_rows(fit, request.data, fit.prob)
        caption = "Each study as it was reported, above what they say together."
        lists.append(("The studies", caption, interval_list(names, ends)))
    for each in fit.model.grouped:
        for column, effect in enumerate(each.term.effects):
            _, middle, _, lower, upper, *_ = fit._columns(
                fit.prob, each.effects[:, column]
            ).values()
            order = np.argsort(-middle, kind="stable")
            caption = "How far each group lies from the average group."
            if len(order) > _MOST_ROWS:
                caption += (
                    f" These are the 10 highest and 10 lowest of {len(order):,}. "
                    "fit.group_effects() or --group-effects lists them all."
                )
                order = np.append(order[:10], order[-10:])
            names = [each.term.levels[j] for j in order]
            shown = interval_list(names, [middle[order], lower[order], upper[order]])
            lists.append((f"{each.prefix}{effect} in each {each.term.name}", caption, shown))
    return lists


def _priors_apart(table: TextTable) -> tuple[TextTable, list[TextTable]]:
    """The parameters' figures, and their priors if they have any."""
    if not table.remarks:
        return table, []
    priors = TextTable(("", "prior"), [(row[0], row[-1]) for row in table.rows], labels=2)
    return TextTable(table.header[:-1], [row[:-1] for row in table.rows]), [priors]


def program(fit: FittedRegression) -> list[str]:
    """The lines of Python that fit the same model."""
    model, plan = fit.model, fit.plan
    ordered = fit.levels and not model.trials
    fixed = plan.default_priors == "fixed" and plan.method != "mle" and plan.conjugate is None
    options = {
        "family": fit.family,
        "method": plan.method if plan.method != "posterior" else None,
        "priors": plan.priors or plan.conjugate,
        "default_priors": "fixed" if fixed else None,
        **model.roles._asdict(),
        "blanks": "keep" if model.design.blanks == "keep" else None,
        "levels": [*fit.levels] if ordered else None,
        "prob": fit.prob if fit.prob != 0.95 else None,
        "draws": plan.effort.draws or None,
        "effort": plan.effort.multiple if plan.effort.multiple != 1 else None,
        "route": plan.route if plan.route != "auto" else None,
        "rng": 0,
    }
    lines = [f"    {name}={_code(value)}," for name, value in options.items() if value is not None]
    call = ["fit = credo.regress(", f"    {fit.formula!r},", "    data,", *lines, ")"]
    return ["import credo", "", *call, "fit.report('report.html')"]


def _code(value: object) -> str:
    """A value as Python, with all its digits."""
    if isinstance(value, Distribution):
        arguments = (f"{name}={_code(own)}" for name, own in value._arguments().items())
        return f"credo.{type(value).__name__}({', '.join(arguments)})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {_code(own)}' for key, own in value.items())}}}"
    if isinstance(value := value.tolist() if hasattr(value, "tolist") else value, list | tuple):
        return f"[{', '.join(map(_code, value))}]"
    return (
        f"float('{value}')"
        if isinstance(value, float) and abs(value) == float("inf")
        else repr(value)
    )
