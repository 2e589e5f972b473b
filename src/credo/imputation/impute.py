"""Fill a table's missing cells from its other columns."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.read import as_chunks
from credo.data.table import Table
from credo.errors import DataError, FitError, LimitError, quoted, require_choice
from credo.files import PathLike, protect
from credo.imputation.columns import MOST_LEVELS, HeldValues
from credo.imputation.filling import FilledColumns, Filler, added_names
from credo.imputation.model import Imputer
from credo.numerics.arrays import Seed, generator, tails, whole_number
from credo.numerics.keywords import require_names, strict
from credo.statistics.dataset import Vectors
from credo.statistics.reading import other_columns

Fill: TypeAlias = Callable[[Table], FilledColumns]

_ROWS_FOR_EACH, _MOST_HELPERS = 10, 60
"""Text without gaps helps unasked while the model has so many rows a column, and so few columns."""

MOST_DRAWS = 10_000
_CLEARLY_LIKELIER = 5.0


@strict
def impute(
    data: object,
    columns: Sequence[str] | None = None,
    *,
    family: str = "normal",
    weights: str | None = None,
    restrict: bool = True,
    prob: float = 0.95,
    draws: int | None = None,
    rng: Seed = None,
    to: PathLike | None = None,
) -> Any:
    """The table with each gap filled from the rest of its row, as its column could hold it.

    ``columns``, by default the numbers and the text with few levels, are modelled as one
    multivariate "normal" or "student". A date column that is named helps, and is not filled. A
    column of numbers with gaps gains ``<name>_lower`` and ``<name>_upper``, an approximate ``prob``
    interval, and one of text gains ``<name>_prob``, the probability of its level. Skewed
    positive columns are modelled by their logs where that fits better. Without ``restrict``,
    numbers are the model's own, which may be fractions or below 0 in any column.
    ``weights`` names a column that says how many times each row counts in the model.

    With ``draws``, the result is instead a list of that many tables for multiple imputation, whose
    gaps are drawn from the posterior. ``to`` names a file to write in place of a result, or is "-"
    for standard output. There, draws are stacked and numbered in a column ``draw``.

    >>> impute({"x": [1, 2, 3, 4, 5], "y": [2.5, 5, 5, 8, None]})["y"][4]
    9.2499...
    """
    require_choice("family", family, ["normal", "student"])
    tail, source = tails(prob)[0], generator(rng)
    if draws is not None and whole_number("draws", draws) > MOST_DRAWS:
        raise LimitError(f"draws may be at most {MOST_DRAWS:,}, not {draws:,}. 20 to 100 is usual.")
    if isinstance(data, np.ndarray) and data.ndim == 2:
        data = {f"x{place}": column for place, column in enumerate(data.T)}
    chunks = as_chunks(data, kept=False)
    require_names(weights=weights)
    held = _read_columns(chunks, columns, weights)
    usable, fit = _usable(held, columns is not None), partial(_fit, chunks, weights, restrict)
    numbers = [column for column in usable if not column.is_text]
    try:
        # Levels cannot share a Student-t with the numbers, so there they get a normal of their own.
        models = (
            [fit(usable)]
            if family == "normal"
            else [fit(numbers, True), fit(usable, only_text=True)]
        )
    except (DataError, FitError):
        if columns is not None or len(numbers) in (0, len(usable)):
            raise
        # Text that was not asked for must not stop it.
        models = [fit(numbers, family == "student")]
    targets, numbered = [c for filler, _ in models for c in filler.targets], None not in (draws, to)
    added = [name for c in targets for name in added_names(c) if not draws] + ["draw"] * numbered
    if taken := [name for name in added if name in chunks.names]:
        raise DataError(f"The result adds {quoted(taken)}, which the table has. Rename it first.")
    fills: list[list[Fill]] = [[] for _ in range(draws or 1)]
    for filler, imputer in models:
        if draws is None:
            fills[0].append(partial(filler.estimates, imputer.model if imputer else None, tail))
            continue
        states = list(imputer.states(draws, source)) if imputer else [None] * draws
        for own, state in zip(fills, states, strict=True):
            own.append(partial(filler.draws, state, int(source.integers(2**63))))
    logging.getLogger("credo").info(_report(held, models, None if draws else prob))
    works = [partial(_answer, own, number * numbered) for number, own in enumerate(fills, 1)]
    if to is None:
        return chunks.answer(works[0]) if draws is None else [chunks.answer(work) for work in works]
    from credo.data.io.write import write_frames

    protect(chunks.files, [to])
    return write_frames(chain.from_iterable(map(chunks.each, works)), to)


def _answer(fills: list[Fill], number: int, table: Table) -> Any:
    columns = {name: values for fill in fills for name, values in fill(table).items()}
    numbering = {"draw": np.full(table.rows, number)} if number else {}
    return table.answer(columns | numbering, keep=True)


def _read_columns(
    chunks: Chunks[Table], columns: Sequence[str] | None, weights: str | None
) -> list[HeldValues]:
    asked = other_columns(chunks.names, weights) if columns is None else columns
    asked = sorted(asked, key=str) if isinstance(asked, set | frozenset) else asked
    asked = [asked] if isinstance(asked, str) else asked
    names = list(dict.fromkeys(chunks.find(name) or name for name in asked))
    try:
        return chunks.only([*names, *filter(None, [weights])]).reduce(
            partial(HeldValues.of, names, weights), lambda *both: list(map(HeldValues.merge, *both))
        )
    except DataError as error:
        if columns is not None:
            raise
        raise DataError(f"{error} To leave a column out, list the others in columns.") from error


def _usable(held: list[HeldValues], named: bool) -> list[HeldValues]:
    """The columns to model: numbers, and then text, which is no id and has the rows for it."""
    numbers = [column for column in held if not column.is_text and (named or not column.dated)]
    texts = sorted(
        (column for column in held if column.is_text), key=lambda c: (not c.gaps, c.width)
    )
    usable = numbers
    for column in texts:
        if not 0 < len(column.labels) <= MOST_LEVELS:
            cause = f"has more than {MOST_LEVELS} levels" if column.labels else "is empty"
            if named:
                raise DataError(
                    f"{quoted([column.name])} {cause}, so it cannot help. Leave it out."
                )
            continue
        more = [*usable, column]
        size = sum(each.width for each in more)
        rows = min(each.present for each in more if each.width or each is column)
        room = min(rows / _ROWS_FOR_EACH, _MOST_HELPERS)
        room = min(rows - 1, 2 * _MOST_HELPERS) if column.gaps else room
        if named or (size <= room and len(column.labels) <= max(column.present / 2, 2)):
            usable = more
    if not usable:
        names = quoted(column.name for column in held)
        raise DataError(f"Only numbers and text with few levels can be imputed, not {names}.")
    return usable


def _fit(
    chunks: Chunks[Table],
    weights: str | None,
    restrict: bool,
    columns: list[HeldValues],
    heavy: bool = False,
    only_text: bool = False,
) -> tuple[Filler, Imputer | None]:
    """The model, of the logs of skewed columns if the table is then clearly likelier."""

    def fitted(columns: list[HeldValues]) -> tuple[Filler, Imputer | None]:
        targets = [c for c in columns if c.gaps and not c.dated and (c.is_text or not only_text)]
        filler = Filler(columns, targets, restrict)
        if not any(column.width for column in targets):
            return filler, None
        used = chunks.only([*(column.name for column in columns), *filter(None, [weights])])
        rows = Vectors.of_chunks(used, filler.cells, filler.labels, weights)
        sizes = [c.candidates[1][1:] if c.is_text else [math.inf] * c.width for c in columns]
        return filler, Imputer(rows, heavy, np.concatenate(sizes))

    filler, plain = fitted(columns)
    if plain and restrict and any(column.is_skewed for column in filler.targets):
        with suppress(FitError):
            columns = [replace(column, logged=column.is_skewed) for column in columns]
            other, logged = fitted(columns)
            jacobian = sum(column.logs.total for column in columns if column.logged)
            if logged and logged.loglik - jacobian > plain.loglik + _CLEARLY_LIKELIER:
                return other, logged
    return filler, plain


def _report(
    held: list[HeldValues], models: list[tuple[Filler, Imputer | None]], prob: float | None
) -> str:
    filled = {c.name: c.gaps for filler, _ in models for c in filler.targets}
    used = quoted((column.name for column in models[-1][0].columns), 12)
    note = f"No cell is missing in {used}."
    if filled:
        counts = ", ".join(f"{count:,} in {quoted([name])}" for name, count in filled.items())
        df = min((imputer.model.state.df for _, imputer in models if imputer), default=math.inf)
        family = "normal" if df == math.inf else f"Student-t (df {df:.3g})"
        note = (
            f"Missing cells filled: {counts}. The model is a multivariate {family} of {used}, "
            "which assumes that a cell's own value is not why it is missing."
        )
        if logged := [column.name for column in models[0][0].columns if column.logged]:
            note += f" It takes the logs of {quoted(logged, 12)}."
        note += "" if prob is None else f" The {100 * prob:g}% intervals are approximate."
    if left := [column.name for column in held if column.gaps and column.name not in filled]:
        note += f" Not filled, as they hold dates or too little for each level: {quoted(left, 12)}."
    return note
