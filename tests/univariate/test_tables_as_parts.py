"""Tables of masses within other distributions, against direct sums over their values."""

import numpy as np
import pytest
from scipy import stats

import credo

FAR_APART = np.array([0, 5000, 12_345, 54_321, 10**9])


def test_a_truncated_table_keeps_every_value():
    kept, whole = FAR_APART[1:], credo.Truncated(credo.Tabulated(FAR_APART), low=1)
    assert [whole.mean, whole.sd] == pytest.approx([kept.mean(), kept.std()], rel=1e-12)
    assert whole.entropy() == pytest.approx(np.log(4), rel=1e-12)


def test_the_entropy_of_a_mixture_counts_each_value_of_a_table():
    both = credo.Mixture([credo.Tabulated(FAR_APART[1:]), credo.Poisson(3)])
    parts = (np.log(4) + stats.poisson(3).entropy()) / 2
    assert both.entropy() == pytest.approx(parts + np.log(2), rel=1e-10)


def test_many_uneven_categories_are_summed_whole():
    p, k = np.random.default_rng(0).dirichlet(np.full(9000, 0.5)), np.arange(9000)
    uneven, top = credo.Categorical(p), p.argmax()
    beyond = credo.Truncated(uneven, low=top + 1)
    assert beyond.mean == pytest.approx(np.average(k[top + 1 :], weights=p[top + 1 :]), rel=1e-10)
    assert beyond.mode == top + 1 + p[top + 1 :].argmax()
    gaps = np.log(p) - stats.geom(0.001).logpmf(k + 1)
    assert uneven.kl(credo.Geometric(0.001)) == pytest.approx(p @ gaps, rel=1e-10)
    masses = stats.binom(8999, 0.5).pmf(k[3000:6000])
    divergence = masses @ (np.log(masses) - np.log(p[3000:6000]))
    assert credo.Binomial(8999, 0.5).kl(uneven) == pytest.approx(divergence, rel=1e-9)


def test_numeric_labels_are_values_and_not_indices():
    values, p = np.array([10, 20, 5]), np.array([0.2, 0.3, 0.5])
    sizes = credo.Categorical(p, labels=values)
    both = credo.Mixture([sizes, credo.Poisson(0)])
    assert (both.cdf(7), both.expect(lambda x: x)) == pytest.approx((0.75, p @ values / 2))
    assert set(both.sample(200, rng=0)) == {0, *values}
    assert credo.Truncated(sizes, low=6).pmf(20) == pytest.approx(0.6)
    gaps = np.log(p) - stats.poisson(10).logpmf(values)
    assert sizes.kl(credo.Poisson(10)) == pytest.approx(p @ gaps)
