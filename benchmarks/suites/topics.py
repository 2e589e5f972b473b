"""Topics beside 200 iterations of tomotopy at its best eta, each on two threads.

The corpus is synthetic, unless CREDO_CORPUS names a folder that holds sparse matrices of counts
in *train.npz and *test.npz. CREDO_TOPICS lists the numbers of topics, as in "20,100".
"""

import os
import sys
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

import credo
from benchmarks.harness import Row, best_time, process, timed
from credo.lda import scores

THREADS = 2
SCORING_ALPHA = 0.1


def synthetic(documents, seed=0, k=100, words=10_000):
    """Documents of about 190 tokens, from topics that tilt Zipf's law."""
    zipf = 1 / (np.arange(words) + 30.0)
    topics = np.random.default_rng(0).gamma(400 * zipf / zipf.sum(), size=(k, words))
    topics /= topics.sum(axis=1, keepdims=True)
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(k, 0.05), documents)
    by_topic = rng.multinomial(rng.poisson(rng.gamma(3, 63, documents)), shares).T
    rows = np.concatenate([np.repeat(np.arange(documents, dtype=np.int32), n) for n in by_topic])
    columns = [rng.choice(words, n.sum(), p=p) for n, p in zip(by_topic, topics, strict=True)]
    places = rows, np.concatenate(columns).astype(np.int32)
    return sparse.csr_array((np.ones(len(rows)), places), shape=(documents, words))


def corpus():
    if folder := os.environ.get("CREDO_CORPUS"):
        files = (next(Path(folder).glob(f"*{part}.npz")) for part in ("train", "test"))
        return [sparse.csr_array(sparse.load_npz(file)) for file in files]
    return synthetic(2000, seed=1), synthetic(250, seed=2)


def tokens_of(counts):
    rows = map(slice, counts.indptr[:-1], counts.indptr[1:])
    return [np.repeat(counts.indices[row], counts.data[row].astype(int)).tolist() for row in rows]


def tomotopy_topics(train, k, eta):
    """The seconds of training alone, and the topics over all the columns."""
    import tomotopy

    model = tomotopy.LDAModel(k=k, eta=eta, seed=0)
    for tokens in filter(None, tokens_of(train)):
        model.add_doc(list(map(str, tokens)))
    with warnings.catch_warnings(action="ignore"):  # That its threads make it irreproducible.
        seconds, _ = timed(partial(model.train, 200, workers=THREADS))
    found = np.array([model.get_topic_word_dist(topic) for topic in range(k)], dtype=float)
    topics = np.repeat(found.min(axis=1, keepdims=True), train.shape[1], axis=1)
    topics[:, [int(word) for word in model.used_vocabs]] = found
    return seconds, topics / topics.sum(axis=1, keepdims=True)


def perplexity(topics, test):
    total = scores.completion(topics, np.full(len(topics), SCORING_ALPHA), 0, test).sum()
    return float(np.exp(-total / test.sum()))


def coherence(topics, train):
    shared = scores.documents_sharing(scores.best_in_rows(topics, scores.TOP_WORDS), train)
    return float(scores.npmi(shared, train.shape[0]).mean())


def against_tomotopy(train, test, k):
    fit = partial(credo.topics, train, k, rng=0, threads=THREADS)
    ours = fit().topic_word
    seconds = best_time(fit, repeats=3)
    # The best eta falls about as 1 / k, so try a threefold step to each side of that.
    tried = {eta: tomotopy_topics(train, k, eta) for eta in (0.7 / k, 2 / k, 6 / k)}
    eta = min(tried, key=lambda eta: perplexity(tried[eta][1], test))
    (their_seconds, theirs), peer = tried[eta], f"tomotopy, eta {eta:.2g}"
    yield Row(f"fit, k = {k}", seconds, their_seconds, peer, target=4)
    both = perplexity(ours, test), perplexity(theirs, test)
    yield Row(f"held-out perplexity, k = {k}", *both, peer, "", target=1)
    # NPMI can be negative, so it is compared as 1 + NPMI, less the 0.01 that is allowed.
    both = 1 + coherence(ours, train), 1 + coherence(theirs, train)
    target = round(1 - 0.01 / both[1], 3)
    yield Row(f"1 + NPMI, k = {k}", *both, peer, "", target, more_is_better=True)


def growth(k=100):
    """Time and memory at ten times the corpus."""
    for documents in (2_000, 20_000):
        counts = synthetic(documents)
        fit = partial(credo.topics, counts, k, rng=0, threads=THREADS)
        case = f"{documents:,} documents, k = {k}"
        yield Row(case, best_time(fit, repeats=2) / counts.sum() * 1e6, unit="µs a token")
        tracemalloc.start()
        fit()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield Row(case, peak / 1e6, 4e-6 * counts.nnz * k, "stored shares", unit="MB")


def command_line(train):
    with tempfile.TemporaryDirectory() as folder:
        lines = (" ".join(f"w{word}" for word in tokens) for tokens in tokens_of(train))
        (file := Path(folder, "texts.txt")).write_text("\n".join(lines))
        report = Path(folder, "topics.html")
        call = process(
            [sys.executable, "-m", "credo", "topics", file, "-k", 20, "--report", report]
        )
        yield Row("credo topics, from text to a report, k = 20", best_time(call, repeats=2))


def run():
    train, test = corpus()
    for k in os.environ.get("CREDO_TOPICS", "20,100,500").split(","):
        yield from against_tomotopy(train, test, int(k))
    yield from growth()
    yield from command_line(train)
