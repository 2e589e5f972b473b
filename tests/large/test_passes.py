"""The passes that docs/large-data.md counts. The table's text column is unused unless named."""

import numpy as np
import polars as pl
import pytest

import credo
from credo.data.chunks import streaming

CALLS = {
    "normal": (3, lambda rows: credo.regress("v ~ x", rows, rng=0)),
    "text": (4, lambda rows: credo.regress("v ~ x + g", rows, rng=0)),
    "product": (4, lambda rows: credo.regress("v ~ x * k", rows, rng=0)),
    "logistic": (4, lambda rows: credo.regress("y ~ x + v", rows, rng=0)),
    "conjugate": (
        2,
        lambda rows: credo.regress("v ~ x", rows, priors=credo.NormalInverseGamma(0, 1, 2, 1)),
    ),
    "predict": (1, lambda rows: credo.regress("y ~ x", FRAME[:99], method="mle").predict(rows)),
    "Belief": (1, lambda rows: credo.Belief(credo.Normal).update(rows, column="v", by="k")),
    "ab": (1, lambda rows: credo.ab(rows, "y", "k")),
    "shrink": (1, lambda rows: credo.shrink(rows, "y", trials="n", by="k")),
    "fit": (1, lambda rows: credo.Normal.fit(rows, column="v")),
}


def make_frame(rows=100_000):
    rng = np.random.default_rng(0)
    (x, v), k = rng.normal(size=(2, rows)), rng.integers(4, size=rows)
    y, g = 1.0 * (x + rng.logistic(size=rows) > 0), pl.Series(["a", "b"]).gather(k % 2)
    return pl.DataFrame({"x": x, "v": v, "y": y, "k": k, "g": g, "n": 1})


FRAME = make_frame()


@pytest.mark.parametrize("name", CALLS)
def test_passes_are_as_the_guide_says(name, parts, passes, monkeypatch):
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 1 << 20)
    count, call = CALLS[name]
    call(parts(FRAME))
    assert len(passes) == count


def test_columns_that_fit_in_memory_are_read_once(tmp_path, passes, monkeypatch):
    monkeypatch.setattr(streaming, "MEMORY_BYTES", 1 << 22)
    FRAME.write_parquet(path := tmp_path / "wide.parquet")
    credo.regress("y ~ x", path, rng=0)
    assert len(passes) == 1
