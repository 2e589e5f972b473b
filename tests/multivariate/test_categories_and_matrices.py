import mpmath
import numpy as np
import pandas as pd
import pytest
from mpmath import loggamma, mpf
from numpy.testing import assert_allclose
from scipy import special, stats

import credo
from credo import Categorical, Dirichlet, DirichletMultinomial, InverseWishart, Multinomial, Wishart

SCALE = np.array([[2, 0.5, 0.1], [0.5, 1, -0.3], [0.1, -0.3, 3]])


def test_dirichlet_rows_are_draws():
    got = Dirichlet([1, 2, 3]).logpdf([[0.2, 0.3, 0.5], [0.5, 0.2, 0.3], [0.3, 0.5, 0.2]])
    assert_allclose(got, [1.504077396776274, 0.07696104113612831, 0.18232155679395473], 1e-13)
    edges = [[0, 0.5, 0.5], [0.5, 0, 0.5], [0.5, 0.5, 0.5], [-0.5, 1, 0.5]]
    assert_allclose(Dirichlet([1, 2, 3]).pdf(edges), [7.5, 0, 0, 0])


def test_tiny_concentrations_give_sound_draws():
    d = Dirichlet([2e-4, 3e-4, 5e-4])
    assert_allclose(d.sample(20_000, rng=0).mean(axis=0), [0.2, 0.3, 0.5], atol=5 * 0.5 / 141)
    logs = d.sample_log(20_000, rng=0)
    assert_allclose(d.mean_log, special.digamma(d.alpha) - special.digamma(1e-3))
    assert (abs(logs.mean(axis=0) - d.mean_log) < 5 * stats.sem(logs)).all()


def test_the_dirichlet_fit():
    rows = [[0.2, 0.3, 0.5], [0.1, 0.6, 0.3], [0.25, 0.25, 0.5], [0.4, 0.4, 0.2]]
    want = [3.3276637341651716, 5.4142919597695, 5.194560217636872]
    assert_allclose(Dirichlet.fit(rows).alpha, want, 1e-12)
    for alpha in ([0.03, 0.05], [2e9, 3e9, 1e9]):
        assert_allclose(Dirichlet.fit(Dirichlet(alpha).sample(4000, rng=0)).alpha, alpha, 0.12)


@mpmath.workdps(60)
@pytest.mark.parametrize("big", [1e-9, 1.0, 2.0**20, 2.0**46])
def test_densities_keep_their_digits_at_any_size(big):
    alpha, x = np.array([1, 3, 4]) * big, np.array([0.125 + 2**-26, 0.375, 0.5 - 2**-26])

    def log_beta(values):
        return sum(map(loggamma, values)) - loggamma(mpmath.fsum(values))

    want = sum((mpf(a) - 1) * mpmath.log(v) for a, v in zip(alpha, x, strict=True)) - log_beta(
        alpha
    )
    assert Dirichlet(alpha).logpdf(x) == pytest.approx(float(want), 1e-12)
    ways = loggamma(11) - loggamma(3) - loggamma(9)
    want = (
        ways
        + log_beta([mpf(a) + k for a, k in zip(alpha, (2, 0, 8), strict=True)])
        - log_beta(alpha)
    )
    assert DirichletMultinomial(10, alpha).logpmf([2, 0, 8]) == pytest.approx(float(want), 1e-12)
    counts = np.ceil(alpha) + np.array([5, -1, 0])
    terms = (k * mpmath.log(p) - loggamma(k + 1) for k, p in zip(map(mpf, counts), x, strict=True))
    want = loggamma(counts.sum() + 1) + sum(terms)
    assert Multinomial(counts.sum(), x).logpmf(counts) == pytest.approx(float(want), 1e-9)


def test_counts_agree_with_scipy_and_the_product_rule():
    x = np.array([[3, 0, 2, 1], [0, 0, 6, 0], [1, 1, 1, 3]])
    p, alpha = [0.5, 0, 0.3, 0.2], [0.5, 2, 3, 1]
    assert_allclose(Multinomial(6, p).pmf(x), stats.multinomial(6, p).pmf(x))
    assert Multinomial(6, p).entropy() == pytest.approx(
        stats.multinomial(6, [0.5, 0.3, 0.2]).entropy()
    )
    d = DirichletMultinomial(6, alpha)
    assert_allclose(d.pmf(x), stats.dirichlet_multinomial(alpha, 6).pmf(x))
    assert_allclose(d.given({0: x[:, 0]}).pmf(x[:, 1:]) * d.marginal(0).pmf(x[:, 0]), d.pmf(x))
    assert d.pmf([[1, 1, 1, 1], [7, -1, 0, 0], [0.5, 0.5, 2, 3]]).tolist() == [0, 0, 0]
    assert d.kl(Multinomial(6, p)) == d.kl(DirichletMultinomial(7, alpha)) == np.inf
    assert Multinomial(0, p).pmf([0, 0, 0, 0]) == DirichletMultinomial(0, alpha).pmf([0] * 4) == 1


@pytest.mark.parametrize("seed", range(8))
def test_count_modes_beat_every_outcome(seed):
    alpha = np.random.default_rng(seed).exponential(1.2, 4)
    outcomes = np.indices((8,) * 4).reshape(4, -1).T
    for d in (DirichletMultinomial(7, alpha), Multinomial(7, alpha / alpha.sum())):
        assert d.pmf(d.mode) == pytest.approx(d.pmf(outcomes).max(), 1e-13)


def test_count_fits_take_uneven_rows_and_have_a_limit():
    rows = np.array([[5, 5], [9, 11], [5, 5], [11, 9]])
    fit = DirichletMultinomial.fit(rows)
    assert fit == Multinomial(15, [0.5, 0.5])
    assert "without limit" in fit.note
    assert "between 10 and 20" in fit.note
    rows = DirichletMultinomial(np.arange(300) % 40, [0.4, 2]).sample(rng=0)
    scalar = credo.BetaBinomial.fit(rows[:, 0], n=rows.sum(axis=1))
    assert_allclose(DirichletMultinomial.fit(rows).alpha, [scalar.a, scalar.b], 1e-7)


def test_categorical_data_in_every_spelling(tmp_path):
    labels = ["b", "a", "b", "c", "b"]
    fit = Categorical.fit(labels)
    indices = [1, 0, 1, 2, 1]
    for x in (labels, indices, np.eye(3)[indices], pd.Series(labels)):
        assert_allclose(fit.pmf(x), [0.6, 0.2, 0.6, 0.2, 0.6])
        assert_allclose(Categorical.fit(x, [1, 2, 1, 0, 0], labels=[*"abc"]).p, [0.5, 0.5, 0])
    assert Categorical.fit({"g": [*labels, None], "n": [1] * 6}, "n") == fit
    declared = Categorical.fit(pd.Series(pd.Categorical(labels, ["c", "z", "b", "a"])))
    assert dict(zip(declared.labels, declared.p, strict=True)) == {
        "c": 0.2,
        "z": 0,
        "b": 0.6,
        "a": 0.2,
    }
    assert_allclose(fit.pmf(["q", None]), [0, np.nan])
    assert (fit.mode, fit.quantile(0.9), fit.sample(rng=0)) == ("b", "c", "b")
    assert fit.cdf("b") == pytest.approx(0.8)
    assert_allclose(fit.pmf(fit.sample(9, 0, one_hot=True)), fit.pmf(fit.sample(9, 0)))
    assert len(fit.plot(labels).patches) == 3
    fit.save(tmp_path / "fit.credo")
    assert credo.load(tmp_path / "fit.credo") == fit


def test_categorical_moments_tails_and_batches():
    die = Categorical(dict.fromkeys(range(1, 7), 1 / 6))
    assert (die.mean, die.var, die.expect(lambda face: face**2)) == pytest.approx(
        (3.5, 35 / 12, 91 / 6)
    )
    assert (die.pmf(0), die.probability(2, 3), die.probability(5)) == pytest.approx(
        (0, 1 / 3, 1 / 3)
    )
    assert_allclose(Categorical({True: 0.3, False: 0.7}).pmf([1, 0]), [0.3, 0.7])
    assert Categorical([1, 1e-300]).logcdf(0) == -1e-300
    p = np.array([[0.2, 0.0, 0.8], [0.5, 0.3, 0.2], [0.0, 0.1, 0.9]])
    batch = Categorical(p)
    draws = batch.sample(20_000, rng=0)
    assert (abs((draws[..., None] == range(3)).mean(axis=0) - p) <= 5 * np.sqrt(p / 20_000)).all()
    assert_allclose(batch.pmf(draws), p[range(3), draws])
    assert_allclose(batch.entropy(), stats.entropy(p, axis=1))
    assert_allclose(batch.kl(Categorical(p[1])), stats.entropy(p, p[1], axis=1), atol=1e-15)


def test_matrix_densities_agree_with_scipy():
    x = stats.wishart(5, SCALE).rvs(4, random_state=0)
    for family, peer in [(Wishart, stats.wishart), (InverseWishart, stats.invwishart)]:
        assert_allclose(family(3.3, SCALE).logpdf(x), peer(3.3, SCALE).logpdf(x.T), 1e-12)
        outside = [-SCALE, np.triu(SCALE), np.ones((3, 3)), SCALE]
        assert family(5, SCALE).pdf(outside).astype(bool).tolist() == [False, False, False, True]
        units = np.outer(*[[1e-40, 1e10, 1e30]] * 2)
        assert_allclose(
            family(5, SCALE * units).logpdf(x * units), family(5, SCALE).logpdf(x), 1e-11
        )
    gamma = credo.Gamma(5e13, scale=2)
    assert Wishart(1e14, 1).logpdf(1e14 + 1e7) == pytest.approx(gamma.logpdf(1e14 + 1e7), 1e-8)


@pytest.mark.parametrize("family", [Wishart, InverseWishart])
def test_few_degrees_of_freedom_are_exact_through_the_factor(family):
    d = family(2.2, np.eye(3))
    lower = d.sample_cholesky(2000, rng=0)
    log_dets = 2 * np.log(lower.diagonal(0, 1, 2)).sum(axis=1)
    assert abs(log_dets.mean() - d.mean_log_det) < 5 * stats.sem(log_dets)
    assert np.isfinite(d.logpdf_cholesky(lower)).all()
    if family is Wishart:
        assert (abs(d.sample(2000, rng=0).mean(axis=0) - 2.2 * np.eye(3)) < 5 * d.sd / 44).all()


def test_the_conjugate_pairs_factorise_both_ways():
    pairs = [
        credo.NormalInverseGamma(1, 2, 3, 4),
        credo.NormalInverseGamma([1, 2, 3], SCALE, 3, 4),
        credo.NormalGamma({"a": 1, "b": 2}, 0.5, 3, rate=4),
        credo.NormalWishart([1, 2, 3], 2, 5, SCALE),
        credo.NormalInverseWishart([1, 2, 3], 2, 5, SCALE),
    ]
    for d in pairs:
        value = d.sample(4, rng=0)
        for known, other in [(0, 1), (1, 0)]:
            rest = d.given({known: value[known]}).logpdf(value[other])
            assert_allclose(d.marginal(known).logpdf(value[known]) + rest, d.logpdf(*value), 1e-11)
        assert d._restore(d._fields()) == d
    assert pairs[0].pdf(0.3, 2) == pytest.approx(stats.normal_inverse_gamma(1, 2, 3, 4).pdf(0.3, 2))
    assert pairs[0].pdf(0.3, -2) == 0
    assert_allclose(pairs[3].mean.spread, 5 * SCALE)
    fit = credo.NormalInverseGamma.fit(pairs[1].sample(20_000, rng=0))
    assert_allclose(fit.kappa, SCALE, atol=5 * 3 * np.sqrt(2 / 20_000))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Multinomial(4, [0.2, 0.3, 0.9]), "its sum is 1.4"),
        (lambda: Multinomial.fit([[1, 2], [2, 2]], n=3), "sum is 4 at position 1"),
        (lambda: Multinomial.fit([[1, 2], [2, -2]]), "-2 at position 1"),
        (lambda: Dirichlet.fit([[0.5, 0.5], [0, 1]]), "0 at position 1"),
        (lambda: Dirichlet.fit({"a": [0.5, 0.2], "b": [0.5, 0.7]}), "0.9 in row 2"),
        (lambda: Dirichlet.fit([[0.3, 0.7]] * 3), "constant"),
        (lambda: DirichletMultinomial.fit([[3, 0], [0, 3]]), "drives alpha to 0"),
        (lambda: DirichletMultinomial.fit([[3, 0, 1], [1, 0, 3]]), "column 1 is 0"),
        (lambda: Categorical.fit(["sun", "rian"], labels=["sun", "rain"]), 'mean "rain"'),
        (lambda: Categorical.fit([0, 1.5]), "1.5 at position 1"),
        (lambda: Categorical.fit([[1, 1], [0, 1]]), "One-hot"),
        (lambda: Wishart(2, SCALE), "above 2"),
        (lambda: Wishart.fit([SCALE] * 3), "constant"),
        (lambda: InverseWishart.fit([SCALE, -SCALE]), "position 1 must be"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(credo.CredoError, match=message):
        call()
