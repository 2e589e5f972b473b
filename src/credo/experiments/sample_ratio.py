"""Check that visitors were split as planned: Pearson's test for a sample ratio mismatch."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TypeAlias

import numpy as np

from credo.data.columns import find_name, label_of
from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats
from credo.numerics.keywords import ordered

SplitPlan: TypeAlias = dict[str, float] | list[float] | str | None
"""Shares by arm or in the arms' order, "equal", "any", or None for the nearest simple ratio."""

ALARM = 0.001
"""A check fails where chance would give such a gap less often than this."""

_SIMPLE = np.array([1, 4 / 3, 1.5, 2, 7 / 3, 2.5, 3, 3.5, 4, 4.5, 5, 17 / 3])
"""Ratios to the smallest arm that tests are planned with. Above these, whole numbers are."""


def read_split(split: object) -> SplitPlan:
    """Check a ``split=`` argument.

    >>> read_split("90/10"), read_split("old=2, new=1")
    ([90.0, 10.0], {'old': 2.0, 'new': 1.0})
    """
    if split is None or (isinstance(split, str) and split.lower() in ("equal", "any")):
        return split and split.lower()
    parts = ordered("split", split)
    with suppress(TypeError, ValueError):
        if hasattr(split, "items") and all(isinstance(name, str) for name, _ in split.items()):
            parts = dict(split.items())  # As of a pandas series.
        if isinstance(split, str):
            text = split.replace("%", "")
            named = [part.rpartition("=")[::2] for part in text.split(",")]
            parts = dict(named) if "=" in text else re.split("[/:,]", text)
        if isinstance(parts, Iterable):
            shares = list(map(float, parts.values() if isinstance(parts, Mapping) else parts))
            if len(shares) > 1 and all(0 < share < math.inf for share in shares):
                by_name = isinstance(parts, Mapping)
                return dict(zip(map(label_of, parts), shares, strict=True)) if by_name else shares
    raise ParameterError(
        'split= takes a share above 0 for each arm, as in "90/10" or "A=90,B=10", or else "equal" '
        f'or "any", not {quoted([split])}.'
    )


def planned_shares(split: SplitPlan, arms: Sequence[str], sizes: Floats) -> dict[str, float]:
    """The ratio that the arms should be in. It may name an arm that has had no visitors."""
    if isinstance(split, dict):
        plan = {find_name(name, arms) or name: share for name, share in split.items()}
    elif isinstance(split, list):
        plan = dict(zip(arms, split, strict=True)) if len(split) == len(arms) else {}
    elif split == "equal" or sizes.max() < 1.25 * sizes.min() or mismatch(sizes, sizes**0) >= ALARM:
        plan = dict.fromkeys(arms, 1.0)
    else:
        ratios = sizes / sizes.min()
        nearest = _SIMPLE[abs(np.log(ratios[:, None] / _SIMPLE)).argmin(axis=1)]
        simple = np.where(ratios > 5.83, ratios.round(), nearest)
        plan = dict(zip(arms, simple.tolist(), strict=True))
    if not plan.keys() >= set(arms):
        raise ParameterError(f"split= must give a share to each of the arms {quoted(arms)}.")
    return plan


def chi_squared_tail(statistic: float, df: float) -> float:
    """The p-value of a chi-squared statistic, or 1 if there is nothing to test."""
    from scipy.special import chdtrc  # As in comparison.py, it spares a command loading Numba.

    return float(chdtrc(df, max(statistic, 0.0))) if df > 0 else 1.0


def mismatch(sizes: Floats, shares: Floats) -> float:
    """The p-value of the arms' sizes, were visitors dealt out at random in these shares."""
    return chi_squared_tail(_pearson(sizes, sizes.sum() * shares / shares.sum()), len(sizes) - 1)


def dependence(table: Floats) -> float:
    """The p-value of a table of counts, were its rows and columns independent."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    return chi_squared_tail(_pearson(table, expected), (len(table) - 1) * (table.shape[1] - 1))


def _pearson(counts: Floats, expected: Floats) -> float:
    """Adding a half keeps one visitor, where next to none are expected, from raising an alarm."""
    return float(((counts - expected) ** 2 / (expected + 0.5)).sum())
