import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmc._binning._coding import fine_coding, group_coding
from skmc._binning._counts import count_numbers, count_values
from skmc._binning._kernels import find_bins, sum_by_bin
from skmc._boosting._start import _rank_map
from skmc._frames._columns import read_column
from skmc._utils._threads import count_threads
from skmc.datasets import load_adult, load_rand_hie, make_subgroup_gap


@pytest.mark.parametrize("n_edges", [0, 1, 2, 127, 128, 253])
def test_find_bins_is_searchsorted(n_edges, rng):
    edges = np.sort(rng.normal(size=n_edges))
    values = np.concatenate([rng.normal(size=3000), edges, [np.inf, -np.inf, np.nan]])
    expected = np.where(np.isnan(values), 255, np.searchsorted(edges, values, "right"))
    assert_array_equal(find_bins(values, edges, 255), expected)


def test_value_counts_are_a_group_by(rng):
    values = rng.choice([1.0, 2.5, -3, 7, np.nan], 200)
    weight = rng.integers(3, size=200) * (values != 7) * 1.0
    expected = pd.Series(weight).groupby(values).sum().drop(7)
    counts = count_numbers(values, weight)
    assert_array_equal([counts.values, counts.weights], [expected.index, expected])
    assert counts.missing == weight[np.isnan(values)].sum()


def test_sum_by_bin_is_bincount(rng):
    codes, values = (
        rng.integers(256, size=(2, 500), dtype=np.uint8),
        rng.normal(size=(500, 3)),
    )
    expected = [[np.bincount(c, v, 256) for v in values.T] for c in codes]
    assert_allclose(sum_by_bin(codes, values), np.transpose(expected, (0, 2, 1)))


def test_a_repeated_value_does_not_use_up_the_bins(rng):
    values = np.append(np.zeros(95_000), rng.lognormal(size=5000))
    assert fine_coding("gain", count_numbers(values, None)).n_values > 240


def test_weights_bin_like_repeated_rows(rng):
    values, repeats = rng.normal(size=900), rng.integers(4, size=900)
    weighted = fine_coding("x", count_numbers(values, repeats / 7))
    assert_array_equal(
        weighted.edges,
        fine_coding("x", count_numbers(values.repeat(repeats), None)).edges,
    )


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (
            np.arange(20, 70),
            ["x < 30", "30 ≤ x < 40", "40 ≤ x < 50", "50 ≤ x < 60", "x ≥ 60"],
        ),
        ([3, 1, np.nan], ["x = 1", "x = 3", "x is missing"]),
        ([True, False], ["x = False", "x = True"]),
        (
            pd.to_datetime(["2020-01-02", "2021-03-04"]),
            ["x = 2020-01-02", "x = 2021-03-04"],
        ),
        ([None, None], ["x is missing"]),
    ],
)
def test_groups_are_named_in_words(values, names):
    coding = group_coding(
        "x", count_values(read_column(pd.Series(values).to_numpy()), None), 100
    )
    assert [coding.describe(g, g + 1) for g in range(len(coding.shares))] == names


def test_a_rank_map_rises_and_claims_no_certainty(rng):
    score = rng.normal(size=2000)
    y = (rng.logistic(size=2000) < 3 * score).astype(float)
    mapped = _rank_map(score, y, np.ones(2000))(np.sort(score))
    assert (np.diff(mapped) >= 0).all()
    assert 0 < mapped[0] < 0.05 and 0.95 < mapped[-1] < 1


def test_threads_respect_the_limit_that_joblib_sets(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (count_threads(None), count_threads(3)) == (1, 3)


@pytest.mark.parametrize(
    ("load", "credit", "mean"),
    [(load_adult, "Kohavi", 0.2393), (load_rand_hie, "Trivedi", 2.8604)],
)
def test_bundled_data_carries_its_credit(load, credit, mean):
    data = load()
    assert credit in data.DESCR and "Licence" in data.DESCR
    assert data.target.mean() == pytest.approx(mean, abs=1e-4)
    assert load(as_frame=False).data.shape == data.data.shape


def test_a_crossing_gap_is_right_on_average():
    data = make_subgroup_gap(50_000, kind="crossing", random_state=0)
    error = data.data["score"] - data.probability
    assert abs(error[data.in_subgroup].mean()) < 0.005
    assert_allclose(abs(error), 0.15 * data.in_subgroup)
