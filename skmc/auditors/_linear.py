"""The "linear" family: a(x) + b(x) · score, with a and b linear in the columns."""

from dataclasses import dataclass, replace

import numpy as np

from skmc._binning._coding import RangeCoding
from skmc._utils._threads import out_of_turn
from skmc._versions import Record
from skmc.auditors._linear_kernels import add_effects, sweep_columns
from skmc.auditors._protocol import Bins, Layout, standardised


@dataclass(frozen=True, eq=False)
class Effects(Record, tag="effects", in_files=True):
    """A fitted additive correction: Σ offset + (Σ slope) · score, summed over columns.

    ``offsets[i, b]`` and ``slopes[i, b]`` apply to the rows in bin b of ``columns[i]``.
    Both have shape (n_columns, 256).
    """

    columns: np.ndarray
    offsets: np.ndarray
    slopes: np.ndarray
    # The standardised score of each score bin; empty if the score is not read.
    score_values: np.ndarray
    cost = 40

    def __call__(self, bins: Bins) -> np.ndarray:
        total = add_effects(bins.columns, self.columns, self.offsets)
        if len(self.score_values):
            slope = add_effects(bins.columns, self.columns, self.slopes)
            total += slope * self.score_values[bins.score]
        return total

    def scaled(self, factor: float) -> "Effects":
        return replace(self, offsets=factor * self.offsets, slopes=factor * self.slopes)


class Linear:
    """The auditor family of additive models, whose effects may vary with the score.

    Each step is one sweep of backfitting, with empirical Bayes shrinkage.
    """

    name = "linear"
    max_steps = 20
    patience = 1
    is_single = False

    def search(self, bins: Bins, layout: Layout, seed: int) -> "_LinearSearch":
        return _LinearSearch(bins, layout)


class _LinearSearch:
    """The state of backfitting an additive model to residuals, on fixed binned rows.

    ``steps[k]`` holds the whole model after k steps.
    """

    def __init__(self, bins: Bins, layout: Layout) -> None:
        self.bins = bins
        self.columns = np.array(layout.readable, np.int64)
        codings = [layout.codings[column] for column in layout.readable]
        self.n_bins = np.array([len(coding.shares) for coding in codings], np.int64)
        self.n_ordered = np.zeros(len(codings), np.int64)
        self.positions = np.zeros((len(codings), 256))
        for slot, coding in enumerate(codings):
            if isinstance(coding, RangeCoding):
                self.n_ordered[slot] = coding.n_values
                self.positions[slot, : len(coding.shares)] = standardised(coding)
        self.signs = np.array([layout.signs.get(c, 0) for c in self.columns], np.int64)
        score = standardised(layout.score) if layout.score else np.empty(0)
        blank = np.zeros_like(self.positions)
        self.steps = [Effects(self.columns, blank, blank, score)]

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        last = self.steps[-1]
        offsets, slopes = last.offsets.copy(), last.slopes.copy()
        change = self._sweep(residual, hessian, offsets)
        if len(last.score_values):
            score = last.score_values[self.bins.score]
            train = score[: len(residual)]
            left = residual - hessian * change[: len(residual)]
            change += score * self._sweep(left * train, hessian * train**2, slopes)
        self.steps.append(Effects(self.columns, offsets, slopes, last.score_values))
        return change

    @out_of_turn()  # the kernel is long, so other folds' threads may run
    def _sweep(
        self, residual: np.ndarray, hessian: np.ndarray, effects: np.ndarray
    ) -> np.ndarray:
        """Refit each column's ``effects`` in place; return each row's change."""
        shape = self.n_bins, self.n_ordered, self.positions, self.signs
        return sweep_columns(
            self.bins.columns, self.columns, *shape, residual, hessian, effects
        )

    def correction(self, n_steps: int) -> Effects:
        return self.steps[n_steps]
