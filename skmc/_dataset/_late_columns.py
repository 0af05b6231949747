"""Detect a column that was filled in after the outcome, and so gives it away.

For each column, the label is predicted from the column's bins and the score, by the
frequencies in other folds. A column is suspect if that removes most of the held-out
log loss of the score alone.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd

from skmc._dataset._duplicates import find_duplicates
from skmc._dataset._partition import Partition
from skmc._frames._columns import Column, NumericColumn
from skmc._frames._partitions import hash_ids
from skmc._utils._jit import kernel

_ROWS_PER_CLASS = 1000
_MIN_ROWS_PER_CLASS = 20
_MAX_BINS = 32
_N_FOLDS = 5
_N_SCORE_RANGES = 4
_MAX_CLASSES_TESTED = 3
_MAX_SHARE_LEFT = 0.5
# A score that leaves less of a constant's loss leaves too little to measure a share of.
_MIN_SHARE_OF_CONSTANT = 0.05
# The least drop in the summed log loss of the sampled rows: far beyond chance.
_MIN_GAIN = 15.0


def find_late_columns(
    partition: Partition,
    positions: Sequence[int],
    score_positions: Sequence[int],
    are_logits: bool,
    horizon: float,
) -> dict[int, float]:
    """Return, for each suspect column, the share of the score's loss that it removes.

    The scores are the partition's own, or else the columns at ``score_positions``.
    """
    measure = partial(_losses, positions, score_positions, are_logits, horizon)
    found = _suspects(positions, measure(False, partition))
    if found:  # duplicate rows in different folds give the label away too
        found = _suspects(positions, measure(True, partition))
    return found


def _suspects(positions: Sequence[int], losses: np.ndarray) -> dict[int, float]:
    """Pick the columns that remove most of the score's loss, for every label."""
    losses = losses[losses[:, 0, 0] > 0]  # the labels that had enough rows
    if not len(losses):
        return {}
    weighted, plain = losses[:, 0], losses[:, 1]
    constant, score, columns = weighted[:, :1], weighted[:, 1:2], weighted[:, 2:]
    is_suspect = (columns < _MAX_SHARE_LEFT * score) & (
        plain[:, 1:2] - plain[:, 2:] > _MIN_GAIN
    )
    is_suspect &= score > _MIN_SHARE_OF_CONSTANT * constant
    return {
        positions[index]: float(1 - (columns / score)[:, index].max())
        for index in np.flatnonzero(is_suspect.all(axis=0)).tolist()
    }


def _losses(
    positions: Sequence[int],
    score_positions: Sequence[int],
    are_logits: bool,
    horizon: float,
    joins_duplicates: bool,
    partition: Partition,
) -> np.ndarray:
    """Return the held-out losses, of shape (3, 2, 2 + n_columns).

    The axes are: the label; weighted back to all rows, or summed over the sample; and
    the predictor, which is a constant, the score, and then each column.
    """
    losses = np.zeros((_MAX_CLASSES_TESTED, 2, 2 + len(positions)))
    table = partition.table
    scores = partition.list_scores(score_positions, are_logits)
    if not scores or not len(partition.y):
        return losses
    units = partition.clusters
    if units is None and joins_duplicates:
        columns = [*map(NumericColumn, scores), *map(table.column, positions)]
        units = find_duplicates(columns, partition.y)
    for index, (label, is_used) in enumerate(_labels(partition, len(scores), horizon)):
        rows, weight = _balanced_sample(label, is_used & (partition.weight_or_ones > 0))
        if not len(rows):
            continue
        ids = rows if units is None else units[rows]
        n_units = len(pd.unique(ids))
        n_bins = int(np.clip(n_units // 15, 4, _MAX_BINS))
        sample = _Sample(label[rows], weight, hash_ids(ids) % _N_FOLDS)
        bins = [_bins(_take(table.column(at), rows), n_bins) for at in positions]
        losses[index] = sample.losses([each[rows] for each in scores], bins, n_bins)
        losses[index, 1] *= n_units / len(rows)  # a cluster is evidence only once
    return losses


def _labels(
    partition: Partition, n_scores: int, horizon: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the binary labels that a late column would settle, each with its rows.

    They are an event by the horizon, the commonest classes, or "y is not 0". Amounts
    that are mostly not 0 have none, and nor do totals.
    """
    y = partition.y
    if partition.trials is not None and partition.trials.max() > 1:
        return []
    everyone = np.ones(len(y), bool)
    if partition.time is not None:
        # A column that only sets the length of follow-up may settle one of these two.
        has_event = (y > 0) & (partition.time <= horizon)
        is_known = ~partition.follow_up.is_censored(horizon)
        return [(has_event, everyone), (has_event, is_known)]
    if y.dtype.kind in "biuf" and n_scores <= 2:
        is_zero = y == 0
        if is_zero.any():
            is_label = is_zero.mean() > 0.5 or y.max() == 1
            return [(~is_zero, everyone)] if is_label else []
        if len(pd.unique(y[:1000])) > 2:
            return []
    codes, classes = pd.factorize(y)
    n_tested = 1 if len(classes) == 2 else _MAX_CLASSES_TESTED
    commonest = np.argsort(-np.bincount(codes), kind="stable")[:n_tested]
    return [(codes == code, everyone) for code in commonest]


def _balanced_sample(
    label: np.ndarray, is_used: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw up to 1,000 rows of each class; none if a class is too small.

    Return their positions, and for each class the number of rows that one stands for.
    """
    classes = [np.flatnonzero(is_used & (label == value)) for value in (False, True)]
    if min(map(len, classes)) < _MIN_ROWS_PER_CLASS:
        return np.empty(0, int), np.ones(2)
    rng = np.random.default_rng(0)
    drawn = [
        rng.choice(rows, min(len(rows), _ROWS_PER_CLASS), replace=False, shuffle=False)
        for rows in classes
    ]
    weight = [len(rows) / len(own) for rows, own in zip(classes, drawn, strict=True)]
    return np.concatenate(drawn), np.array(weight)


def _take(column: Column | None, rows: np.ndarray) -> np.ndarray:
    """Return some rows of a column: floats if it is numeric, and else integer codes."""
    if isinstance(column, NumericColumn):
        return column.values[rows]
    return np.zeros(len(rows), int) if column is None else column.codes[rows]


def _bins(values: np.ndarray, n_bins: int) -> np.ndarray:
    """Give each category a bin, or cut floats at quantiles, with a bin for NaN."""
    if values.dtype.kind != "f":
        if values.max() < len(values):  # few enough bins without renumbering
            return np.add(values, 1, dtype=np.intp)  # missing values have the code -1
        return pd.factorize(values)[0]
    ordered = np.sort(values)
    edges = np.unique(ordered[:: len(values) // n_bins + 1])
    # A repeated value on an edge gets its own bin, so that 0 stays apart from 0.01.
    bins = np.searchsorted(edges, values)
    n_equal = np.searchsorted(ordered, edges, "right") - np.searchsorted(ordered, edges)
    at_edge = np.append(np.where(n_equal > 1, edges, np.nan), np.nan)[bins] == values
    return 2 * bins + (at_edge | np.isnan(values))


class _Sample:
    """Sampled rows' binary labels and folds, on which predictors are scored."""

    def __init__(self, label: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> None:
        self.label, self.fold = label, fold.astype(np.intp)
        self.class_weight = weight

    def losses(
        self, scores: list[np.ndarray], columns: list[np.ndarray], n_bins: int
    ) -> np.ndarray:
        """Return the losses of a constant, the best score and each binned column."""
        frequency = partial(held_out_frequency, self.fold, self.label)
        loss = partial(log_losses, self.class_weight, self.label)
        constant = np.full(len(self.label), self.label.mean())
        # With a score for each class, the one that suits this label best is taken.
        fitted = [frequency(_bins(each, n_bins), constant) for each in scores]
        best = int(np.argmin([loss(each)[0] for each in fitted]))
        ranges = _bins(scores[best], _N_SCORE_RANGES)
        n_ranges = ranges.max() + 1
        found = [loss(constant), loss(fitted[best])]
        for bins in columns:
            alone = frequency(bins, fitted[best])
            with_score = frequency(bins * n_ranges + ranges, alone)
            found.append(np.minimum(loss(alone), loss(with_score)))
        return np.transpose(found)


@kernel
def held_out_frequency(
    fold: np.ndarray, label: np.ndarray, bins: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Return the share of positive labels in each row's bin, from the other folds.

    One more row, of mean ``prior``, is added to each bin. Bins are numbered from 0.
    """
    n_bins = 0
    for row in range(len(bins)):
        n_bins = max(n_bins, bins[row] + 1)
    # The rows and the positives, by bin and fold. One more fold holds the totals.
    counts, shares = np.zeros((n_bins, _N_FOLDS + 1, 2)), np.empty(len(bins))
    for row in range(len(bins)):
        for part in fold[row], _N_FOLDS:
            counts[bins[row], part, 0] += 1
            counts[bins[row], part, 1] += label[row]
    for row in range(len(bins)):
        at, own = bins[row], fold[row]
        n_rows = counts[at, _N_FOLDS, 0] - counts[at, own, 0]
        n_positives = counts[at, _N_FOLDS, 1] - counts[at, own, 1]
        shares[row] = (n_positives + prior[row]) / (n_rows + 1)
    return shares


@kernel
def log_losses(weight: np.ndarray, label: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """Return the summed log loss, with the two classes' ``weight`` and without.

    In the first, each chance of a positive label is converted to the weighted classes.
    """
    losses = np.zeros(2)
    start = 0
    while start < len(label):
        # Logarithms are slow, so take one for the product of a few rows of one class.
        is_positive, stop, plain, weighted = label[start], start, 1.0, 1.0
        own_weight = weight[1] if is_positive else weight[0]
        while stop < min(start + 12, len(label)) and label[stop] == is_positive:
            p = chance[stop]
            own = max(p if is_positive else 1 - p, 1e-12)
            plain *= own
            weighted *= own_weight * own / (weight[1] * p + weight[0] * (1 - p))
            stop += 1
        losses[0] -= own_weight * np.log(weighted)
        losses[1] -= np.log(plain)
        start = stop
    return losses
