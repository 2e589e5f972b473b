import re

import numpy as np
import pytest

from credo.data.table import as_table
from credo.errors import FormulaError
from credo.formula.design import Design
from credo.formula.draft import Draft
from tests.formula.matrices import assert_close, example, in_pieces, learn

DATA = example()
SIDES = [
    "1",
    "x * b + (1 + z | c)",
    "0 + c + spline(z, 3) + offset(log(z))",
    "scale(x):a + (1 | a:b) + (0 + u | c) + offset(u)",
]


def described(design, matrix):
    groups = [(g.name, g.levels, g.effects, g.sd, g.to_printed, g.counts) for g in design.groups]
    layout = design.names, design.intercept, design.dense, design.slot_ranges, design.terms
    columns = matrix.rows, matrix.dense, matrix.slots, matrix.groups, matrix.offset
    return layout, groups, design.mean, design.sd, design.gap, design.to_printed, columns


@pytest.mark.parametrize("turn", range(len(SIDES)))
def test_each_part_is_the_design_that_it_would_be_alone(turn):
    sides = SIDES[turn:] + SIDES[:turn]
    text = "y ~ {}; sigma ~ {}; df ~ {}; zero ~ {};".format(*sides)
    design = Design.from_fields(learn(text, in_pieces(DATA, [90])).to_fields())
    encoded = design.encode(as_table(DATA), fitting=True)
    assert list(design.parts) == list(encoded.parts) == ["sigma", "df", "zero"]
    pairs = zip([design, *design.parts.values()], [encoded, *encoded.parts.values()], strict=True)
    for side, pair in zip(sides, pairs, strict=True):
        alone = learn(f"y ~ {side}", in_pieces(DATA, [90]))
        expected = described(alone, alone.encode(as_table(DATA), fitting=True))
        assert_close(described(*pair), expected)


def test_all_parts_use_the_same_rows():
    data = DATA.copy()
    data.loc[3, "x"], data.loc[5, "z"], data.loc[8, "c"] = np.nan, np.nan, None
    design = learn("y ~ x; sigma ~ z + (1 | c)", data)
    assert (list(design.variables), design.rows_missing) == (["x", "z", "c"], 3)
    assert set(design.columns) == {"y", "x", "z", "c"}
    encoded = design.encode(as_table(data), fitting=False)
    assert np.flatnonzero(~encoded.kept).tolist() == [3, 5, 8]
    assert encoded.dense[0].shift == pytest.approx(DATA.x.drop([3, 5, 8]).mean())


def test_a_dot_leaves_out_only_its_own_groupings():
    design = Design.from_fields(learn("y ~ . + (1 | a); sigma ~ .", DATA[[*"yxa"]]).to_fields())
    assert (design.names[1:], design.parts["sigma"].names[1:]) == (("x",), ("x", "a[q]"))


def test_a_semicolon_in_a_name_or_a_level_is_text():
    data = {"y": [1, 2, 3], "a; b ~ c": [1, 2, 4], "g": ["p", "q; r", "p"]}
    text = 'y ~ `a; b ~ c` + C(g, ref="q; r"); sigma ~ g'
    assert Draft.read(text, list(data), (), (), False).part_names == ("sigma",)
    assert learn(text, data).names == ("Intercept", "a; b ~ c", "g[p]")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x; z", 'After ";", write a parameter'),
        ("y ~ x; ~ z", 'After ";", write a parameter'),
        ("y ~ x +; sigma ~ z", 'A term must follow "+"'),
        ("y ~ log(x; sigma ~ z", "never closed"),
        ("y ~ x + sigma ~ z", 'equations with ";"'),
        ("y ~ x; log(sigma) ~ z", "bare name"),
        ("y ~ x; sigma ~ z; sigma ~ u", "two equations"),
        ("y ~ x; sigma ~ y", "both the outcome and a predictor"),
        ("y ~ x; sigma ~ 0", "nothing to fit"),
        ("y ~ x; sigma ~ zz", 'no column "zz"'),
    ],
)
def test_a_faulty_part_is_told_the_way_out(text, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        learn(text, DATA)
