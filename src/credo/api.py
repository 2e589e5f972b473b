"""Fit a regression."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.linalg  # noqa: F401 - Every fit loads it, and its BLAS must be known to be limited.

from credo.analysis.methods import Regression
from credo.data.read import as_chunks
from credo.distributions.multivariate.normal_inverse_gamma import NormalInverseGamma
from credo.errors import ParameterError, require_choice
from credo.families.registry import family_notes
from credo.inference.engine import RouteChoice
from credo.inference.hmc.sampler import Effort
from credo.inference.priors import checked_priors
from credo.inference.results import METHODS
from credo.numerics.arrays import Seed, checked_seed, tails
from credo.numerics.keywords import strict
from credo.numerics.threads import serial_blas, using_threads
from credo.progress import progress
from credo.regression.penalised.choice import with_shrinkage
from credo.regression.penalised.shrinkage import SlopePrior
from credo.regression.problem import OutcomeOptions, build_model
from credo.regression.roles import Roles
from credo.regression.solve import DEFAULT_PRIORS, Plan, solve_anew

if TYPE_CHECKING:
    from credo.families.custom import Family


@strict
def regress(
    formula: str,
    data: Any,
    *,
    family: "str | Family | None" = None,
    zeros: str | None = None,
    method: str = "posterior",
    priors: Any = None,
    default_priors: str = "adaptive",
    weights: str | None = None,
    weights_are: str | None = None,
    strata: str | None = None,
    clusters: str | None = None,
    trials: str | None = None,
    se: str | None = None,
    levels: Sequence[object] | None = None,
    event: object = None,
    blanks: str | None = None,
    prob: float = 0.95,
    draws: int | None = None,
    effort: float = 1.0,
    route: RouteChoice = "auto",
    rng: Seed = None,
    threads: int | None = None,
) -> Regression:
    """Fit ``formula`` to the table ``data``, and check the answer.

    ``family`` is chosen from the outcome if left out. It is normal, student, logistic, probit,
    cloglog, beta-binomial, softmax, ordinal-probit, ordinal-logit, poisson, negbinomial, gamma,
    lognormal, weibull, loglogistic, cox, beta, or a ``credo.Family``. ``zeros`` is "inflated" or
    "hurdle". ``method`` is posterior, map or mle. ``priors`` maps parameter names, or ``"coef"``
    for every other slope, to distributions or to numbers that fix them. For the normal family, one
    ``NormalInverseGamma`` in its place gives the exact posterior. The other priors are defaults,
    which widen where they would pull the answer from the data, unless ``default_priors`` is
    "fixed". ``"coef"`` may be ``Ridge()`` or ``Horseshoe()``, which learn how far to shrink the
    slopes, as the default does when they are too many for the rows.

    ``weights`` names a column that ``weights_are`` "frequencies" (the default for whole numbers),
    "precisions", or "sampling" weights from a survey with these ``strata`` and ``clusters``.
    ``trials`` and ``se`` name columns of binomial trials and known standard errors. ``levels``
    orders the outcome's levels, and ``event`` names the one that is modelled as 1. ``blanks`` is
    "keep" or "drop", for rows with a blank predictor. ``prob`` is the probability in each printed
    interval.

    A posterior has at least ``draws`` draws. ``effort`` multiplies the work that may be spent
    on passing the checks, and ``route`` may insist on "hmc" or "gaussian", which is still checked.

    >>> table = {"dose": [0, 1, 2, 3, 4, 5, 6, 7], "died": [0, 0, 1, 0, 1, 0, 1, 1]}
    >>> round(regress("died ~ dose", table, method="mle").coef["dose"], 4)
    0.5941
    >>> regress("died ~ dose", table, rng=0).diagnostics.ok
    True
    """
    if not isinstance(formula, str):
        raise ParameterError('The first argument is the formula, as in regress("y ~ x", data).')
    require_choice("method", method, METHODS)
    require_choice("route", route, ("auto", "gaussian", "hmc"))
    require_choice("default_priors", default_priors, DEFAULT_PRIORS)
    tails(prob)
    conjugate = priors if isinstance(priors, NormalInverseGamma) else None
    by_name = checked_priors(priors if conjugate is None else None, method, (SlopePrior,))
    plan = Plan(method, by_name, Effort.checked(effort, draws), route, conjugate, default_priors)
    seed = checked_seed(rng)
    roles = Roles(weights, trials, se, weights_are, strata, clusters)
    if conjugate is not None and weights_are in ("sampling", "precisions"):
        raise ParameterError("One NormalInverseGamma prior takes only frequencies as weights.")
    with using_threads(threads), serial_blas(), np.errstate(all="ignore"), progress("Fitting"):
        tables = as_chunks(data)
        problem = build_model(
            formula, tables, OutcomeOptions(family, zeros, levels, event), roles, blanks
        )
        model, plan, answer = solve_anew(with_shrinkage(problem, plan), plan, seed)
    if problem.reason and (notes := family_notes(problem.model.family, problem.summary)):
        answer = replace(answer, notes=(*answer.notes, *notes))
    return Regression(model, plan, answer, problem.reason, float(prob), tables)
