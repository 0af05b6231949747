"""Audit an estimator by way of its predictions, for the scorer and the displays."""

from typing import Any, Self

import numpy as np

from skmc._estimands._options import Estimand
from skmc._frames._partitions import is_partitioned, map_lazily
from skmc._utils._models import (
    check_predicts_means,
    class_scorer,
    final_model,
    final_step,
    is_classifier,
    only_ranks_risks,
    risks_by,
)


def predictions_of(
    estimator: Any, X: Any, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return what to audit of an estimator, and the options that say how to read it."""
    if not any(options.get(name) is not None for name in vars(Estimand())):
        own = getattr(final_model(estimator), "_estimand", Estimand())
        options = options | {k: v for k, v in vars(own).items() if v is not None}
    if (horizon := options.get("horizon")) is not None:
        return _risks(estimator, X, horizon, options)
    if options.get("coverage") is not None:
        return _intervals(estimator, X), options
    if options.get("quantile") is not None:
        return _predicted(estimator, "predict", X), options
    check_predicts_means(estimator)
    if not is_classifier(estimator):
        y_pred = _predicted(estimator, "predict", X)
        # Labels of 0 and 1 do not oblige a regressor to predict a probability.
        is_open = options.get("outcome", "auto") == "auto" and all(
            options.get(name) is None
            for name in ("pos_label", "classes", "exposure", "exposure_column")
        )
        if is_open and (np.min(y_pred) < 0 or np.max(y_pred) > 1):
            return y_pred, options | {"outcome": "continuous"}
        return y_pred, options
    method, is_rank = class_scorer(estimator)
    y_pred = _predicted(estimator, method, X)
    y_pred = y_pred if is_partitioned(y_pred) else np.asarray(y_pred)
    if y_pred.shape[1:] in ((), (1,)):
        score = y_pred.reshape(-1, 1)
        y_pred = np.hstack([-score if is_rank else 1 - score, score])
    own = getattr(estimator, "classes_", None)
    if (classes := options.get("classes")) is None:
        options = options | {"classes": own}
    elif own is not None and len(own) == len(classes) and {*own} == {*classes}:
        y_pred = y_pred[:, [list(own).index(label) for label in classes]]
    return y_pred, options | ({"score_scale": "rank"} if is_rank else {})


def _risks(
    estimator: Any, X: Any, horizon: float, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    final = final_model(estimator)
    if options.get("pos_label") is None and hasattr(final, "_estimand"):
        options = options | {"pos_label": getattr(final, "pos_label", None)}
    scale = {"score_scale": "rank"} if only_ranks_risks(estimator) else {}
    return risks_by(estimator, X, horizon), options | scale


def _intervals(estimator: Any, X: Any) -> Any:
    if not hasattr(final := final_model(estimator), "predict_interval"):
        raise ValueError(
            f"coverage is of intervals, and {type(final).__name__} has no "
            "predict_interval. Wrap it in MulticalibratedIntervals."
        )
    final, X = final_step(estimator, X)
    ends = _predicted(final, "predict_interval", X)
    # MAPIE gives the points too, and an axis for its levels.
    return ends[1].reshape(len(ends[1]), -1) if isinstance(ends, tuple) else ends


def _predicted(estimator: Any, name: str, X: Any) -> Any:
    method = getattr(estimator, name)
    knows_dask = hasattr(estimator, "_lazily") or "dask" in type(estimator).__module__
    if knows_dask or not is_partitioned(X):
        return method(X)
    first = X.head(1, npartitions=-1) if hasattr(X, "head") else X.blocks[0].compute()
    return map_lazily(method, X, np.asarray(method(first))[:0])


class Display:
    """A picture that can be made from an estimator or from its predictions."""

    @classmethod
    def from_estimator(cls, estimator: Any, X: Any, y: Any, **options: Any) -> Self:
        """Draw the picture for a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            A fitted regressor or classifier.
        X : frame or array-like of shape (n_samples, n_features)
            The estimator's input, which also holds the subgroups.
        y : array-like of shape (n_samples,)
            The outcomes.
        **options : dict
            The keywords of ``from_predictions``, such as ``ax``.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        y_pred, options = predictions_of(estimator, X, options)
        return cls.from_predictions(X, y, y_pred, **options)  # type: ignore[attr-defined]

    def _drawn_on(self, ax: Any) -> Self:
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
