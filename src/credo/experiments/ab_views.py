"""An A/B/n test in words, tables and a picture."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from credo.beliefs.belief_plot import crest
from credo.display.plots import BAND_OPACITY, COLOURS, canvas
from credo.display.summary import Summary, TextTable, number
from credo.errors import ParameterError, quoted
from credo.experiments.ab_analysis import ABAnalysis, Contrast
from credo.experiments.posteriors import dispersions
from credo.statistics.batch import left_out

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MODELS = {
    "conversion": "Conversions: each rate has a Beta posterior.",
    "count": "Counts: each rate has a Gamma posterior.",
    "mean": "Measurements: each mean has a Student-t posterior, with a spread of its own.",
    "revenue": "Amounts that are often 0, such as revenue: each mean has a Gamma posterior, which "
    "approximates the Bayesian bootstrap and assumes no shape for the amounts.",
}
_NONE = Contrast(math.nan, math.nan, math.nan)
_MOST_CURVES = len(COLOURS)


def _chance(p: float) -> str:
    return ">99.9%" if p > 0.999 else "<0.1%" if p < 0.001 else f"{p:.1%}"


def _spelled(values: Iterable[float], percent: bool, signed: bool = False) -> list[str]:
    """A centre and the ends of its interval, to the figures that the interval's width deserves."""
    centre, lower, upper = (value * (100 if percent else 1) for value in values)
    texts = (number(v, (upper - lower) / 4) for v in (centre, lower, upper))
    return [f"{'+' * (signed and text[0] != '-')}{text}{'%' * percent}" for text in texts]


def _change(test: ABAnalysis, arm: str, relative: bool = True) -> list[str]:
    """The arm's lift if that is wanted and it has one, or else its difference."""
    if not relative or math.isnan(test.lift[arm].median):
        points = test.kind == "conversion"
        return [t.replace("%", " pts") for t in _spelled(test.difference[arm], points, True)]
    return _spelled(test.lift[arm], percent=True, signed=True)


def _loss(test: ABAnalysis, arm: str) -> str:
    loss = test.expected_loss[arm]
    return number(100 * loss if test.kind == "conversion" else loss, digits=2)


def _bar(test: ABAnalysis) -> str:
    """The threshold, to as many places as tell it from certainty."""
    places = -math.floor(math.log10(1 - test.threshold + 1e-12)) - 1
    return f"{test.threshold:.{max(places, 1)}%}"


def sentence(test: ABAnalysis) -> str:
    if test.shortage or not test.diagnostics.ok:
        return test.shortage or test.diagnostics.verdict
    best, control = test.best, test.control
    chance = _chance(test.p_best[best])
    if test.winner is None:
        verdict = f"No clear winner yet: {quoted([best])} leads, and is {chance} likely to be best."
    else:
        verdict = f"{quoted([best])} wins, and is {chance} likely to be best."
    if test.threshold > test.settings.prob:
        why = "many segments" if test.parent else "looking again and again"
        verdict += f" A winner needs {_bar(test)}, to allow for {why}."
    rival = max(test.p_best.keys() - {control}, key=lambda arm: (test.p_best[arm], arm))
    change, lower, upper = _change(test, rival, relative=test.kind != "mean")
    unit = " percentage points" * (test.kind == "conversion")
    interval = f"{100 * test.settings.prob:g}% interval {lower} to {upper}"
    return (
        f"{verdict} Against {quoted([control])}, {quoted([rival])} changes "
        f"{quoted([test.settings.outcome])} by {change} ({interval}). Choosing {quoted([best])} "
        f"has an expected loss of {_loss(test, best)}{unit}."
    )


def arm_records(test: ABAnalysis) -> list[dict[str, object]]:
    arms, records = test.statistics, []
    for at, (arm, posterior) in enumerate(test.posterior.items()):
        size = float(arms.weight[at])
        own = {"arm": arm, "size": size, "observed": float(arms.moments.mean[at])}
        own["mean"] = posterior.mean
        own["lower"], own["upper"] = posterior.interval(test.settings.prob)
        own |= {"p_best": test.p_best[arm], "expected_loss": test.expected_loss[arm]}
        own["p_beats_control"] = test.p_beats_control.get(arm, math.nan)
        for name, ranges in (("lift", test.lift), ("difference", test.difference)):
            own |= zip(
                (name, f"{name}_lower", f"{name}_upper"), ranges.get(arm, _NONE), strict=True
            )
        records.append(own)
    return records


def segment_records(test: ABAnalysis) -> list[dict[str, object]]:
    records = [
        {"segment": name} | arm | {"winner": arm["arm"] == part.winner}
        for name, part in test.segments.items()
        if not part.shortage
        for arm in arm_records(part)
    ]
    if not records:
        raise ParameterError("No segment has enough rows to compare. Name a column with segment=.")
    return records


def record(test: ABAnalysis) -> dict[str, object]:
    settings, ready = test.settings, not test.shortage
    return {
        "outcome": settings.outcome,
        "kind": test.kind,
        "better": settings.better,
        "prob": settings.prob,
        "threshold": test.threshold,
        "control": test.control if ready else None,
        "winner": test.winner if ready else None,
        "sentence": sentence(test),
        "split": test.diagnostics._asdict(),
        "arms": arm_records(test) if ready else [],
        "variance_explained": test.adjustment.explained if ready and test.adjustment else None,
        "segments": {name: record(part) for name, part in test.segments.items()},
        "heterogeneity": test.heterogeneity,
        "rows_missing": test.missing,
    }


def summarise(test: ABAnalysis, tables: int) -> Summary:
    settings = test.settings
    title = f"A/B test of {quoted([settings.outcome])}"
    title += f" being {quoted([settings.event])}" * (settings.event is not None)
    title += f", from {tables} tables" * (tables > 1)
    missing = left_out(test.missing)
    if missing and test.kind != "mean" and settings.blanks is None:
        missing += ' If an empty outcome means 0, use blanks="zero".'
    if test.shortage:
        return Summary(title, list(filter(None, [test.shortage, missing])))
    notes = [_model_note(test), f"{settings.better.capitalize()} is better."]
    notes += [f"Prior: {settings.prior}."] * (settings.prior is not None)
    notes += ["A blank counts as 0."] * (settings.blanks == "zero")
    notes += [test.diagnostics.verdict * test.diagnostics.ok, missing]
    arms = TextTable(_header(test), _lines(test))
    return Summary(title, [sentence(test), arms, *_segments(test), " ".join(filter(None, notes))])


def _has_lifts(test: ABAnalysis) -> bool:
    return not math.isnan(next(iter(test.lift.values())).median)


def _header(test: ABAnalysis, relative: bool = True) -> list[str]:
    interval = f"{100 * test.settings.prob:g}% interval"
    figure = "rate" if test.kind in ("conversion", "count") else "mean"
    header = ["arm", "exposure" if test.settings.exposure else "n"]
    header += ["adjusted" if test.adjustment else figure, interval]
    change = "lift" if relative and _has_lifts(test) else "difference"
    return [*header, change, interval, "P(best)", "expected loss"]


def _lines(test: ABAnalysis, relative: bool = True) -> list[list[str]]:
    lines, arms, percent = [], test.statistics, test.kind == "conversion"
    for at, (arm, posterior) in enumerate(test.posterior.items()):
        centre = float(posterior.mean if test.adjustment else arms.moments.mean[at])
        own = _spelled((centre, *posterior.interval(test.settings.prob)), percent)
        change = ["control", ""]
        if arm != test.control:
            change = _with_interval(_change(test, arm, relative))
        standing = [_chance(test.p_best[arm]), _loss(test, arm) + " pts" * percent]
        lines.append([arm, f"{arms.weight[at]:,.10g}", *_with_interval(own), *change, *standing])
    return lines


def _segments(test: ABAnalysis) -> list[str | TextTable]:
    ready = {name: part for name, part in test.segments.items() if not part.shortage}
    few = quoted(name for name in test.segments if name not in ready)
    notes = [f"There are too few rows to compare in {few}."] * bool(few)
    if not ready:
        return [*notes]
    relative = test.kind != "mean" and all(map(_has_lifts, ready.values()))
    lines = [
        [name * (not at), *line[:3], *line[4:7], "wins" * (line[0] == part.winner)]
        for name, part in ready.items()
        for at, line in enumerate(_lines(part, relative))
    ]
    header = _header(part := next(iter(ready.values())), relative)
    header = [str(test.settings.segment), *header[:3], *header[4:7], ""]
    notes.insert(0, f"A winner within a segment needs {_bar(part)}, as there are several.")
    if not math.isnan(chance := test.heterogeneity):
        how = "more" if chance < 1 - test.settings.prob else "no more"
        p = "< 0.001" if chance < 0.001 else f"= {chance:.2g}"
        notes.insert(0, f"The effect differs between segments {how} than chance explains (p {p}).")
    return [" ".join(notes), TextTable(header, lines, labels=2, remarks=1)]


def _with_interval(texts: list[str]) -> list[str]:
    return [texts[0], f"{texts[1]} to {texts[2]}"]


def _model_note(test: ABAnalysis) -> str:
    arms, model = test.statistics, _MODELS[test.kind]
    if test.adjustment is not None:
        return (
            f"Each mean is adjusted for {quoted(test.settings.covariate)} (CUPED), which removes "
            f"{test.adjustment.explained:.0%} of the variance, and has an approximate Student-t "
            "posterior."
        )
    if test.kind == "count" and arms.rows.max() <= 1:
        return f"{model} Totals cannot show extra spread, so events are taken to be independent."
    if test.kind == "count" and (most := dispersions(arms).max()) >= 1.05:
        times = f"up to {number(most)} times a Poisson's variance"
        return f"{model} It is widened, approximately, for {times}."
    return model


def plot(test: ABAnalysis, ax: "Axes | None") -> "Axes":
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
        axes.set(xlabel=f"{what} of {test.settings.outcome}", ylabel="density", ylim=(0, top))
        axes.legend(curves, labels, loc="upper left")
    return axes
