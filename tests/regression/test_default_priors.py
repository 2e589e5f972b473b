"""Default priors give way to the data, and hold where the data say little."""

import numpy as np
import pytest

import credo
from tests.regression import worlds
from tests.regression.worlds import r_table


def margins(seed=0, rows=300):
    rng = np.random.default_rng(seed)
    revenue = rng.lognormal(10, 1, rows)
    cost = revenue * rng.uniform(0.93, 0.99, rows)
    y = revenue - cost + rng.normal(0, 500, rows)
    return {"revenue": revenue, "cost": cost, "y": y, "g": np.arange(rows) % 10}


def assert_near_the_mle(formula, table, names=None, methods=("map", "posterior"), **keywords):
    mle = credo.regress(formula, table, method="mle", **keywords)
    for method in methods:
        fit = credo.regress(formula, table, method=method, rng=0, **keywords)
        assert fit.diagnostics.ok
        assert fit.plan.widths
        for name in names or mle.coef:
            slack = 0.3 if method == "map" else 0.45  # A mean is not a mode.
            assert fit.coef[name] == pytest.approx(mle.coef[name], abs=slack * mle.sd[name]), name


@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
@pytest.mark.parametrize("family", ["normal", "student"])
def test_a_difference_of_nearly_collinear_columns(family, groups):
    formula = "y ~ revenue + cost" + groups
    assert_near_the_mle(formula, margins(), ["revenue", "cost"], family=family)


def test_the_start_and_end_of_short_spells():
    rng = np.random.default_rng(0)
    start, spell = rng.uniform(0, 3e7, 200), rng.exponential(100, 200)
    table = {"start": start, "end": start + spell, "y": spell + rng.normal(0, 200, 200)}
    assert_near_the_mle("y ~ start + end", table, ["start", "end"])


@pytest.mark.parametrize("family", worlds.ALL)
def test_every_family_gives_way_on_a_difference(family):
    rng = np.random.default_rng(0)
    truth = worlds.draw_truth(family, rng)[0] | {"x": 0.8, "1/x": 0.8, "shape": 3.0}
    x, base = rng.normal(0, [[1], [1000]], (2, 600))
    table = {"a": base + x, "b": base, "y": worlds.draw_outcome(family, truth, x, rng)}
    table["n"] = np.full(600, worlds.TRIALS)
    assert_near_the_mle("y ~ a + b", table, methods=["map"], **worlds.options(family))


@pytest.mark.parametrize("family", ["logistic", "probit", "ordinal-logit", "ordinal-probit"])
def test_a_skewed_column(family):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 3, 3000)
    y = np.digitize(x + rng.logistic(size=3000), [1, 3] if "ordinal" in family else [1])
    assert_near_the_mle("y ~ x", {"x": x, "y": y}, family=family)


@pytest.mark.parametrize("code", [99999, 1e9])
def test_one_wild_value(code):
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=5000), code)
    table = {"x": x, "y": x + rng.logistic(size=5001) > 0}
    rest = credo.regress("y ~ x", {k: v[:-1] for k, v in table.items()}, method="mle")
    fit = credo.regress("y ~ x", table, method="map")
    assert fit.coef["x"] == pytest.approx(rest.coef["x"], abs=0.3 * rest.sd["x"])


def test_censored_and_zero_inflated_outcomes():
    rng = np.random.default_rng(0)
    x, base = rng.normal(0, [[1], [1000]], (2, 600))
    time, count = (
        rng.exponential(np.exp(x)),
        rng.poisson(np.exp(1 + x / 2)) * (rng.random(600) > 0.3),
    )
    table = {"a": base + x, "b": base, "t": time.clip(max=3), "event": time < 3, "count": count}
    assert_near_the_mle("surv(t, event) ~ a + b", table, ["a", "b"], ["map"], family="cox")
    assert_near_the_mle("count ~ a + b", table, None, ["map"], family="poisson", zeros="inflated")


def test_credit_cards():
    table = r_table("AER", "CreditCard")
    assert_near_the_mle("card ~ share", table, methods=["map"])


def test_the_formula_of_another_parameter():
    table, rng = margins(), np.random.default_rng(1)
    table["y"] = rng.normal(0, np.exp(np.clip((table["revenue"] - table["cost"]) / 3000, 0, 9)))
    assert_near_the_mle("y ~ 1; sigma ~ revenue + cost", table, ["sigma/revenue", "sigma/cost"])


def test_sigma_shape_and_a_group_sd():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=60), np.arange(600) % 30
    assert_near_the_mle("y ~ 0 + x", {"x": x, "y": 1000 + x**2}, ["sigma"], ["map"])
    table = {"y": rng.gamma(1e7, 1.0, 60)}
    assert_near_the_mle("y ~ 1", table, ["shape"], ["map"], family="gamma")
    table = {"g": g, "y": rng.gamma(5, np.exp(rng.normal(0, 8, 30))[g])}
    assert_near_the_mle("y ~ (1 | g)", table, ["sd(Intercept|g)"], ["map"], family="gamma")


def test_the_sd_of_a_varying_slope_on_a_skewed_column():
    rng = np.random.default_rng(0)
    x, g = rng.lognormal(0, 3, 3000), np.arange(3000) % 30
    table = {"x": x, "g": g, "y": x * rng.normal(0, 1, 30)[g] + rng.logistic(size=3000) > 0}
    fit = credo.regress("y ~ 0 + (0 + x | g)", table, method="map")
    assert fit.coef["sd(x|g)"] == pytest.approx(1, abs=0.4)


def test_many_levels_do_not_drag_their_baseline():
    rng = np.random.default_rng(0)
    g = np.arange(40 * 60) % 40
    table = {"g": g, "y": rng.logistic(size=len(g)) + np.where(g > 0, 0.3, -2) > 0}
    assert_near_the_mle("y ~ C(g)", table, methods=["map"])


def test_separated_and_tiny_tables_keep_their_priors():
    rng = np.random.default_rng(0)
    for rows in (6, 20, 2000):
        x = rng.normal(size=rows)
        assert not credo.regress("y ~ x", {"x": x, "y": x > 0}, method="map").plan.widths
    g = np.arange(60) % 10
    fit = credo.regress("y ~ (1 | g)", {"g": g, "y": g % 5}, family="ordinal-probit", rng=0)
    assert not fit.plan.widths
    for family in worlds.ALL * 3:
        x, (truth, _) = rng.normal(size=15), worlds.draw_truth(family, rng)
        table = {"x": x, "z": rng.normal(size=15), "y": worlds.draw_outcome(family, truth, x, rng)}
        table["n"] = np.full(15, worlds.TRIALS)
        if len(set(table["y"])) > 1 + ("levels" in worlds.options(family)):
            fit = credo.regress("y ~ x + z", table, method="map", **worlds.options(family))
            assert not fit.plan.widths, family


def test_a_separated_level_keeps_its_prior_beside_a_slope_that_widens():
    rng = np.random.default_rng(0)
    x, rare = rng.lognormal(0, 3, 2000), np.arange(2000) < 8
    table = {"x": x, "rare": rare, "y": rare | (x + rng.logistic(size=2000) > 1)}
    fit = credo.regress("y ~ x + rare", table, method="map")
    assert {*fit.plan.widths} == {"Intercept", "x"}


def test_widths_are_printed_saved_and_reused(tmp_path):
    table, formula = margins(), "y ~ revenue + cost"
    fit = credo.regress(formula, table, method="map")
    assert str(fit.summary()).count("widened Normal") == 2
    fit.save(tmp_path / "fit.credo")
    assert str(credo.load(tmp_path / "fit.credo").summary()) == str(fit.summary())
    low, high = fit.interval("revenue")
    assert (low + high) / 2 == pytest.approx(fit.coef["revenue"], abs=0.01)
    old = credo.regress(formula, table, method="map", default_priors="fixed")
    assert "widened" not in old.summary()
    assert old.coef["revenue"] < fit.coef["revenue"] - 1.5 * fit.sd["revenue"]


@pytest.mark.parametrize("method", ["map", "posterior"])
@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
def test_a_prior_of_the_users_is_obeyed_and_its_conflict_noted(groups, method):
    for sd in (0.001, 1):
        priors, formula = {"cost": credo.Normal(0, sd)}, "y ~ revenue + cost" + groups
        fit = credo.regress(formula, margins(), method=method, priors=priors, rng=0)
        assert fit.coef["cost"] == pytest.approx(-sd, abs=0.15)
        assert ('prior on "cost" conflicts with the data' in "".join(fit.notes)) == (sd < 1)


def test_a_conflict_is_noted_for_a_group_sd():
    priors = {"sd(Intercept|Subject)": credo.HalfNormal(1)}
    table, formula = r_table("lme4", "sleepstudy"), "Reaction ~ Days + (1 | Subject)"
    assert "conflicts" in "".join(credo.regress(formula, table, priors=priors, rng=0).notes)


def test_a_mode_at_a_narrow_prior_is_not_missed_beside_groups():
    """Sigma can grow to meet the prior, which then holds nearly all the mass."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    table = {"x": x, "y": 2.5 * x + rng.normal(size=100), "g": np.arange(100) % 10}
    fit = credo.regress("y ~ x + (1 | g)", table, priors={"x": credo.StudentT(30, 0, 0.005)}, rng=0)
    assert not fit.diagnostics.ok or abs(fit.coef["x"]) < 0.01


def test_widths_do_not_depend_on_units_or_order():
    table = margins()
    moved = {"revenue": table["revenue"] * 1e-9, "cost": table["cost"] + 1e9, "y": 7 - table["y"]}
    moved = {name: column[::-1] for name, column in moved.items()}
    first, second = (credo.regress("y ~ revenue + cost", t, method="map") for t in (table, moved))
    assert first.plan.widths == second.plan.widths
