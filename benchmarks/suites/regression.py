"""Maximum likelihood beside the fastest peer, and the checked posterior of a large table.

Credo starts from a data frame and a formula. The peers are handed a ready design matrix.
"""

import tracemalloc
import warnings

import credo
from benchmarks.harness import Row, best_time
from benchmarks.tables import made_up
from credo.likelihoods.families import FAMILIES


def peers(family, x, y, slow):
    """Each peer's fit, by name. statsmodels is left out of ``slow`` cases that others can fit."""
    import glum
    import statsmodels.api as sm
    from sklearn import linear_model
    from statsmodels.miscmodels.ordinal_model import OrderedModel
    from statsmodels.miscmodels.tmodel import TLinearModel

    full = sm.add_constant(x)

    def glm(kind):
        return lambda: glum.GeneralizedLinearRegressor(family=kind, alpha=0).fit(x, y)

    def classifier(solver):
        return lambda: linear_model.LogisticRegression(C=float("inf"), solver=solver).fit(x, y)

    def ordered(errors):
        return lambda: OrderedModel(y, x, distr=errors).fit(method="bfgs", maxiter=500, disp=0)

    def stats(kind, **options):
        return lambda: kind(y, full).fit(disp=0, **options)

    poisson = linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky")
    found = {
        "normal": {
            "scikit-learn": lambda: linear_model.LinearRegression().fit(x, y),
            "glum": glm("normal"),
            "statsmodels": lambda: sm.OLS(y, full).fit().bse,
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
            "scikit-learn": lambda: poisson.fit(x, y),
            "glum": glm("poisson"),
            "statsmodels": stats(sm.Poisson),
        },
        "negbinomial": {"statsmodels": stats(sm.NegativeBinomial, maxiter=200)},
    }[family]
    return {k: v for k, v in found.items() if not (slow and len(found) > 1 and k == "statsmodels")}


def fastest_peer(family, frame):
    x, y = frame.drop("y").to_numpy(), frame["y"].to_numpy()
    with warnings.catch_warnings(action="ignore"):
        fits = peers(family, x, y, slow=x.size > 1e7)
        return min((best_time(fit, repeats=3, budget=2), name) for name, fit in fits.items())


def run():
    frame = made_up("logistic", 1_000_000, 30)
    peer = fastest_peer("logistic", frame)
    for method, target in (("mle", 3), ("posterior", 1)):
        ours = best_time(lambda method=method: credo.regress("y ~ .", frame, method=method, rng=0))
        yield Row(f"logistic {method}, 1,000,000 × 30", ours, *peer, target=target)
    tracemalloc.start()
    credo.regress("y ~ .", frame, rng=0)
    peak, size = tracemalloc.get_traced_memory()[1] / 1e6, frame.estimated_size() / 1e6
    tracemalloc.stop()
    yield Row("its peak memory, table included", size + peak, 2 * size, "twice the table", "MB", 1)

    for family in FAMILIES:
        for rows, columns in ((500, 6), (100_000, 12)):
            frame = made_up(family, rows, columns)
            ours = best_time(
                lambda f=family, t=frame: credo.regress("y ~ .", t, family=f, method="mle").coef
            )
            target = 30 if family.startswith("ordinal") else 2
            yield Row(
                f"{family} mle, {rows:,} × {columns}",
                ours,
                *fastest_peer(family, frame),
                target=target,
            )
