"""Easy mistakes that would otherwise give a result which looks right."""

import numpy as np
import pytest

from skmc import MulticalibratedClassifier, audit, compare


def test_a_pass_names_real_faults_below_the_tolerance(gap):
    report = audit(gap.data, gap.target, gap.data["score"], tolerance=0.3)
    text = " ".join(str(report).split())
    assert report.verdict == "within_tolerance"
    assert "Some gaps within the tolerance are real" in text
    assert "for sex = female and region = north" in text


def test_compare_points_to_a_pair_of_scales(gap):
    arguments = gap.data, gap.target, 10 * gap.data["score"], gap.probability
    with pytest.raises(ValueError, match=r"^before has .*\('rank', 'outcome'\)"):
        compare(*arguments)
    with pytest.raises(ValueError, match="also refits `after`"):
        compare(*arguments, score_scale="rank")


def test_columns_to_audit_are_not_ids(gap):
    arguments = gap.data, gap.target, gap.data["score"]
    with pytest.warns(UserWarning, match="only 3 different ids"):
        audit(*arguments, groups="region")
    with pytest.raises(ValueError, match="go in subgroups"):
        audit(*arguments, groups=["region", "sex"])


def test_a_rank_that_falls_is_read_in_reverse(gap):
    X = gap.data.assign(score=-np.ceil(10 * gap.data["score"]))
    falling, rising = (
        audit(X, gap.target, sign * X["score"], score_scale="rank", subgroups=["sex"])
        for sign in (1, -1)
    )
    assert falling.p_value == pytest.approx(rising.p_value)
    assert "read in reverse" in falling.notes[0]
    model = MulticalibratedClassifier(score_column="score", score_scale="rank")
    assert "in reverse" in model.set_params(random_state=0).fit(X, gap.target).summary()
    found, X = model.predict_proba(X), X.assign(score=-X["score"])
    assert np.abs(found - model.fit(X, gap.target).predict_proba(X)).mean() < 0.01


def test_a_row_that_is_no_frame_gets_the_way_out(gap):
    model = MulticalibratedClassifier(score_column="score").fit(gap.data, gap.target)
    for row in (gap.data.iloc[0], gap.data[:1].to_dict("records")):
        with pytest.raises(ValueError, match=r"pd.DataFrame\(\[row\]\)"):
            model.predict_proba(row)
