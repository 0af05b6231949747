"""Verdicts, and the words for them, in the cases that could mislead."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from benchmarks import _hard_worlds as worlds
from benchmarks._claims import bound_fails
from skmc import audit
from skmc._render._words import rounded_down


def words(report):
    return " ".join(str(report).split())


def row_of(report, segment):
    return pd.concat([report.segments, report.folded]).set_index("segment").loc[segment]


def with_events(n_rows, n_events):
    """Spread events evenly over the rows."""
    return np.diff(np.arange(n_rows + 1) * n_events // n_rows)


@pytest.fixture
def grades():
    """The best grade has 121 defaults where 40 were expected."""
    y = np.concatenate([with_events(20_000, n) for n in (121, 400, 2000)])
    X = pd.DataFrame({"grade": np.repeat(list("ABC"), 20_000)})
    return X, y, np.repeat([0.002, 0.02, 0.1], 20_000)


def test_three_times_the_expected_defaults_is_violated(grades):
    X, y, p = grades
    report = audit(X, y, p)
    row = row_of(report, "grade = A")
    assert row["status"] == "violated" and row["gap"] < report.tolerance
    assert row["ratio"] == pytest.approx(121 / 40)
    # The exact Poisson limits.
    assert_allclose(row[["ratio_low", "ratio_high"]].astype(float), [2.51, 3.61], 0.01)
    assert audit(X, 1 - y, 1 - p).verdict == "violated"
    assert audit(X, y, p, subgroups=[]).verdict == "violated"
    assert audit(X, y, p, tolerance=0.02).verdict == "within_tolerance"


def test_a_ratio_beyond_the_band_by_its_own_interval_does_not_pass(grades):
    X, y, p = grades
    y[:20_000] = with_events(20_000, 66)
    X = X.assign(part=np.arange(60_000) % 20)
    row = row_of(audit(X, y, p, subgroups=list(X)), "grade = A")
    assert row["ratio_low"] > 1.25 and row["status"] != "within_tolerance"


@pytest.mark.parametrize(
    ("options", "accepted"),
    [
        ({"relative_tolerance": 0.1}, [0.0002, 0.002, 0.01]),
        ({"relative_tolerance": 0.1, "tolerance": 0.005}, [0.005, 0.005, 0.01]),
    ],
)
def test_the_larger_of_two_tolerances_is_accepted(options, accepted, grades):
    X, y, p = grades
    for report in audit(X, y, p, **options), audit(X, 1 - y, 1 - p, **options):
        found = [row_of(report, f"grade = {grade}")["tolerance"] for grade in "ABC"]
        assert_allclose(found, accepted)
        assert (report.verdict == "violated") == ("tolerance" not in options)
        assert "10% of the smaller of p and 1 − p" in words(report)


def test_ratios_need_an_outcome_that_is_never_negative(rng):
    y = rng.normal(1, 1, 100)
    assert audit(None, y, np.ones(100)).segments["ratio"].isna().all()
    with pytest.raises(ValueError, match="negative values.*absolute"):
        audit(None, y, np.ones(100), relative_tolerance=0.1)


@pytest.mark.parametrize("band", [(0, 0.05), (0.47, 0.52), (0.95, 1)])
@pytest.mark.parametrize("narrow", [-0.2, 0.2])
def test_a_harmless_wide_gap_hides_no_narrow_one(band, narrow):
    rng = np.random.default_rng(0)
    rank = rng.uniform(size=100_000)
    p = 0.25 + rank / 2
    gap = np.where((rank > band[0]) & (rank < band[1]), narrow, 0.03)
    report = audit(None, rng.binomial(1, p + gap), p)
    row = report.segments.iloc[0]
    assert report.verdict == "violated" and row["range_gap"] * narrow > 0
    assert row["score_low"] < 0.25 + np.mean(band) / 2 < row["score_high"]
    assert not bound_fails(report, pd.DataFrame(index=rank), p, gap)


def test_the_page_quotes_the_bound(fresh):
    report = audit(fresh.data, fresh.target, fresh.data["score"])
    least = report.segments.loc[0, "gap_at_least"]
    assert 0.15 < least < 0.2
    assert f'"at least">{int(least * 100) / 100:.2f}<' in report._repr_html_()
    table = pd.concat([report.segments, report.folded])
    assert ((table["gap_at_least"] > 0) == (table["p_value"] < 0.05)).all()


@pytest.mark.parametrize("value", [0.0999, 0.118, 1.99, 1234.9, 3.99e-9, 0.07])
def test_a_written_bound_is_still_a_bound(value):
    assert 0.9 * value < float(rounded_down(value).replace(",", "")) <= value


def test_against_the_tolerance_an_estimate_is_not_enough():
    p = np.full(10_000, 0.5)
    verdicts = [
        audit(None, with_events(10_000, n), p, tolerance=0.05, test_against=to).verdict
        for n in (5550, 5700)
        for to in ("zero", "tolerance")
    ]
    assert verdicts == ["violated", "inconclusive", "violated", "violated"]


def test_a_learned_audit_tests_against_the_tolerance_too(fresh):
    arguments = fresh.data, fresh.target, fresh.data["score"]
    options = {"auditors": "trees", "test_against": "tolerance", "random_state": 0}
    verdicts = [audit(*arguments, tolerance=t, **options).verdict for t in (0.05, 0.3)]
    assert verdicts == ["violated", "inconclusive"]


@pytest.mark.parametrize(("gap", "n_violated"), [(0.04, 0), (0.1, 1)])
def test_a_fault_of_all_rows_is_rarely_blamed_on_a_part(gap, n_violated):
    n_right = 0
    for rng in map(np.random.default_rng, range(20)):
        X, p = worlds.columns(rng, 20_000, 3), rng.uniform(0.2, 0.8, 20_000)
        table = audit(X, rng.binomial(1, p + gap), p).segments
        assert table.loc[0, "segment"] == "all rows"
        blamed = table.query("status == 'violated' and (depth > 1 or not shared)")
        n_right += len(blamed) == n_violated
    assert n_right >= 18


def test_a_part_that_is_worse_than_all_rows_is_blamed(rng):
    X, p = worlds.columns(rng, 20_000, 4), rng.uniform(0.2, 0.7, 20_000)
    y = rng.binomial(1, p + 0.03 + 0.1 * worlds.in_segment(X))
    row = row_of(audit(X, y, p), "c0 = a and c1 = a")
    assert row["status"] == "violated" and not row["shared"]


def test_a_heavy_tail_is_inconclusive_and_says_so():
    world = worlds.pareto(1.2, np.random.default_rng(0))
    report = audit(**world | {"y_pred": 1.5 * world["y_pred"]})
    assert report.verdict == "inconclusive" and report.segments["heavy_tail"].any()
    assert "heavy tail" in words(report) and "tail too heavy" in report.summary()
    # Under-prediction needs no assumption on the tail.
    assert (
        audit(
            **world | {"y_pred": world["y_pred"] / 20, "outcome": "continuous"}
        ).verdict
        == "violated"
    )


def test_a_heavy_lower_tail_is_the_mirror_of_an_upper_one(rng):
    X, y, mean = worlds.wild_segment(rng).values()
    upper, lower = (audit(X, s * y, s * mean, tolerance=0.1) for s in (1, -1))
    assert row_of(lower, "c0 = a")["gap_low"] == pytest.approx(
        -row_of(upper, "c0 = a")["gap_high"], rel=0.1
    )


def test_light_tails_get_no_note(rng):
    mean = rng.uniform(1, 2, 5000)
    assert not audit(None, mean * rng.gamma(2, 0.5, 5000), mean, subgroups=[]).notes


def test_heavy_weights_say_why_segments_are_too_small(rng):
    report = audit(**worlds.heavy_weights("labels", rng))
    assert "independent ones" in report.notes[-1]


@pytest.mark.parametrize(("sharpness", "word"), [(1.2, "over"), (0.8, "under")])
def test_the_confidence_of_many_classes_is_audited(sharpness, word):
    rng = np.random.default_rng(0)
    logits = 2 * rng.normal(size=(10_000, 100))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    p = softmax(sharpness * logits, axis=1)
    report = audit(None, y, p, classes=np.arange(100))
    assert f"{word}confident in the predicted class" in words(report)
    row = report.by_class.set_index("class").loc["predicted class"]
    assert row["gap"] == pytest.approx((p.argmax(1) == y).mean() - p.max(1).mean())
    assert len(report.by_class) == 101 and report.classes == list(range(100))


def test_no_class_is_hidden_behind_a_worse_one(rng):
    p = np.tile([0.4, 0.3, 0.2, 0.1], (20_000, 1))
    y = rng.choice(4, 20_000, p=[0.2, 0.43, 0.27, 0.1])
    status = audit(None, y, p).by_class.set_index("class")["status"]
    assert status[[0, 1, 2, 3]].tolist() == ["violated"] * 3 + ["within_tolerance"]


def test_the_page_records_what_was_done(gap):
    X = gap.data.assign(w=np.arange(6000) % 3, name=[f"n{i}" for i in range(6000)])
    options = {"sample_weight": "w", "score_scale": "rank", "title": "<Q4> review"}
    page = audit(X, gap.target, X["score"], **options).to_html()
    for part in (
        "<h1>&lt;Q4&gt; review</h1>",
        "skmc 0.",
        "sample_weight=&#39;w&#39;",
        "sex, region, age",
        "2,000 rows have a weight of zero",
        "ids or free text: &#39;name&#39;",
        "What to do next",
        "AUC",
    ):
        assert part in page
    assert "Expected calibration error" not in page


def test_a_part_is_not_called_shared_if_it_alone_is_violated(rng):
    is_low = np.arange(100_000) < 5000
    p = np.where(is_low, 0.02, 0.4)
    report = audit(is_low, rng.binomial(1, p + 0.03), p, notion="multiaccuracy")
    assert row_of(report, "x0 = True")[["status", "shared"]].tolist() == [
        "violated",
        False,
    ]


def test_even_a_pareto_tail_does_not_hide_a_huge_overprediction(rng):
    world = worlds.pareto(1.5, rng)
    assert audit(**world | {"y_pred": 4 * world["y_pred"]}).verdict == "violated"
