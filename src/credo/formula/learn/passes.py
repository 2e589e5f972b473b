"""Let several learners share each pass over the data."""

from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from credo.data.chunks.base import Chunks
from credo.data.table import Table
from credo.formula.encode.model_frame import ModelFrame, StatefulTransform
from credo.formula.encode.selection import Needs

Result = TypeVar("Result")


class PassRequest(NamedTuple):
    """A summary to take of each chunk that has usable rows, and how to merge two of them."""

    summarise: Callable[[ModelFrame], Any]
    merge: Callable[[Any, Any], Any]


Learner: TypeAlias = Generator[PassRequest, Any, Result]
"""Yields a request for each pass that it needs, is sent the summary, and returns its result."""


def run_together(
    learners: Sequence[Learner[Result]],
    chunks: Chunks[Table],
    needs: Needs,
    transforms: Mapping[str, StatefulTransform],
) -> list[Result]:
    """Each learner's result, in as many passes as the neediest of them takes."""
    results: dict[int, Result] = {}
    summaries: dict[int, object] = dict.fromkeys(range(len(learners)))
    while True:
        requests = {}
        for index, summary in summaries.items():
            try:
                requests[index] = learners[index].send(summary)
            except StopIteration as finished:
                results[index] = finished.value
        if not requests:
            return [results[index] for index in range(len(learners))]
        summarise = partial(_summaries, requests, needs, transforms)
        summaries = chunks.reduce(summarise, partial(_merged, requests))


def _summaries(
    requests: dict[int, PassRequest],
    needs: Needs,
    transforms: Mapping[str, StatefulTransform],
    table: Table,
) -> dict[int, object]:
    rows = ModelFrame(table, needs, transforms)
    return {index: request.summarise(rows) for index, request in requests.items() if rows.count}


def _merged(
    requests: dict[int, PassRequest], first: dict[int, object], later: dict[int, object]
) -> dict[int, object]:
    if not first or not later:
        return first or later
    return {index: own.merge(first[index], later[index]) for index, own in requests.items()}
