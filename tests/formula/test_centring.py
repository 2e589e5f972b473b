import re
from graphlib import TopologicalSorter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credo.errors import DataError
from tests.formula.matrices import centred, example, learn, transform

DATA = example()
NUMERIC = {
    "Intercept": 1.0,
    "x": DATA.x,
    "z": DATA.z,
    "u": DATA.u,
    "x^2": DATA.x**2,
    "I(x^3/7)": DATA.x**3 / 7,
    "I(-2 * x * z)": -2 * DATA.x * DATA.z,
    "log(z)": np.log(DATA.z),
}


def from_name(name):
    """A printed column, read off its name."""
    column = np.ones(len(DATA))
    for piece in name.split(":"):
        level = re.fullmatch(r"(\w)\[(\w)\]", piece)
        column = column * (DATA[level[1]] == level[2] if level else NUMERIC[piece])
    return column


PARTS = st.lists(st.sampled_from([*list(NUMERIC)[1:], *"aabbc"]), min_size=1, max_size=3)
TERMS = st.builds(str.join, st.sampled_from(":**/"), PARTS)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from("01"), st.lists(TERMS, min_size=1, max_size=4))
def test_the_centred_model_is_the_printed_one(intercept, terms):
    design = learn(f"y ~ {intercept} + {' + '.join(terms)}", DATA)
    matrix, to_printed = centred(design, DATA), transform(design)
    expected = np.column_stack([from_name(name) for name in design.names])
    sizes = np.abs(expected) @ np.abs(to_printed) + 1
    np.testing.assert_allclose((expected @ to_printed - matrix) / sizes, 0, atol=1e-12)
    assert np.diag(to_printed).all()
    needs = {j: set(np.flatnonzero(column)) - {j} for j, column in enumerate(to_printed.T)}
    TopologicalSorter(needs).prepare()  # Raises on a cycle, that is, unless T is triangular.
    assert_described(design, matrix)


def assert_described(design, matrix):
    sizes = np.abs(matrix).max(axis=0) + 1e-300
    np.testing.assert_allclose(design.mean / sizes, matrix.mean(axis=0) / sizes, atol=1e-12)
    np.testing.assert_allclose(design.sd / sizes, matrix.std(axis=0) / sizes, atol=1e-12)
    gaps = [np.ptp(column) * (len(np.unique(column)) == 2) for column in matrix.T]
    np.testing.assert_allclose(design.gap, gaps)


def standardised(design, data):
    scales = np.where(design.gap > 0, design.gap, design.sd)
    return (centred(design, data) - design.mean)[:, scales > 0] / scales[scales > 0]


@pytest.mark.parametrize(("scale", "shift"), [(1, 2.0**30), (1e-40, 0), (1e40, 3e41), (-0.1, 7)])
@pytest.mark.parametrize(
    "right",
    [
        "x * b",
        "x * z * c",
        "0 + c + c:x",
        "x + I(x^2) + x^3",
        "(x + I(x * x)) * a",
        "x + z + I(x * z / 3)",
        "0 + a:b + a:b:x",
        "scale(x) * z + I(scale(x)^2)",
        "poly(x, 3) * a",
    ],
)
def test_units_and_origin_change_nothing(right, scale, shift):
    data = DATA.assign(x=np.round(DATA.x * 1024) / 1024)
    moved = data.assign(x=data.x * scale + shift)
    before, after = (standardised(learn(f"y ~ {right}", d), d) for d in (data, moved))
    np.testing.assert_allclose(after * np.sign((before * after).sum(axis=0)), before, atol=2e-6)


@pytest.mark.parametrize("scale", [1e-150, 1e150, 1e-290, 1e300])
def test_extreme_scales(scale):
    before, after = (learn("y ~ x * b", DATA.assign(x=DATA.x * s)) for s in (1, scale))
    np.testing.assert_allclose(after.sd[[1, 4, 5]] / scale, before.sd[[1, 4, 5]], rtol=1e-12)


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_a_power_past_floating_point_is_an_error(scale):
    with pytest.raises(DataError, match='"x"'):
        learn("y ~ x + x^2 + x^3", DATA.assign(x=DATA.x * scale))


def test_a_range_past_floating_point_is_an_error():
    with pytest.raises(DataError, match="too large"):
        learn("y ~ x:a", DATA.assign(x=np.sign(DATA.x - 5) * 1e308))


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (0.1, 0.7), (1 / 3, 1e6)])
def test_rounding_does_not_decide_how_many_values_a_product_has(scale, shift):
    data = {"y": np.arange(12.0), "x": np.tile([-1, 0, 1], 4), "u": np.tile([0, 1], 6)}
    data |= {name: data[name] * scale + shift for name in "xu"}
    design = learn("y ~ x + x^2 + u + u^2", data)
    assert design.gap[2] == pytest.approx(scale**2)
    assert design.sd[4] == design.gap[4] == 0


def test_a_model_without_the_intercept_is_the_one_with_it():
    with_it, without = learn("y ~ c * x", DATA), learn("y ~ 0 + c * x", DATA)
    assert without.names[0] == "c[r]"
    assert without.intercept == 0
    np.testing.assert_array_equal(centred(without, DATA), centred(with_it, DATA))
    np.testing.assert_array_equal(without.sd, with_it.sd)


def test_nothing_is_centred_where_that_would_change_the_model():
    design = learn("y ~ 0 + x + x:z", DATA)
    assert design.intercept is None
    expected = np.column_stack([DATA.x, DATA.x * (DATA.z - DATA.z.mean())])
    np.testing.assert_allclose(centred(design, DATA), expected, atol=1e-12)


def test_constant_columns_have_an_sd_of_exactly_zero():
    data = DATA.assign(z=0.1, b=np.where(DATA.a == "q", "k", DATA.b))
    design = learn("y ~ x * z + a * b", data)
    constant = [name for name, sd in zip(design.names, design.sd, strict=True) if sd == 0]
    assert constant == ["Intercept", "z", "x:z", "a[q]:b[l]", "a[q]:b[m]"]


@pytest.mark.parametrize("weights", [[], ["w"]])
def test_one_row_in_many_decides_whether_a_column_has_two_values(weights):
    rng = np.random.default_rng(1)
    rows = 150_000
    coin, rare = rng.integers(0, 2, rows) * 0.7 + 1e6, np.full(rows, 0.3)
    third, outlier = coin.copy(), rng.normal(size=rows)
    third[70_001], rare[9], outlier[5] = 1e6 + 0.1, 0.1, 1e9
    data = {"y": outlier[::-1], "coin": coin, "rare": rare, "third": third, "outlier": outlier}
    data |= {"w": rng.uniform(1, 4, rows), "g": np.arange(rows) % 2, "u": (coin > 1e6) * 0.1}
    design = learn("y ~ coin + rare + third + outlier + u:C(g)", data, weights=weights)
    np.testing.assert_allclose(design.gap, [0, 0.7, 0.2, 0, 0, 0.1, 0.1], rtol=1e-9)
