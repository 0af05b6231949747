"""Turn logits into probabilities, which is all that the rest of skmc sees of them."""

import numpy as np
from scipy.special import expit, softmax

from skmc._dataset._labels import PROBABILITY_ROUNDING, allowed_sum_error
from skmc._frames._partitions import Partitions
from skmc._utils._arrays import refuse_rows
from skmc._utils._messages import Wording

# This stands for infinity in a softmax, where the difference of two must be finite.
LARGEST_LOGIT = 1e300
# Fewer logits in one column may all lie between 0 and 1 by chance.
_ENOUGH_ROWS = 30


def to_probabilities(logits: np.ndarray, name: str) -> np.ndarray:
    """Return the expit of one column, or the softmax of several.

    Both arrays have shape (n_columns, n_rows). ``name`` is for the error message.
    """
    if len(logits) == 1:
        return expit(logits)
    highest = logits.max(axis=0)
    advice = "Some class must have a logit above that."
    refuse_rows(highest, highest == -np.inf, f"{name}, for every class,", advice)
    return softmax(logits.clip(-LARGEST_LOGIT, LARGEST_LOGIT), axis=0)


def check_not_probabilities(logits: Partitions, wording: Wording) -> None:
    """Refuse scores that are said to be logits, if every row holds probabilities."""
    n_rows, n_alike, n_in_several_columns = logits.sum(_count_like_probabilities)
    if n_alike == n_rows and (n_rows >= _ENOUGH_ROWS or n_in_several_columns > 1):
        sums = ", and each row sums to 1" if n_in_several_columns else ""
        raise ValueError(
            f"{wording.y_pred} was said to hold logits, but every value lies between 0 "
            f"and 1{sums}. If they are probabilities, {wording.drop_logit}. If they "
            "are logits after all, turn them into probabilities first."
        )


def _count_like_probabilities(scores: np.ndarray) -> np.ndarray:
    """Count all rows, those that may be probabilities, and those with many columns."""
    is_alike = (np.abs(scores - 0.5) <= 0.5 + PROBABILITY_ROUNDING).all(axis=0)
    n_columns, n_rows = scores.shape
    if n_columns == 1:
        return np.array([n_rows, is_alike.sum(), 0])
    is_alike &= abs(scores.clip(0, 1).sum(axis=0) - 1) <= allowed_sum_error(n_columns)
    return np.array([n_rows, is_alike.sum(), n_rows])
