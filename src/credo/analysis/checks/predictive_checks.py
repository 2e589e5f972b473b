"""Each predictive check's p-value, and what it means in a sentence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from credo.analysis.checks.outliers import MOST_OUTLIERS, Outlier
from credo.analysis.checks.probes import Neighbours, Probes
from credo.analysis.checks.replicated_statistics import Replications
from credo.display.summary import number
from credo.errors import quoted
from credo.families.base import RegressionFamily
from credo.families.links import LOG
from credo.formula.parse.syntax import name_node
from credo.numerics.arrays import Floats
from credo.regression.prediction.linear import LinearPredictors

LEAST_P = 0.01
"""The p-value below which a check fires."""


class Finding(NamedTuple):
    """``values`` may hold a statistic's real and simulated values (2, S), named by ``label``.

    If it ``names_family``, its advice is to fit another family.
    """

    name: str
    p: float
    sentence: str
    label: str = ""
    values: Floats | None = None
    names_family: bool = False

    @property
    def ok(self) -> bool:
        return self.p >= LEAST_P


def _above(pair: Floats) -> float:
    """How often a simulated statistic reaches the real one."""
    return float((np.count_nonzero(~(pair[1] < pair[0])) + 1) / (pair.shape[-1] + 1))


def _either_side(pair: Floats) -> float:
    return min(2 * _above(pair), 2 * _above(-pair), 1.0)


def _said(
    name: str,
    p: float,
    quiet: str,
    loud: str,
    label: str = "",
    values: Floats | None = None,
    names_family: object = False,
) -> Finding:
    return Finding(name, p, quiet if p >= LEAST_P else loud, label, values, bool(names_family))


def posterior_findings(replications: Replications, found: dict[str, Floats]) -> Iterator[Finding]:
    """The checks that suit the family."""
    family = replications.model.family
    counts = family.support.discrete and not family.levels
    yield _calibration(found)
    if "curvature" in found:
        p, worst = _worst(found["curvature"], replications.bends)
        yield _said(
            "curvature",
            p,
            "No numeric predictor leaves a pattern in the residuals.",
            f"The residuals bend along {quoted([worst])}, so its effect has the wrong shape. Try a "
            f"smooth, as in s({name_node(worst).text}), or a power or a logarithm of it.",
        )
    if replications.continuous:
        yield from _noise(found, replications)
    elif counts or replications.cases.trials.max() > 1:
        yield _dispersion(found["dispersion"], family)
    if counts or (
        replications.continuous and replications.heaped and "censored" not in family.modifiers
    ):
        yield _zeros(found["zeros"], family)
    if "serial" in found:
        yield _serial(found["serial"], replications.neighbours)
    if "hazards" in found:
        p, worst = _worst(found["hazards"], replications.trends)
        yield _said(
            "proportional hazards",
            p,
            "Each predictor multiplies the hazard alike at all times, as the model assumes.",
            f"The effect of {quoted([worst])} on the hazard changes over time, so its ratio is "
            f'an average. Try family="weibull" with "; shape ~ {worst}", or a row for each period '
            "with an interaction.",
            names_family=True,
        )
    if "proportional" in found:
        p, worst = _worst(found["proportional"], replications.trends)
        yield _said(
            "proportional odds",
            p,
            "Each predictor shifts all the cut points alike, as the model assumes.",
            f"{quoted([worst])} acts differently at different cut points, which this model cannot "
            f"show. Try {_other_family(family, 'proportional odds')}.",
            names_family=True,
        )


def _other_family(family: RegressionFamily, check: str) -> str:
    """The keyword of the family to try when a check fails, if there is one."""
    return f'family="{family.alternatives[check]}"' if check in family.alternatives else ""


def _worst(pairs: Floats, probes: Probes) -> tuple[float, str]:
    """Judge the predictor with the largest statistic, which allows for there being several."""
    return _above(pairs.max(axis=1)), probes.owners[pairs[0].mean(axis=1).argmax()]


def bin_means(values: Floats) -> Floats:
    """The mean over the last axis, leaving out the draws in which a bin is empty."""
    return np.asarray(np.nansum(values, axis=-1) / np.count_nonzero(~np.isnan(values), axis=-1))


def _calibration(found: dict[str, Floats]) -> Finding:
    predicted, seen = bin_means(found["predicted"][0]), bin_means(found["seen"][0])
    chance = np.sqrt(bin_means((found["seen"][1] - found["predicted"][1]) ** 2))
    at = np.nan_to_num(abs(seen - predicted) / chance, posinf=0).argmax()
    gap = float(abs(seen - predicted).flat[at])
    return _said(
        "calibration",
        _above(found["calibration"]),
        "Outcomes match the predictions, from the lowest to the highest.",
        f"Predictions are off in places: where the model predicts about "
        f"{number(predicted.flat[at], gap)}, the outcomes average {number(seen.flat[at], gap)}. "
        "Try a smooth term such as s(x), or an interaction.",
    )


def _serial(pairs: Floats, neighbours: Sequence[Neighbours]) -> Finding:
    scores = abs(pairs) * np.sqrt([[own.pairs] for own in neighbours])
    name = neighbours[worst := int(scores[0].mean(axis=1).argmax())].name
    term = name_node(name).text
    return _said(
        "serial correlation",
        _above(scores.max(axis=1)),
        f"Residuals are not correlated along {quoted(own.name for own in neighbours)}.",
        f"Residuals that are next to each other in {quoted([name])} have a correlation of "
        f"{pairs[0, worst].mean():.2f}, so the intervals are wrong. Model the trend or the season "
        f"with s({term}), or the correlation with ar1({term}), or ar1({term} | g) for several "
        "series.",
        f"Correlation along {name}",
        pairs[:, worst],
    )


def _for_a_long_tail(replications: Replications) -> list[str]:
    """The models that suit a long upper tail, of those that could be fitted to this outcome."""
    model = replications.model
    if not model.family.additive or model.design.outcome_transform or model.se:
        return []
    if replications.y.min() > 0:
        return ['family="gamma" or "lognormal"']
    return ['family="gamma" with zeros="hurdle"'] * bool(replications.y.min() == 0)


def _noise(found: dict[str, Floats], replications: Replications) -> Iterator[Finding]:
    model, skewed = replications.model, _for_a_long_tail(replications)
    sizes = bin_means(found["sizes"][0])
    widest = "higher" if np.nanargmax(sizes) > np.nanargmin(sizes) else "lower"
    ways = skewed * (widest == "higher")
    for name, *_ in () if model.se else model.family.parameters[:1]:
        ways.append(f'a formula for {name}, as in "; {name} ~ x"')
    yield _said(
        "equal spread",
        _above(found["spread"]),
        "The residuals are about as wide at every prediction.",
        f"The residuals are {number(np.nanmax(sizes) / np.nanmin(sizes), digits=2)} times as wide "
        f"at {widest} predictions, so intervals are too narrow there. "
        f"Try {', or '.join(ways) or 'a group term for the rows'}.",
        names_family=skewed and widest == "higher",
    )
    side = "high" if found["skew"][0].mean() > found["skew"][1].mean() else "low"
    ways = skewed * (side == "high")
    if model.family.link is LOG and side == "high":
        ways = ['a family with a longer tail, such as "lognormal" or "loglogistic"']
    if side == "low" and (transform := model.design.outcome_transform) and transform.logarithmic:
        ways = [f'family="gamma" on {transform.column} itself']
    yield _said(
        "symmetry",
        _either_side(found["skew"]),
        "The residuals are as symmetric as the model expects.",
        f"The residuals have a long tail on the {side} side. "
        f"Try {', or '.join(ways) or 'another family, or look for a missing predictor'}.",
        "Skew of the residuals",
        found["skew"],
        names_family=ways,
    )


def _dispersion(pair: Floats, family: RegressionFamily) -> Finding:
    ratio = float(np.median(pair[0]) / np.median(pair[1]))
    other = _other_family(family, "overdispersion")
    cure = other or "a group term, or more predictors"
    result = f"intervals are too narrow. Try {cure}." if ratio > 1 else "intervals are too wide."
    return _said(
        "overdispersion",
        _either_side(pair),
        "The counts vary about as much as the model expects.",
        f"The counts have {number(ratio, digits=2)} times the variance that the model expects, so "
        + result,
        "Variance over that expected",
        pair,
        names_family=other and ratio > 1,
    )


def _zeros(pair: Floats, family: RegressionFamily) -> Finding:
    real, expected = (f"{100 * own.mean():.3g}%" for own in pair)
    facts = f"{real} of the rows are 0, where the model expects {expected}"
    other, way = "", 'zeros="hurdle"'
    if family.zeros:
        way = 'a formula for zero, as in "; zero ~ x"'
    elif family.support.discrete and pair[0, 0] > pair[1].mean():
        other, way = _other_family(family, "excess zeros"), 'zeros="inflated"'
    elif family.support.low != 0:
        other, way = f'family="gamma" with {way}', ""
    loud = f"{facts}. Try {', or '.join(filter(None, [other, way]))}."
    p = _either_side(pair)
    return _said("excess zeros", p, f"{facts}.", loud, "Share of zeros", pair, other)


def outlier_finding(rows: Sequence[Outlier], family: RegressionFamily) -> Finding:
    places = [row.place for row in rows if row.chance < LEAST_P]
    count = f"{'At least ' * (len(places) == MOST_OUTLIERS)}{len(places)} rows lie"
    other = _other_family(family, "outliers")
    return _said(
        "outliers",
        rows[0].chance,
        "No row lies further out than the model allows.",
        f"{'One row lies' if len(places) == 1 else count} further out than the model allows: "
        f"{', '.join(places[:3])}{' and others' * (len(places) > 3)}. Check the "
        f"values{other and f', or try {other}'}.",
        names_family=other,
    )


def prior_finding(
    few: Replications, most: Replications, sampled: bool, prior: Floats, rng: np.random.Generator
) -> Finding:
    """Whether outcomes simulated from the ``prior`` draws reach the real level and spread.

    They are simulated for a ``few`` rows. The real ones are of ``most``, which may be ``sampled``.
    """
    model, encoded, levels = few.model, few.cases.encoded, few.model.family.levels
    linear, one = LinearPredictors(model, prior), LinearPredictors(model, few.draws[:, :1])
    eta, fitted, name = (
        linear(encoded, slice(None)),
        one(encoded, slice(None)),
        model.design.outcome_name,
    )
    # Many wide slopes drown the intercept, so the level is also judged with the fitted slopes.
    levelled = fitted - fitted.mean(axis=1, keepdims=True) + eta.mean(axis=1, keepdims=True)
    real = most.completed(one.inputs(most.cases.encoded, slice(None)), rng)
    every = real, *(few.simulate(linear.inputs_from(own), rng) for own in (eta, levelled))
    if model.trials:
        label, trials = (
            f"the share of trials counted in {name}",
            (own.cases.trials for own in (most, few, few)),
        )
        levels_of = [y.sum(axis=0) / own.sum() for y, own in zip(every, trials, strict=True)]
    elif levels:
        code = 1 if len(levels) == 2 else np.bincount(most.y.astype(np.intp)).argmax()
        label = f"the share of rows with {name} = {levels[code]}"
        levels_of = [(y == code).mean(axis=0) for y in every]
    else:
        label, levels_of = f"the median of {name}", [np.median(y, axis=0) for y in every]
    about = "about " * (sampled or "censored" in model.family.modifiers)
    pairs = [np.array(np.broadcast_arrays(levels_of[0], own)) for own in levels_of[1:]]
    p, cure = max(map(_either_side, pairs)), "Check the priors' units and centres."
    low, high = np.quantile(levels_of[1], [0.025, 0.975], method="nearest")
    facts = (
        f"Before the data, the priors put {label} from {number(low)} to {number(high)} (95%), and "
        f"it is {about}{number(float(levels_of[0][0]))}."
    )
    if not levels:
        wide = _above(np.array(np.broadcast_arrays(*(y.std(axis=0) for y in every[:2]))))
        if wide < min(p, LEAST_P):
            p, cure = wide, f"But {name} varies far more than they allow. Check their units."
    return _said(
        "prior predictive", p, facts, f"{facts} {cure}", label.removeprefix("the "), pairs[0]
    )
