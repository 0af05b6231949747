"""``skmc compile``: compile the numerical kernels ahead of their first use."""

import warnings
from argparse import Namespace
from importlib.util import find_spec

import numpy as np
import pandas as pd

from skmc._binning._kernels import sum_runs
from skmc._frames._columns import read_column
from skmc.calibration import MulticalibratedClassifier, MulticalibratedRegressor
from skmc.cli.io._messages import note
from skmc.datasets import make_subgroup_gap
from skmc.metrics import audit
from skmc.monitoring import Monitor


def run(options: Namespace) -> int:
    """Run small example jobs, so that each kernel is compiled for its usual dtypes."""
    folder = sum_runs.stats.cache_path  # type: ignore[attr-defined]
    if not folder:
        raise OSError("No folder for kernels is writable. Set NUMBA_CACHE_DIR to one.")
    X, y = make_subgroup_gap(3000, gap=0.25, return_X_y=True, random_state=0)
    age = X["age"]
    ids, classes = np.arange(len(y)) // 2, y + (age > 50)
    with warnings.catch_warnings(action="ignore"):
        audit(X, y, X["score"])
        audit(X, y * age, X["score"] * age, groups=ids, sample_weight=age)
        Monitor(["sex", "age"]).update(X, y, X["score"])
        for auditors in "trees", "segments", "linear":
            model = MulticalibratedRegressor(score_column="score", auditors=auditors)
            model.fit(X, y).predict(X[:1])
        MulticalibratedClassifier().fit(X, classes).predict_proba(X)
        vectors = np.random.default_rng(0).normal(y, size=(32, len(y))).T
        MulticalibratedClassifier().fit(X.assign(embedding=list(vectors)), y)
    # Text has one kernel for Python's strings, and one for Arrow's.
    text = np.full(100, "a", object)
    read_column(text)
    if find_spec("pyarrow"):
        read_column(pd.array(text, "string[pyarrow]"))
    note(f"The kernels are compiled, in {folder} and beside it.")
    return 0
