"""Inspect and clone the estimators that users pass in, including nested ones."""

from collections.abc import Iterator
from typing import Any

from sklearn import base, ensemble
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

_VOTING_AND_STACKING = (
    ensemble.StackingClassifier,
    ensemble.StackingRegressor,
    ensemble.VotingClassifier,
    ensemble.VotingRegressor,
)
_THRESHOLDS = FixedThresholdClassifier, TunedThresholdClassifierCV
_LOSS_NAMES = "loss", "objective", "loss_function", "strategy"


def class_scorer(estimator: Any, are_logits: bool = False) -> tuple[str, bool]:
    """Return the name of a classifier's scoring method, and whether it only ranks.

    That is ("predict_proba", False) if available, else ("decision_function", True).
    If the scores ``are_logits``, ``decision_function`` comes first, and is no rank.
    """
    if are_logits and hasattr(estimator, "decision_function"):
        check_scores_classes(estimator, are_logits)
        return "decision_function", False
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
    """Tell whether an estimator, or the one that it freezes, has scikit-learn tags."""
    if isinstance(estimator, FrozenEstimator):
        return has_tags(estimator.estimator)
    return hasattr(estimator, "__sklearn_tags__")


def is_search(model: Any) -> bool:
    """Tell whether a model is a hyperparameter search, such as ``GridSearchCV``."""
    if isinstance(model, _THRESHOLDS):
        return False
    return all(name in vars(model) for name in ("refit", "cv", "estimator"))


def layers(model: Any) -> Iterator[Any]:
    """Yield a model, then each nested model that it predicts with, outermost first.

    Pipelines, searches, RFE, frozen estimators and target transformers are unwrapped.
    """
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
    """Return the innermost estimator of a pipeline, search or other wrapper."""
    return [*layers(model)][-1]


def final_step(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the innermost estimator, and X transformed as that estimator sees it.

    This allows calling a method that the wrappers do not forward.
    """
    for layer in layers(model):
        if isinstance(layer, RFE):
            X = layer.transform(X)
        elif isinstance(layer, Pipeline) and len(layer) > 1:
            X = layer[:-1].transform(X)
    return final_model(model), X


def check_scores_classes(model: Any, are_logits: bool = False) -> None:
    """Raise a ValueError if a multiclass model gives only one-vs-one scores."""
    final = final_model(model)
    if (
        getattr(final, "decision_function_shape", None) == "ovo"
        and (are_logits or not hasattr(model, "predict_proba"))
        and len(getattr(model, "classes_", ())) > 2
    ):
        raise ValueError(
            f"{type(final).__name__} scores pairs of classes, and not each class. Use "
            "decision_function_shape='ovr'."
        )


def check_not_classifier(model: Any) -> None:
    """Raise a ValueError if a classifier was given in place of a regressor."""
    if is_classifier(model):
        raise ValueError(
            "estimator is a classifier, whose predict gives labels. Use "
            "MulticalibratedClassifier, or put its probabilities in a score_column."
        )


def check_predicts_means(model: Any) -> None:
    """Refuse a model of a quantile, and one whose scores are one-vs-one."""
    check_scores_classes(model)
    final = final_model(model)
    options = final.get_params() if hasattr(final, "get_params") else {}
    names = [type(final).__name__, *(str(options.get(name)) for name in _LOSS_NAMES)]
    if any("quantile" in name.lower() for name in names):
        raise ValueError(
            f"{type(final).__name__} predicts a quantile. Say which with quantile=. To "
            "treat its predictions as means, give them to audit, or as a score_column."
        )


def check_can_be_retrained(model: Any) -> None:
    """Refuse a skorch net whose clones would start from the weights that it learned."""
    net = final_model(model)
    module = getattr(net, "module", None)
    if module is not None and getattr(net, "module_", None) is module and net.history:
        raise ValueError(
            "The net has been trained, and its module is an instance, so every clone "
            "would keep the trained weights, and no row would be held out. Give the "
            "module's class or a new instance, or wrap the net in FrozenEstimator."
        )


def find_threshold(model: Any) -> Any:
    """Return the layer of a model that sets a decision threshold, or None."""
    return next((each for each in layers(model) if isinstance(each, _THRESHOLDS)), None)


def weight_argument(estimator: Any) -> str | None:
    """Return the keyword by which ``fit`` takes sample weights, or None.

    For a pipeline it has the last step's prefix, as in "ridge__sample_weight".
    """
    if isinstance(estimator, _VOTING_AND_STACKING):
        members = [each for _, each in estimator.estimators if each != "drop"]
        if (final := vars(estimator).get("final_estimator")) is not None:
            members.append(final)
        takes = all(weight_argument(each) == "sample_weight" for each in members)
        return "sample_weight" if takes else None
    if isinstance(estimator, (RFECV, *_THRESHOLDS)):
        return None  # they pass keywords on only by metadata routing
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = weight_argument(last)
        return inner and f"{name}__{inner}"
    if estimator is None or has_fit_parameter(estimator, "sample_weight"):
        return "sample_weight"  # None is a default LinearRegression
    _, *inside = layers(estimator)  # each passes its keywords on
    return weight_argument(inside[0]) if inside else None


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Clone an estimator, and give each unset ``random_state`` its own seed."""
    fresh = base.clone(estimator)
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.split("__")[-1] == "random_state" and value is None
    ]
    seeds = {name: seed + number for number, name in enumerate(unseeded)}
    return fresh.set_params(**seeds) if seeds else fresh
