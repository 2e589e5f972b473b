"""A belief about a family's parameters, which rows update exactly."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.archive.saveable import Saveable
from credo.archive.state import changed
from credo.beliefs import belief_plot, belief_views
from credo.beliefs.groups import position
from credo.beliefs.learned import Learned
from credo.beliefs.model import BeliefModel
from credo.beliefs.reading import predictors
from credo.data.frames import frame_like
from credo.display.summary import Summarised, Summary
from credo.distributions.core.base import Distribution, plain
from credo.errors import FitError, ParameterError
from credo.files import PathLike
from credo.numerics.arrays import frozen
from credo.numerics.primitives import Value
from credo.statistics.batch import Keys
from credo.statistics.same_rows import checksums_from_moments, first_mismatch

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Belief(Summarised, Saveable):
    """What is believed about the parameters of a ``family``, given a conjugate ``prior``.

    Parameters that are ``known`` are keywords. ``family`` may also be "linear", for a regression.
    The prior "jeffreys-precision" is Jeffreys' too, stated for a precision in place of a variance.
    With ``half_life``, a row's weight halves each time that so many more rows follow it.

    >>> import credo
    >>> coin = Belief(credo.Bernoulli, prior=credo.Beta(1, 1)).update([1, 1, 0, 1])
    >>> coin.posterior, round(coin.predictive.p, 4)
    (Beta(a=4, b=2), 0.6667)
    >>> Belief(credo.Normal, sd=2, prior=credo.Normal(0, 2)).update([3, 4, 5]).posterior
    Normal(mean=3, sd=1)
    """

    __slots__ = ("_learned", "_model")

    def __init__(
        self,
        family: type[Distribution] | str,
        prior: Distribution | str | None = "jeffreys",
        *,
        half_life: float | None = None,
        **known: object,
    ) -> None:
        self._model = BeliefModel.of(
            family, "jeffreys" if prior is None else prior, half_life, known
        )
        self._learned = Learned(self._model.pair.empty)

    @classmethod
    def _of(cls, model: BeliefModel, learned: Learned) -> "Belief":
        belief = object.__new__(cls)
        belief._model, belief._learned = model, learned
        return belief

    def update(
        self,
        data: object,
        weights: object = None,
        *,
        column: str | Sequence[str] | None = None,
        by: object = None,
        state: PathLike | None = None,
        **given: object,
    ) -> "Belief":
        """The belief after one row, an array of them, or the ``column`` of a table of any size.

        ``n=`` gives each row's trials, ``exposure=`` its exposure and ``x=`` its predictors.
        ``by`` learns a belief for each group. With a table, these and ``weights`` name columns,
        and rows with an empty cell are left out.

        With ``state``, the rows are added to the belief in that file, which starts as this one.
        Processes take turns at it, and any failure leaves it as it was.

        >>> import credo
        >>> table = {"shop": ["a", "b", "a"], "sales": [3, 1, 4], "days": [2, 1, 5]}
        >>> belief = Belief(credo.Poisson, prior=credo.Gamma(1, rate=1))
        >>> belief.update(table, column="sales", exposure="days", by="shop")["a"].posterior
        Gamma(shape=8, rate=8)
        """
        beside = self._model.given(given, ("weights", "column", "by", "state"))
        model, source = self._model.read(data, weights, column, by, beside)
        learned = model.learn(source)
        if state is None:
            return self._of(model, model.joined(self._learned, learned))
        fresh = self._of(model, learned)
        return changed(state, Belief, lambda kept: (kept or self).merge(fresh))

    def merge(self, other: "Belief") -> "Belief":
        """The belief from the rows of both, which have the same prior. It counts once.

        With a ``half_life``, the other's rows count as the later ones.
        """
        if not isinstance(other, Belief):
            raise ParameterError(f"merge needs another Belief, not a {type(other).__name__}.")
        model = self._model.agreed(other._model)
        return self._of(model, model.joined(self._learned, other._learned))

    @property
    def prior(self) -> Any:
        """The prior, or None if it is improper."""
        return self._model.pair.prior

    @property
    def rows(self) -> Value:
        """The total weight of the rows, after any forgetting."""
        return self.statistics.weight

    @property
    def statistics(self) -> Any:
        """All that is kept of the rows. A Normal's has their ``mean`` and ``var``, over n."""
        statistic = self._learned.statistic
        fields = (frozen(f) if isinstance(f, np.ndarray) else plain(f) for f in statistic)
        return type(statistic)(*fields)

    @property
    def groups(self) -> Keys | None:
        """The groups in order, which is that of every answer's first axis."""
        groups = self._learned.groups
        return None if groups is None else frozen(groups)

    def __getitem__(self, group: object) -> "Belief":
        """One group's belief."""
        learned = self._learned
        if learned.groups is None:
            raise ParameterError("This belief has no groups. Learn them with update(..., by=).")
        return self._of(self._model, learned.group(position(learned.groups, group)))

    __iter__ = None  # Python would otherwise iterate by asking for the groups 0, 1, 2 and so on.

    @property
    def rows_needed(self) -> Value:
        """The fewest further rows that could make the posterior proper. It is 0 once it is."""
        return plain(self._model.pair.shortfall(self._learned.statistic) + 0.0)

    @property
    def posterior(self) -> Any:
        """The distribution of the unknown parameters. With groups, it is a batch."""
        return self._model.posterior(self._learned)

    @property
    def predictive(self) -> Any:
        """The distribution of one more row."""
        return self.predict()

    def predict(self, **given: Value) -> Any:
        """The distribution of a new row with these trials ``n``, ``exposure`` or predictors ``x``.

        >>> import credo
        >>> Belief(credo.Binomial, prior=credo.Beta(1, 1)).update(3, n=10).predict(n=20)
        BetaBinomial(n=20, a=4, b=8)
        """
        pair = self._model.pair
        beside = self._model.given(given)
        statistic = self._model.proper(self._learned)
        if pair.given == "x" and beside is not None:
            beside = predictors(pair, beside)
            pair.settled(beside.shape[-1], None)
        return pair.predictive(statistic, beside)

    @property
    def log_evidence(self) -> Value:
        """The log of the density that the prior gave to the rows, with all its constants."""
        if self.prior is None:
            raise FitError(
                "An improper prior has no evidence, and so no Bayes factor. Give a proper prior."
            )
        return plain(self._model.pair.log_evidence(self._model.proper(self._learned)))

    def log_likelihood(self, **parameters: Value) -> Value:
        """The log density of the rows at these values of the unknown parameters."""
        pair = self._model.pair
        if parameters.keys() != set(pair.unknowns):
            wanted = " and ".join(f"{name}=" for name in pair.unknowns)
            raise ParameterError(f"This belief's parameters are {wanted}. Give a value for each.")
        self._model.require_settled()
        values = (parameters[name] for name in pair.unknowns)
        return plain(pair.log_likelihood(self._learned.statistic, *values))

    def log_bayes_factor(self, other: "Belief | None" = None, **point: object) -> Value:
        """The log of ``bayes_factor``, which never overflows."""
        if (other is None) == (not point) or not isinstance(other, Belief | None):
            raise ParameterError("Compare with another Belief, or else with values such as p=0.5.")
        if other is None:
            return self.log_evidence - self.log_likelihood(**point)
        if not self._saw_the_rows_of(other):
            raise ParameterError(
                "A Bayes factor compares beliefs that have seen the same rows, and these have not. "
                "Update both with the same outcomes, weights and groups."
            )
        return self.log_evidence - other.log_evidence

    @np.errstate(all="ignore")
    def _saw_the_rows_of(self, other: "Belief") -> bool:
        """Whether the outcomes agree in all that both keep. Predictors and exposures may differ."""
        grouped_alike = np.array_equal(self.groups, other.groups)  # type: ignore[arg-type]
        if not (grouped_alike and np.allclose(self.rows, other.rows, rtol=1e-9, atol=0)):
            return False
        mine, theirs = (b._model.pair.outcome_moments(b._learned.statistic) for b in (self, other))
        shared = mine.keys() & theirs.keys()
        known, given = (
            checksums_from_moments(*np.array([moments[name] for name in shared]).swapaxes(0, 1))
            for moments in (mine, theirs)
        )
        return first_mismatch(known, given, 1.0) is None

    def bayes_factor(self, other: "Belief | None" = None, **point: object) -> Value:
        """How many times likelier the rows are here than under ``other``, or at a ``point``.

        >>> import credo
        >>> coin = Belief(credo.Bernoulli, prior=credo.Beta(1, 1)).update([1, 1, 1])
        >>> round(coin.bayes_factor(p=0.5), 9)
        2.0
        """
        with np.errstate(over="ignore"):
            return plain(np.exp(self.log_bayes_factor(other, **point)))

    def summary(self, prob: float = 0.95) -> Summary:
        """The model, and each parameter's posterior mean, sd and interval."""
        return belief_views.summarise(self._model, self._learned, prob)

    def table(self, prob: float = 0.95) -> Any:
        """A row for each group and parameter, in a frame like the last that it learned from.

        An improper posterior's row is NaN.
        """
        columns = belief_views.columns(self._model, self._learned, prob)
        return frame_like(self._model.frames or "polars", columns)

    def record(self) -> dict[str, object]:
        """The summary as plain data, which is what ``--json`` prints."""
        return belief_views.record(self._model, self._learned)

    def plot(
        self, data: object = None, *, ax: "Axes | None" = None, **options: Any
    ) -> "Axes | Figure":
        """Draw prior, likelihood and posterior, or else the posterior as ``data`` arrives.

        ``options`` are those of ``update``. Several parameters get a panel each, and a figure.
        """
        if self.groups is not None:
            raise ParameterError("Choose a group to plot, as in belief[belief.groups[0]].plot().")
        if data is None and not options:
            return belief_plot.curves(self._model, self._learned, ax)
        return belief_plot.narrowing(self._model, self._learned, data, ax, **options)

    def _fields(self) -> dict[str, Any]:
        return self._model.arguments | {"learned": self._learned.to_fields()}

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> "Belief":
        model = BeliefModel.of(
            *(fields[name] for name in ("family", "prior", "half_life", "known"))
        )
        return cls._of(model, Learned.from_fields(fields["learned"], model.pair.empty))

    def __reduce__(self) -> tuple[object, ...]:
        return self._restore, (self._fields(),)
