import json
import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import integrate, stats

import credo

TOTALS = {"A": (120, 1000), "B": (150, 1000)}


def visits(seed=0, rows=400):
    rng = np.random.default_rng(seed)
    bought = rng.random(rows) < 0.3
    return pd.DataFrame(
        {
            "arm": rng.choice(["control", "blue", "green"], rows),
            "bought": bought,
            "spent": (bought * rng.lognormal(3, 1, rows)).round(2),
            "clicks": rng.poisson(3, rows),
            "score": rng.normal(0, 10, rows).round(3),
        }
    )


def assert_same(first, second, tolerance=1e-7):
    assert first.kind == second.kind
    numbers = (np.array(test.table())[:, 1:].astype(float) for test in (first, second))
    np.testing.assert_allclose(*numbers, rtol=tolerance, atol=1e-9)


@pytest.mark.parametrize(
    "counts", [(3, 20, 8, 25), (0, 5, 1, 300), (40, 40, 7, 7), (2, 20, 130, 1200)]
)
def test_the_chance_of_being_best_is_the_exact_sum(counts):
    def beta(a, b):
        return Fraction(math.factorial(a - 1) * math.factorial(b - 1), math.factorial(a + b - 1))

    (a, b), (c, d) = ((k + 1, n - k + 1) for k, n in (counts[:2], counts[2:]))
    exact = sum(beta(a + i, b + d) / ((d + i) * beta(1 + i, d) * beta(a, b)) for i in range(c))
    test = credo.ab({"A": counts[:2], "B": counts[2:]}, prior=credo.Beta(1, 1))
    assert test.p_best["B"] == pytest.approx(float(exact), abs=1e-9)
    assert test.p_beats_control["B"] == pytest.approx(float(exact), abs=1e-9)
    gap = test.expected_loss["A"] - test.expected_loss["B"]
    assert gap == pytest.approx(c / (c + d) - a / (a + b), abs=1e-9)


@pytest.mark.parametrize("control", "AB")
@pytest.mark.parametrize("counts", [(1200, 30_000, 1290, 30_000), (4, 40, 130_000, 10**6)])
def test_large_and_uneven_arms_agree_with_scipys_quadrature(counts, control):
    totals = {"A": counts[:2], "B": counts[2:]}
    test, other = (
        credo.ab(totals, control=control, prior="jeffreys"),
        "B" if control == "A" else "A",
    )
    a, b = (stats.beta(k + 0.5, n - k + 0.5) for k, n in totals.values())

    def b_above(function):
        return integrate.quad(lambda u: a.cdf(function(b.ppf(u))), 0, 1, epsabs=1e-9)[0]

    assert test.p_best["B"] == pytest.approx(b_above(float), abs=1e-8)
    assert test.p_beats_control[other] == pytest.approx(test.p_best[other], abs=1e-8)
    ratio, gap = 1 + test.lift[other].lower, test.difference[other].upper
    if control == "A":
        levels = 1 - b_above(lambda x: x / ratio), 1 - b_above(lambda x: x - gap)
    else:
        levels = b_above(lambda x: x * ratio), b_above(lambda x: x + gap)
    assert levels == pytest.approx((0.025, 0.975), abs=1e-7)


def test_a_vast_lift_keeps_its_digits():
    """With so few successes, each rate is nearly a gamma, and their ratio a beta prime."""
    test = credo.ab({"A": (0, 10**8), "B": (1, 10**8)}, prior=credo.Beta(0.1, 1), prob=0.99)
    expected = stats.betaprime(1.1, 0.1).isf(0.005)
    assert test.lift["B"].upper == pytest.approx(expected, rel=1e-4)
    assert expected > 1e20


def test_lift_and_loss_agree_with_scipys_quadrature():
    # Half a conversion, at the pooled odds for the lower arm and at its own for the higher.
    a, b = stats.beta(120.5, 880 + 1730.5 / 270.5 / 2), stats.beta(150.5, 850 + 850 / 150 / 2)
    test = credo.ab(TOTALS)

    def over_a(function):
        return integrate.quad(lambda x: a.pdf(x) * function(x), 0.03, 0.25, epsabs=1e-12)[0]

    for level, lift, gap in zip(
        (0.5, 0.025, 0.975), test.lift["B"], test.difference["B"], strict=True
    ):
        assert over_a(lambda x, r=lift: b.cdf(x * (1 + r))) == pytest.approx(level, abs=1e-7)
        assert over_a(lambda x, d=gap: b.cdf(x + d)) == pytest.approx(level, abs=1e-7)
    loss = integrate.quad(lambda x: b.cdf(x) * a.sf(x), 0.03, 0.25, epsabs=1e-13)[0]
    assert test.expected_loss["B"] == pytest.approx(loss, rel=1e-6)


@pytest.mark.parametrize("better", ["higher", "lower"])
@pytest.mark.parametrize(
    ("outcome", "kind"),
    [("bought", "conversion"), ("clicks", "count"), ("score", "mean"), ("spent", "revenue")],
)
def test_three_arms_agree_with_draws(outcome, kind, better):
    test = credo.ab(visits(), outcome, "arm", kind=kind if kind == "count" else None, better=better)
    assert (test.kind, test.control) == (kind, "control")
    count, sign, rng = 40_000, 1 if better == "higher" else -1, np.random.default_rng(1)
    draws = {arm: each.sample(count, rng) for arm, each in test.posterior.items()}
    top, error = np.max([sign * x for x in draws.values()], axis=0), 4.5 * 0.5 / count**0.5
    for arm, x in draws.items():
        losses = top - sign * x
        assert test.p_best[arm] == pytest.approx((losses == 0).mean(), abs=error)
        assert abs(test.expected_loss[arm] - losses.mean()) < 4.5 * losses.std() / count**0.5
    gaps = draws["blue"] - draws["control"]
    assert test.p_beats_control["blue"] == pytest.approx((sign * gaps > 0).mean(), abs=error)
    assert (gaps < test.difference["blue"].median).mean() == pytest.approx(0.5, abs=error)
    assert math.isnan(test.lift["blue"].median) == (kind == "mean")


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        ("revenue", lambda rng, n: rng.lognormal(0, 1.5, n)),
        (None, lambda rng, n: rng.lognormal(0, 1.5, n) * (rng.random(n) < 0.2)),
        ("count", lambda rng, n: rng.negative_binomial(0.5, 0.1, n)),
    ],
)
def test_equal_arms_have_a_winner_in_about_a_tenth_of_tests(kind, draw):
    """Each table holds 50 A/A tests of 300 rows an arm, whose posteriors are compared in pairs."""
    rng, arms, winners = np.random.default_rng(2), np.arange(100).repeat(300), []
    levels = (np.arange(200) + 0.5) / 200
    for _ in range(12):
        test = credo.ab({"arm": arms, "y": draw(rng, len(arms))}, "y", "arm", kind=kind)
        each = test._posteriors
        chances = each.pick(slice(50)).cdf(each.pick(slice(50, 100)).quantile(levels[:, None]))
        winners.extend(abs(chances.mean(axis=0) - 0.5) > 0.45)
    assert abs(np.mean(winners) - 0.1) < 3 * (0.09 / len(winners)) ** 0.5


def test_revenue_is_close_to_the_bayesian_bootstrap():
    table, rng = visits(rows=900), np.random.default_rng(3)
    test = credo.ab(table, "spent", "arm")
    draws = {
        arm: rng.dirichlet(np.ones(len(x)), 4000) @ x for arm, x in table.groupby("arm")["spent"]
    }
    for arm, x in draws.items():
        assert test.posterior[arm].interval() == pytest.approx(
            np.quantile(x, [0.025, 0.975]), abs=0.4 * x.std()
        )


def test_totals_and_weights_give_what_rows_give():
    table = visits()
    for outcome, kind in (("score", "mean"), ("spent", "revenue")):
        totals = table.groupby(["arm", "clicks"])[outcome].agg(["mean", "std", "size"]).fillna(0)
        test = credo.ab(totals.reset_index(), "mean", "arm", trials="size", sd="std", kind=kind)
        assert_same(test, credo.ab(table, outcome, "arm"))
    rows = credo.ab(table, "bought", "arm")
    totals = table.groupby("arm")["bought"].agg(["sum", "size"]).reset_index()
    assert_same(rows, credo.ab(totals, "sum", "arm", trials="size"))
    counted = table.value_counts(["arm", "bought"]).reset_index()
    assert_same(rows, credo.ab(counted, "bought", "arm", weights="count"))
    worded = table.assign(status=np.where(table["bought"], "Paid", "left"))
    assert_same(rows, credo.ab(worded, "status", "arm", event="paid"))
    events = credo.ab({"arm": [1, 2], "k": [7, 12], "t": [2, 2.5]}, "k", "arm", exposure="t")
    assert events.posterior["2"] == credo.Gamma(12.5, rate=2.5 + 0.5 / 4.8)


def test_units_and_offsets_change_nothing():
    table = visits()
    table["score"] = (table["score"] * 8).round() / 8
    moved = table.assign(spent=table["spent"] * 1e-100, score=table["score"] + 1e12)[::-1]
    for outcome in ("spent", "score"):
        first, second = (credo.ab(each, outcome, "arm").p_best for each in (table, moved))
        assert first == pytest.approx(second, abs=1e-9)


def test_an_arm_with_no_orders_is_still_compared():
    table = {"arm": ["a"] * 200 + ["b"] * 10, "spent": [0, 0, 0, 0, 25.0] * 40 + [0] * 10}
    assert 0.9 < credo.ab(table, "spent", "arm").p_best["a"] < 0.99


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"A": (12, 10), "B": (1, 10)}, {}, "12 successes in 10 trials"),
        ({"A": (1, 10)}, {}, "two arms"),
        ({"A": (1, 10), "B": (0, 0)}, {}, '"B" needs at least 1 more row'),
        (TOTALS, {"control": "C"}, 'no arm "C"'),
        (TOTALS, {"prior": credo.Normal(0, 1)}, "not conjugate"),
        (TOTALS, {"kind": "mean"}, "sd="),
        (TOTALS, {"beter": "lower"}, 'Did you mean "better"'),
        (visits(), {"outcome": "arm", "by": "clicks", "event": "red"}, 'No row of "arm" is "red"'),
        (visits(), {}, "Name the outcome"),
        (visits(), {"outcome": "spent", "by": "arm", "kind": "count"}, "whole number"),
        (visits(), {"outcome": "clicks", "by": "score"}, "100 arms"),
        ({"g": ["a", "b"], "y": [120, 150]}, {"outcome": "y", "by": "g"}, "totals"),
    ],
)
def test_bad_input_is_named(data, options, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.ab(data, **options)


def test_a_state_file_carries_a_test_and_counts_no_table_twice(cli, tmp_path):
    state, days = tmp_path / "test.credo", [visits(seed) for seed in range(2)]
    first, second, copy, grown, bad = (tmp_path / f"{name}.csv" for name in "abcde")
    days[0].to_csv(first, index=False)
    days[1].assign(arm=days[1]["arm"].str.upper()).to_csv(second, index=False)
    days[0].iloc[:, ::-1].to_csv(copy, index=False, sep=";", decimal=",")
    pd.concat(days).to_csv(grown, index=False)
    bad.write_text("arm,bought\nblue,1\ngreen,12\n")
    assert cli("ab", first, "bought", "--by", "arm", "--state", state).status == 0
    assert "from 2 tables" in cli("ab", second, "--state", state).out
    assert_same(credo.load(state), credo.ab(pd.concat(days), "bought", "arm"))

    stored = state.read_bytes()
    for words, message in [
        ([first], "already counted, as table 1"),
        ([copy], "already counted, as table 1"),
        ([grown], "400 of these rows were already counted"),
        ([bad], "is 12 in row 2"),
        ([grown, "spent", "--by", "arm"], 'outcome is "bought"'),
    ]:
        status, out, err = cli("ab", *words, "--state", state)
        assert (status, out, state.read_bytes()) == (2, "", stored)
        assert message in err
    assert cli("ab", "--state", state).out == cli("show", state).out
    assert "from 3 tables" in cli("ab", first, "--state", state, "--again").out
    assert "from 4 tables" in cli("ab", "blue=1/5", "green=2/5", "--state", state).out


def test_a_first_day_with_too_few_rows_is_kept(tmp_path):
    table, state = visits(), tmp_path / "test.credo"
    assert "two arms" in credo.ab(table[:1], "score", "arm", control="green", state=state).summary()
    assert_same(credo.ab(table[1:], state=state), credo.ab(table, "score", "arm", control="green"))


def test_the_command_takes_totals_and_speaks_plainly(cli, tmp_path):
    status, out, _ = cli("ab", "120/1,000", "150/1000", "--plot", tmp_path / "arms.svg")
    assert status == 0
    assert '"B" wins, and is 97.5% likely to be best.' in out
    assert "B: 97.5% chance of being best" in (tmp_path / "arms.svg").read_text()
    record = json.loads(cli("ab", "x=3/10", "y=4/10", "--prior", "Beta(1, 1)", "--json").out)
    assert (record["winner"], record["arms"][1]["mean"]) == (None, pytest.approx(5 / 12))
    assert record["sentence"].startswith("No clear winner yet")
    pyplot.close("all")


@pytest.mark.parametrize("totals", [{"A": (10, 10), "B": (30, 30)}, {"A": (0, 10), "B": (0, 30)}])
def test_rates_that_round_to_an_end_are_refused(totals):
    with pytest.raises(credo.FitError, match="too near 0 or 1"):
        credo.ab(totals, prior=credo.Beta(0.001, 0.001)).summary()
    chances = credo.ab(totals, prior=credo.Beta(0.2, 0.2)).p_best
    assert sum(chances.values()) == pytest.approx(1, abs=1e-5)
