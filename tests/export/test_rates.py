"""The rate table of auditors="offsets". Its SQL and ONNX are among the other cases."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import skmc
from skmc._boosting import _shards
from skmc.auditors._offsets import best_prior
from skmc.cli import main
from skmc.export import to_sql, to_table
from tests.export.test_table import holds
from tests.export.worlds import (
    CASES,
    RATE_TABLES,
    TOWN,
    fitted,
    predictions,
    repair,
    strange_rows,
    world,
)


@pytest.fixture
def rng():
    """One seed, since most of these tests fit a repair."""
    return np.random.default_rng(0)


def rates_by_hand(table, X):
    """Return the base and each column's rate, for each row of X."""
    rate = table.filter(["factor", "addend"]).iloc[:, 0]
    found = [np.full(len(X), rate[table.kind == "base"].item())]
    for _, rows in table.groupby("column"):
        is_rest = rows.condition.str.contains("is unseen")
        inside = np.array([holds(each, X) for each in rows.condition[~is_rest]])
        assert inside.sum(axis=0).max() <= 1
        listed = rate[rows.index[~is_rest]].to_numpy() @ inside
        found.append(np.where(inside.any(0), listed, rate[rows.index[is_rest]].sum()))
    return np.array(found)


def by_hand(table, X):
    """Compute the predictions of one output as the user guide says to."""
    p, rates = X.score.to_numpy(), rates_by_hand(table, X)
    if len(ranks := table[table.kind == "rank"]):
        p = np.interp(p, ranks.low, ranks.value)
    for row in table.fillna({"low": -np.inf, "high": np.inf}).itertuples():
        if row.kind == "constant":
            p = np.full(len(p), row.value)
        elif row.kind == "complement":
            p = 1 - p
        elif row.kind.endswith("limits"):
            p = p.clip(row.low, row.high)
        elif row.kind == "round":
            p = np.floor(p + 0.5)
        elif row.kind == "base" and "addend" in table:
            p = p + rates.sum(axis=0)
        elif row.kind == "base" and table.attrs.get("odds"):
            p = p * rates.prod(axis=0) / (p * rates.prod(axis=0) + 1 - p)
        elif row.kind == "base":
            p = p * rates.prod(axis=0)
    return p


def tariff(n_rows, rng):
    """Return policies whose tariff misses the young, and one region."""
    X = pd.DataFrame(
        {
            "age": rng.integers(18, 90, n_rows),
            "region": rng.choice(["=north", "south\n  side", "west"], n_rows),
            "colour": rng.choice(["red", "blue"], n_rows),
            "score": rng.uniform(1, 3, n_rows),
        }
    )
    truth = X.score * np.where(X.age < 30, 1.5, 1) * np.where(X.region == "west", 2, 1)
    return X, rng.poisson(truth), truth


@pytest.mark.parametrize("case", RATE_TABLES)
def test_rates_by_hand_give_the_predictions(case):
    model, X = fitted(case), strange_rows(case)
    X = X.drop(range(100, 400))  # on edges, which are a float32's rounding off the cuts
    table, expected = to_table(model), predictions(model, X)
    table.attrs["odds"] = CASES[case][0] == "binary"
    if "class" in table:
        factors = [rates_by_hand(t, X).prod(axis=0) for _, t in table.groupby("class")]
        found = X[[*"abc"]].to_numpy() * np.transpose(factors)
        assert_allclose(found / found.sum(axis=1, keepdims=True), expected, atol=1e-7)
    else:
        assert_allclose(by_hand(table, X), expected[:, 0], atol=1e-7)


def test_the_table_is_short_round_and_right(rng):
    X, y, truth = tariff(20_000, rng)
    model = repair("count", auditors="offsets").fit(X, y)
    table = to_table(model)
    assert {*table.column.dropna()} == {"age", "region"} and len(table) < 20
    assert 30 in {*table.high} and not (table.high.dropna() % 1).any()
    groups = table.factor[table.kind == "group"]
    assert all(float(f"{factor:.4g}") == factor for factor in groups)
    assert_allclose(model.predict(X), truth, rtol=0.05)
    assert model.predict(X).sum() == pytest.approx(y.sum())


def test_the_total_is_matched_within_bounds():
    X, y = world("count", 6000, 0)
    assert fitted("bounded rates").predict(X).sum() == pytest.approx(y.sum(), rel=1e-4)


def test_a_true_tariff_has_a_base_alone(rng, engine):
    X, y, truth = tariff(3000, rng)
    model = repair("count", auditors="offsets").fit(X := X.assign(score=truth), y)
    assert to_table(model).kind.tolist() == ["base"]
    assert_allclose(engine(model, X), predictions(model, X))


def test_the_sql_has_one_case_for_each_column_and_refuses_as_predict(rng, engine):
    X, y, _ = tariff(3000, rng)
    X["age"] = (X.age // 10 / 10).astype("float32")
    model = repair("count", auditors="offsets", features=["age", "region"]).fit(X, y)
    query = to_sql(model, "t", dialect=engine.dialect)
    assert query.count("* CASE") == 2 and len(query.splitlines()) < 45
    assert "< 0.3 - " in query
    assert all(f" {x!r}" in query for x in to_table(model).factor.tolist())
    assert_allclose(engine(model, X), predictions(model, X))
    X.loc[0, "region"], X.loc[1, "age"], X.loc[2, "score"] = "east", np.nan, np.nan
    found = engine(model.set_params(handle_unknown="error"), X[:4])
    assert found.repaired.isna().tolist() == [True, True, True, False]


def test_later_dates_have_a_row_of_their_own(rng, engine):
    X, _, truth = tariff(4000, rng)
    days = rng.integers(366, size=len(X))
    X["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    model = repair("count", auditors="offsets")
    model.fit(X, rng.poisson(truth * np.where(days > 300, 2, 1)))
    rows = to_table(model).query("column == 'sold'")
    assert rows.condition.iloc[-2] == "sold ≥ 2021-01-01"
    later = X.assign(sold=X.sold + pd.Timedelta(days=366))
    last = model.predict(X.assign(sold=X.sold.max())) / model.predict(later)
    assert_allclose(last, rows.factor.iloc[-3] / rows.factor.iloc[-2])
    assert last[0] > 1.4
    both = pd.concat([X, later], ignore_index=True)
    assert_allclose(engine(model, both), predictions(model, both))


def test_rare_categories_are_listed(rng):
    shops = rng.permutation(np.concatenate([range(300), *[range(250)] * 9]))
    X = pd.DataFrame({"shop": pd.Categorical(shops), "score": 0.0})
    model = repair("amount", auditors="offsets", cv=2, max_rounds=1)
    model.fit(X, np.sin(shops) + (shops >= 250))
    assert_allclose(by_hand(to_table(model), X), model.predict(X))


def test_a_reversed_score_is_still_refused():
    X, y = world("binary", 3000, 0)
    with pytest.raises(ValueError, match="falls as the score rises"):
        repair("binary", auditors="offsets").fit(X.assign(score=1 - X.score), y)


def test_shards_collapse_into_one_table(rng, monkeypatch):
    monkeypatch.setattr(_shards, "SHARD_ROWS", 5000)
    X, y, truth = tariff(20_000, rng)
    lazy = dd.from_pandas(X.assign(y=y), npartitions=3)
    model = repair("count", auditors="offsets").fit(lazy[[*X]], lazy["y"])
    assert_allclose(model.predict(X), truth, rtol=0.15)
    X = X[X.region == "west"]
    assert_allclose(by_hand(to_table(model), X), model.predict(X))


def test_a_file_keeps_the_table(tmp_path):
    model, X = fitted("rates"), strange_rows("rates")
    skmc.save(model, tmp_path / "rates.skmc")
    loaded = skmc.load(tmp_path / "rates.skmc")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert TOWN in {*to_table(loaded).column}


def test_the_command_writes_no_formula(rng, tmp_path):
    X, y, _ = tariff(3000, rng)
    data, model, table = (str(tmp_path / n) for n in ("a.csv", "a.skmc", "b.csv"))
    X.assign(y=y).rename(columns={"region": "=1+1"}).to_csv(data, index=False)
    flags = ["--label=y", "--score=score", "--outcome=count", "--auditors=offsets"]
    assert main(["fit", data, *flags, "-o", model]) == 0
    assert main(["export", model, "--to", "table", "-o", table]) == 0
    cells = pd.read_csv(table).query("kind == 'group'")
    assert {*cells.column} >= {"age", "'=1+1"}
    assert not cells.condition.str.startswith("=").any()


def test_the_evidence_is_twice_the_log_bayes_factor(rng):
    hessians, design = rng.uniform(5, 50, 6), rng.normal(size=(6, 4))
    means = design @ rng.normal(size=4) + rng.normal(size=6) / np.sqrt(hessians)
    evidence, variance = best_prior(means * hessians, hessians, design)
    null, best = (
        multivariate_normal(cov=np.diag(1 / hessians) + v * design @ design.T)
        for v in (0, variance)
    )
    assert evidence == pytest.approx(2 * (best.logpdf(means) - null.logpdf(means)))
