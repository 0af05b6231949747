"""scikit-learn's estimator checks, on every estimator."""

import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skmc import MulticalibratedClassifier, MulticalibratedRegressor

# Tight solvers, so that weights and repeated rows agree in the wrapped model too.
RIDGE = Ridge(solver="sparse_cg", tol=1e-14)
LOGISTIC = LogisticRegression(solver="newton-cholesky", tol=1e-14)

ESTIMATORS = [
    MulticalibratedRegressor(),
    MulticalibratedRegressor(RIDGE),
    MulticalibratedRegressor(RIDGE, auditors="segments", max_rounds=1),
    MulticalibratedRegressor(auditors="linear"),
    MulticalibratedClassifier(),
    MulticalibratedClassifier(LOGISTIC),
]

# The one table of excused checks: {class name: {check: reason}}.
EXCUSED = {}


def excused(estimator):
    return EXCUSED.get(type(estimator).__name__, {})


@pytest.mark.filterwarnings("default")
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=excused)
def test_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_column_names_are_checked(estimator):
    check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
