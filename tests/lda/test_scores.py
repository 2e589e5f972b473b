import itertools
import math

import numpy as np
import pytest
from scipy import sparse
from scipy.special import gammaln

import credo
from credo.lda import scores
from tests.lda.corpora import disjoint, drawn, five_topics


def test_held_out_perplexity_favours_the_true_k():
    train, test = five_topics()
    found = {k: credo.topics(train, k, rng=0).perplexity(test) for k in (1, 2, 5, 20)}
    assert min(found, key=found.get) == 5
    assert found[1] == pytest.approx(200, rel=0.05)  # Blind guessing.
    truth = scores.completion(disjoint() + 1e-12, np.full(5, 0.2), 0, test)
    assert 1 < found[5] / math.exp(-truth.sum() / test.sum()) < 1.05


def test_completion_scores_each_token_once():
    chances, counts = (
        np.array([[0.5, 0.3, 0.2]]),
        sparse.csr_array([[4, 0, 1], [0, 0, 0], [0, 1, 0]]),
    )
    expected = [4 * math.log(0.5) + math.log(0.2), 0, math.log(0.3)]
    np.testing.assert_allclose(scores.completion(chances, np.ones(1), 0, counts), expected)


def test_completion_never_sees_the_token_that_it_scores():
    topics = np.array([[0.99, 0.01], [0.01, 0.99]])
    alone = scores.completion(topics, np.full(2, 0.1), 0, sparse.csr_array([[1, 0]] * 20))
    np.testing.assert_allclose(alone, math.log(0.5))


@pytest.mark.parametrize(("tokens", "within"), [([0], 1e-6), ([0, 0, 1, 2, 3, 3, 3], 0.02)])
def test_shares_agree_with_bayes_rule_by_enumeration(tokens, within):
    topics = np.array([[0.7, 0.2, 0.05, 0.05], [0.05, 0.6, 0.3, 0.05], [0.1, 0.05, 0.05, 0.8]])
    alpha, mean = np.array([1.0, 0.5, 0.8]), np.zeros(3)
    for assigned in itertools.product(range(3), repeat=len(tokens)):
        counts = np.bincount(assigned, minlength=3) + alpha
        mean += np.exp(gammaln(counts).sum()) * topics[assigned, tokens].prod() * counts
    found = scores.fold_in(topics, alpha, sparse.csr_array([np.bincount(tokens, minlength=4)]))
    np.testing.assert_allclose(found[0], mean / mean.sum(), atol=within)


def test_transform_is_deterministic_and_treats_each_document_alone():
    train, test = five_topics()
    model = credo.topics(train, 5, rng=0)
    together = model.transform(test)
    assert np.array_equal(model.transform(test[[7]]), together[[7]])
    assert np.array_equal(model.transform(test[::-1]), together[::-1])
    assert np.abs(model.transform(train) - model.doc_topic).mean() < 0.01
    assert model.transform(test[:0]).shape == (0, 5)


def test_coherence_agrees_with_sets_of_documents(monkeypatch):
    monkeypatch.setattr(scores, "_DOCUMENTS_IN_BITS", 100)
    train, test = five_topics()
    model = credo.topics(train, 7, rng=0)

    def by_sets(topic, counts):
        held = [set(np.flatnonzero(counts[:, [w]].toarray())) for w in np.argsort(-topic)[:10]]
        n = counts.shape[0]
        return np.mean(
            [
                math.log(n * len(a & b) / len(a) / len(b)) / math.log(n / len(a & b))
                if a & b
                else -1
                for a, b in itertools.combinations(held, 2)
            ]
        )

    for found, counts in ((model.coherence(), train), (model.coherence(test), test)):
        np.testing.assert_allclose(found, [by_sets(topic, counts) for topic in model.topic_word])


def test_real_topics_are_stable_and_those_of_noise_are_not():
    real = credo.topics(five_topics()[0], 5, rng=0).stability(2)
    noise = credo.topics(drawn(disjoint(1, 2000), 250, 30, 1)[0], 5, eta=0.01, rng=0).stability(2)
    assert real.min() > 0.95
    assert noise.max() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_choose_k_finds_the_true_number(seed):
    choice = credo.choose_k(five_topics(seed)[0], [20, 1, 2, 4, 5, 6, 8], rng=seed)
    assert choice.k == 5
    assert choice.ks == (1, 2, 4, 5, 6, 8, 20)
    assert choice.model.doc_topic.shape == (250, 5)
    assert "5 chosen" in choice.summary()
    assert choice.plot().lines[0].get_ydata().tolist() == choice.perplexity.tolist()


def test_choose_k_says_when_more_might_do_better():
    assert "more may predict better" in credo.choose_k(five_topics()[0], [2, 3], rng=0).summary()


@pytest.mark.parametrize(
    ("rows", "ks", "message"),
    [
        (2, [2, 3], "too few"),
        (50, 5, "must list"),
        (50, [], "no number"),
        (50, range(1, 999), "200"),
    ],
)
def test_choose_k_refuses(rows, ks, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.choose_k(five_topics()[0][:rows], ks, rng=0)
