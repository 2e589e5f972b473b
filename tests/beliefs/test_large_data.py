"""In memory, streamed and on a cluster, the same rows give the same answers."""

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client

import credo
from credo.data.chunks import streaming
from credo.data.read import as_chunks
from tests.beliefs.cases import assert_same

ROWS = 240


def make_frame():
    rng = np.random.default_rng(0)
    n, x = rng.integers(1, 50, ROWS), rng.normal(size=ROWS)
    y = 1e6 + 2 * x + rng.normal(size=ROWS)
    y[7] = np.nan
    groups = [*rng.choice(["b", "c"], ROWS - 3), *["a last one"] * 3]
    wins = rng.binomial(n, rng.beta(3, 5, ROWS))
    return pl.DataFrame({"g": groups, "x": x, "y": y, "n": n, "wins": wins})


FRAME = make_frame()


@pytest.fixture(params=["files", "cluster"])
def data(request, tmp_path, monkeypatch):
    """The frame as an empty part, a part of one row, and two more."""
    for number, part in enumerate([FRAME[:0], FRAME[:1], FRAME[1:200], FRAME[200:]]):
        part.write_parquet(tmp_path / f"part-{number}.parquet")
    if request.param == "files":
        monkeypatch.setattr(streaming, "MEMORY_BYTES", 500)
        assert not as_chunks(tmp_path).in_memory
        yield tmp_path
    else:
        with Client(request.getfixturevalue("cluster")):
            yield dd.read_parquet(tmp_path)


def test_beliefs(data):
    for belief, roles in [
        (credo.Belief(credo.Binomial), {"column": "wins", "n": "n", "by": "g"}),
        (credo.Belief(credo.Normal, half_life=30), {"column": "y", "weights": "n", "by": "g"}),
        (credo.Belief(credo.Categorical, labels=["a last one", "b", "c"]), {"column": "g"}),
        (credo.Belief(credo.MultivariateNormal), {"column": ["x", "y"]}),
        (credo.Belief("linear"), {"column": "y", "x": ["x", "n"]}),
    ]:
        assert_same(belief.update(data, **roles), belief.update(FRAME, **roles), 1e6, 1e-9)


def test_the_exact_regression(data):
    prior = credo.NormalInverseGamma(0, 1e-12, 2, 1)
    found, wanted = (credo.regress("y ~ x + g", each, priors=prior) for each in (data, FRAME))
    assert found.coef == pytest.approx(wanted.coef, rel=1e-8)
    assert found.sd == pytest.approx(wanted.sd, rel=1e-8)


def test_ab(data, tmp_path_factory):
    state = tmp_path_factory.mktemp("state") / "test.credo"
    found, wanted = credo.ab(data, "y", "g", state=state), credo.ab(FRAME, "y", "g")
    assert found.p_best == pytest.approx(wanted.p_best, abs=1e-8)
    assert found.record()["rows_missing"] == 1
    with pytest.raises(credo.DataError, match="already counted"):
        credo.ab(FRAME, state=state)


@pytest.mark.parametrize("by", [None, "g"])
def test_shrink(data, by):
    found, wanted = (credo.shrink(each, "wins", trials="n", by=by) for each in (data, FRAME))
    table = found.table()
    table = table.compute() if hasattr(table, "compute") else table
    np.testing.assert_allclose(table["upper"], wanted.table()["upper"], rtol=1e-8)
    assert repr(found) == repr(wanted)
