"""Turn ``cv`` into splits, which the wrapped model and the corrections share."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import check_cv

from skmc._dataset._splits import Split, random_folds, splits_from_folds
from skmc._utils._warnings import warn

# Each split has a model of its own, with a copy of the binned rows.
MAX_SPLITS = 100


def make_splits(
    cv: Any,
    X: Any,
    y: np.ndarray,
    strata: np.ndarray | None,
    weight: np.ndarray,
    split_params: dict[str, Any],
    duplicates: np.ndarray | None,
    seed: int,
) -> list[Split]:
    """Return (train, test) positions for an integer, a splitter or a list of splits.

    ``strata`` holds each row's class number, if there are classes. ``duplicates``
    holds the first row that each row duplicates. Duplicates stay on one side.
    """
    if isinstance(cv, Integral):
        rows = np.flatnonzero(weight > 0)
        groups = split_params.get("groups")
        if duplicates is not None:
            groups = (
                duplicates
                if groups is None
                else _merge_linked_groups(groups, duplicates)
            )
        folds = random_folds(
            int(cv),
            np.zeros(len(rows), int) if strata is None else strata[rows],
            None if groups is None else groups[rows],
            seed,
        )
        return [(rows[train], rows[test]) for train, test in splits_from_folds(folds)]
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
    # An explicit list of splits is used as it is.
    if duplicates is None or not hasattr(cv, "split"):
        return splits
    order = np.random.default_rng(seed).permutation(len(y))
    return [_keep_duplicates_together(split, duplicates, order) for split in splits]


def _merge_linked_groups(groups: np.ndarray, duplicates: np.ndarray) -> np.ndarray:
    """Return group ids in which groups that share a duplicate row are merged.

    If that would give one group a quarter of the rows, none is merged.
    """
    ids = pd.factorize(groups)[0]
    n_ids = ids.max() + 1
    links = sparse.coo_array(
        (np.ones(len(ids)), (ids, ids[duplicates])), (n_ids, n_ids)
    )
    joined = connected_components(links, directed=False)[1][ids]
    return joined if np.bincount(joined).max() < len(ids) / 4 else ids


def _keep_duplicates_together(
    split: Split, duplicates: np.ndarray, order: np.ndarray
) -> Split:
    """Move each set of duplicates to the side of its first row in ``order``."""
    side = np.zeros(len(duplicates), np.int8)
    side[split[0]], side[split[1]] = 1, 2
    used = order[side[order] > 0]
    _, first, which = np.unique(
        duplicates[used], return_index=True, return_inverse=True
    )
    side[used] = side[used[first]][which]
    return np.flatnonzero(side == 1), np.flatnonzero(side == 2)


def scorable_rows(
    splits: list[Split], strata: np.ndarray | None, n_rows: int, cv: Any
) -> np.ndarray:
    """Mark the rows that a split holds out, while training on rows of their class."""
    scorable, waiting = np.zeros(n_rows, bool), np.ones(n_rows, bool)
    n_of_new_class = 0
    for train, test in splits:
        if len(train):
            test = test[waiting[test]]
            waiting[test] = False
            scorable[test] = strata is None or np.isin(strata[test], strata[train])
            n_of_new_class = max(n_of_new_class, int((~scorable[test]).sum()))
    if n_of_new_class > 1:
        warn(
            f"One split of cv={describe_cv(cv)} holds out all {n_of_new_class} rows of "
            "a class, so its model lacks that class, and those rows cannot train the "
            "corrections. Shuffle or stratify the splits.",
        )
    return scorable


def restrict_splits(splits: list[Split], usable: np.ndarray, cv: Any) -> list[Split]:
    """Keep only the usable rows in each split, renumbered. Drop empty splits."""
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
    """Return a short name of ``cv`` for messages."""
    if isinstance(cv, Integral):
        return str(cv)
    return type(cv).__name__ if hasattr(cv, "split") else f"<{type(cv).__name__}>"
