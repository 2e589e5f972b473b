"""Chunks on a Dask cluster. Work goes to the data, and only its results come back."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from operator import call
from typing import TYPE_CHECKING, Any, TypeVar

from credo.data.chunks.base import Chunks
from credo.data.chunks.streaming import Loader, Streamed, read_ahead, weigh
from credo.data.table import Table
from credo.errors import DataError, ParameterError
from credo.numerics.threads import using_threads

if TYPE_CHECKING:
    from dask.bag import Bag
    from dask.delayed import Delayed
    from distributed import Client, Future

T = TypeVar("T")
U = TypeVar("U")

Arguments = tuple[object, ...]
Steps = tuple[Callable[..., object], ...]

_CONNECT_SECONDS = 10


class OnCluster(Chunks[T]):
    """A chunk is made by running the ``steps`` on one of the ``items``, a tuple of arguments.

    A map leaves its chunks on the workers for as long as it is held. Dask knows the recipe of
    each, and makes a lost worker's share again.
    """

    in_memory, on_cluster = False, True
    _items: list[Arguments]

    def __init__(
        self, client: "Client", items: list[Arguments], steps: Steps, names: Sequence[str]
    ) -> None:
        super().__init__(items, names)
        self._client, self._steps = client, steps

    def map(self, work: Callable[[T], U]) -> Chunks[U]:
        kept = self._client.persist(_tasks(self._items, (*self._steps, work, _weighed)))
        return OnCluster(self._client, [(each,) for each in kept], (_opened,), self.names)

    def each(self, work: Callable[[T], U]) -> Iterator[U]:
        from dask import optimize

        # A window of tasks keeps the workers busy, while results cannot pile up on them.
        window = 8 * max(sum(self._client.nthreads().values()), 4)
        tasks = iter(_tasks(self._items, (*self._steps, work)))
        waiting: deque[Future] = deque()
        for number in range(len(self._items)):
            if len(waiting) <= window // 2 and (batch := list(islice(tasks, window))):
                # Unless it is culled here, each batch sends the graph of every partition.
                waiting.extend(self._client.compute(list(optimize(*batch))))
            yield fetched(waiting.popleft().result, number)


def chunks_of_partitions(
    partitions: list["Delayed"], make: Callable[[Any, int], T], names: Sequence[str]
) -> Chunks[T]:
    """``make`` of each delayed partition and its number, on the current cluster or else here."""
    if (client := current_client()) is not None:
        return OnCluster(client, [(each, k) for k, each in enumerate(partitions)], (make,), names)
    loads = [partial(fetched, each.compute, k) for k, each in enumerate(partitions)]
    return Streamed(lambda: map(make, read_ahead(loads), range(len(loads))), len(loads), names)


def chunks_of_bag(bag: "Bag") -> Chunks[list[object]]:
    """A list of items for each partition of a Dask bag."""
    return chunks_of_partitions(bag.to_delayed(), lambda items, _: list(items), ())


def parts_on_cluster(
    client: "Client",
    loaders: Sequence[Loader],
    names: Sequence[str],
    prepare: Callable[[Table], Table],
) -> OnCluster[Table]:
    """Some columns of pieces of files, which the workers read for themselves."""
    items: list[Arguments] = [(Sealed(partial(load, names)),) for load in loaders]
    return OnCluster(client, items, (_opened, call, prepare), names)


class Sealed:
    """A value that Dask does not search for collections, and takes to be of this ``size``.

    Dask moves and spills data by its size, and would take any chunk for a few bytes.
    """

    def __init__(self, value: Any, size: int = 0) -> None:
        self.value, self._size = value, size

    def __sizeof__(self) -> int:
        return self._size


def _weighed(chunk: object) -> Sealed:
    cells, rest = weigh(chunk)
    return Sealed(chunk, max(8 * cells, rest))  # Its arrays are mostly views of its frame.


def _opened(kept: Sealed) -> object:
    return kept.value


def _tasks(items: list[Arguments], steps: Steps) -> list["Delayed"]:
    """One delayed task for each item, so that what lies between its steps cannot be moved."""
    from dask import delayed

    shared, run = delayed(Sealed(steps), traverse=False), delayed(run_steps)
    return [run(shared, *item) for item in items]


def run_steps(steps: Sealed, *arguments: object) -> object:
    """The body of every task: each step on the result of the one before."""
    try:
        with using_threads(1):  # Dask runs a task on each of its threads.
            for step in steps.value:
                arguments = (step(*arguments),)
    except Exception as error:
        error.__dict__["in_credo"] = True
        raise
    return arguments[0]


def fetched(fetch: Callable[[], U], number: int) -> U:
    """A task's result. A failure outside Credo's own work is one of making the partition."""
    try:
        return fetch()
    except Exception as error:
        if getattr(error, "in_credo", False):
            raise
        raise DataError(
            f"Dask could not make partition {number} ({type(error).__name__}: "
            f"{str(error)[:400]}). Check the workers' logs. If it is read from a file, give the "
            "path in place of the frame, and Credo will name the file and column at fault."
        ) from error


def current_client() -> "Client | None":
    """The client that Dask would use, or None."""
    try:
        from distributed import Client

        return Client.current()
    except (ImportError, ValueError):
        return None


def connect(address: str) -> "Client":
    """A client of the scheduler at ``address``, which leaves the current one as it is."""
    try:
        from distributed import Client
    except ImportError:
        raise ParameterError(
            'A scheduler needs Dask. Run pip install "dask[distributed]".'
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ParameterError(
            f'No Dask scheduler answers at "{address}" ({error}). Check the address, which looks '
            "like tcp://host:8786."
        ) from None
