"""Predictions with bounds from a posterior, beside statsmodels' from a point estimate.

The peer gets its design matrix ready made, which is quicker than its formulas. Where it has no
bounds of the same kind, the row gives Credo's time alone. Calls are warm, so a fit's tables of
draws, which take about 1 ms, are made already.
"""

import logging
import warnings
from functools import cache, partial

import numpy as np

import credo
from benchmarks.harness import Row, best_time
from benchmarks.tables import made_up

SIZES = 100, 3000, 300_000
SLOPES = " + ".join(f"x{j}" for j in range(6))


@cache
def rows_of(family):
    """The first 500 are fitted, and the rest are new."""
    frame, rng = made_up(family, 500 + max(SIZES), 6), np.random.default_rng(0)
    return frame.assign(g=rng.integers(30, size=len(frame)), seen=rng.random(len(frame)) < 0.7)


def table(family):
    return rows_of(family)[:500].copy()


def matrix(frame):
    return frame.filter(like="x").assign(intercept=1.0)


def peers(family, frame):
    """The calls that statsmodels has for a design matrix, by the interval that they give."""
    import statsmodels.api as sm
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    y, x = frame["y"], matrix(frame)
    if family == "softmax":
        return {None: sm.MNLogit(y, x).fit(disp=0).predict}
    if family == "ordinal-logit":
        ordinal = OrderedModel(y, x.filter(like="x"), distr="logit").fit(disp=0)
        return {None: lambda new: ordinal.predict(new.filter(like="x"))}
    models = {"normal": sm.OLS, "logistic": sm.Logit, "poisson": sm.Poisson}
    fit = models.get(family, sm.NegativeBinomialP)(y, x).fit(disp=0)
    calls = {"mean": lambda new: fit.get_prediction(new).summary_frame()}
    if family == "normal":
        calls["outcome"] = calls["mean"]
    elif family != "logistic":
        calls["outcome"] = lambda new: fit.get_distribution(new).interval(0.95)
    return calls


def timings(case, family, fit, theirs=None, target=0.2, **options):
    for rows in SIZES:
        new = rows_of(family)[-rows:].drop(columns="y").copy()
        ours = best_time(partial(fit.predict, new, **options), budget=2)
        if theirs is None:
            yield Row(f"{case}, {rows:,} rows", ours)
        else:
            x = matrix(new)
            peer = best_time(lambda x=x: theirs(x.copy()), budget=2)
            yield Row(f"{case}, {rows:,} rows", ours, peer, "statsmodels", target=target)


def families():
    for family in ("normal", "logistic", "poisson", "negbinomial", "softmax", "ordinal-logit"):
        frame = table(family)
        fit = credo.regress(f"y ~ {SLOPES}", frame, family=family, rng=0)
        for interval, theirs in ({"mean": None} | peers(family, frame)).items():
            case = f"{family}, {f'bounds on the {interval}' if interval else 'probabilities'}"
            yield from timings(case, family, fit, theirs, interval=interval)


def other_models():
    frame = table("logistic")
    theirs = peers("logistic", frame)["mean"]
    point = credo.regress(f"y ~ {SLOPES}", frame, method="mle")
    yield from timings("logistic mle", "logistic", point, theirs, target=2)
    separated = credo.regress(f"y ~ {SLOPES}", frame.assign(y=frame["x0"] > 0), rng=0)
    yield from timings("separated logistic", "logistic", separated, theirs)
    effects = np.random.default_rng(2).normal(size=30)[frame["g"]]
    frame["y"] = np.random.default_rng(3).logistic(effects + frame["y"]) > 0.5
    grouped = credo.regress(f"y ~ {SLOPES} + (1 | g)", frame, rng=0)
    for groups in ("own", "average", "new"):
        yield from timings(f"logistic with groups, {groups}", "logistic", grouped, groups=groups)
    frame = table("normal").assign(y=lambda rows: np.exp(rows["y"]))
    cox = credo.regress(f"surv(y, seen) ~ {SLOPES}", frame, family="cox", rng=0)
    yield from timings("Cox, restricted means", "normal", cox)


def run():
    logging.getLogger("credo").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        yield from families()
        yield from other_models()
