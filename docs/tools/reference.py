"""Sphinx directives that write the reference from the docstrings and the commands' help."""

import inspect
import io
import pkgutil
from collections.abc import Iterator
from contextlib import redirect_stdout
from textwrap import indent
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

import credo
from credo.cli.app import command_modules, run

SECTIONS = {
    "api": "Regression",
    "analysis": "Regression",
    "families": "Regression",
    "regression": "Regression",
    "inference": "Estimates",
    "estimation": "Estimates",
    "beliefs": "Beliefs and decisions",
    "experiments": "Beliefs and decisions",
    "lda": "Topics",
    "processes": "Processes",
    "discrete": "Probability tables",
    "distributions": "Distributions",
    "imputation": "Tables and files",
    "data": "Tables and files",
    "archive": "Tables and files",
    "errors": "Errors",
}
"""The heading for the public names of each package. A package with none fails the build."""

CONSTRUCTED = {
    "credo.Belief",
    "credo.Family",
    "credo.GaussianProcess",
    "credo.ProbabilityTable",
    "credo.StudentTProcess",
}
RESULTS = [
    "credo.inference.diagnostics.verdict.Diagnostics",
    "credo.analysis.estimates.Estimates",
    "credo.analysis.means.Means",
    "credo.analysis.effects.Effects",
    "credo.analysis.survival.curves.Survival",
    "credo.analysis.comparison.loo.Loo",
    "credo.analysis.comparison.compare.Comparison",
    "credo.analysis.comparison.score.Score",
    "credo.analysis.checks.check.Checks",
    "credo.analysis.checks.sensitivity.Sensitivity",
    "credo.inference.evidence.Evidence",
]


def _heading(title: str, rule: str = "-") -> str:
    return f"{title}\n{rule * len(title)}\n"


def _is_distribution(thing: Any) -> bool:
    return isinstance(thing, type) and issubclass(thing, credo.Distribution)


def _place(thing: Any) -> int:
    """Functions come first, then classes, then modules."""
    return 2 if inspect.ismodule(thing) else isinstance(thing, type)


def _entry(name: str) -> str:
    thing = pkgutil.resolve_name(name)
    if inspect.ismodule(thing):
        return f"{_heading(name, '~')}\n.. automodule:: {thing.__name__}\n   :members:\n"
    if not isinstance(thing, type):
        return f".. autofunction:: {name}\n"
    if issubclass(thing, Exception):
        return f".. autoexception:: {name}\n   :show-inheritance:\n"
    # Users get a result from a function, so the arguments that build it are of no use to them.
    signature = "" if _is_distribution(thing) or name in CONSTRUCTED else "()"
    entry = f".. autoclass:: {name}{signature}\n   :members:\n"
    if _is_distribution(thing):  # What dozens of families share is listed once, under their bases.
        return entry + "   :show-inheritance:\n"
    return entry + "   :inherited-members:\n"


def _python() -> Iterator[str]:
    sections: dict[str, list[str]] = {title: [] for title in SECTIONS.values()}
    bases = {}
    for name in sorted(credo.__all__, key=lambda name: (_place(getattr(credo, name)), name)):
        thing = getattr(credo, name)
        home = thing.__name__ if inspect.ismodule(thing) else thing.__module__
        sections[SECTIONS[home.split(".")[1]]].append(f"credo.{name}")
        if _is_distribution(thing):
            bases |= dict.fromkeys(filter(_is_distribution, reversed(thing.__mro__)))
    sections["What distributions share"] = [
        f"{base.__module__}.{base.__name__}" for base in bases if base.__name__ not in credo.__all__
    ]
    for title, names in (sections | {"Results": RESULTS}).items():
        yield _heading(title)
        yield from map(_entry, names)


def _help(*words: str) -> str:
    with redirect_stdout(io.StringIO()) as printed:
        run([*words, "--help"])
    return ".. code-block:: text\n\n" + indent(printed.getvalue(), "   ")


def _commands() -> Iterator[str]:
    yield _help()
    for name in command_modules():
        yield _heading(f"credo {name}")
        yield _help(name)


class Reference(SphinxDirective):
    """``reference:: python`` or ``reference:: commands``."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        self.env.note_reread()
        parts = {"python": _python, "commands": _commands}[self.arguments[0]]()
        return self.parse_text_to_nodes("\n".join(parts), allow_section_headings=True)


def _keep_properties(app: Sphinx, scope: str, name: str, member: Any, *rest: Any) -> bool | None:
    """List a property, such as ``diagnostics``, whose name says all and which has no docstring."""
    return False if isinstance(member, property) and not name.startswith("_") else None


def setup(app: Sphinx) -> dict[str, Any]:
    app.add_directive("reference", Reference)
    app.connect("autodoc-skip-member", _keep_properties)
    return {"parallel_read_safe": True}
