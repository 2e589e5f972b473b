"""Documents from whatever the user has: texts, token lists, a table, a folder or counts."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from credo.data.cells import is_a, text_series
from credo.data.chunks.base import Chunks
from credo.data.frames import require_aligned
from credo.data.read import as_chunks
from credo.data.table import Table
from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.lda.text_files import holds_plain_text, read_folder, read_lines
from credo.numerics.arrays import Floats
from credo.numerics.threads import require_polars_threads
from credo.statistics.reading import checked_weights, read_weights

if TYPE_CHECKING:
    import polars as pl
    from scipy.sparse import csr_array

CountMatrix: TypeAlias = "csr_array"
"""Tokens, with a row for each document and a column for each word."""

_MIXED = "Some documents are texts and others token lists. Give one or the other."
_KINDS = "texts, lists of tokens, a table, a folder of text files, or a sparse matrix of counts"


@dataclass(frozen=True)
class Documents:
    """A run of documents. ``content`` is a Polars series of texts or token lists, or counts."""

    content: Any
    names: "pl.Series | None" = None
    weights: Floats | None = None

    @property
    def counted(self) -> bool:
        return not is_a(self.content, "polars", "Series")

    @property
    def tokenised(self) -> bool:
        return not self.counted and bool(self.content.dtype.is_nested())


@dataclass(frozen=True)
class DocumentSource:
    """Documents in one chunk in memory, or in many on a cluster.

    ``first`` is the number of the first document: a file's rows count from 1. ``rows`` are the
    user's table, whose kind and index the answers take.
    """

    chunks: Chunks[Documents]
    first: int = 0
    column: str | None = None
    rows: Chunks[Table] | None = None
    skipped: list[str] = field(default_factory=list)
    weighted: bool = False

    def table(self, user: str) -> Table:
        """The documents' table, whole, for a ``user`` of its other columns."""
        if self.rows is None:
            raise ParameterError(f"{user} takes columns of a table, and these documents have none.")
        return self.rows.to_table()

    def with_weights(self, weights: object) -> "DocumentSource":
        """The same documents, each counting as many times as its entry in ``weights``."""
        if weights is None:
            return self
        if isinstance(weights, str):
            raise ParameterError("weights= names a column, but this is no table. Give numbers.")
        if not self.chunks.in_memory:
            raise ParameterError("On a cluster, weights must name one of the table's columns.")
        return replace(self, chunks=self.chunks.map(partial(_weighed, weights)), weighted=True)


def _weighed(weights: object, documents: Documents) -> Documents:
    return replace(documents, weights=checked_weights(weights, documents.content.shape[0]).copy())


def read_source(
    source: Any,
    text: str | None = None,
    label: str | None = None,
    usual: str | None = None,
    weights: object = None,
) -> DocumentSource:
    """The documents that a ``source`` argument stands for. ``usual`` is a column to try."""
    if not hasattr(source, "tocsr"):
        require_polars_threads()
    require_aligned({"documents": source, "weights": weights})
    is_path = isinstance(source, str | os.PathLike)
    names_columns = text is not None or label is not None or isinstance(weights, str)
    if _is_table(source) or (is_path and (names_columns or not holds_plain_text(source))):
        return from_table(as_chunks(source), text, label, usual, int(is_path), weights)
    if text is not None or label is not None:
        raise ParameterError("text= and label= name columns, but this is no table. Leave them out.")
    return _without_table(source).with_weights(weights)


def _without_table(source: Any) -> DocumentSource:
    if isinstance(source, DocumentSource):
        return source
    if isinstance(source, str | os.PathLike):
        return from_files(Path(source).expanduser(), None)
    if is_a(source, "pandas", "Series") or is_a(source, "dask.dataframe", "Series"):
        return read_source(source.to_frame("text"), "text")
    if is_a(source, "dask.bag", "Bag"):
        from credo.data.chunks.cluster import chunks_of_bag

        return DocumentSource(_placed(chunks_of_bag(source), _from_items))
    if hasattr(source, "tocsr") or (isinstance(source, np.ndarray) and source.ndim == 2):
        return DocumentSource(Chunks([Documents(_checked_counts(source))], ()))
    if not isinstance(source, Iterable) or isinstance(source, bytes | set | frozenset):
        raise DataError(f"The documents must be {_KINDS}, not {quoted([type(source).__name__])}.")
    return DocumentSource(Chunks([_from_items(source)], ()))


def _is_table(source: object) -> bool:
    kinds = ("DataFrame", "LazyFrame", "Table", "RecordBatch")
    return isinstance(source, Mapping | Chunks) or type(source).__name__ in kinds


def from_table(
    chunks: Chunks[Table],
    text: str | None,
    label: str | None,
    usual: str | None,
    first: int,
    weights: object = None,
) -> DocumentSource:
    """The documents in one column. A table with a single column needs no name for it."""
    if text is None and usual is not None:
        text = chunks.find(usual)
    column = weights if isinstance(weights, str) else None
    names = [name for name in chunks.names if column is None or name != chunks.find(column)]
    if text is None and len(names) != 1:
        raise ParameterError(
            'Name the column that holds the text, as in text="body" or --text body. '
            + suggestion("text", chunks.names)
        )
    text = names[0] if text is None else str(text)
    used = chunks.only(name for name in (text, label, column) if name is not None)
    documents = _placed(used, partial(_from_columns, text, label, column))
    source = DocumentSource(documents, first, text, chunks)
    return source.with_weights(weights) if column is None else replace(source, weighted=True)


def _placed(chunks: Chunks[Any], read: Callable[[Any], Documents]) -> Chunks[Documents]:
    """Documents stay on a cluster, and otherwise come together in memory."""
    import polars as pl

    if chunks.on_cluster:
        return chunks.map(read)
    parts: list[Documents] = list(chunks.each(read))
    parts = [part for part in parts if len(part.content)] or parts[:1]
    if any(part.tokenised for part in parts):
        parts = [part if part.tokenised else _as_no_tokens(part) for part in parts]
    names = [part.names for part in parts if part.names is not None]
    content = pl.concat([part.content.alias("text") for part in parts])
    whole = Documents(content, pl.concat(names) if names else None)
    if weights := [part.weights for part in parts if part.weights is not None]:
        whole = replace(whole, weights=np.concatenate(weights))
    return Chunks([whole], ())


def _as_no_tokens(part: Documents) -> Documents:
    """A partition of missing documents alone cannot tell which kind the others are."""
    import polars as pl

    if part.content.count():
        raise DataError(_MIXED)
    return replace(part, content=pl.Series([None] * len(part.content), dtype=pl.List(pl.String)))


def _from_columns(text: str, label: str | None, weights: str | None, table: Table) -> Documents:
    own = table.find(text)
    cells: Any = None if own is None else table.frame.cells(own)
    if is_a(cells, "polars", "Series") and (cells.dtype.is_nested() or cells.dtype.is_object()):
        content = _from_items(cells).content
    else:
        content = table.texts(text)
    names = None if label is None else table.texts(label)
    counts = read_weights(table, weights)  # A document with no weight is scored, and not fitted.
    return Documents(content, names, None if counts is None else np.nan_to_num(counts))


def _from_items(items: Any) -> Documents:
    import polars as pl

    tokens = pl.List(pl.String)
    if isinstance(items, pl.Series) and items.dtype in (pl.String, tokens):
        return Documents(items)
    if hasattr(items, "to_pylist") or isinstance(items, pl.Series):
        items = pl.Series(items).to_list()
    items = [None if _is_missing(item) else item for item in items]
    if all(item is None or isinstance(item, str) for item in items):
        return Documents(text_series("text", items))
    for position, item in enumerate(items):
        if not (item is None or isinstance(item, str) or _holds_tokens(item)):
            raise DataError(
                f"Document {position} is {quoted([repr(item)])}, which is neither a text nor a "
                f"list of words. The documents must be {_KINDS}."
            )
    if any(isinstance(item, str) for item in items):
        raise DataError(_MIXED)
    lists = [() if item is None else item for item in items]
    flat = text_series("text", [token for each in lists for token in each])
    # Polars builds a series from many small lists slowly, and from one long list quickly.
    sizes = np.array([len(each) for each in lists])
    runs = pl.DataFrame({"row": np.repeat(np.arange(len(lists)), sizes), "text": flat})
    filled = runs.group_by("row", maintain_order=True).agg("text")["text"]
    with_empty = pl.concat([pl.Series("text", [[]], dtype=tokens), filled])
    return Documents(with_empty.gather(np.cumsum(sizes > 0) * (sizes > 0)))


def _holds_tokens(item: object) -> bool:
    return isinstance(item, list | tuple | np.ndarray) and all(
        issubclass(kind, str) for kind in set(map(type, item))
    )


def _is_missing(item: object) -> bool:
    return (isinstance(item, float) and item != item) or type(item).__name__ == "NAType"


def _checked_counts(matrix: Any) -> CountMatrix:
    from scipy.sparse import csr_array

    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DataError("Counts must be a matrix of numbers, with a row for each document.")
    counts = csr_array(matrix, dtype=np.float64, copy=True)
    if not (
        allowed := (counts.data >= 0)
        & (counts.data <= 1e9)
        & (np.trunc(counts.data) == counts.data)
    ).all():
        at = int(allowed.argmin())
        row = np.searchsorted(counts.indptr, at, side="right") - 1
        raise DataError(
            f"Counts must be whole numbers from 0 to 1e9, never negative, but row {row}, column "
            f"{counts.indices[at]} is {counts.data[at]:g}. Give raw counts, not weights such as "
            "tf-idf."
        )
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def from_files(path: Path, encoding: str | None) -> DocumentSource:
    """The documents in a folder's files, or in a file's lines."""
    import polars as pl

    if not path.is_dir():
        return DocumentSource(Chunks([_from_items(read_lines(path, encoding))], ()), first=1)
    texts, skipped = read_folder(path, encoding)
    documents = Documents(pl.Series(list(texts.values())), pl.Series(list(texts)))
    return DocumentSource(Chunks([documents], ()), skipped=skipped)
