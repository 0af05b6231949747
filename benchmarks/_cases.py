"""The data sets, splits and base models that the benchmarks share."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble, linear_model, metrics
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler


@dataclass
class Dataset:
    """Rows of one task. Counts are rates, with exposure as the weight."""

    name: str
    task: str
    X: pd.DataFrame
    y: np.ndarray
    weight: np.ndarray | None
    subgroups: list[str]

    @property
    def has_classes(self) -> bool:
        return self.task in ("binary", "multiclass")

    def take(self, rows: np.ndarray) -> "Dataset":
        X = self.X.iloc[rows].reset_index(drop=True)
        weight = None if self.weight is None else self.weight[rows]
        return Dataset(self.name, self.task, X, self.y[rows], weight, self.subgroups)

    def split(self, cuts: list[float], seed: int) -> list["Dataset"]:
        """Shuffle the rows and cut them at the given shares."""
        order = np.random.default_rng(seed).permutation(len(self.y))
        stops = [int(cut * len(order)) for cut in cuts]
        return [self.take(rows) for rows in np.split(order, stops)]

    def with_text(self) -> "Dataset":
        """Store levels as the plain text that ``read_csv`` gives."""
        levels = self.X.select_dtypes("category")
        text = {
            name: own.astype(object).map(str, "ignore").infer_objects()
            for name, own in levels.items()
        }
        return replace(self, X=self.X.assign(**text))

    def loss(self, prediction: np.ndarray) -> float:
        """Return the log loss, squared error or Poisson deviance."""
        metric = {
            "regression": metrics.mean_squared_error,
            "count": metrics.mean_poisson_deviance,
        }.get(self.task, metrics.log_loss)
        if self.task == "count":
            prediction = np.maximum(prediction, 1e-6)
        return float(metric(self.y, prediction, sample_weight=self.weight))


@dataclass
class Case:
    """A base model's scores on the rows that train a repair and that test it."""

    base: str
    repair: Dataset
    test: Dataset
    repair_score: np.ndarray
    test_score: np.ndarray


def load_datasets(folder: Path | None, only: list[str] | None) -> Iterator[Dataset]:
    """Yield the sets listed in ``folder/manifest.json``, or the bundled ones."""
    if folder is None:
        manifest = {
            "adult": {"task": "binary", "groups": ["sex", "race", "age"]},
            "rand_hie": {
                "task": "count",
                "weight": "time",
                "groups": ["female", "black", "xage", "child", "site"],
            },
        }
    else:
        manifest = json.loads((folder / "manifest.json").read_text())
    if unknown := set(only or []) - set(manifest):
        raise SystemExit(f"No data set {sorted(unknown)}; there are {list(manifest)}.")
    for name in only or manifest:
        yield _dataset(name, manifest[name], _read(folder, name))


def _read(folder: Path | None, name: str) -> pd.DataFrame:
    if folder is not None:
        return pd.read_parquet(folder / f"{name}.parquet")
    from skmc import datasets

    bunch = getattr(datasets, f"load_{name}")()
    frame = bunch.data.assign(target=bunch.target)
    return frame.assign(time=bunch.exposure) if name == "rand_hie" else frame


def _dataset(name: str, entry: dict, frame: pd.DataFrame) -> Dataset:
    task, target = entry["task"], frame.pop("target")
    weight = frame.pop(entry["weight"]) if entry.get("weight") in frame else None
    if task == "count":
        exposure = weight.to_numpy(float)
        rate = target.to_numpy(float) / exposure
        return Dataset(name, task, frame, rate, exposure, entry["groups"])
    # Survey weights are left out, so that every method solves the same problem.
    if task == "regression":
        y = target.to_numpy(float)
    else:
        y = pd.factorize(target, sort=True)[0]
    return Dataset(name, task, frame, y, None, entry["groups"])


def encoder(one_hot: bool = True):
    """Return a transformer from a frame to dense numbers with nothing missing."""
    if one_hot:
        levels = OneHotEncoder(
            handle_unknown="infrequent_if_exist", max_categories=50, sparse_output=False
        )
    else:
        levels = OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=-1,
            encoded_missing_value=-2,
        )
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return make_column_transformer(
        (levels, make_column_selector(dtype_exclude="number")),
        (numbers, make_column_selector(dtype_include="number")),
    )


def _base_models(data: Dataset, seed: int) -> dict:
    forest = {"min_samples_leaf": 5, "n_jobs": -1, "random_state": seed}
    if data.has_classes:
        return {
            "linear": linear_model.LogisticRegression(max_iter=1000),
            "forest": ensemble.RandomForestClassifier(**forest),
            "boosting": ensemble.HistGradientBoostingClassifier(random_state=seed),
            "bayes": GaussianNB(),
        }
    counts = data.task == "count"
    return {
        "linear": linear_model.PoissonRegressor(alpha=1e-3, max_iter=1000)
        if counts
        else linear_model.Ridge(),
        "forest": ensemble.RandomForestRegressor(max_features=0.33, **forest),
        "boosting": ensemble.HistGradientBoostingRegressor(
            loss="poisson" if counts else "squared_error", random_state=seed
        ),
    }


def make_cases(data: Dataset, seed: int) -> Iterator[Case]:
    """Train each base model on 35% of the rows; 35% repair it and 30% test."""
    train, repair, test = data.split([0.35, 0.70], seed)
    for base, model in _base_models(data, seed).items():
        encode = encoder(one_hot=base in ("linear", "bayes")).fit(train.X)
        model.fit(encode.transform(train.X), train.y, sample_weight=train.weight)
        predict = model.predict_proba if data.has_classes else model.predict
        scores = [predict(encode.transform(part.X)) for part in (repair, test)]
        if data.task == "binary":
            scores = [score[:, 1] for score in scores]
        yield Case(base, repair, test, *scores)
