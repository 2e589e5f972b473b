"""The rest of a day's regression work: wide tables, large factors and groups."""

import warnings
from functools import partial

import numpy as np
import pandas as pd

import credo
from benchmarks.harness import Row, best_time, timed
from benchmarks.suites.regression import fastest_peer, ours
from benchmarks.tables import made_up, r_table


def beside(case, mine, theirs, peer):
    return Row(case, best_time(mine), best_time(theirs, repeats=3, budget=2), peer, target=2)


def estimate(formula, frame, **options):
    return lambda: credo.regress(formula, frame, method="mle", **options).sd


def wide_tables():
    for family in ("normal", "logistic"):
        frame = made_up(family, 5000, 200)
        case = f"{family} mle, 5,000 × 200"
        yield Row(case, ours(family, frame), *fastest_peer(family, frame), target=2)


def large_factor():
    import glum

    rng = np.random.default_rng(0)
    levels, x = pd.Categorical(rng.integers(3000, size=200_000)), rng.normal(size=200_000)
    frame = pd.DataFrame({"g": levels, "x": x, "y": rng.poisson(np.exp(1 + 0.3 * x))})
    peer = glum.GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    return beside(
        "poisson mle, 200,000 rows, a factor of 3,000 levels",
        estimate("y ~ x + g", frame, family="poisson"),
        lambda: peer.fit(frame[["x", "g"]], frame["y"]),
        "glum",
    )


def formulas():
    import statsmodels.formula.api as smf

    small, terms = made_up("normal", 500, 6), " + ".join(made_up("normal", 9, 6).columns[:-1])
    yield beside(
        "normal mle, 500 × 6, both from a formula",
        estimate(f"y ~ {terms}", small),
        lambda: smf.ols(f"y ~ {terms}", small).fit().bse,
        "statsmodels",
    )
    wells = r_table("carData", "Wells").assign(y=lambda table: 1.0 * (table["switch"] == "yes"))
    yield beside(
        "logistic mle with a spline, Wells, 3,020 rows",
        estimate("y ~ spline(arsenic, 5) + distance * association", wells),
        lambda: smf.logit("y ~ bs(arsenic, 5) + distance * association", wells).fit(disp=0),
        "statsmodels",
    )
    sleep = r_table("lme4", "sleepstudy")
    for effects in ("1", "Days"):
        model = {"groups": "Subject", "re_formula": f"~{effects}"}
        yield beside(
            f"normal mle with ({effects} \\| Subject), sleepstudy",
            estimate(f"Reaction ~ Days + ({effects} | Subject)", sleep),
            lambda model=model: smf.mixedlm("Reaction ~ Days", sleep, **model).fit(reml=False),
            "statsmodels",
        )


def summaries():
    import statsmodels.api as sm

    frame = made_up("logistic", 500, 6)
    fit = credo.regress("y ~ .", frame, rng=0)
    peer = sm.Logit(frame["y"], frame.drop(columns="y").assign(intercept=1.0)).fit(disp=0)
    return beside("summary", lambda: str(fit.summary()), lambda: str(peer.summary()), "statsmodels")


def hard_posteriors():
    cases = {
        "nearly separated, Caravan, 5,822 × 86": ("Purchase ~ .", r_table("ISLR", "Caravan")),
        "logistic, 10,000 × 2,000": ("y ~ .", made_up("logistic", 10_000, 2000)),
    }
    for case, given in cases.items():
        seconds, fit = timed(partial(credo.regress, *given, rng=0))
        assert fit.diagnostics.ok, fit.diagnostics.verdict
        if "separated" in case:
            yield Row(f"posterior, {case}", seconds)
        else:
            point = timed(partial(credo.regress, *given, method="mle"))[0]
            yield Row(f"posterior, {case}", seconds, point, "its own mle", target=0.05)


def run():
    with warnings.catch_warnings(action="ignore"):
        yield from wide_tables()
        yield large_factor()
        yield from formulas()
        yield summaries()
        yield from hard_posteriors()
