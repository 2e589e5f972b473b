"""Find the examples in a Markdown page, and run them."""

import io
import re
import shlex
import shutil
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_EXAMPLE = re.compile(
    r"^```(?P<language>python|sh)\n(?P<code>.*?)^```\n"
    r"(?:\n```output\n(?P<output>.*?)^```\n)?"
    r"(?:\n!\[[^\]]*\]\((?P<picture>(?:docs/)?pictures/[^)]+)\))?",
    re.MULTILINE | re.DOTALL,
)


class Example(NamedTuple):
    """A block of code, with the ``output`` block and the picture that follow it, if any do."""

    page: Path
    line: int
    language: str
    code: str
    output: str | None
    output_span: tuple[int, int]
    picture: str | None

    def run(self, names: dict[str, Any]) -> str:
        """Run a Python block among ``names``, and give what it prints."""
        # The blank lines make a traceback point at the page's own line.
        code = compile("\n" * self.line + self.code, str(self.page), "exec")
        with redirect_stdout(io.StringIO()) as printed:
            exec(code, names)
        return printed.getvalue()

    def report(self) -> Path | None:
        """The HTML page that the block writes, if it names one."""
        found = re.search(r'"(\w+\.html)"', self.code)
        return Path(found[1]) if found else None

    def commands(self) -> list[list[str]]:
        """The arguments of each call of ``credo`` in a shell block."""
        lines = self.code.replace("\\\n", " ").splitlines()
        calls = [shlex.split(line.removeprefix("uv run "), comments=True) for line in lines]
        return [words[1:] for words in calls if words[:1] == ["credo"]]


def examples(page: Path) -> list[Example]:
    text = page.read_text(encoding="utf-8")
    return [
        Example(
            page,
            text.count("\n", 0, found.start()) + 1,
            *found.group("language", "code", "output"),
            found.span("output"),
            found["picture"],
        )
        for found in _EXAMPLE.finditer(text)
    ]


@contextmanager
def scratch_folder() -> Iterator[None]:
    """Work in an empty folder that has a copy of ``examples``."""
    with TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        yield
