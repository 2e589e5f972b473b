"""Large crossed and nested groups, against dense algebra and lme4, and what large fits keep."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import credo
from credo.data.read import as_chunks
from credo.inference.hmc import sampler
from credo.numerics.linalg import crossed
from credo.numerics.linalg.crossed import CrossedCurvature
from credo.numerics.linalg.sparse_root import SparseRootFactor
from credo.regression import layout
from credo.regression.context import FitContext
from credo.regression.priors import Priors
from credo.regression.problem import OutcomeOptions, build_model
from credo.regression.random_effects.fitting import nested_density
from credo.regression.roles import Roles
from tests.regression.worlds import r_table


def table(family, rows, *sizes, nested=False, seed=0):
    rng = np.random.default_rng(seed)
    codes = [rng.integers(size, size=rows) for size in sizes]
    if nested:
        codes = [codes[-1] % size for size in sizes]
    x = rng.integers(2, size=rows) * rng.normal(size=rows)
    eta = 0.5 * x
    for size, own in zip(sizes, codes, strict=True):
        eta += rng.normal(0, 0.7, size)[own] + rng.normal(0, 0.5, size)[own] * x
    y = eta + rng.normal(size=rows) if family == "normal" else 1 * (eta > rng.logistic(size=rows))
    return pd.DataFrame({"y": y, "x": x} | dict(zip("abc", codes, strict=False)))


def both_ways(monkeypatch, formula, frame, **options):
    dense = credo.regress(formula, frame, rng=0, **options)
    monkeypatch.setattr(layout, "_MOST_DENSE_EFFECTS", 0)
    fit = credo.regress(formula, frame, rng=0, **options)
    assert layout.ParameterLayout(fit.model, True).crossed
    return fit, dense


@pytest.mark.parametrize("sizes", [(12, 40), (5, 9, 40), (400, 500)])
def test_a_crossed_curvature_is_factorised_like_the_dense_matrix(sizes, monkeypatch):
    monkeypatch.setattr(crossed, "_MOST_WHOLE", 100)
    rng, rows = np.random.default_rng(0), 8 * sizes[-1]
    columns = [np.eye(size)[rng.integers(size, size=rows)] for size in sizes]
    x = np.hstack([np.ones((rows, 1)), rng.normal(size=(rows, 1)), *columns])
    whole = x.T @ x + np.eye(x.shape[1])
    tail, upper = whole[2:, 2:], sparse.csr_array(np.triu(whole[2:, 2:], 1))
    parts = whole[:2, :2], whole[2:, :2], tail.diagonal()[:, None, None]
    curvature = CrossedCurvature(*parts, upper=upper, shapes=[(size, 1) for size in sizes])
    factor, inverse, some = curvature.factor(), np.linalg.inv(whole), np.eye(len(whole))[:, :20]
    np.testing.assert_allclose(curvature @ some, whole @ some)
    np.testing.assert_allclose(factor.solve(some), inverse @ some, atol=1e-8)
    correction, error = factor.determinant_correction()
    miss = factor.log_determinant() + correction - np.linalg.slogdet(whole)[1]
    assert abs(miss) < 4 * error + 1e-6
    assert (0 < error < 0.1) if sizes[0] > 100 else error < 1e-6
    sds = factor.sds(sparse.eye_array(len(whole), format="csr"))
    np.testing.assert_allclose(
        sds, inverse.diagonal() ** 0.5, rtol=0.03 if sizes[0] > 100 else 1e-6
    )
    assert (curvature * -1.0).factor() is None


@pytest.mark.parametrize(
    ("formula", "family", "sizes", "nested"),
    [
        ("y ~ x + (1 | a) + (1 | b)", "normal", (60, 90), False),
        ("y ~ x + (x | a) + (x || b)", "normal", (30, 70), False),
        ("y ~ x + (x | a) + (1 | b) + (1 | c)", "logistic", (5, 50, 60), False),
        ("y ~ s(x) + (1 | a) + (1 | b) + (1 | c)", "normal", (20, 40, 60), False),
        ("y ~ x + (1 | a) + (1 | b) + (1 | c)", "logistic", (20, 60, 180), True),
    ],
)
def test_sparse_estimates_are_the_dense_ones(monkeypatch, formula, family, sizes, nested):
    frame = table(family, 2500, *sizes, nested=nested)
    fit, dense = both_ways(monkeypatch, formula, frame, method="mle")
    assert fit.loglik == pytest.approx(dense.loglik, abs=2e-3)
    assert np.nanmax(abs(fit["estimate"] - dense["estimate"]) / dense["sd"]) < 0.05
    np.testing.assert_allclose(fit["sd"], dense["sd"], rtol=0.02)


@pytest.mark.parametrize(
    "formula", ["y ~ x + (x | a) + (1 | b)", "y ~ (1 | a) + (1 | b) + (1 | c)"]
)
def test_sparse_posteriors_are_the_dense_ones(monkeypatch, formula):
    fit, dense = both_ways(monkeypatch, formula, table("normal", 1500, 30, 70, 40))
    assert fit.diagnostics.ok
    error = (1 / fit.diagnostics.bulk_ess + 1 / dense.diagnostics.bulk_ess) ** 0.5
    assert (abs(fit["mean"] - dense["mean"]) / dense["sd"]).max() < 4.5 * error
    np.testing.assert_allclose(fit["sd"], dense["sd"], rtol=5 * error)
    ours, theirs = fit.evidence(rng=0), dense.evidence(rng=0)
    assert abs(ours.log_evidence - theirs.log_evidence) < 4 * np.hypot(ours.error, theirs.error)


def test_lecturers_and_students_match_lme4():
    fit = credo.regress(
        "y ~ service + (1 | s) + (1 | d)", r_table("lme4", "InstEval"), method="mle"
    )
    assert fit.loglik == pytest.approx(-118865.3077, abs=0.002)
    wanted = {"service": -0.091136, "sd(Intercept|s)": 0.325018, "sd(Intercept|d)": 0.520774}
    for name, value in wanted.items():
        assert abs(fit.coef[name] - value) < 0.02 * fit.sd[name]


def test_both_groupings_may_be_large_and_row_order_does_not_matter():
    frame = table("normal", 30_000, 6500, 7000)
    fits = [
        credo.regress("y ~ x + (1 | a) + (1 | b)", rows, method="mle")
        for rows in (frame, frame.sample(frac=1, random_state=0))
    ]
    assert abs(fits[0].coef["sd(Intercept|a)"] - 0.7) < 4 * fits[0].sd["sd(Intercept|a)"]
    assert "stochastic estimate" in fits[0].summary()
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-4)


def test_many_parameters_keep_fewer_draws_and_save_small(monkeypatch, tmp_path):
    frame, formula = table("logistic", 9500, 1700), "y ~ x + (1 | a)"
    every = credo.regress(formula, frame, rng=0)
    monkeypatch.setattr(sampler, "MANY_PARAMETERS", 500)
    fit = credo.regress(formula, frame, rng=0)
    assert fit.draws["x"].size == 1280 < every.draws["x"].size
    assert 1000 <= fit.diagnostics.bulk_ess <= 1280
    assert fit.diagnostics.r_hat == pytest.approx(every.diagnostics.r_hat, abs=2e-4)
    assert (abs(fit["mean"] - every["mean"]) / every["sd"]).max() < 4.5 / 1000**0.5
    assert credo.regress(formula, frame, draws=3000, rng=0).draws["x"].size >= 3000

    fit.save(path := tmp_path / "groups.credo")
    loaded = credo.load(path)
    assert path.stat().st_size < 3000 * 1700
    assert str(loaded.summary()) == str(fit.summary())
    for column in ("mean", "sd", "lower", "upper"):
        assert (abs(loaded[column] - fit[column]) / fit["sd"]).max() < 2e-4


def test_crossed_effects_that_give_the_outcome_exactly_are_refused():
    frame = table("normal", 6000, 250, 300)
    with pytest.raises(credo.FitError, match="give the outcome exactly"):
        credo.regress("y ~ (1 | a) + (1 | b)", frame.assign(y=frame["a"] % 7 + frame["b"] % 5))


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_groupings_with_no_spread_or_the_same_levels_are_answered(method):
    frame = table("normal", 3000, 250, 300)
    noise = frame.assign(y=np.random.default_rng(1).normal(size=len(frame)), c=frame["a"])
    fit = credo.regress("y ~ x + (1 | a) + (1 | b) + (1 | c)", noise, method=method, rng=0)
    assert fit.diagnostics.ok
    assert max(fit.coef[f"sd(Intercept|{name})"] for name in "abc") < 0.15


def test_groups_that_are_joined_only_in_a_chain_pass_with_little_effort():
    rng, b = np.random.default_rng(0), np.arange(600).repeat(8)
    a = np.minimum(b // 2 + rng.integers(2, size=len(b)), 299)
    y = rng.normal(0, 30, 300)[a] + rng.normal(0, 30, 600)[b] + rng.normal(size=len(b))
    fit = credo.regress("y ~ (1 | a) + (1 | b)", {"a": a, "b": b, "y": y}, effort=0.05, rng=0)
    assert fit.diagnostics.ok
    assert abs(fit.coef["sd(Intercept|a)"] - 30) < 4 * fit.sd["sd(Intercept|a)"]


@pytest.mark.parametrize("terms", ["(1 | a) + (1 | b)", "(x | a) + (1 | b) + (1 | c)"])
def test_the_sparse_factor_is_that_of_the_crossed_effects(terms):
    rng, b = np.random.default_rng(0), np.arange(1200).repeat(4)
    table = {
        "a": b // 40 * 10 + rng.integers(10, size=len(b)),
        "b": b,
        "x": rng.normal(size=len(b)),
    }
    table["c"] = rng.integers(700, size=len(b))
    effects = {name: rng.normal(0, 2, 1200)[table[name]] for name in "abc"}
    table["y"] = sum(effects.values()) + table["x"] * effects["a"][::-1] + rng.normal(size=len(b))
    problem = build_model(f"y ~ {terms}", as_chunks(table), OutcomeOptions(), Roles())
    density = nested_density(FitContext.of(problem, Priors(problem.model, {}, defaults=True)))
    mode, factor = density.modes[0], density.modes[0].factor
    white = rng.normal(size=(factor.size, 16))
    white[: len(factor.head)] = 0.0
    forces = [
        density.gradient(mode.point[:, None] + factor.unwhiten(z))[1] for z in (white, -white)
    ]
    force = factor.whiten_gradient(forces[1] - forces[0]) / 2
    own = slice(len(factor.head), None)
    assert isinstance(factor, SparseRootFactor)
    np.testing.assert_allclose(force[own], white[own], atol=0.02)
    np.testing.assert_allclose(factor.whiten(factor.unwhiten(white)), white, atol=1e-8)
    volume = np.linalg.slogdet(factor.unwhiten(np.eye(factor.size)))[1]
    assert factor.log_determinant() == pytest.approx(-2 * volume)
