"""Columns carried through, and shares over time or by any column."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot

import credo

TOPICS = ["topic_0", "topic_1"]


@pytest.fixture(scope="module")
def articles():
    rng, at = np.random.default_rng(0), np.arange(240)
    themes = [["rocket", "orbit", "moon", "launch"], ["butter", "flour", "garlic", "onion"]]
    bodies = [" ".join(rng.choice(themes[int(rng.random() < row / 240)], 12)) for row in at]
    frame = pd.DataFrame(
        {"body": bodies, "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(at, "D")}
    )
    frame = frame.assign(desk=np.array(["b", "a", None])[at % 3], topic=at % 4, copies=at % 2 + 1)
    frame.loc[5, "body"] = ""
    return frame.set_axis(at[::-1])


def test_shares_by_a_column_are_the_means_of_its_documents(articles):
    model = credo.topics(articles, 2, text="body", weights="copies", rng=0)
    rows = model.shares(keep=True)
    pd.testing.assert_frame_equal(rows[articles.columns], articles)
    assert rows["lda_topic"].isna().sum() == 1
    rows = rows.loc[rows.index.repeat(rows.copies * ~rows["empty"])]
    periods = {"day": rows.day.dt.to_period("M")}
    for by in ("desk", "topic", "day"):
        found, groups = model.shares_by(by), rows.groupby(periods.get(by, by), dropna=False)
        np.testing.assert_allclose(found[TOPICS], groups[TOPICS].mean())
        assert list(found.documents) == list(groups.size())
        assert len(model.plot(by=by).axes) == 2
    quarters = model.shares_by("day", articles, period="quarter")
    assert list(map(str, quarters.day.dt.date)) == ["2024-01-01", "2024-04-01", "2024-07-01"]
    pyplot.close("all")


def test_the_command_keeps_columns_and_gives_trends(cli, articles, tmp_path):
    articles.to_csv(path := tmp_path / "a.csv", index=False)
    out, saved, fit = tmp_path / "o.csv", tmp_path / "m.credo", [path, "--text", "body", "-k", 2]
    assert cli("topics", *fit, "--keep", "-o", out, "--save", saved, "--phrases").status == 0
    assert pl.read_csv(out).columns[:6] == [*articles, "document"]
    assert cli("topics", path, "--model", saved, "--keep").out.startswith("body,day,desk")
    done = cli("topics", *fit, "--by", "day", "-o", out, "--plot", tmp_path / "t.png")
    assert "2024-08-01" in done.out
    assert np.ptp(pl.read_csv(out)["topic_0"].to_numpy()) > 0.6
    weeks = json.loads(cli("topics", *fit, "--by", "day", "--period", "week", "--json").out)["by"]
    assert (len(weeks), weeks[1]["day"]) == (35, "2024-01-08")
    assert cli("topics", path, "--model", saved, "--by", "desk").out.count("\n") == 4
    for words, message in [
        (["--by", "dsk"], 'mean "desk"'),
        (["--by", "desk", "--period", "week"], "is for dates"),
        (["--by", "day", "--period", "moon"], 'no period "moon"'),
        (["--keep"], "with -o"),
    ]:
        assert message in cli("topics", *fit, *words).err
    with pytest.raises(credo.ParameterError, match="with_documents"):
        credo.load(saved).shares_by("day")
    with pytest.raises(credo.ParameterError, match="have none"):
        credo.topics(list(articles.body), 2).shares(keep=True)
