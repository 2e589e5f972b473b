"""Regression posteriors beside nutpie, on real tables.

nutpie gets the same model at its best: centred and scaled columns, and Credo's default priors.
"""

import os

import numpy as np

from benchmarks.samplers import credo_rate, mean_row, nutpie_rate, rate_row
from benchmarks.tables import design, r_table

BINARY = [
    ("logistic", "MASS", "birthwt", "low ~ age + lwt + C(race) + smoke + ptl + ht + ui + ftv"),
    ("probit", "carData", "Mroz", "lfp ~ k5 + k618 + age + wc + hc + lwg + inc"),
    ("logistic", "carData", "Wells", "switch ~ arsenic + distance + education + association"),
    (
        "logistic",
        "modeldata",
        "credit_data",
        "Status ~ Seniority + Home + Time + Age + Marital + Records + Job + Expenses + Income"
        " + Assets + Debt + Amount + Price",
    ),
    ("probit", "ISLR", "Default", "default ~ balance + income + student"),
    (
        "logistic",
        "AER",
        "CPS1988",
        "parttime ~ wage + education + experience + ethnicity + smsa + region",
    ),
]
OTHERS = [
    ("normal", "carData", "Prestige", "prestige ~ income + women + education * type"),
    ("normal", "AER", "CPS1988", "wage ~ education + experience + ethnicity + smsa + region"),
    ("student", "MASS", "Boston", "medv ~ crim + nox + rm + dis + ptratio + lstat"),
    ("student", "carData", "SLID", "wages ~ education + age + sex + language"),
    ("softmax", "carData", "Womenlf", "partic ~ hincome + children + region"),
    ("softmax", "carData", "Chile", "vote ~ statusquo + income + age + sex + education"),
    ("ordinal-logit", "AER", "Affairs", "rating ~ age + yearsmarried + children + religiousness"),
    ("ordinal-logit", "carData", "BEPS", "Blair ~ age + Europe + gender + vote"),
    ("ordinal-probit", "AER", "Affairs", "rating ~ age + yearsmarried + children + religiousness"),
    ("ordinal-probit", "carData", "BEPS", "Blair ~ age + Europe + gender + vote"),
    ("poisson", "carData", "Ornstein", "interlocks ~ assets + nation + sector"),
    ("poisson", "AER", "NMES1988", "visits ~ hospital + health + chronic + gender + school"),
    ("negbinomial", "MASS", "quine", "Days ~ Eth + Sex + Age + Lrn"),
    ("negbinomial", "AER", "NMES1988", "visits ~ hospital + health + chronic + gender + school"),
]


def pymc_model(family, x, outcome):
    import pymc as pm

    x = (x - x.mean(axis=0)) / x.std(axis=0)
    levels, codes = np.unique(outcome, return_inverse=True)
    measured = family in ("normal", "student")
    y = (outcome - outcome.mean()) / outcome.std() if measured else outcome
    width = 2.5 / 1.6 if "probit" in family else 2.5
    each = (len(levels) - 1,) if family == "softmax" else ()
    with pm.Model() as model:
        eta = x @ pm.Normal("slopes", 0, width, shape=(x.shape[1], *each))
        if not family.startswith("ordinal"):
            eta += pm.Normal("intercept", 0, width, shape=each)
        if measured:
            sigma = pm.Exponential("sigma", 1)
        if family == "normal":
            pm.Normal("y", eta, sigma, observed=y)
        elif family == "student":
            pm.StudentT("y", nu=pm.Gamma("df", 2, 0.1), mu=eta, sigma=sigma, observed=y)
        elif family == "logistic":
            pm.Bernoulli("y", logit_p=eta, observed=codes)
        elif family == "probit":
            pm.Potential("y", pm.logcdf(pm.Normal.dist(), (2 * codes - 1) * eta).sum())
        elif family == "softmax":
            logits = pm.math.concatenate([np.zeros((len(x), 1)), eta], axis=1)
            pm.Categorical("y", logit_p=logits, observed=codes)
        elif family == "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        elif family == "negbinomial":
            shape = pm.LogNormal("shape", 1, 2)
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=shape, observed=y)
        else:
            errors, kind = (
                (pm.Normal, pm.OrderedProbit)
                if "probit" in family
                else (pm.Logistic, pm.OrderedLogistic)
            )
            start, ordered = (
                np.linspace(-1, 1, len(levels) - 1),
                pm.distributions.transforms.ordered,
            )
            cuts = errors("cuts", 0, 1, shape=len(start), transform=ordered, initval=start)
            kind("y", eta=eta, cutpoints=cuts, observed=codes, compute_p=False)
    return model


def compare(family, package, name, formula, target):
    outcome, right_side = formula.split(" ~ ")
    frame = r_table(package, name)
    x = design(frame, right_side)
    model = pymc_model(family, x, frame[outcome].to_numpy())
    ours = credo_rate(formula, frame, family=family)
    theirs = nutpie_rate(model, [variable.name for variable in model.free_RVs])
    return rate_row(f"{family}, {name}, {len(x):,} × {x.shape[1] + 1}", ours, theirs, target)


def run():
    """The environment variable ``FAMILIES`` may list the families to run."""
    wanted = os.environ.get("FAMILIES", "")
    rows = []
    for case in BINARY:
        if not wanted or case[0] in wanted.split():
            rows.append(compare(*case, target=25))
            yield rows[-1]
    if rows:
        yield mean_row("logistic and probit, geometric mean", rows, 70)
    for case in OTHERS:
        if not wanted or case[0] in wanted.split():
            yield compare(*case, target=25)
