import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import credo
from tests.regression import worlds

TABLE = {
    "a": [1, 2, 3, 4, 5, 6],
    "b": [2, 4, 6, 8, 10, 12],
    "c": [7] * 6,
    "g": ["red", "red", "green", "green", "blue", "blue"],
    "y": [1, 3, 2, 5, 4, 6],
    "k": [0, 1, -1, 1, 0, 1],
    "e": [0, 1, 0, 1, 1, 0],
}


@pytest.mark.parametrize(
    ("formula", "keywords", "message"),
    [
        ("y ~ a + b", {"method": "mle"}, '"a" and "b" are exactly collinear'),
        ("e ~ a + b", {"method": "mle"}, '"a" and "b" are exactly collinear'),
        ("y ~ a + c", {"method": "mle"}, '"c" is the same in every row'),
        ("k ~ a", {"family": "poisson"}, '"k" is -1 in row 3'),
        ("k ~ a", {"family": "logistic"}, 'holds "-1", "0" and "1"'),
        ("g ~ a", {"family": "normal"}, 'needs numbers, but "g" holds'),
        ("y ~ 1", {"trials": "a"}, '"y" is 3 in row 2'),
        ("y ~ 1", {"trials": "e"}, '"y" is 1 in row 1'),
        ("y ~ a", {"se": "e"}, '"e" is 0 in row 1'),
        ("y ~ a", {"weights": "k"}, "row 3"),
        ("y ~ a", {"weights": [1] * 6}, "name of one column"),
        ("y ~ a", {"event": 1}, "takes no event="),
        ("e ~ a", {"event": "maybe"}, 'event "maybe" is not a value'),
        ("g ~ a", {"levels": ["red", "gren", "blue"]}, 'holds "green".*Did you mean "gren"'),
        ("y ~ a", {"family": "logit"}, 'Did you mean "logistic"'),
        ("y ~ a", {"famly": "normal"}, 'Did you mean "family"'),
        ("y ~ a", {"priors": {"sigm": 1}}, 'Did you mean "sigma"'),
        ("y ~ a", {"priors": {"a": credo.Poisson(1)}}, "continuous distribution"),
        ("y ~ a", {"priors": {"sigma": -1}}, "must be positive"),
        ("y ~ a", {"priors": {"a": credo.Normal(0, 1)}, "method": "mle"}, "uses no prior"),
        ("e ~ 0 + offset(a)", {}, "nothing to estimate"),
        ("b ~ a + I(a + 1)", {}, "collinear, and they give the outcome exactly"),
        ("y ~ a", {"prob": 95}, "between 0 and 1"),
        ("y ~ aa", {}, 'no column "aa". Did you mean "a"'),
    ],
)
def test_an_error_names_its_cause(formula, keywords, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.regress(formula, TABLE, **keywords)


def test_collinear_columns_have_a_posterior_and_a_note():
    fit = credo.regress("y ~ a + b", TABLE, rng=0)
    assert fit.diagnostics.ok
    assert '"a" and "b" are exactly collinear' in fit.summary()
    assert fit.coef["a"] + 2 * fit.coef["b"] == pytest.approx(31 / 35, abs=0.05)
    fixed = credo.regress("y ~ a + b", TABLE, method="mle", priors={"b": 0})
    assert fixed.coef["a"] == pytest.approx(31 / 35)


def test_a_factor_nested_in_another_is_collinear():
    town = np.arange(600) % 150
    table = {"town": town, "region": town // 25, "y": np.random.default_rng(0).normal(size=600)}
    with pytest.raises(credo.FitError, match=r"region\[1\].*collinear"):
        credo.regress("y ~ C(region) + C(town)", table, method="mle")


def test_an_unseen_level_is_named():
    with pytest.raises(credo.DataError, match=r'"g" is "gren" in row 2.*Did you mean "green"'):
        credo.regress("y ~ g", TABLE, method="mle").predict({"g": ["red", "gren"]})


def test_a_model_that_is_too_large_is_refused():
    ids = np.arange(14_000)
    table = {"a": ids // 2, "b": ids % 7000, "y": ids % 3}
    with pytest.raises(credo.LimitError, match="an id"):
        credo.regress("y ~ C(a) + C(b)", table)


def test_a_fit_does_not_change():
    fit = credo.regress("y ~ a", TABLE, rng=0)
    with pytest.raises(TypeError):
        fit.coef["a"] = 0
    with pytest.raises(ValueError, match="read-only"):
        fit.draws["a"][0, 0] = 0


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(*[st.sampled_from([0, 0, 1, 1, 2, 3, 1e-9, 1e9, None])] * 3), max_size=9),
    st.sampled_from(worlds.ALL),
    st.sampled_from(
        ["y ~ a", "y ~ a * b", "y ~ 0 + a", "y ~ C(b)", "y ~ 0 + (1 | b)", "y ~ (a | b)"]
    ),
    st.sampled_from(["mle", "map"]),
)
def test_any_small_table_gives_a_fit_or_a_clear_error(rows, family, formula, method):
    table = {name: np.array([row[i] for row in rows], float) for i, name in enumerate("yab")}
    try:
        fit = credo.regress(formula, table, family=family, method=method)
    except credo.CredoError:
        return
    assert fit.loglik > -np.inf
    assert "nan" not in repr(fit)
