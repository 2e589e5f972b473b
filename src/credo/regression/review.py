"""The search for a mode, with a review of the priors against the data before any sampling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from credo.errors import FitError
from credo.inference.prior_checks import conflicts
from credo.numerics.linalg.matrices import Matrix
from credo.regression.context import FitContext, Optima
from credo.regression.subsampling.verified import is_out_of_core
from credo.regression.widening import RoughFit, giving_way, is_pulled

Found = TypeVar("Found")


def best_of(optima: Optima, context: FitContext, to: Matrix) -> RoughFit | None:
    return RoughFit.of(context, optima[0], to) if optima[0].mode.ending == "converged" else None


@dataclass(frozen=True)
class PriorReview(Generic[Found]):
    """``search`` finds the mode in a context, and ``rough`` gives its figures if it converged."""

    search: Callable[[FitContext], Found]
    rough: Callable[[Found, FitContext, Matrix], RoughFit | None]

    def __call__(
        self, context: FitContext, adapts: bool, found: Found | None = None
    ) -> tuple[FitContext, Found]:
        """The context once any defaults have given way, with its conflicts, and its mode."""
        found = self.search(context) if found is None else found
        if adapts and context.priors.default_terms:
            wider = self._widened(context, self.rough(found, context, context.priors.to_defaults))
            context, found = wider, found if wider is context else self.search(wider)
        if context.priors.own and (notes := self._conflicts(context, found)):
            context = replace(context, conflicts=notes)
        return context, found

    def _fit(self, context: FitContext, to: Matrix = None) -> RoughFit | None:
        try:
            to = context.priors.to_defaults if to is None else to
            return self.rough(self.search(context), context, to)
        except FitError:
            return None

    def _widened(self, context: FitContext, first: RoughFit | None) -> FitContext:
        if is_out_of_core(context) and first and not is_pulled(context.priors, first):
            # Passes are dear, so the rows that are in memory say whether any more are needed.
            sample = context.in_memory()
            if giving_way(sample, self._fit(sample), self._fit) is context.priors:
                return context
        return context.under(giving_way(context, first, self._fit))

    def _conflicts(self, context: FitContext, found: Found) -> list[str]:
        """A refit without the user's priors, unless each is broad and easily holds its estimate."""
        priors, model = context.priors, context.priors.model
        if (fit := self.rough(found, context, model.to_printed)) is None:
            return []
        for prior in {id(each): each for each in priors.own.values()}.values():
            at = [j for j, each in priors.own.items() if each is prior]
            low, high = prior.cdf(fit.values[at] + np.array([[-3], [3]]) * fit.sds[at])
            if not ((low > 0.002) & (high < 0.998) & (high - low < 0.8) & (high > low)).all():
                bare = self._fit(context.under(priors.flattened()), model.to_printed)
                return conflicts(priors.own, model.names, bare.values, bare.sds) if bare else []
        return []
