"""Add the bets of batch after batch up to evidence, at a fixed cost in memory.

Each segment has one unit to bet. It is shared out over ranges of scores, directions,
bet sizes and starting times, so its wealth is a nonnegative supermartingale. By Ville's
inequality, wealth times the segment's share reaches 1 / level with a chance of at most
level × share, and the shares add up to at most 1. The sum over starting times is the
e-detector of Shin, Ramdas and Rinaldo (2023), with weights that have a finite total.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from skmc._inference._betting import BET_SIZES
from skmc._versions import Record

N_RANGES = 4
# All scores, and then each range of them; two directions; the sizes.
BETS = (1 + N_RANGES, 2, len(BET_SIZES))
TOTALS = ("rows", "exposure", "predicted", "observed")
# A tenth of the share delays an alarm by only about a seventh, so the unlikely kinds of
# violation lose little. The likeliest gap is 0.2 standard deviations, at all scores.
_RANGE_SHARES = np.array([0.8] + [0.2 / N_RANGES] * N_RANGES)
_SIZE_SHARES = np.array([0.04, 0.14, 0.5, 0.18, 0.07, 0.04, 0.03])
_LOG_SHARES = np.log(_RANGE_SHARES[:, None, None] * np.full((2, 1), 0.5) * _SIZE_SHARES)
_HALF_LIFE = 100  # half of the stake is placed within so many batches
_MAX_HISTORY = 200  # points of the history


class Finding(NamedTuple):
    """Where and since when a monitor sees each segment's gap: its most successful bet.

    Each array has shape (n_segments,). ``start`` and ``end`` are batch numbers, and the
    last four fields are totals over those batches, in the bet's range of scores.
    """

    range: np.ndarray  # 0 is all scores
    direction: np.ndarray  # 0 is "too low"
    start: np.ndarray
    end: np.ndarray
    rows: np.ndarray
    exposure: np.ndarray
    predicted: np.ndarray
    observed: np.ndarray


def unspent(n_batches: int) -> float:
    """Return the share of the stake that is still unbet after ``n_batches``."""
    return _HALF_LIFE / (_HALF_LIFE + n_batches)


@dataclass(frozen=True, eq=False)
class Wealth(Record, tag="wealth", in_files=True):
    """A monitor's evidence against each segment: the wealth of its bets so far.

    The first axis of each array is the segment. Wealth and evidence are logarithms.
    Instances are immutable: ``after`` returns the state after one more batch.
    """

    n_batches: int
    shares: np.ndarray  # each segment's share of the level
    wealth: np.ndarray  # of each of BETS, summed over the starting times
    best: np.ndarray  # the same, of the best starting time alone
    since_best: np.ndarray  # the best starting time, and the TOTALS since then
    peak: np.ndarray  # the most evidence so far
    alarms: np.ndarray  # the batch at which the alarm was raised, or -1
    findings: np.ndarray  # a ``Finding`` per row; after an alarm, that of the peak
    history: np.ndarray  # the evidence after each of ``kept_batches``

    @classmethod
    def at_start(cls, shares: np.ndarray, n_batches: int = 0) -> "Wealth":
        """Return the wealth of new segments, which had no rows in earlier batches."""
        n = len(shares)
        with np.errstate(divide="ignore"):
            idle = np.log(1 - unspent(n_batches))
        return cls(
            n_batches,
            shares,
            wealth=np.full((n, *BETS), idle),
            best=np.full((n, *BETS), -np.inf),
            since_best=np.zeros((n, *BETS, 1 + len(TOTALS))),
            peak=np.full(n, -np.inf),
            alarms=np.full(n, -1),
            findings=np.zeros((n, len(Finding._fields))),
            history=np.full((n, len(kept_batches(n_batches))), np.nan, np.float32),
        )

    def with_segments(self, shares: np.ndarray) -> "Wealth":
        """Append new segments, which have these ``shares`` of the level."""
        if not len(shares):
            return self
        new = vars(self.at_start(shares, self.n_batches))
        del new["n_batches"]
        joined = {k: np.concatenate([getattr(self, k), v]) for k, v in new.items()}
        return Wealth(self.n_batches, **joined)

    def restarted(self, ranges: slice) -> "Wealth":
        """Give up the gains of the bets on these ranges of scores, and keep the losses.

        This is for when the bets change their meaning. Alarms stay, and to throw wealth
        away cannot raise a false one.
        """
        wealth, best = self.wealth.copy(), self.best.copy()
        with np.errstate(divide="ignore"):
            idle = np.log(1 - unspent(self.n_batches))
        wealth[:, ranges] = np.minimum(wealth[:, ranges], idle)
        best[:, ranges] = -np.inf
        return replace(self, wealth=wealth, best=best)

    @property
    def evidence(self) -> np.ndarray:
        """Each segment's log evidence after the latest batch."""
        return np.asarray(self.history[:, -1], float)

    def after(self, payoffs: np.ndarray, totals: np.ndarray, level: float) -> "Wealth":
        """Return the wealth after one more batch, with any new alarms.

        ``payoffs`` holds the batch's summed log payoffs, of shape
        ``(n_segments, *BETS)``. ``totals`` holds its ``TOTALS``, of shape
        ``(n_segments, 1 + N_RANGES, 4)``.
        """
        now = self.n_batches
        # The stake of the bets that start now: unspent(now) − unspent(now + 1).
        stake = np.log(unspent(now) * unspent(now + 1) / _HALF_LIFE)
        restart = np.array([now, *np.zeros(len(TOTALS))])
        since_best = np.where((stake > self.best)[..., None], restart, self.since_best)
        since_best[..., 1:] += totals[:, :, None, None]
        return replace(
            self,
            wealth=np.logaddexp(self.wealth, stake) + payoffs,
            best=np.maximum(self.best, stake) + payoffs,
            since_best=since_best,
        )._with_new_evidence(level)

    def _with_new_evidence(self, level: float) -> "Wealth":
        """Count the batch, and update the evidence, alarms, findings and history.

        A segment's evidence is its share times its wealth, summed over its bets. Its
        alarm is raised when the evidence first reaches 1 / ``level``.
        """
        now, segments = self.n_batches, np.arange(len(self.shares))
        parts = (self.wealth + _LOG_SHARES).reshape(len(segments), -1)
        evidence = np.log(self.shares) + logsumexp(parts, axis=1)
        bet = np.unravel_index(parts.argmax(axis=1), BETS)
        start, *totals = self.since_best[segments, *bet].T
        findings = np.column_stack([*bet[:2], start, np.full_like(start, now), *totals])
        updates_finding = (self.alarms < 0) | (evidence > self.peak)
        is_first_alarm = (self.alarms < 0) & (evidence >= -np.log(level))
        is_kept = np.isin(kept_batches(now), kept_batches(now + 1))
        return replace(
            self,
            n_batches=now + 1,
            peak=np.maximum(self.peak, evidence),
            alarms=np.where(is_first_alarm, now, self.alarms),
            findings=np.where(updates_finding[:, None], findings, self.findings),
            history=np.column_stack([self.history[:, is_kept], evidence.astype("f4")]),
        )


def kept_batches(n_batches: int) -> np.ndarray:
    """Return the numbers of the batches whose evidence is kept in the history.

    They are evenly spaced, and include the last batch. The spacing doubles as needed to
    keep at most about 200.
    """
    step = 1 << (n_batches // _MAX_HISTORY).bit_length()
    return np.append(np.arange(0, n_batches - 1, step), np.arange(n_batches)[-1:])
