import numpy as np
import pandas as pd
import pytest

from credo.data.table import as_table
from credo.errors import DataError, ParameterError
from credo.formula.design import Design
from credo.formula.draft import Draft
from tests.formula.matrices import assert_close, centred, example, in_pieces, learn, printed

FULL = example()
DATA = FULL.assign(
    x=FULL.x.mask(FULL.index % 5 == 0),
    z=FULL.z.mask(FULL.index < 30),
    c=FULL.c.mask(FULL.index % 7 == 0),
    k=FULL.k.mask(FULL.index >= 200),
    w=1.0 + FULL.index % 3,
)


def by_hand(data):
    """The table as one would fill it in before a fit."""
    filled = data.assign(
        bx=data.x.isna() * 1.0, bz=data.z.isna() * 1.0, c=data.c.fillna("zz"), k=data.k.fillna(99)
    )
    for name in "xz":
        present = DATA.dropna(subset=name)
        filled[name] = data[name].fillna(np.average(present[name], weights=present.w))
    return filled


@pytest.mark.parametrize(
    ("right", "indicators"),
    [
        ("x + c", "bx"),
        ("x * c + log(z) + C(k)", "bx + bz"),
        ("0 + c + spline(x, 3) + poly(z, 2):a", "bx + bz"),
        ("scale(z) + (1 + x | c)", "bz + bx"),
    ],
)
@pytest.mark.parametrize("cuts", [[], [0, 1, 20, 200, 230]])
def test_kept_blanks_are_a_level_or_a_mean_and_an_indicator(right, indicators, cuts):
    chunks = in_pieces(DATA, cuts)
    draft = Draft.read(f"y ~ {right}", chunks.names, ["w"], blanks="keep")
    design = Design.from_fields(draft.learn(chunks).to_fields())
    expected = learn(f"y ~ {right} + {indicators}", by_hand(DATA), weights=["w"])
    names = [name.replace("(blank)", "99" if "k[" in name else "zz") for name in design.names]
    assert [name.replace("blank(x)", "bx").replace("blank(z)", "bz") for name in names] == [
        *expected.names
    ]
    assert (design.rows_used, design.rows_missing) == (240, 0)
    assert_close([design.mean, design.sd, design.gap], [expected.mean, expected.sd, expected.gap])
    for rows in (DATA, DATA.iloc[:1], DATA.iloc[31:33]):
        for fitting in (False, True):
            assert_close(centred(design, rows, fitting), centred(expected, by_hand(rows)))
    for own, other in zip(design.groups, expected.groups, strict=True):
        assert own.levels == (*other.levels[:-1], "(blank)")
        assert_close(own.counts, other.counts)


def test_an_outcome_an_offset_and_a_weight_are_never_made_up():
    data = DATA.assign(y=DATA.y.mask(DATA.index == 50), w=DATA.w.mask(DATA.index == 51))
    design = learn("y ~ x + offset(z)", data, weights=["w"], blanks="keep")
    assert design.missing_by_column == {"y": 1, "z": 30, "w": 1}
    assert design.counts.filled_by_column == {"x": 41}
    assert design.usable(as_table(data)).tolist() == (DATA.index >= 30).tolist()


def test_columns_that_are_blank_together_share_an_indicator():
    data = DATA.assign(u=DATA.u.mask(DATA.x.isna()), z=FULL.z.mask(DATA.c.isna()))
    draft = Draft.read("y ~ x + u + z + c; sigma ~ u + z", data.columns, blanks="keep")
    design = draft.learn(in_pieces(data, [100]))
    assert [name for name in design.names if "blank" in name] == ["c[(blank)]", "blank(x)"]
    assert design.parts["sigma"].names == ("Intercept", "u", "z", "blank(u)", "blank(z)")


def test_a_blank_that_the_fit_never_saw_is_the_average_and_is_reported():
    design = learn("y ~ x + c", FULL, blanks="keep")
    new = pd.DataFrame({"y": 1.0, "x": [np.nan, 1.0], "c": [None, "s"]})
    assert_close(printed(design, new)[0], printed(design, FULL).mean(axis=0))
    assert design.encode(as_table(new), fitting=False).report.averaged == {"x": 1, "c": 1}
    assert design.encode(as_table(new), fitting=True).kept.tolist() == [False, True]


def test_blank_dates_and_declared_orders_survive_chunks():
    data = DATA.assign(
        day=pd.Series(pd.date_range("2020-01-01", periods=240)).mask(DATA.index < 9),
        c=pd.Categorical(DATA.c, [*"wvtsr"]),
    )
    design = Draft.read("y ~ day + c", data.columns, blanks="keep").learn(in_pieces(data, [1, 6]))
    assert design.variables["day"].dated
    assert design.variables["c"].levels == (*"wvtsr", "(blank)")
    assert design.usable(as_table({"day": [None], "c": [None]})).all()


def test_a_column_of_blanks_cannot_be_kept():
    with pytest.raises(DataError, match=r'nothing but blanks in "x".*"- x"'):
        learn("y ~ .", DATA.assign(x=np.nan), blanks="keep")
    with pytest.raises(ParameterError, match="keep"):
        learn("y ~ x", DATA, blanks="kept")


def test_losing_most_rows_is_one_question_that_comes_before_any_other():
    data = DATA[["y", "z", "a"]].assign(joint=FULL.x.where((FULL.a == "p") & (FULL.u == 1)))
    with pytest.raises(DataError) as caught:
        Draft.read("y ~ .", data.columns, blanks=None).learn(in_pieces(data, [100]))
    left, blank = len(data.dropna()), data.joint.isna().sum()
    for words in (f"{left} of 240", f'"joint" is blank in {blank} rows, "z" in 30', '"- joint"'):
        assert words in str(caught.value)
    assert 'blanks="keep"' in str(caught.value)
    assert 'blanks="drop"' in str(caught.value)
    assert learn("y ~ . - a", data, blanks="drop").rows_used == left
    assert learn("y ~ .", data, blanks="keep").rows_used == 240


def test_half_the_rows_or_rows_without_an_outcome_are_dropped_unasked():
    assert learn("y ~ x", FULL.assign(x=FULL.x[:120]), blanks=None).rows_used == 120
    assert learn("y ~ x", DATA.assign(y=FULL.y[:50]), blanks=None).rows_used == 40
    with pytest.raises(DataError, match="119 of 240"):
        learn("y ~ x", FULL.assign(x=FULL.x[:119]), blanks=None)


def test_columns_of_labels_come_with_the_rows_and_are_not_saved():
    data = DATA[["y", "x", "c"]].assign(unit=[f"secret {row // 2}" for row in range(240)])
    design = learn("y ~ .", data, labels=["c", "unit"], blanks="keep")
    assert "secret" not in repr(design.to_fields())
    design = Design.from_fields(design.to_fields())
    assert design.names == ("Intercept", "x", "blank(x)")
    labels = design.encode(as_table(data), fitting=True).labels["unit"]
    assert np.take(labels.levels, labels.codes).tolist() == data.unit[data.c.notna()].tolist()
    assert design.encode(as_table(data[["x"]]), fitting=False).rows == 240
