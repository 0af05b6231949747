"""The audit's numbers, names and verdicts."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from skmc import audit
from skmc.datasets import make_subgroup_gap


def everything(report):
    return pd.concat([report.segments, report.folded]).set_index("segment")


def coin(rng, p):
    return (rng.uniform(size=len(p)) < p).astype(int)


@pytest.mark.parametrize("n_rows", [400, 40_000])
@pytest.mark.parametrize("notion", ["multicalibration", "multiaccuracy"])
def test_every_segment_matches_a_slow_audit(n_rows, notion, rng):
    X = pd.DataFrame({name: rng.choice(list("pqr"), n_rows) for name in "abc"})
    score, weight = rng.integers(1, 30, n_rows) / 30, rng.lognormal(size=n_rows)
    y = coin(rng, score**2)
    report = audit(X, y, score, sample_weight=weight, max_depth=2, notion=notion)
    table, residual = everything(report), pd.Series(weight * (y - score))
    assert len(table) == report.n_segments == 1 + 9 + 27
    for columns in [
        *itertools.combinations("abc", 1),
        *itertools.combinations("abc", 2),
    ]:
        for levels, rows in X.groupby(list(columns)).indices.items():
            name = " and ".join(map("{} = {}".format, columns, np.atleast_1d(levels)))
            running = np.append(0, residual[rows].groupby(score[rows]).sum().cumsum())
            size = np.ptp(running) if notion == "multicalibration" else abs(running[-1])
            w = weight[rows]
            expected = (
                len(rows),
                w.sum() ** 2 / (w @ w),
                w @ score[rows] / w.sum(),
                w @ y[rows] / w.sum(),
                size / weight.sum(),
            )
            assert_allclose(
                table.loc[
                    name, ["n", "effective_n", "predicted", "observed", "violation"]
                ].astype(float),
                expected,
            )
    assert report.violation == table["violation"].max()
    assert report.lower_bound <= report.violation <= report.upper_bound


@pytest.mark.parametrize("outcome", ["binary", "continuous", "count"])
@pytest.mark.parametrize("scale", ["outcome", "rank"])
def test_row_order_changes_nothing(outcome, scale, gap):
    X = gap.data.assign(
        score=gap.data["score"].round(1), y=gap.target, person=np.arange(6000) // 3
    )
    reports = [
        audit(
            rows,
            rows["y"],
            rows["score"],
            groups="person",
            outcome=outcome,
            score_scale=scale,
        )
        for rows in (X, X.sort_values("y"), X.sample(frac=1, random_state=0))
    ]
    for report in reports[1:]:
        assert_frame_equal(report.segments, reports[0].segments, atol=1e-10)
        assert report.upper_bound == pytest.approx(reports[0].upper_bound)


@pytest.mark.parametrize("outcome", ["binary", "continuous"])
def test_survey_weights_are_not_repeat_counts(outcome, gap, rng):
    weight = rng.lognormal(size=6000)
    first, second = (
        audit(
            gap.data,
            gap.target,
            gap.data["score"],
            sample_weight=weight * unit,
            outcome=outcome,
        )
        for unit in (1, 1000)
    )
    assert_frame_equal(first.segments, second.segments)


def test_the_units_of_y_change_no_p_value(gap, rng):
    y = rng.lognormal(size=6000) * gap.probability
    small, large = (
        audit(gap.data, y * unit, gap.probability * 1.6 * unit) for unit in (1e-6, 1e6)
    )
    assert_allclose(small.segments["p_value"], large.segments["p_value"], rtol=1e-6)
    assert large.violation == pytest.approx(1e12 * small.violation)


def test_the_shape_of_predictions_changes_nothing(gap):
    p = gap.data["score"].to_numpy()
    flat, *others = (
        audit(gap.data, gap.target, each) for each in (p, p[:, None], np.c_[1 - p, p])
    )
    for report in others:
        assert_frame_equal(report.segments, flat.segments)


@pytest.mark.parametrize("labels", [["fraud", "ok"], [False, True], [-1, 1], [1, 2]])
def test_the_report_names_the_class(labels, gap):
    y, p = np.array(labels)[gap.target], gap.data["score"]
    report = audit(gap.data, y, np.c_[1 - p, p])
    assert report.classes == labels[1:] and f"class {labels[1]}" in str(report)
    other = audit(gap.data, y, np.c_[1 - p, p], pos_label=labels[0])
    assert other.segments.loc[0, "gap"] == pytest.approx(-report.segments.loc[0, "gap"])


def test_one_score_of_two_labels_must_be_plainly_of_one(gap):
    X, p = gap.data, gap.data["score"]
    for labels in ("fraud", "ok"), ("yes", "no"), (1, 2):
        y = np.where(gap.target, *labels)
        with pytest.raises(ValueError, match="Say with pos_label"):
            audit(X, y, p)
        assert audit(X, y, p, pos_label=labels[0]).classes == [labels[0]]
    assert audit(X, gap.target + 1, p).classes == [2]  # the outcomes confirm it


def test_all_kinds_of_missing_are_one_group():
    X = pd.DataFrame({"g": pd.Series(["a", None, np.nan, pd.NA] * 25, dtype=object)})
    table = everything(audit(X, [0, 1] * 50, np.full(100, 0.5)))
    assert table["n"].to_dict() == {"all rows": 100, "g = a": 25, "g is missing": 75}


def test_a_tiny_group_is_too_small_to_judge():
    group = np.repeat(["a", "b", "c"], [500, 500, 2])
    report = audit(pd.Series(group, name="g"), [0, 1] * 501, np.full(1002, 0.5))
    assert everything(report).loc["g = c", ["status", "too_small"]].tolist() == [
        "inconclusive",
        True,
    ]
    assert (report.small_groups, report.n_unjudged) == (["g = c"], 1)
    assert "too small to judge" in report.summary()


def test_a_small_group_that_is_far_off_is_violated(rng):
    X = pd.DataFrame(
        {"small": np.arange(20_000) < 200, "other": rng.integers(4, size=20_000)}
    )
    score = rng.uniform(0.35, 0.65, 20_000)
    report = audit(X, coin(rng, score - 0.3 * X["small"]), score)
    assert report.verdict == "violated" and report.violation < 0.02
    assert report.segments.loc[0, "segment"] == "small = True"


def test_a_real_gap_below_the_tolerance_is_within_it(rng):
    score, X = rng.uniform(0.3, 0.7, 200_000), rng.integers(2, size=(200_000, 1))
    y = coin(rng, score + 0.02)
    assert audit(X, y, score).p_value < 1e-9
    assert [audit(X, y, score, tolerance=t).verdict for t in ("auto", 0.01)] == [
        "within_tolerance",
        "violated",
    ]


def test_a_fault_at_some_scores_is_located(rng):
    score, X = (
        rng.uniform(0.2, 0.7, 40_000),
        pd.DataFrame({"g": rng.choice(["a", "b"], 40_000)}),
    )
    report = audit(X, coin(rng, score + 0.2 * (X["g"] == "a") * (score > 0.6)), score)
    top = report.segments.iloc[0]
    assert (top["segment"], top["status"]) == ("g = a", "violated")
    assert top["gap"] < 0.05 < top["range_gap"] and top["score_high"] > 0.69
    assert "too low at scores" in str(report)


def test_copies_and_parts_of_a_finding_are_folded(fresh):
    X = fresh.data.assign(area=fresh.data["region"].astype(str).str.upper())
    report = audit(X, fresh.target, X["score"])
    top = report.segments.head(10)["segment"]
    assert top[0] == "sex = female and region = north"
    assert top.str.contains("(?i)female.*north").sum() == 1
    assert (
        report.folded.set_index("segment").loc["area = NORTH", "same_as"]
        == "region = north"
    )
    assert report.segments["p_value"].is_monotonic_increasing


def test_every_level_of_a_named_column_has_its_own_row(rng):
    X = pd.DataFrame({"code": [f"c{i}" for i in rng.integers(1500, size=20_000)]})
    arguments = X, rng.integers(2, size=20_000), np.full(20_000, 0.5)
    assert set(audit(*arguments, subgroups=["code"]).segments["segment"]) >= set(
        "code = " + X["code"]
    )
    assert "too many categories" in audit(*arguments).notes[0]


def test_the_report_says_what_was_left_out(rng):
    X = pd.DataFrame(rng.integers(10, size=(500, 8))).assign(
        id=[f"p{i}" for i in range(500)], y=[0, 1] * 250
    )
    notes = " ".join(audit(X, X["y"], np.full(500, 0.5)).notes)
    assert "ids or free text: 'id'" in notes and "copy of y: 'y'" in notes
    assert "intersections of 3 or more" in notes


def test_plain_calibration_gives_the_expected_calibration_error():
    report = audit(
        None, [0, 1, 1, 1, 0, 0], [0.2, 0.2, 0.6, 0.6, 0.9, 0.9], subgroups=[]
    )
    assert report.segments["segment"].tolist() == ["all rows"]
    assert report.expected_calibration_error == pytest.approx((0.3 + 0.4 + 0.9) / 3)


def test_a_rank_asks_whether_a_score_means_the_same_everywhere(fresh):
    deciles = np.ceil(fresh.data["score"] * 20 - 5)
    with pytest.raises(ValueError, match="score_scale='rank'"):
        audit(fresh.data, fresh.target, deciles)
    table = audit(
        fresh.data,
        fresh.target,
        deciles,
        score_scale="rank",
        subgroups=["sex", "region"],
    ).segments
    assert table.loc[0, "segment"] == "sex = female and region = north"
    assert table.loc[0, "score_high"] == 10


def test_several_classes_report_the_worst(rng):
    p, X = rng.dirichlet([4, 4, 4], 3000), rng.integers(3, size=(3000, 2))
    y = np.array(list("xyz"))[
        (p.cumsum(axis=1) < rng.uniform(size=(3000, 1))).sum(axis=1)
    ]
    y[(X[:, 0] == 1) & (rng.uniform(size=3000) < 0.4)] = "y"
    report = audit(X, y, p)
    assert report.violation == max(
        audit(X, y, p, pos_label=label).violation for label in "xyz"
    )
    assert report.segments.loc[0, ["segment", "class"]].tolist() == ["x0 = 1", "y"]
    assert audit(X, y, p[:, ::-1], classes=list("zyx")).violation == report.violation


def test_copies_of_a_row_add_no_evidence_once_they_are_marked(gap):
    rows = np.arange(1000).repeat(5)
    X, y = gap.data.iloc[rows], gap.target[rows]
    all_rows = everything(audit(X, y, gap.probability[rows], groups=rows)).loc[
        "all rows"
    ]
    assert all_rows["effective_n"] == pytest.approx(1000, rel=0.1)


def test_json_holds_the_whole_report(gap):
    report = audit(gap.data, gap.target, gap.data["score"])
    data = json.loads(report.to_json())
    assert data["p_value"] == report.p_value and len(data["segments"]) == len(
        report.segments
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y_pred": [0.1, 1.7, 0.3]}, "1.7 at position 1"),
        ({"y_pred": [0.1, np.nan, 0.3]}, "NaN at position 1"),
        ({"y_pred": [0.1]}, "y_pred has 1 rows"),
        ({"y_pred": [[0.1, 0.1]] * 3}, "sum to 1"),
        ({"y": ["a", None, "b"]}, "None at position 1"),
        ({"y": ["a", "b", "c"]}, "3 classes"),
        ({"y": ["a", "a", "a"]}, "one class"),
        ({"y": [0, 1, np.inf]}, "inf"),
        ({"y": [0, -2, 1], "outcome": "count"}, "negative"),
        ({"sample_weight": [0, 0, 0]}, "zero"),
        ({"groups": [1, None, 2]}, "groups has None"),
        ({"subgroups": ["nope"]}, "'nope'"),
        ({"pos_label": 7}, "pos_label=7"),
        ({"level": 5}, "level"),
        ({"tolerance": -1}, "tolerance"),
        ({"auditors": "trees"}, "at least 20"),
        ({"auditors": "trees", "max_depth": 2}, "max_depth"),
        *[
            ({name: "nope"}, name)
            for name in ("outcome", "notion", "max_depth", "auditors", "score_scale")
        ],
    ],
)
def test_bad_input_is_named(arguments, message):
    good = {
        "X": pd.DataFrame({"g": list("aab")}),
        "y": [0, 1, 1],
        "y_pred": [0.1, 0.2, 0.3],
    }
    with pytest.raises(ValueError, match=message):
        audit(**good | arguments)


def test_a_search_too_large_to_finish_is_refused(rng):
    with pytest.raises(ValueError, match="segments.*limit"):
        audit(
            rng.integers(20, size=(500, 8)),
            [0, 1] * 250,
            np.full(500, 0.5),
            max_depth=5,
        )


def test_parts_of_a_crossing_are_folded_whichever_side_they_show():
    X, y = make_subgroup_gap(40_000, kind="crossing", return_X_y=True, random_state=0)
    top = audit(X, y, X["score"]).segments["segment"].head(10)
    assert top.str.startswith("sex = female and region = north").sum() == 1


@pytest.mark.parametrize("scale", ["outcome", "rank"])
def test_shifting_y_changes_nothing(scale, rng):
    X, mean = rng.integers(3, size=(6000, 2)), rng.normal(size=6000)
    y = mean + rng.normal(size=6000) + 0.3 * (X[:, 0] == 1)
    near, far = (audit(X, y + by, mean + by, score_scale=scale) for by in (0, 1e8))
    assert far.tolerance == pytest.approx(y.std() / 10)
    kept = ["segment", "gap", "gap_low", "range_gap", "p_value", "status"]
    assert_frame_equal(near.segments[kept], far.segments[kept], atol=1e-4)
