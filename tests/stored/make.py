"""Write a new folder of stored files: python tests/stored/make.py FOLDER [PREFIX]

Only the models whose names start with PREFIX are written. Folders of earlier versions
stay as they are, since every release must read them.
"""

import gzip
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import skmc


def store_monitor(path, X, y, X_next, y_next):
    """Store a monitor, one more batch, and the report that this leads to."""
    monitor = skmc.Monitor(["sex", "age"]).update(X, y, X["score"], batch="first")
    skmc.save(monitor, path.with_suffix(".skmc"))
    path.with_suffix(".pickle.gz").write_bytes(
        gzip.compress(pickle.dumps(monitor), mtime=0)
    )
    X_next.assign(y=y_next).to_csv(path.with_name("batch.csv"), index=False)
    monitor.update(X_next, y_next, X_next["score"])
    monitor.report().segments.to_csv(path.with_suffix(".csv"), index=False)


def main(folder_name, prefix=""):
    data = skmc.datasets.make_subgroup_gap(1500, gap=0.25, random_state=0)
    X, y = data.data, data.target
    X = X.assign(rest=(1 - X["score"]) / 2, other=(1 - X["score"]) / 2)
    common = {
        "cv": 2,
        "max_rounds": 1,
        "random_state": 0,
        "features": ["sex", "region", "age"],
    }
    classifier, regressor = (
        skmc.MulticalibratedClassifier,
        skmc.MulticalibratedRegressor,
    )
    repairs = {
        "binary": classifier(score_column="score", score_scale="rank", **common).fit(
            X, y
        ),
        "multiclass": classifier(
            score_column=["rest", "other", "score"], auditors="segments", **common
        ).fit(X, np.where(y, "c", np.where(X["sex"] == "male", "a", "b"))),
        "amounts": regressor(
            score_column="score",
            auditors="linear",
            loss=skmc.losses.Tweedie(1.5),
            **common,
        ).fit(X, 3 * y),
        "monotone": regressor(
            score_column="score",
            auditors="segments",
            monotonic_score=True,
            monotonic_cst={"age": 1},
            ensemble=False,
            **common,
        ).fit(
            X, y + 30 * (X["score"] - 0.4).clip(0) + X["age"] / 50 + data.in_subgroup
        ),
    }
    amounts = np.round(10 * data.probability + np.arange(len(y)) % 7)
    repairs |= {
        "quantile": regressor(
            score_column="score", loss="quantile", quantile=0.8, **common
        ).fit(X, amounts),
        "intervals": skmc.MulticalibratedIntervals(score_column="score", **common).fit(
            X, amounts
        ),
        "survival": skmc.MulticalibratedSurvival(
            horizon=5, score_column="score", **common
        ).fit(
            X, follow_up := np.column_stack([y, 1 + np.arange(len(y)) % 9 / (1 + y)])
        ),
    }
    rng = np.random.default_rng(0)
    shop, place = rng.integers(300, size=len(y)), rng.normal(size=(len(y), 3)).round(2)
    wide = X.assign(
        shop=[f"s{each}" for each in shop],
        place=place.tolist(),
        logit=np.log(X["score"] / (1 - X["score"])),
    )
    repairs |= {
        "ids": regressor(score_column="score", **common | {"features": ["shop"]}).fit(
            wide, y + rng.normal(size=300)[shop]
        ),
        "embedding": regressor(
            score_column="score", **common | {"features": ["place"]}
        ).fit(wide, y + np.sin(2 * place[:, 0])),
        "rate_table": classifier(
            score_column="logit", score_scale="logit", auditors="offsets", **common
        ).fit(wide, y),
        "outputs": regressor(score_column=["score", "rest"], **common).fit(
            X, np.column_stack([y, (1 - y) / 2])
        ),
    }
    numbers = np.column_stack([X["score"], X["age"], data.in_subgroup])
    network = {"sizes": [4], "max_epochs": 5, "random_state": 0, "device": "cpu"}
    others = {
        "wrapped": regressor(Ridge(), auditors=Ridge(), cv=2, random_state=0),
        "network": skmc.SizeRegularizedMLP(**network),
        "network_classifier": skmc.SizeRegularizedMLPClassifier(**network),
        "network_amounts": skmc.SizeRegularizedMLP(**network),
        "network_poisson": skmc.SizeRegularizedMLP(loss="poisson", **network),
        "network_quantile": skmc.SizeRegularizedMLP(
            loss="quantile", quantile=0.8, **network
        ),
        "network_margin": skmc.SizeRegularizedMLPClassifier(
            loss="exponential", **network
        ),
        "network_auditor": skmc.NetworkAuditor(8, device="cpu", random_state=0),
        "network_net": skmc.SizeRegularizedMLP(**network),
        "network_repair": regressor(
            Ridge(alpha=1e6), auditors=skmc.NetworkAuditor(8), cv=2, random_state=0
        ),
        "search": skmc.SizeRegularizedSearch(
            Ridge(), {"max_iter": [1, 2]}, size="max_iter", alpha=0.1, k=1
        ),
    }
    # This one reads a frame with categories, and has three classes.
    others["network_frame"] = skmc.SizeRegularizedMLPClassifier(
        **network | {"sizes": [6]}
    ).fit(X, np.where(y, "c", np.where(X["sex"] == "male", "a", "b")))
    outcomes = {"network_amounts": 7 * y - 3, "network_quantile": amounts}
    on_frames = {*repairs, "network_frame"}
    results = {
        "report": lambda: skmc.audit(X, y, X["score"], subgroups=["sex", "age"]),
        "report_learned": lambda: skmc.audit(
            X, y, X["score"], auditors="trees", random_state=0
        ),
        "report_comparison": lambda: skmc.compare(
            X, y, X["score"], data.probability, subgroups=["sex", "region"]
        ),
        "report_survival": lambda: skmc.audit(
            X, follow_up, X["score"], subgroups=["sex"], horizon=5
        ),
        "report_monitor": lambda: skmc.Monitor().update(X, y, X["score"]).report(),
        "report_display": lambda: skmc.metrics.SegmentDisplay(results["report"]()),
    }
    folder = Path(__file__).parent / folder_name
    folder.mkdir()
    wide[:20].to_csv(folder / "rows.csv", index=False)
    np.savetxt(folder / "numbers.csv", numbers[:20], delimiter=",")
    expected = {}
    for name, model in (repairs | others).items():
        if not name.startswith(prefix):
            continue
        if name not in on_frames:
            model.fit(numbers, outcomes.get(name, y))
        if name in repairs or (hasattr(model, "to_graph") and name != "network_net"):
            skmc.save(model, folder / f"{name}.skmc")
        if name == "network_net":
            model = model.net_
        rows = wide[:20][model.feature_names_in_] if name in on_frames else numbers[:20]
        predict = getattr(model, "predict_interval", model.predict)
        predict = getattr(model, "predict_proba", predict)
        expected[name] = predict(rows).reshape(20, -1)[:, -1]
        (folder / f"{name}.pickle.gz").write_bytes(
            gzip.compress(pickle.dumps(model), mtime=0)
        )
    for name, make in results.items():
        if name.startswith(prefix):
            result = make()
            pickled = gzip.compress(pickle.dumps(result), mtime=0)
            (folder / f"{name}.pickle.gz").write_bytes(pickled)
            getattr(result, "report", result).to_json(folder / f"{name}.json")
    for name, n_rows in {"monitor": 1000, "monitor_early": 50}.items():
        if name.startswith(prefix):
            store_monitor(folder / name, X[:n_rows], y[:n_rows], X[-500:], y[-500:])
    pd.DataFrame(expected).to_csv(folder / "expected.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
