import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import credo
from credo import MultivariateNormal, MultivariateStudentT

COV = np.array([[1, 0.8, 0.3], [0.8, 1, 0.5], [0.3, 0.5, 1]])


def with_gaps(df, rows, seed, share=0.25):
    rng = np.random.default_rng(seed)
    x = MultivariateStudentT(df, [1, 2, 3], COV).sample(rows, rng)
    return x, np.where(rng.random(x.shape) < share, np.nan, x)


def table(x):
    return dict(zip("abcdefgh", x.T, strict=False))


def observed_loglik(x, df, loc, scale):
    total = 0.0
    for seen in np.unique(x == x, axis=0):
        if seen.any():
            rows = x[((x == x) == seen).all(axis=1)][:, seen]
            total += np.sum(stats.multivariate_t(loc[seen], scale[seen][:, seen], df).logpdf(rows))
    return total


@pytest.mark.parametrize("df", [0.5, 4, np.inf])
def test_em_reaches_the_maximum_of_the_observed_likelihood(df):
    x = with_gaps(df, 300, 0, 0.4)[1]
    fit = MultivariateStudentT.fit(x, df=None if df < np.inf else df)
    best, rng = observed_loglik(x, fit.df, fit.loc, fit.scale), np.random.default_rng(0)
    for _ in range(4):
        a, b, c = (1e-4 * rng.normal(size=shape) for shape in ((), 3, (3, 3)))
        ends = [
            observed_loglik(x, fit.df * (1 + s * a), fit.loc + s * b, fit.scale + s * (c + c.T))
            for s in (1, -1)
        ]
        assert abs(ends[0] - ends[1]) < 5e-3 * (2 * best - sum(ends))


def test_em_matches_the_closed_form_when_one_column_is_nearly_all_missing():
    x = with_gaps(np.inf, 2000, 1)[0][:, :2]
    x[12:, 1] = np.nan
    slope, intercept = np.polyfit(*x[:12].T, 1)
    residual = np.var(x[:12, 1] - slope * x[:12, 0])
    mean, var = x[:, 0].mean(), x[:, 0].var()
    fit = MultivariateNormal.fit(x)
    assert_allclose(fit.mean, [mean, intercept + slope * mean], 1e-6)
    assert_allclose(fit.cov[1], [slope * var, residual + slope**2 * var], 1e-6)


@pytest.mark.parametrize("share", [0, 0.25])
@pytest.mark.parametrize("family", [MultivariateNormal, MultivariateStudentT])
def test_fits_ignore_units_offsets_order_and_repeats(family, share):
    x = (with_gaps(3, 120, 2, share)[1] * 64).round() / 64
    units, offset, weights = np.array([2.0**-90, 1, 2.0**70]), [0, 2.0**40, 0], np.arange(120) % 3
    fit, moved = (
        family.fit(table(x), weights),
        family.fit(x.repeat(weights, 0)[::-1] * units + offset),
    )
    assert_allclose(moved.precision * np.outer(units, units), fit.precision, 1e-7)
    assert_allclose((moved.mode - offset) / units, fit.mode, atol=2e-4)


def test_structures_and_unbiased_variances():
    whole, x = with_gaps(np.inf, 30, 3)
    assert_allclose(MultivariateNormal.fit(whole, unbiased=True).cov, np.cov(whole.T))
    assert_allclose(MultivariateNormal.fit(whole, mean=0, unbiased=True).cov, whole.T @ whole / 30)
    diagonal = MultivariateNormal.fit(x, structure="diagonal", unbiased=True)
    assert_allclose(diagonal.cov, np.diag(np.nanvar(x, axis=0, ddof=1)))
    pooled = MultivariateNormal.fit(x, structure="isotropic")
    assert_allclose(pooled.var, np.nanmean((x - np.nanmean(x, axis=0)) ** 2))


def test_the_t_fit_has_a_normal_limit_and_agrees_with_the_scalar_fit():
    x = np.random.default_rng(0).random((200, 2))
    fit = MultivariateStudentT.fit(x)
    assert fit.df == np.inf
    assert "normal" in fit.note
    assert_allclose(fit.scale, np.cov(x.T, ddof=0))
    heavy = MultivariateStudentT.fit([-9, -1.5, -0.75, -0.25, 0, 0.25, 0.5, 1, 1.75, 14]).marginal(
        0
    )
    want = (0.8066135477443036, 0.11749948686593432, 0.7369024086219474)
    assert (heavy.df, heavy.loc, heavy.scale) == pytest.approx(want, 1e-7)


@pytest.mark.parametrize("family", [MultivariateNormal, MultivariateStudentT])
def test_a_fit_with_no_maximum_names_the_column(family):
    a, b, _ = with_gaps(5, 40, 4)[0].T
    half = np.arange(40) < 20
    for columns, message in [
        ({"a": a, "b": np.full(40, 0.1)}, '"b" is constant'),
        ({"a": a, "b": b, "c": a + b}, 'no maximum.*"c"'),
        ({"a": a[:2], "b": b[:2]}, "no maximum"),
        ({"a": np.where(half, a, np.nan), "b": np.where(half, np.nan, b)}, "No row holds both"),
        ({"a": a, "b": b * np.nan}, '"b" is empty'),
        ({"a": a, "b": b * 1e200}, "Change its units"),
    ]:
        with pytest.raises(credo.CredoError, match=message):
            family.fit(columns)
