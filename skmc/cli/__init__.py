"""The ``skmc`` command: files in, files out, and no statistics of its own."""

from skmc.cli._main import main

__all__ = ["main"]
