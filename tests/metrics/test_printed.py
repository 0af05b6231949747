"""What a reader sees: the printed report, its summary, its picture and its page."""

import base64
import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit

from skmc import audit, compare
from skmc._render import _calibration


def words(result):
    return " ".join(str(result).split())


def with_events(n_rows, n_events):
    """Spread events evenly over the rows."""
    return np.diff(np.arange(n_rows + 1) * n_events // n_rows)


def wards(sizes, events, risk, **options):
    """Audit a constant risk in wards named a, b, c, ..."""
    X = pd.DataFrame({"ward": np.repeat(list("abcdef")[: len(sizes)], sizes)})
    y = np.concatenate(list(map(with_events, sizes, events)))
    return audit(X, y, np.full(len(y), risk), **options)


def drawn(report):
    """Return the violations in a report's picture, and the ends of their bands."""
    ax = report.plot(ax=Figure().subplots()).ax_
    by_label = {each.get_label(): each for each in ax.containers}
    bands = {round(bar.get_center()[1]): bar for bar in by_label["tolerance"]}
    return [
        (x, bands[line].get_x(), bands[line].get_x() + bands[line].get_width())
        for x, line in by_label["violated"][0].get_xydata()
    ]


def test_a_violation_is_short_and_in_natural_units():
    report = wards([20_000, 20_000], [1920, 2560], 0.128, tolerance=0.02)
    text = str(report)
    assert text.startswith("Violated: predictions are too high for ward = a.")
    assert "predicted 12.8%, observed 9.6%, in 20,000 rows" in text
    assert len(text.splitlines()) <= 15 and "Next: Do not rely" in text
    for detail in "γ", "p-value", "Searched":
        assert detail in report.summary() and detail not in text


def test_a_range_of_scores_has_its_own_rows_and_means():
    p = np.repeat([0.2, 0.5, 0.8], 4000)
    y = np.concatenate([with_events(4000, n) for n in (800, 2000, 2400)])
    expected = "at scores 0.8: predicted 80.0%, observed 60.0%, in 4,000 rows"
    assert expected in words(audit(None, y, p))


def test_rates_are_told_and_drawn_as_ratios():
    claims = with_events(20_000, 1280)
    report = audit(None, claims, np.full(20_000, 0.1), exposure=np.full(20_000, 0.5))
    assert "(1.28 times as much)" in words(report)
    np.testing.assert_allclose(drawn(report), [(1.28, 0.872, 1.128)])
    assert re.search("Exposure</dt><dd>10,000<", report.to_html())


def test_a_table_of_totals_counts_cases():
    report = audit(None, [30, 90], [0.01, 0.02], trials=[1000, 2000])
    assert "in 3,000 cases" in words(report)


def test_a_pass_says_what_it_covers_and_what_it_does_not():
    report = wards([10_000, 10_000, 4], [3000, 3000, 1], 0.3)
    assert report.verdict == "within_tolerance"
    assert "the 2 groups with a share of 5% or more" in words(report)
    assert "Too small to judge: ward = c." in words(report)


def test_inconclusive_names_the_group_the_bound_and_the_rows():
    report = wards([2800, 200], [840, 60], 0.3)
    text = words(report)
    assert "- ward = b: predicted 30.0%" in text and "ward = a" not in text
    bound = float(re.search(r"as large as ([\d.]+) points", text)[1])
    assert 0 <= bound - 100 * report.gap_at_most < 0.1
    assert f"Audit about {report.rows_needed:,} rows" in text


def test_with_enough_rows_the_gap_is_blamed_and_not_the_rows():
    report = wards([10_000], [3450], 0.3, tolerance=0.05)
    assert report.verdict == "inconclusive" and report.rows_needed < report.n_rows
    assert "close to the tolerance" in words(report)
    assert "Audit about" not in words(report)


def test_unread_columns_are_named_in_the_short_report(rng):
    X = pd.DataFrame({"remark": [f"seen on day {i}" for i in range(4000)]})
    text = words(audit(X, rng.integers(2, size=4000), np.full(4000, 0.5)))
    assert "no group was checked" in text and "Note: Left out" in text


def test_short_follow_up_is_not_called_too_small(rng):
    is_late = np.arange(3000) < 1000
    onset, leaves = rng.exponential(10, 3000), np.where(is_late, 1.0, 9.0)
    y = pd.DataFrame({"event": onset < leaves, "time": np.minimum(onset, leaves)})
    X = pd.DataFrame({"intake": np.where(is_late, "late", "early")})
    report = audit(X, y, np.full(3000, 1 - np.exp(-0.4)), horizon=4)
    assert "too early to judge intake = late." in words(report)
    assert "too small" not in (words(report) + report.summary()).lower()


@pytest.mark.parametrize("fault", ["ratio", "range", "relative"])
def test_no_violation_is_drawn_inside_its_band(fault):
    p = np.repeat([0.002, 0.3, 0.6], 20_000)
    events = [40, 8000, 10_000] if fault == "range" else [120, 6000, 12_000]
    y = np.concatenate([with_events(20_000, n) for n in events])
    report = audit(None, y, p, relative_tolerance=0.1 if fault == "relative" else None)
    row = report.segments.iloc[0]
    assert abs(row["gap"]) < row["tolerance"]
    ((gap, low, high),) = drawn(report)
    assert not low <= gap <= high


def test_a_picture_of_one_segment_gives_no_warning():
    report = wards([500], [150], 0.3)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        report.plot(ax=Figure().subplots())


@pytest.mark.parametrize("kind", ["rare events", "skewed amounts"])
def test_the_calibration_plot_does_not_crowd_into_a_corner(kind, rng):
    if kind == "rare events":
        p = expit(rng.normal(-6, 1.5, 30_000))
        y = rng.random(30_000) < p
    else:
        p = rng.lognormal(7, 1.5, 30_000)
        y = p * rng.gamma(0.5, 2, 30_000)
    report = audit(None, y, p)
    curve = _calibration.overall_curve(report)
    ax = _calibration.calibration({"observed": curve}, report, Figure().subplots())
    middle = np.median(p)
    observed = np.interp(middle, curve["predicted"], curve["observed"])
    place = (ax.transData + ax.transAxes.inverted()).transform((middle, observed))
    assert ((place > 0.25) & (place < 0.75)).all()
    assert middle / 2 < observed < 2 * middle


def test_the_page_goes_from_the_verdict_to_the_definitions():
    page = wards([5000, 5000], [1000, 1500], 0.3).to_html()
    parts = ["Violated:", "Events</dt><dd>2,500<", "calibration curve of all rows"]
    parts += [">Findings<", "means by ward", "Decision curve", ">ICI<", "γ"]
    places = [page.index(part) for part in parts]
    assert places == sorted(places)


def test_names_stay_text_in_the_pictures_of_the_page():
    X = pd.DataFrame({"$k^$": np.repeat(["$a_b_c$", "<i>"], 500)})
    page = audit(X, with_events(1000, 500), np.full(1000, 0.3)).to_html()
    pictures = map(base64.b64decode, re.findall('base64,([^"]+)', page))
    assert any(b">$a_b_c$<" in svg for svg in pictures) and "<i>" not in page


def test_a_report_without_rows_still_has_a_curve():
    page = replace(wards([500], [150], 0.3), _rows=None).to_html()
    assert "calibration curve of all rows" in page and "Decision curve" not in page


def test_a_comparison_ends_with_which_predictions_to_use(fresh):
    arguments = fresh.data, fresh.target
    better = words(compare(*arguments, fresh.data["score"], fresh.probability))
    assert "Repaired: sex = female and region = north. Before, predicted" in better
    assert "Next: Prefer the second predictions" in better
    assert "The AUC rose" in better
    worse = words(compare(*arguments, fresh.probability, fresh.data["score"]))
    assert "Next: The first predictions have the lower loss" in worse


def test_an_inconclusive_headline_says_where_its_gap_could_be():
    # The small wards are furthest from their tolerance, and "d" has the widest bound.
    sizes, risks = [300, 300, 300, 400], np.array([0.02, 0.02, 0.02, 0.5])
    events = (sizes * risks).astype(int)
    report = wards(sizes, events, np.repeat(risks, sizes), relative_tolerance=0.1)
    largest = report.checks.loc[report.checks["gap_at_most"].idxmax(), "check"]
    headline, points = words(report).split(" - ", 1)
    assert headline.endswith(f", for {largest}.") and f"{largest}:" not in points
