"""Columns of vectors, in audits, repairs and networks."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.model_selection import TimeSeriesSplit

import skmc
from skmc._binning._embeddings import MAX_POINTS, distinct_rows
from skmc._binning._neighbours import fit_neighbours, largest_in_rows, neighbour_means
from skmc.cli import main


def topics(n=4000, effect=1.0, length=40, seed=0):
    """Return X, y, the true chances and the topics. The score lacks the topic."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    centres, effects = fixed.normal(size=(12, length)), fixed.normal(size=12)
    topic, margin = rng.integers(0, 12, n), rng.normal(size=n)
    vectors = (centres[topic] + 0.5 * rng.normal(size=(n, length))).astype(np.float32)
    truth = expit(margin + effect * effects[topic])
    X = pd.DataFrame({"text": list(vectors), "score": expit(margin)})
    return X, rng.random(n) < truth, truth, topic


def repair(X, y, **options):
    model = skmc.MulticalibratedClassifier(score_column="score", random_state=0)
    return model.set_params(**options).fit(X, y)


def error_left(model, effect=1.0, **options):
    X, _, truth, _ = topics(effect=effect, seed=1, **options)
    after = np.mean((model.predict_proba(X)[:, 1] - truth) ** 2)
    return after / np.mean((X["score"] - truth) ** 2)


@pytest.fixture(scope="module")
def fitted():
    return repair(*topics()[:2])


def test_a_repair_removes_most_of_the_error_of_topics(fitted):
    assert error_left(fitted) < 0.15
    assert fitted.features_ == ["text"] and "Left out" not in fitted.summary()
    assert "An embedding is read through numbers" in fitted.summary()


@pytest.mark.parametrize(
    "options",
    [{"ensemble": False}, {"cv": TimeSeriesSplit(3)}, {"auditors": "linear"}],
    ids=str,
)
def test_other_options_use_the_embedding_too(options):
    assert error_left(repair(*topics()[:2], **options)) < 0.3


def test_vectors_that_say_nothing_do_no_harm_even_if_rows_repeat():
    X, y, _, _ = topics(1500, effect=0)
    model = repair(pd.concat([X] * 3), np.tile(y, 3))
    new = topics(effect=0, seed=1)[0]
    assert np.abs(model.predict_proba(new)[:, 1] - new["score"]).mean() < 0.02
    assert not model._repair.features.embeddings and "chance: 'text'" in model.summary()


def test_coordinates_are_compared_by_distance():
    rng = np.random.default_rng(0)
    places = rng.uniform(40, 50, (6000, 2))
    truth = np.sin(places[:, 0]) * np.cos(places[:, 1])
    X = pd.DataFrame({"place": places.tolist(), "score": 0.0})
    model = skmc.MulticalibratedRegressor(score_column="score", random_state=0)
    model.fit(X[:4000], truth[:4000] + rng.normal(0, 0.5, 4000))
    assert np.mean((model.predict(X[4000:]) - truth[4000:]) ** 2) < 0.1 * truth.var()


def test_each_class_is_corrected_by_its_own_residuals():
    X, _, _, topic = topics(5000)
    rng = np.random.default_rng(0)
    margins = rng.normal(size=(5000, 4))
    truth = softmax(margins + rng.normal(size=(12, 4))[topic], axis=1)
    y = (truth.cumsum(axis=1) > rng.random((5000, 1))).argmax(axis=1)
    X[[*"abcd"]] = scores = softmax(margins, axis=1)
    model = repair(X[:4000], y[:4000], score_column=[*"abcd"], features=["text"])
    after = ((model.predict_proba(X[4000:]) - truth[4000:]) ** 2).mean()
    assert after < 0.25 * ((scores - truth) ** 2).mean()


def stored_as(X):
    vectors = np.stack(X["text"])
    fixed = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    yield X.assign(text=vectors.tolist())
    yield X.assign(text=[*map(tuple, vectors.tolist())])
    yield X.assign(text=pd.Series(list(torch.tensor(vectors)), X.index, object))
    yield X.assign(text=pd.arrays.ArrowExtensionArray(fixed))
    yield pa.table({"text": fixed, "score": X["score"].to_numpy()})
    yield pl.DataFrame({"text": vectors, "score": X["score"].to_numpy()})
    yield pl.DataFrame({"text": vectors.tolist(), "score": X["score"].to_numpy()})


def test_every_way_to_store_vectors_gives_the_same_predictions(fitted):
    X = topics(200, seed=1)[0]
    for same in stored_as(X):
        assert_array_equal(fitted.predict_proba(same), fitted.predict_proba(X))
    one_by_one = [fitted.predict_proba(X[at : at + 1])[0] for at in range(20)]
    assert_array_equal(one_by_one, fitted.predict_proba(X[:20]))


def test_missing_vectors_are_accepted_and_other_lengths_are_not(fitted):
    X = topics(3, seed=1)[0]
    gaps = X.assign(text=[None, X["text"][1], np.full(40, np.nan)])
    predicted = fitted.predict_proba(gaps)
    assert_array_equal(predicted[1], fitted.predict_proba(X)[1])
    assert_array_equal(predicted[:1], fitted.predict_proba(gaps[:1]))
    with pytest.raises(ValueError, match="vectors of 40 numbers at fit.*vectors of 3"):
        fitted.predict_proba(X.assign(text=list(np.eye(3))))


def test_ragged_lists_are_no_embedding():
    X, y, _, _ = topics(300)
    X["text"] = [[1.0] * (1 + at % 3) for at in range(300)]
    assert "nested values: 'text'" in repair(X, y).summary().replace("\n", " ")
    with pytest.raises(ValueError, match="vectors of one length"):
        repair(X, y, features=["text"])


def test_a_repair_is_saved_and_explained_but_not_exported(fitted, tmp_path):
    X = topics(50, seed=1)[0]
    skmc.save(fitted, tmp_path / "a.skmc")
    for copy in skmc.load(tmp_path / "a.skmc"), pickle.loads(pickle.dumps(fitted)):
        assert_array_equal(copy.predict_proba(X), fitted.predict_proba(X))
    parts = fitted.explain(X)
    assert parts.abs().mean().idxmax() == "text" and parts.shape == (50, 3)
    with pytest.raises(ValueError, match="neighbours of .*text"):
        skmc.export.to_sql(fitted, "rows")


def test_the_references_are_bounded_and_a_row_never_reads_its_own_residual():
    rng = np.random.default_rng(0)
    n = MAX_POINTS + 500
    vectors, folds = rng.normal(size=(n, 4)).astype(np.float32), np.arange(n) % 5
    terms = np.stack([rng.normal(size=(n, 1)), np.ones((n, 1))], axis=1)
    distinct = distinct_rows(vectors, np.ones(n, bool))
    model, columns = fit_neighbours("v", vectors, distinct, terms, folds)
    assert len(model.references) == MAX_POINTS
    terms[folds == 0, 0] *= -3
    changed = fit_neighbours("v", vectors, distinct, terms, folds)[1]
    assert_array_equal(changed[:, folds == 0], columns[:, folds == 0])
    assert (changed[-1, folds == 1] != columns[-1, folds == 1]).all()


@pytest.mark.parametrize(("width", "count"), [(2, 2), (130, 128), (999, 16)])
def test_the_kernels_equal_their_twins(width, count):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 300, (20, width)).astype(np.float32)
    nearest = largest_in_rows(values, count)
    assert_array_equal(nearest, np.argsort(-values, axis=1, kind="stable")[:, :count])

    sums = rng.random((width, 2, 3)) * (np.arange(width) % 3 < 2)[:, None, None]
    decay = rng.random((10, 2))
    means, third = neighbour_means(nearest, sums, decay)
    for row, references in enumerate(nearest):
        used = references[references % 3 < 2][:10]
        r, h = np.einsum("kr,kto->tro", decay[: len(used)], sums[used])
        assert_allclose(means[..., row], r / (h + 1))
        assert third[row] == used[:3][-1]


def test_an_audit_finds_a_cluster_in_one_group_and_marks_its_rows():
    X, _, _, topic = topics(6000, effect=0)
    rng = np.random.default_rng(0)
    X["channel"] = rng.choice(["web", "app"], 6000)
    is_wrong = (topic == 3) & (X["channel"] == "app").to_numpy()
    y = rng.random(6000) < np.where(is_wrong, 0.2, 1) * X["score"]
    report = skmc.audit(X, y, X["score"])
    worst = report.segments.iloc[0]
    assert report.verdict == "violated" and "text = cluster" in worst["segment"]
    rows = pickle.loads(pickle.dumps(report)).mask(worst, X)
    assert rows.sum() == worst["n"] and is_wrong[rows].mean() > 0.9
    order = rng.permutation(6000)
    shuffled = skmc.audit(X.iloc[order], y[order], X["score"].iloc[order])
    assert shuffled.p_value == pytest.approx(report.p_value)


def test_learned_audits_and_audits_on_dask_read_the_clusters():
    X, y, _, _ = topics()
    learned = skmc.audit(X, y, X["score"], auditors="trees", random_state=0)
    assert learned.verdict == "violated" and learned.leans_on.index[0] == "text"
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(X.assign(y=y), 3)
        report = skmc.audit(frame[["text"]], frame["y"], frame["score"])
    assert report.p_value == pytest.approx(skmc.audit(X, y, X["score"]).p_value)


def test_a_network_reads_the_numbers(tmp_path):
    X, y, _, _ = topics(length=10)
    model = skmc.SizeRegularizedMLPClassifier(sizes=[9], random_state=0).fit(X, y)
    assert error_left(model, length=10) < 0.4
    skmc.save(model, tmp_path / "a.skmc")
    expected = model.predict_proba(X)
    assert_array_equal(skmc.load(tmp_path / "a.skmc").predict_proba(X), expected)
    session = onnxruntime.InferenceSession(
        skmc.export.to_onnx(model).SerializeToString()
    )
    inputs = {"text": np.stack(X["text"]).astype(float), "score": X[["score"]].values}
    assert_allclose(session.run(None, inputs)[0], expected, atol=1e-5)


def test_the_command_reads_vectors_from_parquet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    X, y, truth, _ = topics()
    X.assign(y=y).to_parquet("a.parquet")
    columns = ["a.parquet", "--label", "y", "--score", "score"]
    main(["audit", *columns])
    assert "text = cluster" in capsys.readouterr().out
    assert main(["fit", *columns, "-o", "a.skmc"]) == 0
    assert main(["apply", "a.skmc", "a.parquet", "-o", "b.parquet"]) == 0
    after = np.mean((pd.read_parquet("b.parquet")["repaired"] - truth) ** 2)
    assert after < 0.15 * np.mean((X["score"] - truth) ** 2)
