"""A design as plain fields, and back."""

from typing import Any

import numpy as np

from credo.errors import ArchiveError
from credo.formula.encode.groups import Grouping
from credo.formula.learn.learning import Learned, layouts_of, learned_calls
from credo.formula.learn.pairing import paired_columns
from credo.formula.learn.spreads import Spreads
from credo.formula.learn.survey import Counts
from credo.formula.learn.transforms import Polynomial, Scale, Spline
from credo.formula.parse.arithmetic import basis_size
from credo.formula.parse.syntax import Node
from credo.formula.parse.terms import MAIN, Formula, expand
from credo.numerics.arrays import Floats


def stored(
    formula: Formula, weights: tuple[str, ...], others: tuple[str, ...], learned: Learned
) -> dict[str, Any]:
    """The fields. The names are kept so that a reader can tell it has rebuilt the same model."""
    layouts = layouts_of(formula, learned.kinds, learned.levels)
    return {
        "formula": formula.text,
        "dotted": formula.dotted,
        "intercept": formula.sides[MAIN].intercept,
        "weights": weights,
        "others": others,
        "names": [layout.names for layout in layouts],
        **learned._asdict(),
        "counts": learned.counts._asdict(),
        "transforms": {text: own._asdict() for text, own in learned.transforms.items()},
        "spreads": [spreads._asdict() for spreads in learned.spreads],
        "groupings": [grouping._asdict() for grouping in learned.groupings],
    }


def restored(fields: dict[str, Any]) -> tuple[Formula, tuple[str, ...], tuple[str, ...], Learned]:
    """The arguments of ``stored``. Fields that do not fit together are an ``ArchiveError``."""
    try:
        formula = expand(fields["formula"], _texts(fields["dotted"]), bool(fields["intercept"]))
        learned = _learned(formula, fields)
        return formula, _texts(fields["weights"]), _texts(fields["others"]), learned
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ArchiveError(
            f"the model's formula is damaged ({str(error)[:200]}). Fit and save it again."
        ) from error


def _learned(formula: Formula, fields: dict[str, Any]) -> Learned:
    kinds = dict(fields["kinds"])
    _require(set(kinds.values()) <= {"text", "dates", "numbers"}, "unknown kind of column")
    levels = {name: _levels(own, least=2) for name, own in fields["levels"].items()}
    grouped = {name: _levels(fields["group_levels"][name], 1) for name in formula.grouping_columns}
    layouts = layouts_of(formula, kinds, levels)
    names = [layout.names for layout in layouts]
    _require(names == [tuple(own) for own in fields["names"]], "the coefficients differ")
    blocks = [block for layout in layouts for block in layout.blocks]
    variates = {variate.text for block in blocks for variate, _ in block.monomial.powers}
    *counts, weight, by_column, pairing = Counts(**fields["counts"])
    used, missing, weightless = (int(_floats(count)) for count in counts)
    by_column = {name: int(_floats(count)) for name, count in by_column.items()}
    _require(pairing.shape == (len(paired_columns(formula)), 3), "the sums of rows are misshapen")
    return Learned(
        Counts(used, missing, weightless, float(_positive(weight)), by_column, pairing),
        kinds,
        levels,
        grouped,
        {c.text: _transform(c, fields["transforms"][c.text]) for c in learned_calls(formula)},
        {text: float(_floats(fields["centres"][text])) for text in sorted(variates)},
        [_spreads(own, len(each)) for own, each in zip(fields["spreads"], names, strict=True)],
        [
            _grouping(own, [len(grouped[name]) for name in group.columns])
            for own, group in zip(fields["groupings"], formula.groups, strict=True)
        ],
    )


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _texts(values: Any) -> tuple[str, ...]:
    sound = isinstance(values, list | tuple) and all(isinstance(value, str) for value in values)
    _require(sound, "a name is not text")
    return tuple(values)


def _levels(values: Any, least: int) -> tuple[str, ...]:
    levels = _texts(values)
    _require(len(set(levels)) == len(levels) >= least, "levels are repeated or too few")
    return levels


def _floats(values: Any, *shape: int) -> Floats:
    array = np.asarray(values, dtype=float)
    _require(array.shape == shape and np.isfinite(array).all(), "numbers are missing or misshapen")
    return array


def _positive(values: Any, *shape: int) -> Floats:
    array = _floats(values, *shape)
    _require((array > 0).all(), "a size is not positive")
    return array


def _spreads(fields: dict[str, Any], size: int) -> Spreads:
    spreads = Spreads(*(_floats(fields[name], size) for name in Spreads._fields))
    _require((spreads.sd >= 0).all() and (spreads.gap >= 0).all(), "a spread is negative")
    return spreads


def _transform(call: Node, fields: dict[str, Any]) -> Scale | Polynomial | Spline:
    if call.word == "spline":
        knots = _floats(fields["knots"], basis_size(call) + 1)
        _require((np.diff(knots) > 0).all(), "knots are out of order")
        return Spline(knots)
    scale = Scale(float(_floats(fields["mean"])), float(_positive(fields["sd"])))
    if call.word == "scale":
        return scale
    size = basis_size(call)
    return Polynomial(
        *scale, _floats(fields["centres"], size), _positive(fields["steps"], size + 1)
    )


def _grouping(fields: dict[str, Any], sizes: list[int]) -> Grouping:
    count = len(fields["counts"])
    cells = _floats(fields["cells"], len(sizes), count)
    _require(((cells >= 0) & (sizes > cells.T).T).all(), "a group has no such level")
    _require(len(sizes) > 1 or np.array_equal(cells[0], np.arange(sizes[0])), "groups are missing")
    return Grouping(cells.astype(np.int32), _positive(fields["counts"], count))
