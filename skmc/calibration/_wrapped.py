"""Train the wrapped model on each split, as it would be trained alone."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from skmc._binning._encoder import ColumnEncoder
from skmc._boosting._shards import RepairRows
from skmc._boosting._sources import ScoreSource
from skmc._dataset._splits import Split
from skmc._utils._arrays import as_numbers, check_weights
from skmc._utils._models import (
    check_scores_classes,
    final_model,
    has_tags,
    is_search,
    seeded_clone,
    weight_argument,
)
from skmc.calibration._pieces import FitPiece, named_or_given
from skmc.calibration._targets import Target

_OFFSETS = "init_score", "base_margin", "baseline", "offset", "exposure"


@dataclass(frozen=True)
class Training:
    """What ``fit`` was given for the wrapped model, as it was given."""

    estimator: Any
    y: Any
    weight: Any
    exposure: Any
    params: dict[str, Any]

    def flat_y(self) -> Any:
        """Return y, without the second axis that only a skorch net has a use for."""
        is_column = self._is_net and np.shape(self.y)[1:] == (1,)
        return np.ravel(self.y) if is_column else self.y

    def implied_exposure(self, is_log_link: bool) -> Any:
        """Return the exposure, which an offset for the model may stand for.

        A model that is trained with an offset predicts without it.
        """
        if self.exposure is not None or (name := self._offset) is None:
            return self.exposure
        if name.endswith("exposure"):
            return self.params[name]
        if is_log_link:
            return np.exp(as_numbers(self.params[name], name))
        warnings.warn(
            f"The wrapped model is trained with the offset {name}, but predicts "
            "without it, so the repair learns the offset too. For counts, use "
            "loss='poisson'. Else put whole predictions in a score_column.",
            stacklevel=4,
        )
        return None

    def for_model(
        self, piece: FitPiece, target: Target
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Return the y, the weights and the other arguments for the model's fit."""
        params = self.params
        if self.exposure is not None and has_fit_parameter(self.estimator, "exposure"):
            params = params | {"exposure": named_or_given(piece.table, self.exposure)}
        if params is not self.params or self._offset:  # it divides by itself
            return np.ravel(self.y), check_weights(self.weight, len(piece.y)), params
        y = target.labels
        if self._is_net:
            given = np.asarray(self.y)
            kind = np.float32 if self.exposure is not None else given.dtype
            y = y.astype(kind).reshape(given.shape)
        return y, piece.given_weight, params

    def completed(
        self,
        rows: RepairRows,
        chosen: np.ndarray,
        features: ColumnEncoder,
        is_rank: bool,
    ) -> RepairRows:
        """Fill in outcomes that are unknown. ``chosen`` marks the rows among all."""
        return rows

    @property
    def _offset(self) -> str | None:
        given = (name for name, value in self.params.items() if value is not None)
        return next((n for n in given if n.split("__")[-1] in _OFFSETS), None)

    @property
    def _is_net(self) -> bool:
        # A torch loss needs y in the shape and the type of the net's output.
        final = final_model(self.estimator)
        return hasattr(final, "module") and hasattr(final, "criterion")


def is_pairwise(estimator: Any) -> bool:
    """Tell whether X is a kernel or distances, with a column for each row."""
    return has_tags(estimator) and get_tags(estimator).input_tags.pairwise


def with_metadata(
    estimator: Any, params: dict[str, Any], weight: Any, groups: Any
) -> dict[str, Any]:
    """Add weights and groups to a model's fit arguments, as far as it takes them."""
    if groups is not None and is_search(estimator) and _splits_by_group(estimator.cv):
        params = params | {"groups": groups}
    if weight is None or any(name.endswith("sample_weight") for name in params):
        return params
    if keyword := weight_argument(estimator):
        return params | {keyword: weight}
    warnings.warn(
        f"{type(estimator).__name__}.fit takes no sample_weight, so only the "
        "correction is weighted, not the wrapped model.",
        stacklevel=5,
    )
    return params


def _splits_by_group(cv: Any) -> bool:
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def out_of_fold_scores(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    params: dict[str, Any],
    splits: list[Split],
    source: ScoreSource,
    seed: int,
    n_jobs: int | None,
) -> np.ndarray:
    """Score each row by the first split that holds it out; NaN if none does."""
    (X,) = indexable(X)
    jobs, waiting = [], np.ones(len(y), bool)
    for train, test in splits:
        if waiting[test].any() and len(train):
            jobs.append((train, test[waiting[test]]))
            waiting[test] = False
    parts = Parallel(n_jobs=n_jobs)(
        delayed(_fit_and_score)(
            seeded_clone(estimator, seed), X, y, params, split, source
        )
        for split in jobs
    )
    scores = np.full((len(parts[0]), len(y)), np.nan)
    for (_, test), part in zip(jobs, parts, strict=True):
        scores[:, test] = part
    return scores


def _fit_and_score(
    model: Any,
    X: Any,
    y: np.ndarray,
    params: dict[str, Any],
    split: Split,
    source: ScoreSource,
) -> np.ndarray:
    train, test = split
    if source.classes is not None and (y[train] == y[train[0]]).all():
        raise ValueError(
            f"One split trains on one class alone, {y[train][:1].tolist()[0]!r}. "
            "Give more "
            "rows of the other classes, or wrap a fitted model in FrozenEstimator."
        )
    if is_pairwise(model):
        X = _safe_indexing(X, train, axis=1)
    model.fit(_safe_indexing(X, train), y[train], **for_rows(params, train, len(y)))
    check_scores_classes(model)
    return source.of_model(model, _safe_indexing(X, test), len(test))


def for_rows(params: dict[str, Any], rows: np.ndarray, n_rows: int) -> dict[str, Any]:
    """Cut the arguments that hold a value for each row down to some rows."""
    return {
        name: _safe_indexing(*indexable(value), rows)
        if _is_per_row(name, value, n_rows)
        else value
        for name, value in params.items()
    }


def _is_per_row(name: str, value: Any, n_rows: int) -> bool:
    # Validation sets stay whole, even when they happen to be as long as X.
    name = name.split("__")[-1]
    if (
        name.startswith("eval_")
        or name.endswith("_val")
        or isinstance(value, str | dict)
    ):
        return False
    shape = getattr(value, "shape", None)
    if shape is not None:
        return tuple(shape[:1]) == (n_rows,)
    return isinstance(value, list | tuple) and len(value) == n_rows
