"""A y with several columns. Each is an output, with an estimand and units of its own.

This estimand only takes y and the predictions apart. Audits, repairs and networks then
treat each output as they would a y of one column, and join the results.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse

from skmc._dataset._dataset import Dataset
from skmc._dataset._follow_up import is_structured
from skmc._dataset._leaks import repeated_argument
from skmc._estimands._base import Estimand
from skmc._frames._partitions import InMemory, is_partitioned
from skmc._utils._arrays import as_array, as_numbers, refuse_rows, to_plain_array
from skmc._utils._messages import short_list
from skmc._utils._models import class_scorer
from skmc._utils._names import match_names, names_by_word

LABEL_VALUES = np.array([0, 1])


@dataclass(frozen=True)
class SeveralOutputs(Estimand):
    """Several amounts, or several labels, for each row."""

    names: tuple[Any, ...] = ()  # of a frame's columns; else their positions

    name = "multioutput"

    @property
    def units(self) -> str:
        return "standard deviations of each output"

    @contextmanager
    def naming(self, output: int) -> Iterator[None]:
        """Add the output's name to any ValueError that the block raises."""
        try:
            yield
        except ValueError as error:
            error.add_note(f"This is about the output {self.names[output]!r}.")
            raise

    def split(self, values: Any, name: str) -> list[Any]:
        """Return the part of y, or of its predictions, that belongs to each output.

        A frame's columns are matched by name if they are named after the outputs. A
        list of 2d arrays, as ``predict_proba`` may give, has one array for each.
        """
        values = to_plain_array(values)
        if isinstance(values, list | tuple) and values and np.ndim(values[0]) == 2:
            parts, titles = list(values), []
        else:
            parts, titles = _columns(values, name), _titles(values) or []
        if len(parts) != len(self.names):
            raise ValueError(
                f"y has the {len(self.names)} outputs {short_list(self.names)}, but "
                f"{name} has {len(parts)} column(s). Give one for each. If y holds "
                "events and times, give horizon."
            )
        return [parts[at] for at in self.order(titles)]

    def order(self, titles: list[Any]) -> list[int]:
        """Return each output's position among columns with these titles."""
        if len(titles) == len(self.names) and set(titles) == set(self.names):
            return [titles.index(name) for name in self.names]
        names = list(self.names)
        if len(titles) == len(names) and all(
            isinstance(n, str) for n in names + titles
        ):
            if matched := match_names(names, titles):
                return [titles.index(title) for title in matched]
            for name, title in names_by_word(names, titles).items():
                if (taken_for := names[titles.index(title)]) != name:
                    raise ValueError(
                        f"By its position, {title!r} would predict {taken_for!r}. Name "
                        "each column of predictions after its output, or give y as an "
                        "array."
                    )
        return list(range(len(names)))

    def indicators(self, y: Any) -> list[Any]:
        """Return the columns of a classifier's y, once all hold only 0 and 1."""
        columns = self.split(y, "y")
        advice = (
            "A y of several columns must hold 0 or 1 for each label. Fit one "
            "classifier for each column of other labels."
        )
        for output, column in enumerate(columns):
            with self.naming(output):
                values = as_array(column, "y")
                refuse_rows(values, ~pd.Series(values).isin([0, 1]).values, "y", advice)
        return columns

    def label_scores(self, model: Any, X: Any, are_logits: bool) -> list[Any]:
        """Return a classifier's score of each label; of more classes, their scores."""
        method, is_rank = class_scorer(model, are_logits)
        parts = self.split(getattr(model, method)(X), f"The model's {method}")
        classes = getattr(model, "classes_", None)
        if is_rank or are_logits or not isinstance(classes, list):
            return parts
        # A model that never saw one of a label's values gives it no column.
        return [
            part @ (own == 1) if part.ndim == 2 and {*own} <= {0, 1} else part
            for part, own in zip(parts, classes, strict=True)
        ]

    def class_positions(self, y: Any, y_pred: Any) -> np.ndarray | None:
        """Return each row's class if y is one-hot and the predictions sum to 1."""
        pair = [self.split(y, "y"), self.split(y_pred, "y_pred")]
        if any(np.ndim(column) != 1 for column in pair[1]):
            return None
        if not all(pd.Series(np.asarray(c)).isin([0, 1]).all() for c in pair[0]):
            return None
        y, y_pred = (np.array([as_numbers(c, "y_pred") for c in p]) for p in pair)
        if (y.sum(axis=0) == 1).all() and np.allclose(y_pred.sum(axis=0), 1, atol=1e-3):
            return y.argmax(axis=0)
        return None


def find_outputs(y: Any, estimand: Estimand) -> SeveralOutputs | None:
    """Return the outputs of a y that has several; None for any other y."""
    if not estimand.allows_outputs or y is None or is_structured(y):
        return None
    shape = y.shape if hasattr(y, "shape") else as_array(y, "y").shape
    if len(shape) != 2 or shape[1] < 2:
        return None
    names = _titles(y) or list(range(shape[1]))
    if len(set(names)) < len(names):
        raise ValueError(f"y names a column twice: {short_list(names)}. Rename one.")
    return SeveralOutputs(tuple(names))


def label_probabilities(mean: np.ndarray) -> np.ndarray:
    """Keep several labels' probabilities off 0 and 1, as scikit-learn requires."""
    return mean.clip(1e-15, 1 - 1e-15)


def refuse_outputs(model: Any, job: str) -> None:
    """Raise an error for a fitted model of several outputs, unless the job takes it."""
    if outputs := getattr(model, "_several", None):
        outputs.require(job)


def _titles(values: Any) -> list[Any] | None:
    """Return the names of a frame's columns; None for an array."""
    if isinstance(values, pd.DataFrame) or is_partitioned(values):
        return list(getattr(values, "columns", [])) or None
    frame = nw.from_native(values, eager_only=True, pass_through=True)
    return frame.columns if isinstance(frame, nw.DataFrame) else None


def _columns(values: Any, name: str) -> list[Any]:
    """Return the columns of a frame or an array. Each keeps its dtype and index."""
    if isinstance(values, pd.DataFrame):
        return [column for _, column in values.items()]
    frame = nw.from_native(values, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return [frame[title].to_numpy() for title in frame.columns]
    array = as_array(values.toarray() if sparse.issparse(values) else values, name)
    if array.ndim > 2:
        raise ValueError(f"{name} must have two dimensions; got {array.shape}.")
    return list(array.T) if array.ndim == 2 else [array]


def find_copies(dataset: Dataset, outputs: list[Any]) -> frozenset[int]:
    """Return the positions of the columns of X that repeat any of the outputs.

    Outputs are often correlated, so one that stayed in X would give the others away.
    """
    table, found = dataset.columns, set()
    for column in outputs:
        rows = replace(dataset.rows, totals=as_array(column, "y"))
        for position in table.default_positions():
            is_copy = dataset.n_scores > 0 and table.holds(position, rows.totals)
            if is_copy or repeated_argument(rows, position) == "y":
                found.add(position)
    return frozenset(found)


def with_copies(dataset: Dataset, copies: frozenset[int]) -> Dataset:
    """Return one output's dataset, in which these columns count as copies of y."""
    return replace(dataset, partitions=InMemory(replace(dataset.rows, y_copies=copies)))
