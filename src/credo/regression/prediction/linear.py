"""The linear predictors of encoded rows, for many draws of the centred parameters at once."""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from credo.data.columns import Codes
from credo.formula.design import DesignMatrix, Encoded
from credo.formula.encode.matrix import AdjacentEffects, NewGroups
from credo.numerics.arrays import Floats, Integers, normal_scores
from credo.regression.model import Model
from credo.regression.predictor import Predictor
from credo.regression.random_effects.covariances import GroupCovariance
from credo.regression.random_effects.serial import bridged, chained

Rows: TypeAlias = slice | Integers


def row_count(matrix: DesignMatrix, rows: Rows) -> int:
    return len(range(matrix.rows)[rows] if isinstance(rows, slice) else rows)


class TermRows(NamedTuple):
    """A group term's rows in the linear predictor at ``place``, as ``DesignMatrix`` has them."""

    place: int
    covariance: GroupCovariance
    codes: Codes
    columns: list[Floats | None]
    new: NewGroups | None
    near: AdjacentEffects | None = None


def group_terms(model: Model, encoded: Encoded) -> Iterator[TermRows]:
    """One for each of the model's covariances, unless the rows were encoded without groups."""
    first, covariances = 0, iter(model.covariances)
    for predictor, matrix in model.matrices(encoded):
        for (codes, columns), new, near in zip(
            matrix.groups, matrix.new_groups, matrix.neighbours, strict=True
        ):
            for index in range(first, first + len(predictor.prefixes)):
                yield TermRows(index, next(covariances), codes, columns, new, near)
        first += len(predictor.prefixes)


@dataclass(frozen=True, eq=False)
class LinearPredictors:
    """``draws`` is (parameters, S), and ``seed`` decides the effects of new groups."""

    model: Model
    draws: Floats
    seed: int = 0

    def __reduce__(self) -> tuple[type["LinearPredictors"], tuple[Model, Floats, int]]:
        return LinearPredictors, (self.model, self.draws, self.seed)

    def __call__(self, encoded: Encoded, rows: Rows, offset: bool = True) -> Floats:
        """The linear predictors of some rows, as (linear predictors, rows, S).

        A new group's effects are drawn from the distribution of groups. A row that is in no group
        at all gets none, and ``variances`` says how large they could be.
        """
        each = [self._fixed(*pair, rows, offset) for pair in self.model.matrices(encoded)]
        eta = each[0] if len(each) == 1 else np.concatenate(each)
        for term in group_terms(self.model, encoded):
            codes = term.codes[rows]
            if term.new is None and term.near is None and (codes < 0).all():
                continue
            effects = self.draws[term.covariance.effects[codes].T]
            if len(unseen := np.flatnonzero(codes < 0)):
                effects[:, unseen] = self._new_effects(term, rows, unseen)
                if term.near:
                    mean, share = self._bridged(term.covariance, term.near, rows)
                    effects[0, unseen] = mean[unseen] + effects[0, unseen] * np.sqrt(share[unseen])
            for own, values in zip(effects, term.columns, strict=True):
                eta[term.place] += own if values is None else own * values[rows, None]
        return eta

    def variances(self, encoded: Encoded, rows: Rows) -> Iterator[tuple[TermRows, Floats]]:
        """The variance (rows, S) that each group term adds in the rows that are in no group."""
        for term in group_terms(self.model, encoded):
            if term.new is None and (absent := term.codes[rows] < 0).any():
                z = np.array([absent * (1.0 if x is None else x[rows]) for x in term.columns]).T
                variance = ((z @ self.roots[term.covariance.start].T) ** 2).sum(axis=0)
                share = self._bridged(term.covariance, term.near, rows)[1] if term.near else 1.0
                yield term, np.asarray(variance * share)

    def _bridged(
        self, own: GroupCovariance, near: AdjacentEffects, rows: Rows
    ) -> tuple[Floats, Floats]:
        """What the fitted effects on either side in a series say of those at new times."""
        effects, rho = self.draws[own.effects[near.which[:, rows], 0]], self.draws[own.start + 1]
        return bridged(effects, rho, near.gaps[:, rows])

    def inputs(self, encoded: Encoded, rows: Rows) -> list[Floats]:
        """What the family takes, for some rows."""
        return self.inputs_from(self(encoded, rows))

    def inputs_from(self, eta: Floats, shared: Floats | None = None) -> list[Floats]:
        """What the family takes, given the linear predictors and any other ``shared`` values."""
        model, count = self.model, len(self.model.family.prefixes)
        shared = (self.draws[model.shared] if shared is None else shared)[:, None]
        names = [each.name for each in model.constant_parameters.values()]
        values = dict(zip(names, shared, strict=False))
        for predictor, own in zip(model.predictors[1:], eta[count:], strict=True):
            assert predictor.parameter is not None
            values[predictor.parameter.name] = predictor.parameter.link.inverse(own)
        others = (values[each.name] for each in model.family.parameters)
        return [*eta[:count], *others, *shared[len(names) :]]

    @cached_property
    def roots(self) -> dict[int, Floats]:
        """The roots (S, d, d) of each covariance, by its ``start``."""
        return {own.start: own.root(self.draws[own.positions]) for own in self.model.covariances}

    @cached_property
    def _dense(self) -> dict[Predictor, Floats]:
        """The coefficients of each predictor's dense columns, side by side."""
        return {p: self.draws[p.coefficients[:, p.design.dense]] for p in self.model.predictors}

    def _new_effects(self, term: TermRows, rows: Rows, unseen: np.ndarray) -> Floats | float:
        """Evenly spaced quantiles as (effects, rows, S), shuffled among the draws.

        Only a group's label decides the shuffle, so no row's draws depend on the other rows,
        except that a series' new effects follow one another.
        """
        if term.new is None:
            return 0.0
        codes, start = term.new.codes[rows][unseen], term.covariance.start
        if term.new.gaps is None:
            groups, places = np.unique(codes, return_inverse=True)
            white = self._white(term, groups.tolist())
            return np.asarray(np.einsum("sij,gjs->igs", self.roots[start], white)[:, places])
        if (paths := self._paths.get(id(term.new))) is None:
            white = self._white(term, range(len(term.new.labels)))[:, 0]
            white = chained(white, self.draws[start + 1], term.new.gaps)
            paths = term.new, self.draws[start] * white
            self._paths.clear()
            self._paths[id(term.new)] = paths
        return paths[1][None, codes]

    @cached_property
    def _paths(self) -> dict[int, tuple[NewGroups, Floats]]:
        """The new serial effects of the latest rows, which are drawn all together."""
        return {}

    def _white(self, term: TermRows, groups: Iterable[int]) -> Floats:
        assert term.new is not None
        start = term.covariance.start
        scores = np.tile(normal_scores(self.draws.shape[1]), (term.covariance.width, 1))
        keys = (zlib.crc32(term.new.labels[own].encode(errors="replace")) for own in groups)
        streams = (np.random.default_rng([self.seed, start, key]) for key in keys)
        return np.array([stream.permuted(scores, axis=1) for stream in streams])

    def _fixed(
        self, predictor: Predictor, matrix: DesignMatrix, rows: Rows, offset: bool
    ) -> Floats:
        given = {column.position: column for column in matrix.dense}
        x = np.empty((len(predictor.design.dense), row_count(matrix, rows)))
        for out, position in zip(x, predictor.design.dense.tolist(), strict=True):
            if column := given.get(position):
                np.subtract(column.values[rows], column.shift, out=out)
            else:
                out.fill(1.0)
        eta: Floats = x.T @ self._dense[predictor]
        for start, _, codes, values in matrix.slots:
            scale = (codes[rows] >= 0) * (1.0 if values is None else values[rows])
            eta += (
                self.draws[predictor.coefficients[:, start + codes[rows].clip(0)]] * scale[:, None]
            )
        for levels in matrix.averaged:
            eta += [
                levels.times(self.draws[own], cast(slice, rows)) for own in predictor.coefficients
            ]
        if offset and matrix.offset is not None:
            eta += matrix.offset[rows, None]
        return eta


@dataclass(frozen=True, eq=False)
class GivenPredictors(LinearPredictors):
    """Linear predictors that have been worked out already."""

    eta: Floats = field(kw_only=True)

    def __call__(self, encoded: Encoded, rows: Rows, offset: bool = True) -> Floats:
        return self.eta.copy()
