"""Hold an estimator to the columns that it was fitted on."""

from collections.abc import Hashable
from typing import Any

from sklearn.utils.validation import validate_data

from skmc._frames._table import Table, check_has_columns
from skmc._utils._messages import short_list


class TableReaderMixin:
    """Reads X as a table, and sets or checks ``n_features_in_`` and the names."""

    _names: list[Hashable] | None

    def _read_table(self, X: Any, reset: bool) -> Table:
        table = Table(X)
        if reset:
            self._names = table.names if table.is_frame else None
            check_has_columns(table)
        elif table.is_frame and table.names == self._names:
            return table  # scikit-learn's check would take longer than one prediction
        if not reset and self._names is not None and not table.has_columns:
            raise ValueError(
                f"X must have the columns {short_list(self._names)}. Give one row as a "
                "frame too: pd.DataFrame([row]), or frame.iloc[[0]]."
            )
        if table.has_columns or (hasattr(self, "n_features_in_") and not reset):
            validate_data(self, X, skip_check_array=True, reset=reset)
        if not reset and table.is_frame and self._names is not None:
            raise ValueError(
                f"X has the columns {short_list(table.names)}, but fit saw "
                f"{short_list(self._names)}."
            )
        return table
