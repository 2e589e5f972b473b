"""The inputs and outcomes of a process: arrays, dates or a table's columns."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from credo.data.options import Convention
from credo.errors import DataError, LimitError, ParameterError, quoted
from credo.numerics.arrays import Floats, as_numbers
from credo.numerics.keywords import ordered
from credo.statistics.reading import checked_weights, is_table, read_weights, whole_weights

MOST_ROWS = 20_000_000
MOST_INPUTS = 200

Reading: TypeAlias = dict[str, Convention]


class Inputs(NamedTuple):
    """What a process's inputs are called, and which are dates, held as days since 1970."""

    names: tuple[str, ...]
    dated: tuple[bool, ...]
    named: bool
    conventions: tuple[Convention, ...] = ()
    """How a table's columns were read, which settles what new rows leave in doubt."""

    @property
    def _reading(self) -> dict[str, Convention]:
        kept = self.conventions or [Convention(dated=dated) for dated in self.dated]
        return dict(zip(self.names, kept, strict=True)) if self.named else {}

    def read(self, new: Any, gaps: bool = False) -> Floats:
        """New points as a matrix. A table's columns are found by name, if the inputs had names."""
        found, x = _matrix(new, self.names if self.named else None, self._reading)
        if x.shape == (len(self.names), 1) and np.ndim(new) == 1 and not is_table(new):
            found, x = found._replace(dated=found.dated * len(x)), x.T
        if x.shape[1] != len(self.names):
            raise DataError(
                f"The process has {len(self.names)} inputs, {quoted(self.names)}, but the new "
                f"points have {x.shape[1]}. Give a row for each point."
            )
        for name, dated, now, column in zip(self.names, self.dated, found.dated, x.T, strict=True):
            if dated != now and not np.isnan(column).all():
                kinds = "dates, not numbers" if dated else "numbers, not dates"
                raise DataError(f"{quoted([name])} must hold {kinds}, as it did in the fit.")
        _require_finite(x, self.names, gaps)
        return x


class TrainingRows(NamedTuple):
    """Observations, less the ``dropped`` ones that miss a value."""

    inputs: Inputs
    outcome: str
    x: Floats
    y: Floats
    dropped: int

    @classmethod
    def read(
        cls, x: Any, y: Any, data: Any, weights: Any, known: Inputs | None = None
    ) -> "TrainingRows":
        """From values, or from the names of columns in ``data``, or in ``x`` if that is a table."""
        from credo.data.frames import require_aligned

        require_aligned({"x": x, "y": y, "weights": weights})
        outcome, names = str(getattr(y, "name", None) or "y"), None
        if data is not None or isinstance(y, str):
            from credo.data.read import as_chunks

            if not isinstance(y, str) or not (data is not None or is_table(x)):
                raise ParameterError("Give x and y as values, or as names of columns in data=.")
            chunks = as_chunks(x if data is None else data)
            require_rows(chunks.reduce(lambda table: table.rows, int.__add__))
            table, outcome = chunks.to_table(), y
            others = [name for name in table.names if name not in (table.find(y), weights)]
            names = others if data is None else [x] if isinstance(x, str) else list(ordered("x", x))
            if not all(isinstance(name, str) for name in names):
                raise ParameterError(
                    "With data=, x must be the name of a column, or a list of them."
                )
            x, y = table, table.numbers(y).values
            if isinstance(weights, str):  # A row with no weight is left out, as one with no y is.
                weights = np.asarray(read_weights(table, weights))
                y, weights = np.where(np.isnan(weights), np.nan, y), np.nan_to_num(weights)
        inputs, x = _matrix(x, names) if known is None else (known, known.read(x, gaps=True))
        y = np.atleast_1d(as_numbers("y", y, DataError))
        if y.size != len(y) or len(y) != len(x):
            raise DataError(f"x has {len(x):,} rows, so y needs as many numbers, not {y.shape}.")
        both = np.column_stack([x, y])
        _require_finite(both, (*inputs.names, outcome), gaps=True)
        whole = ~np.isnan(both).any(axis=1)
        counts = np.ones(len(y)) if weights is None else checked_weights(weights, len(y))
        repeats = whole * whole_weights(counts, "a process")
        require_rows(int(repeats.sum()))
        both = both.repeat(repeats.astype(np.intp), axis=0)
        return cls(inputs, outcome, both[:, :-1].copy(), both[:, -1].copy(), int((~whole).sum()))

    def joined(self, more: "TrainingRows") -> "TrainingRows":
        require_rows(len(self.y) + len(more.y))
        x, y = np.vstack([self.x, more.x]), np.append(self.y, more.y)
        return self._replace(x=x, y=y, dropped=self.dropped + more.dropped)


def require_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise LimitError(
            f"A process takes at most {MOST_ROWS:,} rows, and there are {rows:,}. Thin or average "
            "the rows."
        )


def read_inputs(x: Any) -> tuple[Inputs, Floats]:
    """Points with no missing values, and what their inputs are."""
    inputs, matrix = _matrix(x, None)
    _require_finite(matrix, inputs.names, gaps=False)
    return inputs, matrix


def _matrix(source: Any, names: Any, reading: Reading | None = None) -> tuple[Inputs, Floats]:
    if (
        isinstance(source, str)
        and source[:4].isdigit()
        and source[4:5] == "-"
        and "." not in source
    ):
        source = [source]  # One date, and not the name of a file.
    if is_table(source) and not hasattr(source, "dtype"):
        return _from_table(source, names, True, reading)
    name = getattr(source, "name", None)
    try:
        array = np.atleast_1d(np.asarray(source))
    except ValueError:
        raise DataError("x must have the same number of inputs in each row.") from None
    if array.ndim > 2:
        raise DataError(f"x needs a row for each point, but its shape is {array.shape}.")
    array = array[:, None] if array.ndim == 1 else array
    _require_width(array.shape[1])
    names = [f"x{i}" for i in range(array.shape[1])]
    if len(names) == 1:
        names = [name if isinstance(name, str) and name else "x"]
    if array.dtype.kind in "biuf":
        return Inputs(tuple(names), (False,) * len(names), name in names), array.astype(float)
    columns = [column.tolist() if array.dtype.kind == "O" else column for column in array.T]
    return _from_table(dict(zip(names, columns, strict=True)), names, name in names, reading)


def _from_table(
    source: Any, names: Any, named: bool, reading: Reading | None
) -> tuple[Inputs, Floats]:
    from credo.data.table import as_table

    table = as_table(source).read_as(reading or {})
    names = tuple(table.names if names is None else names)
    _require_width(len(names))
    columns = [table.numbers(name) for name in names]
    dated, conventions = (column.dated for column in columns), map(table.convention, names)
    inputs = Inputs(names, tuple(dated), named, tuple(conventions))
    return inputs, np.column_stack([column.values for column in columns])


def _require_width(inputs: int) -> None:
    if not 0 < inputs <= MOST_INPUTS:
        raise (LimitError if inputs else DataError)(
            f"A process takes from 1 to {MOST_INPUTS} inputs, not {inputs:,}. Give a row for each "
            "point, and a column for each input."
        )


def _require_finite(cells: Floats, names: tuple[str, ...], gaps: bool) -> None:
    for row, column in np.argwhere(np.isinf(cells) if gaps else ~np.isfinite(cells))[:1]:
        value = "missing" if np.isnan(cells[row, column]) else cells[row, column]
        raise DataError(
            f"{quoted([names[column]])} must be a finite number, but it is {value} in row "
            f"{row + 1}. Correct or remove that row."
        )
