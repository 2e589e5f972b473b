"""Plots of topics, and of the choice of their number."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from matplotlib.dates import AutoDateLocator
from rich.cells import cell_len

from credo.display.plots import COLOURS, GREY, canvas, new_figure, styled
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
_MOST_SHOWN, _LINE_CELLS = 500, 84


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


def plot_document(record: TopicRecord, text: str, shares: Floats, ax: "Axes | None") -> "Axes":
    """Words outside the vocabulary are grey, and those of the document's smallest topics black."""
    stretches = pl.Series([text]).str.extract_all(rf"(?:{record.tokeniser.pattern}|\S)\s*")[0]
    stretches, columns = stretches[:_MOST_SHOWN], {w: j for j, w in enumerate(record.vocabulary)}
    topics = {
        position: int((shares * record.topic_word[:, columns[word]]).argmax())
        for position, word in record.tokeniser.words_in(stretches).iter_rows()
        if word in columns
    }
    largest = sorted({*topics.values()}, key=lambda topic: -shares[topic])
    colours, names = dict(zip(largest, COLOURS[:-1], strict=False)), distinctive_words(record, 3)
    places, line, column = [], 0, 0
    for stretch in stretches:
        if column + (width := cell_len(stretch.strip())) > _LINE_CELLS and column:
            line, column = line + 1, 0
        places.append((column, line))
        column += width + stretch[-1].isspace()
    with canvas(ax, (7.2, 0.8 + 0.22 * line + 0.25 * -(-len(colours) // 2))) as ax:
        for position, (stretch, place) in enumerate(zip(stretches, places, strict=True)):
            colour = colours.get(topics[position], "black") if position in topics else GREY
            weight = "bold" if position in topics else "normal"
            ax.text(
                *place,
                harmless(stretch.strip()),
                color=colour,
                family="monospace",
                size=10,
                weight=weight,
            )
        for topic, colour in colours.items():
            words = shortened(harmless(", ".join(record.vocabulary[w] for w in names[topic])), 30)
            ax.fill([], [], color=colour, label=f"Topic {topic} ({shares[topic]:.0%}): {words}")
        ax.set(xlim=(0, _LINE_CELLS), ylim=(line + 0.5, -1))
        ax.set_axis_off()
        if colours:
            ax.legend(loc="upper left", bbox_to_anchor=(0, 0), ncols=2, fontsize="small")
    return ax


def plot_choice(ks: Sequence[int], perplexity: Floats, best: int, ax: "Axes | None") -> "Axes":
    """Held-out perplexity against the number of topics."""
    with canvas(ax) as ax:
        ax.plot(ks, perplexity, marker="o")
        ax.plot(best, perplexity[ks.index(best)], "o", markersize=10, label=f"chosen: {best}")
        ax.locator_params(axis="x", integer=True)
        ax.set(xlabel="Topics", ylabel="Held-out perplexity (lower is better)")
        ax.legend()
    return ax
