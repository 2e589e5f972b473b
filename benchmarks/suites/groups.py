"""Posteriors with group effects beside nutpie's non-centred model, and their growth with size."""

import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import credo
from benchmarks.harness import Row, timed
from benchmarks.samplers import credo_rate, mean_row, nutpie_rate, rate_row
from benchmarks.tables import design, r_table

TABLES = [
    ("logistic", "lme4", "cbpp", "incidence ~ C(period) + (1 | herd)"),
    ("logistic", "lme4", "VerbAgg", "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)"),
    ("logistic", "MASS", "bacteria", "y ~ trt + week + (1 | ID)"),
    ("logistic", "geepack", "ohio", "resp ~ age + smoke + (1 | id)"),
    ("logistic", "mlmRev", "Contraception", "use ~ age + urban + livch + (1 | district)"),
    ("normal", "lme4", "sleepstudy", "Reaction ~ Days + (Days | Subject)"),
    ("normal", "lme4", "Dyestuff", "Yield ~ 1 + (1 | Batch)"),
    ("normal", "lme4", "Pastes", "strength ~ 1 + (1 | batch) + (1 | sample)"),
    ("normal", "datasets", "ChickWeight", "weight ~ Time + (Time | Chick)"),
    ("normal", "nlme", "Orthodont", "distance ~ age + Sex + (age | Subject)"),
    ("normal", "nlme", "MathAchieve", "MathAch ~ SES + Sex + (SES | School)"),
    ("poisson", "MASS", "epil", "y ~ lbase + trt + lage + V4 + (1 | subject)"),
    ("poisson", "lme4", "grouseticks", "TICKS ~ C(YEAR) + HEIGHT + (1 | BROOD) + (1 | LOCATION)"),
]


def standard(x):
    return (x - x.mean(axis=0)) / x.std(axis=0)


def pymc_model(family, frame, formula, trials):
    """The model, and the names of what users read from it. A term has at most one slope."""
    import pymc as pm

    outcome, right_side = formula.split(" ~ ")
    x, y = design(frame, right_side.split(" + (")[0]), frame[outcome].to_numpy()
    with pm.Model() as model:
        eta = pm.Normal("intercept", np.log(y.mean()) if family == "poisson" else 0, 2.5)
        if x.size:
            eta += standard(x) @ pm.Normal("slopes", 0, 2.5, shape=x.shape[1])
        for slope, name in re.findall(r"\((\w+) \| (\w+)\)", right_side):
            codes, levels = pd.factorize(frame[name])
            z = pm.Normal(f"z_{name}", shape=len(levels))
            eta += pm.Deterministic(name, pm.Exponential(f"sd_{name}", 1) * z)[codes]
            if slope != "1":
                cor, own = pm.Uniform("cor", -1, 1), pm.Normal("z_slope", shape=len(levels))
                effects = pm.Exponential("sd_slope", 1) * (cor * z + (1 - cor**2) ** 0.5 * own)
                eta += pm.Deterministic(slope, effects)[codes] * standard(frame[slope].to_numpy())
        if family == "normal":
            pm.Normal("y", eta, pm.Exponential("sigma", 1), observed=standard(y))
        elif family == "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        elif trials:
            pm.Binomial("y", frame[trials], logit_p=eta, observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=np.unique(y, return_inverse=True)[1])
    names = [each.name for each in model.free_RVs + model.deterministics]
    return model, [name for name in names if not name.startswith("z_")]


def growth(family, rows):
    """In a process of its own, whose peak memory is then that of one fit.

    The time is the better of two calls, as a virtual machine is slow to give out new memory.
    """
    rng = np.random.default_rng(0)
    g, x = rng.integers(rows // 20, size=rows), rng.normal(size=rows)
    y = x + rng.normal(size=rows // 20)[g] + rng.logistic(size=rows)
    table = {"g": g, "x": x, "y": y if family == "normal" else 1.0 * (y > 0)}
    credo.regress("y ~ x + (1 | g)", {"g": g[:9000] % 3001, "x": x[:9000], "y": table["y"][:9000]})
    seconds, fit = timed(call := lambda: credo.regress("y ~ x + (1 | g)", table, rng=0))
    # Unlike ru_maxrss, this does not start from the parent's peak.
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    assert fit.diagnostics.ok, fit.diagnostics.verdict
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "groups.credo"))
        del fit
        return min(seconds, timed(call)[0]), peak, path.stat().st_size / 1e6


def sizes(family):
    def apart(rows):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(growth, family, rows).result()

    small, large = apart(100_000), apart(1_000_000)
    yield Row(f"{family} posterior, 100,000 rows in 5,000 groups", small[0])
    yield Row("ten times the rows and groups", large[0], 11 * small[0], "11 times that", target=1)
    yield Row("its peak memory", large[1], 1500, "the limit", "MB", 1)
    yield Row("its file, for each 10,000 groups", large[2] / 5, 30, "the limit", "MB", 1)


def against_nutpie():
    rows = []
    for family, package, name, formula in TABLES:
        frame, trials = r_table(package, name), "size" if name == "cbpp" else None
        ours = credo_rate(formula, frame, family=family, trials=trials)
        theirs = nutpie_rate(*pymc_model(family, frame, formula, trials))
        rows.append(rate_row(f"{family}, {name}", ours, theirs, 25))
        yield rows[-1]
    yield mean_row("geometric mean", rows, 25)


def run():
    yield from against_nutpie()
    for family in ("normal", "logistic"):
        yield from sizes(family)
