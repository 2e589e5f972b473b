"""An outcome that is a monotone transform of one column: its inverse, and its log Jacobian."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from credo.formula.learn.transforms import Scale, Transform
from credo.formula.parse.arithmetic import COMPARISONS, bare, constant_value
from credo.formula.parse.syntax import Expression
from credo.formula.parse.terms import columns_of, distinct
from credo.numerics.arrays import Floats


class _MonotoneStep(NamedTuple):
    """y + by, y × by, y to the power ``by``, or a function of y."""

    kind: Literal["add", "times", "power", "log", "log1p", "exp"]
    by: float = 1.0

    @property
    def needs_one_side(self) -> bool:
        """Whether it is a power that is monotone only on one side of 0."""
        return self.kind == "power" and not (self.by > 0 and self.by % 2 == 1)

    def forward(self, y: Floats) -> tuple[Floats, Floats | float]:
        """The step's value, and the log of the size of its derivative."""
        match self.kind:
            case "add":
                return y + self.by, 0.0
            case "times":
                return y * self.by, math.log(abs(self.by))
            case "power":
                slope = (self.by - 1) * np.log(abs(y)) if self.by != 1 else 0.0
                return y**self.by, math.log(abs(self.by)) + slope
            case "log":
                return np.log(y), -np.log(y)
            case "log1p":
                return np.log1p(y), -np.log1p(y)
        return np.exp(y), y

    def inverse(self, z: Floats) -> Floats:
        match self.kind:
            case "add":
                return z - self.by
            case "times":
                return z / self.by
            case "power" if self.needs_one_side:
                return np.asarray(abs(np.maximum(z, 0.0)) ** (1 / self.by))
            case "power":
                return np.asarray(np.sign(z) * abs(z) ** (1 / self.by))
            case "log":
                return np.exp(z)
            case "log1p":
                return np.expm1(z)
        return np.log(np.maximum(z, 0.0))


class OutcomeTransform(NamedTuple):
    """The modelled outcome z as a function of the values y of a ``column``."""

    column: str
    steps: tuple[_MonotoneStep, ...]

    @property
    def logarithmic(self) -> bool:
        """Whether it takes a logarithm."""
        return any(step.kind in ("log", "log1p") for step in self.steps)

    @np.errstate(all="ignore")
    def forward(self, y: Floats) -> Floats:
        for step in self.steps:
            y, _ = step.forward(y)
        return y

    @np.errstate(all="ignore")
    def inverse(self, z: Floats) -> Floats:
        """y. A z that no y gives, such as a negative square root, goes to the edge of y's range."""
        for step in reversed(self.steps):
            z = step.inverse(z)
        return z

    @np.errstate(all="ignore")
    def log_jacobian(self, y: Floats) -> Floats:
        """log |dz/dy|, which turns a log density of z into one of y when it is added."""
        total = np.zeros(np.shape(y))
        for step in self.steps:
            y, slope = step.forward(y)
            total += slope
        return total

    @np.errstate(all="ignore")
    def is_one_sided(self, y: Floats) -> bool:
        """Whether these values keep every power on the side of 0 that ``inverse`` takes."""
        for step in self.steps:
            if step.needs_one_side and (y < 0).any():
                return False
            y, _ = step.forward(y)
        return True


_LOG = _MonotoneStep("log")
_FUNCTION_STEPS = {
    "log": [_LOG],
    "log2": [_LOG, _MonotoneStep("times", 1 / math.log(2))],
    "log10": [_LOG, _MonotoneStep("times", 1 / math.log(10))],
    "log1p": [_MonotoneStep("log1p")],
    "sqrt": [_MonotoneStep("power", 0.5)],
    "exp": [_MonotoneStep("exp")],
}


def sole_column(outcome: Expression) -> list[Expression]:
    """The column of an outcome that is arithmetic on just one, or else nothing."""
    columns = distinct(node for node in outcome.walk() if node.kind == "name")
    plain = outcome.kind == "name" or outcome.calls("C")
    return [] if plain or len(columns) > 1 else columns


@np.errstate(all="ignore")
def inverted(outcome: Expression, learned: Mapping[str, Transform]) -> OutcomeTransform | None:
    """The transform, if it is made of steps that each have an inverse."""
    if not sole_column(outcome):
        return None
    steps: list[_MonotoneStep] = []
    node = bare(outcome)
    while node.kind != "name":
        holders = [place for place, part in enumerate(node.parts) if columns_of([part])]
        if len(holders) > 1 or (own := _steps(node, holders[0], learned)) is None:
            return None
        steps, node = own + steps, bare(node.parts[holders[0]])
    if steps and all(math.isfinite(step.by) and (step.by or step.kind == "add") for step in steps):
        return OutcomeTransform(node.word, tuple(steps))
    return None


def _steps(
    node: Expression, place: int, learned: Mapping[str, Transform]
) -> list[_MonotoneStep] | None:
    """What an expression does to its part at ``place``, where the others are constants."""
    if node.kind == "sign":
        return [_MonotoneStep("times", float(node.word + "1"))]
    if isinstance(scale := learned.get(node.text), Scale):
        return [_MonotoneStep("add", -scale.mean), _MonotoneStep("times", 1 / scale.sd)]
    if node.kind != "chain" or node.joins(*COMPARISONS, "%"):
        return _FUNCTION_STEPS.get(node.word)
    steps = []
    if place:
        before = node._replace(parts=node.parts[:place], operators=node.operators[: place - 1])
        steps += _from_left(constant_value(before), node.operators[place - 1])
    for operator, part in zip(node.operators[place:], node.parts[place + 1 :], strict=True):
        steps.append(_from_right(operator, constant_value(part)))
    return steps


def _from_left(constant: Floats, operator: str) -> list[_MonotoneStep]:
    if operator == "^":
        return [_MonotoneStep("times", float(np.log(constant))), _MonotoneStep("exp")]
    opposite = {"-": [_MonotoneStep("times", -1.0)], "/": [_MonotoneStep("power", -1.0)]}
    last = _MonotoneStep("add" if operator in "+-" else "times", float(constant))
    return [*opposite.get(operator, []), last]


def _from_right(operator: str, constant: Floats) -> _MonotoneStep:
    if operator in "+-":
        return _MonotoneStep("add", float(constant if operator == "+" else -constant))
    by = float(1 / constant if operator == "/" else constant)
    return _MonotoneStep("power" if operator == "^" else "times", by)
