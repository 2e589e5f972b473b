"""The manual's site: ``sphinx-build -W -q docs site``."""

import sys
from importlib.metadata import version as installed_version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

project = "Credo"
release = installed_version("credo")
extensions = ["myst_parser", "sphinx.ext.autodoc", "docs.tools.reference"]

myst_heading_anchors = 3
smartquotes = False  # Options such as --json keep their two hyphens.

autodoc_member_order = "bysource"
autodoc_mock_imports = ["arviz"]  # It takes seconds to import.
autodoc_typehints = "none"
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = "Credo"
html_static_path = ["static"]
html_css_files = ["credo.css"]
html_search_scorer = str(Path(__file__).parent / "tools" / "scorer.js")
html_use_index = False
html_copy_source = False
html_show_copyright = False
html_theme_options = {"top_of_page_buttons": []}
