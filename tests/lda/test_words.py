import unicodedata
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import credo
from credo.lda import tokens
from credo.lda.corpus import new_corpus
from credo.lda.documents import Documents, read_source


def counted(texts):
    found = tokens.count_words(Documents(pl.Series(texts, dtype=pl.String)))
    rows = found.counts.toarray()
    return [{w: n for w, n in zip(found.words, row, strict=True) if n} for row in rows]


def vocabulary(texts, **rules):
    return set(new_corpus(read_source(texts), None, **rules).vocabulary)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Café CAFÉ " + unicodedata.normalize("NFD", "café"), "café café café"),
        ("one\ttwo\nthree\xa0four—five", "one two three four five"),
        ("U.S. school’s l'économie", "us school s l économie"),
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
    monkeypatch.setattr(tokens, "_BATCH", 10)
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
