"""Every example in the README and the manual runs, and prints what its page says."""

import re

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import credo
from docs.tools.pages import PAGES, ROOT, examples, scratch_folder

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")

SWITCHING = ROOT / "docs" / "switching.md"


def assert_same_output(printed, shown):
    """Another processor rounds differently, and so draws differently: the last decimal may move."""
    assert NUMBER.sub(" # ", printed).split() == NUMBER.sub(" # ", shown).split()
    for found, stated in zip(NUMBER.findall(printed), NUMBER.findall(shown), strict=True):
        decimals = len(stated.partition(".")[2])
        last_place = 10.0**-decimals if decimals else 0.0
        assert float(found) == pytest.approx(float(stated), abs=1.5 * last_place), printed


@pytest.mark.parametrize(
    "page", list(filter(examples, PAGES)), ids=lambda page: page.relative_to(ROOT).as_posix()
)
def test_the_examples_run(page, cli):
    names = {"__name__": "__main__"}
    with scratch_folder():
        for example in examples(page):
            pyplot.close("all")
            if example.language == "sh":
                for arguments in example.commands():
                    outcome = cli(*arguments)
                    assert outcome.status == 0, f"credo {arguments}: {outcome.err}"
                continue
            printed = example.run(names)
            if example.output is not None:
                assert_same_output(printed, example.output)
            if example.picture:
                assert pyplot.get_fignums(), f"line {example.line} draws no {example.picture}"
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


def test_each_picture_of_the_tour_comes_from_an_example():
    tour = ROOT / "docs" / "tour"
    drawn = {each.picture for page in tour.glob("*.md") for each in examples(page) if each.picture}
    assert drawn == {file.relative_to(tour).as_posix() for file in tour.glob("pictures/*")}


@pytest.mark.parametrize("printed", ["mean 0.53", "mode 0.50", "mean -0.50", "mean 0.50 0.50"])
def test_an_outdated_output_is_noticed(printed):
    assert_same_output("mean 0.51", "mean 0.50")
    with pytest.raises(AssertionError):
        assert_same_output(printed, "mean 0.50")
