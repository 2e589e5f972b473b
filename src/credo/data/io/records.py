"""JSON Lines, and JSON arrays of objects.

Python's parser reads them, since that of Polars refuses NaN and keys of mixed types.
"""

import json
import re
from itertools import chain

import numpy as np
import polars as pl

from credo.data.cells import text_series
from credo.data.columns import label_of
from credo.data.frames import RECORDS, Frame, Origin
from credo.data.io.unpacking import limit_cells
from credo.data.parsing.numerals import unmistakable
from credo.errors import DataError, LimitError

_START = re.compile(rb'(\xef\xbb\xbf)?(\s|//[^\n]*\n|```[^\n]*\n){0,500}(\[\s*)?\{\s*["}]')


def holds_records(head: bytes) -> bool:
    """Whether text starts as JSON objects do."""
    return bool(_START.match(head))


def read_records(raw: bytes) -> Frame:
    """A row for each object, and a column for each key."""
    text, numbers = raw.decode("utf-8-sig"), None
    if not text.lstrip().startswith("["):
        lines = [line.decode().strip("\ufeff \t,") for line in raw.splitlines()]
        numbers = np.flatnonzero(
            [bool(each) and not each.startswith(("//", "```")) for each in lines]
        )
        text = "[" + ",\n".join(lines[number] for number in numbers) + "]"
    try:
        records = json.loads(text)
        if not all(isinstance(record, dict) for record in records):
            raise DataError("It must hold one JSON object for each row, and nothing else.")
        keys = dict.fromkeys(chain.from_iterable(records))
        limit_cells(len(records), len(keys), len(raw))
        columns = {key: _column(key, [record.get(key) for record in records]) for key in keys}
    except RecursionError:
        raise LimitError("Its JSON is nested hundreds deep. Keep one flat object a row.") from None
    except json.JSONDecodeError as error:
        line = error.lineno if numbers is None else numbers[error.lineno - 1] + 1
        near = text[max(error.pos - 40, 0) : error.pos + 10].split("\n")[-1]
        raise DataError(
            f'Its JSON is not valid: line {line} breaks off at "{near}". Correct or remove that '
            "line, or the one before it."
        ) from None
    if not columns:
        raise DataError("Its objects have no keys. Check the program that wrote it.")
    tidy = {label_of(key): column for key, column in columns.items()}
    columns = tidy if len(tidy) == len(columns) else columns
    places = numbers + 1 if numbers is not None and len(numbers) == len(records) else None
    return Frame(columns, list(columns), len(records), Origin(RECORDS, places))


def _column(key: str, values: list[object]) -> pl.Series:
    """The values as text, so that they are judged as the cells of any other file are."""
    name = text_series("A key", [key]).item()
    if set(map(type, values)) <= {int, float, type(None)}:
        return unmistakable(text_series(name, [None if v is None else repr(v) for v in values]))
    spelled = [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in values
    ]
    return text_series(name, spelled)
