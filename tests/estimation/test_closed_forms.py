"""Point estimates against textbook results."""

import math

import mpmath
import numpy as np
import pytest
from scipy import optimize, special, stats

import credo

X = np.random.default_rng(0).gamma(3.0, 2.0, 25)
CUT = stats.chi2(1).ppf(0.95)


def mle(family, x, **options):
    return credo.estimate(family, x, method="mle", **options)


def test_the_normal():
    fit, rows = mle(credo.Normal, X), len(X)
    assert fit.sd == pytest.approx(
        {"mean": X.std() / rows**0.5, "sd": X.std() / (2 * rows) ** 0.5}, rel=1e-7
    )
    reach = X.std() * math.sqrt(math.expm1(CUT / rows))
    assert fit.interval("mean") == pytest.approx((X.mean() - reach, X.mean() + reach), rel=1e-8)
    t = stats.ttest_1samp(X, 5).statistic
    assert fit.test(mean=5).statistic == pytest.approx(rows * math.log1p(t * t / (rows - 1)))


def test_the_gamma_by_rate_and_by_scale():
    fit = mle(credo.Gamma, X)
    shape, rate = fit.coef.values()
    information = len(X) * np.array(
        [[special.polygamma(1, shape), -1 / rate], [-1 / rate, shape / rate**2]]
    )
    assert fit.cov == pytest.approx(np.linalg.inv(information), rel=1e-7)
    other = mle(credo.Gamma, X, priors={"scale": credo.Flat()})
    assert other.sd["scale"] == pytest.approx(fit.sd["rate"] / rate**2, rel=1e-7)
    assert other.interval("scale") == pytest.approx(1 / np.array(fit.interval("rate"))[::-1])
    simpler = stats.expon(scale=X.mean()).logpdf(X).sum()
    test = fit.test(shape=1)
    assert test == pytest.approx((2 * (fit.loglik - simpler), 1, stats.chi2(1).sf(test.statistic)))


@pytest.mark.parametrize("family", [credo.Gamma, credo.InverseGamma])
def test_a_gamma_of_nearly_constant_data(family):
    fit = mle(family, X + 1e9)
    assert fit.sd["shape"] / fit.coef["shape"] == pytest.approx(math.sqrt(2 / len(X)), rel=1e-4)


@pytest.mark.parametrize(("a", "b"), [(0.05, 0.3), (2, 1e7), (3e10, 1e11)])
def test_a_beta_s_errors_keep_their_digits(a, b):
    fit = mle(credo.Beta, credo.Beta(a, b).sample(50, rng=0))
    with mpmath.workdps(60):
        a, b = map(mpmath.mpf, fit.coef.values())
        information = mpmath.diag([mpmath.psi(1, a), mpmath.psi(1, b)]) - mpmath.psi(1, a + b)
        expected = np.array((information**-1 / 50).tolist(), dtype=float)
    assert fit.cov == pytest.approx(expected, rel=1e-10)


def test_a_fixed_parameter_has_no_error():
    for options in ({"shape": 2}, {"priors": {"shape": 2}}):
        fit = mle(credo.Gamma, X, **options)
        assert fit.sd == pytest.approx({"shape": 0, "rate": 2 / X.mean() / math.sqrt(2 * len(X))})
        assert fit.interval("shape") == (2, 2)
    whole = mle(credo.Gamma, X, shape=2, scale=3)
    assert whole.loglik == pytest.approx(stats.gamma(2, scale=3).logpdf(X).sum())


def test_the_mode_has_no_jacobian():
    fit = credo.estimate(
        credo.Poisson, [2, 0, 5], priors={"rate": credo.Gamma(3, rate=2)}, method="map"
    )
    assert fit.coef["rate"] == pytest.approx(9 / 5, rel=1e-8)
    assert fit.sd["rate"] == pytest.approx(3 / 5, rel=1e-7)
    assert fit.loglik == pytest.approx(stats.poisson(9 / 5).logpmf([2, 0, 5]).sum())


def test_trials_that_differ_by_row():
    wins, trials = np.array([1, 4, 0, 9, 4]), np.array([5, 6, 2, 30, 6])
    fit, p = mle(credo.Binomial, wins, n=trials), wins.sum() / trials.sum()
    assert fit.sd["p"] == pytest.approx(math.sqrt(p * (1 - p) / trials.sum()), rel=1e-7)
    assert fit.loglik == pytest.approx(stats.binom(trials, p).logpmf(wins).sum())
    wins = np.array([0, 6, 0, 9, 4])
    spread = mle(credo.BetaBinomial, wins, n=trials)
    assert spread.loglik == pytest.approx(
        stats.betabinom(trials, *spread.coef.values()).logpmf(wins).sum()
    )


def test_a_maximum_on_a_boundary():
    fit = mle(credo.Bernoulli, [1] * 8)
    assert fit.coef["p"] == 1
    assert math.isnan(fit.sd["p"])
    assert fit.interval("p") == pytest.approx((math.exp(-CUT / 16), 1))
    assert "no standard error" in fit.summary()
    assert fit.test(p=0).p_value == 0


def test_a_mode_on_the_prior_s_edge():
    fit = credo.estimate(
        credo.Normal, X, method="map", priors={"mean": credo.Uniform(8, 9), "sd": credo.Flat()}
    )
    assert fit.coef == pytest.approx({"mean": 8, "sd": math.sqrt(np.mean((X - 8) ** 2))})


def test_a_mode_at_a_gap_in_the_prior():
    prior = credo.Mixture([credo.Uniform(-9, -0.3), credo.Uniform(0.2, 9)])
    fit = credo.estimate(credo.Normal, [-1, 1], sd=1, method="map", priors={"mean": prior})
    assert fit.coef["mean"] == pytest.approx(0.2)


def test_the_uniform_s_interval_is_exact():
    fit = mle(credo.Uniform, X, low=0)
    assert fit.interval("high") == pytest.approx((X.max(), X.max() / 0.05 ** (1 / len(X))))
    assert fit.test(high=30).p_value == pytest.approx((X.max() / 30) ** len(X))
    assert fit.test(high=X.mean()).p_value == 0


def test_the_uniform_s_tests_hold_their_level_on_three_rows():
    fits = [mle(credo.Uniform, x) for x in np.random.default_rng(1).random((200, 3))]
    for values in ({"high": 1}, {"low": 0, "high": 1}):
        assert stats.kstest([fit.test(values).p_value for fit in fits], "uniform").pvalue > 0.001


def test_infinite_df_is_the_normal():
    x = stats.norm.ppf(np.linspace(0.02, 0.98, 40))
    fit, normal = mle(credo.StudentT, x), mle(credo.Normal, x)
    assert fit.coef["df"] == math.inf
    assert (fit.sd["loc"], fit.sd["scale"]) == pytest.approx(tuple(normal.sd.values()))
    low, high = fit.interval("df")
    assert high == math.inf
    at_end = stats.t(*stats.t.fit(x, fdf=low)).logpdf(x).sum()
    assert 2 * (fit.loglik - at_end) == pytest.approx(CUT, abs=1e-4)
    assert fit.test(df=math.inf).p_value == 1


def test_a_test_of_the_limit_halves_the_p_value():
    counts = [0, 0, 1, 2, 2, 3, 5, 9]
    fit = mle(credo.NegativeBinomial, counts)
    statistic = 2 * (fit.loglik - mle(credo.Poisson, counts).loglik)
    assert fit.test(r=math.inf) == pytest.approx((statistic, 1, stats.chi2(1).sf(statistic) / 2))


@pytest.mark.parametrize(
    ("family", "x", "known", "limit"),
    [
        (credo.NegativeBinomial, [3, 4, 4, 5], {}, stats.poisson(4)),
        (credo.BetaBinomial, [3, 4, 4, 5], {"n": 10}, stats.binom(10, 0.4)),
        (
            credo.DirichletMultinomial,
            [[3, 7], [4, 6], [4, 6], [5, 5]],
            {},
            stats.multinomial(10, [0.4, 0.6]),
        ),
    ],
)
def test_counts_with_no_extra_spread_give_the_limit(family, x, known, limit):
    fit = mle(family, x, **known)
    name = next(iter(fit.coef))
    assert fit.loglik == pytest.approx(limit.logpmf(x).sum())
    assert "without limit" in fit.summary()
    low, high = fit.interval(name)
    assert high == fit.coef[name] == math.inf
    assert fit.test({name: low}).statistic == pytest.approx(CUT, abs=1e-5)


def test_very_heavy_tails():
    fit = mle(credo.StudentT, [-9, -1.5, -0.75, -0.25, 0, 0.25, 0.5, 1, 1.75, 14])
    assert [*fit.coef.values()] == pytest.approx([0.8066135477, 0.1174994869, 0.7369024086])
    for end in fit.interval("df"):
        assert fit.test(df=end).statistic == pytest.approx(CUT, abs=1e-5)


def test_an_interval_spans_both_modes():
    x = np.array([-5.1, -5, -4.8, 4.9, 5, 5.3])
    fit = mle(credo.StudentT, x, df=1, scale=1)

    def excess(loc):
        return 2 * (fit.loglik - stats.cauchy(loc).logpdf(x).sum()) - CUT

    ends = optimize.brentq(excess, -9, -5), optimize.brentq(excess, 5, 9)
    assert fit.interval("loc") == pytest.approx(ends)
    assert "second mode" in fit.summary()


def test_shares():
    counts = np.array([10, 25, 25, 0])
    fit = mle(credo.Categorical, list("abc"), weights=counts[:3], labels=list("abcd"))
    assert fit.sd["p[a]"] == pytest.approx(math.sqrt(1 / 6 * 5 / 6 / 60))
    assert fit.cov[0, 1] == pytest.approx(-1 / 6 * 25 / 60 / 60)
    assert fit.interval("p[a]") == pytest.approx(mle(credo.Binomial, [10], n=60).interval("p"))
    assert fit.interval("p[d]") == pytest.approx((0, -math.expm1(-CUT / 120)))
    expected = stats.power_divergence(counts, [6, 18, 30, 6], lambda_="log-likelihood")
    test = fit.test(p={"d": 0.1, "c": 0.5, "b": 0.3, "a": 0.1})
    assert test == pytest.approx((expected.statistic, 3, expected.pvalue))
    rows = np.array([[1, 2, 3], [0, 5, 4]])
    several = mle(credo.Multinomial, rows)
    expected = stats.multinomial.logpmf(rows, rows.sum(axis=1), rows.sum(axis=0) / 15).sum()
    assert several.loglik == pytest.approx(expected)


def test_the_multivariate_normal():
    x = np.random.default_rng(2).normal(size=(30, 3)) @ [[1, 2, 0], [0, 1, 1], [0, 0, 3.0]]
    fit, correlations = mle(credo.MultivariateNormal, x), np.corrcoef(x.T)
    assert fit.sd["cor[0,1]"] == pytest.approx((1 - correlations[0, 1] ** 2) / 30**0.5, rel=1e-6)
    assert fit.test(cor=0)[:2] == pytest.approx((-30 * np.linalg.slogdet(correlations)[1], 3))
    gap = x.mean(axis=0) - [0, 1, 0]
    hotelling = gap @ np.linalg.solve(np.cov(x.T, bias=True), gap)
    assert fit.test(mean=[0, 1, 0]).statistic == pytest.approx(30 * math.log1p(hotelling))
    known = mle(credo.MultivariateNormal, x, cov=[4, 1, 9])
    assert known.sd["mean[2]"] == pytest.approx(3 / 30**0.5)


def test_a_profile_that_passes_from_the_normal_limit_to_heavy_tails():
    fit = mle(credo.StudentT, [0.3, -0.3, 1.6, 1.3])
    assert fit.coef["df"] == math.inf
    assert fit.test(scale=fit.interval("scale")[0]).p_value == pytest.approx(0.05, abs=1e-5)
