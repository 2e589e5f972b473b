"""A row's expected outcome, with group effects integrated out by Gauss-Hermite quadrature."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import TypeVar

import numpy as np

from credo.data.columns import Labels, Numbers
from credo.data.table import Table
from credo.errors import ParameterError, require_choice
from credo.formula.design import DesignMatrix, Encoded, GroupTerm, PredictorDesign
from credo.formula.encode.matrix import NewGroups
from credo.formula.outcome import OutcomeTransform
from credo.numerics.arrays import Flags, Floats
from credo.regression.model import Model
from credo.regression.prediction.linear import LinearPredictors, Rows, group_terms

GROUPS = "average", "own", "new", "typical"
SCALES = "modelled", "original", "link"

_MOST_NODES, _MOST_POINTS, _NOISE_NODES = 64, 512, 12
_FEW_ROWS = 30  # With fewer to spare, exp(sigma² / 2) has too long a tail to average.

Matrix = TypeVar("Matrix", bound=DesignMatrix)


@cache
def normal_rule(counts: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Points (any, dimensions) and weights for the mean of a function of standard normals.

    It is the product of rules with about these ``counts`` of nodes. In over three dimensions it
    is a fixed sample that has the right means and covariances.
    """
    if len(counts) > 3:
        half = np.random.default_rng(0).standard_normal((_MOST_POINTS // 2, len(counts)))
        half = np.linalg.qr(half)[0] * math.sqrt(len(half))
        return np.vstack([half, -half]), np.full(_MOST_POINTS, 1 / _MOST_POINTS)
    most = round(_MOST_POINTS ** (1 / len(counts)))
    nodes, weights = zip(
        *(np.polynomial.hermite_e.hermegauss(min(count, most)) for count in counts), strict=True
    )
    masses = np.prod([*product(*weights)], axis=1)
    return np.array([*product(*nodes)]), masses / masses.sum()


@dataclass(frozen=True, eq=False)
class Response:
    """What is predicted: on which of the ``SCALES``, and with which of the ``GROUPS``.

    Whatever ``groups`` says, a term whose groups the columns ``own`` define keeps its effects.
    """

    model: Model
    scale: str = "modelled"
    groups: str = "own"
    own: frozenset[str] = frozenset()

    @classmethod
    def checked(cls, model: Model, scale: str, groups: str) -> "Response":
        require_choice("scale", scale, SCALES)
        groups = "typical" if groups == "population" else groups
        require_choice("choice of groups", groups, GROUPS)
        name = model.design.outcome_name
        if scale == "link" and model.family.categorical:
            raise ParameterError("An outcome with several levels has only their probabilities.")
        curved = re.search(r"\b(log(2|10|1p)?|sqrt|exp)\(", name) and not model.family.levels
        if scale == "original" and curved and model.design.outcome_transform is None:
            raise ParameterError(
                f"{name} is not a monotone function of one column, so it has no original scale. "
                "Put the quantity that you want in a column of its own, and model that."
            )
        return cls(model, scale, groups)

    @property
    def transform(self) -> OutcomeTransform | None:
        """What to undo."""
        wanted = self.scale == "original" and not self.model.family.levels
        return self.model.design.outcome_transform if wanted else None

    @cached_property
    def bends(self) -> list[tuple[str, float]]:
        """The steps of the transform that are more than a change of units."""
        steps = self.transform.steps if self.transform else ()
        return [step for step in steps if step.kind not in ("add", "times")]

    @property
    def affine(self) -> bool:
        """Whether it is linear in the coefficients."""
        return self.scale == "link" or (self.model.family.additive and not self.bends)

    @property
    def outcomes(self) -> tuple[str, ...]:
        """The levels that each have a probability, or one blank where there is a single mean."""
        return self.model.family.levels if self.model.family.categorical else ("",)

    @cached_property
    def _has_mean(self) -> bool:
        """Whether undoing the transform gives a finite mean, which takes normal noise."""
        finite = all(kind != "exp" and by > 0 for kind, by in self.bends) and len(self.bends) < 2
        return finite and self.model.family.gaussian and not self.model.known

    def words(self, level: str = "") -> str:
        """What it is, for a sentence."""
        family, design = self.model.family, self.model.design
        outcome = self.transform.column if self.transform else design.outcome_name
        if self.model.trials:
            words = f"the chance that a trial counts in {outcome}"
        elif family.categorical and not level:
            words = f"the probability of each level of {outcome}"
        elif family.levels:
            words = f"P({outcome} = {level or family.levels[1]})"
        else:
            median = self.bends and not self._has_mean
            words = f"the {'median' if median else family.centre} of {outcome}"
            words += f" up to {family.follow_up[1]:,.6g}" * (family.centre == "restricted mean")
        linked = self.scale == "link" and not family.additive
        return f"the linear predictor of {words}" if linked else words

    def keeps(self, term: GroupTerm) -> bool:
        """Whether rows keep their own group's effects in this term."""
        return self.groups == "own" or term.name in self.own or {*term.name.split(":")} <= self.own

    def completed(self, table: Table) -> Table:
        """The table as the fit read its own, with a stand-in for any group that plays no part."""
        design = self.model.design
        table = design.read(table)
        for name, kind, levels, dated in design.variables.values():
            if kind == "group" and self.groups != "own" and not table.find(name):
                zeros = np.zeros(table.rows, np.int32)
                column = (
                    Labels(zeros, levels[:1]) if levels else Numbers(np.zeros(table.rows), dated)
                )
                table = table.replace(name, column)
        return table

    def encode(
        self,
        table: Table,
        changes: Mapping[str, Floats | float | str] | None = None,
        new_levels: str | None = None,
    ) -> Encoded:
        """The rows of a table that is ``completed``, after some ``changes``."""
        grouped = self.groups != "typical"
        encoded = self.model.design.encode(
            table, fitting=False, groups=grouped, new_levels=new_levels, changes=changes
        )
        if not grouped or self.groups == "own":
            return encoded
        one = NewGroups(np.zeros(encoded.rows, np.int32), ("",)) if self.groups == "new" else None
        return self.regrouped(encoded, lambda t, new: new if self.keeps(t) else one, self.keeps)

    def regrouped(
        self,
        encoded: Encoded,
        unseen: Callable[[GroupTerm, NewGroups | None], NewGroups | None],
        keeps: Callable[[GroupTerm], bool] = bool,
    ) -> Encoded:
        """The rows with other ``unseen`` groups, and in no fitted one unless the term ``keeps``."""

        def moved(matrix: Matrix, design: PredictorDesign) -> Matrix:
            terms = list(zip(design.groups, matrix.groups, matrix.new_groups, strict=False))
            groups = [(c if keeps(t) else np.full_like(c, -1), x) for t, (c, x), _ in terms]
            near = [
                own if keeps(t) else None
                for t, own in zip(design.groups, matrix.neighbours, strict=False)
            ]
            return replace(
                matrix,
                groups=groups,
                new_groups=[unseen(t, n) for t, _, n in terms],
                neighbours=near,
            )

        design = self.model.design
        parts = {name: moved(matrix, design.parts[name]) for name, matrix in encoded.parts.items()}
        return replace(moved(encoded, design), parts=parts)

    def at_large(self, encoded: Encoded) -> Encoded:
        """The rows, with every new group to be averaged over and not drawn."""
        return self.regrouped(encoded, lambda term, new: None)

    def unstable(self, encoded: Encoded) -> Flags:
        """The rows in which the posterior mean is infinite, or so near it that draws cannot tell.

        That is where the prediction grows as exp(sd² / 2), whose tail is long with few groups.
        """
        model, rows = self.model, np.zeros(encoded.rows, dtype=bool)
        if self.affine or (math.isfinite(model.family.link.inverse(math.inf)) and not self.bends):
            return rows
        for term in group_terms(model, encoded):
            rows |= term.codes < 0
        few = model.design.total_weight < _FEW_ROWS + model.coefficient_count
        return rows | bool(self.bends and (few or not self._has_mean))

    def __call__(self, linear: LinearPredictors, encoded: Encoded, rows: Rows) -> Floats:
        """The expected outcome (rows, S), or each level's probability (levels, rows, S)."""
        eta, variances = linear(encoded, rows), dict[int, Floats]()
        for term, variance in () if self.affine else linear.variances(encoded, rows):
            variances[term.place] = variances.get(term.place, 0.0) + variance
        return self.averaged(linear, eta, variances)

    def averaged(
        self,
        linear: LinearPredictors,
        eta: Floats,
        variances: Mapping[int, Floats],
        shared: Floats | None = None,
    ) -> Floats:
        """The same, given the linear predictors and the variance that groups add to some."""
        if not variances:
            return self.at(linear, eta, shared)
        which, sds = [*variances], np.sqrt([*variances.values()])
        points, weights = normal_rule((node_count(linear),) * len(which))
        middle, total = eta[which], np.zeros(())
        for point, weight in zip(points, weights, strict=True):
            eta[which] = middle + point[:, None, None] * sds
            total = total + weight * self.at(linear, eta, shared)
        return total

    def at(self, linear: LinearPredictors, eta: Floats, shared: Floats | None = None) -> Floats:
        """The same, where groups add no variance."""
        if self.scale == "link":
            return np.asarray(eta[0])
        family, inputs = self.model.family, linear.inputs_from(eta, shared)
        if (transform := self.transform) is None:
            return family.mean(inputs)
        if not self.bends:
            return transform.inverse(family.mean(inputs))
        if family.additive and not self._has_mean:
            return transform.inverse(inputs[0])
        if not self._has_mean:
            return transform.inverse(np.asarray(family.outcome(inputs, {}).quantile(0.5)))
        sd, rule = family.spread(inputs, {}), zip(*normal_rule((_NOISE_NODES,)), strict=True)
        return np.asarray(sum(w * transform.inverse(inputs[0] + x * sd) for x, w in rule))


def node_count(linear: LinearPredictors) -> int:
    """Enough for four digits of a logistic or an exponential, at the larger of the draws' sds.

    It does not depend on the rows, so that the rule's small error cancels in their differences.
    """
    variances = np.zeros(linear.draws.shape[1])
    for own in linear.model.covariances:
        reach = np.where(own.term.sd > 0, 2 * own.term.sd, 1.0)[:, None]
        variances += ((reach * linear.draws[own.start : own.start + own.width]) ** 2).sum(axis=0)
    rank = int(0.97 * len(variances))
    return int(np.fmin(6 + 3 * np.partition(variances, rank)[rank], _MOST_NODES))
