"""Rows that are streamed or on a cluster give the fit that they give in memory."""

import os
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import Client
from scipy import special, stats

import credo
from credo.regression.subsampling import verified
from tests.regression.worlds import options, sample_table

pytestmark = pytest.mark.usefixtures("little_memory")
FAMILIES = ["normal", "logistic", "student", "softmax", "ordinal-logit", "negbinomial"]


def table(family, rows=10_000):
    """Its level "r" is only in the last eight rows."""
    columns = sample_table(family, rows)
    columns["g"] = np.where(np.arange(rows) >= rows - 8, "r", np.where(columns["z"] > 0, "a", "b"))
    return pl.DataFrame(columns)


def as_dask(folder):
    return dd.from_map(pd.read_parquet, sorted(folder.iterdir()))


def assert_same_posterior(found, truth):
    """Within the stated error, and five standard errors of two runs of 1,000 effective draws."""
    assert found.diagnostics.ok
    assert truth.diagnostics.ok
    slack = 5 * (2 / 1000) ** 0.5 + np.nan_to_num(found.diagnostics.error)
    for name, sd in truth.sd.items():
        assert abs(found.coef[name] - truth.coef[name]) < slack * sd, name
        assert found.sd[name] == pytest.approx(sd, rel=slack), name


@pytest.mark.parametrize("family", FAMILIES)
def test_a_rare_level_streams_to_the_fit_in_memory(family, parts):
    frame = table(family)
    folder, given = parts(frame), options(family)
    found = credo.regress("y ~ x + g", folder, rng=0, **given)
    assert_same_posterior(found, credo.regress("y ~ x + g", frame, rng=1, route="hmc", **given))
    assert found.diagnostics.error < 0.05 or family == "normal"
    found, truth = (credo.regress("y ~ x + z", d, method="mle", **given) for d in (folder, frame))
    assert found.coef == pytest.approx(truth.coef, rel=1e-8, abs=1e-10)


def test_rare_events_match_their_exact_posterior(parts):
    """No row is nearly quadratic here, and with one parameter Bayes' rule is a sum."""
    frame = pl.DataFrame({"y": np.arange(100_000) % 20_000 == 7}).cast(pl.Float64)
    fit = credo.regress("y ~ 1", parts(frame), priors={"Intercept": credo.Normal(0, 10)}, rng=0)
    grid = np.linspace(-16, -6, 2001)
    logs = 5 * grid - 100_000 * np.logaddexp(0, grid) + stats.norm(0, 10).logpdf(grid)
    mean = special.softmax(logs) @ grid
    sd = (special.softmax(logs) @ (grid - mean) ** 2) ** 0.5
    assert fit.diagnostics.ok
    assert "checked against all the data" in fit.diagnostics.verdict
    assert abs(fit.coef["Intercept"] - mean) < 4 * sd / fit.diagnostics.bulk_ess**0.5
    assert fit.sd["Intercept"] == pytest.approx(sd, rel=0.1)


@pytest.mark.parametrize("streamed", [False, True])
def test_one_row_that_walls_off_a_tail_is_kept(streamed, parts):
    """The other rows leave 2% of the slope below 0, which an event far out rules out."""
    each, more, far = 100_000, 224, 5000.0
    ranks = np.arange(each)
    table = {"x": np.r_[np.repeat([-1.0, 1.0], each), far]}
    table["y"] = np.r_[ranks < each / 2 - more, ranks < each / 2 + more, 1.0]
    grid = np.linspace(-0.03, 0.05, 16001)
    logs = (each + 2 * more) * special.log_expit(grid) + (each - 2 * more) * special.log_expit(
        -grid
    )
    mass = special.softmax(logs + special.log_expit(far * grid) - grid**2 / 2)
    mean = mass @ grid
    sd = (mass @ (grid - mean) ** 2) ** 0.5
    data = parts(pl.DataFrame(table)) if streamed else table
    for seed in range(3 if streamed else 12):
        fit = credo.regress("y ~ x", data, priors={"x": credo.Normal(0, 1)}, rng=seed)
        checks = fit.diagnostics
        assert checks.ok
        assert np.mean(fit.draws["x"] < -10 / far) == 0
        assert abs(fit.coef["x"] - mean) < (checks.error + 4 / checks.bulk_ess**0.5) * sd


def test_a_default_prior_gives_way_on_streamed_rows(parts):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 3, 20_000)
    frame = pl.DataFrame({"x": x, "y": x + rng.logistic(size=len(x)) > 1})
    truth, folder = credo.regress("y ~ x", frame, method="mle"), parts(frame)
    for method in ("map", "posterior"):
        fit = credo.regress("y ~ x", folder, method=method, rng=0)
        assert fit.coef["x"] == pytest.approx(truth.coef["x"], abs=0.3 * truth.sd["x"])


def test_a_level_without_events_is_named(parts):
    frame = table("logistic").with_columns(y=pl.col("y") * (pl.col("g") != "r"))
    fit = credo.regress("y ~ x + g", parts(frame), rng=0)
    assert_same_posterior(fit, credo.regress("y ~ x + g", frame, rng=1))
    assert any("separated" in note and "g[r]" in note for note in fit.answer.notes)


def test_a_wrong_subsample_is_never_accepted(parts, monkeypatch):
    def tilted(whole, centre, *arguments, subsample=verified.subsample):
        right = subsample(whole, centre, *arguments)
        precision = right.rest.precision + whole.expand(centre).curvature * 0.2
        return replace(right, rest=replace(right.rest, precision=precision))

    monkeypatch.setattr(verified, "subsample", tilted)
    with pytest.raises(credo.LimitError, match=r"may be .* sd off"):
        credo.regress("y ~ x + g", parts(table("logistic")), rng=0)


def test_many_rows_in_memory_are_folded_too():
    frame = table("logistic", 100_000).with_columns(pl.col("x").round(1))
    fit = credo.regress("y ~ x + g", frame, rng=0)
    assert (fit.diagnostics.route, fit.diagnostics.error < 0.05) == ("hmc", True)
    counts = frame.group_by("x", "g", "y", maintain_order=True).len()
    assert_same_posterior(fit, credo.regress("y ~ x + g", counts, weights="len", rng=1))


def test_large_groups_are_folded_and_small_ones_refused(parts):
    frame = table("logistic").with_row_index("row")
    frame = frame.with_columns(few=pl.col("row") % 6, many=pl.col("row") % 1000)
    folder, formula = parts(frame), "y ~ x + (1 | few)"
    fit = credo.regress(formula, folder, rng=0)
    assert fit.diagnostics.error < 0.05
    assert_same_posterior(fit, credo.regress(formula, frame, rng=1))
    with pytest.raises(credo.LimitError, match=r"No checked posterior.*small groups"):
        credo.regress("y ~ x + (1 | many)", folder, rng=0)


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + (1 | g)"])
def test_few_rows_are_gathered(formula, parts):
    frame = table("poisson", 400)
    fit = credo.regress(formula, as_dask(parts(frame)), rng=0)
    assert np.isnan(fit.diagnostics.error)
    assert_same_posterior(fit, credo.regress(formula, frame, rng=1))


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ x + (1 | g)"])
def test_the_evidence_takes_few_passes_and_is_that_in_memory(formula, parts, passes):
    frame = table("logistic", 6000)
    fit, folder = credo.regress(formula, frame, rng=0), parts(frame)
    found, truth = fit.evidence(folder), fit.evidence()
    assert len(passes) <= 15
    assert found.ok
    assert abs(float(found) - float(truth)) < 4 * np.hypot(found.error, truth.error) < 0.3


def test_an_update_that_is_not_gaussian_takes_few_passes(parts, passes):
    """The earlier posterior is Gaussian by its prior, and the new rows have few events."""
    priors = {"Intercept": credo.Normal(-9, 1.5)}
    old = {"y": [0, 1], "n": [1e-9, 1e-9]}
    weights = {"weights": "n", "weights_are": "frequencies"}
    fit = replace(credo.regress("y ~ 1", old, priors=priors, **weights, rng=0), _tables=None)
    frame = pl.DataFrame({"y": np.arange(40_000) % 20_000 == 7, "n": 1}).cast(pl.Float64)
    updated = fit.update(parts(frame), rng=0)
    assert (updated.diagnostics.route, len(passes) <= 20) == ("hmc", True)
    grid = np.linspace(-16, -6, 2001)
    shares = special.softmax(2 * grid - 40_000 * np.logaddexp(0, grid) - (grid + 9) ** 2 / 4.5)
    sd = (shares @ (grid - shares @ grid) ** 2) ** 0.5
    slack = 4 / updated.diagnostics.bulk_ess**0.5 + updated.diagnostics.error
    assert abs(updated.coef["Intercept"] - shares @ grid) < slack * sd
    assert updated.sd["Intercept"] == pytest.approx(sd, rel=slack)


def test_a_cluster_agrees_and_survives_a_lost_worker(cluster, parts, tmp_path, monkeypatch):
    frame, fuse = table("logistic"), tmp_path / "fuse"
    folder = parts(frame)
    with Client(cluster) as client:
        found, truth = (
            credo.regress("y ~ x + g", data, method="mle") for data in (as_dask(folder), frame)
        )
        assert found.coef == pytest.approx(truth.coef, rel=1e-8)
        calm = credo.regress("y ~ x + g", as_dask(folder), rng=0)
        assert calm.diagnostics.error < 0.05
        assert_same_posterior(calm, credo.regress("y ~ x + g", frame, rng=1))

        def kill_then_fold(whole, *arguments, fold=verified.subsample):
            def die_once(rows):
                if rows.count > 5000 and fuse.exists():
                    fuse.unlink()
                    os._exit(1)

            fuse.touch()
            list(whole.chunks.each(die_once))
            return fold(whole, *arguments)

        before = set(client.run(os.getpid).values())
        monkeypatch.setattr(verified, "subsample", kill_then_fold)
        shaken = credo.regress("y ~ x + g", as_dask(folder), rng=0)
        assert before - set(client.run(os.getpid).values())
    assert np.array_equal(shaken.answer.centred, calm.answer.centred)


def test_a_failed_predict_keeps_the_earlier_output(cli, parts, tmp_path):
    frame = table("logistic")
    folder, model, out = parts(frame), tmp_path / "fit.credo", tmp_path / "out" / "p.csv"
    out.parent.mkdir()
    credo.regress("y ~ x + g", frame, method="mle").save(model)
    assert cli("predict", model, folder, "--output", out).status == 0
    good = out.read_bytes()
    assert good.count(b"\n") == len(frame) + 1
    sound = (last := folder / "4.parquet").read_bytes()
    last.write_bytes(sound[:4] + bytes(60) + sound[64:])
    status, _, message = cli("predict", model, folder, "--output", out)
    assert status != 0
    assert "4.parquet" in message
    assert '"x"' in message
    assert (out.read_bytes(), [*out.parent.iterdir()]) == (good, [out])
