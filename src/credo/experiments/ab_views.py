"""An A/B/n test in words, tables and a picture."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from credo.beliefs.belief_plot import crest
from credo.beliefs.learned import left_out
from credo.display.plots import BAND_OPACITY, COLOURS, canvas
from credo.display.summary import Summary, Table, number
from credo.errors import quoted
from credo.experiments.ab_test import ABTest, Range
from credo.experiments.arms import dispersions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MODELS = {
    "conversion": "Conversions: each rate has an exact Beta posterior.",
    "count": "Counts: each rate has a Gamma posterior.",
    "mean": "Measurements: each mean has a Student-t posterior, with a spread of its own.",
    "revenue": "Amounts of 0 or more, such as revenue: each mean has a Gamma posterior, which "
    "approximates the Bayesian bootstrap and assumes no shape for the amounts.",
}
_NONE = Range(math.nan, math.nan, math.nan)
_MOST_CURVES = len(COLOURS)


def _chance(p: float) -> str:
    return ">99.9%" if p > 0.999 else "<0.1%" if p < 0.001 else f"{p:.1%}"


def _spelled(values: Any, percent: bool, signed: bool = False) -> list[str]:
    """A centre and the ends of its interval, to the figures that the interval's width deserves."""
    centre, lower, upper = (value * (100 if percent else 1) for value in values)
    texts = (number(v, (upper - lower) / 4) for v in (centre, lower, upper))
    return [f"{'+' * (signed and text[0] != '-')}{text}{'%' * percent}" for text in texts]


def _change(test: ABTest, arm: str, relative: bool = True) -> list[str]:
    """The arm's lift if that is wanted and it has one, or else its difference."""
    if not relative or math.isnan(test.lift[arm].median):
        return _spelled(test.difference[arm], percent=False, signed=True)
    return _spelled(test.lift[arm], percent=True, signed=True)


def _loss(test: ABTest, arm: str) -> str:
    loss = test.expected_loss[arm]
    return number(100 * loss if test.kind == "conversion" else loss, digits=2)


def sentence(test: ABTest) -> str:
    best, control = test.best, test.control
    chance = _chance(test.p_best[best])
    if test.winner is None:
        verdict = f"No clear winner yet: {quoted([best])} leads, and is {chance} likely to be best."
    else:
        verdict = f"{quoted([best])} wins, and is {chance} likely to be best."
    rival = max(test.p_best.keys() - {control}, key=lambda arm: (test.p_best[arm], arm))
    change, lower, upper = _change(test, rival, relative=test.kind != "mean")
    unit = " percentage points" * (test.kind == "conversion")
    return (
        f"{verdict} Against {quoted([control])}, {quoted([rival])} changes "
        f"{quoted([test.terms.outcome])} by {change} ({100 * test.terms.prob:g}% interval {lower} "
        f"to {upper}). Choosing {quoted([best])} has an expected loss of {_loss(test, best)}{unit}."
    )


def arm_records(test: ABTest) -> list[dict[str, Any]]:
    arms, records = test.learned.statistic, []
    for at, (arm, posterior) in enumerate(test.posterior.items()):
        size = float(arms.weight[at])
        own = {"arm": arm, "size": size, "observed": float(arms.moments.mean[at])}
        own["mean"], (own["lower"], own["upper"]) = (
            posterior.mean,
            posterior.interval(test.terms.prob),
        )
        own |= {"p_best": test.p_best[arm], "expected_loss": test.expected_loss[arm]}
        own["p_beats_control"] = test.p_beats_control.get(arm, math.nan)
        for name, ranges in (("lift", test.lift), ("difference", test.difference)):
            own |= zip(
                (name, f"{name}_lower", f"{name}_upper"), ranges.get(arm, _NONE), strict=True
            )
        records.append(own)
    return records


def record(test: ABTest) -> dict[str, Any]:
    terms, ready = test.terms, not test.shortage
    return {
        "outcome": terms.outcome,
        "kind": test.kind,
        "better": terms.better,
        "prob": terms.prob,
        "control": test.control if ready else None,
        "winner": test.winner if ready else None,
        "sentence": test.sentence,
        "arms": arm_records(test) if ready else [],
        "rows_missing": test.learned.missing,
    }


def summarise(test: ABTest) -> Summary:
    terms, arms = test.terms, test.learned.statistic
    title = f"A/B test of {quoted([terms.outcome])}"
    title += f" being {quoted([terms.event])}" * (terms.event is not None)
    title += f", from {len(test.sources)} tables" * (len(test.sources) > 1)
    missing = left_out(test.learned.missing)
    if missing and test.kind != "mean":
        missing += " If an empty cell means 0, fill it in."
    if test.shortage:
        return Summary(title, list(filter(None, [test.shortage, missing])))

    lines, percent = [], test.kind == "conversion"
    for at, (arm, posterior) in enumerate(test.posterior.items()):
        observed = float(arms.moments.mean[at])
        own = _spelled((observed, *posterior.interval(terms.prob)), percent)
        change = ["control", ""] if arm == test.control else _with_interval(_change(test, arm))
        standing = [_chance(test.p_best[arm]), _loss(test, arm) + " pts" * percent]
        lines.append([arm, f"{arms.weight[at]:,.10g}", *_with_interval(own), *change, *standing])
    interval = f"{100 * terms.prob:g}% interval"
    change_name = "difference" if math.isnan(next(iter(test.lift.values())).median) else "lift"
    header = ["arm", "exposure" if terms.exposure else "n"]
    header += ["rate" if percent or test.kind == "count" else "mean", interval]
    header += [change_name, interval, "P(best)", "expected loss"]
    notes = [_MODELS[test.kind], _spread_note(test), f"{terms.better.capitalize()} is better."]
    notes += [f"Prior: {terms.prior}."] * (terms.prior is not None)
    model = " ".join(filter(None, [*notes, missing]))
    return Summary(title, [test.sentence, Table(header, lines), model])


def _with_interval(texts: list[str]) -> list[str]:
    return [texts[0], f"{texts[1]} to {texts[2]}"]


def _spread_note(test: ABTest) -> str:
    arms = test.learned.statistic
    if test.kind != "count":
        return ""
    if arms.rows.max() <= 1:
        return "Totals cannot show extra spread, so events are taken to be independent."
    if (most := dispersions(arms).max()) < 1.05:
        return ""
    return f"It is widened, approximately, for up to {number(most)} times a Poisson's variance."


def plot(test: ABTest, ax: "Axes | None") -> "Axes":
    from matplotlib.ticker import PercentFormatter

    ranked = sorted(test.arms, key=lambda arm: (arm != test.control, -test.p_best[arm]))
    posteriors, curves, labels = test.posterior, [], []
    with canvas(ax) as axes:
        for arm, colour in zip(ranked[:_MOST_CURVES], COLOURS, strict=False):
            low, high = posteriors[arm].interval(0.999)
            x = np.linspace(low, high, 300)
            density = posteriors[arm].pdf(x)
            curves += axes.plot(x, density, color=colour)
            axes.fill_between(x, density, color=colour, alpha=BAND_OPACITY, linewidth=0)
            role = " (control)" * (arm == test.control and arm.casefold() != "control")
            labels.append(f"{arm}{role}: {_chance(test.p_best[arm])} chance of being best")
        if test.kind == "conversion":
            axes.xaxis.set_major_formatter(PercentFormatter(1.0))
        what = "rate" if test.kind in ("conversion", "count") else "mean"
        top = max(map(crest, posteriors.values())) * (1.1 + 0.09 * len(curves))
        axes.set(xlabel=f"{what} of {test.terms.outcome}", ylabel="density", ylim=(0, top))
        axes.legend(curves, labels, loc="upper left")
    return axes
