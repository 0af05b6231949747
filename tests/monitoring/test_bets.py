"""No bet gains in the mean while the gap is within the tolerance."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skmc._inference._betting import (
    BET_SIZES,
    dispersion_range,
    dispersion_sums,
    shortfall_payoffs,
)
from skmc._inference._wealth import BETS, Wealth, kept_batches, unspent
from skmc.monitoring._batches import Batch
from skmc.monitoring._betting_config import BettingConfig
from skmc.monitoring._segments import SegmentAdder, shares_of_new

N_BETS = len(BET_SIZES)


def mean_payoffs(rules, values, chances, prediction, exposure=1.0):
    ones = np.ones(len(values))
    terms = rules.terms(Batch(values * ones, prediction * ones, exposure * ones))
    return (chances @ np.exp(terms[:, : 2 * N_BETS])).reshape(2, N_BETS)


@pytest.mark.parametrize("p", [0, 0.001, 0.3, 0.97, 1])
@pytest.mark.parametrize(
    ("outcome", "low", "high"), [("binary", 0, 1), ("continuous", -5, 95)]
)
def test_bets_on_bounded_outcomes_are_fair_at_the_tolerance(p, outcome, low, high):
    span = high - low
    rules = BettingConfig(outcome, low, high, 0.02 * span, 0, False)
    for direction, truth in enumerate(np.clip([p + 0.02, p - 0.02], 0, 1)):
        chances = np.array([1 - truth, truth])
        means = mean_payoffs(rules, np.array([low, high]), chances, low + p * span)
        assert (means <= 1 + 1e-12).all()
        if 0 < truth < 1:
            assert_allclose(means[direction], 1)


@pytest.mark.parametrize("rate", [0.01, 0.7, 40])
@pytest.mark.parametrize("shape", [1, 3, 1e6])
@pytest.mark.parametrize("ratio", [0.9, 1, 1.1])
def test_bets_on_counts_gain_nothing_up_to_geometric_noise(rate, shape, ratio):
    counts, rules = np.arange(6000), BettingConfig("count", 0, np.inf, 0, 0.1, False)
    chances = stats.nbinom.pmf(counts, shape, shape / (shape + 2 * rate * ratio))
    assert (mean_payoffs(rules, counts, chances, rate, 2) <= 1 + 1e-9).all()


@pytest.mark.parametrize("mean", [0.01, 0.7, 40])
def test_the_floor_costs_just_what_a_geometric_count_gains(mean):
    counts = np.arange(6000)
    payoffs = shortfall_payoffs(counts, np.full(6000, mean), 1 + mean)
    assert_allclose(np.exp(payoffs) @ stats.nbinom.pmf(counts, 1, 1 / (1 + mean)), 1)


@pytest.mark.parametrize("mean", [0.01, 0.7, 12])
@pytest.mark.parametrize("shape", [0.2, 0.5, 1e6])
def test_bets_on_counts_gain_nothing_up_to_their_dispersion(mean, shape):
    counts = np.arange(6000)
    payoffs = shortfall_payoffs(counts, np.full(6000, mean), 1 + mean, dispersion=5)
    means = np.exp(payoffs) @ stats.nbinom.pmf(counts, shape, shape / (shape + mean))
    assert (means <= 1 + 1e-9).all()
    if shape == 0.2:
        assert_allclose(means, 1)


@pytest.mark.parametrize("ratio", [0.3, 1, 3])
def test_the_dispersion_is_found_though_predictions_are_off(ratio):
    rng = np.random.default_rng(0)
    mean = rng.uniform(1, 5, 200_000)
    counts = rng.poisson(ratio * mean * rng.gamma(0.25, 4, len(mean)))
    low, high = dispersion_range(dispersion_sums(counts, mean))
    assert 3.7 < low < 4 < high < 4.3


def test_weighted_bets_are_fair_if_the_weights_undo_sampling_by_outcome():
    # A risk of 0.1, of whose non-events one in 9 is kept.
    batch = Batch(np.array([1.0, 0]), np.full(2, 0.1), np.ones(2), np.array([1.0, 9]))
    terms = BettingConfig("binary", 0, 1, 0, 0, False).terms(batch, max_weight=9)
    assert_allclose(np.exp(terms[:, : 2 * N_BETS]).mean(axis=0), 1)


def test_wealth_is_the_sum_over_all_starting_times():
    payoffs = np.random.default_rng(0).normal(size=(30, 2, *BETS))
    payoffs[:10, 1] = 0  # the second segment has no rows at first
    wealth = Wealth.at_start(np.array([0.5]))
    for number, each in enumerate(payoffs):
        wealth = wealth.with_segments(np.array([0.1] * (number == 10)))
        n = len(wealth.shares)
        wealth = wealth.after(each[:n], np.ones((n, BETS[0], 4)), 0.05)
    stakes = [unspent(start) - unspent(start + 1) for start in range(30)]
    parts = np.array([s * np.exp(payoffs[at:].sum(0)) for at, s in enumerate(stakes)])
    assert_allclose(np.exp(wealth.wealth), parts.sum(axis=0))
    assert_allclose(wealth.since_best[0, ..., 0], parts.argmax(axis=0)[0])
    assert_allclose(wealth.since_best[0, ..., 1], 30 - parts.argmax(axis=0)[0])


def test_idle_segments_hold_just_the_stakes_that_were_placed():
    wealth = Wealth.at_start(np.array([0.25]))
    for _ in range(7):
        wealth = wealth.after(np.zeros((1, *BETS)), np.zeros((1, BETS[0], 4)), 0.05)
    assert_allclose(np.exp(wealth.evidence), 0.25 * (1 - unspent(7)), rtol=1e-6)


def test_the_shares_never_add_up_to_more_than_one():
    born = np.cumsum([0, 1, 99, 1, 3, 10_000])
    shares = [shares_of_new(a, b - a, 100) for a, b in pairwise(born)]
    assert 0.99 < np.concatenate(shares).sum() < 1


@pytest.mark.parametrize("n", [1, 2, 199, 200, 201, 400, 12_345])
def test_the_history_is_bounded_and_needs_no_batch_that_it_dropped(n):
    assert len(kept_batches(n)) <= 201
    assert {*kept_batches(n + 1)} - {*kept_batches(n)} == {n}


def test_sums_by_segment_equal_a_loop():
    rng = np.random.default_rng(0)
    groups, ranges = rng.integers(-2, 3, (3, 200)), rng.integers(4, size=200)
    terms = rng.normal(size=(200, 2))
    adder = SegmentAdder(np.empty((0, 4), int), [(), (1,), (0, 2)])
    for rows in slice(7), slice(7, None):
        adder.add(groups[:, rows], ranges[rows], terms[rows])
    assert len(adder.keys) == 1 + 5 + len({*zip(groups[0], groups[2], strict=True)})
    for key, sums in zip(adder.keys, adder.sums(), strict=True):
        inside = np.ones(200, bool)
        for column, group in key.reshape(2, 2)[key[::2] >= 0]:
            inside &= groups[column] == group
        masks = [inside, *(inside & (ranges == at) for at in range(4))]
        assert_allclose(sums, [terms[mask].sum(axis=0) for mask in masks], atol=1e-12)
