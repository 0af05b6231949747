"""Choose the estimand: from the options first, and then from the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmc._binning._counts import NumberCounts, ValueCounts
from skmc._dataset._dataset import Dataset
from skmc._dataset._summary import DatasetSummary
from skmc._estimands._base import Estimand
from skmc._estimands._classes import Binary, Multiclass, resolve_classes
from skmc._estimands._coverage import Interval, Quantile
from skmc._estimands._mean import Mean
from skmc._estimands._outputs import SeveralOutputs
from skmc._estimands._rate import Rate
from skmc._estimands._risk import Risk
from skmc._utils._options import check_between

ESTIMANDS: dict[str, type[Estimand]] = {
    each.name: each
    for each in (
        Binary,
        Multiclass,
        Rate,
        Mean,
        Risk,
        Quantile,
        Interval,
        SeveralOutputs,
    )
}
# What ``outcome`` may name. Each of the other estimands has an option of its own.
AMOUNTS = Rate.name, Mean.name
MEANS = Binary.name, Multiclass.name, *AMOUNTS
ESTIMAND_OPTIONS = "horizon", "quantile", "coverage"


def choose_estimand(
    horizon: float | None = None,
    quantile: float | None = None,
    coverage: float | None = None,
    outcome: str = "auto",
    classes: Any = None,
    pos_label: Any = None,
) -> Estimand:
    """Return the estimand that these arguments of ``audit`` ask for."""
    options = {"horizon": horizon, "quantile": quantile, "coverage": coverage}
    given = [name for name, value in options.items() if value is not None]
    if len(given) > 1:
        raise ValueError(f"Give only one of {' and '.join(given)}.")
    if horizon is not None:
        check_between(horizon, "horizon", 0, np.inf)
        return Risk(horizon, pos_label)
    if quantile is not None:
        check_between(quantile, "quantile", 0, 1)
        return Quantile(quantile)
    if coverage is not None:
        check_between(coverage, "coverage", 0, 1)
        return Interval(coverage)
    return UnresolvedMean(outcome, classes, pos_label)


@dataclass(frozen=True)
class UnresolvedMean(Estimand):
    """A mean of labels, counts or amounts. ``resolve`` tells which, from the data."""

    outcome: str = "auto"
    classes: Any = None
    pos_label: Any = None

    def resolve(
        self, dataset: Dataset, summary: DatasetSummary, is_rank: bool
    ) -> Estimand:
        outcome = self.outcome
        if dataset.has_trials:
            is_binary = outcome in ("auto", Binary.name) and dataset.n_scores <= 2
            if not is_binary or self.pos_label is not None:
                raise ValueError(
                    "With trials, y counts the events of one kind, and the prediction "
                    "is the chance of one. Leave out outcome and pos_label."
                )
            return Binary()
        if dataset.has_exposure:
            outcome = self._outcome_with_exposure(dataset, summary)
        names_classes = self.classes is not None or self.pos_label is not None
        is_one_number = dataset.n_scores == 1 and not names_classes
        if outcome == "auto" and is_one_number:
            could_be_probabilities = is_rank or not any(summary.scores)
            if _are_amounts(summary.labels, could_be_probabilities):
                outcome = Mean.name
        if outcome in AMOUNTS:
            if not is_one_number:
                raise ValueError(
                    f"outcome={outcome!r} takes one prediction a row, and neither "
                    "classes nor pos_label."
                )
            return ESTIMANDS[outcome]()
        resolved = resolve_classes(
            summary.labels,
            dataset.n_scores,
            self.classes,
            self.pos_label,
            outcome == Binary.name,
            dataset.wording,
        )
        if self.classes is None:
            return resolved.with_titles(dataset.score_titles)
        return resolved

    def _outcome_with_exposure(self, dataset: Dataset, summary: DatasetSummary) -> str:
        """Decide whether a y that comes with its exposure holds counts or amounts."""
        if self.outcome in AMOUNTS:
            return self.outcome
        if self.outcome != "auto":
            raise ValueError(
                f"exposure is for counts and totals, not outcome={self.outcome!r}."
            )
        totals = summary.totals
        if totals.n_not_counts or dataset.weight_name is not None:
            return Mean.name
        # Whole amounts of money leap from 0 to large values, and counts do not.
        n_positive = summary.n_rows - totals.n_zeros
        if totals.n_zeros and totals.n_ones_and_twos < n_positive / 100:
            return Mean.name
        return Rate.name


def _are_amounts(labels: ValueCounts, could_be_probabilities: bool) -> bool:
    """Tell whether y's distinct values are amounts, and not two classes' labels."""
    if not isinstance(labels, NumberCounts):
        return False
    if len(labels) > 2:
        return True
    values = set(labels.values.tolist())
    if values <= {0, 1}:
        return False
    if not could_be_probabilities or not all(each.is_integer() for each in values):
        return True
    return len(values) == 1 and values != {-1}
