"""Read the rows whose outcomes ``estimate`` is asked for, in memory or on Dask."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skmc._dataset._dataset import Dataset
from skmc._dataset._partition import Partition
from skmc._estimands._base import Estimand
from skmc._frames._partitions import Partitions
from skmc._frames._table import Table
from skmc._utils._arrays import check_total_weight
from skmc._utils._messages import Wording, did_you_mean, short_list
from skmc.metrics._settings import Settings

NEW_WORDING = Wording(y_pred="y_pred_new")


class ScoredFrame(NamedTuple):
    """Rows with a positive weight: their columns, scores and weights."""

    frame: pd.DataFrame
    scores: np.ndarray  # (n_outputs, n_rows)
    weight: np.ndarray

    def take(self, rows: np.ndarray) -> "ScoredFrame":
        """Return the rows that a mask marks."""
        if rows.all():
            return self
        return ScoredFrame(self.frame[rows], self.scores[:, rows], self.weight[rows])


@dataclass(frozen=True)
class FrameReader:
    """Takes a partition's scores, and some of its columns under their labels."""

    positions: dict[str, int]
    estimand: Estimand
    is_rank: bool
    wording: Wording

    def __call__(self, partition: Partition) -> ScoredFrame:
        table, weight = partition.table, partition.weight_or_ones
        index = pd.RangeIndex(table.n_rows)
        columns = {}
        for label, position in self.positions.items():
            values = table.raw(position)
            # A stated dtype keeps pandas from converting a column of objects.
            dtype = object if values.dtype == object else None
            columns[label] = pd.Series(values, index, dtype, copy=False)
        scores = self.estimand.read_scores(partition.scores, self.is_rank, self.wording)
        frame = pd.DataFrame(columns, index, copy=False)
        return ScoredFrame(frame, scores, weight).take(weight > 0)


def with_columns(labels: list[str], rows: ScoredFrame) -> ScoredFrame:
    """Return the rows with only these columns."""
    if len(labels) == rows.frame.shape[1]:
        return rows
    return rows._replace(frame=rows.frame[labels])


def read_new_rows(
    labelled: Dataset, settings: Settings, X_new: Any, y_pred_new: Any, new_names: Any
) -> Dataset:
    """Validate the new rows, whose columns have the names ``new_names``.

    Weights and exposure come from the columns that held them in the labelled rows.
    """
    given = {}
    for argument, name in (
        ("sample_weight", labelled.weight_name),
        ("exposure", labelled.exposure_name),
    ):
        given[argument] = name if name in new_names else None
    return Dataset.of_predictions(
        X_new,
        y_pred_new,
        y_pred_new,
        wording=NEW_WORDING,
        read_y=no_outcomes,
        are_logits=settings.score_scale == "logit",
        **given,
    )


def no_outcomes(y: Any, n_rows: int, name: str) -> tuple[np.ndarray, None]:
    """Stand in for the reader of y, for rows that have none."""
    return np.zeros(n_rows), None


def check_scores_match(labelled: Dataset, new: Dataset) -> None:
    """Refuse new predictions whose rows or columns may be in another order."""
    name, titles = new.wording.y_pred, (labelled.score_titles, new.score_titles)
    if new.reordered:
        raise ValueError(
            f"X_new and {name} have their index in different orders, and rows match by "
            f"position. Pass {name}.loc[X_new.index], or {name}.to_numpy()."
        )
    is_reordered = titles[0] != titles[1] and set(titles[0]) == set(titles[1])
    if is_reordered or labelled.n_scores != new.n_scores:
        raise ValueError(
            f"{name} has the columns {short_list(titles[1])}, and the labelled rows' "
            f"predictions have {short_list(titles[0])}. Give the same, in one order."
        )


def match_columns(
    labelled: Table, new: Table, positions: list[int], named: list[int]
) -> dict[int, int]:
    """Return where the new rows have each of these columns of the labelled rows.

    Frames match by name, and arrays by position. A ``named`` column must be there.
    """
    if not (labelled.is_frame and new.is_frame):
        if len(labelled.names) != len(new.names):
            raise ValueError(
                f"X has {len(labelled.names)} column(s), and X_new has "
                f"{len(new.names)}. Without names, columns match by position."
            )
        return {position: position for position in positions}
    found = {}
    for position in positions:
        name = labelled.names[position]
        if name in new.names:
            found[position] = new.names.index(name)
        elif position in named:
            hint = did_you_mean(str(name), [*map(str, new.names)])
            raise ValueError(f"The new rows lack the column {name!r}. {hint}".strip())
    if positions and not found:
        raise ValueError(
            f"The new rows have none of the columns {short_list(labelled.names)}. Give "
            "them the same names, or set features=[] to use the score alone."
        )
    return found


def sample_of(partitions: Partitions, n_wanted: int, seed: int) -> ScoredFrame:
    """Bring about ``n_wanted`` random rows of the partitions into memory."""
    n_rows, total_weight = partitions.sum(_size)
    check_total_weight(total_weight)
    (parts,) = partitions.sum(partial(_draw, n_wanted / n_rows, seed))
    frames, scores, weights = zip(*(p for p in parts if len(p.weight)), strict=True)
    frame = pd.concat(frames, ignore_index=True)
    return ScoredFrame(frame, np.hstack(scores), np.concatenate(weights))


def _size(rows: ScoredFrame) -> list[float]:
    return [len(rows.weight), rows.weight.sum()]


def _draw(share: float, seed: int, rows: ScoredFrame) -> list[tuple[ScoredFrame]]:
    """Return a share of one partition's rows, in a tuple, which a sum concatenates."""
    n_rows = len(rows.weight)
    return [(rows.take(np.random.default_rng([seed, n_rows]).random(n_rows) < share),)]
