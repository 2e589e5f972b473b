"""The compiled map from standard normals to one grouping's effects. The lanes are points.

Near the mode, the data give a group's effects b the log density s (r·b - ½ bᵀ D b). Their prior is
b = Λ u with u standard normal. So u has the precision P = I + s Λᵀ D Λ = R Rᵀ, and

    u = R⁻ᵀ (R⁻¹ s Λᵀ r + z)

makes z about standard normal at any Λ: centred where the data rule, non-centred where they don't.
"""

import numpy as np

from credo.numerics.arrays import Floats
from credo.numerics.compiling import jitable, loop
from credo.numerics.primitives import Value
from credo.numerics.simd.matrices import invert_root, product
from credo.numerics.simd.vectors import WIDTH, ahead, load, store, window
from credo.numerics.threads import parallel_map, ranges

_PIECE = 4096


def unwhiten(
    root: Floats, s: Floats, information: Floats, r: Floats, z: Floats, out: Floats
) -> Floats:
    """Put the effects in ``out``, and give log(prior density × |db/dz|) for each point.

    ``root`` is Λ (width, width, S), ``information`` is D (groups, width, width), and ``r``,
    ``z`` and ``out`` are (groups × width, S).
    """
    return np.asarray(_run(root, s, information, r, z, out, False)[-1])


def stretches(root: Floats, s: Floats, information: Floats) -> Floats:
    """Each group's db/dz, as (groups, width, width), at the first point."""
    (count, width, _), columns = information.shape, []
    for effect in range(width):
        z, out = np.zeros((2, count * width, len(s)))
        z[effect::width] = 1.0
        unwhiten(root, s, information, 0 * z, z, out)
        columns.append(out[:, 0].reshape(count, width))
    return np.stack(columns, axis=2)


def whiten_gradient(
    root: Floats, s: Floats, information: Floats, r: Floats, z: Floats, gradient: Floats
) -> tuple[Floats, Floats]:
    """Give the gradients in Λ and log s of that plus a function with this ``gradient`` in b.

    ``gradient`` is overwritten with the one in z, and ``r`` with the one in r.
    """
    sums = _run(root, s, information, r, z, gradient, True)
    in_root = sums[:-1].reshape(root.shape)
    return in_root, (np.einsum("ijk,ijk->k", in_root, root) + sums[-1]) / 2


def _run(
    root: Floats, s: Floats, information: Floats, r: Floats, z: Floats, other: Floats, back: bool
) -> Floats:
    width = len(root)

    def work(piece: tuple[int, int]) -> Floats:
        sums = np.zeros((width * width + 1, len(s)))
        _whitening_loop(
            root, s, information, r, z, other, back, *piece, sums, np.empty(176 * width**2)
        )
        return sums

    first, *others = parallel_map(work, ranges(len(information), _PIECE))
    return sum(others, start=first)


@loop
def _whitening_loop(*given: Value) -> None:
    if len(given[0]) == 1:  # A constant width lets the compiler drop the inner loops.
        _whiten(1, *given)
    else:
        _whiten(len(given[0]), *given)


@jitable
def _whiten(
    w: int,
    roots: Floats,
    scales: Floats,
    information: Floats,
    scores: Floats,
    whites: Floats,
    others: Floats,
    back: bool,
    start: int,
    stop: int,
    sums: Floats,
    work: Floats,
) -> None:
    points = len(scales)
    room = w * w * WIDTH
    informed, square = window(ahead(work, 0), WIDTH, 0), window(ahead(work, room), WIDTH, 0)
    inverse, spare = (
        window(ahead(work, 2 * room), WIDTH, 0),
        window(ahead(work, 3 * room), WIDTH, 0),
    )
    c, mean = window(ahead(work, 4 * room), WIDTH, 0), window(ahead(work, 5 * room), WIDTH, 0)
    y, u = window(ahead(work, 6 * room), WIDTH, 0), window(ahead(work, 7 * room), WIDTH, 0)
    a, in_y = window(ahead(work, 8 * room), WIDTH, 0), window(ahead(work, 9 * room), WIDTH, 0)
    for group in range(start, stop):
        for lane in range(0, points, WIDTH):
            s, at = load(scales, lane), group * w * points + lane
            root, total = (
                window(ahead(roots, lane), points, 0),
                window(ahead(sums, lane), points, 0),
            )
            r, z = window(ahead(scores, at), points, 0), window(ahead(whites, at), points, 0)
            other = window(ahead(others, at), points, 0)
            for i in range(w * w):
                square[i] = s * ahead(information, group * w * w)[i]
            product(informed, square, w, 1, root, w, w)
            product(square, root, 1, w, informed, w, w)
            for i in range(w):
                square[i * w + i] = square[i * w + i] + 1.0
            density = invert_root(square, inverse, w)
            for i in range(w):
                a[i] = s * r[i]
            product(c, root, 1, w, a, w, 1)
            product(mean, inverse, w, 1, c, w, 1)
            for i in range(w):
                y[i] = mean[i] + z[i]
            product(u, inverse, 1, w, y, w, 1)
            if not back:
                product(other, root, w, 1, u, w, 1)
                for i in range(w):
                    density -= 0.5 * u[i] * u[i]
                store(sums, w * w * points + lane, total[w * w] + density)
                continue

            product(a, root, 1, w, other, w, 1)
            for i in range(w):
                total[w * w] -= a[i] * u[i]
                a[i] -= u[i]
            product(in_y, inverse, w, 1, a, w, 1)
            product(a, inverse, 1, w, in_y, w, 1)
            # The gradient in P is -½ R⁻ᵀ V R⁻¹, with this symmetric V.
            for i in range(w):
                for j in range(i + 1):
                    entry = in_y[i] * mean[j] + in_y[j] * y[i] + (i == j)
                    square[i * w + j] = square[j * w + i] = entry
            product(spare, square, w, 1, inverse, w, w)
            product(square, inverse, 1, w, spare, w, w)
            product(spare, informed, w, 1, square, w, w)
            for i in range(w):
                total[w * w] += a[i] * c[i]
                for j in range(w):
                    total[i * w + j] += other[i] * u[j] + s * r[i] * a[j] - spare[i * w + j]
            product(c, root, w, 1, a, w, 1)
            for i in range(w):
                other[i], r[i] = in_y[i], s * c[i]
