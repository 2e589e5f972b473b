"""Adaptive Clenshaw-Curtis quadrature, and interpolatory rules for long sums of smooth terms."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np

from credo.numerics.arrays import Floats, Integers

_ORDER = 16
_TOLERANCE = 1e-12
_MOST_OPEN_PANELS = 400
_MOST_HALVINGS = 48
_SUMMED_WHOLE = 128
_SUM_NODES = 24


@cache
def gauss_legendre(count: int) -> tuple[Floats, Floats]:
    """Nodes and weights on (-1, 1)."""
    return np.polynomial.legendre.leggauss(count)


@cache
def _nested_rules() -> tuple[Floats, Floats]:
    """Clenshaw and Curtis's nodes on [0, 1], with the weights of all of them and of every other.

    The ends are nodes, so a jump cannot hide between a panel's last node and its edge.
    """
    nodes = -np.cos(np.pi * np.arange(_ORDER + 1) / _ORDER)
    weights = np.zeros((2, _ORDER + 1))
    for row, stride in enumerate((1, 2)):
        used = nodes[::stride]
        basis = np.polynomial.legendre.legvander(used, len(used) - 1)
        weights[row, ::stride] = np.linalg.inv(basis)[0]
    return (nodes + 1) / 2, weights


def integrate(function: Callable[[Floats], Floats], edges: Floats) -> tuple[Floats, Floats, Floats]:
    """The integral across ``edges``, that of the absolute value, and a generous error estimate.

    ``function`` maps a vector of points to an array with those on its first axis, and any further
    axes are separate integrals. Panels are halved until two rules agree on them.
    """
    nodes, weights = _nested_rules()
    starts, widths = edges[:-1], np.diff(edges)
    total = size = squared_error = np.zeros(())
    for halving in range(_MOST_HALVINGS + 1):
        values = function((starts + widths * nodes[:, None]).ravel())
        values = values.reshape(len(nodes), len(starts), *values.shape[1:])
        values = values * widths.reshape(-1, *[1] * (values.ndim - 2))
        fine, coarse = np.tensordot(weights, values, 1)
        if not halving:
            size = np.tensordot(weights[0], abs(values), 1).sum(axis=0) + np.finfo(float).tiny
        errors = abs(fine - coarse) / size
        split = (errors > _TOLERANCE).reshape(len(starts), -1).any(axis=1)
        if halving == _MOST_HALVINGS or split.sum() > _MOST_OPEN_PANELS:
            split[:] = False
        total = total + fine[~split].sum(axis=0)
        squared_error = squared_error + (errors[~split] ** 2).sum(axis=0)
        if not split.any():
            break
        widths = np.tile(widths[split] / 2, 2)
        starts = np.concatenate([starts[split], starts[split] + widths[: split.sum()]])
    return total, size, size * np.sqrt(squared_error)


@cache
def _run_rule(length: float) -> tuple[Floats, Floats]:
    """Whole offsets and weights that sum any polynomial of low degree over a run of integers."""
    if length <= _SUMMED_WHOLE:
        return np.arange(length), np.ones(int(length))
    offsets = np.round((gauss_legendre(_SUM_NODES)[0] + 1) / 2 * length - 0.5)
    # Gram's polynomials, all but the first of which sum to 0 over the run.
    x = (2 * offsets + 1) / length - 1
    basis = [np.ones(_SUM_NODES), x]
    for k in range(1, _SUM_NODES - 1):
        earlier = k * (1 - (k / length) ** 2) * basis[-2]
        basis.append(((2 * k + 1) * x * basis[-1] - earlier) / (k + 1))
    return offsets, length * np.linalg.inv(basis)[:, 0]


def _runs(starts: Floats, stops: Floats) -> Iterator[tuple[Integers, Floats, float]]:
    """Cut ranges into runs whose lengths are powers of two, and double away from both ends."""
    left, right, length = starts.copy(), stops.copy(), float(_SUMMED_WHOLE)
    while (wide := np.flatnonzero(right - left >= 2 * length)).size:
        yield wide, left[wide], length
        left[wide] += length
        right[wide] -= length
        yield wide, right[wide], length
        length *= 2
    while length >= 1:
        wide = np.flatnonzero(right - left >= length)
        if wide.size:
            yield wide, left[wide], length
        left[wide] += length
        length /= 2


def summation_rule(starts: Floats, stops: Floats) -> tuple[Floats, Floats, Integers]:
    """Whole nodes, weights, and the range of each, for sums from each start to before its stop.

    A range costs a few hundred nodes, plus 50 each time that its length doubles. The terms must
    be smooth away from the ends of a range, so a peak belongs at an end.
    """
    nodes, weights, owners = [np.empty(0)], [np.empty(0)], [np.empty(0, dtype=np.intp)]
    for owner, first, length in _runs(starts, stops):
        offsets, run_weights = _run_rule(length)
        nodes.append((first[:, None] + offsets).ravel())
        weights.append(np.tile(run_weights, len(first)))
        owners.append(np.repeat(owner, len(offsets)))
    return np.concatenate(nodes), np.concatenate(weights), np.concatenate(owners)
