"""Audit an estimator by way of its predictions, for the scorer and the displays."""

from typing import Any, Self

import numpy as np

from skmc._data import class_scorer, is_classifier


def predictions_of(
    estimator: Any, X: Any, options: dict[str, Any]
) -> tuple[Any, dict[str, Any]]:
    """Return what to audit of an estimator, and the options that say how to read it."""
    if not is_classifier(estimator):
        y_pred = estimator.predict(X)
        # Labels of 0 and 1 do not oblige a regressor to predict a probability.
        is_open = (
            options.get("outcome", "auto") == "auto"
            and options.get("pos_label") is None
        )
        if (
            is_open
            and options.get("classes") is None
            and (np.min(y_pred) < 0 or np.max(y_pred) > 1)
        ):
            return y_pred, options | {"outcome": "continuous"}
        return y_pred, options
    method, is_rank = class_scorer(estimator)
    y_pred = np.asarray(getattr(estimator, method)(X))
    if y_pred.size == len(y_pred):
        y_pred = np.column_stack([-y_pred if is_rank else 1 - y_pred, y_pred])
    if options.get("classes") is None:
        options = options | {"classes": getattr(estimator, "classes_", None)}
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
        y_pred, options = predictions_of(estimator, X, options)
        return cls.from_predictions(X, y, y_pred, **options)  # type: ignore[attr-defined]

    def _drawn_on(self, ax: Any) -> Self:
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
