"""Inputs, seeds, interruptions, and life among other estimators."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmc import MCAuditor, MulticalibratedRegressor, NetworkAuditor, audit
from skmc.neural_network import _devices
from tests.neural_network._tools import quick

pytestmark = pytest.mark.usefixtures("brief_auditors")


@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, dtype=float),
        np.ndarray.tolist,
        sparse.csc_matrix,
        np.asfortranarray,
        np.float32,
    ],
)
def test_inputs_need_no_casting(convert, rows):
    X, y = rows
    predictions = quick().fit(convert(X), y.tolist()).predict(convert(X))
    assert predictions.shape == y.shape
    assert_allclose(predictions, quick().fit(X, y).predict(X), atol=1e-4)


def test_inputs_need_no_scaling(rows):
    X, y = rows
    moved = 1e6 + X * [1e-3, 1, 1e4]
    assert_allclose(
        quick().fit(moved, 1e5 * y).predict(moved) / 1e5,
        quick().fit(X, y).predict(X),
        atol=1e-3,
    )


def test_rows_that_do_not_fit_come_in_chunks(rows, monkeypatch):
    expected = quick().fit(*rows).predict(rows[0])
    monkeypatch.setattr(_devices, "memory_budget", lambda device: 3000)
    assert_allclose(quick().fit(*rows).predict(rows[0]), expected, atol=1e-6)


def test_weights_count():
    X, y = np.zeros((2000, 1)), np.tile([0, 1], 1000)
    assert quick().fit(X, y, 1 + 3 * y).predict(X[:1]) == pytest.approx(0.8, abs=0.03)


def test_one_seed_fixes_everything_and_leaves_global_generators_alone(rows):
    def states():
        _, keys, position, *_ = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), keys.tolist(), position

    before = states()
    first, second = (quick(grow=True, audit_fraction=0.1).fit(*rows) for _ in range(2))
    assert_array_equal(first.predict(rows[0]), second.net_.predict(rows[0])[:, 0])
    assert first.audit_.violation == second.audit_.violation
    assert states() == before


def test_a_loss_that_turns_nan_is_an_error(rows):
    with pytest.raises(ValueError, match="NaN.*learning_rate"):
        quick(optimizer=torch.optim.SGD, learning_rate=1e6).fit(*rows)


def test_progress_shows_under_verbose(rows, capsys):
    quick(verbose=1).fit(*rows)
    assert "Training" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "column", "message"),
    [
        ({}, [1, np.inf], "'extra' has infinity"),
        ({"encoding": "ramps"}, [1, 2], "encoding"),
        ({"bounds": (1, 0)}, [1, 2], "bounds must be"),
        ({"n_layers": 0}, [1, 2], "n_layers"),
        ({"validation_fraction": 1}, [1, 2], "validation_fraction"),
        ({"device": "cuda:99"}, [1, 2], "'cuda:99' is not available"),
        ({"device": "tpu"}, [1, 2], "device must be"),
        ({"k": 4}, [1, 2], "k, with room for an auditor"),
        ({"sizes": [0]}, [1, 2], "sizes"),
        ({"alpha": 0}, [1, 2], "alpha"),
        ({"target_scale": "unit"}, [1, 2], "y has 3.0"),
    ],
)
def test_bad_input_is_named(options, column, message):
    with pytest.raises(ValueError, match=message):
        quick(**options).fit(pd.DataFrame({"x": [1, 2], "extra": column}), [0, 3])


def test_tuning_alpha_and_k_in_a_pipeline(rows):
    grid = {"sizeregularizedmlp__alpha": [10, 1e-3], "sizeregularizedmlp__k": [8, 16]}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), quick(sizes="auto")),
        grid,
        scoring=MCAuditor(),
        cv=2,
    )
    assert search.fit(*rows).best_params_["sizeregularizedmlp__alpha"] == 1e-3


def test_a_network_can_be_repaired(rows):
    # With whole batches, the folds' networks take as many steps as the final one.
    network = quick(max_epochs=10, batch_size=600)
    model = MulticalibratedRegressor(network, random_state=0).fit(*rows)
    assert model.score(*rows) > 0.9 > model.estimator_.score(*rows)


@pytest.mark.full_auditors
def test_an_auditor_works_in_inference_mode(rows):
    X, y = rows
    with torch.inference_mode():
        report = audit(X, y, X[:, 1] / 2, auditors=NetworkAuditor(), random_state=0)
    assert report.verdict == "violated"


def test_importing_skmc_loads_nothing_heavy():
    code = (
        "import sys, skmc; print([m for m in ('torch', 'matplotlib', 'dask') if m in "
        "sys.modules])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
    )
