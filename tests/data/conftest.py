import math

import pytest

from credo.data.columns import Numbers
from credo.data.read import read_table


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it."""

    def save_and_read(content, name="table.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return save_and_read


def _cells(column):
    if isinstance(column, Numbers):
        return [None if math.isnan(value) else value for value in column.values.tolist()]
    return [column.levels[code] if code >= 0 else None for code in column.codes]


@pytest.fixture
def cells():
    """A column as a list, with None where it is missing."""
    return _cells


@pytest.fixture
def contents():
    """A table as a dict of such lists."""
    return lambda table: {name: _cells(table.column(name)) for name in table.names}
