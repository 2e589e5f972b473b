"""``credo.topics``."""

from collections.abc import Iterable

from credo.lda.corpus import new_corpus
from credo.lda.documents import read_source
from credo.lda.fitting import TopicSettings
from credo.lda.model import TopicModel, fit_model
from credo.numerics.arrays import Seed, generator
from credo.numerics.threads import using_threads


def topics(
    source: object,
    k: int = 10,
    *,
    text: str | None = None,
    label: str | None = None,
    weights: object = None,
    alpha: object = None,
    eta: float | None = None,
    vocabulary: Iterable[str] | None = None,
    rng: Seed = None,
    threads: int | None = None,
    **word_rules: object,
) -> TopicModel:
    """Find ``k`` topics by Latent Dirichlet Allocation.

    Each document mixes the topics in shares drawn from Dirichlet(``alpha``), and each topic is a
    distribution over words drawn from Dirichlet(``eta``). Both priors are learned unless given.

    ``source`` is a list of texts or of token lists, a folder of text files, a text file with a
    document on each line, a sparse matrix of counts whose columns ``vocabulary`` may name, a Dask
    bag, or any table, with the documents in column ``text`` and their names in ``label``.
    ``weights``, a column or whole numbers, says how many times each document counts.

    These keywords choose the words: ``language`` (codes such as "de", or None), ``stop_words``,
    ``keep_words``, ``min_documents``, ``max_share``, ``max_words`` and ``phrases`` (True to find
    common pairs of words, or a list of pairs).

    >>> texts = ["Cats purr and cats nap.", "Stocks fell as bonds rose.", ""] * 3
    >>> model = topics(texts, k=2, rng=0)
    >>> model.doc_topic.shape, model.empty[:3].tolist()
    ((9, 2), [False, False, True])
    >>> sorted(sorted(words) for words in model.top_words())
    [['bonds', 'fell', 'rose', 'stocks'], ['cats', 'nap', 'purr']]
    """
    settings, random = TopicSettings.checked(k, alpha, eta), generator(rng)
    with using_threads(threads):
        corpus = new_corpus(
            read_source(source, text, label, weights=weights), vocabulary, **word_rules
        )
        return fit_model(corpus, settings, random)
