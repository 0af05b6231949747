"""Read the columns of X as a matrix: unscaled numbers first, then 0/1 indicators."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skmc._binning._coding import MAX_BINS, CategoryCoding, group_coding, numeric_values
from skmc._binning._counts import as_categories, count_values
from skmc._dataset._identifiers import looks_like_ids
from skmc._dataset._time_columns import holds_time
from skmc._frames._columns import (
    CategoricalColumn,
    NumericColumn,
    check_time_zone,
    large_ints_to_categorical,
)
from skmc._frames._table import Table
from skmc._utils._arrays import check_not_empty
from skmc._utils._messages import short_list
from skmc._versions import Fields, Record

# A category with fewer rows is pooled with the other rare ones.
_MIN_CATEGORY_ROWS = 10
_ROWS_FOR_TIMES = 200
_N_TIMES = 100
_ROWS_FOR_MEDIANS = 50_000


@dataclass(frozen=True, eq=False)
class Inputs(Record, tag="inputs", in_files=True):
    """The fitted preprocessing that turns the columns of X into a network's inputs.

    The inputs are the imputed numbers, missing-value indicators, one-hot categories,
    and then the numbers of embeddings. The dicts are keyed by a column's position in X.
    """

    labels: list[str]
    kinds: dict[int, str]  # of the ordered columns: "number", "date" or "duration"
    fills: dict[int, float] = field(default_factory=dict)  # for missing values
    gapped: list[int] = field(default_factory=list)  # had missing values at fit
    codings: dict[int, CategoryCoding] = field(default_factory=dict)
    # Of the columns of time: the last value at fit, and what any later one is read as.
    later: dict[int, tuple[float, float]] = field(default_factory=dict)
    clocks: dict[int, str] = field(default_factory=dict)  # of the dates
    has_exposure: bool = False  # whether fit had one, so that predictions are rates
    exposure_column: str | None = None
    # Of the embedding columns: the mean vector, which stands for a missing one.
    vectors: dict[int, np.ndarray] = field(default_factory=dict)

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        return {"clocks": {}} | stored

    @staticmethod
    def _upgrade_from_2(stored: Fields) -> Fields:
        added: Fields = {"later": {}, "vectors": {}, "has_exposure": False}
        return added | {"exposure_column": None} | stored

    @classmethod
    def of_numbers(cls, labels: list[str]) -> "Inputs":
        """Take every column as a number that is never missing."""
        return cls(labels, dict.fromkeys(range(len(labels)), "number"))

    @property
    def left_out(self) -> list[str]:
        """The names of the columns that the network does not read, but an exposure."""
        read = self.kinds.keys() | self.codings.keys() | self.vectors.keys()
        unread = [label for at, label in enumerate(self.labels) if at not in read]
        return [label for label in unread if label != self.exposure_column]

    @property
    def positions(self) -> np.ndarray:
        """The column of X that each input comes from."""
        categories = [at for at, coding in self.codings.items() for _ in coding.shares]
        numbers = [at for at, mean in self.vectors.items() for _ in mean]
        return np.array([*self.kinds, *self.gapped, *categories, *numbers])

    def describe(self) -> list[dict[str, Any]]:
        """Say what each input holds, in the form that ``to_graph`` documents."""
        inputs: list[dict[str, Any]] = [
            {"column": self.labels[at], "kind": kind, "fill": self.fills.get(at)}
            for at, kind in self.kinds.items()
        ]
        for at, (last, typical) in self.later.items():
            inputs[list(self.kinds).index(at)] |= {"last": last, "later": typical}
        inputs += [{"column": self.labels[at], "kind": "missing"} for at in self.gapped]
        for coding in self.codings.values():
            groups = [[category] for category in coding.categories] + [
                list(coding.pooled)
            ]
            inputs += [
                {"column": coding.name, "kind": "levels", "levels": categories}
                for categories in groups[: coding.n_values]
            ]
            if len(coding.shares) > coding.n_values:
                inputs.append({"column": coding.name, "kind": "missing"})
        for at, mean in self.vectors.items():
            inputs += [
                {"column": self.labels[at], "kind": "vector", "index": i, "fill": fill}
                for i, fill in enumerate(mean.tolist())
            ]
        return inputs

    def read(self, X: Any, table: Table) -> Any:
        """Transform X to a finite array or CSR matrix of shape (n_samples, n_inputs).

        If nothing needs converting, the result may be X itself.
        """
        check_not_empty(table.n_rows)
        numbers = self._numbers(X, table)
        for at, (last, typical) in self.later.items():
            times = numbers[:, list(self.kinds).index(at)]
            times[times > last] = typical
        indicators = []
        if self.gapped:
            gapped = numbers[:, np.isin(list(self.kinds), self.gapped)]
            gapped = gapped.toarray() if sparse.issparse(gapped) else gapped
            indicators.append(sparse.csr_array(np.isnan(gapped)))
        for at, coding in self.codings.items():
            codes = coding.encode(table.column(at))
            indicators.append(_one_hot(codes, len(coding.shares)))
        numbers = self._imputed(numbers)
        if self.vectors:  # they are dense, and outnumber the indicators
            parts = [numbers, *(each.toarray() for each in indicators)]
            for at, mean in self.vectors.items():
                vectors = table.vectors_of_length(at, len(mean))
                parts.append(np.where(np.isnan(vectors), mean, vectors))
            return np.hstack([part for part in parts if part.size])
        if not indicators:
            return numbers
        return sparse.hstack([sparse.csr_array(numbers), *indicators], "csr", float)

    @cached_property
    def _is_all_numbers(self) -> bool:
        kinds = list(self.kinds.values())
        return kinds == ["number"] * len(self.labels) and not self.later

    def _numbers(self, X: Any, table: Table) -> Any:
        """Return the number, date and duration columns as floats; NaN if missing."""
        if self._is_all_numbers and _is_matrix_of_numbers(X):
            X = sparse.csr_array(X) if sparse.issparse(X) else np.asarray(X)
            return X if X.dtype in (np.float32, np.float64) else X.astype(float)
        numbers = np.empty((table.n_rows, len(self.kinds)))
        for index, (at, kind) in enumerate(self.kinds.items()):
            column = table.column(at)
            numbers[:, index] = numeric_values(column, self.labels[at], kind)
            check_time_zone(self.labels[at], self.clocks.get(at, "utc"), column)
        return numbers

    def _imputed(self, numbers: Any) -> Any:
        """Impute NaN with the medians from fit; raise if any value is not finite."""
        values = numbers.data if sparse.issparse(numbers) else numbers
        if not values.size or np.isfinite([values.min(), values.max()]).all():
            return numbers
        columns = numbers.indices if sparse.issparse(numbers) else slice(None)
        fills = np.array([self.fills.get(at, np.nan) for at in self.kinds])
        values = np.where(np.isnan(values), fills[columns], values)
        if not np.isfinite(values).all():
            first = tuple(np.argwhere(~np.isfinite(values))[0])
            index = numbers.indices[first] if sparse.issparse(numbers) else first[1]
            raise ValueError(
                _not_finite_message(self.labels[list(self.kinds)[index]], values[first])
            )
        return values  # a sparse matrix has no fills, and so never gets here


def _not_finite_message(label: str, value: float) -> str:
    """Return the error message for a column that holds infinity or NaN."""
    if np.isinf(value):
        return (
            f"Column {label!r} has infinity. Replace it with a finite number, or with "
            "NaN if the value is unknown."
        )
    return (
        f"Column {label!r} has NaN, and this network has no value to put in its "
        "place. Fill it in, or fit on a dense array or a frame."
    )


def _is_matrix_of_numbers(X: Any) -> bool:
    """Tell whether X is an ndarray or sparse matrix of a numeric or boolean dtype."""
    is_matrix = sparse.issparse(X) or type(X) in (np.ndarray, np.memmap)
    return is_matrix and X.dtype.kind in "biuf"


def _one_hot(codes: np.ndarray, n_categories: int) -> sparse.csr_array:
    """One-hot encode category codes. An unseen category gives a row of zeros."""
    known = codes < n_categories
    starts = np.append(0, np.cumsum(known))
    return sparse.csr_array(
        (np.ones(starts[-1]), codes[known], starts), (len(codes), n_categories)
    )


def learn_inputs(
    X: Any, table: Table, weight: np.ndarray, skipped: list[int]
) -> Inputs:
    """Fit the preprocessing: decide for each column if it is numeric or categorical.

    Columns that are neither, such as ids and free text, are left out.
    """
    labels = [table.label(at) for at in range(len(table.names))]
    if sparse.issparse(X):
        return Inputs.of_numbers(labels)
    inputs, counted = Inputs(labels, {}), weight > 0
    for at, label in enumerate(labels):
        if at in skipped:
            continue
        column = large_ints_to_categorical(table.column(at))
        if isinstance(column, CategoricalColumn) and {
            *map(type, column.categories)
        } <= {bool}:
            column = NumericColumn(numeric_values(column, label, "number"))
        if isinstance(column, NumericColumn):
            values = column.values[counted]
            inputs.kinds[at], inputs.fills[at] = column.kind, _median(values)
            if column.kind == "date":
                inputs.clocks[at] = column.clock
            if np.isnan(values).any():
                inputs.gapped.append(at)
        elif column is not None and (
            coding := _category_coding(label, column, counted)
        ):
            inputs.codings[at] = coding
        elif (vectors := table.vectors(at)) is not None:
            known = vectors[counted & ~np.isnan(vectors[:, 0])]
            if len(known):
                inputs.vectors[at] = known.mean(axis=0, dtype=float).astype(np.float32)
    if len(inputs.left_out) == len(labels):
        raise ValueError(
            f"X has no column that a network can read; it has {short_list(labels)}. "
            "Turn ids, free text and ragged lists into numbers or common categories."
        )
    return inputs


def _median(values: np.ndarray) -> float:
    """Return the median of the finite values, or of a subsample; 0 if none."""
    values = values[np.isfinite(values)]
    sample = values[:: len(values) // _ROWS_FOR_MEDIANS + 1]
    return float(np.median(sample)) if len(sample) else 0.0


def _category_coding(label: str, column: CategoricalColumn, counted: np.ndarray) -> Any:
    """Return a coding of the common categories, with the rare ones pooled.

    Return None if the column looks like ids or has no common category. ``counted`` is a
    mask of the rows with a positive weight.
    """
    counts = count_values(column, counted.astype(float))
    least = np.clip(counted.sum() // 100, 2, _MIN_CATEGORY_ROWS)
    n_common = sum(count >= least for count in as_categories(counts).weights.values())
    coding = group_coding(label, counts, min(n_common + 1, MAX_BINS))
    is_ids = looks_like_ids(counts, counted.sum())
    return None if is_ids or coding.is_all_pooled else coding


def times_at_fit(
    inputs: Inputs, X: Any, weight: np.ndarray
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield each input that holds time: its index, its column's, and its values."""
    for index, (at, kind) in enumerate(inputs.kinds.items()):
        if kind == "number" and inputs.labels[at] == f"x{at}":
            continue  # a matrix has neither dates nor names
        times = input_values(X, index)[weight > 0]
        if holds_time(inputs.labels[at], kind, times):
            yield index, at, times


def input_values(X: Any, index: int) -> np.ndarray:
    """Return one column of a dense or sparse matrix."""
    return X[:, [index]].toarray()[:, 0] if sparse.issparse(X) else X[:, index]


def with_typical_times(
    inputs: Inputs,
    X: Any,
    weight: np.ndarray,
    evaluate: Callable[[Any], np.ndarray],
    rng: np.random.Generator,
) -> Inputs:
    """Return inputs that read a time after the fit's last one as a typical time.

    X holds the inputs of the fit's rows, and ``evaluate`` is the trained network. The
    typical time is that at which its outputs are nearest to their mean over all times.
    So later rows do not inherit what was special about the last days.
    """
    later = {}
    for index, at, times in times_at_fit(inputs, X, weight):
        rows = X[rng.choice(np.flatnonzero(weight), _ROWS_FOR_TIMES)]
        rows = rows.toarray() if sparse.issparse(rows) else rows
        shares = (np.arange(_N_TIMES) + 0.5) / _N_TIMES
        usual = np.quantile(times, shares)
        # Times between the usual ones may be more typical than any of them.
        candidates = np.append(usual, np.linspace(usual[0], usual[-1], _N_TIMES))
        outputs = []
        for time in candidates:
            rows[:, index] = time
            outputs.append(evaluate(rows))
        deviations = np.array(outputs) - np.mean(outputs[:_N_TIMES], axis=0)
        typical = candidates[(deviations**2).sum(axis=(1, 2)).argmin()]
        later[at] = float(times.max()), float(typical)
    return replace(inputs, later=later)
