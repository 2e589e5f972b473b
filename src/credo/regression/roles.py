"""The columns that play a part outside the formula, and what weights mean."""

from typing import NamedTuple

import numpy as np

from credo.data.columns import label_of
from credo.errors import DataError, ParameterError, quoted, require_choice
from credo.families.outcome import Outcome
from credo.formula.design import Encoded
from credo.numerics.arrays import Floats
from credo.numerics.keywords import require_names

KINDS_OF_WEIGHT = "frequencies", "sampling", "precisions"


class Roles(NamedTuple):
    """Each but ``weights_are`` names a column. If that is None, weights must be whole."""

    weights: str | None = None
    trials: str | None = None
    se: str | None = None
    weights_are: str | None = None
    strata: str | None = None
    clusters: str | None = None

    def check(self) -> None:
        require_names(**self._asdict())
        if self.weights_are is not None:
            require_choice("kind of weight", self.weights_are, KINDS_OF_WEIGHT)
            if self.weights is None:
                raise ParameterError("weights_are= describes weights=. Name that column too.")
        if (self.strata or self.clusters) and self.weights_are != "sampling":
            raise ParameterError(
                'strata= and clusters= describe a survey, so they need weights_are="sampling" '
                "(--weights-are sampling). If all rows were equally likely, give weights of 1."
            )
        if self.precisions and self.se:
            raise ParameterError("Precisions and se= both give each row's noise. Leave one out.")

    @property
    def precisions(self) -> str | None:
        return self.weights if self.weights_are == "precisions" else None

    @property
    def counted(self) -> str | None:
        """The column by which a row's log density is multiplied."""
        return None if self.precisions else self.weights

    @property
    def known(self) -> dict[str, str]:
        """The column behind each keyword of the family's density."""
        columns = {"trials": self.trials, "se": self.se or self.precisions}
        return {key: name for key, name in columns.items() if name}

    def as_known(self, key: str, values: Floats) -> Floats:
        """A column of ``known``, as the family takes it."""
        return np.asarray(1 / np.sqrt(values)) if key == "se" and self.precisions else values

    def read(self, outcome: Outcome, encoded: Encoded) -> Outcome:
        """The outcome with its rows' weights and what else is known of them, checked."""
        if name := self.known.get("se"):
            rule = f"{'Precisions' if self.precisions else 'Standard errors'} must be positive"
            outcome.refuse(encoded.weights[name] <= 0, rule, encoded.weights[name], name)
        weights = encoded.weights[self.counted] if self.counted else None
        if weights is not None and not self.weights_are and (parts := weights % 1 > 0).any():
            row = int(parts.argmax())
            raise DataError(
                f"{quoted([self.weights])} is {label_of(weights[row])} in {outcome.place(row)}, so "
                "the weights may not be counts of rows. Say what they are with weights_are= "
                '(--weights-are): "sampling" for a survey, "precisions" for inverse variances, or '
                '"frequencies" if they do count rows.'
            )
        known = {key: self.as_known(key, encoded.weights[name]) for key, name in self.known.items()}
        return outcome._replace(weights=weights, known=known)
