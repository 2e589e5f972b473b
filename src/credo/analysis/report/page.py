"""One page on a fit, for a colleague to read."""

import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, TypeVar

from credo.analysis.averages import Request
from credo.analysis.checks.check import check, p_text
from credo.analysis.checks.sensitivity import sensitivity
from credo.analysis.comparison.loo import loo
from credo.analysis.effects import effects
from credo.analysis.ratios import ratios
from credo.analysis.report import plots
from credo.analysis.scenarios import chosen_variables
from credo.display.pages import render, write_page
from credo.display.plots import to_svg
from credo.display.summary import Block, Table, harmless
from credo.distributions.core.base import Distribution
from credo.errors import FitError, LimitError, ParameterError
from credo.files import PathLike
from credo.numerics.arrays import Seed, generator
from credo.regression.fit import FittedRegression

Part = TypeVar("Part")

_MOST_VARIABLES, _MOST_LEVELS, _MOST_SENTENCES = 12, 30, 24
_MOST_REFITTED = 200_000  # Rows, past which the page leaves out what takes further fits.


def report(
    fit: FittedRegression, path: PathLike, data: Any, command: str | None, rng: Seed
) -> None:
    model, rows, random, notes = fit.model, fit.rows(data), generator(rng), [*fit.notes]
    posterior, modest = fit.answer.estimate is None, model.design.rows_used <= _MOST_REFITTED

    def attempt(wanted: object, work: Callable[[], Part]) -> Part | None:
        """A part that this fit cannot give leaves a note in its place."""
        try:
            return work() if wanted else None
        except (FitError, LimitError, ParameterError) as error:
            notes.append(str(error))
            return None

    request = Request(data=rows, prob=fit.prob)
    checks = attempt(True, lambda: check(fit, rows, random))
    variables = chosen_variables(model.design, None)
    names = [each.name for each in variables if len(each.levels) <= _MOST_LEVELS][:_MOST_VARIABLES]
    if len(names) < len(variables):
        notes.append(f"The page has the effects of {len(names)} of {len(variables)} variables.")
    found = attempt(names, lambda: effects(fit, names, None, None, "difference", request))
    scores = attempt(checks and posterior and modest, lambda: loo(fit, rows, None, None, random))
    swayed = checks and fit.method != "mle" and modest
    moves = attempt(swayed, lambda: sensitivity(fit, rows, 2.0, random))
    if not modest and fit.method != "mle":
        notes.append("With so many rows, the page leaves out cross-validation and sensitivity.")

    verdicts = [("Computation", fit.diagnostics.ok, fit._verdict())]
    verdicts += [("Fit to the data", checks.ok, checks.verdict)] if checks else []
    verdicts += [("Priors", not moves.sensitive, moves.verdict)] if moves else []
    drawings: dict[str, tuple[object, Callable[[], Any]]] = {
        "effects": (found, lambda: plots.plot_effects(fit, names, request)),
        "coefficients": (
            len(model.main.slopes) > 1,
            lambda: plots.plot_coefficients(fit, None, fit.prob, None),
        ),
        "groups": (model.covariances, lambda: plots.plot_groups(fit, None, fit.prob)),
        "forest": (model.se, lambda: plots.plot_forest(fit, rows, fit.prob, None)),
        "traces": (fit.diagnostics.route == "hmc", lambda: plots.plot_traces(fit, None)),
        "checks": (checks, lambda: checks and checks.plot()),
    }
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser's fonts draw the text.
        pictures = {name: to_svg(draw()) if on else "" for name, (on, draw) in drawings.items()}
    facts, parameters, priors = _tables(fit)
    has_ratios = bool(model.family.ratios) and 0 < len(model.main.slopes) <= len(parameters.rows)
    page = render(
        __package__,
        "report.html",
        title=harmless(f"{model.family.title}: {model.design.outcome_name}"),
        formula=fit.formula,
        verdicts=verdicts,
        notes=notes,
        facts=facts,
        effects=found,
        most_sentences=_MOST_SENTENCES,
        level=f"{100 * fit.prob:.4g}%",
        parameters=parameters,
        ratios=ratios(fit, fit.prob).summary() if has_ratios else None,
        checks=checks,
        p_text=p_text,
        loo=scores and scores.summary(),
        priors=priors,
        sensitivity=moves and moves.summary(),
        pictures=pictures,
        command=command,
        version=version("credo"),
        program=program(fit),
    )
    write_page(page, path)


def _tables(fit: FittedRegression) -> tuple[Table, Table, list[Block]]:
    """The summary's facts and parameters, with the priors moved to a table of their own."""
    blocks = fit.summary().blocks
    facts, parameters = [block for block in blocks if isinstance(block, Table)][:2]
    if not parameters.remarks:
        return facts, parameters, []
    priors = Table(("", "prior"), [(row[0], row[-1]) for row in parameters.rows], labels=2)
    stars = [block for block in blocks if isinstance(block, str) and block.startswith("*")]
    figures = Table(parameters.header[:-1], [row[:-1] for row in parameters.rows])
    return facts, figures, [priors, *stars]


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


def _code(value: Any) -> str:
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
