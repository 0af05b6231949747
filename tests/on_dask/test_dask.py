import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss

import skmc
from skmc import (
    MCAuditor,
    MulticalibratedClassifier,
    MulticalibratedRegressor,
    audit,
    compare,
)
from skmc._boosting import _shards
from skmc._frames import _dask
from skmc.auditors._summed_trees import add_by_leaf
from skmc.cli import main
from skmc.metrics import _grouped_rows
from tests._tools import slow

COLUMNS = ["sex", "region", "age", "score"]


@pytest.fixture(scope="module")
def cluster():
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(n_workers=2, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def rows(fresh):
    """Sorted rows, so that no partition is like the others."""
    rng = np.random.default_rng(0)
    frame = fresh.data.assign(
        y=fresh.target,
        w=rng.integers(3, size=20_000),
        person=rng.integers(5000, size=20_000),
    )
    return frame.astype({"region": str}).sort_values(["region", "y"], ignore_index=True)


def lazy(frame):
    return dd.from_pandas(frame, npartitions=6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sample_weight": "w", "outcome": "count"},
        slow({"groups": "person", "outcome": "continuous"}),
        {"score_scale": "rank"},
        {"relative_tolerance": 0.1, "test_against": "tolerance", "groups": "person"},
    ],
    ids=str,
)
def test_an_audit_equals_the_one_in_memory(options, rows):
    # The filter empties a partition.
    kept = [
        frame[(frame["y"] == 0) | (frame["region"] != "south") | (frame["w"] > 9)]
        for frame in (rows, lazy(rows))
    ]
    expected, found = (
        audit(f, f["y"], f["score"], subgroups=COLUMNS[:3], **options) for f in kept
    )
    assert_frame_equal(found.segments, expected.segments, atol=1e-10)
    assert found.upper_bound == pytest.approx(expected.upper_bound)
    assert_frame_equal(found.measures, expected.measures)


def test_measures_of_many_rows_come_from_a_sample_and_say_so(rows, monkeypatch):
    monkeypatch.setattr(_grouped_rows, "_MAX_GATHERED", 5000)
    expected, found = (
        audit(f[["sex"]], f["y"], f["score"]) for f in (rows, lazy(rows))
    )
    assert "drawn at random" in found.notes[-1]
    assert_frame_equal(
        found.measures[["n", "ratio"]], expected.measures[["n", "ratio"]]
    )
    assert_allclose(found.measures["auc"], expected.measures["auc"], atol=0.03)


def test_heavy_tails_and_several_classes_are_judged_as_in_memory(rows):
    rng = np.random.default_rng(0)
    rows["amount"] = rows["score"] * rng.pareto(1.5, 20_000)
    rows["grade"] = rows["y"] * rng.integers(1, 3, 20_000)
    rows["p0"], rows["p1"], rows["p2"] = 1 - rows["score"], *[rows["score"] / 2] * 2
    for y, score in ("amount", "score"), ("grade", ["p0", "p1", "p2"]):
        expected, found = (
            audit(f[["sex"]], f[y], f[score]) for f in (rows, lazy(rows))
        )
        assert_frame_equal(found.segments, expected.segments, atol=1e-10)
        assert found.notes == expected.notes


@pytest.mark.slow
def test_a_cluster_audits_fits_and_predicts(cluster, rows, gap, monkeypatch):
    monkeypatch.setattr(_shards, "SHARD_ROWS", 12_000)
    frame, model = (
        lazy(rows),
        MulticalibratedClassifier(score_column="score", random_state=0),
    )
    in_memory = log_loss(
        gap.target, model.fit(rows[COLUMNS], rows["y"]).predict_proba(gap.data)
    )
    with Client(cluster):
        after = model.fit(frame[COLUMNS], frame["y"]).predict_proba(frame[COLUMNS])
        result = compare(frame[COLUMNS], frame["y"], frame["score"], after)
        assert_array_equal(after.compute(), model.predict_proba(rows[COLUMNS]))
    assert log_loss(gap.target, model.predict_proba(gap.data)) < 1.003 * in_memory
    assert result.before.violation == pytest.approx(
        audit(rows[COLUMNS], rows["y"], rows["score"]).violation
    )
    assert result.loss_change_high < 0


def shops(n, seed):
    """Ten of a hundred shops are off by too little for a sample to show."""
    rng = np.random.default_rng(seed)
    shop, margin = rng.integers(100, size=n), rng.normal(size=n)
    truth = expit(margin + 0.4 * (shop < 10) * (-1) ** shop)
    X = pd.DataFrame({"shop": pd.Categorical(shop), "score": expit(margin)})
    return X.assign(size=rng.normal(size=n), y=rng.random(n) < truth), truth


@pytest.mark.parametrize(
    ("options", "least"),
    [
        ({}, 0.7),
        ({"monotonic_score": True, "monotonic_cst": {"size": 1}}, 0.5),
        ({"auditors": "offsets"}, 0.5),
        ({"auditors": "segments", "ensemble": False}, 0.5),
    ],
    ids=str,
)
def test_all_rows_show_what_the_sample_cannot(options, least, monkeypatch):
    monkeypatch.setattr(_shards, "SHARD_ROWS", 10_000)
    frame, (new, truth) = lazy(shops(200_000, 0)[0]), shops(5000, 1)
    model = MulticalibratedClassifier(score_column="score", random_state=0, **options)
    model.fit(frame.drop(columns="y"), frame["y"])
    before, after = new["score"], model.predict_proba(new)[:, 1]
    assert 1 - np.mean((after - truth) ** 2) / np.mean((before - truth) ** 2) > least


@pytest.mark.slow
def test_many_rows_of_classes_quantiles_and_time(rows, monkeypatch):
    monkeypatch.setattr(_shards, "SHARD_ROWS", 5000)
    rng, is_female = np.random.default_rng(0), rows["sex"] == "female"
    rows["day"] = rng.integers(30, size=len(rows))
    rows["amount"] = rng.normal(2.0 * (rows["day"] == 29), 1 + is_female)
    rows["grade"] = np.minimum(rng.integers(3, size=len(rows)) + is_female, 2)
    frame, new = lazy(rows), pd.DataFrame({"sex": ["female", "male"], "day": 40})
    grades = MulticalibratedClassifier(random_state=0).fit(
        frame[["sex"]], frame["grade"]
    )
    expected = np.array([[0, 1, 2], [1, 1, 1]]) / 3
    assert_allclose(grades.predict_proba(new[["sex"]]), expected, atol=0.03)
    model = MulticalibratedRegressor(loss="quantile", quantile=0.9, random_state=0)
    model.fit(frame[["sex", "day"]], frame["amount"])
    assert_allclose(model.predict(new), [2.7, 1.4], atol=0.2)
    assert (model.predict(new.assign(day=29)) > model.predict(new) + 1).all()


def test_the_histogram_kernel_equals_its_twin(rng):
    codes = rng.integers(256, size=(6, 500), dtype=np.uint8)
    leaves, drawn = rng.integers(3, size=500, dtype=np.uint8), np.array([5, 0, 2, 1, 4])
    pairs, expected = rng.normal(size=500) + 1j, np.zeros((3, 5, 256), complex)
    for slot, column in enumerate(drawn):
        np.add.at(expected[:, slot], (leaves, codes[column]), pairs)
    sums = np.ones_like(expected)
    add_by_leaf(codes[:5], codes[5], leaves, drawn, pairs, sums)
    assert_allclose(sums, expected + 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"max_rounds": 0}, {"monotonic_score": True}, {"repair_groups": ["sex"]}],
)
def test_a_fit_on_many_rows_is_saved_and_served_like_any(
    options, rows, tmp_path, monkeypatch
):
    monkeypatch.setattr(_shards, "SHARD_ROWS", 2000)
    frame, X = lazy(rows), rows[COLUMNS]
    model = MulticalibratedClassifier(score_column="score", random_state=0, **options)
    predicted = model.fit(frame[COLUMNS], frame["y"]).predict_proba(X)
    assert log_loss(rows["y"], predicted) < log_loss(rows["y"], rows["score"])
    skmc.save(model, tmp_path / "model.skmc")
    assert_array_equal(skmc.load(tmp_path / "model.skmc").predict_proba(X), predicted)


def test_a_shuffle_in_several_stages_keeps_each_group_whole(rows, monkeypatch):
    monkeypatch.setattr(_dask, "_MAX_WAYS", 2)
    found, expected = (
        audit(f, f["y"], f["score"], subgroups=["sex"], groups="person").segments
        for f in (lazy(rows), rows)
    )
    assert_frame_equal(found, expected, atol=1e-10)


def test_totals_weights_and_groups(rows):
    frame = lazy(rows)
    model = MulticalibratedRegressor(
        score_column="score", loss="poisson", bounds=None, repair_groups=["sex"]
    )
    model.fit(frame[COLUMNS], 3 * frame["y"], frame["w"], groups=frame["person"])
    assert_allclose(
        rows["w"] @ model.predict(frame[COLUMNS]).compute(), 3 * rows["w"] @ rows["y"]
    )


def test_a_late_column_is_found_in_rows_that_are_sorted_by_the_label(rows):
    rows = rows.sort_values("y", ignore_index=True)
    rows["paid"] = rows["y"] * (1.0 + rows["person"])
    frame = dd.concat([lazy(rows[rows["y"] == label]) for label in (0, 1)])
    with pytest.raises(ValueError, match="'paid' alone removes"):
        audit(frame[["sex", "paid"]], frame["y"], frame["score"])


def test_a_frozen_model_with_text_labels_predicts_lazily(rows):
    rows = rows.assign(y=np.where(rows["y"], "yes", "no"))
    frame, frozen = (
        lazy(rows),
        FrozenEstimator(LogisticRegression().fit(rows[["score"]], rows["y"])),
    )
    model = MulticalibratedClassifier(frozen).fit(frame[["score"]], frame["y"])
    assert_array_equal(
        model.predict(frame[["score"]]).compute(), model.predict(rows[["score"]])
    )
    bad = model.predict(frame[["score"]] * np.nan)  # nothing runs yet
    with pytest.raises(ValueError, match="NaN"):
        bad.compute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda f: MulticalibratedRegressor(Ridge()).fit(f[["age"]], f["y"]),
            "FrozenEstimator",
        ),
        (lambda f: audit(f, np.zeros(20_000), f["score"]), "y is in memory"),
        (
            lambda f: audit(f, f["y"].repartition(npartitions=2), f["score"]),
            "partitions differ",
        ),
        (lambda f: audit(f, f["y"], f["score"], auditors="trees"), "in memory"),
    ],
)
def test_what_dask_cannot_do_is_named(call, message, rows):
    with pytest.raises(ValueError, match=message):
        call(lazy(rows))


@pytest.mark.slow
def test_the_command_line_reads_a_folder(cluster, rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    lazy(rows[COLUMNS].assign(y=np.where(rows["y"], "Yes", "no"))).to_parquet(
        "in", write_index=False
    )
    columns, scheduler = (
        ["in", "--label", "y", "--score", "score"],
        ["--scheduler", cluster.scheduler_address],
    )
    assert main(["audit", *columns, "--json", *scheduler]) == 0
    expected = audit(rows[COLUMNS], rows["y"], rows["score"]).violation
    assert json.loads(capsys.readouterr().out)["violation"] == pytest.approx(expected)
    assert main(["fit", *columns, "-o", "model"]) == 0
    assert (
        main(["apply", "model", "in", "-o", "out", *scheduler])
        == main(["apply", "model", "in", "-o", "out.csv"])
        == 0
    )
    assert_allclose(
        pd.read_parquet("out")["repaired"], pd.read_csv("out.csv")["repaired"]
    )
    assert list(pd.read_parquet("out")) == [*COLUMNS, "y", "repaired"]


def test_a_folder_with_classes_and_gaps(rows, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rest = (1 - rows["score"]) / 2
    table = rows[["sex"]].assign(
        y=np.where(rows["y"], "c", np.where(rows["age"] % 2, "a", "b")),
        p_c=rows["score"].mask(rows.index < 7),
        p_a=rest,
        p_b=rest,
    )
    lazy(table).to_parquet("in", write_index=False)
    command = "audit in --label y --score p_c p_a p_b --json --skip-missing"
    assert main(command.split()) == 0
    out, err = capsys.readouterr()
    expected = audit(table["sex"][7:], table["y"][7:], table[["p_a", "p_b", "p_c"]][7:])
    assert json.loads(out)["violation"] == pytest.approx(expected.violation)
    assert "7 row(s) lack a value" in err


def test_rows_that_moved_apart_are_refused(rows):
    frame = lazy(rows)
    moved = frame.map_partitions(lambda part: part[::-1])
    with pytest.raises(ValueError, match="X and y differ in their index"):
        audit(moved[COLUMNS], frame["y"], moved["score"])
    shuffled = frame.shuffle("person")
    with pytest.raises(ValueError, match="one run of a shuffle"):
        audit(shuffled, shuffled["y"], shuffled["score"].values, subgroups=[])


def test_the_ways_to_say_how_rows_match_are_accepted(rows):
    expected = pytest.approx(audit(rows["sex"], rows["y"], rows["score"]).violation)
    frame = lazy(rows)
    y = frame["y"].reset_index(drop=True).to_dask_array()
    assert audit(frame[["sex"]], y, frame["score"]).violation == expected
    kept = frame.shuffle("person").persist()
    assert audit(kept[["sex"]], kept["y"], kept["score"].values).violation == expected


def test_columns_of_one_shuffled_frame_stay_in_step(rows):
    frame = lazy(rows).shuffle("person")
    found = audit(frame, frame["y"], frame["score"], subgroups=["sex"])
    expected = audit(rows, rows["y"], rows["score"], subgroups=["sex"])
    assert found.violation == pytest.approx(expected.violation)


def test_columns_that_nothing_needs_are_not_read(rows):
    asked = set()

    def read(start, columns=None):
        asked.update(columns or rows)
        return rows[start::2][columns or list(rows)]

    frame = dd.from_map(read, [0, 1], meta=rows[:0])
    audit(frame, frame["y"], frame["score"], subgroups=[0], sample_weight="w")
    model = MulticalibratedClassifier(score_column="score", features=["sex"])
    assert model.fit(frame, frame["y"]).n_features_in_ == rows.shape[1]
    assert asked == {"sex", "y", "score", "w"}


@pytest.mark.parametrize("other", [float, str])
def test_a_value_is_one_value_in_partitions_of_other_types(other, rows):
    rows = rows.assign(plan=rows["person"] % 3)
    parts = [rows[::2], rows[1::2].astype({"person": other, "plan": other})]
    frame = dd.from_map(
        lambda at: parts[at], [0, 1], meta=rows[:0], enforce_metadata=False
    )
    found, expected = (
        audit(X, X["y"], X["score"], subgroups=["plan"], groups="person").segments
        for X in (frame, rows)
    )
    assert_allclose(np.sort(found["effective_n"]), np.sort(expected["effective_n"]))


def test_the_scorer_gives_what_it_gives_in_memory(rows):
    X = rows[[*COLUMNS, "w"]]
    model = MulticalibratedClassifier(score_column="score").fit(X, rows["y"])
    scorer = MCAuditor(["sex"], weight_column="w", classes=[1, 0])
    expected = scorer(model, X, rows["y"])
    assert scorer(model, lazy(X), lazy(rows["y"])) == pytest.approx(expected)


def test_copies_share_a_fold(fresh):
    X = fresh.data[:500].assign(score=fresh.probability[:500], noise=range(500))
    X, y = pd.concat([X] * 6), pd.Series(np.tile(fresh.target[:500], 6))
    X = X.reset_index(drop=True)
    model = MulticalibratedClassifier(score_column="score", random_state=0)
    found = model.fit(lazy(X), lazy(y)).predict_proba(X)[:, 1]
    assert np.abs(found - X["score"]).mean() < 0.05


def test_a_fraction_is_one_group_in_partitions_of_either_width():
    rows = pd.DataFrame({"dose": [0.1, 0.7] * 50, "y": [0, 1, 1, 0] * 25, "score": 0.5})
    parts = [rows, rows.astype({"dose": "float32"})]
    both = dd.from_map(
        lambda at: parts[at], [0, 1], meta=rows[:0], enforce_metadata=False
    )
    segments = audit(both[["dose"]], both.y, both.score).segments
    assert sorted(segments.n) == [100, 100, 200]


def test_the_scorer_takes_a_model_that_knows_no_dask(rng):
    frame = pd.DataFrame({"a": rng.integers(4, size=900), "y": rng.random(900) > 0.5})
    model = LogisticRegression().fit(frame[["a"]], frame.y)
    on_dask, scorer = dd.from_pandas(frame, 3), MCAuditor()
    expected = scorer(model, frame[["a"]], frame.y)
    assert scorer(model, on_dask[["a"]], on_dask.y) == pytest.approx(expected)


def test_a_copied_folder_keeps_long_ids_and_levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = pd.array([2**60 + 1, None] * 20, "Int64")
    frame = pd.DataFrame({"id": ids, "g": pd.Categorical(["a", "b"] * 20), "s": 0.5})
    (tmp_path / "in").mkdir()
    frame.to_parquet("in/a.parquet")
    model = MulticalibratedRegressor(score_column="s").fit(frame[["s"]], np.arange(40))
    skmc.save(model, "model")
    assert main(["apply", "model", "in", "-o", "out"]) == 0
    copy = pd.read_parquet("out/part.0.parquet")
    assert int(copy["id"][0]) == 2**60 + 1
    assert copy["g"].tolist() == frame["g"].tolist()
