"""When to stop training a stack of candidates."""

import numpy as np

# A candidate that closes less of its gap to the leader than this will not catch up.
_SHARE_OF_GAP = 0.25


class Stopping:
    """Follows each candidate's held-out loss, until none is making progress."""

    def __init__(
        self, patience: int, tol: float, relative_tol: float, penalties: np.ndarray
    ) -> None:
        self.patience, self.penalties = patience, penalties
        self.tol, self.relative_tol = tol, relative_tol
        self.least, self.marks = np.full((2, len(penalties)), np.inf)
        self.idle_epochs = np.zeros(len(penalties), int)

    def update(self, losses: np.ndarray) -> np.ndarray:
        """Take in an epoch, and mark the candidates that have never been better."""
        improved = losses < self.least
        self.least = np.minimum(self.least, losses)
        objectives = self.least + self.penalties
        tol = max(self.tol, self.relative_tol * self.least.min())
        needed = np.maximum(tol, _SHARE_OF_GAP * (objectives - objectives.min()))
        progressed = losses < self.marks - needed
        self.marks[progressed] = losses[progressed]
        self.idle_epochs = np.where(progressed, 0, self.idle_epochs + 1)
        return improved

    @property
    def is_done(self) -> bool:
        return bool((self.idle_epochs >= self.patience).all())
