"""Print the command's notes on standard error, so that standard output stays data."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm

from skmc._frames._columns import TimeZoneError
from skmc._render._words import printable
from skmc._utils._arrays import RowError
from skmc._utils._messages import Wording

WORDING = Wording(
    y="The label",
    y_pred="The score",
    sample_weight="--weight",
    exposure="--exposure",
    max_depth="--max-depth",
    auto_depth="The search",
    use_logit="use --logit",
    drop_logit="leave out --logit",
    use_rank="use --rank",
    pos_label="--positive",
    groups="--groups",
    columns="--subgroups",
    use_amounts="give --outcome continuous; else see --missing and --positive",
)
_records: list[list[str]] = []


def note(text: str) -> None:
    """Print a message on standard error, and add it to any `recorded_notes`."""
    for record in _records:
        record.append(text)
    tqdm.write(f"skmc: {printable(text)}", file=sys.stderr)


@contextmanager
def recorded_notes() -> Iterator[list[str]]:
    """Yield a list that gathers the notes, so that a report can repeat them."""
    _records.append([])
    try:
        yield _records[-1]
    finally:
        _records.pop()


@contextmanager
def locate_row_errors(places: Any) -> Iterator[None]:
    """Re-raise a RowError as a ValueError that gives the row's number in the file.

    ``places`` is an index of those numbers, named "line" or "row". A TimeZoneError
    gets the advice that suits a command.
    """
    try:
        yield
    except RowError as error:
        place = f"on {places.name} {places[error.position]}"
        raise ValueError(error.at(place)) from None
    except TimeZoneError as error:
        advice = "Write them without it, or start again with --time-zone."
        if error.had_zone:
            advice = "Name their zone with --time-zone."
        raise ValueError(f"{error.cause} {advice}") from None
