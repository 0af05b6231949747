"""What skmc asks of other people's models."""

from typing import Any

from sklearn import base
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter


def class_scorer(estimator: Any) -> tuple[str, bool]:
    """Return the method that scores classes, and whether it only ranks."""
    if hasattr(estimator, "predict_proba"):
        return "predict_proba", False
    if not hasattr(estimator, "decision_function"):
        raise ValueError(
            f"{type(estimator).__name__} has neither predict_proba nor "
            "decision_function. Give a classifier that scores its classes."
        )
    return "decision_function", True


def is_classifier(estimator: Any) -> bool:
    """Tell whether a model predicts labels, even if it has no scikit-learn tags."""
    if hasattr(estimator, "__sklearn_tags__"):
        return bool(base.is_classifier(estimator))
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "classes_")


def weight_argument(estimator: Any) -> str | None:
    """Return the keyword by which ``fit`` takes weights, if it does."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone an estimator, and seed each of its generators that has no seed."""
    fresh = clone(estimator)
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return fresh.set_params(**dict.fromkeys(unseeded, seed)) if unseeded else fresh
