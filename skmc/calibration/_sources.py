"""Where the scores to repair come from: a model, or columns of X."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skmc._data import Table, as_scores, brief, class_numbers, class_scorer
from skmc._versions import Record


def is_frozen(estimator: Any) -> bool:
    """Tell whether ``fit`` would change nothing."""
    if isinstance(estimator, Pipeline):
        steps = [
            step for _, step in estimator.steps if step not in (None, "passthrough")
        ]
        return all(map(is_frozen, steps))
    return isinstance(estimator, FrozenEstimator)


@dataclass(frozen=True, eq=False)
class ScoreSource(Record, tag="source"):
    """Reads scores of shape (n_columns, n_rows).

    With neither a model nor columns, the score is ``constant``.
    """

    classes: np.ndarray | None
    positions: list[int]
    constant: np.ndarray

    def read(self, model: Any, X: Any, table: Table) -> np.ndarray:
        if model is not None:
            return model_scores(model, X, table.n_rows, self.classes)
        if not self.positions:
            return np.repeat(self.constant[:, None], table.n_rows, axis=1)
        return np.vstack(
            [
                as_scores(
                    table.raw(position),
                    table.n_rows,
                    f"Column {table.label(position)!r}",
                )
                for position in self.positions
            ]
        )


def model_scores(
    model: Any, X: Any, n_rows: int, classes: np.ndarray | None
) -> np.ndarray:
    """Return a regressor's predictions, or a classifier's scores for ``classes``."""
    method, is_rank = ("predict", False) if classes is None else class_scorer(model)
    name = f"The wrapped model's {method}"
    scores = as_scores(getattr(model, method)(X), n_rows, name)
    if classes is None:
        if len(scores) != 1:
            raise ValueError(
                f"{name} gives {len(scores)} outputs a row; it must give one."
            )
        return scores
    known = class_numbers(np.asarray(getattr(model, "classes_", classes)), classes)
    if len(scores) == 1 and len(known) == 2:
        scores = np.vstack([-scores if is_rank else 1 - scores, scores])
    one_against_one = getattr(model, "decision_function_shape", None) == "ovo"
    if len(scores) != len(known) or (is_rank and one_against_one and len(known) > 2):
        raise ValueError(
            f"{name} must give one column for each of the classes "
            f"{brief(classes[known].tolist())}. For an SVC, use "
            "decision_function_shape='ovr'."
        )
    # A fold may lack a rare class, which then gets the lowest score.
    aligned = np.full((len(classes), n_rows), scores.min() if is_rank else 0.0)
    aligned[known] = scores
    return aligned
