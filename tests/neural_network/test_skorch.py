"""Each of skorch's callbacks works as skorch documents it, or is refused by name."""

import pickle
import sys
from itertools import pairwise
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from skorch import NeuralNet, callbacks

from skmc import SizeRegularizedMLPClassifier
from tests.neural_network._tools import quick

pytestmark = pytest.mark.usefixtures("brief_auditors")


class Weights(callbacks.Callback):
    """Notes the parameters at the start, and after each epoch."""

    def on_train_begin(self, net, **kwargs):
        self.seen = []
        self.on_epoch_end(net)

    def on_epoch_end(self, net, **kwargs):
        pairs = net.module_.named_parameters()
        self.seen.append({name: value.detach().clone() for name, value in pairs})

    def moved(self, name):
        values = [each[name] for each in self.seen]
        return [not a.equal(b) for a, b in pairwise(values)]


def test_every_callback_of_skorch_is_in_these_tests():
    with open(__file__, encoding="utf-8") as file:
        text = file.read()
    assert [n for n in callbacks.__all__ if f"callbacks.{n}" not in text] == []


@pytest.mark.parametrize("kind", [callbacks.Checkpoint, callbacks.TrainEndCheckpoint])
def test_training_resumes_from_a_checkpoint(kind, rows, tmp_path):
    checkpoint = kind(dirname=str(tmp_path))
    first = quick(callbacks=[checkpoint]).fit(*rows)
    assert list(tmp_path.glob("*params.pt")) and list(tmp_path.glob("*history.json"))
    second = quick(callbacks=[callbacks.LoadInitState(checkpoint)]).fit(*rows)
    losses = second.net_.history[:, "valid_loss"]
    assert losses[:8] == first.net_.history[:, "valid_loss"]
    assert losses[8] < 1.1 * losses[7] and second.score(*rows) > first.score(*rows)


def test_a_checkpoint_can_pickle_the_net_and_load_the_best(rows, tmp_path):
    options = {"dirname": str(tmp_path), "f_pickle": "net.pickle", "load_best": True}
    model = quick(callbacks=[callbacks.Checkpoint(**options)]).fit(*rows)
    assert_allclose(model.predict(rows[0]), quick().fit(*rows).predict(rows[0]))
    assert pickle.loads((tmp_path / "net.pickle").read_bytes()).history


def test_scores_are_those_of_the_best_candidate(rows):
    scorers = [
        callbacks.EpochScoring("neg_mean_squared_error", name="epoch"),
        callbacks.BatchScoring("neg_mean_squared_error", name="batch"),
        callbacks.EpochScoring("r2", name="train", on_train=True),
        callbacks.PassthroughScoring("valid_loss"),
    ]
    history = quick(sizes=[1, 9, 10], callbacks=scorers).fit(*rows).net_.history
    expected = -np.array(history[:, "valid_loss"]) * rows[1].var()
    assert_allclose(history[:, "epoch"], expected, rtol=1e-4)
    assert_allclose(history[:, "batch"], expected, rtol=1e-4)
    assert history[0, "train"] < history[-1, "train"] <= 1


@pytest.mark.parametrize("cuts", [[2], [1, 3]])
def test_a_classifier_gives_probabilities_to_scorers_and_from_its_net(cuts, rows):
    X, labels = rows[0], np.array(["c", "a", "b"])[np.digitize(rows[1], cuts)]
    scorers = [callbacks.EpochScoring(name) for name in ("neg_log_loss", "accuracy")]
    model = quick(SizeRegularizedMLPClassifier, callbacks=scorers).fit(X, labels)
    history = model.net_.history
    losses = np.array(history[:, "valid_loss"])
    assert_allclose(history[:, "neg_log_loss"], -losses, rtol=1e-4)
    assert history[-1, "accuracy"] > 0.6
    assert_allclose(model.net_.predict_proba(X), model.predict_proba(X))


def test_frozen_weights_stay_until_they_are_unfrozen(rows):
    weights = Weights()
    freezers = [callbacks.Freezer("weights.0"), callbacks.Unfreezer("weights.0", at=3)]
    quick(callbacks=[*freezers, weights], max_epochs=4).fit(*rows)
    assert weights.moved("weights.0") == [False, False, True, True]
    assert all(weights.moved("weights.1"))


def test_with_all_frozen_nothing_is_learned(rows):
    assert quick(callbacks=[callbacks.Freezer("*")]).fit(*rows).score(*rows) < 0.1


@pytest.mark.parametrize("kind", [callbacks.Initializer, callbacks.ParamMapper])
def test_initial_weights_reach_the_model_and_link_no_candidates(kind, rows):
    ones = kind("weights.*", fn=torch.nn.init.ones_)
    options = {"learning_rate": 1e-12, "encoding": "standard", "n_layers": 2}
    alone, stacked = (
        quick(sizes=sizes, callbacks=[ones], **options).fit(*rows)
        for sizes in ([9], [9, 17])
    )
    assert_allclose(alone.to_graph()["nodes"][4]["weights"], np.ones(4))
    assert stacked.path_["loss"][0] == pytest.approx(alone.path_["loss"][0], rel=0.3)


@pytest.mark.parametrize(
    ("scheduler", "second"),
    [
        (callbacks.LRScheduler("StepLR", step_size=1, gamma=0.5), 0.004),
        (callbacks.LRScheduler(callbacks.WarmRestartLR, max_lr=1e-6), 1e-6),
        (callbacks.LRScheduler("ReduceLROnPlateau", monitor="valid_loss"), 0.008),
    ],
)
def test_schedulers_set_the_rate(scheduler, second, rows):
    history = quick(callbacks=[scheduler]).fit(*rows).net_.history
    assert history[1, "event_lr"] == pytest.approx(second)


def test_early_stopping(rows):
    stopper = callbacks.EarlyStopping(patience=2, threshold=0.9, load_best=True)
    model = quick(callbacks=[stopper]).fit(*rows)
    assert isinstance(model.net_, NeuralNet) and len(model.net_.history) == 3
    first_epoch = quick(max_epochs=1).fit(*rows)
    assert_allclose(model.predict(rows[0]), first_epoch.predict(rows[0]))


def test_gradients_are_clipped(rows):
    sgd = {"optimizer": torch.optim.SGD, "learning_rate": 0.2}
    clip = callbacks.GradientNormClipping(1e-9)
    assert quick(**sgd).fit(*rows).score(*rows) > 0.5
    assert quick(**sgd, callbacks=[clip]).fit(*rows).score(*rows) < 0.1


def test_callbacks_that_only_watch_change_nothing(rows, capsys):
    watchers = [callbacks.PrintLog(), callbacks.ProgressBar(), callbacks.EpochTimer()]
    model = quick(callbacks=watchers).fit(*rows)
    printed = capsys.readouterr()
    assert "valid_loss" in printed.out and "%|" in printed.err
    assert_array_equal(model.predict(rows[0]), quick().fit(*rows).predict(rows[0]))
    assert pickle.loads(pickle.dumps(model)).net_.history[-1, "dur"] > 0


@pytest.mark.parametrize(
    "logger",
    [
        callbacks.TensorBoard,
        callbacks.SacredLogger,
        lambda run: callbacks.WandbLogger(run, save_model=False),
        lambda run: callbacks.NeptuneLogger(run, close_after_train=False),
        lambda run: callbacks.MlflowLogger(
            run, run, create_artifact=False, terminate_after_train=False
        ),
    ],
)
def test_loggers_get_the_losses(logger, rows, monkeypatch):
    run = MagicMock()
    monkeypatch.setitem(sys.modules, "neptune.types", MagicMock())
    model = quick(callbacks=[logger(run)]).fit(*rows)
    assert str(model.net_.history[-1, "valid_loss"]) in str(run.mock_calls)


@pytest.mark.parametrize(
    "callback",
    [
        callbacks.InputShapeSetter(),
        callbacks.EpochScoring("r2", use_caching=False),
        callbacks.BatchScoring("r2", use_caching=False),
        callbacks.LoadInitState(callbacks.Checkpoint()),
    ],
)
def test_what_cannot_work_is_refused_by_name(callback, rows):
    with pytest.raises(ValueError, match=f"{type(callback).__name__} is not supported"):
        quick(sizes="auto", callbacks=[("named", callback)]).fit(*rows)


class Interrupt(callbacks.Callback):
    def on_batch_end(self, net, **kwargs):
        if len(net.history) == 2:
            raise KeyboardInterrupt


def test_ctrl_c_stops_the_fit_and_leaves_no_model(rows):
    model = quick().fit(*rows).set_params(callbacks=[Interrupt()])
    with pytest.raises(KeyboardInterrupt):
        model.fit(*rows)
    with pytest.raises(NotFittedError):
        model.predict(rows[0])


@pytest.mark.parametrize("decay", [0, 0.2])
def test_the_optimiser_gets_the_weight_decay(decay, rows):
    seen = set()

    class Spy(torch.optim.AdamW):
        def step(self, *args, **kwargs):
            seen.update(group["weight_decay"] for group in self.param_groups)
            return super().step(*args, **kwargs)

    quick(optimizer=Spy, weight_decay=decay).fit(*rows)
    assert seen == {decay}


def test_an_optimiser_without_decay(rows):
    model = quick(optimizer=torch.optim.Rprop, weight_decay=0, batch_size=600)
    assert model.set_params(max_epochs=30).fit(*rows).score(*rows) > 0.5
