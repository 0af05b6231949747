"""Time the import, the help, the first use, and the prediction of one row."""

import doctest
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from scipy.special import expit

from benchmarks._cases import load_datasets
from benchmarks._peers import METHODS, with_scores
from benchmarks._tools import parser, show, timed

ROOT = Path(__file__).parents[1]
FIRST_USE = """
import skmc
X, y = skmc.datasets.make_subgroup_gap(return_X_y=True, random_state=0)
model = skmc.MulticalibratedClassifier(score_column="score").fit(X, y)
skmc.audit(X, y, model.predict_proba(X))
"""


def seconds(*arguments: str, repeats: int = 1, checkout: Path = ROOT, **env) -> float:
    """Time a new Python process, which finds skmc in the checkout."""
    command, env = [sys.executable, *arguments], os.environ | env
    options = {"cwd": checkout, "env": env, "check": True, "capture_output": True}
    return timed(partial(subprocess.run, command, **options), repeats)[1]


def imports() -> pd.DataFrame:
    commands = {
        "import sklearn.ensemble": ("-c", "import sklearn.ensemble"),
        "import skmc": ("-c", "import skmc"),
        "skmc --help": ("-m", "skmc", "--help"),
    }
    times = pd.Series({name: seconds(*c, repeats=5) for name, c in commands.items()})
    return pd.DataFrame({"seconds": times, "ratio": times / times.iloc[0]})


def first_uses(checkouts: list[Path]) -> pd.DataFrame:
    example = (ROOT / "README.md").read_text().split("```pycon")[1].split("```")[0]
    programs = {"a fit and an audit": FIRST_USE}
    programs["the README's example"] = doctest.script_from_examples(example)
    times = {}
    for name, program in programs.items():
        for checkout in checkouts:
            with tempfile.TemporaryDirectory() as cache:
                run = partial(seconds, "-c", program, checkout=checkout)
                times[name, checkout.name] = {
                    state: run(NUMBA_CACHE_DIR=cache) for state in ("empty", "full")
                }
    return pd.DataFrame(times).T.rename_axis(columns="cache")


def one_row() -> pd.Series:
    data = next(load_datasets(None, ["adult"])).with_text()
    data.X = data.X.iloc[:, :9]
    frame = with_scores(data.X, expit(data.X["age"].to_numpy() / 30 - 2.5))
    row = pd.DataFrame(frame[:1].to_dict("records"))
    predictors = {name: METHODS[name][0](data, frame) for name in ("skmc", "MCGrad")}
    times = {name: timed(partial(p, row), 500)[1] for name, p in predictors.items()}
    return 1e3 * pd.Series(times)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--against", type=Path, nargs="*", default=[], help="other checkouts of skmc"
    )
    others = arguments.parse_args().against
    show("Start-up", imports())
    show("One row of ten columns, ms", one_row())
    show("A new process, s", first_uses([ROOT, *others]))


if __name__ == "__main__":
    main()
