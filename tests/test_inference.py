"""Each tail and bound, against scipy or a simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skmc import audit, compare
from skmc._inference import _tails, combine_halves
from skmc._inference._heavy_tails import unseen_sum
from skmc._inference._kuiper import count_tests, largest_sums
from skmc._inference._totals import ClusterTotals, RowNoise, Totals
from skmc._inference._uncertainty import cluster_robust_variance
from skmc._segments import sum_by_cluster
from skmc.metrics import CumulativeResidualDisplay, ReliabilityDisplay
from skmc.metrics._settings import Settings

Z = stats.norm.ppf(0.975)


def one_segment(y, prediction, **options):
    """The row of "all rows", with all scores together: two one-sided tests."""
    prediction = np.broadcast_to(prediction, len(y))
    return audit(None, y, prediction, notion="multiaccuracy", **options).segments.loc[0]


@pytest.mark.parametrize(
    ("mean", "count"), [(2, 9), (10, 25), (100, 140), (1e4, 10400)]
)
@pytest.mark.parametrize("jump", [0.1, 1, 30])
def test_bennetts_z_brackets_and_bounds_the_poisson_tail(mean, count, jump):
    z = _tails.bennett_z(jump * (count - mean), jump**2 * mean, jump)
    above, at_least = stats.poisson.sf([count, count - 1], mean)
    assert above < stats.norm.sf(z) < at_least < np.exp(-(z**2) / 2)


def test_without_jumps_it_is_gaussian():
    assert_allclose(_tails.bennett_z(np.array([-1, 0, 6]), 4, 0), [0, 0, 3], rtol=1e-4)


@pytest.mark.parametrize("mean", [10, 100, 1000])
def test_the_threshold_is_a_poisson_quantile(mean):
    expected = stats.poisson.isf(stats.norm.sf(4), mean) - mean
    assert _tails.bennett_threshold(4, mean, 1) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("count", [20, 200])
def test_the_confidence_distance_nears_the_exact_poisson_limit(count):
    exact = stats.gamma.ppf(0.975, count + 1) - count
    assert _tails.confidence_distance(Z, count, 1) == pytest.approx(exact, abs=0.3)


def test_the_threshold_inverts_bennetts_z(rng):
    z, variance, jump = rng.uniform([[0.5], [0.01], [0]], [[7], [100], [5]], (3, 200))
    total = _tails.bennett_threshold(z, variance, jump)
    assert_allclose(_tails.bennett_z(total, variance, jump), z, rtol=1e-4)


def test_the_lower_bound_is_the_score_limit_of_a_poisson_count():
    least = _tails.sum_lower_bound(121 - 40, 3 * np.sqrt(40), 3 * np.sqrt(121))
    assert (121 - 40 - least) / np.sqrt(40 + least) == pytest.approx(3)
    assert _tails.sum_lower_bound(5, 6, 7) == 0


def test_the_unseen_sum_is_a_pareto_tails_excess():
    n, index = 1_000_000, 2.5
    largest = stats.pareto.isf(np.arange(1, 1002) / n, index)
    excess = n * stats.pareto.expect(lambda x: x - largest[0], (index,), lb=largest[0])
    assert excess < unseen_sum(largest, n) / 2 < 1.3 * excess


def test_a_huge_cluster_does_not_hide_the_correlation(rng):
    ids = np.r_[np.zeros(3000, int), 1 + np.arange(3000) // 3]
    y = rng.normal(size=6000) + np.append(0, rng.normal(size=1000))[ids]
    assert one_segment(y, 0.0, groups=ids)["effective_n"] < 1000


def test_the_effective_size_gives_the_variance_of_a_weighted_mean(rng):
    w = rng.lognormal(size=50)
    means = np.average(rng.normal(size=(20_000, 50)), axis=1, weights=w)
    size = _tails.effective_size(w.sum(), (w**2).sum())
    assert 1 / size == pytest.approx(means.var(), rel=0.03)


def test_kuipers_statistic_and_its_tail(rng):
    residuals = rng.normal(size=(20_000, 100)) / 10
    statistic = largest_sums(residuals[..., None]).max(axis=0)
    assert_allclose(statistic, np.ptp(np.pad(residuals, [(0, 0), (1, 0)]).cumsum(1), 1))
    bound = count_tests(1, 1, 100) * stats.norm.sf(2.5)
    assert 0.6 * bound < (statistic > 2.5).mean() < bound


def test_both_variances_are_those_of_scipys_standard_error(rng):
    r, ones = rng.normal(size=60), np.ones(60)
    terms = Totals.of_rows(ones, ones, r, RowNoise(ones, ones, ones, ones))
    totals = Totals(*np.sum(terms, axis=1, keepdims=True))
    cells, clusters = np.zeros(60, np.uint32), np.arange(60) // 3
    sums = ClusterTotals(*sum_by_cluster(1, cells, clusters, terms.cluster_terms()).T)
    assert_allclose(totals.sandwich_variance, (60 * stats.sem(r)) ** 2)
    assert_allclose(
        cluster_robust_variance(totals, sums),
        (20 * stats.sem(r.reshape(20, 3).sum(axis=1))) ** 2,
    )


def test_duplicates_of_a_row_count_as_one(rng):
    y = rng.normal(size=500).repeat(4)
    row = one_segment(y, 0.0, groups=np.arange(2000) // 4)
    assert row["effective_n"] == pytest.approx(500, rel=0.01)


@pytest.mark.parametrize(("p", "n_events"), [(0.5, 1070), (0.1, 245), (0.01, 34)])
def test_a_binary_p_value_is_the_binomial_tests(p, n_events):
    row = one_segment(np.arange(2000) < n_events, p)
    above, at_least = 2 * stats.binom.sf([n_events, n_events - 1], 2000, p)
    assert above < row["p_value"] < 1.1 * at_least
    exact = stats.binomtest(n_events, 2000).proportion_ci()
    limits = p + row[["gap_low", "gap_high"]].to_numpy(float)
    assert_allclose(limits, exact, atol=0.1 * (exact.high - exact.low))


def test_an_amounts_p_value_and_interval_are_the_t_tests(rng):
    y = rng.normal(0.04, 1, 4000)
    row, test = one_segment(y, 0.0), stats.ttest_1samp(y, 0)
    assert row["p_value"] == pytest.approx(test.pvalue, rel=0.05)
    limits = row[["gap_low", "gap_high"]].to_numpy(float)
    assert_allclose(limits, test.confidence_interval(), atol=2e-4)


def test_intersections_share_the_level_and_then_their_segments(rng):
    y, side = rng.uniform(size=3000) < 0.56, np.arange(3000) % 3
    report = audit(side, y, np.full(3000, 0.5), notion="multiaccuracy")
    found = report.segments.set_index("segment")["p_value"]
    assert found["all rows"] == pytest.approx(2 * one_segment(y, 0.5)["p_value"])
    alone = one_segment(y[side == 0], 0.5)["p_value"]
    assert found["x0 = 0"] == pytest.approx(min(2 * 3 * alone, 1))


def test_the_detectable_gap_has_a_power_of_80_percent():
    gap = one_segment(np.arange(5000) % 2, 0.5)["detectable_gap"]
    critical = stats.binom.isf(0.025, 5000, 0.5)
    assert stats.binom.sf(critical, 5000, 0.5 + gap) == pytest.approx(0.8, abs=0.01)


def test_the_bounds_on_the_violation_are_normal_limits():
    y = np.arange(10_000) < 5500
    report = audit(None, y, np.full(10_000, 0.5), notion="multiaccuracy")
    error = stats.bernoulli.std(0.5) / 100
    assert report.lower_bound == pytest.approx(0.05 - stats.norm.isf(0.0125) * error)
    assert report.upper_bound == pytest.approx(0.05 + Z * error, abs=2e-5)


def test_count_noise_recovers_a_negative_binomial(rng):
    mean = rng.uniform(0.5, 6, 100_000)
    y = stats.nbinom.rvs(2, 2 / (2 + mean), random_state=rng)
    settings = Settings(outcome="count")
    sample = settings.prepare(settings.read(None, y, mean))
    noise = sample.fit_noise().of_rows(sample.rows.partition, 0)
    variance, skew = stats.nbinom.stats(2, 2 / (2 + mean), moments="vs")
    assert_allclose(noise.variance, variance, rtol=0.06, atol=0.1)
    assert_allclose(noise.jump, skew * np.sqrt(variance), rtol=0.1, atol=0.2)


def test_halves_average_their_z_scores():
    def half(z):
        return np.array([[0.1, 0.05, z], [0.2, 0.0, 0.0]])

    test = combine_halves([[half(0), half(0)], [half(2), half(4)]])
    assert (test.output, test.violation, test.lower_bound) == (1, 0.2, 0.05)
    assert test.p_value == pytest.approx(2 * stats.norm.sf(3) / 0.85)


def test_the_change_in_loss_has_the_paired_t_interval(rng):
    y, before, after = rng.normal(size=(3, 40))
    result = compare(None, y, before, after)
    test = stats.ttest_rel((y - after) ** 2, (y - before) ** 2)
    limits = result.loss_change_low, result.loss_change_high
    assert_allclose(limits, test.confidence_interval())


def test_curves_are_means_and_running_sums_by_score(rng):
    p = rng.choice([0.2, 0.5, 0.7], 3000)
    y = rng.uniform(size=3000) < p
    groups = pd.Series(y - p).groupby(p)
    variance = groups.size() * stats.bernoulli.var(groups.size().index)
    error = audit(None, y, p).expected_calibration_error
    assert error == pytest.approx(groups.sum().abs().sum() / 3000)
    points = ReliabilityDisplay.from_predictions(None, y, p).curves
    assert_allclose(points["observed"] - points["predicted"], groups.mean())
    half_width = Z * np.sqrt(variance) / groups.size()
    assert_allclose(points["high"] - points["observed"], half_width)
    curve = CumulativeResidualDisplay.from_predictions(None, y, p).curve
    assert_allclose(curve["residual"], groups.sum().cumsum() / 3000)
    assert_allclose(curve["band"], Z * np.sqrt(variance.cumsum()) / 3000)
