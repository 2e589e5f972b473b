import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from credo.errors import CredoError, DataError, FormulaError, LimitError
from credo.formula.design import Design
from credo.formula.encode import model_frame
from tests.formula.matrices import centred, example, learn

DATA = example(40).assign(**{"body mass": 1.0, "top-speed": 2.0, "height": 3.0, "same": "one"})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", 'then "~"'),
        ("y = x", 'then "~"'),
        ("~ x", 'then "~"'),
        ("y ~", 'write "y ~ 1"'),
        ("y ~ x +", 'A term must follow "+"'),
        ("y ~ x + * z", 'between "+" and "*"'),
        ("y ~ log(x", '"(" is never closed'),
        ("y ~ x)", "closes nothing"),
        ("y ~ x ~ z", 'only one "~"'),
        ("y ~ `x", "` is never closed"),
        ("y ~ x, z", 'Join terms with "+"'),
        ("y ~ C(b, ref=“l”)", "straight quotes"),
        ("y ~ body mass", "write `body mass`"),
        ("y ~ top-speed", "write `top-speed`"),
        ("y ~ Hieght", 'Did you mean "height"'),
        ("y ~ x - hieght", 'Did you mean "height"'),
        ("y ~ sqr(x)", 'Did you mean "sqrt"'),
        ("y ~ factor(k)", "Write C(x)"),
        ("y ~ __import__('os')", "no function"),
        ("cbind(y, x) ~ z", "trials="),
        ("y / k ~ z", "inside I(...)"),
        ("y ~ 'x'", "backticks"),
        ("y ~ 2 * x", "inside I(...)"),
        ("y ~ (x + z)^2", "ambiguous"),
        ("y ~ log(x, 2)", "one argument"),
        ("y ~ poly(x)", "poly(x, 3)"),
        ("y ~ spline(x, 2.5)", "whole number"),
        ("y ~ log(poly(x, 2))", "term of its own"),
        ("y ~ x:offset(z)", "on its own"),
        ("y ~ C(b, ref='k') + C(b, ref='l'):x", "two reference levels"),
        ("y ~ x + 1 | c", "its own parentheses"),
        ("y ~ (c | 1)", "(1 | g)"),
        ("y ~ (1 | log(z))", "not a group term"),
        ("y ~ (1 | c) + (x | c)", "two group terms"),
        ("y ~ x + y", "both the outcome and a predictor"),
        ("y ~ 0", "nothing to fit"),
    ],
)
def test_a_faulty_formula_is_told_the_way_out(text, message):
    with pytest.raises(FormulaError, match=re.escape(message)):
        learn(text, DATA)


def test_a_syntax_error_points_at_the_place():
    with pytest.raises(FormulaError, match="character 11") as caught:
        learn("y ~ x +\nz $ \x1b[2J", DATA)
    assert str(caught.value).splitlines()[1:] == ["    y ~ x + z $  [2J", "              ^"]


@pytest.mark.parametrize(
    ("text", "value", "message"),
    [
        ("y ~ z", np.inf, '"z" is infinite in row 8'),
        ("z ~ x", -np.inf, '"z" is infinite in row 8'),
        ("y ~ log(z)", 0, '"log(z)" has no finite value in row 8, where "z" is 0'),
        ("sqrt(z) ~ x", -1, '"sqrt(z)" has no finite value in row 8, where "z" is -1'),
        ("y ~ offset(log(z))", -1, "in row 8"),
        ("y ~ exp(-1 / z)", 0, "in row 8"),
        ("y ~ 0 + z^2", 1e200, "in row 8"),
        ("y ~ same", 1, "only one level"),
        ("y ~ same + C(height)", 1, 'write "- same - height"'),
        ("y ~ scale(height)", 1, "only one value"),
        ("y ~ C(b, ref='n')", 1, 'no level "n"'),
        ("y ~ log(b)", 1, '"b"'),
    ],
)
def test_an_impossible_value_is_named(text, value, message):
    data = DATA.copy()
    data.loc[7, "z"], data.loc[2, ["x", "y"]] = value, np.nan
    with pytest.raises(DataError, match=re.escape(message)):
        learn(text, data)


@pytest.mark.parametrize("weight", [-1, np.inf])
def test_an_impossible_weight_is_named(weight):
    with pytest.raises(DataError, match=r'"w" .* in row 3'):
        learn("y ~ 1", {"y": [1, 2, 3], "w": [1.0, 0.0, weight]}, weights=["w"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DATA.iloc[:0], "no rows"),
        (DATA.assign(k=0), "weight of 0"),
        (DATA.assign(x=np.nan), '"x" is missing in 40 of 40'),
    ],
)
def test_a_table_without_usable_rows(data, message):
    with pytest.raises(DataError, match=message):
        learn("y ~ x", data, weights=["k"])


WIDE = pd.DataFrame(np.arange(600.0).reshape(2, 300)).add_prefix("v").assign(y=[0.0, 1.0])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        pytest.param("v1 + " * 50_000 + "v2", "characters", id="long"),
        pytest.param("(" * 5000 + "v1" + ")" * 5000, "nested", id="parentheses"),
        pytest.param("-" * 5000 + "v1", "nested", id="signs"),
        pytest.param("v1^" * 5000 + "2", "nested", id="powers"),
        pytest.param("*".join(WIDE.columns[:40]), "more than 10 variables", id="product"),
        pytest.param(". + " * 5000 + "v1", "too many terms", id="dots"),
        (". * .", "too many terms"),
        ("spline(v1, 1e9)", "100 at most"),
        ("spline(v1, 99):spline(v2, 99):spline(v3, 99)", "an interaction may have"),
    ],
)
def test_an_oversized_formula_is_refused(right, message):
    with pytest.raises(LimitError, match=message):
        learn(f"y ~ {right}", WIDE)


@pytest.mark.parametrize("right", ["id * x", "id:c", "(1 + id | c)"])
def test_an_id_is_named_as_the_likely_cause(right):
    data = example(3000).assign(id=[f"p{number}" for number in range(3000)])
    with pytest.raises(LimitError, match="levels"):
        learn(f"y ~ {right}", data)


def test_computed_columns_have_a_limit_and_plain_ones_none(monkeypatch):
    monkeypatch.setattr(model_frame, "MOST_VALUES", 3 * len(DATA))
    assert len(learn("y ~ x + z + u + k + c", DATA).names) == 9
    with pytest.raises(LimitError, match="computes"):
        learn("y ~ x * z * u", DATA)


def result_or_credo_error(text):
    with suppress(CredoError):
        design = learn(text, DATA)
        matrix = centred(design, DATA, fitting=True)
        assert np.isfinite([*matrix.ravel(), *design.sd, *design.to_printed.values]).all()
        assert Design.from_fields(design.to_fields()).names == design.names


LEAVES = st.sampled_from([*"xxzzukabc.012", "0.5", "1e999", "'k'", "pi", "height", "`body mass`"])
SIGNS = [*"+++-**::/^|>%", "||", "=="]
SHAPES = ["({})", "-{}", "({} | c)", "poly({}, 2)", "spline({}, 3)", "C(k, ref={})", "I({})"]
SHAPES += [f"{name}({{}})" for name in ("log", "exp", "scale", "C", "offset", "hour")]
SHAPES += ["lump({}, 2)", "surv(y, {})", "censored(y, low={})", "interval({}, y)"]
TREES = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(str.format, st.sampled_from(SHAPES), inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(SIGNS), inner)
    ),
    max_leaves=8,
)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.just("y") | TREES, TREES)
def test_any_grammatical_formula_gives_a_result_or_a_credo_error(left, right):
    result_or_credo_error(f"{left} ~ {right}")


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(["", "y ~ "]), st.text() | st.text("xb1 ~+-*:/^|()`'\",.=C"))
def test_any_text_gives_a_result_or_a_credo_error(start, rest):
    result_or_credo_error(start + rest)
