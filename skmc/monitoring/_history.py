"""Summaries of fixed size of the batches so far, by which a monitor adapts."""

from dataclasses import dataclass, field

import numpy as np

from skmc._binning._counts import NumberCounts, count_numbers
from skmc._versions import Record
from skmc.monitoring._batches import Batch

_SAMPLE_SIZE = 500
# No batch counts for more rows in a sample, so that a large odd one is soon outweighed.
_MAX_ROWS_PER_BATCH = 1000
# The largest weight so far counts for 1/e of itself after so many more rows.
_WEIGHT_MEMORY = 2000


@dataclass(frozen=True, eq=False)
class Sample(Record, tag="sample", in_files=True):
    """A random sample of one column's numbers, which stands for ``n_rows`` rows."""

    values: np.ndarray = field(default_factory=lambda: np.empty(0))
    n_rows: int = 0

    def with_values(self, values: np.ndarray) -> "Sample":
        """Return the sample after one more batch (Vitter's reservoir sampling)."""
        values = values[~np.isnan(values)]
        rng = np.random.default_rng(self.n_rows)
        values = rng.choice(values, min(len(values), _MAX_ROWS_PER_BATCH), False)
        room = _SAMPLE_SIZE - len(self.values)
        kept = np.append(self.values, values[:room])
        slots = rng.integers(self.n_rows + 1 + np.arange(len(values)))[room:]
        kept[slots[slots < _SAMPLE_SIZE]] = values[room:][slots < _SAMPLE_SIZE]
        # Sorted, so that the samples of several columns cannot be joined into rows.
        return Sample(np.sort(kept), self.n_rows + len(values))

    @property
    def counts(self) -> NumberCounts:
        return count_numbers(self.values, None)

    def prefers(self, new_edges: np.ndarray, edges: np.ndarray) -> bool:
        """Tell whether the fullest range would hold a fifth of all values fewer."""

        def fullest(cuts: np.ndarray) -> int:
            return int(np.bincount(np.searchsorted(cuts, self.values, "right")).max())

        if len(self.values) < _SAMPLE_SIZE / 5:
            return False
        return fullest(edges) - fullest(new_edges) > len(self.values) / 5


@dataclass(frozen=True, eq=False)
class History(Record, tag="history", in_files=True):
    """What a monitor remembers of predictions, weights and the spread of outcomes.

    ``moments`` sums 1, e, e·p and e·p² over the rows, for exposure e and prediction p.
    ``dispersion_sums`` is whatever the estimand's method of that name returns.
    """

    scores: Sample = field(default_factory=Sample)
    moments: np.ndarray = field(default_factory=lambda: np.zeros(4))
    dispersion_sums: np.ndarray = field(default_factory=lambda: np.zeros(1))
    max_weight: float = 0.0
    n_nonzero: int = 0  # how many outcomes were not 0

    def with_batch(self, batch: Batch, dispersion_sums: np.ndarray) -> "History":
        """Return the history with one more batch."""
        n_rows, p, exposure = len(batch.y), batch.prediction, batch.exposure
        moments = [n_rows, exposure.sum(), exposure @ p, exposure @ p**2]
        max_weight = self.max_weight * np.exp(-n_rows / _WEIGHT_MEMORY)
        if batch.weight is not None:
            max_weight = max(max_weight, batch.weight.max())
        return History(
            self.scores.with_values(p),
            self.moments + moments,
            self.dispersion_sums + dispersion_sums,
            float(max_weight),
            self.n_nonzero + int(np.count_nonzero(batch.y)),
        )

    @property
    def predictions(self) -> NumberCounts:
        """Two values with the exposure, mean and variance of all predictions so far."""
        _, exposure, first, second = self.moments
        if not exposure:
            return NumberCounts(np.empty(0), np.empty(0), 0.0)
        mean = first / exposure
        spread = np.sqrt(max(second / exposure - mean**2, 0))
        values = np.array([mean - spread, mean + spread])
        return NumberCounts(values, np.full(2, exposure / 2), 0.0)
