"""Whether a smaller α buys a smaller violation, on sets large enough to tell."""

from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

from benchmarks._cases import Dataset, load_datasets
from benchmarks._tools import parser, show
from benchmarks.networks import boosting, network, predict, with_categories
from skmc import NetworkAuditor, audit

ALPHAS = [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6]
NAMES = ["acs_gov_income", "acs_gov_salary", "bemtpl97"]
# This is trained alone, with no penalty on its size and no growth.
UNREGULARISED = {"sizes": [513], "grow": False, "audit_fraction": 0}


def one_set(data: Dataset, seed: int) -> pd.DataFrame:
    """Train on 60% of all rows, and audit the winner of each α on the others."""
    train, test = data.split([0.6], seed)
    spread = np.sqrt(np.cov(train.y, aweights=train.weight))
    loss = {"loss": "poisson"} if data.task == "count" else {}

    def judged(prediction: np.ndarray) -> dict:
        report = audit(
            test.X,
            test.y,
            prediction,
            subgroups=list(test.X),
            sample_weight=test.weight,
            outcome="count" if loss else "auto",
            auditors=NetworkAuditor(15),
            random_state=seed,
        )
        return {
            "loss": test.loss(prediction),
            "violation": report.violation / spread,
            "lower bound": report.lower_bound / spread,
        }

    def fitted(**options: object):
        model = network(data, seed, **loss, **options)
        return model.fit(train.X, train.y, train.weight)

    model, rows, by_size = fitted(alpha=min(ALPHAS)), {}, {}
    for alpha in ALPHAS:
        chosen = model.with_alpha(alpha)
        if chosen.n_nodes_ not in by_size:
            by_size[chosen.n_nodes_] = judged(predict(chosen, test, test.X))
        rows[alpha] = {"nodes": chosen.n_nodes_} | by_size[chosen.n_nodes_]
        rows[alpha]["γ"] = (chosen.gamma_ or np.nan) / spread
    large = fitted(**UNREGULARISED)
    rows["one large network"] = judged(predict(large, test, test.X))
    X, X_test = with_categories(train, test)
    trees = boosting(data, seed, **loss).fit(X, train.y, sample_weight=train.weight)
    rows["boosting"] = judged(predict(trees, test, X_test))
    table = pd.DataFrame(rows).T
    return table.assign(loss=table["loss"] / rows["boosting"]["loss"])


def draw(results: dict[str, pd.DataFrame], path: Path) -> None:
    figure = Figure(figsize=(3.6 * len(results), 3.2), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for (name, table), ax in zip(results.items(), panels, strict=True):
        violation = table["violation"]
        ax.semilogx(ALPHAS, violation.loc[ALPHAS], "o-", label="chosen network")
        ax.axhline(violation["one large network"], color="0.4", label="large network")
        ax.axhline(violation["boosting"], color="0.4", ls=":", label="boosting")
        ax.set(title=name, xlabel="α", ylabel="Violation found, in sd of y")
        ax.set_ylim(bottom=0)
        ax.invert_xaxis()
    panels[0].legend()
    figure.savefig(path, dpi=90)


def main() -> None:
    arguments = parser(__doc__, with_data=True)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--figure", type=Path, default=Path("docs/images/sizes.png"))
    options = arguments.parse_args()
    names = options.only or (NAMES if options.data else None)
    datasets = list(load_datasets(options.data, names))
    tables = Parallel(-1)(delayed(one_set)(data, options.seed) for data in datasets)
    results = {data.name: table for data, table in zip(datasets, tables, strict=True)}
    show("Loss over boosting's; the rest in sd of y", pd.concat(results))
    draw(results, options.figure)


if __name__ == "__main__":
    main()
