"""The reader of weighted rows, mergeable moments and the tests for the same rows."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import credo
from credo.data.table import as_table
from credo.statistics.moments import COMPILE_FROM, Moments, taken
from credo.statistics.same_rows import BASE, checksums, first_mismatch, row_hashes
from credo.statistics.vector_moments import VectorMoments


@pytest.mark.parametrize("rows", [1, 50, COMPILE_FROM // 2 + 3])
@pytest.mark.parametrize("weighted", [False, True])
def test_columns_agree_with_numpy_at_any_offset_and_scale(rows, weighted):
    rng = np.random.default_rng(rows)
    x, weights = rng.integers(0, 99, rows) / 8, 0.1 + rng.random(rows) if weighted else None
    mean, sd = np.average(x, 0, weights), np.sqrt(np.cov(x, aweights=weights, ddof=0))
    offsets, units = np.array([0, 1e12, 0, 0]), np.array([1, 1, 2.0**600, 2.0**-600])
    columns = list(offsets[:, None] + units[:, None] * x)
    each = Moments.side_by_side([np.c_[list(Moments.of(column, weights))] for column in columns])
    for moments in (Moments.of_columns(columns, weights), each):
        assert_allclose(moments.distance(offsets) / units, mean, 1e-12)
        assert_allclose(moments.sd / units, sd, 1e-12, atol=1e-14)
        assert_allclose((moments.high - moments.low) / units, np.ptp(x))
    for fault in (np.nan, np.inf):
        columns[0][rows // 2] = fault
        found = Moments.of_columns(columns, weights)
        assert np.isfinite(found.mean).tolist() == [False, True, True, True]


def test_vectors_merge_and_group_at_a_large_offset():
    rng = np.random.default_rng(5)
    x, weights, groups = rng.integers(0, 99, (60, 2)) / 8, rng.random(60), np.arange(60) % 3
    grouped = VectorMoments.of_groups(x + 1e12, groups, 3, weights)
    parts = (taken(grouped, group) for group in range(3))
    merged = reduce(VectorMoments.merge, parts, VectorMoments.empty(2))
    for moments in (merged, VectorMoments.of(x + 1e12, weights)):
        assert_allclose(moments.distance(1e12), np.average(x, 0, weights), 1e-13)
        expected = np.cov(x.T, aweights=weights, ddof=0)
        assert_allclose(moments.scatter / moments.weight, expected, 1e-12)


READERS = {
    "number": lambda t: credo.Normal.fit(t, "w", column="x"),
    "vector": lambda t: credo.MultivariateNormal.fit(t, "w", columns=["x", "y"]),
    "labels": lambda t: credo.Categorical.fit(t, "w", column="x"),
    "belief": lambda t: credo.Belief(credo.Normal).update(t, "w", column="x").summary(),
}


@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_every_reader_treats_weights_alike(read):
    table = {"x": [1, 2, 4, 7, 9], "y": [3, 1, 4, 1, 5]}
    assert "1 row with a missing value" in str(read(table | {"w": [1, 2, None, 1, 3]}))
    assert "left out" not in str(read(table | {"w": [1, 2, 0, 1, 3]}))
    with pytest.raises(credo.DataError, match=r'Weights must .* "w" is -2 in row 2'):
        read(table | {"w": [1, -2, 1, 1, 3]})


def test_checksums_ignore_order_and_see_a_shuffle():
    rng = np.random.default_rng(0)
    y, x = rng.normal(size=(2, 200))
    known, order = checksums([y, x]), rng.permutation(200)
    assert first_mismatch(known, checksums([y[order], x[order]]), 200) is None
    assert first_mismatch(known, checksums([y, x[order]]), 200) == 0
    assert first_mismatch(known, checksums([y, x + 0.01]), 200) == 1


def test_hashes_are_those_that_saved_files_hold():
    table = as_table({"arm": ["a", "B", None], "y": [1.5, None, -0.0]})
    hashes = enumerate(row_hashes(table).tolist(), 1)
    assert sum(own * BASE**power for power, own in hashes) % 2**64 == 1602978419761366221


@pytest.mark.parametrize(
    "read",
    [
        credo.Normal.fit,
        credo.Categorical.fit,
        credo.Belief(credo.Normal).update,
        lambda x, other: credo.Binomial.fit(x, n=other),
    ],
)
def test_series_in_different_orders_are_refused(read):
    x = pd.Series([1, 2, 3])
    with pytest.raises(credo.DataError, match="index"):
        read(x, (x + 5)[::-1])
