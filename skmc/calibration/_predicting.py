"""What every repairing estimator does once it is fitted: predict, and explain."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skmc._boosting._explain import attribute_change
from skmc._boosting._repair import Repair
from skmc._dataset._mixin import TableReaderMixin
from skmc._estimands._base import EstimandMixin
from skmc._frames._aligned import AlignedTable
from skmc._frames._partitions import is_partitioned, local_columns, map_lazily
from skmc._frames._table import Table
from skmc._utils._arrays import check_not_empty
from skmc._utils._options import check_option
from skmc._utils._threads import Threads
from skmc.calibration._score_checks import check_new_scores

WAYS_WITH_UNKNOWN = "neutral", "warn", "error"


class PredictingMixin(TableReaderMixin, EstimandMixin):
    """Reads new rows, and hands them to the fitted ``Repair``."""

    handle_unknown: str
    n_jobs: int | None
    estimator_: Any
    features_: list[str]
    _repair: Repair
    _predicts_on_dask = True

    def summary(self) -> str:
        """Say what the repair read, tried and changed.

        Returns
        -------
        text : str
            The corrections that were kept, with their held-out loss, and the groups
            whose predictions moved most; or why predictions pass through.
        """
        check_is_fitted(self)
        return self._repair.summary()

    def explain(self, X: Any) -> pd.DataFrame:
        """Split each row's change, on the link's scale, among the columns.

        The scale is the logit for two classes, the logarithm for more and for losses
        that multiply, and else that of y. It takes as long as 32 predictions a column.

        Parameters
        ----------
        X : frame, array-like or sparse matrix of shape (n_samples, ...)
            Rows as at fit. With ``score_column``, a frame's columns are found by name.

        Returns
        -------
        parts : DataFrame
            Each row adds up to its change from the score to the prediction. "overall"
            is the global line's. Each of ``features_`` has its Shapley value, estimated
            against 16 typical rows. "score" is what those would get besides, at this
            score. With several classes or outputs, these columns stand under each.
        """
        check_is_fitted(self)
        return self._explain(self._repair, X)

    def _explain(self, repair: Repair, X: Any) -> pd.DataFrame:
        """Return the table of ``explain`` for one repair."""
        if is_partitioned(X):
            raise ValueError("explain takes rows in memory. Call X.compute() first.")
        with Threads(self.n_jobs) as threads:
            parts = attribute_change(repair, *self._inputs(X, threads), threads)
        first, last = (
            f"({n})" if n in self.features_ else n for n in ("overall", "score")
        )
        names: Any = [first, *self.features_, last]
        if parts.shape[1] > 1:
            names = pd.MultiIndex.from_product([self._repair.source.classes, names])
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(parts.T.reshape(parts.shape[2], -1), index, names)

    @property
    def _predicts_rates(self) -> bool:
        return self._repair.source.is_rate

    @property
    def _exposure_column(self) -> str | None:
        return self._repair.source.exposure_column

    def _new_table(self, X: Any) -> Table:
        """Read new rows. A repair of score columns finds a frame's columns by name."""
        if self._names is not None and self._repair.source.positions:
            table = Table(X)
            if table.is_frame and table.names == self._names:
                return table
            if table.is_frame:
                aligned = AlignedTable(table, self._names)
                aligned.find(self._repair.columns())  # to name all that are missing
                return aligned
        return self._read_table(X, reset=False)

    def _inputs(self, X: Any, threads: Threads) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores and the binned columns of new rows."""
        check_option(self.handle_unknown, "handle_unknown", WAYS_WITH_UNKNOWN)
        table = self._new_table(X)
        features = self._repair.features
        check_not_empty(table.n_rows)
        codes = features.encode(table, threads)
        if self.handle_unknown != "neutral":
            features.report_unknown(table, codes, self.handle_unknown)
        scores = self._repair.source.read(self.estimator_, X, table)
        check_new_scores(self._repair.start, scores)
        return scores, codes

    def _predict_one(self, X: Any) -> np.ndarray:
        """Return the one output of ``predict``, lazily if X is on Dask."""
        if is_partitioned(X):
            check_is_fitted(self)
            return self._lazily("predict", X, np.empty(0))
        return self._predict(X)[0]

    def _predict(self, X: Any) -> np.ndarray:
        """Return the repaired predictions, of shape (n_outputs, n_rows)."""
        if not hasattr(self, "_repair"):  # scikit-learn's check takes a while
            check_is_fitted(self)
        with Threads(self.n_jobs) as threads:
            return self._repair.predict(*self._inputs(X, threads), threads)

    def _uncorrected(self) -> Self:
        """Return a copy without corrections, which only maps and clips the score."""
        start = copy.copy(self)
        start._repair = replace(self._repair, chains=[[]], total_factor=1.0)
        return start

    def _lazily(self, method: str, X: Any, like: np.ndarray) -> Any:
        """Return a Dask array that applies a method to each partition."""
        self._new_table(local_columns(X))
        # A copy, so that a later fit cannot change what is yet to be computed.
        return map_lazily(getattr(copy.copy(self), method), X, like)

    def _staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        check_is_fitted(self)
        with Threads(self.n_jobs) as threads:
            yield from self._repair.staged(*self._inputs(X, threads), threads)
