"""Maximum likelihood beside the fastest peer, and the checked posterior of a large table.

Every tool starts from the same pandas frame, whose text the peers code with ``get_dummies``. A
further row for each small table hands them a ready NumPy design matrix instead, while Credo still
starts from the frame and a formula.
"""

import contextlib
import tracemalloc
import warnings

import pandas as pd

import credo
from benchmarks.harness import Row, best_time
from benchmarks.tables import made_up, r_table

AFFAIRS = "AER", "Affairs", "rating age yearsmarried children religiousness"
REAL = {
    "normal": ("carData", "Prestige", "prestige income women education type"),
    "student": ("carData", "Salaries", "salary rank discipline yrs_service sex"),
    "logistic": ("carData", "Arrests", "released colour age sex employed citizen checks"),
    "probit": ("carData", "Mroz", "lfp k5 k618 age wc hc lwg inc"),
    "softmax": ("carData", "Womenlf", "partic hincome children region"),
    "ordinal-probit": AFFAIRS,
    "ordinal-logit": AFFAIRS,
    "poisson": ("datasets", "warpbreaks", "breaks wool tension"),
    "negbinomial": ("MASS", "quine", "Days Eth Sex Age Lrn"),
}


def real(family):
    """A small table from R with text among its predictors, and a numeric outcome ``y``."""
    package, name, columns = REAL[family]
    frame = r_table(package, name, columns.split())
    y = frame.pop(columns.split()[0])
    return name, frame.assign(y=y if y.dtype.kind in "if" else pd.factorize(y, sort=True)[0])


def peers(family, frame, ready):
    """Each peer's fit, by name. statsmodels sits out the largest table, where it is far behind."""
    import glum
    import statsmodels.api as sm
    from sklearn import linear_model
    from statsmodels.miscmodels.ordinal_model import OrderedModel
    from statsmodels.miscmodels.tmodel import TLinearModel

    x, y = frame.drop(columns="y"), frame["y"]
    text = x.select_dtypes("number").shape != x.shape
    if ready:
        x, y = x.to_numpy(), y.to_numpy()
        matrix = sm.add_constant(x)

    def coded():
        return pd.get_dummies(x, drop_first=True, dtype=float) if text else x

    def full():
        return matrix if ready else coded().assign(intercept=1.0)

    def glm(kind):
        return lambda: glum.GeneralizedLinearRegressor(family=kind, alpha=0).fit(coded(), y)

    def classifier(solver):
        options = {"C": float("inf"), "solver": solver}
        return lambda: linear_model.LogisticRegression(**options).fit(coded(), y)

    def ordered(errors):
        options = {"method": "bfgs", "maxiter": 500, "disp": 0}
        return lambda: OrderedModel(y, coded(), distr=errors).fit(**options)

    def stats(kind, **options):
        return lambda: kind(y, full()).fit(disp=0, **options)

    poisson = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky")
    found = {
        "normal": {
            "scikit-learn": lambda: linear_model.LinearRegression().fit(coded(), y),
            "glum": glm("normal"),
            "statsmodels": lambda: sm.OLS(y, full()).fit().bse,
        },
        "student": {"statsmodels": stats(TLinearModel, method="bfgs", maxiter=500)},
        "logistic": {
            "scikit-learn": classifier("newton-cholesky"),
            "glum": glm("binomial"),
            "statsmodels": stats(sm.Logit),
        },
        "probit": {"statsmodels": stats(sm.Probit)},
        "softmax": {
            "scikit-learn": classifier("newton-cholesky"),
            "scikit-learn lbfgs": classifier("lbfgs"),
            "statsmodels": stats(sm.MNLogit),
        },
        "ordinal-probit": {"statsmodels": ordered("probit")},
        "ordinal-logit": {"statsmodels": ordered("logit")},
        "poisson": {
            "scikit-learn": lambda: poisson.fit(coded(), y),
            "glum": glm("poisson"),
            "statsmodels": stats(sm.Poisson),
        },
        "negbinomial": {"statsmodels": stats(sm.NegativeBinomial, maxiter=200)},
    }[family]
    return {k: v for k, v in found.items() if x.size < 1e7 or k != "statsmodels"}


def fastest_peer(family, frame, ready=False):
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
        fits = peers(family, frame, ready)
        return min((best_time(fit, repeats=3, budget=2), name) for name, fit in fits.items())


def ours(family, frame, method="mle"):
    return best_time(lambda: credo.regress("y ~ .", frame, family=family, method=method, rng=0).sd)


def run():
    frame = made_up("logistic", 1_000_000, 30)
    peer = fastest_peer("logistic", frame)
    for method, target in (("mle", 3), ("posterior", 1)):
        seconds = ours("logistic", frame, method)
        yield Row(f"logistic {method}, 1,000,000 × 30", seconds, *peer, target=target)
    tracemalloc.start()
    credo.regress("y ~ .", frame, rng=0)
    peak, size = tracemalloc.get_traced_memory()[1] / 1e6, frame.memory_usage().sum() / 1e6
    tracemalloc.stop()
    yield Row("its peak memory, table included", size + peak, 2 * size, "twice the table", "MB", 1)

    for family in REAL:
        target = 30 if family.startswith("ordinal") else 2
        name, frame = real(family)
        case = f"{family} mle, {name}, {len(frame):,} rows"
        yield Row(case, ours(family, frame), *fastest_peer(family, frame), target=target)
        for rows, columns in ((500, 6), (10_000, 8), (100_000, 12)):
            frame, case = made_up(family, rows, columns), f"{family} mle, {rows:,} × {columns}"
            seconds = ours(family, frame)
            yield Row(case, seconds, *fastest_peer(family, frame), target=target)
            if rows < 1000:
                yield Row(
                    f"{case}, peer's matrix ready", seconds, *fastest_peer(family, frame, True)
                )
