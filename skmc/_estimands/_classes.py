"""The probabilities of classes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skmc._binning._counts import NumberCounts, ValueCounts
from skmc._dataset._labels import (
    check_probabilities,
    class_numbers,
    class_order,
    needs_positive_label,
    sorted_labels,
)
from skmc._dataset._partition import Partition
from skmc._estimands._base import MONITOR_OUTCOMES, Estimand, Observed
from skmc._frames._columns import to_python_scalars
from skmc._inference import BinaryNoise, Noise
from skmc._segments import BinnedData
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._utils._messages import Wording, short_list

# The label under which the confidence in the likeliest class is audited.
PREDICTED_CLASS = "predicted class"
_PLAIN_LABELS = {0, 1}, {-1, 1}


@dataclass(frozen=True)
class Multiclass(Estimand):
    """The probability of each of several classes. Each is one output of an audit."""

    classes: tuple[Any, ...] = ()
    audited: tuple[int, ...] = ()  # positions in ``classes``
    columns: tuple[int, ...] | None = None  # each class's column in the predictions

    name = "multiclass"
    support = (0, 1)
    default_loss = "log_loss"
    link_name = "logit"
    has_classes = True

    def with_titles(self, titles: list[Any]) -> "Multiclass":
        """Match the classes with the score columns that are named after them."""
        order = class_order(list(self.classes), None, titles)
        return self if order == sorted(order) else replace(self, columns=tuple(order))

    def read_scores(
        self, scores: np.ndarray, is_rank: bool, wording: Wording
    ) -> np.ndarray:
        if self.columns is not None:
            scores = scores[list(self.columns)]
        if not is_rank:
            scores = check_probabilities(scores, wording)
        return scores if len(scores) == 1 else scores[list(self.audited)]

    @property
    def labels(self) -> list[Any]:
        return [self.classes[number] for number in self.audited]

    @property
    def units(self) -> str:
        return f"probability of each of the classes {short_list(self.labels)}"

    def observe(
        self, partition: Partition, score: np.ndarray, wording: Wording
    ) -> Observed:
        numbers = class_numbers(partition.y, np.array(self.classes, object))
        is_of_class = numbers == np.array(self.audited)[:, None]
        return Observed(is_of_class.astype(float), score)

    def fit_noise(self, data: BinnedData) -> Noise:
        return BinaryNoise()


@dataclass(frozen=True)
class Binary(Multiclass):
    """The probability of one class, against all others."""

    classes: tuple[Any, ...] = (0, 1)
    audited: tuple[int, ...] = (1,)
    # Whether the larger of two numbers such as 1 and 2 was taken as the class.
    is_assumed: bool = field(default=False, compare=False)

    name = "binary"
    has_net_benefit = True

    @property
    def units(self) -> str:
        return f"probability of class {self.labels[0]}"

    def check_direction(self, direction: int, wording: Wording) -> None:
        if self.is_assumed and direction <= 0:
            raise ValueError(_which_class(self.classes, wording))

    def read_batch(
        self, partition: Partition, bounds: tuple[float, float], wording: Wording
    ) -> tuple[np.ndarray, np.ndarray]:
        y = as_numbers(partition.y, wording.y)
        refuse_rows(y, (y != 0) & (y != 1), wording.y, MONITOR_OUTCOMES)
        wording = wording._replace(use_rank="turn it into one first")
        return y, check_probabilities(partition.scores, wording)[-1]

    def bet_unit(self, expected: np.ndarray, bounds: tuple[float, float]) -> Any:
        return np.ones(1)


def resolve_classes(
    labels: ValueCounts,
    n_columns: int,
    classes: Any,
    pos_label: Any,
    must_be_binary: bool,
    wording: Wording,
) -> Multiclass:
    """Find the classes, and decide which of them the score columns predict."""
    is_stated = classes is not None or pos_label is not None
    if classes is None:
        classes = _classes_in(labels, n_columns, pos_label)
    else:
        classes = to_python_scalars(classes)
    if len(set(classes)) < len(classes):
        raise ValueError(f"classes lists a label twice: {short_list(classes)}.")
    if pos_label is not None and pos_label not in classes:
        raise ValueError(
            f"pos_label={pos_label!r} is not among the classes {short_list(classes)}."
        )
    is_binary = pos_label is not None or len(classes) == 2
    if n_columns != len(classes) and not (n_columns == 1 and is_binary):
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
    if must_be_binary and not is_binary:
        raise ValueError(
            f"outcome='binary', but there are {len(classes)} classes. Name one with "
            "pos_label."
        )
    if not is_binary:
        return Multiclass(tuple(classes), tuple(range(len(classes))))
    if n_columns == 1 and not is_stated and needs_positive_label(classes):
        raise ValueError(_which_class(classes, wording))
    is_assumed = n_columns == 1 and not is_stated and {*classes} not in _PLAIN_LABELS
    positive = 1 if pos_label is None else classes.index(pos_label)
    return Binary(tuple(classes), (positive,), is_assumed=is_assumed)


def _which_class(classes: Sequence[Any], wording: Wording) -> str:
    """Return the message that asks which class a single score predicts."""
    return (
        f"{wording.y} holds {short_list(classes)}. Say with {wording.pos_label} which "
        "of them the score predicts."
    )


def _classes_in(labels: ValueCounts, n_columns: int, pos_label: Any) -> list[Any]:
    """Return y's sorted labels. If a binary y has only one, add the other."""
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
