"""Families of a user's own."""

import numpy as np
import pytest
from scipy import stats

import credo
from credo.families import custom
from tests.regression import worlds


def laplace():
    return credo.Family(lambda mean, scale: credo.Laplace(mean, scale), links={"scale": "log"})


def rows(count=200, groups=20):
    rng, g = np.random.default_rng(0), np.arange(count) % groups
    x = rng.normal(size=count)
    return {
        "x": x,
        "g": g,
        "y": 1 + 2 * x + rng.normal(size=groups)[g] + rng.laplace(size=count) * np.exp(x / 3),
    }


def test_a_copy_of_a_family_fits_as_that_family_does():
    table = worlds.sample_table("gamma")
    own = credo.Family(
        lambda mean, shape: credo.Gamma(shape, rate=shape / mean), {"mean": "log", "shape": "log"}
    )
    ours, theirs = (credo.regress("y ~ x", table, family=f, method="mle") for f in (own, "gamma"))
    np.testing.assert_allclose(
        [ours["estimate"], ours["sd"]], [theirs["estimate"], theirs["sd"]], rtol=1e-6
    )
    assert ours.loglik == pytest.approx(theirs.loglik)


def test_a_density_with_a_corner_gets_its_exact_posterior():
    y = rows(15)["y"]
    priors = {"Intercept": credo.Normal(0, 5), "scale": 1.5}
    fit = credo.regress("y ~ 1", {"y": y}, family=laplace(), priors=priors, rng=0)
    grid = np.linspace(-8, 8, 8001)
    density = np.exp(stats.laplace(grid, 1.5).logpdf(y[:, None]).sum(axis=0)) * stats.norm(
        0, 5
    ).pdf(grid)
    mean = np.average(grid, weights=density)
    sd, error = (
        np.sqrt(np.average((grid - mean) ** 2, weights=density)),
        fit.diagnostics.bulk_ess**-0.5,
    )
    assert fit.diagnostics.ok
    assert fit.coef["Intercept"] == pytest.approx(mean, abs=4 * error * sd)
    assert fit.sd["Intercept"] == pytest.approx(sd, rel=4 * error)


def test_it_takes_groups_formulas_checks_and_saving(tmp_path, monkeypatch):
    fit = credo.regress("y ~ x + (1 | g); scale ~ x", rows(), family=laplace(), rng=0)
    assert fit.diagnostics.ok
    for name, truth in {"x": 2, "scale/x": 1 / 3, "sd(Intercept|g)": 1}.items():
        assert abs(fit.coef[name] - truth) < 3 * fit.sd[name]
    assert fit.check().ok
    fit.save(path := tmp_path / "fit.credo")
    monkeypatch.setattr(custom, "_DEFINED", [])
    credo.Family(lambda mean, scale: credo.Logistic(mean, scale), links={"scale": "log"})
    with pytest.raises(credo.ArchiveError, match=r"laplace.*credo\.Family"):
        credo.load(path)
    laplace()
    assert repr(credo.load(path)) == repr(fit)


def test_default_priors_follow_the_outcomes_units():
    variance = credo.Family(lambda mean, var: credo.Normal(mean, np.sqrt(var)), {"var": "log"})
    table = rows(12)
    for family, powers in ((laplace(), [1, 1, 1]), (variance, [1, 1, 2])):
        one, other = (
            credo.regress("y ~ x", table | {"y": unit * table["y"]}, family=family, method="map")
            for unit in (1, 1e6)
        )
        np.testing.assert_allclose(
            other["estimate"], one["estimate"] * 1e6 ** np.array(powers), rtol=1e-5
        )


@pytest.mark.parametrize(
    ("function", "links", "message"),
    [
        (lambda mean, sd: credo.Normal(mean, sd), None, '"sd" cannot take every value.*links='),
        (lambda mean: mean, None, "must return one distribution"),
        (lambda mean: credo.Normal(np.arctan(mean), 1), None, "cannot be traced.*arctan"),
        (lambda top: credo.Uniform(0, top), {"top": "log"}, "whatever its parameters"),
        (lambda mean: credo.Poisson(mean), {"rate": "log"}, "rate"),
    ],
)
def test_a_function_that_will_not_do_is_refused(function, links, message):
    with pytest.raises(credo.ParameterError, match=message):
        credo.Family(function, links)
