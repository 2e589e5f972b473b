"""A chunk's outcome, and the mergeable summary of the whole column that a family learns from."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from credo.data.columns import Column, Labels, label_of, match_levels, truth
from credo.errors import DataError, ParameterError, quoted, suggestion
from credo.numerics.arrays import Flags, Floats, Integers
from credo.statistics.moments import Moments

MOST_LEVELS = 200


class Outcome(NamedTuple):
    """The usable rows of one chunk. ``place`` says where the user finds one of them."""

    name: str
    column: Column
    weights: Floats | None
    known: Mapping[str, Floats]
    offset: Floats | None
    place: Callable[[int], str]
    censoring: tuple[Floats, Floats] | None = None
    truncation: tuple[Floats | float, Floats | float] | None = None

    def numbers(self, title: str) -> Floats:
        """The outcome as numbers, with yes and no as 1 and 0."""
        column = self.column
        if not isinstance(column, Labels):
            return column.values
        answers = [truth(level) for level in column.levels]
        if None in answers:
            raise DataError(
                f"{title} needs numbers, but {quoted([self.name])} holds "
                f"{quoted(column.levels, 4)}. "
                "For categories, choose the family logistic, softmax or ordinal-logit."
            )
        return np.array(answers, dtype=np.float64)[column.codes]

    def refuse(
        self,
        bad: np.ndarray,
        rule: str,
        values: Floats,
        name: str = "",
        way_out: str = "Correct or remove that row.",
    ) -> None:
        """Raise an error that names the first ``bad`` row, if there is one."""
        if bad.any():
            first = int(bad.argmax())
            raise DataError(
                f"{rule}, but {quoted([name or self.name])} is {label_of(values[first])} in "
                f"{self.place(first)}. {way_out}"
            )


class OutcomeSummary(NamedTuple):
    """A mergeable summary of the outcome.

    ``tally`` has the weight of each level in order. It is None past ``MOST_LEVELS`` numbers, or
    past two unless they were to be read as ``classes``.
    ``values`` and ``residuals`` summarise numbers before and after the offset is taken off, and
    ``log_exposure`` is the log of the weighted sum of exp(offset). ``exact`` and ``zeros`` are
    the weights of the rows that are not censored, and of those at 0.
    """

    name: str
    tally: dict[str, float] | None
    text: bool = False
    declared: bool = False
    ordered: bool = False
    values: Moments = Moments()
    residuals: Moments = Moments()
    log_exposure: float = -np.inf
    exact: float = 0.0
    zeros: float = 0.0

    @classmethod
    def of(cls, outcome: Outcome, classes: bool) -> "OutcomeSummary":
        name, column, weights, known, offset, *_ = outcome
        if isinstance(column, Labels):
            counts = np.bincount(column.codes, weights, len(column.levels))
            tally = dict(zip(column.levels, map(float, counts), strict=True))
            return cls(name, tally, True, column.declared, column.ordered)
        y = column.values
        if (trials := known.get("trials")) is not None:
            rule = "Trials must be whole numbers"
            outcome.refuse(trials != np.floor(trials), rule, trials, "trials")
            rule = "Successes must be whole numbers from 0 to the number of trials"
            outcome.refuse((y != np.floor(y)) | (y < 0) | (y > trials), rule, y)
            zeros = _weight(y == 0, weights)
            y, weights = y / trials, trials if weights is None else weights * trials
            return cls(name, {"0": float((1 - y) @ weights), "1": float(y @ weights)}, zeros=zeros)
        values = residuals = Moments.of(y, weights)
        log_exposure = math.log(values.weight) if values.weight else -math.inf
        if offset is not None and len(y):
            residuals, top = Moments.of(y - offset, weights), offset.max()
            log_exposure += top + np.log(np.average(np.exp(offset - top), weights=weights))
        counted = _tally(y, weights, values, classes)
        exact = _weight(known["side"] == 0, weights) if "side" in known else float(values.weight)
        figures = float(log_exposure), exact, _weight(y == 0, weights) if values.low == 0 else 0.0
        return cls(name, counted, False, False, False, values, residuals, *figures)

    def merge(self, other: "OutcomeSummary") -> "OutcomeSummary":
        if self.tally == {}:  # A part with no rows may not know that the column is text.
            return other
        tally = None
        if self.tally is not None and other.tally is not None:
            levels = list({**self.tally, **other.tally})
            if not self.declared:
                levels.sort(key=str if self.text else float)
            if self.text or len(levels) <= MOST_LEVELS:
                tally = {k: self.tally.get(k, 0.0) + other.tally.get(k, 0.0) for k in levels}
        return self._replace(
            tally=tally,
            values=self.values.merge(other.values),
            residuals=self.residuals.merge(other.residuals),
            log_exposure=float(np.logaddexp(self.log_exposure, other.log_exposure)),
            exact=self.exact + other.exact,
            zeros=self.zeros + other.zeros,
        )

    @property
    def seen(self) -> list[str]:
        """The levels that have rows."""
        if self.tally is None or len(self.tally) > MOST_LEVELS:
            raise DataError(
                f"{quoted([self.name])} has more than {MOST_LEVELS} different values, which is "
                "too many for an outcome in categories. Group them, or choose another family."
            )
        return [level for level, weight in self.tally.items() if weight > 0]

    def chosen_levels(self, levels: Sequence[str] | None, keep_empty: bool) -> tuple[str, ...]:
        """The levels that were asked for, or else the outcome's own. Two must have rows."""
        if len(self.seen) < 2:
            raise constant_outcome(self.name, self.seen[0])
        if levels is None:
            return tuple(self.tally or () if keep_empty and self.declared else self.seen)
        if len(set(levels)) < len(levels):
            raise ParameterError(f"levels= names a level twice: {quoted(levels)}.")
        self.weights(levels)
        return tuple(levels)

    def weights(self, levels: Sequence[str]) -> Floats:
        """The weight of each of ``levels``, which must cover all the rows."""
        seen, tally = self.seen, self.tally or {}
        if set(seen) <= set(levels):
            return np.array([tally.get(level, 0.0) for level in levels])
        codes, unseen = match_levels(Labels(np.arange(len(seen), dtype=np.int32), (*seen,)), levels)
        if unseen:
            raise ParameterError(
                f"{quoted([self.name])} holds {quoted(unseen)}, which levels= leaves out. "
                f"{suggestion(unseen[0], levels)}"
            )
        weights = [tally[level] for level in seen]
        return np.bincount(codes, weights, len(levels)).astype(np.float64)


def constant_outcome(name: str, value: object) -> DataError:
    return DataError(
        f"{quoted([name])} is {quoted([label_of(value)])} in every row that is used, so there is "
        "nothing to explain. Check the column, and which rows were dropped."
    )


def _weight(rows: Flags, weights: Floats | None) -> float:
    return float(np.count_nonzero(rows) if weights is None else weights @ rows)


def _tally(
    y: Floats, weights: Floats | None, moments: Moments, classes: bool
) -> dict[str, float] | None:
    if not len(y):
        return {}
    highs = int(np.count_nonzero(high := y == moments.high))
    if highs == len(y) or highs + np.count_nonzero(y == moments.low) == len(y):
        top = float(highs if weights is None else weights @ high)
        return {label_of(moments.low): moments.weight - top, label_of(moments.high): top}
    if not classes:
        return None
    distinct, counts = distinct_values(y, weights)
    if len(distinct) > MOST_LEVELS:
        return None
    return dict(zip(map(label_of, distinct.tolist()), counts.tolist(), strict=True))


def _small_counts(y: Floats) -> Integers | None:
    """The values as integers, if they can index a table that is no longer than they are."""
    if not (len(y) and y.min() >= 0 and y.max() < len(y)):
        return None
    return whole if ((whole := y.astype(np.intp)) == y).all() else None


def distinct_values(y: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """The sorted values, and the total weight of each."""
    if (whole := _small_counts(y)) is not None:
        present = np.flatnonzero(counts := np.bincount(whole, weights))
        return present.astype(np.float64), counts[present].astype(np.float64)
    if weights is None:
        distinct, counts = np.unique(y, return_counts=True)
        return distinct, counts.astype(np.float64)
    distinct = np.unique(y)
    return distinct, np.bincount(distinct.searchsorted(y), weights).astype(np.float64)


def level_codes(column: Column, levels: Sequence[str]) -> np.ndarray:
    """Each row's position in ``levels``, or -1."""
    if not isinstance(column, Labels):
        if (whole := _small_counts(column.values)) is None:
            distinct = np.unique(column.values)
            codes = distinct.searchsorted(column.values).astype(np.int32)
        else:
            distinct = np.flatnonzero(np.bincount(whole)).astype(np.float64)
            codes = distinct.searchsorted(np.arange(distinct[-1] + 1)).astype(np.int32)[whole]
        column = Labels(codes, tuple(map(label_of, distinct.tolist())))
    return match_levels(column, levels)[0]
