"""What a report says first: what matters most, and one verdict on the computation and the model."""

from collections.abc import Sequence
from dataclasses import dataclass

from credo.analysis.checks.check import Checks
from credo.analysis.checks.sensitivity import Sensitivity
from credo.analysis.report.ranking import Influence
from credo.display.summary import Summarised, Summary
from credo.errors import quoted
from credo.regression.fit import FittedRegression

_MOST_FINDINGS = 3
_SYMPTOMS = "calibration", "outliers"  # A wrong family fails these too, so it is put right first.


@dataclass(frozen=True, repr=False)
class Conclusion(Summarised):
    """``ok`` says that the computation and every check of the model passed."""

    ok: bool
    verdict: str
    advice: tuple[str, ...]
    findings: tuple[str, ...]

    def summary(self) -> Summary:
        return Summary("What matters most", [*self.findings, self.verdict, *self.advice])


def conclusion(
    fit: FittedRegression,
    influences: Sequence[Influence] | None,
    checks: Checks | str,
    moves: Sensitivity | None,
) -> Conclusion:
    """A part that could not be worked out is None, or for the ``checks`` the reason why not."""
    failed = [] if isinstance(checks, str) else [each for each in checks.findings if not each.ok]
    failed.sort(key=lambda each: (each.name in _SYMPTOMS, not each.names_family))
    advice = [each.sentence for each in failed]
    doubts = []
    if isinstance(checks, str):
        doubts.append("the model was not checked against the data")
        advice.append(checks)
    elif failed:
        doubts.append(f"the model fails {len(failed)} of its {len(checks.findings)} checks")
    if moves and moves.sensitive:
        doubts.append("some results depend on the priors")
        advice.append(moves.verdict)
    if not fit.diagnostics.ok:
        verdict = "Do not use these results yet: the computation failed its checks."
        advice.insert(0, fit.diagnostics.verdict)
    elif doubts:
        verdict = f"Use with care: the computation converged, but {' and '.join(doubts)}."
    else:
        verdict = "Trustworthy: the computation converged, and the model passes all its checks."
    ok = fit.diagnostics.ok and not doubts
    return Conclusion(ok, verdict, tuple(advice), _findings(influences))


def _findings(influences: Sequence[Influence] | None) -> tuple[str, ...]:
    if not influences:
        return ("There are no effects of predictors to rank.",)
    clear = [each.sentence for each in influences if each.clear]
    findings = clear[:_MOST_FINDINGS]
    if more := len(clear) - len(findings):
        findings.append(f"The report ranks {more} more clear effect{'s' * (more > 1)}.")
    if lost := [each.variable.name for each in influences if not each.difference.identified[0]]:
        findings.append(
            f"The data cannot tell the effects of {quoted(lost, 4)} apart from those of other "
            "columns, however large they are. Drop a column that repeats the others."
        )
    none = "No variable has a clear effect. The intervals show how large each could be."
    return tuple(findings or [none])
