"""What a summary says of the model, its rows and its priors."""

from typing import NamedTuple

import numpy as np

from credo.display.summary import Block, TextTable, number
from credo.distributions.continuous.normal import Normal
from credo.formula.design import Design
from credo.inference.answer import Answer
from credo.inference.priors import brief
from credo.inference.results import METHODS
from credo.numerics.arrays import Floats
from credo.regression.model import Model
from credo.regression.priors import Priors
from credo.regression.solve import Plan

_MOST_ROWS, _ROWS_OF_A_LONG_TERM = 100, 8
_LARGEST = 20
STAR = " *"
FOOTNOTE = "* Default prior: scaled to the data, and on the model with its predictors centred."


class Sections(NamedTuple):
    """``remarks`` are on the ``parameters``, and ``footnotes`` on their priors."""

    facts: TextTable
    parameters: TextTable
    remarks: list[Block]
    footnotes: list[str]


def facts(model: Model, plan: Plan, answer: Answer, reason: str) -> list[tuple[str, str]]:
    """What was modelled, and on which rows."""
    design = model.design
    outcome = design.outcome_name
    family = model.family.name + (f" (chosen because {outcome} {reason})" if reason else "")
    modelled = model.family.describe(outcome)
    if model.trials:
        modelled = f"P(event), with {outcome} events in {model.trials} trials"
    if "truncated" in model.family.modifiers:
        modelled += " before truncation"
    if model.family.zeros:
        cut = model.family.zeros == "hurdle"
        whole = "before its zeros are replaced" if cut else "apart from its extra zeros"
        modelled += " above 0" if not model.family.support.discrete else f" {whole}"
        family += ", with a hurdle at 0" if cut else ", zero-inflated"
    for predictor in model.predictors[1:]:
        assert predictor.parameter is not None
        modelled += f", and the {predictor.parameter.link.name} of {predictor.parameter.name}"
    if model.se:
        modelled += f", with known standard errors {model.se}"
    rows = f"{design.rows_used:,} used"
    rows += f", {design.rows_missing + design.rows_weightless:,} dropped"
    lacking = sorted(design.missing_by_column.items(), key=lambda item: -item[1])
    causes = [f"{count:,} lack {name}" for name, count in lacking[:3]] + ["..."] * (
        len(lacking) > 3
    )
    causes += [f"{design.rows_weightless:,} have no weight"] * bool(design.rows_weightless)
    listed = [("Family", family), ("Models", modelled)]
    listed.append(("Rows", rows + (f" ({', '.join(causes)})" if causes else "")))
    if any(design.counts.censored):
        listed.append(_censoring(design))
    if filled := design.counts.filled_by_column:
        kept = (f"{count:,} of {name}" for name, count in filled.items())
        listed.append(("Blanks kept", _first_few(list(kept), 6)))
    if model.roles.weights:
        listed.append(("Weights", _weights(model, answer)))
    if references := [f"{name} = {level}" for name, level in design.references.items()]:
        listed.append(("Baseline", _first_few(references, 6)))
    if groups := {each.term.name: len(each.term.levels) for each in model.grouped}:
        listed.append(
            ("Groups", ", ".join(f"{count:,} of {name}" for name, count in groups.items()))
        )
    if model.serial and (line := model.serial.term.timeline):
        dated = any(
            own.dated and f"ar1({name}" in model.serial.term.name
            for name, own in design.variables.items()
        )
        unit = " month" if line.monthly else " day" * dated
        step = f"{line.step:.4g}{unit}{'s' * bool(unit and line.step != 1)}"
        listed.append(("Series", f"{line.series[-1] + 1:,}, with rho for a step of {step}"))
    for penalty, freedom in zip(
        model.penalties, () if answer.freedoms is None else answer.freedoms, strict=False
    ):
        if not penalty.is_smooth:
            count, worth = len(penalty.effects), f", worth {freedom:.1f} free ones"
            worth = "" if penalty.is_mixed or penalty.is_horseshoe else worth
            listed.append(
                (
                    "Shrunk",
                    f"{count:,} slopes of {penalty.prefix}coef{worth}".replace(" of coef", ""),
                )
            )
    if plan.conjugate is not None:
        listed.append(("Prior", repr(plan.conjugate)))
        listed.append(("Evidence", f"{number(answer.log_evidence, 0.1)} (log)"))
    return [*listed, ("Method", METHODS[plan.method])]


def _first_few(texts: list[str], most: int) -> str:
    return ", ".join(texts[:most]) + f", and {len(texts) - most:,} more" * (len(texts) > most)


def _censoring(design: Design) -> tuple[str, str]:
    exact, *others = design.counts.censored
    if design.outcome_form.survival:
        return "Events", f"{exact:,} ({design.outcome_form.event}); {others[0]:,} rows censored"
    kinds = zip(others, ("above a bound", "below a bound", "between two"), strict=True)
    return "Censored", ", ".join([*(f"{n:,} {kind}" for n, kind in kinds if n), f"{exact:,} exact"])


def _weights(model: Model, answer: Answer) -> str:
    """What the weights are, and their total."""
    roles, design = model.roles, model.design
    if roles.precisions:
        return f"{roles.weights}, as precisions. The noise that is shown is that of a weight of 1"
    total = design.total_weight / design.weight_scale
    counted = f"{total:,.0f}" if total >= 1000 or not total % 1 else number(total)
    if not model.is_survey:
        what = "trials" if model.trials else "rows"
        return f"{roles.weights}, as frequencies: {counted} {what} in all"
    parts = [f"{roles.weights}, as sampling weights that total {counted}"]
    parts += [
        f"{role} by {name}"
        for role, name in (("strata", roles.strata), ("clusters", roles.clusters))
        if name
    ]
    return "; ".join([*parts, f"{answer.freedom:,.0f} degrees of freedom"])


def prior_texts(priors: Priors, positions: list[int]) -> list[str]:
    """Each parameter's prior, with a star on a default."""
    wanted = set(positions)
    texts = {j: f"fixed at {value:g}" for j, value in priors.fixed.items()}
    for term in priors.terms:
        for index, position in enumerate(term.positions.tolist()):
            if position in wanted:
                prior = term.distribution
                if prior.batch_shape:
                    prior = Normal(float(prior.mean[index]), float(prior.sd[index]))
                texts[position] = brief(prior) + STAR * term.default
    for each in priors.model.penalties:
        given = getattr(each.source, "prior", None)
        texts |= dict.fromkeys(each.effects.tolist(), repr(given) if given else "learned" + STAR)
        if each.start not in priors.fixed and priors.defaults:
            given = priors.on_scales.get(each.start)
            texts[each.start] = brief(given) if given else brief(priors.sd_defaults(each)[0]) + STAR
    for covariance in priors.model.covariances:
        texts |= dict.fromkeys(covariance.effects.ravel().tolist(), "")
        defaults = [*map(brief, priors.sd_defaults(covariance))]
        for j, default in enumerate(
            defaults
            + ["LKJ(1)"] * len(covariance.pairs)
            + ["uniform"] * (covariance is priors.model.serial),
            covariance.start,
        ):
            if j not in priors.fixed and priors.defaults:
                star = STAR * (not priors.as_printed(covariance))
                texts[j] = brief(priors.on_scales[j]) if j in priors.on_scales else default + star
    for j in positions:
        if priors.model.names[j] in priors.widths:
            texts[j] = f"widened {texts[j]}"
    return [texts.get(j, "Flat()" * priors.defaults) for j in positions]


def smooth_figures(model: Model, answer: Answer) -> dict[str, dict[str, float]]:
    """Each smooth's effective degrees of freedom, and the size of its basis."""
    freedoms = () if answer.freedoms is None else answer.freedoms.tolist()
    return {
        each.prefix + each.label: {"edf": freedom, "k": each.smooth.basis.size}
        for each, freedom in zip(model.smooths, freedoms, strict=False)
    }


def listed_positions(model: Model, values: Floats) -> tuple[list[int], dict[int, int]]:
    """The positions to print, and how many are left out after some of them.

    Of very many slopes, those are printed whose ``values`` are largest for their columns' spread.
    """
    left_out = {}
    listed = np.ones(model.population_size, dtype=bool)
    if not model.shrunk and model.fixed_effect_count + len(model.shared) > _MOST_ROWS:
        for predictor, term in ((p, term) for p in model.predictors for term in p.design.terms):
            if len(term.positions) > 2 * _ROWS_OF_A_LONG_TERM:
                for rest in predictor.coefficients[:, term.positions[_ROWS_OF_A_LONG_TERM:]]:
                    listed[rest], left_out[int(rest[0]) - 1] = False, len(rest)
    listed[[*model.hidden]] = False
    listed[model.cuts] = model.family.ordered  # A baseline's coefficients mean nothing alone.
    for predictor in model.predictors:
        listed[predictor.coefficients[:, predictor.design.smoothed]] = False
    slopes = np.concatenate([each.slopes for each in model.predictors])
    if listed[slopes].sum() > (_LARGEST + 10 if model.shrunk else _MOST_ROWS):
        sizes = np.zeros(len(listed))
        for each in model.predictors:
            spread = each.design.sd / each.unit
            sizes[each.coefficients] = np.nan_to_num(abs(values[each.coefficients]) * spread)
        if model.shrunk:  # Those with priors of their own are what the user asks about.
            sizes[~model.is_random[: len(sizes)]] = np.inf
        listed[slopes] = False
        largest = slopes[np.argsort(-sizes[slopes], kind="stable")[:_LARGEST]].tolist()
        others = [*np.flatnonzero(listed).tolist(), *range(model.size, len(model.names))]
        return [*others, *largest], {largest[-1]: len(slopes) - _LARGEST}
    return [*np.flatnonzero(listed).tolist(), *range(model.size, len(model.names))], left_out
