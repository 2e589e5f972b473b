"""Sums of products of numbers and lanes, inside compiled loops."""

from credo.numerics.compiling import jitable
from credo.numerics.primitives import Value
from credo.numerics.simd.vectors import ahead, load, spread, store


@jitable
def add_scaled(out: Value, position: int, lanes: Value, scale: float) -> None:
    store(out, position, load(out, position) + lanes * scale)


@jitable
def multiply(
    numbers: Value,
    across: int,
    along: int,
    count: int,
    lanes: Value,
    lane_stride: int,
    depth: int,
    out: Value,
    out_stride: int,
) -> None:
    """out[i] += Σ_t numbers[i across + t along] lanes[t], for i < count and t < depth.

    Three sums at a time share each load. A fourth would not fit AVX2's registers.
    """
    for i in range(0, count, 3):
        # The last sums may repeat a row, and are then not stored.
        last = count - 1 - i
        a0 = ahead(numbers, i * across)
        a1 = ahead(a0, min(1, last) * across)
        a2 = ahead(a0, min(2, last) * across)
        sum0 = sum1 = sum2 = spread(0.0)
        for t in range(depth):
            shared = load(lanes, t * lane_stride)
            sum0 += shared * a0[t * along]
            sum1 += shared * a1[t * along]
            sum2 += shared * a2[t * along]
        add_scaled(out, i * out_stride, sum0, 1.0)
        if last > 0:
            add_scaled(out, (i + 1) * out_stride, sum1, 1.0)
        if last > 1:
            add_scaled(out, (i + 2) * out_stride, sum2, 1.0)
