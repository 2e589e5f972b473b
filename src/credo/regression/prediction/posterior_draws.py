"""An answer's draws, in each of the forms that predictions read them in."""

from dataclasses import dataclass
from functools import cached_property

from credo.inference.answer import Answer
from credo.numerics.arrays import evenly_spaced
from credo.regression.model import Model
from credo.regression.prediction.linear import LinearPredictors
from credo.regression.prediction.row_inputs import RowInputs

_AMPLE_DRAWS = 8192


@dataclass(frozen=True, eq=False)
class PosteriorDraws:
    """None of these depends on the rows or on a call's settings."""

    model: Model
    answer: Answer

    def __reduce__(self) -> tuple[type["PosteriorDraws"], tuple[Model, Answer]]:
        return PosteriorDraws, (self.model, self.answer)

    @cached_property
    def linear(self) -> LinearPredictors:
        """With the draws in the order of ``fit.draws``, one chain after another."""
        return LinearPredictors(self.model, self.answer.by_chain)

    def thinned(self, count: int) -> LinearPredictors:
        """So many draws, if there are over twice as many."""
        draws = self.linear.draws
        if draws.shape[1] < 2 * count:
            return self.linear
        kept = evenly_spaced(count, draws.shape[1])
        return LinearPredictors(self.model, draws.take(kept, axis=1))

    @cached_property
    def centre(self) -> LinearPredictors:
        return LinearPredictors(self.model, self.answer.centre)

    @cached_property
    def inputs(self) -> RowInputs:
        return RowInputs(self.thinned(_AMPLE_DRAWS))
