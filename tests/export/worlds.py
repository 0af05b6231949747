"""Rows with every kind of column, repairs of them, and rows that fit never saw."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from skmc import MulticalibratedClassifier, MulticalibratedRegressor
from skmc._binning._coding import RangeCoding
from tests._tools import mostly_slow

TOWN = 'town"; DROP TABLE t; --'
TOWNS = ["O'Hara", 'say "hi"', "a;b", "Orléans", "back\\slash", "%s ?", "--"]
CASES = {
    "binary trees": ("binary", {}),
    "binary rank": ("binary", {"score_scale": "rank", "auditors": "segments"}),
    "first class": ("binary", {"classes": [1, 0], "auditors": "linear"}),
    "monotone trees": ("binary", {"monotonic_score": True, "ensemble": False}),
    "monotone linear": ("binary", {"monotonic_score": True, "auditors": "linear"}),
    "tariff": (
        "count",
        {"auditors": "segments", "monotonic_score": True, "monotonic_cst": {"age": 1}},
    ),
    "bounded count": ("count", {"bounds": (0.5, 4), "repair_groups": ["zone"]}),
    "bounded amount": ("amount", {"bounds": (-2, 3), "auditors": "segments"}),
    "rounded quantile": (
        "count",
        {"loss": "quantile", "quantile": 0.8, "auditors": "segments"},
    ),
    "no score": ("amount", {"score_column": None, "auditors": "linear"}),
    "no columns": ("amount", {"features": [], "auditors": "segments"}),
    "no rounds": ("count", {"max_rounds": 0}),
    "classes trees": ("classes", {"cv": 2}),
    "classes segments": ("classes", {"auditors": "segments", "ensemble": False}),
    "classes rank": ("classes", {"auditors": "linear", "score_scale": "rank", "cv": 2}),
}
RATE_TABLES = {
    "rates": ("count", {"monotonic_cst": {"age": 1}, "repair_groups": ["zone"]}),
    "bounded rates": ("count", {"bounds": (0.5, 4), "ensemble": False}),
    "odds": ("binary", {"classes": [1, 0]}),
    "odds of ranks": ("binary", {"score_scale": "rank"}),
    "addends": ("amount", {"score_column": None}),
    "addends of a quantile": ("count", {"loss": "quantile", "quantile": 0.8}),
    "odds of classes": ("classes", {}),
}
CASES |= {
    case: (task, {"auditors": "offsets", "cv": 3} | options)
    for case, (task, options) in RATE_TABLES.items()
}
# `make test` runs a case of each family, link and kind of constraint.
_QUICK = [
    "binary trees",
    "binary rank",
    "monotone linear",
    "tariff",
    "rounded quantile",
    "no rounds",
    "classes segments",
    "rates",
    "odds",
]
PARAMS = mostly_slow(CASES, _QUICK)


def world(task, n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 80, n_rows).astype(float),
            "dose": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(size=n_rows)),
            TOWN: rng.choice(np.array([*TOWNS, None]), n_rows),
            "is new": rng.random(n_rows) < 0.4,
            "zone": pd.Categorical(rng.choice([3, 7, 20], n_rows)),
        }
    )
    z = rng.normal(size=n_rows)
    truth = (
        z * np.where(X["is new"], 0.3, 1.2)
        + 0.4 * np.abs(z)
        + np.sin(X.age / 8)
        + X[TOWN].isin(TOWNS[::2]) * (X.dose.fillna(-1) < 0)
        - 0.8 * (X.zone == 7)
    ).to_numpy(float)
    if task == "classes":
        X[["a", "b", "c"]] = softmax([z, -z, 0 * z], axis=0).T
        noisy = np.array([truth, -z, 0 * z]) + rng.gumbel(size=(3, n_rows))
        return X, np.array(["a", "b", "c"])[noisy.argmax(axis=0)]
    X["score"], y = {
        "binary": (expit(z), (rng.random(n_rows) < expit(truth)) * 1),
        "count": (np.exp(z / 2), rng.poisson(np.exp(truth / 2))),
        "amount": (z, rng.normal(truth)),
    }[task]
    return X, y


def repair(task, **options):
    score = ["a", "b", "c"] if task == "classes" else "score"
    options = {"score_column": score, "random_state": 0} | options
    if task in ("binary", "classes"):
        return MulticalibratedClassifier(**options)
    if task == "count":
        options = {"loss": "poisson"} | options
    return MulticalibratedRegressor(**options)


@cache
def fitted(case):
    task, options = CASES[case]
    X, y = world(task, 6000, 0)
    if "classes" in options:
        X["score"] = 1 - X.score
    return repair(task, **options).fit(X, y)


def strange_rows(case):
    """Return rows with unseen levels and gaps, and values on and beside every edge."""
    features = fitted(case)._repair.features
    X, _ = world(CASES[case][0], 800, 1)
    for coding in features.codings:
        if isinstance(coding, RangeCoding) and coding.name in ("age", "dose"):
            edges = [*coding.edges, *np.nextafter(coding.edges, -np.inf), 1e30, -np.inf]
            X.loc[100 : 99 + len(edges), coding.name] = edges
    X["zone"] = X.zone.cat.add_categories(5)
    X["is new"] = X["is new"].astype("boolean")
    X.loc[[0, 4, 5, 6, 7], "age"] = np.nan
    X.loc[[1, 4, 5, 6, 7], TOWN] = "Nowhere"
    X.loc[[2, 5, 6], "zone"] = 5
    X.loc[[3, 6, 7], "is new"] = None
    if "score" in X:
        X.loc[[8, 9], "score"] = 0, 1
    return pd.concat([X, X[:9]], ignore_index=True)


def predictions(model, X):
    """Return a column for each output: of two classes, the second's alone."""
    means = getattr(model, "predict_proba", model.predict)(X).reshape(len(X), -1)
    return means[:, 1:] if means.shape[1] == 2 else means
