"""A function of the user's own with its data, and what a saved fit keeps in place of its code."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import numpy as np

from credo.distributions.core.base import Distribution
from credo.errors import ParameterError, quoted
from credo.estimation.layout import Layout, require_known
from credo.numerics.arrays import Flags, Floats
from credo.numerics.primitives import Value

if TYPE_CHECKING:
    from credo.data.table import Table


class FunctionLayout(Layout):
    """The ``family`` is the function, and ``known`` holds the arguments that are not parameters."""

    @classmethod
    def of(cls, function: Callable[..., Distribution], known: Mapping[str, object]) -> Self:
        """The function with these arguments and its own defaults. It has no parameters yet."""
        layout, defaults = cls(function, ()), {}
        for name, each in layout.arguments.items():
            if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                raise ParameterError(
                    f"Each argument of {layout.title} needs a name of its own, unlike {each}."
                )
            if each.default is not each.empty:
                defaults[name] = each.default
        require_known(layout.title, known, [*layout.arguments])
        return layout.given({**defaults, **known})

    @classmethod
    def without_function(cls, names: tuple[str, ...], constants: Mapping[str, object]) -> Self:
        """That of a loaded fit."""
        return cls(_not_saved, names, constants)

    def with_function(
        self, function: Callable[..., Distribution], data: Mapping[str, object]
    ) -> Self:
        if not callable(function):
            raise ParameterError(f"with_function takes the function itself, not {function!r}.")
        layout = self.of(function, {**self.known, **data})
        if lacking := [n for n in self.names if n not in layout.arguments or n in layout.known]:
            raise ParameterError(
                f"{quoted(lacking)} must be among the parameters of {layout.title}. Give the "
                "function that was fitted."
            )
        return replace(layout, names=self.names)

    @property
    def arguments(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.family).parameters

    @property
    def columns(self) -> list[str]:
        """The arguments that have a value for each row. A loaded fit may lack those values."""
        if self.family is _not_saved:
            _not_saved()
        data = (name for name in self.arguments if name not in self.names)
        return [name for name in data if name not in self.known or np.ndim(self.known[name])]

    @property
    def constants(self) -> dict[str, object]:
        """The arguments that are one plain number or text, which a file can hold."""
        plain = {k: v.item() if isinstance(v, np.generic) else v for k, v in self.known.items()}
        return {name: v for name, v in plain.items() if isinstance(v, int | float | str)}

    def given(self, known: Mapping[str, Value]) -> Self:
        """The same with other data, as copies that later changes to the user's do not reach."""
        arrays = {name: np.array(value) for name, value in known.items() if np.ndim(value)}
        return replace(self, known={**self.known, **known, **arrays})

    def member(self, values: Value) -> Any:
        try:
            return super().member(values)
        except TypeError:
            if lacking := [name for name in self.columns if name not in self.known]:
                raise ParameterError(
                    f"A loaded fit holds no rows. Give {quoted(lacking)} to predict or to "
                    "with_function."
                ) from None
            raise

    def at_new_rows(
        self, table: "Table | None", arrays: Mapping[str, Value], values: list[float]
    ) -> tuple[Self, Flags]:
        """The layout at the complete rows of a table or of arrays, and which rows those are."""
        if not (columns := self.columns):
            raise ParameterError(
                f"To predict new rows, make their data an argument of {self.title}, as in "
                "curve(top, half, sigma, dose), and fit it with dose=dose."
            )
        require_known(self.title, arrays, [*dict.fromkeys([*self.known, *columns])])
        lacking = [name for name in columns if name not in arrays]
        if table is not None:
            arrays = {**arrays, **{name: table.numbers(name).values for name in lacking}}
        elif lacking:
            raise ParameterError(f"New rows need {quoted(sorted(lacking))} too.")
        cells = np.broadcast_arrays(*(np.atleast_1d(arrays[name]) for name in columns))
        complete = np.logical_and.reduce([each == each for each in cells])
        kept = {name: each[complete] for name, each in zip(columns, cells, strict=True)}
        layout = self.given({**arrays, **kept})
        # Given one row, a function that holds an array of its own still describes them all.
        first = layout.given({name: each[:1] for name, each in kept.items()})
        if complete.any() and math.prod(first.member(values).batch_shape) > 1:
            raise ParameterError(
                f"{self.title} uses an array that is not among its arguments, so it has no "
                "values for new rows. Make that array an argument."
            )
        return layout, complete


def _not_saved(**arguments: object) -> NoReturn:
    raise ParameterError(
        "A saved file holds no code, so a loaded fit needs its function again, as in "
        "credo.load(path).with_function(curve).predict(new)."
    )


class Fingerprint(NamedTuple):
    """A typical ``row``, and the ``quartiles`` that the function gave for it at the estimates."""

    row: dict[str, Value]
    quartiles: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, layout: FunctionLayout, values: list[float]) -> Self | None:
        """It is None where the function cannot take the one row, or a file cannot hold that."""
        columns = {name: layout.known[name] for name in layout.columns}
        if any(each.dtype.kind not in "biuf" for each in columns.values()):
            return None
        # Whole numbers may be codes, which have no mean.
        row = layout.constants | {
            name: (np.nanmean if each.dtype.kind == "f" else np.max)(each, 0, keepdims=True)
            for name, each in columns.items()
        }
        try:
            return cls(row, _quartiles(layout.given(row), values))
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return None

    @classmethod
    def restored(cls, fields: list[Value] | None) -> Self | None:
        return None if fields is None else cls(dict(fields[0]), np.reshape(fields[1], 2) + 0.0)

    def require_match(self, layout: FunctionLayout, values: list[float]) -> None:
        at_row = layout.given(self.row)
        if self.row.keys() <= layout.arguments.keys():
            gap = abs(_quartiles(at_row, values) - self.quartiles).max()
            if not gap > 1e-6 * np.ptp(self.quartiles) + 1e-12 * abs(self.quartiles).max():
                return
        raise ParameterError(
            f"{layout.title} gives other values than the function that was fitted. Give that one, "
            "or fit this one."
        )


def _quartiles(layout: FunctionLayout, values: list[float]) -> Floats:
    return np.array([np.mean(end) for end in layout.member(values).interval(0.5)])
