"""Nothing heavy loads until it is needed, and kernels can be compiled ahead."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import skmc
from skmc._binning._counts import count_numbers
from skmc._estimands._choice import AMOUNTS
from skmc.cli import _flags, main
from skmc.export._exports import DIALECTS


def run(code, given=b"", **environment):
    subprocess.run(
        [sys.executable, "-c", code],
        input=given,
        check=True,
        env=os.environ | environment,
    )


def test_the_import_and_the_help_load_no_library():
    run("""
import contextlib, sys, skmc.cli
with contextlib.suppress(SystemExit):
    skmc.cli.main(["audit", "--help"])
assert not {"numpy", "pandas", "sklearn", "numba"} & {*sys.modules}
""")


def test_the_flags_offer_the_choices_of_the_library():
    assert tuple(_flags.OUTCOMES) == AMOUNTS and _flags.DIALECTS == DIALECTS


def test_rooms_are_attributes_and_other_names_are_not():
    run("import skmc; skmc.calibration.MulticalibratedRegressor, skmc.auditors")
    assert not any(hasattr(skmc, name) for name in ("absent", "a.b", ""))


@pytest.mark.slow
def test_a_worker_that_imported_nothing_can_unpickle_a_record():
    stored = pickle.dumps(count_numbers(np.ones(3), None))
    run("import pickle, sys; assert len(pickle.load(sys.stdin.buffer)) == 1", stored)


def test_the_compile_command_runs(capsys):
    assert main(["compile"]) == 0
    assert "The kernels are compiled" in capsys.readouterr().err


@pytest.mark.slow
def test_after_compile_the_usual_jobs_add_nothing_to_the_cache(tmp_path):
    run(
        "import skmc.cli; assert not skmc.cli.main(['compile'])",
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    before = sorted(tmp_path.rglob("*.nbc"))
    run(
        """
import numpy, skmc
X, y = skmc.datasets.load_adult(return_X_y=True)
families = {"auditors": "linear"}, {"auditors": "segments"}
for options in {}, {"monotonic_score": True}, *families:
    model = skmc.MulticalibratedClassifier(**options).fit(X[:5000], y[:5000])
    model.predict(X[:1])
    risk = model.predict_proba(X)[:, 1]
skmc.audit(X, y, risk).to_html()
skmc.compare(X, y, risk, risk / 2, subgroups=["sex"])
skmc.Monitor(["sex", "age"]).update(X, y, risk)
skmc.MulticalibratedIntervals().fit(X[:5000], X["age"][:5000] * risk[:5000])
vectors = numpy.random.default_rng(0).random((2000, 64))
texts = X[["age"]][:2000].assign(text=list(vectors))
skmc.MulticalibratedClassifier().fit(texts, y[:2000]).predict(texts)
""",
        NUMBA_CACHE_DIR=str(tmp_path),
    )
    assert before and sorted(tmp_path.rglob("*.nbc")) == before
