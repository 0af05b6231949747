"""Fit the auditor of a learned audit, which predicts the model's residuals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from skmc._binning._coding import Coding, score_coding
from skmc._binning._counts import count_numbers
from skmc._binning._kernels import find_bins
from skmc._boosting._ensemble import Ensemble, make_folds
from skmc._dataset._splits import random_folds, splits_from_folds
from skmc._segments import AuditRows
from skmc._utils._threads import Threads
from skmc._versions import Record
from skmc.auditors._protocol import Bins, Correction, Family, Layout
from skmc.losses import SquaredError
from skmc.losses._objective import Objective

# Maps binned columns, of shape (n_columns, n_rows), and one output's predictions, of
# shape (n_rows,), to an estimate of each row's residual.
Auditor = Callable[[np.ndarray, np.ndarray], np.ndarray]

_N_FOLDS = 4


@dataclass(frozen=True, eq=False)
class _SingleStep(Record, tag="single_step_auditor"):
    """An ``Auditor`` that is one correction, with the edges of its score bins."""

    correction: Correction
    edges: np.ndarray

    def __call__(self, codes: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return self.correction(Bins(codes, find_bins(mean, self.edges, 0)))


@dataclass(frozen=True, eq=False)
class _MeanChange(Record, tag="mean_change_auditor"):
    """An ``Auditor`` that is the fold models' mean change to the predictions."""

    stages: list[Callable[[np.ndarray, np.ndarray], np.ndarray]]

    def __call__(self, codes: np.ndarray, mean: np.ndarray) -> np.ndarray:
        changes = [stage(mean[None], codes)[0] - mean for stage in self.stages]
        return np.mean(changes, axis=0) if changes else np.zeros(len(mean))


def find_auditor(
    family: Family,
    codings: Sequence[Coding],
    by_score: bool,
    threads: Threads,
    rows: AuditRows,
    output: int,
    seed: int,
) -> Auditor:
    """Return a function that predicts one output's residual from the binned columns.

    With ``by_score``, the function reads the prediction too. A family with
    ``is_single`` takes one step on all rows. Any other is boosted for one round with
    cross-validation, and the function returns the fold models' mean change.
    """
    y = rows.y[[output]]
    mean = rows.prediction[[output]]
    columns = list(range(len(codings)))
    if family.is_single:
        score = score_coding(count_numbers(mean[0], rows.weight), 254)
        bins = Bins(rows.codes, find_bins(mean[0], score.edges, 0))
        layout = Layout(codings, columns, score if by_score else None)
        search = family.search(bins, layout, seed)
        search.step(rows.weight * (y - mean)[0], rows.weight)
        return _SingleStep(search.correction(1), score.edges)

    strata = np.zeros(len(rows.weight), int)
    splits = splits_from_folds(random_folds(_N_FOLDS, strata, rows.clusters, seed))
    folds = make_folds(rows.codes, y, rows.weight, [mean] * len(splits), splits)
    objective = Objective(SquaredError(), "identity")
    if columns or by_score:
        # Keep the round even without a held-out gain: the audit tests it on new rows.
        ensemble = Ensemble(folds, codings, objective, seed, threads)
        ensemble.add_round(family, columns, by_score, least_gain=-np.inf)
    return _MeanChange([stage for fold in folds for stage in fold.stages])
