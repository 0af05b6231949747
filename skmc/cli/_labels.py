"""Read the column of outcomes, and match classes with columns of scores."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from skmc._dataset._labels import another_order_is_likelier
from skmc._utils._messages import short_list
from skmc._utils._names import match_names, names_by_word
from skmc.cli.io._cells import Cells
from skmc.cli.io._messages import note
from skmc.cli.io._text import MISSING_MARKERS, YES_OR_NO, label_key

MAX_CLASSES = 200
_UNKNOWN = MISSING_MARKERS | {"unknown", "missing", "not known"}
# Beside "minor" and "major", "none" is an outcome.
_MAY_MEAN_NO = {"none", "nil", "-", "--", "–", "—"}
# Labels that may be an outcome, or may say that it is not known.
_MAY_MEAN_UNKNOWN = re.compile(
    r"-1|-9+|99+|pending|open|ongoing|in progress|tbd|unk|unsure|unclear|refused"
    r"|un(resolved|decided|determined|label+ed)|don.?t know|no (answer|data|response)"
    r"|not (available|recorded|stated|sure)|#\w+[!?]|#div/0!"
)
_CENSORED = re.compile(
    r"alive|living|none|ltfu|no event|event[ -]free|cens\.?"
    r"|(right[ _-]?)?censor.*|(lost|withdr[ae]w).*"
)
_COMPETING = re.compile(
    r"(other[ _-])?(death|dead|died|deceased)([ _,-].*)?|competing.*"
    r"|relapsed?|recurrence|progression|transplant(ed)?"
)
_EVENT_CODE = re.compile("[1-8]")  # 9, 99 and -1 often mean unknown


def read_labels(cells: Cells, has_classes: bool) -> Any:
    """Parse the --label column into y.

    The result is numbers, or class labels if ``has_classes``. Text with one score
    becomes 1 for the positive label, NaN for unknown, and 0 for the others.
    """
    options = cells.options
    is_named = options.positive is not None or any(options.negative_labels)
    if not is_named and (
        options.outcome or options.exposure or cells.share_of_numbers == 1
    ):
        return cells.numbers()
    if has_classes:
        return cells.categorical(exact=False).astype(object)
    labels = cells.categorical()
    found = list(labels.categories)
    is_known = is_named or {*map(label_key, found)} <= {*YES_OR_NO}
    if not is_known and cells.share_of_numbers > 0.5:
        return cells.numbers()  # raises an error that names the bad cell
    if options.command == "monitor" and options.positive:
        are_known = bool(options.negative)
        _check_negative_labels(found, cells)
        # A batch may have no event. But with several labels that are not known to
        # mean no, --positive is more likely misspelt.
        if len(found) == 1 or are_known:
            found.append(options.positive)
    meanings = label_meanings(found, cells.name, options)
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
    options = cells.options
    stated = dict.fromkeys(map(label_key, options.censored), 0)
    stated |= dict.fromkeys(map(label_key, options.competing), 2)
    if options.positive is None and not any(stated) and cells.share_of_numbers > 0.5:
        return cells.numbers()
    labels = cells.categorical()
    keys = [label_key(label) for label in labels.categories]
    wanted = None if options.positive is None else label_key(options.positive)
    events = {key: stated.get(key, _event_code(key, wanted)) for key in keys}
    found = f"Column {cells.name!r} holds {short_list(list(labels.categories))}."
    if 1 not in events.values():
        raise ValueError(f"{found} Please name the event with --positive.")
    unclear = [key for key, event in events.items() if event is None]
    others = [key for key, event in events.items() if event == 2]
    if 0 not in [*events.values(), *stated.values()]:
        # With codes 1 and 2 and no 0, one of them usually means censored.
        unclear += [k for k in others if k not in stated and _EVENT_CODE.fullmatch(k)]
    if unclear:
        raise ValueError(
            f"{found} Say what {short_list(unclear)} means: --censored if follow-up "
            "ended without an event, --competing if it rules the event out, or "
            "--missing if it is unknown."
        )
    if others:
        note(f"In {cells.name!r}, {short_list(others)} count as competing events.")
    return np.array([*map(events.get, keys), np.nan], float)[labels.codes]


def _event_code(key: str, wanted: str | None) -> float | None:
    """Return the event code that a label stands for; None if the word does not say.

    ``wanted`` is the label of the event, or None for any word for "yes". The code of an
    unknown outcome is NaN.
    """
    if key == wanted or (wanted is None and YES_OR_NO.get(key) == 1):
        return 1
    if _CENSORED.fullmatch(key) or YES_OR_NO.get(key) == 0:
        return 0
    if key in _UNKNOWN:
        return np.nan
    if YES_OR_NO.get(wanted or "") == 0:  # the column marks censoring
        return 0 if YES_OR_NO.get(key) == 1 else None
    return 2 if _COMPETING.fullmatch(key) or _EVENT_CODE.fullmatch(key) else None


def label_meanings(labels: Sequence[Any], name: str, options: Namespace) -> dict:
    """Map each label to 1 if it is positive, NaN if it means unknown, and else 0.

    ``options`` holds --positive and --negative. Raises ValueError for a label that
    could mean either "no" or "unknown", unless --negative lists it.
    """
    positive = options.positive
    negative = {*map(label_key, options.negative_labels)}
    keys = {label: label_key(label) for label in labels}
    if positive is None and {*keys.values()} <= {*YES_OR_NO, *negative}:
        return {
            label: 0.0 if key in negative else YES_OR_NO[key]
            for label, key in keys.items()
        }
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
    unknown -= negative
    if len(others := others - unknown) > 1:
        # Beside yes and no, any third word is unclear. Beside 1 and 0, 2 is a class.
        unclear = [
            key
            for key in sorted(others - negative)
            if _MAY_MEAN_UNKNOWN.fullmatch(key)
            or (is_yes_or_no and key not in YES_OR_NO and not key.isdecimal())
        ]
        if unclear:
            raise ValueError(
                f"Column {name!r} holds {short_list(unclear)}. If that means not "
                f"{positive!r}, name it with --negative. If the outcome is unknown, "
                "name it with --missing, and give --skip-missing."
            )
        found = short_list(sorted(others))
        note(f"In {name!r}, all of {found} count as not {positive!r}.")
    return {
        label: np.nan if key in unknown else float(key == wanted)
        for label, key in keys.items()
    }


def order_scores(labels: Any, frame: Any, stated: list[str], y: Any) -> list[str]:
    """Return the score columns in the order of the sorted classes.

    ``stated`` is --classes, ``frame`` holds the score columns, and ``y`` the labels.
    Without --classes, scores are matched by name or, failing that, taken in order.
    """
    classes, scores = sorted(labels), list(frame.columns)
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"Column {y.name!r} has {len(classes):,} classes: the limit is "
            f"{MAX_CLASSES}."
        )
    if len(scores) != len(classes):
        raise ValueError(
            f"--score names {len(scores)} columns, for the classes "
            f"{short_list(classes)}. Give one for each."
        )
    if stated:
        keys, stated_keys = [*map(label_key, classes)], [*map(label_key, stated)]
        if sorted(keys) != sorted(stated_keys):
            raise ValueError(f"--classes must name each of {short_list(classes)} once.")
        return [scores[stated_keys.index(key)] for key in keys]
    named = match_names(classes, scores)
    pairs = ", ".join(
        f"{c} = {s}" for c, s in zip(classes, named or scores, strict=True)
    )
    if not named and (
        _has_misplaced_name(classes, scores) or _fits_another_order(classes, frame, y)
    ):
        raise ValueError(
            "Not every score is named after a class, and their names or the outcomes "
            f"speak against the order {pairs}. Give the class of each with --classes."
        )
    how = "by their names" if named else "in the order given"
    note(f"Classes and scores were matched {how}: {pairs}.")
    return named or scores


def _has_misplaced_name(classes: list[Any], scores: list[str]) -> bool:
    """Tell whether a score is named after one class, and stands in another's place."""
    words = [each for each in classes if isinstance(each, str)]
    named = names_by_word(words, scores)
    return any(classes[scores.index(title)] != word for word, title in named.items())


def _fits_another_order(classes: list[Any], scores: Any, y: Any) -> bool:
    """Tell whether the outcomes are far likelier if the score columns are permuted.

    The log-likelihood of an order is the sum over rows of the log of the score that it
    gives to the row's class. Scores that are no probabilities give False.
    """
    sums = np.log(scores.astype(float).clip(lower=1e-6)).groupby(y).sum()
    lowest = scores.min()
    if not isinstance(sums, pd.DataFrame):  # on Dask
        sums, lowest = sums.compute(), lowest.compute()
    table = sums.loc[classes].to_numpy(float)
    if lowest.min() < 0 or table.max() > 0:
        return False
    return another_order_is_likelier(table)
