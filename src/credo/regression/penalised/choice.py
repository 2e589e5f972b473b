"""Which slopes are shrunk, and under which prior."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats
from credo.regression.model import Model
from credo.regression.penalised.mixture import can_mix
from credo.regression.penalised.shrinkage import Horseshoe, ShrunkSlopes, SlopePrior
from credo.regression.problem import Chunk, Problem
from credo.regression.solve import Plan

LEAST_SLOPES, ROWS_FOR_EACH = 20, 5
"""The default shrinks so many slopes or more, if they have fewer than so many rows each."""


def with_shrinkage(problem: Problem, plan: Plan) -> Problem:
    """The problem with the slopes shrunk that the user, or else the default, would have so."""
    model, shrunk = problem.model, []
    asked = {key: own for key, own in plan.priors.items() if isinstance(own, SlopePrior)}
    for index, predictor in enumerate(model.predictors):
        prior, design = asked.pop(predictor.key, None), predictor.design
        if not (prior or (index == 0 and _shrinks_by_default(problem, plan))):
            continue
        slopes = predictor.slopes.reshape(len(predictor.prefixes), -1)
        named = np.isin(slopes, [j for j, name in enumerate(model.names) if name in plan.priors])
        columns = slopes[0, ~named.any(axis=0)] - predictor.coefficients[0, 0]
        if prior and not len(columns):
            raise ParameterError(f"{prior!r} has no slopes to shrink. Add terms, or leave it out.")
        # A factor of many levels is often there to be adjusted for, and not to predict.
        count = np.isin(columns, design.dense).sum()
        if prior or (count >= LEAST_SLOPES and model.design.total_weight < ROWS_FOR_EACH * count):
            shrunk.append(ShrunkSlopes(index, prior, columns))
    for key, prior in asked.items():
        raise ParameterError(
            f'{prior!r} is a prior for all the slopes. Give it as "coef", not {quoted([key])}.'
        )
    for prior in (each.prior for each in shrunk):
        if model.is_survey or plan.method == "mle":
            raise ParameterError(
                f'{prior!r} is a prior, which neither "mle" nor sampling weights can learn.'
            )
        if isinstance(prior, Horseshoe) and plan.method == "map":
            raise ParameterError("A horseshoe has no mode. Use the default method, or Ridge().")
    if not shrunk:
        return problem
    problem = replace(problem, model=(model := replace(model, shrunk=tuple(shrunk))))
    if shrunk[0].prior or plan.method != "posterior":
        return problem
    mixed = plan.route == "auto" and can_mix(plan.priors_of(model))
    shrunk[0] = shrunk[0]._replace(mixed=mixed, sparse=not mixed and _one_stands_out(problem))
    return replace(problem, model=replace(model, shrunk=tuple(shrunk)))


def _shrinks_by_default(problem: Problem, plan: Plan) -> bool:
    model = problem.model
    wide = len(model.design.dense) >= max(LEAST_SLOPES, model.design.total_weight / ROWS_FOR_EACH)
    return wide and plan.adapts and not ("coef" in plan.priors or plan.conjugate or model.is_survey)


def _one_stands_out(problem: Problem) -> bool:
    """Whether one column goes with the outcome far more closely than the others' spread allows.

    That is the only use of the rows in choosing a prior, which then has its scale to learn.
    """
    model = problem.model
    columns = model.shrunk[0].columns
    columns = np.intersect1d(columns[model.design.sd[columns] > 0], model.design.dense)
    if len(model.main.prefixes) > 1 or not len(columns):
        return False
    products = np.sum([*problem.chunks.each(partial(_products, model))], axis=0)
    squares = (products[columns] / model.design.sd[columns]) ** 2
    # Were the scores normal, under one table in twenty would have one so large.
    return bool(squares.max() > squares.mean() * 2 * math.log(5 * len(columns)))


def _products(model: Model, chunk: Chunk) -> Floats:
    """The sum over the rows of the outcome times each dense column, about that column's mean."""
    (encoded, outcome), products = chunk, np.zeros(len(model.design.sd))
    y = model.family.observe(outcome)
    if encoded.offset is not None and model.family.location_scale:
        y = y - encoded.offset
    y = y if outcome.weights is None else y * outcome.weights
    for position, values, shift in encoded.dense:
        products[position] = (values - (shift + model.design.mean[position])) @ y
    return products
