"""Every kind of frame gives the same columns, and gets its own kind back."""

import pickle
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from credo import DataError, regress
from credo.data.columns import Labels, Numbers, label_of, labels_of, match_levels
from credo.data.table import as_table
from credo.statistics.reading import read_weights

DATA = {
    "x": [1.5, None, 3.0],
    "n": [10, 2, None],
    "g": ["b", " a", None],
    "flag": [True, False, None],
    "day": [date(1970, 1, 2), None, date(1970, 1, 4)],
    "when": [datetime(1970, 1, 1, 12, tzinfo=UTC), None, None],
    "price": [Decimal("1.50"), Decimal("2.25"), None],
}
KINDS = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas on Arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.DataFrame,
    "Arrow": pa.table,
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@every_kind
def test_columns(make, contents):
    table = as_table(make(DATA))
    expected = {
        "x": [1.5, None, 3],
        "n": [10, 2, None],
        "g": ["b", "a", None],
        "flag": ["true", "false", None],
        "day": [1, None, 3],
        "when": [0.5, None, None],
        "price": [1.5, 2.25, None],
    }
    assert contents(table) == contents(pickle.loads(pickle.dumps(table))) == expected
    assert contents(as_table(table.to_polars())) == expected
    assert table.column("day").dated
    assert table.labels("n").levels == ("2", "10")
    assert table.labels("day").levels == ("1970-01-02", "1970-01-04")
    assert table.texts("g").to_list() == DATA["g"]


@every_kind
def test_answers(make, contents):
    data = make({"x": [1.5, 2.5, 3.5], "g": ["a", "b", "c"]})
    table = as_table(data).take([2, 0])
    answer = table.answer({"x": np.array([7.0, 8.0]), "new": ["p", "q"]}, keep=True)
    assert isinstance(answer, pl.DataFrame if make is dict else type(data))
    assert list(contents(as_table(answer)).items()) == [
        ("x", [7, 8]),
        ("g", ["c", "a"]),
        ("new", ["p", "q"]),
    ]
    assert contents(as_table(data))["x"] == [1.5, 2.5, 3.5]


def test_pandas_keeps_its_index():
    table = as_table(pd.DataFrame({"x": [1, 2, 3]}, index=["a", "a", "b"]))
    assert table.answer({"p": [4, 5, 6]}, keep=True).index.tolist() == ["a", "a", "b"]
    assert table.answer({"p": [4]}).index.tolist() == [0]


def test_a_wide_pandas_frame_keeps_each_column_as_it_is():
    frame = pd.DataFrame(np.arange(600.0).reshape(3, 200))
    frame["gaps"], frame["id"] = pd.array([1.5, None, 2], "Float64"), 2**60 + np.arange(3)
    table = as_table(frame.assign(text=["a", "b", "a"]))
    assert table.column("7").values.tolist() == [7, 207, 407]
    assert table.column("gaps").missing.tolist() == [False, True, False]
    assert (len(table.labels("id").levels), table.column("text").levels) == (3, ("a", "b"))


@pytest.mark.parametrize("make", [dict, lambda data: pd.DataFrame(data, copy=False), pl.DataFrame])
def test_floats_are_not_copied(make):
    values = np.arange(5.0)
    assert np.shares_memory(as_table(make({"x": values})).column("x").values, values)


def test_declared_levels_keep_their_order():
    levels, values = ["low", "mid", "High", "high"], ["high", "low"]
    frame = pd.DataFrame({"g": pd.Categorical(values, levels, ordered=True)})
    enum = pl.DataFrame({"g": pl.Series(values, dtype=pl.Enum(levels))})
    for data in (frame, pa.table(frame), enum):
        column = as_table(data).take([0]).column("g")
        assert (column.levels, column.codes.tolist()) == (tuple(levels), [3])
        assert column.declared
        assert column.ordered


def test_text_in_frames(cells):
    def column(*values):
        return as_table({"x": list(values)}).column("x")

    assert cells(column("1", "2", "3")) == ["1", "2", "3"]
    assert cells(column("1.5", "NA")) == [1.5, None]
    assert cells(column("EU", "NA")) == ["EU", "NA"]
    with pytest.raises(DataError, match='"12 351x" in row 3'):
        column(1, 2.5, "12 351x")
    with pytest.raises(DataError, match="letter case"):
        column("Male", "male")


def test_taken_rows_keep_their_places_and_replacements(cells):
    table = as_table({"x": np.arange(10), "g": list("aaaaaaaabc")})
    table = table.replace("x", Numbers(np.arange(10.0) * 2)).take(slice(4, None)).take([5, 0])
    assert [table.place(0), table.place(1)] == ["row 10", "row 5"]
    assert cells(table.column("x")) == [18, 8]
    assert table.column("g").levels == ("a", "c")
    with pytest.raises(DataError, match='"c" in row 10'):
        table.numbers("g")


def test_long_ids_stay_distinct():
    ids = [2**60, 2**60 + 1]
    decimals = {"id": list(map(Decimal, ids))}
    wide = pl.DataFrame({"id": ids}, schema={"id": pl.Int128})
    for make in (dict, pl.DataFrame, pd.DataFrame):
        for data in (make({"id": ids}), make(decimals), wide):
            assert as_table(data).labels("id").levels == tuple(map(str, ids))


@pytest.mark.parametrize("last", [0, 3, 2.5, 10**6, None])
def test_numbers_as_levels(last, cells):
    values = [-2, 1, 1, -2, -1] * 2 + [last]
    labels = as_table({"n": values}).labels("n")
    assert cells(labels) == [value if value is None else str(value) for value in values]
    assert list(map(float, labels.levels)) == sorted(set(values) - {None})


def test_less_usual_types(cells):
    numbered = pa.table(pd.DataFrame({"x": pd.Categorical([10, 2, None, 10])}))
    column = as_table(numbered).column("x")
    assert (column.levels, cells(column)) == (("2", "10"), ["10", "2", None, "10"])
    runs = pa.table({"x": pa.RunEndEncodedArray.from_arrays([2, 3], [1.5, 4])})
    assert cells(as_table(runs).column("x")) == [1.5, 1.5, 4]
    assert cells(as_table({"x": np.array([b"a", b"b"])}).column("x")) == ["a", "b"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1], "y": [1, 2]}, "equally long"),
        ({"x": 1}, "list or an array"),
        ({"x": np.ones((2, 2))}, "flat"),
        ({"x": [[1], [2]]}, "one number"),
        ({"x": [1, -2]}, "is -2 in row 2"),
        ({"xs": [1]}, 'Did you mean "xs"'),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "More than one"),
        (np.ones(3), "must be a pandas"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises(DataError, match=message):
        read_weights(as_table(data), "x")


@pytest.mark.parametrize(
    ("level", "known", "position"),
    [
        ("2", ["1.0", "2.0"], 1),
        ("7", ["007", "008"], 0),
        ("TRUE", ["no", "yes"], 1),
        ("0", ["false", "true"], 0),
        ("1.0", ["01", "1"], -1),
        ("aa", ["AA", "Aa"], -1),
        ("T", ["N", "Y", "U"], -1),
        ("q", ["a", "b"], -1),
    ],
)
def test_levels_match_after_a_trip_through_csv(level, known, position):
    codes, unseen = match_levels(Labels(np.int32([0, -1]), (level,)), known)
    assert codes.tolist() == [position, -1]
    assert unseen == ((level,) if position < 0 else ())


TEXT_KINDS = KINDS | {
    "NaN for gaps": lambda data: {"g": [np.nan if cell is None else cell for cell in data["g"]]},
    "pandas strings": lambda data: pd.DataFrame(data, dtype="string[python]"),
    "Arrow in pieces": lambda data: pa.Table.from_batches(pa.table(data).to_batches(500)),
}


@pytest.mark.parametrize("make", TEXT_KINDS.values(), ids=TEXT_KINDS)
@pytest.mark.parametrize("start", [["b", None, "a\0b"], [f"id{k}" for k in range(200)]])
@pytest.mark.parametrize("late", [[], ["a\0c", None, "two\nlines", "b "]])
def test_long_text_columns(make, start, late, cells):
    given = (start * 400)[:1200] + late
    table = as_table(make({"g": given}))
    assert cells(table.column("g")) == [cell and " ".join(cell.split()) for cell in given]
    assert table.texts("g").to_list() == given


def test_no_rows_of_text():
    for pieces in ([], [[]]):
        table = as_table(pa.table({"g": pa.chunked_array(pieces, pa.string())}))
        assert len(table.labels("g")) == len(table.texts("g")) == 0


@pytest.mark.parametrize("make", [dict, pl.DataFrame, pl.LazyFrame, pa.table])
@pytest.mark.parametrize("keep", [False, True])
def test_a_row_without_a_prediction_is_null(make, keep):
    fit = regress("y ~ x", {"y": [1.0, 3.5, 5, 6.5], "x": [0, 1, 2, 3]}, method="mle")
    found = fit.predict(make({"x": [1.5, None, np.nan]}), keep=keep)
    frame = found.collect() if make is pl.LazyFrame else pl.DataFrame(found)
    assert frame["mean"].to_list() == [pytest.approx(4), None, None]
    assert frame.null_count().row(0)[keep:] == (2, 2, 2, 2)[: frame.width - keep]
    if keep and make is not dict:
        assert frame["x"].is_nan().to_list() == [False, None, True]


def test_many_levels_are_spelled_as_each_is_alone():
    rng, letters = np.random.default_rng(0), [*"ab1,,  \t\0\x1a\x1c", "e\u0301", "\ufeff"]
    texts = [
        ["".join(rng.choice(letters, n)) for n in rng.integers(4, size=3)] for _ in range(3000)
    ]
    for values in [*texts, [1, -2, 10**30], [1, True], [1.0, 2], ["a\0", "b"], ["a", "\x1ab"]]:
        assert labels_of(values) == [label_of(value) for value in values]
