"""No part of a file is silently misread or dropped."""

from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

from skmc import MulticalibratedClassifier, load, save
from skmc.cli.io import _sheets
from skmc.cli.io._dates import parse_dates, split_date
from skmc.cli.io._totals import find_totals
from tests._tools import slow

COLUMNS = "--label outcome --score score"
GATE = "--fail-on-violation --tolerance 0.9"


@pytest.fixture
def found(skmc):
    """Audit a table or a path, and return the segments with their gaps."""

    def run(source, flags=""):
        if isinstance(source, pd.DataFrame):
            source.to_csv("table.csv", index=False)
            source = "table.csv"
        code, report, error = skmc(f"audit {source} {COLUMNS} --json {flags}")
        assert code == 0, error
        return {row["segment"]: round(row["gap"], 9) for row in report["segments"]}

    return run


@pytest.fixture
def dated(table):
    days = pd.to_timedelta(np.random.default_rng(0).integers(2000, size=1200), "D")
    return table.assign(seen=pd.Timestamp("2018-01-01") + days)


def write(table, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table(table).replace_schema_metadata(), path)


def sheet(table):
    book = openpyxl.Workbook()
    for row in [table.columns, *table.to_numpy()]:
        book.active.append(list(row))
    return book


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%d-%b-%y",
        *map(slow, ["%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%B %d, %Y"]),
    ],
)
def test_dates_in_any_spelling_are_dates(form, dated, found):
    typed = dated.assign(seen=dated["seen"].dt.strftime(form))
    assert found(typed, "--subgroups seen") == found(dated, "--subgroups seen")
    assert found(typed) == found(dated)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2/3/2024 12:05 AM", "2024-03-02 00:05"),
        ("Sat, 2nd Mar 2024 1:05:09 pm", "2024-03-02 13:05:09"),
        ("2024-03-02T10:00+02", "2024-03-02 08:00Z"),
        ("Sept 2 99", "1999-09-02"),
        ("2/3/2024 13:05 PM", "2024-03-02 13:05"),
        ("2-Mar-70", "1970-03-02"),
        ("02.03.68", "2068-03-02"),
    ],
)
def test_times_as_people_type_them(text, meant):
    assert parse_dates([split_date(text)], "dmy")[0] == pd.Timestamp(meant)


@pytest.mark.parametrize("text", ["2/13/2024", "2024-13-02", "32/01/24", "30 Feb 2024"])
def test_an_impossible_date_is_not_read_in_another_order(text):
    assert parse_dates([split_date(text)], "dmy").isna().all()


def test_an_ambiguous_order_of_day_and_month_names_its_flag(dated, found, skmc):
    dated["seen"] = dated["seen"].dt.to_period("M").dt.start_time
    dated.to_csv("in.csv", index=False, date_format="%d/%m/%Y")
    code, _, error = skmc(f"audit in.csv {COLUMNS}")
    assert code == 2 and "--date-order" in error
    assert found("in.csv", "--date-order dmy") == found(dated)


def test_apply_remembers_the_order_from_chunk_to_chunk(dated, skmc, monkeypatch):
    monkeypatch.setattr(_sheets, "_CELLS_A_CHUNK", 1)
    dated = dated.sort_values("seen", key=lambda seen: -seen.dt.day)
    dated["outcome"] |= dated["seen"].dt.month > 6
    dated.to_csv("in.csv", index=False, date_format="%m/%d/%Y")
    assert skmc(f"fit in.csv {COLUMNS} -o model")[0] == 0
    assert skmc("apply model in.csv -o out.csv")[0] == 0
    model = load("model")
    expected = model.predict_proba(dated[list(model.feature_names_in_)])[:, 1]
    assert_allclose(pd.read_csv("out.csv")["repaired"], expected)


@pytest.mark.parametrize(
    ("title", "n_values", "step"),
    [
        ("price_index", 400, 1),
        ("store_id", 40, 1),
        ("key_rate", 900, 1),
        ("id", 900, 0.1),
    ],
)
def test_a_title_alone_makes_no_id(title, n_values, step, table, skmc):
    values = np.random.default_rng(0).integers(n_values, size=1200) * step
    table.assign(**{title: values}).to_csv("in.csv", index=False)
    assert title in skmc(f"audit in.csv {COLUMNS} --json")[1]["columns"]


def test_spaces_may_separate_cells_and_a_column_may_be_there_twice(table, found):
    Path("in.txt").write_text(table[[*table, "sex"]].to_string(index=False), "utf-8")
    assert found("in.txt") == found(table)


@pytest.mark.parametrize("marker", ["N/A", "null", "?", "Unknown"])
def test_an_unknown_label_is_no_negative(marker, table, found):
    words = table["outcome"].map({0: "well", 1: "ill"}).mask(table.index < 99, marker)
    flags = "--positive ill --skip-missing"
    assert found(table.assign(outcome=words), flags) == found(table[99:])


def test_none_is_an_outcome_among_other_outcomes(table, found):
    words = table["outcome"].map({0: "none", 1: "major"})
    assert found(table.assign(outcome=words), "--positive major") == found(table)


@pytest.mark.parametrize("word", ["Grand total", ""])
@pytest.mark.parametrize("scale", [1, 250])
def test_a_row_of_totals_is_left_out(word, scale, table, found):
    table[["score", "outcome"]] *= scale
    total = table[["score", "outcome"]].sum().to_frame().T.assign(sex=word)
    assert found(pd.concat([table.astype({"age": object}), total])) == found(table)


@pytest.mark.parametrize(
    ("odd", "flags", "cause"), [(-9, "", "also -9"), (37, "", "also 37")]
)
def test_a_marker_among_labels_is_refused(odd, flags, cause, table, skmc):
    table.loc[[5, 600], "outcome"] = odd
    table.to_csv("in.csv", index=False)
    command = f"audit in.csv {COLUMNS} {flags}"
    for gate in "", GATE:
        code, _, error = skmc(f"{command} {gate}")
        assert code == 2 and cause in error
    assert skmc(f"{command} {GATE} --missing={odd} --skip-missing")[0] == 0


def test_counts_come_with_their_exposure(table, found, skmc):
    years = 1 + table["age"] % 4
    counts = table.assign(years=years, outcome=table["outcome"] * years)
    rates = table.assign(years=years)
    flags = "--outcome count --subgroups sex"
    expected = found(rates, f"--weight years {flags}")
    assert found(counts, f"--exposure years {flags}") == expected
    assert skmc(f"fit table.csv {COLUMNS} --exposure years -o model")[0] == 0
    model = load("model")
    assert model.predict(table[model.feature_names_in_]).mean() < 0.7


def test_a_rank_that_passes_through_is_not_said_to_be_harmed(table, skmc):
    table.assign(score=table["score"] * 900).to_csv("in.csv", index=False)
    out = skmc(f"fit in.csv {COLUMNS} --rank --features code -o model")[1]
    assert "pass through" in out and "loss rose" not in out


def test_a_merged_cell_counts_in_each_of_its_rows(table, found):
    table = table.sort_values("sex")
    book, n_first = sheet(table), (table["sex"] == "female").sum()
    book.active.merge_cells(f"A2:A{n_first + 1}")
    book.save("in.xlsx")
    assert table.columns[0] == "sex" and found("in.xlsx") == found(table)


def test_a_formula_without_a_result_is_refused_where_it_is_read(table, found, skmc):
    sheet(table.assign(extra="=1+1")).save("in.xlsx")
    assert "'extra' has formulas" in skmc(f"audit in.xlsx {COLUMNS}")[2]
    assert found("in.xlsx", "--subgroups sex") == found(table, "--subgroups sex")


def test_every_parquet_file_of_a_folder_is_read(dated, found, skmc):
    typed = dated.assign(seen=dated["seen"].dt.strftime("%d/%m/%Y"))
    for number, name in enumerate(["a.parquet", "000001_0", "deep/b.pq"]):
        write(typed[number::3], f"in/{name}")
    Path("in/_SUCCESS").touch()
    assert found("in") == pytest.approx(found(dated))
    dated.to_csv("in/late.csv")
    code, _, error = skmc(f"audit in {COLUMNS}")
    assert code == 2 and "late.csv" in error


@pytest.fixture
def odd_categories(table):
    """Save a repair, and return rows whose categories differ only in spaces."""
    regions = {"NA": " x", "EU": "x", "Südwest": ""}
    X = table.assign(region=table["region"].map(regions)).drop(columns="outcome")
    model = MulticalibratedClassifier(score_column="score", random_state=0)
    save(model.fit(X, table["outcome"]), "model")
    return X


@pytest.mark.parametrize("output", ["out", "out.parquet"])
def test_apply_copies_a_folder_cell_for_cell(output, skmc, odd_categories):
    extra = {
        "account": pa.array([None, *range(2**62, 2**62 + 1199)]),
        "paid": pa.array([Decimal("1.10")] * 1200),
        "tags": pa.array([["a"], []] * 600),
    }
    write({**odd_categories, **extra}, "in/office=01/part")
    assert skmc(f"apply model in -o {output}")[0] == 0
    copy = parquet.read_table(output)
    assert all(
        copy[name].to_pylist() == cells.to_pylist() for name, cells in extra.items()
    )
    assert set(copy["office"].to_pylist()) == {"01"}
    assert_allclose(copy["repaired"], load("model").predict_proba(odd_categories)[:, 1])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_apply_keeps_line_breaks_inside_cells(ending, skmc, odd_categories):
    X = odd_categories[:3].assign(remark=["a\rb", "c\nd", "e\r\n"])
    X.to_csv("in.csv", index=False, lineterminator=ending, quoting=1)
    assert skmc("apply model in.csv -o out.csv")[0] == 0
    assert pd.read_csv("out.csv")["remark"].tolist() == X["remark"].tolist()
    assert f"repaired{ending}".encode() in Path("out.csv").read_bytes()


@pytest.mark.parametrize("layout", ["top", "unnamed top", "end", "above", "below"])
def test_totals_are_left_out_wherever_they_stand(layout, rng):
    rows = pd.DataFrame({"kind": np.repeat(["Average", "Total loss", "z"], 100)})
    rows["score"] = rng.uniform(50, 90, 300).round(2)
    rows["label"] = rng.normal(rows.score).round(2)

    def summary(part, name, how="sum"):
        return part[["score", "label"]].agg([how]).round(2).assign(kind=name)

    runs = [
        [summary(run, f"{name} Subtotal"), run] for name, run in rows.groupby("kind")
    ]
    parts = {
        "top": [summary(rows, "Total"), rows],
        "unnamed top": [summary(rows, "All"), rows],
        "end": [rows, summary(rows, "Total"), summary(rows, "Mean", "mean")],
        "above": [part for run in runs for part in run],
        "below": [
            *(p for run in runs for p in run[::-1]),
            summary(rows, "Grand total"),
        ],
    }[layout]
    cells = pd.concat(parts, ignore_index=True).astype(str).astype(object)
    totals = find_totals(cells, cells.tail(), ["label", "score"], ".")
    assert cells.label[~totals].astype(float).tolist() == rows.label.tolist()


@pytest.mark.parametrize("flags", ["--subgroups sex", "--subgroups grade"])
@pytest.mark.parametrize("n_last", [1, 2])
@pytest.mark.parametrize("is_amount", [False, True])
def test_final_rows_of_a_category_called_average_are_kept(
    flags, n_last, is_amount, table, found, costly_rng
):
    rng = costly_rng
    if is_amount:
        table["outcome"] = rng.normal(table["score"]).round(3)
    grades = rng.choice(["Good", "Average", "Poor"], len(table))
    grades[-5:], grades[-n_last:] = "Good", "Average"
    renamed = table.assign(grade=np.char.replace(grades, "Average", "Avg"))
    gaps = found(table.assign(grade=grades), flags).values()
    assert sorted(gaps) == sorted(found(renamed, flags).values())


@pytest.mark.parametrize("outcome", ["rare", "narrow"])
def test_a_category_that_equals_its_neighbours_by_chance_is_kept(outcome, rng):
    rows = pd.DataFrame({"grade": ["Good", "Average", "Poor"] * 100})
    if outcome == "rare":
        rows = rows.assign(label=1 * (rng.random(300) < 0.05), score=0.05)
    else:
        rows[["label", "score"]] = rng.normal(1000, 0.3, (300, 2)).round(3)
    cells = rows.astype(str).astype(object)
    assert not find_totals(cells, cells.tail(), ["label", "score"], ".").any()


@pytest.mark.parametrize("flags", ["--subgroups sex", "--subgroups region"])
@pytest.mark.parametrize("how", [("sum", "sum"), ("mean", "mean"), ("sum", "mean")])
def test_a_final_row_that_adds_up_is_left_out(flags, how, table, found):
    numbers = table.agg({"outcome": how[0], "score": how[1]}).round(2)
    total = numbers.to_frame().T.assign(sex="Total")
    assert found(pd.concat([table, total]), flags) == found(table, flags)


@pytest.mark.parametrize("flags", ["--subgroups sex", "--subgroups region"])
@pytest.mark.parametrize("how", ["sum", "mean"])
def test_a_final_total_that_does_not_add_up_is_refused(flags, how, table, skmc):
    stale = 0.8 * table[["outcome", "score"]].agg([how])
    pd.concat([table, stale.assign(sex="Total")]).to_csv("in.csv", index=False)
    code, _, error = skmc(f"audit in.csv {COLUMNS} {flags}")
    assert code == 2 and "Line 1202 has 'Total'" in error and "remove the row" in error


def test_a_subtotal_that_does_not_add_up_is_refused(table, skmc):
    parts = []
    for name, run in table.groupby("region"):
        sums = run[["outcome", "score"]].agg(["sum"]) + 9 * (name == "NA")
        parts += [run, sums.assign(region=f"{name} total")]
    pd.concat(parts).to_csv("in.csv", index=False)
    code, _, error = skmc(f"audit in.csv {COLUMNS}")
    assert code == 2 and "has 'NA total'" in error


@pytest.mark.parametrize(
    "categories",
    [["", "x"], pd.to_timedelta(["1h", "36h"])],
    ids=["blank", "durations"],
)
def test_apply_reads_back_what_pandas_wrote(categories, rng, skmc):
    y = rng.integers(2, size=400)
    X = pd.DataFrame({"kind": pd.Series(categories).take(y).array, "score": 0.5})
    model = MulticalibratedClassifier(score_column="score", features=["kind"])
    save(model.fit(X, y), "repair.skmc")
    X.to_csv("new.csv", index=False)
    skmc("apply repair.skmc new.csv -o out.csv")
    assert_allclose(pd.read_csv("out.csv").repaired, model.predict_proba(X)[:, 1])
