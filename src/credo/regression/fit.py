"""A fitted regression: its parameters, summary, predictions and file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from credo.data.chunks.base import Chunks
from credo.data.frames import frame_like
from credo.data.read import as_chunks
from credo.data.table import Table
from credo.display.summary import Block, Summary, TextTable, number
from credo.distributions.continuous.gamma import Gamma
from credo.errors import ParameterError
from credo.inference.answer import Answer
from credo.inference.fitted import Fitted
from credo.inference.profile import wald_intervals
from credo.numerics.arrays import Flags, Floats, Integers, frozen, tails
from credo.regression.model import Model
from credo.regression.prediction.posterior_draws import PosteriorDraws
from credo.regression.prediction.predict import quantile_multiple
from credo.regression.priors import Priors
from credo.regression.problem import Problem
from credo.regression.profile import RegressionProfile
from credo.regression.saving import from_fields, to_fields
from credo.regression.solve import Plan
from credo.regression.summary import (
    FOOTNOTE,
    STAR,
    Sections,
    facts,
    listed_positions,
    prior_texts,
    smooth_figures,
)

_MOST_KEPT = 2**21  # Parameters times draws.


@dataclass(frozen=True, eq=False, repr=False)
class FittedRegression(Fitted):
    """``reason`` says why the family was chosen, if it was not named."""

    model: Model
    plan: Plan
    answer: Answer
    reason: str
    prob: float
    _tables: Chunks[Table] | None = None

    @property
    def formula(self) -> str:
        return self.model.design.formula

    @property
    def family(self) -> str:
        return self.model.family.name

    @property
    def method(self) -> str:  # type: ignore[override]
        return self.plan.method

    @property
    def levels(self) -> tuple[str, ...]:
        """The outcome's levels, if it has any. For two outcomes, the last is the event."""
        return self.model.family.levels

    @property
    def posterior(self) -> Any:
        """The posterior of the coefficients and sigma² in closed form, on the exact route."""
        if self.answer.posterior is None:
            raise ParameterError(
                "Only a NormalInverseGamma prior gives a posterior in closed form. Use draws."
            )
        return self.answer.posterior

    @property
    def edf(self) -> dict[str, float]:
        """Each smooth's effective degrees of freedom, of which a straight line has 1."""
        return {name: own["edf"] for name, own in smooth_figures(self.model, self.answer).items()}

    @cached_property
    def priors(self) -> Priors:
        return self.plan.priors_of(self.model)

    @cached_property
    def _kept_draws(self) -> PosteriorDraws:
        return PosteriorDraws(self.model, self.answer)

    @property
    def posterior_draws(self) -> PosteriorDraws:
        """Kept from one prediction to the next, unless that would take much memory."""
        small = self.answer.centred.size <= _MOST_KEPT
        return self._kept_draws if small else replace(self._kept_draws)

    @cached_property
    def shown(self) -> Integers:
        """The positions of the parameters that users see, in the order that they see them."""
        model = self.model
        first = sorted({*range(model.population_size)} - model.hidden.keys() - model.latent)
        order = [*first, *range(model.size, len(model.names)), *sorted(model.latent)]
        return frozen(np.array(order))

    @cached_property
    def reported(self) -> list[int]:
        """Those but a baseline hazard's coefficients, which mean nothing alone."""
        baseline = set() if self.model.family.ordered else set(self.model.cuts)
        return [j for j in self.shown.tolist() if j not in baseline]

    @property
    def _names(self) -> Sequence[str]:
        return self.model.names

    @property
    def _fixed(self) -> Mapping[int, float]:
        return self.priors.fixed

    @property
    def _kind(self) -> str:
        """The library of the frame that was fitted. A loaded model answers in Polars."""
        return "polars" if self._tables is None else self._tables.kind

    def _to_printed(self, centred: Floats) -> Floats:
        return self.model.printed(centred)

    def _signed(self, positions: Integers) -> Flags:
        return ~np.isin(positions, [*self.model.sds, *self.model.constant_parameters])

    def _point_intervals(self, positions: Integers, prob: float) -> Floats:
        """Wald intervals, in the log of what is positive and the atanh of a correlation."""
        model, (values, errors) = self.model, self._moments
        low, high = np.repeat([[-math.inf], [math.inf]], len(values), axis=1)
        low[model.size :], high[model.size :] = -1.0, 1.0
        low[model.sds], high[model.sds] = 0.0, math.inf
        for position, parameter in model.constant_parameters.items():
            low[position], high[position] = parameter.bounds
        reach = quantile_multiple(tails(prob)[1], self.answer.freedom) * errors
        return wald_intervals(*(each[positions] for each in (values, reach, low, high)))

    def interval(self, name: str, prob: float | None = None) -> tuple[float, float]:
        """A parameter's equal-tailed posterior interval, or a point estimate's profile interval.

        Least squares has exact t and χ² intervals instead. A group's own effect, a survey's
        estimate and a mode on the exact route have the table's.

        >>> import credo
        >>> table = {"dose": [0, 1, 2, 3, 4, 5, 6, 7], "died": [0, 0, 1, 0, 1, 0, 1, 1]}
        >>> fit = credo.regress("died ~ dose", table, method="mle")
        >>> [round(end, 2) for end in fit.interval("dose")]
        [-0.11, 1.76]
        """
        model, answer, position = self.model, self.answer, self._positions.get(name)
        if answer.estimate is None or position is None or position in self._fixed:
            return super().interval(name, prob)
        prob = self.prob if prob is None else prob
        if math.isfinite(answer.freedom) and position == model.scale and not model.is_survey:
            shares = Gamma(answer.freedom / 2, rate=answer.freedom / 2).quantile(tails(prob)[::-1])
            low, high = self.coef[name] / np.sqrt(shares)
        elif (
            math.isfinite(answer.freedom)
            or answer.diagnostics.route == "exact"
            or (position < model.size and model.is_random[position])
        ):
            low, high = self._point_intervals(np.array([position]), prob)[:, 0]
        else:
            low, high = super().interval(name, prob)
        return float(low), float(high)

    def _profile(self) -> RegressionProfile | None:
        if self.model.is_survey:
            raise ParameterError(
                "Sampling weights give no likelihood to test with. Use interval(), or cov for a "
                "Wald test."
            )
        if self._tables is None:
            return None
        problem = Problem.of(self.model, self._tables.only(self.model.design.columns))
        return RegressionProfile(problem, self.plan, self.priors, self.answer, *self._moments)

    def _prior_texts(self, positions: list[int]) -> list[str]:
        return prior_texts(self.priors, positions)

    def _verdict(self) -> str:
        survey = " The uncertainty is design-based, which is a large-sample approximation."
        if self.answer.estimate is None:
            return self.diagnostics.verdict + survey * self.model.is_survey
        if self.model.is_survey:
            return f"Converged.{survey}"
        exact = math.isfinite(self.answer.freedom) or self.diagnostics.route == "exact"
        basis = "" if exact else " The intervals are an unchecked approximation."
        if self.model.family.has_corner:
            basis = " The density's corner is rounded, so all these figures are approximations."
        return f"Converged, with log likelihood {number(self.loglik, 0.1)}.{basis}"

    def facts(self) -> list[tuple[str, str]]:
        """What was modelled, and on which rows, as the summary lists it."""
        return facts(self.model, self.plan, self.answer, self.reason)

    def _sections(self, prob: float) -> Sections:
        """The parts of the summary that say what was modelled and what was found."""
        listed, left_out = listed_positions(self.model, self._moments[0])
        table, remarks = self._parameter_table(prob, listed, left_out), list[Block]()
        if listed != sorted(listed):
            remarks.append(
                "The slopes shown are the largest, per sd of their columns. table() has them all."
            )
        if smooths := smooth_figures(self.model, self.answer).items():
            rows = [[name, f"{own['edf']:.1f}", f"{own['k']}"] for name, own in smooths]
            remarks.append(TextTable(["smooth", "effective df", "k"], rows))
        starred = any(row[-1].endswith(STAR) for row in table.rows)
        return Sections(TextTable((), self.facts(), labels=2), table, remarks, [FOOTNOTE] * starred)

    def summary(self, prob: float | None = None) -> Summary:
        """What was modelled, each parameter with its interval and prior, and the verdict."""
        own, notes = self._sections(self.prob if prob is None else prob), self.notes
        blocks = [own.facts, own.parameters, *own.remarks, *own.footnotes]
        blocks += [*(f"Note: {note}" for note in notes), self._verdict()]
        return Summary(f"{self.model.family.title}: {self.formula}", blocks)

    def group_effects(self, prob: float | None = None) -> Any:
        """Each group's deviations in a frame, with their sds and intervals."""
        if not (covariances := self.model.grouped):
            raise ParameterError(
                'This model has no group effects. Add a term such as "(1 | group)".'
            )
        labels = [
            (each.term.name, level, each.prefix + effect, count)
            for each in covariances
            for level, count in zip(each.term.levels, each.term.counts.tolist(), strict=True)
            for effect in each.term.effects
        ]
        figures = self._columns(prob, np.concatenate([c.effects.ravel() for c in covariances]))
        del figures["parameter"]
        headings = "grouping", "group", "effect", "rows"
        columns = dict(zip(headings, map(list, zip(*labels, strict=True)), strict=True))
        return frame_like(self._kind, columns | figures)

    def _weights_record(self) -> dict[str, object]:
        roles, design = self.model.roles, self.model.design
        total = {"total_weight": design.total_weight / design.weight_scale} if roles.counted else {}
        return {"weights_are": roles.weights_are, **total} if roles.weights else {}

    def record(self) -> dict[str, Any]:
        """The summary as plain data, which is what ``--json`` prints."""
        design = self.model.design
        return {
            "formula": self.formula,
            "family": self.family,
            "method": self.method,
            "levels": self.levels,
            **({"event": self.levels[1]} if "event" in self.model.family.options else {}),
            "rows_used": design.rows_used,
            "rows_dropped": design.rows_missing + design.rows_weightless,
            **self._weights_record(),
            **({"smooths": smooth_figures(self.model, self.answer)} if self.model.smooths else {}),
            **self._record(),
        }

    def rows(self, data: Any = None) -> Chunks[Table]:
        """The chunks of ``data``, or else of the table that was fitted."""
        if data is not None:
            return as_chunks(data)
        if self._tables is None:
            raise ParameterError("A loaded model holds no training rows. Pass them as data=.")
        return self._tables

    def _fields(self) -> dict[str, Any]:
        return to_fields(self.model, self.plan, self.answer) | {
            "reason": self.reason,
            "prob": self.prob,
        }

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        return cls(*from_fields(fields), str(fields["reason"]), float(fields["prob"]))
