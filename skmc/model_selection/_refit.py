"""Rules for the ``refit=`` argument of a scikit-learn search."""

import re
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from skmc._utils._messages import short_list
from skmc._utils._options import check_between
from skmc._utils._warnings import warn

Rule = Callable[[dict[str, Any]], int]
_BELOW_NOISE_WARNING = (
    "The limit {} lies under the noise between folds, {:.3g}, which cannot tell who "
    "keeps to it. Raise the limit, or use more rows."
)


def lowest_loss_within(
    tolerance: float, *, loss: str | None = None, violation: str | None = None
) -> Rule:
    """Pick the lowest loss among candidates whose violation is within a tolerance.

    If no candidate is within it, or it lies under the noise between folds, the rule
    warns. It then accepts the candidates whose violation is within that noise of the
    lowest, or of zero. The noise is two standard errors of a mean over folds.

    Parameters
    ----------
    tolerance : float
        The largest mean violation to accept, in the units of the scorer's statistic.
    loss : str, default=None
        The key of the loss in the search's ``scoring`` dict; greater is better, as
        for ``"neg_log_loss"``. None is "loss", or the only other key.
    violation : str, default=None
        The key of the :class:`MCAuditor`. None is "violation", or the only other key.

    Returns
    -------
    rule : callable
        Takes ``cv_results_``, and returns the position of a candidate.

    Notes
    -----
    Use it with ``GridSearchCV`` or ``RandomizedSearchCV``. The halving searches choose
    by their mean score, whatever ``refit`` is.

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
    """Return the index in ``cv_results_`` that ``lowest_loss_within`` picks."""
    key = _scorer_key(results, violation, "violation", other_key=loss or "loss")
    violations = -mean_scores(results, key, "violation")
    scores = mean_scores(results, loss, "loss", other_key=violation or "violation")
    violations[np.isnan(scores)] = np.nan
    if np.isnan(violations).all():
        raise ValueError(
            "No candidate has both scores. See the search's warnings for the cause."
        )
    lowest, noise = np.nanmin(violations), _noise_between_folds(results, key)

    def best_within(limit: float) -> int:
        return int(np.where(violations <= limit, scores, -np.inf).argmax())

    if lowest <= tolerance and noise <= tolerance:
        return best_within(tolerance)
    limit = max(lowest, 0) + noise
    reasons = []
    if lowest > tolerance:
        reasons.append(f"No candidate has a violation within {tolerance}.")
    if tolerance < noise:
        reasons.append(_BELOW_NOISE_WARNING.format(tolerance, noise))
    warn(
        f"{' '.join(reasons)} The lowest violation is {lowest:.3g}, and the lowest "
        f"loss within {limit:.3g} was picked.",
    )
    return best_within(limit)


def _noise_between_folds(results: dict[str, Any], key: str) -> float:
    """Return two standard errors of a mean test score over the folds.

    It is the median over the candidates, for the scorer ``key``; 0 with one fold.
    """
    pattern = re.compile(rf"split\d+_test_{re.escape(key)}")
    folds = np.array([results[name] for name in results if pattern.fullmatch(name)])
    if len(folds) < 2:
        return 0.0
    return float(2 * np.nanmedian(folds.std(axis=0, ddof=1)) / np.sqrt(len(folds)))


def lowest_regularized_loss(
    *, size: Any, alpha: float, k: float, loss: str | None = None
) -> Rule:
    """Pick the candidate with the least loss + α·size/k, as Theorem 3.3 does.

    The theorem needs a proper loss, such as ``scoring="neg_brier_score"``. A rule
    cannot see the scorer; :class:`SizeRegularizedSearch` sets it for you.

    Parameters
    ----------
    size : str or callable
        The name of a parameter in the grid, or a function of a candidate's dict of
        parameters.
    alpha : float
        How much loss an auditor must save to be worth its size.
    k : float
        How much the size grows when one auditor is added.
    loss : str, default=None
        The key of the loss in a ``scoring`` dict. None is "loss", or the only scorer.

    Returns
    -------
    rule : callable
        Takes ``cv_results_``, and returns the position of a candidate. Of two that
        tie, the smaller wins.

    Examples
    --------
    >>> from skmc import lowest_regularized_loss
    >>> results = {
    ...     "params": [{"max_depth": 1}, {"max_depth": 3}, {"max_depth": 9}],
    ...     "mean_test_score": [-0.25, -0.20, -0.19],
    ... }
    >>> lowest_regularized_loss(size="max_depth", alpha=0.01, k=2)(results)
    1
    """
    check_between(alpha, "alpha", 0)
    check_between(k, "k", 0)
    return partial(_lowest_regularized_loss, size, alpha / k, loss)


def _lowest_regularized_loss(
    size: Any, price: float, loss: str | None, results: dict[str, Any]
) -> int:
    """Return the index of the candidate with the least loss + price · size."""
    sizes = np.array([size_of(size, params) for params in results["params"]])
    objective = price * sizes - mean_scores(results, loss, "loss")
    if np.isnan(objective).all():
        raise ValueError(
            "No candidate has a loss. See the search's warnings for the cause."
        )
    return int(np.lexsort([sizes, objective])[0])


def size_of(size: Any, params: dict[str, Any]) -> Any:
    """Return a candidate's size, which is ``params[size]`` or ``size(params)``."""
    if not callable(size) and size not in params:
        raise ValueError(
            f"size={size!r} is neither a function nor one of the parameters "
            f"{short_list(list(params))}."
        )
    value = size(params) if callable(size) else params[size]
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(
            f"The size of {params} is {value!r}. It must be a number, 0 or more."
        )
    return value


def mean_scores(
    results: dict[str, Any],
    key: str | None,
    argument: str,
    other_key: str | None = None,
) -> np.ndarray:
    """Return a scorer's mean test scores from ``cv_results_``. See ``_scorer_key``."""
    key = _scorer_key(results, key, argument, other_key)
    return np.asarray(results[f"mean_test_{key}"], float)


def _scorer_key(
    results: dict[str, Any], key: str | None, argument: str, other_key: str | None
) -> str:
    """Return the name of a scorer in ``cv_results_``; raise ValueError if absent.

    If ``key`` is None, take the only scorer besides ``other_key``, or else the one
    named ``argument``. The error message tells the user to set ``argument``.
    """
    keys = [
        name.removeprefix("mean_test_")
        for name in results
        if name.startswith("mean_test_")
    ]
    others = [name for name in keys if name != other_key]
    if key is None:
        only_other = len(others) == 1 and (other_key is None or other_key in keys)
        key = others[0] if only_other else argument
    if key not in keys:
        raise ValueError(
            f"The search has no scorer {key!r}; it has {short_list(keys)}. Name one "
            f"with {argument}=."
        )
    return key
