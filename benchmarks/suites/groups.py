"""Posteriors with group effects beside nutpie's non-centred model, and their growth with size."""

import tracemalloc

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
    rng = np.random.default_rng(0)
    g, x = rng.integers(rows // 20, size=rows), rng.normal(size=rows)
    y = x + rng.normal(size=rows // 20)[g] + rng.logistic(size=rows)
    table = {"g": g, "x": x, "y": y if family == "normal" else 1.0 * (y > 0)}
    tracemalloc.start()
    seconds, fit = timed(lambda: credo.regress("y ~ x + (1 | g)", table, rng=0))
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    assert fit.diagnostics.ok, fit.diagnostics.verdict
    case = f"{family} posterior, {rows:,} rows in {rows // 20:,} groups"
    return Row(case, seconds), Row("its peak memory", peak, unit="MB")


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
        rows.append(rate_row(case, ours(), nutpie_rate(*theirs()), 5))
        yield rows[-1]
    yield mean_row("geometric mean", rows, 10)
    for method in ("posterior", "mle"):
        seconds = best_time(
            lambda method=method: credo.regress(crossed, verbagg, method=method, rng=0)
        )
        yield Row(f"verbagg {method}", seconds)


def run():
    yield from against_nutpie()
    for family in ("normal", "logistic"):
        for rows in (100_000, 1_000_000):
            yield from growth(family, rows)
