"""Read risks from the models of scikit-survival and lifelines, and from classifiers."""

import inspect
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import _safe_indexing, gen_batches

from skmc._utils._arrays import as_array
from skmc._utils._models import (
    class_scorer,
    final_model,
    final_step,
    has_tags,
    is_classifier,
)

# With less of a chance to survive its last time, a model's curve is complete.
_LEAST_SURVIVAL = 0.02


def risks_of(model: Any, X: Any, horizon: float) -> Any:
    """Return a model's risks by the horizon or, if it only ranks, its scores."""
    if is_classifier(model):
        scores = as_array(getattr(model, class_scorer(model)[0])(X), "The scores")
        return scores[:, 1] if scores.shape[1:] == (2,) else scores
    if not _has_survival_function(final_model(model)):
        return model.predict(X)
    final, X = final_step(model, X)
    if _is_of_lifelines(final):
        return 1 - np.ravel(final.predict_survival_function(X, times=[horizon]))
    risks = []
    # In batches, since each row's function has a step for every training time.
    for rows in gen_batches(np.shape(X)[0], 1000):
        for survival in final.predict_survival_function(_safe_indexing(X, rows)):
            last_time = getattr(survival, "domain", [horizon])[-1]
            risks.append(1 - survival(min(horizon, last_time)))
    return risks


def only_ranks_risks(model: Any) -> bool:
    """Tell whether a model's scores are no probabilities, as of a survival SVM."""
    if is_classifier(model):
        return class_scorer(model)[1]
    final = final_model(model)
    if _has_survival_function(final):
        return False
    if hasattr(final, "predict_survival_function"):
        return True
    return has_tags(final) and not is_regressor(final)


def check_reaches_horizon(model: Any, X: Any, horizon: float) -> None:
    """Refuse a model whose survival curves end before the horizon."""
    if not _has_survival_function(final_model(model)):
        return
    final, X = final_step(model, _safe_indexing(X, slice(0, 100)))
    if _is_of_lifelines(final):
        # Only models without a formula for the baseline have a table of it.
        if getattr(final, "baseline_estimation_method", None) != "breslow":
            return
        last_time = final.baseline_survival_.index.max()
    else:
        (first, *_) = final.predict_survival_function(X)
        last_time = getattr(first, "domain", [horizon])[-1]
    if last_time >= horizon:
        return
    if 1 - np.mean(risks_of(final, X, last_time)) > _LEAST_SURVIVAL:
        raise ValueError(
            f"The model's follow-up ends at time {last_time:g}, so it gives no risk by "
            f"horizon={horizon:g}. Give an earlier horizon, or pass score_scale='rank' "
            "to use only the order of its predictions."
        )


def _has_survival_function(model: Any) -> bool:
    """Tell whether ``predict_survival_function`` exists, and can be called."""
    if not hasattr(model, "predict_survival_function"):
        return False
    # With these options, scikit-survival's models keep no baseline.
    return (
        getattr(model, "fit_baseline_model", True)
        and not getattr(model, "low_memory", False)
        and getattr(model, "loss", None) not in ("squared", "ipcwls")
    )


def _is_of_lifelines(model: Any) -> bool:
    """Tell whether ``predict_survival_function`` takes times, and returns a frame."""
    return "times" in inspect.signature(model.predict_survival_function).parameters
