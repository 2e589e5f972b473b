import gzip
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import credo
from tests.lda.corpora import THEMES, five_topics, themed_texts

TEXTS = [*themed_texts(), None, "the"]
TOKENS = [
    [w for w in (t or "").lower().strip(".").split() if w not in ("the", "and")] for t in TEXTS
]


@pytest.fixture(scope="module")
def model():
    return credo.topics(TEXTS, 3, rng=0)


def test_themes_are_found_and_named(model):
    assert {frozenset(words) for words in model.top_words()} == {
        frozenset(words.split()) for words in THEMES.values()
    }
    for words, rows in zip(model.top_words(), model.top_documents(), strict=True):
        assert len(rows) == 3
        assert all(set(TOKENS[row]) <= set(words) for row in rows)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (tuple(TEXTS), None),
        (np.array(TEXTS, dtype=object), None),
        (pd.Series(TEXTS), None),
        (pl.Series(TEXTS), None),
        (pa.array(TEXTS), None),
        ({"body": TEXTS}, None),
        (pd.DataFrame({"n": 1, "body": TEXTS}), "body"),
        (pl.LazyFrame({"n": 1, "Body": TEXTS}), "body"),
        (pa.table({"body": TEXTS}), "body"),
        (TOKENS, None),
        (pd.Series(TOKENS), None),
        (pl.DataFrame({"body": TOKENS}), "body"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_kind_of_source_gives_the_same_model(model, source, text):
    other = credo.topics(source, 3, text=text, rng=0)
    assert other.vocabulary == model.vocabulary
    assert np.array_equal(other.doc_topic, model.doc_topic)
    assert np.array_equal(model.transform(source, text=text), model.transform(iter(TEXTS)))


def test_empty_documents_keep_their_rows():
    model = credo.topics([["a", "b"], [], ["c", "a"]], 2, rng=0)
    assert model.doc_topic.shape == (3, 2)
    assert model.vocabulary == ["a", "b", "c"]
    shares = model.shares()
    assert shares["empty"].to_list() == [False, True, False]
    assert shares["topic"][1] is None


def test_shares_keep_the_kind_of_frame_and_its_index():
    frame = pd.DataFrame({"body": TEXTS[:9], "id": list("abcdefghi")}, index=range(10, 19))
    model = credo.topics(frame, 3, text="body", label="id", rng=0)
    shares = model.shares()
    assert shares.index.equals(frame.index)
    assert shares["document"].tolist() == list("abcdefghi")
    assert np.array_equal(shares[["topic_0", "topic_1", "topic_2"]], model.doc_topic)
    assert model.shares(frame[2:4]).index.tolist() == [12, 13]


def test_a_folder_skips_and_names_its_binary_files(tmp_path, caplog):
    (tmp_path / "deeper").mkdir()
    (tmp_path / "a.txt").write_text("\ufeffThe café serves crème brûlée.", encoding="utf-8")
    (tmp_path / "b.txt").write_text("The café serves crème brûlée.", encoding="utf-16")
    (tmp_path / "c.txt.gz").write_bytes(gzip.compress("The café serves crème brûlée.".encode()))
    (tmp_path / "deeper" / "empty").touch()
    (tmp_path / ".hidden").write_text("secret")
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + np.random.default_rng(0).bytes(900))
    (tmp_path / "zeros.bin").write_bytes(bytes(64))
    (tmp_path / "numbers.bin").write_bytes(np.arange(500).tobytes())
    with zipfile.ZipFile(tmp_path / "letter.docx", "w") as archive:
        archive.writestr("document.xml", "hello there")
    model = credo.topics(tmp_path, 2, rng=0)
    assert model.shares()["document"].to_list() == ["a.txt", "b.txt", "c.txt.gz", "deeper/empty"]
    assert model.shares()["tokens"].to_list() == [4, 4, 4, 0]
    assert model.vocabulary == ["brûlée", "café", "crème", "serves"]
    for name in ("photo.png", "zeros.bin", "numbers.bin", "letter.docx"):
        assert name in caplog.text
        assert name in model.summary()


def test_counts_keep_their_columns_and_are_left_untouched():
    train, _ = five_topics()
    wider = sparse.hstack([sparse.csr_array((250, 1)), train]).tocoo()
    before = wider.copy()
    model = credo.topics(wider, 5, vocabulary=[f"w{n}" for n in range(201)], rng=0)
    assert model.topic_word.shape == (5, 201)
    assert (wider != before).nnz == 0
    assert np.array_equal(
        model.transform(["w3 w3 w9"]), model.transform(np.bincount([3, 3, 9], minlength=201)[None])
    )
    with pytest.raises(credo.DataError, match="knows no words"):
        credo.topics(train, 2, rng=0).transform(["some text"])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (sparse.csr_array([[1, 0], [2, -1]]), "negative, but row 1, column 1 is -1"),
        (sparse.csr_matrix([[0.5]]), "tf-idf"),
        (np.array([[np.nan]]), "is nan"),
        (sparse.csr_array((3, 4)), "vocabulary is empty"),
        (sparse.csr_array((0, 0)), "vocabulary is empty"),
        ([[1, 2], [3]], "Document 0 is"),
        (["text", 7], "Document 1 is"),
        (["text", ["tokens"]], "Some documents are texts"),
        (["\ud800"], "not valid Unicode"),
        ("Just one text.", "put it in a list"),
        ("absent.txt", "absent.txt"),
        ({"a": ["x"], "b": ["y"]}, "Name the column"),
        (7, "must be texts"),
    ],
)
def test_bad_sources_are_named(source, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.topics(source, 2)


def test_a_saved_model_is_whole_but_holds_no_text(model, tmp_path):
    model.save(path := tmp_path / "model.credo")
    loaded = credo.load(path)
    assert loaded.record() == model.record()
    assert loaded.shares().equals(model.shares())
    assert np.array_equal(loaded.transform(TEXTS), model.transform(TEXTS))
    assert b" and the " not in path.read_bytes()
    assert str(loaded.with_documents(TEXTS)) == str(model)
    with pytest.raises(credo.CredoError, match="with_documents"):
        loaded.stability()
    with pytest.raises(credo.DataError, match="not the documents"):
        loaded.with_documents(TEXTS[1:])


def test_a_saved_file_whose_parts_disagree_is_refused(model, tmp_path):
    model.save(tmp_path / "good")
    with zipfile.ZipFile(tmp_path / "good") as good, zipfile.ZipFile(tmp_path / "bad", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name).replace(b'"basil", ', b'"basil", "extra", '))
    with pytest.raises(credo.ArchiveError, match="do not agree"):
        credo.load(tmp_path / "bad")


def test_a_model_cannot_be_changed(model):
    with pytest.raises(ValueError, match="read-only"):
        model.topic_word[0, 0] = 1
    with pytest.raises(AttributeError):
        model.eta = 1


@pytest.mark.parametrize("kind", ["column", "numbers", "counts"])
def test_weights_are_repeated_documents(kind, tmp_path):
    counts, weights = five_topics()[0][:60], np.arange(60) % 4
    texts = [" ".join(f"w{w}" for w in np.repeat(range(200), row)) for row in counts.toarray()]
    rows, source = np.arange(60).repeat(weights), counts if kind == "counts" else np.array(texts)
    if kind == "column":
        model = credo.topics({"body": texts, "n": weights}, 5, weights="n", rng=0)
    else:
        model = credo.topics(source, 5, weights=weights, rng=0)
    plain = credo.topics(source[rows], 5, rng=0)
    assert model.vocabulary == plain.vocabulary
    np.testing.assert_array_equal(model.topic_word, plain.topic_word)
    np.testing.assert_array_equal(model.doc_topic[rows], plain.doc_topic)
    np.testing.assert_allclose(model.doc_topic[::4], plain.transform(source[::4]))
    np.testing.assert_allclose(model.coherence(), plain.coherence())
    model.save(tmp_path / "m.credo")
    again = credo.load(tmp_path / "m.credo").with_documents(source)
    np.testing.assert_array_equal(again.stability(1), plain.stability(1))


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 0.5], "whole"), ([1], "2 rows"), ([0, 0], "empty"), ([1, 1e12], "limit"), ("n", "table")],
)
def test_weights_that_cannot_repeat_documents_are_refused(weights, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.topics(["cats purr", "stocks fell"], 2, weights=weights)
