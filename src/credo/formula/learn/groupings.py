"""Find the groups of a grouping factor, which may cross several columns."""

from collections.abc import Mapping, Sequence

import numpy as np

from credo.errors import DataError, quoted
from credo.formula.encode.encoding import codes_among, distinct_cells
from credo.formula.encode.groups import Grouping, group_labels
from credo.formula.encode.model_frame import ModelFrame
from credo.formula.learn.first_pass import LevelWeights
from credo.formula.learn.passes import Learner, PassRequest
from credo.numerics.arrays import Floats, Integers


def learn_grouping(
    columns: Sequence[str], tallies: Mapping[str, LevelWeights]
) -> Learner[Grouping]:
    """Find the groups. Only a grouping by several columns needs a pass."""
    levels = {name: tallies[name].levels for name in columns}

    def pooled(cells: Integers, weights: Floats | None) -> Grouping:
        distinct, positions = distinct_cells(cells)
        return Grouping(distinct, np.bincount(positions, weights).astype(float))

    def summarise(rows: ModelFrame) -> Grouping:
        cells = [codes_among(rows.groups[name], own) for name, own in levels.items()]
        return pooled(np.array(cells), rows.weights)

    def merge(first: Grouping, second: Grouping) -> Grouping:
        return pooled(
            np.hstack([first.cells, second.cells]), np.append(first.counts, second.counts)
        )

    counts = tallies[columns[0]].weights
    grouping = Grouping(np.arange(len(counts), dtype=np.int32)[None], counts)
    if len(columns) > 1:
        grouping = yield PassRequest(summarise, merge)
    if len(grouping.counts) < 2:
        only = group_labels(grouping.cells, list(levels.values()))
        raise DataError(
            f"The grouping {quoted([':'.join(columns)])} has only one level, {quoted(only)}, so "
            "nothing can vary between groups. Remove the group term."
        )
    return grouping
