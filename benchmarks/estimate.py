"""Estimates for shifted rows without labels, beside other methods.

    python -m benchmarks.estimate --data DIR [--part shifts|plain|speed]

The score is a logistic regression on a random half of the columns, trained on 2,000
other rows. A shift draws the new rows with odds of exp(tilt), where the tilt is a
random function of one or two columns, with a standard deviation from 0.5 to 1.5.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline

import skmc
from benchmarks._cases import encoder, load_datasets

SETS = [
    "adult",
    "acs_gov_income",
    "bank_full",
    "credit_default",
    "dutch_census",
    "diabetes_readmission",
]
N_TRAIN, N_NEW = 2000, 12_000


def tilt(column: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """Return a random effect of each category, or a trend in a number's rank."""
    if column.dtype.kind in "iuf":
        values = column.rank(pct=True).fillna(0.5).to_numpy() * rng.choice([-1, 1])
    else:
        codes, categories = pd.factorize(column, use_na_sentinel=False)
        values = rng.normal(size=len(categories))[codes]
    return ((values - values.mean()) / (values.std() or 1)).clip(-2, 2)


def draw(data, n_labelled: int, is_shifted: bool, rng: np.random.Generator):
    """Return the labelled and the new rows, each as (X, y, score)."""
    X, y = data.X, data.y
    train, labelled, rest = np.split(
        rng.permutation(len(y)), [N_TRAIN, N_TRAIN + n_labelled]
    )
    seen = rng.choice(X.columns, X.shape[1] // 2, replace=False)
    model = make_pipeline(encoder(), LogisticRegression(max_iter=300))
    model.fit(X[seen].iloc[train], y[train])
    if is_shifted:
        columns = rng.choice(X.columns, rng.integers(1, 3), replace=False)
        effect = sum(tilt(X[name].iloc[rest], rng) for name in columns)
        odds = np.exp(effect * rng.uniform(0.5, 1.5) / np.sqrt(len(columns)))
        # Without replacement, so that no new row is a duplicate.
        n_new = min(N_NEW, len(rest) // 4)
        new = rng.choice(rest, n_new, replace=False, p=odds / odds.sum())
    else:
        new = rest[:N_NEW]
    return [
        (X.iloc[rows], y[rows], model.predict_proba(X[seen].iloc[rows])[:, 1])
        for rows in (labelled, new)
    ]


def true_metrics(y: np.ndarray, score: np.ndarray) -> pd.Series:
    chosen = score >= 0.5
    return pd.Series(
        {
            "accuracy": np.mean(y == chosen),
            "precision": y[chosen].mean() if chosen.any() else np.nan,
            "recall": chosen[y == 1].mean(),
            "brier": np.mean((y - score) ** 2),
            "auc": metrics.roc_auc_score(y, score),
        }
    )


def by_mcgrad(old, new) -> float:
    from mcgrad.methods import MCGrad

    (X, y, score), (X_new, _, score_new) = old, new
    numbers = list(X.select_dtypes("number"))
    text = {name: str for name in X if name not in numbers}
    columns = {
        "numerical_feature_column_names": numbers or None,
        "categorical_feature_column_names": list(text) or None,
    }
    model = MCGrad().fit(X.astype(text).assign(p_=score, y_=y), "p_", "y_", **columns)
    return model.predict(
        X_new.astype(text).assign(p_=score_new), "p_", **columns
    ).mean()


def by_weights(old, new) -> float:
    """Weight the labels by the cross-fitted odds of gradient boosting."""
    X = encoder(one_hot=False).fit_transform(pd.concat([old[0], new[0]]))
    is_new = np.arange(len(X)) >= len(old[1])
    model = HistGradientBoostingClassifier(
        max_depth=3, early_stopping=True, random_state=0
    )
    chance = cross_val_predict(model, X, is_new, cv=3, method="predict_proba")[~is_new]
    return np.average(old[1], weights=chance[:, 1] / chance[:, 0])


def by_ppi(old, new) -> tuple[float, float, float]:
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    rows = old[1].astype(float), old[2], new[2]
    ends = ppi_mean_ci(*rows, alpha=0.05)
    return tuple(np.ravel([ppi_mean_pointestimate(*rows), *ends]))


def group_coverage(means: pd.DataFrame, new) -> float:
    """Return the share of the groups' intervals that hold their mean outcome."""
    X, y, _ = new
    truths = {"all": y.mean()}
    for name, column in X.items():
        for group in means.index[means.index.str.contains(name, regex=False)]:
            rows = _rows_of(group, name, column)
            if rows is not None and rows.sum() == means.loc[group, "n"]:
                truths[group] = y[rows].mean()
    truth = pd.Series(truths).drop("all")
    found = means.loc[truth.index]
    return ((found["low"] <= truth) & (truth <= found["high"])).mean()


def _rows_of(group: str, name: str, column: pd.Series) -> np.ndarray | None:
    """Read a group's name, such as "sex = F" or "30 ≤ age < 40"."""
    before, _, after = group.partition(name)
    if after.startswith(" = "):
        codes, values = pd.factorize(column)
        is_named = [str(each).removesuffix(".0") == after[3:] for each in values]
        return np.append(is_named, False)[codes]
    if column.dtype.kind not in "iuf" or after[:3] not in (" ≥ ", " < "):
        return None
    if before and not before.endswith(" ≤ "):
        return None
    low, high = float(before[:-3] or "-inf"), float(after[3:])
    if after.startswith(" ≥ "):
        low, high = high, np.inf
    return ((column >= low) & (column < high)).to_numpy()


def one_run(old, new, with_peers: bool) -> dict[str, float]:
    (X, y, score), (X_new, y_new, score_new) = old, new
    result = skmc.estimate(X, y, score, X_new, score_new, random_state=0)
    truth, mean = y_new.mean(), result.means.loc["all"]
    isotonic = IsotonicRegression(out_of_bounds="clip").fit(score, y).predict(score_new)
    ppi, ppi_low, ppi_high = by_ppi(old, new)
    means = {
        "skmc": mean["estimate"],
        "labelled mean": y.mean(),
        "raw mean": score_new.mean(),
        "isotonic": isotonic.mean(),
        "ppi-python": ppi,
    }
    if with_peers:
        means |= {"MCGrad": by_mcgrad(old, new), "weights alone": by_weights(old, new)}
    found = {f"error of {name}": abs(value - truth) for name, value in means.items()}
    table, true = result.metrics(), true_metrics(y_new, score_new)
    cbpe = np.where(score_new >= 0.5, isotonic, 1 - isotonic).mean()
    accuracy = true["accuracy"]
    covers = (table["low"] <= true) & (true <= table["high"])
    return found | {
        "accuracy error of skmc": abs(table.loc["accuracy", "estimate"] - accuracy),
        "accuracy error of CBPE": abs(cbpe - accuracy),
        "covers all": mean["low"] <= truth <= mean["high"],
        "covers groups": group_coverage(result.means, new),
        **covers.where(true.notna()).add_prefix("covers "),
        "ppi-python covers": ppi_low <= truth <= ppi_high,
        "width over ppi-python": (mean["high"] - mean["low"]) / (ppi_high - ppi_low),
        "outside": result.outside_share,
    }


def runs(options: argparse.Namespace, is_shifted: bool) -> pd.DataFrame:
    rows, rng = [], np.random.default_rng(options.seed)
    for data in load_datasets(options.data, options.only):
        for n_labelled in (500, 4000) * options.repeats:
            old, new = draw(data, n_labelled, is_shifted, rng)
            found = one_run(old, new, is_shifted and not options.no_peers)
            rows.append({"set": data.name, "labelled": n_labelled} | found)
    table = pd.DataFrame(rows).set_index(["set", "labelled"]).astype(float)
    print(table.filter(regex="^error of").groupby("set").mean().round(4).T.to_string())
    return table.groupby("labelled").mean().T.assign(both=table.mean())


def speed(options: argparse.Namespace) -> pd.DataFrame:
    """Time a million new rows, beside predicting them with the same repair."""
    rows, rng = {}, np.random.default_rng(0)
    for data in load_datasets(options.data, options.only):
        (X, y, score), (X_new, _, score_new) = draw(data, 4000, True, rng)
        drawn = rng.integers(0, len(X_new), 1_000_000)
        many = X_new.iloc[drawn].reset_index(drop=True).assign(p_=score_new[drawn])
        model = skmc.MulticalibratedClassifier(score_column="p_", random_state=0)
        model.fit(X.assign(p_=score), y)
        seconds = {}
        for name, new in ("few", many[:16_000]), ("few", many[:16_000]), ("all", many):
            start = time.perf_counter()
            skmc.estimate(X, y, score, new, new["p_"], random_state=0)
            seconds[name] = time.perf_counter() - start
        start = time.perf_counter()
        model.predict_proba(many)
        seconds["predict"] = time.perf_counter() - start
        seconds["ratio"] = (seconds["all"] - seconds["few"]) / seconds["predict"]
        rows[data.name] = seconds
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=SETS)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-peers", action="store_true", help="skip the slow ones")
    parser.add_argument("--part", nargs="+", default=["shifts", "plain", "speed"])
    options = parser.parse_args()
    for part in options.part:
        table = speed(options) if part == "speed" else runs(options, part == "shifts")
        print(f"\n{part}\n{table.round(4).to_string()}\n")


if __name__ == "__main__":
    main()
