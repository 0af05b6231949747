"""Repair base models on real data: test loss, violation and time, against peers."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from benchmarks._cases import Case, Dataset, load_datasets, make_cases
from benchmarks._peers import METHODS, mcgrad_error, with_scores
from benchmarks._tools import geometric_mean, parser, show, timed
from skmc import MCAuditor, audit


def squared_gap(test: Dataset, prediction: np.ndarray) -> float:
    """Return the mean squared gap, that of amounts as a share of their variance."""
    kind = ClassifierMixin if test.has_classes else RegressorMixin
    method = "predict_proba" if test.has_classes else "predict"
    if test.task == "binary":
        prediction = np.column_stack([1 - prediction, prediction])
    members = {method: lambda *_: prediction, "classes_": np.unique(test.y)}
    model = type("Given", (kind, BaseEstimator), members)()
    scorer = MCAuditor(test.subgroups, statistic="squared_gap")
    variance = 1 if test.has_classes else np.cov(test.y, aweights=test.weight)
    return float(-scorer(model, test.X, test.y, sample_weight=test.weight) / variance)


def run_method(name: str, case: Case, audits: bool = True) -> dict:
    repair, test = case.repair, case.test
    frame, new = (
        with_scores(repair.X, case.repair_score),
        with_scores(test.X, case.test_score),
    )
    predict, fit_time = timed(partial(METHODS[name][0], repair, frame))
    # pandas 2 caches a frame's columns, so each prediction gets a frame of its own.
    copies = [new.copy() for _ in range(1 if name == "HKRR" else 5)]
    prediction, predict_time = timed(lambda: predict(copies.pop()), len(copies))
    result = {
        "data": test.name,
        "task": test.task,
        "base": case.base,
        "method": name,
        "loss": test.loss(prediction),
        "fit_s": fit_time,
        "predict_s": predict_time,
    }
    return result | what_is_left(name, test, prediction) if audits else result


def what_is_left(name: str, test: Dataset, prediction: np.ndarray) -> dict:
    """Measure the miscalibration that a method leaves on the test rows."""
    report = audit(
        test.X, test.y, prediction, subgroups=test.subgroups, sample_weight=test.weight
    )
    sigma = np.nan
    if (
        name in ("MCGrad", "skmc")
        and test.task in METHODS["MCGrad"][1]
        and test.subgroups
    ):
        sigma = mcgrad_error(
            test.X[test.subgroups], test.y, prediction, test.task
        ).mce_sigma
    return {
        "violation": report.violation,
        "violated": int((report.segments["status"] == "violated").sum()),
        "squared_gap": squared_gap(test, prediction),
        "mce_sigma": float(sigma),
    }


def versus(results: pd.DataFrame, peer: str, tasks: list[str]) -> dict:
    """Compare skmc with one peer on the cases that both can do."""
    wide = results[results["task"].isin(tasks)].pivot(
        index=["data", "base"], columns="method"
    )
    wide = wide[wide["loss", peer].notna()]

    def ratio(column: str) -> pd.Series:
        return wide[column, "skmc"] / wide[column, peer]

    return {
        "cases": len(wide),
        "our loss lower": int((ratio("loss") < 1 - 1e-6).sum()),
        "ties": int(np.isclose(ratio("loss"), 1, 0, 1e-6).sum()),
        "median loss %": 100 * (ratio("loss").median() - 1),
        "worst loss %": 100 * (ratio("loss").max() - 1),
        "violation ratio": ratio("violation").median()
        if "violation" in wide
        else np.nan,
        "fit speed-up": geometric_mean(1 / ratio("fit_s")),
        "predict speed-up": geometric_mean(1 / ratio("predict_s")),
        "our fit slower": int((ratio("fit_s") > 1).sum()),
        "our predict slower": int((ratio("predict_s") > 1).sum()),
    }


def summarise(results: pd.DataFrame) -> None:
    for column in results.filter(["loss", "violation", "fit_s", "predict_s"]):
        table = results.pivot(index=["data", "base"], columns="method", values=column)
        show(column, table[list(results["method"].unique())])
    rows = {}
    for peer, own in results[results["method"] != "skmc"].groupby("method", sort=False):
        tasks = list(own["task"].unique())
        rows[peer, "all"] = versus(results, peer, tasks)
        if peer == "MCGrad":
            rows |= {(peer, task): versus(results, peer, [task]) for task in tasks}
    show("skmc against each peer", pd.DataFrame(rows).T)
    if "violation" not in results:
        return
    shared = results[results["task"].isin(METHODS["MCGrad"][1])].groupby("method")
    bought = shared.agg(
        violated=("violated", "sum"),
        cases_with_none=("violated", lambda counts: (counts == 0).sum()),
        median_squared_gap=("squared_gap", "median"),
        cases=("violated", "size"),
    )
    show("What is left on the test rows", bought)
    show("median mce_sigma", results.groupby("method")["mce_sigma"].median().dropna())


def main() -> None:
    arguments = parser(__doc__, with_data=True)
    arguments.add_argument("--seed", type=int, default=0, help="seeds the splits")
    arguments.add_argument(
        "--skip",
        nargs="+",
        default=[],
        choices=list(METHODS)[:-1],
        help="peers to leave out",
    )
    arguments.add_argument(
        "--quick",
        action="store_true",
        help="run only skmc and MCGrad, and measure only loss and time",
    )
    arguments.add_argument("--csv", help="also write every result to this file")
    options = arguments.parse_args()
    if options.quick:
        options.skip = set(METHODS) - {"MCGrad", "skmc"}
    print(f"pandas {pd.__version__}")
    rows, warm = [], set()
    for data in load_datasets(options.data, options.only):
        names = [
            name
            for name, (_, tasks) in METHODS.items()
            if data.task in tasks and name not in options.skip
        ]
        for case in make_cases(data.with_text(), options.seed):
            print(data.name, case.base, flush=True)
            for name in {"MCGrad", "skmc"}.intersection(names):
                if (name, data.name) not in warm:
                    # Compile the kernels and load the libraries that this set needs.
                    run_method(name, case, audits=False)
                    warm.add((name, data.name))
            rows += [run_method(name, case, not options.quick) for name in names]
    results = pd.DataFrame(rows)
    if options.csv:
        results.to_csv(options.csv, index=False)
    summarise(results)


if __name__ == "__main__":
    main()
