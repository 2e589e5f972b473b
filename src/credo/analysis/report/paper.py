"""A table of one or several fits side by side, for a paper."""

import re
from dataclasses import dataclass
from pathlib import Path

from credo.analysis.result import named_fits
from credo.display.summary import Summarised, Summary, TextTable, cell, harmless
from credo.display.writing import writing
from credo.errors import require_choice
from credo.files import PathLike
from credo.inference.results import METHODS
from credo.numerics.keywords import strict
from credo.regression.context import COLLINEAR
from credo.regression.fit import FittedRegression

FORMATS = {"md": "markdown", "tex": "latex", "html": "html"}
_LATEX = {c: "\\" + c for c in "#$%&_{}"} | {"[": "{[}", "]": "{]}", "*": "{*}"}
_NAMED = "backslash", "asciitilde", "asciicircum", "bar", "less", "greater"
_LATEX |= {c: f"\\text{name}{{}}" for c, name in zip("\\~^|<>", _NAMED, strict=True)}


@dataclass(frozen=True, repr=False)
class PaperTable(Summarised):
    """The ``cells``, whose rows from ``rule`` on describe the fits, and the ``note`` below them."""

    cells: TextTable
    rule: int
    note: str

    def summary(self) -> Summary:
        return Summary("Estimates", [self.cells, self.note])

    def markdown(self) -> str:
        """A pipe table, as Pandoc and GitHub read it."""

        def plain(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|$~^&@])", r"\\\1", harmless(text))

        head, *rows = ([*map(plain, row)] for row in (self.cells.header, *self.cells.rows))
        lines = (
            f"| {' | '.join(row)} |" for row in (head, [":--", *["--:"] * len(head[1:])], *rows)
        )
        return "\n".join([*lines, "", plain(self.note), ""])

    def latex(self) -> str:
        """A ``tabular``, which needs the package booktabs."""

        def plain(text: str) -> str:
            escaped = harmless(text).translate(str.maketrans(_LATEX))
            return re.sub(r"(?<!\w)-(?=\d)", "$-$", escaped)

        head, *rows = (
            " & ".join(map(plain, row)) + r" \\" for row in (self.cells.header, *self.cells.rows)
        )
        start = rf"\begin{{tabular}}{{l{'r' * len(self.cells.header[1:])}}}"
        body = [head, r"\midrule", *rows[: self.rule], r"\midrule", *rows[self.rule :]]
        end = [r"\end{tabular}", "", rf"{{\footnotesize {plain(self.note)}}}", ""]
        return "\n".join([start, r"\toprule", *body, r"\bottomrule", *end])

    def html(self) -> str:
        """A fragment for a page, which a word processor also opens."""
        return self._repr_html_().encode("ascii", "xmlcharrefreplace").decode() + "\n"

    def save(self, path: PathLike) -> None:
        """Write it in the format that the name ends with: .md, .tex or .html."""
        require_choice("table format", suffix := Path(path).suffix.lstrip(".").lower(), FORMATS)
        with writing(path) as temporary:
            temporary.write_text(getattr(self, FORMATS[suffix])(), "utf-8")


@strict
def paper_table(
    *fits: object, uncertainty: str = "interval", prob: float | None = None
) -> PaperTable:
    """Each fit's parameters, with their ``uncertainty`` as an "interval" or an "sd".

    Give the fits one by one, as a list, or as a dict that names them.

    >>> import credo
    >>> fit = credo.regress("y ~ x", {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}, method="mle")
    >>> paper_table(fit, uncertainty="sd").markdown().splitlines()[3]
    '| x | 1.10 (0.52) |'
    """
    require_choice("uncertainty", uncertainty, ("interval", "sd"))
    named = named_fits(fits, least=1, numbered=True)
    prob = next(iter(named.values())).prob if prob is None else prob
    figures = [_figures(fit, uncertainty, prob) for fit in named.values()]
    slopes = {n for fit in named.values() for n in fit.model.names[: fit.model.coefficient_count]}
    names = sorted(dict.fromkeys(n for own in figures for n in own), key=lambda n: n not in slopes)
    facts = [_facts(fit) for fit in named.values()]
    about = dict.fromkeys(key for own in facts for key in own)
    rows = [[name, *(own.get(name, "") for own in figures)] for name in names]
    rows += [[key, *(own.get(key, "") for own in facts)] for key in about]
    sampled = {fit.answer.estimate is None for fit in named.values()}
    middle = " or ".join("posterior means" if own else "estimates" for own in sorted(sampled))
    spread = " or ".join("sds" if own else "standard errors" for own in sorted(sampled))
    spread = f"{100 * prob:.4g}% intervals" if uncertainty == "interval" else spread
    note = f"{middle.capitalize()}, with {spread}."
    for name, fit in named.items():
        note += f" {name} failed its checks." * (not fit.diagnostics.ok)
        note += "".join(f" {name}: {own}" for own in fit.notes if own.endswith(COLLINEAR))
    return PaperTable(TextTable(["", *named], rows), len(names), note)


def _figures(fit: FittedRegression, uncertainty: str, prob: float) -> dict[str, str]:
    model, found = fit.model, {}
    shown = [j for j in fit.reported if not model.population_size <= j < model.size]
    for name, value, sd, low, high, *_ in zip(*fit._columns(prob, shown).values(), strict=True):
        ends = f" [{cell(low, sd)}, {cell(high, sd)}]"
        beside = ends if uncertainty == "interval" else f" ({cell(sd, sd)})"
        found[name] = cell(value, sd) + beside * bool(sd > 0)
    return found


def _facts(fit: FittedRegression) -> dict[str, str]:
    design = fit.model.design
    facts = {"Outcome": design.outcome_name, "Family": fit.family, "Method": METHODS[fit.method]}
    terms = (own.term for own in fit.model.grouped)
    groups = {f"Groups: {term.name}": f"{len(term.levels):,}" for term in terms}
    return facts | {"Rows": f"{design.rows_used:,}"} | groups
