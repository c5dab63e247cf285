"""Sphinx's settings. The source folder is the project's root, so that links work as on a forge."""

import tenfold

project = "tenfold"
release = tenfold.__version__
root_doc = "docs/index"
include_patterns = ["README.md", "CONTRIBUTING.md", "docs/*.md"]
extensions = ["myst_parser", "breathe", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"  # Spelt out, the unions of array types would bury the arguments.
breathe_projects = {"tenfold": "../build/doxygen/xml"}
breathe_default_project = "tenfold"
breathe_domain_by_extension = {"h": "c"}
