"""Audits of the risk by a horizon."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from benchmarks._outcome_worlds import HORIZON, OUTCOME_WORLDS
from skmc import audit, compare
from skmc._dataset._follow_up import FollowUp
from skmc._estimands._censoring import _transform, pseudo_observations
from skmc._estimands._hazards import AtRisk, fit_hazards
from skmc._estimands._periods import Ends
from skmc.metrics import CumulativeResidualDisplay, HeatMapDisplay, ReliabilityDisplay


def world(name="half censored", seed=0, **options):
    return OUTCOME_WORLDS[name](np.random.default_rng(seed), **options)


def aalen_johansen(y, event=1):
    risk, free = 0.0, 1.0
    for time in np.unique(y[(y[:, 0] > 0) & (y[:, 1] <= HORIZON), 1]):
        now, n_at_risk = y[y[:, 1] == time, 0], (y[:, 1] >= time).sum()
        risk += free * (now == event).sum() / n_at_risk
        free *= 1 - (now > 0).sum() / n_at_risk
    return risk


@pytest.mark.parametrize(
    ("name", "event", "in_whole_years"),
    [
        ("one group censored 3 times as fast", 1, False),
        ("a competing event", 1, False),
        ("a competing event", 2, True),
    ],
)
def test_observed_risks_are_those_of_aalen_and_johansen(name, event, in_whole_years):
    X, y, risk, _ = world(name).values()
    y[:, 1] = np.ceil(y[:, 1]) if in_whole_years else y[:, 1]
    risk = risk if event == 1 else np.full(len(y), 0.3)
    report = audit(X, y, risk, subgroups=["c2"], horizon=HORIZON, pos_label=event)
    observed = report.segments.set_index("segment")["observed"]
    for level in "abc":
        expected = aalen_johansen(y[X["c2"] == level], event)
        assert observed[f"c2 = {level}"] == pytest.approx(expected, abs=0.01)


def test_without_censoring_it_is_the_binary_audit(gap):
    X, y = gap.data, gap.target
    follow_up = np.column_stack([y, np.where(y, 2.0, 3.0)])
    found, binary = audit(X, follow_up, X["score"], horizon=3), audit(X, y, X["score"])
    assert_frame_equal(found.segments, binary.segments)
    assert_frame_equal(found.measures, binary.measures)
    assert (found.verdict, found.p_value) == (binary.verdict, binary.p_value)


def test_censoring_by_the_score_leaves_no_bias():
    rng = np.random.default_rng(0)
    hazard = rng.lognormal(-2.3, 1, 100_000)
    risk = -np.expm1(-hazard * HORIZON)
    onset, exit = rng.exponential([1 / hazard, 2.5 / risk])
    follow_up = FollowUp((onset < exit) * 1, np.minimum(onset, exit))
    # The score is far off, so the model of censoring must do the work.
    ones = np.ones(len(risk))
    found = pseudo_observations(follow_up, 1, HORIZON, [], risk / 3, True, ones)
    assert found.y.mean() == pytest.approx(risk.mean(), abs=0.005)


def test_the_transformation_matches_its_formula(rng):
    event, competing = rng.uniform(0, 0.2, (2, 4, 30))
    censoring = rng.uniform(0, 0.3, (3, 30))
    period, kind = rng.integers(4, size=30), rng.integers(3, size=30)
    ends = Ends(period, kind == 1, kind == 2, (kind == 0) & (period < 3))

    def risk(k, row):
        stays = 1 - event[k, row] - competing[k, row] if k < 4 else 0
        return event[k, row] + stays * risk(k + 1, row) if k < 4 else 0

    expected = [risk(0, row) for row in range(30)]
    for row in range(30):
        for k in range(period[row] + 1):
            ends_here = k == period[row] and kind[row] > 0
            seen = kind[row] == 1 if ends_here else risk(k + 1, row)
            expected[row] += (seen - risk(k, row)) / np.prod(1 - censoring[:k, row])
    assert_allclose(_transform(ends, event, competing, censoring)[0], expected)


def test_hazards_get_factors_only_where_a_column_matters(rng):
    matters, noise = rng.integers(2, size=(2, 20_000))
    time = rng.geometric(np.where(matters, 0.15, 0.05))
    rows = AtRisk(time.clip(max=6), time <= 6, np.ones(20_000))
    fitted = fit_hazards(rows, 6, [noise, matters], np.ones(20_000))
    assert fitted.columns == [1]
    hazards = fitted.base.mean() * fitted.risk([noise, matters], np.ones(20_000))
    assert_allclose(hazards, np.where(matters, 0.15, 0.05), rtol=0.06)


def test_a_group_whose_follow_up_ends_early_is_inconclusive():
    X, y, risk, _ = world().values()
    y[(X["c0"] == "a") & (y[:, 1] > 3)] = 0, 3
    options = {"subgroups": ["c0"], "horizon": HORIZON, "tolerance": 0.3}
    report = audit(X, y, risk, **options)
    status = report.segments.set_index("segment")["status"]
    assert (status["c0 = a"], status["c0 = b"]) == ("inconclusive", "within_tolerance")
    assert report.verdict == "inconclusive"
    assert any("follow-up" in note and "c0 = a" in note for note in report.notes)


def test_every_form_of_y_gives_the_same():
    X, y, risk, _ = world().values()
    forms = (
        np.rec.fromarrays([y[:, 0] > 0, y[:, 1]]),
        pd.DataFrame({"died": y[:, 0] > 0, "years": y[:, 1]}),
        y.tolist(),
    )
    first, *others = (
        audit(X, each, risk, horizon=HORIZON, max_depth=1) for each in (y, *forms)
    )
    for other in others:
        assert_frame_equal(other.segments, first.segments)


def test_weights_count_as_repeats_and_none_leaves_a_row_out():
    X, y, risk, _ = world().values()
    weight = np.arange(len(y)) % 3
    rows, options = np.repeat(np.arange(len(y)), weight), {"horizon": 5, "max_depth": 1}
    weighted = audit(X, y, risk, sample_weight=weight, **options)
    repeated = audit(X.iloc[rows], y[rows], risk[rows], groups=rows, **options)
    assert_allclose(weighted.measures["ratio"], repeated.measures["ratio"], atol=0.01)


def test_a_fault_is_found_compared_and_drawn():
    X, y, risk, _ = world(is_off=True).values()
    inside = (X["c0"] == "a") & (X["c1"] == "a")
    true = np.where(inside, 1 - (1 - risk) ** 2.5, risk)
    result = compare(X, y, risk, true, horizon=HORIZON, subgroups=["c0", "c1"])
    assert result.before.segments.loc[0, "segment"] == "c0 = a and c1 = a"
    assert result.after.verdict != "violated"
    assert "risk of event 1 by time 5" in result.before.to_html()
    assert "<img" in result.to_html()
    for display, options in (
        (ReliabilityDisplay, {"by": "c0"}),
        (HeatMapDisplay, {"by": ["c0", "c1"]}),
        (CumulativeResidualDisplay, {}),
    ):
        assert display.from_predictions(X, y, risk, horizon=5, **options).figure_.axes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: {"y": w["y"][:, ::-1]}, "time first"),
        (lambda w: {"y": w["y"][:, 0]}, "two columns"),
        (lambda w: {"y": w["y"] * [1, -1]}, "negative"),
        (lambda w: {"pos_label": 3}, "No row has the event 3"),
        (lambda w: {"horizon": 0}, "horizon must be"),
        (lambda w: {"quantile": 0.5}, "only one of"),
        (lambda w: {"auditors": "trees"}, "auditors does not apply"),
        (lambda w: {"exposure": w["y_pred"]}, "exposure"),
        (lambda w: {"y_pred": 5 * w["y_pred"]}, "rank"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        audit(**world() | change(world()))


def test_a_chance_of_survival_is_noticed():
    with pytest.raises(ValueError, match="1 − survival"):
        audit(**world() | {"y_pred": 1 - world()["y_pred"]}, max_depth=1)
