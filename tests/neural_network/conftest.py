import numpy as np
import pytest


@pytest.fixture
def rows():
    X = np.random.default_rng(0).integers(-5, 5, size=(600, 3))
    return X, np.abs(X[:, 0]) + 0.5 * X[:, 1]
