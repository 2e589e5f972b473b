import json

import numpy as np
import polars as pl
import pytest

import credo
from tests.lda.corpora import themed_texts

TEXTS = [*themed_texts(), ""]


@pytest.fixture
def table(tmp_path):
    names = [f"=n{row}" for row in range(len(TEXTS))]
    pl.DataFrame({"id": names, "body": TEXTS}).write_csv(tmp_path / "texts.csv")
    return tmp_path / "texts.csv"


def test_topics_are_numbered_alike_in_every_output(cli, table, tmp_path):
    saved, shares, page = (tmp_path / name for name in ("m.credo", "s.parquet", "t.html"))
    fit = ("topics", table, "--text", "body", "-k", 3)
    printed = cli(*fit, "--save", saved, "-o", shares, "--report", page)
    assert printed.status == 0
    model, frame = credo.load(saved), pl.read_parquet(shares)
    assert np.array_equal(model.topic_word, credo.topics(TEXTS, 3, rng=0).topic_word)
    assert frame["empty"].to_list() == [False] * 60 + [True]
    listed = json.loads(cli(*fit, "--json").out)
    assert listed == json.loads(cli("show", saved, "--json").out)
    for topic, words in enumerate(model.top_words()):
        assert model.topic_word[topic, model.vocabulary.index(words[0])] > 0.05
        assert np.array_equal(frame[f"topic_{topic}"], model.doc_topic[:, topic])
        assert f"{topic} {words[0]}," in " ".join(printed.out.split())
        assert f"Topic {topic}: {words[0]}," in page.read_text(encoding="utf-8")
        assert listed["topics"][topic]["words"] == words


def test_a_saved_model_scores_new_text(cli, table, tmp_path):
    cli("topics", table, "--text", "body", "-k", 3, "--save", tmp_path / "m.credo")
    scored = cli("topics", table, "--model", tmp_path / "m.credo", "--label", "id")
    frame = pl.read_csv(scored.out.encode())
    assert frame["document"][0] == "'=n0"  # Not a formula to a spreadsheet.
    np.testing.assert_allclose(frame[:, 4:], credo.load(tmp_path / "m.credo").transform(TEXTS))


def test_a_range_of_k_with_stability_and_stop_words(cli, tmp_path):
    (tmp_path / "lines.txt").write_bytes("\r\n".join(TEXTS).encode())
    (tmp_path / "stop.txt").write_text("Rocket\noven\n")
    stops = "--stop-words", tmp_path / "stop.txt", "--stop-words", "derby,coach"
    outcome = cli("topics", tmp_path / "lines.txt", "-k", "2:4", "--stability", 2, *stops, "--json")
    found = json.loads(outcome.out)
    assert (found["k"], found["documents"], found["words"]) == (3, 60, 26)
    assert list(found["perplexity"]) == ["2", "3", "4"]
    assert min(topic["stability"] for topic in found["topics"]) > 0.99


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--text", "body", "-k", "0"], "at least 1"),
        (["--text", "body", "-k", "-3"], "at least 1"),
        (["--text", "body", "-k", "many"], "-k takes a number"),
        (["--text", "bdy"], 'Did you mean "body"'),
        ([], "Name the column"),
        (["--text", "body", "--stop-words", "absent.txt"], "absent.txt"),
        (["--model", "m.credo", "-k", "3"], "fits nothing"),
    ],
)
def test_bad_input_exits_with_two(cli, table, arguments, message):
    outcome = cli("topics", table, *arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_the_input_is_never_written_over(cli, table):
    before = table.read_bytes()
    assert cli("topics", table, "--text", "body", "-o", table).status == 2
    assert table.read_bytes() == before
