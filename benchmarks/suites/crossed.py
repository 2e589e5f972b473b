"""Crossed and nested groups, and group MLEs, beside GPBoost, lme4 and glmm.

lme4's figures are its own timings of one call, and need ``Rscript``.
"""

import shutil
import warnings
from functools import partial

import numpy as np
import pandas as pd

import credo
from benchmarks.harness import Row, best_time, timed
from benchmarks.suites.outcomes import in_r
from benchmarks.tables import design, r_table


def simulated(family, rows, *sizes, nested=False):
    """Groupings g0, g1 and so on, of which the first may hold the second."""
    rng = np.random.default_rng(rows + sum(sizes))
    codes = [rng.integers(size, size=rows) for size in sizes]
    if nested:
        codes[0] = codes[1] % sizes[0]
    x = rng.normal(size=rows)
    eta = 0.5 * x + sum(
        rng.normal(0, 0.7, size)[own] for size, own in zip(sizes, codes, strict=True)
    )
    y = eta + rng.normal(size=rows) if family == "normal" else 1.0 * (eta > rng.logistic(size=rows))
    return pd.DataFrame({"y": y, "x": x} | {f"g{k}": own for k, own in enumerate(codes)})


def by_gpboost(frame, outcome, fixed, groupings, family):
    import gpboost

    likelihood = "gaussian" if family == "normal" else "bernoulli_logit"
    x = np.column_stack([np.ones(len(frame)), design(frame, fixed)])
    model = gpboost.GPModel(group_data=frame[groupings], likelihood=likelihood)
    return model.fit(y=frame[outcome].to_numpy(float), X=x)


def tables():
    """Each case's name, family, rows, outcome, fixed terms and groupings, and whether lme4 ends."""
    yield "InstEval", "normal", r_table("lme4", "InstEval"), "y", "service", ["s", "d"], True
    movies = r_table("dslabs", "movielens", ["rating", "year", "userId", "movieId"])
    yield "movielens", "normal", movies, "rating", "year", ["userId", "movieId"], True
    for family in ("normal", "logistic"):
        frame = simulated(family, 200_000, 9000, 7000)
        yield f"{family}, 9,000 × 7,000", family, frame, "y", "x", ["g0", "g1"], False
    frame = simulated("normal", 200_000, 7000, 28_000, nested=True)
    yield "28,000 nested in 7,000", "normal", frame, "y", "x", ["g0", "g1"], True


def several_groupings():
    for case, family, frame, outcome, fixed, groupings, with_lme4 in tables():
        formula = f"{outcome} ~ {fixed}" + "".join(f" + (1 | {name})" for name in groupings)
        fit = partial(credo.regress, formula, frame, family=family, rng=0)
        fit(method="mle")
        sampling, posterior = timed(fit)
        assert posterior.diagnostics.ok, posterior.diagnostics.verdict
        point = timed(partial(fit, method="mle"))[0]
        peer = timed(partial(by_gpboost, frame, outcome, fixed, groupings, family))[0]
        yield Row(f"{case}, posterior", sampling, peer, "GPBoost's point estimate", target=0.25)
        yield Row(f"{case}, mle", point, peer, "GPBoost")
        if with_lme4 and shutil.which("Rscript"):
            call = f"lmer({formula}, d, REML=FALSE)"
            peer = in_r("lme4", call, frame[[outcome, fixed, *groupings]])
            target = 2 if case == "InstEval" else None
            yield Row(f"{case}, posterior", sampling, peer, "lme4's point estimate", target=target)
            yield Row(f"{case}, mle", point, peer, "lme4", target=2)


def one_grouping():
    import glmm

    cbpp, use = r_table("lme4", "cbpp"), r_table("mlmRev", "Contraception")
    cbpp["y"], use["y"] = 1.0 * (cbpp["incidence"] > 0), 1.0 * (use["use"] == "Y")
    cases = [
        ("normal", name, formula, r_table(package, name))
        for package, name, formula in [
            ("datasets", "ChickWeight", "weight ~ Time + (Time | Chick)"),
            ("lme4", "sleepstudy", "Reaction ~ Days + (Days | Subject)"),
        ]
    ]
    cases += [
        ("logistic", "cbpp", "y ~ period + (1 | herd)", cbpp),
        ("logistic", "Contraception", "y ~ age + urban + livch + (1 | district)", use),
        ("poisson", "epil", "y ~ lbase + trt + lage + (1 | subject)", r_table("MASS", "epil")),
    ]
    for family in ("normal", "logistic"):
        frame = simulated(family, 100_000, 4000)
        cases.append((family, "100,000 rows in 4,000 groups", "y ~ x + (1 | g0)", frame))
    for family, name, formula, frame in cases:
        case, frame = f"{family}, {name}", frame.astype({formula.split()[-1][:-1]: "category"})
        options = {"family": family.replace("logistic", "binomial")}
        options = {"reml": False, "satterthwaite": False} if family == "normal" else options
        ours = best_time(partial(credo.regress, formula, frame, family=family, method="mle"))
        peer = best_time(partial(glmm.fit, frame, formula, **options))
        if len(frame) < 10_000:
            yield Row(f"{case}, mle", ours, peer + 0.01, "glmm, plus 10 ms", target=1)
        else:
            yield Row(f"{case}, mle", ours, peer, "glmm", target=2)


def run():
    with warnings.catch_warnings(action="ignore"):
        yield from one_grouping()
        yield from several_groupings()
