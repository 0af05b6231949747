"""Early stopping for a stack of candidate networks."""

import numpy as np

# A candidate that closes less of its gap to the leader than this will not catch up.
_SHARE_OF_GAP = 0.25


class Stopping:
    """Stops training once no candidate has made progress for ``patience`` epochs.

    Progress is a fall in held-out loss by more than the tolerance, and by more than a
    quarter of the candidate's gap to the best loss + penalty. ``penalties`` has each
    candidate's size penalty.
    """

    def __init__(
        self, patience: int, tol: float, relative_tol: float, penalties: np.ndarray
    ) -> None:
        self.patience, self.penalties = patience, penalties
        self.tol, self.relative_tol = tol, relative_tol
        self.best_losses, self.loss_at_last_progress = np.full(
            (2, len(penalties)), np.inf
        )
        self.epochs_without_progress = np.zeros(len(penalties), int)

    def update(self, losses: np.ndarray) -> np.ndarray:
        """Record an epoch's held-out losses, of shape (n_candidates,).

        Return the mask of the candidates whose loss is their lowest so far.
        """
        improved = losses < self.best_losses
        self.best_losses = np.minimum(self.best_losses, losses)
        objectives = self.best_losses + self.penalties
        tol = max(self.tol, self.relative_tol * self.best_losses.min())
        needed = np.maximum(tol, _SHARE_OF_GAP * (objectives - objectives.min()))
        progressed = losses < self.loss_at_last_progress - needed
        self.loss_at_last_progress[progressed] = losses[progressed]
        self.epochs_without_progress = np.where(
            progressed, 0, self.epochs_without_progress + 1
        )
        return improved

    @property
    def is_done(self) -> bool:
        return bool((self.epochs_without_progress >= self.patience).all())
