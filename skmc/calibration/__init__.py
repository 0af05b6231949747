"""Meta-estimators that repair a model."""

from skmc.calibration._classifier import MulticalibratedClassifier
from skmc.calibration._regressor import MulticalibratedRegressor

__all__ = ["MulticalibratedClassifier", "MulticalibratedRegressor"]
