"""A process that has seen rows: at its best hyperparameters, and at any draws of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credo.data.options import Convention
from credo.distributions.core.base import Shape
from credo.distributions.derived.mixture import Mixture
from credo.distributions.multivariate.categorical import Categorical
from credo.errors import FitError, LimitError, ParameterError
from credo.inference.answer import Answer
from credo.inference.diagnostics.verdict import Diagnostics
from credo.numerics.arrays import Floats, Seed, generator
from credo.numerics.linalg import lapack
from credo.processes.algebra import restore
from credo.processes.backtest import Backtest
from credo.processes.conditioned import Conditioned, Factorised
from credo.processes.fitting import MOST_POSTERIOR_ROWS, LearnedSettings
from credo.processes.inputs import Inputs, TrainingRows
from credo.progress import progress

MEMBERS = 128
"""How many posterior draws of the hyperparameters a prediction averages over."""
MOST_JOINT_CELLS = 2 * 10**8


@dataclass(frozen=True)
class ProcessState:
    """The first ``fitted_rows`` of the ``rows`` are those that the settings were learned from."""

    rows: TrainingRows
    learned: LearnedSettings
    best: Conditioned
    fitted_rows: int

    @classmethod
    def of(
        cls, rows: TrainingRows, learned: LearnedSettings, mean: float, df: float, fitted_rows: int
    ) -> "ProcessState":
        prior = Conditioned.prior(learned.covariance, mean, df, learned.jitter, rows.x.shape[1])
        with lapack.threads_for(len(rows.y)), progress("Conditioning on the rows"):
            return cls(rows, learned, prior.extended(rows.x, rows.y), fitted_rows)

    @cached_property
    def _members(self) -> list[Conditioned]:
        """The process at each set of hyperparameters that predictions average over."""
        learned, best = self.learned, self.best
        if (draws := learned.draws) is None:
            return [best]
        picks = draws[:, np.linspace(0, draws.shape[1] - 1, MEMBERS).astype(int)].T.tolist()
        drawn = (learned.to_draw(learned.covariance._with(learned.free, own)) for own in picks)
        return [
            ProcessState.of(self.rows, LearnedSettings(*own), best.mean, best.df, 0).best
            for own in drawn
        ]

    @cached_property
    def _log_weights(self) -> Floats:
        """How well each member predicted the rows that came after the posterior was drawn."""
        if (seen := self.fitted_rows) == len(self.rows.y):
            return np.zeros(len(self._members))
        x, y = self.rows.x[:seen], self.rows.y[:seen]
        priors = (
            Conditioned.prior(m.covariance, m.mean, m.df, m.jitter, x.shape[1])
            for m in self._members
        )
        before = [prior.extended(x, y).log_evidence for prior in priors]
        return np.subtract([member.log_evidence for member in self._members], before, dtype=float)

    def extended(self, more: TrainingRows) -> "ProcessState":
        rows, drawn = self.rows.joined(more), self.learned.draws is not None
        count = len(rows.y)
        if drawn and count > 2 * MOST_POSTERIOR_ROWS:
            raise LimitError(
                f"A process with a posterior grows to at most {2 * MOST_POSTERIOR_ROWS} rows, not "
                f'{count:,}. Fit all the rows by the method "mle".'
            )
        with lapack.threads_for(count):
            members = [member.extended(more.x, more.y) for member in self._members]
            best = self.best.extended(more.x, more.y) if drawn else members[0]
        grown = ProcessState(rows, self.learned, best, self.fitted_rows)
        vars(grown)["_members"] = members
        if drawn and 1 / (_shares(grown._log_weights) ** 2).sum() < MEMBERS / 4:
            raise FitError(
                "These rows move the posterior over the hyperparameters too far for its draws to "
                "follow. Call fit on all the rows."
            )
        return grown

    def predict(self, x: Floats, noise: bool, joint: bool) -> Any:
        members, rows = self._members, len(self.rows.y)
        cells = len(x) * (len(members) * len(x) + rows * isinstance(self.best, Factorised))
        if joint and not 0 < cells <= MOST_JOINT_CELLS:
            raise LimitError(
                f"A joint distribution of {len(x):,} points would need {8e-9 * cells:,.1f} GB. It "
                f"takes at least one point, and at most {8e-9 * MOST_JOINT_CELLS:g} GB."
            )
        with lapack.threads_for(max(rows, joint * len(x))), progress("Predicting"):
            parts = [m.joint(x, noise) if joint else m.pointwise(x, noise) for m in members]
        return parts[0] if len(parts) == 1 else Mixture(parts, _shares(self._log_weights))

    def sample(self, x: Floats, noise: bool, size: int | Shape | None, rng: Seed) -> Floats:
        """Only the members that are drawn make a matrix, and one at a time."""
        source, members = generator(rng), self._members
        which = Categorical(_shares(self._log_weights)).sample(size, source)
        draws = np.empty((*np.shape(which), len(x)))
        for place in np.unique(which).tolist():
            own = ProcessState(self.rows, LearnedSettings(*self.learned[:2]), members[place], 0)
            chosen = np.asarray(which == place)
            draws[chosen] = own.predict(x, noise, joint=True).sample(int(chosen.sum()), source)
        return draws

    def means(self, x: Floats) -> Floats:
        shares = _shares(self._log_weights) if len(self._members) > 1 else [1.0]
        # Tiles have the cores, so BLAS must not spin on them.
        with lapack.threads_for(0), progress("Predicting"):
            parts = (share * m.means(x) for share, m in zip(shares, self._members, strict=True))
            return sum(parts, np.zeros(len(x)))

    def bands(self, x: Floats, noise: bool, prob: float) -> dict[str, Floats]:
        whole, cells = ~np.isnan(x).any(axis=1), np.full((3, len(x)), np.nan)
        if whole.any():
            predicted = self.predict(x[whole], noise, joint=False)
            cells[:, whole] = predicted.mean, *predicted.interval(prob)
        return dict(zip(("mean", "lower", "upper"), cells, strict=True))

    def leave_one_out(self) -> Any:
        if not len(y := self.rows.y):
            raise ParameterError("This process has no rows to leave out. Call fit or update first.")
        with lapack.threads_for(len(y)), progress("Predicting"):
            parts = [member.leave_one_out() for member in self._members]
        if len(parts) == 1:
            return parts[0]
        # Dividing by a row's own density takes it out of the posterior over the hyperparameters.
        own = np.array([part.logpdf(y) for part in parts]).T
        return Mixture(parts, _shares(self._log_weights - own))

    def fields(self) -> dict[str, Any]:
        """The rows are saved and the factor is not, as it is far larger."""
        learned = self.learned
        changed = {
            "covariance": learned.covariance._record(),
            "answer": learned.answer and learned.answer.to_fields(),
            "backtest": learned.backtest and learned.backtest._asdict(),
        }
        inputs = self.rows.inputs
        conventions = {"conventions": [each._asdict() for each in inputs.conventions]}
        return {
            "rows": self.rows._asdict() | {"inputs": inputs._asdict() | conventions},
            "learned": learned._asdict() | changed,
            "mean": self.best.mean,
            "fitted_rows": self.fitted_rows,
        }

    @classmethod
    def restore(cls, fields: dict[str, Any], df: float) -> "ProcessState":
        saved, learned = fields["rows"], fields["learned"]
        names, dated, named = (saved["inputs"][key] for key in ("names", "dated", "named"))
        conventions = tuple(map(Convention.restored, saved["inputs"].get("conventions", ())))
        covariance = restore(learned["covariance"])._complete(names)
        free = tuple(map(int, learned["free"]))
        values = np.array(covariance._settings())[[*free]]
        found = learned["answer"] if "answer" in learned else _from_format_1(learned, values)
        priors = tuple(map(str, learned.get("priors", [""] * len(free))))
        if not (
            all(isinstance(name, str) for name in names)
            and len(names) == len(dated) == saved["x"].shape[1]
            and len(conventions) in (0, len(names))
            and len(priors) == len(free)
        ):
            raise ValueError("its inputs or settings do not match its rows")
        rows = TrainingRows.read(saved["x"], saved["y"], None, None)._replace(
            inputs=Inputs(tuple(names), tuple(dated), bool(named), conventions),
            outcome=str(saved["outcome"]),
            dropped=int(saved["dropped"]),
        )
        method = "posterior" if found and found.get("estimate") is None else "mle"
        learned = LearnedSettings(
            covariance,
            float(learned["jitter"]),
            free,
            Answer.from_fields(found, len(free), method) if found else None,
            priors,
            Backtest.restored(learned["backtest"]) if learned.get("backtest") else None,
            bool(learned.get("unasked")),
            float(learned.get("level", 0.0)),
        )
        return cls.of(rows, learned, float(fields["mean"]), df, int(fields["fitted_rows"]))


def _from_format_1(learned: Mapping[str, Any], values: Floats) -> dict[str, Any] | None:
    """There, a posterior had only its draws and checks, and a point estimate had no errors."""
    answer = {"centred": learned["draws"], "diagnostics": learned["diagnostics"], "notes": ()}
    if learned["draws"] is None:
        point = Answer(values[:, None, None], Diagnostics("gaussian"), (), values, values * np.nan)
        return point.to_fields() if len(values) else None
    return answer | {"loglik": np.nan, "freedom": np.inf, "log_evidence": np.nan}


def _shares(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))
