import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.special import digamma

import credo
from credo.lda import fitting, shard
from credo.lda.loops import as_lanes, count_draws, sweep_pairs
from credo.numerics import threads
from tests.lda.corpora import disjoint, drawn, five_topics


def matched(truth, found):
    """The found topic for each true one, and the probability that the two do not share."""
    distances = np.abs(truth[:, None] - found).sum(axis=2) / 2
    rows, columns = linear_sum_assignment(distances)
    return columns, distances[rows, columns]


def bars():
    """Griffiths and Steyvers's rows and columns of a square, which overlap."""
    return np.vstack([np.kron(np.eye(5), np.ones(5)), np.kron(np.ones(5), np.eye(5))]) / 5


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    ("truth", "documents", "length", "alpha"),
    [
        (disjoint(), 250, 30, 0.2),
        (disjoint(20), 2000, 60, 0.1),
        (bars(), 1000, 100, 1.0),
        (disjoint(8, 30), 3000, 4, 0.05),
    ],
    ids=["five", "twenty", "bars", "short"],
)
def test_known_topics_are_recovered(truth, documents, length, alpha, seed):
    counts, shares = drawn(truth, documents, length, alpha, seed)
    model = credo.topics(counts, len(truth), rng=seed)
    order, distances = matched(truth, model.topic_word)
    # Sampling alone leaves up to 0.1, and two themes in one topic would leave 0.5.
    assert distances.max() < 0.2
    assert np.corrcoef(shares.ravel(), model.doc_topic[:, order].ravel())[0, 1] > 0.85
    assert model.converged


def test_the_priors_of_sparse_topics_are_recovered():
    truth = np.random.default_rng(0).dirichlet(np.full(1000, 0.02), 10)
    counts = drawn(truth, 1000, 100, 0.05)[0]
    padded = sparse.hstack([counts, sparse.csr_array((1000, 20_000))])
    assert credo.topics(padded, 10, rng=0).alpha.mean() == pytest.approx(0.05, rel=0.25)
    model = credo.topics(counts, 10, rng=0)
    assert model.alpha.mean() == pytest.approx(0.05, rel=0.25)
    assert model.eta == pytest.approx(0.02, rel=0.25)


@pytest.mark.parametrize(("alpha", "eta"), [(0.05, 0.02), (0.3, 0.1), (1.0, 0.1)])
def test_learned_priors_predict_as_well_as_the_true_ones(alpha, eta):
    truth = np.random.default_rng(0).dirichlet(np.full(1000, eta), 10)
    counts, _ = drawn(truth, 1200, 100, alpha)
    learned, true = (
        credo.topics(counts[:1000], 10, rng=0, **given).perplexity(counts[1000:])
        for given in ({}, {"alpha": alpha, "eta": eta})
    )
    assert learned < 1.01 * true


def test_many_topics_on_short_texts_predict_as_well_as_under_the_true_alpha():
    truth = np.random.default_rng(0).dirichlet(np.full(1500, 0.02), 100)
    counts, _ = drawn(truth, 4000, 8, 0.02)
    learned, true = (
        credo.topics(counts[:3000], 100, rng=0, **given).perplexity(counts[3000:])
        for given in ({}, {"alpha": 0.02})
    )
    assert learned < 1.01 * true


def test_learned_priors_do_not_blur_topics_that_overlap_heavily():
    truth = np.random.default_rng(1).dirichlet(np.full(600, 0.05), 40)
    counts, _ = drawn(truth, 800, 200, 0.5)
    learned, true = (
        matched(truth, credo.topics(counts, 40, rng=0, **given).topic_word)[1].mean()
        for given in ({}, {"alpha": 0.5, "eta": 0.05})
    )
    assert learned < 1.25 * true


@pytest.mark.parametrize("seed", range(5))
def test_a_handful_of_sentences_is_sorted_into_its_themes(seed):
    texts = [
        *("apple banana fruit smoothie", "banana mango fruit salad", "apple mango juice fruit"),
        *("football goal team match", "team coach match win", "goal striker football league"),
        *("python code bug software", "software developer code test", "bug test python release"),
    ]
    model = credo.topics(texts, 3, rng=seed)
    assert sorted(model.doc_topic.argmax(axis=1).reshape(3, 3).tolist()) == [
        [t] * 3 for t in range(3)
    ]
    assert model.converged


def test_given_priors_are_kept():
    model = credo.topics(five_topics()[0], 5, alpha=0.3, eta=0.02, rng=0)
    assert model.alpha.tolist() == [0.3] * 5
    assert model.eta == 0.02
    assert "(given)" in model.summary()


def test_one_topic_is_the_exact_conjugate_answer():
    counts = sparse.csr_array([[3, 0, 1, 0], [1, 2, 0, 0]])
    model = credo.topics(counts, 1, eta=0.5, rng=0)
    np.testing.assert_allclose(model.topic_word, [np.array([4.5, 2.5, 1.5, 0.5]) / 9], rtol=1e-6)


@pytest.mark.parametrize("pairs", [0, 1, 2, 3, 40])
def test_a_sweep_equals_the_update_taken_a_pair_at_a_time(pairs):
    rng, k, alpha, eta = np.random.default_rng(pairs), 19, 0.1, 0.05
    by_document, by_word = rng.gamma(0.5, size=(2, 6, k))
    documents, words, counts = rng.integers(0, 6, (3, 50), dtype=np.int32)
    scale, expected = rng.uniform(0.01, 0.02, k), np.zeros((2, 6, k))
    for d, w, count in list(zip(documents, words, counts, strict=True))[5 : 5 + pairs]:
        own = (by_document[d] + alpha) * (by_word[w] + eta) * scale
        own /= own.sum()
        share = (
            ((by_document[d] - own).clip(0) + alpha) * ((by_word[w] - own).clip(0) + eta) * scale
        )
        expected[[0, 1], [d, w]] += count * share / share.sum()
    current = as_lanes(by_document + alpha), as_lanes(by_word + eta)
    fresh = tuple(map(as_lanes, np.zeros((2, 6, k))))
    step = as_lanes(np.full(k, alpha)), np.float32(eta), as_lanes(scale), np.float32(1)
    sweep_pairs((documents, words, counts.astype(np.float32)), 5, 5 + pairs, current, fresh, step)
    np.testing.assert_allclose(np.array(fresh)[..., :k], expected, rtol=1e-4, atol=1e-6)


def test_draws_from_the_prior_match_the_digamma_formula_for_certain_counts():
    counts, prior = np.diag([1.0, 4.0, 300.0]), np.array([0.3, 0.05, 2.0])
    draws = count_draws(as_lanes(counts), counts.sum(axis=1).astype(np.float32), prior)
    exact = prior * (digamma(counts.diagonal() + prior) - digamma(prior))
    np.testing.assert_allclose(draws[:3], exact, rtol=5e-3)


def test_a_seed_gives_the_same_bits_at_any_thread_count(monkeypatch):
    monkeypatch.setattr(shard, "_CELL_WORK", 2**10)
    monkeypatch.setattr(shard, "_ROW_PIECE", 2**9)
    monkeypatch.setattr(threads, "core_count", lambda: 4)
    monkeypatch.setattr(threads, "default_threads", lambda: 4)
    train, test = five_topics()
    one, *others = (credo.topics(train, 5, rng=3, threads=count) for count in (1, 2, 4))
    for other in others:
        assert other.topic_word.tobytes() == one.topic_word.tobytes()
        assert other.doc_topic.tobytes() == one.doc_topic.tobytes()
    assert one.transform(test, threads=1).tobytes() == one.transform(test, threads=4).tobytes()
    assert credo.topics(train, 5, rng=4).topic_word.tobytes() != one.topic_word.tobytes()


def test_a_failure_in_one_strip_leaves_no_thread_waiting():
    def work(cell):
        if cell == (0, 1):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shard._in_step(work, [[(strip, cell) for cell in range(3)] for strip in range(3)])


def test_row_order_and_empty_documents_change_nothing():
    train, _ = five_topics()
    order = np.random.default_rng(0).permutation(250)
    model = credo.topics(train, 5, rng=0)
    other = credo.topics(sparse.vstack([train[order], sparse.csr_array((9, 200))]), 5, rng=0)
    np.testing.assert_allclose(other.topic_word, model.topic_word, atol=1e-4)
    np.testing.assert_allclose(other.doc_topic[:250], model.doc_topic[order], atol=1e-3)


@pytest.mark.parametrize(("documents", "k"), [(250, 20), (60, 200), (1, 3)])
def test_rows_are_finite_and_sum_to_one_and_an_empty_document_has_the_prior(documents, k):
    counts = sparse.vstack([five_topics()[0][:documents], sparse.csr_array((1, 200))])
    model = credo.topics(counts, k, rng=0)
    assert (model.topic_word > 0).all()
    for rows in (model.topic_word, model.doc_topic, model.transform(counts)):
        np.testing.assert_allclose(rows.sum(axis=1), 1, rtol=1e-12)
    for shares in (model.doc_topic, model.transform(counts)):
        np.testing.assert_allclose(shares[-1], model.alpha / model.alpha.sum(), rtol=1e-12)
    assert model.empty.tolist() == [False] * documents + [True]
    assert (np.diff(model.topic_shares) <= 0).all()


@pytest.mark.parametrize("prior", [1e-6, 1e6, None])
def test_extreme_priors_and_counts_stay_finite(prior):
    counts = five_topics()[0] * 10**7
    model = credo.topics(counts, 6, alpha=prior, eta=prior, rng=0)
    assert np.isfinite(model.topic_word).all()
    assert np.isfinite(model.perplexity(counts[:5]))


def test_memory_does_not_grow_with_tokens_times_topics():
    counts, k = drawn(disjoint(10), 400, 1000, 2.0)[0], 100
    credo.topics(counts[:9], 2, rng=0)  # Compiling is not counted.
    tracemalloc.start()
    credo.topics(counts, k, rng=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * counts.nnz + 30 * sum(counts.shape) * k < 4 * counts.nnz * k / 2


def test_a_fit_that_does_not_settle_says_so(monkeypatch, cli, tmp_path):
    monkeypatch.setattr(fitting, "MOST_SWEEPS", 2)
    model = credo.topics(five_topics()[0], 5, rng=0)
    assert not model.converged
    assert "still changing" in model.summary()
    (tmp_path / "a.txt").write_text("cats purr\nstocks fell\n")
    assert cli("topics", tmp_path / "a.txt", "-k", 2).status == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 0}, "k must be a whole number of at least 1"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"k": 10**9}, "limit is 2,000"),
        ({"k": range(2, 5)}, "choose_k"),
        ({"alpha": -1}, "alpha must lie between"),
        ({"eta": float("nan")}, "eta must lie between"),
        ({"alpha": "auto"}, "Leave it out"),
        ({"alpha": [1, 2], "k": 3}, "each of the 3"),
        ({"threads": 0}, "threads"),
        ({"stopwords": ["a"]}, 'Did you mean "stop_words"'),
        ({"stop_words": ["a"]}, "keep their columns"),
        ({"vocabulary": ["a"]}, "200 columns"),
        ({"text": "body"}, "no table"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(credo.CredoError, match=message):
        credo.topics(five_topics()[0], **arguments)
