"""Work out what kind of outcome is audited, and which class."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skmc._binning._counts import NumberCounts, ValueCounts
from skmc._dataset._dataset import Piece
from skmc._dataset._labels import (
    check_probabilities,
    class_numbers,
    class_order,
    sorted_labels,
)
from skmc._frames._columns import to_python_scalars
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._utils._messages import Wording, short_list


class Kind(NamedTuple):
    """What a kind of outcome settles, besides its noise model."""

    support: tuple[float, float]  # the range in which a mean lies
    units: str  # of a gap; {} stands for the audited classes, and {o} for the outcome
    loss: str  # by which ``compare`` judges
    has_classes: bool = False
    has_exposure: bool = False  # whether weights are in units of their own


KINDS = {
    "binary": Kind((0, 1), "probability of class {}", "log_loss", has_classes=True),
    "multiclass": Kind(
        (0, 1), "probability of each of the classes {}", "log_loss", has_classes=True
    ),
    "count": Kind(
        (0, np.inf), "events per unit of exposure", "poisson", has_exposure=True
    ),
    "continuous": Kind((-np.inf, np.inf), "the units of y", "squared_error"),
}
AMOUNTS = [name for name, kind in KINDS.items() if not kind.has_classes]
# What ``outcome`` may name. Each of the other kinds has an option of its own.
MEANS = tuple(KINDS)
KINDS |= {
    "survival": Kind(
        (0, 1), "risk of event {} by time {o.horizon:g}", "brier", has_classes=True
    ),
    "quantile": Kind((0, 1), "share of rows at or under the prediction", "pinball"),
    "interval": Kind((0, 1), "share of rows within their interval", "interval"),
}


class Observed(NamedTuple):
    """The numbers whose means an audit compares, of shape (n_outputs, n_rows)."""

    y: np.ndarray
    prediction: np.ndarray
    is_tied: np.ndarray | None = None  # whether a covered row lies on the very edge


@dataclass(frozen=True)
class Outcome:
    """How to read y and the predictions, as arrays of shape (n_outputs, n_rows)."""

    kind: str
    classes: list[Any]
    audited: list[int]  # positions in ``classes``
    columns: list[int] | None = (
        None  # of each class in the predictions, if not in order
    )

    def with_titles(self, titles: list[Any]) -> "Outcome":
        """Match the classes with the columns that are named after them."""
        order = class_order(self.classes, None, titles)
        return self if order == sorted(order) else replace(self, columns=order)

    @property
    def labels(self) -> list[Any]:
        """The class of each output, or None where there are no classes."""
        return [self.classes[number] for number in self.audited] or [None]

    @property
    def support(self) -> tuple[float, float]:
        """The range in which a mean outcome lies."""
        return KINDS[self.kind].support

    def read_y(self, y: np.ndarray, wording: Wording) -> np.ndarray:
        if self.classes:
            numbers = class_numbers(y, np.array(self.classes, object))
            return (numbers == np.array(self.audited)[:, None]).astype(float)
        return self._within_support(as_numbers(y, wording.y), wording.y)[None]

    def observe(self, piece: Piece, score: np.ndarray, wording: Wording) -> Observed:
        return Observed(self.read_y(piece.y, wording), score)

    def standard_deviation(self, mean: np.ndarray, seen: np.ndarray) -> np.ndarray:
        """Return that of each output, given what the rows' numbers show."""
        return seen

    def read_scores(
        self, scores: np.ndarray, is_rank: bool, wording: Wording
    ) -> np.ndarray:
        scores = scores if self.columns is None else scores[self.columns]
        if self.classes and not is_rank:
            scores = check_probabilities(scores, wording)
        elif not is_rank:
            self._within_support(scores[0], wording.y_pred)
        return scores if len(scores) == 1 else scores[self.audited]

    def _within_support(self, values: np.ndarray, name: str) -> np.ndarray:
        low, high = self.support
        limit = (
            "be negative" if (low, high) == (0, np.inf) else f"leave [{low}, {high}]"
        )
        advice = f"A {self.kind} outcome, and its prediction, cannot {limit}."
        refuse_rows(values, (values < low) | (values > high), name, advice)
        return values


def resolve_outcome(
    kind: str,
    labels: ValueCounts,
    n_columns: int,
    could_be_probabilities: bool,
    classes: Any,
    pos_label: Any,
    wording: Wording,
) -> Outcome:
    """Settle the outcome from the distinct labels and the shape of the predictions."""
    names_classes = classes is not None or pos_label is not None
    if kind in AMOUNTS or (
        kind == "auto"
        and n_columns == 1
        and not names_classes
        and _are_amounts(labels, could_be_probabilities)
    ):
        if n_columns > 1 or names_classes:
            raise ValueError(
                f"outcome={kind!r} takes one prediction a row, and neither classes nor "
                "pos_label."
            )
        return Outcome("continuous" if kind == "auto" else kind, [], [])
    classes = (
        _found_classes(labels, n_columns, pos_label)
        if classes is None
        else to_python_scalars(classes)
    )
    if len(set(classes)) < len(classes):
        raise ValueError(f"classes lists a label twice: {short_list(classes)}.")
    if pos_label is not None and pos_label not in classes:
        raise ValueError(
            f"pos_label={pos_label!r} is not among the classes {short_list(classes)}."
        )
    one_class = pos_label is not None or len(classes) == 2
    if n_columns != len(classes) and not (n_columns == 1 and one_class):
        raise ValueError(
            f"y has the {len(classes)} classes {short_list(classes)}, but "
            f"{wording.y_pred} has {n_columns} column(s). Give one for each class, and "
            "name their order with classes=. For soft labels or amounts, use one "
            "column and outcome='continuous'."
        )
    if len(classes) < 2 and pos_label is None:
        raise ValueError(
            f"y has one class, {classes[0]!r}. Name all of them with classes=."
        )
    if kind == "binary" and not one_class:
        raise ValueError(
            f"outcome='binary', but there are {len(classes)} classes. Name one with "
            "pos_label."
        )
    if one_class:
        return Outcome(
            "binary", classes, [1 if pos_label is None else classes.index(pos_label)]
        )
    return Outcome("multiclass", classes, list(range(len(classes))))


def _are_amounts(labels: ValueCounts, could_be_probabilities: bool) -> bool:
    if not isinstance(labels, NumberCounts):
        return False
    if len(labels) > 2:
        return True
    values = set(labels.values.tolist())
    if values <= {0, 1}:
        return False
    whole = all(value.is_integer() for value in values)
    return not (
        whole and could_be_probabilities and (len(values) == 2 or values == {-1})
    )


def _found_classes(labels: ValueCounts, n_columns: int, pos_label: Any) -> list[Any]:
    if isinstance(labels, NumberCounts):
        found = [int(v) if v.is_integer() else v for v in labels.values.tolist()]
    else:
        found = sorted_labels(np.array(list(labels.weights), object)).tolist()
    if len(found) == 1 and n_columns <= 2:
        if isinstance(found[0], bool):
            return [False, True]
        if found[0] in (-1, 0, 1):
            return [min(found[0], 0), 1]
        if pos_label not in (None, *found) and n_columns == 1:
            return [*found, pos_label]
    return found
