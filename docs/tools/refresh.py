"""Rewrite pages' outputs and pictures from their own code: ``python -m docs.tools.refresh``."""

import io
import subprocess
import sys
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

from credo.display.plots import styled
from docs.tools.pages import PAGES, Example, examples, scratch_folder
from tests.browser import opened


def save_picture(example: Example, path: Path) -> None:
    """Write the top of the example's report, or else its figure. A palette saves most bytes."""
    file = io.BytesIO()
    if report := example.report():
        with opened(report, 1040, 700) as page:
            file.write(page.screenshot())
    else:
        pyplot.savefig(file, format="png", dpi=110)
    Image.open(file).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def run_commands(example: Example) -> str:
    """What the calls of ``credo`` in a shell block print."""
    program = Path(sys.executable).with_name("credo")
    calls = ([program, *arguments] for arguments in example.commands())
    return "".join(subprocess.check_output(call, encoding="utf-8") for call in calls)


def refresh(page: Path) -> None:
    text, names, outputs = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, []
    # Matplotlib writes the ticks of a log axis as mathematics.
    with scratch_folder(), styled(), pyplot.rc_context({"text.parse_math": True}):
        for example in examples(page):
            if example.language == "sh" and example.output is None:
                continue
            printed = run_commands(example) if example.language == "sh" else example.run(names)
            if example.output is not None:
                outputs.append((example.output_span, printed))
            if example.picture:
                save_picture(example, page.parent / example.picture)
            pyplot.close("all")
    for (start, stop), printed in reversed(outputs):
        text = text[:start] + printed + text[stop:]
    page.write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        if any(example.output is not None or example.picture for example in examples(page)):
            refresh(page)
