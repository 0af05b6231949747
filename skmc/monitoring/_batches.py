"""Read one batch of outcomes, and tell whether it was given before."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln

from skmc._dataset._dataset import Arguments
from skmc._dataset._labels import check_probabilities
from skmc._frames._partitions import only_partition
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._versions import Record

_NEEDED = (
    "A monitor takes outcomes of 0 and 1, counts (outcome='count'), or amounts with "
    "bounds=(low, high) that no outcome can leave. Cap amounts that have none, and "
    "their predictions."
)
# Outcomes that could come in e to this many orders do not come twice by chance.
_TELLING = 20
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
        """Digits that a spreadsheet may lose do not count."""
        numbers = np.array([self.prediction, self.y, self.exposure], np.float32)
        if len(np.unique(numbers[0])) > max(len(self.y) / 2, _MANY_SCORES):
            # The scores tell the rows apart, and so their order need not.
            words = numbers.view(np.uint32).astype(np.uint64)
            numbers = np.sort(words[0] << 32 | (words[1] ^ words[2]))
        return int.from_bytes(hashlib.sha256(numbers.data).digest()[:8], signed=True)

    @property
    def is_telling(self) -> bool:
        """Whether new rows would hardly ever have just these outcomes."""
        counts = np.unique(self.y, return_counts=True)[1]
        return bool(gammaln(len(self.y) + 1) - gammaln(counts + 1).sum() > _TELLING)


def read_batch(
    arguments: Arguments, outcome: str, bounds: tuple[float, float]
) -> Batch:
    """Refuse any row for which the bets would not be fair."""
    piece, wording = only_partition(arguments.pieces), arguments.wording
    if arguments.n_scores > 1 + (outcome == "binary"):
        raise ValueError(
            f"{wording.y_pred} has {arguments.n_scores} columns. Give one prediction a "
            "row; of several classes, watch each with a monitor of its own."
        )
    if piece.weight is not None and outcome != "count":
        raise ValueError(
            f"{wording.exposure} is for counts, but this monitor's outcome is "
            f"{outcome!r}. Leave it out."
        )
    if piece.y.dtype.kind in "OU" and isinstance(piece.y[0], str):
        raise ValueError(
            f"{wording.y} holds text. Give 1 for the class whose chance is predicted, "
            f"and 0 for others, as in y == {piece.y[0]!r}."
        )
    y, prediction = as_numbers(piece.y, wording.y), piece.scores[-1]
    exposure = np.ones(len(y)) if piece.weight is None else piece.weight
    if outcome == "binary":
        refuse_rows(y, (y != 0) & (y != 1), wording.y, _NEEDED)
        wording = wording._replace(use_rank="turn it into one first")
        prediction = check_probabilities(piece.scores, wording)[-1]
    elif outcome == "count":
        y = y * exposure
        refuse_rows(y, (y < 0) | ~np.isclose(y, y.round(), 1e-9), wording.y, _NEEDED)
        refuse_rows(prediction, prediction < 0, wording.y_pred, "No rate is negative.")
        y = y.round()
    else:
        advice = f"The bounds are {bounds[0]:g} and {bounds[1]:g}. Cap it there."
        for values, name in (y, wording.y), (prediction, wording.y_pred):
            refuse_rows(values, values != values.clip(*bounds), name, advice)
    return Batch(y, prediction, exposure)


def resolve_kind(outcome: str, bounds: Any, has_exposure: bool) -> str:
    """Settle the outcome from the options alone, so that no batch can mislead."""
    if outcome == "auto":
        outcome = "count" if has_exposure else "binary"
        outcome = outcome if bounds is None else "continuous"
    if (outcome == "continuous") != (bounds is not None):
        raise ValueError(f"Got outcome={outcome!r} and bounds={bounds!r}. {_NEEDED}")
    return outcome


@dataclass(frozen=True, eq=False)
class BatchLog(Record, tag="log", in_files=True):
    """Each batch's label, which is "" if it had none, and the digest of its rows."""

    labels: list[str]
    digests: np.ndarray

    def name(self, number: int) -> str:
        return self.labels[number] or f"batch {number + 1}"

    def with_batch(self, label: str, digest: int) -> "BatchLog":
        return BatchLog([*self.labels, label], np.append(self.digests, digest))

    def find(self, batch: Batch, label: str, digest: int) -> int | None:
        """Return the number that this very batch had, if it was given before.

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
        twins = np.flatnonzero(self.digests == digest)
        if len(twins) and (
            batch.is_telling
            or (not label and len(np.unique(batch.prediction)) >= _MANY_SCORES)
        ):
            return int(twins[0])
        return None
