import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss, mean_tweedie_deviance

from skmc.losses import LogLoss, SquaredError, Tweedie
from skmc.losses._objective import Objective

OBJECTIVES = [
    Objective(SquaredError(), "identity"),
    *(Objective(Tweedie(power), "log") for power in (1, 1.5, 2, 3)),
    *(
        Objective(loss, link)
        for loss in (LogLoss(), SquaredError())
        for link in ("logit", "softmax")
    ),
]


@pytest.mark.parametrize("objective", OBJECTIVES, ids=str)
def test_residual_is_minus_the_numerical_gradient(objective, rng):
    n_outputs = 3 if objective.link_name == "softmax" else 1
    raw = rng.normal(size=(n_outputs, 20))
    y = (
        rng.uniform(0.1, 0.9, (1, 20))
        if n_outputs == 1
        else np.eye(3)[rng.integers(3, size=20)].T
    )
    residual, hessian = objective.newton(y, objective.predict(raw))
    for output, step in enumerate(1e-6 * np.eye(n_outputs)[:, :, None]):
        up, down = (
            objective.row_losses(y, objective.predict(raw + s)) for s in (step, -step)
        )
        assert_allclose(residual[output], (down - up) / 2e-6, rtol=1e-4, atol=1e-7)
    assert (hessian > 0).all()


@pytest.mark.parametrize("power", [1, 1.3, 2, 2.5])
def test_tweedie_agrees_with_scikit_learn(power, rng):
    y, mean = rng.gamma(2, size=(2, 50))
    assert_allclose(
        Tweedie(power)(y, mean).mean(), mean_tweedie_deviance(y, mean, power=power)
    )


def test_log_loss_agrees_with_scikit_learn_on_sure_predictions():
    y, p = [1, 0, 1, 0], [0.0, 0.0, 0.3, 1.0]
    assert_allclose(LogLoss()(y, p).mean(), log_loss(y, p))


def test_a_tweedie_power_below_one_is_refused():
    with pytest.raises(ValueError, match="power"):
        Tweedie(0.5)
