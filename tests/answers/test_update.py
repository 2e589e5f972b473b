from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from scipy import special

import credo
from credo.analysis.updating import sequential_update as carrying
from credo.analysis.updating import update


def assert_matches(updated, whole):
    """Within the stated error, and four Monte Carlo standard errors of the two fits."""
    draws = min(np.nan_to_num(fit.diagnostics.bulk_ess, nan=4000) for fit in (updated, whole))
    allowed = updated.answer.inherited + 4 * np.sqrt(2 / draws)
    for name, sd in whole.sd.items():
        assert abs(updated.coef[name] - whole.coef[name]) < allowed * sd, name
        assert updated.sd[name] == pytest.approx(sd, rel=allowed), name


@pytest.mark.parametrize("family", ["normal", "logistic", "ordinal-logit", "negbinomial"])
def test_a_saved_posterior_is_a_sound_prior(family, simulate, reloaded):
    data = simulate(family, 2400).assign(b=lambda rows: 100 + rows.a + 0.3 * rows.b)
    fit = reloaded(credo.regress("y ~ a + b", data[:1200], family=family, rng=0))
    updated = reloaded(reloaded(fit.update(data[1200:1800], rng=1)).update(data[1800:], rng=2))
    whole = credo.regress("y ~ a + b", data, family=family, rng=3)
    assert_matches(updated, whole)
    ours, theirs = (
        np.corrcoef(*(each.draws[n].ravel() for n in "ab"))[0, 1] for each in (updated, whole)
    )
    assert ours == pytest.approx(theirs, abs=0.01)
    assert "2,400 used" in updated.summary()
    assert "Means are within about" in updated.summary()
    assert updated.record()["priors"] == fit.record()["priors"]


def test_the_stated_error_covers_the_sd_of_a_skewed_parameter(reloaded, monkeypatch):
    """The means are within 0.1 sd here, but the sd of the shape is over 10% short."""
    rng = np.random.default_rng(4)
    a, b = rng.normal(size=(2, 1200))
    y = rng.negative_binomial(10, 10 / (10 + np.exp(0.5 * a - 0.3 * b + 1)))
    data = pd.DataFrame({"y": y, "a": a, "b": b})
    fit = reloaded(credo.regress("y ~ a + b", data[:1000], family="negbinomial", rng=0))
    with pytest.raises(credo.FitError, match="means or sds could be off"):
        fit.update(data[1000:], rng=1)
    monkeypatch.setattr(carrying, "MOST_ERROR", 1.0)
    updated, whole = fit.update(data[1000:], rng=1), fit.update(data[1000:], data[:1000], rng=2)
    assert updated.sd["shape"] == pytest.approx(whole.sd["shape"], rel=updated.answer.inherited)


def test_a_posterior_far_from_gaussian_asks_for_its_rows(reloaded):
    old = pd.DataFrame({"g": [0, 0, 0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1, 1, 1]})
    new = pd.DataFrame({"g": [1, 1, 0, 1, None], "y": [0, 1, 1, 1, 0]})
    priors = {"Intercept": credo.Normal(0, 5), "g": credo.Normal(0, 5)}
    fit = credo.regress("y ~ g", old, priors=priors, rng=0)
    with pytest.raises(credo.FitError, match=r"earlier rows.*far from Gaussian.*data="):
        reloaded(fit).update(new)
    whole = credo.regress("y ~ g", pd.concat([old, new]), priors=priors, rng=1)
    for updated in (fit.update(new, rng=1), reloaded(fit).update(new, old, rng=1)):
        assert_matches(updated, whole)
        assert "11 used, 1 dropped (1 lack g)" in updated.summary()
        assert len(updated.predict()) == 12
        assert updated.loo().elpd == pytest.approx(whole.loo().elpd, abs=1e-3)
    with pytest.raises(credo.DataError, match="not the rows"):
        reloaded(fit).update(new, old[1:])


def test_rows_unlike_the_earlier_ones_are_not_carried(simulate, reloaded, monkeypatch):
    data = simulate("normal", 2000)
    fit, new = credo.regress("y ~ a", data[:1000], rng=0), data[1000:].assign(y=lambda d: d.y + 2)
    with pytest.raises(credo.FitError, match="earlier rows"):
        reloaded(fit).update(new)
    monkeypatch.setattr(update, "_MOST_REFITTED", 10)
    assert fit.update(new, rng=0).answer.inherited == 0
    assert fit.update(data[1000:], rng=0).answer.inherited > 0


@pytest.mark.parametrize("drift", [0.0, 0.01])
def test_the_stated_error_bounds_the_true_one_as_the_mean_drifts(drift, reloaded):
    rng = np.random.default_rng(0)
    y = rng.normal(drift * np.arange(30)[:, None], size=(30, 2000))
    priors = {"Intercept": credo.Flat(), "sigma": credo.Flat()}
    fit = credo.regress("y ~ 1", {"y": y[0]}, priors=priors, rng=0)
    with pytest.raises(credo.FitError, match="earlier rows") if drift else nullcontext():
        for batch in range(1, len(y)):
            fit, seen = reloaded(fit).update({"y": y[batch]}, rng=batch), y[: batch + 1]
            exact = {"Intercept": seen.mean(), "sigma": seen.std() * (1 + 1.75 / seen.size)}
            for name, truth in exact.items():
                allowed = (
                    fit.answer.inherited
                    + 4 / np.nan_to_num(fit.diagnostics.bulk_ess, nan=1e4) ** 0.5
                )
                assert abs(fit.coef[name] - truth) < allowed * fit.sd[name]


def test_the_skew_of_the_saved_posterior_is_corrected(reloaded, monkeypatch):
    """Under a flat prior, the rate of n counts that add up to k is Gamma(k, n)."""
    monkeypatch.setattr(carrying, "MOST_ERROR", 1.0)
    options = {"family": "poisson", "priors": {"Intercept": credo.Flat()}, "draws": 60_000}
    fit = reloaded(credo.regress("y ~ 1", {"y": [1, 2, 3] * 5}, rng=0, **options))
    updated = fit.update({"y": [3, 4, 5] * 3}, rng=0)
    truth = special.digamma(30 + 36) - np.log(15 + 9)
    assert abs(updated.coef["Intercept"] - truth) < 0.03 * updated.sd["Intercept"]


def test_the_conjugate_update_is_exact(simulate, reloaded):
    data, prior = simulate("normal", 20), credo.NormalInverseGamma(0.0, 0.1, 2.0, 1.0)
    updated = reloaded(credo.regress("y ~ a", data[:5], priors=prior)).update(data[5:])
    whole = credo.regress("y ~ a", data, priors=prior)
    assert updated.coef == pytest.approx(whole.coef)
    assert float(updated.evidence()) == pytest.approx(float(whole.evidence()))


def test_new_groups_and_point_estimates_need_the_rows(simulate, reloaded):
    data = simulate("normal", 120, groups=12)
    old, new = data[data.site % 3 > 0], data[data.site % 3 == 0]
    for formula in ("y ~ a", "y ~ a + (1 | site)"):
        fit = credo.regress(formula, old, method="mle")
        with pytest.raises(credo.FitError, match="earlier rows"):
            reloaded(fit).update(new)
        whole, updated = credo.regress(formula, data, method="mle"), fit.update(new)
        assert updated.coef == pytest.approx(whole.coef, rel=1e-4, abs=1e-5)
        assert updated.loglik == pytest.approx(whole.loglik)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"y": [2], "a": [0], "g": ["p"]}, "none of them in row 1"),
        ({"y": [1], "a": [0], "g": ["z"]}, "not fitted to"),
        ({"y": [1], "a": [None], "g": ["p"]}, "No new row"),
        ({"a": [0], "g": ["p"]}, 'no column "y"'),
    ],
)
def test_bad_rows(rows, message, fitted, reloaded):
    fit, _ = fitted("logistic")
    for each in (fit, reloaded(fit)):
        with pytest.raises(credo.DataError, match=message):
            each.update(rows)


@pytest.mark.parametrize("first", [None, "n"])
def test_weights_in_an_update_are_repeated_rows(simulate, first):
    data = simulate("normal").assign(n=1, times=np.arange(300) % 3)
    prior, more = credo.NormalInverseGamma([0, 0], 0.1, 2, 1), data[200:]
    fit = credo.regress("y ~ a", data[:200], priors=prior, weights=first, rng=0)
    weighted = fit.update(more.drop(columns="n"), weights="times", rng=0)
    plain = fit.update(more.loc[more.index.repeat(more["times"])], rng=0)
    assert weighted.sd == pytest.approx(dict(plain.sd), rel=1e-9)


@pytest.mark.parametrize(
    ("family", "offset"), [("normal", 0), ("normal", 1e9), ("logistic", 0), ("softmax", 0)]
)
def test_a_loaded_fit_knows_its_rows_in_any_order(simulate, family, offset, tmp_path):
    data = simulate(family).assign(a=lambda own: own["a"] + offset)
    credo.regress("y ~ a + g", data, family=family, rng=0).save(tmp_path / "m.credo")
    fit, shuffled = credo.load(tmp_path / "m.credo"), data.sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "rows.csv", index=False, float_format="%.15g")
    assert np.isfinite(fit.loo(tmp_path / "rows.csv", refits=0).elpd)
    changed = data["y"].to_numpy().copy()
    changed[0] = changed[changed != changed[0]][0]
    for outcome in (shuffled["y"].to_numpy(), changed):
        with pytest.raises(credo.DataError, match='"y" differs'):
            fit.loo(data.assign(y=outcome))


def test_a_student_fit_with_a_factor_updates_to_the_fit_of_all_its_rows(simulate):
    data = simulate("student")
    first = credo.regress("y ~ a + g", data[:200], family="student", rng=0)
    whole = credo.regress("y ~ a + g", data, family="student", rng=0)
    updated = first.update(data[200:], rng=0)
    for name in ("a", "g[q]", "sigma"):
        assert updated.coef[name] == pytest.approx(whole.coef[name], abs=0.1 * whole.sd[name])
