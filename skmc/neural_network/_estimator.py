"""How every network reads X."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skmc._dataset._diagnostics import find_reordered, warn_of_order
from skmc._dataset._mixin import TableReaderMixin
from skmc._frames._table import Table
from skmc._utils._arrays import as_target, check_not_empty, resolve_weights
from skmc._versions import Versioned
from skmc.neural_network._inputs import Inputs, learn_inputs


class BaseNetwork(TableReaderMixin, Versioned, BaseEstimator):
    """An estimator that reads frames, arrays and sparse matrices as ``Inputs``."""

    def _read_rows(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        """Learn how to read X, and return its inputs, y and the weights."""
        table = self._read_columns(X, reset=True)
        check_not_empty(table.n_rows)
        is_reordered = find_reordered([X, y, sample_weight])
        warn_of_order(["X", "y", "sample_weight"], is_reordered)
        y = as_target(y, table.n_rows, type(self).__name__)
        weight = resolve_weights(sample_weight, table.n_rows)
        self._inputs = learn_inputs(X, table, weight)
        return self._inputs.read(X, table), y, weight

    def _read_inputs(self, X: Any) -> Any:
        return self._inputs.read(X, self._read_columns(X, reset=False))

    def _read_columns(self, X: Any, reset: bool) -> Table:
        table = self._read_table(X, reset)
        if not table.has_columns:
            raise ValueError(
                "X must have rows and columns. Turn text or images into a matrix first."
            )
        return table

    def _upgrade_from_1(self) -> None:
        if self.__sklearn_is_fitted__():
            names = getattr(self, "feature_names_in_", None)
            self._names = None if names is None else list(names)
            unnamed = [f"x{position}" for position in range(self.n_features_in_)]
            self._inputs = Inputs.of_numbers(list(map(str, self._names or unnamed)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags
