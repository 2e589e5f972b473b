import re

import numpy as np
import pandas as pd
import pytest

import credo
from credo.data.table import as_table
from credo.errors import CredoError
from credo.formula.design import Design
from credo.formula.draft import Draft
from tests.formula.matrices import assert_close, centred, example, in_pieces, learn, printed

DATA = example().assign(
    d=pd.Timestamp("1969-03-01") + pd.to_timedelta(np.arange(240) * 71, "h"),
    n=np.arange(240) - 20,
    g=[f"g{int(row**0.5):02}" for row in range(240)],
)
D = DATA.d.dt


def factor(values, levels):
    return pd.Categorical(values, pd.unique(pd.Series(levels)))


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("weekday(d)", factor(D.day_name(), pd.date_range("2024-01-01", periods=7).day_name())),
        (
            "month(d)",
            factor(D.month_name(), pd.date_range("2024-01-01", "2024-12-01").month_name()),
        ),
        ("hour(d)", factor(D.hour.astype(str), [str(hour) for hour in range(24)])),
        ("C(n % 12)", factor((DATA.n % 12).astype(str), [str(rest) for rest in range(12)])),
        (
            "lump(g, 3)",
            factor(
                DATA.g.where(DATA.g.isin(["g12", "g13", "g14"]), "(other)"),
                ["g12", "g13", "g14", "(other)"],
            ),
        ),
        ("lump(b, 9)", DATA.b),
        ("n % 7", DATA.n % 7),
        ("I(2 * n % 7)", 2 * DATA.n % 7),
        ("sin(2 * pi * hour(d) / 24)", np.sin(2 * np.pi * D.hour / 24)),
        ("I(weekday(d) >= 6)", (D.day_of_week >= 5) * 1.0),
        ("I(month(d) == 'May')", (D.month == 5) * 1.0),
        ("I(b == 'l')", (DATA.b == "l") * 1.0),
        ("I(z + ('l' != b))", DATA.z + (DATA.b != "l")),
        ("I(d >= '1970-02-01')", (DATA.d >= "1970-02-01") * 1.0),
    ],
)
def test_a_derived_column_is_the_one_made_by_hand(term, column):
    chunks = in_pieces(DATA, [1, 9, 200])
    draft = Draft.read(f"y ~ ({term}) * x", chunks.names)
    design, by_hand = Design.from_fields(draft.learn(chunks).to_fields()), DATA.assign(own=column)
    expected = learn("y ~ own * x", by_hand)
    assert [re.findall(r"\[.*", name) for name in design.names] == [
        re.findall(r"\[.*", name) for name in expected.names
    ]
    assert_close(design.sd, expected.sd)
    for rows in (slice(None), slice(7, 8)):
        assert_close(
            centred(design, DATA[rows][[*design.variables]]), centred(expected, by_hand[rows])
        )
    assert set(design.columns) == {"y", *design.variables}
    assert design.differing_column(design.count(as_table(DATA))) is None


@pytest.mark.parametrize("term", ["weekday(d)", "lump(g, 3)", "I(g == 'g14')", "C(n % 2)"])
def test_a_blank_stays_blank(term):
    data = DATA.assign(**{name: DATA[name][3:] for name in "dgn"})
    assert learn(f"y ~ {term}", data).rows_missing == 3
    design = Draft.read(f"y ~ {term}", data.columns, blanks="keep").learn(in_pieces(data, [2]))
    assert "blank" in design.names[-1]
    assert_close(printed(design, data)[:, -1], (DATA.index < 3) * 1.0)


def test_derived_factors_make_groups_take_references_and_can_be_set():
    design = learn("y ~ C(weekday(d), ref='Sunday') + (1 | month(d)) + (1 | lump(g, 2):a)", DATA)
    assert design.references == {"weekday(d)": "Sunday"}
    assert [(g.name, len(g.levels)) for g in design.groups] == [
        ("month(d)", 12),
        ("lump(g, 2):a", 6),
    ]
    assert len(design.derived_factors["weekday(d)"]) == 7
    monday = centred(design, DATA, changes={"d": 4.0})
    assert_close(centred(design, DATA, changes={"weekday(d)": "Monday"}), monday)
    assert design.names[1] == "weekday(d)[Monday]"
    assert (monday[:, 1] == 1).all()


def test_a_lump_pools_new_levels_and_counts_rows_by_weight():
    data = {"y": [1, 2, 3, 4], "g": [*"bbca"], "w": [1, 1, 5, 2]}
    design = learn("y ~ 0 + lump(g, 2)", data, weights=["w"])
    assert design.variables["g"].levels == ("a", "c", "(other)")
    assert_close(printed(design, {"g": ["new", "b", "c"]}), np.eye(3)[[2, 2, 1]])


def test_variables_are_the_columns_of_the_table():
    design = learn("y ~ I(b == 'l') + month(d) + n % 2", DATA)
    assert [own[1:] for own in design.variables.values()] == [
        ("factor", ("(other)", "l"), False),
        ("number", (), True),
        ("number", (), False),
    ]
    assert design.compared_columns == ["b", "d", "n"]


def test_the_calendar_goes_by_the_time_zone_of_the_column():
    local = DATA.d.dt.tz_localize("UTC").dt.tz_convert("America/New_York")
    text = "y ~ hour(d) + weekday(d) + I(d >= '1969-03-04')"
    zoned, plain = DATA.assign(d=local), DATA.assign(d=local.dt.tz_localize(None))
    assert_close(centred(learn(text, zoned), zoned), centred(learn(text, plain), plain))


def test_a_column_called_pi_is_that_column():
    design = Design.from_fields(learn("y ~ I(pi * x)", DATA.assign(pi=DATA.z)).to_fields())
    assert list(design.variables) == ["pi", "x"]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("month(n)", "needs dates"),
        ("weekday(d + 1)", "plain column"),
        ("lump(g)", "lump(g, 20)"),
        ("log(lump(g, 3))", "is a factor"),
        ("I(b == 'L')", 'holds "l"'),
        ("I(b == 'el')", 'never "el"'),
        ("I(b < 'l')", 'only by "=="'),
        ("I(d < 'soon')", "2024-01-31"),
        ("I(x + 1 == 'l')", "plain column"),
        ("x * n % 7", "inside I(...)"),
        ("I(n %% 7)", 'one "%"'),
        ("I(x % 0)", "no finite value"),
        ("weekdays(d)", 'Did you mean "weekday"'),
    ],
)
def test_a_faulty_function_is_told_the_way_out(right, message):
    with pytest.raises(CredoError, match=re.escape(message)):
        learn(f"y ~ {right}", DATA)


@pytest.mark.parametrize("term", ["I(d > 1970-06-01)", "I(1970 <= d)", "C(d < 6/1/1970)"])
def test_a_date_without_quotes_is_not_taken_for_a_number_of_days(term):
    with pytest.raises(CredoError, match="Put the date in quotes"):
        learn(f"y ~ {term}", DATA)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ I(k > 0.1) + I(k >= 0.7)",
        "y ~ I(k == 0.3) + I(10 * k <= 2)",
        "y ~ C(k > 0.1)",
        "censored(k, low=0.1, high=0.7) ~ y",
        "truncated(k, high=0.8) ~ y",
    ],
)
def test_single_precision_meets_a_boundary_as_its_decimals_do(formula):
    k, y = np.tile(np.arange(1, 9) / 10, 5), np.random.default_rng(0).normal(size=40)
    single, double = (
        credo.regress(formula, {"k": k.astype(kind), "y": y}, family="normal", method="mle")
        for kind in (np.float32, np.float64)
    )
    assert single.loglik == pytest.approx(double.loglik, rel=1e-9)
