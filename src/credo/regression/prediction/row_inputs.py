"""The few numbers through which a row's prediction depends on the posterior, as linear forms.

These *inputs* are its linear predictors, the shared parameters, and any variance that groups add.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from credo.families.links import LOG
from credo.formula.design import DesignMatrix, Encoded
from credo.numerics.arrays import Floats, Integers, normal_scores
from credo.regression.prediction.linear import LinearPredictors, Rows, group_terms, row_count
from credo.regression.prediction.linear_forms import MOST_MATCHED, DrawTable, Form, Forms, thinning

MOST_SCORE = 2.6
"""Four moments give quantiles up to this normal score, which is that of a 99% interval."""

_FEW_DRAWS, _MANY_DRAWS = 1024, 4096


@dataclass(frozen=True, eq=False)
class RowInputs:
    """The variables of the forms are the parameters of ``linear``, and some that follow."""

    linear: LinearPredictors

    @cached_property
    def _are_matched(self) -> bool:
        """Whether there are few enough variables to give a table the covariances of all draws."""
        model = self.linear.model
        derived = 2 + sum(own.width * (own.width + 3) // 2 for own in model.covariances)
        return model.size + derived <= MOST_MATCHED

    @cached_property
    def _kept(self) -> Integers:
        return thinning(_FEW_DRAWS * (1 if self._are_matched else 2), self.linear.draws.shape[1])

    @cached_property
    def _derived(self) -> dict[object, Floats]:
        """A constant, any normal noise, and each term's new effects and covariances."""
        linear, model, rng = self.linear, self.linear.model, np.random.default_rng(0)
        count = linear.draws.shape[1]

        def normals() -> Floats:
            """Shuffled normal scores, which are evenly spaced among the few draws too."""
            scores = rng.permutation(normal_scores(count))
            scores[self._kept] = rng.permutation(normal_scores(len(self._kept)))
            return scores

        found: dict[object, Floats] = {"one": np.ones(count)}
        if model.family.additive and model.family.gaussian and model.scale is not None:
            found["noise"] = normals() * linear.draws[model.scale]
        for own in model.covariances:
            root = linear.roots[own.start].transpose(1, 2, 0)
            white = np.array([normals() for _ in range(own.width)])
            found |= {(own.start, i): (root[i] * white).sum(axis=0) for i in range(own.width)}
            for i, j in combinations_with_replacement(range(own.width), 2):
                found[own.start, i, j] = (root[i] * root[j]).sum(axis=0) * (1 + (i != j))
        return found

    @cached_property
    def places(self) -> dict[object, int]:
        """Of the variables that are not parameters."""
        return {key: place for place, key in enumerate(self._derived, self.linear.model.size)}

    @cached_property
    def _variables(self) -> list[Floats]:
        """Their draws, in logs for a shared parameter that must be positive."""
        model, draws = self.linear.model, self.linear.draws
        shared = draws[model.shared]
        for values, parameter in zip(shared, model.constant_parameters.values(), strict=False):
            values[:] = np.log(values).clip(-700, 700) if parameter.link is LOG else values
        effects, derived = draws[model.population_size : model.size], [*self._derived.values()]
        return [draws[: model.coefficient_count], shared, effects, np.array(derived)]

    def _table(self, most: int) -> DrawTable:
        return DrawTable.of(self._variables, thinning(most, self.linear.draws.shape[1]))

    @cached_property
    def fewest(self) -> DrawTable:
        """Enough draws to carry the covariances."""
        return self._table(3 * self.linear.model.size + 128) if self._are_matched else self.few

    @cached_property
    def few(self) -> DrawTable:
        return self._table(len(self._kept))

    @cached_property
    def many(self) -> DrawTable:
        return self._table(_MANY_DRAWS)

    def quantiles(self, form: Forms, scores: Floats) -> Floats:
        """From four moments of a few draws where those will do, and else by counting many."""
        found = self.few.quantiles(form, scores)
        if len(left := np.flatnonzero(np.isnan(found[0]) | (scores.max() > MOST_SCORE))):
            found[:, left] = self.many.counted(form.take(left), scores)
        return found

    def forms(self, encoded: Encoded, rows: Rows) -> tuple[list[Form], dict[int, Form]]:
        """The linear predictors, and the variance that groups add to some of them.

        They are NaN at a new time in a series, whose effect is no linear form.
        """
        model, variances = self.linear.model, dict[int, Form]()
        etas = [
            self._fixed(predictor.design.dense, own, matrix, rows)
            for predictor, matrix in model.matrices(encoded)
            for own in predictor.coefficients
        ]
        for term in group_terms(model, encoded):
            own, absent = term.covariance, term.codes[rows] < 0
            z = [1.0 if values is None else values[rows] for values in term.columns]
            counts = np.where(absent, np.nan if own.term.timeline else bool(term.new), 1.0)
            for k, effects in enumerate(own.effects.T):
                places = np.where(absent, self.places[own.start, k], effects[term.codes[rows]])
                etas[term.place].append((places, counts * z[k]))
            if term.new is None and absent.any():
                for i, j in combinations_with_replacement(range(len(z)), 2):
                    share = self.places[own.start, i, j], absent * z[i] * z[j]
                    variances.setdefault(term.place, []).append(share)
        return etas, variances

    def _fixed(self, dense: Integers, places: Integers, matrix: DesignMatrix, rows: Rows) -> Form:
        given = {each.position: each.values[rows] - each.shift for each in matrix.dense}
        form: Form = [(places[j], given.get(j, 1.0)) for j in dense.tolist()]
        for start, _, codes, values in matrix.slots:
            scale = (codes[rows] >= 0) * (1.0 if values is None else values[rows])
            form.append((places[start + codes[rows].clip(0)], scale))
        if matrix.offset is not None:
            form.append((self.places["one"], matrix.offset[rows]))
        return form

    def stacked(self, encoded: Encoded, rows: Rows) -> tuple[Forms, list[int]]:
        """All the inputs, and the linear predictors to which the last of them add variance."""
        etas, variances = self.forms(encoded, rows)
        shared: list[Form] = [[(place, 1.0)] for place in self.linear.model.shared]
        forms = Forms.of([*etas, *shared, *variances.values()], row_count(encoded, rows))
        return forms, [*variances]

    def split(self, points: Floats) -> tuple[Floats, Floats, Floats]:
        """The linear predictors, shared parameters and variances at points (inputs, ...).

        Each point stands in the place of a draw, for one row.
        """
        model, flat = self.linear.model, points.reshape(len(points), -1)
        ends = np.cumsum([model.linear_predictors, len(model.shared)])
        eta, shared, variances = np.split(np.where(np.isfinite(flat), flat, 0.0), ends)
        for values, parameter in zip(shared, model.constant_parameters.values(), strict=False):
            values[:] = np.exp(values) if parameter.link is LOG else values.clip(*parameter.bounds)
        return eta[:, None], shared, variances[:, None].clip(0)
