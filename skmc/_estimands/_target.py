"""Read the y of a repair, and choose the loss, link and bounds that go with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skmc._dataset._labels import class_columns, class_numbers
from skmc._utils._arrays import as_numbers
from skmc._utils._options import resolve_bounds
from skmc.losses._objective import Objective
from skmc.losses._pinball import Pinball
from skmc.losses._proper import resolve_dual_form, resolve_loss

# An end of y's range is a limit if it has this many times the rows of the next value,
# and at least this share of all rows.
_LIMIT_FACTOR = 3.0
_LIMIT_SHARE = 0.005


@dataclass(frozen=True)
class Target:
    """The outcomes, as the wrapped model takes them and as a repair does."""

    labels: np.ndarray  # the wrapped model's y
    outcomes: np.ndarray  # (n_outputs, n_rows)
    objective: Objective
    classes: np.ndarray | None = None
    strata: np.ndarray | None = None  # each row's class number, to stratify folds
    is_imputed: bool = False  # if so, outcomes may lie outside the loss's range

    @property
    def output_names(self) -> list[str]:
        """What a summary appends to a group's name, for each output."""
        if self.classes is None or len(self.outcomes) == 1:
            return [""]
        return [f", class {label}" for label in self.classes]

    def absent(self, weight: np.ndarray) -> np.ndarray:
        """Return the numbers of the classes that no row with weight has."""
        assert self.classes is not None and self.strata is not None
        return np.flatnonzero(np.bincount(self.strata, weight, len(self.classes)) == 0)

    def outcomes_of(self, y: np.ndarray) -> np.ndarray:
        """Convert the y of another partition to the form of ``outcomes``."""
        if self.classes is not None:
            return class_columns(class_numbers(y, self.classes), len(self.classes))
        y = as_numbers(y, "y")
        if not self.is_imputed:
            self.objective.check_outcomes(y)
        return y[None]


def regression_target(
    y: np.ndarray, weight: np.ndarray, loss: Any, bounds: Any
) -> Target:
    """Return the target of a repair of the mean of a numeric y."""
    loss, y = resolve_loss(loss), as_numbers(y, "y")
    objective = Objective.of(loss)
    objective.check_outcomes(y)
    link, counted = objective.link, y[weight > 0]
    if link.name == "log" and not counted.any():
        raise ValueError("Every y is zero, so a log link has no rate to fit.")
    low, high = resolve_bounds(bounds, counted)
    if max(low, link.low) >= min(high, link.high):
        raise ValueError(
            f"bounds={bounds!r} lie outside the range of the loss {loss!r}."
        )
    is_guessed = isinstance(bounds, str) and link.high > high > counted.max()
    return Target(y, y[None], Objective(loss, link.name, low, high, is_guessed))


def quantile_target(
    y: np.ndarray, weight: np.ndarray, quantile: float, bounds: Any
) -> Target:
    """Return a ``Target`` with the pinball loss, which rounds if every y is whole.

    "auto" bounds also stop at an end of y's range at which rows pile up.
    """
    target = regression_target(y, weight, "squared_error", bounds)
    counted = target.outcomes[0, weight > 0]
    loss = Pinball(float(quantile), rounds=not (counted % 1).any())
    objective = replace(target.objective, loss=loss)
    if isinstance(bounds, str):
        floor, cap = _limits(counted, weight[weight > 0])
        objective = replace(
            objective, low=max(floor, objective.low), high=min(cap, objective.high)
        )
    return replace(target, objective=objective)


def _limits(y: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Return the ends of y's range at which rows pile up, as at a policy limit."""
    values, numbers = np.unique(y, return_inverse=True)
    if len(values) < 2:
        return -np.inf, np.inf
    shares = np.bincount(numbers, weight) / weight.sum()
    is_limit = shares[[0, -1]] >= np.maximum(
        _LIMIT_FACTOR * shares[[1, -2]], _LIMIT_SHARE
    )
    floor, cap = np.where(is_limit, values[[0, -1]], [-np.inf, np.inf])
    return float(floor), float(cap)


def class_target(y: np.ndarray, classes: np.ndarray, loss: Any) -> Target:
    """Return the target of a repair of class probabilities."""
    resolved = resolve_dual_form(loss)
    numbers = class_numbers(y, classes)
    outcomes = class_columns(numbers, len(classes))
    objective = Objective(resolved, "logit" if len(outcomes) == 1 else "softmax")
    return Target(y, outcomes, objective, classes, numbers)
