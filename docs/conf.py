"""Sphinx settings. Build with ``make docs``."""

import skmc

project = "skmc"
author = "The skmc developers"
copyright = author
release = skmc.__version__

extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3
myst_enable_extensions = ["deflist"]

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "abort_on_example_error": True,
    "capture_repr": (),
    "download_all_examples": False,
    "notebook_extensions": set(),
    "write_computation_times": False,
}

html_theme = "pydata_sphinx_theme"
html_title = "skmc"
html_show_sourcelink = False
html_sidebars = {
    "**": ["sidebar-nav-bs"],
    "index": [],
    "install": [],
    "quickstart": [],
    "benchmarks": [],
}
