"""The device path, on a stand-in for a GPU."""

import io
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from skorch.callbacks import (
    BatchScoring,
    EarlyStopping,
    EpochScoring,
    GradientNormClipping,
    LRScheduler,
)

from skmc import NetworkAuditor, SizeRegularizedMLP, SizeRegularizedMLPClassifier
from skmc.losses import ProperLoss
from skmc.neural_network import _devices
from skmc.neural_network._stack import Stack
from skmc.neural_network._stack_net import StackLoss
from tests._tools import slow
from tests.neural_network._stand_in import DeviceFault, OnDevice, stand_in
from tests.neural_network._tools import (
    HEADS,
    all_head_classes,
    fit_head,
    hidden_subgroup,
    quick,
)

pytestmark = pytest.mark.usefixtures("brief_auditors")

X, Y = hidden_subgroup(500, 0)
BRIEF = {"sizes": [6], "max_epochs": 2, "alpha": 0.1, "validation_fraction": 0.4}


def outputs(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def losses(model):
    return [(row["train_loss"], row["valid_loss"]) for row in model.net_.history]


def on_both(fit, name="cuda", X=X):
    """Fit on the CPU and on the stand-in, and check that the results are the same."""
    expected = fit("cpu")
    with stand_in(name) as device:
        model = fit("auto")
        found = outputs(model, X)
    assert device.n_calls > 100
    assert_array_equal(found, outputs(expected, X))
    assert_frame_equal(model.path_, expected.path_, check_exact=True)
    assert losses(model) == losses(expected)
    # It also predicts where the device is absent.
    assert_array_equal(outputs(model, X), found)
    return model, expected, device


def fit_briefly(device, **options):
    return quick(device=device, **BRIEF | options).fit(X, Y)


@pytest.mark.parametrize("name", ["cuda", slow("mps")])
@pytest.mark.parametrize("head", HEADS)
def test_every_head_equals_the_cpu(head, name):
    *_, device = on_both(lambda on: fit_head(head, X, device=on, **BRIEF), name)
    assert (device.n_replays > 0) == (name == "cuda")


def test_the_list_of_heads_is_whole():
    options = BRIEF | {"max_epochs": 1}
    fitted = {type(fit_head(head, X, **options)._head) for head in HEADS}
    assert fitted == all_head_classes()


@pytest.mark.full_auditors
@pytest.mark.parametrize("name", ["cuda", slow("mps")])
def test_growth_and_the_closing_audit_equal_the_cpu(name):
    X, _ = hidden_subgroup(600, 1)
    y = np.random.default_rng(0).normal(X[:, 1] != X[:, 2], 0.3)
    options = BRIEF | {"sizes": [1], "grow": True, "audit_fraction": 0.2, "alpha": 0.3}
    model, expected, device = on_both(
        lambda on: quick(device=on, **options).fit(X, y), name
    )
    assert model.path_["growths"][model.path_["objective"].argmin()] > 0
    assert model.audit_.to_json() == expected.audit_.to_json()
    # cuBLAS keeps memory for each stream, so all the trainings must share one.
    assert device.n_streams == (name == "cuda")


@pytest.mark.parametrize("head", ["poisson", "quantile"])
def test_growth_and_the_audit_under_another_loss_equal_the_cpu(head):
    options = BRIEF | {"grow": True, "audit_fraction": 0.1}
    model, expected, _ = on_both(lambda on: fit_head(head, X, device=on, **options))
    assert model.audit_.to_json() == expected.audit_.to_json()


def test_your_own_proper_loss_equals_the_cpu():
    loss = ProperLoss(lambda y, p: (y - p) ** 2)
    on_both(lambda on: fit_head("share", X, device=on, loss=loss, **BRIEF))


def test_given_validation_rows_equal_the_cpu():
    options = BRIEF | {"validation_fraction": "auto"}
    given = {"X_val": X[300:], "y_val": Y[300:]}
    on_both(lambda on: quick(device=on, **options).fit(X[:300], Y[:300], **given))


def test_the_default_search_equals_the_cpu():
    on_both(lambda on: fit_briefly(on, sizes="auto", alpha=1e-4))


def test_an_auditor_equals_the_cpu():
    residual = (Y - Y.mean())[:200]
    expected = NetworkAuditor(6, device="cpu", random_state=0).fit(X[:200], residual)
    with stand_in() as device:
        auditor = NetworkAuditor(6, device="cuda", random_state=0)
        found = auditor.fit(X[:200], residual).predict(X)
    assert device.n_replays > 0
    assert_array_equal(found, expected.predict(X))


def test_rows_that_come_in_chunks_equal_the_cpu(monkeypatch):
    monkeypatch.setattr(_devices, "memory_budget", lambda device: 8000)
    on_both(fit_briefly)


def test_your_own_optimizer_equals_the_cpu():
    on_both(lambda on: fit_briefly(on, optimizer=torch.optim.SGD))


class HostOnlyPickler(pickle.Pickler):
    def reducer_override(self, value):
        assert not isinstance(value, OnDevice)
        return NotImplemented


@pytest.mark.parametrize("name", ["cuda", "mps"])
@pytest.mark.parametrize(
    ("kind", "scoring"),
    [(SizeRegularizedMLP, "r2"), (SizeRegularizedMLPClassifier, "roc_auc")],
)
def test_callbacks_equal_the_cpu_and_keep_nothing_on_the_device(kind, scoring, name):
    def fit(device):
        callbacks = [
            EpochScoring(scoring, name="of_epoch"),
            BatchScoring(scoring, name="of_batches", on_train=True),
            EarlyStopping(load_best=True),
            LRScheduler("StepLR", step_size=1),
            GradientNormClipping(0.1),
        ]
        return quick(kind, device=device, callbacks=callbacks, **BRIEF).fit(X, Y)

    model, expected, _ = on_both(fit, name)
    scores = slice(None), ["of_epoch", "of_batches"]
    assert model.net_.history[scores] == expected.net_.history[scores]
    HostOnlyPickler(io.BytesIO()).dump(model)


@pytest.mark.parametrize("name", ["cuda", "mps"])
def test_no_batch_waits_for_the_device(name):
    waits = []
    for batch_size in 60, 15:
        with stand_in(name) as device:
            # This loss has no γ, and so no auditor, whose epochs would vary.
            fit_briefly(name, batch_size=batch_size, loss="quantile", quantile=0.5)
        waits.append(device.n_waits)
    assert 0 < waits[1] <= waits[0]


def plant(monkeypatch, fault):
    """Pass the losses of every training step through ``fault``."""
    forward = StackLoss.forward
    monkeypatch.setattr(StackLoss, "forward", lambda *args: fault(forward(*args)))


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("cuda", lambda loss: loss * torch.ones(1), "two devices"),
        ("cuda", lambda loss: loss + loss.detach().numpy().sum(), "numpy"),
        ("cuda", lambda loss: loss + 0 * loss.sum().item(), "recorded step.*item"),
        ("cuda", lambda loss: loss if loss.sum() > 0 else -loss, "recorded.*bool"),
        ("cuda", lambda loss: loss[loss > 0], "recorded step.*indexing"),
        ("cuda", lambda loss: loss[[*range(len(loss))]], "recorded step.*indexing"),
        ("cuda", lambda loss: loss.cpu().to(loss.device), "recorded.*copy by cpu"),
        ("cuda", lambda loss: loss * torch.ones(1).to(loss), "recorded.*copy by to"),
        (
            "cuda",
            lambda loss: loss * torch.tensor([1.0], device=loss.device),
            "recorded step.*copy by tensor",
        ),
        ("mps", lambda loss: loss.double(), "no float64"),
    ],
)
def test_the_stand_in_catches_a_planted_fault(name, fault, message, monkeypatch):
    plant(monkeypatch, fault)
    fit_briefly("cpu")  # which does not notice
    with stand_in(name), pytest.raises(DeviceFault, match=message):
        fit_briefly(name)


def test_the_stand_in_catches_python_that_a_replay_would_skip(monkeypatch):
    forward = Stack.forward

    def fading(self, *args):
        self.n_calls = getattr(self, "n_calls", 0) + 1
        return forward(self, *args) * 0.99**self.n_calls

    monkeypatch.setattr(Stack, "forward", fading)
    with pytest.raises(AssertionError, match="not equal"):
        on_both(fit_briefly)
