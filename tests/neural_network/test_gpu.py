"""These need a CUDA device. `make test-gpu` runs them."""

import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.callbacks import Callback, EarlyStopping, EpochScoring, LRScheduler

from skmc import NetworkAuditor, SizeRegularizedMLP, SizeRegularizedMLPClassifier, audit
from skmc.neural_network import _devices
from tests.neural_network._tools import hidden_subgroup

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device"),
]
QUICK = {
    "sizes": [12],
    "grow": False,
    "audit_fraction": 0,
    "max_epochs": 5,
    "random_state": 0,
}


@pytest.mark.parametrize("loss", ["log_loss", "squared_error", "exponential"])
def test_the_gpu_learns_what_the_cpu_learns(loss):
    X, y = hidden_subgroup(5000, 0)
    cpu, gpu = (
        SizeRegularizedMLPClassifier(loss=loss, n_layers=2, device=device, **QUICK)
        .fit(X, y)
        .predict_proba(X)
        for device in ("cpu", "cuda:0")
    )
    assert_allclose(gpu, cpu, atol=0.01)


def test_chunks_and_a_second_run_change_nothing(monkeypatch):
    X, y = hidden_subgroup(5000, 0)
    state = torch.cuda.get_rng_state()
    whole = SizeRegularizedMLP(device="cuda", **QUICK).fit(X, y).predict(X)
    monkeypatch.setattr(_devices, "memory_budget", lambda device: 20_000)
    assert_array_equal(
        SizeRegularizedMLP(device="cuda", **QUICK).fit(X, y).predict(X), whole
    )
    assert torch.equal(torch.cuda.get_rng_state(), state)


def test_no_batch_waits_on_the_host():
    class Watch(Callback):
        def on_train_begin(self, net, **kwargs):
            torch.cuda.set_sync_debug_mode("warn")

        def on_train_end(self, net, **kwargs):
            torch.cuda.set_sync_debug_mode("default")

    waits = []
    for batch_size in (1000, 20):
        model = SizeRegularizedMLP(
            device="cuda", batch_size=batch_size, callbacks=[Watch()], **QUICK
        )
        with pytest.warns(UserWarning, match="ynchroniz") as record:
            model.fit(*hidden_subgroup(5000, 0))
        waits.append(len(record))
    assert waits[1] <= waits[0]


def test_callbacks_keep_no_tensor_on_the_gpu():
    class Refuse(pickle.Pickler):
        def reducer_override(self, value):
            assert not (isinstance(value, torch.Tensor) and value.is_cuda)
            return NotImplemented

    callbacks = [EarlyStopping(load_best=True), EpochScoring("r2"), LRScheduler()]
    model = SizeRegularizedMLP(device="cuda", callbacks=callbacks, **QUICK)
    model.fit(*hidden_subgroup(5000, 0))
    assert callbacks[0].best_model_weights_
    Refuse(io.BytesIO()).dump(model)


def test_a_grown_model_loads_where_there_is_no_gpu(tmp_path):
    X, y = hidden_subgroup(5000, 0)
    model = SizeRegularizedMLP(sizes=[3], device="cuda", random_state=0).fit(X, y)
    assert model.n_nodes_ > 3
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    code = (
        "import pickle, sys, numpy, torch; assert not torch.cuda.is_available();"
        "model, X = pickle.load(open(sys.argv[1] + '/model', 'rb'));"
        "numpy.save(sys.argv[1] + '/out', model.predict(X))"
    )
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", code, tmp_path], env=hidden, check=True)
    assert_allclose(np.load(tmp_path / "out.npy"), model.predict(X), atol=1e-10)


def test_an_auditor_trains_on_the_gpu(fresh):
    auditor = NetworkAuditor(device="cuda")
    assert (
        audit(
            fresh.data,
            fresh.target,
            fresh.data["score"],
            auditors=auditor,
            random_state=0,
        ).verdict
        == "violated"
    )
