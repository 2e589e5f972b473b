"""Arithmetic on random variables, against closed forms and mpmath."""

import math

import mpmath as mp
import numpy as np
import pytest
from scipy import stats

import credo
from credo import Exponential, Gamma, Normal, Poisson, Uniform

U, Z = Uniform(0, 1), Normal(0, 1)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (2 - Normal(1, 3) + Normal(0, 2) * np.float64(2), Normal(1, 5)),
        (sum([Poisson(1), Poisson(2.5)]), Poisson(3.5)),
        (Exponential(rate=2) + Gamma(3, rate=1) / 2, Gamma(4, rate=2)),
        (Z**2 + np.square(Z), credo.ChiSquared(2)),
        (credo.Bernoulli(0.3) + credo.Binomial(4, 0.3), credo.Binomial(5, 0.3)),
        (credo.Geometric(0.3) + credo.Geometric(0.3), credo.NegativeBinomial(2, 0.3)),
        (np.exp(Normal(1, 3)) / credo.LogNormal(0, 2) ** 2, credo.LogNormal(1, 5)),
        (Z / Z + 1, credo.Cauchy(1, 1)),
        (1 - 2 * U, Uniform(-1, 1)),
        (abs(Normal(0, 2)), credo.HalfNormal(2)),
        (np.array([1.0, 2.0]) + Z, Normal([1, 2], 1)),
        (np.array([1, -1]) @ credo.MultivariateNormal([1, 2], [9, 16]) + 1, Normal(0, 5)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_closed_forms(found, expected):
    assert found == expected


def test_vectors():
    x, matrix = credo.MultivariateNormal([1, 2], [[2, 1], [1, 3]]), np.array([[1, 1], [0, 2]])
    found = matrix @ x - [1, 0] + x * [2, 1]
    assert found.mean == pytest.approx([4, 6])
    assert found.cov == pytest.approx(matrix @ x.cov @ matrix.T + [[8, 2], [2, 3]])


def irwin_hall(n, x):
    return mp.fsum(
        (-1) ** k * mp.binomial(n, k) * (x - k) ** n for k in range(int(x) + 1)
    ) / mp.factorial(n)


def folded(root):
    return mp.ncdf(root - 1) - mp.ncdf(-root - 1)


def gamma_cdf(shape, x):
    return mp.gammainc(shape, 0, x, regularized=True)


CDFS = {
    "normal and exponential": (
        lambda: Z + 2 * Exponential(rate=1),
        lambda x: mp.ncdf(x) - mp.exp(0.125 - x / 2) * mp.ncdf(x - 0.5),
        [-30, -3, 0.1, 7, 400],
    ),
    "two rates": (
        lambda: Exponential(rate=1) + Exponential(rate=1000),
        lambda x: 1 - (1000 * mp.exp(-x) - mp.exp(-1000 * x)) / 999,
        [1e-30, 1e-3, 2, 200],
    ),
    "a difference": (
        lambda: Exponential(rate=1) - Exponential(rate=1),
        lambda x: mp.exp(x) / 2 if x < 0 else 1 - mp.exp(-x) / 2,
        [-200, -1e-5, 3],
    ),
    "four uniforms": (lambda: U + U + U + U, lambda x: irwin_hall(4, x), [1e-20, 0.9, 2.2, 3.999]),
    "poles": (
        lambda: credo.Combined(Gamma(0.1, rate=1), "+", Gamma(0.3, rate=1)),
        lambda x: gamma_cdf(mp.mpf(0.1) + mp.mpf(0.3), x),
        [1e-40, 0.01, 5, 150],
    ),
    "heavy tails": (
        lambda: credo.StudentT(1, 0, 1e-4) + credo.Cauchy(3, 1),
        lambda x: 0.5 + mp.atan((x - 3) / (1 + mp.mpf(1e-4))) / mp.pi,
        [-1e6, 0, 3.1, 1e4],
    ),
    "a product of uniforms": (lambda: U * U, lambda x: x - x * mp.log(x), [1e-50, 0.3, 0.999]),
    "a product of either sign": (
        lambda: Z * np.sqrt(Exponential(rate=0.5)),
        lambda x: mp.exp(x) / 2 if x < 0 else 1 - mp.exp(-x) / 2,
        [-60, -1e-6, 0.5, 9],
    ),
    "a pole at 1": (
        lambda: credo.Beta(2, 0.3) * Gamma(2.3, rate=1),
        lambda x: gamma_cdf(2, x),
        [1e-9, 1, 80],
    ),
    "a ratio": (
        lambda: Z / np.sqrt(credo.ChiSquared(2) / 2),
        lambda x: 0.5 + x / (2 * mp.sqrt(2 + x * x)),
        [-1e8, -1, 0.2, 1e3],
    ),
    "a ratio of either sign": (
        lambda: U / Uniform(-1, 1),
        lambda x: 0.5 + x / 4 if abs(x) < 1 else (x > 0) - 1 / (4 * x),
        [-1e5, -0.4, 0.9, 30],
    ),
    "a square": (lambda: Normal(1, 1) ** 2, lambda x: folded(mp.sqrt(x)), [1e-20, 0.5, 300]),
    "an absolute value": (lambda: abs(Normal(1, 1)), folded, [1e-9, 1, 20]),
    "a cube": (lambda: Z**3, lambda x: mp.ncdf(mp.sign(x) * mp.cbrt(abs(x))), [-5000, -0.1, 8]),
    "a map": (
        lambda: Z.map(lambda x: (x + 1) ** 2 + 3),
        lambda x: folded(mp.sqrt(x - 3)),
        [3.01, 5, 90],
    ),
    "a count and a normal": (
        lambda: credo.Bernoulli(0.25) + Z,
        lambda x: 0.75 * mp.ncdf(x) + 0.25 * mp.ncdf(x - 1),
        [-20, 0.3, 15],
    ),
}


@pytest.mark.parametrize("name", CDFS)
@mp.workdps(130)
def test_densities_tails_and_quantiles_to_eight_figures(name):
    make, cdf, points = CDFS[name]
    found, step = make(), mp.mpf(10) ** -20
    exact = {"cdf": [], "sf": [], "pdf": []}
    for x in map(mp.mpf, points):
        gap = step * (abs(x) or 1)
        for key, value in zip(
            exact, (cdf(x), 1 - cdf(x), (cdf(x + gap) - cdf(x - gap)) / (2 * gap)), strict=True
        ):
            exact[key].append(float(value))
    for key, values in exact.items():
        assert getattr(found, key)(points) == pytest.approx(values, rel=1e-8, abs=0), key
        assert [*map(getattr(found, key), points)] == pytest.approx(values, rel=1e-8, abs=0), key
    for x, below, above in zip(points, exact["cdf"], exact["sf"], strict=True):
        assert found.quantile([min(below, above)], upper=above < below) == pytest.approx(
            [x], rel=1e-7, abs=1e-7 * (x == 0)
        )


def test_a_numerical_sum_has_every_member_and_is_a_prior():
    total = U + U
    assert (total.mean, total.var, total.median) == pytest.approx((1, 1 / 6, 1))
    assert (total.entropy(), total.mode, total.expect(lambda x: x**3)) == pytest.approx(
        (0.5, 1, 1.5)
    )
    assert stats.kstest(total.sample(2000, rng=0), total.cdf).pvalue > 0.001
    fit = credo.estimate(Normal, [0.0], sd=0.5, priors={"mean": total}, method="map")
    assert fit.coef["mean"] == pytest.approx(0.5)
    assert total.derivatives(0.5) == pytest.approx((2, -4), rel=1e-5)


def test_an_offset_or_a_pole_at_the_centre_is_kept():
    plain, moved = (Normal(mean, 1) + credo.Laplace(0, 1) for mean in (0, 1e9))
    assert moved.cdf([1e9, 1e9 + 1]) == pytest.approx(plain.cdf([0, 1]), rel=1e-6)
    assert (Z * Z).pdf(0) == math.inf


def test_counts_are_summed_exactly():
    gap, k = Poisson(3) - Poisson(2), np.array([-60, -1, 0, 4, 90])
    exact = [
        float(mp.exp(-5) * mp.mpf(1.5) ** (j / 2) * mp.besseli(abs(j), 2 * mp.sqrt(6)))
        for j in k.tolist()
    ]
    assert gap.pmf(k) == pytest.approx(exact, rel=1e-11, abs=0)
    assert (gap.mean, gap.var) == pytest.approx((1, 5))
    die = credo.Categorical(dict.fromkeys(range(1, 7), 1 / 6))
    assert (die + die).pmf(7) == pytest.approx(1 / 6)
    assert (die / die).pmf(2 / 3) == pytest.approx(2 / 36)
    mean = (die + die + die) * 0.1 / 0.3
    assert mean.probability(3, 4) == pytest.approx((25 + 27 + 27 + 25) / 216)
    assert mean.quantile([0, 1]) == pytest.approx([1, 6])
    assert ((Poisson(2) - 1) ** 2).pmf(1) == pytest.approx(3 * math.exp(-2))
    assert len(mean.plot().lines[0].get_xdata()) == 16


def test_inequalities():
    assert (Normal(1, 3) > Normal(0, 4)).probability() == pytest.approx(stats.norm.cdf(0.2))
    assert float(Exponential(rate=1) < Exponential(rate=3)) == pytest.approx(0.25, rel=1e-9)
    assert float(credo.Beta(2, 1) > U) == pytest.approx(2 / 3, rel=1e-9)
    coin = credo.Bernoulli(0.5)
    found = [coin > coin, coin >= coin, coin < 1, coin <= 1, coin >= 0, coin > 0]
    assert [*map(float, found)] == pytest.approx([0.25, 0.75, 0.5, 1, 1, 0.5])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: 0 < Z < 1, "neither true nor false"),
        (lambda: Z / Poisson(1), "can be 0"),
        (lambda: Z * Poisson(1), "partly discrete"),
        (lambda: Z**0.5, "Truncate"),
        (lambda: Z + credo.Flat(), "no rule"),
        (lambda: Uniform([0, 1], 2) + U, "one distribution at a time"),
        (lambda: Poisson(1e12) - Poisson(1e12), "too many"),
        (lambda: credo.Truncated(Poisson(1) / 2, 0, 1), "whole"),
        (lambda: Z.map(lambda x: np.maximum(x, 0)), "level"),
    ],
)
def test_what_has_no_answer_says_why(make, message):
    with pytest.raises(credo.CredoError, match=message):
        make()


def test_numpy_s_other_functions():
    die, turn = credo.Categorical(dict.fromkeys(range(1, 7), 1 / 6)), credo.Uniform(-1.5, 1.5)
    assert np.maximum(die, die).pmf(6) == pytest.approx(11 / 36)
    assert ((die + die) % 2).pmf(0) == pytest.approx(0.5)
    assert (+die // 4).mean == pytest.approx(0.5)
    assert np.minimum(3, credo.Poisson(2)).pmf(3) == pytest.approx(1 - 5 * math.exp(-2))
    assert np.tan(turn).cdf(2) == pytest.approx((math.atan(2) + 1.5) / 3, rel=1e-8)
    with pytest.raises(credo.ParameterError, match="both are discrete"):
        np.maximum(turn, turn)
    with pytest.raises(TypeError, match="NumPy's functions"):
        math.exp(turn)


def test_a_variance_is_known_wherever_an_sd_is():
    x, prior = [1.0, 2.0, 4.0], credo.Normal(0, var=9)
    assert credo.Normal.fit(x, var=4) == credo.Normal.fit(x, sd=2)
    assert credo.estimate(credo.Normal, x, var=4, method="mle").sd["mean"] == pytest.approx(
        2 / 3**0.5
    )
    by_var, by_sd = (credo.Belief(credo.Normal, prior, **own) for own in ({"var": 4}, {"sd": 2}))
    assert by_var.update(x).posterior == by_sd.update(x).posterior


def test_information_in_bits():
    same = credo.ProbabilityTable(["a", "b"], {(0, 0): 0.5, (1, 1): 0.5})
    assert same.mutual_information("a", "b", base=2) == pytest.approx(1)
    assert same.kl(credo.ProbabilityTable(["a", "b"], np.full((2, 2), 0.25)), 2) == pytest.approx(1)
    assert credo.Bernoulli(1).kl(credo.Bernoulli(0.25), base=2) == pytest.approx(2)
    joint = credo.MultivariateNormal(0, [[4, 3**0.5], [3**0.5, 1]])
    assert joint.mutual_information(0, 1, base=2) == pytest.approx(1)
    assert joint.kl(credo.MultivariateNormal(0, [4, 1]), base=2) == pytest.approx(1)


@pytest.mark.parametrize(
    ("base", "f"),
    [
        (credo.Normal(100, 1), lambda x: x * x),
        (credo.Normal(170, 10), lambda x: 1 / x**2),
        (credo.Normal(1, 1), lambda x: 1 / x),
        (credo.Normal(0, 1), lambda x: x - (x > 0.3)),
        (credo.Normal(0, 2), np.sin),
        (credo.Uniform(0, 3), lambda x: x % 1),
    ],
)
def test_a_map_may_jump_or_turn_back_far_out(base, f):
    count, levels = 20_000, np.array([0.05, 0.3, 0.7, 0.95])
    values = np.quantile(f(base.quantile((np.arange(count) + 0.5) / count)), levels)
    assert base.map(f).cdf(values) == pytest.approx(levels, abs=5 / count)


def test_a_map_has_no_density_in_the_gap_that_a_jump_leaves():
    parted = credo.Normal(0, 1).map(lambda x: x + (x > 0))
    assert parted.pdf([0.5, 1.5]) == pytest.approx([0, stats.norm.pdf(0.5)])


@pytest.mark.parametrize("mean", [0, [0, 1]])
def test_a_function_that_jumps_has_no_density_in_the_gap(mean):
    def jump(x):
        return x + (x > 0.3)

    with pytest.raises(credo.ParameterError, match=r"jumps near 0\.3.*map"):
        credo.Transformed(credo.Normal(mean, 1), jump)
    assert credo.Normal(0, 1).map(jump).pdf([0.8, 2]) == pytest.approx([0, stats.norm.pdf(1)])


def test_a_negative_number_or_zero_takes_whole_random_powers():
    count = credo.Poisson(1.5)
    assert ((-2) ** count).pmf([1, -2, 4]) == pytest.approx(stats.poisson.pmf([0, 1, 2], 1.5))
    assert ((-1) ** count).mean == pytest.approx(np.exp(-3))
    assert (0**count).mean == pytest.approx(np.exp(-1.5))
    assert (credo.Bernoulli(0.5) ** count).mean == pytest.approx(0.5 + 0.5 * np.exp(-1.5))
    for base in (-2, 0, credo.Normal(0, 1)):
        with pytest.raises(credo.ParameterError, match="base above 0"):
            base ** credo.Normal(0, 1)
