import math
from functools import reduce

import numpy as np
import pytest
from scipy import stats

import credo
from credo import Beta, BetaBinomial, Binomial, Gamma, NegativeBinomial, Normal, StudentT
from credo.numerics.elementwise import COMPILE_FROM
from credo.statistics.moments import Moments

HEAVY = np.array([-9, -1.5, -0.75, -0.25, 0, 0.25, 0.5, 1, 1.75, 14])


def test_gamma_and_beta_keep_their_supports():
    fit = Gamma.fit([0.002, 0.03, 0.11, 0.4, 0.9, 2.7])
    assert (fit.shape, fit.rate) == pytest.approx((0.4048519616409164, 0.586458660030299), 1e-13)
    fit = Beta.fit([0.04, 0.07, 0.1, 0.45, 0.5, 0.62, 0.7])
    assert (fit.a, fit.b) == pytest.approx((0.9391155243183958, 1.8109516057802477), 1e-13)


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-7, 0), (1e7, 0), (1, 1e6)])
def test_student_with_very_heavy_tails(unit, offset):
    fit = StudentT.fit(HEAVY * unit + offset)
    found = (fit.df, (fit.loc - offset) / unit, fit.scale / unit)
    assert found == pytest.approx(
        (0.8066135477443036, 0.11749948686593432, 0.7369024086219474), 1e-8
    )


@pytest.mark.parametrize("tails", [Normal(0, 1), StudentT(1.2)])
def test_student_finds_the_peak_on_a_cluster_that_a_central_start_misses(tails):
    x = tails.sample(300, rng=0) + 30 * (np.arange(300) < 100)
    on_cluster = StudentT(*stats.t.fit(x, 0.5, loc=0, scale=1))
    assert on_cluster.df < 1
    assert StudentT.fit(x).logpdf(x).sum() == pytest.approx(on_cluster.logpdf(x).sum(), abs=1e-4)


def test_a_long_column_gives_the_fit_of_its_distinct_rows():
    repeats = COMPILE_FROM // len(HEAVY) + 1
    assert StudentT.fit(np.tile(HEAVY, repeats)).df == pytest.approx(0.8066135477443036, 1e-10)


@pytest.mark.parametrize(
    ("fit", "limit"),
    [
        (lambda: StudentT.fit([1, 2, 3, 4, 5]), StudentT(math.inf, 3, math.sqrt(2))),
        (lambda: NegativeBinomial.fit([1, 2, 3]), NegativeBinomial(math.inf, mean=2)),
        (lambda: BetaBinomial.fit([4, 5, 6], n=10), Binomial(10, 0.5)),
        (lambda: Binomial.fit([0, 3, 9]), credo.Poisson(4)),
    ],
)
def test_a_limit_is_returned_with_a_note_that_is_kept(fit, limit, tmp_path):
    assert fit()._arguments() == pytest.approx(limit._arguments())
    fit().save(tmp_path / "limit.credo")
    loaded = credo.load(tmp_path / "limit.credo")
    assert "without limit" in repr(loaded)
    assert "without limit" in loaded.summary()


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda: Normal.fit([2, 2]), "constant: every value is 2"),
        (lambda: Gamma.fit([2, 2, 5], [1, 1, 0]), "constant"),
        (lambda: credo.Exponential.fit([0, 0]), "constant"),
        (lambda: StudentT.fit([0] * 20 + [1, -3, 9]), "scale shrinks"),
        (lambda: BetaBinomial.fit([0, 10], n=10), "all successes or all failures"),
        (lambda: credo.HalfCauchy.fit([0, 0, 1]), "half or more"),
        (lambda: Gamma.fit([2, -1]), "-1 at position 1"),
        (lambda: Gamma.fit({"cost": [2, None, 0]}), '"cost" is 0 in row 3'),
        (lambda: credo.Poisson.fit([1, 2.5]), "2.5 at position 1"),
        (lambda: Binomial.fit([3, 12], n=10), "at most n = 10.* 12"),
        (lambda: Binomial.fit([3, 12], n=[20, 10]), "12 successes in 10 trials"),
        (lambda: Normal.fit([1, 2], [1, -1]), "Weights must .* -1"),
        (lambda: Normal.fit([1, 2], [1]), "2 rows but 1 weights"),
        (lambda: Normal.fit(np.ma.array([1, 2, 9], mask=[0, 0, 1])), "nan at position 2"),
        (lambda: Normal.fit([[1, 2], [3, 4]]), "one column"),
        (lambda: Normal.fit({"a": [1], "b": [2]}), "which column"),
        (lambda: Normal(0, 1, precision=1), "not both"),
        (lambda: Gamma(2), "rate= or scale="),
    ],
)
def test_what_cannot_be_fitted_says_why(fit, message):
    with pytest.raises(credo.CredoError, match=message):
        fit()


def test_trials_may_be_estimated_or_differ_by_row():
    x = Binomial(12, 0.6).sample(60, rng=0)
    best = max(range(x.max(), 300), key=lambda n: stats.binom.logpmf(x, n, x.mean() / n).sum())
    assert Binomial.fit(x).n == best
    assert Binomial.fit(x, p=0.1).n == max(
        range(20, 300), key=lambda n: stats.binom.logpmf(x, n, 0.1).sum()
    )
    n = np.arange(5, 2005) % 50
    fit = BetaBinomial.fit(BetaBinomial(n, 2, 6).sample(rng=0), n=n)
    assert (fit.a, fit.b) == pytest.approx((2, 6), rel=0.2)


@pytest.mark.parametrize("family", [Normal, Gamma, credo.LogNormal, credo.InverseGamma])
def test_nearly_constant_data_keep_their_spread(family):
    assert family.fit(1e9 + np.array([1, 2, 4, 8, 10])).var == pytest.approx(12, rel=1e-7)


@pytest.mark.parametrize(("mean", "error"), [(1.2, 1e-15), (1000000.2, 4e-10), (10000000.2, 6e-9)])
def test_nist_numerical_accuracy_sets(mean, error):
    # The error allowed is what rounding the decimal data to doubles causes by itself.
    x = [mean, *[round(mean - 0.1, 1), round(mean + 0.1, 1)] * 500]
    fit = Normal.fit(x, unbiased=True)
    assert fit.mean == pytest.approx(mean, rel=1e-15)
    assert fit.sd == pytest.approx(0.1, rel=error, abs=0)


def test_moments_do_not_overflow():
    merged = reduce(Moments.merge, [Moments.of(np.array([1e308]))] * 3, Moments())
    assert (merged.mean, merged.var) == (1e308, 0)
    assert Normal.fit([1e308, -1e308]) == Normal(0, 1e308)


def test_moments_merge_in_any_order_and_by_group():
    rng = np.random.default_rng(0)
    small, weights, groups = (
        rng.integers(-99, 99, 300) / 8,
        rng.random(300),
        rng.integers(4, size=300),
    )
    x = 1e9 + small
    mean = np.average(small, weights=weights)
    var = np.average((small - mean) ** 2, weights=weights)
    by_group = Moments.of_groups(x, groups, 5, weights)
    singles = list(map(Moments.of, x[:, None], weights[:, None]))
    for parts in (
        singles,
        singles[::-1],
        [Moments(*fields) for fields in zip(*by_group, strict=True)],
    ):
        merged = reduce(Moments.merge, parts)
        assert (merged.distance(1e9), merged.var) == pytest.approx((mean, var), rel=1e-12)
        assert (merged.low, merged.high) == (x.min(), x.max())


@pytest.mark.parametrize("family", [Gamma, StudentT, NegativeBinomial])
def test_a_dask_frame_gives_the_fit_in_memory(family):
    dask, pandas = pytest.importorskip("dask.dataframe"), pytest.importorskip("pandas")
    x = NegativeBinomial(2, mean=30).sample(900, rng=0) + 1
    fit = family.fit(dask.from_pandas(pandas.DataFrame({"x": x}), npartitions=3), column="x")
    assert fit._arguments() == pytest.approx(family.fit(x)._arguments(), rel=1e-9)


def test_fits_to_a_column_of_several_blocks():
    x = np.random.default_rng(0).permutation(600_001) + 0.0
    assert credo.Uniform.fit(x).support == (0, 600_000)
    assert credo.Exponential.fit(x).mean == pytest.approx(300_000, rel=1e-15)
    assert credo.Normal.fit(x).var == pytest.approx((600_001**2 - 1) / 12, rel=1e-14)
