"""A fit in words and a table."""

import math
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.display.summary import Block, Summary, Table, number
from credo.distributions.normal import Normal
from credo.numerics.arrays import Floats, tails

if TYPE_CHECKING:
    from credo.regression.fit import Regression

_MOST_ROWS, _ROWS_OF_A_LONG_TERM = 100, 8
_METHODS = {"posterior": "posterior", "mle": "maximum likelihood", "map": "posterior mode"}


def quantile_multiple(level: float, freedom: float) -> float:
    """How many standard errors from an estimate the bound at ``level`` lies."""
    if math.isinf(freedom):
        return NormalDist().inv_cdf(level)
    from credo.distributions.student_t import StudentT

    return float(StudentT(freedom, 0.0, 1.0).quantile(level))


def parameter_columns(fit: "Regression", prob: float, which: Any = None) -> dict[str, Any]:
    """The figures of the parameters at the positions ``which``, or of them all."""
    positions = fit.shown if which is None else np.array(which, dtype=np.intp)
    names, levels = [fit.model.names[j] for j in positions], tails(prob)
    values, sds = (np.array([source[name] for name in names]) for source in (fit.coef, fit.sd))
    positive = np.isin(names, fit.model.likelihood.positives)
    with np.errstate(all="ignore"):
        if fit.answer.estimate is None:
            draws = fit.printed[positions].reshape(len(names), -1)
            bounds = np.where(sds > 0, np.quantile(draws, levels, axis=1), values)
            above = np.where(positive, np.nan, (draws > 0).mean(axis=1))
            figures = {"mean": values, "sd": sds, "lower": bounds[0], "upper": bounds[1]}
            return {"parameter": names, **figures, "p_positive": above}
        reach = np.array([[-1.0], [1.0]]) * quantile_multiple(levels[1], fit.answer.freedom) * sds
        lower, upper = np.where(
            positive & (sds > 0), values * np.exp(reach / values), values + reach
        )
    return {"parameter": names, "estimate": values, "se": sds, "lower": lower, "upper": upper}


def summarise(fit: "Regression", prob: float) -> Summary:
    model = fit.model
    blocks: list[Block] = [Table((), facts(fit), labels=2), _parameter_table(fit, prob)]
    if any(term.default for term in fit.priors.terms):
        blocks.append(
            "* Default prior: scaled to the data, and on the model with its predictors centred."
        )
    blocks += [f"Note: {note}" for note in fit.notes]
    return Summary(f"{model.likelihood.title}: {fit.formula}", [*blocks, verdict(fit)])


def record(fit: "Regression") -> dict[str, Any]:
    design, checks = fit.model.design, fit.diagnostics
    names, _, _, *columns = (table := parameter_columns(fit, fit.prob)).values()
    figures = {key: values.tolist() for key, values in zip([*table][3:], columns, strict=True)}
    figures["priors"] = prior_texts(fit, fit.shown.tolist())
    return {
        "formula": fit.formula,
        "family": fit.family,
        "method": fit.method,
        "levels": fit.levels,
        **({"event": fit.levels[1]} if "event" in fit.model.likelihood.options else {}),
        "rows_used": design.rows_used,
        "rows_dropped": design.rows_missing + design.rows_weightless,
        "coef": fit.coef,
        "sd": fit.sd,
        "prob": fit.prob,
        **{key: dict(zip(names, values, strict=True)) for key, values in figures.items()},
        **({} if fit.answer.estimate is None else {"loglik": fit.loglik}),
        "diagnostics": {"ok": checks.ok, **vars(checks), "verdict": verdict(fit)},
        "notes": fit.notes,
    }


def verdict(fit: "Regression") -> str:
    """One line on how far to trust the fit."""
    if fit.answer.estimate is None:
        return fit.diagnostics.verdict
    exact = math.isfinite(fit.answer.freedom) or fit.diagnostics.route == "exact"
    basis = "" if exact else " The intervals are an unchecked approximation."
    return f"Converged, with log likelihood {number(fit.loglik, 0.1)}.{basis}"


def facts(fit: "Regression") -> list[tuple[str, str]]:
    """What was modelled, and on which rows."""
    model, design = fit.model, fit.model.design
    outcome = design.outcome_name
    family = fit.family + (f" (chosen because {outcome} {fit.reason})" if fit.reason else "")
    modelled = model.likelihood.describe(outcome)
    if model.trials:
        modelled = f"P(event), with {outcome} events in {model.trials} trials"
    if model.se:
        modelled += f", with known standard errors {model.se}"
    rows = f"{design.rows_used:,} used"
    if model.weights:
        rows += f" (weighted by {model.weights})"
    rows += f", {design.rows_missing + design.rows_weightless:,} dropped"
    lacking = sorted(design.missing_by_column.items(), key=lambda item: -item[1])
    causes = [f"{count:,} lack {name}" for name, count in lacking[:3]] + ["..."] * (
        len(lacking) > 3
    )
    causes += [f"{design.rows_weightless:,} have no weight"] * bool(design.rows_weightless)
    listed = [("Family", family), ("Models", modelled)]
    listed.append(("Rows", rows + (f" ({', '.join(causes)})" if causes else "")))
    if references := [
        f"{v.name} = {v.levels[0]}"
        for v in design.variables.values()
        if v.kind == "factor" and not any(f"[{v.levels[0]}]" in name for name in design.names)
    ]:
        listed.append(("Baseline", ", ".join(references[:6]) + ", ..." * (len(references) > 6)))
    return [*listed, ("Method", _METHODS[fit.method])]


def prior_texts(fit: "Regression", positions: list[int]) -> list[str]:
    """Each parameter's prior, with a star on a default."""
    priors, wanted = fit.priors, set(positions)
    texts = {j: f"fixed at {value:g}" for j, value in priors.fixed.items()}
    for term in priors.terms:
        for index, position in enumerate(term.positions.tolist()):
            if position in wanted:
                prior = term.distribution
                if prior.batch_shape:
                    prior = Normal(float(prior.mean[index]), float(prior.sd[index]))
                texts[position] = _brief(prior) + " *" * term.default
    return [texts.get(j, "" if fit.method == "mle" else "Flat()") for j in positions]


def _brief(prior: Any) -> str:
    """A prior with its numbers to three figures, and a rate or scale named."""
    values = {name: getattr(prior, name) for name in prior.parameters}
    if not values or not all(isinstance(value, float) for value in values.values()):
        return repr(prior)
    named = {"rate"} | ({"scale"} if "shape" in values else set())
    parts = (
        f"{name}=" * (name in named) + number(v).replace(",", "") for name, v in values.items()
    )
    return f"{type(prior).__name__}({', '.join(parts)})"


def _listed(fit: "Regression") -> tuple[list[int], dict[int, int]]:
    """The positions to print, and how many are left out after some of them."""
    model, left_out = fit.model, {}
    listed = np.ones(model.coefficients.size + len(model.shared), dtype=bool)
    if len(listed) > _MOST_ROWS:
        for term in model.design.terms:
            if len(term.positions) > 2 * _ROWS_OF_A_LONG_TERM:
                for rest in model.coefficients[:, term.positions[_ROWS_OF_A_LONG_TERM:]]:
                    listed[rest], left_out[int(rest[0]) - 1] = False, len(rest)
    listed[[*model.hidden]] = False
    return np.flatnonzero(listed).tolist(), left_out


def _parameter_table(fit: "Regression", prob: float) -> Table:
    positions, left_out = _listed(fit)
    names, values, sds, lowers, uppers, *above = parameter_columns(fit, prob, positions).values()
    header = ["", *(("mean", "sd") if above else ("estimate", "se"))]
    header += [f"{100 * level:.4g}%" for level in tails(prob)] + ["P(>0)"] * len(above)
    priors = prior_texts(fit, positions)
    header += ["prior"] * any(priors)
    rows = []
    for i, position in enumerate(positions):
        row = [names[i], *(_cell(column[i], sds[i]) for column in (values, sds, lowers, uppers))]
        row += [chance(column[i]) if sds[i] else "" for column in above]
        rows.append(row + [priors[i]] * any(priors))
        if position in left_out:
            rows.append([f"... {left_out[position]:,} more", *[""] * (len(header) - 1)])
    return Table(header, rows, remarks=any(priors))


def _cell(value: float, sd: float) -> str:
    return "" if math.isnan(value) else number(value, sd, digits=6)


def chance(probability: Floats | float) -> str:
    """A probability from draws, which never claims to be exactly 0 or 1."""
    if not 0.001 <= probability <= 0.999:
        return "" if np.isnan(probability) else "<0.001" if probability < 0.5 else ">0.999"
    return f"{probability:.3f}"
