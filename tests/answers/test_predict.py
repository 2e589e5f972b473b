import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import credo
from credo.regression.prediction.moment_tensors import MomentTensors
from tests.regression import worlds


@pytest.mark.parametrize("family", worlds.ALL)
def test_predictions_summarise_their_draws(family, world):
    fit, data = world(family)
    found, draws = fit.predict(data[:5]).to_numpy(), fit.predict_draws(data[:5])
    outcomes = fit.predict_draws(data[:5], outcome=True)
    assert outcomes.shape == draws.shape[:2] == (fit.printed[0].size, 5)
    if draws.ndim == 3:
        np.testing.assert_allclose(found, draws.mean(axis=0))
        np.testing.assert_allclose(found[:, 1], (outcomes == 1).mean(axis=0), atol=0.035)
        return
    np.testing.assert_allclose(found[:, 0], draws.mean(axis=0))
    np.testing.assert_allclose(found[:, 1:].T, np.quantile(draws, [0.025, 0.975], axis=0))
    _, lower, upper = fit.predict(data[:5], interval="outcome").to_numpy().T
    assert ((outcomes < lower) | (outcomes > upper)).mean() < 0.06


def test_too_many_draws_are_refused_at_once(fitted):
    fit, _ = fitted("normal")
    rows = {"a": np.zeros(10**6), "g": np.full(10**6, "p")}
    with pytest.raises(credo.LimitError, match="draws="):
        fit.predict_draws(rows)
    assert fit.predict_draws(rows, draws=2).shape == (2, 10**6)


def test_rows_with_no_prediction_are_counted(fitted, cli, tmp_path, caplog):
    fit, data = fitted("normal")
    new = pd.DataFrame({"a": [0, None, 0, 0], "g": ["p", "p", None, "new"]})
    with pytest.raises(credo.DataError, match='new_levels="empty"'):
        fit.predict(new)
    assert fit.predict(new, new_levels="empty")["mean"].isna().tolist() == [False] + [True] * 3
    assert "3 of 4 rows got no prediction" in caplog.text
    average = fit.predict(data.assign(a=0))["mean"].mean()
    assert fit.predict(new, new_levels="average")["mean"][3] == pytest.approx(average)
    fit.save(model := tmp_path / "m.credo")
    new.to_csv(rows := tmp_path / "new.csv", index=False)
    status, out, err = cli("predict", model, rows, "--new-levels", "empty")
    assert (status, len(out.splitlines())) == (0, 5)
    assert '"a" is blank in 1 row, "g" in 1; "g" has a new level in 1 row' in err


def test_predictions_line_up_with_files_that_dask_reads(fitted, tmp_path):
    fit, data = fitted("normal")
    for part in range(4):
        data[75 * part :][:75].to_csv(tmp_path / f"{part}.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv")
    found = frame.assign(m=fit.predict(frame)["mean"]).compute()
    np.testing.assert_allclose(found.m, fit.predict()["mean"])


def test_later_changes_to_the_frame_change_no_prediction(simulate):
    data = simulate("normal", 30)
    fit = credo.regress("y ~ a + g", data, method="mle")
    before = fit.predict()
    data.loc[3, "a"] = 99.0
    data.index = data.index[::-1]
    assert fit.predict().equals(before)


def test_new_rows_are_read_as_the_fitted_ones_were(tmp_path, reloaded):
    (fitted := tmp_path / "fit.csv").write_text("x;y\n5.250;5,1\n1.000;1,2\n3.500;3,4\n2.250;2,3\n")
    (new := tmp_path / "new.csv").write_text("x\n5.250\n")
    fit = reloaded(credo.regress("y ~ x", credo.read_table(fitted, decimal=","), method="mle"))
    assert fit.predict(new)["mean"][0] == pytest.approx(5.1, abs=0.1)
    assert fit.means(data=new)["estimate"] == pytest.approx([5.1], abs=0.1)


def assert_agrees_with_all_the_draws(fit, new, **options):
    """With 4,000 effective draws, a median's Monte Carlo error is 0.02 sd."""
    found = np.array(fit.predict(new, interval="mean", **options), float)
    few = [fit.predict(new[at : at + 30], interval="mean", **options) for at in range(0, 180, 30)]
    exact, prob = np.vstack(few), options.pop("prob", 0.95)
    assert np.array_equal(np.isnan(found), np.isnan(exact))
    assert not np.array_equal(found, exact, equal_nan=True)
    if fit.levels and "scale" not in options:  # Near 0 and 1, draws are far from normal.
        found, exact = special.logit(found), special.logit(exact)
    _, lower, upper = np.split(exact, 3, axis=1)
    sds = (upper - lower) / (2 * (z := stats.norm.isf(tail := (1 - prob) / 2)))
    error = (tail * (1 - tail) / 4000) ** 0.5 / stats.norm.pdf(z)
    means, *bounds = np.split((found - exact) / np.tile(sds, 3), 3, axis=1)
    assert np.sqrt(np.nanmean(means**2)) < 2 * 0.02
    assert np.sqrt(np.nanmean(np.square(bounds))) < 2 * error
    assert np.nanmax(np.abs(bounds)) < 7 * error


@pytest.mark.parametrize("family", worlds.ALL)
def test_many_rows_agree_with_all_the_draws_in_every_family(family, world):
    fit, data = world(family)
    assert_agrees_with_all_the_draws(fit, data[:180])
    if not fit.model.family.categorical:
        _, lower, upper = fit.predict(data[:100], interval="outcome").to_numpy().T
        draws = fit.predict_draws(data[:100], outcome=True, rng=0)
        error = 4.5 * (0.025 * 0.975 / len(draws)) ** 0.5
        for level, end in ((0.025, lower), (0.975, upper)):
            assert (draws < end).mean(axis=0).max() < level + error
            assert (draws <= end).mean(axis=0).min() > level - error


@pytest.mark.parametrize(
    ("formula", "family", "choices"),
    [
        ("slow ~ Days + (1 | Subject)", "logistic", [{}, {"scale": "link"}]),
        ("Reaction ~ Days + (Days | Subject)", "normal", [{}, {"groups": "typical"}]),
        ("Reaction ~ Days + (Days | Subject)", "gamma", [{}, {"groups": "average"}]),
        ("Reaction ~ Days + Subject", "student", [{"prob": 0.8}, {"prob": 0.995}]),
        ("log10(1 / Reaction) ~ Days", "normal", [{"scale": "original"}]),
        ("Reaction ~ Days + offset(Days / 50); sigma ~ Days", "lognormal", [{}]),
        ("surv(Reaction, seen) ~ Days", "cox", [{}]),
    ],
)
def test_many_rows_agree_with_all_the_draws_in_every_kind_of_model(formula, family, choices):
    frame = worlds.r_table("lme4", "sleepstudy").astype({"Subject": str})
    frame = frame.assign(slow=frame["Reaction"] > 320, seen=frame.index % 5 > 0)
    fit = credo.regress(formula, frame, family=family, rng=0)
    new = frame.assign(Days=frame["Days"].mask(frame.index == 3))
    if "|" in formula:
        new.loc[:20, "Subject"] = "unseen"
    for options in choices:
        assert_agrees_with_all_the_draws(fit, new, **options)


def test_rows_with_a_very_skewed_posterior_agree_too():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "rare": np.arange(300) < 6})
    frame["y"] = rng.poisson(np.exp(2 + frame["x"] / 2)) * ~frame["rare"]
    fit = credo.regress("y ~ x + rare", frame, family="poisson", rng=0)
    # Their logs have an sd of 1.2, so this is twice a bound's Monte Carlo error.
    np.testing.assert_allclose(fit.predict(frame)[:6], fit.predict(frame[:6]), rtol=0.1)


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize("family", ["gamma", "negbinomial"])
def test_bounds_on_many_new_outcomes_cut_off_the_predictive_tails(family, rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    y = rng.gamma(3, np.exp(3 + x))
    frame = pd.DataFrame({"x": x, "y": y if family == "gamma" else rng.poisson(y)})
    fit, grid = credo.regress("y ~ x", frame, family=family, rng=0), np.linspace(0, 3, 20)
    found = fit.predict({"x": np.tile(grid, 250)}, interval="outcome", rng=0)
    mean, shape = fit.predict_draws({"x": grid}), fit.draws["shape"].reshape(-1, 1)
    truth = (
        stats.gamma(shape, scale=mean / shape)
        if family == "gamma"
        else stats.nbinom(shape, shape / (shape + mean))
    )
    for end, level in (("lower", 0.025), ("upper", 0.975)):
        bounds, error = np.asarray(found[end])[:20], (0.025 * 0.975 / 4000) ** 0.5
        assert (truth.cdf(bounds).mean(axis=0) > level - 4 * error).all()
        assert (truth.cdf(bounds - 1e-6).mean(axis=0) < level + 4 * error).all()


@pytest.mark.parametrize("unit", [1e-170, 1.0, 1e170])
def test_moment_tensors_give_the_moments_of_the_draws(unit):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(5, 5)) @ rng.gamma(3, size=(5, 512))
    draws = np.vstack(
        [draws, np.ones(512), draws[0] - draws[1]]
    )  # A constant, and a dependent one.
    places, weights = rng.integers(7, size=(6, 37)), rng.normal(size=(6, 37))
    sums = np.einsum("tr,trs->rs", weights, draws[places])
    deviations, sizes = draws - draws.mean(axis=1)[:, None], np.ptp(draws, axis=1)
    deviations /= np.where(sizes, sizes, 1)[:, None]
    tensors = MomentTensors.of(unit * draws.mean(axis=1), unit * sizes, deviations)
    mean, size, sd, *shape = tensors.shapes(places, weights)
    wanted = sums.mean(axis=1), sums.std(axis=1), stats.skew(sums, 1), stats.kurtosis(sums, 1)
    np.testing.assert_allclose([mean / unit, size * sd / unit, *shape], wanted, rtol=1e-9)
