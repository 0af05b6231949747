"""Read class labels, and models' predictions, in whatever shape they come."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from skmc._utils._arrays import as_numbers, check_length, refuse_rows
from skmc._utils._messages import Wording, short_list
from skmc._utils._names import match_names, names_by_word

PROBABILITY_ROUNDING = 1e-6

# If an order of the scores is right, another makes the outcomes e**10 times as likely
# with a chance of at most e**-10 (Markov's inequality).
_CLEAR_LOG_LIKELIHOOD_RATIO = 10


def sorted_labels(labels: Any) -> np.ndarray:
    """Return the distinct labels in order."""
    try:
        return np.sort(
            pd.unique(labels) if labels.dtype.kind != "U" else np.unique(labels)
        )
    except TypeError:
        found = short_list(list(pd.unique(labels)))
        raise ValueError(
            f"y mixes labels of several types: {found}. Use one."
        ) from None


def find_classes(y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the sorted labels of a classification task."""
    if y.dtype.kind in "fc":
        numbers = as_numbers(y, "y")
        advice = "Unknown label type: continuous. Soft labels go to the regressor."
        refuse_rows(y, numbers != numbers.round(), "y", advice)
    classes = sorted_labels(y)
    counted = y[weight > 0]
    if (counted == counted[0]).all():
        only = counted[:1].tolist()[0]
        raise ValueError(
            f"y has one class with weight, {only!r}. At least 2 are needed."
        )
    return classes


def class_numbers(y: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return each label's position in ``classes``."""
    codes, labels = pd.factorize(y.astype(object) if y.dtype.kind == "U" else y)
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    numbers = np.array([number_of.get(label, -1) for label in labels.tolist()], int)[
        codes
    ]
    refuse_rows(y, numbers < 0, "y", f"The classes are {short_list(classes.tolist())}.")
    return numbers


def class_order(classes: list[Any], named: Any, titles: list[Any]) -> list[int]:
    """Return the position of each class's score column.

    ``named`` lists the class of each column, if the user gave that. Otherwise columns
    are matched with classes by their ``titles`` or, failing that, in order.
    """
    if named is not None:
        if len(named) != len(titles) or {*named} != {*classes}:
            raise ValueError(
                f"classes must name the class of each of the {len(titles)} score "
                f"columns, and all of {short_list(classes)}; got "
                f"{short_list(list(named))}."
            )
        return [list(named).index(label) for label in classes]
    if len(titles) == len(classes) > 1:
        if {*titles} == {*classes}:
            return [titles.index(label) for label in classes]
        if all(isinstance(title, str) for title in titles):
            if matched := match_names(classes, titles):
                return [titles.index(title) for title in matched]
            check_titles_fit_order(classes, titles)
    return list(range(len(titles)))


def check_titles_fit_order(classes: list[Any], titles: list[str]) -> None:
    """Refuse to read a score column as one class if it is named after another."""
    words = [label for label in classes if isinstance(label, str)]
    for label, title in names_by_word(words, titles).items():
        if (taken_for := classes[titles.index(title)]) != label:
            raise ValueError(
                f"Not every score is named after a class, and in their order {title!r} "
                f"would score {taken_for!r}. Name each column after its class, or give "
                "the class of each with classes=."
            )


def needs_positive_label(classes: list[Any]) -> bool:
    """Tell whether it is open which of two classes a single score is the chance of.

    As in scikit-learn's ``calibration_curve``, text has no order that would tell.
    """
    return any(isinstance(label, str) for label in classes)


def class_columns(numbers: np.ndarray, n_classes: int) -> np.ndarray:
    """One-hot encode class numbers, with shape (n_classes, n_rows).

    With two classes, only the second is returned, with shape (1, n_rows).
    """
    return (numbers == np.arange(n_classes == 2, n_classes)[:, None]).astype(float)


def by_class(means: np.ndarray) -> np.ndarray:
    """Turn the means of ``class_columns`` into the shape of ``predict_proba``."""
    return np.column_stack([1 - means[0], means[0]] if len(means) == 1 else list(means))


def as_scores(
    values: Any, n_rows: int, name: str, are_logits: bool = False
) -> np.ndarray:
    """Return scores with shape (n_columns, n_rows). Only logits may be infinite."""
    scores = as_numbers(values, name, allow_infinite=are_logits)
    check_length(scores, n_rows, name)
    if scores.ndim == 3 and scores.shape[2] == 1:  # as MAPIE gives intervals
        scores = scores[:, :, 0]
    if scores.ndim > 2:
        raise ValueError(f"{name} must have one or two dimensions; got {scores.shape}.")
    return np.ascontiguousarray(scores.T if scores.ndim == 2 else scores[None])


def allowed_sum_error(n_classes: int) -> float:
    """Return how far from 1 the probabilities may sum, if rounded to two digits."""
    return min(0.005 * n_classes, 0.2) + 1e-9


def check_probabilities(scores: np.ndarray, wording: Wording) -> np.ndarray:
    """Refuse scores outside [0, 1] or, by class, not summing to 1. Clip rounding."""
    remedy = (
        f"If the score holds logits, {wording.use_logit}. If it only ranks rows, as "
        f"deciles do, {wording.use_rank}."
    )
    outside = (scores < -PROBABILITY_ROUNDING) | (scores > 1 + PROBABILITY_ROUNDING)
    is_percent = outside.any() and scores.min() >= 0 and 10 < scores.max() <= 100
    hint = " If it is in percent, divide it by 100." if is_percent else ""
    advice = f"A probability lies between 0 and 1.{hint} {remedy}"
    refuse_rows(scores.T, outside.T, wording.y_pred, advice)
    scores = scores.clip(0, 1)
    if len(scores) > 1:
        total = scores.sum(axis=0)
        wrong = np.abs(total - 1) > allowed_sum_error(len(scores))
        advice = f"The classes' probabilities must sum to 1. {remedy}"
        refuse_rows(total, wrong, f"{wording.y_pred}, summed over classes,", advice)
    return scores


def another_order_is_likelier(log_likelihoods: np.ndarray) -> bool:
    """Tell whether the scores fit the classes far better in another order.

    ``log_likelihoods[i, j]`` sums the log of score j over the rows of class i.
    """
    best = log_likelihoods[linear_sum_assignment(log_likelihoods, maximize=True)].sum()
    return bool(best - np.trace(log_likelihoods) > _CLEAR_LOG_LIKELIHOOD_RATIO)
