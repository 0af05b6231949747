"""What the regressors share: the meaning of ``loss``, ``quantile`` and ``score``."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from skmc._dataset._partition import column_or_values
from skmc._estimands._base import Estimand
from skmc._estimands._choice import choose_estimand
from skmc._estimands._rate import exposure_for_scoring
from skmc._estimands._target import Target, quantile_target, regression_target
from skmc._frames._table import Table
from skmc._utils._arrays import as_rates, check_weights


class LossRegressorMixin(RegressorMixin):
    """A regressor of a mean under ``loss``, or of a ``quantile``, within ``bounds``."""

    loss: Any
    quantile: float | None
    bounds: Any
    predict: Callable[..., np.ndarray]

    def _check_loss(self) -> None:
        """Refuse a quantile without its loss, and that loss without a quantile."""
        if (self.loss == "quantile") != (self.quantile is not None):
            raise ValueError(
                "loss='quantile' and a quantile, such as 0.9, go together; got "
                f"loss={self.loss!r} and quantile={self.quantile!r}."
            )

    @property
    def _estimand(self) -> Estimand:
        return choose_estimand(quantile=self.quantile)

    def _target(self, y: np.ndarray, weight: np.ndarray) -> Target:
        """Check y, and return it with its loss, link and bounds."""
        if self.quantile is not None:
            return quantile_target(y, weight, self.quantile, self.bounds)
        return regression_target(y, weight, self.loss, self.bounds)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None
    ) -> float:
        """Return the R² of the predictions, or of a quantile, its pinball D².

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows with the columns that fit saw.
        y : array-like of shape (n_samples,)
            The outcomes.
        sample_weight : array-like of shape (n_samples,), default=None
            Only their ratios matter.
        exposure : array-like of shape (n_samples,), default=None
            With it, ``y`` holds counts or totals, and the R² is that of the rates.

        Returns
        -------
        score : float
            1 at best.
        """
        self._estimand.refuse_options(exposure=exposure is not None)
        if self.quantile is not None:
            options = {"sample_weight": sample_weight, "alpha": self.quantile}
            return float(d2_pinball_score(y, self.predict(X), **options))
        y_pred = self.predict(X)
        if exposure is None and sample_weight is None:
            exposure = exposure_for_scoring(self, X, y, y_pred, "give exposure=")
        if exposure is not None:
            weight = check_weights(sample_weight, len(y))
            if isinstance(exposure, str):
                exposure = column_or_values(Table(X), exposure, "exposure")
            y, sample_weight = as_rates(y, weight, exposure)
        return float(r2_score(y, y_pred, sample_weight=sample_weight))
