"""How every network reads X."""

from dataclasses import replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from skmc._dataset._checked_input import CheckedInput
from skmc._dataset._dataset import Dataset
from skmc._dataset._diagnostics import Use, run_diagnostics
from skmc._dataset._mixin import TableReaderMixin
from skmc._dataset._partition import Partition
from skmc._estimands._base import Estimand
from skmc._frames._table import Table
from skmc._versions import Versioned
from skmc.neural_network._inputs import Inputs, learn_inputs


class BaseNetwork(TableReaderMixin, Versioned, BaseEstimator):
    """An estimator that reads frames, arrays and sparse matrices as ``Inputs``."""

    @property
    def _diagnostic_uses(self) -> list[Use]:
        """Which input diagnostics ``fit`` runs."""
        return [Use.ROWS]

    def _check_y_is_no_input(self, table: Table, repeats: dict[int, str]) -> None:
        """Refuse a column that repeats y; ``repeats`` says what each column does."""
        for position, repeated in repeats.items():
            if repeated == "y":
                raise ValueError(
                    f"Column {table.label(position)!r} is a copy of y. Drop it from X. "
                    "If it is known beforehand, give X as an array."
                )

    def _read_dataset(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any = None,
        exposure: Any = None,
    ) -> Partition:
        """Validate the arguments of ``fit``, and learn how to read X."""
        table = self._read_columns(X, reset=True)
        dataset = Dataset.for_fit(
            type(self).__name__,
            table,
            X,
            y,
            sample_weight,
            groups,
            read_y=Estimand().y_reader("network"),
            exposure=exposure,
        )
        rows = dataset.rows
        checked = CheckedInput(dataset, dataset.summarize([], None))
        run_diagnostics(checked, self._diagnostic_uses)
        repeats = {}
        if table.is_frame:
            repeats = dataset.columns_not_to_learn(table.default_positions())
        elif dataset.has_exposure:
            found = dataset.columns_not_to_learn(table.default_positions())
            repeats = {at: of for at, of in found.items() if of == "the exposure"}
        self._check_y_is_no_input(table, repeats)
        skipped = [at for at, repeated in repeats.items() if repeated != "y"]
        self._inputs = replace(
            learn_inputs(X, table, rows.weight_or_ones, skipped),
            has_exposure=dataset.has_exposure,
            exposure_column=dataset.exposure_column(),
        )
        return rows

    def _read_validation(self, X: Any, y: Any, sample_weight: Any) -> Partition:
        """Validate rows like those of ``_read_dataset``, and learn nothing of them."""
        if self._inputs.has_exposure and self._inputs.exposure_column is None:
            raise ValueError(
                "The exposure of these rows is unknown. Put the exposure in a column "
                "of X, and give its name to fit as exposure."
            )
        dataset = Dataset.for_fit(
            type(self).__name__,
            self._read_columns(X, reset=False),
            X,
            y,
            sample_weight,
            read_y=Estimand().y_reader("network"),
            exposure=self._inputs.exposure_column,
        )
        run_diagnostics(CheckedInput(dataset, dataset.summarize([], None)), [Use.ROWS])
        return dataset.rows

    def _read_inputs(self, X: Any) -> Any:
        """Convert new rows to the numeric matrix that the network reads."""
        return self._inputs.read(X, self._read_columns(X, reset=False))

    def _read_columns(self, X: Any, reset: bool) -> Table:
        """Read X as a table, and refuse text or images, which have no columns."""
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
