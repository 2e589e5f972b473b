"""One battery for every family that has a fit, against its own density summed over the rows."""

import importlib
import math
import pkgutil

import numpy as np
import pytest
from scipy import optimize
from statsmodels.tools.numdiff import approx_hess3

import credo
from credo.distributions.core.family import Parametric

ROWS = 160
# Values for any parameter, by name, so that a new family needs no entry here.
VALUES = {"df": 4.0, "p": 0.3, "n": 12, "low": -1.0, "high": 3.0, "b": 3.5}
VECTORS = [
    credo.Categorical([0.2, 0.3, 0.5]),
    credo.Multinomial(6, [0.2, 0.3, 0.5]),
    credo.Dirichlet([2.0, 0.7, 4.0]),
    credo.DirichletMultinomial(15, [2.0, 0.7, 4.0]),
    credo.MultivariateNormal([1, 50, -2], [[1, 12, 0.1], [12, 400, -2], [0.1, -2, 0.25]]),
]


def scalar_families():
    package = importlib.import_module("credo.distributions")
    for module in pkgutil.walk_packages(package.__path__, "credo.distributions."):
        for value in vars(importlib.import_module(module.name)).values():
            named = isinstance(value, type) and issubclass(value, Parametric) and value.parameters
            taken = named and value.__name__ in credo.__all__
            if taken and value.__module__ == module.name:
                yield value


SCALARS = [
    family(**{name: VALUES.get(name, 2.0) for name in family.parameters})
    for family in scalar_families()
]
SMOOTH = [each for each in SCALARS if not isinstance(each, credo.Uniform | credo.Laplace)]


def each_of(members):
    return pytest.mark.parametrize("truth", members, ids=lambda each: type(each).__name__)


def estimated(truth, x, **options):
    known = {"n": truth.n} if "n" in truth.parameters else {}
    return credo.estimate(type(truth), x, rng=0, **known, **options)


def test_the_battery_finds_the_families():
    assert len(SCALARS) >= 16


@pytest.mark.parametrize("fixed", [0, 1])
@each_of([each for each in SMOOTH if len(each.parameters.keys() - {"n"}) == 2])
def test_errors_beside_a_parameter_that_is_fixed_off_its_best(truth, fixed):
    x = truth.sample(ROWS, rng=1)
    name, free = np.roll([name for name in truth.parameters if name != "n"], fixed).tolist()
    known = {name: 1.3 * getattr(truth, name)}
    fit = estimated(truth, x, method="mle", **known)

    def loglik(steps):
        moved = {free: fit.coef[free] + fit.sd[free] * steps[0]}
        return type(truth)(**truth._arguments() | known | moved).logpdf(x).sum()

    assert fit.loglik == pytest.approx(loglik([0.0]), rel=1e-11)
    assert approx_hess3(np.zeros(1), loglik, epsilon=1e-3).item() == pytest.approx(-1, abs=2e-5)
    assert (fit.sd[name], fit.cov.sum()) == pytest.approx((0, fit.sd[free] ** 2))


@each_of(SMOOTH + VECTORS[2:])
def test_errors_come_from_the_information(truth):
    x = truth.sample(ROWS, rng=1)
    fit = estimated(truth, x, method="mle")
    best, errors = fit["estimate"], fit["sd"]

    def loglik(steps):
        return fit.layout.member(best + errors * steps).logpdf(x).sum()

    zeros = np.zeros(len(best))
    assert fit.loglik == pytest.approx(loglik(zeros), rel=1e-11)
    information = -approx_hess3(zeros, loglik, epsilon=1e-3)
    expected = np.linalg.inv(information)
    assert fit.cov / np.outer(errors, errors) == pytest.approx(expected, abs=2e-5)


@each_of(SMOOTH + VECTORS[2:4])
def test_the_profile_falls_by_the_right_amount_at_each_end(truth):
    x = truth.sample(ROWS, rng=2)
    fit = estimated(truth, x, method="mle")
    name, *others = fit.coef

    def cost(logs, end):
        values = [end, *(fit["estimate"][1:] * np.exp(logs))]
        return fit.loglik - fit.layout.member(values).logpdf(x).sum()

    low, high = fit.interval(name)
    assert low < fit.coef[name] < high
    for end in (low, high):
        fall = cost(0.0, end)
        if others:
            limits = [(-0.6, 0.6)] * len(others)
            fall = optimize.minimize(cost, np.zeros(len(others)), (end,), bounds=limits).fun
        assert 2 * fall == pytest.approx(3.841459, abs=2e-4)


@each_of(SCALARS + VECTORS)
def test_a_test_at_an_end_of_the_interval_has_the_interval_s_level(truth):
    fit = estimated(truth, truth.sample(ROWS, rng=3), method="mle")
    name = [*fit.coef][-1]
    assert fit.test({name: fit.interval(name, 0.9)[1]}).p_value == pytest.approx(0.1, abs=1e-5)


@each_of(SMOOTH + VECTORS)
def test_plentiful_data_swamp_the_default_priors(truth):
    x = truth.sample(ROWS, rng=4)
    mle, mode, posterior = (
        estimated(truth, x, weights=np.full(ROWS, 1e4), method=method)
        for method in ("mle", "map", "posterior")
    )
    assert posterior.diagnostics.ok
    for name, value in mle.coef.items():
        assert mode.coef[name] == pytest.approx(value, abs=0.02 * mle.sd[name])
        assert mode.sd[name] == pytest.approx(mle.sd[name], rel=1e-3)
        assert posterior.coef[name] == pytest.approx(value, abs=0.1 * mle.sd[name])
        assert posterior.sd[name] == pytest.approx(mle.sd[name], rel=0.07)


@each_of(SCALARS + VECTORS)
def test_weights_are_repeated_rows_in_any_order(truth):
    x, weights = truth.sample(40, rng=5), np.arange(40) % 4
    weighted = estimated(truth, x, weights=weights, method="map")
    repeated = estimated(truth, np.repeat(x, weights, axis=0)[::-1], method="map")
    assert weighted.loglik == pytest.approx(repeated.loglik, abs=1e-5)
    assert weighted.coef == pytest.approx(repeated.coef, rel=1e-5)
    assert weighted.sd == pytest.approx(repeated.sd, rel=1e-5, nan_ok=True)


def dimensionless(truth):
    return truth.discrete or type(truth).__name__ in ("Beta", "ChiSquared")


@pytest.mark.parametrize("unit", [1e-150, 1e150])
@each_of([each for each in SCALARS if not dimensionless(each)])
def test_the_default_priors_follow_the_units(truth, unit):
    x = truth.sample(12, rng=6)
    plain, scaled = (estimated(truth, x * each, method="map") for each in (1.0, unit))
    assert scaled.loglik + 12 * math.log(unit) == pytest.approx(plain.loglik, abs=1e-6)
    assert scaled.distribution.median / unit == pytest.approx(plain.distribution.median, rel=1e-6)


@each_of([each for each in SCALARS if each.observable.contains(np.array(-1.0))])
def test_an_offset_changes_only_the_location(truth):
    x = np.round(truth.sample(ROWS, rng=7) * 1024) / 1024
    for method in ("mle", "posterior"):
        plain, moved = (estimated(truth, x + each, method=method) for each in (0.0, 1e9))
        for name, value in plain.coef.items():
            shift = 1e9 * (moved.coef[name] > 1e8)
            assert moved.coef[name] - shift == pytest.approx(value, abs=1e-5)
            assert np.subtract(moved.interval(name), shift) == pytest.approx(
                plain.interval(name), abs=1e-4
            )


@each_of(SCALARS + VECTORS)
def test_an_estimate_saves_and_loads(truth, tmp_path):
    fit = estimated(truth, truth.sample(30, rng=8), method="mle", prob=0.9)
    fit.save(tmp_path / "fit.credo")
    loaded = credo.load(tmp_path / "fit.credo")
    assert repr(loaded) == repr(fit)
    assert loaded.distribution == fit.distribution
    np.testing.assert_array_equal(loaded.cov, fit.cov)
