"""Posteriors with group effects beside nutpie's non-centred model, and their growth with size."""

import multiprocessing
import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import credo
from benchmarks.harness import Row, best_time, timed
from benchmarks.samplers import credo_rate, mean_row, nutpie_rate, rate_row
from benchmarks.tables import design, r_table


def intercepts(frame, fixed, groupings, events, trials):
    import pymc as pm

    x = design(frame, fixed)
    with pm.Model() as model:
        slopes = pm.Normal("slopes", 0, 2.5, shape=x.shape[1])
        eta = pm.Normal("intercept", 0, 2.5) + (x - x.mean(axis=0)) / x.std(axis=0) @ slopes
        for name in groupings:
            codes, levels = pd.factorize(frame[name])
            effects = pm.Exponential(f"sd_{name}", 1) * pm.Normal(f"z_{name}", shape=len(levels))
            eta += pm.Deterministic(name, effects)[codes]
        if trials is None:
            pm.Bernoulli("y", logit_p=eta, observed=events)
        else:
            pm.Binomial("y", trials, logit_p=eta, observed=events)
    return model, ["slopes", "intercept", *groupings, *(f"sd_{name}" for name in groupings)]


def slopes(frame):
    import pymc as pm

    x, y = ((frame[c] - frame[c].mean()).to_numpy() / frame[c].std() for c in ("Days", "Reaction"))
    codes, levels = pd.factorize(frame["Subject"])
    with pm.Model() as model:
        line, sds = pm.Normal("line", 0, 2.5, shape=2), pm.Exponential("sds", 1, shape=2)
        cor, z = pm.Uniform("cor", -1, 1), pm.Normal("z", shape=(2, len(levels)))
        first = pm.Deterministic("first", sds[0] * z[0])
        second = pm.Deterministic("second", sds[1] * (cor * z[0] + (1 - cor**2) ** 0.5 * z[1]))
        mean = line[0] + first[codes] + (line[1] + second[codes]) * x
        pm.Normal("y", mean, pm.Exponential("sigma", 1), observed=y)
    return model, ["line", "sds", "cor", "first", "second", "sigma"]


def growth(family, rows):
    """In a process of its own, whose peak memory is then that of one fit."""
    rng = np.random.default_rng(0)
    g, x = rng.integers(rows // 20, size=rows), rng.normal(size=rows)
    y = x + rng.normal(size=rows // 20)[g] + rng.logistic(size=rows)
    table = {"g": g, "x": x, "y": y if family == "normal" else 1.0 * (y > 0)}
    credo.regress("y ~ x + (1 | g)", {"g": g[:9000] % 3001, "x": x[:9000], "y": table["y"][:9000]})
    seconds, fit = timed(lambda: credo.regress("y ~ x + (1 | g)", table, rng=0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    assert fit.diagnostics.ok, fit.diagnostics.verdict
    with tempfile.TemporaryDirectory() as folder:
        fit.save(path := Path(folder, "groups.credo"))
        return seconds, peak, path.stat().st_size / 1e6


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
    cbpp, sleep, verbagg = (r_table("lme4", name) for name in ("cbpp", "sleepstudy", "VerbAgg"))
    fixed = "Anger + Gender + btype + situ"
    crossed = f"r2 ~ {fixed} + (1 | id) + (1 | item)"
    cases = {
        "cbpp": (
            lambda: credo_rate("incidence ~ C(period) + (1 | herd)", cbpp, trials="size"),
            lambda: intercepts(cbpp, "C(period)", ["herd"], cbpp["incidence"], cbpp["size"]),
        ),
        "sleepstudy": (
            lambda: credo_rate("Reaction ~ Days + (Days | Subject)", sleep),
            lambda: slopes(sleep),
        ),
        "verbagg": (
            lambda: credo_rate(crossed, verbagg),
            lambda: intercepts(verbagg, fixed, ["id", "item"], 1 * (verbagg["r2"] == "Y"), None),
        ),
    }
    rows = []
    for case, (ours, theirs) in cases.items():
        rows.append(rate_row(case, ours(), nutpie_rate(*theirs()), 25))
        yield rows[-1]
    yield mean_row("geometric mean", rows, 25)
    for method in ("posterior", "mle"):
        seconds = best_time(
            lambda method=method: credo.regress(crossed, verbagg, method=method, rng=0)
        )
        yield Row(f"verbagg {method}", seconds)


def run():
    yield from against_nutpie()
    for family in ("normal", "logistic"):
        yield from sizes(family)
