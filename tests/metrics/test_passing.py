"""What a pass needs, and what an inconclusive audit says instead."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm

from benchmarks import verdicts
from skmc import audit

PASS = "within_tolerance"


def draw(rng, n, **shares):
    X = pd.DataFrame({"kind": rng.choice(list(shares), n, p=list(shares.values()))})
    risk = rng.uniform(0.1, 0.5, n)
    return X, rng.random(n) < risk, risk


def test_a_tiny_group_does_not_block_a_pass_and_is_listed(rng):
    rows = draw(rng, 30_000, a=0.6, b=0.3998, unknown=0.0002)
    report = audit(*rows)
    assert (report.verdict, report.small_groups) == (PASS, ["kind = unknown"])
    strict = audit(*rows, min_share=0)
    assert strict.verdict == "inconclusive"
    assert list(strict.checks.query("not is_shown")["check"]) == ["kind = unknown"]


def test_a_small_group_can_still_be_violated(rng):
    X, y, risk = draw(rng, 30_000, a=0.6, b=0.39, c=0.01)
    assert audit(X, y | (X["kind"] == "c"), risk).verdict == "violated"


def test_the_bound_of_a_group_is_the_end_of_its_90_percent_interval(rng):
    X, y, risk = draw(rng, 20_000, a=0.7, b=0.3)
    own = (X["kind"] == "b").to_numpy()
    residual = (y - risk)[own]
    expected = abs(residual.mean()) + norm.ppf(0.95) * residual.std() / own.sum() ** 0.5
    checks = audit(X, y, risk).checks.set_index("check")
    assert checks.loc["kind = b", "gap_at_most"] == pytest.approx(expected, rel=0.02)
    assert list(checks["kind"].value_counts()) == [3, 3]  # segments, and thirds


def test_gap_at_most_is_the_smallest_tolerance_that_passes(rng):
    rows = draw(rng, 2000, a=0.5, b=0.34, c=0.04, d=0.04, e=0.04, f=0.04)
    report = audit(*rows)
    assert report.verdict == "inconclusive" and report.rows_needed > 2000
    assert audit(*rows, tolerance=1.001 * report.gap_at_most).verdict == PASS
    assert audit(*rows, tolerance=0.999 * report.gap_at_most).verdict != PASS


def test_the_small_groups_gap_is_a_u_statistic(rng):
    X, y, risk = draw(rng, 1500, a=0.91, b=0.03, c=0.03, d=0.03)
    y |= (X["kind"] == "b").to_numpy()
    products = pairs = 0
    for kind in "bcd":
        r = (y - risk)[X["kind"] == kind]
        products += (np.outer(r, r).sum() - r @ r) / len(r)
        pairs += len(r) - 1
    check = audit(X, y, risk).checks.set_index("kind").loc["small groups"]
    assert check["gap"] == pytest.approx(np.sqrt(products / pairs))


def test_a_wrong_slope_does_not_pass_though_the_mean_is_right(rng):
    logit = rng.normal(size=1500)
    report = audit(None, rng.random(1500) < expit(0.65 * logit), expit(logit))
    bounds = report.checks["gap_at_most"]
    assert bounds[0] < report.tolerance < bounds.max() and report.verdict != PASS


@pytest.mark.parametrize("cells", ["text", "lists"])
def test_an_audit_that_could_read_no_column_is_no_pass(cells, rng):
    _, y, risk = draw(rng, 20_000, a=1.0)
    notes = [f"note {i}" if cells == "text" else {"id": i} for i in range(20_000)]
    X = pd.DataFrame({"note": notes})
    report = audit(X, y, risk)
    assert (report.verdict, report.rows_needed) == ("inconclusive", None)
    assert audit(X, y, risk, subgroups=[]).verdict == PASS


def test_the_automatic_tolerance(rng):
    def tolerance(y, **options):
        return audit(None, y, np.full(len(y), np.mean(y)), **options).tolerance

    common, rare = np.arange(10_000) % 2, np.arange(10_000) % 100 == 0
    assert tolerance(common) == pytest.approx(0.05, rel=1e-3)
    assert tolerance(rare) == pytest.approx(0.0025)
    assert tolerance(~rare) == pytest.approx(0.0025)
    signed = rng.normal(0.01, 2, 10_000)
    assert tolerance(signed) == pytest.approx(signed.std() / 10, rel=1e-3)


def test_the_tolerance_of_rates_does_not_depend_on_the_records(rng):
    claims = rng.poisson(0.05, (5000, 4))
    yearly = audit(None, claims.sum(axis=1), [0.2] * 5000, exposure=[1] * 5000)
    quarterly = audit(None, claims.ravel(), [0.2] * 20_000, exposure=[0.25] * 20_000)
    assert yearly.tolerance == pytest.approx(claims.sum() / 5000 / 10)
    assert quarterly.tolerance == pytest.approx(yearly.tolerance)


@pytest.mark.parametrize("value", [-0.1, 1.5, "5%"])
def test_min_share_is_a_share(value):
    with pytest.raises(ValueError, match="min_share"):
        audit(None, [0, 1], [0.5, 0.5], min_share=value)


@pytest.mark.slow
@pytest.mark.parametrize("place", verdicts.PLACES)
@pytest.mark.parametrize("outcome", verdicts.OUTCOMES)
def test_predictions_that_are_off_seldom_pass(outcome, place):
    assert verdicts.false_passes(outcome, place, 100)["passes"] <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("outcome", verdicts.OUTCOMES)
def test_true_predictions_mostly_pass_at_rows_needed(outcome):
    runs = [verdicts.pass_at_rows_needed(outcome, seed) for seed in range(1, 101)]
    assert 0.7 <= pd.DataFrame(runs)["passes"].mean() <= 0.9


def test_a_large_group_with_short_follow_up_is_required(rng):
    X, _, risk = draw(rng, 4000, old=0.5, new=0.5)
    onset = rng.exponential(-1 / np.log1p(-risk))
    leaves = np.where(X["kind"] == "new", 0.3, 3) * rng.random(4000)
    y = pd.DataFrame({"event": onset <= leaves, "time": np.minimum(onset, leaves)})
    report = audit(X, y, risk, horizon=1)
    assert "kind = new" in list(report.checks.query("not is_shown")["check"])
    assert (report.rows_needed, report.small_groups) == (None, [])
