"""Read y, and settle the loss, link and bounds that go with it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmc._data import as_numbers, brief, class_columns, class_numbers, resolve_bounds
from skmc.calibration._sources import ScoreSource
from skmc.losses._links import LINKS
from skmc.losses._objective import Objective
from skmc.losses._proper import resolve_dual_form, resolve_loss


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

    def outcomes_of(self, y: np.ndarray) -> np.ndarray:
        """Read more outcomes of the same task."""
        if self.classes is not None:
            return class_columns(class_numbers(y, self.classes), len(self.classes))
        y = as_numbers(y, "y")
        self.objective.loss._check_outcomes(y)
        return y[None]

    def score_source(self, positions: list[int], weight: np.ndarray) -> ScoreSource:
        """Return a reader of the given score columns, or of a model's scores."""
        n_classes = 1 if self.classes is None else len(self.classes)
        if positions and len(positions) not in (len(self.outcomes), n_classes):
            needed = "one column"
            if self.classes is not None and n_classes > 2:
                needed = (
                    f"a column for each of the classes {brief(self.classes.tolist())}, "
                    "in order"
                )
            raise ValueError(
                f"score_column must name {needed}; it names {len(positions)}."
            )
        constant = np.average(self.outcomes, axis=1, weights=weight)
        return ScoreSource(self.classes, positions, constant)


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
    return Target(y, y[None], Objective(loss, link.name, low, high))


def class_target(y: np.ndarray, classes: np.ndarray, loss: Any) -> Target:
    """Read labels."""
    resolved = resolve_dual_form(loss)
    numbers = class_numbers(y, classes)
    outcomes = class_columns(numbers, len(classes))
    objective = Objective(resolved, "logit" if len(outcomes) == 1 else "softmax")
    return Target(y, outcomes, objective, classes, numbers)
