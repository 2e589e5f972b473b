import warnings

import numpy as np
import pytest
from scipy import stats

from credo.inference.diagnostics.convergence import convergence
from credo.inference.hmc.guide import Guide
from credo.inference.hmc.metric import Metric
from credo.inference.hmc.sampler import Effort, sample_hmc
from credo.inference.hmc.tails import unseen_variance
from credo.inference.hmc.trace import Trace
from credo.inference.hmc.transition import MultiRate, Stretch, place, transition
from credo.inference.warps.quantiles import QuantileWarp
from credo.inference.warps.score_matching import fitted_warp, matched_gaussian
from credo.numerics.linalg.curvature import Curvature
from credo.numerics.optimize.newton import Mode
from credo.numerics.simd.normals import standard_normals


def identity(size):
    return Metric.of_gaussian(np.zeros(size), Curvature.dense(np.eye(size)).factor())


@pytest.mark.parametrize("correlation", [-0.6, 0.0, 0.5, 0.99])
@pytest.mark.parametrize(("length", "chains"), [(100, 4), (250, 16)])
def test_convergence_matches_arviz(correlation, length, chains):
    with warnings.catch_warnings(action="ignore"):
        import arviz

    rng = np.random.default_rng(0)
    draws = rng.standard_t(3, (3, length, chains))
    for step in range(1, length):
        draws[:, step] += correlation * draws[:, step - 1]
    draws[1] = draws[1].round()  # Ties.
    draws[2, :, 0] *= 3  # A chain that only the folded R-hat can see.
    for ours, each in zip(np.transpose(convergence(draws)), draws.swapaxes(1, 2), strict=True):
        theirs = (
            arviz.rhat(each),
            arviz.ess(each, method="bulk"),
            arviz.ess(each, method="tail", prob=(0.05, 0.95)),
        )
        np.testing.assert_allclose(ours, np.ravel(theirs), rtol=1e-9)


def test_an_arrow_is_factorised_like_the_dense_matrix():
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(5, 2, 2))
    blocks = roots @ roots.swapaxes(1, 2) + np.eye(2)
    arrow = Curvature(50 * np.eye(3) + 1, rng.normal(size=(10, 3)), blocks)
    whole, factor = arrow @ np.eye(13), arrow.factor()
    root, rows = factor.unwhiten(np.eye(13)), rng.normal(size=(4, 13))
    np.testing.assert_allclose(root @ root.T, np.linalg.inv(whole), atol=1e-12)
    np.testing.assert_allclose(factor.whiten_gradient(np.eye(13)), root.T, atol=1e-12)
    np.testing.assert_allclose(factor.sds(rows), np.linalg.norm(rows @ root, axis=1))
    assert np.log(factor.pivots()).sum() == pytest.approx(np.linalg.slogdet(whole)[1])
    assert (arrow * -1.0).factor() is None


class LogGamma:
    """The logs of independent Gamma variables, times ``scales``: skewed, with a steep wall."""

    cost = 1e-7

    def __init__(self, shape, scales):
        self.shape, self.scales = shape, np.array(scales)[:, None]

    def gradient(self, points):
        x = points / self.scales
        return (self.shape * x - np.exp(x)).sum(axis=0), (self.shape - np.exp(x)) / self.scales


def test_the_sampler_adapts_a_poor_metric():
    scales = [0.02, 1, 30]
    rng = np.random.default_rng(0)
    found = sample_hmc(LogGamma(0.7, scales), identity(3), np.asarray, np.asarray, Effort(), rng)
    assert found.diagnostics.ok
    for draws, scale in zip(found.centred, scales, strict=True):
        for level in (0.05, 0.5, 0.95):
            error = 4 * (level * (1 - level) / found.diagnostics.tail_ess) ** 0.5
            edge = scale * stats.loggamma(0.7).ppf(level)
            assert np.mean(draws < edge) == pytest.approx(level, abs=error)


def test_refined_trajectories_keep_the_distribution():
    rng, target, count = np.random.default_rng(0), LogGamma(0.3, [0.1]), 80_000
    exact = stats.loggamma(0.3, scale=0.1)
    chains = place(target, identity(1), exact.rvs((1, count), random_state=rng))
    with np.errstate(all="ignore"):
        for _ in range(10):
            angles = np.full(count, 0.7)
            chains, errors, gradients = transition(
                target, identity(1), chains, angles, 2, True, rng
            )
    assert gradients > 2
    assert (errors < 1000).all()
    assert stats.kstest(chains.point[0], exact.cdf).pvalue > 1e-3


def test_a_density_with_a_cliff_fails_its_checks():
    class Cliff:
        cost = 1e-7

        def gradient(self, points):
            return np.where(points[0] > 1, -np.inf, -0.5 * points[0] ** 2), -points

    rng = np.random.default_rng(0)
    found = sample_hmc(Cliff(), identity(1), np.asarray, np.asarray, Effort(0.01), rng)
    assert "diverged" in found.diagnostics.verdict
    assert not found.diagnostics.ok


def test_momenta_are_standard_normals():
    draws = standard_normals((1000, 201), np.random.default_rng(0)).ravel()
    assert stats.kstest(draws, "norm").pvalue > 0.001
    pairs = draws[:200_000].reshape(-1, 2, 16).swapaxes(0, 1).reshape(2, -1)
    assert stats.kstest((pairs**2).sum(axis=0), "chi2", [2]).pvalue > 0.001


def test_binned_draws_measure_as_the_draws_do():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(6, 200, 16)).cumsum(axis=1) / 20 + rng.normal(size=(6, 200, 16))
    binned = (draws * 50 + 1024).astype(np.int16)
    np.testing.assert_allclose(
        convergence([binned[:, :50], binned[:, 50:]]), convergence(binned * 1.0)
    )
    np.testing.assert_allclose(convergence(binned)[:2], convergence(draws)[:2], rtol=2e-3)


def exact_chains(target, rng, count=16_000):
    exact = np.log(rng.gamma(target.shape, size=(len(target.scales), count))) * target.scales
    metric = Metric.of_gaussian(
        exact.mean(axis=1), Curvature.dense(np.linalg.inv(np.cov(exact))).factor()
    )
    return metric, place(target, metric, np.linalg.solve(metric.lead, exact - metric.centre))


@pytest.mark.parametrize("kind", ["whole", "first only", "wrong"])
@pytest.mark.parametrize("depth", [1, 4])
def test_guided_trajectories_keep_the_distribution_even_under_a_wrong_force(kind, depth):
    rng, target = np.random.default_rng(0), LogGamma(3.0, [1.0, 2.0])
    metric, chains = exact_chains(target, rng)
    lead = slice(1 if kind == "first only" else 2)
    guide = Guide.fitted(chains.white[lead], chains.force[lead], 2)
    guide = Guide(-guide.weights) if kind == "wrong" else guide
    chains, made = guide.advance(target, metric, chains, (1.8, 2.0), (10, depth), rng, abs)
    assert (np.mean(made.errors > 1) > 0.1) == (kind == "wrong")
    np.testing.assert_array_equal(made.points[:, -1], chains.point)
    np.testing.assert_allclose(made.log_densities[5], target.gradient(made.points[:, 5])[0])
    for values in np.exp(chains.point / target.scales):
        assert stats.kstest(values, "gamma", [3.0]).pvalue > 0.001


def test_multi_rate_trajectories_keep_the_distribution_and_follow_the_whole_force():
    rng, whole = np.random.default_rng(0), LogGamma(3.0, [1.0, 2.0])
    metric, chains = exact_chains(whole, rng)
    target = MultiRate(whole, LogGamma(2.0, [1.1, 2.0]), every=3)
    for _ in range(10):
        chains, errors, _ = transition(target, metric, chains, np.full(16_000, 0.15), 9, False, rng)
    assert errors.std() < 0.1  # Under the stiff part alone it would be about 1.
    for values in np.exp(chains.point / whole.scales):
        assert stats.kstest(values, "gamma", [3.0]).pvalue > 0.001


def warped(warp, target, points):
    plain, log_jacobian, pull = warp(points)
    value, gradient = target.gradient(plain)
    pull(gradient)
    return value + log_jacobian, gradient


def test_a_warp_straightens_a_skewed_coordinate_that_moves_with_another():
    class Following:
        """A standard normal, and a skewed coordinate whose centre follows it."""

        def gradient(self, points):
            first, own = points[0], points[1:] - 0.3 * points[0] + 8**0.5 * np.log(8)
            value, gradient = LogGamma(8.0, [8**0.5]).gradient(own)
            return value - first**2 / 2, np.vstack([-first - 0.3 * gradient, gradient])

    standard = Mode(np.zeros(2), 0.0, Curvature.dense(np.eye(2)).factor(), "converged", np.zeros(2))
    warp, z = fitted_warp(Following(), standard, 1, [0])[0], np.linspace(-12, 12, 400)
    points = np.reshape(np.meshgrid(z, z, indexing="ij"), (2, -1))
    value, gradient = warped(warp, Following(), points)
    before, slope = Following().gradient(points)
    assert np.exp(value).sum() == pytest.approx(np.exp(before).sum(), rel=1e-5)
    near = abs(points).max(axis=0) < 2
    differences = np.reshape(np.gradient(value.reshape(400, 400), z, z), (2, -1))
    np.testing.assert_allclose(differences[:, near], gradient[:, near], atol=2e-3)
    assert abs(gradient + points)[:, near].max() < abs(slope + points)[:, near].max() / 5


def test_a_quantile_warp_makes_an_exponential_tail_normal():
    target, z = LogGamma(1.0, [1.0]), np.linspace(-8, 8, 16_000)[None]
    warp = QuantileWarp.fitted(target, np.zeros(1), np.eye(1))
    value, gradient = warped(warp, target, z)
    masses = np.cumsum(np.exp(value)) * (z[0, 1] - z[0, 0])
    assert masses[-1] == pytest.approx(1, abs=1e-6)  # The log of an exponential is normalised.
    near = abs(z[0]) < 3
    np.testing.assert_allclose(stats.norm.ppf(masses[near]), z[0, near], atol=0.1)
    assert np.median(abs(np.gradient(value, z[0]) - gradient[0])) < 1e-5


@pytest.mark.parametrize("most", [None, 80])
def test_a_trace_keeps_distinct_draws_from_all_along_chains_that_grow(most):
    trace = Trace(np.asarray, np.asarray, most)
    for length in (170, 214, 270, 1000):
        trace.plan(length)
        while trace.length < length:
            steps = np.arange(trace.length, min(trace.length + 7, length), dtype=float)
            trace.add(np.tile(steps[:, None], (1, 1, 16)), np.tile(steps[:, None], (1, 16)))
        gaps = np.diff([-1, *trace.draws[0, :, 0], length])
        assert len(gaps) == (most or length) + 1
        assert 1 <= gaps.min() <= gaps.max() <= 3 * length / (most or length)
        np.testing.assert_array_equal(trace.densities, trace.draws[0])


def test_a_gaussian_is_matched_in_its_first_coordinates():
    precision, mean = np.array([[1.3, 0.2, 0], [0.2, 0.8, 0], [0, 0, 1]]), np.array([0.3, -0.2, 0])

    class Shifted:
        def gradient(self, points):
            return np.zeros(points.shape[1]), precision @ (mean[:, None] - points)

    factor = Curvature.dense(np.diag([2.0, 0.5, 1.0])).factor()
    found = matched_gaussian(Shifted(), Mode(np.zeros(3), 0.0, factor, "converged", mean), 2)
    np.testing.assert_allclose(found.point, mean, atol=1e-12)
    np.testing.assert_allclose(found.factor.solve(precision), np.eye(3), atol=1e-12)


@pytest.mark.parametrize("shelf", [0.0, 1e-3])
def test_a_shelf_beyond_the_draws_is_found_though_one_chain_stuck_at_its_edge(shelf):
    class Shelved:
        def values(self, points):
            return np.log(np.exp(-(points[0] ** 2) / 2) + shelf * (abs(points[0] + 8) < 6))

    points = np.random.default_rng(0).standard_normal((1, 128, 64))
    points[0, :24, 0] = -4.6
    draws = Stretch(points, Shelved().values(points), np.zeros((128, 64)))
    share = unseen_variance(Shelved(), draws, np.array([[-4.6], [points.max()]]))
    assert (share > 0.005) == bool(shelf)
