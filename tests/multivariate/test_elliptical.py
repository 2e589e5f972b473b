import subprocess
import sys

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import credo
from credo import MultivariateNormal, MultivariateStudentT

RNG = np.random.default_rng(0)
MEAN, COV = RNG.normal(size=4), np.cov(RNG.normal(size=(4, 8)))
X = RNG.normal(size=(6, 4))
BOTH = [MultivariateNormal(MEAN, COV), MultivariateStudentT(3.5, MEAN, COV)]


def test_densities_agree_with_scipy_in_every_form():
    for cov, full in [(COV, COV), (COV.diagonal(), np.diag(COV.diagonal())), (2.0, 2 * np.eye(4))]:
        precision = np.linalg.inv(cov) if np.ndim(cov) == 2 else 1 / cov
        forms = [MultivariateNormal(MEAN, cov), MultivariateNormal(MEAN, precision=precision)]
        for d in forms:
            assert_allclose(d.logpdf(X), stats.multivariate_normal(MEAN, full).logpdf(X), 1e-12)
            assert_allclose(d.cov @ d.precision, np.eye(4), atol=1e-12)
            assert_allclose(d.sample(3, rng=0), forms[0].sample(3, rng=0), 1e-11)
        t = MultivariateStudentT(0.7, MEAN, precision=precision)
        assert_allclose(t.logpdf(X), stats.multivariate_t(MEAN, full, 0.7).logpdf(X), 1e-12)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_the_compiled_distances_agree_with_numpy(size):
    x, mean = RNG.normal(size=(50_003, size)), RNG.normal(size=size)
    for cov in (np.atleast_2d(np.cov(RNG.normal(size=(size, 20)))), np.arange(1.0, size + 1)):
        want = stats.multivariate_normal(mean, cov).logpdf(x)
        assert_allclose(MultivariateNormal(mean, cov).logpdf(x), want, 1e-12)


def test_a_million_independent_coordinates_need_no_matrix():
    d = MultivariateNormal(np.zeros(10**6), 4.0)
    assert d.logpdf(d.mean) == pytest.approx(10**6 * stats.norm(0, 2).logpdf(0))
    assert d.given({0: 1.0}).marginal([5, 7]).var.tolist() == [4, 4]
    assert d.kl(MultivariateNormal(d.mean, 1.0)) == pytest.approx(10**6 * (1.5 - np.log(2)))
    assert MultivariateNormal.fit(d.sample(3, rng=0)[:, :50_000], structure="isotropic").sd[0] > 1


def test_mixed_units_and_offsets_change_nothing():
    d = MultivariateNormal([0, 0], np.diag([1e8, 1e-4]))
    assert d.logpdf([1e4, 0.01]) == pytest.approx(-7.443047252397437, 1e-14)
    units = np.array([1e-60, 1, 1e9, 1e51])
    for d in BOTH:
        scaled = d._like(MEAN * units, COV * np.outer(units, units), None)
        assert_allclose(scaled.logpdf(X * units), d.logpdf(X), 1e-11)
        assert_allclose(scaled.given({0: 1e-60}).sd, d.given({0: 1}).sd * units[1:], 1e-12)
        assert_allclose(d.affine(np.diag(units)).logpdf(X * units), d.logpdf(X), 1e-11)


def test_nearby_covariances_give_nearby_draws():
    draws = [MultivariateNormal([0, 0], np.diag([1, 1 + e])).sample(9, 0) for e in (1e-12, -1e-12)]
    assert_allclose(*draws, rtol=2e-12)


def test_the_t_keeps_its_far_tail_and_its_normal_limit():
    want = -mpmath.log(2 * mpmath.pi) - 2.5 * mpmath.log(1 + mpmath.mpf(10) ** 500 / 3)
    assert MultivariateStudentT(3, [0, 0], 1).logpdf([1e250, 0]) == pytest.approx(
        float(want), 1e-14
    )
    for df in (1e15, np.inf):
        t = MultivariateStudentT(df, MEAN, COV)
        assert_allclose(t.logpdf(X), BOTH[0].logpdf(X), 1e-11)
        assert t.entropy() == pytest.approx(BOTH[0].entropy(), 1e-12)
        assert_allclose(t.given({0: 9}).cov, BOTH[0].given({0: 9}).cov, 1e-11)


@pytest.mark.parametrize("d", [*BOTH, MultivariateStudentT(2, MEAN, [1, 2, 3, 4])])
def test_conditioning_obeys_the_product_rule_for_many_rows(d):
    given = d.given({3: X[:, 3], 1: X[:, 1]})
    both = given.logpdf(X[:, [0, 2]]) + d.marginal([3, 1]).logpdf(X[:, [3, 1]])
    assert_allclose(both, d.logpdf(X), 1e-12)
    assert_allclose(d.given({3: X[0, 3]}).given({1: X[0, 1]}).cov, given.cov[0], 1e-12)


def test_names_pick_coordinates_and_columns(tmp_path):
    frame = pd.DataFrame(RNG.normal(size=(20, 3)), columns=["a", "b", "c"])
    d = MultivariateNormal(frame.mean(), frame[["c", "a", "b"]].cov())
    assert_allclose(d.cov, MultivariateNormal.fit(frame, unbiased=True).cov)
    assert_allclose(d.logpdf(frame[["c", "b", "a"]]), d.logpdf(frame.to_numpy()))
    assert d.logpdf(frame.iloc[0, ::-1]) == pytest.approx(d.logpdf(frame.to_numpy()[0]))
    given = d.given(frame[["b"]])
    assert given.names == ("a", "c")
    assert_allclose(given.mean[3], d.given({1: frame.b[3]}).mean)
    given.save(tmp_path / "given.credo")
    assert credo.load(tmp_path / "given.credo") == given


def test_an_affine_map_obeys_the_change_of_variables():
    matrix = RNG.normal(size=(4, 4))
    for d in BOTH:
        moved = d.affine(matrix, MEAN)
        want = d.logpdf(X) - np.linalg.slogdet(matrix)[1]
        assert_allclose(moved.logpdf(X @ matrix.T + MEAN), want, 1e-11)
        assert d.affine(matrix[0], MEAN[0]).cdf(0.3) == pytest.approx(moved.marginal(0).cdf(0.3))
        assert_allclose(d.affine(-2, 1).logpdf(1 - 2 * X), d.logpdf(X) - 4 * np.log(2))


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_a_linear_measurement_obeys_bayes_rule(rows):
    prior, matrix, y = BOTH[0], RNG.normal(size=(rows, 4)), RNG.normal(size=(6, rows))
    for noise in (0.3, np.cov(RNG.normal(size=(rows, 30)))):
        posterior = prior.observe(y, matrix, noise=noise, shift=2)
        joint = prior.logpdf(X) + MultivariateNormal(X @ matrix.T + 2, noise).logpdf(y)
        evidence = prior.predictive(matrix, noise=noise, shift=2).logpdf(y)
        assert_allclose(posterior.logpdf(X) + evidence, joint, 1e-11)


def test_a_sharp_measurement_of_a_vague_prior_keeps_its_digits():
    posterior = MultivariateNormal([0, 0], 1e12).observe([3], [[1, 1]], noise=1e-8)
    total = posterior.affine([1, 1])
    assert (total.mean, total.sd) == pytest.approx((3, 1e-4), 1e-5)


def test_box_probabilities_match_closed_forms():
    for rho in (-0.999, 0.3, 0.9999):
        for d in (MultivariateNormal(0, pair(rho)), MultivariateStudentT(2.5, 0, pair(rho))):
            assert d.cdf([0, 0]) == pytest.approx(0.25 + np.arcsin(rho) / (2 * np.pi), 1e-7)
    # With correlations of one half, each of the n + 1 orders is equally likely.
    for size, error in [(3, 1e-8), (7, 5e-4)]:
        d = MultivariateNormal(0, np.eye(size) + 1)
        assert d.sf(0) == pytest.approx(1 / (size + 1), error)
    d = MultivariateNormal(0, pair(0.5))
    far = mpmath.quad(
        lambda x: mpmath.npdf(x) * mpmath.ncdf((-40 - x / 2) / 0.75**0.5) * mpmath.exp(1070),
        np.linspace(-42, -40, 21),
    )
    assert d.logcdf([-40, -40]) == pytest.approx(float(mpmath.log(far)) - 1070, 1e-9)
    t = MultivariateStudentT(3, 0, pair(0.5))
    edges = np.array([[-1e9, np.inf], [np.inf, 0.7], [-np.inf, 1], [np.nan, 1]])
    assert_allclose(t.cdf(edges), [*stats.t(3).cdf([-1e9, 0.7]), 0, np.nan], 1e-6)
    assert MultivariateNormal([0, 0], 1).probability(-1, 1) == pytest.approx(0.6826894921**2)


def pair(rho):
    return [[1, rho], [rho, 1]]


def test_expect_takes_any_spelling_and_refuses_what_diverges():
    d = MultivariateNormal([1, 2], pair(0.5))
    for f in (lambda x: x[0] * x[1], lambda x: x[:, 0] * x[:, 1], np.prod):
        assert d.expect(f) == pytest.approx(2.5, 1e-9)
    assert d.expect(lambda x: x[..., 0] > x[..., 1]) == pytest.approx(stats.norm.sf(1), abs=1e-3)
    with pytest.raises(credo.FitError, match="did not settle"):
        MultivariateStudentT(1, [0], 1).expect(lambda x: x[..., 0] ** 2)
    t = MultivariateStudentT(6, [1, 2], pair(0.2))
    assert d.kl(t) == pytest.approx(d.expect(lambda x: d.logpdf(x) - t.logpdf(x)), 1e-7)
    assert t.kl(d) == pytest.approx(t.expect(lambda x: t.logpdf(x) - d.logpdf(x)), 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MultivariateNormal([0, 0], pair(3)), "correlation of 3"),
        (lambda: MultivariateNormal([0, 0], precision=pair(1)), "correlation of 1"),
        (lambda: MultivariateNormal(0, 1.9 * np.eye(3) - 0.9), "eigenvalue of -0.8"),
        (lambda: MultivariateNormal(0, [[1e-9, 5e-10], [0, 1e-9]]), r"5e-10 at \(0, 1\)"),
        (lambda: MultivariateNormal([0, 0], [1, -2]), "-2 at position 1"),
        (lambda: MultivariateNormal([0, 0], np.eye(3)), "2 entries"),
        (lambda: MultivariateNormal([0, 0]), "either cov= or precision="),
        (lambda: BOTH[0].logpdf(X.T), r"ends with \(4,\)"),
        (lambda: BOTH[0].given({4: 1}), "from 0 to 3"),
        (lambda: BOTH[0].given({0: np.nan}), "nan"),
        (lambda: BOTH[0].marginal([1, -3]), "each once"),
        (lambda: BOTH[0].given(dict.fromkeys(range(4), 0)), "Every coordinate"),
        (lambda: BOTH[1].affine(np.ones((2, 4))), "Row 1"),
        (lambda: BOTH[0].observe([1, 2, 3], np.ones((2, 4)), noise=1), "3 entries"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(credo.CredoError, match=message):
        call()


def test_small_calls_import_no_heavy_library():
    script = (
        "import sys, credo; d = credo.MultivariateStudentT(3, [0, 1], [[2, 1], [1, 2]]);"
        "d.fit(d.sample(99, rng=0)).given({0: 1}).logpdf([0.0]); credo.Wishart(3, 1).entropy();"
        "credo.Dirichlet([1, 2]).logpdf([0.5, 0.5]); credo.Multinomial(1, [0.5, 0.5]).pmf([0, 1]);"
        "print({'numba', 'polars', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
