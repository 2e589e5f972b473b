"""Names and labels mean the same, in whatever order or spelling they come."""

import numpy as np
import pandas as pd
import pytest

import credo
from credo.errors import DataError, ParameterError

JOINT = credo.MultivariateNormal({"a": 0, "b": 10}, [1, 4])
ONLY_B = pd.Series({"b": 1.0, "a": 0.0})
COV = pd.DataFrame([[4.0, 0], [0, 1]], index=["b", "a"], columns=["b", "a"])


def test_a_series_or_frame_in_another_order_is_matched_by_name():
    assert JOINT.affine(ONLY_B) == credo.Normal(10, 2)
    assert JOINT.affine(ONLY_B.to_frame().T).mean == pytest.approx([10])
    assert (JOINT + ONLY_B).mean == pytest.approx([0, 11])
    assert JOINT.observe(12 * ONLY_B, noise=COV).mean == pytest.approx([0, 11])
    assert credo.MultivariateNormal({"a": 0, "b": 10}, pd.Series({"b": 4, "a": 1})) == JOINT
    belief = credo.Belief(credo.MultivariateNormal, cov=COV).update({"a": [1.0], "b": [3.0]})
    assert belief.posterior.marginal("b") == credo.Normal(3, 2)
    wishart = credo.Wishart(5, COV, names=["a", "b"])
    assert wishart.logpdf(COV) == wishart.logpdf([[1, 0], [0, 4]])
    both = credo.Belief(credo.MultivariateNormal, names=["a", "b"]).update([[1, 2], [2, 9]])
    by_name, in_place = (both.log_likelihood(mean=[1, 4], cov=cov) for cov in (COV, [1, 4]))
    assert by_name == pytest.approx(in_place)
    shares = {"a": [0.1, 0.2], "b": [0.9, 0.8]}
    assert credo.Dirichlet.fit(shares, alpha={"b": 7, "a": 3}).alpha.tolist() == [3, 7]


@pytest.mark.parametrize("family", [credo.Categorical, credo.Dirichlet])
def test_a_mixture_refuses_names_in_two_orders(family):
    with pytest.raises(ParameterError, match="same order"):
        credo.Mixture([family({"a": 0.9, "b": 0.1}), family({"b": 0.9, "a": 0.1})])


def test_numbers_are_labels_where_an_index_would_name_another():
    assert credo.Categorical.fit([1, 1, 1, 2], labels=[1, 2, "3+"]).p.tolist() == [0.75, 0.25, 0]
    assert credo.Categorical([0.5, 0.3, 0.2], labels=[0, 1, "2+"]).pmf(2) == pytest.approx(0.2)


def test_labels_that_spell_numbers_have_their_moments():
    assert credo.Categorical.fit({"x": [-1, 1, 1, 1]}, column="x").mean == pytest.approx(0.5)
    belief = credo.Belief(credo.Categorical, prior=credo.Dirichlet({1: 1, 5: 1})).update([5, 5])
    assert belief.predictive.mean == pytest.approx(4)


def test_the_shares_that_pandas_counts_keep_their_labels():
    assert credo.Categorical(pd.Series([7, 7, 7, 3]).value_counts(normalize=True)).pmf(7) == 0.75


def test_rows_whose_index_is_in_another_order_are_refused():
    rows = pd.DataFrame({"a": [1, 2, 4.0], "b": [0, 3, 1.0]})
    turned = pd.Series([1, 1, 5], index=[2, 1, 0])
    three = credo.MultivariateNormal({"a": 0, "b": 0, "c": 0}, 1)
    for call in (
        lambda: credo.MultivariateNormal.fit(rows, turned),
        lambda: three.given({"a": rows["a"], "b": turned}),
        lambda: credo.topics(pd.Series(["cats purr", "cats nap", "bonds"]), 2, weights=turned),
    ):
        with pytest.raises(DataError, match="different indexes"):
            call()


AB, ROWS = {"a", "b"}, {"a": [1, 2, 6], "b": [0, 4, 2]}


@pytest.mark.parametrize(
    "call",
    [
        lambda: credo.MultivariateNormal([0, 1], 1, names=AB),
        lambda: credo.MultivariateNormal({"a": 0, "b": 1}, 1).marginal(AB),
        lambda: credo.MultivariateNormal({"a": 0, "b": 1}, 1).affine(np.eye(2), names=AB),
        lambda: credo.MultivariateNormal.fit(ROWS, columns=AB),
        lambda: credo.Wishart(3, np.eye(2), names=AB),
        lambda: credo.Dirichlet([1, 2], names=AB),
        lambda: credo.Categorical([0.2, 0.8], AB),
        lambda: credo.Categorical.fit([0, 1, 1], labels=AB),
        lambda: credo.estimate(credo.Categorical, [0, 1, 1], labels=AB),
        lambda: credo.Belief(credo.Categorical, labels=AB),
        lambda: credo.Belief(credo.MultivariateNormal, cov=[1, 2], names=AB),
        lambda: credo.Belief("linear", names=AB),
        lambda: credo.Belief(credo.MultivariateNormal).update(ROWS, column=AB),
        lambda: credo.ProbabilityTable(AB, [[0.1, 0.2], [0.3, 0.4]]),
        lambda: credo.ProbabilityTable("x", [0.2, 0.8], levels={"x": AB}),
        lambda: credo.regress("y ~ 1", {"y": ["a", "b"]}, levels=AB),
        lambda: credo.ab({"A": (10, 100), "B": (90, 900)}, split={1, 9}),
        lambda: credo.topics(np.ones((4, 2)), 2, vocabulary=AB),
    ],
)
def test_a_set_is_refused_where_order_has_a_meaning(call):
    with pytest.raises(credo.ParameterError, match="a set has none"):
        call()


def test_a_set_is_sorted_where_order_has_no_meaning():
    names = "fedcba"
    table = credo.ProbabilityTable.from_data({name: [0, 1] for name in names}, set(names))
    assert table.variables == tuple(sorted(names))
