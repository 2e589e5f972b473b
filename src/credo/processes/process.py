"""What Gaussian and Student-t processes share, which is all but their degrees of freedom."""

from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from credo.display.summary import Summary
from credo.distributions.core.base import Shape
from credo.distributions.core.domains import POSITIVE, REAL
from credo.errors import DataError, FitError, LimitError, ParameterError, require_choice
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.fitted import Fitted
from credo.inference.hmc.sampler import Effort
from credo.inference.profile import Profile, QuadraticInLogs
from credo.inference.results import ByName
from credo.numerics.arrays import Floats, Seed, frozen, generator
from credo.numerics.linalg import lapack
from credo.numerics.threads import using_threads
from credo.processes import fitting, views
from credo.processes.algebra import Covariance, restore
from credo.processes.backtest import Backtest
from credo.processes.fitting import LearnedSettings
from credo.processes.hyperparameters import checked, listed
from credo.processes.inputs import TrainingRows, read_inputs
from credo.processes.state import ProcessState
from credo.progress import progress

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_PERIODS = 8


class Process(Fitted):
    """A distribution over functions. ``fit`` and ``update`` return one that has seen rows.

    Its parameters are the settings that ``fit`` learned.
    """

    _df: float
    prob, _kind, _fixed = 0.95, "polars", MappingProxyType({})
    # A covariance of the user's own is pickled with its class, and not by its name.
    __reduce__ = object.__reduce__  # type: ignore[assignment]

    def __init__(self, covariance: Covariance | None, mean: float | None, period: Any) -> None:
        if not (covariance is None or isinstance(covariance, Covariance)):
            raise ParameterError(
                "covariance must come from credo.covariances, as in covariances.Matern52(), not "
                f"{str(covariance)[:60]}."
            )
        self._template = covariance
        self._mean = None if mean is None else REAL.check(type(self).__name__, "mean", mean)
        if np.ndim(self._mean):  # type: ignore[arg-type]
            raise ParameterError("mean must be one number. Subtract any other mean from y.")
        self._periods = None if period is None else _periods(period)
        if self._periods and covariance is not None:
            raise ParameterError(
                "period adds seasons to the default covariance. Add a Periodic term to your own."
            )
        self._state: ProcessState | None = None

    def fit(
        self,
        x: Any,
        y: Any,
        *,
        data: Any = None,
        weights: Any = None,
        method: str | None = None,
        effort: float = 1.0,
        rng: Seed = None,
        threads: int | None = None,
    ) -> Self:
        """Learn the covariance's free settings from these rows, and condition on them.

        ``x`` holds numbers or dates, with a column for each input, or names columns of ``data``.
        Rows that miss a value are left out. ``method="posterior"`` draws the settings from their
        posterior, for up to 300 rows, and predictions then average over those draws. Left
        out, the method is that where the rows are too few to settle them, and otherwise "mle".
        """
        if method is not None:
            require_choice("method", method, ["mle", "posterior"])
        rows = TrainingRows.read(x, y, data, weights)
        if not len(rows.y):
            raise DataError("There is no row with a value for every input and for the outcome.")
        with using_threads(threads):
            return self._learn(rows, method, Effort.checked(effort, None), rng)

    def _learn(self, rows: TrainingRows, method: str | None, effort: Effort, rng: Seed) -> Self:
        source = generator(0 if rng is None and method is None else rng)
        mean = fitting.prior_mean(rows, self._mean)
        with lapack.threads_for(len(rows.y)), progress("Learning the covariance"):
            model = self._template, self._periods, rows, self._mean, self.df
            learned = fitting.fit(*model, method, effort, source)
            return self._holding(ProcessState.of(rows, learned, mean, self.df, len(rows.y)))

    @property
    def df(self) -> float:
        """The degrees of freedom, which are infinite for a Gaussian process."""
        return self._df

    def _holding(self, state: ProcessState) -> Self:
        process = type(self)(**self._arguments())
        process._state = state
        return process

    @property
    def _fitted(self) -> ProcessState:
        if self._state is None:
            raise ParameterError(f"This {type(self).__name__} has seen no rows. Call fit first.")
        return self._state

    def update(self, x: Any, y: Any, *, data: Any = None, weights: Any = None) -> Self:
        """Condition on more rows at the same hyperparameters, in time n² for each row.

        Where the default drew those, and the draws cannot follow the rows, it fits all of them.
        """
        if self._state is None:
            return self.fit(x, y, data=data, weights=weights)
        more = TrainingRows.read(x, y, data, weights, self._state.rows.inputs)
        try:
            return self._holding(self._state.extended(more))
        except (FitError, LimitError):
            if not self._state.learned.unasked:
                raise
        return self._learn(self._state.rows.joined(more), None, Effort(), None)

    def predict(self, new: Any, *, noise: bool = True, joint: bool = False) -> Any:
        """The distribution of a new row at each point or, without ``noise``, of the function.

        It is a batch with a member for each point or, with ``joint``, one distribution of them all.
        Before ``fit`` it is the prior's.
        """
        if self._state is not None:
            return self._state.predict(self._state.rows.inputs.read(new), noise, joint)
        if self._template is None:
            raise ParameterError("Call fit first, or give a covariance with every setting.")
        inputs, x = read_inputs(new)
        rows, known = (
            TrainingRows(inputs, "y", x[:0], np.empty(0), 0),
            self._template._complete(inputs.names),
        )
        return ProcessState.of(
            rows, LearnedSettings(known, 0.0), self._mean or 0.0, self.df, 0
        ).predict(x, noise, joint)

    def predict_mean(self, new: Any) -> Floats:
        """``predict(new).mean`` alone, which is far quicker after a fit to many rows."""
        return self._fitted.means(self._fitted.rows.inputs.read(new))

    def sample(
        self, new: Any, size: int | Shape | None = None, *, noise: bool = False, rng: Seed = None
    ) -> Floats:
        """Whole functions at these points, with the axes of ``size`` first."""
        if self.method == "posterior":
            return self._fitted.sample(self._fitted.rows.inputs.read(new), noise, size, rng)
        return np.asarray(self.predict(new, noise=noise, joint=True).sample(size, rng))

    def bands(self, new: Any, *, noise: bool = True, prob: float = 0.95, keep: bool = False) -> Any:
        """A table of each point's mean, lower and upper, which are missing where an input is.

        ``keep`` puts the columns of ``new`` first.
        """
        x = self._fitted.rows.inputs.read(new, gaps=True)
        return views.band_table(new, self._fitted.bands(x, noise, prob), keep)

    def loo(self) -> Any:
        """The distribution of each row of ``y`` given all the others, in closed form."""
        return self._fitted.leave_one_out()

    @property
    def prior(self) -> Self:
        """The process at the best hyperparameters, before it has seen any rows."""
        rows, learned = self._fitted.rows, LearnedSettings(*self._fitted.learned[:2])
        empty = rows._replace(x=rows.x[:0], y=rows.y[:0], dropped=0)
        return self._holding(ProcessState.of(empty, learned, self._fitted.best.mean, self.df, 0))

    @property
    def covariance(self) -> Covariance | None:
        """The covariance as it was given, or after a fit, with the settings that were learned."""
        return self._template if self._state is None else self._state.learned.covariance

    @property
    def mean(self) -> float | None:
        """The prior mean of the function, which is that of ``y`` unless it was given."""
        return self._mean if self._state is None else self._state.best.mean

    @property
    def x(self) -> Floats:
        """The inputs of the rows that were used, with dates as days since 1970."""
        return frozen(self._fitted.rows.x)

    @property
    def y(self) -> Floats:
        return frozen(self._fitted.rows.y)

    @property
    def log_evidence(self) -> float:
        """The log density of ``y``, in its own units, at the best hyperparameters."""
        return self._fitted.best.log_evidence

    @property
    def hyperparameters(self) -> dict[str, float]:
        """Every setting of the covariance, by name."""
        return views.hyperparameters(self._fitted)

    @property
    def answer(self) -> Answer:  # type: ignore[override]
        if (answer := self._fitted.learned.answer) is None:
            raise ParameterError("This process learned no setting. See its hyperparameters.")
        return answer

    @property
    def method(self) -> str:  # type: ignore[override]
        return "mle" if self._state is None or self._state.learned.draws is None else "posterior"

    @cached_property
    def _names(self) -> list[str]:
        return [[*self.hyperparameters][place] for place in self._fitted.learned.free]

    @cached_property
    def draws(self) -> ByName[Floats]:
        """Each learned setting's draws, as (chains, draws), if a posterior was drawn."""
        return super().draws if self.method == "posterior" else ByName()

    @property
    def diagnostics(self) -> Diagnostics | None:  # type: ignore[override]
        """The checks on the posterior over the hyperparameters, if one was drawn."""
        return self.answer.diagnostics if self.method == "posterior" else None

    @property
    def loglik(self) -> float:
        """The same as ``log_evidence``."""
        return self.log_evidence

    def _profile(self) -> Profile:
        return QuadraticInLogs(*self._moments)

    def _prior_texts(self, positions: list[int]) -> list[str]:
        return [self._fitted.learned.priors[j] for j in positions]

    def _verdict(self) -> str:
        if self.diagnostics:
            return self.diagnostics.verdict
        few = not self.backtest and fitting.are_few(self._fitted.fitted_rows, len(self._names))
        return (
            "The intervals are large-sample approximations, and predictions take the learned "
            "settings as known."
        ) + ' On so few rows, that makes them too sure: use the method "posterior".' * few

    @property
    def backtest(self) -> Backtest | None:
        """How a default with seasons forecast the last rows of its fit from those before."""
        return self._fitted.learned.backtest

    def summary(self, prob: float | None = None) -> Summary:
        """What was found, each learned setting with its interval and prior, and the verdict."""
        if self._state is None:
            known = f"Covariance: {self._template or 'to be chosen'}"
            return Summary(f"{views.kind(self.df)}, not fitted", [known])
        table, verdict = None, ""
        if self._names:
            table = self._parameter_table(self.prob if prob is None else prob, [*self.shown], {})
            verdict = self._verdict()
        return views.summarise(self._state, self._template is None, table, verdict)

    def record(self) -> dict[str, Any]:
        """The summary's numbers, for JSON."""
        return views.record(self._fitted) | (self._record() if self._names else {})

    def plot(
        self, new: Any = None, *, along: Any = None, prob: float = 0.95, ax: "Axes | None" = None
    ) -> Any:
        """The mean with bands for the function and for new rows, over the data and out to ``new``.

        With several inputs, there is a panel ``along`` each, with the others at their medians.
        """
        from credo.processes.plot import plot

        return plot(self._fitted, new, along, prob, ax)

    def _arguments(self) -> dict[str, Any]:
        return {"covariance": self._template, "mean": self._mean, "period": self._periods}

    def _fields(self) -> dict[str, Any]:
        arguments = self._arguments() | {"covariance": self._template and self._template._record()}
        return {"arguments": arguments, "state": self._state and self._state.fields()}

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> Self:
        template, state = fields["arguments"]["covariance"], fields["state"]
        process = cls(**fields["arguments"] | {"covariance": template and restore(template)})
        return process._holding(ProcessState.restore(state, process.df)) if state else process


def _periods(period: Any) -> tuple[float, ...]:
    periods = {checked("A process", "period", own, POSITIVE) for own in listed(period)}
    if not all(isinstance(own, float) for own in periods) or len(periods) > MOST_PERIODS:
        raise ParameterError(f"period must be a number, or a list of up to {MOST_PERIODS}.")
    return tuple(sorted(periods))
