import json
import shlex

import pytest

from skmc.cli import main
from skmc.datasets import make_subgroup_gap


@pytest.fixture
def table():
    """A clean score file, with text that other readers mangle."""
    data = make_subgroup_gap(1200, gap=0.25, random_state=0)
    X = data.data
    return X.assign(
        region=X["region"]
        .map({"north": "NA", "south": "Südwest", "west": "EU"})
        .astype(str),
        sex=X["sex"].astype(str),
        code=(X["age"] % 2 * 63 + 7).map("{:03d}".format),
        score=X["score"].round(4),
        outcome=data.target,
    )


@pytest.fixture
def skmc(capsys, tmp_path, monkeypatch):
    """Run the command in a scratch folder; return its code, output and notes."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        code = main(shlex.split(command))
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in command and code < 2 else out, err

    return run
