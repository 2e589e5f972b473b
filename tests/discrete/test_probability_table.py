from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

import credo
from credo import ProbabilityTable
from credo.data.chunks.base import Chunks
from credo.data.table import as_table

ILL = ProbabilityTable("ill", {"yes": 0.001, "no": 0.999})
TEST = ProbabilityTable(
    "test", {"yes": {"+": 0.95, "-": 0.05}, "no": {"+": 0.02, "-": 0.98}}, given="ill"
)


def random_table(rng, name, sizes, given=()):
    shape = [sizes[parent] for parent in given]
    return ProbabilityTable(name, rng.dirichlet(np.ones(sizes[name]), shape), given=given)


def test_a_positive_test_for_a_rare_disease():
    exact = float(Fraction(95, 95 + 2 * 999))
    assert round(exact, 4) == 0.0454
    for joint in (ILL * TEST, TEST * ILL):
        assert joint.given(test="+").probability(ill="yes") == pytest.approx(exact, 1e-14)
        reversed_ = joint.conditional("test")
        assert reversed_.given({"test": "+"}).probability(ill=True) == pytest.approx(exact, 1e-14)
    twice = ILL.update(TEST, test="+").update(TEST, test="+")
    assert twice.probability(ill="yes") == pytest.approx(95**2 / (95**2 + 4 * 999), 1e-14)


@pytest.mark.parametrize("seed", range(5))
def test_a_network_agrees_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    sizes = dict(zip("abcd", rng.integers(2, 5, 4), strict=True))
    a, b = random_table(rng, "a", sizes), random_table(rng, "b", sizes)
    c, d = random_table(rng, "c", sizes, ["b", "a"]), random_table(rng, "d", sizes, ["c"])
    joint = d * c * b * a
    cells = {
        (i, j, k, m): a.p[i] * b.p[j] * c.p[j, i, k] * d.p[k, m]
        for i, j, k, m in product(*map(range, sizes.values()))
    }
    seen = {key: p for key, p in cells.items() if key[3] == 1 and key[1] in (0, 1)}
    want = sum(p * key[0] * key[2] for key, p in seen.items()) / sum(seen.values())
    assert joint.given(d=1, b=[0, 1]).expect(lambda c, a: a * c) == pytest.approx(want, 1e-13)
    assert joint.entropy() == pytest.approx(-sum(p * np.log(p) for p in cells.values()), 1e-13)
    assert joint.mode == dict(zip("abcd", max(cells, key=cells.get), strict=True))
    assert joint.independent("a", "b")
    assert not joint.independent("a", "b", given="d")
    assert joint.independent(["a", "b"], "d", given="c")
    parts = [joint.marginal(names).entropy() for names in ("a", "d", ["a", "d"])]
    assert joint.mutual_information("a", "d") == pytest.approx(np.dot(parts, [1, 1, -1]), abs=1e-14)


def test_dependence_shows_however_rare_and_without_correlation():
    rare = ProbabilityTable("a", [1, 1e-200])
    assert not (rare * ProbabilityTable("b", [[1, 1e-9], [1, 2e-9]], given="a")).independent(
        "a", "b"
    )
    square = ProbabilityTable(["x", "y"], {(x, x * x): 1 / 3 for x in (-1, 0, 1)})
    assert square.expect(lambda x, y: x * y) == square.expect("x") == 0
    assert not square.independent("x", "y")


def test_levels_are_matched_by_value_and_not_by_order():
    flipped = ProbabilityTable("ill", {"no": 0.999, "yes": 0.001})
    assert (flipped * TEST).probability(test="+") == pytest.approx(0.02093, 1e-14)
    with pytest.raises(credo.ParameterError, match='no level "yse"'):
        ProbabilityTable("ill", {"no": 0.999, "yse": 0.001}) * TEST


def test_rows_weights_and_chunks_give_the_same_table():
    rows = pd.DataFrame(
        {"g": ["b", "a", "b", None, "a"], "x": [10, 2, 2, 2, 2], "n": [3, 1, 1, 9, 3]}
    )
    repeated = pl.from_pandas(rows.loc[rows.index.repeat(rows.n)])
    chunks = Chunks([as_table(rows[:1]), as_table(rows[3:4]), as_table(rows.iloc[[1, 2, 4]])], ())
    for data, weights in [(rows, "n"), (repeated, None), (chunks, "n")]:
        table = ProbabilityTable.from_data(data, ["g", "x"], weights=weights)
        assert dict(table.levels) == {"g": ("a", "b"), "x": (2, 10)}
        np.testing.assert_array_equal(table.p, np.array([[4, 0], [1, 3]]) / 8)


def test_a_setting_that_was_never_seen_is_undefined_and_not_guessed():
    rows = {"a": [0, 0, 1], "b": [0, 1, 0], "c": ["u", "v", "u"]}
    c = ProbabilityTable.from_data(rows, "c", given=["a", "b"])
    assert "undefined" in c.summary()
    assert (ProbabilityTable.from_data(rows, ["a", "b"]) * c).probability(c="v") == 1 / 3
    with pytest.raises(credo.ParameterError, match="a = 1, b = 1"):
        ProbabilityTable(["a", "b"], np.full((2, 2), 0.25)) * c


def test_draws_frames_plots_and_files(tmp_path):
    joint = ProbabilityTable("ill", {"yes": 0.3, "no": 0.7}) * TEST
    again = ProbabilityTable.from_data(joint.sample(20_000, rng=0), ["ill", "test"])
    p = joint.probability(ill="yes", test="-")
    assert abs(again.probability(ill="yes", test="-") - p) < 4 * np.sqrt(p / 20_000)
    assert joint.to_frame().row(1) == ("yes", "-", pytest.approx(0.015))
    assert [bar.get_height() for bar in ILL.plot().patches] == [0.001, 0.999]
    assert TEST.plot().get_title(loc="left") == "P(test | ill)"
    TEST.save(tmp_path / "test.credo")
    assert repr(credo.load(tmp_path / "test.credo")) == repr(TEST)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ProbabilityTable("a", {"x": 0.5, "y": 0.6}), "sum to 1.1"),
        (lambda: ProbabilityTable("a", [np.nan, np.nan]), "sum to nan"),
        (lambda: ProbabilityTable("a", [1.5, -0.5]), "a = 1 is -0.5"),
        (lambda: ProbabilityTable("a", [[1, 0], [0.2, 0.2]], given="b"), "given b = 1 must"),
        (lambda: ProbabilityTable("a", {"x": 1}, given="b"), "under 2 key"),
        (lambda: ProbabilityTable("a", {}), "under 1 key"),
        (lambda: ProbabilityTable("a", [1], levels={"a": ["x", "y"]}), "shape"),
        (lambda: ILL * ILL, "one table"),
        (lambda: TEST * (ILL * TEST).conditional("test"), "depend on the other"),
        (lambda: (ILL * TEST).given(tset="+"), 'Did you mean "test"'),
        (lambda: ILL.given(ill="yes"), "not given"),
        (lambda: ProbabilityTable(["a", "b"], [[0.5, 0.5], [0, 0]]).given(a=1), "probability 0"),
        (lambda: TEST.probability(test="+"), 'depends on "ill"'),
        (lambda: ILL.expect("ill"), "needs numbers"),
        (lambda: ProbabilityTable.from_data(dict.fromkeys("abc", range(999)), [*"abc"]), "limits"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(credo.CredoError, match=message):
        call()


def test_a_divergence_matches_levels_however_they_are_spelled():
    seen = credo.ProbabilityTable.from_data({"ill": [True, False, False, False]}, "ill")
    guess = credo.ProbabilityTable("ill", {True: 0.1, False: 0.9})
    assert seen.kl(guess) == pytest.approx(0.25 * np.log(2.5) + 0.75 * np.log(0.75 / 0.9))
    assert seen.kl(credo.ProbabilityTable("ill", {False: 1.0})) == np.inf
