"""Plots of topics, and of the choice of their number."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from credo.display.plots import COLOURS, canvas, new_figure, styled
from credo.display.summary import harmless
from credo.errors import ParameterError
from credo.lda.corpus import shortened
from credo.lda.ranking import distinctive_words
from credo.lda.record import TopicRecord
from credo.numerics.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_PANELS, _COLUMNS, _WORDS = 20, 5, 8


def plot_words(record: TopicRecord, topics: Sequence[int] | None) -> "Figure":
    """A panel of bars for each topic."""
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
            ax, words = figure.add_subplot(rows, columns, panel + 1), ranked[topic]
            ax.barh(range(len(words)), 100 * record.topic_word[topic, words], color=COLOURS[0])
            ax.set_yticks(
                range(len(words)), [shortened(harmless(record.vocabulary[w]), 20) for w in words]
            )
            ax.set(title=f"Topic {topic} ({record.topic_shares[topic]:.1%})")
            ax.set_ylim(max(len(ranked[int(each)]) for each in chosen) - 0.4, -0.6)
            ax.tick_params(axis="y", length=0)
        figure.supxlabel("Percent of the topic's tokens", size="medium")
    return figure


def plot_choice(ks: Sequence[int], perplexity: Floats, best: int, ax: "Axes | None") -> "Axes":
    """Held-out perplexity against the number of topics."""
    with canvas(ax) as ax:
        ax.plot(ks, perplexity, marker="o")
        ax.plot(best, perplexity[ks.index(best)], "o", markersize=10, label=f"chosen: {best}")
        ax.locator_params(axis="x", integer=True)
        ax.set(xlabel="Topics", ylabel="Held-out perplexity (lower is better)")
        ax.legend()
    return ax
