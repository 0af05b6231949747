"""Networks chosen by loss + αn/k. Everything that imports torch or skorch is here."""

from skmc.neural_network._auditor import NetworkAuditor
from skmc.neural_network._classifier import SizeRegularizedMLPClassifier
from skmc.neural_network._regressor import SizeRegularizedMLP

__all__ = ["NetworkAuditor", "SizeRegularizedMLP", "SizeRegularizedMLPClassifier"]
