"""One fused pass for Laplace's approximation over one grouping's effects. The lanes are points.

A group's effects b have the covariance Σ = ΛΛᵀ. At their mode b = Σ g, where g and H are the
gradient and curvature of its rows' log likelihood ℓ. With V = (Σ⁻¹ + H)⁻¹, the group gives

    ℓ - ½ gᵀ b - ½ log det (I + Λᵀ H Λ).

The determinant's gradient in b is t, and the mode moves by (I - V H) dΣ g, so the gradient in Σ is
½ (g gᵀ - H + H V H) + (t - H V t) gᵀ. Nothing inverts Σ, which may be singular.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credo.families.kernel import Stages
from credo.numerics.arrays import Floats, Integers
from credo.numerics.compiling import callback_over, jitable, loop
from credo.numerics.primitives import Value, at_least, sqrt, where
from credo.numerics.simd.matrices import invert_root, product
from credo.numerics.simd.products import add_scaled
from credo.numerics.simd.vectors import (
    WIDTH,
    ahead,
    aligned,
    broadcast_window,
    call,
    load,
    spread,
    store,
    total,
    window,
)
from credo.regression.passes.gradient import add_scores, set_inputs
from credo.regression.passes.tiles import DATA, TILE, WEIGHT, RowSource, fill, gather

_MOST_STEPS = 30
_SETTLED = 1e-15  # The sum over the lanes of a last step's squares.
_NUDGE = 1e-6  # In sds, for third derivatives as differences of the second.
_MOST_INFORMATION = 1e7  # A group's, over its prior's. Past it, H - H V H loses too many digits.
_SQUARES = 10  # Small matrices of work.


class SortedRows(NamedTuple):
    """Rows in the order of their groups, with the first of each group and the end at ``starts``.

    The ``source`` lacks the effects. ``data`` (rows, columns) has the weight, the kernel's data
    and last the ``width`` values that multiply the effects.
    """

    source: RowSource
    data: Floats
    starts: Integers
    width: int


def laplace_pass(
    stages: Stages, rows: SortedRows, head: Floats, root: Floats, effects: Floats, groups: range
) -> Floats:
    """Sum over these groups, for ``head`` (size, S) and ``root`` (width, width, S).

    Give the gradient in the head, that in Σ, and last the value, which is NaN on any failure.
    Searches start from ``effects`` (groups, width), where those of the last point then go.
    """
    source, (size, points), square = rows.source, head.shape, rows.width**2
    plane = int(rows.starts[groups.stop] - rows.starts[groups.start]) * WIDTH
    lanes = 2 * size + source.hoisted + source.inputs**2 + (_SQUARES + 2) * square + 1
    work = np.empty(len(source.addresses) * TILE + 4 * source.inputs * plane + lanes * WIDTH + 8)
    picks, out = np.empty(len(source.slots) * TILE, np.int64), np.empty((size + square + 1, points))
    calls = _densities(stages.prepare, stages.row), _integrate_group(rows.width)
    _laplace_loop(*calls, rows, head, root, effects, groups.start, groups.stop, work, picks, out)
    return out


@callback_over
def _densities(prepare: Callable[..., Value], row: Callable[..., Value]) -> Callable[..., None]:
    def laplace_densities(
        data: Value,
        x: Value,
        kept: Value,
        spare: Value,
        partials: Value,
        column: Value,
        count: int,
        inputs: int,
        plane: int,
        columns: int,
    ) -> None:
        """Write weighted ``partials``, and the first ``column`` of each row's curvature.

        The rows' log likelihood goes to ``spare``. With no rows, prepare what is ``kept``.
        """
        hoisted, value = window(kept, WIDTH, 0), spread(0.0)
        if not count:
            prepare(window(x, plane, inputs), hoisted)
        neg_hessian = window(spare, WIDTH, inputs * inputs)
        for r in range(count):
            weight, at = data[r * columns + WEIGHT], window(ahead(x, r * WIDTH), plane, inputs)
            own = broadcast_window(ahead(data, r * columns + DATA), 1, 0)
            gradient = window(ahead(partials, r * WIDTH), plane, inputs)
            value += row(own, at, hoisted, gradient, neg_hessian) * weight
            for k in range(inputs):
                gradient[k] = gradient[k] * weight
                store(column, k * plane + r * WIDTH, neg_hessian[k * inputs] * weight)
        store(spare, 0, value)

    return laplace_densities


@loop
def _laplace_loop(
    densities: int,
    integrate_group: int,
    rows: SortedRows,
    head: Floats,
    root: Floats,
    effects: Floats,
    low: int,
    high: int,
    work: Floats,
    picks: Integers,
    out: Floats,
) -> None:
    (source, data, starts, width), (size, points) = rows, head.shape
    start, stop, inputs, square = starts[low], starts[high], source.inputs, width * width
    plane, tile = (stop - start) * WIDTH, aligned(work, 0)
    x = ahead(tile, len(source.addresses) * TILE)
    theta = ahead(x, 4 * inputs * plane)
    sums = ahead(theta, size * WIDTH)
    small = ahead(sums, len(out) * WIDTH)
    roots = ahead(small, _SQUARES * square * WIDTH)
    hoisted = ahead(roots, square * WIDTH)
    spare = ahead(hoisted, source.hoisted * WIDTH)
    for lane in range(0, points, WIDTH):
        fill(sums, len(out) * WIDTH, 0.0)
        for j in range(size):
            store(theta, j * WIDTH, load(head, j * points + lane))
        for j in range(square):
            store(roots, j * WIDTH, load(root, j * points + lane))
        for first in range(start, stop, TILE):
            count = min(TILE, stop - first)
            gather(source, first, count, first == start, tile, picks)
            set_inputs(source, tile, picks, count, theta, ahead(x, (first - start) * WIDTH), plane)
        call(densities, (x, x, hoisted, spare, x, x, 0, inputs, plane, 0))
        for group in range(low, high):
            first, count = starts[group], starts[group + 1] - starts[group]
            own = ahead(data, first * data.shape[1]), ahead(x, (first - start) * WIDTH)
            for j in range(width):
                store(small, j * WIDTH, spread(effects[group, j]))
            if count:
                arrays = hoisted, spare, small, roots, ahead(sums, size * WIDTH)
                call(
                    integrate_group, (*own, *arrays, densities, count, inputs, plane, data.shape[1])
                )
            for j in range(width if lane + WIDTH == points else 0):
                effects[group, j] = small[(j + 1) * WIDTH - 1]
        for first in range(start, stop, TILE):
            count, at = min(TILE, stop - first), inputs * plane + (first - start) * WIDTH
            gather(source, first, count, first == start, tile, picks)
            add_scores(source, tile, picks, count, ahead(x, at), plane, sums)
        for j in range(len(out)):
            store(out, j * points + lane, load(sums, j * WIDTH))


@callback_over
def _integrate_group(width: int) -> Callable[..., None]:
    """A constant width lets the compiler drop the inner loops, which take it seconds."""

    def integrate_group(
        data: Value,
        x: Value,
        hoisted: Value,
        spare: Value,
        small: Value,
        roots: Value,
        out: Value,
        densities: int,
        count: int,
        inputs: int,
        plane: int,
        columns: int,
    ) -> None:
        """Find one group's mode from the effects that ``small`` starts with, and add its terms.

        The gradient in its rows' inputs goes in the planes after theirs.
        """
        arrays, sizes = (data, x, hoisted, spare), (count, inputs, plane, columns)
        root = window(roots, WIDTH, 0)
        z, square = ahead(data, columns - width), width * width
        partials = ahead(x, inputs * plane)
        second, nudged = ahead(partials, inputs * plane), ahead(partials, 2 * inputs * plane)
        b, g, step = _part(small, 0, square), _part(small, 1, square), _part(small, 2, square)
        h, v, t = _part(small, 3, square), _part(small, 4, square), _part(small, 5, square)
        hv, moved = _part(small, 6, square), _part(small, 7, square)
        for r in range(count):
            add_scaled(x, r * WIDTH, _dot(ahead(z, r * columns), b, width), 1.0)

        logs, length = spread(0.0), np.inf
        for attempt in range(_MOST_STEPS):
            call(densities, (*arrays, partials, second, *sizes))
            for i in range(width):
                g[i] = _sum(partials, ahead(z, i), None, columns, count)
                for j in range(i + 1):
                    entry = _sum(second, ahead(z, i), ahead(z, j), columns, count)
                    h[i * width + j] = h[j * width + i] = entry
            logs = _covariance(root, h, v, _part(small, 8, square), _part(small, 9, square), width)
            product(t, h, width, 1, b, width, 1)
            for i in range(width):
                t[i] = t[i] + g[i]
            product(step, v, width, 1, t, width, 1)
            squares = spread(0.0)
            for i in range(width):
                step[i] = step[i] - b[i]
                squares += step[i] * step[i]
            length = total(squares)
            # One step from a common start would not tell points apart that differ so slightly.
            if attempt and not length > _SETTLED:
                break
            # Steps longer than 1 can overshoot for ever.
            for i in range(width):
                step[i] = step[i] / sqrt(at_least(squares, 1.0))
                b[i] = b[i] + step[i]
            for r in range(count):
                add_scaled(x, r * WIDTH, _dot(ahead(z, r * columns), step, width), 1.0)

        value = load(spare, 0) + (logs if length <= _SETTLED else spread(np.nan))
        product(moved, h, width, 1, step, width, 1)
        for i in range(width):
            value += g[i] * step[i]
            g[i], b[i] = g[i] - moved[i], b[i] + step[i]
            value -= 0.5 * g[i] * b[i]
        add_scaled(out, square * WIDTH, value, 1.0)

        # A row's part of the determinant is -½ its variance times its curvature.
        for r in range(count):
            add_scaled(x, r * WIDTH, _sd(ahead(z, r * columns), v, width), _NUDGE)
        call(densities, (*arrays, partials, nudged, *sizes))
        for r in range(count):
            sd = _sd(ahead(z, r * columns), v, width)
            for at in range(r * WIDTH, inputs * plane, plane):
                tilt = (load(second, at) - load(nudged, at)) * sd * (0.5 / _NUDGE)
                add_scaled(partials, at, tilt + load(second, at) * sd * _NUDGE, 1.0)
                store(nudged, at, tilt)
        for i in range(width):
            t[i] = _sum(nudged, ahead(z, i), None, columns, count)
        product(moved, v, width, 1, t, width, 1)
        product(hv, h, width, 1, v, width, width)
        for i in range(width):
            step[i], pull = step[i] + moved[i], t[i] + 0.5 * g[i]
            for k in range(width):
                pull -= h[i * width + k] * moved[k]
            for j in range(width):
                entry = pull * g[j] - 0.5 * h[i * width + j]
                for k in range(width):
                    entry += 0.5 * hv[i * width + k] * h[k * width + j]
                add_scaled(out, (i * width + j) * WIDTH, entry, 1.0)
        for r in range(count):
            shift = _dot(ahead(z, r * columns), step, width)
            for at in range(r * WIDTH, inputs * plane, plane):
                add_scaled(partials, at, load(second, at) * shift, -1.0)

    return integrate_group


@jitable
def _covariance(root: Value, h: Value, v: Value, a: Value, inverse: Value, width: int) -> Value:
    """Set v to Λ (I + Λᵀ H Λ)⁻¹ Λᵀ, and give -½ the log determinant of the bracket."""
    product(v, h, width, 1, root, width, width)
    product(a, root, 1, width, v, width, width)
    trace = spread(0.0)
    for i in range(width):
        a[i * width + i] = a[i * width + i] + 1.0
        trace += a[i * width + i]
    logs = where(trace < _MOST_INFORMATION, invert_root(a, inverse, width), np.nan)
    for i in range(width):
        for j in range(width):
            entry = spread(0.0)
            for k in range(width):
                entry += inverse[i * width + k] * root[j * width + k]
            a[i * width + j] = entry
    product(v, a, 1, width, a, width, width)
    return logs


@jitable
def _part(small: Value, index: int, square: int) -> Value:
    return window(ahead(small, index * square * WIDTH), WIDTH, square)


@jitable
def _dot(z: Value, lanes: Value, width: int) -> Value:
    found = lanes[0] * z[0]
    for i in range(1, width):
        found += lanes[i] * z[i]
    return found


@jitable
def _sd(z: Value, covariance: Value, width: int) -> Value:
    found = spread(0.0)
    for i in range(width):
        for j in range(width):
            found += covariance[i * width + j] * (z[i] * z[j])
    return sqrt(at_least(found, 0.0))


@jitable
def _sum(plane: Value, z: Value, other: Value, columns: int, count: int) -> Value:
    """Over the rows, of a plane times one or two columns of the data."""
    found = spread(0.0)
    for r in range(count):
        scale = z[r * columns] if other is None else z[r * columns] * other[r * columns]
        found += load(plane, r * WIDTH) * scale
    return found
