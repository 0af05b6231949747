"""What an input diagnostic looks at."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skmc._dataset._dataset import Dataset
from skmc._dataset._summary import DatasetSummary
from skmc._frames._partitions import Partitions


class ScoredRows(NamedTuple):
    """One partition's numeric y, its one score and its weights, as 1d arrays."""

    y: np.ndarray
    score: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Spread:
    """The range and the weighted sums of some numbers. Two of them add up."""

    low: float
    high: float
    n_fractions: int  # values that are not whole
    sums: np.ndarray  # Σ w, Σ wx, Σ wx² and Σ w²

    @classmethod
    def of(cls, values: np.ndarray, weight: np.ndarray) -> "Spread":
        with np.errstate(over="ignore"):  # numbers that are too large are refused later
            weighted = weight * values
            terms = weight, weighted, weighted * values, weight * weight
        return cls(
            values.min(initial=np.inf),
            values.max(initial=-np.inf),
            int(np.count_nonzero(values != values.round())),
            np.array([term.sum() for term in terms]),
        )

    def __add__(self, other: "Spread") -> "Spread":
        return Spread(
            min(self.low, other.low),
            max(self.high, other.high),
            self.n_fractions + other.n_fractions,
            self.sums + other.sums,
        )

    @property
    def mean(self) -> float:
        return float(self.sums[1] / self.sums[0])

    @property
    def std(self) -> float:
        variance = float(self.sums[2] / self.sums[0]) - self.mean * self.mean
        return max(variance, 0.0) ** 0.5

    @property
    def standard_error(self) -> float:
        """The standard error of the mean, if the rows are independent."""
        return self.std * float(np.sqrt(self.sums[3]) / self.sums[0])


@dataclass(frozen=True)
class CheckedInput:
    """The data, and how the caller will use it."""

    dataset: Dataset
    summary: DatasetSummary
    # The columns that skmc chose itself, and will test or learn from beside a score.
    chosen_columns: Sequence[int] = ()
    score_columns: Sequence[int] = ()  # where a fit finds its score in X
    are_logits: bool = False  # whether those columns hold logits
    scored_rows: Partitions | None = None  # of ``ScoredRows``, once scores are known
    horizon: float = np.inf
    pos_label: Any = None

    @cached_property
    def spreads(self) -> tuple[Spread, Spread]:
        """The ``Spread`` of y and that of the score, over ``scored_rows``."""
        assert self.scored_rows is not None
        y, score = self.scored_rows.sum(_spreads)
        return y, score


def _spreads(rows: ScoredRows) -> list[Spread]:
    """Summarize y and the score, over the rows of a partition that have weight."""
    y, score, weight = (each[rows.weight > 0] for each in rows)
    return [Spread.of(y, weight), Spread.of(score, weight)]
