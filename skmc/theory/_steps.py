"""One correction, and the loss that it is sure to save."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from skmc._utils._arrays import (
    as_numbers,
    as_unit_interval,
    as_vector,
    refuse_rows,
    resolve_weights,
)
from skmc.losses._proper import resolve_dual_form


class CorrectionStep(NamedTuple):
    """The corrected predictions, the violation β, and the least loss that is saved."""

    prediction: np.ndarray
    beta: float
    promised_gain: float


def correction_step(
    y: ArrayLike,
    prediction: ArrayLike,
    auditor: ArrayLike,
    *,
    loss: Any = "squared_error",
    sample_weight: Any = None,
) -> CorrectionStep:
    """Turn an auditor into a correction (Lemma 3.1 and Theorem B.4).

    With β the mean of c · (y − f), the dual prediction moves by (β/λ) · c, and the
    loss falls by at least β²/(2λ). For the squared loss that is clip(f + βc), and β².

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        Outcomes between 0 and 1.
    prediction : array-like of shape (n_samples,)
        Probabilities.
    auditor : array-like of shape (n_samples,)
        The auditor's values, between -1 and 1.
    loss : {"squared_error", "log_loss"} or ProperLoss, default="squared_error"
        The loss to lower.
    sample_weight : array-like of shape (n_samples,), default=None
        The probability of each row, up to a factor.

    Returns
    -------
    step : named tuple
        The new ``prediction``, the signed violation ``beta``, and the
        ``promised_gain`` in mean loss on these rows.

    Examples
    --------
    >>> from skmc.theory import correction_step
    >>> correction_step([1, 0], [0.5, 0.5], [1, -1])
    CorrectionStep(prediction=array([1., 0.]), beta=0.5, promised_gain=0.25)
    """
    loss, n_rows = resolve_dual_form(loss), np.size(y)
    given = {"y": y, "prediction": prediction, "auditor": auditor}
    y, f, c = (
        as_numbers(as_vector(values, n_rows, name), name)
        for name, values in given.items()
    )
    refuse_rows(c, np.abs(c) > 1, "auditor", "Its values must lie between -1 and 1.")
    residual = as_unit_interval(y, "y") - as_unit_interval(f, "prediction")
    beta = float(
        np.average(c * residual, weights=resolve_weights(sample_weight, n_rows))
    )
    corrected = loss.psi_gradient(loss.dual(f) + beta / loss.smoothness * c)
    return CorrectionStep(corrected, beta, beta**2 / (2 * loss.smoothness))


def squared_loss_excess_risk_bound(excess_squared_risk: ArrayLike) -> np.ndarray:
    """Bound the excess 0/1 risk of a probability by its excess squared loss.

    This is Theorem 5 of the notes on surrogate losses, for the rule that predicts 1
    where the probability is above one half.

    Parameters
    ----------
    excess_squared_risk : array-like
        The squared loss less that of the true probabilities.

    Returns
    -------
    bound : ndarray
        Twice its square root.

    Examples
    --------
    >>> from skmc.theory import squared_loss_excess_risk_bound
    >>> float(squared_loss_excess_risk_bound(0.01))
    0.2
    """
    return 2 * np.sqrt(as_unit_interval(excess_squared_risk, "excess_squared_risk"))
