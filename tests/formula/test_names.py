"""Ids, reference levels, and names that could be confused."""

import numpy as np
import pytest

from credo.errors import DataError
from credo.formula.design import Design
from tests.formula.matrices import example, learn

DATA = example()[["y", "x", "b"]]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("customer", [f"c{row}" for row in range(240)]),
        ("surname", [f"n{row % 150}" for row in range(240)]),
        ("customer_id", np.arange(240) * 7 + 1000),
        ("PassengerId", np.arange(240)),
        ("Unnamed: 0", np.arange(240)),
        ("rownames", np.arange(240) + 1),
    ],
)
def test_a_dot_refuses_an_id_and_each_way_out_works(name, cells):
    data = DATA.assign(**{name: cells})
    with pytest.raises(DataError, match=f'an id: "{name}"') as caught:
        learn("y ~ .", data)
    without, grouped, named = str(caught.value).split('"')[-6::2]
    assert learn(f"y ~ {without}", data).names == learn("y ~ .", DATA).names
    assert learn(f"y ~ {grouped}", data).groups[0].name == name
    assert name in learn(f"y ~ {named}", data).variables


def test_a_dot_takes_what_only_resembles_an_id():
    rows = np.arange(240)
    data = DATA.assign(paid=rows, year=rows + 1700, has_id=rows % 2, shop_id=DATA.b, ID=DATA.x / 2)
    assert len(learn("y ~ .", data).variables) == 7
    totals = {"dead": [1, 4, 2], "drug": [*"abc"], "n": [9, 9, 9]}
    assert len(learn("dead ~ .", totals, weights=["n"]).names) == 3


@pytest.mark.parametrize("name", ["ZIP", "zip_code", "HomePostcode"])
def test_a_dot_makes_levels_of_postcodes_that_a_frame_holds_as_numbers(name):
    data = DATA.assign(**{name: np.resize([8163, 90210, 10001], 240)})
    design = Design.from_fields(learn("y ~ .", data).to_fields())
    assert design.variables[name].levels == ("8163", "10001", "90210")
    assert learn(f"y ~ {name}", data).variables[name].kind == "number"


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("a + b", {"a": "k", "b": "k"}),
        ("0 + a + C(b, ref='l')", {"b": "l"}),
        ("a:x", {}),
        ("a / b", {"a": "k", "b": "k"}),
        ("(b | a); sigma ~ a", {"a": "k", "b": "k"}),
    ],
)
def test_reference_levels_are_those_of_factors_coded_by_contrasts(right, expected):
    data = DATA.assign(a=np.resize([*"kp"], 240))
    assert learn(f"y ~ {right}", data).references == expected


def test_combinations_of_levels_never_share_a_name():
    data = {"y": [1, 2, 3, 4], "a": ["p:q", "p", "p", "p:q"], "b": ["r", "q:r", "r", "r"]}
    assert learn("y ~ (1 | a:b)", data).groups[0].levels == ('p:"q:r"', "p:r", '"p:q":r')
    assert learn("y ~ (1 | a:b)", data | {"b": [*"rrrr"]}).groups[0].levels == ("p:r", "p:q:r")
    data |= {"a": ["p", "p]:b[q"] * 2, "b": ["r", "r", "q]:b[r", "q]:b[r"], "a:b": [1, 1, 2, 2]}
    assert len(set(learn("y ~ 0 + a:b", data).names)) == 4
    assert [g.name for g in learn("y ~ (1 | a:b) + (1 | `a:b`)", data).groups] == ["a:b", "`a:b`"]


def test_no_coefficient_takes_a_name_of_the_family():
    data = DATA.assign(precision=DATA.x**2, **{"zero/x": DATA.x**3})
    design = learn("y ~ precision + `zero/x`; zero ~ x", data, parameters=["precision"])
    assert Design.from_fields(design.to_fields()).names[1:] == ("`precision`", "`zero/x`")
    assert learn("y ~ precision + `zero/x`", data).names[1:] == ("precision", "zero/x")


def test_the_columns_of_outcomes_offsets_and_comparisons():
    design = learn("I(y / k) ~ offset(log(z) + x) + x; sigma ~ I(u > 2)", example())
    assert design.outcome_columns == ["y", "k"]
    assert (design.offset_columns, design.compared_columns) == (["z"], ["u"])
