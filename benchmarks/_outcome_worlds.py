"""Generated worlds with censored outcomes, quantiles and intervals.

Each returns the arguments of an audit of true predictions. With ``is_off``, they are
wrong in one segment, which holds a ninth of the rows.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from benchmarks._hard_worlds import N_ROWS, columns, in_segment

HORIZON = 5.0


def censored(
    rate_of_censoring: Callable[[pd.DataFrame, np.ndarray], np.ndarray | float],
    rng: np.random.Generator,
    is_off: bool = False,
    competing: float = 0.0,
    usual: float = 0.06,
) -> dict:
    """Hazards are constant in time. ``is_off`` multiplies the event's by 2.5."""
    X = columns(rng, N_ROWS)
    hazard = usual * rng.lognormal(0, 0.6, N_ROWS) * np.where(X["c2"] == "a", 1.6, 0.8)
    other = competing * np.where(X["c3"] == "a", 2, 0.5) + 1e-12
    risk = hazard / (hazard + other) * -np.expm1(-(hazard + other) * HORIZON)
    true = hazard * np.where(is_off & in_segment(X), 2.5, 1)
    rates = np.broadcast_arrays(rate_of_censoring(X, risk), true, other)
    times = rng.exponential(1 / np.array(rates))
    y = np.column_stack([times.argmin(axis=0), times.min(axis=0)])
    return {"X": X, "y": y, "y_pred": risk, "horizon": HORIZON}


def short_follow_up(
    rng: np.random.Generator, is_off: bool = False, n_rows: int = N_ROWS
) -> dict:
    """Group "a" of c2 is followed for two years at most, and has its events later.

    ``is_off`` multiplies the hazard by 2.5.
    """
    X = columns(rng, n_rows)
    is_new = (X["c2"] == "a").to_numpy()
    hazard = 0.3 * rng.lognormal(0, 0.6, n_rows)  # summed up to the horizon
    true = hazard * np.where(is_off & in_segment(X), 2.5, 1)
    onset = HORIZON * rng.exponential(1 / true) ** np.where(is_new, 0.5, 1)
    leaves = np.where(is_new, rng.uniform(0.5, 2, n_rows), rng.uniform(3, 12, n_rows))
    y = np.column_stack([onset <= leaves, np.minimum(onset, leaves)])
    return {"X": X, "y": y, "y_pred": -np.expm1(-hazard), "horizon": HORIZON}


def quantiles(
    kind: str, share: float, rng: np.random.Generator, is_off: bool = False
) -> dict:
    """``is_off`` moves the prediction to a quantile that covers fewer rows."""
    X = columns(rng, N_ROWS)
    size = rng.lognormal(0, 0.5, N_ROWS) * np.where(X["c2"] == "a", 3, 1)
    zeros = np.where(X["c3"] == "a", 0.7, 0.35)

    def quantile(q: np.ndarray) -> np.ndarray:
        if kind == "counts":
            return stats.poisson.ppf(q, 2 * size)
        if kind == "zeros":
            return size * stats.lognorm.ppf(((q - zeros) / (1 - zeros)).clip(0), 1.3)
        return size * (1 + stats.t.ppf(q, 3))

    less = 0.4 * np.sqrt(share * (1 - share)) * (1 + (kind in ("counts", "zeros")))
    q = share - less * (is_off & in_segment(X))
    arguments = {"X": X, "y": quantile(rng.random(N_ROWS))}
    if kind == "interval":
        ends = np.column_stack([quantile((1 - q) / 2), quantile((1 + q) / 2)])
        return arguments | {"y_pred": ends, "coverage": share}
    return arguments | {"y_pred": quantile(q), "quantile": share}


OUTCOME_WORLDS: dict[str, Callable[..., dict]] = {
    "half censored": partial(censored, lambda X, risk: 0.18),
    "one group censored 3 times as fast": partial(
        censored, lambda X, risk: np.where(X["c2"] == "a", 0.3, 0.1)
    ),
    "one segment censored 3 times as fast": partial(
        censored, lambda X, risk: np.where(in_segment(X), 0.3, 0.1)
    ),
    "censoring rises with the score": partial(censored, lambda X, risk: 0.55 * risk),
    "a competing event": partial(censored, lambda X, risk: 0.1, competing=0.08),
    "rare events, half censored": partial(censored, lambda X, risk: 0.14, usual=0.015),
    "one group with short follow-up and a later hazard": short_follow_up,
    **{f"quantile {q}": partial(quantiles, "amounts", q) for q in (0.5, 0.9, 0.99)},
    "median of amounts with many zeros": partial(quantiles, "zeros", 0.5),
    "quantile 0.9 of counts": partial(quantiles, "counts", 0.9),
    "90% intervals": partial(quantiles, "interval", 0.9),
}
