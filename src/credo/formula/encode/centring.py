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


def out_of_range(variates: Sequence[str]) -> DataError:
    """The error for a product that floating point cannot hold."""
    return DataError(
        f"The model's columns from {quoted(dict.fromkeys(variates))} are too large or too small "
        "for a computer's numbers. Change the units, or use scale(...)."
    )


def centred_variates(blocks: Sequence[ColumnBlock]) -> tuple[frozenset[str], ...]:
    """The variates that each block can centre, and leave the model the same."""
    holders = _holders(blocks)
    return tuple(_centrable(block, holders) for block in blocks)


class PrintingMatrix(NamedTuple):
    """T, with printed = T θ, before the centres are known.

    Each of the ``entries`` lacks a factor: Π (−centre) over the variates in ``removed[which]``.
    """

    entries: Triplets
    which: Integers
    removed: list[tuple[str, ...]]

    @classmethod
    def of(
        cls, blocks: Sequence[ColumnBlock], centred: Sequence[frozenset[str]], constant: int | None
    ) -> "PrintingMatrix":
        """The ``constant`` column starts a block whose columns sum to 1, and becomes that sum."""
        holders = _holders(blocks)
        entries: list[tuple[int, int, float, int]] = []
        removed: list[tuple[str, ...]] = [()]
        for block, variates in zip(blocks, centred, strict=True):
            positions = range(block.start, block.start + block.size)
            entries += [(p, p, 1 / block.monomial.multiplier, 0) for p in positions]
            if block.start == constant:
                entries += [(p, constant, 1.0, 0) for p in positions[1:]]
            for powers, ways, names in _lowerings(block, variates):
                for row, column, value in _in_printed(block, powers, holders):
                    entries.append((row, column, ways * value, len(removed)))
                removed.append(names)
        rows, columns, values, which = np.array(entries).reshape(-1, 4).T
        rows, columns, which = (frozen(each.astype(np.intp)) for each in (rows, columns, which))
        return cls(Triplets(rows, columns, values), which, removed)

    def at(self, centres: Mapping[str, float]) -> Triplets:
        """T for these centres."""
        shifts = np.array([math.prod([-centres[n] for n in own]) for own in self.removed], float)
        if not (sound := abs(shifts) < 1e305).all():
            raise out_of_range(self.removed[sound.argmin()])
        return self.entries._replace(values=self.entries.values * shifts[self.which])


def _holders(blocks: Sequence[ColumnBlock]) -> dict[Effect, ColumnBlock]:
    """The first block that holds each effect."""
    return {(block.powers, own): block for block in reversed(blocks) for own in block.spanned()}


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
