"""Assign rows to folds at random."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

from skmc._frames._partitions import hash_ids, is_partitioned, number_ids

Split = tuple[np.ndarray, np.ndarray]

# scikit-learn stratifies groups one at a time; this many balance out by chance.
_MAX_STRATIFIED_GROUPS = 2000


def random_folds(
    n_folds: int, strata: np.ndarray, groups: np.ndarray | None, seed: int
) -> np.ndarray:
    """Give each row a fold at random, with each stratum spread evenly."""
    if groups is not None:
        return _random_group_folds(n_folds, strata, number_ids(groups), seed)
    if len(strata) < 2:
        raise ValueError("X has 1 sample with weight. A repair needs at least 2.")
    order = np.random.default_rng(seed).permutation(len(strata))
    narrow = strata[order].astype(np.min_scalar_type(strata.max()))  # sorts faster
    folds = np.empty(len(strata), np.int32)
    folds[order[np.argsort(narrow, kind="stable")]] = np.arange(len(strata)) % n_folds
    return folds


def _random_group_folds(
    n_folds: int, strata: np.ndarray, groups: np.ndarray, seed: int
) -> np.ndarray:
    """Give each row a fold at random, so that the rows of a group share one."""
    n_groups = int(groups.max()) + 1
    if n_groups < 2:
        raise ValueError("groups holds one id, so no rows can be held out. Omit it.")
    n_folds = min(n_folds, n_groups)
    stratify = strata.any() and n_groups <= _MAX_STRATIFIED_GROUPS
    stratify &= np.bincount(strata).max() >= n_folds
    splitter = StratifiedGroupKFold if stratify else GroupKFold
    folds = np.empty(len(groups), np.int32)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = splitter(n_folds, shuffle=True, random_state=seed).split(
            groups, strata, groups
        )
        for fold, (_, test) in enumerate(splits):
            folds[test] = fold
    return np.unique(folds, return_inverse=True)[1]


def splits_from_folds(folds: np.ndarray) -> list[Split]:
    """Return the (train, test) rows that hold out each fold in turn."""
    return [
        (np.flatnonzero(folds != k), np.flatnonzero(folds == k))
        for k in range(folds.max() + 1)
    ]


def shuffled_units(
    weight: np.ndarray, groups: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the rows that have weight, and each one's unit.

    A unit is a group, or a single row if there are no groups. Units are numbered from
    0 in random order, so that any range of numbers is a random sample of them.
    """
    rows = np.flatnonzero(weight)
    if len(rows) < 2:
        raise ValueError("X has 1 sample with weight. A network needs at least 2.")
    if groups is None:
        return rows, rng.permutation(len(rows))
    ids, unit = np.unique(groups[rows], return_inverse=True)
    if len(ids) < 2:
        raise ValueError("groups holds one id, so no rows can be held out. Omit it.")
    return rows, rng.permutation(len(ids))[unit]


def hold_out_quarter(frame: Any, groups: str | None, seed: int) -> list[Any]:
    """Split a frame, which may be partitioned, into rows to train on and to test."""
    sides = [partial(_one_side, groups, seed, is_test) for is_test in (False, True)]
    if is_partitioned(frame):
        return [frame.map_partitions(side, meta=frame) for side in sides]
    return [side(frame) for side in sides]


def _one_side(groups: str | None, seed: int, is_test: bool, frame: Any) -> pd.DataFrame:
    """Return the test quarter of one frame's rows, or the other three quarters."""
    keys = np.random.default_rng([seed, len(frame)]).permutation(len(frame))
    if groups is not None:
        # Hashed once more than a fit's folds are, so that the two splits are unrelated.
        keys = hash_ids(hash_ids(hash_ids(frame[groups]) + np.uint64(seed)))
    return frame[(keys % 4 == 0) == is_test]
