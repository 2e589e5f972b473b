import dask.bag
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import credo
from credo.lda.shards import OnWorkers
from tests.lda.corpora import five_topics

TEXTS = [
    " ".join(f"w{w}" for w in np.repeat(range(200), row)) for row in five_topics()[0].toarray()
]
TEXTS += ["", "last"]
FRAME = pd.DataFrame({"body": TEXTS})


def partitioned():
    """With an empty partition, and one whose only row has a word of its own."""
    return dask.dataframe.from_map(
        FRAME.iloc.__getitem__,
        [slice(0, 120), slice(0, 0), slice(120, 251), slice(251, 252)],
        meta=FRAME[:0],
    )


@pytest.fixture(scope="module")
def whole():
    return credo.topics(TEXTS, 5, rng=0)


def test_without_a_cluster_partitions_give_the_same_bits(whole):
    for source in (partitioned(), dask.bag.from_sequence(TEXTS, npartitions=3)):
        with dask.config.set(scheduler="synchronous"):
            assert np.array_equal(credo.topics(source, 5, rng=0).doc_topic, whole.doc_topic)


def test_a_cluster_gives_the_same_topics_even_if_a_worker_is_killed(whole, cluster, monkeypatch):
    sweep, sweeps = OnWorkers.sweep, []

    def kill_a_worker_once(shards, step, words):
        sweeps.append(step)
        if len(sweeps) == 5:
            held = client.has_what()
            client.sync(
                cluster.scheduler.remove_worker,
                address=max(held, key=lambda w: len(held[w])),
                stimulus_id="test",
            )
        return sweep(shards, step, words)

    monkeypatch.setattr(OnWorkers, "sweep", kill_a_worker_once)
    with Client(cluster) as client:
        model = credo.topics(partitioned(), 5, text="body", rng=0)
        folded = model.transform(dask.bag.from_sequence(TEXTS, npartitions=2))
    assert len(sweeps) > 30
    assert model.vocabulary == whole.vocabulary
    np.testing.assert_allclose(model.topic_word, whole.topic_word, atol=1e-4)
    np.testing.assert_allclose(model.doc_topic, whole.doc_topic, atol=1e-3)
    np.testing.assert_allclose(model.coherence(), whole.coherence())
    assert np.array_equal(folded, model.transform(TEXTS))
    assert TEXTS[model.top_documents()[0][0]][:40] in model.summary()
