import json
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import credo
from credo.lda import word_counts
from credo.lda.corpus import new_corpus
from credo.lda.documents import Documents, read_source
from credo.lda.tokens import Tokeniser


def counted(texts, **options):
    tokeniser = Tokeniser(**options)
    found = word_counts.count_words(tokeniser, Documents(pl.Series(texts, dtype=pl.String)))
    rows = found.counts.toarray()
    return [{w: n for w, n in zip(found.words, row, strict=True) if n} for row in rows]


def vocabulary(texts, **rules):
    return set(new_corpus(read_source(texts), None, **rules).vocabulary)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Café CAFÉ " + unicodedata.normalize("NFD", "café"), "café café café"),
        ("one\ttwo\nthree\xa0four—five", "one two three four five"),
        ("U.S. school’s l'économie", "us school économie"),
        ("м'ясо, комп’ютер, Мʼясо; col·legi coŀlegi", "м'ясо комп'ютер м'ясо col·legi col·legi"),
        ("'O'Brien' can't rock'n'roll aujourd'hui", "o'brien can't rock'n'roll aujourd'hui"),
        ("dell'anno qu'il they've end.Next a:b", "anno il they end next a b"),
        ('3.5mm 1,000km צה"ל ג׳ירפה', '3.5mm 1,000km צה"ל ג׳ירפה'),
        ("ﬁne ＡＩ co\xadoperate İstanbul", "fine ai cooperate istanbul"),
        ("covid19 in 2020, 3.5% _really_", "covid19 in really"),
        ("see https://a.example/x?y=z, me@a.example &amp; <br/>more", "see more"),
        ("Москва हिन्दी ελλάδα 한국어", "москва हिन्दी ελλάδα 한국어"),
        ("机器学习。カメラの写真AI", "机器 器学 学习 カメラ の 写真 ai"),
        ("x" * 61 + " 🙂", ""),
    ],
)
def test_texts_are_cut_into_words(text, words):
    assert counted([text]) == [Counter(words.split())]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters(exclude_categories=["Cs"]), max_size=30), max_size=3))
def test_a_document_is_counted_alike_in_any_company(texts):
    assert counted(texts) == [counted([text])[0] for text in texts]


def test_batches_change_nothing(monkeypatch):
    texts = ["red green", None, "", "green blue blue", "amber"] * 3
    whole = counted(texts)
    monkeypatch.setattr(word_counts, "_BATCH", 10)
    assert counted(texts) == whole


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The computer and the fire were in the world of research", "computer fire world research"),
        ("They will die in the war for a hat", "die war hat"),
        ("Der Hund und die Katze haben das Recht auf Zeit", "hund katze recht zeit"),
        ("Le chat et le chien sont dans la maison de l'état", "chat chien maison état"),
        ("El trabajo y la economía de los pueblos", "trabajo economía pueblos"),
        ("Война и мир в этой стране не для нас", "война мир стране"),
    ],
)
def test_stop_words_go_and_content_words_stay(text, words):
    assert vocabulary([text]) == set(words.split())


def test_a_corpus_may_mix_languages():
    english = "the cat and of to in is it that was for on are with as they at be this have from"
    german = (
        "der hund und die das nicht ich sie ist ein eine mit auf für von dem sich auch aber wir"
    )
    assert vocabulary([english, german]) == {"cat", "hund"}


def test_the_user_chooses_stop_words():
    texts = ["The WHO said Reuters' cats purr"]
    assert vocabulary(texts, stop_words=["REUTERS"], keep_words=["WHO"]) == {"who", "cats", "purr"}
    assert "the" in vocabulary(texts, language=None)
    assert "the" in vocabulary(texts, language=["de"])


def test_token_lists_are_taken_as_they_are():
    assert vocabulary([["The", "a", "New York", "1"]]) == {"The", "a", "New York", "1"}
    assert vocabulary([["the", "cat", "Dog"]], language="en", stop_words=["Dog"]) == {"cat"}


def test_default_limits_apply_to_a_real_corpus_and_relax_on_a_tiny_one():
    rng = np.random.default_rng(0)
    texts = [
        " ".join([f"rare{row}", "everywhere", *(f"w{n}" for n in rng.integers(400, size=40))])
        for row in range(300)
    ]
    assert vocabulary(texts) == {f"w{n}" for n in range(400)}
    assert vocabulary(texts[:3]) == set(" ".join(texts[:3]).split())
    assert {"everywhere", "rare7"} < vocabulary(texts, min_documents=1, max_share=1)
    assert vocabulary(texts, max_share=1, max_words=1) == {"everywhere"}
    assert "rare7" in vocabulary(texts, keep_words=["rare7"])


@pytest.mark.parametrize(
    ("texts", "rules", "message"),
    [
        ([], {}, "vocabulary is empty"),
        (["", None, "12 ?"], {}, "vocabulary is empty, as the documents hold no words"),
        (["the and of", "it is"], {}, "vocabulary is empty, as every word is a stop word"),
        (["cats", "dogs"], {"min_documents": 2}, "vocabulary is empty after leaving out"),
        (["cats"], {"language": "english"}, "no language code"),
        (["cats"], {"stop_words": "english"}, "must be a list of words"),
        (["cats"], {"max_share": 50}, "at most 1"),
        (["cats"], {"min_documents": 0.1}, "whole number"),
    ],
)
def test_an_empty_vocabulary_or_a_bad_rule_is_a_clear_error(texts, rules, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.topics(texts, 2, **rules)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("IŞIK ışık Işık İzmir'de İZMİR sınır SINIR sinir SİNİR", "ışık izmir sınır sinir"),
        ("QIZIL qızıl Bakı BAKI şəhər", "qızıl bakı şəhər"),
        ("INDIA India india Işık " + "word " * 20, "india işık word"),
        ("Straße STRASSE straße", "straße"),
        ("ΟΔΟΣ οδός Οδός ΘΑΛΑΣΣΑ θάλασσα", "οδός θάλασσα"),
    ],
)
def test_letter_case_is_each_languages_own(text, words, tmp_path):
    credo.topics([text], 1, language=None, rng=0).save(tmp_path / "m.credo")
    model = credo.load(tmp_path / "m.credo")
    assert set(model.vocabulary) == set(words.split())
    assert model.shares([text])["tokens"][0] == model.shares()["tokens"][0] == len(text.split())


def news(rows=300):
    rng = np.random.default_rng(0)
    names = ["New York", "climate change", "the budget", "a new plan", "Paris, Texas", "York"]
    glue = ["in", "of the", "and", "on the", "for a", "with"]
    words = [*(f"w{n}" for n in range(60)), *names, *glue * 4]
    return [" ".join(rng.choice(words, 25)) + "." for _ in range(rows)]


def test_common_pairs_become_words_on_request(tmp_path):
    texts = news()
    assert not any(" " in word for word in vocabulary(texts))
    model = credo.topics(texts, 2, phrases=True, rng=0)
    assert {w for w in model.vocabulary if " " in w} == {"new york", "climate change", "new plan"}
    model.save(tmp_path / "m.credo")
    new = ["NEW  YORK", "New\nYork's w1", "new. York", "york new", "climate 7 change"]
    assert credo.load(tmp_path / "m.credo").shares(new)["tokens"].to_list() == [1, 2, 1, 1, 0]
    model.report(tmp_path / "r.html")
    again = credo.topics(texts, 2, vocabulary=model.vocabulary, rng=0)
    assert again.shares()["tokens"].equals(model.shares()["tokens"])


def test_given_pairs_are_joined_from_the_left_and_never_across_documents():
    phrases = ("a b", "b c", "c d", "a a")
    texts = ["x a b c d", "a b c", "b c d a", "b", "a a a", None, "a, b"]
    expected = [["x", "a b", "c d"], ["a b", "c"], ["b c", "d", "a"], ["b"], ["a a", "a"], []]
    assert counted(texts, phrases=phrases) == [*map(Counter, [*expected, ["a", "b"]])]
    assert vocabulary(["The Who played"], phrases=["the WHO"]) == {"the who", "played"}
    assert vocabulary([["New", "York", "x"]], phrases=["New York"]) == {"New York", "x"}
    with pytest.raises(credo.ParameterError, match="pair of words"):
        vocabulary(["text"], phrases=["New York City"])


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.text("ab '’.-\n机器1", max_size=20), min_size=1, max_size=3))
def test_a_phrase_that_never_occurs_changes_no_count(texts):
    assert counted(texts, phrases=("x y",)) == counted(texts)


def test_a_released_model_cuts_new_documents_as_it_did(tmp_path):
    folder = Path(__file__).parent / "fixtures"
    expected = json.loads((folder / "apostrophes.json").read_bytes())
    credo.load(folder / "apostrophes.credo").save(tmp_path / "again.credo")
    model = credo.load(tmp_path / "again.credo")
    assert model.shares(expected["texts"])["tokens"].to_list() == expected["tokens"]
    np.testing.assert_allclose(model.transform(expected["texts"]), expected["shares"], rtol=1e-5)
