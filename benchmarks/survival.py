"""Censored outcomes: the audit against lifelines, and the repair of Cox models."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import skmc
from benchmarks._cases import encoder
from benchmarks._tools import parser, show

# The columns whose groups are audited, and the strong one that a weak model lacks.
COHORTS = {
    "nafld1": (["male", "age", "bmi"], "age"),
    "rotterdam": (["meno", "size", "grade", "age", "hormon"], "nodes"),
}
LEAST_ROWS = 300


def cox(X: pd.DataFrame, without: list[str]):
    from sklearn.compose import make_column_transformer
    from sksurv.linear_model import CoxPHSurvivalAnalysis

    keep = make_column_transformer((encoder(), X.columns.drop(without).tolist()))
    return make_pipeline(keep, CoxPHSurvivalAnalysis(alpha=1.0))


def risks(model, X: pd.DataFrame, horizon: float) -> np.ndarray:
    return np.array([1 - each(horizon) for each in model.predict_survival_function(X)])


def records(y: pd.DataFrame) -> np.ndarray:
    return np.rec.fromarrays([y["target"] == 1, y["time"]])


def lifelines_risk(y: pd.DataFrame, horizon: float) -> float:
    from lifelines import AalenJohansenFitter, KaplanMeierFitter

    if y["target"].max() == 1:
        return 1 - KaplanMeierFitter().fit(y["time"], y["target"]).predict(horizon)
    fitter = AalenJohansenFitter(seed=0, calculate_variance=False)
    return fitter.fit(y["time"], y["target"], 1).predict(horizon)


def agreement(X: pd.DataFrame, y: pd.DataFrame, columns: list, horizon: float) -> dict:
    """Compare each one-column group's observed risk. Numbers are cut into fifths."""
    groups = X[columns].apply(
        lambda c: pd.qcut(c, 5, labels=False) if c.nunique() > 12 else c
    )
    groups = groups.astype(object).fillna("unknown").map(lambda level: f"_{level}")
    risk = risks(cox(X, []).fit(X, records(y)), X, horizon)
    table = skmc.audit(groups, y, risk, horizon=horizon, max_depth=1).segments
    observed = table.set_index("segment")["observed"]
    differences = [
        observed[f"{column} = {level}"] - lifelines_risk(rows, horizon)
        for column in columns
        for level, rows in y.groupby(groups[column])
        if len(rows) >= LEAST_ROWS
    ]
    return {
        "censored": ((y["target"] == 0) & (y["time"] < horizon)).mean(),
        "groups": len(differences),
        "largest difference": np.abs(differences).max(),
    }


def brier(y: pd.DataFrame, risk: np.ndarray, horizon: float) -> float:
    """Return the Brier score, weighted for censoring (Graf et al., 1999)."""
    from lifelines import KaplanMeierFitter

    event, time = y["target"].to_numpy(), y["time"].to_numpy()
    stays = KaplanMeierFitter().fit(time, event == 0).survival_function_at_times
    weight = 1 / stays(np.minimum(time, horizon) - 1e-9).to_numpy()
    is_known = (event > 0) | (time >= horizon)
    return np.mean(is_known * weight * (((event == 1) & (time <= horizon)) - risk) ** 2)


def repairs(X: pd.DataFrame, y: pd.DataFrame, without: list, horizon: float) -> dict:
    """Score every row by a model and by its repair, both trained on other rows."""
    found = np.zeros((2, len(X)))
    for train, test in KFold(4, shuffle=True, random_state=0).split(X):
        model = cox(X, without)
        repair = skmc.MulticalibratedSurvival(model, horizon=horizon, random_state=0)
        repair.fit(X.iloc[train], y.iloc[train])
        model.fit(X.iloc[train], records(y.iloc[train]))
        found[:, test] = (
            risks(model, X.iloc[test], horizon),
            repair.predict(X.iloc[test]),
        )
    before, after = (brier(y, risk, horizon) for risk in found)
    return {"before": before, "after": after, "ratio": after / before}


def cohorts(folder: Path) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    for name in COHORTS:
        frame = pd.read_parquet(folder / f"{name}.parquet")
        yield name, frame.drop(columns=["target", "time"]), frame[["target", "time"]]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--data", type=Path, required=True, help=f"a folder with {', '.join(COHORTS)}"
    )
    agreed, repaired = {}, {}
    for name, X, y in cohorts(arguments.parse_args().data):
        columns, strong = COHORTS[name]
        for horizon in 2, 5, 8, 10:
            agreed[name, horizon] = agreement(X, y, columns, horizon)
        for horizon in 5, 10:
            for model, without in ("all columns", []), (f"no {strong}", [strong]):
                repaired[name, horizon, model] = repairs(X, y, without, horizon)
    show("Observed risks against lifelines', by horizon", pd.DataFrame(agreed).T)
    show("Held-out Brier score of a Cox model", pd.DataFrame(repaired).T)


if __name__ == "__main__":
    main()
