"""Predictions that are no mean of y: a risk by a horizon, a quantile, an interval.

Each becomes the mean of a number that every row has, and is then audited as one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skmc._dataset._dataset import Arguments, Piece
from skmc._dataset._follow_up import event_at_risk
from skmc._estimands._base import Observed, Outcome
from skmc._frames._partitions import only_partition
from skmc._utils._arrays import as_numbers, refuse_rows
from skmc._utils._messages import Wording
from skmc._utils._options import check_between
from skmc.losses._pinball import interval_score, pinball_loss

# A prediction that misses y only by rounding is tied with it.
_ROUNDING = 1e-12


@dataclass(frozen=True, kw_only=True)
class Survival(Outcome):
    """The risk of an event by a horizon. Censored rows are filled in later."""

    horizon: float

    @property
    def event(self) -> int:
        return self.labels[0]

    def observe(self, piece: Piece, score: np.ndarray, wording: Wording) -> Observed:
        has_event = piece.follow_up.has_event(self.event, self.horizon)
        return Observed(has_event[None] * 1.0, score)

    def standard_deviation(self, mean: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(mean * (1 - mean), 0))


@dataclass(frozen=True, kw_only=True)
class Coverage(Outcome):
    """The share of rows that a quantile, or an interval, claims to cover."""

    share: float

    def read_scores(
        self, scores: np.ndarray, is_rank: bool, wording: Wording
    ) -> np.ndarray:
        """Return the quantile, or the interval's middle."""
        advice = "That is a lower end above its upper one. Give the lower end first."
        refuse_rows(scores[0], scores[0] > scores[-1], wording.y_pred, advice)
        return scores.mean(axis=0, keepdims=True)

    def observe(self, piece: Piece, score: np.ndarray, wording: Wording) -> Observed:
        y, ends = as_numbers(piece.y, wording.y), piece.scores
        is_tied = np.isclose(y, ends, _ROUNDING, 0).any(axis=0)
        is_inside = (y < ends[-1]) & ((y > ends[0]) | (len(ends) == 1))
        claimed = np.full(score.shape, self.share)
        return Observed((is_inside | is_tied)[None] * 1.0, claimed, is_tied)

    def standard_deviation(self, mean: np.ndarray, seen: np.ndarray) -> np.ndarray:
        return np.sqrt([self.share * (1 - self.share)])

    def losses(self, y: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """Return each row's pinball loss, or its interval score."""
        if len(ends) == 1:
            return pinball_loss(y, ends[0], self.share)
        return interval_score(y, ends[0], ends[1], self.share)


@dataclass(frozen=True)
class Estimand:
    """The options that say what is predicted. With none of them, it is the mean."""

    horizon: float | None = None
    quantile: float | None = None
    coverage: float | None = None

    def __post_init__(self) -> None:
        given = {k: value for k, value in vars(self).items() if value is not None}
        if len(given) > 1:
            raise ValueError(f"Give only one of {' and '.join(given)}.")
        for name, value in given.items():
            check_between(value, name, 0, np.inf if name == "horizon" else 1)

    @property
    def name(self) -> str | None:
        return next((k for k, value in vars(self).items() if value is not None), None)

    def refuse(self, **is_given: bool) -> None:
        """Refuse the options that are given, but do not apply."""
        if self.name and (wrong := [name for name, given in is_given.items() if given]):
            raise ValueError(
                f"{wrong[0]} does not apply with {self.name}. Leave it out."
            )

    def outcome(
        self, arguments: Arguments, pos_label: Any
    ) -> tuple[Outcome, tuple[str, ...]]:
        """Return the outcome, and any doubts about y."""
        self.refuse(exposure=arguments.exposure_name is not None)
        needed = "two columns, the lower and the upper end"
        needed = needed if self.coverage else "one number a row"
        if arguments.n_scores != (2 if self.coverage else 1):
            raise ValueError(
                f"With {self.name}, {arguments.wording.y_pred} must have {needed}; it "
                f"has {arguments.n_scores} column(s)."
            )
        if self.horizon is None:
            kind = "interval" if self.coverage else "quantile"
            return Coverage(kind, [], [], share=self.coverage or self.quantile or 0), ()
        follow_up = only_partition(arguments.pieces).follow_up
        event, doubts = event_at_risk(follow_up, self.horizon, pos_label)
        return Survival("survival", [event], [0], horizon=self.horizon), doubts
