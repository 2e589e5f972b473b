"""The centred model: which variates each block centres, and the map back to the printed model."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from credo.errors import DataError, quoted
from credo.formula.encode.contrasts import ColumnBlock, ContrastCoding, Effect, Powers
from credo.numerics.arrays import Floats, Integers, frozen


class Triplets(NamedTuple):
    """The entries of a sparse matrix, each place once."""

    rows: Integers
    columns: Integers
    values: Floats


class Centring(NamedTuple):
    """``centred`` names the variates that each block centres.

    An entry of T is its value in ``entries`` times the product of minus the centres of its
    ``lowered`` variates. ``runs`` gives that product's number for each entry.
    """

    centred: tuple[frozenset[str], ...]
    entries: Triplets
    lowered: tuple[tuple[str, ...], ...]
    runs: Integers

    def to_printed(self, centres: Mapping[str, float]) -> Triplets:
        """T, with printed = T θ."""
        products = [
            (-1) ** len(run) * math.prod(map(centres.__getitem__, run)) for run in self.lowered
        ]
        for run, value in zip(self.lowered, products, strict=True):
            if not abs(value) < 1e305:
                raise out_of_range(run)
        rows, columns, values = self.entries
        return Triplets(rows, columns, frozen(values * np.array(products)[self.runs]))


def out_of_range(variates: Sequence[str]) -> DataError:
    """The error for a product that floating point cannot hold."""
    return DataError(
        f"The model's columns from {quoted(dict.fromkeys(variates))} are too large or too small "
        "for a computer's numbers. Change the units, or use scale(...)."
    )


def centre(blocks: Sequence[ColumnBlock], constant: ColumnBlock | None, enabled: bool) -> Centring:
    """Centre whatever leaves the model the same.

    The first column of the ``constant`` block, whose columns sum to 1, becomes that sum.
    """
    holders: dict[Effect, ColumnBlock] = {}
    for block in blocks if enabled else ():
        for factors in block.spanned():
            holders.setdefault((block.powers, factors), block)
    centred = tuple(_centrable(block, holders) for block in blocks)
    entries: list[tuple[int, int, float, int]] = []
    lowered: dict[tuple[str, ...], int] = {(): 0}
    for block, variates in zip(blocks, centred, strict=True):
        positions = range(block.start, block.start + block.size)
        entries += [(p, p, 1 / block.monomial.multiplier, 0) for p in positions]
        if block is constant:
            entries += [(p, block.start, 1.0, 0) for p in positions[1:]]
        for powers, ways, removed in _lowerings(block, variates):
            run = lowered.setdefault(removed, len(lowered))
            for row, column, value in _in_printed(block, powers, holders):
                entries.append((row, column, ways * value, run))
    table = np.array(entries).reshape(-1, 4).T
    rows, columns, runs = frozen(table[[0, 1, 3]].astype(np.intp))
    return Centring(centred, Triplets(rows, columns, table[2]), tuple(lowered), runs)


def _centrable(block: ColumnBlock, holders: Mapping[Effect, ColumnBlock]) -> frozenset[str]:
    """The variates that can be centred together, as the model holds all that this leaves."""
    chosen: frozenset[str] = frozenset()
    for variate, _ in block.monomial.powers:
        lowerings = _lowerings(block, chosen | {variate.text})
        if all((powers, some) in holders for powers, *_ in lowerings for some in block.spanned()):
            chosen |= {variate.text}
    return chosen


def _lowerings(
    block: ColumnBlock, centred: frozenset[str]
) -> Iterator[tuple[Powers, int, tuple[str, ...]]]:
    """The lower terms of Π (x − centre)^p: powers left, binomial factor, and variates removed."""
    powers = [(variate.text, power) for variate, power in block.monomial.powers]
    for drops in product(*(range(p + 1 if name in centred else 1) for name, p in powers)):
        if any(drops):
            pairs = list(zip(powers, drops, strict=True))
            yield (
                frozenset((name, p - drop) for (name, p), drop in pairs if drop < p),
                math.prod(math.comb(p, drop) for (_, p), drop in pairs),
                tuple(name for (name, _), drop in pairs for _ in range(drop)),
            )


def _in_printed(
    block: ColumnBlock, powers: Powers, holders: Mapping[Effect, ColumnBlock]
) -> Iterator[tuple[int, int, float]]:
    """Write ``powers`` times each cell of the block as a sum of printed columns."""
    counts: Counter[tuple[int, int, float]] = Counter()
    for contrasts in block.spanned():
        holder = holders[powers, contrasts]
        ours, theirs = _strides(block), _strides(holder)
        links = [(holder.start, block.start, 1)]
        for name in ours | theirs:
            (own, own_stride), (other, stride) = (s.get(name, (None, 0)) for s in (ours, theirs))
            steps = _level_links(own, other, name in contrasts)
            links = [
                (row + level * stride, column + own_level * own_stride, sign * step)
                for row, column, sign in links
                for level, own_level, step in steps
            ]
        for row, column, sign in links:
            counts[row, column, holder.monomial.multiplier] += sign
    return ((row, column, n / multiplier) for (row, column, multiplier), n in counts.items() if n)


def _strides(block: ColumnBlock) -> dict[str, tuple[ContrastCoding, int]]:
    sizes = [factor.size for factor in block.factors]
    return {f.column: (f, math.prod(sizes[:i])) for i, f in enumerate(block.factors)}


def _level_links(
    own: ContrastCoding | None, other: ContrastCoding | None, contrast: bool
) -> list[tuple[int, int, int]]:
    """One factor's (holder's column, own column, sign), for its contrasts or for its constant.

    The first level's indicator is the constant less all the others, and the constant is the sum
    of all the levels.
    """
    if not contrast or own is None or other is None:
        return [(level, 0, 1) for level in range(other.size if other else 1)]
    others = range(own.levels - 1)
    links = [(level + other.full, level + own.full, 1) for level in others]
    return links + [(level + other.full, 0, -1) for level in others if own.full]
