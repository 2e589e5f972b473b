import numpy as np
import pytest

from credo.data.table import as_table
from credo.errors import DataError
from tests.formula.matrices import example, learn

DATA = example()


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("(1 | c)", [("c", ("Intercept",))]),
        ("(x + a | k)", [("k", ("Intercept", "x", "a[q]"))]),
        ("(1 | c) + (0 + x | c)", [("c", ("Intercept",)), ("c", ("x",))]),
        ("(a - 1 | c)", [("c", ("a[p]", "a[q]"))]),
        ("(1 | a/b/c)", [(name, ("Intercept",)) for name in ("a", "a:b", "a:b:c")]),
        ("(1 | a:b) + (1 | a:b)", [("a:b", ("Intercept",))]),
    ],
)
def test_names_and_effects(right, expected):
    assert [(g.name, g.effects) for g in learn(f"y ~ {right}", DATA).groups] == expected


@pytest.mark.parametrize(
    ("effects", "columns", "is_centred"),
    [
        ("1 + x |", [1, DATA.x], True),
        ("x * a |", [1, DATA.x, DATA.a == "q", DATA.x * (DATA.a == "q")], True),
        ("1 + x ||", [1, DATA.x], False),
        ("0 + x |", [DATA.x], False),
        ("0 + a + x |", [DATA.a == "p", DATA.a == "q", DATA.x], False),
    ],
)
def test_slopes_are_centred_only_beside_a_correlated_intercept(effects, columns, is_centred):
    design = learn(f"y ~ ({effects} c)", DATA)
    (term,), ((_, values),) = design.groups, design.encode(as_table(DATA), fitting=True).groups
    matrix = np.column_stack([np.ones(len(DATA)) if each is None else each for each in values])
    expected = np.column_stack(np.broadcast_arrays(*columns))
    np.testing.assert_allclose(expected @ term.to_printed, matrix, atol=1e-12)
    np.testing.assert_allclose(term.sd, matrix.std(axis=0))
    assert term.correlated == ("||" not in effects)
    assert np.allclose(matrix[:, term.effects.index("x")].mean(), 0) == is_centred


def test_nested_groups_are_the_combinations_that_have_rows():
    data = DATA[(DATA.a != "p") | (DATA.b != "l")]
    design = learn("y ~ (1 | a:b)", data, weights=["k"])
    (term,), ((codes, _),) = design.groups, design.encode(as_table(data), fitting=True).groups
    labels = data.a + ":" + data.b
    assert np.take(term.levels, codes).tolist() == labels.tolist()
    assert dict(zip(term.levels, term.counts, strict=True)) == dict(data.k.groupby(labels).sum())


def test_new_groups_are_told_apart():
    design = learn("y ~ (1 | a/b)", DATA[(DATA.a != "p") | (DATA.b != "l")])
    new = {"a": ["q", "z", "p", "z", "n"], "b": ["k", "k", "l", "k", "k"]}
    encoded = design.encode(as_table(new), fitting=False)
    assert [codes.tolist() for codes, _ in encoded.groups] == [[1, -1, 0, -1, -1], [2] + [-1] * 4]
    assert [(codes.tolist(), labels) for codes, labels, _ in encoded.new_groups] == [
        ([-1, 1, -1, 1, 0], ("n", "z")),
        ([-1, 2, 1, 2, 0], ("n:k", "p:l", "z:k")),
    ]
    with pytest.raises(DataError, match='"a:b" is "p:l" in row 1'):
        design.encode(as_table({"y": [1], "a": ["p"], "b": ["l"]}), fitting=True)


def test_the_population_needs_no_group_columns():
    design = learn("y ~ x + (1 + z | c)", DATA)
    encoded = design.encode(as_table({"x": [1.0, 2.0]}), fitting=False, groups=False)
    assert (encoded.rows, encoded.groups) == (2, [])


def test_a_grouping_needs_two_levels():
    with pytest.raises(DataError, match='"c" has only one level'):
        learn("y ~ (1 | c)", DATA.assign(c="same"))
