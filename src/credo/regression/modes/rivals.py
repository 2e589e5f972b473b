"""The check that chains have visited each mode that a search found."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credo.display.summary import number
from credo.errors import quoted
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import MOST_GAUSSIAN_ERROR
from credo.numerics.arrays import Floats
from credo.regression.layout import ParameterLayout
from credo.regression.model import Model
from credo.regression.modes.level_modes import Move

_LEAST_SHARE, _MOST_VARIANCE = 0.003, 0.1  # Of the mass, and of the variance that draws show.
_SLACK = 4.0


class Rival(NamedTuple):
    """Centred parameters ``here``, and ``there`` at a mode whose log mass is ``rise`` more."""

    here: Floats
    there: Floats
    rise: float
    cause: str

    @classmethod
    def of_level(cls, layout: ParameterLayout, theta: Floats, move: Move) -> "Rival":
        here, there = layout.to_centred(np.column_stack([theta, move.of(theta)])).T
        return cls(here, there, move.rise, "The two treat different rows as outliers.")

    @property
    def note(self) -> str:
        fall = number(abs(self.rise))
        return f"There is a second mode, lower by {fall} in log density. {self.cause}"


def checked_for_rivals(answer: Answer, model: Model, rivals: Sequence[Rival]) -> Answer:
    """The answer, which fails if its draws lack a rival that should hold some of them."""
    if not rivals:
        return answer
    draws = answer.centred.reshape(len(answer.centred), -1)
    sds, total = draws.std(axis=1), 1 + sum(math.exp(min(each.rise, 1)) for each in rivals[:2])
    for here, there, rise, cause in rivals:
        gaps = np.nan_to_num(abs(there - here) / sds[: len(here)], posinf=0.0)
        widest, share = gaps[: model.population_size].max(initial=0), math.exp(min(rise, 1)) / total
        at = int((gaps[: model.population_size] if widest > 5 else gaps).argmax())
        seen = np.mean(abs(draws[at] - there[at]) < abs(draws[at] - here[at]))
        if share / _SLACK < seen < 1 - 1 / total / _SLACK**2:
            continue
        name, (first, second) = quoted([model.names[at]]), map(number, (here[at], there[at]))
        if share > _LEAST_SHARE or share * widest > MOST_GAUSSIAN_ERROR:
            warning = f"it has modes with {name} near {first} and {second}, and lacks one of them"
            checks = replace(answer.diagnostics, warning=warning)
            note = f"The posterior has more than one mode. {cause}"
            return replace(answer, diagnostics=checks, notes=(*answer.notes, note))
        if share * widest**2 > _MOST_VARIANCE:
            note = (
                f"A far mode, with {name} near {second}, has a probability of about {share:.0e}. "
                f"That is too rare to draw, so the sds leave it out. {cause}"
            )
            answer = replace(answer, notes=(*answer.notes, note))
    return answer
