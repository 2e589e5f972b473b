"""Tables to learn from, and a design's columns as dense matrices."""

from itertools import pairwise

import numpy as np
import pandas as pd

from credo.archive.saveable import Saveable
from credo.data.chunks.base import Chunks
from credo.data.read import as_chunks
from credo.data.table import as_table
from credo.formula.draft import Draft


def example(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "y": rng.gamma(3, size=rows),
            "x": rng.normal(5, 2, rows),
            "z": rng.uniform(1, 3, rows),
            "u": rng.integers(0, 2, rows) * 3.0 + 1,
            "a": rng.choice(["p", "q"], rows),
            "b": rng.choice(["k", "l", "m"], rows),
            "c": rng.choice(["r", "s", "t", "v", "w"], rows),
            "k": rng.choice([2, 5, 10], rows),
        }
    )


class Holder(Saveable):
    def __init__(self, design):
        self.design = design

    def _fields(self):
        return {"design": self.design}


def learn(text, data, **options):
    chunks = as_chunks(data)
    draft = Draft.read(text, chunks.names, **options)
    return draft.learn(chunks.only(draft.columns))


def in_pieces(data, cuts):
    """Chunks of a frame, split before each of the rows ``cuts``."""
    edges = [0, *cuts, len(data)]
    tables = [as_table(data.iloc[a:b]) for a, b in pairwise(edges)]
    return Chunks(tables, tuple(data.columns))


def centred(design, data, fitting=False, **options):
    encoded = design.encode(as_table(data), fitting=fitting, **options)
    matrix = np.full((encoded.rows, len(design.names)), np.nan)
    if design.intercept is not None:
        matrix[:, design.intercept] = 1
    for position, values, shift in encoded.dense:
        matrix[:, position] = values - shift
    for start, size, codes, values in encoded.slots:
        assert codes.dtype == np.int32
        assert -1 <= codes.min() <= codes.max() < size
        filled = codes[:, None] == np.arange(size)
        matrix[:, start : start + size] = filled * (1 if values is None else values[:, None])
    for averaged in encoded.averaged:
        matrix += averaged.times(np.eye(len(design.names)))
    assert list(design.slot_ranges) == [slot[:2] for slot in encoded.slots]
    return matrix


def transform(design):
    rows, columns, values = design.to_printed
    assert len(set(zip(rows, columns, strict=True))) == len(rows)
    matrix = np.zeros((len(design.names),) * 2)
    matrix[rows, columns] = values
    return matrix


def printed(design, data):
    return np.linalg.solve(transform(design).T, centred(design, data).T).T


def same_span(first, second):
    first, second = (np.asarray(m) / np.linalg.norm(m, axis=0) for m in (first, second))
    ranks = [np.linalg.matrix_rank(m, 1e-8) for m in (first, second, np.hstack([first, second]))]
    return ranks[0] == ranks[1] == ranks[2]


def assert_close(found, expected):
    """Equality, up to rounding, of nested lists and tuples."""
    if isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, np.ndarray | float):
        np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-11)
    else:
        assert found == expected
