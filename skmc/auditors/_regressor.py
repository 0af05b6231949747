"""Any scikit-learn regressor as a family of auditors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skmc._binning._coding import Coding, RangeCoding
from skmc._utils._models import seeded_clone, weight_argument
from skmc._utils._threads import out_of_turn
from skmc._versions import Record
from skmc.auditors._protocol import Bins, Layout, standardised

_MAX_ONE_HOT = 64
_RATE = 0.5


@dataclass(frozen=True, eq=False)
class Design(Record, tag="design"):
    """Encodes binned rows as the matrix X that a scikit-learn regressor is given.

    ``tables[i][b]`` holds the features of bin b of ``columns[i]``.
    """

    columns: list[int]
    tables: list[np.ndarray]  # one more than the columns if the score is read

    def __call__(self, bins: Bins) -> np.ndarray:
        codes = [*bins.columns[self.columns], bins.score]
        return np.hstack(
            [table[c] for table, c in zip(self.tables, codes, strict=False)]
        )


def _encoding_table(coding: Coding) -> np.ndarray:
    """Return the features that encode each bin of a column: (n_bins, n_features).

    A numeric column gives its standardised value, and an indicator if it has a bin of
    missing values. A categorical one is one-hot encoded, in its 64 commonest
    categories.
    """
    one_hot = np.eye(len(coding.shares))
    if isinstance(coding, RangeCoding):
        return np.column_stack([standardised(coding), one_hot[:, coding.n_values :]])
    commonest = np.argsort(-coding.shares.round(12), kind="stable")[:_MAX_ONE_HOT]
    return one_hot[:, np.sort(commonest)]


@dataclass(frozen=True, eq=False)
class FittedRegressors(Record, tag="regressors"):
    """A correction that is a weighted sum of the predictions of fitted regressors."""

    design: Design
    regressors: list[Any]
    factors: list[float]
    cost = 40

    def __call__(self, bins: Bins) -> np.ndarray:
        X = self.design(bins)
        parts = zip(self.factors, self.regressors, strict=True)
        return sum((f * np.ravel(r.predict(X)) for f, r in parts), np.zeros(len(X)))

    def scaled(self, factor: float) -> "FittedRegressors":
        return replace(self, factors=[factor * each for each in self.factors])


class AuditorMixin:
    """Marks a regressor that is one member of a class of auditors, such as a network.

    An audit tests a single fit of it, since a sum of several would leave that class.
    """


class CategoricalAuditorMixin(AuditorMixin):
    """Marks an auditor that takes the bins of the columns as categories, unscaled."""


class Regressors:
    """The auditor family of a user's scikit-learn regressor.

    Each step fits a clone of the regressor to the residuals.
    """

    max_steps = 30

    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor
        self.name = type(regressor).__name__
        self.is_single = isinstance(regressor, AuditorMixin)
        self.patience = 1 if self.is_single else 2

    def search(self, bins: Bins, layout: Layout, seed: int) -> "_RegressorSearch":
        codings = [layout.codings[column] for column in layout.readable]
        if isinstance(self.regressor, CategoricalAuditorMixin):
            tables = [np.arange(256.0)[:, None] for _ in codings]
            if not tables:  # X needs at least one column
                tables = [np.zeros((256, 1))]
        else:
            tables = [
                _encoding_table(c) for c in [*codings, layout.score] if c is not None
            ]
        design = Design(list(layout.readable), tables)
        return _RegressorSearch(self.regressor, design, design(bins), seed)


class _RegressorSearch:
    """The state of boosting a scikit-learn regressor on the fixed matrix ``X``.

    Each step fits a clone to the residuals, and scales it by a line search.
    """

    def __init__(
        self, regressor: Any, design: Design, X: np.ndarray, seed: int
    ) -> None:
        self.regressor, self.design, self.X = regressor, design, X
        self.rng = np.random.default_rng(seed)
        self.regressors: list[Any] = []
        self.factors: list[float] = []

    @out_of_turn()
    def step(self, residual: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        regressor = seeded_clone(self.regressor, int(self.rng.integers(2**31)))
        X = self.X[: len(residual)]
        hessian = np.maximum(hessian, 1e-300)
        if keyword := weight_argument(regressor):
            regressor.fit(X, residual / hessian, **{keyword: hessian / hessian.mean()})
        else:
            regressor.fit(X, residual / hessian.mean())
        values = np.ravel(regressor.predict(self.X)).astype(float)
        if not np.isfinite(values).all():
            raise ValueError(f"The auditor {regressor!r} predicted NaN or infinity.")
        # A line search, since a regressor may return only a direction.
        train = values[: len(residual)]
        factor = (
            _RATE * (residual * train).sum() / ((hessian * train**2).sum() + 1e-300)
        )
        self.regressors.append(regressor)
        self.factors.append(float(factor))
        return factor * values

    def correction(self, n_steps: int) -> FittedRegressors:
        return FittedRegressors(
            self.design, self.regressors[:n_steps], self.factors[:n_steps]
        )
