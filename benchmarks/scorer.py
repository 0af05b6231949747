"""Can the scorer's statistics rank real models on small folds?"""

import itertools

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from benchmarks._cases import Dataset, load_datasets, make_cases
from benchmarks._tools import parser, show
from skmc import MCAuditor

FOLD_ROWS = 1600
MIN_FOLDS = 8
STATISTICS = ["squared_gap", "violation"]


class Column(BaseEstimator):
    """Predicts what a column of X holds."""

    def __init__(self, name: str) -> None:
        self.name = name

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return X[self.name].to_numpy()


def scored_rows(data: Dataset) -> tuple[pd.DataFrame, np.ndarray, list[str]]:
    """Return the rows that no base model trained on, with a column for each model."""
    cases = list(make_cases(data, seed=0))
    parts = cases[0].repair, cases[0].test
    X = pd.concat([part.X[data.subgroups] for part in parts], ignore_index=True)
    scores = {c.base: np.append(c.repair_score, c.test_score) for c in cases}
    return X.assign(**scores), np.concatenate([part.y for part in parts]), list(scores)


def study(data: Dataset) -> tuple[list[dict], list[dict]]:
    """Return a record for each model, and one for each pair of models."""
    X, y, models = scored_rows(data)
    folds = np.arange(len(y) // FOLD_ROWS * FOLD_ROWS).reshape(-1, FOLD_ROWS)
    whole, by_fold = {}, {}
    for statistic, model in itertools.product(STATISTICS, models):
        scorer = MCAuditor(data.subgroups, statistic=statistic)
        whole[statistic, model], *by_fold[statistic, model] = (
            -scorer(Column(model), X.iloc[rows], y[rows])
            for rows in [folds.ravel(), *folds]
        )
    of_models = [
        {
            "data": data.name,
            "model": model,
            "all rows": whole["squared_gap", model],
            "mean of folds": np.mean(by_fold["squared_gap", model]),
            "standard error": pd.Series(by_fold["squared_gap", model]).sem(),
        }
        for model in models
    ]
    of_pairs = [
        {"data": data.name}
        | {
            s: np.mean(
                np.less(by_fold[s, a], by_fold[s, b]) == (whole[s, a] < whole[s, b])
            )
            for s in STATISTICS
        }
        for a, b in itertools.combinations(models, 2)
    ]
    return of_models, of_pairs


def main() -> None:
    options = parser(__doc__, with_data=True).parse_args()
    studies = [
        study(data)
        for data in load_datasets(options.data, options.only)
        if data.task in ("binary", "regression")
        and data.subgroups
        and 0.65 * len(data.y) >= MIN_FOLDS * FOLD_ROWS
    ]
    models, pairs = (
        pd.DataFrame(itertools.chain(*part)) for part in zip(*studies, strict=True)
    )
    models["errors apart"] = models.eval(
        "(`mean of folds` - `all rows`) / `standard error`"
    )
    show("The squared gap", models.set_index(["data", "model"]))
    within = {f"within {k}": (models["errors apart"].abs() <= k).mean() for k in (1, 2)}
    show("Share of models whose folds agree with all rows", pd.Series(within))
    rates = pairs.groupby("data").mean()
    rates.loc["all pairs"] = pairs[STATISTICS].mean()
    show("Share of folds that order a pair of models as all rows do", rates)


if __name__ == "__main__":
    main()
