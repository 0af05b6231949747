"""Notes and progress, on standard error so that standard output stays data."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from skmc._progress import progress_bar
from skmc._render._words import printable


def note(text: str) -> None:
    tqdm.write(f"skmc: {printable(text)}", file=sys.stderr)


def on_terminal() -> bool:
    return sys.stderr.isatty()


def rows_bar(title: str) -> tqdm:
    return progress_bar(on_terminal(), title, "row")


@contextmanager
def needs(extra: str, what: str) -> Iterator[None]:
    """Name the extra to install, if an import fails."""
    try:
        yield
    except ImportError as error:
        raise ImportError(
            f"{what} needs {error.name or 'more packages'}. Install skmc with its "
            f"'{extra}' extra."
        ) from None
