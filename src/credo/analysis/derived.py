"""Quantities made from a fit's parameters: any arithmetic, Bayesian R², and variance shares."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from credo.analysis.draws import in_blocks, require_noise
from credo.analysis.estimates import Estimates
from credo.analysis.identification import twin_points
from credo.analysis.pointwise import ObservedRows
from credo.analysis.statements import Reader
from credo.analysis.surrogate import across_draws
from credo.analysis.training import training_cases
from credo.errors import ParameterError
from credo.families.links import LOG
from credo.inference.results import ByName
from credo.numerics.arrays import Floats
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.response import Response

_BUDGET, _LEAST_DRAWS, _MOST_DRAWS = 2**25, 128, 4096  # The budget is in rows times draws.


def derive(fit: FittedRegression, expressions: Any, data: Any, prob: float) -> Estimates:
    if not isinstance(expressions, Mapping):
        listed = expressions if isinstance(expressions, list | tuple) else [expressions]
        expressions = {str(text): text for text in listed}
    if not expressions:
        raise ParameterError('Give some arithmetic on parameters, as in derive("a - b").')
    points, remarks = twin_points(fit, data)
    points = fit._printed(points)
    shown = ByName((fit.model.names[j], j) for j in fit.shown.tolist())
    readers = [
        Reader(text, shown, lambda j: np.append(points[j], fit.printed[j].T))
        for text in expressions.values()
    ]
    count = len(points.T) + fit.printed[0].size
    values = np.array([np.broadcast_to(reader.quantity(), count) for reader in readers])
    median = any(reader.unbounded for reader in readers)
    return Estimates(
        fit,
        fit._tables,
        title=f"Derived quantities: {fit.formula}",
        labels={"quantity": [*map(str, expressions)]},
        values=values,
        prob=prob,
        axes=("quantity",),
        null=0.0,
        median=median,
        symmetric=not median,
        remarks=remarks,
    )


def _averaged(
    fit: FittedRegression,
    data: Any,
    terms: Callable[[LinearPredictors, ObservedRows, slice], Floats],
    combined: Callable[[Floats], Floats],
) -> tuple[Floats, int]:
    """What is ``combined`` of the means over the fitted rows of ``terms`` (any, rows, S).

    That has the columns of ``Estimates.values``, and comes with the step between its draws.
    """
    model, draws = fit.model, fit.answer.by_chain
    cases, used = training_cases(fit, data), np.ones(len(draws), dtype=bool)

    def figures(draws: Floats) -> Floats:
        sums = sum(cases.each(partial(_sums, terms, LinearPredictors(model, draws))))
        return combined(np.asarray(sums) / model.design.total_weight)

    cost, points = model.design.rows_used, figures(fit.answer.centre).repeat(2, axis=1)
    found, step = across_draws(
        figures, draws, used, cost, _BUDGET, _MOST_DRAWS, False, _LEAST_DRAWS
    )
    return np.hstack([points, found]), step


def _sums(
    terms: Callable[[LinearPredictors, ObservedRows, slice], Floats],
    linear: LinearPredictors,
    cases: ObservedRows,
) -> Floats | int:
    def block(rows: slice) -> Floats:
        return np.asarray((cases.weights * cases.trials)[rows] @ terms(linear, cases, rows))

    return sum(in_blocks(block, cases.rows, 4 * linear.draws.shape[1]))


def _noise(cases: ObservedRows, inputs: list[Floats], rows: slice) -> Floats:
    """The variance of one trial's outcome, or of each level's indicator."""
    family = cases.model.family
    if family.categorical:
        return family.spread(inputs, {}) ** 2
    if family.centre == "restricted mean" or "truncated" in family.modifiers:
        raise ParameterError(
            "This needs the variance of the outcome, which is not worked out for a Cox model or a "
            "truncated outcome. Use score() or loo() to judge the predictions."
        )
    known = {key: own for key, own in cases.known(rows).items() if key == "se"}
    return np.asarray(family.outcome(inputs, known).sd ** 2)


def _r2_terms(linear: LinearPredictors, cases: ObservedRows, rows: slice) -> Floats:
    """The noise, then each class's mean and its square: in its own groups, and over all."""
    model, response = cases.model, Response(cases.model)
    inputs = linear.inputs(cases.encoded, rows)
    means = [model.family.mean(inputs)]
    if model.covariances:
        at_large = response.regrouped(cases.encoded, lambda *_: None, lambda _: False)
        means.append(response(linear, at_large, rows))
    shape = inputs[0].shape
    centred = np.reshape(means, (-1, *shape)) - model.centre * model.family.location_scale
    noise = np.broadcast_to(_noise(cases, inputs, rows), means[0].shape).reshape(-1, *shape)
    return np.concatenate([noise.sum(axis=0, keepdims=True), centred, centred**2])


def r2(fit: FittedRegression, data: Any, prob: float) -> Estimates:
    """This is Gelman, Goodrich, Gabry and Vehtari's (2019), with the model's own noise."""
    model = fit.model

    def shares(found: Floats) -> Floats:
        means, squares = found[1:].reshape(2, 1 + bool(model.covariances), -1, found.shape[-1])
        explained, noise = (squares - means**2).clip(0).sum(axis=1), found[0]
        if math.isfinite(fit.answer.freedom) and not model.is_survey:  # As in least squares.
            noise = noise * fit.answer.freedom / model.design.total_weight
        return np.asarray(explained / (explained[0] + noise))

    values, step = _averaged(fit, data, _r2_terms, shares)
    effects = " and ".join(
        ["groups"] * bool(model.grouped) + ["serial effects"] * bool(model.serial)
    )
    return Estimates(
        fit,
        fit.rows(data),
        title=f"R², the share of the variance of {model.design.outcome_name} that is predicted",
        labels={"quantity": [f"R² with {effects}", f"R² without {effects}"] if effects else ["R²"]},
        values=values,
        prob=prob,
        step=step,
        axes=("quantity",),
    )


def _share_terms(linear: LinearPredictors, cases: ObservedRows, rows: slice) -> Floats:
    """Each group term's variance, and then the noise on the scale of the linear predictor."""
    model, family = cases.model, cases.model.family
    encoded = Response(model).regrouped(cases.encoded, lambda *_: None, lambda _: False)
    eta = linear(encoded, rows)
    found = [own for term, own in linear.variances(encoded, rows) if not term.place]
    if family.levels:  # The link's inverse is the cdf of a latent outcome's noise.
        x = np.linspace(-40, 40, 16_001)
        masses, x = np.diff(family.link.inverse(x)), (x[1:] + x[:-1]) / 2
        noise = [masses @ x**2 - (masses @ x) ** 2]
    elif family.centre == "restricted mean":  # The log of a cumulative hazard has Gumbel noise.
        noise = [math.pi**2 / 6]
    elif model.se:
        precisions = cases.known(rows)["se"] ** -2
        noise = [precisions, precisions**2]
    else:
        noise = [_noise(cases, linear.inputs_from(eta), rows)]
        if not family.additive:  # The delta method, or for a log link a lognormal's variance.
            nudge = 1e-4 * np.eye(len(eta))[0, :, None, None]
            low, high = (family.mean(linear.inputs_from(eta + s * nudge)) for s in (-1, 1))
            relative = noise[0] / ((high - low) / 2e-4) ** 2
            noise = [np.log1p(relative) if family.link is LOG else relative]
    return np.array(np.broadcast_arrays(*found, *noise))


def variance_shares(fit: FittedRegression, data: Any, prob: float) -> Estimates:
    """Varying slopes follow Johnson (2014), and I² is Higgins and Thompson's (2002)."""
    model, names = fit.model, [term.name for term in fit.model.design.groups]
    if not names or len(model.family.prefixes) > 1:
        raise ParameterError(
            'Variance shares need a group term, such as "(1 | group)", and one linear predictor '
            "for the mean. For the share that the predictors explain, use r2()."
        )
    require_noise(fit, "A variance share")
    groupings, count = list(dict.fromkeys(names)), model.design.total_weight

    def shares(found: Floats) -> Floats:
        noise = found[len(names)]
        if model.se:
            noise = (count - 1) * noise / (count * noise**2 - found[-1])
        parts = [found[: len(names)][np.array(names) == name].sum(axis=0) for name in groupings]
        return np.asarray([*parts, *[sum(parts)] * (len(parts) > 1), noise] / (sum(parts) + noise))

    values, step = _averaged(fit, data, _share_terms, shares)
    total = "I²" if model.se else "ICC"
    labels = [f"{groupings[0]} ({total})"]
    if len(groupings) > 1:
        labels = [*groupings, f"all {'effects' if model.serial else 'groups'} ({total})"]
    scale = "" if model.family.additive else ", on the scale of the linear predictor"
    return Estimates(
        fit,
        fit.rows(data),
        title=f"Shares of the variance that the predictors leave{scale}",
        labels={"quantity": [*labels, "sampling error" if model.se else "residual"]},
        values=values,
        prob=prob,
        step=step,
        axes=("quantity",),
    )
