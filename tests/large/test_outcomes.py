"""Every family, modifier and parameter's formula streams to the fit that it gives in memory."""

import numpy as np
import polars as pl
import pytest

import credo
from tests.large.test_regression import as_dask, assert_same_posterior
from tests.regression import worlds
from tests.regression.test_modifiers import COMPILED, TRUTH, arguments, observe

pytestmark = pytest.mark.usefixtures("little_memory")
ROWS = 10_000


def assert_streams(formula, frame, options, parts, posterior=False):
    truth, folder = credo.regress(formula, frame, method="mle", **options), parts(frame)
    for source in (folder, as_dask(folder)):
        found = credo.regress(formula, source, method="mle", **options)
        assert found.coef == pytest.approx(truth.coef, rel=1e-6, abs=1e-8)
        assert found.sd == pytest.approx(truth.sd, rel=1e-5)
        assert found.loglik == pytest.approx(truth.loglik)
    if posterior:
        sampled = credo.regress(formula, frame, rng=1, route="hmc", **options)
        assert_same_posterior(credo.regress(formula, folder, rng=0, **options), sampled)


def modified(family, kind):
    rng = np.random.default_rng(0)
    return pl.DataFrame(observe(family, kind, TRUTH, rng.normal(size=ROWS), rng))


@pytest.mark.parametrize("family", worlds.ALL)
def test_a_family(family, parts):
    frame = pl.DataFrame(worlds.sample_table(family, ROWS))
    assert_streams("y ~ x", frame, worlds.options(family), parts)


@pytest.mark.parametrize(("family", "kind"), COMPILED)
def test_a_modifier(family, kind, parts):
    formula, options = arguments(family, kind)
    assert_streams(
        formula, modified(family, kind), options, parts, family in ("poisson", "weibull")
    )


@pytest.mark.parametrize(
    ("formula", "family"), [("surv(until, seen, entry=a) ~ x", "cox"), ("y ~ x; sigma ~ x", None)]
)
def test_a_baseline_hazard_and_a_formula_for_sigma(formula, family, parts):
    assert_streams(formula, modified("weibull", "entry"), {"family": family}, parts, True)
