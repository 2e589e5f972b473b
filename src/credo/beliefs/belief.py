"""A belief about a family's parameters, which rows update exactly."""

from typing import TYPE_CHECKING, Any

import numpy as np

from credo.archive.saveable import Saveable
from credo.beliefs.groups import Keys, position
from credo.beliefs.learned import Learned
from credo.beliefs.model import Model
from credo.beliefs.reading import predictors
from credo.display.summary import Summarised, Summary
from credo.distributions.core.base import plain
from credo.errors import FitError, ParameterError, quoted
from credo.files import PathLike
from credo.numerics.arrays import frozen
from credo.numerics.primitives import Value

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WAITING = 1024
_new = object.__new__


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

    # ``_held`` is (what is learned, how many lone rows wait, the last of them, the ``_held``
    # before it). Summarising lone rows a thousand at a time spreads NumPy's cost for each call.
    __slots__ = ("_held", "_model", "_one")
    _held: tuple[Learned, int, Any, Any]

    def __init__(
        self, family: Any, prior: Any = "jeffreys", *, half_life: float | None = None, **known: Any
    ) -> None:
        model = Model.of(family, "jeffreys" if prior is None else prior, half_life, known)
        self._hold(model, Learned(model.pair.empty))

    @classmethod
    def _of(cls, model: Model, learned: Learned) -> "Belief":
        return _new(cls)._hold(model, learned)

    def _hold(self, model: Model, learned: Learned) -> "Belief":
        self._model, self._held = model, (learned, 0, None, None)
        self._one = model.pair.one if learned.groups is None else _no_lone_row
        return self

    @property
    def _learned(self) -> Learned:
        learned, waiting, row, held = self._held
        if not waiting:
            return learned
        model = self._model
        if waiting == 1:
            later = Learned(model.pair.alone(row), 1.0)
        else:
            rows = [row]
            for _ in range(waiting - 1):
                _, _, row, held = held
                rows.append(row)
            later = model.of_rows(model.pair.gather(rows[::-1]))
        learned = model.joined(learned, later)
        self._held = (learned, 0, None, None)
        return learned

    def update(
        self,
        data: Any,
        weights: Any = None,
        *,
        column: Any = None,
        by: Any = None,
        state: PathLike | None = None,
        **given: Any,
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
        if weights is by is column is state is None:
            row = self._one(data, given)
            if row is not None:
                held = self._held
                if held[1] == _MOST_WAITING:
                    held = self._held = (self._learned, 0, None, None)
                new = _new(Belief)
                new._model, new._one = self._model, self._one
                new._held = (held[0], held[1] + 1, row, held)
                return new
        beside = self._model.given(given, ("weights", "column", "by", "state"))
        model, source = self._model.read(data, weights, column, by, beside)
        learned = model.learn(source)
        if state is None:
            return self._followed_by(learned, model)
        from credo.beliefs.state import changed

        fresh = self._of(model, learned)
        return changed(state, Belief, lambda kept: (kept or self).merge(fresh))

    def merge(self, other: "Belief") -> "Belief":
        """The belief from the rows of both, which have the same prior. It counts once.

        With a ``half_life``, the other's rows count as the later ones.
        """
        if not isinstance(other, Belief):
            raise ParameterError(f"merge needs another Belief, not a {type(other).__name__}.")
        return self._followed_by(other._learned, self._model.agreed(other._model))

    def _followed_by(self, later: Learned, model: Model) -> "Belief":
        learned = model.joined(self._learned, later)
        if learned.blank:  # Its statistic may date from before the width was settled.
            learned = Learned(model.pair.empty, missing=learned.missing)
        return self._of(model, learned)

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

    def _shortage(self) -> str:
        """Why there is no posterior yet, or nothing."""
        if self.prior is not None or not np.any(needed := self.rows_needed):
            return ""
        where = ""
        if self.groups is not None:
            where, needed = f" for {quoted(self.groups[needed > 0], 3)}", needed.max()
        return (
            f"The posterior is improper{where}: it needs at least {needed:,.0f} more "
            f"row{'s' * int(needed > 1)}, and repeated or zero values may not count. Add rows, or "
            "give a proper prior."
        )

    @property
    def _proper(self) -> Any:
        if self._model.pair.prior is None and (shortage := self._shortage()):
            raise FitError(shortage)
        self._require_settled()
        return self._learned.statistic

    def _require_settled(self) -> None:
        if self._model.pair.width == 0:
            raise FitError("The number of columns is not known yet. Add rows, or give size=.")

    @property
    def posterior(self) -> Any:
        """The distribution of the unknown parameters. With groups, it is a batch."""
        return self._model.pair.posterior(self._proper)

    @property
    def predictive(self) -> Any:
        """The distribution of one more row."""
        return self.predict()

    def predict(self, **given: Any) -> Any:
        """The distribution of a new row with these trials ``n``, ``exposure`` or predictors ``x``.

        >>> import credo
        >>> Belief(credo.Binomial, prior=credo.Beta(1, 1)).update(3, n=10).predict(n=20)
        BetaBinomial(n=20, a=4, b=8)
        """
        pair, beside, statistic = self._model.pair, self._model.given(given), self._proper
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
        return plain(self._model.pair.log_evidence(self._proper))

    def log_likelihood(self, **parameters: Any) -> Value:
        """The log density of the rows at these values of the unknown parameters."""
        pair = self._model.pair
        if parameters.keys() != set(pair.unknowns):
            wanted = " and ".join(f"{name}=" for name in pair.unknowns)
            raise ParameterError(f"This belief's parameters are {wanted}. Give a value for each.")
        self._require_settled()
        values = (parameters[name] for name in pair.unknowns)
        return plain(pair.log_likelihood(self._learned.statistic, *values))

    def log_bayes_factor(self, other: "Belief | None" = None, **point: Any) -> Value:
        """The log of ``bayes_factor``, which never overflows."""
        if (other is None) == (not point) or not isinstance(other, Belief | None):
            raise ParameterError("Compare with another Belief, or else with values such as p=0.5.")
        if other is None:
            return self.log_evidence - self.log_likelihood(**point)
        mine, theirs = self._learned, other._learned
        same = np.array_equal(mine.groups, theirs.groups)  # type: ignore[arg-type]
        if not (same and np.allclose(self.rows, other.rows, rtol=1e-9, atol=0)):
            raise ParameterError("A Bayes factor compares beliefs that have seen the same rows.")
        return self.log_evidence - other.log_evidence

    def bayes_factor(self, other: "Belief | None" = None, **point: Any) -> Value:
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
        from credo.beliefs.belief_views import summarise

        return summarise(self, prob)

    def table(self, prob: float = 0.95) -> Any:
        """A row for each group and parameter, in a frame like the last that it learned from.

        An improper posterior's row is NaN.
        """
        from credo.beliefs.belief_views import columns
        from credo.data.frames import frame_like

        return frame_like(self._model.frames or "polars", columns(self, prob))

    def record(self) -> dict[str, Any]:
        """The summary as plain data, which is what ``--json`` prints."""
        from credo.beliefs.belief_views import record

        return record(self)

    def plot(self, data: Any = None, *, ax: "Axes | None" = None, **options: Any) -> Any:
        """Draw prior, likelihood and posterior, or else the posterior as ``data`` arrives.

        ``options`` are those of ``update``. Several parameters get a panel each, and a figure.
        """
        from credo.beliefs import belief_plot

        if data is None and not options:
            return belief_plot.curves(self, ax)
        return belief_plot.narrowing(self, data, ax, **options)

    def _fields(self) -> dict[str, Any]:
        return self._model.arguments | {"learned": self._learned.to_fields()}

    @classmethod
    def _restore(cls, fields: dict[str, Any]) -> "Belief":
        model = Model.of(*(fields[name] for name in ("family", "prior", "half_life", "known")))
        return cls._of(model, Learned.from_fields(fields["learned"], model.pair.empty))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._restore, (self._fields(),)


def _no_lone_row(x: Any, given: dict[str, Any]) -> None:
    """A belief with groups needs each row's group."""
