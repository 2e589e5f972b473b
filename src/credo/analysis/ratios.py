"""Odds and rate ratios: the coefficients of a model with a logit or log link, exponentiated."""

import numpy as np

from credo.analysis.estimates import Estimates
from credo.analysis.identification import twin_points
from credo.errors import ParameterError
from credo.numerics.arrays import Flags, Floats
from credo.regression.fit import FittedRegression


class Ratios(Estimates):
    """``ratio`` is the posterior median of exp(coefficient), or that at the estimate."""

    def _figures(self) -> dict[str, Floats | Flags]:
        found = super()._figures()
        if self.fit.answer.estimate is not None:  # The coefficients' own intervals are not drawn.
            _, _, errors, *ends = self.fit._columns(self.prob, self.fit.model.main.slopes).values()
            found |= {"se": errors * found["estimate"], "lower": np.exp(ends[0])}
            found["upper"] = np.exp(ends[1])
        names = {"median": "ratio", "estimate": "ratio", "p_positive": "p_above_1"}
        return {names.get(name, name): own for name, own in found.items()}


def ratios(fit: FittedRegression, prob: float) -> Ratios:
    transform, title = fit.model.design.outcome_transform, fit.model.family.ratios
    if fit.model.family.additive and transform and [s.kind for s in transform.steps] == ["log"]:
        title = f"Ratios of {transform.column}"
    if not title:
        scale = "odds" if fit.levels else "ratio"
        raise ParameterError(
            f"The coefficients of the {fit.family} family are not logs of ratios. Use "
            f'effects(scale="{scale}"), or `credo effects --scale {scale}`.'
        )
    if not len(positions := fit.model.main.slopes):
        raise ParameterError("This model has no predictor to have a ratio. Add one.")
    design, (points, remarks) = fit.model.design, twin_points(fit, None)
    draws = fit.printed[positions].swapaxes(1, 2).reshape(len(positions), -1)
    note = "Each is for one more unit of its column, with the other columns held still"
    note += ", within one group." if design.groups else "."
    note += " They leave out the model's extra zeros." * bool(fit.model.family.zeros)
    if len(design.terms) - ("Intercept" in design.names) > len(design.variables):
        note += (
            ' A variable in an interaction or a power has no single ratio: effects(scale="odds") '
            'or "ratio" gives its average.'
        )
    return Ratios(
        fit,
        fit._tables,
        title=f"{title}: {fit.formula}",
        labels={"parameter": [fit.model.names[j] for j in positions.tolist()]},
        values=np.exp(np.hstack([fit._printed(points)[positions], draws])),
        prob=prob,
        axes=("parameter",),
        null=1.0,
        median=True,
        remarks=(note, *remarks),
    )
