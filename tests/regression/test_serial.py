"""Serial effects, against glmmTMB and the dense Gaussian that they stand for."""

import datetime

import numpy as np
import polars as pl
import pytest

import credo
from credo.data.read import as_chunks
from credo.regression.context import FitContext
from credo.regression.priors import Priors
from credo.regression.problem import OutcomeOptions, build_model
from credo.regression.random_effects.fitting import nested_density
from credo.regression.roles import Roles
from tests.regression.worlds import r_table


def covariance(g, t, sd, rho):
    return sd**2 * (g[:, None] == g) * rho ** abs(t[:, None] - t)


def panel(rho=0.7, series=6, seed=0):
    """Shuffled rows, with gaps."""
    rng = np.random.default_rng(seed)
    g, t = np.divmod(rng.permutation(30 * series)[: 20 * series], 30)
    x, noise = rng.standard_normal((2, len(t)))
    effects = np.linalg.cholesky(covariance(g, t, 1.0, rho)) @ rng.standard_normal(len(t))
    return {"g": g, "t": t, "x": x, "y": x + effects + 0.5 * noise}


TABLE = panel()
SD, RHO = "sd(ar1(t|g))", "rho(ar1(t|g))"


def estimate(formula="y ~ x + ar1(t | g)", **columns):
    return credo.regress(formula, TABLE | columns, method="mle")


def test_estimates_match_glmmtmb():
    sleep, epil = r_table("lme4", "sleepstudy"), r_table("MASS", "epil")
    fit = credo.regress("Reaction ~ Days + ar1(Days | Subject)", sleep, method="mle")
    assert (fit.loglik, fit.sd["Days"]) == pytest.approx((-871.53093, 1.49654), abs=2e-3)
    formula = "y ~ lbase + lage + ar1(period | subject)"
    fit = credo.regress(formula, epil, family="poisson", method="mle")
    assert (fit.loglik, fit.coef["lbase"]) == pytest.approx((-630.27600, 1.03159), abs=2e-3)


@pytest.mark.parametrize("rho", [0.7, -0.6])
def test_the_likelihood_counts_gaps_beside_a_group_term(rho):
    table = panel(rho) | {"h": np.arange(120) % 5}
    table["y"] += np.sin(table["h"])
    fit = credo.regress("y ~ x + ar1(t | g) + (1 | h)", table, method="mle")
    found, (g, t, x, y, h) = fit.coef, table.values()
    whole = covariance(g, t, found[SD], found[RHO]) + found["sigma"] ** 2 * np.eye(120)
    whole += covariance(h, 0 * t, found["sd(Intercept|h)"], 1.0)
    law = credo.MultivariateNormal(found["Intercept"] + found["x"] * x, whole)
    assert fit.loglik == pytest.approx(law.logpdf(y), abs=1e-5)
    assert abs(found[RHO] - rho) < 3 * fit.sd[RHO]
    assert len(fit.group_effects()) == 5


def test_forecasts_and_the_evidence_are_the_gaussians():
    priors = {"sigma": 0.5, SD: 1.0, RHO: 0.7, "x": credo.Normal(0, 1)}
    fit = credo.regress("y ~ 0 + x + ar1(t | g)", TABLE, priors=priors, rng=0, draws=4000)
    new = {"g": [0] * 33 + [99], "t": [*range(-1, 32), 3], "x": [0.0] * 34}
    g, t, x = (np.append(TABLE[name], new[name]) for name in new)
    prior = covariance(g, t, 1.0, 0.7) + np.outer(x, x)
    seen = prior[:120, :120] + 0.25 * np.eye(120)
    gains = np.linalg.solve(seen, prior[:120, 120:]).T
    sds, found = np.sqrt(1 - np.vecdot(gains, prior[120:, :120])), fit.predict(new)
    assert (abs(found["mean"].to_numpy() - gains @ TABLE["y"]) < 0.08 * sds).all()
    assert (found["upper"] - found["lower"]).to_numpy() == pytest.approx(3.92 * sds, rel=0.08)
    joint = prior[120:, 120:] - gains @ prior[:120, 120:]
    assert np.cov(fit.predict_draws(new).T) == pytest.approx(joint, abs=0.07)
    wanted = credo.MultivariateNormal(np.zeros(120), seen).logpdf(TABLE["y"])
    assert fit.evidence().log_evidence == pytest.approx(wanted, abs=0.03)


def test_the_samplers_gradient_with_every_kind_of_term():
    table = as_chunks(panel(series=3) | {"z": np.sin(np.arange(60.0))})
    formula = "y ~ s(x, k=5) + s(z, k=5) + ar1(t | g) + (1 | g)"
    problem = build_model(formula, table, OutcomeOptions(), Roles())
    density = nested_density(FitContext.of(problem, Priors(problem.model, {}, True)))
    point, direction = np.random.default_rng(0).normal(0, 0.3, (2, len(density.modes[0].point), 16))
    point += density.modes[0].point[:, None]
    ahead, behind = (density.gradient(point + h * direction)[0] for h in (1e-5, -1e-5))
    slopes = (density.gradient(point)[1] * direction).sum(axis=0)
    assert (ahead - behind) / 2e-5 == pytest.approx(slopes, abs=1e-4)


@pytest.mark.parametrize(
    "time",
    [
        lambda t: 1990 + t / 12,
        lambda t: datetime.date(2020, 1, 6) + datetime.timedelta(weeks=t),
        lambda t: datetime.date(2020 + t // 12, 1 + t % 12, 1),
    ],
)
def test_years_weeks_and_months_are_steps(time):
    fit, plain = estimate(t=[*map(time, TABLE["t"].tolist())]), estimate()
    assert fit.coef[RHO] == pytest.approx(plain.coef[RHO], abs=1e-6)
    ours, theirs = (
        each.predict({"g": [1], "x": [0], "t": [t]})["mean"][0]
        for each, t in ((fit, time(31)), (plain, 31))
    )
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_the_command_line_saves_one_series_at_irregular_times(cli, tmp_path):
    table = panel(series=4) | {"t": np.random.default_rng(0).uniform(0, 80, 80)}
    pl.DataFrame(table | {"y": np.sin(table["t"] / 3) + 0.3 * table["x"]}).write_csv(
        data := tmp_path / "rows.csv"
    )
    done = cli("fit", data, "y ~ ar1(t)", "--seed", "0", "--save", path := tmp_path / "fit.credo")
    assert done.status == 0, done.err
    assert credo.load(path).predict({"t": [33.0]})["mean"][0] == pytest.approx(-1, abs=0.4)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ ar1(t)", "in several rows. Name the column"),
        ("y ~ ar1(half | g)", 'several rows of the series "0"'),
        ("y ~ ar1(t | x)", "several rows each"),
        ("y ~ ar1(word | g)", "numbers or dates"),
        ("y ~ ar1(t + 1 | g)", "cannot be read"),
        ("y ~ ar1(t | g) + ar1(x)", "one ar1 term"),
        ("word ~ ar1(t | g)", "softmax"),
    ],
)
def test_bad_series_are_refused(formula, message):
    with pytest.raises(credo.CredoError, match=message):
        estimate(formula, half=TABLE["t"] // 2, word=list("abc") * 40)


def test_cross_validation_matches_the_dense_gaussian():
    fixed = {"Intercept": 0.0, "x": 1.0, "sigma": 0.1, SD: 1.0, RHO: 0.7}
    fit = credo.regress("y ~ x + ar1(t | g)", TABLE, priors=fixed, rng=0)
    x, own = TABLE["x"], covariance(TABLE["g"], TABLE["t"], 1.0, 0.7)
    precision = np.linalg.inv(own + 0.01 * np.eye(120))
    misses = precision @ (TABLE["y"] - x) / precision.diagonal()
    loo = fit.loo(refits=0)
    assert loo.ok
    exact = credo.Normal(0, precision.diagonal() ** -0.5).logpdf(misses)
    assert loo["elpd"] == pytest.approx(exact, abs=0.06)
    assert fit.r2()["quantity"][0] == "R² with serial effects"


def test_cross_validation_of_counts_matches_quadrature():
    """With rho at 0, a row's density without it is its average over the effects' prior."""
    y = np.random.default_rng(0).poisson(np.exp(1 + TABLE["x"]))
    priors = {"Intercept": 1.0, SD: 1.0, RHO: 0.0}
    fit = credo.regress("y ~ ar1(t | g)", TABLE | {"y": y}, family="poisson", priors=priors, rng=0)
    z = np.arange(-7, 7, 0.01)[:, None]
    exact = (credo.Poisson(np.exp(1 + z)).pdf(y) * credo.Normal(0, 1).pdf(z)).sum(axis=0) / 100
    assert fit.loo(refits=0)["elpd"] == pytest.approx(np.log(exact), abs=2e-3)


def test_rounding_gives_a_vanishing_noise_no_density():
    rng, t = np.random.default_rng(0), np.arange(150)
    table = {"t": t, "y": rng.normal(size=150).cumsum() / 3 + rng.normal(size=150)}
    problem = build_model("y ~ t + ar1(t)", as_chunks(table), OutcomeOptions(), Roles())
    density = nested_density(FitContext.of(problem, Priors(problem.model, {}, True)))
    mode = density.modes[0]
    points = mode.point[:, None] + mode.factor.unwhiten(rng.normal(size=(len(mode.point), 256)))
    usual = density.values(points).max()
    points[0] = np.linspace(-60, -10, 256)
    with np.errstate(all="ignore"):
        assert not (density.values(points) > usual).any()


def test_a_series_beside_its_group_s_intercept_passes_with_little_effort():
    table, formula = (
        r_table("lme4", "sleepstudy"),
        "Days + (1 | Subject) + ar1(Days | Subject)",
    )
    assert credo.regress(f"Reaction ~ {formula}", table, effort=0.1, rng=0).diagnostics.ok
