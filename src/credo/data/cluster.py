"""Chunks on Dask. Work goes to the data, and only its results come back."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any, TypeVar

from credo.data.chunks import Chunks
from credo.data.frames import PandasFrame
from credo.data.places import Places
from credo.data.stacking import merge_surveys, require_same_names
from credo.data.streaming import Part
from credo.data.table import Table
from credo.errors import DataError, ParameterError, quoted

T = TypeVar("T")
U = TypeVar("U")

_CONNECT_SECONDS = 10


class OnCluster(Chunks[T]):
    """Chunks as delayed values. Each keeps its recipe, so a lost worker's share is made again."""

    in_memory = False
    _items: list[Any]

    def __init__(self, client: Any, items: list[Any], names: Sequence[str], pandas: bool) -> None:
        super().__init__(items, names)
        self._client, self._pandas = client, pandas
        self.on_cluster = not isinstance(client, _ThisProcess)

    def map(self, work: Callable[[T], U]) -> Chunks[U]:
        kept = self._client.persist(_applied(work, self._items))
        return OnCluster(self._client, kept, self.names, self._pandas)

    def each(self, work: Callable[[T], U]) -> Iterator[U]:
        # A window of tasks keeps the workers busy, while results cannot pile up on them.
        window = 8 * max(sum(self._client.nthreads().values()), 4)
        tasks = iter(_applied(work, self._items))
        waiting: deque[Any] = deque()
        for number in range(len(self._items)):
            if len(waiting) <= window // 2:
                waiting.extend(self._client.compute(list(islice(tasks, window))))
            yield _result(waiting.popleft().result, number)

    def answer(self, work: Callable[[T], Any]) -> Any:
        return _dask_frame(work, self._items) if self._pandas else super().answer(work)

    def judged(self: "OnCluster[Table]") -> "OnCluster[Table]":
        """The same chunks, whose text columns are read by the evidence of them all."""
        whole = self.reduce(Table.surveys, merge_surveys)
        items = _applied(partial(Table.judged_as, whole=whole), self._items)
        return OnCluster(self._client, items, self.names, self._pandas)


def chunks_of_dask(frame: Any) -> Chunks[Table]:
    """A chunk for each partition, on the current cluster if there is one."""
    from dask import delayed

    empty = frame._meta  # Dask documents this as the frame's names and types.
    names = PandasFrame(empty).names
    unknown = [key for key, dtype in empty.dtypes.items() if _has_unknown_levels(frame, key, dtype)]
    convert = delayed(_Sealed(partial(_partition, empty, unknown)), traverse=False)
    items = [
        delayed(_call)(convert, each, number) for number, each in enumerate(frame.to_delayed())
    ]
    chunks = OnCluster[Table](_current_client() or _ThisProcess(), items, names, pandas=True)
    textual = unknown or any(_kind(dtype) == "text" for dtype in empty.dtypes)
    return chunks.judged() if textual else chunks


def chunks_of_bag(bag: Any) -> Chunks[list[Any]]:
    """A list of items for each partition of a Dask bag."""
    from dask import delayed

    items = [delayed(list)(partition) for partition in bag.to_delayed()]
    return OnCluster(_current_client() or _ThisProcess(), items, (), pandas=False)


def chunks_on_cluster(
    parts: Sequence[Part], names: Sequence[str], address: str
) -> OnCluster[Table]:
    """Parts of files, which the workers of the scheduler at ``address`` read for themselves."""
    client = _connect(address)
    from dask import delayed

    items = [delayed(_call)(_Sealed(partial(_load, part))) for part in parts]
    return OnCluster[Table](client, items, names, pandas=False)


def _load(part: Part) -> Table:
    return part.load(set())


class _ThisProcess:
    """Stands in for a client where there is no cluster, and holds one partition at a time."""

    def persist(self, tasks: list[Any]) -> list[Any]:
        return tasks

    def nthreads(self) -> dict[str, int]:
        return {}

    def compute(self, tasks: list[Any]) -> list[Any]:
        return [SimpleNamespace(result=task.compute) for task in tasks]


class _Sealed:
    """A function that Dask sends as it is, without searching it for collections."""

    def __init__(self, work: Callable[..., Any]) -> None:
        self.work = work


def _call(sealed: _Sealed, *arguments: Any) -> Any:
    try:
        return sealed.work(*arguments)
    except Exception as error:
        error.__dict__["in_credo"] = True
        raise


def _applied(work: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    from dask import delayed

    shared, call = delayed(_Sealed(work), traverse=False), delayed(_call)
    return [call(shared, item) for item in items]


def _result(fetch: Callable[[], U], number: int) -> U:
    """A task's result. A failure outside Credo's own work is one of making the partition."""
    try:
        return fetch()
    except Exception as error:
        if getattr(error, "in_credo", False):
            raise
        raise DataError(
            f"Dask could not make partition {number} ({type(error).__name__}: "
            f"{str(error)[:400]}). Check the file that it is read from, and the workers' logs."
        ) from error


def _dask_frame(work: Callable[[Any], Any], items: list[Any]) -> Any:
    import dask
    import dask.dataframe

    answers = _applied(work, items)
    empty = _result(answers[0].iloc[:0].compute, 0)
    with dask.config.set({"dataframe.convert-string": False}):
        return dask.dataframe.from_delayed(answers, meta=empty, verify_meta=False)


def _has_unknown_levels(frame: Any, key: object, dtype: Any) -> bool:
    return dtype.name == "category" and not frame[key].cat.known


def _kind(dtype: Any) -> str:
    if dtype.name == "category":
        return "category"
    return {"i": "number", "u": "number", "f": "number", "O": "text", "U": "text"}.get(
        dtype.kind, dtype.name.partition("[")[0].replace("boolean", "bool")
    )


def _partition(empty: Any, unknown: list[Any], frame: Any, number: int) -> Table:
    source = f"partition {number}"
    require_same_names(list(empty.columns), "the Dask frame", list(frame.columns), source)
    for key, expected in empty.dtypes.items():
        found = frame[key].dtype
        if _kind(found) != _kind(expected) and frame[key].notna().any():
            raise DataError(
                f"{quoted([key])} is of type {expected} in the Dask frame, but {found} in "
                f"{source}. Give every partition the same types."
            )
    # Such a partition has only its own levels, in its own order, so they declare nothing.
    frame = frame.astype(dict.fromkeys(unknown, object)) if unknown else frame
    return Table(PandasFrame(frame), Places().within(source))


def _current_client() -> Any:
    try:
        from distributed import default_client

        return default_client()
    except (ImportError, ValueError):
        return None


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ParameterError('A scheduler needs Dask. Install "credo[dask]".') from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ParameterError(
            f'No Dask scheduler answers at "{address}" ({error}). Check the address, which looks '
            "like tcp://host:8786."
        ) from None
