"""Repair several outputs or labels: one repair for each, around one wrapped model."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from skmc._boosting._repair import Repair
from skmc._boosting._sources import ScoreSource
from skmc._dataset._partition import Partition
from skmc._dataset._splits import Split
from skmc._estimands._outputs import (
    LABEL_VALUES,
    SeveralOutputs,
    find_copies,
    find_outputs,
    with_copies,
)
from skmc._estimands._target import Target
from skmc._frames._partitions import is_partitioned
from skmc._frames._table import Table
from skmc._render._outputs import output_title
from skmc._utils._arrays import as_rates
from skmc._utils._messages import short_list
from skmc._utils._models import class_scorer, has_tags
from skmc._versions import Record
from skmc.calibration._base import BaseMulticalibrated
from skmc.calibration._wrapped import ModelArguments

_ONE_HOT = (
    "Every row has exactly one label. Each label was repaired by itself, so the "
    "probabilities need not sum to 1. For classes, give y as one column."
)


@dataclass(frozen=True, eq=False)
class OutputRepairs(Record, tag="output_repairs", in_files=True):
    """The fitted repair of each output."""

    names: list[Any]
    repairs: list[Repair]
    dtype: str  # of y, in which a classifier predicts

    @property
    def source(self) -> ScoreSource:
        """The first output's source, which says what holds for all, such as rates."""
        return self.repairs[0].source

    def summary(self) -> str:
        """Return each output's summary under its name."""
        pairs = zip(self.names, self.repairs, strict=True)
        return "\n\n".join(f"{output_title(n)}\n{r.summary()}" for n, r in pairs)


def _answers(
    outputs: SeveralOutputs, model: Any, X: Any, source: ScoreSource
) -> list[Any]:
    """Call the model once, and return for each output a model that gives its part."""
    if source.classes is not None:
        method, _ = class_scorer(model, source.are_logits)
        parts = outputs.label_scores(model, X, source.are_logits)
    else:
        method = "predict"
        parts = outputs.split(model.predict(X), "The model's predict")
    return [SimpleNamespace(**{method: lambda _, part=part: part}) for part in parts]


@dataclass(frozen=True)
class _AllScores:
    """Reads the scores of all outputs from a model, one output after the other."""

    outputs: SeveralOutputs
    source: ScoreSource
    classes = None  # a fold may hold one value of a label, and its model may accept it

    def of_model(self, model: Any, X: Any, n_rows: int) -> np.ndarray:
        answers = _answers(self.outputs, model, X, self.source)
        return np.vstack([self.source.of_model(each, X, n_rows) for each in answers])

    def read(self, model: Any, X: Any, table: Table) -> np.ndarray:
        return self.of_model(model, X, table.n_rows)


@dataclass
class _SharedFit:
    """What the first output's fit works out for all: splits, model and scores."""

    outputs: SeveralOutputs
    y: np.ndarray  # (n_rows, n_outputs)
    splits: list[Split] = field(default_factory=list)
    model: Any = None
    scores: list[np.ndarray] = field(default_factory=list)


@dataclass(frozen=True)
class _OutputArguments(ModelArguments):
    """The wrapped model's arguments in one output's fit. Its y holds all outputs."""

    shared: _SharedFit
    output: int

    def for_model(
        self, rows: Partition, target: Target
    ) -> tuple[Any, Any, dict[str, Any]]:
        totals = labels = self.shared.y
        if rows.exposure is not None:
            labels, _ = as_rates(totals, None, rows.exposure)
        rows, target = replace(rows, totals=totals), replace(target, labels=labels)
        return super().for_model(rows, target)


class MultiOutputRepair(BaseMulticalibrated):
    """A repairing estimator that also takes a y of several columns.

    Each output is fitted, and predicted, by a copy of the estimator that has only it.
    """

    _repair: Any  # a ``Repair``, or ``OutputRepairs``
    _is_one_of_several = False

    @property
    def _several(self) -> SeveralOutputs | None:
        """The outputs of a fitted estimator, if it has several."""
        if not hasattr(self, "_repair"):  # scikit-learn's check takes a while
            check_is_fitted(self)
        if isinstance(self._repair, OutputRepairs):
            return SeveralOutputs(tuple(self._repair.names))
        return None

    def _read_and_fit(self, X: Any, y: Any, *arguments: Any) -> None:
        outputs = find_outputs(y, self._estimand)
        if outputs is None:
            return super()._read_and_fit(X, y, *arguments)
        if is_partitioned(X) or is_partitioned(y):
            outputs.require("repair on Dask")
        score_columns = self._score_columns(outputs, self._read_table(X, reset=True))
        columns = (
            outputs.indicators(y) if is_classifier(self) else outputs.split(y, "y")
        )
        shared = _SharedFit(outputs, np.column_stack(columns))
        net_y = ModelArguments.of(self.estimator, shared.y, None, {}).net_y
        repairs, copies = [], None
        for output, column in enumerate(columns):
            part = copy.copy(self)
            part.score_column, part._is_one_of_several = score_columns[output], True
            with outputs.naming(output):
                dataset, own = part._read_dataset(X, column, *arguments)
                copies = find_copies(dataset, columns) if copies is None else copies
                if self.estimator is not None:
                    given = vars(replace(own, net_y=net_y))
                    own = _OutputArguments(**given, shared=shared, output=output)
                part._fit(with_copies(dataset, copies), own)
            repairs.append(part._repair)
        if is_classifier(self) and (shared.y.sum(axis=1) == 1).all():
            repairs[0] = repairs[0].with_notes([_ONE_HOT])
        self.estimator_ = shared.model
        self._install(OutputRepairs(list(outputs.names), repairs, shared.y.dtype.name))
        return None

    def _score_columns(self, outputs: SeveralOutputs, table: Table) -> list[Any]:
        """Return the ``score_column`` of each output."""
        if self._classes is not None:
            raise ValueError("classes does not apply to several labels. Leave it out.")
        if self.score_column is None:
            return [None] * len(outputs.names)
        names = [table.names[position] for position in self._roles(table).score]
        if len(names) != len(outputs.names):
            raise ValueError(
                "score_column must name a column for each of the outputs "
                f"{short_list(outputs.names)}; it names {len(names)}."
            )
        titles = [name for name in names if isinstance(name, str)]
        return [[names[at]] for at in outputs.order(titles)]

    def _splits(self, for_model: ModelArguments, *arguments: Any) -> list[Split]:
        if not isinstance(for_model, _OutputArguments) or not self._trains_model:
            return super()._splits(for_model, *arguments)
        shared = for_model.shared
        shared.splits = shared.splits or super()._splits(for_model, *arguments)
        return shared.splits

    def _model_and_scores(
        self, for_model: ModelArguments, source: Any, *arguments: Any
    ) -> tuple[Any, np.ndarray]:
        if not isinstance(for_model, _OutputArguments):
            return super()._model_and_scores(for_model, source, *arguments)
        shared = for_model.shared
        if not shared.scores:
            shared.model, scores = super()._model_and_scores(
                for_model, _AllScores(shared.outputs, source), *arguments
            )
            shared.scores = np.split(scores, len(shared.outputs.names))
        return shared.model, shared.scores[for_model.output]

    def _install(self, repair: Any, *others: Repair) -> None:
        if not isinstance(repair, OutputRepairs):
            return super()._install(repair, *others)
        super()._install(*repair.repairs)
        read = (name for each in repair.repairs for name in each.history.columns)
        self.features_ = list(dict.fromkeys(read))
        if is_classifier(self):
            # As in a forest. With positions, scorers take two labels for two classes.
            self.classes_: Any = [LABEL_VALUES.copy() for _ in repair.names]
        else:
            objectives = [each.start.objective for each in repair.repairs]
            self.bounds_: Any = [(each.low, each.high) for each in objectives]
        self._repair = repair
        return None

    def _parts(self, outputs: SeveralOutputs, X: Any) -> Iterator[Self]:
        """Yield for each output an estimator of it alone, for the rows of X only."""
        models = [None] * len(outputs.names)
        if self.estimator_ is not None:
            self._read_table(X, reset=False)
            models = _answers(outputs, self.estimator_, X, self._repair.source)
        for repair, model in zip(self._repair.repairs, models, strict=True):
            part = copy.copy(self)
            part.estimator_ = model
            part._install(repair)
            yield part

    def _predict(self, X: Any) -> np.ndarray:
        if (outputs := self._several) is None:
            return super()._predict(X)
        return np.vstack([part._predict(X) for part in self._parts(outputs, X)])

    def _predict_one(self, X: Any) -> np.ndarray:
        if (outputs := self._several) is None:
            return super()._predict_one(X)
        if is_partitioned(X):
            return self._lazily("predict", X, np.empty((0, len(outputs.names))))
        return self._predict(X).T

    def _staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        if (outputs := self._several) is None:
            yield from super()._staged_predict(X)
            return
        latest: list[Any] = [None] * len(outputs.names)
        for stage in zip_longest(
            *(p._staged_predict(X) for p in self._parts(outputs, X))
        ):
            # An output whose corrections have ended stays as it is.
            pairs = zip(latest, stage, strict=True)
            latest = [old if new is None else new for old, new in pairs]
            yield np.vstack(latest)

    def _explain(self, repair: Any, X: Any) -> pd.DataFrame:
        if (outputs := self._several) is None or is_partitioned(X):
            return super()._explain(repair, X)
        tables = [part.explain(X) for part in self._parts(outputs, X)]
        return pd.concat(tables, axis=1, keys=outputs.names)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Without a model, there are as many outputs as score columns, or any number.
        takes_several = self.score_column is None or np.size(self.score_column) > 1
        if self.estimator is not None:
            inner = get_tags(self.estimator) if has_tags(self.estimator) else tags
            takes_labels = inner.classifier_tags and inner.classifier_tags.multi_label
            takes_several = bool(inner.target_tags.multi_output or takes_labels)
        tags.target_tags.multi_output = takes_several
        return tags
