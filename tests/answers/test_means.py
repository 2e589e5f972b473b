import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import credo
from tests.answers.studies import study, table
from tests.regression import worlds

# emmeans 1.8.4 on lme4 1.1.31, with asymptotic errors: the request, then for the means and for
# their pairs the estimates and the errors by maximum likelihood, and the errors by REML.
EMMEANS = {
    "cake": (
        {"variable": "recipe"},
        ([33.1222, 31.6444, 31.6], 1.6779, 1.7368),
        ([-1.47778, -1.52222, -0.0444444], 2.373, 2.4563),
    ),
    "oats": (
        {"variable": "Variety"},
        ([104.5, 109.792, 97.625], 7.1182, 7.7975),
        ([5.29167, -6.875, -12.1667], 6.4621, 7.0789),
    ),
    "btheb": (
        {"variable": "treatment", "at": {"visit": ["2m", "8m"]}},
        (
            [14.9875, 12.0584, 18.923, 12.9797],
            [1.2083, 1.4552, 1.3, 1.524],
            [1.2284, 1.4793, 1.3217, 1.5492],
        ),
        ([3.93548, 0.921262], [1.7761, 2.1084], [1.8056, 2.1434]),
    ),
    "sleep": (
        {"variable": "Days", "at": {"Days": [0, 9]}},
        ([251.405, 345.611], [6.6321, 14.216], [6.8246, 14.629]),
        ([94.2056], 13.52, 13.912),
    ),
    "resp": (
        {"variable": "treatment", "at": {"month": [2, 4]}, "scale": "link"},
        ([-0.958077, -0.540419, 1.68295, 1.03224], *[[0.52233, 0.51497, 0.56788, 0.54289]] * 2),
        ([2.64103, 1.57266], *[[0.78315, 0.7541]] * 2),
    ),
}


@pytest.mark.parametrize("name", EMMEANS)
def test_means_and_pairs_are_those_of_emmeans(name):
    request, *truths = EMMEANS[name]
    point, posterior = (
        study(name, m).means(**request, over="balanced") for m in ("mle", "posterior")
    )
    pairs = zip((point, point.pairs()), (posterior, posterior.pairs()), truths, strict=True)
    for ours, drawn, (estimates, errors, restricted) in pairs:
        # lme4 holds the variances still in a linear model's errors, and Credo does not.
        assert (abs(ours["estimate"] - estimates) < 0.005 * np.array(errors)).all()
        np.testing.assert_allclose(ours["sd"], errors, rtol=0.01)
        # A posterior also doubts the variances, which widens it most with Oats' six blocks.
        assert (abs(drawn["estimate"] - estimates) < 0.25 * np.array(errors)).all()
        assert (abs(np.log(drawn["sd"] / restricted)) < 0.2).all()


def test_differences_of_differences_and_probabilities_are_those_of_emmeans():
    means = study("btheb", "mle").means("treatment", at={"visit": ["2m", "8m"]})
    both = means.pairs().pairs()
    assert [*both["treatment"], *both["visit"]] == ["TAU vs BtheB", "8m vs 2m"]
    assert [*both["estimate"], *both["sd"]] == pytest.approx([-3.01422, 1.8219], rel=0.005)
    by_hand = (means[3] - means[1]) - (means[2] - means[0])
    np.testing.assert_allclose(by_hand.draws, both.draws, atol=1e-9)
    typical = study("resp", "mle").means("treatment", at={"month": 2}, groups="typical")
    assert typical["estimate"] == pytest.approx([0.277263, 0.843295], abs=1e-3)


def test_a_changed_column_moves_no_row_to_another_group():
    found = study("cake").effects("recipe")
    assert found["sd"] == pytest.approx([2.46, 2.46], rel=0.08)
    assert "not clear" in found.sentences[0]
    own, draws = study("cake").effects("recipe", groups="own"), found.draws
    np.testing.assert_allclose(own.draws, draws, atol=1e-8)
    with pytest.raises(credo.ParameterError, match=r'means\(by="replicate"'):
        study("cake").effects("replicate")


def test_by_compares_like_with_like_and_within_does_not():
    fit, rows = study("btheb"), table("btheb")
    curve = fit.curve("visit", by="treatment")
    assert curve["by"][:2].tolist() == ["BtheB", "TAU"]
    assert curve["estimate"][:2] == pytest.approx([15.0, 18.9], abs=0.15)
    assert curve["sd"][:2] == pytest.approx([1.25, 1.33], rel=0.06)
    gap = np.diff(rows.groupby("treatment").pre.mean())[0] * fit.coef["pre"]
    split = fit.curve("visit", within="treatment").pairs("treatment")["estimate"][0]
    assert split == pytest.approx(curve.pairs("treatment")["estimate"][0] + gap)


def test_intervals_are_for_groups_at_large():
    fit = study("sleep")
    day = fit.curve("Days", at=[9])
    assert [*day["lower"], *day["upper"]] == pytest.approx([315, 375], abs=4)
    widths = [fit.curve("Days", at=[9], groups=g)["sd"][0] for g in ("own", "average", "new")]
    assert widths[0] < widths[1] / 3 < widths[2] / 9


def test_new_subjects_are_each_their_own():
    fit, rows = study("resp"), table("resp").query("month == 2")
    new = rows.assign(subject=rows.subject + 1000)
    for groups in (None, "own"):
        found = fit.effects("treatment", data=new, groups=groups)
        assert [*found["lower"], *found["upper"]] == pytest.approx([0.13, 0.48], abs=0.035)
    draws = fit.predict_draws(new.iloc[[0, 0, 1]], scale="link", draws=2000)
    assert (draws[:, 0] == draws[:, 1]).all()
    assert abs(np.corrcoef(draws.T)[0, 2]) < 0.15


@pytest.mark.parametrize("family", ["logistic", "poisson"])
def test_the_average_over_groups_is_the_integral(family, simulate):
    fit = credo.regress(
        "y ~ a + (1 + a | site) + (1 | g)",
        simulate(family, 400, groups=20),
        family=family,
        priors={"sd(a|site)": 0.7, "sd(Intercept|g)": 1.5, "cor(Intercept,a|site)": 0.3},
        method="mle",
    )
    c, mean = fit.coef, special.expit if family == "logistic" else np.exp
    first, second = c["sd(Intercept|site)"], 2 * 0.7
    sd = np.sqrt(first**2 + second**2 + 2 * 0.3 * first * second + 1.5**2)
    eta = c["Intercept"] + 2 * c["a"]
    truth = integrate.quad(lambda z: mean(eta + sd * z) * stats.norm.pdf(z), -12, 12)[0]
    assert fit.curve("a", at=[2])["estimate"] == pytest.approx([truth], rel=1e-4)
    assert fit.predict({"a": [2]}, groups="new")["mean"][0] == pytest.approx(truth, rel=1e-4)


@pytest.mark.parametrize("family", worlds.ALL)
def test_the_views_agree(family, world):
    fit, data = world(family, "y ~ x * z + x^2 + g")
    means, rows = fit.means("g", data=data[:30]), data[:30].assign(g="b")
    draws = fit.predict_draws(rows)
    chosen = means[means["g"] == "b"]
    np.testing.assert_allclose(
        chosen.draws.T.squeeze(), draws.mean(axis=1)[:: means.step], rtol=0.02
    )
    effects = fit.effects("g", data=data[:30])
    np.testing.assert_allclose(means.pairs(against="a").draws, effects.draws, atol=1e-12)


def test_poststratification(simulate):
    data = simulate("logistic", groups=6)
    fit = credo.regress("y ~ g + (1 | site)", data, rng=0)
    cells = pd.DataFrame(itertools.product("pqr", range(6)), columns=["g", "site"])
    cells = cells.assign(n=np.arange(1.5, 19.5), region=np.where(cells.site < 2, "north", "south"))
    cells["sum"] = cells.n * fit.predict(cells)["mean"]
    for by, groups in (("region", "own"), ("g", "own"), ("site", None), (["region", "g"], "own")):
        totals = cells.groupby(by)[["sum", "n"]].sum()
        found = fit.means(by=by, data=cells, weights="n", groups=groups)
        np.testing.assert_allclose(found["estimate"], totals["sum"] / totals.n)
    assert len(fit.means("g", data=cells[["n"]], weights="n")) == 3


def test_ratios_of_a_transformed_outcome_are_on_its_own_scale():
    t = np.arange(40) % 2
    y = np.exp(np.random.default_rng(0).normal(0, 0.5, 20).repeat(2)) * 2.0**t
    for unit, outcome in ((1, "log(y)"), (1000, "log(y)"), (1e-3, "log10(y)")):
        fit = credo.regress(f"{outcome} ~ t", {"t": t, "y": unit * y}, method="mle")
        assert fit.effects(scale="ratio")["estimate"] == pytest.approx([2])
    fit = credo.regress("log(y) ~ t", {"t": t, "y": y}, method="mle")
    truth = np.exp(fit.coef["Intercept"] + fit.coef["sigma"] ** 2 / 2) * np.array([1, 2])
    assert fit.means("t", scale="original")["estimate"] == pytest.approx(truth)
    assert fit.effects("t", scale="original")["estimate"] == pytest.approx(truth[:1])
    assert fit.ratios()["estimate"] == pytest.approx([2])
    logs, found = (fit.predict(interval="outcome", scale=s)[:2] for s in ("modelled", "original"))
    np.testing.assert_allclose(found["mean"], truth)
    np.testing.assert_allclose(found["lower", "upper"], np.exp(logs["lower", "upper"].to_numpy()))
    with pytest.raises(credo.ParameterError, match='scale="original"'):
        fit.means("t").pairs(scale="ratio")
    with pytest.raises(credo.ParameterError, match="no original scale"):
        credo.regress("log(y / u) ~ t", {"t": t, "y": y, "u": y[::-1]}).effects(scale="ratio")
    with pytest.raises(credo.ParameterError, match="surely positive"):
        credo.regress("y ~ t", {"t": t, "y": y + 5 * t - 10}, rng=0).effects(scale="ratio")


@pytest.mark.parametrize("edge", [0, -5])
def test_the_slope_near_the_edge_of_a_domain(edge):
    c = np.geomspace(2e-6, 1000, 200)
    data = {"c": c + edge, "y": np.random.default_rng(0).normal(np.log(c))}
    fit = credo.regress(f"y ~ log(c + {-edge})", data, method="mle")
    slope = [*fit.coef.values()][1]
    assert fit.effects()["estimate"] == pytest.approx([slope * np.mean(1 / c)], rel=1e-3)


def test_a_new_groups_mean_is_stable_where_the_posterior_mean_is_infinite(caplog):
    data = {"g": [*"aabbccddee"], "y": [0, 0, 1, 0, 3, 2, 8, 7, 0, 1]}
    fits = [credo.regress("y ~ (1 | g)", data, family="poisson", rng=seed) for seed in range(3)]
    found = np.array([fit.predict({"g": ["new"]}).row(0) for fit in fits])
    assert np.ptp(found[:, 0]) < 0.15 * found[0, 0] < found[:, 2].min()
    assert "posterior median" in caplog.text
    assert fits[0].means().table()["median"][0] == pytest.approx(found[0, 0], rel=0.02)


def test_a_curve_follows_every_cycle():
    t = np.arange(192.0)
    data = {"t": t, "y": np.random.default_rng(0).normal(np.sin(0.5236 * t), 0.1)}
    fit = credo.regress("y ~ sin(0.5236 * t) + cos(0.5236 * t)", data, method="mle")
    curve, fine = fit.curve("t"), np.linspace(0, 191, 5000)
    drawn = np.interp(fine, curve["value"], curve["estimate"])
    assert abs(drawn - fit.predict({"t": fine})["mean"].to_numpy()).max() < 0.05


def test_a_long_tables_curve_is_that_of_all_its_rows(simulate):
    data = simulate("poisson", 12_000)
    fit = credo.regress("y ~ a + b", data.assign(b=data.b + data.y), family="poisson", method="mle")
    curve = fit.curve("a")
    exact = fit.means("a", at={"a": curve["value"][5]})
    assert curve["estimate"][5] == pytest.approx(exact["estimate"][0], rel=1e-9)
    assert curve["sd"][5] == pytest.approx(exact["sd"][0], rel=0.1)


def test_sentences_keep_the_tables_signs(fitted):
    found = fitted("normal")[0].effects("g", between=("q", "p"))
    figures = found.figures().rows[0]
    assert f"by {figures[2]} (95% interval {figures[4]} to {figures[5]})" in found.sentences[0]
    assert figures[2].startswith("-")


@pytest.mark.parametrize("method", ["posterior", "map", "mle"])
def test_estimate_and_sd_work_on_every_result(method, simulate):
    fit = credo.regress("y ~ a + g + (1 | site)", simulate("logistic", 90, groups=9), method=method)
    asked = fit.effects, fit.means, fit.ratios, fit.r2, fit.variance_shares
    for found in (*(ask() for ask in asked), fit.curve("g"), fit.derive("1 / a")):
        assert len(found["estimate"]) == len(found["sd"]) == len(found.draws) == len(found.table())
        assert (found["lower"] <= found["estimate"]).all()
        assert "97.5%" in found.summary()


def test_what_the_data_cannot_identify_is_named(simulate, reloaded):
    data = simulate("normal").assign(h=lambda rows: np.where(rows.b > 0, "u", "v"))
    data = data[(data.g != "r") | (data.h != "v")]
    fit = credo.regress("y ~ g * h", data, rng=0)
    for each in (fit, reloaded(fit)):
        cells = each.means("g", by="h", data=data)
        assert cells["identified"].tolist() == [True] * 5 + [False]
    assert np.isnan(cells["estimate"][-1])
    assert 'cannot identify "r, v"' in cells.summary()
    assert cells.pairs()["identified"].tolist() == [True, True, True, False, True, False]
    first, second = fit.effects("g").sentences
    assert "interval" in first
    assert "cannot identify" in second
    assert fit.derive(["g[r]", "g[r]:h[v]"])["identified"].tolist() == [True, False]
    assert "collinear columns" in reloaded(fit).means("g", data=data[:9]).summary()
    twins = credo.regress("y ~ a + c", data.assign(c=2 * data.a), rng=0)
    assert twins.derive(["a", "a + 2 * c"])["identified"].tolist() == [False, True]


def test_every_factor_has_its_baseline():
    rows = worlds.r_table("modeldata", "attrition")
    summary = credo.regress("Attrition ~ Department + JobRole", rows, method="map").summary()
    assert "Department = Human_Resources, JobRole = Healthcare_Representative" in summary


def test_derived_quantities():
    # MASS::dose.p on the male budworms of Venables and Ripley gives 2.238815 ± 0.2039871.
    data = {"dose": range(6), "dead": [1, 4, 9, 13, 18, 20], "n": [20] * 6}
    found = credo.regress("dead ~ dose", data, trials="n", method="mle").derive("-Intercept / dose")
    assert [*found["estimate"], *found["sd"]] == pytest.approx([2.238815, 0.2039871], rel=0.04)
    fit = credo.regress("dead ~ dose", data, trials="n", rng=0)
    found = fit.derive({"LD50": "-Intercept / dose"})
    np.testing.assert_array_equal(
        found.draws[0], -(fit.draws["Intercept"] / fit.draws["dose"]).ravel()
    )
    np.testing.assert_allclose(
        (1 - 2 * found / fit.derive("dose")).draws[0],
        1 - 2 * found.draws[0] / fit.draws["dose"].ravel(),
    )
    with pytest.raises(credo.ParameterError, match="two fits"):
        found - study("cake").derive("sigma")


def test_r2_and_variance_shares(simulate):
    data = simulate("normal")
    found = credo.regress("y ~ a", data, method="mle").r2()
    assert found["estimate"] == pytest.approx([data.y.corr(data.a) ** 2])
    fit = study("oats", "mle")
    parts = np.array([fit.coef[name] for name in fit.coef if name.startswith("sd(")]) ** 2
    total = parts.sum() + fit.coef["sigma"] ** 2
    truth = [*parts / total, parts.sum() / total, 1 - parts.sum() / total]
    assert fit.variance_shares()["estimate"] == pytest.approx(truth)
    latent = (fit := study("resp", "mle")).coef["sd(Intercept|subject)"] ** 2
    share = latent / (latent + np.pi**2 / 3)
    assert fit.variance_shares()["estimate"][0] == pytest.approx(share, rel=1e-5)
    c, days = (fit := study("sleep", "mle")).coef, np.arange(10)
    a, b, r = (c[name] for name in c if name.startswith(("sd(", "cor(")))
    between = np.mean(a**2 + 2 * a * b * r * days + b**2 * days**2)
    assert fit.variance_shares()["estimate"][0] == pytest.approx(
        between / (between + c["sigma"] ** 2)
    )


def test_a_meta_analysis_has_i2_and_a_forest_plot():
    rng = np.random.default_rng(0)
    se = rng.uniform(0.1, 0.5, 12)
    data = {"study": [*"abcdefghijkl"], "se": se, "y": rng.normal(0.3, np.hypot(se, 0.4))}
    fit = credo.regress("y ~ (1 | study)", data, se="se", method="mle")
    w, tau = se**-2, fit.coef["sd(Intercept|study)"]
    typical = 11 * w.sum() / (w.sum() ** 2 - w @ w)
    assert fit.variance_shares()["estimate"][0] == pytest.approx(tau**2 / (tau**2 + typical))
    ax = fit.plot("forest")
    assert [tick.get_text() for tick in ax.get_yticklabels()][11:] == [
        "l",
        "pooled mean",
        "a new study",
    ]
    assert ax.lines[1].get_xdata()[:13] == pytest.approx([*data["y"], fit.coef["Intercept"]])


def test_a_factor_made_from_a_date_has_effects():
    days = pd.date_range("2024-01-01", periods=70)
    y = np.random.default_rng(0).normal(3.0 * (days.day_of_week == 5))
    fit = credo.regress("y ~ weekday(d)", pd.DataFrame({"d": days, "y": y}), method="mle")
    assert fit.effects()["estimate"] == pytest.approx([*fit.coef.values()][1:7])
    assert fit.means(over="balanced")["estimate"] == pytest.approx([y.mean()])
    fit.plot("effects")


def test_plots_show_the_data_and_join_ordered_levels():
    ax = study("btheb").means("visit", by="treatment").plot()
    assert sum(len(own.get_offsets()) for own in ax.collections[:2]) > 100
    assert [line.get_linestyle() for line in ax.lines] == ["-", "-"]
    assert study("cake").means("recipe").plot().lines[0].get_linestyle() == "None"
    effects = study("cake").effects("recipe")
    assert effects.plot().axes[0].lines[-1].get_xdata() == pytest.approx(effects["estimate"])


def test_a_long_tables_slopes_are_those_of_all_its_rows_even_where_they_cancel(simulate):
    data = simulate("ordinal-logit", 12_000, bend=1.0)
    fit = credo.regress("y ~ a + a^2 + b", data, family="ordinal-logit", rng=0)
    found = fit.effects("a")
    up, down = (fit.predict_draws(data.assign(a=data.a + h), draws=32) for h in (1e-4, -1e-4))
    truth, same = (up - down).mean(axis=1).T / 2e-4, found.draws[:, :: len(found.draws.T) // 32]
    assert (np.sqrt(np.mean((same - truth) ** 2, axis=1)) < 0.2 * found["sd"]).all()
