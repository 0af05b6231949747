"""The size-regularised networks: accuracy, losses, few rows, γ, and speed."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import ensemble, linear_model, metrics
from sklearn.pipeline import make_pipeline

from benchmarks import _stacking
from benchmarks._cases import Dataset, encoder, load_datasets
from benchmarks._tools import geometric_mean, parser, show, timed
from skmc import NetworkAuditor, SizeRegularizedMLP, SizeRegularizedMLPClassifier, audit

MAX_ROWS, GAMMA_ROWS, FEW_ROWS = 20_000, 10_000, 1000
# The defaults were chosen on these sets. The others were run only afterwards.
TUNED_ON = [
    "adult",
    "bank_full",
    "compas",
    "dutch_census",
    "acs_gov_income",
    "acs_gov_salary",
    "california_housing",
    "ames",
    "arrests",
    "telecom_churn",
    "vocabulary",
]
MOST_LEVELS = 254  # that HistGradientBoosting takes


def first_rows(data: Dataset, n_train: int, n_test: int, seed: int) -> list[Dataset]:
    n_rows = len(data.y)
    return data.split([n_train / n_rows, (n_train + n_test) / n_rows], seed)[:2]


def sixty_forty(data: Dataset, seed: int) -> list[Dataset]:
    n_rows = min(len(data.y), MAX_ROWS)
    return first_rows(data, int(0.6 * n_rows), int(0.4 * n_rows), seed)


def network(data: Dataset, seed: int, **options):
    kind = SizeRegularizedMLPClassifier if data.has_classes else SizeRegularizedMLP
    return kind(random_state=seed, **options)


def boosting(data: Dataset, seed: int, **options):
    kind = "Classifier" if data.has_classes else "Regressor"
    model = getattr(ensemble, f"HistGradientBoosting{kind}")
    return model(categorical_features="from_dtype", random_state=seed, **options)


def catboost_loss(train: Dataset, test: Dataset, seed: int) -> tuple[float, float]:
    """Return the test loss and the seconds of CatBoost, with native categories."""
    import catboost

    names = list(train.X.select_dtypes(exclude=["number", "bool"]))
    frames = [
        data.X.assign(**{name: data.X[name].astype(object).map(str) for name in names})
        for data in (train, test)
    ]
    name = "CatBoostClassifier" if train.has_classes else "CatBoostRegressor"
    model = getattr(catboost, name)(
        cat_features=names, random_seed=seed, verbose=0, allow_writing_files=False
    )
    return run(model, train, test, frames)


def tuned_linear(data: Dataset):
    if data.has_classes:
        model = linear_model.LogisticRegressionCV(
            Cs=np.logspace(-3, 2, 11), scoring="neg_log_loss", max_iter=1000
        )
    else:
        model = linear_model.RidgeCV(np.logspace(-2, 4, 25))
    return make_pipeline(encoder(), model)


def with_categories(train: Dataset, test: Dataset) -> list[pd.DataFrame]:
    """Give the peers category columns, of the commonest levels."""
    frames = [train.X.copy(), test.X.copy()]
    for name in train.X.select_dtypes(exclude=["number", "bool"]):
        levels = train.X[name].astype(str).value_counts().index[:MOST_LEVELS]
        for frame in frames:
            text = frame[name].astype(str)
            frame[name] = pd.Categorical(text.where(text.isin(levels)), levels)
    return frames


def predict(model, data: Dataset, X: pd.DataFrame) -> np.ndarray:
    return model.predict_proba(X)[:, 1] if data.has_classes else model.predict(X)


def run(model, train: Dataset, test: Dataset, frames=None) -> tuple[float, float]:
    """Return the test loss, and the seconds that the fit took."""
    X, X_test = frames or (train.X, test.X)
    _, seconds = timed(partial(model.fit, X, train.y))
    return test.loss(predict(model, test, X_test)), seconds


def accuracy(data: Dataset, seed: int) -> dict:
    train, test = sixty_forty(data, seed)
    peer, peer_seconds = catboost_loss(train, test, seed)
    trees, _ = run(boosting(data, seed), train, test, with_categories(train, test))
    model = network(data, seed)
    loss, seconds = run(model, train, test)
    return {
        "over CatBoost": loss / peer,
        "over scikit-learn": loss / trees,
        "nodes": model.n_nodes_,
        "seconds": seconds,
        "time over CatBoost": seconds / peer_seconds,
    }


def losses(data: Dataset, seed: int) -> dict:
    """Compare the Poisson loss on counts, or the 0.9 quantile, with boosting's."""
    train, test = sixty_forty(data, seed)
    is_count = data.task == "count"
    options = {"loss": "poisson"} if is_count else {"loss": "quantile", "quantile": 0.9}
    X, X_test = with_categories(train, test)
    peer = boosting(data, seed, **options).fit(X, train.y, train.weight).predict(X_test)
    y = (train.y * train.weight).round() if is_count else train.y
    model = network(data, seed, **options).fit(train.X, y, exposure=train.weight)
    own = model.predict(test.X)
    if not is_count:
        loss = partial(metrics.mean_pinball_loss, test.y, alpha=0.9)
        return {"ratio": loss(own) / loss(peer), "covered": np.mean(test.y <= own)}
    excess, observed = (own - test.y) * test.weight, test.y @ test.weight
    # The predicted total has the noise of the training rows, and the observed its own.
    error = excess.std() * np.sqrt(len(excess) * (1 + len(excess) / len(y)))
    return {
        "ratio": test.loss(own) / test.loss(peer),
        "predicted / observed": own @ test.weight / observed,
        "its standard error": error / observed,
    }


def few_rows(data: Dataset, seed: int) -> dict:
    train, test = first_rows(data, FEW_ROWS, 8000, seed)
    model = network(data, seed)
    loss, seconds = run(model, train, test)
    ratio = loss / run(tuned_linear(data), train, test)[0]
    return {"ratio": ratio, "nodes": model.n_nodes_, "seconds": seconds}


def gamma(data: Dataset, seed: int) -> dict | None:
    """Fit on 10,000 rows, and try to refute γ on all the others."""
    if len(data.y) < 4 * GAMMA_ROWS:
        return None
    train, test = data.split([GAMMA_ROWS / len(data.y)], seed)
    model = network(data, seed).fit(train.X, train.y, train.weight)
    report = audit(
        test.X,
        test.y,
        predict(model, test, test.X),
        subgroups=list(test.X),
        sample_weight=test.weight,
        auditors=NetworkAuditor(model.auditor_size_),
        random_state=seed,
    )
    spread = np.sqrt(np.cov(train.y, aweights=train.weight))
    return {
        "γ / sd": model.gamma_ / spread,
        "violation / γ": report.violation / model.gamma_,
        "lower bound / γ": report.lower_bound / model.gamma_,
    }


def measure(
    one: Callable, datasets: list[Dataset], n_seeds: int, n_jobs: int
) -> pd.DataFrame:
    """Return a row for each set and seed."""
    cases = list(product(datasets, range(n_seeds)))
    results = Parallel(n_jobs, return_as="generator")(delayed(one)(*c) for c in cases)
    rows = {}
    for (data, seed), row in zip(cases, results, strict=True):
        if row is not None:
            half = "tuned on" if data.name in TUNED_ON else "held out"
            rows[half, data.name, seed] = row
            print(data.name, seed, row, file=sys.stderr)  # a part may take an hour
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.rename_axis(["half", "data", "seed"]).sort_index()


def show_ratios(title: str, table: pd.DataFrame) -> None:
    sets = table.groupby(["half", "data"]).agg(geometric_mean)
    show(f"{title}: geometric means over seeds", sets)
    halves = sets.groupby("half").agg(geometric_mean).T
    overall = {"all": sets.agg(geometric_mean), "worst set": sets.max()}
    show("Over sets", halves.assign(**overall, **{"worst fit": table.max()}))


def show_losses(table: pd.DataFrame) -> None:
    show("Loss over boosting's with the same loss", table)
    loss = np.where(table.isna().get("covered", True), "poisson", "quantile")
    ratios = table["ratio"].groupby(np.broadcast_to(loss, len(table)))
    show("Over fits", ratios.agg([geometric_mean, "max"]))


def show_gamma(table: pd.DataFrame) -> None:
    show("A fresh auditor on all other rows", table)
    show(f"Of {len(table)} fits", table.agg(["median", "max"]))


# What each part measures, its seeds, its tasks, and how it is shown.
USUAL = "binary", "regression"
PARTS = {
    "accuracy": (accuracy, 1, USUAL, partial(show_ratios, "Loss over the peers'")),
    "losses": (losses, 1, ("count", "regression"), show_losses),
    "few-rows": (few_rows, 1, USUAL, partial(show_ratios, "Over a linear model's")),
    "gamma": (gamma, 3, (*USUAL, "count"), show_gamma),
}


def main() -> None:
    arguments = parser(__doc__, with_data=True)
    arguments.add_argument(
        "--part", choices=[*PARTS, "speed", "gpu"], help="default: all but gpu"
    )
    arguments.add_argument("--seeds", type=int, help="default: 1 or 3, by part")
    options = arguments.parse_args()
    if options.part == "gpu":
        return _stacking.on_gpu()
    if options.part in (None, "speed"):
        _stacking.on_cpu()
    for name, (one, n_seeds, tasks, report) in PARTS.items():
        if options.part in (None, name):
            datasets = [
                data
                for data in load_datasets(options.data, options.only)
                if data.task in tasks
            ]
            network(datasets[0], 0, max_epochs=1).fit(datasets[0].X, datasets[0].y)
            n_jobs = 1 if name == "accuracy" else -1  # that part is timed
            report(measure(one, datasets, options.seeds or n_seeds, n_jobs))


if __name__ == "__main__":
    main()
