"""The regions that a learned auditor found, as a function of any rows."""

import pickle
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from skmc._binning._coding import UNKNOWN_BIN
from skmc._binning._encoder import ColumnEncoder
from skmc._binning._kernels import find_bins
from skmc._boosting._auditing import Auditor, find_auditor
from skmc._dataset._dataset import Dataset
from skmc._dataset._labels import as_scores, check_probabilities
from skmc._dataset._logits import to_probabilities
from skmc._estimands._sample import Sample
from skmc._frames._partitions import only_partition
from skmc._frames._table import Table
from skmc._segments import AuditRows
from skmc._utils._messages import USUAL_WORDING
from skmc._utils._threads import Threads
from skmc._versions import Record
from skmc.auditors._families import resolve_family
from skmc.metrics._known_columns import KnownColumns

_MAX_EXAMPLES = 20_000


def clear_limit(values: np.ndarray) -> float:
    """Return the size above which an auditor's value says "too high" or "too low"."""
    return float(0.25 * np.quantile(np.abs(values), 0.99))


def region_codes(values: np.ndarray, limit: float) -> np.ndarray:
    """Return 0 for "too high", 1 for "about right" and 2 for "too low"."""
    return (1 + np.sign(values) * (np.abs(values) > limit)).astype(np.int16)


@dataclass(frozen=True, eq=False)
class ScoreReading(Record, tag="score_reading"):
    """How the user's ``y_pred`` becomes the prediction that an auditor reads."""

    n_columns: int  # of y_pred
    column: int  # the one that is read
    are_probabilities: bool
    # For a rank: the edges of its bins, and the prediction in each.
    steps: tuple[np.ndarray, np.ndarray] | None
    in_X: tuple[str, int] | None  # the label and position of a copy in the audited X
    are_logits: bool

    @classmethod
    def of(cls, dataset: Dataset, sample: Sample, output: int) -> "ScoreReading":
        """Describe how the audit read one output's score."""
        given, table = dataset.rows.scores, dataset.rows.table
        read = sample.estimand.read_scores(given, sample.is_rank, sample.wording)
        column = int(np.abs(given - read[output]).sum(axis=1).argmin())
        steps = None
        if sample.is_rank:
            rows, outcomes = only_partition(sample.rows), np.zeros(256)
            outcomes[rows.bins[output]] = rows.prediction[output]
            steps = sample.scores[output].edges, outcomes
        are_logits = dataset.rows.logits is not None
        copies = (
            (table.label(at), at)
            for at in table.default_positions()
            if table.holds(at, dataset.rows.given_scores[column])
        )
        are_probabilities = sample.estimand.has_classes and not sample.is_rank
        # One class's logit says nothing without those of the others.
        in_X = None if are_logits and len(given) > 1 else next(copies, None)
        return cls(len(given), column, are_probabilities, steps, in_X, are_logits)

    def _scores(self, values: Any, n_rows: int, name: str) -> np.ndarray:
        """Return the values as scores, with any logits turned into probabilities."""
        scores = as_scores(values, n_rows, name, self.are_logits)
        return to_probabilities(scores, name) if self.are_logits else scores

    def read(self, columns: KnownColumns, table: Table, y_pred: Any) -> Any:
        """Return the prediction from ``y_pred``, or from X; None if neither has it."""
        if y_pred is not None:
            scores = self._scores(y_pred, table.n_rows, "y_pred")
            if len(scores) != self.n_columns:
                raise ValueError(
                    f"y_pred has {len(scores)} column(s), and the audited one had "
                    f"{self.n_columns}. Give it the same columns."
                )
            if self.are_probabilities:
                scores = check_probabilities(scores, USUAL_WORDING)
            score = scores[self.column]
        else:
            at = None if self.in_X is None else columns.find(table, *self.in_X)
            if at is None:
                return None
            name = f"The score column {table.label(at)!r}"
            (score,) = self._scores(table.raw(at), table.n_rows, name)
        if self.steps is None:
            return score
        edges, outcomes = self.steps
        return outcomes[find_bins(score, edges, 0)]


@dataclass(frozen=True, eq=False)
class Regions(Record, tag="regions"):
    """A learned auditor, which puts each row in one of three regions.

    Without the score that it reads, boosted trees predict the region from X alone.
    They learn from ``examples`` when they are first needed.
    """

    columns: KnownColumns
    auditor: Auditor | None  # None if the user's regressor cannot be pickled
    limit: float
    score: ScoreReading | float  # a number if the auditor's values ignore the score
    examples: np.ndarray  # the bins of some audited rows: (n_columns, n_examples)
    regions: np.ndarray  # of each example

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        sample: Sample,
        encoder: ColumnEncoder,
        by_score: bool,
        auditor: Auditor,
        output: int,
        rows: AuditRows,
    ) -> "Regions":
        """Keep one output's ``auditor``, whose regions are reported on ``rows``."""
        prediction = rows.prediction[output]
        values = auditor(rows.codes, prediction)
        limit = clear_limit(values)
        score: ScoreReading | float = float(prediction[0])
        if by_score and np.ptp(prediction):
            score = ScoreReading.of(dataset, sample, output)
        kept = np.random.default_rng(0).permutation(len(values))[:_MAX_EXAMPLES]
        return cls(
            KnownColumns.of(encoder, dataset.columns),
            auditor if _can_be_pickled(auditor) else None,
            limit,
            score,
            rows.codes[:, kept],
            region_codes(values[kept], limit),
        )

    def predictions(self, table: Table, y_pred: Any) -> np.ndarray | None:
        """Return what the auditor reads of the score; None if it cannot be asked."""
        if self.auditor is None:
            return None
        if isinstance(self.score, ScoreReading):
            return self.score.read(self.columns, table, y_pred)
        return np.full(table.n_rows, self.score)

    def __call__(self, table: Table, y_pred: Any) -> np.ndarray:
        """Return each row's region. An unseen value counts as the commonest one."""
        codings = self.columns.encoder.codings
        codes = self.columns.encode(table, range(len(codings)), np.uint8)
        for own, coding in zip(codes, codings, strict=True):
            own[own == UNKNOWN_BIN] = coding.shares.argmax()
        prediction = self.predictions(table, y_pred)
        if not table.n_rows:
            return np.zeros(0, np.int16)
        if self.auditor is None or prediction is None:
            return self._from_columns(codes)
        return region_codes(self.auditor(codes, prediction), self.limit)

    def overlap(self, region: int) -> float:
        """Return how well X alone marks a region: rows in both over rows in either."""
        true, found = (
            self.regions == region,
            self._from_columns(self.examples) == region,
        )
        return float((true & found).sum() / max((true | found).sum(), 1))

    def _from_columns(self, codes: np.ndarray) -> np.ndarray:
        """Return the region that is typical of rows with these bins."""
        mean = np.full(codes.shape[1], self.regions.mean())
        return region_codes(mean + self._trees(codes, mean) - 1, 0.5)

    @cached_property
    def _trees(self) -> Auditor:
        """Trees that predict by how much a row's region differs from the mean one."""
        y, codings = self.regions[None].astype(float), self.columns.encoder.codings
        mean, weight = np.full(y.shape, y.mean()), np.ones(y.shape[1])
        rows = AuditRows(self.examples, np.zeros(y.shape), y, mean, weight, None)
        with Threads(1) as threads:
            family = resolve_family("trees")
            return find_auditor(family, codings, False, threads, rows, 0, 0)


def _can_be_pickled(auditor: Auditor) -> bool:
    """Tell whether a report that keeps this auditor can still be pickled."""
    try:
        pickle.dumps(auditor)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True
