"""Costs, shares, times to events and extra zeros, beside glmmTMB, survreg, lifelines and nutpie.

R's figures are its own timings of one warm call, and need ``Rscript`` with glmmTMB and survival.
"""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import credo
from benchmarks.harness import Row, best_time
from benchmarks.samplers import credo_rate, mean_row, nutpie_rate, rate_row
from benchmarks.tables import design, r_table

GLMMTMB = {
    "gamma": 'family=Gamma("log")',
    "beta": "family=beta_family()",
    "poisson inflated": "family=poisson, ziformula=~1",
    "negbinomial hurdle": "family=truncated_nbinom2, ziformula=~1",
}
LIFELINES = {"weibull": "WeibullAFTFitter", "lognormal": "LogNormalAFTFitter", "cox": "CoxPHFitter"}


def real(kind):
    """A small table from R, with its outcome as ``y``."""
    if kind in LIFELINES:
        frame = r_table("survival", "cancer", ["time", "status", "age", "sex", "ph_ecog"])
        return frame.assign(y=frame.pop("time"), event=frame.pop("status") - 1)
    package, name, columns, unit = {
        "gamma": ("AER", "CPS1985", ["wage", "education", "experience"], 1),
        "beta": ("datasets", "swiss", ["Fertility", "Education", "Catholic"], 100),
    }.get(kind, ("pscl", "bioChemists", ["art", "kid5", "phd", "ment"], 1))
    frame = r_table(package, name, columns)
    return frame.assign(y=frame.pop(columns[0]) / unit)


def made_up(kind, rows=50_000, columns=8):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(columns, rows))
    mean, kept = np.exp(rng.normal(0, 0.2, columns) @ x), rng.random(rows) > 0.3
    frame = pd.DataFrame({f"x{j}": x[j] for j in range(columns)})
    if kind in LIFELINES:
        times, ends = mean * rng.weibull(1.5, rows), rng.exponential(2, rows)
        return frame.assign(y=np.minimum(times, ends), event=1 * (times < ends))
    outcomes = {
        "gamma": lambda: mean * rng.gamma(2, 0.5, rows),
        "beta": lambda: rng.beta(9 * mean / (1 + mean), 9 / (1 + mean)),
        "poisson inflated": lambda: kept * rng.poisson(3 * mean),
        "negbinomial hurdle": lambda: kept * rng.poisson(3 * mean * rng.gamma(2, 0.5, rows)),
    }
    return frame.assign(y=outcomes[kind]())


def terms(frame):
    return " + ".join(frame.columns.drop(["y", "event"], errors="ignore"))


def call(kind, frame):
    family, _, zeros = kind.partition(" ")
    outcome = "surv(y, event)" if kind in LIFELINES else "y"
    return f"{outcome} ~ {terms(frame)}", {"family": family, "zeros": zeros or None}


def ours(kind, frame, method):
    formula, options = call(kind, frame)
    return best_time(lambda: credo.regress(formula, frame, method=method, rng=0, **options).sd)


def in_r(package, fit, frame):
    """The least seconds that a call takes in R."""
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "table.csv"), index=False)
        program = f"""suppressMessages(library({package})); d <- read.csv("{path.as_posix()}")
            once <- function() {{ t <- Sys.time(); {fit}; as.numeric(Sys.time() - t, "secs") }}
            first <- once(); cat(min(first, replicate(if (first > 2) 1 else 5, once())))"""
        done = subprocess.run(["Rscript", "-e", program], capture_output=True, check=True)
    return float(done.stdout)


def point_estimates(kind, frame):
    case, seconds = f"{kind}, {len(frame):,} rows", ours(kind, frame, "mle")
    if kind in LIFELINES:
        import lifelines

        with warnings.catch_warnings(action="ignore"):
            peer = best_time(
                lambda: getattr(lifelines, LIFELINES[kind])().fit(frame, "y", "event"), 2
            )
        yield Row(f"{case}, mle", seconds, peer, "lifelines", target=5)
    if not shutil.which("Rscript"):
        return
    if kind in GLMMTMB:
        peer = in_r("glmmTMB", f"glmmTMB(y ~ {terms(frame)}, d, {GLMMTMB[kind]})", frame)
        yield Row(f"{case}, mle", seconds, peer, "glmmTMB", target=5)
        if len(frame) > 10_000:
            yield Row(
                f"{case}, posterior",
                ours(kind, frame, "posterior"),
                peer,
                "glmmTMB's mle",
                target=2,
            )
    elif kind != "cox":
        peer = in_r(
            "survival", f'survreg(Surv(y, event) ~ {terms(frame)}, d, dist="{kind}")', frame
        )
        yield Row(f"{case}, mle", seconds, peer, "survreg", target=2)


def pymc_model(kind, frame):
    """The same model with Credo's default priors, on centred and scaled columns."""
    import pymc as pm

    x, y = design(frame, terms(frame)), frame["y"].to_numpy()
    with pm.Model() as model:
        eta = (x - x.mean(axis=0)) / x.std(axis=0) @ pm.Normal("slopes", 0, 2.5, shape=x.shape[1])
        eta += pm.Normal("intercept", 0 if kind == "beta" else np.log(y.mean()), 2.5)
        mean = pm.math.exp(eta)
        if kind == "gamma":
            shape = pm.LogNormal("shape", 1, 2)
            pm.Gamma("y", shape, shape / mean, observed=y)
        elif kind == "beta":
            pm.Beta("y", mu=pm.math.sigmoid(eta), nu=pm.LogNormal("precision", 2, 2), observed=y)
        elif kind == "poisson inflated":
            pm.ZeroInflatedPoisson("y", pm.Uniform("psi"), mean, observed=y)
        elif kind == "negbinomial hurdle":
            shape = pm.LogNormal("shape", 1, 2)
            pm.HurdleNegativeBinomial("y", pm.Uniform("psi"), mean, shape, observed=y.astype(int))
        else:
            if kind == "weibull":
                time = pm.Weibull.dist(pm.LogNormal("shape", 0, 1.5), mean)
            else:
                time = pm.LogNormal.dist(eta, pm.Exponential("sigma", 1))
            pm.Censored("y", time, None, np.where(frame["event"], 1e9, y), observed=y)
    return model


def run():
    for kind in (*GLMMTMB, *LIFELINES):
        for frame in (real(kind), made_up(kind)):
            yield from point_estimates(kind, frame)
    rows = []
    for kind in (*GLMMTMB, "weibull", "lognormal"):
        frame = real(kind)
        model, (formula, options) = pymc_model(kind, frame), call(kind, frame)
        theirs = nutpie_rate(model, [variable.name for variable in model.free_RVs])
        rows.append(
            rate_row(f"{kind} posterior", credo_rate(formula, frame, **options), theirs, 25)
        )
        yield rows[-1]
    yield mean_row("posteriors, geometric mean", rows, 30)
