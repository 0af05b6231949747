"""Audits of quantiles and of intervals."""

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.dummy import DummyRegressor
from sklearn.metrics import mean_pinball_loss

from benchmarks._outcome_worlds import OUTCOME_WORLDS
from skmc import MCAuditor, audit, compare
from skmc.losses._pinball import interval_score, pinball_loss
from skmc.metrics import ReliabilityDisplay

ZEROS = "median of amounts with many zeros"


def world(name, **options):
    return OUTCOME_WORLDS[name](np.random.default_rng(0), **options)


@pytest.mark.parametrize("name", ["quantile 0.9", "90% intervals"])
def test_the_share_covered_is_observed(name):
    arguments = world(name, is_off=True)
    report = audit(**arguments)
    X, y, ends = list(arguments.values())[:3]
    low, high = (-np.inf, ends) if ends.ndim == 1 else ends.T
    inside = (X["c0"] == "a") & (X["c1"] == "a")
    first = report.segments.loc[0]
    assert (report.verdict, first["segment"]) == ("violated", "c0 = a and c1 = a")
    assert first["observed"] == pytest.approx(((low <= y) & (y <= high))[inside].mean())
    assert first["predicted"] == pytest.approx(0.9)
    assert "covers is too low" in " ".join(str(report).split())
    assert "<img" in report.to_html()
    assert "score" in ReliabilityDisplay.from_predictions(**arguments).curves


def test_a_fault_in_a_range_of_the_prediction_is_found():
    X, y, true, _ = world("quantile 0.5").values()
    flattened = np.median(true) + (true - np.median(true)) / 3
    report = audit(X, y, flattened, quantile=0.5, subgroups=[])
    assert abs(report.segments.loc[0, "gap"]) < report.tolerance
    assert report.verdict == "violated"


def test_ties_explain_cover_above_the_quantile_but_not_below():
    arguments = world(ZEROS)
    report = audit(**arguments, subgroups=["c3"])
    row = report.segments.set_index("segment").loc["c3 = a"]
    assert row["observed"] > 0.65
    assert row["gap"] == pytest.approx(0, abs=1e-12)
    assert report.p_value > 0.05
    assert MCAuditor(["c3"], statistic="squared_gap", quantile=0.3)(
        DummyRegressor(strategy="constant", constant=0).fit([[0]], [0]),
        arguments["X"],
        arguments["y"],
    ) == pytest.approx(0, abs=1e-4)
    for wrong in 0 * arguments["y_pred"], arguments["y_pred"] + 0.01:
        assert audit(**arguments | {"y_pred": wrong}).verdict == "violated"


def test_losses_are_the_usual_ones(rng):
    y, low = rng.normal(size=(2, 50))
    expected = mean_pinball_loss(y, low, alpha=0.3)
    assert pinball_loss(y, low, 0.3).mean() == pytest.approx(expected)
    both = pinball_loss(y, low, 0.1) + pinball_loss(y, low + 1, 0.9)
    assert_allclose(interval_score(y, low, low + 1, 0.8), both / 0.1)


@pytest.mark.parametrize("name", ["quantile 0.9", "90% intervals"])
def test_a_comparison_sees_the_repair(name):
    arguments, after = world(name, is_off=True), world(name)["y_pred"]
    options = arguments | {"subgroups": ["c0", "c1"]}
    X, y, before = map(options.pop, ["X", "y", "y_pred"])
    result = compare(X, y, before, after, **options)
    assert result.repaired.loc[0, "segment"] == "c0 = a and c1 = a"
    assert result.before.p_value == audit(**arguments, subgroups=["c0", "c1"]).p_value


def test_partitions_give_the_same():
    X, y, y_pred, _ = world(ZEROS, is_off=True).values()
    frame = dd.from_pandas(X.assign(y=y, y_pred=y_pred), 3)
    options = {"quantile": 0.5, "subgroups": ["c0", "c3"]}
    found = audit(frame, frame["y"], frame["y_pred"], **options).segments
    assert_allclose(
        found["gap"], audit(X, y, y_pred, **options).segments["gap"], atol=1e-12
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: {"y_pred": w["y_pred"][:, ::-1]}, "lower end first"),
        (lambda w: {"y_pred": w["y_pred"][:, 0]}, "two columns"),
        (lambda w: {"coverage": 90}, "coverage must be"),
        (lambda w: {"score_scale": "rank"}, "score_scale does not apply"),
        (lambda w: {"outcome": "count"}, "outcome does not apply"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = world("90% intervals")
    with pytest.raises(ValueError, match=message):
        audit(**arguments | change(arguments))
