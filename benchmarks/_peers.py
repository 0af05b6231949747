"""Each way to repair a score, as a function that fits and returns a predictor.

Every method starts from the same frame, so each pays for its own encoding.
"""

from collections.abc import Callable
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from mcgrad import methods, metrics
from multicalibration import MulticalibrationPredictor
from scipy.special import expit, logit, softmax
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from benchmarks._cases import Dataset
from skmc import MulticalibratedClassifier, MulticalibratedRegressor

Predictor = Callable[[pd.DataFrame], np.ndarray]


def with_scores(X: pd.DataFrame, score: np.ndarray) -> pd.DataFrame:
    """Add the score to the frame, as one column or one for each class."""
    return X.assign(
        **{f"_score{i}": column for i, column in enumerate(np.atleast_2d(score.T))}
    )


def _score_names(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if name.startswith("_score")]


def _scores(frame: pd.DataFrame) -> np.ndarray:
    return frame[_score_names(frame)].to_numpy().squeeze()


def _by_type(X: pd.DataFrame) -> tuple[list[str], list[str]]:
    numbers = list(X.select_dtypes("number"))
    return [name for name in X if name not in numbers], numbers


def nothing(data: Dataset, frame: pd.DataFrame) -> Predictor:
    return _scores


def _each_class(data: Dataset, frame: pd.DataFrame, fit: Callable) -> Predictor:
    scores = _scores(frame)
    if scores.ndim == 1:
        predict = fit(scores, data.y)
        return lambda new: predict(_scores(new))
    maps = [fit(score, data.y == label) for label, score in enumerate(scores.T)]

    def normalised(new: pd.DataFrame) -> np.ndarray:
        p = (
            np.transpose([f(s) for f, s in zip(maps, _scores(new).T, strict=True)])
            + 1e-12
        )
        return p / p.sum(axis=1, keepdims=True)

    return normalised


def sigmoid(data: Dataset, frame: pd.DataFrame) -> Predictor:
    def margin(score: np.ndarray) -> np.ndarray:
        return logit(score.clip(1e-6, 1 - 1e-6))[:, None]

    def fit(score: np.ndarray, y: np.ndarray) -> Callable:
        model = LogisticRegression(C=1e6).fit(margin(score), y)
        return lambda new: model.predict_proba(margin(new))[:, 1]

    return _each_class(data, frame, fit)


def isotonic(data: Dataset, frame: pd.DataFrame) -> Predictor:
    def fit(score: np.ndarray, y: np.ndarray) -> Callable:
        return (
            IsotonicRegression(out_of_bounds="clip").fit(score, y, data.weight).predict
        )

    return _each_class(data, frame, fit)


def mcgrad(data: Dataset, frame: pd.DataFrame, is_tuned: bool = False) -> Predictor:
    levels, numbers = _by_type(data.X)
    columns = {
        "categorical_feature_column_names": levels,
        "numerical_feature_column_names": numbers,
    }
    model = methods.MCGrad() if data.task == "binary" else methods.RegressionMCGrad()
    arguments = frame.assign(_y=data.y), "_score0", "_y"
    if is_tuned:
        from mcgrad.tuning import tune_mcgrad_params

        model = tune_mcgrad_params(model, *arguments, **columns)[0]
    else:
        model.fit(*arguments, **columns)
    return lambda new: model.predict(new, "_score0", **columns)


def calibrator(name: str, data: Dataset, frame: pd.DataFrame) -> Predictor:
    """One of probmetrics' calibrators, which read the scores alone."""
    from probmetrics.calibrators import get_calibrator

    model = get_calibrator(name).fit(_scores(frame), data.y)
    return lambda new: model.predict_proba(_scores(new))


def _as_categories(frame: pd.DataFrame) -> dict:
    return {name: frame[name].astype("category").dtype for name in _by_type(frame)[0]}


def hkrr(data: Dataset, frame: pd.DataFrame) -> Predictor:
    """HKRR on each level or third of the data set's named groups."""
    cuts = {
        name: np.nanquantile(frame[name], [1 / 3, 2 / 3])
        for name in _by_type(frame[data.subgroups])[1]
    }

    types = _as_categories(frame)

    def codes(rows: pd.DataFrame, name: str) -> np.ndarray:
        return (
            np.searchsorted(cuts[name], rows[name])
            if name in cuts
            else rows[name].astype(types[name]).cat.codes.to_numpy()
        )

    groups = [
        (name, code)
        for name in data.subgroups
        for code in np.unique(codes(frame, name))
    ]

    def members(rows: pd.DataFrame) -> list[list[int]]:
        return [
            np.flatnonzero(codes(rows, name) == code).tolist() for name, code in groups
        ]

    model = MulticalibrationPredictor("HKRR")
    # The package has no defaults, and makes a Python pass over the rows for each
    # group and score range, so it gets few sweeps.
    options = {
        "alpha": 0.1,
        "lambda": 0.1,
        "max_iter": 3,
        "randomized": False,
        "use_oracle": False,
    }
    model.fit(_scores(frame), data.y, members(frame), options)
    # It looks each row up in each group, which takes hours unless groups are sets.
    return lambda new: model.predict(_scores(new), list(map(set, members(new))))


def boosted(data: Dataset, frame: pd.DataFrame) -> Predictor:
    """Default LightGBM from the base score, stopped early on a fifth of the rows."""
    objective, to_raw, to_mean = {
        "binary": ("binary", lambda p: logit(p.clip(1e-6, 1 - 1e-6)), expit),
        "multiclass": (
            "multiclass",
            lambda p: np.log(p.clip(1e-6)),
            lambda r: softmax(r, axis=1),
        ),
        "count": ("poisson", lambda p: np.log(p.clip(1e-6)), np.exp),
        "regression": ("regression", np.array, np.array),
    }[data.task]
    start, cut = to_raw(_scores(frame)), int(0.8 * len(frame))
    types = _as_categories(frame)
    frame = frame.astype(types)

    def rows(part: slice) -> lightgbm.Dataset:
        weight = None if data.weight is None else data.weight[part]
        return lightgbm.Dataset(
            frame[part], data.y[part], weight=weight, init_score=start[part]
        )

    options = {
        "objective": objective,
        "num_class": start[0].size,
        "verbose": -1,
        "early_stopping_round": 20,
    }
    model = lightgbm.train(
        options, rows(slice(cut)), 2000, valid_sets=[rows(slice(cut, None))]
    )
    return lambda new: to_mean(
        to_raw(_scores(new)) + model.predict(new.astype(types), raw_score=True)
    )


def ours(data: Dataset, frame: pd.DataFrame) -> Predictor:
    options = {"score_column": _score_names(frame), "random_state": 0}
    if data.has_classes:
        model = MulticalibratedClassifier(**options).fit(frame, data.y)
        columns = 1 if data.task == "binary" else slice(None)
        return lambda new: model.predict_proba(new)[:, columns]
    loss = "poisson" if data.task == "count" else "squared_error"
    return (
        MulticalibratedRegressor(loss=loss, **options)
        .fit(frame, data.y, data.weight)
        .predict
    )


_ALL = ("binary", "multiclass", "regression", "count")
# Each method, and the tasks that it can do.
METHODS = {
    "nothing": (nothing, _ALL),
    "sigmoid": (sigmoid, ("binary", "multiclass")),
    "isotonic": (isotonic, _ALL),
    "HKRR": (hkrr, ("binary",)),
    "LightGBM": (boosted, _ALL),
    "MCGrad": (mcgrad, ("binary", "regression")),
    "MCGrad, tuned": (partial(mcgrad, is_tuned=True), ("binary", "regression")),
    "temperature": (partial(calibrator, "temp-scaling"), ("multiclass",)),
    "vector scaling": (partial(calibrator, "svs"), ("multiclass",)),
    "matrix scaling": (partial(calibrator, "sms"), ("multiclass",)),
    "skmc": (ours, _ALL),
}


def mcgrad_error(
    X: pd.DataFrame, y: np.ndarray, score: np.ndarray, task: str = "binary"
):
    """Return MCGrad's own measure of multicalibration over the columns of X."""
    levels, numbers = _by_type(X)
    # It pools missing values and all but three levels, which fails on a categorical.
    pooled = [name for name in levels if X[name].hasnans or X[name].nunique() > 3]
    X = X.astype(dict.fromkeys(pooled, object))
    return metrics.MulticalibrationError(
        X.assign(_y=y, _score=score),
        "_y",
        "_score",
        categorical_segment_columns=levels or None,
        numerical_segment_columns=numbers or None,
        outcome_type="classification" if task == "binary" else "regression",
    )
