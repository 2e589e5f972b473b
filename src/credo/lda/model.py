"""A fitted topic model."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from operator import add
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from credo.archive.saveable import Saveable
from credo.data.frames import frame_like
from credo.display.summary import Summarised, Summary
from credo.errors import DataError, ParameterError
from credo.files import PathLike
from credo.lda import ranking, scores
from credo.lda.corpus import Corpus, Excerpt, corpus_over
from credo.lda.documents import read_source
from credo.lda.fitting import FittedTopics, TopicSettings, fit
from credo.lda.record import TopicRecord
from credo.lda.tokens import Tokeniser
from credo.lda.trends import GroupShares, date_column, shares_by
from credo.numerics.arrays import Flags, Floats, Seed, frozen, generator, whole_number
from credo.numerics.keywords import require_names
from credo.numerics.threads import using_threads
from credo.progress import progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class TopicModel(Saveable, Summarised):
    """Topics, numbered from 0 by falling share, and the shares of the documents that gave them.

    Methods that take ``new`` documents take whatever ``credo.topics`` does, and pass over words
    outside the vocabulary.
    """

    def __init__(self, record: TopicRecord, corpus: Corpus | None = None) -> None:
        self._record, self._corpus = record, corpus

    @property
    def k(self) -> int:
        """The number of topics."""
        return len(self._record.alpha)

    @property
    def topic_word(self) -> Floats:
        """Each topic's probability of each word: (k, words)."""
        return frozen(self._record.topic_word)

    @property
    def doc_topic(self) -> Floats:
        """Each document's share of each topic: (documents, k). An empty one has the prior mean."""
        return frozen(self._record.doc_topic)

    @property
    def vocabulary(self) -> list[str]:
        """The word of each column of ``topic_word``."""
        return list(self._record.vocabulary)

    @property
    def topic_shares(self) -> Floats:
        """Each topic's share of all the tokens."""
        return frozen(self._record.topic_shares)

    @property
    def empty(self) -> Flags:
        """Which documents hold no word of the vocabulary."""
        return frozen(self._record.lengths == 0)

    @property
    def alpha(self) -> Floats:
        """The prior count of each topic in a document."""
        return frozen(self._record.alpha)

    @property
    def eta(self) -> float:
        """The prior count of each word in a topic."""
        return self._record.eta

    @property
    def converged(self) -> bool:
        """Whether the fit met its stopping rule."""
        return self._record.converged

    @property
    def column(self) -> str | None:
        """The column that held the documents, in which new ones are looked for too."""
        return self._record.column

    def top_words(self, count: int = 10) -> list[list[str]]:
        """Each topic's most distinctive words: frequent in it, and less so elsewhere."""
        ranked = ranking.distinctive_words(self._record, whole_number("count", count))
        return [[self._record.vocabulary[word] for word in words] for words in ranked]

    def top_documents(self, count: int = 3) -> list[list[int]]:
        """The rows of ``doc_topic`` that are each topic's best examples."""
        return ranking.example_documents(self._record, whole_number("count", count))

    def transform(
        self, new: object, *, text: str | None = None, threads: int | None = None
    ) -> Floats:
        """The topic shares of new documents: (documents, k). Each depends on its own words only."""
        with using_threads(threads):
            return self._folded(self._read(new, text))

    def shares(
        self,
        new: object = None,
        *,
        text: str | None = None,
        label: str | None = None,
        keep: bool = False,
    ) -> Any:
        """A table with a row for each fitted document, or for each ``new`` one.

        Its columns are ``document``, ``tokens``, ``empty``, ``topic`` (the largest) and the shares.
        ``keep`` puts the table's own columns first. A name that it has gets the prefix ``lda_``.
        """
        record, corpus = self._record, self._corpus
        if new is None:
            shares, lengths = record.doc_topic, record.lengths
            names, first = record.names, record.first
        else:
            corpus = self._read(new, text, label)
            shares, lengths = self._folded(corpus), corpus.lengths
            names, first = corpus.names(), corpus.source.first
        columns = {
            "document": np.arange(len(shares)) + first if names is None else pl.Series(names),
            "tokens": lengths.astype(np.int64),
            "empty": lengths == 0,
            "topic": pl.Series(shares.argmax(axis=1)).set(pl.Series(lengths == 0), None),
            **_topic_columns(shares),
        }
        if keep:
            table = _held(corpus, "keep=").source.table("keep=")
            added = {"lda_" * (name in table.names) + name: own for name, own in columns.items()}
            return table.answer(added, keep=True)
        rows = corpus.source.rows if corpus else None
        return rows.to_table().answer(columns) if rows and rows.in_memory else pl.DataFrame(columns)

    def shares_by(
        self, by: str, new: object = None, *, period: str | None = None, text: str | None = None
    ) -> Any:
        """The mean shares of the fitted documents, or of ``new`` ones, in each level of a column.

        Dates are gathered into a ``period``: "hour", "day", "week", "month", "quarter" or "year".
        Empty documents do not count.
        """
        corpus = _held(self._corpus, "by=") if new is None else self._read(new, text)
        groups, documents, shares, _ = self._grouped(by, period, None if new is None else corpus)
        columns = {"documents": documents.astype(np.int64), **_topic_columns(shares)}
        kind = corpus.source.rows.kind if corpus.source.rows else "polars"
        return frame_like(kind, {"by_" * (groups.name in columns) + groups.name: groups} | columns)

    def _grouped(self, by: str, period: str | None, new: Corpus | None = None) -> GroupShares:
        require_names(by=by)
        corpus = new or _held(self._corpus, "by=")
        weights = np.where(corpus.lengths > 0, 1.0 if corpus.weights is None else corpus.weights, 0)
        shares = self.doc_topic if new is None else self._folded(new)
        return shares_by(corpus.source.table("by="), by, period, shares, weights)

    def save_shares(self, path: PathLike, *, keep: bool = False) -> None:
        """Write ``shares()`` in the format that the name ends with, such as .csv or .parquet."""
        from credo.data.io.write import write_table

        write_table(self.shares(keep=keep), path)

    def perplexity(self, new: object, *, text: str | None = None, rng: Seed = 0) -> float:
        """Perplexity by document completion: lower is better, and blind guessing scores ``words``.

        Each document's tokens are dealt at random into halves, and each predicts the other.
        """
        corpus = self._read(new, text)
        if not (tokens := corpus.lengths.sum()):
            raise DataError(
                "These documents hold no word of the vocabulary, so none can be scored."
            )
        seed = int(generator(rng).integers(2**62))
        parts = corpus.counts.each(partial(scores.completion, self.topic_word, self.alpha, seed))
        return float(np.exp(-sum(part.sum() for part in parts) / tokens))

    def coherence(self, new: object = None, *, text: str | None = None) -> Floats:
        """Each topic's NPMI, from −1 to 1: how much its ten likeliest words share documents.

        It is measured on the fitted documents, unless ``new`` ones are given.
        """
        return frozen(self._coherence if new is None else self._npmi(self._read(new, text)))

    def stability(self, runs: int = 3, *, rng: Seed = 0) -> Floats:
        """How much of each topic comes back from other seeds, from 0 to 1.

        Each of ``runs`` new fits is matched to this one topic for topic, and the probability
        that partners have in common is averaged.
        """
        runs, record = whole_number("runs", runs), self._record
        corpus = _held(self._corpus, "Stability")
        alpha, eta = (None if name in record.learned else getattr(self, name) for name in _PRIORS)
        likeness = np.zeros(self.k)
        with progress("Refitting") as report:
            # Spawned, so that the seed of the fit itself does not give the same fit again.
            for run, random in enumerate(generator(rng).spawn(runs)):
                other = fit(corpus.copies, TopicSettings(self.k, alpha, eta), random)
                likeness += scores.matched_likeness(self.topic_word, other.topic_word) / runs
                report((run + 1) / runs)
        return likeness

    def with_documents(self, source: object, *, text: str | None = None) -> "TopicModel":
        """This model with its documents again. A saved file holds none of their text."""
        corpus = self._read(source, text)
        if not np.array_equal(corpus.lengths, self._record.lengths):
            raise DataError(
                "These are not the documents that the model was fitted to, in their order. For "
                "other documents, use transform or shares."
            )
        if (weights := self._record.weights) is not None and not corpus.source.weighted:
            corpus = self._read(corpus.source.with_weights(weights), None)
        return TopicModel(self._record, corpus)

    def summary(self, stability: Sequence[float] | Floats | None = None) -> Summary:
        """The topics' shares, words and best examples, beside any result of ``stability()``."""
        from credo.lda.describing import summarise

        return summarise(self._view(stability))

    def record(self, stability: Sequence[float] | Floats | None = None) -> dict[str, object]:
        """The summary's figures as plain data."""
        from credo.lda.describing import figures_of

        return figures_of(self._view(stability))

    def report(
        self,
        path: PathLike,
        stability: Sequence[float] | Floats | None = None,
        *,
        documents: int | None = None,
        by: str | None = None,
        period: str | None = None,
    ) -> None:
        """Write one HTML page that works offline, and quotes ``documents`` examples of each topic.

        It shows the shares ``by`` a column, which by default is the table's first of dates.
        """
        from credo.lda.report import write_report

        count = ranking.usual_examples(self.k) if documents is None else documents
        examples = self.top_documents(count) if whole_number("documents", count, 0) else []
        view = replace(self._view(stability), excerpts=self._excerpts_of(examples))
        if by is None and self._corpus:
            by = date_column(self._corpus.source.rows, self.column)
        if by is None and period is not None:
            raise ParameterError("period= is for dates, and these documents have none.")
        write_report(view, examples, None if by is None else self._grouped(by, period), path)

    def plot(
        self,
        topics: Sequence[int] | None = None,
        *,
        by: str | None = None,
        period: str | None = None,
    ) -> "Figure":
        """A panel for these topics, or the twenty largest: words, or shares ``by`` a column."""
        from credo.lda.plots import plot_topics

        return plot_topics(self._record, topics, None if by is None else self._grouped(by, period))

    def plot_document(self, text: str, *, ax: "Axes | None" = None) -> "Axes":
        """The start of a document, with each word in the colour of its likeliest topic there."""
        from credo.lda.plots import plot_document

        if not isinstance(text, str):
            raise ParameterError("plot_document takes the text of one document.")
        return plot_document(self._record, text, self.transform([text])[0], ax)

    def _read(self, new: object, text: str | None, label: str | None = None) -> Corpus:
        record = self._record
        source = read_source(new, text, label, usual=record.column)
        return corpus_over(source, record.vocabulary, record.tokeniser if record.named else None)

    def _folded(self, corpus: Corpus) -> Floats:
        parts = corpus.counts.each(partial(scores.fold_in, self.topic_word, self.alpha))
        return np.concatenate(list(parts))

    def _npmi(self, corpus: Corpus) -> Floats:
        words = scores.best_in_rows(self.topic_word, scores.TOP_WORDS)
        shared = corpus.copies.reduce(partial(scores.documents_sharing, words), add)
        documents = len(corpus.lengths) if corpus.weights is None else int(corpus.weights.sum())
        return scores.npmi(shared, documents)

    @cached_property
    def _coherence(self) -> Floats:
        assert self._corpus is not None  # Whatever makes a model without one sets this.
        return self._npmi(self._corpus)

    @cached_property
    def _excerpts(self) -> dict[int, Excerpt]:
        return self._excerpts_of(self.top_documents(1)) if self._corpus else {}

    def _excerpts_of(self, examples: list[list[int]]) -> dict[int, Excerpt]:
        rows = sorted({row for rows in examples for row in rows})
        if self._corpus:
            return self._corpus.excerpts(rows)
        return {row: self._excerpts[row] for row in rows if row in self._excerpts}

    def _view(self, stability: Sequence[float] | Floats | None) -> "ranking.TopicView":
        if stability is not None and np.shape(stability) != (self.k,):
            raise ParameterError("stability must be what this model's stability() returned.")
        return ranking.TopicView(
            self._record,
            self._coherence,
            self._excerpts,
            None if stability is None else np.asarray(stability),
        )

    def _detached(self) -> Self:
        """A copy that holds what it shows of its documents, and not the documents."""
        twin = copy.copy(self)
        twin._excerpts = self._excerpts_of(self.top_documents(ranking.usual_examples(self.k)))
        twin._coherence, twin._corpus = self._coherence, None
        return twin

    def _fields(self) -> dict[str, Any]:
        tokeniser = vars(self._record.tokeniser)
        return {**vars(self._record), "coherence": self._coherence, "tokeniser": tokeniser}

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        coherence = np.asarray(fields.pop("coherence"), dtype=np.float64)
        saved = fields.pop("tokeniser", {"boundaries": False, "dotless": False, "phrases": ()})
        flags = (bool(saved["boundaries"]), bool(saved["dotless"]))
        phrases = tuple(saved["phrases"])
        model = cls(TopicRecord(**fields, tokeniser=Tokeniser(*flags, phrases)).checked())
        model._coherence = coherence.reshape(model.k)
        return model


_PRIORS = ("alpha", "eta")


def _held(corpus: Corpus | None, user: str) -> Corpus:
    if corpus is None:
        raise ParameterError(
            f"{user} needs the documents, which this model does not hold. Call "
            "with_documents(source) first."
        )
    return corpus


def _topic_columns(shares: Floats) -> dict[str, Floats]:
    return {f"topic_{topic}": column.copy() for topic, column in enumerate(shares.T)}


def _own_shares(corpus: Corpus, fitted: FittedTopics) -> Floats:
    """The shares of each document's first copy. One that has no weight is taken as a new one."""
    if (weights := corpus.weights) is None:
        return fitted.doc_topic
    parts = corpus.counts.each(partial(scores.fold_in, fitted.topic_word, fitted.priors.alpha))
    shares, counted = np.concatenate(list(parts)), weights > 0
    shares[counted] = fitted.doc_topic[(weights.cumsum() - weights)[counted].astype(np.intp)]
    return shares


def fit_model(corpus: Corpus, settings: TopicSettings, rng: np.random.Generator) -> TopicModel:
    """Fit a corpus."""
    fitted = fit(corpus.copies, settings, rng)
    record = TopicRecord(
        topic_word=fitted.topic_word,
        doc_topic=_own_shares(corpus, fitted),
        topic_shares=fitted.sizes / fitted.sizes.sum(),
        alpha=fitted.priors.alpha,
        eta=fitted.priors.eta,
        learned=[name for name in _PRIORS if getattr(settings, name) is None],
        sweeps=fitted.sweeps,
        converged=fitted.settled,
        vocabulary=corpus.vocabulary,
        named=corpus.tokeniser is not None,
        tokeniser=corpus.tokeniser or Tokeniser(),
        left_out=corpus.note,
        lengths=corpus.lengths,
        names=corpus.names(),
        first=corpus.source.first,
        column=corpus.source.column,
        skipped=corpus.source.skipped,
        weights=corpus.weights,
    )
    model = TopicModel(record, corpus)
    # A model must outlive its cluster.
    return model if corpus.counts.in_memory else model._detached()
