"""A fit in words and a table."""

import math
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.display.summary import Block, Summary, Table, cell, chance, number
from credo.distributions.continuous.normal import Normal
from credo.errors import ParameterError
from credo.inference.priors import brief
from credo.inference.results import METHODS, quantiles
from credo.numerics.arrays import tails
from credo.numerics.threads import ranges

if TYPE_CHECKING:
    from credo.regression.fit import Regression

_MOST_ROWS, _ROWS_OF_A_LONG_TERM = 100, 8


def quantile_multiple(level: float, freedom: float) -> float:
    """How many standard errors from an estimate the bound at ``level`` lies."""
    if math.isinf(freedom):
        return NormalDist().inv_cdf(level)
    from credo.distributions.continuous.student_t import StudentT

    return float(StudentT(freedom, 0.0, 1.0).quantile(level))


def parameter_columns(fit: "Regression", prob: float, which: Any = None) -> dict[str, Any]:
    """The figures of the parameters at the positions ``which``, or of them all."""
    positions = fit.shown if which is None else np.array(which, dtype=np.intp)
    names, levels = [fit.model.names[j] for j in positions], tails(prob)
    values, sds = (np.array([source[name] for name in names]) for source in (fit.coef, fit.sd))
    sd_positions = [j for c in fit.model.covariances for j in range(c.start, c.start + c.width)]
    positive = np.isin(
        positions, [*sd_positions, *fit.model.shared[: len(fit.model.likelihood.positives)]]
    )
    with np.errstate(all="ignore"):
        if fit.answer.estimate is None:
            found = np.empty((3, len(names)))
            for block in (slice(*piece) for piece in ranges(len(names), 256)):
                draws = fit.printed[positions[block]].reshape(len(names[block]), -1)
                found[:, block] = *quantiles(draws, np.array(levels)), (draws > 0).mean(axis=1)
            bounds, above = (
                np.where(sds > 0, found[:2], values),
                np.where(positive, np.nan, found[2]),
            )
            figures = {"mean": values, "sd": sds, "lower": bounds[0], "upper": bounds[1]}
            return {"parameter": names, **figures, "p_positive": above}
        reach = np.array([[-1.0], [1.0]]) * quantile_multiple(levels[1], fit.answer.freedom) * sds
        lower, upper = np.where(
            positive & (sds > 0), values * np.exp(reach / values), values + reach
        )
        correlation = (positions >= fit.model.size) & ~positive & (sds > 0)
        turned = np.tanh(np.arctanh(values) + reach / (1 - values**2))
        lower, upper = np.where(correlation, turned, [lower, upper])
    return {"parameter": names, "estimate": values, "se": sds, "lower": lower, "upper": upper}


def effect_columns(fit: "Regression", prob: float) -> dict[str, Any]:
    """The figures of every group effect."""
    covariances = fit.model.covariances
    if not covariances:
        raise ParameterError('This model has no group effects. Add a term such as "(1 | group)".')
    labels = [
        (each.term.name, level, each.prefix + effect, count)
        for each in covariances
        for level, count in zip(each.term.levels, each.term.counts.tolist(), strict=True)
        for effect in each.term.effects
    ]
    figures = parameter_columns(fit, prob, np.concatenate([c.effects.ravel() for c in covariances]))
    del figures["parameter"]
    columns = map(list, zip(*labels, strict=True))
    return dict(zip(("grouping", "group", "effect", "rows"), columns, strict=True)) | figures


def summarise(fit: "Regression", prob: float) -> Summary:
    model = fit.model
    table = _parameter_table(fit, prob)
    blocks: list[Block] = [Table((), facts(fit), labels=2), table]
    if any(row[-1].endswith(" *") for row in table.rows):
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
        **({} if fit.answer.inherited is None else {"update_error": fit.answer.inherited}),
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
    if groups := {term.name: len(term.levels) for term in design.groups}:
        listed.append(
            ("Groups", ", ".join(f"{count:,} of {name}" for name, count in groups.items()))
        )
    if fit.plan.conjugate is not None:
        listed.append(("Prior", repr(fit.plan.conjugate)))
        listed.append(("Evidence", f"{number(fit.answer.log_evidence, 0.1)} (log)"))
    return [*listed, ("Method", METHODS[fit.method])]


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
                texts[position] = brief(prior) + " *" * term.default
    for covariance in fit.model.covariances:
        texts |= dict.fromkeys(covariance.effects.ravel().tolist(), "")
        rates = 1 / priors.typical_sds(covariance.term)
        defaults = [f"Exponential(rate={number(rate)})" for rate in rates]
        for j, default in enumerate(
            defaults + ["LKJ(1)"] * len(covariance.pairs), covariance.start
        ):
            if j not in priors.fixed and priors.defaults:
                star = " *" * (not priors.as_printed(covariance))
                texts[j] = brief(priors.on_scales[j]) if j in priors.on_scales else default + star
    return [texts.get(j, "Flat()" * priors.defaults) for j in positions]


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
    return [*np.flatnonzero(listed).tolist(), *range(model.size, len(model.names))], left_out


def _parameter_table(fit: "Regression", prob: float) -> Table:
    positions, left_out = _listed(fit)
    names, values, sds, lowers, uppers, *above = parameter_columns(fit, prob, positions).values()
    header = ["", *(("mean", "sd") if above else ("estimate", "se"))]
    header += [f"{100 * level:.4g}%" for level in tails(prob)] + ["P(>0)"] * len(above)
    priors = prior_texts(fit, positions)
    header += ["prior"] * any(priors)
    rows = []
    for i, position in enumerate(positions):
        row = [names[i], *(cell(column[i], sds[i]) for column in (values, sds, lowers, uppers))]
        row += [chance(column[i]) if sds[i] else "" for column in above]
        rows.append(row + [priors[i]] * any(priors))
        if position in left_out:
            rows.append([f"... {left_out[position]:,} more", *[""] * (len(header) - 1)])
    return Table(header, rows, remarks=any(priors))
