"""Train the wrapped model on each split, as it would be trained alone."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.parallel import Parallel, delayed

from skmc._data import Split, seeded_clone, weight_argument
from skmc.calibration._sources import model_scores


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
