from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import credo
from tests.regression import worlds


def simulate(family, rows=300, seed=0, bend=0.0, groups=0):
    """Rows from the model ``y ~ a + g``, or with a square of ``a`` and group effects added."""
    rng = np.random.default_rng(seed)
    a, b, g = rng.normal(size=rows), rng.normal(size=rows), rng.choice(list("pqr"), rows)
    eta, site = (
        0.3 + 0.7 * a + 0.5 * (g == "q") + bend * (a * a - 1),
        np.arange(rows) % max(groups, 1),
    )
    if groups:
        eta = eta + 0.8 * rng.normal(size=groups)[site]
    errors = rng.normal(size=rows) if "probit" in family else rng.logistic(size=rows)
    if family in ("logistic", "probit"):
        y = (eta + errors > 0).astype(int)
    elif family.startswith("ordinal"):
        y = np.digitize(eta + errors, [-0.7, 0.4, 1.4])
    elif family == "softmax":
        y = np.array(list("uvw"))[
            (np.c_[0 * eta, eta, -eta] + rng.gumbel(size=(rows, 3))).argmax(1)
        ]
    elif family in ("poisson", "negbinomial"):
        y = rng.poisson(np.exp(eta) * (rng.gamma(2, 0.5, rows) if family == "negbinomial" else 1))
    else:
        y = 10 + eta + (rng.standard_t(4, rows) if family == "student" else rng.normal(size=rows))
    return pd.DataFrame({"y": y, "a": a, "b": b, "g": g, "site": site})


@cache
def fitted(family, formula="y ~ a + g", groups=0):
    data = simulate(family, groups=groups)
    return credo.regress(formula, data, family=family, rng=0), data


@cache
def world(family, formula="y ~ x"):
    """A fit to rows from any family."""
    data = pd.DataFrame(worlds.sample_table(family))
    return credo.regress(formula, data, rng=0, **worlds.options(family)), data


@pytest.fixture(name="world")
def world_fixture():
    return world


@pytest.fixture(name="simulate")
def simulate_fixture():
    return simulate


@pytest.fixture(name="fitted")
def fitted_fixture():
    return fitted


@pytest.fixture
def reloaded(tmp_path):
    """A fit as it comes back from a file, without its rows."""

    def again(fit):
        fit.save(tmp_path / "again.credo")
        return credo.load(tmp_path / "again.credo")

    return again


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
