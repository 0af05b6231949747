"""One set of splits, which serves the wrapped model and the corrections."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from skmc._data import Split, deal_folds, splits_of

# Each split has a model of its own, with a copy of the binned rows.
MAX_SPLITS = 100


def make_splits(
    cv: Any,
    X: Any,
    y: np.ndarray,
    strata: np.ndarray | None,
    weight: np.ndarray,
    split_params: dict[str, Any],
    seed: int,
) -> list[Split]:
    """Return (train, test) rows. ``strata`` holds any class numbers."""
    if isinstance(cv, Integral):
        rows = np.flatnonzero(weight > 0)
        groups = split_params.get("groups")
        folds = deal_folds(
            int(cv),
            np.zeros(len(rows), int) if strata is None else strata[rows],
            None if groups is None else groups[rows],
            seed,
        )
        return [(rows[train], rows[test]) for train, test in splits_of(folds)]
    splitter = check_cv(cv, y, classifier=strata is not None)
    splits: list[Split] = []
    for train, test in splitter.split(X, y, **split_params):
        if len(splits) == MAX_SPLITS:
            raise ValueError(
                f"cv={describe_cv(cv)} makes more than {MAX_SPLITS} splits, and each "
                "trains a model of its own. Use a splitter with fewer, such as KFold."
            )
        rows = np.arange(len(y))
        splits.append((rows[train], rows[test]))
        if np.isin(splits[-1][1], splits[-1][0]).any():
            raise ValueError(
                f"cv={describe_cv(cv)} puts a row on both sides of a split, so no "
                "loss would be held out. Use splits whose two sides do not overlap."
            )
    return splits


def keep_rows(splits: list[Split], usable: np.ndarray, cv: Any) -> list[Split]:
    """Cut splits down to the usable rows, renumbered, and drop any that are empty."""
    position = np.cumsum(usable) - 1
    cut = [(position[a[usable[a]]], position[b[usable[b]]]) for a, b in splits]
    cut = [(train, test) for train, test in cut if len(train) and len(test)]
    if not cut:
        raise ValueError(
            f"cv={describe_cv(cv)} leaves no split with rows on both sides that have "
            "weight and a score from a model that did not train on them. Use more "
            "splits, or wrap a fitted model in FrozenEstimator."
        )
    return cut


def describe_cv(cv: Any) -> str:
    return type(cv).__name__ if hasattr(cv, "split") else f"<{type(cv).__name__}>"
