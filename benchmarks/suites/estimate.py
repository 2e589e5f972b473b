"""``credo.estimate``: standard errors beside SciPy and statsmodels, and posteriors beside nutpie.

SciPy's fits have no standard errors, so they get statsmodels' numerical Hessian. nutpie gets
Credo's default priors. The environment variable ``PARTS`` may pick "errors" or "posteriors".
"""

import contextlib
import os
import statistics
import warnings

import numpy as np
from scipy import stats
from statsmodels.discrete.discrete_model import NegativeBinomial
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.regression.linear_model import OLS
from statsmodels.tools.numdiff import approx_hess

import credo
from benchmarks.harness import Row, best_time, timed
from benchmarks.samplers import least_ess, mean_row, nutpie_rate, rate_row

TRUTHS = {
    "Normal": credo.Normal(5, 2),
    "Gamma": credo.Gamma(2.5, rate=0.5),
    "Beta": credo.Beta(2, 5),
    "StudentT": credo.StudentT(4, 5, 2),
    "NegativeBinomial": credo.NegativeBinomial(3, 0.3),
}
POSTERIORS = [("Gamma", 30), ("Gamma", 10_000), ("StudentT", 1000), ("NegativeBinomial", 1000)]


def by_scipy(family, free, **fixed):
    def errors(x):
        best = np.array(family.fit(x, **fixed))

        def cost(values):
            point = best.copy()
            point[free] = values
            return family.nnlf(point, x)

        return np.sqrt(np.linalg.inv(approx_hess(best[free], cost)).diagonal())

    return "SciPy + statsmodels", errors


def by_statsmodels(model, **options):
    return "statsmodels", lambda x: model(x, np.ones((len(x), 1))).fit(**options).bse


PEERS = {
    "Normal": by_statsmodels(OLS),
    "Gamma": by_scipy(stats.gamma, [0, 2], floc=0),
    "Beta": by_scipy(stats.beta, [0, 1], floc=0, fscale=1),
    "StudentT": by_statsmodels(TLinearModel, method="bfgs", disp=False),
    "NegativeBinomial": by_statsmodels(NegativeBinomial, disp=False),
}


def errors_row(name, rows):
    x, (peer, errors) = TRUTHS[name].sample(rows, rng=0).astype(float), PEERS[name]
    ours = best_time(lambda: credo.estimate(getattr(credo, name), x, method="mle").sd, budget=1)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
        theirs = best_time(lambda: errors(x), budget=1)
    return Row(f"standard errors, {name}, {rows:,} rows", ours, theirs, peer, target=2)


def pymc_model(name, x, priors):
    import pymc as pm

    kinds = {
        "Normal": lambda key, d: pm.Normal(key, d.mean, d.sd),
        "LogNormal": lambda key, d: pm.LogNormal(key, d.log_mean, d.log_sd),
        "Exponential": lambda key, d: pm.Exponential(key, d.rate),
        "Gamma": lambda key, d: pm.Gamma(key, d.shape, d.rate),
        "Beta": lambda key, d: pm.Beta(key, d.a, d.b),
    }
    keywords = {
        "Gamma": ("alpha", "beta"),
        "StudentT": ("nu", "mu", "sigma"),
        "NegativeBinomial": ("n", "p"),
    }
    with pm.Model() as model:
        values = [kinds[type(prior).__name__](key, prior) for key, prior in priors.items()]
        getattr(pm, name)("x", **dict(zip(keywords[name], values, strict=True)), observed=x)
    return model


def posterior_row(name, rows):
    x, family = TRUTHS[name].sample(rows, rng=0), getattr(credo, name)
    priors, rates = credo.estimate(family, x, rng=0).priors, []
    for seed in (1, 2, 3):
        seconds, fit = timed(lambda seed=seed: credo.estimate(family, x, rng=seed))
        assert fit.diagnostics.ok, fit.diagnostics.verdict
        rates.append(least_ess([np.array(each) for each in fit.draws.values()]) / seconds)
    theirs = nutpie_rate(pymc_model(name, x, priors), list(priors))
    return rate_row(f"posterior, {name}, {rows:,} rows", statistics.median(rates), theirs, None)


def run():
    parts = os.environ.get("PARTS", "errors posteriors").split()
    if "errors" in parts:
        yield from (errors_row(name, 300_000) for name in TRUTHS)
    if "posteriors" in parts:
        rows = [posterior_row(*case) for case in POSTERIORS]
        yield from rows
        yield mean_row("posteriors, geometric mean", rows, 100)
