"""Choose the number of topics by held-out perplexity and the one-standard-error rule."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from credo.archive.saveable import Saveable
from credo.display.summary import Summarised, Summary, TextTable, number
from credo.errors import DataError, LimitError, ParameterError
from credo.lda.corpus import new_corpus
from credo.lda.documents import CountMatrix, read_source
from credo.lda.fitting import TopicSettings, fit, lengths_of
from credo.lda.model import TopicModel, fit_model
from credo.lda.scores import completion
from credo.lda.shard import content_keys
from credo.numerics.arrays import Floats, Seed, frozen, generator, whole_number
from credo.numerics.threads import using_threads
from credo.progress import progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CANDIDATES = 200
_FOLDS, _LEAST_HELD_OUT = 5, 3


@dataclass(frozen=True, repr=False, eq=False)
class TopicChoice(Saveable, Summarised):
    """The ``perplexity`` of each of ``ks``, and the ``model`` of the chosen ``k`` on all the data.

    ``error`` is the standard error of each perplexity's difference from the lowest.
    """

    ks: tuple[int, ...]
    perplexity: Floats
    error: Floats
    model: TopicModel

    @property
    def k(self) -> int:
        """The fewest topics whose perplexity is within a standard error of the lowest."""
        return self.model.k

    def summary(self) -> Summary:
        """The candidates side by side."""
        rows = []
        for k, score, error in zip(self.ks, self.perplexity, self.error, strict=True):
            gap = score - self.perplexity.min()
            against = f"+{number(gap, error)} ± {number(error, error)}" if gap else "lowest"
            rows.append([str(k), "chosen" * (k == self.k), f"{score:,.1f}", against])
        note = (
            "Perplexity is by document completion, on a held-out fifth of the documents. The "
            "choice is the fewest topics within a standard error of the lowest."
        )
        if self.k == self.ks[-1] != self.ks[0]:
            note += " It is the most that were tried, so more may predict better still."
        table = TextTable(["k", "", "perplexity", "against the lowest"], rows, labels=2)
        return Summary(f"Chosen number of topics: {self.k}", [table, note])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Perplexity against the number of topics."""
        from credo.lda.plots import plot_choice

        return plot_choice(self.ks, self.perplexity, self.k, ax)

    def record(self) -> dict[str, object]:
        """The summary's figures as plain data."""
        scores = {"perplexity": self.perplexity.tolist(), "error": self.error.tolist()}
        return {"k": self.k, "ks": list(self.ks), **scores}

    def _fields(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        ks, model = tuple(whole_number("k", k) for k in fields["ks"]), fields["model"]
        scores = np.array([fields["perplexity"], fields["error"]], dtype=np.float64)
        if not (isinstance(model, TopicModel) and model.k in ks and scores.shape == (2, len(ks))):
            raise ValueError("its model or its scores do not match its numbers of topics")
        return cls(ks, frozen(scores[0]), frozen(scores[1]), model)


def choose_k(
    source: object,
    k: Iterable[int] = (2, 5, 10, 20, 50),
    *,
    text: str | None = None,
    label: str | None = None,
    weights: object = None,
    alpha: float | None = None,
    eta: float | None = None,
    vocabulary: Iterable[str] | None = None,
    rng: Seed = None,
    threads: int | None = None,
    **word_rules: object,
) -> TopicChoice:
    """Compare the numbers of topics in ``k``, and fit the best. The rest is as in ``topics``.

    >>> random = np.random.default_rng(0)
    >>> themes = [[f"{theme}{word}" for word in range(20)] for theme in "abc"]
    >>> documents = [random.choice(words, 20).tolist() for words in themes * 40]
    >>> choose_k(documents, range(1, 6), rng=0).k
    3
    """
    candidates, random = _candidates(k, alpha, eta), generator(rng)
    with using_threads(threads), progress("Comparing numbers of topics") as report:
        corpus = new_corpus(
            read_source(source, text, label, weights=weights), vocabulary, **word_rules
        )
        seed = int(random.integers(2**62))
        training, held_out = (
            corpus.copies.map(partial(_part, seed, held)) for held in (False, True)
        )
        lengths = np.concatenate(list(held_out.each(lengths_of)))
        if len(lengths) < _LEAST_HELD_OUT or not sum(map(len, training.each(lengths_of))):
            raise DataError(
                "There are too few distinct documents to hold some out. Give more, or choose k "
                "yourself."
            )
        scores = np.empty((len(candidates), len(lengths)))
        for row, settings in enumerate(candidates):
            fitted = fit(training, settings, random)
            score = partial(completion, fitted.topic_word, fitted.priors.alpha, seed)
            scores[row] = np.concatenate(list(held_out.each(score)))
            report((row + 1) / len(candidates))
        perplexity, error = _compared(scores, lengths)
        chosen = candidates[int(np.argmax(perplexity <= perplexity.min() + error))]
        model = fit_model(corpus, chosen, random)
    return TopicChoice(
        tuple(each.k for each in candidates), frozen(perplexity), frozen(error), model
    )


def _candidates(ks: object, alpha: object, eta: object) -> list[TopicSettings]:
    if isinstance(ks, str) or not isinstance(ks, Iterable):
        raise ParameterError(f"k must list the numbers to compare, as range(5, 30, 5), not {ks!r}.")
    candidates = {}
    for k in ks:
        settings = TopicSettings.checked(k, alpha, eta)
        candidates[settings.k] = settings
        if len(candidates) > MOST_CANDIDATES:
            raise LimitError(f"At most {MOST_CANDIDATES} numbers of topics can be compared.")
    if not candidates:
        raise ParameterError("k lists no number of topics. Give some, as in range(5, 30, 5).")
    return [candidates[k] for k in sorted(candidates)]


def _part(seed: int, held: bool, counts: CountMatrix) -> CountMatrix:
    """Split by content, so that a copy of a held-out document is never trained on."""
    pairs = counts.tocoo()
    keys = content_keys(pairs.row, pairs.col, pairs.data, counts.shape[0], seed)
    return counts[np.flatnonzero(((keys % _FOLDS == 0) == held) & (lengths_of(counts) > 0))]


def _compared(scores: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """Perplexities from the documents' log probabilities, with errors from paired differences."""
    per_token = scores.sum(axis=1) / lengths.sum()
    best = per_token.argmax()
    residuals = scores - scores[best] - np.outer(per_token - per_token[best], lengths)
    error = residuals.std(axis=1, ddof=1) * np.sqrt(len(lengths)) / lengths.sum()
    perplexity = np.exp(-per_token)
    return perplexity, perplexity * error
