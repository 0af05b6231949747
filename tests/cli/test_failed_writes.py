"""A write that fails or is killed gives one message, and leaves nothing behind."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from skmc._utils._files import staged_path, write_text
from skmc.cli import _apply
from tests.cli.test_misreads import COLUMNS, write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits")

# Each command runs once with room, so that kernels are cached, and then without.
FULL_DISK = """
import gc, json, resource, sys
from skmc.cli import main
commands = json.loads(sys.argv[1])
for command in commands:
    assert main(command.replace("full", "roomy").split()) == 0
codes = []
for limit in 0, 1500:
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    codes += [main(command.split()) for command in commands]
    gc.collect()
print(codes)
"""


@pytest.fixture
def model(table, skmc):
    table.to_csv("in.csv", index=False)
    assert skmc(f"fit in.csv {COLUMNS} -o model")[0] == 0


@pytest.mark.slow
@pytest.mark.usefixtures("model")
def test_a_full_disk_under_any_writer(table):
    write(table, "in/part")
    endings = ["xlsx", "csv", "csv.gz", "parquet"]
    commands = [f"apply model in.csv -o full.{ending}" for ending in endings]
    commands += [
        "apply model in -o full",
        f"audit in.csv {COLUMNS} --html full.html",
        f"fit in.csv {COLUMNS} -o full.skmc",
    ]
    done = subprocess.run(
        [sys.executable, "-c", FULL_DISK, json.dumps(commands)],
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines()[-1] == str([2] * 2 * len(commands)), done.stderr
    assert "Traceback" not in done.stderr and "ignored" not in done.stderr
    assert done.stderr.count("File too large: 'full") == 2 * len(commands), done.stderr
    assert not [name for name in os.listdir() if name.startswith(("full", "."))]


@pytest.mark.slow
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_under_standard_output(table, tmp_path):
    table.to_csv(tmp_path / "in.csv", index=False)
    command = ["-m", "skmc", "audit", tmp_path / "in.csv", *COLUMNS.split()]
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, *command], stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert done.returncode == 2 and done.stderr.count("No space left") == 1


def test_only_the_parts_of_dead_writers_are_removed(tmp_path):
    target = tmp_path / "out"
    killed = (
        "import os, sys; from skmc._utils._files import write_text; "
        "os.fsync = lambda _: os.kill(os.getpid(), 9); write_text('x', sys.argv[1])"
    )
    with staged_path(target) as live:
        live.write_text("live")
        subprocess.run([sys.executable, "-c", killed, target])
        assert len([*tmp_path.glob(".*.part")]) == 2
        write_text("next", target)
        assert len([*tmp_path.glob(".*.part")]) == 1
    assert os.listdir(tmp_path) == ["out"] and target.read_text() == "live"


@pytest.mark.usefixtures("model")
def test_too_many_rows_for_a_workbook_are_refused_before_any_is_written(
    skmc, monkeypatch
):
    monkeypatch.setattr(_apply, "MAX_XLSX_ROWS", 1199)
    monkeypatch.delattr(_apply, "open_writer")
    assert "holds 1,199 rows" in skmc("apply model in.csv -o out.xlsx")[2]
    assert not Path("out.xlsx").exists()
