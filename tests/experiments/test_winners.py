"""No winner is made by the prior, by blanks, by a refund, by a faulty split or by looking again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credo
from credo.experiments.arms import Arm
from credo.experiments.posteriors import posteriors
from credo.experiments.sequential import threshold

RELEASED = Path(__file__).parent / "fixtures"
ANSWERS = json.loads((RELEASED / "answers.json").read_bytes())


def rows(**arms):
    names = [name for name, values in arms.items() for _ in values]
    return {"arm": names, "y": np.concatenate([np.array(v, dtype=float) for v in arms.values()])}


@pytest.mark.parametrize("counts", [(0, 100_000, 0, 100), (5, 100_000, 0, 20), (1, 9000, 0, 3)])
def test_a_small_arm_that_has_seen_nothing_neither_wins_nor_loses(counts):
    k, n, _, m = counts
    amounts = rows(A=[30] * k + [0] * (n - k), B=[0] * m)
    tests = [
        credo.ab({"A": (k, n), "B": (0, m)}),
        credo.ab({"A": (n - k, n), "B": (m, m)}),
        credo.ab({"arm": ["A", "B"], "k": [k, 0], "t": [n, m]}, "k", "arm", exposure="t"),
        credo.ab(amounts, "y", "arm"),
    ]
    if k:
        tests.append(credo.ab(amounts | {"x": np.arange(n + m) % 3}, "y", "arm", covariate="x"))
    assert all(0.2 < test.p_best["B"] < 0.8 for test in tests)


def test_the_prior_gives_way_to_a_small_arm_that_converts():
    test = credo.ab({"A": (5, 100_000), "B": (10, 20)})
    assert (test.winner, test.posterior["B"].mean) == ("B", pytest.approx(0.5))
    assert test.posterior["A"].mean == pytest.approx(5e-5, rel=0.1)


@pytest.mark.parametrize(("rate", "sizes"), [(1e-4, (10**5, 100)), (0.003, (5000, 300))])
def test_equal_arms_of_unequal_size_seldom_have_a_winner(rate, sizes):
    """The exact chance, summed over what the arms could show. Jeffreys' prior gives up to 100%."""
    chance = 0.0
    for k in stats.binom(sizes[0], rate).ppf((np.arange(10) + 0.5) / 10):
        for j in range(6):
            won = credo.ab({"A": (k, sizes[0]), "B": (j, sizes[1])}).winner is not None
            chance += won * stats.binom(sizes[1], rate).pmf(j) / 10
    assert chance < 0.1


def winners_of_equal_revenue(sigmas, prior=None):
    """How often the larger arm wins, and how often the smaller does, with 40 buyers against 360."""
    rng, fields = np.random.default_rng(0), []
    for _ in range(2000):
        values = [
            rng.lognormal(-(sigma**2) / 2, sigma, n) * (rng.random(n) < 0.2)
            for sigma, n in zip(sigmas, (200, 1800), strict=True)
        ]
        sums = [
            (len(y), y.mean(), 0, y.std(), 0, y.max(), len(y), y.sum(), 1, 0, 0) for y in values
        ]
        each = posteriors("revenue", Arm(*np.transpose(sums)), prior, None).parameters
        fields.append([*each["shape"], each["rate"][0] / each["rate"].sum()])
    small, large, share = np.transpose(fields)
    larger_is_best = stats.beta.cdf(share, small, large)
    return np.mean(larger_is_best > 0.95), np.mean(larger_is_best < 0.05)


@pytest.mark.parametrize("sigma", [1.5, 2])
def test_heavy_tailed_revenue_seldom_makes_a_winner_of_either_arm(sigma):
    """By each arm's own spread alone, the larger wins in 7% to 11%."""
    assert max(winners_of_equal_revenue((sigma, sigma))) < 0.05 + 4 * (0.05 * 0.95 / 2000) ** 0.5


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("sigma", [0.01, 1, 1.5])
def test_skewed_measurements_seldom_make_a_winner_of_either_arm(sigma, sign):
    """By each arm's own spread alone, one arm wins in up to 18%."""
    rng, fields = np.random.default_rng(0), []
    for _ in range(2000):
        values = [sign * rng.lognormal(0, sigma, n) for n in (40, 360)]
        sums = [(len(y), y.mean(), 0, y.std(), y.min(), y.max()) for y in values]
        each = posteriors("mean", Arm(*np.transpose(sums)), None, None).parameters
        fields.append(np.diff(each["loc"])[0] / np.hypot(*each["scale"]))
    wins = [np.mean(side * np.array(fields) > stats.t.isf(0.05, 39)) for side in (1, -1)]
    assert max(wins) < 0.05 + 4 * (0.05 * 0.95 / 2000) ** 0.5


def test_a_small_arm_with_a_heavy_tail_of_its_own_is_not_made_more_certain():
    """Jeffreys' prior pools nothing. If pooling narrowed the arm, it would win in 7%, not 1%."""
    pooled, apart = (winners_of_equal_revenue((1.5, 0.5), prior) for prior in (None, "jeffreys"))
    assert pooled[1] <= apart[1] + 2 * (apart[1] / 2000) ** 0.5


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("refunds", [([], [-5, -0.5]), ([-5], [-0.5]), ([-0.01], [])])
def test_a_refund_changes_the_answer_only_by_its_size(refunds, sign):
    orders = [*np.linspace(20, 80, 15), *[0] * 285]
    before = credo.ab(rows(A=orders, B=[0] * 20), "y", "arm")
    table = rows(A=orders + refunds[0], B=[0] * 20 + refunds[1])
    table["y"] *= sign
    after = credo.ab(table, "y", "arm", better="higher" if sign > 0 else "lower")
    assert (after.kind, after.winner) == ("revenue", None)
    assert after.p_best["A"] == pytest.approx(before.p_best["A"], abs=0.04)


def test_revenue_with_large_refunds_is_close_to_the_bayesian_bootstrap():
    rng = np.random.default_rng(0)
    y = rng.lognormal(3, 0.7, 4000) * rng.choice([1, -1, 0], 4000, p=[0.1, 0.06, 0.84])
    test = credo.ab(rows(A=y[:2000], B=y[2000:]), "y", "arm")
    a, b = (rng.dirichlet(np.ones(2000), 3000) @ half for half in (y[:2000], y[2000:]))
    assert test.p_best["B"] == pytest.approx((b > a).mean(), abs=0.04)
    ends = np.quantile(a, [0.025, 0.975])
    assert test.posterior["A"].interval() == pytest.approx(ends, abs=0.3 * a.std())


@pytest.mark.parametrize("blank", ["", "-", "–", "N/A"])
def test_blanks_that_may_be_zeros_are_a_question(cli, tmp_path, blank):
    rng = np.random.default_rng(0)
    buyers = {"A": rng.normal(52, 9, 300).round(2), "B": rng.normal(49, 9, 500).round(2)}
    lines = [
        f"{arm},{y}" for arm, ys in buyers.items() for y in [*ys, *[blank] * (10**4 - len(ys))]
    ]
    (path := tmp_path / "t.csv").write_text("\n".join(["arm,y", *lines]))
    status, _, err = cli("ab", path, "y", "--by", "arm", "--state", tmp_path / "s.credo")
    assert (status, (tmp_path / "s.credo").exists()) == (2, False)
    assert '9,700 of 10,000 in "A"' in err
    assert '"B" wins' in cli("ab", path, "y", "--by", "arm", "--blanks", "zero").out
    zeros = rows(**{arm: [*ys, *[0] * (10**4 - len(ys))] for arm, ys in buyers.items()})
    for blanks, table in (("zero", zeros), ("drop", rows(**buyers))):
        found = credo.ab(path, "y", "arm", blanks=blanks)
        assert found.lift["B"] == pytest.approx(credo.ab(table, "y", "arm").lift["B"])
        assert found.diagnostics.ok


def test_few_blanks_are_left_out_unless_one_arm_has_more(tmp_path):
    values = [*range(1, 500)]
    even = rows(A=values + [None] * 9, B=values + [None] * 12)
    assert "21 rows with missing" in credo.ab(even, "y", "arm", state=tmp_path / "s").summary()
    later = credo.ab(state=tmp_path / "s", blanks="zero")  # The file still knows of them.
    assert later.table()["size"].to_list() == [508, 511]
    with pytest.raises(credo.DataError, match="Is a blank 0"):
        credo.ab(rows(A=values + [None] * 5, B=values + [None] * 45), "y", "arm")
    with pytest.raises(credo.DataError, match="Is a blank 0"):
        credo.ab({"arm": ["A", "B"] * 9, "y": ["paid", None, None] * 6}, "y", "arm", event="paid")


def test_the_split_is_checked_first(cli):
    words = "A=600/5985", "B=850/7072", "C=700/6918"
    status, out, _ = cli("ab", *words)
    assert (status, "wins" in out) == (3, False)
    assert "1 : 1 : 1" in " ".join(out.split())
    found = json.loads(cli("ab", *words, "--json").out)
    exact = stats.chisquare([5985, 7072, 6918]).statistic
    assert stats.chi2(2).isf(found["split"]["p_value"]) == pytest.approx(exact, rel=1e-3)
    for split in ("30/35/35", "c=35%, b=35%, a=30%", "any"):
        assert '"B" wins' in cli("ab", *words, "--split", split).out
    assert cli("ab", *words, "--split", "A=6,B=7,C=7,D=1").status == 3
    for split in ("1/1", "A=1,B=1", "half", "1/0/1"):
        assert "split=" in cli("ab", *words, "--split", split).err


@pytest.mark.parametrize(
    "plan", [(1, 1), (9, 1), (3, 7), (85, 15), (99, 1), (2, 1, 1), (45, 45, 10), (1,) * 30]
)
def test_a_usual_split_passes_and_a_lossy_one_fails(plan):
    sizes = np.random.default_rng(0).multinomial(400_000, np.divide(plan, sum(plan)))
    assert credo.ab({at: (9, n) for at, n in enumerate(sizes)}).diagnostics.ok
    sizes[0] *= 0.9
    assert not credo.ab({at: (9, n) for at, n in enumerate(sizes)}, split=plan).diagnostics.ok


@pytest.mark.parametrize(("arms", "looks"), [(2, 14), (2, 3000), (4, 100)])
def test_equal_arms_ever_have_a_winner_in_under_a_tenth_of_tests(arms, looks):
    """With a known variance, P(best) is at most that of beating the runner-up."""
    days = np.arange(1, looks + 1)
    walks = np.random.default_rng(0).normal(size=(arms, 1000, looks)).cumsum(axis=-1)
    second, first = np.sort(walks, axis=0)[-2:]
    scores, bar = (first - second) / np.sqrt(2 * days), [threshold(0.95, day) for day in days]
    assert (scores >= stats.norm.ppf(bar)).any(axis=1).mean() < 0.1
    assert (scores >= stats.norm.ppf(0.95)).any(axis=1).mean() > 0.2


def test_a_state_file_raises_the_bar_and_a_clear_lead_still_wins(cli, tmp_path):
    state = tmp_path / "s.credo"
    assert credo.ab({"A": (120, 1000), "B": (150, 1000)}, state=state).winner is None
    assert "needs 99.943%" in " ".join(cli("ab", "--state", state).out.split())
    assert '"B" wins' in cli("ab", "--state", state, "--one-look").out
    test = credo.ab({"A": (230, 2000), "B": (300, 2000)}, state=state)
    # Robbins's martingale, at three times the first size, is 1 / 0.1 on the boundary.
    ratio = stats.norm(0, 2).pdf(z := stats.norm.ppf(test.threshold)) / stats.norm.pdf(z)
    assert (test.winner, ratio) == ("B", pytest.approx(10))
    with pytest.raises(credo.ParameterError, match="state="):
        credo.ab({"A": (1, 9), "B": (2, 9)}, sequential=True)


def day(number, labels="day", size=3000):
    rng = np.random.default_rng(number)
    frame = pd.DataFrame({"arm": rng.choice(["A", "B"], size), "y": rng.binomial(1, 0.1, size)})
    extra = {"day": number, "id": np.arange(size) + 10**6 * number, "device": frame.index % 3}
    return frame if labels is None else frame.assign(**{labels: extra[labels]})


@pytest.mark.parametrize("labels", ["day", "id", "device", None])
def test_rows_that_were_counted_are_refused_wherever_they_stand(tmp_path, labels):
    state, (first, second, third) = tmp_path / "s.credo", (day(n, labels) for n in (1, 2, 3))
    for table in (first, second):
        credo.ab(table, "y", "arm", state=state)
    exports = [pd.concat([third, second, first]), pd.concat([third, second])]
    if labels in ("day", "id"):
        exports += [exports[1].sample(frac=1, random_state=0), first[::-1], second[second.y == 0]]
    for export in exports:
        with pytest.raises(credo.DataError, match="already counted"):
            credo.ab(export, state=state)
    assert credo.ab(third, state=state).table()["size"].sum() == 9000


@pytest.mark.parametrize("labels", ["device", None])
def test_new_rows_that_look_alike_are_counted(tmp_path, labels):
    for number in range(12):
        table = day(number, labels, 300)
        table["y"] *= np.random.default_rng(number).lognormal(3, 1, 300).round()
        test = credo.ab(table, "y", "arm", state=tmp_path / "s.credo")
    halves = [day(20, "day")[part] for part in (slice(1400), slice(1400, None))]
    assert [credo.ab(half, state=tmp_path / "s.credo") for half in halves][-1].kind == test.kind


@pytest.mark.parametrize("name", ANSWERS)
def test_a_released_file_keeps_its_answers(name, tmp_path):
    credo.load(RELEASED / f"{name}.credo").save(again := tmp_path / "again.credo")
    for test in (credo.load(again), credo.ab(state=RELEASED / f"{name}.credo")):
        expected = ANSWERS[name]
        assert [test.kind, test.winner] == [expected["kind"], expected["winner"]]
        assert list(test.p_best) == list(expected["p_best"])
        for figure in ("p_best", "expected_loss", "difference"):
            for arm, value in expected[figure].items():
                assert getattr(test, figure)[arm] == pytest.approx(value, rel=1e-7)


def test_a_released_state_knows_its_tables_and_goes_on_under_todays_rules(tmp_path):
    def released_day(number):
        at = np.arange(400)
        bought = (at * 7 + number) % 23 < np.where(at % 2, 4, 2)
        columns = {"day": number, "arm": ["A", "B"] * 200, "bought": bought * 1}
        return pd.DataFrame(columns | {"spent": bought * (5.0 + at % 11)})

    state = shutil.copy(RELEASED / "revenue-state.credo", tmp_path)
    with pytest.raises(credo.DataError, match="400 of these rows were already counted, as table 1"):
        credo.ab(pd.concat(map(released_day, (3, 2, 1))), state=state)
    test = credo.ab(released_day(3), state=state)
    whole = credo.ab(pd.concat(map(released_day, (1, 2, 3))), "spent", "arm")
    assert test.lift["B"] == pytest.approx(whole.lift["B"])
    assert test.threshold == threshold(0.95, 1.5)


def test_saved_results_remember_how_their_columns_were_read(cli, tmp_path):
    path, state, saved = (tmp_path / name for name in ("t.tsv", "s.credo", "p.credo"))
    path.write_text(
        "arm\ty\tse\n" + "".join(f"{'AB'[n % 2]}\t{n + 1}.250\t900\n" for n in range(8))
    )
    assert cli("ab", path, "y", "--by", "arm", "--decimal", ",", "--state", state).status == 0
    assert cli("shrink", path, "y", "--se", "se", "--decimal", ",", "--save", saved).status == 0
    path.write_text("arm\ty\tse\nA\t4.250\t900\nB\t5.250\t900\n")
    assert credo.ab(path, state=state).table()["observed"].to_list() == pytest.approx([4250, 5250])
    assert credo.load(saved).table(path)["raw"].to_list() == [4250, 5250]


def test_a_series_plans_the_split_by_name():
    test = credo.ab({"A": (10, 100), "B": (90, 900)}, split=pd.Series({"B": 9, "A": 1}))
    assert test.diagnostics.ok
