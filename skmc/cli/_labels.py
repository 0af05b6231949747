"""Read the column of outcomes, and match classes with columns of scores."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from skmc._dataset._diagnostics import MARKERS
from skmc._dataset._labels import warn_of_other_titles
from skmc._utils._messages import short_list
from skmc._utils._names import match_names
from skmc.cli.io._cells import Cells
from skmc.cli.io._messages import doubt, note
from skmc.cli.io._text import MISSING_MARKERS, YES_OR_NO, label_key

MAX_CLASSES = 200
_UNKNOWN = MISSING_MARKERS | {"unknown", "missing", "not known"}
# Beside "minor" and "major", "none" is an outcome.
_MAY_MEAN_NO = {"none", "nil", "-", "--", "–", "—"}
_CENSORED = re.compile(r"alive|living|none|ltfu|(censored|lost|withdr[ae]w).*")


def read_labels(cells: Cells, has_classes: bool) -> Any:
    """Parse the --label column into y.

    The result is numbers, or class labels if ``has_classes``. Text with one score
    becomes 1 for the positive label, NaN for unknown, and 0 for the others.
    """
    options = cells.options
    if options.positive is None and (
        options.outcome or options.exposure or cells.share_of_numbers == 1
    ):
        return cells.numbers()
    if has_classes:
        return cells.categorical(exact=False).astype(object)
    labels = cells.categorical()
    found = list(labels.categories)
    is_known = options.positive is not None or {*map(label_key, found)} <= {*YES_OR_NO}
    if not is_known and cells.share_of_numbers > 0.5:
        return cells.numbers()  # raises an error that names the bad cell
    if options.command == "monitor" and options.positive:
        are_known = bool(options.negative)
        _check_negative_labels(found, cells)
        # A batch may have no event. But with several labels that are not known to
        # mean no, --positive is more likely misspelt.
        if len(found) == 1 or are_known:
            found.append(options.positive)
    meanings = label_meanings(found, cells.name, options.positive)
    return np.array([*map(meanings.get, labels.categories), np.nan])[labels.codes]


def _check_negative_labels(labels: list[str], cells: Cells) -> None:
    """Refuse negative labels that a monitor's earlier files did not have.

    The first ones seen are stored in ``options.negative``. A new one may be a typo, and
    a batch that was counted cannot be taken back.
    """
    options = cells.options
    keys = {*map(label_key, labels)} - {label_key(options.positive)} - _UNKNOWN
    known = {*options.negative}
    if YES_OR_NO.get(label_key(options.positive)) != 0:
        known |= {key for key, meaning in YES_OR_NO.items() if not meaning}
    if options.negative and (new := sorted(keys - known)):
        raise ValueError(
            f"Column {cells.name!r} holds {short_list(new)}, which earlier files did "
            f"not. Write {options.positive!r} for an event. Name labels that mean no "
            "with --negative, and those that mean unknown with --missing."
        )
    options.negative = options.negative or sorted(keys)


def read_events(cells: Cells) -> np.ndarray:
    """Parse the --label column of survival data into event codes.

    0 is censored, 1 is the event of interest, and 2 is a competing event. Numeric codes
    are kept as they are, unless --positive names the event.
    """
    positive = cells.options.positive
    if positive is None and cells.share_of_numbers > 0.5:
        return cells.numbers()
    labels = cells.categorical()
    keys = [label_key(label) for label in labels.categories]
    wanted = None if positive is None else label_key(positive)
    events = [1 if key == wanted else _event_code(key, wanted is None) for key in keys]
    if YES_OR_NO.get(wanted or "") == 0:  # the column marks censoring
        events = [
            0 if YES_OR_NO.get(k) else e for k, e in zip(keys, events, strict=True)
        ]
    others = [key for key, event in zip(keys, events, strict=True) if event == 2]
    if 1 not in events or (others and (0 not in events or wanted is None)):
        raise ValueError(
            f"Column {cells.name!r} holds {short_list(list(labels.categories))}. Mark "
            "censored rows with 0, no or censored, and name the event with --positive."
        )
    if others:
        note(
            f"In {cells.name!r}, {short_list(others)} count as competing events. If "
            "one means that follow-up ended without an event, write 0 for it."
        )
    return np.array([*events, np.nan], float)[labels.codes]


def _event_code(key: str, may_be_yes: bool) -> float:
    """Return a label's event code: 0 if censored, NaN if unknown, and else 2.

    With ``may_be_yes``, a word for "yes" gives 1.
    """
    if _CENSORED.fullmatch(key) or YES_OR_NO.get(key) == 0:
        return 0
    if may_be_yes and YES_OR_NO.get(key) == 1:
        return 1
    return np.nan if key in _UNKNOWN else 2


def label_meanings(labels: Sequence[Any], name: str, positive: str | None) -> dict:
    """Map each label to 1 if it is positive, NaN if it means unknown, and else 0."""
    keys = {label: label_key(label) for label in labels}
    if positive is None and {*keys.values()} <= {*YES_OR_NO}:
        return {label: YES_OR_NO[key] for label, key in keys.items()}
    if positive is None or label_key(positive) not in keys.values():
        raise ValueError(
            f"Column {name!r} holds {short_list(labels)}. Say with --positive which of "
            "them the score predicts, or give --score a column for each class."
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
            f"In {name!r}, all of {short_list(sorted(others))} count as not "
            f"{positive!r}. If one means unknown, name it with --missing."
        )
    return {
        label: np.nan if key in unknown else float(key == wanted)
        for label, key in keys.items()
    }


def order_scores(labels: Any, scores: list[str]) -> list[str]:
    """Return the score columns in the order of the sorted classes."""
    classes = sorted(labels)
    if not len(scores) == len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"--score names {len(scores)} columns, for the classes "
            f"{short_list(classes)}. Give one for each; the limit is {MAX_CLASSES}."
        )
    named = match_names(classes, scores)
    if not named:
        warn_of_other_titles(classes, scores)
    pairs = (f"{c} = {s}" for c, s in zip(classes, named or scores, strict=True))
    how = "by their names" if named else "in the order given"
    note(f"Classes and scores were matched {how}: {', '.join(pairs)}.")
    return named or scores
