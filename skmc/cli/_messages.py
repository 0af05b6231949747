"""Notes, on standard error so that standard output stays data."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from skmc._data import RowError
from skmc._render._words import printable


def note(text: str) -> None:
    tqdm.write(f"skmc: {printable(text)}", file=sys.stderr)


@contextmanager
def naming_places(places: Any) -> Iterator[None]:
    """Give a wrong value's place in the file, from an index named "line" or "row"."""
    try:
        yield
    except RowError as error:
        place = f"on {places.name} {places[error.position]}"
        raise ValueError(error.at(place)) from None
