"""Segments, covariates from before the test, and the size of a test."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import credo
from credo.experiments.sequential import visitors_needed


def visitors(seed=0, rows=3000, effect=0.1):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"arm": rng.choice(["A", "B"], rows), "before": rng.normal(10, 2, rows)})
    frame["device"] = rng.choice(["phone", "desk", None], rows, p=[0.6, 0.3, 0.1])
    treated = frame.arm == "B"
    frame["y"] = 0.8 * frame.before + effect * treated + rng.normal(size=rows)
    frame["bought"] = rng.random(rows) < 0.2 + 0.1 * treated * (frame.device == "phone")
    return frame


def test_each_segment_is_the_test_of_its_own_rows(cli, tmp_path):
    frame = visitors()
    frame.loc[:9, "device"] = "(blank)"
    test = credo.ab(frame, "bought", "arm", segment="device")
    assert test.lift["B"] == pytest.approx(credo.ab(frame, "bought", "arm").lift["B"])
    for name, part in frame.fillna("(blank)").groupby("device"):
        own = credo.ab(part, "bought", "arm")
        assert test.segments[name].lift["B"] == pytest.approx(own.lift["B"])
        assert test.segments[name].threshold == pytest.approx(1 - 0.05 / 3)
    assert [part.winner for part in test.segments.values()] == [None, None, "B"]
    assert list(test.table(segments=True).query("winner").segment) == ["phone"]

    for number, part in enumerate((frame[:1000], frame[1000:])):
        part.to_csv(path := tmp_path / "day.csv", index=False)
        first = [] if number else ["bought", "--by", "arm", "--segment", "device"]
        out = cli("ab", path, *first, "--state", tmp_path / "s.credo", "--json").out
    phone = json.loads(out)["segments"]["phone"]["arms"][1]
    assert phone["lift"] == pytest.approx(test.segments["phone"].lift["B"].median)
    assert "within a segment needs" in credo.load(tmp_path / "s.credo").summary()
    assert "segment is" in cli("ab", path, "--segment", "y", "--state", tmp_path / "s.credo").err


def test_heterogeneity_is_the_wald_test_of_an_interaction():
    frame = visitors(1).dropna()
    fit = smf.ols("y ~ arm * device", frame).fit(cov_type="HC2")
    test = credo.ab(frame, "y", "arm", segment="device")
    assert test.heterogeneity == pytest.approx(fit.pvalues.iloc[-1], rel=1e-6)


def test_a_segment_without_both_arms_is_named_and_a_skewed_mix_fails_the_check():
    frame = visitors()
    frame.loc[frame.arm.eq("A").idxmax(), "device"] = "watch"
    test = credo.ab(frame, "bought", "arm", segment="device")
    assert 'too few rows to compare in "watch"' in test.summary()
    frame.loc[frame.arm.eq("A") & (frame.index < 600), "device"] = "desk"
    test = credo.ab(frame, "bought", "arm", segment="device")
    assert 'mixes of "device"' in test.sentence
    assert {test.winner, test.segments["phone"].winner} == {None}


@pytest.mark.parametrize("outcome", ["y", "bought"])
@pytest.mark.parametrize("gaps", [False, True])
def test_cuped_is_analysis_of_covariance(outcome, gaps):
    frame = visitors().assign(bought=lambda f: 1.0 * (f.y > 9), other=lambda f: f.index % 7)
    frame["before"] = frame.before.mask(gaps & (frame.index % 4 == 0))
    filled = frame.assign(new=frame.before.isna(), before=frame.before.fillna(0))
    fit = smf.ols(f"{outcome} ~ arm + before + other" + " + new" * gaps, filled).fit(cov_type="HC2")
    test = credo.ab(frame, outcome, "arm", covariate=["before", "other"])
    expected = [fit.params["arm[T.B]"], *fit.conf_int().loc["arm[T.B]"]]
    assert test.difference["B"] == pytest.approx(expected, abs=0.01 * fit.bse["arm[T.B]"])
    moved = frame.assign(before=frame.before * 1e-30, other=frame.other + 1e6)[::-1]
    again = credo.ab(moved, outcome, "arm", covariate=["before", "other"])
    assert again.p_best == pytest.approx(test.p_best, abs=1e-7)


def test_small_adjusted_tests_keep_their_error_rate():
    tests = (credo.ab(visitors(seed, 30, 0), "y", "arm", covariate="before") for seed in range(300))
    assert abs(np.mean([test.winner is not None for test in tests]) - 0.1) < 3 * (0.09 / 300) ** 0.5


def test_a_covariate_is_kept_from_day_to_day_and_checked(cli, tmp_path):
    frame, state = visitors(), tmp_path / "s.credo"
    frame[:2].to_csv(path := tmp_path / "day.csv", index=False)
    assert cli("ab", path, "y", "--by", "arm", "--covariate", "before", "--state", state)[0] == 0
    whole = credo.ab(frame, "y", "arm", covariate="before", segment="device")
    assert credo.ab(frame[2:], state=state).lift["B"] == pytest.approx(whole.lift["B"])
    assert "removes 72% of the variance" in credo.load(state).summary()
    leaky = frame.assign(before=frame.before + frame.arm.eq("B"))
    assert 'differ in "before"' in credo.ab(leaky, "y", "arm", covariate="before").sentence
    for covariate, message in [("y", "determines"), ("device", "numbers"), (3, "name")]:
        with pytest.raises(credo.CredoError, match=message):
            credo.ab(frame, "y", "arm", covariate=covariate).summary()


def test_visitors_needed_agrees_with_r(cli):
    # power.prop.test(p1 = .05, p2 = .055, power = .8, alternative = "one.sided"), and power.t.test
    assert visitors_needed(0.05, 0.1) == pytest.approx(2 * 24602.4, rel=2e-4)
    assert visitors_needed(40, -0.05, sd=30, power=0.9) == pytest.approx(2 * 3854.4, rel=3e-4)
    out = cli("visitors", "--baseline", "5%", "--lift", "10%", "--json").out
    assert json.loads(out)["visitors_needed"] == visitors_needed(0.05, 0.1)
    out = cli("ab", "500/10000", "510/10000", "--lift", "0.1", "--json").out
    assert json.loads(out)["visitors_needed"] == pytest.approx(2 * 24602.4, rel=2e-3)
    assert "Write 5% as 0.05" in cli("visitors", "--baseline", "5", "--lift", "0.1").err
    assert "other than 0" in cli("visitors", "--baseline", "5%", "--lift", "0").err


@pytest.mark.parametrize("split", [(1, 1), (9, 1), (1, 1, 1)])
def test_that_many_visitors_have_the_power(split):
    sizes = (visitors_needed(0.1, 0.2, split=split) * np.divide(split, sum(split))).round()
    rates, rng = [0.1] * (len(split) - 1) + [0.12], np.random.default_rng(0)
    draws = rng.binomial(sizes.astype(int), rates, (200, len(split)))
    tests = (credo.ab(dict(enumerate(zip(wins, sizes, strict=True)))) for wins in draws)
    power, error = np.mean([t.winner == str(len(split) - 1) for t in tests]), (0.16 / 200) ** 0.5
    assert 0.8 - 3 * error < power < 0.8 + 3 * error + 0.05 * (len(split) > 2)


def test_a_test_plans_for_its_own_rule_and_spread(tmp_path):
    frame = visitors()
    plain = credo.ab(frame, "y", "arm").visitors_needed(0.01)
    adjusted = credo.ab(frame, "y", "arm", covariate="before")
    assert adjusted.visitors_needed(0.01) / plain == pytest.approx(1 / 3.56, rel=0.1)
    test = credo.ab({"A": (100, 1000), "B": (100, 1000)}, state=tmp_path / "s.credo")
    looks = round(test.visitors_needed(0.2) / 2000)
    expected = visitors_needed(0.1, 0.2, looks=looks)
    assert test.visitors_needed(0.2) == pytest.approx(expected, rel=0.01)
    assert expected > 2 * (stats.norm.ppf(0.95) + stats.norm.ppf(0.8)) ** 2 * 0.1956 / 0.02**2
