import pickle

import numpy as np
import pandas as pd
import pytest

from credo.archive.format import read
from credo.data.chunks.base import Chunks
from credo.data.table import as_table
from credo.errors import ArchiveError, DataError
from credo.formula.design import Design
from tests.formula.matrices import Holder, centred, example, in_pieces, learn, transform

DATA = example()
RICH = "y ~ scale(z) * c + spline(x, 4) * a + poly(z, 2):u + C(k) + (1 + x | b/a)"


def assert_same(first, second):
    assert first.names == second.names
    assert first.total_weight == pytest.approx(second.total_weight)
    for describe in (transform, lambda d: centred(d, DATA), lambda d: [d.mean, d.sd, d.gap]):
        np.testing.assert_allclose(describe(first), describe(second), atol=1e-11)
    for one, other in zip(first.groups, second.groups, strict=True):
        assert one.levels == other.levels
        for name in ("to_printed", "sd", "gap", "counts"):
            np.testing.assert_allclose(getattr(one, name), getattr(other, name))


def test_weights_are_repeated_rows():
    rng = np.random.default_rng(2)
    data = DATA.assign(f=rng.integers(0, 4, len(DATA)), n=rng.integers(1, 3, len(DATA)))
    data.loc[data.f == 0, ["c", "z"]] = "only here", np.inf
    weighted = learn(RICH, data, weights=["f", "n"])
    assert_same(weighted, learn(RICH, data.loc[data.index.repeat(data.f * data.n)]))
    assert weighted.rows_weightless == (data.f == 0).sum()


@pytest.mark.parametrize("by", ["y", "c", "k"])
def test_order_and_chunks_change_nothing(by):
    chunks = in_pieces(DATA.sort_values(by, ascending=False), [0, 1, 2, 30, 30, 200, 239])
    assert_same(learn(RICH, chunks), learn(RICH, DATA))


def test_rows_with_gaps_take_no_part():
    data = DATA.assign(unused=np.nan)
    data.loc[[3, 4], "x"], data.loc[[4, 9], "a"], data.loc[11, "y"] = np.nan, None, np.nan
    data.loc[3, "c"] = "only here"
    design = learn(RICH, data)
    assert_same(design, learn(RICH, DATA.drop([3, 4, 9, 11])))
    assert (design.rows_used, design.rows_missing) == (236, 4)
    assert design.missing_by_column == {"x": 2, "a": 2, "y": 1}
    table = as_table(data)
    assert np.flatnonzero(~design.encode(table, fitting=True).kept).tolist() == [3, 4, 9, 11]
    assert np.flatnonzero(~design.encode(table, fitting=False).kept).tolist() == [3, 4, 9]


def test_no_usable_row_encodes_to_nothing():
    design = learn(RICH, DATA)
    for data in (DATA.iloc[:0], DATA.assign(x=np.nan)):
        assert design.encode(as_table(data), fitting=True).rows == 0


@pytest.mark.parametrize(
    ("right", "passes"),
    [
        ("x + log(z) + scale(u) + c + (1 + x | b)", 1),
        ("x * c + z^2 + (1 | a:b)", 2),
        ("spline(x, 3) + spline(y^2, 3) + poly(z, 2)", 3),
    ],
)
def test_passes_are_shared(monkeypatch, right, passes):
    chunks, made, original = in_pieces(DATA, [100]), [], Chunks.reduce
    monkeypatch.setattr(type(chunks), "reduce", lambda *given: made.append(1) or original(*given))
    learn(f"k ~ {right}", chunks)
    assert len(made) == passes


def test_parts_of_different_types_are_refused():
    tables = [as_table(DATA), as_table(DATA.assign(x=DATA.a))]
    with pytest.raises(DataError, match='"x" holds numbers in one part'):
        learn("y ~ x", Chunks(tables, tuple(DATA.columns)))


def test_wide_tables_and_large_factors_work():
    rng = np.random.default_rng(3)
    wide = pd.DataFrame(rng.normal(size=(20, 2001))).add_prefix("x")
    assert len(learn("x0 ~ .", wide).names) == 2001
    assert len(learn("x0 ~ " + " + ".join(wide.columns[1:]), wide).names) == 2001
    tall = {"y": rng.normal(size=40_000), "g": np.arange(40_000) // 2}
    assert learn("y ~ C(g)", tall).slot_ranges == ((1, 19_999),)


@pytest.mark.parametrize("text", [RICH, "y ~ 0 + . - k"])
def test_a_design_survives_the_archive_and_pickling(tmp_path, text):
    design = learn(text, DATA, weights=["k"])
    Holder(design.to_fields()).save(tmp_path / "design.credo")
    loaded = Design.from_fields(read(tmp_path / "design.credo", lambda tag: Holder).design)
    assert_same(loaded, design)
    assert (loaded.variables, loaded.columns) == (design.variables, design.columns)
    assert loaded.to_fields()["weights"] == ("k",)
    assert_same(pickle.loads(pickle.dumps(design)), design)


@pytest.mark.parametrize("damage", [None, "y ~ x", [], {}, [{}], {"x": np.nan}])
def test_damaged_fields_are_refused(damage):
    fields = learn(RICH, DATA).to_fields()
    optional = {"dotted", "intercept", "weights", "others", "labels", "parameters", "one_sided"}
    optional |= {"constants", *["bases"] * (damage in ([], {}))}
    optional |= {"conventions", "level_weights"} if damage == {} else set()
    for name in fields.keys() - optional:
        with pytest.raises(ArchiveError, match="damaged"):
            Design.from_fields(fields | {name: damage})


def test_scaled_weights_are_those_of_a_scaled_column_but_not_as_a_predictor():
    design = learn("y ~ scale(x) + k + (1 | c)", DATA, weights=["k", "u"], weight_scale=0.25)
    design, data = Design.from_fields(design.to_fields()), DATA.assign(w=DATA.k / 4)
    assert_same(design, learn("y ~ scale(x) + k + (1 | c)", data, weights=["w", "u"]))
    assert design.count(as_table(DATA)).weight == pytest.approx(data.w @ data.u)
    weights = design.encode(as_table(DATA), fitting=True).weights
    np.testing.assert_array_equal([weights["k"], weights["u"]], [data.w, data.u])


def test_a_dot_leaves_out_a_saved_index_which_can_still_be_named():
    assert learn("y ~ .", DATA[[*"yxz"]], index=["z"]).names == ("Intercept", "x")
    assert learn("y ~ . + z", DATA[[*"yxz"]], index=["z"]).names == ("Intercept", "x", "z")
