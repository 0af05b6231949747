"""Meta-estimators that repair a model."""

from skmc.calibration._classifier import MulticalibratedClassifier
from skmc.calibration._intervals import MulticalibratedIntervals
from skmc.calibration._regressor import MulticalibratedRegressor
from skmc.calibration._survival import MulticalibratedSurvival

__all__ = [
    "MulticalibratedClassifier",
    "MulticalibratedIntervals",
    "MulticalibratedRegressor",
    "MulticalibratedSurvival",
]
