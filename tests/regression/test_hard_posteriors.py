"""Posteriors that are far from Gaussian, and the choice between the routes."""

import numpy as np
import pytest
from scipy import special

import credo
from tests.regression import worlds


def sparse_columns(rng):
    x = 1.0 * (rng.random((1500, 100)) < 0.01)
    y = rng.random(1500) < special.expit(x @ rng.normal(0, 4, 100) - 3)
    return {f"x{j}": x[:, j] for j in range(100)} | {"y": y}


def rare_level(rng):
    g, y = rng.choice(["a", "b"], 4000), rng.random(4000) < 0.3
    g[:3], y[:3] = "c", False
    return {"g": g, "y": y}


HARD = {
    "separation": lambda rng: {"x": (x := rng.normal(size=500)), "y": x > 0},
    "twenty rows": lambda rng: (
        dict(zip("abc", rng.normal(size=(3, 20)), strict=True)) | {"y": rng.random(20) < 0.3}
    ),
    "a rare level": rare_level,
    "timestamps": lambda rng: {
        "t": 1.7e9 + np.arange(200),
        "y": rng.random(200) < np.arange(200) / 200,
    },
    "sparse columns": sparse_columns,
    "more columns than rows": lambda rng: (
        {f"x{j}": rng.normal(size=15) for j in range(30)} | {"y": np.arange(15) % 2}
    ),
}


@pytest.mark.parametrize("family", ["logistic", "probit"])
@pytest.mark.parametrize("case", HARD)
def test_hard_posteriors_pass_untuned(case, family):
    fit = credo.regress("y ~ .", HARD[case](np.random.default_rng(0)), family=family, rng=0)
    assert fit.diagnostics.ok
    assert fit.diagnostics.route == "hmc"


def test_separation_under_wide_priors_against_quadrature():
    x = np.random.default_rng(0).normal(size=60)
    priors = dict.fromkeys(["Intercept", "x"], credo.Normal(0, 100))
    fit = credo.regress("y ~ x", {"x": x, "y": x > 0}, priors=priors, rng=0)
    slope, ratio = np.ix_(np.arange(0.25, 500, 0.5), np.linspace(-0.6, 0.6, 601))
    log_density = sum(special.log_expit(np.sign(each) * slope * (ratio + each)) for each in x)
    mass = (np.exp(log_density - slope**2 * (1 + ratio**2) / 2e4) * slope).sum(axis=1)
    assert fit.diagnostics.ok
    for edge in (30, 120):
        share = mass[slope[:, 0] < edge].sum() / mass.sum()
        error = 4 * (share * (1 - share) / fit.diagnostics.tail_ess) ** 0.5
        assert np.mean(fit.draws["x"] < edge) == pytest.approx(share, abs=error)


@pytest.mark.parametrize(
    ("route", "rows", "centre", "routes"),
    [
        ("gaussian", 30_000, 0, {"gaussian"}),
        ("auto", 100_000, 0, {"gaussian"}),
        ("auto", 400, -2, {"hmc"}),
    ],
)
def test_calibration_of_each_route(route, rows, centre, routes):
    rng, levels, taken = np.random.default_rng(3), [], set()
    priors, x = (
        {"Intercept": credo.Normal(centre, 0.5), "x": credo.Normal(0, 0.5)},
        rng.normal(size=rows),
    )
    for _ in range(80):
        truth = {"Intercept": rng.normal(centre, 0.5), "x": rng.normal(0, 0.5)}
        y = rng.logistic(size=rows) < truth["Intercept"] + truth["x"] * x
        fit = credo.regress("y ~ x", {"x": x, "y": 1.0 * y}, priors=priors, route=route, rng=rng)
        assert fit.diagnostics.ok
        taken.add(fit.diagnostics.route)
        levels.append([np.mean(fit.draws[name] < value) for name, value in truth.items()])
    assert taken == routes
    worlds.assert_uniform(np.array(levels))


def test_the_gaussian_fails_its_check_where_it_is_wrong():
    table = rare_level(np.random.default_rng(0))
    fit = credo.regress("y ~ g", table, route="gaussian", rng=0)
    assert not fit.diagnostics.ok
    assert "DO NOT TRUST" in fit.summary()


def test_too_little_effort_fails_loudly(cli, tmp_path):
    import polars as pl

    pl.DataFrame(sparse_columns(np.random.default_rng(0))).write_csv(tmp_path / "t.csv")
    status, out, _ = cli("fit", tmp_path / "t.csv", "y ~ .", "--effort", 0.0001)
    assert status == 3
    assert "DO NOT TRUST" in out


def test_a_student_posterior_that_collapses_says_why():
    rng = np.random.default_rng(0)
    x = rng.normal(size=25)
    table = {"x": x, "y": x + np.where(np.arange(25) < 17, 0, rng.normal(size=25))}
    fit = credo.regress("y ~ x", table, family="student", rng=0, effort=0.01)
    assert not fit.diagnostics.ok
    assert "many rows can be fitted exactly" in " ".join(fit.notes)
