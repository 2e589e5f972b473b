"""Rewrite pages' outputs and pictures from their own code: ``python -m docs.tools.refresh``."""

import io
import sys
from pathlib import Path

from matplotlib import pyplot
from PIL import Image

from credo.display.plots import styled
from docs.tools.pages import PAGES, examples, scratch_folder


def save_picture(path: Path) -> None:
    """Write the current figure with a palette, which takes a third of the bytes."""
    file = io.BytesIO()
    pyplot.savefig(file, format="png", dpi=110)
    Image.open(file).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def refresh(page: Path) -> None:
    text, names, outputs = page.read_text(encoding="utf-8"), {"__name__": "__main__"}, []
    # Matplotlib writes the ticks of a log axis as mathematics.
    with scratch_folder(), styled(), pyplot.rc_context({"text.parse_math": True}):
        for example in examples(page):
            if example.language != "python":
                continue
            printed = example.run(names)
            if example.output is not None:
                outputs.append((example.output_span, printed))
            if example.picture:
                save_picture(page.parent / example.picture)
            pyplot.close("all")
    for (start, stop), printed in reversed(outputs):
        text = text[:start] + printed + text[stop:]
    page.write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        if any(example.output is not None or example.picture for example in examples(page)):
            refresh(page)
