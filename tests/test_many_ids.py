"""Offsets for columns that have more categories than there are bins."""

import sqlite3

import dask.dataframe as dd
import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import skmc
from skmc._binning._ids import band_offsets
from skmc._boosting import _id_offsets


def shops(n=20_000, n_ids=800, spread=1.0, seed=0):
    """Return X, y and each row's effect, which the score lacks."""
    effects = np.random.default_rng(0).normal(0, spread, n_ids)
    rng = np.random.default_rng(seed + 1)
    shop, score = rng.integers(0, n_ids, n), rng.normal(size=n)
    X = pd.DataFrame({"shop": [f"s{each}" for each in shop], "score": score})
    return X, score + effects[shop] + rng.normal(0, 2, n), effects[shop]


def repair(X, y, weight=None, groups=None, **options):
    model = skmc.MulticalibratedRegressor(score_column="score", random_state=0)
    return model.set_params(**options).fit(X, y, weight, groups=groups)


def share_of_bayes_gain(model, X, y, change=lambda X: X, **world):
    """Compare with the posterior mean under the true prior, on new rows."""
    sums = (y - X["score"]).groupby(X["shop"]).agg(["sum", "count"])
    new, _, effect = shops(seed=1, **world)
    best = new["shop"].map(sums["sum"] / (sums["count"] + 4)).fillna(0)
    found = model.predict(change(new)) - new["score"]
    gains = [np.mean(effect**2 - (effect - each) ** 2) for each in (found, best)]
    return gains[0] / gains[1]


@pytest.fixture(scope="module")
def fitted():
    X, y, _ = shops()
    return repair(X, y)


@pytest.mark.parametrize("n_ids", [800, 15_000])
@pytest.mark.parametrize("options", [{}, {"ensemble": False}], ids=str)
def test_offsets_gain_nearly_what_bayes_offsets_do(n_ids, options):
    X, y, _ = shops(n_ids=n_ids)
    model = repair(X, y, **options)
    assert share_of_bayes_gain(model, X, y, n_ids=n_ids) > 0.9
    assert "an offset for each 'shop'" in model.summary()
    assert model.features_ == ["shop"] and "Left out" not in model.summary()


def test_whole_numbers_are_ids_if_their_title_says_so():
    def numbered(X):
        return X.assign(shop=X["shop"].str[1:].astype(int)).rename(columns=titles)

    X, y, _ = shops()
    titles = {"shop": "shop_id"}
    assert share_of_bayes_gain(repair(numbered(X), y), X, y, numbered) > 0.9
    titles = {"shop": "income"}
    assert "an offset" not in repair(numbered(X), y).summary()


def test_ids_that_say_nothing_or_are_the_groups_get_no_offsets():
    X, y, _ = shops(spread=0)
    assert_allclose(repair(X, y).predict(X), X["score"], atol=0.05)
    X, y, _ = shops()
    model = repair(X, y, groups=X["shop"])
    assert len(model._repair.features.codings) <= 1
    assert np.std(model.predict(X) - X["score"]) < 0.1


def test_the_units_of_y_and_of_the_weights_do_not_matter(fitted):
    X, y, _ = shops()
    scaled = repair(X.assign(score=1e6 * X["score"]), 1e6 * y, np.full(len(y), 1e-3))
    found = scaled.predict(X.assign(score=1e6 * X["score"])) / 1e6
    assert_allclose(found, fitted.predict(X), atol=1e-3)


def test_an_unseen_or_missing_id_gets_no_offset():
    X, y, _ = shops(n_ids=15_000)
    new = pd.DataFrame({"shop": ["new", None], "score": 0.5})
    assert_allclose(repair(X, y).predict(new), 0.5, atol=0.05)


def test_two_crossed_columns_of_counts_and_their_total():
    rng, n = np.random.default_rng(0), 30_000
    user, item = rng.integers(0, 500, (2, n))
    rate = np.exp(rng.normal(0, 0.8, 500)[user] + rng.normal(0, 0.8, 500)[item])
    X = pd.DataFrame({"user_id": user, "item_id": item, "score": 2.0})
    y = rng.poisson(rate)
    predicted = repair(X, y, loss="poisson").predict(X)
    assert np.std(np.log(predicted / rate)) < 0.25
    assert predicted.sum() == pytest.approx(y.sum())


def test_each_of_several_classes_gets_its_offsets():
    rng, n = np.random.default_rng(0), 20_000
    shop = rng.integers(0, 600, n)
    truth = softmax(rng.normal(size=(600, 3))[shop], axis=1)
    y = (truth.cumsum(axis=1) > rng.random((n, 1))).argmax(axis=1)
    X = pd.DataFrame({"shop": pd.Categorical(shop)})
    model = skmc.MulticalibratedClassifier(random_state=0).fit(X, y)
    assert np.mean((model.predict_proba(X) - truth) ** 2) < 0.15 * truth.var()


def test_both_ends_of_an_interval_have_their_own_offsets(tmp_path):
    X, y, _ = shops(spread=3)
    model = skmc.MulticalibratedIntervals(score_column="score", random_state=0)
    skmc.save(model.fit(X, y), tmp_path / "a.skmc")
    new, y, _ = shops(spread=3, seed=1)
    low, high = skmc.load(tmp_path / "a.skmc").predict_interval(new).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(0.9, abs=0.02)
    assert np.mean(high - low) < 9  # it is 11.9 without the shops, and 6.6 at best


def test_on_dask_the_offsets_come_from_all_shards(monkeypatch):
    monkeypatch.setattr("skmc._boosting._shards.SHARD_ROWS", 7000)
    X, y, _ = shops(n_ids=5000)
    frame = dd.from_pandas(X.assign(y=y), 4)
    model = repair(frame[["shop", "score"]], frame["y"])
    assert share_of_bayes_gain(model, X, y, n_ids=5000) > 0.9


def test_offsets_are_saved_explained_and_exported(fitted, tmp_path):
    X = shops(300, seed=1)[0]
    X.loc[:1, "shop"] = "it's new", None
    expected = fitted.predict(X)
    skmc.save(fitted, tmp_path / "a.skmc")
    assert_array_equal(skmc.load(tmp_path / "a.skmc").predict(X), expected)
    parts = fitted.explain(X)
    assert list(parts) == ["overall", "shop", "score"]
    assert_allclose(parts.sum(axis=1), expected - X["score"], atol=1e-9)

    database = sqlite3.connect(":memory:")
    X.to_sql("sales", database, index=False)
    query = skmc.export.to_sql(fitted, "sales", dialect="sqlite")
    assert_allclose(pd.read_sql(query, database)["repaired"], expected)
    database.close()
    with duckdb.connect() as database:
        database.register("sales", X.astype({"shop": object}))
        found = database.sql(skmc.export.to_sql(fitted, "sales")).df()
    assert_allclose(found["repaired"], expected)
    graph = skmc.export.to_onnx(fitted).SerializeToString()
    inputs = {"shop": X[["shop"]].fillna("<NA>").values, "score": X[["score"]].values}
    assert_allclose(
        onnxruntime.InferenceSession(graph).run(None, inputs)[0][:, 0], expected
    )


def test_bands_keep_small_offsets_and_rare_large_ones():
    offsets = np.random.default_rng(0).normal(size=(1, 50_000))
    offsets[0, :3] = 40, -25, 10
    bins, values = band_offsets(offsets)
    assert bins.min() == 1 and bins.max() < 254 and values[0, 0] == 0
    assert np.abs(values[0, bins] - offsets[0]).max() < 0.5
    assert np.std(values[0, bins] - offsets[0]) < 0.05


def test_a_networks_summary_says_what_it_pooled():
    X, y, _ = shops(3000, 300)
    model = skmc.SizeRegularizedMLP(sizes=[1], random_state=0).fit(X, y)
    assert "of the 300 categories of 'shop'" in " ".join(model.summary().split())


def test_a_rate_table_cuts_integer_postcodes_into_ranges():
    X, y, _ = shops(6000, 400)
    numbers = X.pop("shop").str[1:].astype(int)
    y += numbers >= 200

    def n_rows(**column):
        model = repair(X.assign(**column), y, auditors="offsets", cv=2)
        return len(skmc.export.to_table(model))

    assert 2 < n_rows(postcode=numbers) < 40
    assert n_rows(postcode=numbers.astype("category")) > 400
    assert n_rows(shop_id=numbers) > 400
    default = repair(X.assign(postcode=numbers), y, cv=2, max_rounds=1)
    assert "an offset for each 'postcode'" in default.summary()


def test_a_rate_table_lists_each_id_once():
    X, y, _ = shops()
    model = repair(X, y, auditors="offsets")
    assert share_of_bayes_gain(model, X, y) > 0.9
    table = skmc.export.to_table(model).set_index("condition")["addend"]
    X = X[:50].assign(shop=[*X["shop"][:49], "new"])
    groups = [*("shop = " + X["shop"][:49]), "shop is unseen or missing"]
    by_hand = X["score"] + table["all rows"] + table[groups].to_numpy()
    assert_allclose(by_hand, model.predict(X))
    with duckdb.connect() as database:
        database.register("sales", X.astype({"shop": object}))
        found = database.sql(skmc.export.to_sql(model, "sales")).df()
    assert_allclose(found["repaired"], by_hand)


@pytest.mark.parametrize("auditors", ["trees", "segments", "linear"])
def test_offsets_leave_the_earlier_corrections_as_they_were(auditors, monkeypatch):
    X, y, _ = shops(8000, 400, spread=2)
    rng = np.random.default_rng(0)
    X["ad"] = pd.Categorical(rng.integers(400, size=len(X)))
    X["date"] = pd.to_datetime(rng.integers(5, size=len(X)), unit="D")
    # The corrections must read the score, with the date and without.
    y += 3 * np.sin(3 * X["score"]) + 2 * X["score"] * (X["date"].dt.day == 2)
    y += rng.normal(0, 2, 400)[X["ad"]]
    options = {"auditors": auditors, "cv": 2, "max_rounds": 1}
    with_offsets = [*repair(X, y, **options).staged_predict(X)]
    monkeypatch.setattr(_id_offsets, "_LEAST_GAIN", np.inf)
    without = [*repair(X, y, **options).staged_predict(X)]
    assert len(with_offsets) == len(without) + 2
    assert_array_equal(with_offsets[:-2], without)
