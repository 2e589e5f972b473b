"""Work on the rows of a tall array in blocks that fit the cache, shared between threads."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from credo.numerics.threads import parallel_map, ranges, serial_blas

Block = TypeVar("Block")
Result = TypeVar("Result")

BLOCK_CELLS = 2**16
_LEAST_ROWS = 128


def row_blocks(count: int, width: int) -> list[slice]:
    """Slices of ``count`` rows of ``width`` cells. There is always at least one."""
    return [slice(*ends) for ends in ranges(max(count, 1), max(BLOCK_CELLS // width, _LEAST_ROWS))]


def map_blocks(work: Callable[[Block], Result], blocks: Sequence[Block]) -> list[Result]:
    """``parallel_map``, for work that calls BLAS."""
    if len(blocks) == 1:
        return [work(blocks[0])]
    with serial_blas():
        return parallel_map(work, blocks)
