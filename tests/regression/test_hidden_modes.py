"""Modes that can be foreseen are found, and valid models get answers."""

import numpy as np
import pytest
from scipy import optimize, stats

import credo
from benchmarks.quadrature import one_grouping
from credo.regression.random_effects import search
from tests.regression.worlds import r_table


def within_and_between(seed=0, within=-3.0):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(50), 10)
    c, e = rng.normal(size=50)[g], rng.normal(0, 0.1, 500)
    return {"g": g, "x": c + e, "y": c + within * e + rng.normal(0, 0.45, 500)}


def lobd():
    table = r_table("carData", "LoBD")[["I4L2", "I3L2", "pool"]].dropna()
    return {"y": table["I4L2"], "x": table["I3L2"], "g": table["pool"]}


def highest_loglik(table):
    """Of y ~ x + (1 | g), by a grid over the ratio of the sds."""
    x, y, g = (np.asarray(table[name]) for name in "xyg")
    values, vectors = np.linalg.eigh(1.0 * (g == g[:, None]))
    x, y = vectors.T @ np.column_stack([np.ones(len(x)), x]), vectors.T @ y

    def profile(log_ratio):
        sds = np.sqrt(1 + np.exp(2 * log_ratio) * values.clip(0))
        squares = np.linalg.lstsq(x / sds[:, None], y / sds)[1][0]
        return -len(y) / 2 * (np.log(2 * np.pi * squares / len(y)) + 1) - np.log(sds).sum()

    return max(map(profile, np.arange(-8, 6, 0.02)))


@pytest.mark.parametrize("table", [lobd, *(lambda w=w: within_and_between(1, w) for w in (-2, -5))])
def test_a_group_sd_with_two_modes(table):
    table = table()
    estimate = credo.regress("y ~ x + (1 | g)", table, method="mle")
    assert estimate.loglik == pytest.approx(highest_loglik(table), abs=0.01)
    fit = credo.regress("y ~ x + (1 | g)", table, rng=0)
    means, sds = one_grouping(fit, table["y"], np.asarray(table["x"])[:, None], table["g"])
    assert fit.diagnostics.ok
    assert fit.coef["x"] == pytest.approx(means[1], abs=0.13 * sds[1])
    assert fit.sd["x"] == pytest.approx(sds[1], rel=0.1) or "too rare to draw" in fit.notes[-1]


@pytest.mark.parametrize("collapsed", [True, False])
def test_two_modes_of_like_mass_are_covered_or_fail(collapsed, monkeypatch):
    failed = 0
    if not collapsed:  # As in any other family.
        monkeypatch.setattr(search, "pooled_squares", lambda *_: None)
    for within in np.arange(-2.0, -4.6, -0.5):
        table = within_and_between(0, within)
        fit = credo.regress("y ~ x + (1 | g)", table, rng=0)
        means, sds = one_grouping(fit, table["y"], table["x"][:, None], table["g"])
        if fit.diagnostics.ok:
            assert fit.coef["x"] == pytest.approx(means[1], abs=0.15 * sds[1])
        else:
            failed += 1
            assert "within and between" in fit.summary()
    assert failed == 0 if collapsed else 0 < failed < 4


def test_a_poisson_group_sd_with_two_modes():
    table, rng = within_and_between(1, -4), np.random.default_rng(0)
    centres = np.bincount(table["g"], table["x"])[table["g"]] / 10
    table["y"] = rng.poisson(np.exp(2 + 0.3 * centres - 4 * (table["x"] - centres)))
    for method in ("mle", "posterior"):
        fit = credo.regress("y ~ x + (1 | g)", table, family="poisson", method=method, rng=0)
        assert fit.coef["x"] == pytest.approx(-4, abs=0.7)


def mirrored(levels=21, odd=7, near=5, far=5):
    rng = np.random.default_rng(0)
    g, y = np.repeat(np.arange(levels), 10), rng.standard_t(5, 10 * levels)
    offsets = rng.normal(size=5)
    y[g == odd] = np.append(np.resize(offsets, near) - 15, 15 - np.resize(offsets, far))
    return {"g": g, "y": y - np.median(y[g != odd]) * (g != odd)}


@pytest.mark.parametrize(("levels", "odd"), [(21, 7), (21, 0), (3, 0), (3, 1), (2, 1)])
def test_a_student_level_has_both_its_modes(levels, odd):
    fit = credo.regress("y ~ C(g)", mirrored(levels, odd), family="student", rng=0)
    level = fit.draws["Intercept"] + (fit.draws[f"g[{odd}]"] if odd else 0)
    assert fit.diagnostics.ok
    assert np.mean(level > 0) == pytest.approx(0.5, abs=0.25)


def test_a_student_group_has_both_its_modes_or_fails():
    fit = credo.regress("y ~ (1 | g)", mirrored(), family="student", rng=0)
    share = np.mean(fit.draws["Intercept|g[7]"] > 0)
    assert not fit.diagnostics.ok or share == pytest.approx(0.5, abs=0.25)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_student_level_is_estimated_at_its_highest_mode(method):
    table = mirrored()
    table["y"][table["g"] == 7] = [-15, -15.1, -14.9, -15, 3, 6, 9, 12, 15, 18]
    priors = {"df": 1, "sigma": 1}
    fit = credo.regress("y ~ 0 + C(g)", table, family="student", method=method, priors=priors)
    grid = np.arange(-20, 20, 0.01)
    heights = stats.cauchy.logpdf(table["y"][table["g"] == 7, None], grid).sum(axis=0)
    assert fit.coef["g[7]"] == pytest.approx(grid[heights.argmax()], abs=0.02)


def three_effects(seed):
    rng = np.random.default_rng(seed)
    g, (x, z) = np.repeat(np.arange(10), 8), rng.normal(size=(2, 80))
    first, second = [(1, 0.5), (1, 0), (0, 0.5), (3, 2)][seed % 4]
    y = first * rng.normal(size=10)[g] + (1 + second * rng.normal(size=10)[g]) * x + z
    return {"g": g, "x": x, "z": z, "y": y + rng.normal(size=80)}


@pytest.mark.parametrize("seed", [1, 22, 26, 46, 54, 72])
def test_an_estimate_on_the_boundary_is_a_singular_fit(seed):
    table, formula = three_effects(seed), "y ~ x + z + (1 + x + z | g)"
    design = np.column_stack([np.ones(80), table["x"], table["z"]]).reshape(10, 8, 3)

    def deviance(entries):
        root = np.zeros((3, 3))
        root[np.tril_indices(3)] = entries
        factors = np.linalg.cholesky(np.eye(8) + design @ root @ (design @ root).swapaxes(1, 2))
        x, y = (np.linalg.solve(factors, a) for a in (design, table["y"].reshape(10, 8, 1)))
        squares = np.linalg.lstsq(x.reshape(80, 3), y.ravel())[1][0]
        logs = np.log(factors.diagonal(0, 1, 2)).sum()
        return 40 * (np.log(2 * np.pi * squares / 80) + 1) + logs

    best = -optimize.minimize(deviance, [1, 0, 1, 0, 0, 1.0]).fun
    for z in (table["z"], table["z"] * 1e4 + 1e9):
        fit = credo.regress(formula, table | {"z": z}, method="mle")
        assert fit.loglik == pytest.approx(best, abs=1e-3)
        assert "singular" in fit.summary()


@pytest.mark.parametrize("seed", [0, 3])
def test_huge_counts_in_groups(seed):
    rng = np.random.default_rng(seed)
    g, logs = np.repeat(np.arange(30), 20), rng.normal(8, 5, 30)
    table = {"g": g, "y": rng.poisson(np.exp(logs)[g])}
    for method in ("posterior", "map", "mle"):
        fit = credo.regress("y ~ (1 | g)", table, family="poisson", method=method, rng=0)
        assert fit.diagnostics.ok
        assert fit.coef["Intercept"] == pytest.approx(logs.mean(), abs=0.4)
        assert fit.coef["sd(Intercept|g)"] == pytest.approx(logs.std(), rel=0.12)


@pytest.mark.parametrize("other", ["", " + (1 | h)"])
def test_standard_errors_of_group_effects_that_huge_overdispersed_counts_fix(other):
    rng = np.random.default_rng(0)
    g, h = rng.integers(6, size=(2, 600))
    logs = 12 + rng.normal(size=6)[g] + rng.normal(size=6)[h] + rng.normal(0, 2, 600)
    table = {"g": g, "h": h, "y": rng.poisson(np.exp(logs))}
    fit = credo.regress("y ~ (1 | g)" + other, table, family="poisson", method="mle")
    variance = sum(value**2 for name, value in fit.coef.items() if name.startswith("sd("))
    assert fit.sd["Intercept"] == pytest.approx((variance / 6) ** 0.5, rel=0.005)
    if not other:
        assert fit.sd["sd(Intercept|g)"] == pytest.approx((variance / 12) ** 0.5, rel=0.005)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("exact ~ x", "gamma", 'give the outcome exactly, .*"shape"'),
        ("x ~ g; sigma ~ g", "normal", r'exactly in all rows, or .*"sigma/g\[c\]"'),
        ("x ~ g; sigma ~ g", "student", r'exactly in all rows, or .*"sigma/g\[c\]"'),
        ("exact ~ g; shape ~ g", "gamma", r'exactly in all rows, or .*"shape/g\[c\]"'),
        ("count ~ 1; shape ~ h", "negbinomial", '"shape/h" grows without end, towards the poisson'),
    ],
)
def test_a_likelihood_with_no_maximum_says_why(formula, family, message):
    rng = np.random.default_rng(0)
    x, h = rng.normal(size=40), np.arange(40) % 2
    table = {"x": x, "h": h, "g": [*"ab" * 19, "b", "c"], "exact": np.exp(1 + x)}
    table["count"] = np.where(h, 5 + (x > 0), rng.geometric(0.2, 40))
    with pytest.raises(credo.FitError, match=message) as caught:
        credo.regress(formula, table, family=family, method="mle")
    assert "separated" not in str(caught.value)


@pytest.mark.parametrize("method", ["mle", "map", "posterior"])
def test_groups_that_give_a_gamma_outcome_exactly(method):
    table = {"g": np.arange(40) % 8, "y": 1.0 + np.arange(40) % 8}
    with pytest.raises(credo.FitError, match="give the outcome exactly"):
        credo.regress("y ~ (1 | g)", table, family="gamma", method=method)


def test_more_nearly_collinear_columns_than_rows():
    table = r_table("modeldata", "meats").drop(columns=["water", "protein"])[:80]
    assert credo.regress("fat ~ .", table, rng=0).diagnostics.ok
