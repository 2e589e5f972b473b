"""At fixed hyperparameters, against scikit-learn and against conditioning a vector."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as peer

import credo
from credo import GaussianProcess, StudentTProcess
from credo.numerics.linalg import lapack
from credo.processes.covariances import (
    Constant,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Noise,
    Periodic,
    SquaredExponential,
    Stationary,
)

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(0, 5, (230, 2)), RNG.uniform(-1, 6, (7, 2))
X[1] = X[0]
Y = np.sin(X[:, 0]) * X[:, 1] + 0.3 * RNG.normal(size=230)
FIXED = Matern52([1, 2], 1.5) + Noise(0.3)


@pytest.mark.parametrize(
    ("ours", "theirs", "inputs"),
    [
        (SquaredExponential([1, 2], 3), 9 * peer.RBF([1, 2]), 2),
        (Matern12(2, 1), peer.Matern(2, nu=0.5), 2),
        (Matern32([1, 2], 1) + Constant(2), peer.Matern([1, 2], nu=1.5) + 4, 2),
        (
            Matern52(3, 1) * (4 + Linear(1, 1, centre=0)),
            peer.Matern(3, nu=2.5) * peer.DotProduct(2),
            2,
        ),
        (
            Periodic(1.7, 0.8, 1) * SquaredExponential(4, 1),
            peer.ExpSineSquared(0.8, 1.7) * peer.RBF(4),
            1,
        ),
    ],
)
def test_predictions_and_evidence_agree_with_scikit_learn(ours, theirs, inputs):
    x, new = X[:, :inputs], NEW[:, :inputs]
    gp = GaussianProcess(ours + Noise(0.3), mean=0).fit(x, Y)
    other = GaussianProcessRegressor(theirs, alpha=0.09, optimizer=None).fit(x, Y)
    mean, cov = other.predict(new, return_cov=True)
    assert gp.log_evidence == pytest.approx(other.log_marginal_likelihood_value_, abs=1e-8)
    assert_allclose(gp.predict(new).mean, mean, 0, 1e-8)
    assert_allclose(gp.predict(new).sd, np.sqrt(cov.diagonal() + 0.09), 0, 1e-8)
    assert_allclose(gp.predict(new, noise=False).sd, np.sqrt(cov.diagonal()), 0, 1e-8)
    assert_allclose(gp.predict(new, noise=False, joint=True).cov, cov, 0, 1e-8)
    assert_allclose(ours(x, new), theirs(x, new), 0, 1e-12)


def test_the_t_process_is_a_conditioned_multivariate_t():
    tp = StudentTProcess(FIXED, df=4, mean=1).fit(X[:20], Y[:20])
    joint = credo.MultivariateStudentT(4, 1, FIXED(np.vstack([X[:20], NEW])) * (4 - 2) / 4)
    want, got = joint.given(dict(enumerate(Y[:20]))), tp.predict(NEW, joint=True)
    assert got.df == want.df == 24
    assert_allclose(got.loc, want.loc, 1e-10)
    assert_allclose(got.scale, want.scale, 0, 1e-10)
    assert_allclose(tp.predict(NEW).interval(), want.interval(), 1e-10)
    assert tp.log_evidence == pytest.approx(joint.marginal(range(20)).logpdf(Y[:20]), 1e-12)


def test_the_t_process_widens_with_wild_values_and_tends_to_the_gaussian():
    def sd(process, y):
        return process.fit(X[:20], y).predict(NEW).sd

    gp, tp = GaussianProcess(FIXED, mean=0), StudentTProcess(FIXED, mean=0)
    assert_allclose(sd(gp, 9 * Y[:20]), sd(gp, Y[:20]))
    assert (sd(tp, 9 * Y[:20]) > 5 * sd(tp, Y[:20])).all()
    for df in (1e3, 1e9):
        near = StudentTProcess(FIXED, df, mean=0)
        assert_allclose(sd(near, Y[:20]), sd(gp, Y[:20]), 30 / df)
        assert near.fit(X, Y).log_evidence == pytest.approx(gp.fit(X, Y).log_evidence, abs=3e3 / df)


def test_prior_draws_of_the_t_process_are_extreme_together():
    far, count = [0, 1000], 200_000
    for process in (GaussianProcess(Matern32(1, 2)), StudentTProcess(Matern32(1, 2), df=5)):
        both = (process.sample(far, count, rng=0) > 4).all(axis=1).mean()
        alone = stats.norm.sf(2) ** 2
        # Given the shared chi-square, the two values are independent.
        shared = stats.chi2(5).expect(lambda c: stats.norm.sf(2 * np.sqrt(c / 3)) ** 2)
        want = alone if process.df == np.inf else shared
        assert abs(both - want) < 5 * np.sqrt(want / count)
    assert shared > 4 * alone


@pytest.mark.parametrize("kind", [GaussianProcess, StudentTProcess])
def test_leave_one_out_equals_refitting(kind):
    blank = kind(FIXED, mean=0.5)
    loo = blank.fit(X[:12], Y[:12]).loo()
    for row in range(12):
        alone = blank.fit(np.delete(X[:12], row, 0), np.delete(Y[:12], row)).predict(X[row])
        assert loo.logpdf(Y[:12])[row] == pytest.approx(alone.logpdf(Y[row])[0], 1e-10)


@pytest.mark.parametrize("kind", [GaussianProcess, StudentTProcess])
def test_added_rows_extend_the_factor(kind, monkeypatch):
    whole, first = kind(FIXED, mean=0).fit(X, Y), kind(FIXED, mean=0).fit(X[:220], Y[:220])
    sizes, factorise = [], lapack.factorise_in_place
    monkeypatch.setattr(
        lapack, "factorise_in_place", lambda m: sizes.append(len(m)) or factorise(m)
    )
    grown = first.update(X[220], Y[220]).update(X[221:], Y[221:])
    assert (sizes, len(first.y)) == ([1, 9], 220)
    assert grown.log_evidence == pytest.approx(whole.log_evidence, 1e-12)
    assert_allclose(grown.predict(NEW).interval(), whole.predict(NEW).interval(), 1e-10)
    assert whole.prior.update(X, Y).log_evidence == whole.log_evidence


def test_function_draws_on_a_fine_grid_follow_the_posterior():
    gp = GaussianProcess(SquaredExponential(2, 1) + Noise(0.1)).fit(X[:9, 0], Y[:9])
    grid = np.linspace(0, 9, 300)
    draws, want = gp.sample(grid, 2000, rng=0), gp.predict(grid, noise=False)
    assert (abs(draws.mean(axis=0) - want.mean) < 5 * want.sd / np.sqrt(2000)).all()
    assert_allclose(draws.std(axis=0), want.sd, 5 / np.sqrt(4000))
    assert abs(np.diff(draws, 3)).max() < 1e-3


def test_rounding_is_refused_and_never_silent():
    line, y = 1 + Linear(1, 1, centre=0), [1, 3, 2, 5, 4, 6]
    with pytest.raises(credo.FitError, match="ill-conditioned"):
        GaussianProcess(line * line + Noise(1e-3), mean=0).fit(range(100, 106), y)
    # Near the origin the same model is sound, and is close to the least-squares parabola.
    near = GaussianProcess(line * line + Noise(1e-3), mean=0).fit(range(6), y)
    assert near.predict(2.5).mean[0] == pytest.approx(
        np.polyval(np.polyfit(range(6), y, 2), 2.5), 1e-5
    )


def test_repeated_inputs_work_without_noise():
    gp = GaussianProcess(Matern52(1, 1) + Noise(0)).fit([0, 0, 1, 1, 2], [3, 3, 1, 1, 2])
    assert_allclose(gp.predict([0, 1, 2]).mean, [3, 1, 2], 1e-8)


class Cauchy(Stationary):
    def profile(self, squares):
        value = 1 / (1 + squares)
        return value, 2 * value * value


def test_a_new_covariance_is_one_method_and_saves(tmp_path):
    gp = GaussianProcess(Cauchy(inputs=1) * Cauchy(inputs=0)).fit(X[:60], Y[:60])
    assert gp.covariance.parts[-1].sd == pytest.approx(0.3, abs=0.1)
    gp.save(tmp_path / "gp.credo")
    assert credo.load(tmp_path / "gp.credo").hyperparameters == gp.hyperparameters
