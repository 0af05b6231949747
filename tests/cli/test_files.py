"""Files as people save them give the clean result, or a message with the cause."""

import gzip
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skmc import audit
from skmc.cli.io._readers import _detect_encoding
from skmc.cli.io._text import parse_number
from tests._tools import mostly_slow, slow

COLUMNS = "--label outcome --score score"


def text(table, **options):
    return table.to_csv(index=False, **options)


def binary(write):
    def variant(table):
        write(table, "scratch")
        return Path("scratch").read_bytes()

    return variant


def excel(table, path):
    with open(path, "wb") as file:
        table.to_excel(file, index=False, startrow=2, engine="openpyxl")


VARIANTS = {
    "tabs": lambda t: text(t, sep="\t").encode(),
    "gzip": lambda t: gzip.compress(text(t).encode()),
    "parquet": binary(pd.DataFrame.to_parquet),
    "xlsx": binary(excel),
    "decimal commas": lambda t: text(t, sep=";", decimal=",").encode(),
    "quoted decimal commas": lambda t: text(t, decimal=",").encode(),
    "byte-order mark": lambda t: text(t, lineterminator="\r\n").encode("utf-8-sig"),
    "utf-16": lambda t: text(t, sep="\t").encode("utf-16"),
    "utf-16, no mark": lambda t: text(t).encode("utf-16-be"),
    "windows": lambda t: text(t).encode("cp1252"),
    "title": lambda t: ("Scores; all, 2024\n\n" + text(t)).encode(),
    "empty rows": lambda t: text(t).replace("\n", "\n,,,,,\n\n", 5).encode(),
    "spaces": lambda t: text(t).replace(",", " , ").encode(),
    "case in headers": lambda t: text(
        t.rename(columns={"outcome": "OUTCOME", "score": " Score"})
    ).encode(),
    "yes and no": lambda t: text(
        t.assign(
            outcome=np.where(t["outcome"], "Yes ", np.where(t["age"] % 2, "no", "NO"))
        )
    ).encode(),
    "percent": lambda t: text(t.assign(score=t["score"].map("{:.2%}".format))).encode(),
    "full stop and width": lambda t: (
        text(t)
        .replace("\nmale", "\nmale.", 1)
        .replace(",EU,", ",ＥＵ,", 1)
        .replace(",0.", ",０．", 1)
        .encode()
    ),
    "row numbers": lambda t: t.to_csv().encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_audit(variant, table, skmc):
    Path("variant").write_bytes(VARIANTS[variant](table))
    report = skmc(f"audit variant {COLUMNS} --json")[1]
    expected = audit(table, table["outcome"], table["score"]).segments
    assert [row["segment"] for row in report["segments"]] == expected[
        "segment"
    ].tolist()
    assert_allclose([row["gap"] for row in report["segments"]], expected["gap"])
    assert {"region = NA", "code = 007", "region = Südwest"} <= set(expected["segment"])


@pytest.mark.parametrize(
    "variant", mostly_slow(VARIANTS, ["xlsx", "decimal commas", "case in headers"])
)
def test_a_variant_is_fitted_and_applied_like_the_clean_file(variant, table, skmc):
    Path("clean").write_text(text(table), encoding="utf-8")
    Path("variant").write_bytes(VARIANTS[variant](table))
    for name in ("clean", "variant"):
        assert skmc(f"fit {name} {COLUMNS} -o {name}.skmc")[0] == 0
    repaired = []
    for model, file in [("clean", "clean"), ("clean", "variant"), ("variant", "clean")]:
        assert skmc(f"apply {model}.skmc {file} -o out.parquet")[0] == 0
        repaired.append(pd.read_parquet("out.parquet")["repaired"])
    assert_allclose(repaired[1:], [repaired[0]] * 2)


@pytest.mark.parametrize(
    ("written", "mark", "number"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1 234,5", ",", 1234.5),
        ("12,3 %", ",", 0.123),
        ("−1e-3", ".", -0.001),
        ("($12)", ".", -12),
        ("12,34,567", ".", 1234567),
        ("0,123", ".", None),
        ("1,2,3", ".", None),
        ("1_000", ".", None),
        ("inf", ".", None),
    ],
)
def test_numbers_as_people_write_them(written, mark, number):
    assert parse_number(written, mark) == number


@pytest.mark.parametrize(
    ("content", "message", "flag"),
    [
        (
            "outcome;score\n1.200;1.234\n900;2.100\n",
            "'1.200' on line 2.*--decimal",
            "--decimal ,",
        ),
        (
            'outcome,score\n3,"1,234"\n4,5\n',
            "'1,234' on line 2.*--decimal",
            "--decimal .",
        ),
        (
            "outcome,score\nfraud,.9\nok,.1\n",
            "'fraud', 'ok'.*--positive",
            "--positive FRAUD",
        ),
        ("outcome,score\n1,9\n0,2\n", "9.0 on line 2.*--rank", "--rank"),
        (
            "outcome,score\n1,.9\n\n,.1\n0,.2\n",
            "'outcome' on line 4.*--skip-missing",
            "--skip-missing",
        ),
        (
            "outcome,score\n1,.9\n0,tbd\n0,.2\n",
            "'tbd' on line 3.*--missing",
            "--missing tbd --skip-missing",
        ),
        ("outcome:score\n1:.9\n0:.1\n", "--delimiter", "--delimiter :"),
        ("outcome,scores\n1,.9\n", "Did you mean 'scores'", None),
        ("outcome,score\n1,0,9\n", "Line 2 has 3 cell", None),
        ("outcome,score,g\n1,.9,a\n0,.1", "Line 3 has 2 cell", None),
        ('outcome,score\n1,"0.9\n0,.1\n', "Line 2.*quotation", None),
        ("outcome,score,score\n1,.9,.8\n", "both called 'score'", None),
        ("outcome,score\n", "no rows", None),
        ("", "empty", None),
        pytest.param("x" * 1_000_001, "limit of 1,000,000", None, id="long line"),
        pytest.param(
            "outcome,score" + ",c" * 10_000, "limit is 10,000", None, id="wide"
        ),
    ],
)
def test_a_refusal_names_the_cause_and_the_flag_settles_it(
    content, message, flag, skmc
):
    Path("in.csv").write_text(content)
    code, out, err = skmc(f"audit in.csv {COLUMNS}")
    assert (code, out) == (2, "") and re.search(message, err)
    assert flag is None or skmc(f"audit in.csv {COLUMNS} {flag}")[0] == 0


def test_one_stray_word_does_not_turn_numbers_into_categories(table, skmc):
    table.assign(age=[*table["age"][1:], "unknown"]).to_csv("in.csv", index=False)
    assert "'age' has 'unknown' on line 1201" in skmc(f"audit in.csv {COLUMNS}")[2]
    assert skmc(f"audit in.csv {COLUMNS} --text age")[0] == 0


@pytest.mark.parametrize(
    "variant", [slow("decimal commas"), "gzip", "parquet", slow("xlsx"), slow("utf-16")]
)
def test_a_damaged_file_gives_a_result_or_a_clean_error(
    variant, table, skmc, costly_rng
):
    whole = VARIANTS[variant](table[:60])
    Path("in").write_bytes(whole)
    assert skmc(f"fit in {COLUMNS} -o model")[0] == 0
    for _ in range(8):
        start = costly_rng.integers(len(whole))
        Path("in").write_bytes(
            whole[:start]
            + costly_rng.bytes(1)
            + whole[start + costly_rng.choice([1, 2, 10**6]) :]
        )
        for command in (
            f"audit in {COLUMNS} --json",
            f"fit in {COLUMNS} -o other",
            "apply model in -o out.csv",
        ):
            code, out, err = skmc(command)
            assert code == 0 or (code == 2 and "skmc: error:" in err and not out)


@pytest.mark.parametrize("n_rows", [2, 30_000])
@pytest.mark.parametrize("word", ["café", "€5"])
@pytest.mark.parametrize(
    "encoding",
    ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"],
)
def test_the_only_accent_may_be_at_the_end_of_the_file(encoding, word, n_rows):
    content = "outcome,score,g\n" + "1,0.25,plain\n" * n_rows + f"0,0.5,{word}\n"
    encoded = content.encode(encoding)
    assert encoded.decode(_detect_encoding(encoded)) == content


def test_another_encoding_can_be_named(table, skmc):
    table["region"] = table["region"].replace("Südwest", "Юг")
    Path("in.csv").write_bytes(text(table).encode("cp1251"))
    assert "set --encoding" in skmc(f"audit in.csv {COLUMNS}")[2]
    report = skmc(f"audit in.csv {COLUMNS} --json --encoding cp1251")[1]
    assert "region = Юг" in [row["segment"] for row in report["segments"]]


def test_plain_ascii_is_read_as_utf_8():
    assert _detect_encoding(b"region,grade,seen,income,score,outcome\n") == "utf-8"
