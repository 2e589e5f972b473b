import json

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import credo

SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}
ROLES = ["trials", "exposure", "se"]


def simulated(role, rng, count):
    """A table, and the true value of each group."""
    size = rng.integers(1, 60, count)
    if role == "trials":
        truth = rng.beta(4, 12, count)
        return {"y": rng.binomial(size, truth), role: size}, truth
    if role == "exposure":
        truth = rng.gamma(4, 0.5, count)
        return {"y": rng.poisson(size / 7 * truth), role: size / 7}, truth
    truth = rng.normal(3, 0.4, count)
    return {"y": rng.normal(truth, 2 / size**0.5), role: 2 / size**0.5}, truth


@pytest.mark.parametrize("role", ROLES)
def test_the_prior_maximises_scipys_marginal_likelihood(role):
    table, _ = simulated(role, np.random.default_rng(0), 300)
    y, size = table.values()

    def height(a, b):
        if role == "trials":
            return stats.betabinom.logpmf(y, size, a, b).sum()
        if role == "exposure":
            return stats.nbinom.logpmf(y, a, b / (b + size)).sum()
        return stats.norm.logpdf(y, a, np.hypot(b, size)).sum()

    options = {"xatol": 1e-8, "fatol": 1e-12}
    best = optimize.minimize(
        lambda t: -height(*np.exp(t)), [1, 0], method="Nelder-Mead", options=options
    )
    result = credo.shrink(table, "y", **{role: role})
    a, b = result.prior._arguments().values()
    np.testing.assert_allclose([a, b], np.exp(best.x), rtol=1e-5)
    assert result.log_evidence == pytest.approx(-best.fun, rel=1e-12)
    if role == "se":
        means = (y / size**2 + a / b**2) / (1 / size**2 + 1 / b**2)
    else:
        means = (a + y) / (size + b + a * (role == "trials"))
    np.testing.assert_allclose(result.table()["shrunk"], means, rtol=1e-12)


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize(("count", "repeats"), [(8, 50), (400, 2)])
def test_intervals_cover_the_truth_with_few_groups_and_many(role, count, repeats):
    rng, covered = np.random.default_rng(1), []
    for _ in range(repeats):
        table, truth = simulated(role, rng, count)
        found = credo.shrink(table, "y", prob=0.9, **{role: role}).table().to_dict()
        covered.extend((found["lower"].to_numpy() < truth) & (truth < found["upper"].to_numpy()))
    assert abs(np.mean(covered) - 0.9) < 4 * (0.09 / len(covered)) ** 0.5


def test_groups_that_do_not_differ_keep_honest_intervals():
    result = credo.shrink(SCHOOLS, "y", se="se")
    table = result.table()
    assert result.prior is None
    assert "no more than chance" in result.summary()
    pooled = np.average(SCHOOLS["y"], weights=np.power(SCHOOLS["se"], -2.0))
    np.testing.assert_allclose(table["shrunk"], pooled, rtol=1e-12)
    # The pooled mean alone has a standard error of 4.07, and no school's own is below 9.
    assert table["sd"].is_between(5, 10).all()


def test_the_higher_of_two_peaks_is_found():
    y, se = np.array([0.0, 0, 0, 0, 9, -9, 12]), np.array([0.01] * 4 + [2.0] * 3)
    taus = np.geomspace(1e-4, 100, 2000)[:, None]
    weights = 1 / (taus**2 + se**2)
    means = (weights * y).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    heights = stats.norm.logpdf(y, means, weights**-0.5).sum(axis=1)
    result = credo.shrink({"y": y, "se": se}, "y", se="se")
    assert result.log_evidence == pytest.approx(heights.max(), abs=1e-3)


def test_units_offsets_and_row_order_change_nothing():
    table, _ = simulated("se", np.random.default_rng(2), 30)
    y, se = (table["y"] * 64).round() / 64, table["se"]
    plain = credo.shrink({"y": y, "se": se}, "y", se="se").table()
    for unit, offset in ((1e-90, 0.0), (1.0, 1e9)):
        moved = credo.shrink({"y": y[::-1] * unit + offset, "se": se[::-1] * unit}, "y", se="se")
        found = (moved.table()["upper"].to_numpy()[::-1] - offset) / unit
        np.testing.assert_allclose(found, plain["upper"], atol=1e-9 + 4 * np.spacing(offset))


@pytest.mark.parametrize("role", ROLES)
def test_weights_are_repeated_rows(role):
    table = pd.DataFrame(simulated(role, np.random.default_rng(3), 40)[0]).assign(
        w=[0, 1, 2, 3] * 10
    )
    weighted = credo.shrink(table, "y", weights="w", **{role: role}).table()
    repeated = credo.shrink(table.loc[table.index.repeat(table["w"])], "y", **{role: role}).table()
    pd.testing.assert_frame_equal(weighted.loc[repeated.index], repeated, rtol=1e-8)


def test_rows_are_pooled_by_group():
    rng = np.random.default_rng(4)
    group = rng.integers(0, 12, 500)
    rows = pd.DataFrame({"g": group, "won": rng.random(500) < group / 14, "x": rng.normal(group)})
    totals = rows.groupby("g")["won"].agg(["sum", "size"])
    pooled, wanted = credo.shrink(rows, "won", by="g"), credo.shrink(totals, "sum", trials="size")
    np.testing.assert_allclose(pooled.table()["upper"], wanted.table()["upper"], rtol=1e-10)
    means = credo.shrink(rows, "x", by="g").table()
    sigma = credo.regress("x ~ C(g)", rows, method="mle").coef["sigma"]
    np.testing.assert_allclose(means["se"], sigma / totals["size"] ** 0.5, rtol=1e-9)


def test_each_row_has_an_answer_in_its_place():
    table = pd.DataFrame(
        {"y": [1, 30, None, 9, 0], "n": [20, 40, 7, 30, 0], "sd": "mine"}, index=list("vwxyz")
    )
    result = credo.shrink(table, "y", trials="n")
    found = result.table()
    assert found.index.tolist() == list("vwxyz")
    assert found["sd"].eq("mine").all()
    assert found["shrink_sd"].isna().tolist() == [False, False, True, False, False]
    assert found.loc["z", "shrunk"] == result.mean
    assert "1 row with a missing value was left out." in result.summary()


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"y": [1, 12, 3], "n": [10] * 3}, {"trials": "n"}, "12 successes in 10 trials in row 2"),
        ({"y": [1, -2, 3]}, {}, '"y" is -2 in row 2'),
        ({"y": [1, 2, 3], "s": [1, 0, 1]}, {"se": "s"}, '"s" is 0 in row 2'),
        ({"y": [1, 2]}, {}, "at least 3 groups"),
        ({"y": [0, 0, 0]}, {}, "every count is 0"),
        ({"y": [0, 1, 1], "n": [1] * 3}, {"trials": "n"}, "by="),
        ({"y": [1.5, 2, 3], "g": list("abc")}, {"by": "g"}, "does not vary"),
        (SCHOOLS, {"se": "se", "trials": "se"}, "at most one"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.shrink(table, "y", **options)


def test_the_command_prints_writes_draws_and_saves(cli, tmp_path):
    data, out, saved, plot = (tmp_path / name for name in ("a.csv", "b.csv", "c.credo", "d.svg"))
    data.write_text("Player;Hits;Tries\n$a$;0;3\nbo;45;100\ncy;9;40\ndi;70;90\n")
    words = ("shrink", data, "hits", "--trials", "tries")
    status, text, _ = cli(*words, "-o", out, "--save", saved, "--plot", plot)
    assert status == 0
    assert text.index("di ") < text.index("bo ") < text.index("cy ")
    assert "$a$" in plot.read_text()
    written, record = pd.read_csv(out), json.loads(cli(*words, "--json").out)
    assert written["shrunk"].tolist() == pytest.approx([g["shrunk"] for g in record["groups"]])
    assert cli(*words, "-o", "-").out.splitlines() == out.read_text().splitlines()
    np.testing.assert_allclose(credo.load(saved).table(data)["upper"], written["upper"])
