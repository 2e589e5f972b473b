"""Laplace's approximation at many points at once, where each group's effects stand alone.

That is so for one grouping in the main predictor, with every other parameter held at the point's.
"""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise

import numpy as np

from credo.inference.log_posterior import LogPosterior
from credo.numerics.arrays import Floats
from credo.numerics.threads import parallel_map
from credo.regression.passes.laplace import SortedRows, laplace_pass
from credo.regression.passes.likelihood import LogLikelihood
from credo.regression.passes.rows import PackedRows
from credo.regression.passes.subsets import in_group_order, joined
from credo.regression.passes.tiles import FIRST
from credo.regression.random_effects.scales import GroupScales

MOST_DIFFERENCED = 60
"""The most coordinates whose whole curvature is taken from differences of the gradient."""

_PIECE, _LARGEST_GROUP = 1024, 2**15  # Rows. A piece's are all held at every point of a lane.


@dataclass(frozen=True, eq=False)
class OneGrouping:
    """The ``sorted`` rows, which point into the ``packed``, and the groups of each piece."""

    likelihood: LogLikelihood
    packed: PackedRows
    sorted: SortedRows
    pieces: list[range]

    @classmethod
    def of(cls, joint: LogPosterior, scales: GroupScales) -> "OneGrouping | None":
        """None unless the model is of that kind, and its rows are in memory."""
        likelihood, layout = joint.likelihood, scales.layout
        model, (groups, width) = layout.model, layout.tail
        if not (
            isinstance(likelihood, LogLikelihood)
            and likelihood.chunks.in_memory
            and len(layout.groupings) == 1
            and not (model.penalties or model.serial)
            and model.family.log_concave
            and layout.head + scales.size <= MOST_DIFFERENCED
        ):
            return None
        rows = joined([*likelihood.chunks.each(lambda each: each)])
        if any(slot.input for slot in rows.slots if slot.start >= layout.head):
            return None
        rows = in_group_order(rows).smoothed
        own = sorted((s for s in rows.slots if s.start >= layout.head), key=lambda s: s.start)
        assert own[0].codes is not None
        starts = own[0].codes.searchsorted(np.arange(groups + 1, dtype=np.int32))
        if starts[0] or np.diff(starts).max() > _LARGEST_GROUP:
            return None
        columns = (*rows.columns[: rows.linear[0, FIRST] - 1], *(slot.values for slot in own))
        data = np.ascontiguousarray(replace(rows, columns=columns).read(slice(None)))
        rest = replace(rows, slots=tuple(slot for slot in rows.slots if slot.start < layout.head))
        cuts = dict.fromkeys([*starts.searchsorted(range(0, rows.count, _PIECE)).tolist(), groups])
        pieces = [range(*ends) for ends in pairwise(cuts)]
        return cls(likelihood, rest, SortedRows(rest.source, data, starts, width), pieces)

    def gradient(
        self, joint: LogPosterior, scales: GroupScales, points: Floats, inner: Floats
    ) -> tuple[Floats, Floats]:
        """The search for the effects starts from ``inner``, which moves to the last point's mode.

        The value is NaN where it fails.
        """
        layout, count = scales.layout, points.shape[1]
        outer, (groups, width) = len(points) - scales.size, layout.tail
        whole = np.zeros((len(inner), count))
        whole[:outer], inner[:outer] = points[:outer], points[:outer, -1]
        (theta, log_prior, pull), roots = joint.transform(whole), scales.roots(points[outer:])
        head, root = theta[: layout.head], roots.matrices[0]
        stages, effects = self.packed.kernel.rows, inner[outer:].reshape(groups, width)
        sums = reduce(
            np.ndarray.__iadd__,
            parallel_map(
                lambda own: laplace_pass(stages, self.sorted, head, root, effects, own), self.pieces
            ),
        )
        value, in_theta = sums[-1] + log_prior + roots.log_prior, np.zeros(theta.shape)
        in_theta[: layout.head] = sums[: layout.head]
        self.likelihood.shared_term.add_to_gradient(theta, value, in_theta)
        half = sums[layout.head : -1].reshape(root.shape)
        in_root = np.einsum("iks,kjs->ijs", half + half.swapaxes(0, 1), root)
        in_scales = roots.chain_rule([in_root], np.empty((0, count)), 0.0)
        return value, np.concatenate([pull(in_theta)[:outer], in_scales])
