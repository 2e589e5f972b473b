"""A pair with its rate of forgetting, and how it reads and combines rows."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from credo.beliefs.learned import Learned
from credo.beliefs.reading import choose_columns, holds_table, read_values
from credo.conjugate.catalogue import JEFFREYS, find_pair
from credo.conjugate.pair import AnyPair
from credo.data.frames import kind_of
from credo.distributions.core.array_domains import Names
from credo.distributions.core.domains import POSITIVE
from credo.errors import DataError, FitError, ParameterError, quoted, suggestion
from credo.numerics.primitives import Value
from credo.statistics.batch import Batch
from credo.statistics.dataset import chunks_of
from credo.statistics.reading import Columns, is_table

if TYPE_CHECKING:
    from credo.data.chunks.base import Chunks
    from credo.data.table import Table


class BeliefModel(NamedTuple):
    """All of a belief but its rows. ``frames`` names the library of the last frame it read."""

    pair: AnyPair
    half_life: float | None
    frames: str | None = None

    @classmethod
    def of(
        cls, family: object, prior: object, half_life: object, known: Mapping[str, object]
    ) -> "BeliefModel":
        if half_life is not None:
            half_life = POSITIVE.check("Belief", "half_life", half_life)
            if np.ndim(half_life):
                raise ParameterError("half_life must be one number.")
        return cls(find_pair(family, prior, known), half_life)

    @property
    def arguments(self) -> dict[str, Any]:
        """What ``of`` makes this model from."""
        pair = self.pair
        prior = pair.prior or JEFFREYS[pair.by_precision]
        return {
            "family": pair.family,
            "prior": prior,
            "half_life": self.half_life,
            "known": pair.known,
        }

    def settled(self, width: int | None, names: Names) -> "BeliefModel":
        pair = self.pair.settled(width, names) if width else self.pair
        return self if pair is self.pair else self._replace(pair=pair)

    def agreed(self, other: "BeliefModel") -> "BeliefModel":
        """The model that both are, once each has settled what the other left open."""
        mine, theirs = self._replace(frames=other.frames or self.frames), other
        if type(self.pair) is type(other.pair):
            mine = mine.settled(other.pair.width, other.pair.names)
            theirs = other.settled(self.pair.width, self.pair.names)
        first, second = mine.arguments, theirs.arguments
        for name, value in first.items():
            if not (_same_known(value, second[name]) if name == "known" else value == second[name]):
                raise ParameterError(
                    f"Beliefs join only if they have the same model, but one's {name} is "
                    f"{str(value)[:100]} and the other's is {str(second[name])[:100]}."
                )
        return mine

    def given(self, keywords: Mapping[str, object], others: tuple[str, ...] = ()) -> object:
        """What came with each row, which is the only one of the ``keywords`` allowed."""
        own = self.pair.given
        for name in keywords.keys() - {own}:
            hint = suggestion(name, [*others, *filter(None, [own])])
            raise ParameterError(f'A {self.pair.family} belief takes no "{name}" here. {hint}')
        return keywords.get(str(own))

    def read(
        self, data: object, weights: object, column: object, by: object, given: object
    ) -> tuple["BeliefModel", Batch | tuple["Chunks[Table]", Columns]]:
        """The model for these rows, with the rows themselves or a table's chunks and columns."""
        pair, names = self.pair, None
        if holds_table(pair, data, column):
            chunks = chunks_of(data, kept=False)
            model = self._replace(frames=chunks.kind)
            columns = choose_columns(pair, chunks.names, column, given, weights, by)
            chunks = chunks.only(columns.used)
            listed = columns.given if pair.given == "x" else columns.x
            if not isinstance(listed, tuple):
                return model, (chunks, columns)
            model = model._for_width(len(listed), listed)
            if set(model.pair.names or ()) == set(listed):
                role = "given" if pair.given == "x" else "x"
                columns = columns._replace(**{role: model.pair.names})  # type: ignore[arg-type]
            return model, (chunks, columns)
        rows = read_values(pair, data, given, weights, by)
        model = self
        if kind_of(data) == "pandas":  # A series.
            model = self._replace(frames="pandas")
        cells = rows.given if pair.given == "x" else rows.x
        if pair.width is None or cells is None:
            return model, rows
        if pair.given == "x" and is_table(given) and hasattr(given, "columns"):
            names = tuple(map(str, getattr(given, "column_names", given.columns)))
        return model._for_width(cells.shape[1], names), rows

    def _for_width(self, width: int, names: Names) -> "BeliefModel":
        if self.pair.given != "x" and self.pair.width not in (0, width):
            raise DataError(
                f"Each row needs {self.pair.width} numbers, but these have {width}. In a table, "
                "choose them with column=."
            )
        return self.settled(width, names)

    def learn(self, source: Batch | tuple["Chunks[Table]", Columns]) -> Learned:
        """What ``read``'s rows teach. A table takes one pass, and only statistics are merged."""
        if isinstance(source, Batch):
            return self.of_rows(source)
        chunks, columns = source
        return chunks.reduce(lambda table: self.of_rows(columns.read(table)), self.joined)

    def of_rows(self, rows: Batch) -> Learned:
        return Learned.of(self.pair, self.half_life, rows)

    def joined(self, earlier: Learned, later: Learned) -> Learned:
        learned = earlier.then(later, self.pair.empty, self.half_life)
        # The statistic of no rows may date from before the width was settled.
        return Learned(self.pair.empty, missing=learned.missing) if learned.blank else learned

    def shortage(self, learned: Learned) -> str:
        """Why there is no posterior yet, or nothing."""
        if self.pair.prior is not None or not np.any(
            needed := self.pair.shortfall(learned.statistic)
        ):
            return ""
        where = ""
        if learned.groups is not None:
            where, needed = f" for {quoted(learned.groups[needed > 0], 3)}", needed.max()
        return (
            f"The posterior is improper{where}: it needs at least {needed:,.0f} more "
            f"row{'s' * int(needed > 1)}, and repeated or zero values may not count. Add rows, or "
            "give a proper prior."
        )

    def require_settled(self) -> None:
        if self.pair.width == 0:
            raise FitError("The number of columns is not known yet. Add rows, or give size=.")

    def proper(self, learned: Learned) -> Any:
        """The statistic, once it is known to give a proper posterior."""
        if shortage := self.shortage(learned):
            raise FitError(shortage)
        self.require_settled()
        return learned.statistic

    def posterior(self, learned: Learned) -> Any:
        return self.pair.posterior(self.proper(learned))


def _same_known(first: Mapping[str, Value], second: Mapping[str, Value]) -> bool:
    """A matrix's inverse, inverted again, may differ in its last digit."""

    def same(name: str) -> bool:
        if name in ("names", "labels"):
            return list(first[name]) == list(second[name])
        shaped = np.shape(first[name]) == np.shape(second[name])
        return shaped and np.allclose(first[name], second[name], rtol=1e-14, atol=0)

    names = first.keys() - {"size"}
    return names == second.keys() - {"size"} and all(map(same, names))
