"""Parts of error messages and warnings."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any, NamedTuple


def short_list(items: Sequence[Any], most: int = 8) -> str:
    """List the first few items for a message."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return (", ".join(repr(item) for item in items[:most]) or "none") + more


def did_you_mean(name: str, known: Sequence[str]) -> str:
    """Suggest the name that may have been meant, if there is one."""
    matches = get_close_matches(name, known, n=1)
    return f"Did you mean {matches[0]!r}?" if matches else ""


class Wording(NamedTuple):
    """What messages call the arguments. ``compare`` and the command have their own."""

    y: str = "y"
    y_pred: str = "y_pred"
    sample_weight: str = "sample_weight"
    exposure: str = "exposure="
    max_depth: str = "max_depth"
    auto_depth: str = "max_depth='auto'"
    use_rank: str = "pass score_scale='rank'"
    use_amounts: str = "pass outcome='continuous'"


USUAL_WORDING = Wording()


class DoubtfulInput(UserWarning):
    """Input may have been read other than it was meant, so no gate may pass it."""
