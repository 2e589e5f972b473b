"""What must hold for every family, found from the table of families."""

import pickle

import numpy as np
import pytest
from scipy import optimize

import credo
from credo.data.read import as_chunks
from credo.regression.context import FitContext
from credo.regression.priors import Priors
from credo.regression.problem import OutcomeOptions, build_model
from credo.regression.roles import Roles
from tests.regression import worlds

pytestmark = pytest.mark.parametrize("family", worlds.ALL)


def fit(family, formula, table, **keywords):
    return credo.regress(formula, table, rng=0, **worlds.options(family), **keywords)


def values(mapping):
    return np.array(list(mapping.values()))


def test_the_estimate_is_the_top_of_an_independent_likelihood(family):
    table = worlds.sample_table(family)
    found = fit(family, "y ~ x", table, method="mle")

    def cost(point):
        truth = dict(zip(found.coef, point, strict=True))
        return -worlds.log_likelihood(family, truth, table["x"], table["y"])

    best = optimize.minimize(cost, values(found.coef) * 1.02, method="Nelder-Mead", tol=1e-7)
    assert found.loglik == pytest.approx(-best.fun, abs=1e-6)
    # The normal family's sigma divides by n - p.
    scale = [1, 1, (300 / 298) ** 0.5] if family == "normal" else 1
    np.testing.assert_allclose(values(found.coef), best.x * scale, atol=1e-4)
    steps = np.diag(values(found.sd) / 100)
    hessian = [
        [sum(a * b * cost(best.x + a * u + b * v) for a in (1, -1) for b in (1, -1)) for u in steps]
        for v in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.array(hessian) / 4))) * steps.diagonal()
    np.testing.assert_allclose(values(found.sd), errors, rtol=8e-3 if family == "normal" else 1e-3)


def test_derivatives_match_finite_differences(family):
    table = worlds.sample_table(family) | {"w": np.arange(300) % 3 + 0.5}
    levels, trials = map(worlds.options(family).get, ("levels", "trials"))
    roles, options = (
        Roles("w", trials, weights_are="frequencies"),
        OutcomeOptions(family, levels=levels),
    )
    problem = build_model("y ~ x * g + offset(z)", as_chunks(table), options, roles)
    given = {"coef": credo.StudentT(4, 0, 2), problem.model.names[1]: credo.Uniform(-4, 5)}
    target = FitContext.of(problem, Priors(problem.model, given, defaults=True)).target(
        jacobian=True
    )
    size = len(target.parameters.free)
    point = np.random.default_rng(1).normal(0, 0.3, size)
    value, gradient, curvature = target.expand(point)
    points = np.repeat(point[:, None], 64, axis=1)
    points[:, : 2 * size] += 1e-5 * np.hstack([np.eye(size), -np.eye(size)])
    densities, gradients = target.gradient(points)
    assert densities[-1] == pytest.approx(value, rel=1e-12)
    np.testing.assert_allclose(gradients[:, -1], gradient, rtol=1e-9, atol=1e-9)
    slopes = (densities[:size] - densities[size : 2 * size]) / 2e-5
    np.testing.assert_allclose(slopes, gradient, rtol=1e-6, atol=1e-5)
    neg_hessian = (gradients[:, size : 2 * size] - gradients[:, :size]) / 2e-5
    np.testing.assert_allclose(neg_hessian, curvature.head, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_weights_are_repeated_rows(family, method):
    table, weights = worlds.sample_table(family), np.arange(300) % 4
    repeated = {name: np.repeat(column, weights) for name, column in table.items()}
    formula = "y ~ spline(x, 3) + g + offset(z / 10)"
    one = fit(family, formula, table | {"w": weights}, weights="w", method=method)
    other = fit(family, formula, repeated, method=method)
    np.testing.assert_allclose(values(one.coef), values(other.coef), rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(values(one.sd), values(other.sd), rtol=1e-6)
    assert one.loglik == pytest.approx(other.loglik, rel=1e-9)
    np.testing.assert_allclose(one.predict(table), other.predict(table), rtol=1e-5, atol=1e-7)


def test_units_offsets_row_order_and_threads_change_no_prediction(family):
    table = worlds.sample_table(family)
    moved = table | {"x": 1e-6 * table["x"] + 0.01, "z": -3e5 * table["z"] + 1.7e9}
    moved = {name: column[::-1] for name, column in moved.items()}
    formula = "y ~ x * z + x^2 + x * g"
    one = fit(family, formula, table, method="map").predict(table).to_numpy()
    other = fit(family, formula, moved, method="map", threads=1).predict(moved).to_numpy()
    columns = slice(None) if "levels" in worlds.options(family) else slice(1)
    np.testing.assert_allclose(one[:, columns], other[::-1, columns], rtol=1e-6, atol=1e-8)


def test_a_seed_gives_the_same_draws_on_any_threads(family):
    table = worlds.sample_table(family, rows=6000)
    one, other = (fit(family, "y ~ x + g", table, threads=threads) for threads in (1, 2))
    np.testing.assert_array_equal(values(one.draws), values(other.draws))


def test_default_priors_agree_with_the_estimate_on_plentiful_data(family):
    table = worlds.sample_table(family, rows=120_000)
    table["x"] = 2000 + table["x"]
    estimate, posterior = (fit(family, "y ~ x * g", table, method=m) for m in ("mle", "posterior"))
    assert posterior.diagnostics.ok
    sds = values(estimate.sd)
    assert np.max(abs(values(posterior.coef) - values(estimate.coef)) / sds) < 0.15
    np.testing.assert_allclose(values(posterior.sd), sds, rtol=0.1)


def test_calibration(family):
    rng, levels = np.random.default_rng(2), []
    while len(levels) < 60:
        (truth, priors), x = worlds.draw_truth(family, rng), rng.normal(1, 1, 25)
        y = worlds.draw_outcome(family, truth, x, rng)
        if len(set(y)) > 1:  # A rule on the data alone leaves calibration as it is.
            table = {"x": x, "y": y, "n": np.full(25, worlds.TRIALS)}
            # The sampler has its own stream, so that the tables stay the same when it changes.
            found = credo.regress(
                "y ~ x", table, priors=priors, rng=len(levels), **worlds.options(family)
            )
            assert found.diagnostics.ok
            levels.append([np.mean(found.draws[name] < value) for name, value in truth.items()])
    worlds.assert_uniform(np.array(levels))


def test_intervals_for_new_outcomes_cover_them(family):
    table = worlds.sample_table(family, rows=2400)
    old, new = ({k: v[part] for k, v in table.items()} for part in (slice(2000), slice(2000, None)))
    found = fit(family, "y ~ x", old).predict(new, interval="outcome", prob=0.8)
    if "lower" in found.columns:
        inside = (found["lower"].to_numpy() <= new["y"]) & (new["y"] <= found["upper"].to_numpy())
    else:
        inside = [str(y) in sets for y, sets in zip(new["y"], found["likely levels"], strict=True)]
    error = 4 * (0.8 * 0.2 / 400) ** 0.5
    assert np.mean(inside) > 0.8 - error
    assert np.mean(inside) < 0.8 + error or family not in ("normal", "student")


@pytest.mark.parametrize("method", ["mle", "posterior"])
def test_a_saved_fit_is_the_same_fit(family, method, tmp_path):
    table = worlds.sample_table(family)
    found = fit(family, "y ~ poly(x, 2) + g", table, method=method)
    found.save(tmp_path / "fit.credo")
    for copy in (credo.load(tmp_path / "fit.credo"), pickle.loads(pickle.dumps(found))):
        assert repr(copy) == repr(found)
        assert copy.predict(table, interval="mean").equals(found.predict(table, interval="mean"))
        with pytest.raises(credo.ParameterError, match="data="):
            copy.predict()


def test_a_constant_outcome_is_refused(family):
    value = 0.5 if family == "beta" else 1
    with pytest.raises(credo.DataError, match=f'"y" is "{value}" in every row'):
        fit(family, "y ~ x", {"x": [1, 2, 3], "y": [value] * 3, "n": [1, 1, 1]})
