"""Rules for the ``refit=`` argument of a scikit-learn search."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skmc._data import brief, check_between

Rule = Callable[[dict[str, Any]], int]


def lowest_loss_within(
    tolerance: float, *, loss: str | None = None, violation: str | None = None
) -> Rule:
    """Pick the lowest loss among candidates whose violation is within a tolerance.

    If no candidate is within it, the one with the lowest violation is picked, with a
    warning.

    Parameters
    ----------
    tolerance : float
        The largest mean violation to accept, in the units of y.
    loss : str, default=None
        The key of the loss in the search's ``scoring`` dict; greater is better, as
        for ``"neg_log_loss"``. None is "loss", or the only other key.
    violation : str, default=None
        The key of the :class:`MCAuditor`. None is "violation", or the only other key.

    Returns
    -------
    rule : callable
        Takes ``cv_results_``, and returns the position of a candidate.

    Examples
    --------
    >>> from skmc import lowest_loss_within
    >>> results = {
    ...     "mean_test_loss": [-0.69, -0.52, -0.50],
    ...     "mean_test_violation": [-0.002, -0.008, -0.040],
    ... }
    >>> lowest_loss_within(0.01)(results)
    1
    """
    if tolerance != 0:
        check_between(tolerance, "tolerance", 0)
    return partial(_lowest_loss_within, tolerance, loss, violation)


def _lowest_loss_within(
    tolerance: float, loss: str | None, violation: str | None, results: dict[str, Any]
) -> int:
    violations = -mean_scores(results, violation, "violation", besides=loss or "loss")
    scores = mean_scores(results, loss, "loss", besides=violation or "violation")
    within = (violations <= tolerance) & ~np.isnan(scores)
    if within.any():
        return int(np.where(within, scores, -np.inf).argmax())
    warnings.warn(
        f"No candidate has a violation within {tolerance}. The lowest, "
        f"{np.nanmin(violations):.3g}, was picked.",
        stacklevel=2,
    )
    return int(np.nanargmin(violations))


def mean_scores(
    results: dict[str, Any], key: str | None, argument: str, besides: str | None = None
) -> np.ndarray:
    """Return one scorer's mean test scores from ``cv_results_``."""
    keys = [
        name.removeprefix("mean_test_")
        for name in results
        if name.startswith("mean_test_")
    ]
    others = [name for name in keys if name != besides]
    if key is None:
        only_other = len(others) == 1 and (besides is None or besides in keys)
        key = others[0] if only_other else argument
    if key not in keys:
        raise ValueError(
            f"The search has no scorer {key!r}; it has {brief(keys)}. Name one with "
            f"{argument}=."
        )
    return np.asarray(results[f"mean_test_{key}"], float)
