"""Rows and groups in numbers that are worked on in blocks, against each group alone."""

import numpy as np
import pytest

import credo
from credo.numerics.linalg.rotations import triangles
from tests.beliefs.cases import assert_same


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_rotations_agree_with_lapack(unit):
    matrices = np.random.default_rng(0).normal(size=(2, 3000, 5, 4))
    matrices[0, 0, :, 1:3] = 0
    found = triangles(matrices * unit) / unit
    assert (np.triu(found) == found).all()
    np.testing.assert_allclose(found.mT @ found, matrices.mT @ matrices, atol=1e-13)
    np.testing.assert_allclose(abs(found[1]), abs(np.linalg.qr(matrices[1]).R), atol=1e-11)


def test_many_regressions_at_an_offset():
    rng = np.random.default_rng(1)
    by = rng.permutation(np.append(np.arange(20_000).repeat(2), np.full(40_000, 77)))
    x, weights = 1e6 + rng.normal(size=(len(by), 2)), rng.uniform(0.1, 2, len(by))
    y = 1e9 + x[:, 0] + rng.normal(size=len(by))
    start = credo.Belief("linear", prior=credo.NormalInverseGamma([1e9, 0, 0], 0.5, 3, 2))
    grouped = start.update(y, weights, x=x, by=by)
    posterior, evidence = grouped.posterior, grouped.log_evidence
    for group in (0, 77, 9000, 19_999):
        own = by == group
        alone = start.update(y[own], weights[own], x=x[own])
        assert posterior.loc[group] == pytest.approx(alone.posterior.loc, rel=1e-9)
        assert posterior.kappa[group] == pytest.approx(alone.posterior.kappa, rel=1e-8)
        assert evidence[group] == pytest.approx(alone.log_evidence, rel=1e-10)


@pytest.mark.parametrize("count", [3, 40])
def test_groups_of_vectors_whose_early_rows_have_faded_to_nothing(count):
    rng = np.random.default_rng(3)
    by, x = np.tile(np.arange(count), 300), rng.normal(size=(300 * count, 2))
    x[:count] = 1e12
    start = credo.Belief(credo.MultivariateNormal, half_life=1.5)
    grouped = start.update(x, by=by)
    assert_same(grouped[2], start.update(x[by == 2]))


@pytest.mark.parametrize("family", [credo.Normal, credo.Poisson])
def test_many_rows_of_a_few_groups_in_order(family):
    by = np.arange(3).repeat([200_000, 5, 100_000])
    x = np.random.default_rng(2).poisson(4, len(by))
    grouped = credo.Belief(family).update(x, by=by)
    test = credo.ab({"x": x, "arm": by}, "x", "arm", kind="mean")
    for group in range(3):
        assert_same(grouped[group], credo.Belief(family).update(x[by == group]))
        assert test.posterior[str(group)].loc == pytest.approx(x[by == group].mean(), rel=1e-12)
    with pytest.raises(credo.CredoError, match="position 300004"):
        credo.Belief(family).update(np.append(x[1:], np.nan), by=by)
