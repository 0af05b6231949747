"""Input with two readings is refused, and the flags in the message settle it."""

import datetime
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skmc._frames._columns import read_column
from skmc.cli.io._dates import parse_dates, split_date
from skmc.cli.io._identifiers import cells_look_like_ids
from tests._tools import slow
from tests.cli.test_misreads import COLUMNS, sheet, write

SURVIVAL = "--time years --horizon 2"


@pytest.fixture
def gaps(skmc):
    """Audit a table or a path, and return the gaps by segment, or else the error."""

    def run(source, flags=""):
        if isinstance(source, pd.DataFrame):
            source.to_csv("t.csv", index=False)
            source = "t.csv"
        code, report, error = skmc(f"audit {source} {COLUMNS} --json {flags}")
        if code:
            return error
        return {row["segment"]: round(row["gap"], 9) for row in report["segments"]}

    return run


@pytest.mark.parametrize(
    ("no", "yes", "third"),
    [("no", "yes", "maybe"), slow(0, 1, -1), slow("ok", "bad", "pending")],
)
def test_a_third_label_may_be_no_or_unknown(no, yes, third, table, gaps):
    words = table["outcome"].map({0: no, 1: yes}).mask(table.index < 90, third)
    odd, flag = table.assign(outcome=words), f"--positive {yes}"
    assert "--negative" in gaps(odd, flag)
    as_no = table.assign(outcome=table["outcome"].mask(table.index < 90, 0))
    assert gaps(odd, f"{flag} --negative={third}") == gaps(as_no)
    skipping = f"{flag} --missing={third} --skip-missing"
    assert gaps(odd, skipping) == gaps(table[90:])
    write(odd, "in/part")
    assert gaps("in", skipping) == pytest.approx(gaps(table[90:]))


@pytest.mark.parametrize("mark", [1, "yes"])
def test_blank_labels_may_be_no_or_unknown(mark, table, gaps):
    marked = table.assign(outcome=table["outcome"].map({0: "", 1: mark}))
    assert "--negative ''" in gaps(marked, "--skip-missing")
    assert gaps(marked, "--negative ''") == gaps(table)
    events = table[table["outcome"] == 1]
    assert gaps(marked, "--missing '' --skip-missing") == gaps(events)


def test_words_for_events(table, gaps):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=len(table))
    rows = table[["sex", "score"]].assign(years=rng.exponential(4, len(table)))

    def read(labels, flags=""):
        return gaps(rows.assign(outcome=np.take(labels, codes)), f"{SURVIVAL} {flags}")

    competing, censored = read([0, 1, 2]), read([0, 1, 0])
    assert competing != censored
    assert read(["CENS", "stroke", "Censor"], "--positive stroke") == censored
    words = ["censored", "stroke", "moved"]
    assert "'moved' means" in read(words, "--positive stroke")
    assert read(words, "--positive stroke --censored moved") == censored
    assert read(words, "--positive stroke --competing moved") == competing
    assert "--censored" in read([1, 2, 1], "--positive 2")
    assert read([1, 2, 1], "--positive 2 --censored 1") == censored


@pytest.mark.parametrize("titles", ["a b c", "p_dog b c"])
@pytest.mark.parametrize("source", ["in.csv", "in"])
def test_scores_in_another_order_than_the_classes(titles, source, skmc):
    rng = np.random.default_rng(0)
    p = rng.dirichlet([1, 1, 1], 300)
    rows = pd.DataFrame(p, columns=titles.split())
    rows["y"] = [rng.choice(["dog", "ant", "cat"], p=each) for each in p]
    rows.to_csv("in.csv", index=False)
    write(rows, "in/part")
    command = f"audit {source} --label y --json --score"
    assert "--classes" in skmc(f"{command} {titles}")[2]
    first = titles.split()[0]
    stated = skmc(f"{command} {titles} --classes dog ant cat")[1]
    assert stated["violation"] == skmc(f"{command} b c {first}")[1]["violation"]


def test_times_without_a_zone_among_others(table, gaps, skmc):
    hours = pd.to_timedelta(np.random.default_rng(0).integers(96, size=1200), "h")
    local = pd.Series(pd.Timestamp("2024-05-01") + hours).astype(str)
    zoned = table.assign(seen=local + "+09:00")
    zoned["outcome"] |= hours > pd.Timedelta("2D")
    mixed = zoned.assign(seen=zoned["seen"].mask(table.index % 2 == 1, local))
    assert "--time-zone" in gaps(mixed)
    assert gaps(mixed, "--time-zone Asia/Tokyo") == gaps(zoned)
    assert skmc(f"fit t.csv {COLUMNS} --features seen -o model")[0] == 0
    zoned.assign(seen=local).to_csv("local.csv", index=False)
    assert "--time-zone" in skmc("apply model local.csv -o a.csv")[2]
    skmc("apply model local.csv -o a.csv --time-zone Asia/Tokyo")
    skmc("apply model t.csv -o b.csv")
    assert_allclose(*(pd.read_csv(f)["repaired"] for f in ("a.csv", "b.csv")))


def test_births_with_years_of_two_digits(table, gaps):
    days = pd.to_timedelta(np.random.default_rng(0).integers(20_000, size=1200), "D")
    born = table.assign(born=pd.Timestamp("1940-01-01") + days)
    short = born.assign(born=born["born"].dt.strftime("%d/%m/%y"))
    assert "--first-year" in gaps(short)
    assert gaps(short, "--first-year 1930") == gaps(born)


def test_day_numbers_among_dates_in_text_are_refused(table, gaps):
    seen = pd.Series(pd.date_range("2020-01-01", periods=len(table))).astype(str)
    mixed = table.assign(seen=seen.mask(table.index % 5 == 1, "45000"))
    assert "'45000' on line 3, which is not a date" in gaps(mixed)


def test_dates_of_any_year():
    days = [datetime.date(1500, 1, 1), datetime.date(9999, 12, 31)]
    seconds = [(day - datetime.date(1970, 1, 1)).total_seconds() for day in days]
    column = read_column(np.array([*days, None], object))
    assert_allclose(column.values, [*seconds, np.nan])
    texts = [split_date("1500-01-01"), split_date("31/12/9999"), None]
    assert_allclose(read_column(parse_dates(texts, "dmy").array).values, column.values)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("scale", [0.02, 1, 10**3, 10**6, 10**9])
def test_large_amounts_and_timestamps_are_no_ids(scale, is_sorted):
    values = np.random.default_rng(0).integers(16e8 * scale, 17e8 * scale, 400)
    cells = pd.Series(np.sort(values) if is_sorted else values).astype(str)
    assert not cells_look_like_ids("size", cells)
    assert cells_look_like_ids("order_id", cells)


def test_running_numbers_are_ids_unless_they_are_seconds():
    assert cells_look_like_ids("row", pd.Series(range(10**7, 10**7 + 2000, 5)))
    seconds = pd.Series(range(17 * 10**8, 17 * 10**8 + 400))
    assert not cells_look_like_ids("timestamp", seconds)


def test_microseconds_are_audited(table, skmc):
    stamps = np.random.default_rng(0).integers(16e14, 17e14, len(table))
    table.assign(logged=stamps).to_csv("in.csv", index=False)
    assert "logged" in skmc(f"audit in.csv {COLUMNS} --json")[1]["columns"]


def test_a_delta_table_is_read_without_its_deleted_rows(table, gaps):
    write(table.assign(outcome=0), "in/old.parquet")
    write(table, "in/new.parquet")
    commits = [
        [{"protocol": {"minReaderVersion": 1}}, {"add": {"path": "old.parquet"}}],
        [{"remove": {"path": "old.parquet"}}, {"add": {"path": "new.parquet"}}],
    ]
    (log := Path("in/_delta_log")).mkdir()
    for version, actions in enumerate(commits):
        (log / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert gaps("in") == pytest.approx(gaps(table))
    (log / f"{0:020}.json").unlink()
    assert "only a Delta reader" in gaps("in")


def test_a_column_that_files_spell_differently(table, gaps):
    write(table[:600], "in/a")
    write(table[600:].rename(columns={"sex": "Sex"}), "in/b")
    assert "one name" in gaps("in")


def test_a_workbook_is_read_as_it_is_shown(table, gaps, skmc):
    days = np.random.default_rng(0).integers(45_000, 45_900, len(table))
    dated = table.assign(seen=pd.Timestamp("1899-12-30") + pd.to_timedelta(days, "D"))
    book = sheet(dated.astype({"code": int}))
    page = book.active
    for number, cells in enumerate(page.iter_rows(min_row=2)):
        cells[list(dated).index("code")].number_format = "000"
        if number % 3 == 0:
            cells[-1].value, cells[-1].number_format = int(days[number]), "General"
    for number in range(5, 45):
        page.row_dimensions[number].hidden = True
    book.copy_worksheet(page).sheet_state = "veryHidden"
    book.save("in.xlsx")
    assert gaps("in.xlsx") == gaps(dated)
    notes = skmc(f"fit in.xlsx {COLUMNS} --features code -o model")[2]
    assert "40 row(s) are hidden" in notes
    skmc("apply model in.xlsx -o out.xlsx")
    header, *rows = openpyxl.load_workbook("out.xlsx").active.values
    assert [row[header.index("code")] for row in rows] == table["code"].tolist()


@pytest.mark.parametrize("sep", [",", ";"])
def test_the_limit_on_rows_above_the_header_is_exact(sep, table, gaps):
    for n_titles in 50, 51:
        text = "A remark, or two\n\n" * n_titles + table.to_csv(index=False, sep=sep)
        Path(f"{n_titles}.csv").write_text(text, "utf-8")
    assert gaps("50.csv") == gaps(table)
    assert "line 103, but at most 50 rows" in gaps("51.csv")
