import warnings

import arviz
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import credo
from credo.adapters.arviz import to_arviz
from credo.inference.diagnostics.psis import leave_out
from tests.regression import worlds

# ArviZ 1 changed its names, and which draws make up the tail.
needs_arviz_0 = pytest.mark.skipif(not arviz.__version__.startswith("0."), reason="ArviZ 1")


@pytest.mark.parametrize("family", worlds.ALL)
def test_densities_are_scipys(family, world):
    fit, data = world(family)
    draw = {name: values[3, 5] for name, values in fit.draws.items()}
    x, y = data.x.to_numpy()[:, None], data.y.to_numpy()[:, None]
    truth = [worlds.log_likelihood(family, draw, x[row], y[row]) for row in range(30)]
    np.testing.assert_allclose(to_arviz(fit).log_likelihood["y"][3, 5, :30], truth, rtol=1e-9)


@needs_arviz_0
@pytest.mark.parametrize("family", ["student", "softmax"])
def test_each_row_is_arvizs(family, fitted):
    fit, _ = fitted(family)
    ours, rows, exported = fit.loo(), slice(0, 25), to_arviz(fit)
    theirs = arviz.loo(exported.isel(row_=rows), pointwise=True, reff=1.0)
    np.testing.assert_allclose(ours["elpd"][rows], theirs.loo_i, rtol=1e-9)
    np.testing.assert_allclose(ours["pareto_k"][rows], theirs.pareto_k, atol=1e-6)
    assert ours.ok


@needs_arviz_0
@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_totals_are_arvizs(fitted):
    fit, _ = fitted("poisson", "y ~ a + (1 | site)", groups=12)
    ours, theirs = fit.loo(refits=0), arviz.loo(to_arviz(fit), reff=1.0)
    assert [ours.elpd, ours.se, ours.p_loo] == pytest.approx(
        [theirs.elpd_loo, theirs.se, theirs.p_loo], rel=1e-8
    )


@needs_arviz_0
def test_heavy_tails_are_smoothed_as_by_arviz():
    logs = -np.random.default_rng(0).exponential(size=(6, 1600)) * np.c_[[0.1, 0.5, 1, 2, 4, 9]]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        weights, shapes = arviz.psislw(-logs)
    elpd, _, ours = leave_out(logs.copy(), np.ones(6))
    np.testing.assert_allclose(ours[:5], shapes[:5], rtol=1e-6)
    np.testing.assert_allclose(elpd[:5], special.logsumexp(weights + logs, axis=1)[:5], rtol=1e-7)
    assert ours[5] > 5


def test_loo_agrees_with_leaving_each_row_out_in_closed_form():
    rng = np.random.default_rng(1)
    x = np.append(rng.normal(size=14), 9.0)
    y = np.append(x[:14] + 0.5 * rng.normal(size=14), 2.0)
    prior = credo.NormalInverseGamma(np.zeros(2), 0.1, 2.0, 1.0)

    def log_evidence(kept):
        design = np.c_[np.ones(15), x][kept]
        scale = (np.eye(len(design)) + design @ design.T / 0.1) / 2
        return stats.multivariate_t(np.zeros(len(design)), scale, 4).logpdf(y[kept])

    truth = np.array(
        [log_evidence(np.arange(15)) - log_evidence(np.arange(15) != i) for i in range(15)]
    )
    fit = credo.regress("y ~ x", {"x": x, "y": y}, priors=prior, draws=16_000, rng=0)
    smoothed, refitted = fit.loo(refits=0), fit.loo()
    assert not smoothed.ok
    assert "UNRELIABLE" in smoothed.summary()
    assert refitted.ok
    assert refitted["refitted"].tolist() == [False] * 14 + [True]
    np.testing.assert_allclose(refitted["elpd"][:14], truth[:14], atol=0.03)
    assert abs(refitted["elpd"][14] - truth[14]) < 0.5 < abs(smoothed["elpd"][14] - truth[14])


def test_loo_agrees_with_brute_force_refits_of_a_group_model():
    schools = pd.DataFrame(
        {
            "y": [28, 8, -3, 7, -1, 1, 18, 12],
            "se": [15, 10, 16, 11, 9, 11, 10, 18],
            "s": [*"ABCDEFGH"],
        }
    )
    priors = {"Intercept": credo.Normal(0, 20), "sd(Intercept|s)": credo.HalfNormal(25)}
    found = credo.regress("y ~ 1 + (1 | s)", schools, se="se", priors=priors, rng=0).loo()
    tau = np.linspace(0.01, 150, 600)

    def log_evidence(rows):
        covariances = (400 + np.diag(rows.se**2 + each**2) for each in tau)
        logs = [stats.multivariate_normal.logpdf(rows.y, cov=cov) for cov in covariances]
        return special.logsumexp(logs + stats.norm.logpdf(tau, 0, 25))

    truth = [log_evidence(schools) - log_evidence(schools.drop(row)) for row in (0, 4, 6)]
    assert found.ok
    np.testing.assert_allclose(found["elpd"][[0, 4, 6]], truth, atol=0.12)


def test_weights_are_repeated_rows_and_dropped_rows_keep_their_places(simulate):
    data = simulate("logistic", 80).assign(w=np.arange(80) % 4).set_axis(range(100, 180))
    data.loc[101, "a"] = np.nan
    weighted = credo.regress("y ~ a", data, weights="w", rng=0).loo()
    repeated = credo.regress("y ~ a", data.loc[data.index.repeat(data.w)], rng=0).loo()
    assert weighted.elpd == pytest.approx(repeated.elpd, abs=0.15)
    assert weighted.se == pytest.approx(repeated.se, rel=0.02)
    table = weighted.table()
    assert table.index.equals(data.index)
    assert table.elpd.isna().equals((data.w == 0) | data.a.isna())


def test_a_fraction_of_a_row_is_left_out_by_that_fraction():
    logs = stats.norm.logpdf(1.5, np.random.default_rng(0).normal(0, 0.5, (1, 16_000)))
    plain = np.log(np.exp(0.7 * logs).sum() / np.exp(-0.3 * logs).sum())
    assert leave_out(logs, np.array([0.3]))[0, 0] == pytest.approx(plain, abs=1e-3)


def test_trials_count_their_ways_to_happen():
    data = {"x": [0, 1, 2, 3], "k": [1, 4, 5, 9], "n": [10, 10, 8, 10]}
    fit = credo.regress("k ~ x", data, trials="n", rng=0)
    chance = special.expit(fit.draws["Intercept"][0, 0] + fit.draws["x"][0, 0] * np.arange(4))
    logs = to_arviz(fit).log_likelihood["k"][0, 0]
    np.testing.assert_allclose(logs, stats.binom.logpmf(data["k"], data["n"], chance))


def test_compare_pairs_the_rows(fitted):
    fit, data = fitted("poisson")
    null = credo.regress("y ~ g", data, family="poisson", rng=0)
    ours = credo.compare(null, fit)
    gaps = null.loo()["elpd"] - fit.loo()["elpd"]
    assert ours["model"].tolist() == ["y ~ a + g", "y ~ g"]
    assert ours["difference"] == pytest.approx([0, gaps.sum()])
    assert ours["difference_se"] == pytest.approx([0, gaps.std() * len(gaps) ** 0.5])
    assert "clearly best" in ours.summary()
    twin = credo.regress("y ~ a + g + b", data, family="poisson", rng=0)
    assert "cannot tell" in credo.compare({"plain": fit, "with b": twin}).summary()


def test_compare_refuses_fits_to_different_rows(simulate):
    data = simulate("logistic", 60).sort_values("y", ignore_index=True)
    gaps = data.assign(a=data.a.mask(data.index == 0), b=data.b.mask(data.index == 1))
    fit = credo.regress("y ~ a", gaps, rng=0)
    others = {
        "59 and 60 rows": credo.regress("y ~ g", gaps, rng=0),
        "which rows were dropped": credo.regress("y ~ b", gaps, rng=0),
        "the outcome": credo.regress("y ~ a", gaps.assign(y=gaps.y[::-1].to_numpy()), rng=0),
        '"a"': credo.regress("y ~ a", data.drop(1), rng=0),
    }
    for cause, other in others.items():
        with pytest.raises(credo.DataError, match=f"different rows.*{cause}"):
            credo.compare(fit, other)
    assert credo.compare(fit, credo.regress("y ~ 1", data.drop(0), rng=0)).best


@pytest.mark.parametrize("method", ["loo", "evidence", "check", "sensitivity"])
def test_a_loaded_model_asks_for_its_own_rows(method, fitted, reloaded):
    fit, data = fitted("normal")
    ask = getattr(reloaded(fit), method)
    with pytest.raises(credo.CredoError, match="data="):
        ask()
    for other in (data[1:], data.assign(a=data.b), data.assign(y=2 * data.y)):
        with pytest.raises(credo.DataError, match="not the rows"):
            ask(other)
    assert repr(ask(data)) == repr(getattr(fit, method)(threads=1))


def test_huge_units_change_only_the_constant(simulate):
    data = simulate("normal", rows=60)
    plain, huge = (credo.regress("y ~ a", data.assign(y=data["y"] * c), rng=0) for c in (1, 1e60))
    assert huge.loo().elpd + 60 * np.log(1e60) == pytest.approx(plain.loo().elpd, abs=1e-6)
    assert huge.check().ok == plain.check().ok
    with pytest.raises(ValueError, match="read-only"):
        plain.loo().columns["elpd"][0] = 0
