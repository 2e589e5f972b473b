"""A formula for each parameter of every family."""

import numpy as np
import pytest
from scipy import optimize

import credo
from credo.families.registry import find_family
from tests.regression import worlds

PAIRS = [(name, each) for name in worlds.ALL for each in find_family(name).parameters]
SLEEP = worlds.r_table("lme4", "sleepstudy")


@pytest.mark.parametrize(("family", "parameter"), PAIRS, ids=lambda x: getattr(x, "name", x))
def test_the_estimate_is_the_top_of_an_independent_likelihood(family, parameter):
    table, name = worlds.sample_table(family, rows=1500), parameter.name
    formula = f"y ~ x; {name} ~ z + I(x > 0) + offset(x / 10)"
    fit = credo.regress(formula, table, method="mle", **worlds.options(family))
    columns = np.array([np.ones(1500), table["z"], table["x"] > 0])
    own = np.char.startswith([*fit.coef], f"{name}/")

    def cost(point):
        values = parameter.link.inverse(point[own] @ columns + table["x"] / 10)
        truth = dict(zip(fit.coef, point, strict=True)) | {name: values}
        return -worlds.log_likelihood(family, truth, table["x"], table["y"])

    best = fit["estimate"]
    assert fit.loglik == pytest.approx(-cost(best), abs=1e-7)
    axes = np.linalg.cholesky(fit.cov)
    gradient = optimize.approx_fprime(0 * best, lambda z: cost(best + axes @ z), 1e-5)
    assert abs(gradient).max() < 1e-4
    falls = [cost(best + a / 50) + cost(best - a / 50) - 2 * cost(best) for a in axes.T]
    np.testing.assert_allclose(falls, 1 / 50**2, rtol=2e-3)


def test_unequal_spread_beside_groups_is_glmmtmbs():
    fit = credo.regress("Reaction ~ Days + (1 | Subject); sigma ~ Days", SLEEP, method="mle")
    assert fit.loglik == pytest.approx(-891.9118793, abs=1e-5)
    # glmmTMB models the log of the variance.
    wanted = [252.83376, 10.092993, 6.0693083 / 2, 0.1663808 / 2]
    np.testing.assert_allclose(fit["estimate"][:4], wanted, rtol=1e-4)
    np.testing.assert_allclose(fit["sd"][:4], [8.01715, 0.802913, 0.126847, 0.0254765], rtol=2e-3)


def test_groups_in_the_formula_for_sigma_are_learned_predicted_and_saved(tmp_path):
    rng, g = np.random.default_rng(0), np.arange(1200) % 30
    sds = 1e4 * np.exp(0.6 * rng.normal(size=30))
    table = {"g": g, "y": 5e6 + 1e4 * rng.normal(size=30)[g] + sds[g] * rng.normal(size=1200)}
    fit = credo.regress("y ~ (1 | g); sigma ~ (1 | g)", table, rng=0)
    assert fit.diagnostics.ok
    name = "sigma/sd(Intercept|g)"
    assert abs(fit.coef[name] - 0.6) < 3 * fit.sd[name]
    fit.save(tmp_path / "fit.credo")
    found = credo.load(tmp_path / "fit.credo").predict({"g": np.arange(30)}, interval="outcome")
    ratios = np.log((found["upper"] - found["lower"]).to_numpy() / (3.92 * sds))
    assert np.sqrt(np.mean(ratios**2)) < 1.5 / np.sqrt(2 * 40)


def test_the_default_priors_do_not_depend_on_units():
    moved = SLEEP.assign(Reaction=1e-6 * SLEEP.Reaction + 3, Days=1e3 * SLEEP.Days + 2e9)
    one, other = (
        credo.regress("Reaction ~ Days; sigma ~ Days", table[:14], method="map")
        for table in (SLEEP, moved)
    )
    assert other.coef["sigma/Days"] * 1e3 == pytest.approx(one.coef["sigma/Days"], rel=1e-5)
    assert other.coef["Days"] * 1e9 == pytest.approx(one.coef["Days"], rel=1e-5)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Reaction ~ Days; sigm ~ Days", {}, 'no parameter "sigm".*"sigma"'),
        ("Days ~ 1; shape ~ Reaction", {"family": "poisson"}, "only its mean"),
        ("Reaction ~ Days; sigma ~ Days", {"se": "Subject"}, "With se="),
        ("Reaction ~ 1; sigma ~ Days + I(2 * Days)", {"method": "mle"}, "sigma/Days.*collinear"),
    ],
)
def test_a_formula_that_cannot_be_fitted_is_refused(formula, options, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.regress(formula, SLEEP, **options)
