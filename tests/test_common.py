"""scikit-learn's estimator checks, on every estimator."""

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skmc import (
    MulticalibratedClassifier,
    MulticalibratedIntervals,
    MulticalibratedRegressor,
    NetworkAuditor,
    SizeRegularizedMLP,
    SizeRegularizedMLPClassifier,
    SizeRegularizedSearch,
)

pytestmark = pytest.mark.usefixtures("brief_auditors")

# Tight solvers, so that weights and repeated rows agree in the wrapped model too.
RIDGE = Ridge(solver="sparse_cg", tol=1e-14)
LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-14)
QUICK = {
    "sizes": [20],
    "grow": False,
    "max_epochs": 10,
    "learning_rate": 0.05,
    "validation_fraction": 0.3,
    "audit_fraction": 0,
}
BY_ITERATIONS = {"size": "max_iter", "alpha": 1e-3, "k": 1, "cv": 2}

ESTIMATORS = [
    MulticalibratedRegressor(),
    MulticalibratedRegressor(RIDGE),
    MulticalibratedIntervals(RIDGE, confidence_level=0.5),
    MulticalibratedClassifier(),
    MulticalibratedClassifier(LOGISTIC),
    SizeRegularizedMLP(**QUICK),
    SizeRegularizedMLPClassifier(**QUICK),
    NetworkAuditor(4),
    SizeRegularizedSearch(RIDGE, {"max_iter": [100, 200]}, **BY_ITERATIONS),
]
# Further settings of the same classes.
COSTLY = [
    MulticalibratedRegressor(auditors="linear"),
    MulticalibratedRegressor(auditors="offsets"),
    MulticalibratedRegressor(RIDGE, loss="quantile", quantile=0.6),
    MulticalibratedRegressor(RIDGE, auditors="segments", max_rounds=1),
    SizeRegularizedMLP(bounds=None, **QUICK),
    SizeRegularizedMLPClassifier(loss="hinge", **QUICK),
    SizeRegularizedSearch(LOGISTIC, {"max_iter": [100, 200]}, **BY_ITERATIONS),
]

# The one table of excused checks: {class name: {check: reason}}.
RANDOM_ROWS = {
    f"check_sample_weight_equivalence_on_{kind}_data": (
        "The held-out rows and the batches are drawn at random from the rows, so a "
        "repeated row can land on both sides."
    )
    for kind in ("dense", "sparse")
}
EXCUSED = {
    "MulticalibratedIntervals": RANDOM_ROWS,
    "NetworkAuditor": RANDOM_ROWS,
    "SizeRegularizedMLP": RANDOM_ROWS,
    "SizeRegularizedMLPClassifier": RANDOM_ROWS,
}


def excused(estimator):
    return EXCUSED.get(type(estimator).__name__, {})


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=excused)
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.full_auditors
@pytest.mark.filterwarnings("default")
@parametrize_with_checks(COSTLY, expected_failed_checks=excused)
def test_estimator_check_of_further_settings(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS + COSTLY, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
