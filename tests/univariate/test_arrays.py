"""Arrays, against mpmath and against the formulas for one number."""

import math

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import credo
from credo import Beta, BetaBinomial, Binomial, Gamma, NegativeBinomial, Poisson, StudentT

LEVELS = [0, 1e-200, 1e-19, 1e-9, 0.01, 0.3, 0.47, 0.499, 0.5 - 1e-9, 0.5, 0.6, 0.95, 1 - 1e-12, 1]


@pytest.mark.parametrize(
    "d",
    [
        *map(StudentT, (0.5, 1, 2, 3, 4, 4.5, 6, 1e8)),
        *(Gamma(shape, rate=3) for shape in (0.01, 0.3, 9e4, 3e6)),
        *(Beta(*shapes) for shapes in ((0.1, 0.2), (0.5, 9e3), (9e3, 8e3))),
        credo.InverseGamma(0.05, scale=2),
        credo.HalfNormal(2),
        credo.HalfCauchy(2),
        credo.LogNormal(1, 2),
    ],
    ids=repr,
)
def test_each_value_of_an_array_keeps_its_digits(d):
    for upper in (False, True):
        x = [d.quantile(level, upper=upper) for level in LEVELS]
        assert_allclose(d.quantile(LEVELS, upper=upper), x, rtol=2e-12, atol=1e-300)
        for method in (d.cdf, d.sf, d.logcdf, d.logsf):
            assert_allclose(method(x), list(map(method, x)), rtol=2e-12, atol=1e-300)


@pytest.mark.parametrize("rate", [2e5, 1e8])
def test_the_tails_of_a_large_poisson(rate):
    k = np.floor(rate + rate**0.5 * np.array([-6, -4.6, -4.3, 0, 4.3, 4.6, 6]))
    exact = [float(mp.gammainc(int(each) + 1, rate, mp.inf, regularized=True)) for each in k[:4]]
    assert_allclose(Poisson(rate).cdf(k[:4]), exact, rtol=1e-12)
    assert_allclose(Poisson(rate).sf(k), list(map(Poisson(rate).sf, k)), rtol=1e-12)


@pytest.mark.parametrize("ends", [(-1, 2), (3, 90), (-90, -3.9), (0.1, 0.2), (1, 1.001), (9, 10)])
def test_the_moments_of_a_truncated_normal(ends):
    d = credo.Truncated(credo.Normal(5, 2), *(5 + 2 * end for end in ends))
    with mp.workdps(50):
        a, b = ((mp.mpf(end) - 5) / 2 for end in (d.low, d.high))
        cuts = mp.linspace(max(a, -14), min(b, 14), 3)
        mass, first, second = (mp.quad(lambda z, k=k: z**k * mp.npdf(z), cuts) for k in range(3))
        exact = 5 + 2 * first / mass, 2 * mp.sqrt(second / mass - (first / mass) ** 2)
    assert_allclose([d.mean, d.sd], np.array(exact, float), rtol=1e-11)


@pytest.mark.filterwarnings("error")
def test_quantiles_overflow_quietly():
    for d in (
        credo.Normal(0, 1e308),
        credo.InverseGamma(0.011, scale=1e200),
        StudentT(0.5, 0, 1e306),
    ):
        assert d.quantile(np.full(20, 0.999)).min() == math.inf


def test_no_value_lies_below_minus_infinity():
    assert credo.InverseGamma(3, scale=2).cdf([-math.inf, 1])[0] == 0


def rising(x, k):
    return mp.rf(mp.mpf(x), k) / mp.factorial(k)


@pytest.mark.parametrize(
    ("d", "mass"),
    [
        (Poisson(2e4), lambda k: mp.exp(-2e4) * mp.mpf(2e4) ** k / mp.factorial(k)),
        (Poisson(1e-30), lambda k: mp.exp(-1e-30) * mp.mpf(1e-30) ** k / mp.factorial(k)),
        (Binomial(900, 0.75), lambda k: mp.binomial(900, k) * mp.mpf(3) ** k / mp.mpf(4) ** 900),
        (
            NegativeBinomial(1e-3, 0.25),
            lambda k: rising(1e-3, k) * mp.mpf(0.25) ** 1e-3 * mp.mpf(0.75) ** k,
        ),
        (
            BetaBinomial(500, 2**-7, 2**-3),
            lambda k: rising(2**-7, k) * rising(2**-3, 500 - k) / rising(2**-7 + 2**-3, 500),
        ),
    ],
    ids=lambda d: repr(d)[:16] if isinstance(d, Poisson) else "",
)
def test_masses_are_exact(d, mass):
    k = np.unique(np.clip(d.mode + np.array([-450, -90, -1, 0, 1, 2, 3, 60, 500]), *d.support))
    with mp.workdps(60):
        assert_allclose(d.logpdf(k), [float(mp.log(mass(int(each)))) for each in k], rtol=1e-12)
    assert d.expect(lambda k: (k - d.mean) ** 2) == pytest.approx(d.var, rel=1e-12, abs=0)


def test_a_count_is_the_quantile_of_its_own_tails():
    rng = np.random.default_rng(0)
    for _ in range(25):
        a, b = 10 ** rng.uniform(-2, 3.5, 2)
        n, p = math.ceil(b), rng.random()
        for d in (Poisson(a), Binomial(n, p), NegativeBinomial(a, p), BetaBinomial(n, a, 3 * p)):
            k = np.unique(d.quantile([1e-16, 1e-5, 0.2, 0.5, 0.8, 1 - 1e-9]))
            assert_array_equal(d.quantile(d.cdf(k)), k)
            assert [d.quantile(d.sf(each), upper=True) for each in k[1:]] == k[1:].tolist()
            below = d.cdf(k - 1)
            assert_array_equal(d.quantile(below + 0.01 * (d.cdf(k) - below)), k)


def test_a_sum_over_counts_can_diverge():
    assert NegativeBinomial(1, 0.5).expect(lambda k: 2.0**k) == math.inf


def test_a_quantile_sees_the_far_end_of_a_u_shape():
    assert BetaBinomial(500, 1e-25, 1e-37).quantile([1e-13, 1e-11]).tolist() == [0, 500]
