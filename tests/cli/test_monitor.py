"""skmc monitor."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import skmc as package
from tests.monitoring.test_monitor import fed, rows

FIRST = "monitor m.skmc 0.csv --label y --score p"


def write(seed, **options):
    X, y, p = rows(seed, **options)
    frame = X.assign(y=np.where(y, "bad", "good"), p=p)
    frame.to_csv(f"{seed}.csv", index=False)
    return frame


@pytest.fixture
def started(skmc):
    write(0)
    assert skmc(f"{FIRST} --positive bad --batch 0")[0] == 0
    return Path("m.skmc")


def test_it_agrees_with_python_and_exits_with_one_on_an_alarm(skmc, started):
    frame = write(1, gap=0.3, n_rows=3000, towns=("a", "new"))
    frame.rename(columns=str.upper).to_csv("1.csv", sep=";", decimal=",", index=False)
    code, report, _ = skmc("monitor m.skmc 1.csv --json --html m.html")
    expected = fed(
        fed(package.Monitor(), [0]), [1], gap=0.3, n_rows=3000, towns=("a", "new")
    )
    assert code == 1
    assert report["segments"][0]["segment"] == "town = new"
    assert report["segments"][0]["evidence"] == pytest.approx(
        expected.report().segments["evidence"][0]
    )
    assert "town = new" in Path("m.html").read_text()


def test_a_file_that_is_given_twice_counts_once(skmc, started):
    before = started.read_bytes()
    code, _, notes = skmc(f"{FIRST} --positive bad")
    assert code == 0 and "given before" in notes
    assert started.read_bytes() == before


def test_a_file_may_hold_no_event(skmc, started):
    write(1, n_rows=5).assign(y="good").to_csv("1.csv", index=False)
    assert skmc("monitor m.skmc 1.csv")[0] == 0
    assert package.load(started).report().n_rows == 605


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("monitor m.skmc 1.csv --tolerance 0", "began with tolerance"),
        ("monitor m.skmc 1.csv --subgroups age", "began with subgroups"),
        ("monitor m.skmc 1.csv --positive good", "--positive differs"),
        ("monitor m.skmc 1.csv --batch 0", "given before"),
        ("monitor m.skmc 1.csv --html m.skmc", "overwrite"),
        ("monitor new.skmc 1.csv", "needs --label"),
        ("monitor 0.csv 1.csv", "not a file from skmc.save"),
        ("apply m.skmc 1.csv -o out.csv", "holds a monitor"),
    ],
)
def test_a_refusal_leaves_the_state(skmc, started, command, cause):
    write(1)
    before = started.read_bytes()
    code, _, notes = skmc(command)
    assert code == 2 and cause in notes
    assert started.read_bytes() == before


def test_a_run_that_is_cut_short_leaves_the_state(skmc, started, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    write(1)
    before = started.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", interrupt)
        assert skmc("monitor m.skmc 1.csv")[0] == 130
    assert started.read_bytes() == before
    assert skmc("monitor m.skmc 1.csv --json")[1]["n_batches"] == 2


@pytest.mark.slow
def test_runs_at_once_lose_no_batch(started):
    runs = []
    for seed in range(1, 5):
        write(seed, n_rows=50_000)
    for seed in range(1, 5):
        command = [sys.executable, "-m", "skmc", "monitor", "m.skmc", f"{seed}.csv"]
        runs.append(subprocess.Popen(command, stdout=subprocess.DEVNULL))
    assert [run.wait() for run in runs] == [0] * 4
    assert package.load(started).n_batches_ == 5


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ({"bad": "defaulted"}, "earlier files did not"),
        ({"good": ""}, "a blank means no"),
    ],
)
def test_labels_that_have_changed_are_not_counted(skmc, started, words, cause):
    write(1).replace(words).query("y != 'good'").to_csv("1.csv", index=False)
    code, _, notes = skmc("monitor m.skmc 1.csv --skip-missing")
    assert code == 2 and cause in notes
    assert package.load(started).n_batches_ == 1


def test_without_a_file_it_reports_and_changes_nothing(skmc, started):
    assert skmc("monitor m.skmc")[0] == 0
    write(1, gap=0.3, n_rows=3000)
    expected = skmc("monitor m.skmc 1.csv --json")[1]
    before = started.read_bytes()
    assert skmc("monitor m.skmc --json --html m.html")[:2] == (1, expected)
    assert "town = c" in Path("m.html").read_text()
    assert "needs a file" in skmc("monitor m.skmc --tolerance 0")[2]
    assert "no monitor" in skmc("monitor other.skmc")[2]
    assert started.read_bytes() == before and not [*Path().glob("other*")]


def test_a_new_word_for_no_can_be_declared(skmc, started):
    write(1).replace({"good": "Repaid"}).to_csv("1.csv", index=False)
    assert "--negative" in skmc("monitor m.skmc 1.csv")[2]
    assert skmc("monitor m.skmc 1.csv --negative Repaid")[0] == 0
    write(2, n_rows=4).assign(y=["good", "repaid"] * 2).to_csv("2.csv", index=False)
    assert skmc("monitor m.skmc 2.csv --json")[1]["n_batches"] == 3


def test_numbers_that_turn_out_to_be_codes_can_be_read_as_text(skmc):
    write(0).assign(zip=np.arange(600) % 40).to_csv("0.csv", index=False)
    write(1).assign(zip=["7", "N1"] * 300).to_csv("1.csv", index=False)
    write(2).assign(zip=7).to_csv("2.csv", index=False)
    assert skmc(f"{FIRST} --positive bad")[0] == 0
    assert "--text" in skmc("monitor m.skmc 1.csv")[2]
    assert skmc("monitor m.skmc 1.csv --text zip")[0] == 0
    report = skmc("monitor m.skmc 2.csv --json")[1]
    assert "zip = N1" in {row["segment"] for row in report["segments"]}


def test_shops_that_look_like_ids_in_a_small_file_are_watched_later(skmc):
    shops = [f"shop {at}" for at in range(60)]
    write(0, n_rows=50, towns=shops)
    write(1, towns=shops)
    skmc(f"{FIRST} --positive bad")
    assert "town" in skmc("monitor m.skmc 1.csv --json")[1]["columns"]


def test_weights_are_kept_for_later_runs_and_form_no_groups(skmc):
    for seed in 0, 1:
        frame = write(seed)
        frame.assign(w=np.arange(600) % 3).to_csv(f"{seed}.csv", index=False)
    assert skmc(f"{FIRST} --positive bad --weight w")[0] == 0
    report = skmc("monitor m.skmc 1.csv --json")[1]
    assert report["columns"] == ["town", "age"]
    assert "Gaps and means are weighted." in report["notes"]


def test_a_monitor_from_python_keeps_its_pos_label(skmc):
    frame = write(0)
    monitor = package.Monitor(["town"], pos_label="bad")
    package.save(monitor.update(frame, frame["y"], frame["p"]), "m.skmc")
    write(1)
    assert skmc("monitor m.skmc 1.csv --label y --score p")[0] == 0
