"""``--csv`` writes the table of segments."""

from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

AUDIT = "audit in.csv --label outcome --score score"
COMPARE = "compare in.csv --label outcome --before score --after new"


@pytest.mark.parametrize("command", [AUDIT, COMPARE])
def test_the_file_holds_the_segments_and_no_formula(command, skmc, table):
    table.assign(new=table["score"] / 2).rename(columns={"sex": "=sex"}).to_csv(
        "in.csv", index=False
    )
    code, result, _ = skmc(f"{command} --subgroups =sex region --csv out.csv --json")
    found, expected = pd.read_csv("out.csv"), pd.DataFrame(result["segments"])
    assert code == 0 and list(found) == list(expected)
    assert "'=sex = female" in found["segment"].tolist()
    assert found["segment"].str.lstrip("'").tolist() == expected["segment"].tolist()
    assert not found["segment"].str.startswith("=").any()
    assert_frame_equal(
        found.filter(regex="^gap(_before|_after)?$"),
        expected.filter(regex="^gap(_before|_after)?$"),
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--csv ./in.csv", "would change the input"),
        ("--csv out --html out", "the same file"),
        ("--csv out.xlsx", "writes text"),
        ("--csv no/out.csv", "folder does not exist"),
    ],
)
def test_a_bad_name_is_refused_and_nothing_is_written(flags, message, skmc, table):
    table.to_csv("in.csv", index=False)
    content = Path("in.csv").read_bytes()
    code, _, errors = skmc(f"{AUDIT} {flags}")
    assert code == 2 and message in errors
    assert [path.read_bytes() for path in Path().iterdir()] == [content]
