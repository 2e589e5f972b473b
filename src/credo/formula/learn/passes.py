"""Let several learners share each pass over the data."""

from collections.abc import Callable, Generator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.formula.encode.rows import Rows, Transform
from credo.formula.encode.selection import Needs, select

Result = TypeVar("Result")


class Request(NamedTuple):
    """A summary to take of each chunk that has usable rows, and how to merge two of them."""

    summarise: Callable[[Rows], Any]
    merge: Callable[[Any, Any], Any]


Learner: TypeAlias = Generator[Request, Any, Result]
"""Yields a request for each pass that it needs, is sent the summary, and returns its result."""


def run_together(
    learners: Mapping[Any, Learner[Result]],
    chunks: Chunks[Table],
    needs: Needs,
    transforms: Mapping[str, Transform],
) -> dict[Any, Result]:
    """Each learner's result, in as many passes as the neediest of them takes."""
    results: dict[Any, Result] = {}
    summaries = dict.fromkeys(learners)
    while True:
        requests = {}
        for key, summary in summaries.items():
            try:
                requests[key] = learners[key].send(summary)
            except StopIteration as finished:
                results[key] = finished.value
        if not requests:
            return results
        summaries = _one_pass(requests, chunks, needs, transforms)


def _one_pass(
    requests: dict[Any, Request],
    chunks: Chunks[Table],
    needs: Needs,
    transforms: Mapping[str, Transform],
) -> dict[Any, Any]:
    def summarise(table: Table) -> dict[Any, Any]:
        rows = Rows(table, select(table, needs), transforms)
        return {key: request.summarise(rows) for key, request in requests.items() if rows.count}

    def merge(first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
        if not first or not second:
            return first or second
        return {key: request.merge(first[key], second[key]) for key, request in requests.items()}

    return chunks.reduce(summarise, merge)
