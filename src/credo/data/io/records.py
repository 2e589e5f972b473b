"""JSON Lines, and JSON arrays of objects."""

import json
import re
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from credo.data.cells import text_series
from credo.data.columns import label_of
from credo.data.frames import PolarsFrame
from credo.data.io.unpacking import limit_cells
from credo.data.options import Options
from credo.data.parsing.numerals import unmistakable
from credo.data.places import Places, Run
from credo.data.table import Table
from credo.errors import DataError, LimitError

_START = re.compile(rb'(\xef\xbb\xbf)?(\s|//[^\n]*\n|```[^\n]*\n){0,500}(\[\s*)?\{\s*["}]')


def holds_records(raw: bytes) -> bool:
    """Whether text starts as JSON objects do."""
    return bool(_START.match(raw[:4096]))


def read_records(raw: bytes, options: Options) -> Table:
    """A row for each object, and a column for each key."""
    text = raw.decode("utf-8-sig").strip()
    try:
        records, lines = _from_array(text) if text.startswith("[") else _from_lines(raw)
        keys = dict.fromkeys(chain.from_iterable(records))
        limit_cells(len(records), len(keys), len(raw))
        columns = {key: _column(key, [record.get(key) for record in records]) for key in keys}
    except RecursionError:
        raise LimitError("Its JSON is nested hundreds deep. Keep one flat object a row.") from None
    if not columns:
        raise DataError("Its objects have no keys. Check the program that wrote it.")
    tidy = {label_of(key): column for key, column in columns.items()}
    frame = pl.DataFrame(tidy if len(tidy) == len(columns) else columns)
    return Table(PolarsFrame(frame), Places((Run(lines=lines),)), options, typed=False)


def _from_array(text: str) -> tuple[list[dict[str, Any]], None]:
    try:
        records = json.loads(text)
    except ValueError as error:
        raise DataError(f"It is not valid JSON: {error}.") from None
    if not all(isinstance(record, dict) for record in records):
        raise DataError("Its array must hold one JSON object for each row, and nothing else.")
    return records, None


def _from_lines(raw: bytes) -> tuple[list[dict[str, Any]], Any]:
    records, lines = [], []
    for number, line in enumerate(raw.splitlines(), 1):
        text = line.decode().strip("\ufeff \t,")
        if not text or text.startswith(("//", "```")):
            continue
        try:
            record = json.loads(text)
        except ValueError as error:
            at = getattr(error, "pos", 0)
            raise _bad_line(number, f'breaks off at "{text[max(at - 40, 0) : at + 10]}"') from None
        if not isinstance(record, dict):
            raise _bad_line(number, f'is "{text[:60]}"')
        records.append(record)
        lines.append(number)
    return records, np.array(lines)


def _bad_line(number: int, fault: str) -> DataError:
    return DataError(
        f"Each line must hold one whole JSON object, but line {number} {fault}. Correct or remove "
        "that line."
    )


def _column(key: str, values: list[Any]) -> pl.Series:
    """The values as text, so that they are judged as the cells of any other file are."""
    kinds = set(map(type, values)) - {type(None)}
    name = text_series("A key", [key]).item()
    if kinds <= {int, float}:
        return unmistakable(text_series("", [v if v is None else repr(v) for v in values]))
    spelled = [
        value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for value in values
    ]
    return text_series(name, spelled)
