"""The commands with --time and --horizon."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import skmc as package
from tests.calibration.test_survival import cohort

FLAGS = "c.csv --label status --time years --horizon 5 --score risk"


@pytest.fixture
def rows():
    X, y, _ = cohort(3000, 0, competing=0.05)
    return X.assign(status=y[:, 0].astype(int), years=y[:, 1], risk=0.25)


@pytest.mark.parametrize(
    ("names", "flag"),
    [
        ([0, 1, 2], ""),
        ([0, 2, 1], "--positive 2"),
        (["Censored", "Relapse", "death"], "--positive relapse"),
    ],
)
def test_the_audit_is_that_of_python(skmc, rows, names, flag):
    rows.assign(status=np.array(names)[rows["status"]]).to_csv("c.csv", index=False)
    _, report, _ = skmc(f"audit {FLAGS} {flag} --json")
    expected = package.audit(
        rows[["age", "smokes"]], rows[["status", "years"]], rows["risk"], horizon=5
    )
    assert report["columns"] == ["age", "smokes"]
    assert report["violation"] == pytest.approx(expected.violation)


def test_a_risk_is_fitted_and_applied(skmc, rows):
    rows.to_csv("c.csv", index=False)
    assert (
        skmc(f"fit {FLAGS} -o r.skmc")[0]
        == skmc("apply r.skmc c.csv -o out.csv")[0]
        == 0
    )
    model = package.load("r.skmc")
    assert (model.horizon, model.features_) == (5, ["age", "smokes"])
    expected = model.predict(rows[model.feature_names_in_])
    assert_allclose(pd.read_csv("out.csv")["repaired"], expected)


def test_apply_writes_both_ends_of_an_interval(skmc, rows):
    rows.to_csv("c.csv", index=False)
    X = rows[["age", "risk"]]
    model = package.MulticalibratedIntervals(score_column="risk").fit(X, rows["years"])
    package.save(model, "r.skmc")
    assert skmc("apply r.skmc c.csv -o out.csv")[0] == 0
    found = pd.read_csv("out.csv")[["repaired_low", "repaired_high"]]
    assert_allclose(found, model.predict_interval(X))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (FLAGS.replace("--horizon 5", ""), "go together"),
        (f"{FLAGS} --subgroups years", "is the time"),
        (f"{FLAGS} --outcome count", "neither --outcome"),
        (FLAGS, "name the event with --positive"),
        (f"{FLAGS} --positive b", "--censored if"),
    ],
)
def test_what_is_unclear_is_refused(skmc, rows, flags, message):
    rows.assign(status=np.array([*"abc"])[rows["status"]]).to_csv("c.csv", index=False)
    code, _, error = skmc(f"audit {flags}")
    assert code == 2
    assert message in " ".join(error.split())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda r: r.assign(status=r["status"].replace(2, 99)), "event 99"),
        (lambda r: r.assign(years=r["years"] * 365), "one unit"),
        (lambda r: r.assign(years=r["years"].mask(r.index < 9, 9999)), "time 9999"),
    ],
)
def test_a_gate_stops_at_markers_and_at_other_units(skmc, rows, change, cause):
    change(rows).to_csv("c.csv", index=False)
    code, _, notes = skmc(f"audit {FLAGS} --fail-on-violation")
    assert code == 2
    assert cause in notes


def test_a_column_that_marks_censoring(skmc, rows):
    rows["status"] = rows["status"].clip(upper=1)
    words = np.array(["Lost to follow-up", "died"])[rows["status"]]
    rows.assign(status=words).to_csv("c.csv", index=False)
    _, expected, _ = skmc(f"audit {FLAGS} --positive died --json")
    rows.assign(CNSR=1 - rows.pop("status")).to_csv("c.csv", index=False)
    flags = FLAGS.replace("status", "CNSR")
    assert "If 1 marks censoring" in skmc(f"audit {flags}")[2]
    _, report, notes = skmc(f"audit {flags} --positive 0 --json")
    assert report["violation"] == expected["violation"]
    assert not notes
