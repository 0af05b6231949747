"""What every family of auditors offers. The protocol is private.

An auditor is a weighted regression of the residual on binned columns. Its
``residual`` and ``hessian`` are scaled so that pure noise has a sum of residuals
whose variance is the sum of the Hessians. So ``sum(residual) ** 2 / sum(hessian)``
is a squared z-score, and no family needs to know the loss, units or weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from skmc._binning._coding import Coding, RangeCoding


class Bins(NamedTuple):
    """The bin of each row in every column and in the score, as contiguous uint8."""

    columns: np.ndarray  # (n_columns, n_rows)
    score: np.ndarray  # (n_rows,)


@dataclass(frozen=True)
class Layout:
    """How the columns and the score were binned, and which an auditor may read."""

    codings: Sequence[Coding]  # of each column
    readable: Sequence[int]  # the indices of the columns that may be read
    score: RangeCoding | None  # None under multiaccuracy
    # 1 or -1 for each column in which a correction must rise or fall. The score is
    # then not read.
    signs: Mapping[int, int] = field(default_factory=dict)


class Correction(Protocol):
    """A fitted auditor, or a sum of them: a function from binned rows to numbers."""

    @property
    def cost(self) -> int:
        """The time that it takes to apply, as a rough equivalent number of trees."""

    def __call__(self, bins: Bins) -> np.ndarray:
        """Return the value for each row."""

    def scaled(self, factor: float) -> "Correction":
        """Return the correction whose values are this many times as large."""


class Search(Protocol):
    """The state of fitting auditors to residuals, one boosting step after another.

    The binned rows are fixed. The first of them are for training, and the rest are held
    out.
    """

    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """Fit one more step on the first ``len(residual)`` rows.

        Return the step's value for all rows, including the held-out ones.
        """

    def correction(self, n_steps: int) -> Correction:
        """Return the sum of the first ``n_steps`` steps, to apply to any rows."""


class Family(Protocol):
    """A kind of auditor, such as trees: its stopping settings, and how to fit it."""

    @property
    def name(self) -> str:
        """The family in a word or two."""

    @property
    def max_steps(self) -> int:
        """The most steps in one round."""

    @property
    def patience(self) -> int:
        """How many steps in a row may fail to lower the loss before a round ends."""

    @property
    def is_single(self) -> bool:
        """Whether an audit must test one step alone. False lets it boost a sum."""

    def search(self, bins: Bins, layout: Layout, seed: int) -> Search:
        """Return a new ``Search`` on these rows, with no step taken yet."""


def standardised(coding: RangeCoding) -> np.ndarray:
    """Return each bin's mean value, scaled to a weighted mean of 0 and variance of 1.

    The bin of missing values gets 0.
    """
    values = np.zeros(len(coding.shares))
    if coding.n_values > 1:
        shares = coding.shares[: coding.n_values]
        means = coding.means / np.abs(coding.means).max(initial=1e-300)
        centred = means - np.average(means, weights=shares)
        spread = np.sqrt(np.average(centred**2, weights=shares))
        values[: coding.n_values] = centred / max(spread, 1e-300)
    return values
