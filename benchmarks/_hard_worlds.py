"""Generated worlds with heavy tails, heavy weights, uneven clusters or many classes.

Each returns the arguments of an audit of true predictions.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

N_ROWS = 5000


def columns(rng: np.random.Generator, n_rows: int, n_columns: int = 6) -> pd.DataFrame:
    codes = rng.integers(3, size=(n_columns, n_rows))
    return pd.DataFrame(
        {
            f"c{i}": pd.Categorical.from_codes(c, list("abc"))
            for i, c in enumerate(codes)
        }
    )


def in_segment(X: pd.DataFrame) -> np.ndarray:
    return ((X["c0"] == "a") & (X["c1"] == "a")).to_numpy()


def log_normal(rng: np.random.Generator, sigma: float, n_rows: int) -> np.ndarray:
    """Draw values whose mean is 1."""
    return rng.lognormal(-(sigma**2) / 2, sigma, n_rows)


def _amounts(X: pd.DataFrame, factor: np.ndarray, rng: np.random.Generator) -> dict:
    mean = rng.lognormal(0, 0.5, len(X))
    return {"X": X, "y": mean * factor, "y_pred": mean}


def pareto(index: float, rng: np.random.Generator) -> dict:
    factor = (1 + rng.pareto(index, N_ROWS)) * (index - 1) / index
    return _amounts(columns(rng, N_ROWS), factor, rng)


def rare_payouts(rng: np.random.Generator) -> dict:
    """In one segment, half of the mean comes from one row in 100."""
    X, usual = columns(rng, N_ROWS), rng.gamma(2, 0.5, N_ROWS)
    rare = usual / 2 + 50 * (rng.random(N_ROWS) < 0.01)
    return _amounts(X, np.where(in_segment(X), rare, usual), rng)


def wild_segment(rng: np.random.Generator) -> dict:
    X, usual = columns(rng, N_ROWS), rng.gamma(2, 0.5, N_ROWS)
    return _amounts(X, np.where(in_segment(X), log_normal(rng, 2, N_ROWS), usual), rng)


def _with_noise(X: pd.DataFrame, noise: np.ndarray, kind: str, rng) -> dict:
    """Turn standard normal noise into labels or amounts."""
    p = rng.uniform(0.05, 0.8, len(X))
    y = (ndtr(noise) < p).astype(int) if kind == "labels" else p + noise
    return {"X": X, "y": y, "y_pred": p}


def heavy_weights(kind: str, rng: np.random.Generator) -> dict:
    world = _with_noise(columns(rng, N_ROWS), rng.normal(size=N_ROWS), kind, rng)
    return world | {"sample_weight": rng.lognormal(0, 2.5, N_ROWS)}


def pareto_clusters(kind: str, rng: np.random.Generator) -> dict:
    """Clusters have sizes of index 1.2, their own columns, and half of the variance."""
    sizes = (1 + rng.pareto(1.2, N_ROWS)).clip(max=N_ROWS).astype(int)
    ids = np.repeat(np.arange(N_ROWS), sizes)[:N_ROWS]
    noise = (rng.normal(size=N_ROWS)[ids] + rng.normal(size=N_ROWS)) / np.sqrt(2)
    X = columns(rng, N_ROWS).iloc[ids]
    return _with_noise(X, noise, kind, rng) | {"groups": ids}


def contests(rng: np.random.Generator, n_contests: int = 100, n_days: int = 25) -> dict:
    """Both sides of each contest get a chance every day, so their errors cancel."""
    chance = ndtr(rng.normal(size=n_contests))
    first_wins = rng.random(n_contests) < chance
    ids = np.repeat(np.arange(n_contests), 2 * n_days)
    is_first = np.arange(len(ids)) % 2 == 0
    X = columns(rng, n_contests, 2).iloc[ids].assign(is_first=is_first)
    return {
        "X": X,
        "y": (first_wins[ids] == is_first).astype(int),
        "y_pred": np.where(is_first, chance[ids], 1 - chance[ids]),
        "groups": ids,
    }


def policies(kind: str, rng: np.random.Generator, n_rows: int = N_ROWS) -> dict:
    """Exposures run from a day to a year. In one group, none is over a month."""
    X = columns(rng, n_rows)
    longest = np.where(X["c2"] == "a", 30, 365)
    exposure = np.ceil(longest ** rng.random(n_rows) - 0.5) / 365
    rate = rng.lognormal(0, 0.5, n_rows)
    y = rng.poisson(rate * exposure)
    if kind == "amounts":  # each claim is a Gamma amount with a mean of 1,000
        y, rate = rng.gamma(2 * y, 500), 1000 * rate
    return {"X": X, "y": y, "y_pred": rate, "exposure": exposure}


def many_classes(rng: np.random.Generator) -> dict:
    logits = 2 * rng.normal(size=(N_ROWS, 100))
    return {
        "X": columns(rng, N_ROWS, 3),
        "y": (logits + rng.gumbel(size=logits.shape)).argmax(axis=1),
        "y_pred": softmax(logits, axis=1),
        "classes": np.arange(100),
    }


HARD_WORLDS: dict[str, Callable[[np.random.Generator], dict]] = {
    **{f"Pareto amounts, index {a}": partial(pareto, a) for a in (1.2, 1.5, 2.5)},
    "rare payouts in one segment": rare_payouts,
    "one segment log-normal, σ = 2": wild_segment,
    "log-normal weights, σ = 2.5, labels": partial(heavy_weights, "labels"),
    "log-normal weights, σ = 2.5, amounts": partial(heavy_weights, "amounts"),
    "Pareto cluster sizes, labels": partial(pareto_clusters, "labels"),
    "Pareto cluster sizes, amounts": partial(pareto_clusters, "amounts"),
    "clusters whose errors cancel": contests,
    "exposures from a day to a year, counts": partial(policies, "counts"),
    "exposures from a day to a year, amounts": partial(policies, "amounts"),
    "100 classes": many_classes,
}
