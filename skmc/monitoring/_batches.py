"""Read one batch of outcomes, and tell whether it was given before."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from skmc._dataset._dataset import Dataset
from skmc._estimands._base import MONITOR_OUTCOMES, Estimand
from skmc._estimands._jobs import require_support
from skmc._versions import Record

# Two batches with equal rows are the same batch if their y could be ordered in more
# than exp(this) ways. With fewer, new rows might be equal by chance.
_MIN_LOG_ORDERINGS = 20
_MANY_SCORES = 20


@dataclass(frozen=True)
class Batch:
    """Rows that have been checked. ``y`` is a total, and ``prediction`` is a rate."""

    y: np.ndarray
    prediction: np.ndarray
    exposure: np.ndarray

    def __getitem__(self, rows: slice) -> "Batch":
        return Batch(self.y[rows], self.prediction[rows], self.exposure[rows])

    @property
    def digest(self) -> int:
        """A hash of the rows, used to detect a batch that is given twice.

        Values are rounded to float32, since a spreadsheet may lose later digits.
        """
        numbers = np.array([self.prediction, self.y, self.exposure], np.float32)
        if len(np.unique(numbers[0])) > max(len(self.y) / 2, _MANY_SCORES):
            # The scores identify the rows, so sort them: a shuffled batch matches too.
            words = numbers.view(np.uint32).astype(np.uint64)
            numbers = np.sort(words[0] << 32 | (words[1] ^ words[2]))
        return int.from_bytes(hashlib.sha256(numbers.data).digest()[:8], signed=True)

    @property
    def is_distinctive(self) -> bool:
        """Whether y varies so much that new rows would not equal it by chance."""
        counts = np.unique(self.y, return_counts=True)[1]
        return bool(
            gammaln(len(self.y) + 1) - gammaln(counts + 1).sum() > _MIN_LOG_ORDERINGS
        )


def read_batch(
    dataset: Dataset, estimand: Estimand, bounds: tuple[float, float]
) -> Batch:
    """Validate a dataset's rows for a monitor, and return them as a ``Batch``.

    Values outside ``bounds`` are refused, as they would void the false-alarm guarantee.
    """
    rows, wording = dataset.rows, dataset.wording
    if dataset.n_scores > (2 if estimand.has_classes else 1):
        require_support("multiclass", "monitor")
    if rows.weight is not None and not estimand.has_exposure:
        raise ValueError(
            f"{wording.exposure} is for counts, but this monitor's outcome is "
            f"{estimand.name!r}. Leave it out."
        )
    if rows.y.dtype.kind in "OU" and isinstance(rows.y[0], str):
        raise ValueError(
            f"{wording.y} holds text. Give 1 for the class whose chance is predicted, "
            f"and 0 for others, as in y == {rows.y[0]!r}."
        )
    y, prediction = estimand.read_batch(rows, bounds, wording)
    return Batch(y, prediction, rows.weight_or_ones)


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


@dataclass(frozen=True, eq=False)
class BatchLog(Record, tag="log", in_files=True):
    """Each batch's label, which is "" if it had none, and the digest of its rows."""

    labels: list[str]
    digests: np.ndarray

    def name(self, number: int) -> str:
        """Return a batch's label, or "batch 3" and the like if it has none."""
        return self.labels[number] or f"batch {number + 1}"

    def with_batch(self, label: str, digest: int) -> "BatchLog":
        """Return a new log with one more batch at the end."""
        return BatchLog([*self.labels, label], np.append(self.digests, digest))

    def find(self, batch: Batch, label: str, digest: int) -> int | None:
        """Return the number of an earlier batch that this one duplicates, or None.

        A few rows may be alike by chance, and leaving those out would bias the rest.
        """
        if label and label in self.labels:
            number = self.labels.index(label)
            if self.digests[number] != digest:
                raise ValueError(
                    f"The batch {label!r} was given before, with other rows. Give new "
                    "rows a new label. Rows that were counted cannot be taken back."
                )
            return number
        matches = np.flatnonzero(self.digests == digest)
        if len(matches) and (
            batch.is_distinctive
            or (not label and len(np.unique(batch.prediction)) >= _MANY_SCORES)
        ):
            return int(matches[0])
        return None
