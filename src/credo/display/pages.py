"""One self-contained HTML page, which works offline and keeps users' text as text.

A page's template lives in the ``templates`` folder of the package that makes it. It extends
``base.html``, fills the blocks ``content`` and, if it likes, ``lead``, ``style`` and ``script``,
and may import the macros of ``blocks.html``.
"""

import base64
import hashlib
from functools import cache
from typing import TYPE_CHECKING, Any

from credo.display.summary import TextTable, escaped, harmless, number
from credo.display.writing import writing
from credo.files import PathLike

if TYPE_CHECKING:
    from jinja2 import Environment


def _digest(script: str) -> str:
    """The name by which a content security policy lets this one script run."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


@cache
def _environment(package: str) -> "Environment":
    import jinja2
    from markupsafe import Markup

    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(p) for p in (package, "credo.display")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(digest=_digest, harmless=harmless, number=number)
    environment.filters["text"] = lambda text: Markup(escaped(text))
    environment.tests["table"] = lambda block: isinstance(block, TextTable)
    return environment


def render(package: str, template: str, /, title: str, **values: Any) -> str:
    """The page that ``template`` of ``package`` makes of ``values``.

    Every value is escaped, unless the template marks it ``| safe``, as for a plot's SVG.

    >>> "<h1>a &lt; b</h1>" in render("credo.display", "base.html", title="a < b")
    True
    """
    return _environment(package).get_template(template).render(title=title, **values)


def write_page(page: str, path: PathLike) -> None:
    """Write ``page`` whole, or leave any earlier file as it was."""
    with writing(path) as temporary:
        temporary.write_bytes(page.encode(errors="replace"))
