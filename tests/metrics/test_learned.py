"""Audits by learned auditors."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from skmc import MCAuditor, MulticalibratedClassifier, NetworkAuditor, audit
from skmc.datasets import make_subgroup_gap

FAMILIES = [
    "trees",
    "linear",
    "offsets",
    DecisionTreeRegressor(max_depth=3),
    pytest.param(NetworkAuditor(12), marks=pytest.mark.slow),
]


@pytest.mark.parametrize("auditors", FAMILIES, ids=str)
def test_a_known_violation_is_recovered_and_explained(auditors, fresh):
    score = fresh.data["score"]
    truth = np.abs(score - fresh.probability).mean()
    report = audit(fresh.data, fresh.target, score, auditors=auditors, random_state=0)
    assert report.verdict == "violated" and report.upper_bound is None
    assert 0 < report.lower_bound < truth and report.violation > 0.7 * truth
    assert set(report.leans_on.index[:2]) == {"sex", "region"}
    assert "leans on" in str(report)


def test_an_auditor_that_memorises_raises_no_alarm(gap):
    report = audit(
        gap.data,
        gap.target,
        gap.probability,
        auditors=KNeighborsRegressor(1),
        random_state=0,
    )
    assert report.verdict == "inconclusive" and report.lower_bound == 0


def test_copies_of_a_person_stay_in_one_half(gap):
    rows = np.arange(500).repeat(5)
    arguments = gap.data.iloc[rows], gap.target[rows], gap.probability[rows]
    options = {"auditors": DecisionTreeRegressor(), "random_state": 0}
    assert audit(*arguments, groups=np.arange(2500), **options).p_value < 1e-6
    assert audit(*arguments, **options).p_value > 0.05
    assert audit(*arguments, groups=rows, **options).p_value > 0.05


def test_only_multicalibration_sees_a_crossing_fault():
    X, y = make_subgroup_gap(
        20_000, gap=0.2, kind="crossing", return_X_y=True, random_state=0
    )
    verdicts = [
        audit(X, y, X["score"], auditors="trees", notion=notion, random_state=0).verdict
        for notion in ("multicalibration", "multiaccuracy")
    ]
    assert verdicts == ["violated", "inconclusive"]


@pytest.mark.slow
def test_a_network_auditor_repairs_and_scores(gap, fresh):
    scorer = MCAuditor(auditors=NetworkAuditor(8), random_state=0)
    before, after = (
        scorer(
            MulticalibratedClassifier(
                score_column="score", random_state=0, **options
            ).fit(gap.data, gap.target),
            fresh.data,
            fresh.target,
        )
        for options in (
            {"max_rounds": 0},
            {"auditors": NetworkAuditor(8), "max_rounds": 1, "cv": 2},
        )
    )
    assert after > before / 2


def test_a_network_auditor_needs_room_for_a_hidden_node(gap):
    with pytest.raises(ValueError, match="n_nodes"):
        audit(gap.data, gap.target, gap.probability, auditors=NetworkAuditor(3))
