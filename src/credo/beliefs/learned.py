"""Sufficient statistics for each group, which merge, with exponential forgetting."""

import math
from typing import Any, NamedTuple

import numpy as np

from credo.beliefs.groups import checked_keys, placed, united
from credo.conjugate.counting import Totals
from credo.conjugate.pair import AnyPair
from credo.errors import ParameterError
from credo.numerics.arrays import Floats, Integers
from credo.numerics.primitives import Value
from credo.statistics.batch import Batch, Keys
from credo.statistics.moments import taken
from credo.statistics.vector_moments import group_order


class Learned(NamedTuple):
    """``seen`` is the weight of the rows before any fading, and ``missing`` counts those left out.

    With ``groups``, ``seen`` and each field of the statistic have an axis for them.
    """

    statistic: Any
    seen: Value = 0.0
    groups: Keys | None = None
    missing: int = 0

    @classmethod
    def of(cls, pair: AnyPair, half_life: float | None, batch: Batch) -> "Learned":
        if half_life is None:
            statistic = pair.summarise(batch)
            return cls(statistic, statistic.weight, batch.keys, batch.missing)
        pair.summarise(batch)  # A row that has faded to nothing must still be possible.
        faded = batch._replace(weights=_faded_weights(batch, math.log(2) / half_life))
        return cls(pair.summarise(faded), batch.total(), batch.keys, batch.missing)

    def then(
        self, later: "Learned", empty: tuple[Value, ...], half_life: float | None = None
    ) -> "Learned":
        """These rows followed by the ``later`` ones. ``empty`` is the statistic of no rows."""
        missing = self.missing + later.missing
        if self.blank or later.blank:
            return (later if self.blank else self)._replace(missing=missing)
        if (self.groups is None) != (later.groups is None):
            raise ParameterError(
                "Rows in groups cannot join rows that have none. Use by= for all of them or none."
            )
        earlier = self
        if self.groups is not None and later.groups is not None:
            groups, mine, theirs = united(self.groups, later.groups)
            earlier, later = self._among(groups, mine, empty), later._among(groups, theirs, empty)
        statistic = earlier.statistic
        if half_life is not None:
            statistic = statistic.scaled(0.5 ** (later.seen / half_life))
        merged = statistic.merge(later.statistic)
        return Learned(merged, earlier.seen + later.seen, earlier.groups, missing)

    @property
    def blank(self) -> bool:
        """Whether it has no rows, and so joins rows with groups or without."""
        return not (self.seen if self.groups is None else len(self.groups))

    def _among(self, groups: Keys, places: Integers, empty: tuple[Value, ...]) -> "Learned":
        if len(places) == len(groups) and (places[:-1] < places[1:]).all():
            return self._replace(groups=groups)
        seen, *fields = placed([self.seen, *self.statistic], [0.0, *empty], places, len(groups))
        return Learned(type(empty)(*fields), seen, groups)

    def group(self, at: int) -> "Learned":
        return Learned(taken(self.statistic, at), float(self.seen[at]))

    def to_fields(self) -> dict[str, object]:
        textual = self.groups is not None and self.groups.dtype.kind == "O"
        return self._asdict() | ({"groups": self.groups.tolist()} if textual else {})  # type: ignore[union-attr]

    @classmethod
    def from_fields(cls, fields: dict[str, Any], empty: tuple[Value, ...]) -> "Learned":
        groups = None if fields["groups"] is None else checked_keys(fields["groups"])
        lead = () if groups is None else groups.shape
        seen, *parts = (np.asarray(f, np.float64) for f in [fields["seen"], *fields["statistic"]])
        if isinstance(empty, Totals) and len(parts) == 3:  # The first release kept no checksum.
            parts.append(np.full(lead, np.nan))
        shapes = [lead + np.shape(nothing) for nothing in (0.0, *empty)]
        if [part.shape for part in (seen, *parts)] != shapes or not (parts[0] >= 0).all():
            raise ValueError("its statistics do not match its model")
        seen, *parts = (part if part.ndim else float(part) for part in (seen, *parts))  # type: ignore[assignment]
        return cls(type(empty)(*parts), seen, groups, int(fields["missing"]))


def _faded_weights(batch: Batch, decay: float) -> Floats:
    """Each row's weight once the later rows of its group have come. A weight is a run of rows."""
    weights = np.ones(len(batch.x)) if batch.weights is None else batch.weights
    groups = np.zeros(len(weights), np.intp) if batch.groups is None else batch.groups
    order = group_order(groups)
    running, ends = weights[order].cumsum(), np.bincount(groups).cumsum() - 1
    later = np.empty(len(weights))
    later[order] = running[ends[groups[order]]] - running
    return np.asarray(np.exp(-decay * later) * (np.expm1(-decay * weights) / math.expm1(-decay)))
