"""Truncation, changes of variable, mixtures and expectations."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import credo
from credo import Gamma, LogNormal, Mixture, Normal, Poisson, StudentT, Transformed, Truncated

STANDARD = Normal(0, 1)
LEVELS = np.array([1e-20, 1e-5, 0.3, 0.9, 1 - 1e-9])


@pytest.mark.parametrize(
    ("built", "named"),
    [
        (Truncated(STANDARD, 0), credo.HalfNormal(1)),
        (Truncated(StudentT(1), 0), credo.HalfCauchy(1)),
        (Transformed(STANDARD, "exp"), LogNormal(0, 1)),
        (Transformed(STANDARD, np.exp), LogNormal(0, 1)),
        (Transformed(STANDARD, math.exp, math.log, math.exp), LogNormal(0, 1)),
        (Transformed(LogNormal(0, 1), "log", shift=2, scale=-3), Normal(2, 3)),
        (Transformed(LogNormal(0, 2), "sqrt"), LogNormal(0, 1)),
        (Transformed(credo.HalfNormal(1), "square"), Gamma(0.5, rate=0.5)),
        (Transformed(Gamma(3, rate=2), lambda x: 1 / x), credo.InverseGamma(3, scale=2)),
        (Mixture([Gamma(2, rate=1), STANDARD], [1, 0]), Gamma(2, rate=1)),
    ],
    ids=repr,
)
def test_a_built_distribution_equals_the_family_that_it_is(built, named):
    x = named.quantile(LEVELS)
    np.testing.assert_allclose(built.quantile(LEVELS), x, rtol=1e-10)
    for method in ("logpdf", "logcdf", "logsf"):
        np.testing.assert_allclose(getattr(built, method)(x), getattr(named, method)(x), rtol=1e-9)
    np.testing.assert_allclose(built.derivatives(x[2:4]), named.derivatives(x[2:4]), 1e-6, 1e-9)
    facts = [(d.mean, d.sd, d.entropy(), *d.support) for d in (built, named)]
    assert facts[0] == pytest.approx(facts[1], rel=1e-9)
    assert built.mode == pytest.approx(named.mode, abs=1e-7)


def test_the_logistic_of_a_logistic_is_uniform():
    d = Transformed(credo.Logistic(0, 1), "logistic")
    np.testing.assert_allclose([d.pdf([0.1, 0.7]), d.cdf([0.1, 0.7])], [[1, 1], [0.1, 0.7]])
    np.testing.assert_allclose(d.derivatives(0.3), 0, atol=1e-12)


def test_truncation_far_out_and_in_batches():
    d = Truncated(credo.Exponential(rate=2), [1e3, 1e5])
    np.testing.assert_allclose(
        [d.mean - d.low, d.sd, d.sf(d.low + 1)], [[0.5] * 2, [0.5] * 2, [math.exp(-2)] * 2], 1e-8
    )
    assert Truncated(Poisson(1e-9), 1).mean == pytest.approx(1 + 0.5e-9, rel=1e-13)
    assert Truncated(STANDARD, 1, 1 + 2**-30).sd == pytest.approx(2**-30 / math.sqrt(12), 1e-6, 0)


@pytest.mark.parametrize(
    ("base", "oracle"),
    [
        (Gamma(2.5, rate=0.5), stats.gamma(2.5, scale=2)),
        (LogNormal(1, 0.8), stats.lognorm(0.8, scale=math.e)),
        (credo.Weibull(0.7, scale=4), stats.weibull_min(0.7, scale=4)),
        (StudentT(3, 2, 4), stats.t(3, 2, 4)),
        (StudentT(1, 2, 4), stats.t(1, 2, 4)),
        (Normal(2, 4), stats.norm(2, 4)),
        (credo.Beta(0.8, 3), stats.beta(0.8, 3)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_truncated_means_agree_with_quadrature(base, oracle):
    """The last range is so narrow that closed forms cancel in it."""
    low, high = oracle.isf([[0.999, 0.6, 1e-6, 0.5], [0.9, 0.01, 1e-7, 0.5 - 1e-10]])
    moments = [
        [integrate.quad(lambda x, k=k: x**k * oracle.pdf(x), *ends, epsabs=0)[0] for k in (0, 1)]
        for ends in zip(low, high, strict=True)
    ]
    masses, sums = np.transpose(moments)
    np.testing.assert_allclose(Truncated(base, low, high).mean, sums / masses, rtol=1e-8)


@pytest.mark.parametrize(
    ("base", "oracle"),
    [(Poisson(4), stats.poisson(4)), (credo.NegativeBinomial(2, p=0.3), stats.nbinom(2, 0.3))],
    ids=["Poisson", "NegativeBinomial"],
)
def test_truncated_means_of_counts_agree_with_sums(base, oracle):
    low, high, k = np.array([0, 1, 3, 40, 2]), np.array([2, math.inf, 3, 50, 9]), np.arange(300)
    masses = oracle.pmf(k) * (k >= low[:, None]) * (k <= high[:, None])
    np.testing.assert_allclose(Truncated(base, low, high).mean, masses @ k / masses.sum(1), 1e-10)


def test_vast_and_usual_counts_are_drawn_together():
    d = Poisson([3, 1e19])
    scores = (d.sample(4000, rng=0) - d.mean) / d.sd
    assert np.all(abs(scores.mean(axis=0)) < 4 / math.sqrt(4000))
    assert np.all(abs(scores.std(axis=0) - 1) < 4 / math.sqrt(2 * 4000) * 1.1)


def test_a_mixture_gives_each_point_its_component_by_bayes_rule():
    d = Mixture([STANDARD, Normal(2, 1)], [0.25, 0.75])
    np.testing.assert_allclose(d.membership([1.0, -99.0]), [[0.25, 0.75], [1, 0]], atol=1e-12)
    apart = Mixture([STANDARD, Normal(1e3, 1)])
    assert apart.entropy() == pytest.approx(STANDARD.entropy() + math.log(2))


def test_a_mixture_of_vectors():
    parts = [credo.MultivariateNormal(mean, np.eye(2)) for mean in ([0, 0], [4, -2])]
    d = Mixture(parts)
    np.testing.assert_allclose(d.cov, [[5, -2], [-2, 2]])
    assert d.pdf([1, 1]) == pytest.approx((parts[0].pdf([1, 1]) + parts[1].pdf([1, 1])) / 2)
    assert np.all(abs(d.sample(4000, rng=0).mean(axis=0) - [2, -1]) < 4 * d.sd / math.sqrt(4000))


@pytest.mark.parametrize(
    ("d", "f", "expected"),
    [
        (STANDARD, lambda x: x > 7, STANDARD.sf(7)),
        (STANDARD, lambda x: 1 if x > 1.2 else 0, STANDARD.sf(1.2)),
        (STANDARD, lambda x: math.exp(10 * x), math.exp(50)),
        (Normal(1e9, 1e-3), lambda x: x, 1e9),
        (STANDARD, np.log, math.nan),
        (StudentT(1), lambda x: x, math.nan),
        (StudentT(2), np.square, math.inf),
        (StudentT(2.01), np.square, 201),
        (Poisson(3), lambda k: k % 2, (1 - math.exp(-6)) / 2),
        (Poisson(0.5), math.factorial, 2 * math.exp(-0.5)),
        (Poisson(1e15), lambda k: (k - 1e15) ** 2, 1e15),
        (credo.NegativeBinomial(1, 0.5), lambda k: 2.0**k, math.inf),
    ],
)
def test_expect(d, f, expected):
    assert d.expect(f) == pytest.approx(expected, rel=1e-10, abs=0, nan_ok=True)


def test_kl_between_families():
    assert STANDARD.kl(Gamma(1, rate=1)) == StudentT(1).kl(STANDARD) == math.inf
    assert credo.HalfNormal(1).kl(STANDARD) == pytest.approx(math.log(2))
    poles = credo.Beta(0.2, 0.2)
    assert poles.kl(credo.Uniform(0, 2)) == pytest.approx(math.log(2) - poles.entropy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Truncated(Gamma(1, rate=1), -5, -1), "no probability from -5 to -1"),
        (lambda: Truncated(STANDARD, 2, 1), "low is 2 and high is 1"),
        (lambda: Truncated(credo.Flat(), 0), "total of 1"),
        (lambda: Transformed(STANDARD, np.square), "only rise, or only fall"),
        (lambda: Transformed(STANDARD, "log"), "Truncate it first"),
        (lambda: Transformed(STANDARD, "epx"), 'mean "exp"'),
        (lambda: Transformed(STANDARD, np.exp, np.sqrt), "not the inverse"),
        (lambda: Transformed(STANDARD, np.exp, np.log, np.cosh), "not the derivative"),
        (lambda: Transformed(STANDARD, np.exp).save("never.credo"), "holds no code"),
        (lambda: Mixture([STANDARD] * 2, [0.5, 0.6]), "sum to 1.1"),
        (lambda: Mixture([STANDARD, Poisson(1)]), "all continuous or all discrete"),
        (lambda: STANDARD.expect(lambda x: 1 / (x - 1)), "cannot be computed"),
        (lambda: Poisson(1e15).expect(lambda k: k % 2), "not smooth"),
        (lambda: credo.Flat().sample(), "cannot be drawn"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(credo.CredoError, match=message):
        call()


def test_nesting_is_limited():
    d = STANDARD
    for _ in range(8):
        d = Transformed(d, shift=1)
    assert d.median == 8
    with pytest.raises(credo.LimitError):
        Transformed(d)
