"""A fit as plain data for the archive, and back. No training row is among it."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from credo.families.registry import modified_family, saved_family
from credo.formula.design import Design
from credo.inference.answer import Answer
from credo.inference.hmc.sampler import Effort
from credo.inference.priors import checked_priors
from credo.numerics.arrays import Integers
from credo.numerics.threads import ranges
from credo.regression.model import Model
from credo.regression.penalised.shrinkage import Horseshoe, Ridge, ShrunkSlopes, SlopePrior
from credo.regression.priors import Priors
from credo.regression.roles import Roles
from credo.regression.solve import Plan

_MOST_EXACT, _LEVELS = 2**21, 2**16 - 1


def to_fields(model: Model, plan: Plan, answer: Answer) -> dict[str, Any]:
    plain = {key: own for key, own in plan.priors.items() if not isinstance(own, SlopePrior)}
    return {
        "design": model.design.to_fields(),
        "family": model.family.name,
        "identity": model.family.identity(),
        "zeros": model.family.zeros,
        "levels": model.family.levels,
        "learned": {k: v for k, v in asdict(model.family).items() if k != "levels"},
        "centre": model.centre,
        "unit": model.unit,
        "roles": model.roles,
        "mean_precision": model.mean_precision,
        "plan": vars(plan) | {"effort": asdict(plan.effort), "priors": plain},
        "shrunk": [(own.predictor, repr(own.prior), *own[2:]) for own in model.shrunk],
        **_packed(model, answer.to_fields()),
    }


def _packed(model: Model, answer: dict[str, Any]) -> dict[str, Any]:
    """Many draws of group effects take 16 bits each, as steps across their parameter's range."""
    draws, own = answer["centred"], slice(model.population_size, model.size)
    if draws[own].size <= _MOST_EXACT:
        return {"answer": answer}
    low, high = (end(draws[own], axis=(1, 2), keepdims=True) for end in (np.min, np.max))
    if not np.isfinite(step := (high - low) / _LEVELS).all():
        return {"answer": answer}
    codes = np.empty(draws[own].shape, np.uint16)
    for rows in (slice(*piece) for piece in ranges(len(codes), 256)):
        codes[rows] = np.rint((draws[own][rows] - low[rows]) / np.where(step > 0, step, 1)[rows])
    others = np.delete(draws, own, axis=0)
    return {"answer": answer | {"centred": others}, "effects": [low, step, codes]}


def _unpacked(model: Model, fields: dict[str, Any]) -> dict[str, Any]:
    if "effects" not in fields:
        return dict(fields["answer"])
    (low, step, codes), others = fields["effects"], fields["answer"]["centred"]
    first, last = model.population_size, model.size
    if codes.shape != (last - first, *others.shape[1:]):
        raise ValueError("its group effects do not match its model")
    draws = np.empty((len(others) + len(codes), *others.shape[1:]))
    draws[:first], draws[last:] = others[:first], others[first:]
    np.multiply(codes, step, out=draws[first:last])
    draws[first:last] += low
    return {**fields["answer"], "centred": draws}


def _shrunk(
    model: Model, index: int, name: str, columns: Integers, mixed: bool, sparse: bool
) -> ShrunkSlopes:
    if len(model.predictors[index].coefficients[0][columns]) != len(set(columns.tolist())):
        raise ValueError("its shrunk slopes do not match its model")
    priors = {repr(prior): prior for prior in (None, Ridge(), Horseshoe())}
    return ShrunkSlopes(index, priors[name], columns, bool(mixed), bool(sparse))


def from_fields(fields: dict[str, Any]) -> tuple[Model, Plan, Answer]:
    design, plan = Design.from_fields(fields["design"]), fields["plan"]
    family = modified_family(
        saved_family(fields["family"], fields.get("identity", {})),
        fields.get("zeros"),
        design.outcome_form,
    )
    learned: dict[str, Any] = {
        name: tuple(map(float, value)) if isinstance(value, list | tuple) else float(value)
        for name, value in fields.get("learned", {}).items()
    }
    family = replace(family, levels=tuple(map(str, fields["levels"])), **learned)
    roles = Roles(*fields["roles"])
    roles = roles._replace(weights_are=roles.weights and (roles.weights_are or "frequencies"))
    roles.check()
    centre, unit = float(fields["centre"]), float(fields["unit"])
    model = Model(design, family, centre, unit, roles, float(fields.get("mean_precision", 1.0)))
    model = replace(model, shrunk=tuple(_shrunk(model, *own) for own in fields.get("shrunk", ())))
    priors = checked_priors(plan["priors"], plan["method"])
    priors |= {model.predictors[own.predictor].key: own.prior for own in model.shrunk if own.prior}
    widths = {name: float(width) for name, width in dict(plan.get("widths", {})).items()}
    plan = Plan(**plan | {"priors": priors, "effort": Effort(**plan["effort"]), "widths": widths})
    if not all(1 <= width < math.inf for width in widths.values()):
        raise ValueError("its priors have impossible widths")
    if "levels" in family.options and len(family.levels) < 2:
        raise ValueError("its outcome has no levels")
    _ = Priors(model, priors, defaults=False).owners  # This checks their names.
    answer = Answer.from_fields(_unpacked(model, fields), len(model.names), plan.method)
    if model.penalties and getattr(answer.freedoms, "shape", None) != (len(model.penalties),):
        raise ValueError("its degrees of freedom do not match its model")
    return model, plan, answer
