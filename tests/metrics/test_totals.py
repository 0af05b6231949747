"""A table of totals gives the report of its expanded rows."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sklearn.dummy import DummyRegressor

from skmc import MCAuditor, audit, compare
from skmc.cli import main

GROUPS = ["grade", "town", "age"]
FIELDS = (
    "p_value",
    "violation",
    "lower_bound",
    "upper_bound",
    "tolerance",
    "gap_at_most",
)


@pytest.fixture
def table(rng):
    n = 400
    table = pd.DataFrame(
        {
            "grade": rng.choice(list("ABCD"), n),
            "town": rng.choice(list("Abcdef"), n, p=[0.85] + [0.03] * 5),
            "age": rng.integers(18, 80, n),
            "score": rng.uniform(0.05, 0.4, n).round(3),
            "weight": rng.uniform(0.5, 2, n),
            "branch": rng.integers(150, size=n),
            "loans": rng.geometric(0.02, n) - 1,
        }
    )
    chance = table["score"] + 0.1 * (table["grade"] == "B")
    return table.assign(defaults=rng.binomial(table["loans"], chance), true=chance)


def expand(table):
    rows = table.loc[table.index.repeat(table["loans"])]
    y = rows.groupby(level=0).cumcount() < rows["defaults"]
    return rows.reset_index(drop=True), y.to_numpy()


def assert_same(report, expected):
    assert (report.verdict, report.n_rows) == (expected.verdict, expected.n_rows)
    assert report.rows_needed == expected.rows_needed
    for name in FIELDS:
        assert getattr(report, name) == pytest.approx(getattr(expected, name), 1e-6, 0)
    for name in "segments", "folded", "checks", "measures":
        assert_frame_equal(getattr(report, name), getattr(expected, name), rtol=1e-6)


@pytest.mark.parametrize("score", ["score", "true"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sample_weight": "weight"},
        {"groups": "branch"},
        {"groups": "branch", "sample_weight": "weight"},
        {"score_scale": "rank"},
        {"notion": "multiaccuracy", "relative_tolerance": 0.2},
    ],
    ids=str,
)
def test_the_report_is_that_of_the_cases(options, score, table):
    rows, y = expand(table)
    options = options | {"subgroups": GROUPS}
    assert_same(
        audit(table, table["defaults"], table[score], trials="loans", **options),
        audit(rows, y, rows[score], **options),
    )


def test_totals_on_dask(table):
    lazy = dd.from_pandas(table, npartitions=3)
    assert_same(
        audit(lazy, lazy["defaults"], lazy["score"], trials="loans", subgroups=GROUPS),
        audit(
            table, table["defaults"], table["score"], trials="loans", subgroups=GROUPS
        ),
    )


def test_a_comparison_is_that_of_the_cases(table):
    rows, y = expand(table)
    scores = table["score"], table["true"]
    found = compare(table, table["defaults"], *scores, trials="loans", subgroups=GROUPS)
    expected = compare(rows, y, rows["score"], rows["true"], subgroups=GROUPS)
    assert_same(found.after, expected.after)
    assert len(expected.repaired)
    assert_frame_equal(found.repaired, expected.repaired)
    for name in "loss_before", "loss_change_low", "loss_change_high":
        assert getattr(found, name) == pytest.approx(getattr(expected, name))


@pytest.mark.parametrize("statistic", ["violation", "squared_gap"])
def test_the_scorer_reads_totals(statistic, table):
    rows, y = expand(table)
    model = DummyRegressor().fit(rows, y)
    totals = MCAuditor(GROUPS, statistic=statistic, trials="loans")
    expected = MCAuditor(GROUPS, statistic=statistic)(model, rows, y)
    assert totals(model, table, table["defaults"]) == pytest.approx(expected)


def test_a_learned_auditor_reads_totals(table):
    options = {"subgroups": GROUPS, "auditors": "trees", "random_state": 0}
    report = audit(table, table["defaults"], table["score"], trials="loans", **options)
    assert (report.verdict, report.n_rows) == ("violated", table["loans"].sum())


def test_a_few_rows_of_grades_are_groups_and_not_ids(tmp_path, capsys):
    loans = np.array([9000, 12_000, 7000, 2500, 600])
    chance = np.array([0.002, 0.006, 0.02, 0.05, 0.15])
    table = pd.DataFrame({"grade": list("ABCDE"), "loans": loans, "pd": chance})
    table["bad"] = (loans * chance * [1, 1, 2, 1, 1]).round().astype(int)
    for size in "trials", "exposure":
        report = audit(table, table["bad"], table["pd"], **{size: "loans"})
        assert report.verdict == "violated"
        assert report.segments.loc[0, "segment"] == "grade = C"
    table.to_csv(tmp_path / "grades.csv", index=False)
    flags = ["--label", "bad", "--score", "pd", "--trials", "loans"]
    main(["audit", str(tmp_path / "grades.csv"), *flags])
    assert "grade = C" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0.1, 0.2], {"trials": [10, 10]}, "number of events"),
        ([11, 2], {"trials": [10, 10]}, "from 0 to the trials"),
        ([1, 2], {"trials": [10.5, 10]}, "whole number of cases"),
        ([1, 2], {"trials": [10, 10], "exposure": [1, 1]}, "only one of"),
        ([1, 2], {"trials": [10, 10], "quantile": 0.5}, "trials"),
        ([1, 2], {"trials": [10, 10], "outcome": "count"}, "Leave out outcome"),
    ],
)
def test_totals_that_cannot_be_are_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        audit(None, y, [0.1, 0.2], **options)
