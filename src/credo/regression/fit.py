"""A fitted regression."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from credo.analysis.methods import Answers
from credo.archive.saveable import Saveable
from credo.data.chunks.base import Chunks, as_chunks
from credo.data.frames import frame_like
from credo.data.table import Table
from credo.display.summary import Summarised, Summary
from credo.errors import ParameterError
from credo.files import PathLike
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.results import ByName, mean_and_sd
from credo.numerics.arrays import Floats, Integers, Seed, frozen
from credo.regression.answer import Answer
from credo.regression.model import Model
from credo.regression.priors import Priors
from credo.regression.solve import Plan


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Answers, Summarised, Saveable):
    """What ``credo.regress`` returns. ``prob`` is the probability in each printed interval."""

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
        return self.model.likelihood.name

    @property
    def method(self) -> str:
        return self.plan.method

    @property
    def levels(self) -> tuple[str, ...]:
        """The outcome's levels, if it has any. For two outcomes, the last is the event."""
        return self.model.likelihood.levels

    @property
    def diagnostics(self) -> Diagnostics:
        return self.answer.diagnostics

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader should know about this fit."""
        return self.answer.notes

    @property
    def loglik(self) -> float:
        """The log likelihood at a point estimate, with all its constants."""
        if self.answer.estimate is None:
            raise ParameterError(
                'A posterior has no one log likelihood. Use method="mle", or loo().'
            )
        return self.answer.loglik

    @property
    def posterior(self) -> Any:
        """The posterior of the coefficients and sigma² in closed form, on the exact route."""
        if self.answer.posterior is None:
            raise ParameterError(
                "Only a NormalInverseGamma prior gives a posterior in closed form. Use draws."
            )
        return self.answer.posterior

    @cached_property
    def priors(self) -> Priors:
        return self.plan.priors_of(self.model)

    @cached_property
    def shown(self) -> Integers:
        """The positions of the parameters that users see, in the order that they see them."""
        model = self.model
        first = model.coefficients.size + len(model.shared)
        hidden = model.hidden
        fixed = [j for j in range(first) if j not in hidden]
        order = [*fixed, *range(model.size, len(model.names)), *range(first, model.size)]
        return frozen(np.array(order))

    def _printed(self, centred: Floats) -> Floats:
        printed = self.model.printed(centred.reshape(len(centred), -1)).reshape(centred.shape)
        for position, value in self.priors.fixed.items():
            printed[position] = value
        return frozen(printed)

    @cached_property
    def printed(self) -> Floats:
        """Draws of the printed parameters, as (parameters, draws, chains)."""
        return self._printed(self.answer.centred)

    def _by_name(self, values: Any) -> ByName[Any]:
        names = self.model.names
        return ByName([(names[j], values[j]) for j in self.shown.tolist()])

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        if self.answer.estimate is not None and self.answer.errors is not None:
            means, sds = self._printed(self.answer.estimate), self.answer.errors.copy()
        elif self.answer.moments is not None:
            means, sds = self.answer.moments.copy()
        else:
            means, sds = mean_and_sd(self.printed.reshape(len(self.printed), -1))
        for position in self.priors.fixed:
            sds[position] = 0.0
        return means, sds

    @cached_property
    def coef(self) -> ByName[float]:
        """Each parameter's posterior mean, or its estimate."""
        return self._by_name(self._moments[0].tolist())

    @cached_property
    def sd(self) -> ByName[float]:
        """Each parameter's posterior sd, or its standard error."""
        return self._by_name(self._moments[1].tolist())

    @cached_property
    def draws(self) -> ByName[Floats]:
        """Each parameter's equally weighted posterior draws, as (chains, draws)."""
        if self.answer.estimate is not None:
            raise ParameterError(f'method="{self.method}" has no draws. Use the default method.')
        return self._by_name(self.printed.swapaxes(1, 2))

    def summary(self, prob: float | None = None) -> Summary:
        """What was modelled, each parameter with its interval and prior, and the verdict."""
        from credo.regression.summary import summarise

        return summarise(self, self.prob if prob is None else prob)

    @property
    def _kind(self) -> str:
        """The library of the frame that was fitted. A loaded model answers in Polars."""
        return "polars" if self._tables is None else self._tables.kind

    def table(self, prob: float | None = None) -> Any:
        """Every parameter in a frame: its mean or estimate, sd, interval and P(> 0)."""
        from credo.regression.summary import parameter_columns

        return frame_like(self._kind, parameter_columns(self, self.prob if prob is None else prob))

    def group_effects(self, prob: float | None = None) -> Any:
        """Each group's deviations in a frame, with their sds and intervals."""
        from credo.regression.summary import effect_columns

        return frame_like(self._kind, effect_columns(self, self.prob if prob is None else prob))

    def record(self) -> dict[str, Any]:
        """The summary as plain data, which is what ``--json`` prints."""
        from credo.regression.summary import record

        return record(self)

    def predict(
        self,
        new: Any = None,
        *,
        interval: str | None = None,
        groups: str = "own",
        prob: float | None = None,
        keep: bool = False,
        to: PathLike | None = None,
        rng: Seed = 0,
        threads: int | None = None,
    ) -> Any:
        """Predict each row of ``new``, or of the table that was fitted.

        The columns are ``mean``, ``lower`` and ``upper``. The interval is for the mean, or, with
        ``interval="outcome"``, for a new outcome. An outcome with several levels gets the
        probability of each, and bounds only if an ``interval`` is named. A row with a missing
        value gets missing predictions. ``keep`` puts the table's own columns first, and ``to``
        writes the result to a file (or "-", standard output) as it goes, in bounded memory.

        With group terms, a row uses its ``"own"`` group's effects, and a group that was not
        fitted adds the spread between groups. ``groups="new"`` treats every row so, and
        ``"population"`` sets the effects to 0.

        >>> import credo
        >>> table = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 3, 2, 5, 4, 6]}
        >>> fit = credo.regress("y ~ x", table, method="mle")
        >>> fit.predict({"x": [1, None, 6]})["mean"].round(3).to_list()
        [1.286, nan, 5.714]
        """
        from credo.regression.predict import Predictor

        predictor = Predictor(
            self, interval, groups, self.prob if prob is None else prob, rng, threads
        )
        work = partial(predictor.frame, keep=keep)
        rows, model = self.rows(new), self.model
        if not keep:
            sizes = [name for name in (model.trials, model.se) if name and rows.find(name)]
            rows = rows.only([*model.design.variables, *sizes])
        return rows.answer(work) if to is None else rows.write(work, to)

    def rows(self, data: Any = None) -> Chunks[Table]:
        """The chunks of ``data``, or else of the table that was fitted."""
        if data is not None:
            return as_chunks(data)
        if self._tables is None:
            raise ParameterError("A loaded model holds no training rows. Pass them as data=.")
        return self._tables

    def _fields(self) -> dict[str, Any]:
        from credo.regression.saving import to_fields

        return to_fields(self.model, self.plan, self.answer) | {
            "reason": self.reason,
            "prob": self.prob,
        }

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> "Regression":
        from credo.regression.saving import from_fields

        return cls(*from_fields(fields), str(fields["reason"]), float(fields["prob"]))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._fields(),)
