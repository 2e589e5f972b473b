"""Means and bounds for many rows, where what is predicted is a monotone function of one sum."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from credo.distributions.continuous.normal import Normal
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats
from credo.numerics.elementwise import evaluate
from credo.regression.prediction.cornish_fisher import FEW_DRAWS, MOST_SCORE, RowQuantiles
from credo.regression.prediction.linear import LinearPredictors, group_terms
from credo.regression.prediction.response import Response, node_count, normal_rule

_NODES = 9


@dataclass(frozen=True, eq=False)
class BulkBounds:
    """The prediction is ``function`` of a sum that has these ``quantiles`` around its ``centre``.

    The function is near enough a polynomial while the sum's sd is under ``reach``.
    """

    response: Response
    quantiles: RowQuantiles
    centre: LinearPredictors
    function: Callable[[Floats], Floats]
    reach: float
    scores: Floats

    @classmethod
    def of(
        cls,
        response: Response,
        few: LinearPredictors,
        centre: LinearPredictors,
        tails: Floats,
        noisy: bool,
    ) -> "BulkBounds | None":
        """The bounds are at these ``tails`` of the mean, or if ``noisy`` of a new outcome."""
        model, family, scores = response.model, response.model.family, Normal(0, 1).quantile(tails)
        bounded = math.isfinite(family.link.inverse(math.inf))
        extra, reach = (
            np.zeros(FEW_DRAWS),
            np.inf if response.affine else (1 + 2 * bounded) * model.unit,
        )
        function: Callable[[Floats], Floats] = partial(_through_link, response)
        if scores[1] > MOST_SCORE:
            return None
        if noisy:
            if not response.affine or model.design.parts or model.known:
                return None
            levels = (np.random.default_rng(0).permutation(FEW_DRAWS) + 0.5) / FEW_DRAWS
            extra = family.outcome([np.zeros(1), *few.draws[model.shared]], {}).quantile(levels)
            extra -= extra.mean()
        elif response.scale != "link" and (response.bends or not family.link_gives_mean):
            if model.linear_predictors > 1:
                return None
            # Many a mean is exp(rate × η) times something of the other parameters alone.
            etas = model.centre + model.unit * np.array([-5.0, 0.0, 1.0, 5.0])[:, None]
            logs = np.log(response.at(few, (etas + 0 * extra)[None]))
            rate = (logs[2, 0] - logs[1, 0]) / model.unit
            if not np.allclose(logs - logs[1], rate * (etas - model.centre), rtol=0, atol=1e-7):
                return None
            extra, reach = logs[1] / rate - model.centre, 1 / abs(rate)
            function = partial(_exponential, rate)
        return cls(response, RowQuantiles(few, extra), centre, function, reach, scores)

    def __call__(self, encoded: Encoded, rows: slice) -> Floats:
        """The mean and both bounds, which are NaN in a row that needs all the draws."""
        terms, count, reach = [*group_terms(self.response.model, encoded)], _NODES, self.reach
        if (
            reach > self.response.model.unit
            and not self.response.bends
            and any(t.new for t in terms)
        ):
            count = max(node_count(self.quantiles.few), _NODES)  # A new group widens the sum.
            reach *= math.sqrt(count / _NODES)
        nodes, weights = normal_rule((1 if reach == np.inf else count,))
        sums = self.quantiles.deviations(encoded, rows, np.append(self.scores, nodes))
        unusual = ~(sums[1] - sums[0] < 2 * self.scores[1] * reach)
        for term in terms:
            if term.covariance.term.timeline or not (term.new or self.response.affine):
                unusual |= term.codes[rows] < 0
        if self.reach == np.inf:
            sums[2] = 0.0
        sums += (
            self.centre(self.response.at_large(encoded), rows)[0, :, 0]
            + self.quantiles.extra.mean()
        )
        values = self.function(sums)
        found = np.array([weights @ values[2:], np.minimum(*values[:2]), np.maximum(*values[:2])])
        found[:, unusual] = np.nan
        return found


def _through_link(response: Response, eta: Floats) -> Floats:
    mean = eta if response.scale == "link" else evaluate(response.model.family.link.inverse, eta)
    return response.transform.inverse(mean) if response.transform else np.asarray(mean)


def _exponential(rate: float, sums: Floats) -> Floats:
    return np.exp(rate * sums)
