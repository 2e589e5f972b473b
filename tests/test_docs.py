"""Every example in the README and the manual runs, and prints what its page says."""

import re

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import credo
from docs.tools.pages import PAGES, ROOT, examples, scratch_folder

NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")
INTERVAL = re.compile(rf"interval\s+({NUMBER.pattern})\s+to\s+({NUMBER.pattern})")
DIAGNOSTICS = re.compile(r"R-hat [\d.]+, [\d,]+ effective")

SWITCHING = ROOT / "docs" / "switching.md"

# From 1,000 effective draws, the end of a 95% interval has a standard error of 0.085 sd, and a
# probability has one of at most 0.016. These are about three standard errors of a difference.
SDS, PROBABILITY = 0.35, 0.065


def value(text):
    return float(text.replace(",", ""))


def monte_carlo_errors(shown):
    """How far other draws may move each number, by the sd of its row or its sentence's interval."""
    for paragraph in shown.split("\n\n"):
        header, *_ = lines = paragraph.splitlines() or [""]
        ends = {word[0]: word.end() for word in re.finditer(r"\S+", header)}
        if "sd" not in ends or "97.5%" not in ends:
            interval = INTERVAL.search(paragraph)
            sd = (value(interval[2]) - value(interval[1])) / 4 if interval else 0.0
            for found in NUMBER.finditer(paragraph):
                yield SDS * sd * (paragraph[found.end() : found.end() + 10] != "% interval")
            continue
        chance = ends.get("P(>0)") or ends.get("P(>1)")
        for line in lines:
            cells = {found.end(): value(found[0]) for found in NUMBER.finditer(line)}
            drawn = {*ends.values()} & {*cells} if ends["sd"] in cells else ()
            for end in cells:
                yield (
                    PROBABILITY if end == chance else SDS * cells[ends["sd"]] if end in drawn else 0
                )


def assert_same_output(printed, shown):
    """Another processor rounds differently, so its draws differ by Monte Carlo error."""
    printed, shown = (DIAGNOSTICS.sub("", text) for text in (printed, shown))
    words = (re.sub("--+", "", NUMBER.sub(" # ", text)).split() for text in (printed, shown))
    assert next(words) == next(words)
    figures = NUMBER.findall(printed), NUMBER.findall(shown), monte_carlo_errors(shown)
    for found, stated, error in zip(*figures, strict=True):
        decimals = len(stated.partition(".")[2])
        rounding = 1.5 * 10.0**-decimals if decimals else 0.0
        assert value(found) == pytest.approx(value(stated), abs=max(rounding, error)), printed


@pytest.mark.parametrize(
    "page", list(filter(examples, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_the_examples_run(page, cli):
    names = {"__name__": "__main__"}
    with scratch_folder():
        for example in examples(page):
            pyplot.close("all")
            if example.language == "sh":
                outcomes = [cli(*arguments) for arguments in example.commands()]
                assert not [outcome.err for outcome in outcomes if outcome.status], example.code
                printed = "".join(outcome.out for outcome in outcomes)
            else:
                printed = example.run(names)
            if example.output is not None:
                assert_same_output(printed, example.output)
            if example.picture:
                drawn = example.report().exists() if example.report() else pyplot.get_fignums()
                assert drawn, f"line {example.line} draws no {example.picture}"
    pyplot.close("all")


def table_rows(page):
    """The pieces of code in each cell of each table row."""
    for line in page.read_text(encoding="utf-8").splitlines():
        if line.startswith("| ") and "`" in line:
            cells = re.split(r"(?<!\\)\|", line)[1:-1]
            yield [re.findall("`(.+?)`", cell.replace("\\|", "|")) for cell in cells]


def test_the_calls_in_the_switching_tables_run_and_match_scipy():
    names, matched = {}, 0
    for example in examples(SWITCHING):
        example.run(names)
    for theirs, *_, ours in table_rows(SWITCHING):
        result, *_ = (eval(call, names) for call in ours)
        if isinstance(result, credo.Regression):
            assert result.diagnostics.ok, ours
        elif isinstance(result, credo.Distribution) and ".fit" not in ours[0]:
            peer, x = eval(theirs[0], {"np": np}, vars(stats)), result.sample(rng=0)
            density = peer.logpmf if hasattr(peer, "pmf") else peer.logpdf
            assert result.logpdf(x) == pytest.approx(density(x), rel=1e-10), ours
            matched += 1
    assert matched


def test_each_picture_comes_from_an_example():
    found = (each for page in PAGES for each in examples(page) if each.picture)
    drawn = {each.page.parent / each.picture for each in found}
    assert drawn == {*(ROOT / "docs").rglob("*.png")}


@pytest.mark.parametrize("printed", ["mean 0.53", "mode 0.50", "mean -0.50", "mean 0.50 0.50"])
def test_an_outdated_output_is_noticed(printed):
    assert_same_output("mean 0.51", "mean 0.50")
    with pytest.raises(AssertionError):
        assert_same_output(printed, "mean 0.50")


@pytest.mark.parametrize(
    "shown",
    [
        "   mean    sd  2.5%  97.5%\nx  {:.2f}  0.20  0.61   1.39",
        "by {:.2f} (95% interval 0.61 to 1.39)",
    ],
)
def test_a_drawn_figure_is_judged_in_its_own_sds(shown):
    assert_same_output(shown.format(1.05), shown.format(1))
    with pytest.raises(AssertionError):
        assert_same_output(shown.format(1.1), shown.format(1))
