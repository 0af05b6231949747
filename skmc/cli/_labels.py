"""Read the column of outcomes, and match classes with columns of scores."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skmc._data import brief
from skmc.cli._cells import Cells
from skmc.cli._messages import note
from skmc.cli._numbers import NO_NUMBER, parse_number
from skmc.cli._sheets import simplified, tidy

MAX_CLASSES = 200
_YES = {
    "1",
    "1.0",
    "yes",
    "y",
    "true",
    "t",
    "ja",
    "wahr",
    "oui",
    "vrai",
    "sí",
    "si",
    "sim",
    "verdadero",
}
_NO = {
    "0",
    "0.0",
    "no",
    "n",
    "false",
    "f",
    "nein",
    "falsch",
    "non",
    "faux",
    "não",
    "falso",
}


def read_labels(cells: Cells, options: Namespace) -> pd.Series:
    """Return numbers, or classes if there is a score for each. One class becomes 1."""
    if len(options.score) > 1:
        is_number = cells.share_of_numbers() == 1
        return pd.Series(
            cells.numbers() if is_number else cells.levels().astype(object)
        )
    if options.positive is None and (options.outcome or cells.share_of_numbers() == 1):
        return pd.Series(cells.numbers())
    labels = cells.levels(exact=True)
    meaning = label_meanings(list(labels.categories), cells.name, options.positive)
    if meaning is None:
        if cells.share_of_numbers() > 0.5:
            return pd.Series(cells.numbers())  # which names the cell at fault
        raise unknown_labels(cells.name, list(labels.categories))
    return pd.Series(np.array([*meaning.values(), np.nan])[labels.codes])


def label_meanings(
    labels: Sequence[Any], name: str, positive: str | None
) -> dict[Any, float] | None:
    """Map each label to 1, 0 or NaN; None if it is not clear which is which."""

    def key(label: Any) -> Any:
        number = parse_number(text := tidy(str(label)), ".")
        return text.casefold() if number is None else f"{number:.15g}"

    if positive is None:
        if not all(key(label) in _YES | _NO | NO_NUMBER for label in labels):
            return None
        return {
            label: np.nan if key(label) in NO_NUMBER else float(key(label) in _YES)
            for label in labels
        }
    if key(positive) not in map(key, labels):
        raise ValueError(
            f"--positive is {positive!r}, but {name!r} holds {brief(labels)}."
        )
    if len(others := sorted({key(label) for label in labels} - {key(positive)})) > 1:
        note(f"In {name!r}, all of {brief(others)} count as not {positive!r}.")
    return {label: float(key(label) == key(positive)) for label in labels}


def unknown_labels(name: str, labels: Sequence[Any]) -> ValueError:
    return ValueError(
        f"Column {name!r} holds {brief(labels)}. Say with --positive which of them the "
        "score "
        "predicts, or give --score a column for each class."
    )


def order_scores(labels: Any, scores: list[str]) -> list[str]:
    """Return the score columns in the order of the sorted classes."""
    classes = sorted(labels)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"There are {len(classes):,} classes, and the limit is {MAX_CLASSES}."
        )
    if len(classes) != len(scores):
        raise ValueError(
            f"--score names {len(scores)} columns, but there are {len(classes)} "
            f"classes: {brief(classes)}."
        )
    words = [
        simplified(f"{label:g}" if isinstance(label, float) else label)
        for label in classes
    ]
    # "very high" must claim its column before "high" does.
    column_of, free = {}, list(scores)
    for word in sorted(words, key=len, reverse=True):
        named = [
            s
            for s in free
            if re.search(rf"(?<![^\W\d]){re.escape(word)}(?!\w)", simplified(s))
        ]
        if len(named) == 1:
            column_of[word] = named[0]
            free.remove(named[0])
    ordered = scores if free else [column_of[word] for word in words]
    how = "in the order given" if free else "by their names"
    note(
        f"Classes and scores were matched {how}: "
        + ", ".join(f"{w} = {s}" for w, s in zip(words, ordered, strict=True))
        + "."
    )
    return ordered
