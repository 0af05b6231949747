"""How loss and violation change with a network's size, on real data."""

import copy
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from benchmarks._cases import Dataset, load_datasets
from benchmarks._tools import parser, show
from skmc import NetworkAuditor, SizeRegularizedMLP, audit
from skmc.theory import UnluckySizesDisplay, unlucky_sizes

ALPHA, K = 1e-4, 16
# Each of the larger widths has another k above it, so that its luck can be told.
WIDTHS = [0, 1, 4, 16, 32, 48, 128, 144]
MAX_ROWS = 20_000
NAMES = ["adult", "dutch_census", "california_housing", "cps_earnings"]


def one_path(data: Dataset, seed: int) -> pd.DataFrame:
    """Train every size on 60% of the rows, and audit each on the others."""
    share = min(MAX_ROWS / len(data.y), 1)
    train, test, _ = data.split([0.6 * share, share], seed)
    X, X_test = train.X, test.X
    fixed, unit = (2, 1.0) if data.task == "binary" else (1, train.y.std())
    sizes = [width + fixed for width in WIDTHS]
    model = SizeRegularizedMLP(
        ALPHA, K, sizes=sizes, audit_fraction=0, random_state=seed
    ).fit(X, train.y)
    rows = []
    for index, candidate in model.path_.iterrows():
        selected = candidate["objective"] == model.path_["objective"].min()
        if selected or not candidate["growths"]:
            other = copy.copy(model)
            other._winner = index  # the public interface gives only winners
            prediction = other.predict(X_test)
            report = audit(
                X_test,
                test.y,
                prediction,
                auditors=NetworkAuditor(model.auditor_size_),
                random_state=seed,
            )
            rows.append(
                {
                    "data": data.name,
                    "seed": seed,
                    "n_nodes": int(candidate["n_nodes"]),
                    "grown": candidate["growths"] > 0,
                    "selected": selected,
                    "loss": np.mean((test.y - prediction) ** 2) / unit**2,
                    "violation": report.violation / unit,
                    "lower_bound": report.lower_bound / unit,
                }
            )
    return pd.DataFrame(rows)


def draw(results: pd.DataFrame, path: Path) -> None:
    names = results["data"].unique()
    figure = Figure(figsize=(3.2 * len(names), 5.6), layout="constrained")
    for name, (top, bottom) in zip(
        names,
        figure.subplots(2, len(names), sharex="col", squeeze=False).T,
        strict=True,
    ):
        own = results[results["data"] == name]
        trained, selected = own[~own["grown"]], own[own["selected"]]
        mean = trained.groupby("n_nodes", as_index=False)[["loss", "violation"]].mean()
        UnluckySizesDisplay.from_path(mean, K, ALPHA, ax=top)
        top.set(title=name, xlabel="", ylabel="Least test loss so far")
        bottom.plot(
            trained["n_nodes"], trained["violation"], ".", color="0.6", label="one seed"
        )
        bottom.plot(mean["n_nodes"], mean["violation"], color="#0072b2", label="mean")
        bottom.plot(
            selected["n_nodes"],
            selected["violation"],
            "*",
            color="#c0392b",
            markersize=10,
            label="selected",
        )
        bottom.axhline(ALPHA**0.5, color="black", linestyle=":", label="γ = √α")
        bottom.set_yscale("symlog", linthresh=0.01)
        bottom.yaxis.set_major_formatter("{x:g}")
        bottom.set(xlabel="Size n", ylabel="Violation found", ylim=(0, 1))
        bottom.legend(fontsize=8)
    figure.savefig(path, dpi=90)


def main() -> None:
    arguments = parser(__doc__, with_data=True)
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--figure", type=Path, default=Path("docs/images/sizes.png"))
    options = arguments.parse_args()
    datasets = load_datasets(
        options.data, options.only or (NAMES if options.data else None)
    )
    results = pd.concat(
        Parallel(-1)(
            delayed(one_path)(data, seed)
            for data in datasets
            for seed in range(options.seeds)
        )
    )
    mean = (
        results[~results["grown"]]
        .groupby(["data", "n_nodes"])[["loss", "violation", "lower_bound"]]
        .mean()
    )
    luck = [
        unlucky_sizes(own.index.get_level_values(1), own["loss"], K, ALPHA)["status"]
        for _, own in mean.groupby("data")
    ]
    show(
        "Mean over seeds; y is 0 or 1, or in standard deviations",
        mean.assign(status=np.concatenate(luck)),
    )
    show(
        f"The selected networks, against γ = {ALPHA**0.5:g}",
        results[results["selected"]].drop(columns="selected"),
    )
    draw(results, options.figure)


if __name__ == "__main__":
    main()
