"""Corpora whose topics are known."""

import numpy as np
from scipy.sparse import csr_array

THEMES = {
    "space": "rocket orbit planet astronaut telescope galaxy comet lunar satellite launch",
    "cooking": "butter oven flour garlic simmer recipe onion pastry skillet basil",
    "football": "striker goalkeeper penalty referee league stadium midfield tackle derby coach",
}


def drawn(topics, documents, length, alpha, seed=0):
    """Counts from the generative model, and each document's true shares."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(len(topics), alpha), documents)
    return csr_array(rng.multinomial(length, shares @ topics)), shares


def disjoint(k=5, words=40):
    """Topics of equally likely words that share none."""
    return np.kron(np.eye(k), np.full(words, 1 / words))


def five_topics(seed=0):
    """250 documents of 30 words to train on, and 50 held out."""
    counts, _ = drawn(disjoint(), 300, 30, 0.2, seed)
    return counts[:250], counts[250:]


def themed_texts(each=20, seed=0):
    """Sentences on the three themes in turn."""
    rng = np.random.default_rng(seed)
    return [
        "The " + " and the ".join(rng.choice(words.split(), 12)) + "."
        for _ in range(each)
        for words in THEMES.values()
    ]
