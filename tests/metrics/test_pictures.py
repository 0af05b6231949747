"""Displays, pages and comparisons."""

import html
import os
import re
import shutil
import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ttest_rel
from sklearn.metrics import log_loss

from skmc import MulticalibratedClassifier, audit, compare, metrics
from skmc.datasets import make_subgroup_gap

NAMES = {
    "north": "<b>x</b>",
    "south": "$a_b_c$",
    "west": "<script>document.title=1</script>",
}


@pytest.fixture
def hostile(gap):
    return gap.data.assign(region=gap.data["region"].map(NAMES)).rename(
        columns={"region": "_$r"}
    )


@pytest.mark.parametrize(
    ("display", "options"),
    [
        (metrics.SegmentDisplay, {}),
        (metrics.ComparisonDisplay, {}),
        (metrics.ReliabilityDisplay, {"by": "_$r"}),
        (metrics.HeatMapDisplay, {"by": ["_$r", "sex"]}),
        (metrics.CumulativeResidualDisplay, {"segment": "_$r = <b>x</b>"}),
    ],
)
def test_a_display_draws_on_the_given_axes_with_names_as_text(
    display, options, hostile, gap
):
    model = MulticalibratedClassifier(score_column="score", random_state=0).fit(
        hostile, gap.target
    )
    figure, ax = plt.subplots()
    assert (
        display.from_estimator(model, hostile, gap.target, ax=ax, **options).ax_ is ax
    )
    figure.canvas.draw()
    named = [text for text in figure.findobj(plt.Text) if "_$r" in text.get_text()]
    assert named and not any(text.get_parse_math() for text in named)


def test_pictures_show_the_numbers_of_the_audit(gap):
    arguments = gap.data, gap.target, gap.data["score"]
    top = audit(*arguments).segments.iloc[0]
    heat = metrics.HeatMapDisplay.from_predictions(*arguments, by=["sex", "region"])
    assert heat.gaps.loc["sex = female", "region = north"] == pytest.approx(top["gap"])
    assert heat.significant.to_numpy().sum() == 1
    curve = metrics.CumulativeResidualDisplay.from_predictions(*arguments).curve
    assert np.ptp([0, *curve["residual"]]) == pytest.approx(top["violation"])
    points = metrics.ReliabilityDisplay.from_predictions(*arguments, by="sex").curves
    assert points["share"] @ points["observed"] == pytest.approx(gap.target.mean())


def test_the_page_is_small_escaped_and_starts_with_the_verdict(hostile, gap):
    report = audit(hostile, gap.target, hostile["score"])
    comparison = compare(hostile, gap.target, hostile["score"], gap.probability)
    for page in (report.to_html(), report._repr_html_(), comparison.to_html()):
        assert len(page.encode()) < 1e6 and html.escape("<b>x</b>") in page
        assert not re.search(r"<b>|<script|https?://", page)
    assert re.search("<p[^>]*>(.*)</p>", report.to_html())[1].startswith(
        "Violated: predictions are too"
    )


@pytest.mark.slow
def test_a_page_of_many_levels_stays_small(costly_rng):
    rng = costly_rng
    X = rng.integers(5000, size=(50_000, 1)).astype(str)
    assert (
        len(
            audit(
                X, rng.integers(2, size=50_000), np.full(50_000, 0.5), subgroups=[0]
            ).to_html()
        )
        < 1e6
    )


MEASURE = """
<iframe src="report.html" style="width: {width}px" onload="
  const page = this.contentDocument, root = page.documentElement;
  const fits = box => box.scrollWidth <= box.clientWidth;
  document.body.textContent = JSON.stringify([
    page.title, [root, ...page.querySelectorAll('.scroll')].every(fits),
    page.querySelectorAll('b').length,
    [...page.images].every(image => image.naturalWidth > 0), page.images.length
  ])"></iframe>
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [360, 920])
def test_the_page_in_a_browser(width, hostile, gap, tmp_path):
    audit(hostile, gap.target, hostile["score"]).to_html(tmp_path / "report.html")
    (tmp_path / "frame.html").write_text(MEASURE.format(width=width))
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-first-run",
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path}/profile",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert '["Multicalibration audit",true,0,true,9]' in shown


def test_compare_gives_the_paired_interval_and_both_kinds_of_change(fresh):
    X, y = fresh.data, fresh.target
    after = fresh.probability + 0.2 * ((X["region"] == "west") & (X["sex"] == "male"))
    result = compare(X, y, X["score"], after, loss="squared_error")
    paired = ttest_rel((y - after) ** 2, (y - X["score"]) ** 2).confidence_interval()
    assert_allclose([result.loss_change_low, result.loss_change_high], paired)
    assert result.repaired.loc[0, "segment"] == "sex = female and region = north"
    assert "sex = male and region = west" in result.worsened["segment"].tolist()
    assert "Worse" in str(result)


def test_compare_takes_a_rank_before_and_a_probability_after(fresh):
    result = compare(
        fresh.data,
        fresh.target,
        fresh.data["score"] * 10,
        fresh.probability,
        score_scale=("rank", "outcome"),
    )
    assert result.loss_after == pytest.approx(log_loss(fresh.target, fresh.probability))
    assert result.before.verdict == "violated" != result.after.verdict


def test_repeated_rows_do_not_narrow_the_interval(gap):
    def width(rows, **options):
        result = compare(
            None,
            gap.target[rows],
            gap.data["score"][rows],
            gap.probability[rows],
            **options,
        )
        return result.loss_change_high - result.loss_change_low

    rows = np.arange(1000).repeat(4)
    assert width(rows, groups=rows) == pytest.approx(width(np.arange(1000)))


def test_a_heat_map_stars_mean_gaps_only():
    X, y = make_subgroup_gap(20_000, kind="crossing", return_X_y=True, random_state=0)
    heat = metrics.HeatMapDisplay.from_predictions(
        X, y, X["score"], by=["sex", "region"]
    )
    assert not heat.significant.to_numpy().any()


def test_slipping_below_the_tolerance_is_no_repair(fresh):
    X, y = fresh.data, fresh.target
    before = X["score"]
    after = before - 0.1 * (before - fresh.probability)
    options = {"subgroups": ["sex", "region"], "notion": "multiaccuracy"}
    gap = audit(X, y, before, **options).segments.loc[0, "gap"]
    result = compare(X, y, before, after, tolerance=0.95 * abs(gap), **options)
    assert result.before.verdict == "violated" != result.after.verdict
    assert result.repaired.empty
