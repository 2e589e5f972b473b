"""Plots of topics, and of the choice of their number."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.dates import AutoDateLocator

from credo.display.plots import COLOURS, canvas, new_figure, styled
from credo.display.summary import harmless
from credo.errors import ParameterError
from credo.lda.corpus import shortened
from credo.lda.ranking import distinctive_words
from credo.lda.record import TopicRecord
from credo.lda.trends import GroupShares
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS, _COLUMNS, _WORDS, _GROUPS = 20, 5, 8, 10


def plot_topics(
    record: TopicRecord, topics: Sequence[int] | None, grouped: GroupShares | None
) -> "Figure":
    """A panel for each topic, with its words or its share in each group."""
    every = range(len(record.alpha))
    chosen = every[:_PANELS] if topics is None else topics
    if not hasattr(chosen, "__len__") or not len(chosen) or any(t not in every for t in chosen):
        raise ParameterError(f"topics must be a list of numbers from 0 to {every[-1]}.")
    ranked = distinctive_words(record, _WORDS)
    columns = min(len(chosen), _COLUMNS)
    rows = -(-len(chosen) // columns)
    with styled():
        figure = new_figure((2.6 * columns, 2.1 * rows + 0.3))
        for panel, topic in enumerate(map(int, chosen)):
            ax = figure.add_subplot(rows, columns, panel + 1)
            words = [record.vocabulary[word] for word in ranked[topic]]
            if grouped is None:
                ax.set(title=f"Topic {topic} ({record.topic_shares[topic]:.1%})")
                _bars(ax, words, record.topic_word[topic, ranked[topic]])
                ax.set_ylim(max(len(ranked[int(each)]) for each in chosen) - 0.4, -0.6)
            else:
                ax.set(title=shortened(harmless(f"{topic}: {', '.join(words[:3])}"), 24))
                _group_shares(ax, grouped, topic)
        label = "Percent of the topic's tokens"
        if grouped is not None:
            label = f"The topic's mean percent of a document, by {harmless(grouped.groups.name)}"
        figure.supxlabel(label, size="medium")
    return figure


def _bars(ax: "Axes", names: Sequence[str], shares: Floats) -> None:
    ax.barh(range(len(names)), 100 * shares, color=COLOURS[0])
    ax.set_yticks(range(len(names)), [shortened(harmless(name), 20) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def _group_shares(ax: "Axes", grouped: GroupShares, topic: int) -> None:
    """A line along dates or numbers, or bars for the levels with most documents."""
    groups, shares = grouped.groups, grouped.shares[:, topic]
    if groups.dtype.is_numeric() or groups.dtype.is_temporal():
        ax.plot(groups.drop_nulls().to_numpy(), 100 * shares[: groups.count()], marker=".")
        ax.set_ylim(0, None)
        ax.tick_params(axis="x", rotation=45)
        if groups.dtype.is_temporal():
            ax.xaxis.set_major_locator(AutoDateLocator(minticks=2, maxticks=6))  # type: ignore[no-untyped-call]
    else:
        shown = np.sort(np.argsort(-grouped.documents, kind="stable")[:_GROUPS])
        _bars(ax, groups.fill_null("(blank)").gather(shown).to_list(), shares[shown])


def plot_choice(ks: Sequence[int], perplexity: Floats, best: int, ax: "Axes | None") -> "Axes":
    """Held-out perplexity against the number of topics."""
    with canvas(ax) as ax:
        ax.plot(ks, perplexity, marker="o")
        ax.plot(best, perplexity[ks.index(best)], "o", markersize=10, label=f"chosen: {best}")
        ax.locator_params(axis="x", integer=True)
        ax.set(xlabel="Topics", ylabel="Held-out perplexity (lower is better)")
        ax.legend()
    return ax
