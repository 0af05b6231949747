"""Where the scores to repair come from: a model, or columns of X."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from skmc._dataset._labels import as_scores, class_numbers, class_order
from skmc._dataset._logits import to_probabilities
from skmc._estimands._base import Estimand
from skmc._estimands._choice import choose_estimand
from skmc._estimands._target import Target
from skmc._frames._table import Table
from skmc._utils._messages import short_list
from skmc._utils._models import class_scorer
from skmc._versions import Fields, Record


def is_frozen(estimator: Any) -> bool:
    """Tell whether an estimator, or every step of a pipeline, is frozen."""
    if isinstance(estimator, Pipeline):
        steps = [
            step for _, step in estimator.steps if step not in (None, "passthrough")
        ]
        return all(map(is_frozen, steps))
    return isinstance(estimator, FrozenEstimator)


def snapshot(model: Any) -> Any:
    """Deep-copy a model, so that later changes to it cannot reach the repair."""
    if isinstance(model, FrozenEstimator):
        return FrozenEstimator(snapshot(model.estimator))
    try:
        return copy.deepcopy(model)
    except (TypeError, ValueError, RuntimeError):  # it holds a session or a lock
        return model


@dataclass(frozen=True, eq=False)
class ScoreSource(Record, tag="source", in_files=True):
    """Reads scores of shape (n_columns, n_rows).

    With neither a model nor columns, the score is ``constant``.
    """

    classes: np.ndarray | None
    positions: list[int]
    constant: np.ndarray
    is_of_first: bool = False  # whether one column scores the first of two classes
    is_rate: bool = False  # whether fit was given an exposure
    horizon: float | None = None  # by which a model's risks are read
    exposure_column: str | None = None  # the column of X that held the exposure
    are_logits: bool = False  # if so, they are read as probabilities

    @staticmethod
    def _upgrade_from_1(stored: Fields) -> Fields:
        return {"is_of_first": False, "is_rate": False, "horizon": None} | stored

    @staticmethod
    def _upgrade_from_2(stored: Fields) -> Fields:
        return {"exposure_column": None, "are_logits": False} | stored

    @property
    def estimand(self) -> Estimand:
        """What a model without classes is asked for: a risk, or its prediction."""
        return choose_estimand(self.horizon)

    def read(self, model: Any, X: Any, table: Table) -> np.ndarray:
        """Return the scores of X: the model's, or its columns, or the constant."""
        if model is not None:
            return self.of_model(model, X, table.n_rows)
        if not self.positions:
            return np.repeat(self.constant[:, None], table.n_rows, axis=1)
        scores = self._converted(self.columns_of(table))
        # As a rank too, 1 − score keeps the reversed order.
        return 1 - scores if self.is_of_first else scores

    def columns_of(self, table: Table) -> np.ndarray:
        """Return the score columns as they were given."""
        return np.vstack(
            [
                as_scores(
                    table.raw(position),
                    table.n_rows,
                    f"Column {table.label(position)!r}",
                    self.are_logits,
                )
                for position in self.positions
            ]
        )

    def output_of(self, model: Any, X: Any, n_rows: int) -> np.ndarray:
        """Return a model's scores as it gives them."""
        if self.classes is None:
            method, (found, _) = "predict", self.estimand.predictions_of(model, X)
        else:
            method, _ = class_scorer(model, self.are_logits)
            found = getattr(model, method)(X)
        name = f"The wrapped model's {method}"
        return as_scores(found, n_rows, name, self.are_logits)

    def _converted(self, scores: np.ndarray) -> np.ndarray:
        """Turn logits into probabilities, and leave other scores as they are."""
        return to_probabilities(scores, "The score") if self.are_logits else scores

    def of_model(self, model: Any, X: Any, n_rows: int) -> np.ndarray:
        """Return a model's predictions, its risks, or its scores for the classes."""
        scores = self._converted(self.output_of(model, X, n_rows))
        if self.classes is not None:
            return _class_scores(model, scores, self.classes, self.are_logits)
        name = "The wrapped model's predict"
        if len(scores) != 1:
            raise ValueError(
                f"{name} gives {len(scores)} outputs a row; it must give one."
            )
        return scores

    def only_ranks(self, model: Any) -> bool:
        """Tell whether a model's scores only order the rows, as margins do."""
        if model is not None and self.classes is not None:
            return class_scorer(model, self.are_logits)[1]
        return model is not None and self.estimand.only_ranks(model)


def make_score_source(
    target: Target, weight: np.ndarray, table: Table, positions: list[int], named: Any
) -> ScoreSource:
    """Return a reader of the score columns at ``positions``, or of a model's scores.

    ``named`` lists the classes in the order of the columns, if the user did.
    """
    constant = target.objective.best_constant(target.outcomes, weight)
    classes = [None] if target.classes is None else target.classes.tolist()
    if positions and len(positions) not in (len(target.outcomes), len(classes)):
        needed = "one column"
        if len(classes) > 2:
            needed = f"a column for each of the classes {short_list(classes)}"
        raise ValueError(f"score_column must name {needed}; it names {len(positions)}.")
    if named is not None and len(positions) == 1:
        is_of_first = bool(list(named)[-1] == classes[0])
        return ScoreSource(target.classes, positions, constant, is_of_first)
    is_numbered = table.names == list(range(len(table.names)))
    titles = [None if is_numbered else table.names[at] for at in positions]
    order = class_order(classes, named, titles)
    return ScoreSource(target.classes, [positions[i] for i in order], constant)


def _class_scores(
    model: Any, scores: np.ndarray, classes: np.ndarray, were_logits: bool
) -> np.ndarray:
    """Return a classifier's probabilities or margins, with a row for each class."""
    method, is_rank = class_scorer(model, were_logits)
    name = f"The wrapped model's {method}"
    known = class_numbers(np.asarray(getattr(model, "classes_", classes)), classes)
    if len(scores) == 1 and len(known) == 2:
        scores = np.vstack([-scores if is_rank else 1 - scores, scores])
    if len(scores) != len(known):
        raise ValueError(
            f"{name} must give one column for each of the classes "
            f"{short_list(classes[known].tolist())}."
        )
    # A fold may lack a rare class, which then gets the lowest score.
    aligned = np.full((len(classes), scores.shape[1]), scores.min() if is_rank else 0.0)
    aligned[known] = scores
    return aligned
