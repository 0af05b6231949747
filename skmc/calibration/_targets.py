"""Read y, and settle the loss, link and bounds that go with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skmc._boosting._sources import ScoreSource
from skmc._dataset._labels import class_columns, class_numbers, class_order
from skmc._frames._table import Table
from skmc._utils._arrays import as_numbers
from skmc._utils._messages import short_list
from skmc._utils._options import resolve_bounds
from skmc.losses._links import LINKS
from skmc.losses._objective import Objective
from skmc.losses._pinball import Pinball
from skmc.losses._proper import resolve_dual_form, resolve_loss

# A pile holds so many times the rows of the next value, and at least this share.
_PILE, _LEAST_PILE = 3.0, 0.005


@dataclass(frozen=True)
class Target:
    """The outcomes, as the wrapped model takes them and as a repair does."""

    labels: np.ndarray
    outcomes: np.ndarray  # (n_outputs, n_rows)
    objective: Objective
    classes: np.ndarray | None = None
    strata: np.ndarray | None = None

    @property
    def output_names(self) -> list[str]:
        if self.classes is None or len(self.outcomes) == 1:
            return [""]
        return [f", class {label}" for label in self.classes]

    def absent(self, weight: np.ndarray) -> np.ndarray:
        """Return the numbers of the classes that no row with weight has."""
        assert self.classes is not None and self.strata is not None
        return np.flatnonzero(np.bincount(self.strata, weight, len(self.classes)) == 0)

    def outcomes_of(self, y: np.ndarray) -> np.ndarray:
        """Read more outcomes of the same task."""
        if self.classes is not None:
            return class_columns(class_numbers(y, self.classes), len(self.classes))
        y = as_numbers(y, "y")
        self.objective.check_outcomes(y)
        return y[None]

    def score_source(
        self, table: Table, positions: list[int], named: Any, weight: np.ndarray
    ) -> ScoreSource:
        """Return a reader of the given score columns, or of a model's scores.

        ``named`` lists the classes in the order of the columns, if the user did.
        """
        constant = self.objective.best_constant(self.outcomes, weight)
        classes = [None] if self.classes is None else self.classes.tolist()
        if positions and len(positions) not in (len(self.outcomes), len(classes)):
            needed = "one column"
            if len(classes) > 2:
                needed = f"a column for each of the classes {short_list(classes)}"
            raise ValueError(
                f"score_column must name {needed}; it names {len(positions)}."
            )
        if named is not None and len(positions) == 1:
            is_of_first = bool(list(named)[-1] == classes[0])
            return ScoreSource(self.classes, positions, constant, is_of_first)
        is_numbered = table.names == list(range(len(table.names)))
        titles = [None if is_numbered else table.names[at] for at in positions]
        order = class_order(classes, named, titles)
        return ScoreSource(self.classes, [positions[i] for i in order], constant)


def regression_target(
    y: np.ndarray, weight: np.ndarray, loss: Any, bounds: Any
) -> Target:
    """Read numbers."""
    loss, y = resolve_loss(loss), as_numbers(y, "y")
    loss._check_outcomes(y)
    counted = y[weight > 0]
    if loss._link == "log" and not counted.any():
        raise ValueError("Every y is zero, so a log link has no rate to fit.")
    low, high = resolve_bounds(bounds, counted)
    link = LINKS[loss._link]
    if max(low, link.low) >= min(high, link.high):
        raise ValueError(
            f"bounds={bounds!r} lie outside the range of the loss {loss!r}."
        )
    is_guessed = isinstance(bounds, str) and link.high > high > counted.max()
    return Target(y, y[None], Objective(loss, link.name, low, high, is_guessed))


def quantile_target(
    y: np.ndarray, weight: np.ndarray, quantile: float, bounds: Any
) -> Target:
    """Read numbers, of which a quantile is predicted."""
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
    is_limit = shares[[0, -1]] >= np.maximum(_PILE * shares[[1, -2]], _LEAST_PILE)
    floor, cap = np.where(is_limit, values[[0, -1]], [-np.inf, np.inf])
    return float(floor), float(cap)


def class_target(y: np.ndarray, classes: np.ndarray, loss: Any) -> Target:
    """Read labels."""
    resolved = resolve_dual_form(loss)
    numbers = class_numbers(y, classes)
    outcomes = class_columns(numbers, len(classes))
    objective = Objective(resolved, "logit" if len(outcomes) == 1 else "softmax")
    return Target(y, outcomes, objective, classes, numbers)
