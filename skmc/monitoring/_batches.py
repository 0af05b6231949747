"""Read and check one batch of outcomes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from skmc._dataset._dataset import Dataset
from skmc._estimands._base import MONITOR_OUTCOMES, Estimand
from skmc._estimands._jobs import require_support
from skmc._utils._arrays import refuse_rows
from skmc._utils._messages import short_list


@dataclass(frozen=True)
class Batch:
    """Rows that have been checked. ``y`` is a total, and ``prediction`` is a rate."""

    y: np.ndarray
    prediction: np.ndarray
    exposure: np.ndarray
    weight: np.ndarray | None = None

    def __getitem__(self, rows: slice) -> "Batch":
        weight = None if self.weight is None else self.weight[rows]
        return Batch(self.y[rows], self.prediction[rows], self.exposure[rows], weight)


def read_batch(
    dataset: Dataset,
    estimand: Estimand,
    bounds: tuple[float, float],
    pos_label: Any,
    neg_label: Any,
) -> tuple[Batch, Any]:
    """Validate a dataset's rows, and return a ``Batch`` and the label that means no.

    ``neg_label`` is that label in earlier batches, or None. Values outside ``bounds``
    are refused, as they would void the false-alarm guarantee.
    """
    rows, wording = dataset.rows, dataset.wording
    if dataset.n_scores > (2 if estimand.has_classes else 1):
        require_support("multiclass", "monitor")
    if rows.exposure is not None and not estimand.has_exposure:
        raise ValueError(
            f"{wording.exposure} is for counts, but this monitor's outcome is "
            f"{estimand.name!r}. Leave it out, and give each row's prediction for the "
            "whole of its exposure."
        )
    if pos_label is not None and dataset.n_scores > 1:
        raise ValueError(
            f"{wording.y_pred} has two columns. Give only the probability of "
            f"pos_label={pos_label!r}."
        )
    if estimand.has_classes:
        is_event, neg_label = _read_labels(rows.y, pos_label, neg_label, wording.y)
        rows = replace(rows, y=is_event)
    y, prediction = estimand.read_batch(rows, bounds, wording)
    exposure = np.ones(len(y)) if rows.exposure is None else rows.exposure
    return Batch(y, prediction, exposure, rows.sample_weight), neg_label


def _read_labels(
    y: np.ndarray, pos_label: Any, neg_label: Any, name: str
) -> tuple[np.ndarray, Any]:
    """Return y with 1 for the event and 0 for the other class, and that class's label.

    As in scikit-learn's ``calibration_curve``, booleans, {0, 1} and {-1, 1} need no
    ``pos_label``. Other numbers without one are returned as they are.
    """
    refuse_rows(y, pd.isna(y), name, "Give rows once their outcome is known, not NaN.")
    labels = pd.unique(y).tolist()
    if all(isinstance(label, bool) for label in labels) and pos_label not in (0, 1):
        return y, neg_label
    if pos_label is None:
        if any(isinstance(label, str | bytes) for label in labels):
            raise ValueError(
                f"{name} holds text: {short_list(sorted(labels, key=str))}. Say which "
                "label the predictions are the probability of, with "
                "Monitor(pos_label=...), or give y as True for it and False otherwise."
            )
        if not ({*labels} <= {0, 1} or {*labels} <= {-1, 1}):
            return y, neg_label
        pos_label = 1
    others = [label for label in labels if label != pos_label]
    # Text may follow numbers, if the source of the labels has changed.
    is_same_type = isinstance(neg_label, str) == isinstance(pos_label, str)
    if neg_label is not None and is_same_type and neg_label not in others:
        others.append(neg_label)
    if len(others) > 1:
        raise ValueError(
            f"Beside pos_label={pos_label!r}, {name} has held "
            f"{short_list(sorted(others, key=str))}, and only one label can mean no. "
            "Correct the spelling, or give y as True for the event and False otherwise."
        )
    return np.asarray(y == pos_label), others[0] if others else None


def resolve_outcome(outcome: str, bounds: Any, has_exposure: bool) -> str:
    """Return the kind of outcome: "binary", "count" or "continuous".

    "auto" is resolved from whether bounds or an exposure were given, never from y.
    """
    if outcome == "auto":
        if bounds is not None:
            outcome = "continuous"
        else:
            outcome = "count" if has_exposure else "binary"
    if (outcome == "continuous") != (bounds is not None):
        raise ValueError(
            f"Got outcome={outcome!r} and bounds={bounds!r}. {MONITOR_OUTCOMES}"
        )
    return outcome
