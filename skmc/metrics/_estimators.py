"""Audit an estimator by way of its predictions, for the scorer and the displays."""

from typing import Any, Self

import numpy as np

from skmc._estimands._base import Estimand, call_method, own_estimand
from skmc._estimands._choice import ESTIMAND_OPTIONS, choose_estimand
from skmc._estimands._outputs import find_outputs
from skmc._frames._partitions import is_partitioned
from skmc._utils._arrays import as_array, to_plain_array
from skmc._utils._models import (
    check_predicts_means,
    class_scorer,
    is_classifier,
)


def predictions_of(
    estimator: Any, X: Any, y: Any, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return what to audit of an estimator, and the options that say how to read it."""
    chosen: dict[str, Any] = {name: options.get(name) for name in ESTIMAND_OPTIONS}
    estimand = choose_estimand(**chosen, pos_label=options.get("pos_label"))
    if not estimand.options:
        estimand = own_estimand(estimator) or estimand
    if not estimand.options:
        return _means_of(estimator, X, y, options)
    y_pred, needed = estimand.predictions_of(estimator, X)
    is_rank = "rank" in (options.get("score_scale"), needed.get("score_scale"))
    estimand.check_model(estimator, X, is_rank)
    if options.get("pos_label") is not None:
        needed.pop("pos_label", None)
    return y_pred, options | estimand.options | needed


def _means_of(
    estimator: Any, X: Any, y: Any, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return a regressor's predictions or a classifier's scores, with their options."""
    check_predicts_means(estimator)
    are_logits = options.get("score_scale") == "logit"
    if not is_classifier(estimator):
        y_pred = to_plain_array(call_method(estimator, "predict", X))
        # Labels of 0 and 1 do not oblige a regressor to predict a probability.
        is_open = options.get("outcome", "auto") == "auto" and all(
            options.get(name) is None
            for name in (
                "pos_label",
                "classes",
                "exposure",
                "exposure_column",
                "trials",
            )
        )
        if is_open and not are_logits and (np.min(y_pred) < 0 or np.max(y_pred) > 1):
            return y_pred, options | {"outcome": "continuous"}
        return y_pred, options
    method, is_rank = class_scorer(estimator, are_logits)
    if outputs := find_outputs(y, Estimand()):
        if is_partitioned(X):
            outputs.require("audit on Dask")
        scores = [
            np.reshape(s, (len(s), -1))
            for s in outputs.label_scores(estimator, X, are_logits)
        ]
        return scores, options | ({"score_scale": "rank"} if is_rank else {})
    y_pred = call_method(estimator, method, X)
    y_pred = y_pred if is_partitioned(y_pred) else as_array(y_pred, method)
    if y_pred.shape[1:] in ((), (1,)):
        score = y_pred.reshape(-1, 1)
        other = -score if is_rank else 1 - score
        y_pred = np.hstack([np.zeros_like(score) if are_logits else other, score])
    own = getattr(estimator, "classes_", None)
    if (classes := options.get("classes")) is None:
        options = options | {"classes": own}
    elif own is not None and len(own) == len(classes) and {*own} == {*classes}:
        y_pred = y_pred[:, [list(own).index(label) for label in classes]]
    return y_pred, options | ({"score_scale": "rank"} if is_rank else {})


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
        y_pred, options = predictions_of(estimator, X, y, options)
        return cls.from_predictions(X, y, y_pred, **options)  # type: ignore[attr-defined]

    def _drawn_on(self, ax: Any) -> Self:
        """Set ``ax_`` and ``figure_``, and return the display."""
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
