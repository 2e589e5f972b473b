"""Tell ids and codes from predictors, where "." or an interaction brings them in."""

import re
from collections.abc import Mapping

from credo.errors import DataError, quoted
from credo.formula.encode.contrasts import Levels, factor_of, too_large
from credo.formula.learn.counts import RowCounts
from credo.formula.parse.names import subtracted, written_columns
from credo.formula.parse.syntax import name_node
from credo.formula.parse.terms import Formula
from credo.statistics.moments import Moments

_MANY_LEVELS, _MANY_TO_CROSS = 20, 1_000
# The start of a word in a heading such as customer_id or PassengerId.
_WORD = r"(?:^|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))"
ID_HEADING = re.compile(
    rf"(?i){_WORD}(id|uuid|guid)$|^(id[\W_]|row[\W_]?(names?|number|num)$|unnamed\W+\d+$)"
)
_POSTCODE = re.compile(rf"(?i){_WORD}(zip|(zip|post|postal)[\W_]?code)$")


def _unnamed(formula: Formula) -> list[str]:
    """The columns that only "." brings in."""
    if not formula.dotted:
        return []
    written = {*written_columns(formula.text), *formula.derived}
    return [name for name in formula.predictor_columns if name not in written]


def postcodes(formula: Formula) -> list[str]:
    """The columns from "." that are levels even if they are held as numbers."""
    return [name for name in _unnamed(formula) if _POSTCODE.search(name)]


def refuse_dotted_ids(
    formula: Formula, levels: Levels, measured: Mapping[str, Moments], counts: RowCounts
) -> None:
    """Refuse text that names about every row, and whole numbers under the heading of an id."""
    faults = {}
    for name in _unnamed(formula):
        if (size := len(levels.get(name, ()))) > max(_MANY_LEVELS, counts.used / 2) or (
            2 < size == counts.used == counts.weight
        ):
            faults[name] = f"has {size:,} different values in {counts.used:,} rows"
        elif not size and ID_HEADING.search(name):
            own = measured[name_node(name).text]
            if own.low % 1 == own.high % 1 == 0 and own.high - own.low > 1:
                faults[name] = "is named as one and holds whole numbers"
    if not faults:
        return
    first = name_node(next(iter(faults))).text[:70]
    causes = ", and ".join(f"{quoted([name])} {fault}" for name, fault in [*faults.items()][:8])
    raise DataError(
        f'"." takes in what looks like an id: {causes}. Leave it out with '
        f'". {subtracted([*faults])}", or make it a group with ". + (1 | {first})". If it is a '
        f'predictor, name it, as in ". + {first}".'
    )


def refuse_crossed_ids(
    formula: Formula, texts: frozenset[str], levels: Levels, counts: RowCounts
) -> None:
    """Refuse an interaction with a large factor that has about as many levels as there are rows."""
    rows = max(counts.used, counts.weight)
    ids = {name for name, own in levels.items() if len(own) > max(_MANY_TO_CROSS, rows / 2)}
    for term in formula.terms if ids else ():
        for name in ids.intersection(factor_of(part, texts) for part in term if len(term) > 1):
            limit = f"there are only {rows:,.0f} rows"
            raise too_large(term, [name], levels, len(levels[name]) - 1, limit)
