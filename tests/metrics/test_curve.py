"""The smooth calibration curve, its index, and the totals of ``measures``."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from skmc import audit


def natural_spline(x, knots):
    """Harrell's formula 2.25."""
    *others, before, last = knots

    def cube(knot):
        return np.maximum(x - knot, 0) ** 3

    terms = [
        cube(t)
        - (cube(before) * (last - t) - cube(last) * (before - t)) / (last - before)
        for t in others
    ]
    return np.column_stack([np.ones(len(x)), x, *terms])


def bent(rng, n_rows):
    x = rng.normal(-0.7, 1, n_rows)
    return rng.binomial(1, expit(0.3 + 0.6 * x + 0.15 * x**2)), expit(x)


@pytest.mark.parametrize("n_rows", [3001, 30_001])
@pytest.mark.parametrize("is_clustered", [False, True])
def test_the_curve_is_a_spline_glm(n_rows, is_clustered, rng):
    y, p = bent(rng, n_rows)
    ids = rng.integers(900, size=n_rows) if is_clustered else None
    report = audit(None, y, p, groups=ids)
    steps = [0.05, 0.275, 0.5, 0.725, 0.95]
    knots = np.quantile(logit(p), steps, method="inverted_cdf")
    errors = (
        {"cov_type": "cluster", "cov_kwds": {"groups": ids}} if is_clustered else {}
    )
    fit = sm.GLM(y, natural_spline(logit(p), knots), sm.families.Binomial()).fit(
        **errors
    )
    ici = np.abs(fit.fittedvalues - p).mean()
    assert report.measures.loc["all", "ici"] == pytest.approx(ici, rel=1e-3)
    curve = report._rows.curve()
    expected = fit.get_prediction(natural_spline(logit(curve["predicted"]), knots))
    expected = np.c_[expected.predicted_mean, expected.conf_int()]
    assert_allclose(curve[["observed", "low", "high"]], expected, atol=1e-3)


def test_the_index_is_near_that_of_lowess_in_each_group(rng):
    y, p = bent(rng, 40_000)
    is_true = np.arange(40_000) < 20_000
    y = np.where(is_true, rng.binomial(1, p), y)
    found = audit(np.where(is_true, "a", "b"), y, p).measures["ici"]
    for name, own in ("all", slice(None)), ("x0 = a", is_true), ("x0 = b", ~is_true):
        smooth = sm.nonparametric.lowess(
            y[own], p[own], it=0, delta=0.005, return_sorted=False
        )
        assert found[name] == pytest.approx(np.abs(smooth - p[own]).mean(), abs=0.005)


@pytest.mark.parametrize("values", [[0.3], [0, 1], [0.1, 0.5], [0, 0.2, 0.6, 1]])
def test_few_distinct_scores_get_their_own_means(values, rng):
    p, w = rng.choice(values, 3000), rng.uniform(1, 2, 3000)
    y = rng.binomial(1, 0.2 + 0.5 * p**2)
    rows = pd.DataFrame({"w": w, "gap": w * (y - p)}).groupby(p).sum()
    report = audit(None, y, p, sample_weight=w)
    assert report.measures.loc["all", "ici"] == pytest.approx(
        rows["gap"].abs().sum() / w.sum()
    )
    edges = np.r_[values, 2] - 0.01
    assert_allclose(report._rows.histogram(edges), rows["w"] / w.sum())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["rare", "separated", "rate", "amount", "censored"])
def test_every_outcome_has_a_curve_that_follows_the_truth(kind, rng):
    n, p = 20_000, rng.uniform(0.1, 0.6, 20_000)
    time, end = rng.exponential(-1 / np.log1p(-p)), rng.exponential(3, n)
    exposure = rng.uniform(0.1, 2, n)
    y, truth, options = {
        "rare": (rng.binomial(1, p / 400), p / 400, {}),
        "separated": (p > 0.3, p, {}),
        "rate": (rng.poisson(p * exposure), p, {"exposure": exposure}),
        "amount": (1e9 + 1e3 * rng.normal(p), 1e9 + 1e3 * p, {}),
        "censored": (np.c_[time < end, np.minimum(time, end)], p, {"horizon": 1}),
    }[kind]
    report = audit(None, y, truth, **options)
    curve, row = report._rows.curve(), report.measures.loc["all"]
    assert curve.notna().all(axis=None) and curve["predicted"].is_monotonic_increasing
    if kind == "separated":
        assert row["ici"] == pytest.approx(np.abs(y - p).mean(), abs=0.01)
    else:
        width = curve["high"] - curve["low"]
        assert ((curve["observed"] - curve["predicted"]).abs() < width).all()
        assert 0 < row["ici"] < width.median()
    seen = (time < np.minimum(end, 1)).sum() if kind == "censored" else y.sum()
    assert row.get("events") == (None if kind == "amount" else seen)
    assert row.get("exposure") == (
        pytest.approx(exposure.sum()) if kind == "rate" else None
    )


def test_a_group_without_events_is_as_far_off_as_its_predictions():
    report = audit(None, [0] * 40, [0.1, 0.3] * 20, outcome="binary")
    assert report.measures.loc["all", "ici"] == pytest.approx(0.2)
    assert not report._rows.curve()["observed"].any()
