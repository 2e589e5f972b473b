"""Cross-validation beside ArviZ, effects beside Bambi, and both on a million rows."""

import logging
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd

import credo
from benchmarks.harness import Row, best_time, timed

FORMULA = "y ~ a * b + c + g"


def table(rows, family, extra=0):
    rng = np.random.default_rng(0)
    names = [*"abc", *(f"x{j}" for j in range(extra))]
    data = pd.DataFrame(rng.normal(size=(rows, len(names))), columns=names)
    data["g"] = pd.Categorical.from_codes(rng.integers(3, size=rows), [*"pqr"])
    eta = 0.2 + 0.6 * data.a - 0.3 * data.b + 0.2 * data.a * data.b + 0.4 * (data.g == "q")
    outcomes = {"logistic": 1 * (rng.logistic(eta) > 0), "normal": rng.normal(eta)}
    return data.assign(y=outcomes[family])


def beside_peers(family, bambi_family, extra=0):
    """The peers get 4,000 of Credo's draws, their usual number, and Credo at least as many."""
    import arviz
    import bambi

    data, formula = table(2000, family, extra), FORMULA + "".join(f" + x{j}" for j in range(extra))
    fit = credo.regress(formula, data, family=family, rng=0)
    model = bambi.Model(formula, data, family=bambi_family)
    model.build()
    draws = {name: values.ravel()[:4000].reshape(4, 1000) for name, values in fit.draws.items()}
    draws["g"] = np.stack([draws.pop("g[q]"), draws.pop("g[r]")], axis=-1)

    def posterior():
        return arviz.from_dict(posterior=draws, dims={"g": ["g_dim"]}, coords={"g_dim": [*"qr"]})

    def their_loo():
        return arviz.loo(model.compute_log_likelihood(posterior(), inplace=False)).elpd_loo

    def their_slope():
        found = bambi.interpret.slopes(model, posterior(), wrt="a", average_by=True)
        return found["estimate"].item()

    cases = [
        ("LOO", lambda: fit.loo().elpd, their_loo, "ArviZ", 0.5),
        ("average slope", lambda: fit.effects("a")["mean"][0], their_slope, "Bambi", 0.003),
    ]
    for name, ours, theirs, peer, tolerance in cases:
        assert abs(ours() - theirs()) < tolerance, name
        seconds = min(timed(theirs)[0] for _ in range(2))
        yield Row(
            f"{name}, {family}, 2,000 × {7 + extra}", best_time(ours), seconds, peer, target=10
        )


def on_a_million_rows():
    fit = credo.regress(FORMULA, table(1_000_000, "logistic"), rng=0)
    calls = {
        "predictions": fit.predict,
        "average slope": lambda: fit.effects("a"),
        "LOO": fit.loo,
        "checks": fit.check,
    }
    for name, call in calls.items():
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(f"{name}, logistic, 1M rows", timed(call)[0])
        yield Row(f"{name}, logistic, 1M rows: peak memory added", peak / 2**20, unit="MB")


def costly_averages():
    """Those whose every prediction is a curve, an area or several probabilities."""
    for rows in (200, 200_000):
        data = table(rows, "normal")
        data = data.assign(
            time=np.exp(data.y / 2), seen=data.c < 1, level=data.y.round().clip(-1, 2)
        )
        cox = credo.regress("surv(time, seen) ~ a * b + g", data, family="cox", rng=0)
        ordinal = credo.regress("level ~ a * b + g", data, family="ordinal-logit", rng=0)
        calls = {
            "Cox, marginal means": partial(cox.means, "g"),
            "Cox, survival curves": partial(cox.survival, by="g"),
            "ordinal, average effects": ordinal.effects,
        }
        for name, call in calls.items():
            yield Row(f"{name}, {rows:,} rows", best_time(call, repeats=2))


def run():
    logging.getLogger("__bambi_interpret__").disabled = logging.getLogger("bambi").disabled = True
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield from beside_peers("logistic", "bernoulli")
        yield from beside_peers("logistic", "bernoulli", extra=24)
        yield from beside_peers("normal", "gaussian")
    yield from costly_averages()
    yield from on_a_million_rows()
