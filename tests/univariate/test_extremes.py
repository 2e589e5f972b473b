"""Far tails and extreme parameters, against mpmath."""

import math
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest

import credo
from credo import Beta, BetaBinomial, Binomial, Gamma, NegativeBinomial, Normal, Poisson, StudentT
from credo.numerics.elementwise import COMPILE_FROM
from credo.numerics.special import gamma, normal
from credo.numerics.threads import using_threads


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(50):
        yield


@pytest.mark.parametrize(
    ("d", "method", "x", "expected"),
    [
        (Poisson(1500), "logcdf", 12, -1432.2205430912397),
        (Gamma(3, rate=2), "logsf", 450, -887.0861354335151),
        (Binomial(200, 0.25), "logcdf", 130, -2.1267453936977374e-33),
        (StudentT(3), "quantile", 1e-250, -2.225769823822442e83),
        (Beta(40, 2.5e7), "quantile", 1 - 2**-40, 4.076175279465797e-6),
        (Poisson(3e13), "logpdf", 3e13, -16.435047782000026),
        (BetaBinomial(20, 3e14, 7e14), "logpdf", 6, -1.6521419750931767),
        (NegativeBinomial(2**42, 1 - 2**-40), "logpdf", 5, -1.8560199371821382),
        (Binomial(4e9, 0.25), "cdf", 1e9, 0.5000084975989035),
        (Beta(1, 5), "logpdf", 0, math.log(5)),
        (Gamma(0.015, rate=7670), "sf", 0.07614, 6.742859837314533e-259),
        (Beta(0.00128, 0.0456), "sf", 0.999994940396715, 0.015659233460081367),
        (Beta(166e6, 5.55e6), "cdf", 0.967621127, 0.023700563921012056),
        (BetaBinomial(156e6, 20.5, 2.41), "cdf", 763, 1.107807420996862e-107),
        (BetaBinomial(1e12, 1, 1), "sf", 1e12 - 3, 3 / (1e12 + 1)),
        (BetaBinomial(1, 1e-9, 1), "logpdf", 0, -math.log1p(1e-9)),
        (Binomial(81e10, 3.16e-9), "quantile", 0.9999999999615, 2896),
        (StudentT(1), "quantile", 0.5 + 2**-50, math.pi * 2**-50),
        (credo.Weibull(40, 1), "logcdf", 1e-20, 40 * math.log(1e-20)),
        (credo.Weibull(0.01, 1e200), "logsf", 1e-200, -1e-4),
        (credo.Weibull(1, 2), "logpdf", 0, -math.log(2)),
        (credo.LogLogistic(3, 2), "logsf", 2e200, -600 * math.log(10)),
        (credo.LogLogistic(2, 1), "quantile", 1e-300, 1e-150),
        (credo.Cauchy(0, 1), "sf", 1e200, 1e-200 / math.pi),
        (credo.Cauchy(0, 1), "quantile", 0.5 + 2**-50, math.pi * 2**-50),
        (credo.Laplace(0, 1), "logcdf", 600, -0.5 * math.exp(-600)),
        (credo.Geometric(1e-18), "cdf", 4, 5e-18),
        (credo.ChiSquared(2), "logsf", 4000, -2000),
        (credo.HalfNormal(1), "cdf", 1e-200, 1e-200 * math.sqrt(2 / math.pi)),
    ],
    ids=repr,
)
def test_known_values(d, method, x, expected):
    assert getattr(d, method)(x) == pytest.approx(expected, rel=1e-12, abs=0)
    np.testing.assert_allclose(getattr(d, method)([x, x]), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("d", "expected"),
    [
        (Poisson(250000), 7.633546298292864),
        (Poisson(1e30), 0.5 * math.log(2 * math.pi * math.e * 1e30)),
        (Poisson(1e-30), 1e-30 * (1 + 30 * math.log(10))),
        (Binomial(759e9, 0.271), 14.285713337837619),
        (NegativeBinomial(1, 1e-12), 1 - math.log(1e-12) - 0.5e-12),
        (BetaBinomial(1e12, 1, 1), math.log(1e12 + 1)),
        (Gamma(277e6, rate=489), 4.9463400746022375),
        (Beta(164e3, 365e6), -12.293334377328566),
        (StudentT(586e9, 0, 0.0784), -1.1269928184193958),
    ],
    ids=repr,
)
def test_entropy_at_extremes(d, expected):
    assert d.entropy() == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize(
    ("function", "exact", "floor"),
    [
        (gamma.log_gamma, mp.loggamma, 1),
        (gamma.digamma, mp.digamma, 1),
        (gamma.trigamma, lambda x: mp.psi(1, x), 0),
        (gamma.digamma_remainder, lambda x: mp.log(x) - mp.digamma(x), 0),
        (normal.erfcx, lambda x: mp.erfc(x) * mp.exp(x * x), 0),
    ],
)
def test_special_functions(function, exact, floor):
    x = np.concatenate([np.logspace(-12, 12, 49), np.linspace(0.3, 12, 40)])
    expected = np.array([float(exact(mp.mpf(value))) for value in x])
    for found in (function(x), [function(value) for value in x.tolist()]):
        np.testing.assert_allclose(found, expected, rtol=3e-15, atol=1e-15 * floor)


@pytest.mark.parametrize("step", [1e-20, 1e-3, 0.5, 1e6])
@pytest.mark.parametrize(
    ("rise", "exact"), [(gamma.digamma_rise, mp.digamma), (gamma.log_rising, mp.loggamma)]
)
def test_differences_do_not_cancel(rise, exact, step):
    x = np.logspace(-9, 12, 22)
    expected = [float(exact(mp.mpf(value) + step) - exact(value)) for value in x]
    np.testing.assert_allclose(rise(x, step), expected, rtol=1e-12)


@pytest.mark.parametrize("shape", [2.5, 90, 150, 170, 990, 1010, 1e9])
def test_the_sds_of_narrow_survival_times(shape):
    step = 1 / mp.mpf(shape)
    for family, moment in [
        (credo.Weibull, lambda k: mp.gamma(1 + k * step)),
        (credo.LogLogistic, lambda k: 1 / mp.sincpi(k * step)),
    ]:
        exact = [moment(1), mp.sqrt(moment(2) - moment(1) ** 2)]
        d = family(shape, 1)
        np.testing.assert_allclose([d.mean, d.sd], np.array(exact, float), rtol=1e-11)


def test_tails_and_quantiles_over_random_shapes():
    rng = np.random.default_rng(0)
    for _ in range(150):
        a, b = 10 ** rng.uniform(-3, 3.6, 2)
        level, upper = 10 ** -(10 ** rng.uniform(-0.5, 2)), bool(rng.integers(2))
        x = Gamma(a, rate=b).quantile(level, upper=upper)
        if x > 1e-300:
            ends = (mp.mpf(x) * b, mp.inf) if upper else (0, mp.mpf(x) * b)
            exact = float(mp.gammainc(a, *ends, regularized=True))
            assert exact == pytest.approx(level, rel=1e-10, abs=0)
            assert (Gamma(a, rate=b).sf if upper else Gamma(a, rate=b).cdf)(x) == pytest.approx(
                exact, rel=1e-11, abs=0
            )
        x = Beta(a, b).quantile(level)
        if 1e-300 < x < 0.9:
            exact = float(mp.betainc(a, b, 0, x, regularized=True))
            assert (exact, Beta(a, b).cdf(x)) == pytest.approx((level, exact), rel=1e-10, abs=0)


def test_infinite_parameters_are_the_limits():
    x, k = [-30, -1, 0.5, 9], [0, 2, 40]
    for method in ("logpdf", "logcdf", "sf"):
        np.testing.assert_allclose(
            getattr(StudentT(math.inf), method)(x), getattr(Normal(0, 1), method)(x), 1e-12
        )
        np.testing.assert_allclose(
            getattr(NegativeBinomial(math.inf, mean=3), method)(k),
            getattr(Poisson(3), method)(k),
            1e-12,
        )


def test_narrow_and_distant_ranges():
    for low, high in [(1, 1 + 2**-40), (30, 31), (-1e-30, 2e-30)]:
        exact = float(mp.ncdf(-low) - mp.ncdf(-high))
        assert Normal(0, 1).probability(low, high) == pytest.approx(exact, rel=1e-12, abs=0)
    assert Poisson(1e14).probability(1e14, 1e14) == pytest.approx(
        Poisson(1e14).pmf(1e14), rel=1e-13, abs=0
    )


@pytest.mark.parametrize(
    "d", [Gamma(0.002, rate=1), Beta(0.002, 3), credo.InverseGamma(0.002, scale=2)]
)
def test_log_draws_survive_underflow(d):
    logs = d.sample_log(20_000, rng=0)
    assert abs(logs.mean() - d.mean_log) < 4 * logs.std() / math.sqrt(len(logs))
    assert Gamma(0.002, rate=1).mean_log == pytest.approx(-500.5739305963534, rel=1e-14)


def test_counts_too_large_for_numpy_keep_their_variance():
    z = (Poisson(1e17).sample(2000, rng=0) - 10**17) / math.sqrt(1e17)
    assert abs(z.var() - 1) < 4 * math.sqrt(2 / len(z))


def test_compiled_loops_give_the_same_answers():
    rng = np.random.default_rng(0)
    d = Beta(*10 ** rng.uniform(-3, 6, (2, COMPILE_FROM)))
    few = Beta(d.a[:500], d.b[:500])
    levels = np.concatenate([[0, 1, math.nan], rng.random(COMPILE_FROM - 3)])
    x = d.quantile(levels)
    np.testing.assert_allclose(x[:500], few.quantile(levels[:500]), rtol=1e-10, atol=1e-300)
    for method in ("logpdf", "logsf"):
        np.testing.assert_allclose(
            getattr(d, method)(x)[:500], getattr(few, method)(x[:500]), 1e-10
        )


def test_draws_do_not_depend_on_threads():
    with using_threads(1):
        alone = Gamma(2, rate=1).sample(300_000, rng=0)
    np.testing.assert_array_equal(Gamma(2, rate=1).sample(300_000, rng=0), alone)
    assert len(np.unique(alone)) == len(alone)


def test_small_calls_load_neither_numba_nor_scipy():
    script = (
        "import sys, credo; d = credo.Gamma(2, rate=1); d.logpdf([1, 2]), d.derivatives([1, 2]);"
        "d.interval(), credo.Poisson(3).cdf(2), d.sample(9);"
        "print({'numba', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
