"""A design as plain fields, and back."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from credo.data.options import Convention
from credo.errors import ArchiveError, CredoError
from credo.formula.encode.groups import Grouping
from credo.formula.encode.layout import ColumnLayout
from credo.formula.encode.serial import Timeline
from credo.formula.encode.smooths import Basis, Box
from credo.formula.learn.blanks import KeptBlanks, with_indicators
from credo.formula.learn.counts import RowCounts, checked_columns
from credo.formula.learn.learning import LearnedState, layouts_of, learned_calls, text_columns
from credo.formula.learn.spreads import Spreads
from credo.formula.learn.transforms import Polynomial, Scale, Spline, Transform
from credo.formula.parse.arithmetic import basis_size
from credo.formula.parse.expansion import expand
from credo.formula.parse.smooths import SmoothTerm
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import MAIN, Formula
from credo.formula.roles import ColumnRoles
from credo.numerics.arrays import Floats

Fields: TypeAlias = dict[str, Any]

# What stands for the fields that older files lack.
_DEFAULTS: Fields = {
    "labels": (),
    "weight_scale": 1.0,
    "parameters": (),
    "constants": (),
    "conventions": {},
    "blanks": {"means": {}, "patterns": {}},
    "level_weights": {},
    "one_sided": False,
    "bases": [],
}


def stored(formula: Formula, learned: LearnedState, roles: ColumnRoles) -> Fields:
    """The fields. The names are kept so that a reader can tell it has rebuilt the same model."""
    layouts = layouts_of(formula, learned.kinds, learned.levels)
    return {
        "formula": formula.text,
        "dotted": formula.dotted,
        "intercept": formula.sides[MAIN].intercept,
        "parameters": formula.parameters,
        "constants": formula.constants,
        **roles._asdict(),
        "names": [layout.names for layout in layouts],
        **learned._asdict(),
        "counts": learned.counts._asdict(),
        "conventions": {name: own._asdict() for name, own in learned.conventions.items()},
        "blanks": learned.blanks._asdict(),
        "transforms": {text: own._asdict() for text, own in learned.transforms.items()},
        "spreads": [spreads._asdict() for spreads in learned.spreads],
        "groupings": [grouping._asdict() for grouping in learned.groupings],
        "bases": [own._replace(counts=None)._asdict() for own in learned.bases],
    }


def restored(fields: Fields) -> tuple[Formula, LearnedState, ColumnRoles]:
    """The arguments of ``stored``. Fields that do not fit together are an ``ArchiveError``."""
    try:
        fields = _DEFAULTS | fields
        dotted, *names = (_texts(fields[key]) for key in ("dotted", "parameters", "constants"))
        formula = expand(fields["formula"], dotted, bool(fields["intercept"]), *names)
        blanks = _blanks(fields["blanks"], formula)
        formula = with_indicators(formula, blanks.patterns, text_columns(formula, fields["kinds"]))
        weights, others, labels = (_texts(fields[role]) for role in ("weights", "others", "labels"))
        roles = ColumnRoles(weights, others, labels, float(_positive(fields["weight_scale"])))
        return formula, _learned(formula, blanks, fields), roles
    except (AttributeError, CredoError, LookupError, TypeError, ValueError) as error:
        raise ArchiveError(
            f"the model's formula is damaged ({str(error)[:200]}). Fit and save it again."
        ) from error


def _learned(formula: Formula, blanks: KeptBlanks, fields: Fields) -> LearnedState:
    kinds = dict(fields["kinds"])
    _require(set(kinds.values()) <= {"text", "dates", "numbers"}, "unknown kind of column")
    levels = {name: _levels(own, least=2) for name, own in fields["levels"].items()}
    grouped = {name: _levels(fields["group_levels"][name], 1) for name in formula.grouping_columns}
    layouts = layouts_of(formula, kinds, levels)
    names = [layout.names for layout in layouts]
    _require(names == [tuple(own) for own in fields["names"]], "the coefficients differ")
    blocks = [block for layout in layouts for block in layout.blocks]
    variates = {variate.text for block in blocks for variate, _ in block.monomial.powers}
    spreads = [_spreads(own, len(each)) for own, each in zip(fields["spreads"], names, strict=True)]
    conventions = {
        n: Convention(dated=kind == "dates")
        for n, kind in kinds.items()
        if kind != "text" and n not in formula.derived
    }
    conventions |= {name: Convention.restored(own) for name, own in fields["conventions"].items()}
    weights = {n: _positive(own, len(levels[n])) for n, own in fields["level_weights"].items()}
    return LearnedState(
        counts=_counts(fields["counts"], formula),
        kinds=kinds,
        conventions=conventions,
        blanks=blanks,
        levels=levels,
        level_weights=weights or _shares_in_means(layouts, spreads),
        group_levels=grouped,
        transforms={
            call.text: _transform(call, fields["transforms"][call.text])
            for call in learned_calls(formula)
        },
        centres={text: float(_floats(fields["centres"][text])) for text in sorted(variates)},
        spreads=spreads,
        groupings=[
            _grouping(own, [len(grouped[name]) for name in group.columns], bool(group.time))
            for own, group in zip(fields["groupings"], formula.groups, strict=True)
        ],
        bases=[_basis(*pair) for pair in zip(formula.smooths, fields["bases"], strict=True)],
        one_sided=fields["one_sided"] is True,
    )


def _counts(fields: Fields, formula: Formula) -> RowCounts:
    pairing = fields["pairing"]
    _require(pairing.shape == (len(checked_columns(formula)), 3), "the sums of rows are misshapen")
    used, missing, weightless = (int(_floats(fields[name])) for name in RowCounts._fields[:3])
    lacking, filled = (
        _whole(fields["missing_by_column"]),
        _whole(fields.get("filled_by_column", {})),
    )
    weight = float(_positive(fields["weight"]))
    censored = tuple(map(int, _floats(fields.get("censored", [0] * 4), 4)))
    return RowCounts(used, missing, weightless, weight, lacking, pairing, filled, censored)


def _blanks(fields: Fields, formula: Formula) -> KeptBlanks:
    means = {name: float(_floats(mean)) for name, mean in fields["means"].items()}
    patterns = _whole(fields["patterns"])
    _require(patterns.keys() <= means.keys() <= set(formula.predictor_columns), "unknown blanks")
    return KeptBlanks(means, patterns)


def _shares_in_means(
    layouts: Sequence[ColumnLayout], spreads: Sequence[Spreads]
) -> dict[str, Floats]:
    """Each level's share of the rows, for files that have it only as a main effect's means."""
    shares = {}
    for block in layouts[0].blocks:
        if len(block.factors) == 1 and not block.monomial.powers:
            factor, stop = block.factors[0], block.start + block.size
            later = spreads[0].mean[stop + 1 - factor.levels : stop]
            shares[factor.column] = np.append(max(1 - later.sum(), 1e-300), later)
    return shares


def _whole(counts: Mapping[str, ArrayLike]) -> dict[str, int]:
    return {name: int(_floats(count)) for name, count in counts.items()}


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _texts(values: Sequence[str]) -> tuple[str, ...]:
    sound = isinstance(values, list | tuple) and all(isinstance(value, str) for value in values)
    _require(sound, "a name is not text")
    return tuple(values)


def _levels(values: Sequence[str], least: int) -> tuple[str, ...]:
    levels = _texts(values)
    _require(len(set(levels)) == len(levels) >= least, "levels are repeated or too few")
    return levels


def _floats(values: ArrayLike, *shape: int) -> Floats:
    array = np.asarray(values, dtype=float)
    _require(array.shape == shape and np.isfinite(array).all(), "numbers are missing or misshapen")
    return array


def _positive(values: ArrayLike, *shape: int) -> Floats:
    array = _floats(values, *shape)
    _require((array > 0).all(), "a size is not positive")
    return array


def _spreads(fields: Fields, size: int) -> Spreads:
    spreads = Spreads(*(_floats(fields[name], size) for name in Spreads._fields))
    _require((spreads.sd >= 0).all() and (spreads.gap >= 0).all(), "a spread is negative")
    return spreads


def _transform(call: Expression, fields: Fields) -> Transform:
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


def _basis(term: SmoothTerm, fields: Fields) -> Basis:
    (low, width, aspect, _), count = fields["box"], len(term.arguments)
    box = Box(
        _floats(low, count), _positive(width, count), _positive(aspect, count), bool(term.period)
    )
    knots = _floats(fields["knots"], count, len(fields["knots"][0]))
    weights = _floats(
        fields["weights"], len(fields["weights"]), len(box.features(knots[:, :1], knots))
    )
    sds = _floats(fields["sds"], len(weights) + len(box.beyond(knots)))
    return Basis(box, knots, weights, sds, float(_positive(fields["reach"])))


def _grouping(fields: Fields, sizes: list[int], serial: bool) -> Grouping:
    count = len(fields["counts"])
    cells = _floats(fields["cells"], len(sizes), count)
    _require(((cells >= 0) & (sizes > cells.T).T).all(), "a group has no such level")
    _require(len(sizes) != 1 or np.array_equal(cells[0], np.arange(sizes[0])), "groups are missing")
    timeline = None
    if own := fields.get("timeline"):
        series, times = (_floats(each, len(own[0])) for each in own[:2])
        timeline = Timeline(
            series.astype(np.int32), times, float(_positive(own[2])), *map(bool, own[3:])
        )
        _require(
            (timeline.gaps > 0).all() and {*series} <= {*range(count)}, "times are out of order"
        )
    _require(serial == bool(timeline), "times are missing")
    return Grouping(cells.astype(np.int32), _positive(fields["counts"], count), timeline)
