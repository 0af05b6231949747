"""Every public name is documented in full, and listed in the manual."""

import importlib
import inspect
import re
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

PACKAGES = [
    "",
    ".datasets",
    ".exceptions",
    ".export",
    ".losses",
    ".metrics",
    ".model_selection",
    ".theory",
]
PUBLIC = {
    name: getattr(module, name)
    for module in (importlib.import_module(f"skmc{name}") for name in PACKAGES)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_has_every_argument_and_an_example(name):
    sections = NumpyDocString(inspect.getdoc(PUBLIC[name]))
    # A result has its arguments as attributes.
    described = [
        entry.name.lstrip("*")
        for entry in sections["Parameters"] or sections["Attributes"]
    ]
    is_warning = inspect.isclass(PUBLIC[name]) and issubclass(PUBLIC[name], Warning)
    parameters = [] if is_warning else inspect.signature(PUBLIC[name]).parameters
    arguments = [p for p in parameters if p[0] != "_"]
    assert described == arguments
    assert any(">>>" in line for line in sections["Examples"])


def test_the_api_page_lists_the_public_names():
    page = (Path(__file__).parents[1] / "docs" / "api.rst").read_text()
    assert set(re.findall(r"^   (\w+)$", page, re.MULTILINE)) == set(PUBLIC)
