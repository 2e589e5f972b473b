import numpy as np
import polars as pl
import pytest

from credo.data.columns import label_of
from credo.data.frames import Frame, Origin
from credo.data.options import Options
from credo.data.table import Table
from credo.errors import DataError

IDS = [f"user{k}" for k in np.random.default_rng(0).integers(0, 3000, 6000)]


def labels(cells, **options):
    frame = Frame({"id": pl.Series(cells)}, ["id"], len(cells), Origin(","))
    return Table(frame, Options(**options)).labels("id")


def decoded(column):
    return [column.levels[code] if code >= 0 else None for code in column.codes]


def test_many_levels_are_tidied_and_sorted_like_few():
    late = [
        " user7 ",
        "Zo\u00eb",
        "Zoe\u0308",
        "a  b",
        "a b",
        "\u00a0",
        "",
        None,
        "N/A",
        "\U0001f600",
    ]
    found = labels(IDS + late)
    expected = [None if cell in {None, "N/A"} else label_of(cell) or None for cell in IDS + late]
    assert decoded(found) == expected
    assert found.levels == tuple(sorted(set(expected) - {None}))


@pytest.mark.parametrize("pair", [("Late", "late"), ("Straße", "STRASSE"), ("Inc.", "Inc")])
def test_twins_are_found_among_many_levels(pair):
    cells = [*IDS, *pair, pair[0]]
    with pytest.raises(DataError, match="differ only in"):
        labels(cells)
    assert decoded(labels(cells, case="merge"))[-3:] == [pair[0]] * 3
    assert decoded(labels(cells, case="keep")) == cells


def test_a_named_marker_is_found_among_many_levels():
    assert decoded(labels([*IDS, "gone"], missing=frozenset(["gone"]))) == [*IDS, None]


def test_texts_with_one_hash_stay_apart(monkeypatch):
    true_hash, cells = pl.Series.hash, [f"user{k % 5000}" for k in range(7000)]
    monkeypatch.setattr(pl.Series, "hash", lambda cells: true_hash(cells) // 2**55 * 2**55)
    assert decoded(labels([*cells, None])) == [*cells, None]


@pytest.mark.parametrize("late", [[], ["late"]])
def test_a_long_column_keeps_apart_levels_that_share_a_short_hash(late):
    rng = np.random.default_rng(0)
    levels = np.array([None, *(f"plot {k}" for k in range(3000))], dtype=object)
    cells = [*levels, *levels[rng.integers(len(levels), size=150_000)], *late]
    assert decoded(labels(cells)) == cells
