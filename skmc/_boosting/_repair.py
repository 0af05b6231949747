"""The fitted repair, which turns scores and binned columns into predictions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skmc._binning._coding import UNKNOWN_BIN, Coding
from skmc._binning._encoder import ColumnEncoder
from skmc._boosting._history import History
from skmc._boosting._loop import Stage
from skmc._boosting._sources import ScoreSource
from skmc._boosting._stages import Line, Round
from skmc._boosting._start import Start
from skmc._frames._table import Table
from skmc._render._repairs import repair_text
from skmc._utils._threads import Threads
from skmc._versions import Record
from skmc.auditors._offsets import GroupOffsets

_CHUNK = 32_768
# Below this many rows times trees, threads cost more than they save.
_LITTLE_WORK = 300_000
_BATCH = 4 * _CHUNK


class _RowsToImpute(NamedTuple):
    """Rows with unseen values in the same columns, and the bins to impute for them."""

    rows: np.ndarray
    columns: np.ndarray
    bins: np.ndarray  # (n_columns, n_choices)
    shares: np.ndarray  # (n_choices,): the weight of each choice of bins

    @property
    def size(self) -> int:
        """The number of predictions needed: one for each row and choice of bins."""
        return len(self.rows) * len(self.shares)


def _batches(items: Iterable[_RowsToImpute]) -> Iterator[list[_RowsToImpute]]:
    """Group the items into lists that need at least ``_CHUNK`` predictions each.

    The last list may be smaller. Applying the trees has a high fixed cost, however few
    the rows.
    """
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += item.size
        if size >= _CHUNK:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


@dataclass(frozen=True, eq=False)
class Repair(Record, tag="repair", in_files=True):
    """A fitted repair: all that is needed to turn scores into calibrated predictions.

    ``start`` maps scores to raw predictions. Each of the ``chains`` is one fold model's
    list of stages, and all have the same length. Their raw predictions are averaged,
    mapped to the outcome's scale, and multiplied by ``total_factor``. Prediction, the
    summary, saved files and the command line all use this object.
    """

    source: ScoreSource
    start: Start
    features: ColumnEncoder
    chains: list[list[Stage]]
    history: History
    total_factor: float = 1.0

    def columns(self) -> dict[int, Coding | None]:
        """Map each position in X that is read to its coding, or to None for a score."""
        codings = [*zip(self.features.positions, self.features.codings, strict=True)]
        # Reversed, so that a column's own coding stands, and not that of its offsets.
        return (
            dict(codings)
            | dict(reversed(codings))
            | dict.fromkeys(self.source.positions)
        )

    def count_unknown(self, table: Table) -> dict[str, int]:
        """Return, by column name, the number of rows with a value unseen at fit."""
        counts = (self.features.encode(table, Threads(1)) == UNKNOWN_BIN).sum(axis=1)
        pairs = zip(self.features.names, counts.tolist(), strict=True)
        return dict.fromkeys(self.history.columns, 0) | {k: n for k, n in pairs if n}

    def predict(
        self, scores: np.ndarray, codes: np.ndarray, threads: Threads
    ) -> np.ndarray:
        """Return predictions of shape (n_outputs, n_rows)."""
        mean = self._predict_after(len(self.chains[0]), scores, codes, threads)
        if not self.has_postprocessing:
            return mean
        objective, mean = self.start.objective, mean * self.total_factor
        return objective.bound(np.floor(mean + 0.5) if objective.rounds else mean)

    @property
    def has_postprocessing(self) -> bool:
        """Whether predictions are scaled or rounded after the last stage."""
        return self.total_factor != 1 or self.start.objective.rounds

    @property
    def is_rate_table(self) -> bool:
        """Whether this is a base and offsets, which cover unseen values themselves."""
        return any(
            isinstance(stage, Round) and isinstance(stage.corrections[0], GroupOffsets)
            for stage in self.chains[0]
        )

    def staged(
        self, scores: np.ndarray, codes: np.ndarray, threads: Threads
    ) -> Iterator[np.ndarray]:
        """Yield predictions before any correction, and after each one."""
        for n_stages in range(len(self.chains[0]) + 1):
            yield self._predict_after(n_stages, scores, codes, threads)
        if self.has_postprocessing:
            yield self.predict(scores, codes, threads)

    def with_notes(self, notes: list[str]) -> "Repair":
        """Return a copy with ``notes`` inserted before the summary's existing notes."""
        history = replace(self.history, notes=notes + self.history.notes)
        return replace(self, history=history)

    def summary(self) -> str:
        """Return the text that describes the fit to the user."""
        return repair_text(self.history)

    def _predict_after(
        self, n_stages: int, scores: np.ndarray, codes: np.ndarray, threads: Threads
    ) -> np.ndarray:
        """Return predictions after the first ``n_stages`` stages.

        Unseen values are imputed. ``total_factor`` and rounding are not applied.
        """
        mean = self.start.mean(scores)
        if n_stages == 0:
            return mean
        raw = self.start.raw(mean)
        unknown = codes == UNKNOWN_BIN
        reads_columns = not all(isinstance(stage, Line) for stage in self.chains[0])
        if not (reads_columns and unknown.any()) or self.is_rate_table:
            return self._average_chains(raw, codes, threads, n_stages)
        result = self._average_chains(raw, codes * ~unknown, threads, n_stages)
        for batch in _batches(self._rows_to_impute(unknown)):
            self._impute_predictions(result, raw, codes, batch, threads, n_stages)
        return result

    def _rows_to_impute(self, unknown: np.ndarray) -> Iterator[_RowsToImpute]:
        """Group rows by the columns in which they have unseen values; yield each.

        ``unknown`` is a mask of shape (n_columns, n_rows). Large groups are split, to
        bound memory.
        """
        affected = np.flatnonzero(unknown.any(axis=0))
        patterns = np.packbits(unknown[:, affected], axis=0).T.copy()
        keys = patterns.view(f"V{patterns.shape[1]}").ravel()
        which = np.unique(keys, return_inverse=True)[1]
        ends = np.cumsum(np.bincount(which))
        for rows in np.split(affected[np.argsort(which, kind="stable")], ends[:-1]):
            columns = np.flatnonzero(unknown[:, rows[0]])
            bins, shares = self.features.imputations(columns)
            step = _BATCH // len(shares)
            for start in range(0, len(rows), step):
                yield _RowsToImpute(rows[start : start + step], columns, bins, shares)

    def _impute_predictions(
        self,
        result: np.ndarray,
        raw: np.ndarray,
        codes: np.ndarray,
        batch: list[_RowsToImpute],
        threads: Threads,
        n_stages: int,
    ) -> None:
        """Overwrite ``result`` for the rows in ``batch``, which have unseen values.

        Each row gets the weighted mean of its predictions over the imputed bins.
        """
        rows = np.concatenate([np.tile(each.rows, len(each.shares)) for each in batch])
        ends = np.cumsum([each.size for each in batch[:-1]], dtype=int)
        repeated = codes.take(rows, axis=1)
        for each, block in zip(batch, np.split(repeated, ends, axis=1), strict=True):
            block[each.columns] = np.repeat(each.bins, len(each.rows), axis=1)
        means = self._average_chains(
            raw.take(rows, axis=1), repeated, threads, n_stages
        )
        for each, block in zip(batch, np.split(means, ends, axis=1), strict=True):
            terms = block.reshape(len(block), -1, len(each.rows)) * each.shares[:, None]
            # cumsum adds in order, so a row's rounding does not depend on the batch.
            result[:, each.rows] = self.start.objective.bound(
                terms.cumsum(axis=1)[:, -1]
            )

    def _average_chains(
        self, raw: np.ndarray, codes: np.ndarray, threads: Threads, n_stages: int
    ) -> np.ndarray:
        """Run each chain's first ``n_stages`` stages, and return the predictions.

        The chains are averaged on the link's scale.
        """

        def run(job: tuple[slice, list[Stage]]) -> np.ndarray:
            rows, chain = job
            bins = np.ascontiguousarray(codes[:, rows])
            return run_chain(raw[:, rows], bins, chain[:n_stages])

        total = np.zeros(raw.shape)
        chunks = [
            slice(start, start + _CHUNK) for start in range(0, raw.shape[1], _CHUNK)
        ]
        jobs = [(rows, chain) for rows in chunks for chain in self.chains]
        work = raw.shape[1] * sum(stage.cost for stage in self.chains[0][:n_stages])
        pool = threads if work > _LITTLE_WORK else Threads(1)
        results = pool.map(run, jobs, take_turns=raw.shape[1] < _CHUNK)
        for (rows, _), values in zip(jobs, results, strict=True):
            total[:, rows] += values
        return self.start.objective.predict(total / len(self.chains))


def run_chain(raw: np.ndarray, codes: np.ndarray, chain: list[Stage]) -> np.ndarray:
    """Apply a list of stages in order, and return the new raw predictions."""
    for stage in chain:
        raw = stage(raw, codes)
    return raw
