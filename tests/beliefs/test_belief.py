import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from scipy import stats

import credo
from tests.beliefs.cases import COV, LOC, SCALE, assert_same, cases

COIN = credo.Belief(credo.Bernoulli, prior=credo.Beta(1, 1))
TRIALS = credo.Belief(credo.Binomial, prior=credo.Beta(1, 1))
COUNTS = credo.Belief(credo.Poisson, prior=credo.Gamma(2, rate=1))
SKY = credo.Belief(credo.Categorical, prior=credo.Dirichlet({"sun": 1, "rain": 1}))


def test_variance_survives_a_large_offset():
    belief = credo.Belief(credo.Normal, prior=credo.NormalInverseGamma(1e9 + 5, 1, 2, 1))
    belief = belief.update(1e9 + np.array([1, 2, 4, 8, 10]))
    assert belief.posterior.scale == pytest.approx(31, rel=1e-14)
    assert belief.statistics.var * 5 / 4 == pytest.approx(15, rel=1e-14)


@pytest.mark.parametrize("asked", [False, True])
def test_a_running_mean_does_not_overflow(asked):
    known = credo.Belief(credo.Normal, sd=1, prior=credo.Normal(-1e308, 1e200))
    unknown = credo.Belief(credo.Normal, prior=credo.NormalInverseGamma(1e308, 1, 2, 1))
    for _ in range(3):
        known, unknown = known.update(1e308), unknown.update(1e308)
        assert not asked or known.rows == unknown.rows
    assert (known.statistics.mean, known.statistics.var) == (1e308, 0)
    assert (known.posterior.mean, unknown.posterior.loc, unknown.posterior.scale) == (
        1e308,
        1e308,
        1,
    )


def test_the_vector_mean_has_the_count_and_both_inverses():
    y, inverse = np.random.default_rng(0).normal(size=(7, 3)), np.linalg.inv
    prior = credo.MultivariateNormal(LOC, SCALE)
    posterior = credo.Belief(credo.MultivariateNormal, cov=COV, prior=prior).update(y).posterior
    cov = inverse(7 * inverse(COV) + inverse(SCALE))
    np.testing.assert_allclose(posterior.cov, cov, rtol=1e-12)
    mean = cov @ (inverse(COV) @ y.sum(axis=0) + inverse(SCALE) @ LOC)
    np.testing.assert_allclose(posterior.mean, mean, rtol=1e-12)


@pytest.mark.parametrize("units", [[1e-60, 1, 1e40], [1e8, 1e-8, 1]])
@pytest.mark.parametrize("name", ["vector mean", "mean and covariance"])
def test_mixed_units_change_nothing(name, units):
    case, units = cases()[name], np.array(units)
    square = np.outer(units, units)
    if name == "vector mean":
        prior, known = credo.MultivariateNormal(LOC * units, SCALE * square), {"cov": COV * square}
    else:
        prior, known = credo.NormalInverseWishart(LOC * units, 0.7, 6, SCALE * square), {}
    scaled = credo.Belief(case.family, prior, **known).update(case.data * units).predictive
    plain = case.add(case.belief()).predictive
    np.testing.assert_allclose(scaled.cov / square, plain.cov, rtol=1e-11)
    np.testing.assert_allclose(scaled.mean / units, plain.mean, rtol=1e-11)


def test_vectors_far_from_their_prior_keep_their_spread():
    x = np.random.default_rng(0).normal(size=(50, 2)).round(2) + 1e9
    prior = credo.NormalInverseWishart([0, 0], 1, 4, 1)
    lower = (
        credo.Belief(credo.MultivariateNormal, prior).update(x).posterior.marginal(1)._matrix.lower
    )
    # Given the first coordinate, what is left of the second is the spread of their difference.
    assert lower[1, 1] ** 2 == pytest.approx(2 + 50 * np.var(x[:, 1] - x[:, 0]), rel=1e-5)


def test_jeffreys_prior_gives_the_t_interval():
    x = [4.1, 5.0, 3.2, 6.7]
    interval = credo.Belief(credo.Normal).update(x).posterior.marginal("mean").interval()
    assert interval == pytest.approx(tuple(stats.ttest_1samp(x, 0).confidence_interval()))


@pytest.mark.parametrize(
    ("belief", "needed"),
    [
        (credo.Belief(credo.Normal), 2),
        (credo.Belief(credo.Normal).update([3, 3, 3]), 1),
        (credo.Belief(credo.Normal, sd=1, prior=credo.Flat()), 1),
        (credo.Belief(credo.Normal, mean=2).update(2), 1),
        (credo.Belief(credo.Poisson).update(0, exposure=0), 1),
        (credo.Belief(credo.Exponential).update(0), 1),
        (credo.Belief(credo.MultivariateNormal).update([[1, 2, 3], [2, 1, 7]]), 2),
        (credo.Belief(credo.MultivariateNormal).update([[1, 2], [2, 4], [4, 8]]), 1),
        (credo.Belief(credo.MultivariateNormal, mean=[0, 0, 0]).update([1, 2, 3]), 2),
        (credo.Belief("linear").update(1.0, x=[1, 2]), 3),
    ],
)
def test_an_improper_posterior_says_how_many_rows_it_needs(belief, needed):
    assert belief.rows_needed == needed
    assert f"at least {needed} more row" in belief.summary()
    with pytest.raises(credo.FitError, match=f"at least {needed} more row"):
        _ = belief.posterior


def test_an_improper_group_is_named_and_the_others_are_tabled():
    belief = credo.Belief(credo.Normal).update([1, 2, 4, 9], by=["a", "a", "a", "b"])
    with pytest.raises(credo.FitError, match='improper for "b"'):
        _ = belief.posterior
    assert belief.table()["lower"].is_nan().to_list() == [False, False, True, True]
    with pytest.raises(credo.FitError, match="no evidence"):
        _ = belief["a"].log_evidence


@pytest.mark.parametrize(
    ("belief", "data", "options", "message"),
    [
        (TRIALS, 12, {"n": 10}, "12 successes in 10 trials"),
        (TRIALS, np.array([1, 12]), {"n": np.array([20, 10])}, "in 10 trials at position 1"),
        (TRIALS, {"k": [1, 12], "n": [5, 10]}, {"n": "n"}, "12 successes in 10 trials in row 2"),
        (TRIALS, 2, {"n": 4.5}, "Trials must be a whole number.*4.5"),
        (TRIALS, 2, {}, "needs n="),
        (COUNTS, -1, {}, "is -1"),
        (COUNTS, np.append(np.ones(200_000, int), -3), {}, "-3 at position 200000"),
        (COUNTS, [2.5], {}, "is 2.5"),
        (COUNTS, 3, {"exposure": 0}, "no exposure"),
        (COUNTS, 3, {"exposure": -2}, "is -2"),
        (COUNTS, [1, 2], {"exposure": [1, 2, 3]}, "2 rows, but exposure= has 3"),
        (COUNTS, 3, {"exposur": 2}, 'Did you mean "exposure"'),
        (COUNTS, [1, 2], {"weights": [1, -1]}, "-1 at position 1"),
        (COUNTS, [1, 2], {"by": ["a", None]}, "needs a group"),
        (COUNTS, {"a": [1], "b": [2]}, {}, "column="),
        (COIN, 2, {}, "0 or 1"),
        (COIN, ["yes", "maybe"], {}, "maybe"),
        (SKY, "snow", {}, '"snow"'),
        (SKY, {"sky": ["sun", "Rian"]}, {}, '"Rian" in row 2. Did you mean "rain"'),
        (SKY, np.array([0, 2]), {}, "from 0 to 1"),
        (credo.Belief(credo.Multinomial, labels=["a", "b"], n=3), [1, 1], {}, "add up to 2"),
        (credo.Belief(credo.MultivariateNormal, size=3), [1, 1], {}, "needs 3 numbers"),
        (credo.Belief("linear").update(1, x=[1, 2]), 1, {"x": [1, 2, 3]}, "2 slopes"),
    ],
)
def test_impossible_data_is_named_and_changes_nothing(belief, data, options, message, tmp_path):
    belief.save(state := tmp_path / "state.credo")
    before, stored = repr(belief), state.read_bytes()
    for extra in ({}, {"state": state}):
        with pytest.raises(credo.CredoError, match=message):
            belief.update(data, **options, **extra)
    assert (repr(belief), state.read_bytes()) == (before, stored)


@pytest.mark.parametrize(
    ("arguments", "known", "message"),
    [
        ((credo.Bernoulli, credo.Normal(0, 1)), {}, "not conjugate.*Beta.*credo.estimate"),
        ((credo.Normal, credo.Normal(0, 1)), {}, "Normal, given sd=.*credo.estimate"),
        ((credo.StudentT,), {}, "no conjugate prior.*credo.estimate"),
        ((credo.Normal(0, 1),), {}, "a family"),
        ((credo.Normal,), {"sigma": 1}, 'no "sigma"'),
        ((credo.Normal,), {"sd": -1}, "positive"),
        ((credo.Normal,), {"sd": 1, "mean": 0}, "cannot know"),
        ((credo.Categorical,), {}, "labels="),
        ((credo.Poisson,), {"half_life": 0}, "half_life"),
        ((credo.Bernoulli, credo.Beta([1, 2], 1)), {}, "batch"),
        ((credo.MultivariateNormal, credo.Wishart(4, COV)), {"mean": [0, 0]}, "same coordinates"),
    ],
)
def test_a_model_that_is_not_a_pair_is_refused(arguments, known, message):
    with pytest.raises(credo.ParameterError, match=message):
        credo.Belief(*arguments, **known)


def test_only_beliefs_of_one_model_merge():
    with pytest.raises(credo.ParameterError, match="prior is Beta"):
        COIN.merge(credo.Belief(credo.Bernoulli))
    with pytest.raises(credo.ParameterError, match="known"):
        credo.Belief(credo.Normal, sd=1).merge(credo.Belief(credo.Normal, sd=2))
    with pytest.raises(credo.ParameterError, match="by="):
        COIN.update(1, by="a").update(1)
    vectors = credo.Belief(credo.MultivariateNormal)
    assert vectors.merge(vectors.update(np.eye(3))).merge(vectors).rows == 3


def test_a_long_stream_branches_without_changing_its_past():
    belief = COIN
    for count in range(2500):
        belief = belief.update(count % 5 == 0)
    heads, tails = belief.update(1), belief.update(0)
    assert (heads.posterior, tails.posterior) == (credo.Beta(502, 2001), credo.Beta(501, 2002))
    assert (belief.posterior, COIN.posterior) == (credo.Beta(501, 2001), credo.Beta(1, 1))


def test_large_counts_and_many_rows_match_scipy():
    rng = np.random.default_rng(0)
    n = rng.integers(0, 50, 300_000)
    n[[5, 200_000]] = 10**6
    wins = rng.binomial(n, 0.3)
    assert TRIALS.update(wins, n=n).log_likelihood(p=0.3) == pytest.approx(
        stats.binom.logpmf(wins, n, 0.3).sum(), rel=1e-12
    )
    assert TRIALS.update(wins[10:20], n=60).log_likelihood(p=0.3) == pytest.approx(
        stats.binom.logpmf(wins[10:20], 60, 0.3).sum(), rel=1e-12
    )


def test_one_loc_stands_for_every_coefficient():
    case = cases()["linear"]
    priors = (credo.NormalInverseGamma(loc, 0.3, 2, 1) for loc in (0.5, [0.5] * 3))
    assert_same(*(case.add(case.belief(prior=prior)) for prior in priors))


def test_bayes_factors():
    flips = [1] * 9 + [0]
    vague, sure = COIN.update(flips), credo.Belief(credo.Bernoulli, credo.Beta(9, 1)).update(flips)
    assert vague.bayes_factor(p=0.5) == pytest.approx(1024 / 110)
    ratio = stats.betabinom.pmf(9, 10, 9, 1) / stats.betabinom.pmf(9, 10, 1, 1)
    assert sure.bayes_factor(vague) == pytest.approx(ratio)
    with pytest.raises(credo.ParameterError, match="same rows"):
        sure.bayes_factor(vague.update(1))


def test_labels_may_be_text_numbers_or_answers():
    assert SKY.update("rain").update(["sun", "rain"]).predictive.pmf("rain") == pytest.approx(0.6)
    stars = credo.Belief(credo.Categorical, credo.Dirichlet([1, 1, 1]), labels=[1, 2, 5])
    assert stars.update(5).update([1, 5]).update({"s": ["5"]}).posterior.alpha.tolist() == [2, 1, 4]
    assert COIN.update(["Yes", "no"]).update(pd.Series([True])).update(
        "no"
    ).posterior == credo.Beta(3, 3)


def test_columns_are_matched_by_name():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 3)), columns=["a", "b", "y"])
    start = credo.Belief(credo.MultivariateNormal)
    later = start.update(table[:4]).update(table[4:8][["y", "a", "b"]])
    assert_same(later.update(table.iloc[8][::-1]), start.update(table))
    line = credo.Belief("linear").update(table["y"][:5], x=table[["a", "b"]][:5])
    line = line.update(table[5:], column="y", x=["b", "a"])
    fit = credo.regress("y ~ a + b", table, method="mle")
    np.testing.assert_allclose(line.predict(x=table).mean, fit.predict(table)["mean"], rtol=1e-9)


def test_groups_are_the_same_as_text_and_as_numbers(tmp_path):
    (path := tmp_path / "rows.csv").write_text("id,y\n10,1\n9,0\n10,1\n,1\n")
    belief = COIN.update(path, by="id").update([1, 1], by=np.array([9, 2**60 + 1]))
    assert belief.groups.tolist() == [9, 10, 2**60 + 1]
    belief = belief.update(pl.DataFrame({"id": ["10", "x"], "y": [0, 0]}), by="id")
    assert (belief[10].posterior, belief["9"].posterior) == (credo.Beta(3, 2), credo.Beta(2, 2))
    with pytest.raises(credo.ParameterError, match='no group "7"'):
        belief[7]


@pytest.mark.parametrize("name", ["bernoulli", "mean and variance", "linear"])
def test_plots_show_each_parameter(name):
    case = cases()[name]
    belief = case.add(case.belief())
    panels = belief.plot().figure.axes
    assert [panel.get_xlabel() for panel in panels] == belief.table()["parameter"].to_list()
    curves = {line.get_label(): line.get_xydata() for line in panels[0].lines}
    assert np.trapezoid(*curves["posterior"].T[::-1]) == pytest.approx(1, abs=0.01)
    if name == "bernoulli":
        x, height = curves["likelihood (scaled)"].T
        assert x[height.argmax()] == pytest.approx(case.data.mean(), abs=0.005)
    band = case.belief().plot(case.data, **case.given).figure.axes[0].collections[0]
    points = band.get_paths()[0].vertices
    last = points[points[:, 0] == len(case.data), 1]
    assert (last.min(), last.max()) == pytest.approx(belief.table().row(0)[-2:])
    pyplot.close("all")


def test_the_lomax_agrees_with_scipy():
    ours, theirs = credo.Lomax([3.5, 1e9], scale=[2, 4e9]), stats.lomax([3.5, 1e9], scale=[2, 4e9])
    x = np.array([[-1.0], [0.3], [40]])
    for name in ("logpdf", "cdf", "logsf"):
        np.testing.assert_allclose(getattr(ours, name)(x), getattr(theirs, name)(x), rtol=1e-12)
    np.testing.assert_allclose(ours.quantile(0.9), theirs.ppf(0.9), rtol=1e-12)
    found, wanted = (
        (ours.mean, ours.sd, ours.entropy()),
        (theirs.mean(), theirs.std(), theirs.entropy()),
    )
    np.testing.assert_allclose(np.array(found)[:, 0], np.array(wanted)[:, 0], rtol=1e-12)


WRITER = """
import sys, credo
belief = credo.Belief(credo.Bernoulli, prior=credo.Beta(1, 1))
print(flush=True)
sys.stdin.readline()
for count in range(int(sys.argv[2])):
    print(belief.update(1, state=sys.argv[1]).rows, flush=True)
"""


def writers(state, updates, count):
    """Processes that all start updating at the same moment."""
    command, pipe = [sys.executable, "-c", WRITER, str(state), str(updates)], subprocess.PIPE
    started = [subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) for _ in range(count)]
    for writer in started:
        writer.stdout.readline()
    for writer in started:
        print(file=writer.stdin, flush=True)
    return started


def test_two_processes_lose_no_update(tmp_path):
    state = tmp_path / "state.credo"
    seen = [float(n) for writer in writers(state, 40, 2) for n in writer.communicate()[0].split()]
    assert sorted(seen) == list(range(1, 81))
    assert credo.load(state).posterior == credo.Beta(81, 1)


def test_a_killed_process_loses_nothing_and_leaves_no_lock(tmp_path):
    [writer] = writers(state := tmp_path / "state.credo", 10**6, 1)
    first = writer.stdout.readline()
    time.sleep(0.1)
    writer.kill()
    confirmed = float((first + writer.stdout.read()).split()[-1])
    writer.communicate()
    assert COIN.update(0, state=state).posterior.a - 1 in (confirmed, confirmed + 1)


@pytest.mark.parametrize("name", cases())
def test_a_bayes_factor_needs_the_same_rows_in_any_order(name):
    case = cases()[name]
    first, by = case.add(case.belief(), slice(12)), np.arange(23) % 2
    assert first.bayes_factor(case.add(case.belief(), slice(11, None, -1))) == pytest.approx(1)
    grouped = case.add(case.belief(), by=by)
    assert grouped.bayes_factor(grouped) == pytest.approx([1, 1])
    others = case.add(case.belief(), slice(10, 22)), case.add(case.belief(), by=np.roll(by, 1))
    for mine, other in zip((first, grouped), others, strict=True):
        with pytest.raises(credo.ParameterError, match="same rows"):
            mine.bayes_factor(other)


def test_a_bayes_factor_compares_any_models_of_the_same_outcomes():
    counts, days = [1, 3, 2], [0.5, 1.5, 1]
    rate = credo.Belief(credo.Poisson, credo.Gamma(2, rate=1))
    share = credo.Belief(credo.Binomial, credo.Beta(1, 1), n=5)
    ratio = np.prod(np.power(days, counts))
    assert rate.update(counts, exposure=days).bayes_factor(rate.update(counts)) == pytest.approx(
        ratio
    )
    prior = credo.NormalInverseGamma(0, 1, 2, 1)
    line, level = credo.Belief("linear", prior), credo.Belief(credo.Normal, prior)
    pairs = [(rate.update(counts), other) for other in (rate, share)]
    for mine, other in [*pairs, (line.update(counts, x=days), level)]:
        same = other.update(counts)
        assert mine.log_bayes_factor(same) == mine.log_evidence - same.log_evidence
        with pytest.raises(credo.ParameterError, match="same rows"):
            mine.bayes_factor(other.update([2, 2, 2]))  # The total is the same.


def test_a_bayes_factor_matches_categories_by_label():
    rows, priors = ["a", "b", "a"], ({"a": 1, "b": 1}, {"c": 1, "b": 1, "a": 1})
    two, three = (credo.Belief(credo.Categorical, credo.Dirichlet(prior)) for prior in priors)
    assert two.update(rows).bayes_factor(three.update(rows)) == pytest.approx(60 / 24)
    with pytest.raises(credo.ParameterError, match="same rows"):
        two.update(rows).bayes_factor(three.update(["b", "a", "b"]))


def test_counts_saved_without_a_checksum_are_compared_by_their_total(tmp_path):
    credo.load(Path(__file__).parent / "released_counts.credo").save(tmp_path / "again.credo")
    old = credo.load(tmp_path / "again.credo").update(4)
    new = credo.Belief(credo.Poisson, credo.Gamma(2, rate=1))
    assert old.bayes_factor(new.update([1, 3, 2, 4])) == pytest.approx(1)
    with pytest.raises(credo.ParameterError, match="same rows"):
        old.bayes_factor(new.update([1, 3, 2, 5]))
