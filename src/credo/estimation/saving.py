"""An estimate as plain data for the archive, and back. No row is among it."""

from dataclasses import asdict
from typing import Any

import numpy as np

from credo.distributions.core.base import Distribution
from credo.distributions.multivariate.dirichlet import Dirichlet
from credo.estimation.answer import Answer
from credo.estimation.layout import JointLayout, Layout
from credo.estimation.priors import Priors
from credo.estimation.result import Estimate
from credo.inference.diagnostics.verdict import Diagnostics
from credo.inference.results import METHODS
from credo.numerics.arrays import tails


def to_fields(fit: Estimate) -> dict[str, Any]:
    answer = fit.answer
    # A profile needs the rows, so the printed intervals go with the estimate.
    ends = [fit.interval(name) for name in answer.names] if answer.draws is None else []
    layout = {name: value for name, value in vars(answer.layout).items() if name != "family"}
    return {
        "family": fit.family,
        "method": fit.method,
        "prob": fit.prob,
        "intervals": np.array(ends),
        "answer": vars(answer) | {"diagnostics": asdict(answer.diagnostics), "layout": layout},
    }


def from_fields(fields: dict[str, Any]) -> Estimate:
    held, method, prob = fields["answer"], fields["method"], float(fields["prob"])
    by_name, defaults = held["priors"]
    held = held | {"notes": tuple(map(str, held["notes"]))}
    # Only a posterior's layout makes members, and its distribution is never a limit.
    kind = JointLayout if fields["family"] == "MultivariateNormal" else Layout
    saved = held["layout"]
    layout = saved | {"names": tuple(map(str, saved["names"])), "vector": str(saved["vector"])}
    held["layout"] = kind(type(held["distribution"]), **layout)
    held["priors"] = Priors(dict(by_name), tuple(map(str, defaults)))
    answer = Answer(**held | {"diagnostics": Diagnostics(**held["diagnostics"])})
    size, draws, sampled = len(answer.names), answer.draws, method == "posterior"
    sound = (
        method in METHODS
        and isinstance(layout["known"], dict)
        and answer.values.shape == answer.errors.shape == (size,)
        and (answer.correlation is None or answer.correlation.shape == (size, size))
        and isinstance(answer.distribution, Distribution)
        and all(isinstance(prior, Distribution | float) for prior in by_name.values())
        and (
            answer.exact is None
            or (isinstance(answer.exact, Dirichlet) and answer.exact.alpha.shape == (size,))
        )
        and (draws is not None) == sampled
        and (draws is None or (draws.ndim == 3 and len(draws) == size and draws.size))
        and fields["intervals"].shape == ((0,) if sampled else (size, 2))
    )
    if not sound:
        raise ValueError("its estimates do not match its parameters")
    _ = tails(prob), answer.diagnostics.verdict, float(answer.weight), float(answer.loglik)
    ends = zip(answer.names, fields["intervals"].tolist(), strict=False)
    intervals = {(name, prob): (low, high) for name, (low, high) in ends}
    return Estimate(str(fields["family"]), method, answer, prob, _intervals=intervals)
