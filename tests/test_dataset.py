"""Every job reads its rows through ``Dataset``, and so takes and checks the same."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import skmc


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"score": rng.uniform(1, 5, 600), "g": rng.integers(3, size=600)})
    X["w"], X["person"] = rng.uniform(0.5, 2, 600), np.arange(600) // 2
    return X, pd.Series(rng.poisson(X["score"] + X["g"]))


def repair():
    return skmc.MulticalibratedRegressor(
        score_column="score", features=["g"], random_state=0
    )


def network():
    return skmc.SizeRegularizedMLP(sizes=[1], max_epochs=1, random_state=0)


def test_fit_and_score_take_column_names(rows):
    X, y = rows
    by_name = repair().fit(X, y, "w", groups="person")
    by_values = repair().fit(X, y, X["w"], groups=X["person"])
    assert_array_equal(by_name.predict(X), by_values.predict(X))
    assert by_name.score(X, y, exposure="w") == by_name.score(X, y, exposure=X["w"])


def test_a_number_is_not_taken_for_the_position_of_the_weights(rows):
    with pytest.raises(ValueError, match="one value for each row"):
        repair().fit(*rows, sample_weight=2)


def test_a_network_notices_y_in_x(rows):
    X, y = rows
    with pytest.raises(ValueError, match="'claims' is a copy of y"):
        network().fit(X.assign(claims=y), y)


def test_a_network_notices_a_marker(rows):
    X, y = rows
    with pytest.raises(ValueError, match="-999"):
        network().fit(X, y.mask(y.index % 50 == 0, -999))
