"""``SizeRegularizedSearch`` on a skorch net around a module of one's own."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetClassifier, NeuralNetRegressor
from torch import nn

from skmc import SizeRegularizedSearch

X = np.random.default_rng(0).normal(size=(400, 2)).astype("float32")
Y = np.abs(X).sum(axis=1)
LABELS = (Y > 1.5).astype("int64")
TRAINING = {
    "optimizer": torch.optim.Adam,
    "lr": 0.05,
    "max_epochs": 30,
    "train_split": None,
    "verbose": 0,
}


class Perceptron(nn.Sequential):
    def __init__(self, hidden=1, n_outputs=1, is_flat=False):
        layers = nn.Linear(2, hidden), nn.ReLU(), nn.Linear(hidden, n_outputs)
        super().__init__(*layers, *[nn.Flatten(0)] * is_flat)


def search(net, y, size="module__hidden", **options):
    torch.manual_seed(0)
    options = {"alpha": 0.02, "k": 8, "cv": 2} | options
    return SizeRegularizedSearch(net, {size: [1, 12, 200]}, size=size, **options).fit(
        X, y
    )


def regressor(kind=NeuralNetRegressor, **options):
    return kind(Perceptron, **TRAINING | options)


@pytest.mark.parametrize("is_flat", [False, True])
def test_a_regressor_gets_the_size_that_pays(is_flat):
    y = Y if is_flat else Y[:, None]
    found = search(regressor(module__is_flat=is_flat), y)
    assert found.size_ == found.best_estimator_.module_[0].out_features == 12
    assert found.predict(X).shape == y.shape
    assert found.score(X, Y) == found.score(X, Y[:, None]) > -0.05 * Y.var()


def test_a_classifier_gets_the_size_that_pays():
    net = NeuralNetClassifier(
        Perceptron, module__n_outputs=2, criterion=nn.CrossEntropyLoss, **TRAINING
    )
    found = search(net, LABELS, loss="log_loss")
    assert found.size_ == 12 and found.gamma_ == pytest.approx(0.1)
    assert (found.predict(X) == LABELS).mean() > 0.9


def test_one_seed_fixes_the_search_in_a_pipeline_too():
    net = make_pipeline(StandardScaler(), regressor(max_epochs=2))
    size = "neuralnetregressor__module__hidden"
    first, second = (search(net, Y[:, None], size) for _ in range(2))
    assert_array_equal(first.path_["loss"], second.path_["loss"])
    assert_array_equal(first.predict(X), second.predict(X))


@pytest.mark.filterwarnings("ignore:Using a target size")
@pytest.mark.parametrize("is_flat", [False, True])
def test_a_y_that_the_loss_would_broadcast_is_refused(is_flat):
    net = regressor(module__is_flat=is_flat, max_epochs=1)
    with pytest.raises(ValueError, match=r"every y.*reshape\(-1, 1\)"):
        search(net, Y[:, None] if is_flat else Y)


def test_a_loss_of_your_own_may_take_another_shape():
    class ColumnLoss(nn.MSELoss):
        def forward(self, outputs, y):
            return super().forward(outputs[:, 0], y)

    class ColumnNet(NeuralNetRegressor):
        def get_loss(self, outputs, y, **options):
            return super().get_loss(outputs[:, 0], y, **options)

    for net in regressor(criterion=ColumnLoss), regressor(ColumnNet):
        assert search(net.set_params(max_epochs=1), Y).predict(X).shape == (400, 1)


def test_logits_are_not_taken_for_probabilities():
    net = NeuralNetClassifier(Perceptron, module__n_outputs=2, **TRAINING)
    with pytest.raises(ValueError, match="sum to 1.*CrossEntropyLoss"):
        search(net.set_params(max_epochs=1, lr=0.0), LABELS, loss="log_loss")
