import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credo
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


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("slow ~ Days + (1 | Subject)", "logistic", {}),
        ("slow ~ Days + (1 | Subject)", "probit", {"scale": "link", "groups": "typical"}),
        ("Reaction ~ Days + (Days | Subject)", "normal", {"interval": "outcome"}),
        ("Reaction ~ Days + Subject", "student", {"prob": 0.8}),
        ("Reaction ~ Days", "lognormal", {}),
        ("log10(Reaction) ~ Days", "normal", {"scale": "original"}),
        ("Reaction ~ Days; sigma ~ Days", "normal", {}),
    ],
)
def test_bounds_for_many_rows_are_those_of_all_the_draws(formula, family, options):
    frame = worlds.r_table("lme4", "sleepstudy").astype({"Subject": str})
    frame = frame.assign(slow=frame["Reaction"] > 320)
    fit = credo.regress(formula, frame, family=family, rng=0)
    new = frame.assign(Days=frame["Days"].mask(frame.index == 3))
    if "|" in formula:
        new.loc[:20, "Subject"] = "unseen"
    exact = fit.predict(new, rng=0, **options).to_numpy()
    bulk = fit.predict(pd.concat([new] * 30), rng=0, **options).to_numpy()[: len(new)]
    assert np.array_equal(np.isnan(bulk), np.isnan(exact))
    assert not np.array_equal(bulk, exact, equal_nan=True)
    if family == "logistic":
        np.testing.assert_allclose(bulk[:, 0], exact[:, 0], atol=0.01)
        bulk, exact = (np.log(each / (1 - each)) for each in (bulk, exact))
    # The Monte Carlo error of a 2.5% quantile of 1,000 draws is 0.085 sds, or 0.022 widths.
    misses = (bulk - exact) / (exact[:, 2] - exact[:, 1])[:, None]
    assert np.sqrt(np.nanmean(misses**2)) < 0.022
    assert np.nanmax(abs(misses)) < 4 * 0.022


def test_rows_with_a_skewed_posterior_still_use_all_the_draws():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "rare": np.arange(300) < 6})
    frame["y"] = rng.poisson(np.exp(2 + frame["x"] / 2)) * ~frame["rare"]
    fit = credo.regress("y ~ x + rare", frame, family="poisson", rng=0)
    bulk = fit.predict(pd.concat([frame] * 20))
    np.testing.assert_allclose(bulk[:6], fit.predict(frame[:6]), rtol=1e-12)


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
