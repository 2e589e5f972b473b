"""A joint or conditional distribution over named discrete variables."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from credo.archive.saveable import Saveable
from credo.discrete import algebra, views
from credo.discrete.algebra import Potential
from credo.discrete.building import count_rows, lay_out, normalised, require_probabilities
from credo.discrete.levels import Level, Names, as_names, cell_at, matched, spelled
from credo.display.summary import Summarised, Summary
from credo.errors import ParameterError, quoted
from credo.numerics.arrays import Floats, Seed, frozen, generator, in_base, whole_number
from credo.numerics.keywords import ordered, require_names
from credo.numerics.primitives import Value

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.axes import Axes

Event = Mapping[str, object]


class ProbabilityTable(Saveable, Summarised):
    """P(variables | given), cell by cell.

    ``probabilities`` is a dict nested by the ``given`` variables and then by the others, in which
    a tuple key stands for several layers and a missing cell is 0. It may also be an array with
    its axes in that order, whose levels are 0, 1, … unless ``levels`` names them.

    >>> ill = ProbabilityTable("ill", {True: 0.001, False: 0.999})
    >>> results = {True: {"+": 0.95, "-": 0.05}, False: {"+": 0.02, "-": 0.98}}
    >>> test = ProbabilityTable("test", results, given="ill")
    >>> round((ill * test).given(test="+").probability(ill=True), 4)
    0.0454
    """

    __slots__ = ("_conditions", "_factor")

    def __init__(
        self,
        variables: Names,
        probabilities: object,
        *,
        given: Names = (),
        levels: Mapping[str, Sequence[object]] | None = None,
    ) -> None:
        given, variables = ordered("given", given), ordered("variables", variables)
        self._conditions = len(as_names(given))
        axes, cells = lay_out(_ordered(given, variables), probabilities, levels or {})
        require_probabilities(axes, cells, self._conditions)
        self._factor = Potential(axes, frozen(normalised(cells, self._conditions)))

    @classmethod
    def from_data(
        cls, data: object, variables: Names, *, given: Names = (), weights: str | None = None
    ) -> Self:
        """The relative frequencies in a table's columns. Rows that miss one are left out."""
        require_names(weights=weights)
        counts = Potential(*count_rows(data, _ordered(given, variables), weights))
        return cls._proportional_to(counts, len(as_names(given)))

    @classmethod
    def _proportional_to(cls, factor: Potential, conditions: int) -> Self:
        table = cls.__new__(cls)
        table._factor = Potential(factor.axes, frozen(normalised(factor.cells, conditions)))
        table._conditions = conditions
        return table

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that the table gives probabilities of."""
        return tuple(self._factor.axes)[self._conditions :]

    @property
    def conditions(self) -> tuple[str, ...]:
        """The variables that it is conditional on."""
        return tuple(self._factor.axes)[: self._conditions]

    @property
    def levels(self) -> Mapping[str, tuple[Level, ...]]:
        """Each variable's values, in the order of the axes of ``p``."""
        return MappingProxyType(self._factor.axes)

    @property
    def p(self) -> Floats:
        """The probabilities, which are NaN given something that cannot happen."""
        return self._factor.cells

    def __mul__(self, other: "ProbabilityTable") -> Self:
        """The product rule: P(a) · P(b | a) = P(a, b), in either order."""
        if not isinstance(other, ProbabilityTable):
            return NotImplemented
        mine, theirs = set(self.variables), set(other.variables)
        if mine & theirs or (mine & set(other.conditions) and theirs & set(self.conditions)):
            raise ParameterError(
                f"{self._title} times {other._title} is not a distribution. Each variable needs "
                "one table, and two tables cannot each depend on the other."
            )
        own = {name: table.levels[name] for table in (self, other) for name in table.variables}
        given = {n: t.levels[n] for t in (self, other) for n in t.conditions if n not in own}
        cells = algebra.product(self._factor, other._factor, given | own)
        if not given and np.isnan(cells).any():
            cell = cell_at(own, np.argwhere(np.isnan(cells))[0])
            raise ParameterError(
                f"The product needs {spelled(cell)}, which a table left undefined."
            )
        return self._proportional_to(Potential(given | own, cells), len(given))

    def marginal(self, variables: Names) -> Self:
        """The sum rule: the table of these variables alone."""
        kept = self._factor.summed_to(_ordered(self.conditions, variables))
        return self._proportional_to(kept, self._conditions)

    def conditional(self, given: Names) -> Self:
        """The table of the other variables at every setting of these."""
        conditions = as_names([*self.conditions, *as_names(given)])
        rest = [name for name in self.variables if name not in conditions]
        return self._proportional_to(
            self._factor.summed_to(_ordered(conditions, rest)), len(conditions)
        )

    def given(self, evidence: Event | None = None, /, **named: object) -> Self:
        """The table once variables are known to take a level, or one of a list of levels."""
        evidence = {**(evidence or {}), **named}
        kept = self._factor.restricted(evidence)
        conditions = [name for name in self.conditions if name in kept.axes]
        _ordered(conditions, [name for name in self.variables if name in kept.axes])
        if not (kept.cells > 0).any():
            raise ParameterError(
                f"Nothing follows from {spelled(evidence)}, which has probability 0. Check the "
                "evidence, or give it a small probability."
            )
        return self._proportional_to(kept, len(conditions))

    def update(
        self, likelihood: "ProbabilityTable", evidence: Event | None = None, /, **named: object
    ) -> Self:
        """Bayes' rule: this table once ``evidence`` is seen under ``likelihood``."""
        posterior = (self * likelihood).given(evidence, **named)
        return posterior.marginal([name for name in self.variables if name in posterior.variables])

    def probability(self, event: Event | None = None, /, **named: object) -> float:
        """The probability that each variable named takes its level, or one of a list of them."""
        return float(self._joint.restricted({**(event or {}), **named}).cells.sum())

    def expect(self, f: Callable[..., ArrayLike] | str, variables: Names | None = None) -> Value:
        """The mean of a numeric variable, or of a function of ``variables``.

        These are the names of the function's arguments, unless they are listed.

        >>> dice = ProbabilityTable(["a", "b"], {(1, 1): 0.5, (2, 3): 0.5})
        >>> dice.expect("a"), dice.expect(lambda a, b: a * b)
        (1.5, 3.5)
        """
        if isinstance(f, str):
            return self.expect(lambda value: value, f)
        names = list(inspect.signature(f).parameters) if variables is None else as_names(variables)
        axes, cells = self._joint.summed_to(names)
        possible = zip(product(*axes.values()), cells.flat, strict=True)
        values = np.array([f(*levels) for levels, p in possible if p > 0])
        if values.dtype.kind not in "biuf":
            raise ParameterError(
                f"An expectation needs numbers, not {quoted(values.flat[:1])}. Pass a function "
                "that turns the levels into numbers."
            )
        mean = np.tensordot(cells[cells > 0], values, 1)
        return mean if mean.ndim else float(mean)

    def independent(self, a: Names, b: Names, given: Names = ()) -> bool:
        """Whether P(a, b | given) = P(a | given) P(b | given) in every cell, to within rounding."""
        return algebra.negligible(self._dependence(a, b, given)[1])

    def mutual_information(
        self, a: Names, b: Names, given: Names = (), base: float = np.e
    ) -> float:
        """How far ``a`` and ``b`` are from independence: in nats or, with ``base=2``, in bits."""
        p, log_ratios = self._dependence(a, b, given)
        return max(float(in_base(p[p > 0] @ log_ratios[p > 0], base)), 0.0)

    def _dependence(self, a: Names, b: Names, given: Names) -> Floats:
        as_names([*as_names(a), *as_names(b), *as_names(given)])
        return algebra.dependence(self._joint, as_names(a), as_names(b), as_names(given))

    def var(self, f: Callable[..., ArrayLike] | str, variables: Names | None = None) -> Value:
        """The variance of a numeric variable, or of a function as ``expect`` takes it."""
        if isinstance(f, str):
            return self.var(lambda value: value, f)
        names = list(inspect.signature(f).parameters) if variables is None else variables
        mean = self.expect(f, names)
        return self.expect(lambda *levels: (f(*levels) - mean) ** 2, names)

    def kl(self, other: "ProbabilityTable", base: float = np.e) -> float:
        """The Kullback-Leibler divergence of ``other`` from this table, in ``entropy``'s units."""
        if not isinstance(other, ProbabilityTable) or {*other.variables} != {*self.variables}:
            raise ParameterError(f"kl needs another table of {quoted(self.variables)}.")
        axes, q = other._joint.summed_to(self.variables)
        for axis, name in enumerate(axes):  # A level that the other lacks gets a cell of 0.
            q = np.insert(q, len(axes[name]), 0.0, axis)
            q = q.take(matched(axes[name], self.levels[name]), axis)
        p = self._joint.cells
        with np.errstate(divide="ignore"):
            nats = p[p > 0] @ np.log(p[p > 0] / q[p > 0])
        return max(float(in_base(nats, base)), 0.0)

    def entropy(self, base: float = np.e) -> float:
        """In nats or, with ``base=2``, in bits."""
        p = self.p[self._joint.cells > 0]
        return abs(float(in_base(p @ np.log(p), base)))

    @property
    def mode(self) -> dict[str, Level]:
        """The most probable cell."""
        return cell_at(self._joint.axes, np.unravel_index(self.p.argmax(), self.p.shape))

    def sample(self, size: int, rng: Seed = None) -> "pl.DataFrame":
        """A Polars frame of ``size`` independent rows."""
        count = whole_number("size", size, least=0)
        return self._rows(generator(rng).choice(self.p.size, count, p=self._joint.cells.ravel()))

    def to_frame(self) -> "pl.DataFrame":
        """A Polars frame with a row for each cell, and its probability in the last column."""
        name = "probability" if "probability" not in self.levels else self._title
        return self._rows(np.arange(self.p.size)).with_columns(**{name: self.p.ravel()})

    def _rows(self, cells: np.ndarray) -> "pl.DataFrame":
        import polars as pl

        indices = zip(self.levels.items(), np.unravel_index(cells, self.p.shape), strict=True)
        return pl.DataFrame([pl.Series(n, levels, strict=False)[i] for (n, levels), i in indices])

    def summary(self) -> Summary:
        return views.summarise(self._title, self._factor)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Bars for one variable, and a shaded grid for more."""
        return views.draw(self._title, self._factor, ax)

    @property
    def _joint(self) -> Potential:
        if self._conditions:
            raise ParameterError(
                f"{self._title} depends on {quoted(self.conditions)}. Fix that with given(), or "
                "multiply by its table."
            )
        return self._factor

    @property
    def _title(self) -> str:
        sides = filter(None, [self.variables, self.conditions])
        return f"P({' | '.join(map(', '.join, sides))})"

    def _fields(self) -> dict[str, Any]:
        return {
            "variables": self.variables,
            "probabilities": self.p,
            "given": self.conditions,
            "levels": self._factor.axes,
        }


def _ordered(given: Names, variables: Names) -> tuple[str, ...]:
    if not as_names(variables):
        raise ParameterError("A table needs a variable that is not given. Leave one free.")
    return as_names([*as_names(given), *as_names(variables)])
