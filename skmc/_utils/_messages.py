"""Parts of error messages and warnings."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple


def short_list(items: Sequence[Any], most: int = 8) -> str:
    """Format items for a message, as in "'a', 'b' and 3 more"."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return (", ".join(repr(item) for item in items[:most]) or "none") + more


def did_you_mean(name: str, known: Sequence[str]) -> str:
    """Return "Did you mean ...?" with the closest known name; "" if none is close."""
    matches = get_close_matches(name, known, n=1)
    return f"Did you mean {matches[0]!r}?" if matches else ""


class Wording(NamedTuple):
    """The names of arguments, and advice about them, as messages should spell them.

    The defaults suit ``audit``. ``compare`` and the command line pass their own.
    """

    y: str = "y"
    y_pred: str = "y_pred"
    sample_weight: str = "sample_weight"
    exposure: str = "exposure="
    max_depth: str = "max_depth"
    auto_depth: str = "max_depth='auto'"
    use_logit: str = "pass score_scale='logit'"
    drop_logit: str = "leave out score_scale='logit'"
    use_rank: str = "pass score_scale='rank'"
    use_amounts: str = "pass outcome='continuous'"
    pos_label: str = "pos_label"
    groups: str = "groups="
    columns: str = "subgroups="  # the argument that names the columns to use


USUAL_WORDING = Wording()
