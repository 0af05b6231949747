"""What skmc asks of other people's models, and what it can tell of them."""

import warnings
from collections.abc import Iterator
from typing import Any

from sklearn import base, ensemble
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

_COMMITTEES = (
    ensemble.StackingClassifier,
    ensemble.StackingRegressor,
    ensemble.VotingClassifier,
    ensemble.VotingRegressor,
)
_LOSS_NAMES = "loss", "objective", "loss_function", "strategy"


def class_scorer(estimator: Any) -> tuple[str, bool]:
    """Return the method that scores classes, and whether it only ranks."""
    if hasattr(estimator, "predict_proba"):
        return "predict_proba", False
    if not hasattr(estimator, "decision_function"):
        raise ValueError(
            f"{type(final_model(estimator)).__name__} has neither predict_proba nor "
            "decision_function. Give a classifier that scores its classes, or put its "
            "scores in a score_column."
        )
    return "decision_function", True


def is_classifier(estimator: Any) -> bool:
    """Tell whether a model predicts labels, even if it has no scikit-learn tags."""
    if has_tags(estimator):
        return bool(base.is_classifier(estimator))
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "classes_")


def has_tags(estimator: Any) -> bool:
    if isinstance(estimator, FrozenEstimator):
        return has_tags(estimator.estimator)
    return hasattr(estimator, "__sklearn_tags__")


def is_search(model: Any) -> bool:
    return all(name in vars(model) for name in ("refit", "cv", "estimator"))


def layers(model: Any) -> Iterator[Any]:
    """Yield a model, and each one inside it that makes its predictions."""
    yield model
    if isinstance(model, FrozenEstimator | RFE):
        yield from layers(model.estimator)
    elif isinstance(model, Pipeline):
        yield from layers(model.steps[-1][1])
    elif isinstance(model, TransformedTargetRegressor):
        yield from layers(model.regressor)
    elif hasattr(model, "refit") and is_search(model):
        yield from layers(getattr(model, "best_estimator_", model.estimator))


def final_model(model: Any) -> Any:
    return [*layers(model)][-1]


def final_step(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the final model with its input, for a method that is not passed on."""
    for layer in layers(model):
        if isinstance(layer, RFE):
            X = layer.transform(X)
        elif isinstance(layer, Pipeline) and len(layer) > 1:
            X = layer[:-1].transform(X)
    return final_model(model), X


def check_scores_classes(model: Any) -> None:
    """Refuse a fitted model whose margins are of pairs of classes."""
    final = final_model(model)
    if (
        getattr(final, "decision_function_shape", None) == "ovo"
        and not hasattr(model, "predict_proba")
        and len(getattr(model, "classes_", ())) > 2
    ):
        raise ValueError(
            f"{type(final).__name__} scores pairs of classes, and not each class. Use "
            "decision_function_shape='ovr'."
        )


def check_not_classifier(model: Any) -> None:
    if is_classifier(model):
        raise ValueError(
            "estimator is a classifier, whose predict gives labels. Use "
            "MulticalibratedClassifier, or put its probabilities in a score_column."
        )


def check_predicts_means(model: Any) -> None:
    """Refuse margins of pairs of classes, and warn of a model of a quantile."""
    check_scores_classes(model)
    final = final_model(model)
    options = final.get_params() if hasattr(final, "get_params") else {}
    names = [type(final).__name__, *(str(options.get(name)) for name in _LOSS_NAMES)]
    if any("quantile" in name.lower() for name in names):
        warnings.warn(
            f"{type(final).__name__} predicts a quantile, but it is judged as a "
            "prediction of the mean, and a repair turns it into one. Give quantile=.",
            stacklevel=4,
        )


def weight_argument(estimator: Any) -> str | None:
    """Return the keyword by which ``fit`` takes weights, if it does."""
    if isinstance(estimator, _COMMITTEES):
        members = [each for _, each in estimator.estimators if each != "drop"]
        members += filter(
            lambda m: m is not None, [vars(estimator).get("final_estimator")]
        )
        takes = all(weight_argument(each) == "sample_weight" for each in members)
        return "sample_weight" if takes else None
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    if estimator is None or has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"  # None is a default LinearRegression
    _, *inside = layers(estimator)  # each passes its keywords on
    return weight_argument(inside[0]) if inside else None


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone an estimator, and give each generator that has no seed one of its own."""
    fresh = base.clone(estimator)
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    seeds = {name: seed + number for number, name in enumerate(unseeded)}
    return fresh.set_params(**seeds) if seeds else fresh
