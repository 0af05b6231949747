"""Train the wrapped model on each split, as it would be trained alone."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from skmc._boosting._sources import ScoreSource
from skmc._dataset._partition import Partition
from skmc._dataset._splits import Split
from skmc._estimands._target import Target
from skmc._frames._partitions import is_partitioned
from skmc._utils._arrays import as_array, as_numbers
from skmc._utils._models import (
    check_scores_classes,
    final_model,
    has_tags,
    is_search,
    seeded_clone,
    weight_argument,
)
from skmc._utils._warnings import warn

_OFFSETS = "init_score", "base_margin", "baseline", "offset", "exposure"


@dataclass(frozen=True)
class ModelArguments:
    """Decides what the wrapped model's ``fit`` gets, from what the repair's got."""

    estimator: Any
    params: dict[str, Any]  # the extra keywords of ``fit``
    has_exposure: bool  # whether ``exposure=`` was given
    net_y: np.ndarray | None  # for a skorch net: no rows, but y's dtype and shape
    # X, if it is on Dask, for the checks of a frozen model.
    lazy_X: Any = field(default=None, kw_only=True)

    @classmethod
    def of(
        cls, estimator: Any, y: Any, exposure: Any, params: dict[str, Any]
    ) -> "ModelArguments":
        # A torch loss needs y in the shape and the dtype of the net's output.
        final = final_model(estimator)
        is_net = hasattr(final, "module") and hasattr(final, "criterion")
        net_y = None
        if is_net and y is not None and not is_partitioned(y):
            net_y = as_array(y, "y")[:0]
        return cls(estimator, params, exposure is not None, net_y)

    def flatten(self, y: Any) -> Any:
        """Drop the second axis of y, if it is there only for a skorch net."""
        is_column = self.net_y is not None and self.net_y.shape[1:] == (1,)
        return as_array(y, "y").ravel() if is_column else y

    def exposure_from_offset(self, is_log_link: bool) -> Any:
        """Return the exposure that an offset for the model stands for, or None.

        A model that is trained with an offset predicts without it.
        """
        name = self._offset_name
        if name is None:
            return None
        if name.endswith("exposure"):
            return self.params[name]
        if is_log_link:
            return np.exp(as_numbers(self.params[name], name))
        raise ValueError(
            f"The wrapped model would be trained with the offset {name}, but predict "
            "without it. For counts, use loss='poisson'. Otherwise put whole "
            "predictions, with their offset, in a score_column."
        )

    def for_model(
        self, rows: Partition, target: Target
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Return the y, the weights and the other keywords for the model's fit."""
        params = self.params
        takes_exposure = self.has_exposure and has_fit_parameter(
            self.estimator, "exposure"
        )
        if takes_exposure:
            params = params | {"exposure": rows.exposure}
        if takes_exposure or self._offset_name:  # the model divides totals itself
            return rows.totals, rows.sample_weight, params
        y = target.labels
        if self.net_y is not None:
            dtype = np.float32 if self.has_exposure else self.net_y.dtype
            y = y.astype(dtype).reshape(-1, *self.net_y.shape[1:])
        return y, rows.weight, params

    @property
    def _offset_name(self) -> str | None:
        """The keyword that gives the model an offset or an exposure, if any does."""
        for name, value in self.params.items():
            if value is not None and name.split("__")[-1] in _OFFSETS:
                return name
        return None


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
    warn(
        f"{type(estimator).__name__}.fit takes no sample_weight, so only the "
        "correction is weighted, not the wrapped model.",
    )
    return params


def _splits_by_group(cv: Any) -> bool:
    """Tell whether a splitter needs ``groups``."""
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
    """Fit the model on a split's training rows, and return its test rows' scores."""
    train, test = split
    if source.classes is not None and (y[train] == y[train[0]]).all():
        raise ValueError(
            f"One split trains on one class alone, {y[train][:1].tolist()[0]!r}. "
            "Give more rows of the other classes, or wrap a fitted model in "
            "FrozenEstimator."
        )
    if is_pairwise(model):
        X = _safe_indexing(X, train, axis=1)
    model.fit(_safe_indexing(X, train), y[train], **slice_params(params, train, len(y)))
    check_scores_classes(model)
    return source.of_model(model, _safe_indexing(X, test), len(test))


def slice_params(
    params: dict[str, Any], rows: np.ndarray, n_rows: int
) -> dict[str, Any]:
    """Keep only these rows in each fit parameter that has a value for each row."""
    return {
        name: _safe_indexing(*indexable(value), rows)
        if _is_per_row(name, value, n_rows)
        else value
        for name, value in params.items()
    }


def _is_per_row(name: str, value: Any, n_rows: int) -> bool:
    """Tell whether a fit parameter holds one value for each row of X."""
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
