"""Prediction intervals against MAPIE's split and quantile methods, by group."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

from benchmarks._cases import Dataset, encoder, load_datasets
from benchmarks._tools import parser, show, timed
from skmc import MulticalibratedIntervals

LEVEL = 0.9
LEAST_ROWS = 500


def by_skmc(train: Dataset, test: Dataset, seed: int) -> np.ndarray:
    base = make_pipeline(
        encoder(False), HistGradientBoostingRegressor(random_state=seed)
    )
    model = MulticalibratedIntervals(base, confidence_level=LEVEL, random_state=seed)
    return model.fit(train.X, train.y).predict_interval(test.X)


def by_mapie(method: str, train: Dataset, test: Dataset, seed: int) -> np.ndarray:
    """Set a quarter of the rows aside, as skmc does, and keep the same bounds."""
    from mapie import regression

    fit, conformal = train.split([0.75], seed)
    encode = encoder(False).fit(fit.X).transform
    base = HistGradientBoostingRegressor(random_state=seed)
    if method == "split":
        model = regression.SplitConformalRegressor(base, LEVEL, prefit=False)
    else:
        base.set_params(loss="quantile")
        model = regression.ConformalizedQuantileRegressor(base, LEVEL)
    model.fit(encode(fit.X), fit.y).conformalize(encode(conformal.X), conformal.y)
    ends = np.sort(model.predict_interval(encode(test.X))[1][:, :, 0], axis=1)
    return ends.clip(0) if train.y.min() >= 0 else ends


def groups_of(data: Dataset) -> Iterator[np.ndarray]:
    """Yield the rows of each large group of one or two columns; numbers in quarters."""
    columns = [
        pd.qcut(column, 4, duplicates="drop")
        if column.dtype.kind in "iuf" and column.nunique() > 12
        else column
        for _, column in data.X[data.subgroups].items()
    ]
    for keys in [*combinations(columns, 1), *combinations(columns, 2)]:
        rows = data.X.groupby(list(keys), observed=True).indices.values()
        yield from (each for each in rows if len(each) >= LEAST_ROWS)


def judged(ends: np.ndarray, test: Dataset) -> dict:
    y, (low, high) = test.y, ends.T
    is_covered = (low <= y) & (y <= high)
    errors = [abs(is_covered[rows].mean() - LEVEL) for rows in groups_of(test)]
    miss = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return {
        "coverage": is_covered.mean(),
        "tied": np.isclose(y[:, None], ends, 1e-12, 0).any(axis=1).mean(),
        "worst group": max(errors, default=np.nan),
        "interval score": np.mean(high - low + 2 / (1 - LEVEL) * miss),
    }


def run(data: Dataset, seed: int) -> Iterator[dict]:
    if data.task == "count":  # intervals are for the counts, given the exposure
        X, y = data.X.assign(exposure=data.weight), np.round(data.y * data.weight)
        data = replace(data, X=X, y=y, weight=None)
    train, test = data.split([0.7], seed)
    methods = {
        "skmc": lambda: by_skmc(train, test, seed),
        "split": lambda: by_mapie("split", train, test, seed),
        "quantile": lambda: by_mapie("quantile", train, test, seed),
    }
    for method, work in methods.items():
        ends, seconds = timed(work)
        yield {"set": data.name, "method": method, **judged(ends, test), "s": seconds}


def main() -> None:
    arguments = parser(__doc__, with_data=True)
    arguments.add_argument("--seeds", type=int, default=3, help="splits of each set")
    options = arguments.parse_args()
    rows = [
        row
        for data in load_datasets(options.data, options.only)
        if not data.has_classes
        for seed in range(options.seeds)
        for row in run(data, seed)
    ]
    table = pd.DataFrame(rows).groupby(["set", "method"], sort=False).mean()
    show("Means over the splits", table)
    for measure in "worst group", "interval score":
        wide = table[measure].unstack()
        ratios = wide[["split", "quantile"]].rdiv(wide["skmc"], axis=0).dropna()
        summary = {"median ratio": ratios.median(), "sets won": (ratios < 1).sum()}
        show(
            f"skmc's {measure} over MAPIE's, in {len(ratios)} sets",
            pd.DataFrame(summary),
        )


if __name__ == "__main__":
    main()
