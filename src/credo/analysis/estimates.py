"""Named quantities with their draws: their table, their pairs, and arithmetic on them."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from itertools import combinations
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from credo.analysis.plots import plot_intervals
from credo.analysis.result import Result, bound_names
from credo.data.columns import label_of
from credo.data.parsing.typed import date_label
from credo.display.summary import Block, TextTable, cell, chance, number
from credo.errors import LimitError, ParameterError, quoted, require_choice
from credo.inference.results import mean_and_sd, quantiles
from credo.numerics.arrays import Flags, Floats, tails
from credo.regression.prediction.predict import quantile_multiple

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ESTIMATES = 10_000
POINTS = 2
"""The columns before the draws: at the fit's centre, and at a point that fits the data as well."""

COMPARISONS = "difference", "ratio", "odds"
_FIGURES = "estimate", "mean", "median", "sd", "se", "lower", "upper", "p_positive", "identified"
_ONE_SD = np.array([0.15865525, 0.5, 0.84134475])
_MOST_BELOW_ZERO = 0.005
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

Label: TypeAlias = str | float
Operand: TypeAlias = "Estimates | float | Sequence[float] | Floats"


def heading(name: str, taken: Sequence[str] = ()) -> str:
    """The heading for a user's column, which differs from those of the figures."""
    return f"{name} (column)" if name in (*_FIGURES, "outcome", *taken) else name


def require_few(count: int) -> None:
    if count > MOST_ESTIMATES:
        raise LimitError(
            f"This asks for {count:,} estimates, and the limit is {MOST_ESTIMATES:,}. Use fewer or "
            "coarser columns, or name the values that you want with at=."
        )


def compared(values: Floats, base: Floats, scale: str) -> Floats:
    """Set ``values`` against ``base`` by one of the ``COMPARISONS``."""
    if scale == "difference":
        return values - base
    both = np.concatenate([values, base])
    if scale == "odds" and not ((both >= 0) & (both <= 1 + 1e-9)).all():
        raise ParameterError('Only a probability has odds. Use scale="ratio" for a mean.')
    if ((both <= 0).mean(axis=-1) > _MOST_BELOW_ZERO).any():
        raise ParameterError(
            "A ratio needs averages that are surely positive, and these may be 0 or below. Use "
            'scale="difference", or model the logarithm of a positive outcome.'
        )
    with np.errstate(all="ignore"):
        return values / base * ((1 - base) / (1 - values) if scale == "odds" else 1.0)


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Result):
    """Quantities with their joint draws. ``+ - * /``, ``[rows]`` and ``pairs`` make further ones.

    ``values`` has a row for each, whose columns are the ``POINTS`` and then every ``step``-th draw
    of the fit. ``axes`` are the labels that pairs go across, in turn, and ``null`` is the value
    that means no effect. A ``median`` stands in for a mean that may not exist, and a point
    estimate's interval is ``symmetric`` or else taken from its draws.
    """

    columns: Mapping[str, Any] = field(init=False)
    _: KW_ONLY
    title: str
    labels: Mapping[str, Sequence[Label]]
    values: Floats
    prob: float
    step: int = 1
    axes: tuple[str, ...] = ()
    null: float | None = None
    median: bool = False
    symmetric: bool = False
    remarks: tuple[str, ...] = ()
    no_ratio: str = ""
    """Why a ratio of these means nothing, if it does not."""

    __array_ufunc__ = None  # So that an array on the left defers to the methods here.

    def __post_init__(self) -> None:
        labels = {self._headings.get(name, name): own for name, own in self.labels.items()}
        object.__setattr__(self, "columns", labels | self._figures())
        super().__post_init__()

    @property
    def _headings(self) -> Mapping[str, str]:
        """The name in ``table()`` of each label that has another there."""
        return {}

    @property
    def draws(self) -> Floats:
        """The draws of each row, as (rows, S). Those of a point estimate are from its Gaussian."""
        return self.values[:, POINTS:]

    @property
    def ends(self) -> Floats:
        """The estimates, and the lower and upper ends of their intervals, as (3, rows)."""
        return np.array([self["estimate"], self["lower"], self["upper"]])

    @property
    def identified(self) -> Flags:
        """Which rows the data can tell, rather than the priors alone."""
        here, there = self.values[:, :POINTS].T
        noise = 1e-5 * np.ptp(self.draws[:, :64], axis=1) + 1e-12 * abs(here)
        return np.asarray(~(abs(here - there) > noise))

    def _figures(self) -> dict[str, Floats | Flags]:
        answer, known = self.fit.answer, self.identified
        ends = quantiles(self.draws.copy(), np.append(tails(self.prob), _ONE_SD))
        lower, upper, below, median, above = ends
        middle, sd = (median, (above - below) / 2) if self.median else mean_and_sd(self.draws)
        if answer.estimate is None:
            figures = {"median" if self.median else "mean": middle, "sd": sd}
        else:
            figures = {"estimate": (middle := self.values[:, 0]), "se": sd}
            if self.symmetric:
                reach = quantile_multiple(tails(self.prob)[1], answer.freedom) * sd
                lower, upper = middle - reach, middle + reach
        figures |= {"lower": lower, "upper": upper}
        if self.null is not None and answer.estimate is None:
            figures["p_positive"] = (self.draws > self.null).mean(axis=1)
        shown = {name: np.where(known, own, np.nan) for name, own in figures.items()}
        return {**shown} if known.all() else {**shown, "identified": known}

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, key: Any) -> Any:
        """A column by its name, or some of the rows by positions, a slice or a mask."""
        if isinstance(key, str):
            return super().__getitem__(self._headings.get(key, key))
        rows = np.atleast_1d(np.arange(len(self))[key])
        labels = {name: [own[j] for j in rows] for name, own in self.labels.items()}
        return self._changed(labels=labels, values=self.values[rows])

    def _changed(self, **changes: Any) -> "Estimates":
        names = (each.name for each in fields(Estimates) if each.init)
        return Estimates(**{name: getattr(self, name) for name in names} | changes)

    def text(self, name: str, label: Label) -> str:
        """How a label is printed."""
        if isinstance(label, str):
            return label
        if (variable := self.fit.model.design.variables.get(name)) and variable.dated:
            return date_label(label)
        numbers = [
            own for own in self.labels[name][:: len(self) // 50 + 1] if isinstance(own, float)
        ]
        exact = label_of(label)
        return exact if len(exact) < 8 else number(label, float(np.ptp(numbers)) / 200, digits=6)

    @property
    def names(self) -> list[str]:
        """Each row in a few words: its labels, less any level that all the rows share."""
        told = {name: len({*own}) > 1 or " vs " in str(own[0]) for name, own in self.labels.items()}
        keys = [name for name in told if told[name]] or [*told]
        rows = range(len(self))
        return [", ".join(self.text(key, self.labels[key][j]) for key in keys) for j in rows]

    def pairs(
        self, across: str | None = None, *, scale: str | None = None, against: object = None
    ) -> "Estimates":
        """Every later level less every earlier one, or each level ``against`` one.

        They go ``across`` the column that was set, and if called again, across each of ``by``.
        ``scale`` may be "ratio" or "odds" in the place of "difference".
        """
        scale = scale or ("ratio" if self.null == 1 else "difference")
        require_choice("scale", scale, COMPARISONS)
        if self.no_ratio and scale != "difference":
            raise ParameterError(self.no_ratio)
        if across is None and not self.axes:
            raise ParameterError("There is no column left to compare across. Add one with by=.")
        require_choice("column", key := self.axes[0] if across is None else across, self.labels)
        texts, others = [self.text(key, own) for own in self.labels[key]], {**self.labels}
        del others[key]
        if against is not None:
            require_choice("level", label_of(against), dict.fromkeys(texts))
        cells: dict[tuple[Label, ...], list[int]] = {}
        for row in range(len(self)):
            cells.setdefault(tuple(own[row] for own in others.values()), []).append(row)
        if against is None:
            require_few(sum(len(rows) * (len(rows) - 1) // 2 for rows in cells.values()))
            found = [pair for rows in cells.values() for pair in combinations(rows, 2)]
        else:
            bases = ((j, rows) for rows in cells.values() for j in rows)
            chosen = [(j, rows) for j, rows in bases if texts[j] == label_of(against)]
            found = [(base, row) for base, rows in chosen for row in rows if row != base]
        if not found:
            raise ParameterError(f"{quoted([key])} has one value here, so there is no pair.")
        order = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        first, later = np.array(sorted(found, key=lambda pair: [order[texts[j]] for j in pair])).T
        labels = {name: [own[j] for j in later] for name, own in self.labels.items()}
        labels[key] = [f"{texts[b]} vs {texts[a]}" for a, b in zip(first, later, strict=True)]
        kind = {"difference": "Differences", "ratio": "Ratios", "odds": "Odds ratios"}[scale]
        return self._changed(
            title=f"{self.title.removesuffix('.')}. {kind} across {key}.",
            labels=labels,
            axes=tuple(name for name in self.axes if name != key),
            values=compared(self.values[later], self.values[first], scale),
            null=float(scale != "difference"),
            median=(median := self.median or scale != "difference"),
            symmetric=not median,
        )

    def _combined(self, other: Operand, sign: str, swap: bool = False) -> "Estimates":
        step, median = self.step, self.median or (sign == "/" and swap)
        if isinstance(other, Estimates):
            if other.fit.answer is not self.fit.answer:
                raise ParameterError("Estimates from two fits have no joint draws to combine.")
            step, median = max(step, other.step), median or other.median or sign == "/"
            theirs, names = other._thinned(step), other.names
            null = {"-": 0.0, "/": 1.0}.get(sign)
        elif isinstance(other, Real | Sequence | np.ndarray) and not isinstance(other, str):
            theirs = np.reshape(np.asarray(other, dtype=np.float64), (-1, 1))
            names, null = [f"{value:.6g}" for value in theirs[:, 0]], None
        else:
            raise ParameterError(f"Arithmetic takes numbers or other estimates, not {other!r}.")
        if len({len(self), len(theirs)} - {1}) > 1:
            raise ParameterError(f"{len(self)} rows do not match {len(theirs)}. Pick some with [].")
        order = -1 if swap else 1
        with np.errstate(all="ignore"):
            values = _OPERATORS[sign](*(self._thinned(step), theirs)[::order])
        sides = np.broadcast_arrays(*(self.names, names)[::order])
        labels = [
            f" {sign} ".join(f"({own})" if " " in own else own for own in pair)
            for pair in zip(*sides, strict=True)
        ]
        return self._changed(
            title=f"Derived from: {self.title.removeprefix('Derived from: ')}",
            labels={"quantity": labels},
            axes=("quantity",),
            values=values,
            step=step,
            null=null,
            median=median,
            symmetric=self.symmetric and not median,
        )

    def _thinned(self, step: int) -> Floats:
        return np.hstack([self.values[:, :POINTS], self.draws[:, :: step // self.step]])

    @staticmethod
    def _operator(sign: str, swap: bool) -> Callable[["Estimates", Operand], "Estimates"]:
        return lambda self, other: self._combined(other, sign, swap)

    __add__, __radd__ = _operator("+", False), _operator("+", True)
    __sub__, __rsub__ = _operator("-", False), _operator("-", True)
    __mul__, __rmul__ = _operator("*", False), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/", False), _operator("/", True)

    def __neg__(self) -> "Estimates":
        return self._combined(-1.0, "*", swap=True)

    @property
    def notes(self) -> list[str]:
        """What a reader should know about these figures."""
        notes = [*self.remarks]
        if self.median and self.fit.answer.estimate is None:
            notes.append(
                "These are posterior medians, and sd is half the width of the 68% interval."
            )
        if lost := [name for name, ok in zip(self.names, self.identified, strict=True) if not ok]:
            notes.append(
                f"The data cannot identify {quoted(lost, 4)}: a cell is empty, or columns are "
                "collinear, so only the priors would speak. Drop a term, or compare other levels."
            )
        return [f"Note: {note}" for note in notes]

    def figures(self) -> TextTable:
        """The table that the summary prints."""
        names = [name for name in [*self.columns][len(self.labels) :] if name != "identified"]
        cells = [[self.text(name, each) for each in own] for name, own in self.labels.items()]
        cells += [list(map(cell, self.columns[name], self["sd"])) for name in names[:4]]
        cells[-4] = [own or "not identified" for own in cells[-4]]
        cells += [list(map(chance, self.columns[name])) for name in names[4:]]
        header = [
            "" if name in ("variable", "quantity", "parameter") else name for name in self.labels
        ]
        header += [*names[:2], *bound_names(self.prob), f"P(>{self.null or 0:g})"][: len(names)]
        return TextTable(header, list(zip(*cells, strict=True)), labels=len(self.labels))

    def _describe(self) -> tuple[str, list[Block]]:
        return self.title, [self.figures(), *self.notes]

    def record(self) -> dict[str, Any]:
        return super().record() | {"prob": self.prob, "notes": self.notes}

    def plot(self, ax: "Axes | None" = None) -> Any:
        """Each row with its interval, beside a rule at no effect."""
        words = re.sub(r", over [^.]*|: [^:]*~.*?(?=\. |$)|\.$", "", self.title)
        title = f"{words}, with {100 * self.prob:.4g}% intervals"
        middle, lower, upper = self.ends
        return plot_intervals(self.names, middle, lower, upper, title, ax, self.null)
