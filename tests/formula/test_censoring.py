import re

import numpy as np
import pandas as pd
import pytest
from numpy import inf, nan

from credo.data.table import as_table
from credo.errors import DataError, FormulaError
from credo.formula.design import Design
from credo.formula.draft import Draft
from tests.formula.matrices import in_pieces, learn

DATA = pd.DataFrame(
    {
        "t": [2.0, 4, 6, 8, 5],
        "dead": [1, 0, 1, 0, 1],
        "status": [2, 1, 2, 1, 2],
        "fate": ["died", "alive", "died", "alive", "died"],
        "gone": ["yes", "no", "yes", "no", "yes"],
        "start": [0.0, 1, 0, 7, 0],
        "a": [nan, 1, 3, 4, 0],
        "b": [2, 3, 3, nan, 1],
        "x": [1, 3, 2, 5, nan],
    }
)
TIMES, LATER = [2, 4, 6, 8], ([2, 4, 6, 8], [2, inf, 6, inf])


@pytest.mark.parametrize(
    ("left", "values", "censoring", "truncation", "form"),
    [
        ("t", TIMES, None, None, (None, None, False, "")),
        ("surv(t, dead)", TIMES, LATER, None, ("right", None, True, "dead = 1")),
        ("surv(t, status==2)", TIMES, LATER, None, ("right", None, True, "status == 2")),
        ("surv(t, fate != 'alive')", TIMES, LATER, None, ("right", None, True, "fate != 'alive'")),
        (
            "surv(t, dead, entry=start)",
            TIMES,
            LATER,
            ([0, 1, 0, 7], [inf] * 4),
            ("right", "left", True, "dead = 1"),
        ),
        (
            "censored(t, low=4, high=7)",
            [4, 4, 6, 7],
            ([-inf, -inf, 6, 7], [4, 4, 6, inf]),
            None,
            ("both", None, False, ""),
        ),
        (
            "censored(t / 2, high=b)",
            [1, 2, 3, 4],
            ([1, 2, 3, 4], [1, 2, inf, 4]),
            None,
            ("right", None, False, ""),
        ),
        (
            "interval(a, b)",
            [2, 2, 3, 4],
            ([-inf, 1, 3, 4], [2, 3, 3, inf]),
            None,
            ("both", None, False, ""),
        ),
        (
            "interval(log2(a - 1 + (a == 0)), b)",
            [2, 3, 2, np.log2(3)],
            ([-inf, -inf, 1, np.log2(3)], [2, 3, 3, inf]),
            None,
            ("both", None, False, ""),
        ),
        ("truncated(t, low=2)", TIMES, None, ([2] * 4, [inf] * 4), (None, "left", False, "")),
        (
            "truncated(censored(t, low=3), low=a, high=8)",
            [3, 4, 6, 8],
            ([-inf, 4, 6, 8], [3, 4, 6, 8]),
            ([-inf, 1, 3, 4], [8] * 4),
            ("left", "both", False, ""),
        ),
        (
            "truncated(surv(t, dead), high=9)",
            TIMES,
            (TIMES, [2, 9, 6, 9]),
            ([-inf] * 4, [9] * 4),
            ("right", "right", True, "dead = 1"),
        ),
    ],
)
def test_each_form_gives_the_range_of_the_true_value(left, values, censoring, truncation, form):
    draft = Draft.read(f"{left} ~ x", DATA.columns)
    design = Design.from_fields(draft.learn(in_pieces(DATA, [0, 1, 3])).to_fields())
    for own in (draft, design):
        encoded = own.encode(as_table(DATA[list(own.columns)]), fitting=True)
        np.testing.assert_equal(encoded.outcome.values, values)
        np.testing.assert_equal([encoded.censoring, encoded.truncation], [censoring, truncation])
        assert own.outcome_form[:4] == form
    assert design.differing_column(design.count(as_table(DATA[::-1]))) is None
    assert design.encode(as_table({"x": [1]}), fitting=False).rows == 1


def test_events_may_be_yes_and_no_and_a_dot_leaves_out_all_of_the_outcome():
    design = learn("surv(t, gone, entry=start) ~ .", DATA[["t", "gone", "start", "x"]])
    np.testing.assert_equal(design.encode(as_table(DATA), fitting=True).censoring, LATER)
    assert (design.names, design.outcome_name) == (("Intercept", "x"), "t")
    assert (design.outcome_form.event, design.outcome_columns) == (
        "gone = yes",
        ["t", "gone", "start"],
    )


def test_an_interval_is_dropped_only_if_both_ends_are_blank():
    design = learn("interval(a, b) ~ 1", DATA.assign(b=[nan, 3, 3, nan, 1]), blanks="keep")
    assert design.missing_by_column == {"interval(a, b)": 1}


def test_only_exact_rows_have_a_jacobian():
    design = learn("censored(log(t), high=log(6)) ~ 1", DATA)
    found = design.log_jacobian(design.encode(as_table(DATA), fitting=True))
    np.testing.assert_allclose(found, -np.log([2, 4, 1, 1, 5]))


def test_the_limits_are_the_bounds_of_truncation_that_are_numbers():
    assert learn("truncated(t, low=a, high=3^2) ~ 1", DATA).outcome_form.limits == (-inf, 9)
    assert learn("truncated(t, low=-1) ~ 1", DATA).outcome_form.limits == (-1, inf)
    assert learn("surv(t, dead, entry=start) ~ 1", DATA).outcome_form.limits == (-inf, inf)


@pytest.mark.parametrize(
    ("left", "counts"),
    [("t", (0, 0, 0, 0)), ("surv(t, gone)", (3, 2, 0, 0)), ("interval(a, b)", (1, 1, 1, 2))],
)
def test_rows_are_counted_by_their_censoring(left, counts):
    design = Design.from_fields(learn(f"{left} ~ 1", in_pieces(DATA, [0, 1, 2])).to_fields())
    assert design.counts.censored == design.count(as_table(DATA)).censored == counts


@pytest.mark.parametrize(
    ("left", "message"),
    [
        (
            "surv(t, status)",
            "neither in row 1. Say which value means an event, by writing status == 2",
        ),
        ("surv(t, fate)", "fate == 'died' or fate == 'alive'"),
        ("surv(t, status == 3)", "No row has an event"),
        ("surv(t, fate == 'dead')", 'never "dead"'),
        ("surv(t - 3, dead)", "is -1 in row 1"),
        ("surv(t, dead, entry=start + 1)", "which is 8 in row 4. Correct such rows, or remove"),
        ("surv(fate, dead)", "must hold numbers"),
        ("interval(b, a)", '"b" is above "a" in row 2'),
        ("interval(log(a - 1), b)", "has no value in row 5"),
        ("censored(t, low=a, high=b)", "below high=, but it is 3 in row 3"),
        ("truncated(t, high=7)", '"t" is 8 in row 4'),
        ("truncated(t, low=9, high=1)", "cannot be above"),
    ],
)
def test_an_impossible_row_is_named(left, message):
    with pytest.raises(DataError, match=re.escape(message)):
        learn(f"{left} ~ 1", DATA).encode(as_table(DATA), fitting=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("surv(t) ~ x", "Write surv(time, event)"),
        ("surv(start, t, dead) ~ x", "entry=start"),
        ("Surv(t, dead) ~ x", "lower case"),
        ("censored(t, 0) ~ x", "low=0"),
        ("censored(t) ~ x", "one bound or both"),
        ("censored(t, low=1, low=2) ~ x", "cannot be read"),
        ("censored(t, low=lod) ~ x", 'no column "lod"'),
        ("censored(scale(t), low=0) ~ x", "Write out the arithmetic"),
        ("censored(interval(a, b), low=0) ~ x", "censoring twice"),
        ("truncated(surv(t, dead, entry=start), high=9) ~ x", "truncation twice"),
        ("log(censored(t, low=1)) ~ x", "around the whole outcome"),
        ("lump(fate, 1) ~ x", "for predictors"),
        ("surv(t, dead) ~ dead", "both the outcome and a predictor"),
    ],
)
def test_a_faulty_outcome_is_told_the_way_out(text, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        learn(text, DATA)
