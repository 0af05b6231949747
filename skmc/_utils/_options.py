"""Check the options of estimators and functions."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def check_option(value: Any, name: str, options: Collection[str]) -> None:
    """Raise ValueError unless the parameter ``name`` is one of the given strings."""
    if not isinstance(value, str) or value not in options:
        listed = ", ".join(repr(option) for option in options)
        raise ValueError(f"{name} must be one of {listed}; got {value!r}.")


def check_integer(value: Any, name: str, least: int) -> None:
    """Raise ValueError unless ``value`` is an integer, not a bool, >= ``least``."""
    if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
        raise ValueError(f"{name} must be an integer, {least} or more; got {value!r}.")


def check_between(value: Any, name: str, low: float, high: float = np.inf) -> None:
    """Raise ValueError unless ``value`` is a number with ``low < value < high``."""
    if not isinstance(value, Real) or not low < float(value) < high:
        limit = f"above {low}" if high == np.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be a number {limit}; got {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    """Raise ValueError unless ``n_jobs`` is None or a non-zero integer."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be None or a non-zero integer; got {n_jobs!r}.")


def check_verbose(verbose: Any) -> None:
    """Raise ValueError unless ``verbose`` is a bool or a non-negative integer."""
    if not isinstance(verbose, bool):
        check_integer(verbose, "verbose", 0)


def resolve_bounds(bounds: Any, y: np.ndarray) -> tuple[float, float]:
    """Validate the ``bounds`` parameter, and return (low, high) for predictions.

    None means no bound. "auto" gives (0, 1) if all of ``y`` lies in that range, (0,
    inf) if ``y`` is non-negative, and no bounds otherwise.
    """
    if isinstance(bounds, str) and bounds == "auto" and y.min() >= 0:
        return 0.0, 1.0 if y.max() <= 1 else np.inf
    if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
        return -np.inf, np.inf
    if isinstance(bounds, tuple | list | np.ndarray) and len(bounds) == 2:
        low = -np.inf if bounds[0] is None else bounds[0]
        high = np.inf if bounds[1] is None else bounds[1]
        if (
            isinstance(low, Real)
            and isinstance(high, Real)
            and float(low) < float(high)
        ):
            return float(low), float(high)
    raise ValueError(
        f"bounds must be 'auto', None or (low, high) with low < high; got {bounds!r}."
    )
