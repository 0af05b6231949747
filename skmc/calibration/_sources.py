"""Where the scores to repair come from: a model, or columns of X."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from skmc._data import Split, Table, as_scores, brief, class_numbers, class_scorer
from skmc._versions import Record
from skmc.auditors._regressor import seeded_clone, weight_argument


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


def with_weights(estimator: Any, params: dict[str, Any], weight: Any) -> dict[str, Any]:
    """Add the weights to a model's fit arguments, or warn that it cannot take them."""
    if weight is None or any(name.endswith("sample_weight") for name in params):
        return params
    if keyword := weight_argument(estimator):
        return params | {keyword: weight}
    warnings.warn(
        f"{type(estimator).__name__}.fit takes no sample_weight, so only the "
        "correction is weighted, not the wrapped model.",
        stacklevel=5,
    )
    return params


def out_of_fold_scores(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    params: dict[str, Any],
    splits: list[Split],
    classes: np.ndarray | None,
    seed: int,
    n_jobs: int | None,
) -> np.ndarray:
    """Score each row by the first split that holds it out; NaN if none does."""
    (X,) = indexable(X)
    jobs, waiting = [], np.ones(len(y), bool)
    for train, test in splits:
        if waiting[test].any() and len(train):
            jobs.append((train, test[waiting[test]]))
            waiting[test] = False
    parts = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_score)(
            seeded_clone(estimator, seed), X, y, params, split, classes
        )
        for split in jobs
    )
    scores = np.full((len(parts[0]), len(y)), np.nan)
    for (_, test), part in zip(jobs, parts, strict=True):
        scores[:, test] = part
    return scores


def _fit_and_score(
    model: Any,
    X: Any,
    y: np.ndarray,
    params: dict[str, Any],
    split: Split,
    classes: Any,
) -> np.ndarray:
    train, test = split
    if classes is not None and (y[train] == y[train[0]]).all():
        raise ValueError(
            f"One split trains on one class alone, {y[train][:1].tolist()[0]!r}. "
            "Give more "
            "rows of the other classes, or wrap a fitted model in FrozenEstimator."
        )
    cut = {
        name: _safe_indexing(*indexable(value), train)
        if _is_per_row(name, value, len(y))
        else value
        for name, value in params.items()
    }
    model.fit(_safe_indexing(X, train), y[train], **cut)
    return model_scores(model, _safe_indexing(X, test), len(test), classes)


def _is_per_row(name: str, value: Any, n_rows: int) -> bool:
    # Validation sets stay whole, even when they happen to be as long as X.
    name = name.split("__")[-1]
    if (
        name.startswith("eval_")
        or name.endswith("_val")
        or isinstance(value, str | dict)
    ):
        return False
    shape = getattr(value, "shape", None)
    if shape is not None:
        return tuple(shape[:1]) == (n_rows,)
    return isinstance(value, list | tuple) and len(value) == n_rows
