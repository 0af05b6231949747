"""Read the column of outcomes, and match classes with columns of scores."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from skmc._data import MARKERS, brief
from skmc._data._text import (
    NO_NUMBER,
    YES_OR_NO,
    as_text,
    label_key,
    match_names,
    parse_number,
    tidy,
)
from skmc.cli._cells import Cells
from skmc.cli._messages import doubt, note

MAX_CLASSES = 200
_UNKNOWN = NO_NUMBER | {"unknown", "missing", "not known"}
# Beside "minor" and "major", "none" is an outcome.
_MAY_MEAN_NO = {"none", "nil", "-", "--", "–", "—"}
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|totale?|average|mean):?", re.I)


def read_labels(cells: Cells, has_classes: bool) -> Any:
    """Return numbers, or classes if there is a score for each. One class becomes 1."""
    options = cells.options
    if options.positive is None and (
        options.outcome or options.exposure or cells.share_of_numbers == 1
    ):
        return cells.numbers()
    if has_classes:
        return cells.levels(exact=False).astype(object)
    labels = cells.levels()
    found = list(labels.categories)
    is_known = options.positive is not None or {*map(label_key, found)} <= {*YES_OR_NO}
    if not is_known and cells.share_of_numbers > 0.5:
        return cells.numbers()  # which names the cell at fault
    meanings = label_meanings(found, cells.name, options.positive)
    return np.array([*meanings.values(), np.nan])[labels.codes]


def label_meanings(labels: Sequence[Any], name: str, positive: str | None) -> dict:
    """Map each label to 1, 0 or NaN."""
    keys = {label: label_key(label) for label in labels}
    if positive is None and {*keys.values()} <= {*YES_OR_NO}:
        return {label: YES_OR_NO[key] for label, key in keys.items()}
    if positive is None or label_key(positive) not in keys.values():
        raise ValueError(
            f"Column {name!r} holds {brief(labels)}. Say with --positive which of them "
            "the score predicts, or give --score a column for each class."
        )
    wanted = label_key(positive)
    others = {*keys.values()} - {wanted}
    is_yes_or_no = YES_OR_NO.get(wanted) == 1 and any(
        YES_OR_NO.get(k) == 0 for k in others
    )
    unknown = others & (_UNKNOWN if is_yes_or_no else _UNKNOWN - _MAY_MEAN_NO)
    if len(others := others - unknown) > 1:
        is_marked = (
            any(label_key(marker) in others for marker in MARKERS) and len(others) == 2
        )
        tell = doubt if is_yes_or_no and (is_marked or wanted != "1") else note
        tell(
            f"In {name!r}, all of {brief(sorted(others))} count as not {positive!r}. "
            "If one means unknown, name it with --missing."
        )
    return {
        label: np.nan if key in unknown else float(key == wanted)
        for label, key in keys.items()
    }


def is_totals_row(cells: Any, last: Any, summed: list[str], decimal: str) -> bool:
    """Tell whether the last row says that it is a total, or holds the columns' sums.

    ``last`` has all its cells, and ``cells`` only the columns that are read.
    """
    words = {text for text in map(str, last) if _TOTAL.fullmatch(tidy(text))}
    if words and not cells.iloc[:-1].isin(words).any(axis=None):
        return True
    return len(cells) > 10 and all(_ends_in_sum(cells[c], decimal) for c in summed)


def _ends_in_sum(cells: Any, decimal: str) -> bool:
    def number(cell: Any) -> float:
        mark = "," if decimal == "," and isinstance(cell, str) else "."
        return parse_number(as_text(cell), mark) or 0.0

    total = number(cells.iloc[-1])
    if abs(total) <= max(abs(number(cell)) for cell in cells.iloc[:-1][:10]):
        return False
    return bool(np.isclose(sum(map(number, cells.iloc[:-1])), total, rtol=0.002))


def order_scores(labels: Any, scores: list[str]) -> list[str]:
    """Return the score columns in the order of the sorted classes."""
    classes = sorted(labels)
    if not len(scores) == len(classes) <= MAX_CLASSES:
        found = f"--score names {len(scores)} columns, for the classes {brief(classes)}"
        raise ValueError(f"{found}. Give one for each; the limit is {MAX_CLASSES}.")
    named = match_names(classes, scores)
    pairs = (f"{c} = {s}" for c, s in zip(classes, named or scores, strict=True))
    how = "by their names" if named else "in the order given"
    note(f"Classes and scores were matched {how}: {', '.join(pairs)}.")
    return named or scores
