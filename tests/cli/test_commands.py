import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmc import MulticalibratedRegressor, load, save
from skmc.cli.io import _sheets

COLUMNS = "--label outcome --score score"


@pytest.fixture
def fitted(table, skmc):
    table.to_csv("in.csv", index=False)
    code, out, _ = skmc(f"fit in.csv {COLUMNS} -o model")
    assert code == 0 and "tested on the other 300" in out and "Before: " in out
    return load("model")


def test_an_audit_names_the_columns_that_it_left_aside(table, skmc):
    table.to_csv("in.csv", index=False)
    named = skmc(f"audit in.csv {COLUMNS} --subgroups SEX age --json")[1]["notes"]
    assert "Not among --subgroups, and not audited: 'region', 'code'." in named
    assert "not audited" not in skmc(f"audit in.csv {COLUMNS}")[1]


def test_exit_codes(table, skmc):
    table.to_csv("in.csv", index=False)
    flags = [
        "--html page.html",
        "--fail-on-violation",
        "--fail-on-violation --tolerance 0.9",
        "--subgroups nope",
        "--sheet 1",
    ]
    assert [skmc(f"audit in.csv {COLUMNS} {flag}")[0] for flag in flags] == [
        0,
        1,
        0,
        2,
        2,
    ]
    assert "region = NA" in Path("page.html").read_text(encoding="utf-8")


def test_the_page_repeats_what_was_left_out(table, skmc):
    table.assign(
        row=np.arange(1200), outcome=table["outcome"].mask(table.index < 3)
    ).to_csv("in.csv", index=False)
    flags = (
        "--skip-missing --title Q4 --relative-tolerance 0.1 --test-against tolerance"
    )
    _, report, _ = skmc(f"audit in.csv {COLUMNS} {flags} --json --html page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    for part in "<h1>Q4</h1>", "3 row(s) lack a value", "look like ids", "in.csv":
        assert part in page
    assert report["options"]["relative_tolerance"] == 0.1
    assert report["options"]["test_against"] == "tolerance"


def test_compare_reads_two_scores(gap, skmc):
    table = gap.data.assign(outcome=gap.target, new=gap.probability)
    table.assign(points=table["score"] * 100).to_csv("in.csv", index=False)
    command = (
        "compare in.csv --label outcome --subgroups sex region --fail-on-violation"
    )
    code, result, _ = skmc(
        f"{command} --before score --after new --json --html page.html"
    )
    assert (code, result["worsened"]) == (0, [])
    assert result["repaired"][0]["segment"] == "sex = female and region = north"
    assert "Repaired" in Path("page.html").read_text(encoding="utf-8")
    assert skmc(f"{command} --before new --after score")[0] == 1
    assert "use --rank before" in skmc(f"{command} --before points --after new")[2]
    assert skmc(f"{command} --before points --after new --rank")[0] == 0
    assert "must all differ" in skmc(f"{command} --before new --after new")[2]


def test_compare_reads_labels_as_audit_does(gap, skmc):
    old, new = gap.data["score"], gap.probability
    gap.data.assign(
        number=gap.target,
        word=np.where(gap.target, "yes", "no"),
        state=np.where(gap.target, "ill", "well"),
        **{"old_ill": old, "old_well": 1 - old, "new_ill": new, "new_well": 1 - new},
    ).to_csv("in.csv", index=False)
    one_each = "--before old_ill --after new_ill"
    for flags in [
        f"--label number {one_each}",
        f"--label word {one_each}",
        f"--label state --positive ill {one_each}",
        "--label state --before old_well old_ill --after new_ill new_well",
    ]:
        code, result, _ = skmc(f"compare in.csv --subgroups sex region --json {flags}")
        assert (code, result["worsened"]) == (0, [])
        assert result["repaired"][0]["segment"] == "sex = female and region = north"


def test_ids_are_left_out_with_a_line_that_says_so(table, skmc):
    ids = {
        "patientId": np.arange(1200) // 3,
        "row": np.arange(1200),
        "name": [f"n{i}" for i in range(1200)],
    }
    table.assign(**ids).to_csv("in.csv", index=False)
    assert (
        "look like ids: 'patientId', 'row', 'name'"
        in skmc(f"fit in.csv {COLUMNS} -o model")[2]
    )
    assert load("model").features_ == ["sex", "region", "age", "code"]


def test_flags_reach_the_model(table, skmc):
    table.assign(w=table["age"] / 50, person=np.arange(1200) // 2).to_csv(
        "in.csv", index=False
    )
    flags = (
        "--rank --features age --repair-groups region --weight w --groups person "
        "--outcome count --seed 3"
    )
    assert skmc(f"fit in.csv {COLUMNS} {flags} -o model")[0] == 0
    model = load("model")
    assert (model.score_scale, model.loss, model.random_state) == ("rank", "poisson", 3)
    assert (model.features_, model.repair_groups) == (["age", "region"], ["region"])


def test_apply_streams_and_keeps_every_cell(fitted, table, skmc, monkeypatch):
    monkeypatch.setattr(_sheets, "_CELLS_A_CHUNK", 1)
    table.assign(remark=' "a",\nb ', age=table["age"].map("{:.2f}".format)).to_csv(
        "new.csv", index=False
    )
    assert skmc("apply model new.csv -o out.csv")[0] == 0
    given, written = (
        list(csv.reader(Path(name).read_text("utf-8").splitlines(True)))
        for name in ("new.csv", "out.csv")
    )
    assert [row[:-1] for row in written] == given
    assert_array_equal(
        [float(row[-1]) for row in written[1:]],
        fitted.predict_proba(table[fitted.feature_names_in_])[:, 1],
    )


def test_apply_reads_columns_as_fit_did(table, skmc):
    X = table[["score", "age"]].assign(
        code=table["code"].replace("070", "7"),
        site=(table["age"] % 3).astype("category"),
        ok=table["sex"] == "male",
    )
    model = MulticalibratedRegressor(score_column="score", random_state=0).fit(
        X, (X["code"] == "7") + X["ok"] * X["site"].astype(int)
    )
    save(model, "model")
    X[X["code"] == "7"].to_csv("new.csv", index=False)
    assert "never saw" not in skmc("apply model new.csv -o out.csv")[2]
    assert_allclose(
        pd.read_csv("out.csv")["repaired"], model.predict(X[X["code"] == "7"])
    )


def test_apply_reports_new_levels_and_missing_scores(fitted, table, skmc):
    table[:3].assign(region="Mars", score=[0.5, None, 0.5]).to_csv(
        "new.csv", index=False
    )
    assert "missing on line 3" in skmc("apply model new.csv -o out.csv")[2]
    assert not Path("out.csv").exists()
    assert (
        "In 2 row(s), 'region' has a value that"
        in skmc("apply model new.csv -o out.csv --skip-missing")[2]
    )
    assert pd.read_csv("out.csv")["repaired"].isna().tolist() == [False, True, False]


def test_several_classes_get_a_column_each(table, skmc):
    rest = (1 - table["score"]) / 2
    labels = np.where(
        table["outcome"], "high", np.where(table["sex"] == "male", "very high", "low")
    )
    table.assign(
        outcome=labels, p_high=table["score"], p_low=rest, p_very_high=rest
    ).to_csv("in.csv", index=False)
    assert (
        skmc("fit in.csv --label outcome --score p_very_high p_high p_low -o model")[0]
        == 0
    )
    assert load("model").score_column == ["p_high", "p_low", "p_very_high"]
    skmc("apply model in.csv -o out.tsv")
    assert_allclose(
        pd.read_csv("out.tsv", sep="\t")[
            ["repaired_high", "repaired_low", "repaired_very high"]
        ].sum(axis=1),
        1,
    )


def test_text_never_becomes_a_formula(fitted, table, skmc):
    table[:1].assign(**{"=A1": "=1+1"}).to_parquet("new.parquet")
    skmc("apply model new.parquet -o out.xlsx")
    cells = [row[-2] for row in openpyxl.load_workbook("out.xlsx").active]
    assert [(cell.value, cell.data_type) for cell in cells] == [
        ("=A1", "s"),
        ("=1+1", "s"),
    ]
    skmc("apply model out.xlsx -o out.csv --name again")
    assert pd.read_csv("out.csv")["'=A1"].tolist() == ["'=1+1"]


@pytest.mark.parametrize(
    "command",
    [
        f"fit in.csv {COLUMNS} -o in.csv",
        "apply model in.csv -o in.csv",
        f"audit in.csv {COLUMNS} --html in.csv",
    ],
)
def test_an_input_is_never_overwritten(command, fitted, skmc):
    before = Path("in.csv").read_bytes()
    assert skmc(command)[0] == 2 and Path("in.csv").read_bytes() == before


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize(
    ("command", "last_call"),
    [
        (f"fit in.csv {COLUMNS} -o old.csv", "_utils._files.staged_path"),
        ("apply model in.csv -o old.csv", "_utils._files.staged_path"),
    ],
)
def test_a_killed_command_leaves_the_old_output_and_no_other(
    command, last_call, fitted
):
    Path("old.csv").write_text("old")
    code = (
        f"import os, runpy, skmc._utils._files; skmc.{last_call} = lambda *_: "
        "os.kill(os.getpid(), 9); runpy.run_module('skmc', run_name='__main__')"
    )
    assert (
        subprocess.run([sys.executable, "-c", code, *command.split()]).returncode
        == -signal.SIGKILL
    )
    assert sorted(os.listdir()) == ["in.csv", "model", "old.csv"]
    assert Path("old.csv").read_text() == "old"
