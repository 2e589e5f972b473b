"""Group effects, against lme4, quadrature and calibration."""

import pickle

import numpy as np
import pytest
from scipy import stats

import credo
from credo.data.read import as_chunks
from credo.regression.context import FitContext
from credo.regression.priors import Priors
from credo.regression.problem import OutcomeOptions, Roles, build_model
from credo.regression.random_effects.fitting import nested_density
from credo.regression.random_effects.search import nested_mode
from tests.regression import worlds
from tests.regression.worlds import r_table

SCHOOLS = {
    "y": np.array([28, 8, -3, 7, -1, 1, 18, 12.0]),
    "se": np.array([15, 10, 16, 11, 9, 11, 10, 18.0]),
    "school": list("ABCDEFGH"),
}


@pytest.mark.parametrize(
    ("name", "formula", "keywords", "loglik", "wanted"),
    [
        (
            "sleepstudy",
            "Reaction ~ Days + (Days | Subject)",
            {},
            -875.9697,
            {
                "sigma": 25.592,
                "sd(Intercept|Subject)": 23.780,
                "cor(Intercept,Days|Subject)": 0.081,
            },
        ),
        ("sleepstudy", "Reaction ~ Days + (Days || Subject)", {}, -876.0016, {"Days": 10.467}),
        ("Pastes", "strength ~ (1 | batch/cask)", {}, -123.9972, {"sigma": 0.8234}),
        ("Penicillin", "diameter ~ (1 | plate) + (1 | sample)", {}, -166.0942, {"sigma": 0.5499}),
        ("Dyestuff2", "Yield ~ (1 | Batch)", {}, -81.4365, {"sd(Intercept|Batch)": 0.0}),
        (
            "cbpp",
            "incidence ~ C(period) + (1 | herd)",
            {"trials": "size"},
            -92.0266,
            {"Intercept": -1.3983, "period[4]": -1.5797, "sd(Intercept|herd)": 0.6421},
        ),
    ],
)
def test_estimates_match_lme4(name, formula, keywords, loglik, wanted):
    fit = credo.regress(formula, r_table("lme4", name), method="mle", **keywords)
    assert fit.loglik == pytest.approx(loglik, abs=1e-3)
    assert {key: fit.coef[key] for key in wanted} == pytest.approx(wanted, abs=1e-3)
    assert ("singular" in fit.summary()) == (name == "Dyestuff2")


def test_eight_schools_against_quadrature():
    priors = {"Intercept": credo.Normal(0, 5), "sd(Intercept|school)": credo.HalfCauchy(5)}
    fit = credo.regress("y ~ (1 | school)", SCHOOLS, se="se", priors=priors, rng=0)
    mean, sd = np.ix_(np.arange(-25, 30, 0.1), np.arange(0.005, 80, 0.01))
    rows = zip(SCHOOLS["y"], SCHOOLS["se"], strict=True)
    log_density = sum(stats.norm.logpdf(y, mean, np.hypot(sd, se)) for y, se in rows)
    mass = (np.exp(log_density - mean**2 / 50) / (25 + sd**2)).sum(axis=0)
    assert fit.diagnostics.ok
    for edge in (0.25, 3, 10):
        share = mass[sd[0] < edge].sum() / mass.sum()
        error = 4 * (share * (1 - share) / fit.diagnostics.tail_ess) ** 0.5
        assert np.mean(fit.draws["sd(Intercept|school)"] < edge) == pytest.approx(share, abs=error)


@pytest.mark.parametrize("family", ["normal", "student", "softmax", "ordinal-logit"])
def test_the_whitened_density_has_the_right_gradient(family):
    table = worlds.sample_table(family) | {"h": np.arange(300) % 4}
    formula, levels = "y ~ x + (x + z | g) + (x || h)", worlds.options(family).get("levels")
    problem = build_model(formula, as_chunks(table), OutcomeOptions(family, levels=levels), Roles())
    nested = nested_density(FitContext.of(problem, Priors(problem.model, {}, defaults=True)))
    rng = np.random.default_rng(0)
    point = nested.modes[0].point[:, None] + rng.normal(0, 0.3, (len(nested.modes[0].point), 16))
    direction = rng.normal(size=point.shape)
    ahead, behind = (nested.gradient(point + step * direction)[0] for step in (1e-6, -1e-6))
    slopes = (nested.gradient(point)[1] * direction).sum(axis=0)
    np.testing.assert_allclose((ahead - behind) / 2e-6, slopes, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("width", [3, 4])
def test_the_prior_on_correlations_is_lkj(width):
    """Under LKJ(1), a correlation among d effects is 2 Beta(d / 2, d / 2) - 1."""
    rng = np.random.default_rng(0)
    table = {f"x{j}": rng.normal(size=40) for j in range(width)}
    table |= {"y": rng.normal(size=40), "se": np.full(40, 1e6), "g": np.arange(40) % 2}
    formula = f"y ~ 1 + (0 + {' + '.join(f'x{j}' for j in range(width))} | g)"
    fit = credo.regress(formula, table, se="se", draws=8000, rng=0)
    squares = [draws**2 for name, draws in fit.draws.items() if name.startswith("cor(")]
    assert len(squares) == width * (width - 1) // 2
    for each in squares:  # The data say nothing, so these are draws from the prior.
        error = each.std() / fit.diagnostics.tail_ess**0.5
        assert each.mean() == pytest.approx(1 / (width + 1), abs=4 * error)


def test_many_groups_are_sorted_and_keep_their_density():
    rng = np.random.default_rng(0)
    g, x = rng.permutation(np.arange(4800) % 1200), rng.normal(size=4800)
    table = {"g": g, "h": np.arange(4800) % 7, "x": x, "y": rng.poisson(2, 4800), "w": 1 + g % 3}
    problem = build_model(
        "y ~ x + (1 | h) + (x | g)", as_chunks(table), OutcomeOptions("poisson"), Roles("w")
    )
    context = FitContext.of(problem, Priors(problem.model, {}, defaults=True))
    points = rng.normal(0, 0.1, (problem.model.size, 16))
    joint = nested_mode(context).marginal.joint
    assert joint.likelihood is not context.rows
    pairs = zip(joint.gradient(points), context.target(True).gradient(points), strict=True)
    for ordered, given in pairs:
        np.testing.assert_allclose(ordered, given, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("family", ["normal", "logistic"])
def test_calibration(family):
    rng, levels = np.random.default_rng(4), []
    g, x = np.repeat(np.arange(6), [1, 3, 6, 10, 15, 25]), rng.normal(0.5, 1, 60)
    while len(levels) < 40:
        truth, priors = worlds.draw_truth(family, rng)
        sds, correlation = abs(rng.normal(size=2)), rng.uniform(-1, 1)
        cov = np.outer(sds, sds) * [[1, correlation], [correlation, 1]]
        effects = rng.multivariate_normal([0, 0], cov, 6)
        y = worlds.draw_outcome(family, truth, x, rng, effects[g, 0] + effects[g, 1] * x)
        truth |= {"sd(Intercept|g)": sds[0], "sd(x|g)": sds[1], "cor(Intercept,x|g)": correlation}
        truth |= {"Intercept|g[0]": effects[0, 0], "x|g[5]": effects[5, 1]}
        priors |= dict.fromkeys(["sd(Intercept|g)", "sd(x|g)"], credo.HalfNormal(1))
        table = {"x": x, "y": y, "g": g}
        fit = credo.regress("y ~ x + (x | g)", table, family=family, priors=priors, rng=rng)
        assert fit.diagnostics.ok
        levels.append([np.mean(fit.draws[name] < value) for name, value in truth.items()])
    worlds.assert_uniform(np.array(levels))


@pytest.mark.parametrize("family", worlds.ALL)
def test_every_family_takes_groups_whose_true_sd_is_zero(family, tmp_path):
    table, keywords = worlds.sample_table(family, rows=150), worlds.options(family)
    plain = credo.regress("y ~ x", table, method="mle", **keywords)
    estimate = credo.regress("y ~ x + (1 | g)", table, method="mle", **keywords)
    assert -1e-5 < estimate.loglik - plain.loglik < 4
    for point in (plain, estimate):
        before = point.predict(table)
        point.save(tmp_path / "point.credo")
        assert credo.load(tmp_path / "point.credo").predict(table).equals(before)
        assert np.array_equal(
            pickle.loads(pickle.dumps(point.answer)).centred, point.answer.centred
        )
    fit = credo.regress("y ~ x + (1 | g)", table, rng=0, **keywords)
    assert fit.diagnostics.ok
    fit.save(tmp_path / "fit.credo")
    assert credo.load(tmp_path / "fit.credo").predict(table).equals(fit.predict(table))


def test_limits_and_separation_are_found_beside_groups():
    rng = np.random.default_rng(0)
    g, x = np.arange(90) % 9, rng.normal(size=90)
    table = {"g": g, "x": x, "y": rng.integers(3, 6, 90) + 2 * g, "split": x > 0}
    counts, plain = (
        credo.regress("y ~ x + (1 | g)", table, family=family, method="mle")
        for family in ("negbinomial", "poisson")
    )
    assert counts.coef == pytest.approx(plain.coef | {"shape": np.inf}, abs=1e-5)
    with pytest.raises(credo.FitError, match=r'separated.*"x"'):
        credo.regress("split ~ x + (1 | g)", table, method="mle")


def test_a_student_estimate_matches_glmmtmb():
    table, formula = (
        r_table("mosaicData", "Utilities"),
        "gasbill ~ billingDays + (1 | thermsPerDay)",
    )
    fit = credo.regress(formula, table, family="student", method="mle")
    found = fit.loglik, fit.coef["df"], fit.coef["sigma"]
    assert found == pytest.approx((-575.0826, 5.5933, 10.1826), abs=2e-3)


def test_groups_that_mostly_have_one_row():
    rng = np.random.default_rng(0)
    g = rng.integers(0, 150, 100)
    y = rng.normal(size=150)[g] + rng.normal(size=100)
    assert credo.regress("y ~ (1 | g)", {"g": g, "y": y}, rng=0).diagnostics.ok


def test_shifting_a_varying_slope_changes_no_prediction():
    table = r_table("lme4", "sleepstudy")
    moved = table.assign(Days=table["Days"] * 86400 + 1.7e9)
    fits = (
        credo.regress("Reaction ~ Days + (Days | Subject)", t, method="map") for t in (table, moved)
    )
    np.testing.assert_allclose(*(fit.predict()["mean"] for fit in fits), rtol=1e-6)


def test_predictions_for_known_new_and_typical_groups():
    fit = credo.regress("Reaction ~ Days + (1 | Subject)", r_table("lme4", "sleepstudy"), rng=0)
    new = {"Days": [0, 0], "Subject": [308, 999]}
    known, unseen = fit.predict(new).to_numpy()
    typical = fit.predict({"Days": [0]}, groups="population").to_numpy()[0]
    assert known[0] == pytest.approx(fit.coef["Intercept"] + fit.coef["Intercept|Subject[308]"])
    assert typical[0] == pytest.approx(fit.coef["Intercept"])
    np.testing.assert_allclose(fit.predict({"Days": [0]}, groups="new").to_numpy()[0], unseen)
    spread = np.hypot(fit.sd["Intercept"], np.mean(fit.draws["sd(Intercept|Subject)"] ** 2) ** 0.5)
    assert unseen[2] - unseen[1] == pytest.approx(2 * 1.96 * spread, rel=0.06)
    effects = fit.group_effects()
    assert tuple(effects.iloc[0, :5]) == (
        "Subject",
        "308",
        "Intercept",
        10,
        fit.coef["Intercept|Subject[308]"],
    )


@pytest.mark.parametrize(
    ("g", "y", "message"),
    [
        ([1, 1, 1, 1], [1, 3, 2, 5], "one"),
        ([1, 2, 3, 4], [1, 3, 2, 5], "cannot tell its effects from the noise"),
        ([1, 2, 3, 4], [1, 0, 0, 1], "cannot tell its effects from the noise"),
        ([1, 1, 2, 3], [1, 1, 4, 7], "cannot tell the effects from the noise"),
        ([1, 2, 3] * 4, [1, 3, 7] * 4, "cannot tell the effects from the noise"),
    ],
)
def test_groups_that_say_nothing_are_refused(g, y, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.regress("y ~ (1 | g)", {"g": g, "y": y})


def test_groups_that_separate_the_outcomes_are_noted():
    rng = np.random.default_rng(0)
    g, x = np.arange(400) % 20, rng.normal(size=400)
    for y, noted in ((g % 2, True), (1 * (rng.logistic(g % 2) > 0), False)):
        fit = credo.regress("y ~ x + (1 | g)", {"y": y, "x": x, "g": g}, rng=0)
        assert any("groups nearly separate" in note for note in fit.notes) == noted
        assert fit.diagnostics.ok


@pytest.mark.parametrize("start", ["0", "1"])
def test_skewed_effects_under_a_fixed_sd_match_quadrature(start):
    g, grid = np.arange(30).repeat(3), np.linspace(-15, 15, 3001)
    table = {"g": g, "y": 1 * (np.arange(90) % 3 < g % 4)}
    priors = {"sd(Intercept|g)": 2.0} | ({"Intercept": 0.0} if start == "1" else {})
    fit = credo.regress(f"y ~ {start} + (1 | g)", table, priors=priors, rng=0)
    mass = stats.norm.pdf(grid, 0, 2) * stats.logistic.sf(grid) ** 3  # No event in three rows.
    mean = np.average(grid, weights=mass)
    sd = np.average((grid - mean) ** 2, weights=mass) ** 0.5
    found = np.asarray(fit.group_effects()["mean"])[0]
    assert found == pytest.approx(mean, abs=4 * sd / fit.diagnostics.bulk_ess**0.5)
