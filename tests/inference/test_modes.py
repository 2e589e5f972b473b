"""The mode search, on functions whose modes are known."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize, special

import credo
from credo.inference.fit import Readout, fit, maximise, search, second_mode
from credo.inference.log_posterior import LogPosterior
from credo.inference.log_prior import PriorTerm
from credo.inference.parameters import ParameterBlock, Parameters
from credo.inference.profile import ProfileCurve, wald_intervals
from credo.inference.target import BlockDiagonal, Diagonal, Quadratic, TargetSum
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.linalg.matrices import Affine
from credo.numerics.optimize.differences import Differenced
from credo.numerics.optimize.modes import find_modes
from credo.numerics.optimize.newton import find_mode
from credo.numerics.optimize.objective import Expansion, Held


@dataclass
class Function:
    value: object
    first: object
    second: object
    cost = 1e-6

    def expand(self, x):
        hessian = np.atleast_2d(self.second(x))
        return Expansion(self.value(x), np.array(self.first(x), float), Curvature.dense(-hessian))

    def gradient(self, points):
        values, gradients, _ = zip(*map(self.expand, points.T), strict=True)
        return np.array(values), np.array(gradients).T


ROSENBROCK = Function(
    lambda x: -optimize.rosen(x),
    lambda x: -optimize.rosen_der(x),
    lambda x: -optimize.rosen_hess(x),
)
# Its stationary points are the roots of 4x³ - 16x - 1.
TWO_MODES = Function(
    lambda x: x[0] - (x[0] ** 2 - 4) ** 2,
    lambda x: 1 - 4 * x * (x * x - 4),
    lambda x: 16 - 12 * x**2,
)


def bowl(centre, precision):
    centre, precision = np.array(centre, float), np.array(precision, float)
    return Function(
        lambda x: -(x - centre) @ precision @ (x - centre) / 2,
        lambda x: precision @ (centre - x),
        lambda x: -precision,
    )


def readout_of(parameters):
    return Readout([*parameters.slices], parameters.to_natural, np.eye(parameters.size))


@pytest.mark.parametrize("start", [[-1.2, 1], [30, -40], [0, 1], [2, 2, 2, 2, 2]])
def test_a_curved_valley(start):
    mode = find_mode(ROSENBROCK, np.array(start, float))
    assert mode.ending == "converged"
    assert mode.point == pytest.approx(1, abs=1e-9)
    covariance = np.linalg.inv(optimize.rosen_hess(mode.point))
    assert mode.sds == pytest.approx(covariance.diagonal() ** 0.5, rel=1e-4)


def test_no_step_is_longer_than_its_limit():
    seen, target = [], bowl([50, 1], np.eye(2))
    spy = Function(lambda x: seen.append(x) or target.value(x), target.first, target.second)
    assert find_mode(spy, np.zeros(2), np.array([2, np.inf])).point == pytest.approx([50, 1])
    assert np.diff(seen, axis=0)[:, 0].max() == pytest.approx(2)


def test_separation_is_a_drift_in_its_own_direction():
    x, y = np.array([[1, -2], [1, -1], [1, 1], [1, 2.0]]), np.array([0, 0, 1, 1])
    logistic = Function(
        lambda b: special.log_expit((2 * y - 1) * (x @ b)).sum(),
        lambda b: x.T @ (y - special.expit(x @ b)),
        lambda b: -(x.T * special.expit(x @ b) * special.expit(-x @ b)) @ x,
    )
    mode = find_mode(logistic, np.zeros(2))
    assert mode.ending == "drifting"
    assert mode.step == pytest.approx([0, 1], abs=0.01)


@pytest.mark.parametrize("precision", [[[1, 1], [1, 1]], [[1, 0], [0, 0]], [[1, 0], [0, -1]]])
def test_a_ridge_or_a_saddle_is_no_mode(precision):
    assert find_mode(bowl([1, 0], precision), np.zeros(2)).ending == "failed"


def test_several_starts_give_each_mode_once_from_the_highest():
    low, _, high = np.sort(np.roots([4, 0, -16, -1]))
    modes = find_modes(TWO_MODES, np.array([[-9], [-1.5], [0.5], [math.nan], [7.0]]))
    assert [mode.point[0] for mode in modes] == pytest.approx([high, low])
    parameters = Parameters([ParameterBlock("x")])
    optima = maximise(LogPosterior(TWO_MODES, parameters, False), np.array([[-3.0], [3.0]]))
    assert "lower by 4 in" in second_mode(optima, readout_of(parameters))


def test_a_held_coordinate_leaves_the_conditional_mode():
    held = Held(bowl([0, 0], [[2, 1], [1, 2]]), np.array([0]))
    assert find_mode(held, np.array([3.0, 3.0])).point == pytest.approx([3, -1.5])


@pytest.mark.parametrize(("low", "high", "best"), [(1, math.inf, 1), (-4, -2, -2), (-9, 9, 0)])
def test_a_parameter_that_drifts_to_its_bound_is_pinned(low, high, best):
    parameters = Parameters([ParameterBlock("a", (), low, high), ParameterBlock("b")])
    target = LogPosterior(bowl([0, 0], [[2, 1], [1, 2]]), parameters, jacobian=False)
    optima = maximise(target, [np.array([3.0, 3.0])])
    answer = fit(optima, readout_of(parameters), AssertionError, None)
    assert answer.estimate == pytest.approx([best, -best / 2], abs=1e-9)
    errors = [math.nan, 0.5**0.5] if best else [(2 / 3) ** 0.5] * 2
    assert answer.errors == pytest.approx(errors, nan_ok=True)


def test_an_excluded_bound_is_refused():
    parameters = Parameters([ParameterBlock("a", (), 1.0, excluded=(1.0,))])
    optima = maximise(LogPosterior(bowl([0], [[1]]), parameters, False), [np.array([3.0])])
    with pytest.raises(credo.FitError, match="drifting"):
        fit(optima, readout_of(parameters), lambda end: credo.FitError(end.mode.ending), None)


def test_a_misleading_sample_changes_nothing():
    target = LogPosterior(ROSENBROCK, Parameters([ParameterBlock("x", (2,))]), False)
    [mode] = search(target, [np.zeros(2)], bowl([-5, 9], np.eye(2)))
    assert mode.point == pytest.approx(1)


@pytest.mark.parametrize("jacobian", [False, True])
def test_priors_and_transforms_follow_the_chain_rule(jacobian):
    gamma, beta, t = credo.Gamma(3, rate=2), credo.Beta(2, 5), credo.StudentT(3, 1, 2)
    blocks = [
        ParameterBlock("rate", (), 0.0, prior=gamma, unit=3.0),
        ParameterBlock("known", prior=0.7),
        ParameterBlock("p", prior=beta),
        ParameterBlock("loc", prior=t, origin=5.0, unit=2.0),
    ]
    total = PriorTerm(credo.Normal(1, 3), Affine(np.ones((1, 4)), np.zeros(1)))
    mixing = Affine(np.eye(4) + np.eye(4, k=1), np.ones(4))
    target = LogPosterior(ROSENBROCK, Parameters(blocks, [total], mixing), jacobian)

    def expected(z):
        w = np.array([np.exp(z[0]), 0.7, special.expit(z[1]), z[2]])
        priors = gamma.logpdf(3 * w[0]) + beta.logpdf(w[2]) + t.logpdf(5 + 2 * w[3])
        value = priors - (w.sum() - 1) ** 2 / 18 - optimize.rosen(mixing.matrix @ w + 1)
        return value + jacobian * math.log(w[0] * w[2] * (1 - w[2]))

    z = np.array([-0.4, 0.3, 0.2])
    value, gradient, curvature = target.expand(z)
    steps = 1e-5 * np.eye(3)
    assert value == pytest.approx(expected(z), rel=1e-12)
    assert gradient == pytest.approx([(expected(z + h) - expected(z - h)) / 2e-5 for h in steps])
    changes = target.gradient(z[:, None] - steps)[1] - target.gradient(z[:, None] + steps)[1]
    assert curvature.head == pytest.approx(changes / 2e-5)


@pytest.mark.parametrize(
    "precision",
    [
        Diagonal(2.0),
        BlockDiagonal([np.array([[0], [1]])], [2 * np.eye(1)]),
        Curvature.dense(2 * np.eye(2)),
    ],
)
def test_a_sum_of_two_gaussians(precision):
    total = TargetSum(bowl([0, 3], np.eye(2)), Quadratic(np.array([3.0, 0.0]), precision))
    mode = find_mode(total, np.zeros(2))
    assert (*mode.point, mode.value, *mode.sds**2) == pytest.approx((2, 1, -6, 1 / 3, 1 / 3))


def test_a_profile_ends_at_its_level_or_at_the_bound():
    curve = ProfileCurve(lambda x: math.log(x) ** 2 if x < 1 else 1 - 1 / x, 1.0, 0.5, low=0.0)
    assert [curve.end(side, 4.0) for side in (-1, 1)] == pytest.approx([math.exp(-2), math.inf])


def test_wald_intervals_keep_within_bounds():
    values, reach = np.array([1.0, 2.0, 0.5, 3.0]), np.array([1.0, 2.0, 0.75, 0.0])
    ends = wald_intervals(
        values, reach, np.array([-np.inf, 0, -1, 0]), np.array([np.inf] * 2 + [1, 9])
    )
    turned = np.tanh(np.arctanh(0.5) + np.array([-1, 1]))
    assert pytest.approx(np.array([[0, 2], [2 / math.e, 2 * math.e], turned, [3, 3]])) == ends.T


@pytest.mark.parametrize("units", [[1, 1], [1e-6, 1e5]])
def test_differences_find_a_mode_and_its_curvature_from_values_alone(units):
    units = np.array(units, float)
    target = Differenced(lambda points: -1e4 * optimize.rosen(points / units[:, None]), np.eye(2))
    mode = find_mode(target, units * [-1.2, 1], enough=1e-16)
    covariance = np.linalg.inv(1e4 * optimize.rosen_hess(np.ones(2)))
    assert mode.ending == "converged"
    assert mode.point == pytest.approx(units, rel=1e-9)
    assert mode.sds == pytest.approx(units * covariance.diagonal() ** 0.5, rel=1e-6)
    volume = np.linalg.slogdet(2 * np.pi * covariance * np.outer(units, units))[1] / 2
    assert mode.log_mass == pytest.approx(volume, abs=1e-5)
