"""Predictions for the rows of a table, with word of the rows that got none."""

import logging
from collections.abc import Iterator
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.io.write import write_frames
from credo.data.table import Table
from credo.errors import LimitError, ParameterError, require_choice
from credo.files import PathLike, protect
from credo.formula.design import NEW_LEVELS
from credo.formula.encode.matrix import RowReport
from credo.numerics.arrays import Floats, Seed, evenly_spaced, generator, tails, whole_number
from credo.regression.fit import FittedRegression
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.predict import Predictions
from credo.regression.prediction.response import Response

MOST_DRAWN = 2**27
"""How many numbers ``predict_draws`` gives at most, which take 1 GB."""


class Predicted(NamedTuple):
    """One chunk's predictions. In so many rows, they are ``medians``."""

    frame: Any
    report: RowReport
    medians: int


def settings(
    fit: FittedRegression,
    interval: str | None,
    groups: str,
    scale: str,
    new_levels: str,
    prob: float,
    rng: Seed,
    threads: int | None,
) -> Predictions:
    """The checked keywords of a prediction."""
    if interval is not None:
        require_choice("interval", interval, ("mean", "outcome"))
    require_choice("rule for new levels", new_levels, NEW_LEVELS)
    tails(prob)
    if interval == "outcome" and scale == "link":
        raise ParameterError(
            'A new outcome has no value on the link scale. Leave out scale="link".'
        )
    groups = "new" if (interval, groups) == ("outcome", "average") else groups
    response, seed = Response.checked(fit.model, scale, groups), int(generator(rng).integers(2**63))
    interval = interval or (None if fit.model.family.categorical else "mean")
    return Predictions(response, fit.posterior_draws, interval, prob, new_levels, seed, threads)


def predict(predictions: Predictions, rows: Chunks[Table], keep: bool, to: PathLike | None) -> Any:
    protect(rows.files, [] if to is None else [to])
    rows, seen = rows if keep else _needed(predictions, rows), list[Predicted]()

    def frames() -> Iterator[Any]:
        for part in rows.each(partial(_predicted, predictions, keep)):
            seen.append(part._replace(frame=None))
            yield part.frame

    found = None
    if to is not None:
        write_frames(frames(), to)
    elif type(rows).answer is Chunks.answer:
        found = Chunks(frames(), ()).answer(lambda frame: frame)
    else:  # Each part is worked on when and where its owner chooses, and speaks for itself.
        return rows.answer(partial(_told, predictions, keep))
    _tell(seen)
    return found


def _needed(predictions: Predictions, rows: Chunks[Table]) -> Chunks[Table]:
    model = predictions.response.model
    return rows.only([*model.design.variables, *filter(rows.find, model.known.values())])


def _predicted(predictions: Predictions, keep: bool, table: Table) -> Predicted:
    columns, report, medians = predictions.columns(table)
    while keep and any(map(table.find, columns)):
        columns = {f"predicted {name}": values for name, values in columns.items()}
    return Predicted(table.answer(columns, keep=keep), report, medians)


def _told(predictions: Predictions, keep: bool, table: Table) -> Any:
    _tell([part := _predicted(predictions, keep, table)])
    return part.frame


def _tell(parts: list[Predicted]) -> None:
    notes = reduce(RowReport.merge, (part.report for part in parts)).notes()
    if medians := sum(part.medians for part in parts):
        notes.append(
            f'In {medians:,} row{"s" * (medians > 1)}, "mean" is the posterior median of the '
            "expected outcome, whose posterior mean may be infinite."
        )
    for note in notes:
        logging.getLogger("credo").warning(note)


def predict_draws(predictions: Predictions, rows: Chunks[Table], most: int | None) -> Floats:
    model, draws = predictions.response.model, predictions.linear.draws
    count = min(draws.shape[1], draws.shape[1] if most is None else whole_number("draws", most))
    linear = LinearPredictors(model, draws[:, evenly_spaced(count, draws.shape[1])])
    chances = model.family.categorical and predictions.interval != "outcome"
    rows, each = _needed(predictions, rows), count * (len(model.family.levels) if chances else 1)
    for total in accumulate(rows.each(_length)):
        if total * each > MOST_DRAWN:
            raise LimitError(
                f"{count:,} draws for {total:,} rows or more pass the limit of {MOST_DRAWN:,} "
                "numbers (1 GB). Ask for fewer with draws= (--draws), or pass fewer rows. For "
                "intervals use predict, and for averages means."
            )
    tables = enumerate(rows.each(_same))
    values, reports = zip(*(predictions.draws(linear, *chunk) for chunk in tables), strict=True)
    _tell([Predicted(None, report, 0) for report in reports])
    return np.asarray(values[0] if len(values) == 1 else np.concatenate(values, axis=1))


def _length(table: Table) -> int:
    return table.rows


def _same(table: Table) -> Table:
    return table
