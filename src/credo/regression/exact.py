"""The exact route: a normal regression with one Normal-Inverse-Gamma prior."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from credo.conjugate.linear import LinearPair, Solution
from credo.distributions.multivariate.normal_inverse_gamma import NormalInverseGamma
from credo.errors import LimitError, ParameterError, quoted
from credo.formula.design import Design, Encoded
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.fit import POINT_DRAWS
from credo.numerics.arrays import Floats, Integers
from credo.numerics.special.gamma import log_rising, stirling_remainder
from credo.numerics.threads import ranges
from credo.regression.model import Model
from credo.regression.problem import Chunk, Problem
from credo.statistics.vector_moments import VectorMoments

MOST_COEFFICIENTS = 3000
_CHAINS, _LEAST_DRAWS = 4, 4000
_BLOCK_CELLS = 2**21


def conjugate_answer(
    problem: Problem, prior: NormalInverseGamma, method: str, draws: int, rng: np.random.Generator
) -> Answer:
    """The posterior, or its joint mode, for a prior on the printed coefficients and sigma²."""
    model, design = problem.model, problem.model.design
    size, intercept = len(design.names), design.intercept is not None
    _require_conjugate(model, method)
    pair = LinearPair(NormalInverseGamma, in_order(prior, design), {"intercept": intercept})
    # The pair wants the constant first, and ``order`` lists the design's columns that way.
    order = np.argsort(np.arange(size) != design.intercept, kind="stable")
    to_printed = np.zeros((size, size))
    to_printed[design.to_printed[:2]] = design.to_printed[2]
    to_printed = to_printed[:, order]

    statistic = problem.chunks.reduce(partial(_scatter, order[intercept:]), VectorMoments.merge)
    own = pair.solve(statistic, to_printed)
    centred, printed = (
        own._replace(shear=mapping @ own.shear, base=mapping @ own.base)
        for mapping in (np.eye(size)[:, order], to_printed)
    )
    evidence = pair.evidence_of(own, statistic.weight) + np.linalg.slogdet(to_printed)[1]
    closed: dict[str, Any] = {
        "posterior": pair.distribution(printed, design.names),
        "log_evidence": float(evidence),
    }
    lengths = np.hypot.reduce(printed.shear @ printed.root, axis=1, initial=0.0)
    if method == "posterior":
        count = -(-max(draws, _LEAST_DRAWS) // _CHAINS)
        sigma = np.sqrt(own.rate / rng.standard_gamma(own.shape, count * _CHAINS))
        drawn = _draws(centred, sigma, sigma, rng).reshape(-1, count, _CHAINS)
        return Answer(drawn, Diagnostics("exact"), moments=_moments(printed, lengths), **closed)

    # The joint density is ∝ sigma^(-2 · power) · exp(-(rate + squares / 2) / sigma²).
    power, rng = own.shape + 1 + size / 2, np.random.default_rng(0)
    sigma, log_error = math.sqrt(own.rate / power), 0.5 / math.sqrt(power)
    sigmas = sigma * np.exp(log_error * rng.standard_normal(POINT_DRAWS))
    return Answer(
        _draws(centred, sigma, sigmas, rng)[..., None],
        Diagnostics("exact"),
        estimate=np.append(centred.coefficients, sigma),
        errors=sigma * np.append(lengths, log_error),
        loglik=float(pair.log_likelihood(statistic, own.coefficients, sigma**2)),
        **closed,
    )


def _require_conjugate(model: Model, method: str) -> None:
    if method == "mle":
        raise ParameterError('Maximum likelihood uses no prior. Use "map", or leave out priors=.')
    obstacles = {
        f"the {model.family.name} family": not model.family.gaussian,
        "a second formula": model.design.parts,
        "known standard errors": model.se,
        "group terms": model.design.groups,
        "smooths": model.smooths,
    }
    for obstacle, present in obstacles.items():
        if present:
            raise ParameterError(
                "One NormalInverseGamma is the prior of a normal regression with no se= or group "
                f"terms, but this model has {obstacle}. Give priors by name, as in "
                "{'coef': credo.Normal(0, 1)}."
            )
    if len(model.design.names) > MOST_COEFFICIENTS:
        raise LimitError(
            f"The exact route takes at most {MOST_COEFFICIENTS:,} coefficients, not "
            f"{len(model.design.names):,}. Give priors by name, or merge rare levels."
        )


def in_order(prior: NormalInverseGamma, design: Design) -> NormalInverseGamma:
    """The prior, with a coordinate for each coefficient in turn."""
    names = design.names
    if not prior.event_shape and not prior.batch_shape:
        return NormalInverseGamma(
            np.full(len(names), prior.loc), prior.kappa, prior.shape, prior.scale
        )
    if prior.batch_shape:
        raise ParameterError(
            "The prior needs a vector as loc, a number or a matrix as kappa, and numbers as shape "
            "and scale. For a kappa of each coefficient's own, use numpy.diag."
        )
    if prior.event_shape != (len(names),) or set(prior.names or names) != set(names):
        has = quoted(prior.names) if prior.names else f"{prior.event_shape[0]} entries"
        raise ParameterError(
            f"The prior's loc has {has}, but the model's {len(names)} coefficients are "
            f"{quoted(names, 12)}. Give one entry for each, in that order."
        )
    if prior.names in (None, names):
        return prior
    at = np.array([prior.names.index(name) for name in names])
    return NormalInverseGamma(
        prior.loc[at], prior._unit.select(at).inverse, prior.shape, prior.scale
    )


def _scatter(columns: Integers, chunk: Chunk) -> VectorMoments:
    """The summary of the centred design's ``columns`` and the outcome less its offset."""
    encoded, outcome = chunk
    y, weights = outcome.column.values, outcome.weights  # type: ignore[union-attr]
    y = y if encoded.offset is None else y - encoded.offset
    places = dict(zip(columns.tolist(), range(len(columns)), strict=True))

    def summarise(rows: slice) -> VectorMoments:
        return VectorMoments.of(
            _block(encoded, y, places, rows), None if weights is None else weights[rows]
        )

    pieces = ranges(encoded.rows, max(_BLOCK_CELLS // (len(columns) + 1), 2 * len(columns)))
    parts = (summarise(slice(*piece)) for piece in pieces)
    return reduce(VectorMoments.merge, parts, VectorMoments.empty(len(columns) + 1))


def _block(encoded: Encoded, y: Floats, places: dict[int, int], rows: slice) -> Floats:
    block = np.zeros((len(places) + 1, len(y[rows])))
    block[-1] = y[rows]
    for position, values, shift in encoded.dense:
        np.subtract(values[rows], shift, out=block[places[position]])
    for start, size, codes, scales in encoded.slots:
        filled = np.flatnonzero(codes[rows] >= 0)
        lines = np.array([places[start + code] for code in range(size)])[codes[rows][filled]]
        block[lines, filled] = 1.0 if scales is None else scales[rows][filled]
    return block.T


def _draws(
    solution: Solution, spread: Floats | float, sigma: Floats, rng: np.random.Generator
) -> Floats:
    """Coefficients at the noise sd ``spread``, above a row of ``sigma``."""
    noise = rng.standard_normal((len(solution.centre), len(sigma))) * spread
    coefficients = solution.coefficients[:, None] + solution.shear @ (solution.root @ noise)
    return np.vstack([coefficients, sigma])


def _moments(solution: Solution, lengths: Floats) -> Floats:
    """The posterior means, above the sds, of the coefficients and sigma."""
    shape, rate = float(solution.shape), float(solution.rate)
    mean = math.sqrt(rate) * math.exp(-log_rising(shape - 0.5, 0.5)) if shape > 0.5 else math.inf
    typical = sd = math.inf
    if (spare := shape - 1) > 0:
        # log(E[sigma]² / E[sigma²]), with the large terms of Stirling's series cancelled on paper.
        remainders = stirling_remainder(spare + 0.5) - stirling_remainder(spare)
        log_share = 2 * (spare * math.log1p(0.5 / spare) - 0.5 + remainders)
        typical = math.sqrt(rate / spare)
        sd = typical * math.sqrt(-math.expm1(log_share))
    return np.array([np.append(solution.coefficients, mean), np.append(typical * lengths, sd)])
