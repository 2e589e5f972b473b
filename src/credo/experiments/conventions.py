"""How a table's columns were read, which settles what later tables leave in doubt."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from credo.data.chunks.base import Chunks
from credo.data.options import Convention
from credo.data.table import Table

Conventions: TypeAlias = dict[str, Convention]


def conventions_of(chunks: Chunks[Table], names: Sequence[str], known: Conventions) -> Conventions:
    """Those of the named columns, under what is ``known``. They are the same in every chunk."""
    return known | next(chunks.only(names).each(partial(_of_table, names, known)))


def _of_table(names: Iterable[str], known: Conventions, table: Table) -> Conventions:
    return {name: table.read_as(known).convention(name) for name in names}


def saved_conventions(conventions: Conventions) -> dict[str, object]:
    return {"conventions": {name: own._asdict() for name, own in conventions.items()}}


def restored_conventions(fields: Mapping[str, Any]) -> Conventions:
    return {name: Convention.restored(own) for name, own in fields.get("conventions", {}).items()}
