"""Smooths beside mgcv and nutpie, wide tables beside scikit-learn, and the growth of ar1.

R's figures are its own timings of one warm call, and need ``Rscript`` with mgcv.
"""

import shutil
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import credo
from benchmarks.harness import Row, best_time, timed
from benchmarks.samplers import credo_rate, nutpie_rate, rate_row
from benchmarks.suites.outcomes import in_r
from benchmarks.tables import r_table

CURVES = {
    "line": lambda x: 2 * x,
    "wave": lambda x: np.sin(2 * np.pi * x),
    "growth": lambda x: np.exp(2 * x) / 2,
    "two humps": lambda x: (0.2 * x**11 * (10 - 10 * x) ** 6 + 1e4 * x**3 * (1 - x) ** 10) / 3,
}
REAL = [
    ("MASS", "mcycle", "accel ~ s(times)"),
    ("MASS", "Boston", "medv ~ s(lstat) + s(rm) + s(dis)"),
    ("ISLR", "Auto", "mpg ~ s(weight) + s(horsepower) + s(year)"),
    ("datasets", "airquality", "Ozone ~ s(Wind, Temp)"),
    ("datasets", "quakes", "depth ~ s(lat, long)"),
]
ALPHAS = np.logspace(-2, 5, 29)
WIDE = [
    ("permeability_qsar", "permeability", [], 120),
    ("meats", "fat", ["water", "protein"], 120),
    ("chem_proc_yield", "yield", [], 100),
]


def rmse(fit, rows, outcome):
    return np.sqrt(np.mean((fit.predict(rows)["mean"].to_numpy() - rows[outcome].to_numpy()) ** 2))


def coverage(repeats=200):
    """The share of each true curve that lies in its 95% band."""
    rng = np.random.default_rng(0)
    for name, curve in CURVES.items():
        shares = []
        for x, noise in zip(
            rng.random((repeats, 200)), rng.normal(0, 0.5, (repeats, 200)), strict=True
        ):
            band = credo.regress(
                "y ~ s(x)", pd.DataFrame({"x": x, "y": curve(x) + noise}), rng=0
            ).predict()
            shares.append(np.mean((band["lower"] < curve(x)) & (curve(x) < band["upper"])))
        yield Row(f"band's coverage, {name}", 100 * np.mean(shares), unit="%")


def held_out(folds=4):
    for package, name, formula in REAL:
        frame, outcome = r_table(package, name), formula.split()[0]
        fold = np.random.default_rng(0).permutation(len(frame)) % folds
        fits = (
            credo.regress(formula, frame[fold != k], family="normal", rng=0) for k in range(folds)
        )
        ours = np.mean([rmse(fit, frame[fold == k], outcome) for k, fit in enumerate(fits)])
        with tempfile.TemporaryDirectory() as folder:
            frame.assign(fold=fold).to_csv(path := Path(folder, "table.csv"), index=False)
            program = f"""suppressMessages(library(mgcv)); d <- read.csv("{path.as_posix()}")
                fit <- function(k) gam({formula}, data=d[d$fold != k, ], method="REML")
                errors <- function(new) new${outcome} - predict(fit(new$fold[1]), new)
                cat(mean(sapply(split(d, d$fold), function(new) sqrt(mean(errors(new)^2)))))"""
            theirs = subprocess.run(["Rscript", "-e", program], capture_output=True, check=True)
        yield Row(f"held-out error, {name}", ours, float(theirs.stdout), "mgcv", "rmse", 1)


def three_smooths(rows=60_000):
    """Beside mgcv's k of 10: with the same, and with the bases that Credo chooses."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((rows, 3)), columns=[*"abc"])
    eta = sum(curve(frame[x]) for curve, x in zip([*CURVES.values()][1:], "abc", strict=True))
    outcomes = {
        "gaussian": eta + rng.standard_normal(rows),
        "binomial": 1 * (eta - eta.mean() > rng.logistic(size=rows)),
    }
    for family, y in outcomes.items():
        table, model = frame.assign(y=y), f"y ~ s(a) + s(b) + s(c), {family}, d"
        peers = {
            "posterior": ("gam, REML", in_r("mgcv", f'gam({model}, method="REML")', table), 3),
            "mle": ("bam, discrete", in_r("mgcv", f"bam({model}, discrete=TRUE)", table), 1),
        }
        for k in (", k=10", ""):
            formula = f"y ~ s(a{k}) + s(b{k}) + s(c{k})"
            for method, (name, peer, target) in peers.items():
                call = partial(credo.regress, formula, table, method=method, rng=0)
                yield Row(
                    f"three smooths{k}, {family}, {method}",
                    best_time(call),
                    peer,
                    name,
                    target=target,
                )


def against_nutpie():
    """The peer gets Credo's own basis, with non-centred effects."""
    import pymc as pm

    frame, formula = r_table("MASS", "mcycle"), "accel ~ s(times)"
    x, y = ((frame[c] - frame[c].mean()).to_numpy() / frame[c].std() for c in ("times", "accel"))
    basis = credo.regress(formula, frame, method="mle").model.smooths[0].smooth.basis
    columns = basis.columns([frame["times"].to_numpy()])
    with pm.Model() as model:
        line, sd = pm.Normal("line", 0, 2.5, shape=2), pm.LogNormal("sd", 0, 2.5)
        effects = pm.Deterministic("effects", sd * pm.Normal("z", shape=len(columns)))
        pm.Normal(
            "y", line[0] + line[1] * x + effects @ columns, pm.Exponential("sigma", 1), observed=y
        )
    theirs = nutpie_rate(model, ["line", "sd", "effects", "sigma"])
    yield rate_row("a smooth of mcycle", credo_rate(formula, frame), theirs, 30)


def simulated_wide(columns, effects, rows=1100):
    rng = np.random.default_rng(columns + effects)
    x = lfilter([0.8], [1, -0.6], rng.standard_normal((rows, columns)))
    signal = x[:, rng.permutation(columns)[:effects]] @ rng.standard_normal(effects)
    y = signal + rng.normal(0, signal.std() / 2, rows)
    return pd.DataFrame(x).add_prefix("x").assign(y=y)


def wide_tables():
    from sklearn.linear_model import LassoCV, RidgeCV

    shapes = (1000, 8), (300, 30), (300, 300)
    cases = [(f"{k} effects among {p:,}", simulated_wide(p, k), "y", 100) for p, k in shapes]
    for name, outcome, others, rows in WIDE:
        frame = r_table("modeldata", name).drop(columns=others).sample(frac=1, random_state=0)
        cases.append((name, frame, outcome, rows))
    for name, frame, outcome, rows in cases:
        x, y = frame.drop(columns=outcome).to_numpy(float), frame[outcome].to_numpy()
        x = (x - x[:rows].mean(axis=0)) / np.where(
            x[:rows].std(axis=0) > 0, x[:rows].std(axis=0), 1
        )
        seconds, fit = timed(
            partial(credo.regress, f"{outcome} ~ .", frame[:rows], family="normal", rng=0)
        )
        assert fit.diagnostics.ok, fit.diagnostics.verdict
        with warnings.catch_warnings(action="ignore"):
            peer, lasso = timed(partial(LassoCV().fit, x[:rows], y[:rows]))
        peers = lasso, RidgeCV(ALPHAS).fit(x[:rows], y[:rows])
        best = min(np.sqrt(np.mean((each.predict(x[rows:]) - y[rows:]) ** 2)) for each in peers)
        score = fit.score(frame[rows:])
        yield Row(f"held-out error, {name}", score.rmse, best, "LassoCV or RidgeCV", "rmse", 0.95)
        yield Row("its intervals' coverage", 100 * score.coverage, unit="%")
        if x.shape[1] == 1000:
            yield Row("its time", seconds, peer, "LassoCV", target=0.1)


def wide_calibration(repeats=30, rows=100):
    """Means over simulated tables, whose standard errors are under 1% but for the last."""
    from sklearn.linear_model import LassoCV, RidgeCV

    rng = np.random.default_rng(0)
    for columns, effects in (1000, 8), (300, 30), (300, 300):
        found = []
        for _ in range(repeats):
            x = lfilter([0.8], [1, -0.6], rng.standard_normal((rows + 500, columns)))
            slopes = rng.standard_normal(columns) * (rng.permutation(columns) < effects)
            y = x @ slopes + rng.normal(0, (x @ slopes).std() / 2, len(x))
            frame = pd.DataFrame(x).add_prefix("x").assign(y=y)
            fit = credo.regress("y ~ .", frame[:rows], rng=rng)
            assert fit.diagnostics.ok, fit.diagnostics.verdict
            inside = (fit["lower"][1:-2] < slopes) & (slopes < fit["upper"][1:-2])
            with warnings.catch_warnings(action="ignore"):
                peers = [m.fit(x[:rows], y[:rows]) for m in (LassoCV(), RidgeCV(ALPHAS))]
            errors = [np.std(each.predict(x[rows:]) - y[rows:], mean=0.0) for each in peers]
            score = fit.score(frame[rows:])
            shares = score.coverage, inside.mean(), inside[slopes != 0].mean()
            found.append([score.rmse, *errors, *np.multiply(100, shares)])
        (ours, lasso, ridge, *shares), name = np.mean(found, 0), f"{effects} among {columns:,}"
        yield Row(
            f"mean error, {name}", ours, min(lasso, ridge), "LassoCV or RidgeCV", "rmse", 0.95
        )
        for what, share in zip(("new rows", "slopes", "slopes not 0"), shares, strict=True):
            yield Row(f"its coverage of {what}", share, unit="%")


def long_series():
    rng = np.random.default_rng(0)
    for method, sizes in (("mle", (10_000, 100_000)), ("posterior", (1000, 10_000))):
        for rows in sizes:
            x, shocks, noise = rng.standard_normal((3, rows))
            y = x + lfilter([0.6], [1, -0.8], shocks) + noise / 2
            table = {"t": np.arange(rows), "x": x, "y": y}
            call = partial(credo.regress, "y ~ x + ar1(t)", table, method=method, rng=0)
            yield Row(f"ar1 {method}, {rows:,} rows", best_time(call, 1))


def run():
    yield from coverage()
    if shutil.which("Rscript"):
        yield from held_out()
        yield from three_smooths()
    yield from against_nutpie()
    yield from wide_tables()
    yield from wide_calibration()
    yield from long_series()
