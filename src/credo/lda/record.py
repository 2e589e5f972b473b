"""All that a topic model knows, as plain data."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from credo.lda.priors import checked_prior
from credo.lda.tokens import Tokeniser
from credo.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class TopicRecord:
    """What is saved. Of the documents it has the lengths, shares and names, but no text."""

    topic_word: Floats
    doc_topic: Floats
    topic_shares: Floats
    alpha: Floats
    eta: float
    learned: list[str]
    sweeps: int
    converged: bool
    vocabulary: Sequence[str]
    named: bool
    """False where the vocabulary only numbers the columns of counts."""
    left_out: str
    lengths: Floats
    names: list[str] | None
    first: int
    column: str | None
    skipped: list[str]
    weights: Floats | None
    tokeniser: Tokeniser

    def name_of(self, row: int) -> str:
        """What the user calls a document."""
        if self.names is not None and self.names[row]:
            return self.names[row]
        return f"{'row' if self.first else 'document'} {row + self.first}"

    def checked(self) -> "TopicRecord":
        """Refuse parts that do not fit together, as the compiled loops check no bounds."""
        k, words, documents = len(self.alpha), len(self.vocabulary), len(self.lengths)
        checked_prior("alpha", self.alpha, k)
        checked_prior("eta", self.eta, 1)
        shapes = (k, words), (documents, k), (k,)
        arrays = self.topic_word, self.doc_topic, self.topic_shares
        texts = [*self.vocabulary, *(self.names or ()), *self.skipped, *self.learned, self.left_out]
        texts += self.tokeniser.phrases
        if not (
            all(array.shape == shape for array, shape in zip(arrays, shapes, strict=True))
            and all((array >= 0).all() and np.allclose(array.sum(-1), 1) for array in arrays)
            and self.topic_word.all()
            and self.lengths.shape == (documents,)
            and (self.weights is None or self.weights.shape == (documents,))
            and (self.names is None or len(self.names) == documents)
            and all(isinstance(text, str) for text in texts)
            and all(isinstance(number, int) for number in (self.first, self.sweeps))
            and isinstance(self.eta, float)
            and isinstance(self.column, str | None)
            and len(set(self.vocabulary)) == words
        ):
            raise ValueError("the parts of its topic model do not agree")
        return self
