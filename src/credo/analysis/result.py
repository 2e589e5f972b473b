"""What the answers share: a table of figures, a summary, and the verdict on their fit."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.frames import frame_like
from credo.data.table import Table
from credo.display.summary import Block, Summarised, Summary, number
from credo.errors import ParameterError
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.results import ByName, column
from credo.numerics.arrays import frozen, tails
from credo.regression.fit import FittedRegression


@dataclass(frozen=True, eq=False, repr=False)
class Result(Summarised):
    """``columns`` hold the figures, which ``result["name"]`` gives as an array."""

    fit: FittedRegression
    rows: Chunks[Table] | None
    columns: Mapping[str, Any]

    _estimates = "median", "ratio", "fitted", "difference", "elpd"
    """The names that the column of estimates may have, beside "mean" and "estimate"."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            object.__setattr__(self, name, _read_only(value))

    @property
    def diagnostics(self) -> Diagnostics:
        """The checks on the fit that this came from."""
        return self.fit.diagnostics

    def __getitem__(self, name: str) -> np.ndarray:
        """A column. "estimate" and "sd" work under every method."""
        if name not in self.columns and name in ("estimate", "mean"):
            name = next((own for own in self._estimates if own in self.columns), name)
        return column(
            self.columns,
            "difference_se" if name == "sd" and "difference_se" in self.columns else name,
        )

    def table(self) -> Any:
        """The figures, in the kind of frame that the rows came in, or else in Polars."""
        return frame_like(self.fit._kind if self.rows is None else self.rows.kind, self.columns)

    def record(self) -> dict[str, Any]:
        """The figures as plain data, which is what ``--json`` prints."""
        values = (np.asarray(each).tolist() for each in self.columns.values())
        rows = [dict(zip(self.columns, row, strict=True)) for row in zip(*values, strict=True)]
        return {"formula": self.fit.formula, "rows": rows}

    @abstractmethod
    def _describe(self) -> tuple[str, list[Block]]:
        """The title, and what follows it."""

    def summary(self) -> Summary:
        title, blocks = self._describe()
        doubt = [] if self.diagnostics.ok else [self.diagnostics.verdict]
        return Summary(title, [*blocks, *doubt])


def _read_only(value: object) -> Any:
    if isinstance(value, dict):
        return ByName((name, _read_only(item)) for name, item in value.items())
    return frozen(value) if isinstance(value, np.ndarray) else value


def named_fits(
    given: Sequence[Any], least: int, numbered: bool, kinds: tuple[type, ...] = (FittedRegression,)
) -> dict[str, Any]:
    """Fits by the names that they were given, or else by number or by what sets them apart."""
    inner = given[0] if len(given) == 1 and isinstance(given[0], Mapping | list | tuple) else given
    fits = list(inner.values() if isinstance(inner, Mapping) else inner)
    if len(fits) < least or not all(isinstance(fit, kinds) for fit in fits):
        what = "regressions" if kinds == (FittedRegression,) else "regressions or estimates"
        raise ParameterError(f"This takes {least} or more {what}, or a list or dict of them.")
    if isinstance(inner, Mapping):
        return {str(name): fit for name, fit in inner.items()}
    mixed = len({fit.family for fit in fits}) > 1
    names = [
        fit.formula + f" ({fit.family})" * (mixed and fit.family != fit.formula) for fit in fits
    ]
    if numbered or len(set(names)) < len(names):
        names = [f"({j})" if numbered else f"{j}: {name}" for j, name in enumerate(names, 1)]
    return dict(zip(names, fits, strict=True))


def bound_names(prob: float) -> list[str]:
    return [f"{100 * level:.4g}%" for level in tails(prob)]


def interval_text(value: float, lower: float, upper: float, prob: float) -> str:
    """A figure with its interval, to the precision that the interval deserves.

    >>> interval_text(0.12345, 0.08, 0.161, 0.95)
    '0.123 (95% interval 0.080 to 0.161)'
    """
    middle, low, high = (number(each, (upper - lower) / 4) for each in (value, lower, upper))
    return f"{middle} ({100 * prob:.4g}% interval {low} to {high})"
