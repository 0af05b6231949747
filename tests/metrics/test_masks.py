"""``AuditReport.mask`` finds a segment's rows in any X."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skmc import audit, compare
from skmc.exceptions import DataWarning
from skmc.metrics import AuditReport

N = 6000


@pytest.fixture(scope="module")
def world():
    rng = np.random.default_rng(3)
    X = pd.DataFrame(
        {
            "town": rng.choice(["a", "b", None], N),
            "income": np.where(rng.random(N) < 0.1, np.nan, rng.lognormal(size=N)),
            "day": pd.Timestamp("2020")
            + pd.to_timedelta(rng.integers(900, size=N), "D"),
            "kids": rng.choice([0, 1, 2, 4, 5], N, p=[0.5, 0.3, 0.12, 0.04, 0.04]),
        }
    )
    p = rng.uniform(0.2, 0.5, N)
    is_off = ((X["town"] == "a") & (X["kids"] == 0)).to_numpy()
    return X, rng.binomial(1, p + 0.4 * is_off), p, is_off


@pytest.fixture(scope="module")
def report(world):
    return pickle.loads(pickle.dumps(audit(*world[:3], max_depth=2)))


def test_every_name_marks_as_many_rows_as_the_report_counts(world, report):
    X = world[0].iloc[:, ::-1].assign(extra=1)
    groups = report.checks[report.checks["kind"] != "scores"]
    assert "small groups" in groups["kind"].tolist()
    for sizes in (
        pd.concat([report.segments, report.folded]).set_index("segment")["n"],
        report.measures["n"],
        groups.set_index("check")["n"],
    ):
        assert [report.mask(name, X).sum() for name in sizes.index] == sizes.tolist()


def test_a_segment_may_be_given_in_many_ways(world, report):
    X, *_, is_off = world
    table = report.segments
    for segment in 0, table.loc[0], table.head(1), next(table.itertuples()):
        assert_array_equal(report.mask(segment, X), is_off, strict=True)
    assert_array_equal(report.mask(0, X.to_numpy()), is_off)
    assert_array_equal(report.mask(0, X[["kids", "town"]][:7]), is_off[:7])
    assert report.mask(0, X[:0]).shape == (0,)
    result = compare(*world[:3], world[2] + 0.4 * is_off, max_depth=2)
    assert_array_equal(result.after.mask(table.loc[0], X), is_off)


def test_other_containers(world, report):
    X, y, p, is_off = world
    pl, dd = pytest.importorskip("polars"), pytest.importorskip("dask.dataframe")
    assert_array_equal(report.mask(0, pl.from_pandas(X)), is_off)
    lazy = dd.from_pandas(X.assign(y=y, p=p), npartitions=3)
    on_dask = audit(lazy[list(X)], lazy["y"], lazy["p"], max_depth=2)
    for each in report, on_dask:
        assert_array_equal(each.mask(0, lazy).compute(), is_off)
    with pytest.raises(ValueError, match="lacks the column 'kids'"):
        report.mask(0, lazy[["town"]])
    numbers = np.c_[X["town"] == "a", X["kids"]]
    of_array = audit(sparse.csr_array(numbers), y, p)
    for other in sparse.csr_array(numbers), np.c_[numbers, p], pd.DataFrame(numbers):
        assert_array_equal(of_array.mask(0, other), is_off)


def test_unseen_values_are_in_no_group_of_one_value(report):
    X = pd.DataFrame({"kids": [2, 3, 2.5, None, 9], "town": ["z", "a", None, "b", "a"]})
    assert report.mask("kids = 2", X).tolist() == [1, 0, 0, 0, 0]
    assert not report.mask("kids = 5", X).any()
    assert report.mask("town is missing", X).tolist() == [0, 0, 1, 0, 0]


def test_pooled_categories_and_names_that_look_alike(rng):
    shops = np.r_[np.arange(1000).repeat(8), np.arange(1000, 1200).repeat(2)]
    X = pd.DataFrame({"shop": [f"s{each}" for each in shops]})
    y, p = rng.binomial(1, 0.5, len(X)), np.full(len(X), 0.5)
    X.loc[:2000, "shop"] = "big"
    X.loc[len(X) - 1, "shop"] = "s1"
    X = pd.concat([X, pd.DataFrame({"shop": [f"t{i // 2}" for i in range(400)]})])
    report = audit(X, np.resize(y, len(X)), np.resize(p, len(X)))
    name = "shop is a rare level"
    assert report.mask(name, X).sum() == report.measures.loc[name, "n"]

    X = pd.DataFrame({"a": ["x and b = y", "x", "x"] * 99, "b": ["z", "y", "z"] * 99})
    X = X[:-2]
    report = audit(X, y[: len(X)], p[: len(X)])
    both = pd.concat([report.segments, report.folded])
    alike = both[both["segment"] == "a = x and b = y"]
    assert sorted(report.mask(row, X).sum() for _, row in alike.iterrows()) == [98, 99]
    with pytest.raises(ValueError, match="Several segments"):
        report.mask("a = x and b = y", X)


def test_mistakes_are_named(world, report):
    X = world[0]
    day = next(name for name in report.measures.index if "day" in name)
    zoned = X.assign(day=X["day"].dt.tz_localize("Asia/Tokyo"))
    for segment, rows, message in [
        ("town = A", X, "nearest are.*'town = a'"),
        ("town = a", X.rename(columns={"town": "Town"}), "'town'.*mean 'Town'"),
        ("town = a", X.to_numpy()[:, 1:], "had 4, and this one has 3"),
        (10_000, X, "no row 10000"),
        (report.segments, X, "one row"),
        (0, None, "X is None"),
        (day, zoned, "time zone"),
    ]:
        with pytest.raises(ValueError, match=message):
            report.mask(segment, rows)


def test_a_report_of_an_earlier_release_says_to_audit_again(world, report):
    state = replace(report).__getstate__() | {"_skmc_state_version": 2}
    del state["_masks"]
    old = AuditReport.__new__(AuditReport)
    old.__setstate__(state)
    with pytest.raises(ValueError, match="Audit again"):
        old.mask(0, world[0])


@pytest.mark.parametrize(
    "options",
    [{}, {"score_scale": "rank"}, {"notion": "multiaccuracy"}, {"auditors": "linear"}],
)
def test_a_learned_region_is_the_one_that_was_measured(options, world, monkeypatch):
    from skmc.metrics import _learned_audit

    X, y, p, _ = world
    p = 100 * p if "score_scale" in options else p
    # Fixed halves let the test know the rows that the report's table describes.
    monkeypatch.setattr(_learned_audit, "random_folds", lambda *_: np.arange(N) % 2)
    options = {"auditors": "trees", "random_state": 0} | options
    with_score = X.assign(score=p)
    report = pickle.loads(pickle.dumps(audit(with_score, y, p, **options)))
    for row in pd.concat([report.segments, report.folded]).itertuples():
        found = report.mask(row, with_score)
        assert found[1::2].sum() == row.n
        assert_array_equal(report.mask(row, X, y_pred=p), found)


@pytest.mark.parametrize("is_picklable", [True, False])
def test_x_alone_marks_a_learned_region(is_picklable, world):
    X, y, p, is_off = world
    auditors = "trees"
    if not is_picklable:
        X = pd.DataFrame({"town": np.where(is_off, "a", "b")})
        auditors = make_pipeline(FunctionTransformer(lambda X: X), Ridge())
    report = audit(X, y, p, auditors=auditors, random_state=0)
    report = pickle.loads(pickle.dumps(report))
    assert (report.mask("too low", X) == is_off).mean() > 0.97
    assert report.mask("too low", X[:5].assign(town="new")).shape == (5,)
    assert_array_equal(report.mask("town = a", X), X["town"] == "a")
    lazy = pytest.importorskip("dask.dataframe").from_pandas(X, npartitions=2)
    assert_array_equal(
        report.mask("too low", lazy).compute(), report.mask("too low", X)
    )


def test_a_region_of_the_score_alone_asks_for_the_score(world, rng):
    X, raw = world[0], rng.normal(0, 2, N)
    report = audit(
        X, rng.random(N) < expit(raw / 4), expit(raw), auditors="trees", random_state=0
    )
    with pytest.warns(DataWarning, match="Give mask y_pred"):
        report.mask("too high", X)
    assert raw[report.mask("too high", X, y_pred=expit(raw))].mean() > 1.5


def test_a_learned_region_of_one_of_several_classes(world, rng):
    X, *_, is_off = world
    p = softmax(rng.normal(size=(N, 3)) / 2, axis=1)
    y = (rng.random((N, 1)) > p.cumsum(axis=1)).sum(axis=1)
    y[is_off] = 2
    report = audit(X, y, p, auditors="trees", random_state=0)
    assert (report.mask("about right", X, y_pred=p) != is_off).mean() > 0.95
    with pytest.raises(ValueError, match="audited one had 3"):
        report.mask("too low", X, y_pred=p[:, 0])
