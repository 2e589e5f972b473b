import re

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix

from credo.data.table import as_table
from credo.errors import DataError
from tests.formula.matrices import centred, example, learn, printed, same_span

DATA = example()


@pytest.mark.parametrize(
    "right",
    [
        "1",
        "x + a",
        "x * z",
        "a * b * c",
        "x * z * b",
        "a:b",
        "a + a:b",
        "a / b",
        "(a + b) / x",
        "b:x",
        "b + b:x",
        "x + x:b",
        "0 + x",
        "0 + b",
        "0 + x + b + c",
        "a * b - 1",
        "-1 + a:b",
        "0 + x:b",
        "(x + z) * (a + c)",
        "a * b * x - a:b:x",
        "a * (b + x) - a",
        "log(z) * b + exp(x):a",
        "I(x + z) + I(x - 2 * z)",
    ],
)
def test_columns_and_names_are_those_of_formulaic(right):
    design = learn(f"y ~ {right}", DATA)
    expected = model_matrix(right, DATA).rename(columns=lambda name: name.replace("[T.", "["))
    assert sorted(design.names) == sorted(expected.columns)
    np.testing.assert_allclose(printed(design, DATA), expected[list(design.names)], atol=1e-9)


@pytest.mark.parametrize("right", ["a:b:c", "a:b + b:c", "0 + a:b + x:b:c", "a + x:a:b + a:b:c"])
def test_odd_interactions_span_the_right_space_without_repeats(right):
    data = example(1500)
    matrix = printed(learn(f"y ~ {right}", data), data)
    assert same_span(matrix, model_matrix(right, data))
    assert np.linalg.matrix_rank(matrix) == matrix.shape[1]


def test_terms_come_in_order_of_degree_with_their_positions():
    design = learn("y ~ x * b + z", DATA)
    assert design.names == ("Intercept", "x", "b[l]", "b[m]", "z", "x:b[l]", "x:b[m]")
    terms = {label: list(positions) for label, positions in design.terms}
    assert terms == {"Intercept": [0], "x": [1], "b": [2, 3], "z": [4], "x:b": [5, 6]}


def test_a_caret_is_a_power():
    design = learn("y ~ x + x^2 + I(x**3 / 10) + z^0.5 + I(-z^2) + I(x > 5)", DATA)
    x, z = DATA.x, DATA.z
    expected = np.column_stack([x**0, x, x**2, x**3 / 10, z**0.5, -(z**2), x > 5])
    np.testing.assert_allclose(printed(design, DATA), expected, atol=1e-9)


def test_a_repeated_column_is_kept_for_the_fit_to_report():
    assert learn("y ~ x + I(2 * x)", DATA).names == ("Intercept", "x", "I(2 * x)")
    assert learn("y ~ b + C(b) + x + x", DATA).names == ("Intercept", "b[l]", "b[m]", "x")


def test_levels_are_declared_or_sorted_and_can_be_given_a_reference():
    assert learn("y ~ C(k)", DATA).names == ("Intercept", "k[5]", "k[10]")
    assert learn("y ~ C(k, ref=10.0)", DATA).names == ("Intercept", "k[2]", "k[5]")
    assert learn("y ~ C(b, ref='l')", DATA).names == ("Intercept", "b[k]", "b[m]")
    declared = DATA.assign(b=pd.Categorical(DATA.b, ["none", "m", "k", "l"]))
    assert learn("y ~ b", declared).names == ("Intercept", "b[k]", "b[l]")


def test_a_dot_leaves_out_what_has_another_job():
    design = learn("log(y) ~ . - a - b + (1 | c)", DATA, weights=["k"], others=["u"])
    assert design.names == ("Intercept", "x", "z")
    assert {name: each.kind for name, each in design.variables.items()} == {
        "x": "number",
        "z": "number",
        "c": "group",
    }


def test_an_intercept_can_be_forced():
    assert learn("y ~ 0 + a", DATA, force_intercept=True).names == ("Intercept", "a[q]")


def test_odd_and_reserved_names():
    names = ["body mass", "sigma", "Intercept", "Sepal.Length", "größe", "आयु", "a`b", "2020"]
    data = {name: DATA.x**index for index, name in enumerate(["y", *names])} | {"cut": DATA.a}
    text = "y ~ `body mass` + sigma + Intercept + Sepal.Length + größe + आयु + `a``b` + `2020` + cut"
    expected = ("Intercept", "body mass", "`sigma`", "`Intercept`", *names[3:], "`cut`[q]")
    assert learn(text, pd.DataFrame(data)).names == expected
    assert learn("y ~ .", pd.DataFrame(data)).names == expected


def test_names_that_would_clash_keep_their_backticks():
    data = DATA.assign(**{"x:z": DATA.u})
    assert learn("y ~ x:z + `x:z`", data).names == ("Intercept", "`x:z`", "x:z")


def test_wide_factor_terms_are_slots_and_plain_columns_are_not_copied():
    table = as_table(DATA)
    design = learn("y ~ x + b + c + z:c", table)
    encoded = design.encode(table, fitting=True)
    assert [column.position for column in encoded.dense] == [1, 2, 3]
    assert design.slot_ranges == ((4, 4), (8, 5))
    assert np.shares_memory(encoded.dense[0].values, table.numbers("x").values)
    assert encoded.kept is None


def test_outcome_offsets_and_weights():
    design = learn("log(y) ~ a + offset(log(z)) + offset(x)", DATA, weights=["k"], others=["u"])
    encoded = design.encode(as_table(DATA), fitting=True)
    assert design.outcome_name == "log(y)"
    np.testing.assert_allclose(encoded.outcome.values, np.log(DATA.y))
    np.testing.assert_allclose(encoded.offset, np.log(DATA.z) + DATA.x)
    np.testing.assert_array_equal([encoded.weights["k"], encoded.weights["u"]], [DATA.k, DATA.u])
    assert design.encode(as_table(DATA[["a", "x", "z"]]), fitting=False).outcome is None


@pytest.mark.parametrize(("left", "levels"), [("b", ("k", "l", "m")), ("C(k)", ("2", "5", "10"))])
def test_an_outcome_may_be_labels(left, levels):
    assert learn(f"{left} ~ x", DATA).encode(as_table(DATA), fitting=True).outcome.levels == levels


def test_an_unseen_level_is_named_with_the_nearest():
    design = learn("y ~ g", {"y": [1, 2, 3], "g": ["north", "south", "north"]})
    with pytest.raises(DataError, match=re.escape('"g" is "suoth" in row 2') + '.*mean "south"'):
        centred(design, {"g": ["north", "suoth"]})


def test_levels_trained_as_text_match_integers():
    design = learn("y ~ C(g)", {"y": [1, 2, 3], "g": ["1", "2", "3"]})
    np.testing.assert_array_equal(centred(design, {"g": [3, 1]}), [[1, 0, 1], [1, 0, 0]])


def test_dates_are_flagged_and_not_confused_with_numbers():
    data = DATA.assign(day=pd.date_range("2020-01-01", periods=len(DATA)))
    design = learn("y ~ day", data)
    assert design.variables["day"].dated
    with pytest.raises(DataError, match="held dates"):
        centred(design, {"day": [2020.0]})
