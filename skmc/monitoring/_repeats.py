"""Tell whether a batch's rows were counted before, from hashes of bounded size.

Equal columns and predictions prove nothing, since the same customers may be scored
each month. Rows are taken for repeats only if their *outcomes* agree with the earlier
ones far more than independent outcomes would.
"""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln
from scipy.stats import binom

from skmc._dataset._leaks import is_recoded_y
from skmc._frames._columns import NumericColumn
from skmc._frames._table import Table
from skmc._versions import Fields, Record
from skmc.monitoring._batches import Batch

# An agreement is beyond doubt if its chance is below exp(-this), or 2 in a billion.
_BEYOND_DOUBT = 20
# Unlabelled batches that are equal in every row need less: a chance of 1 in 100.
_LIKELY = np.log(100)
_MANY_SCORES = 20
_CELLS_PER_BATCH = 500
_MAX_CELLS = 4000
_END_ROWS = 500


def _hash(values: np.ndarray) -> np.ndarray:
    """Hash numbers at float32 precision, since a spreadsheet may lose later digits."""
    with np.errstate(over="ignore"):
        short = values.astype(np.float32) + np.float32(0)  # which turns -0 into 0
    short[np.isnan(short)] = np.nan  # NaN has many bit patterns
    return pd.util.hash_array(short.view(np.uint32).astype(np.uint64))


def _combine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return one hash for each pair of hashes."""
    return pd.util.hash_array(first * np.uint64(1_000_003) + second)


def _total(hashes: np.ndarray) -> int:
    """Return a hash of all rows that does not depend on their order."""
    return int(hashes.view(np.int64).sum())


def _column_hashes(table: Table, position: int) -> np.ndarray:
    """Return a hash of each value in a column."""
    column = table.column(position)
    if isinstance(column, NumericColumn):
        return _hash(column.values)
    if column is None:
        return np.zeros(table.n_rows, np.uint64)
    texts = np.array([*map(str, column.categories), ""], object)
    return pd.util.hash_array(texts, categorize=False)[column.codes]


def _order_surprise(outcomes: np.ndarray) -> float:
    """Return about −log of the chance that new outcomes come in just this order.

    It is log C(n, k), for k changes between neighbours, so a sorted y has almost none.
    """
    is_above = outcomes > np.mean(outcomes)
    n, k = len(outcomes), int((is_above[1:] != is_above[:-1]).sum())
    return float(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)) * (k > 2)


@dataclass(frozen=True)
class Fingerprint:
    """A batch as hashes. A cell is a set of rows that differ only in their outcomes."""

    batch: Batch
    sequence: np.ndarray  # a hash of each row's prediction, exposure and outcome
    content: int  # a hash of all rows, in any order
    design: int  # the same, without the outcomes
    cells: np.ndarray  # the sorted hashes of the cells
    n_rows: np.ndarray  # in each cell
    n_above: np.ndarray  # how many of those have an outcome above their prediction
    usual_rate: np.ndarray  # that share, among all rows with similar predictions

    @classmethod
    def of(cls, batch: Batch, table: Table, columns: list[Any]) -> "Fingerprint":
        """Hash a batch, with those of ``columns`` that it has and that are not y."""
        keys = _combine(_hash(batch.prediction), _hash(batch.exposure))
        outcomes = _hash(batch.y)
        sequence = _combine(keys, outcomes)
        for name in columns:
            if name in table.names:
                at = table.position(name, "The monitor")
                if not (table.holds(at, batch.y) or is_recoded_y(table, at, batch.y)):
                    keys = _combine(keys, _column_hashes(table, at))
        cells, first, cell_of_row, n_rows = np.unique(
            keys.view(np.int64),
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        expected = batch.prediction * batch.exposure
        is_above = batch.y > expected
        n_bins = min(len(expected) // 20 + 1, 10)
        edges = np.quantile(expected, np.arange(1, n_bins) / n_bins)
        bins = np.searchsorted(edges, expected)
        rates = np.bincount(bins, is_above) / np.maximum(np.bincount(bins), 1)
        return cls(
            batch,
            sequence.view(np.int64),
            _total(_combine(keys, outcomes)),
            _total(keys),
            cells,
            n_rows,
            np.bincount(cell_of_row, is_above).astype(np.int64),
            rates[bins[first]],
        )

    @property
    def has_distinct_scores(self) -> bool:
        """Whether the predictions alone tell most rows apart."""
        scores = np.unique(self.batch.prediction.astype(np.float32))
        return len(scores) > max(len(self.sequence) / 2, _MANY_SCORES)

    @property
    def digest(self) -> int:
        """A hash of the rows without their columns, in order unless scores differ."""
        batch = self.batch
        numbers = np.array([batch.prediction, batch.y, batch.exposure], np.float32)
        if self.has_distinct_scores:
            words = numbers.view(np.uint32).astype(np.uint64)
            numbers = np.sort(words[0] << 32 | (words[1] ^ words[2]))
        return int.from_bytes(hashlib.sha256(numbers.data).digest()[:8], signed=True)

    def chance_of_overlap(
        self, at: Any, n_rows: np.ndarray, n_above: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Compare the cells ``at`` with earlier ones, which had these counts.

        Return whether the smaller of each pair could be a part of the larger, and the
        binomial chance of that if the outcomes are new. The rate is the usual one, or
        the cell's own if it has several rows and that makes the chance larger.
        """
        n, above = self.n_rows[at], self.n_above[at]
        least = n_above + np.minimum(n - n_rows, 0)
        most = n_above + np.maximum(n - n_rows, 0)

        def chance(rate: np.ndarray) -> np.ndarray:
            return np.asarray(binom.cdf(most, n, rate) - binom.cdf(least - 1, n, rate))

        own = chance((above + n_above) / (n + n_rows)) * (n + n_rows > 4)
        larger = np.maximum(chance(self.usual_rate[at]), own)
        return (least <= above) & (above <= most), np.maximum(larger, 1e-12)

    @property
    def surprise(self) -> float:
        """−log of the chance that new outcomes for these rows give the same counts."""
        _, chances = self.chance_of_overlap(slice(None), self.n_rows, self.n_above)
        return float(-np.log(chances).sum())


def _no_hashes() -> np.ndarray:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class BatchLog(Record, tag="log", in_files=True):
    """Each batch's label, which is "" if it had none, and hashes of the rows.

    ``digests``, ``contents`` and ``designs`` hold those of each ``Fingerprint``.
    ``cells`` is a sample from the latest batches, with a row for each cell: its hash,
    its batch, ``n_rows`` and ``n_above``. ``head`` and ``tail`` are the two ends of the
    last batch's ``sequence``.
    """

    labels: list[str] = field(default_factory=list)
    digests: np.ndarray = field(default_factory=_no_hashes)
    contents: np.ndarray = field(default_factory=_no_hashes)
    designs: np.ndarray = field(default_factory=_no_hashes)
    cells: np.ndarray = field(default_factory=lambda: np.empty((0, 4), np.int64))
    head: np.ndarray = field(default_factory=_no_hashes)
    tail: np.ndarray = field(default_factory=_no_hashes)

    @staticmethod
    def _upgrade_from_2(stored: Fields) -> Fields:
        unknown = np.zeros(len(stored["labels"]), np.int64)
        return vars(BatchLog(contents=unknown, designs=unknown)) | stored

    def name(self, number: int) -> str:
        """Return a batch's label, or "batch 3" and the like if it has none."""
        return self.labels[number] or f"batch {number + 1}"

    def with_batch(self, label: str, new: Fingerprint) -> "BatchLog":
        """Return a new log with one more batch at the end."""
        # Half of the sample has events, so that rare ones are not missed.
        has_event, half = new.n_above > 0, _CELLS_PER_BATCH // 2
        at = np.r_[np.flatnonzero(has_event)[:half], np.flatnonzero(~has_event)[:half]]
        number = np.full(len(at), len(self.labels))
        cells = np.column_stack(
            [new.cells[at], number, new.n_rows[at], new.n_above[at]]
        )
        older = self.cells[~np.isin(self.cells[:, 0], cells[:, 0])]
        return replace(
            self,
            labels=[*self.labels, label],
            digests=np.append(self.digests, new.digest),
            contents=np.append(self.contents, new.content),
            designs=np.append(self.designs, new.design),
            cells=np.concatenate([older, cells])[-_MAX_CELLS:],
            head=new.sequence[:_END_ROWS].copy(),
            tail=new.sequence[-_END_ROWS:].copy(),
        )

    def find(self, new: Fingerprint, label: str) -> int | None:
        """Return the number of an earlier batch that this one duplicates, or None.

        Raise a ValueError if it repeats only some earlier rows, or reuses a label.
        """
        same_content = self.contents == new.content
        same_digest = self.digests == new.digest
        if label and label in self.labels:
            number = self.labels.index(label)
            if not (same_content[number] or same_digest[number]):
                raise ValueError(
                    f"The batch {label!r} was given before, with other rows. Give only "
                    "the new rows, with a new label. Rows that were counted cannot be "
                    "taken back."
                )
            return number
        if (same := same_content | same_digest).any() and self._is_no_coincidence(
            new, label, same_content.any(), same_digest.any()
        ):
            return int(same.argmax())
        if (earlier := self._overlapping_batch(new)) is not None:
            raise ValueError(
                f"This batch repeats rows of {self.name(earlier)!r}, with the same "
                "outcomes, as a cumulative extract or an overlapping window does. Give "
                "only the rows that have not been counted yet."
            )
        return None

    def _is_no_coincidence(
        self, new: Fingerprint, label: str, same_content: bool, same_digest: bool
    ) -> bool:
        """Tell whether a batch that equals an earlier one is that batch again.

        New rows may be equal by chance, and to leave those out would bias the rest.
        """
        if same_digest and not new.has_distinct_scores:
            if _order_surprise(new.batch.y) > _BEYOND_DOUBT:
                return True
            if not same_content:
                return False
        # The more batches have had just these columns and predictions, the likelier
        # it is that two of them agree.
        n_alike = max(int((self.designs == new.design).sum()), 1)
        surprise = new.surprise - 2 * np.log(n_alike)
        if surprise > _BEYOND_DOUBT:
            return True
        if label or len(new.sequence) < _MANY_SCORES:
            return False
        if surprise > _LIKELY:
            return True
        # The same customers often go a month without any event, so that is no sign.
        if new.batch.y.any() and len(np.unique(new.batch.prediction)) >= _MANY_SCORES:
            raise ValueError(
                "These rows equal those of an earlier batch, but with so few events "
                "they may be new. Give each batch a label (batch= or --batch): a new "
                "label is counted, and an old one is not."
            )
        return False

    def _overlapping_batch(self, new: Fingerprint) -> int | None:
        """Return the number of a recent batch that shares rows with this one, or None.

        Each cell that both have gives the likelihood ratio 1 − f + f × agrees / chance,
        where f is the share of such cells that are repeats. With new outcomes its mean
        is at most 1, so the product exceeds c with a chance of at most 1 / c.
        """
        at = np.searchsorted(new.cells, self.cells[:, 0]).clip(max=len(new.cells) - 1)
        is_shared = new.cells[at] == self.cells[:, 0]
        _, numbers, n_rows, n_above = self.cells[is_shared].T
        # If only one outcome is shared, a column may be filled in for the other.
        if 0 < n_above.sum() < n_rows.sum():
            agrees, chance = new.chance_of_overlap(at[is_shared], n_rows, n_above)
            for share in 0.999, 0.9:
                ratios = np.log(1 - share + share * agrees / chance)
                by_batch = np.bincount(numbers, ratios)
                if max(by_batch.max(), ratios.sum()) > _BEYOND_DOUBT:
                    return int(by_batch.argmax())
        # Where many rows are alike, only their order can show an overlap.
        at_start = _repeated_part(self.tail, new.sequence)
        at_end = _repeated_part(self.head[::-1], new.sequence[::-1])
        for outcomes in new.batch.y[at_start], new.batch.y[::-1][at_end]:
            if len(outcomes) and _order_surprise(outcomes) > 2 * _BEYOND_DOUBT:
                return len(self.labels) - 1
        return None


def _repeated_part(tail: np.ndarray, sequence: np.ndarray) -> slice:
    """Return the part of ``sequence`` that repeats ``tail``, or an empty slice.

    That is all of ``tail`` at any place, or else its end at the start of ``sequence``.
    """
    found = sequence.tobytes().find(tail.tobytes())
    if found >= 0:
        start = found // sequence.itemsize
        return slice(start, start + len(tail))
    for start in np.flatnonzero(tail == sequence[0]).tolist():
        if np.array_equal(tail[start:], sequence[: len(tail) - start]):
            return slice(len(tail) - start)
    return slice(0)
