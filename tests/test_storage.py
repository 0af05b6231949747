"""A value means the same however it is stored, at fit and at predict."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import skmc
from skmc import MulticalibratedRegressor, SizeRegularizedMLP, audit
from skmc._binning._counts import as_categories, count_values
from skmc._boosting import _repair
from skmc._frames._table import Table

pytestmark = pytest.mark.usefixtures("brief_auditors")

N_ROWS = 800


def arrow(kind=None):
    return lambda cells: pd.arrays.ArrowExtensionArray(pa.array(cells, kind))


def typed(dtype):
    return lambda cells: pd.Series(cells, dtype=dtype).array


def decimals(cells):
    return [None if cell is None else Decimal(str(cell)) for cell in cells]


def coded(cells):
    return pd.arrays.ArrowExtensionArray(pa.array(cells).dictionary_encode())


DAYS = [pd.Timestamp(2024, 1, day) for day in (1, 2, 9, 30)]
# The values of a column, and ways to store them.
KINDS = {
    "text": (
        ["north", "NA", "é", "007"],
        [typed(object), typed("string"), typed("category"), arrow(), coded],
    ),
    "whole numbers": (
        [1, 2, 5, 70],
        [typed(float), typed("Int16"), typed(object), arrow(), decimals],
    ),
    "fractions": (
        [0.1, 0.3, 0.7, 1.1],
        [
            typed(float),
            typed("float32"),
            typed("Float64"),
            decimals,
            lambda cells: arrow()(decimals(cells)),
        ],
    ),
    "many fractions": (
        [number / 10 for number in range(60)],
        [typed(float), typed("float32"), decimals],
    ),
    "long ids": (
        [2**62 + n for n in range(4)],
        [typed("Int64"), typed("UInt64"), typed(object), arrow(), decimals],
    ),
    "dates": (
        DAYS,
        [
            typed("M8[ns]"),
            typed("M8[s]"),
            typed("category"),
            typed(object),
            arrow(pa.date32()),
            lambda cells: pd.DatetimeIndex(cells, tz="UTC").array,
        ],
    ),
    "durations": (
        [day - DAYS[0] for day in DAYS],
        [typed("m8[ns]"), typed("m8[s]"), typed(object), arrow(pa.duration("ms"))],
    ),
}


def frames(cells, stores):
    """Yield the cells in each storage, and in each library."""
    for store in stores:
        frame = pd.DataFrame({"x": pd.Series(store(cells), dtype=None), "score": 0.0})
        if isinstance(stored := store(cells), list) or stored.dtype == object:
            frame["x"] = pd.Series(list(stored), dtype=object)
        else:
            yield (table := pa.Table.from_pandas(frame))
            yield pl.from_arrow(table)
        yield frame


def repair():
    return MulticalibratedRegressor(score_column="score", random_state=0, max_rounds=1)


@pytest.mark.parametrize("kind", KINDS)
def test_every_storage_gives_the_same_audit_and_predictions(kind, costly_rng):
    values, stores = KINDS[kind]
    drawn = costly_rng.integers(len(values) + 1, size=N_ROWS)
    cells = [[*values, None][number] for number in drawn]
    y = costly_rng.normal(3 * np.sin(drawn))
    first, *others = frames(cells, stores)
    model, report = repair().fit(first, y), audit(first, y, np.zeros(N_ROWS))
    expected = model.predict(first)
    assert np.corrcoef(expected, y)[0, 1] > 0.7
    for X in others:
        assert_allclose(model.predict(X), expected)
        assert_allclose(model.predict(X[:1]), expected[:1])
        assert_allclose(repair().fit(X, y).predict(first), expected, atol=1e-5)
        found = audit(X, y, np.zeros(N_ROWS)).segments
        assert found["segment"].tolist() == report.segments["segment"].tolist()
        assert_allclose(found["gap"], report.segments["gap"])


@pytest.fixture
def drawn():
    return np.random.default_rng(0).integers(3, size=N_ROWS)


def column(levels, drawn):
    return pd.DataFrame({"x": pd.Series(levels).array.take(drawn), "score": 0.0})


@pytest.mark.parametrize(
    ("at_fit", "later"),
    [
        (pd.Categorical(np.float32([0.1, 0.7, 0.9])), [0.1, 0.7, 0.9]),
        (pd.cut([1, 3, 5], [0, 2, 4, 6]), pd.cut([1, 3, 5], [0.0, 2, 4, 6])),
        (["1", "2", "3.5"], [1, 2, 3.5]),
        ([1, "2", "x"], ["1", 2, "x"]),
        (["é", "a", "b"], ["e\u0301", "a", "b"]),
        ([b"a", b"b", b"c"], ["a", "b", "c"]),
        (["2024-01-01", "2024-01-02", "2024-01-09"], DAYS[:3]),
    ],
)
def test_a_level_is_known_in_another_type(at_fit, later, drawn):
    y = np.random.default_rng(1).normal(drawn)
    model = repair().set_params(handle_unknown="error").fit(column(at_fit, drawn), y)
    assert_allclose(*(model.predict(column(each, drawn)) for each in (later, at_fit)))


def test_codes_that_only_look_alike_stay_apart(drawn):
    y = np.random.default_rng(1).normal(drawn)
    model = repair().set_params(handle_unknown="error")
    model.fit(column(["250.1", "007", "x"], drawn), y)
    for stranger in "250.10", "7":
        with pytest.raises(ValueError, match="never saw"):
            model.predict(column([stranger], [0]))


def test_ids_that_lost_their_digits_are_refused(drawn):
    X = column([2**60 + 1, 2**60 + 2, 2**60 + 3], drawn)
    model = repair().fit(X, np.random.default_rng(1).normal(drawn))
    with pytest.raises(ValueError, match="'x' held whole numbers.*Int64"):
        model.predict(X.astype(float))


@pytest.mark.parametrize("is_network", [False, True])
def test_a_lost_zone_is_refused_and_another_zone_is_not(is_network, drawn, tmp_path):
    X = column(pd.DatetimeIndex(DAYS, tz="America/Lima"), drawn)
    model = SizeRegularizedMLP(max_epochs=1, random_state=0) if is_network else repair()
    model.fit(X, np.random.default_rng(1).normal(drawn))
    if not is_network:
        skmc.save(model, tmp_path / "model")
        model = skmc.load(tmp_path / "model")
    moved = X.assign(x=X["x"].dt.tz_convert("Asia/Kolkata"))
    assert_allclose(model.predict(pl.from_pandas(moved)), model.predict(X))
    with pytest.raises(ValueError, match="'x' had a time zone.*tz_localize"):
        model.predict(X.assign(x=X["x"].dt.tz_localize(None)))


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_durations_as_y_are_nanoseconds_in_any_unit(unit):
    y = pd.to_timedelta([1, 2, 3, 6], "s").as_unit(unit)
    model = MulticalibratedRegressor().fit(np.zeros((4, 1)), y)
    assert model.predict([[0]]) == pytest.approx(3e9)


def test_a_shuffled_index_is_refused_everywhere(gap):
    X, y = gap.data, pd.Series(gap.target).sample(frac=1, random_state=0)
    for call in (
        lambda: audit(X, gap.target, X["score"], sample_weight=y),
        lambda: MulticalibratedRegressor(max_rounds=0).fit(X, y),
        lambda: SizeRegularizedMLP(max_epochs=1).fit(
            X.loc[y.index[:99]], y[:99].sort_index()
        ),
    ):
        with pytest.raises(ValueError, match="labels of X's in another order"):
            call()


@pytest.mark.parametrize("n_levels", [3, 12])
def test_unseen_levels_get_the_mean_over_all_combinations(n_levels, rng):
    names = ["a", "b", "c"]
    X = pd.DataFrame(rng.integers(n_levels, size=(3000, 3)), columns=names).astype(str)
    model = repair().fit(X.assign(score=0.0), rng.normal(4 * (X["a"] == X["b"])))
    grid = pd.MultiIndex.from_product([X[n].unique() for n in names], names=names)
    grid = grid.to_frame(index=False)
    shares = np.prod([grid[n].map(X[n].value_counts(True)) for n in names], axis=0)
    expected = model.predict(grid.assign(score=0.0)) @ shares
    found = model.predict(
        pd.DataFrame([["?", "?", "?", 0.0]], columns=[*names, "score"])
    )
    assert found[0] == pytest.approx(expected, abs=1e-9 if n_levels == 3 else 0.1)


def test_rows_with_unseen_levels_get_together_what_each_gets_alone(rng, monkeypatch):
    monkeypatch.setattr(_repair, "_CHUNK", 40)
    X = pd.DataFrame(rng.integers(3, size=(2000, 10)), columns=[*"abcdefghij"])
    X = X.astype(str).assign(score=0.0)
    model = repair().fit(X, rng.normal(4 * (X["a"] == X["j"]) + (X["i"] == "1")))
    new = X[:60].copy()
    for name in "aij":
        new.loc[rng.random(60) < 0.4, name] = "?"
    alone = [model.predict(new[at : at + 1])[0] for at in range(60)]
    assert model.predict(new).tolist() == alone


def test_nested_and_evenly_rare_columns_are_left_out_by_name(gap):
    X = pl.DataFrame({"ward": [f"w{n // 5}" for n in range(6000)]})
    X = X.with_columns(address=pl.struct(floor=pl.lit(1), door=pl.col("ward")))
    notes = " ".join(audit(X, gap.target, gap.probability).notes)
    assert "nested values: 'address'" in notes and "of one size: 'ward'" in notes


def test_a_tuple_names_one_column_of_two_levels(gap):
    X = pd.concat({"in": gap.data}, axis=1)
    report = audit(X, gap.target, gap.probability, subgroups=("in", "sex"))
    assert report.columns == ["('in', 'sex')"]


@pytest.mark.parametrize("cells", [["é", None, "", "007", "7"], [None]])
def test_long_columns_of_text_are_read_as_short_ones_are(cells):
    cells = cells * 3000
    text = pl.DataFrame({"x": pl.Series(cells, dtype=pl.String)})
    others = text.to_arrow(), text.cast(pl.Categorical), text.to_pandas().astype(object)
    in_arrow = text.to_pandas().astype("string[pyarrow]")
    for X in text, *others, in_arrow, pd.concat([in_arrow[::-1][:7], in_arrow[:-7]]):
        column = as_categories(count_values(Table(X).column(0), None))
        assert column.missing == 3000
        assert column.weights == dict.fromkeys({*cells} - {None}, 3000)
