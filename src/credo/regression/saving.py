"""A fit as plain data for the archive, and back. No training row is among it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from credo.families.registry import find_family
from credo.formula.design import Design
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.hmc.sampler import Effort
from credo.inference.priors import checked_priors
from credo.inference.results import METHODS
from credo.regression.answer import Answer
from credo.regression.model import Model
from credo.regression.priors import Priors
from credo.regression.solve import Plan


def to_fields(model: Model, plan: Plan, answer: Answer) -> dict[str, Any]:
    return {
        "design": model.design.to_fields(),
        "family": model.likelihood.name,
        "levels": model.likelihood.levels,
        "centre": model.centre,
        "unit": model.unit,
        "roles": [model.weights, model.trials, model.se],
        "plan": vars(plan) | {"effort": asdict(plan.effort)},
        "answer": answer.record() | {"diagnostics": asdict(answer.diagnostics)},
    }


def from_fields(fields: dict[str, Any]) -> tuple[Model, Plan, Answer]:
    likelihood = find_family(fields["family"])(tuple(map(str, fields["levels"])))
    design, plan, answer = Design.from_fields(fields["design"]), fields["plan"], fields["answer"]
    model = Model(
        design, likelihood, float(fields["centre"]), float(fields["unit"]), *fields["roles"]
    )
    priors = checked_priors(plan["priors"], plan["method"])
    plan = Plan(**plan | {"priors": priors, "effort": Effort(**plan["effort"])})
    diagnostics, notes = Diagnostics(**answer["diagnostics"]), tuple(map(str, answer["notes"]))
    found = answer | {"diagnostics": diagnostics, "notes": notes}
    answer = Answer(found.pop("centred"), **found)
    point = [answer.estimate, answer.errors]
    sound = (
        plan.method in METHODS
        and answer.centred.dtype == np.float64
        and answer.centred.ndim == 3
        and answer.centred.shape[0] == len(model.names)
        and answer.centred[0].size > 1
        and [() if each is None else each.shape for each in point]
        == [() if plan.method == "posterior" else (len(model.names),)] * 2
        and (answer.moments is None or answer.moments.shape == (2, len(model.names)))
        and len(likelihood.levels) >= (2 if "levels" in likelihood.options else 0)
    )
    if not sound:
        raise ValueError("its estimates do not match its model")
    # Each of these checks what it is built from.
    numbers = [*map(float, (answer.log_evidence, answer.loglik, answer.freedom))]
    _ = numbers, diagnostics.verdict, Priors(model, priors, defaults=False).owners
    return model, plan, answer
