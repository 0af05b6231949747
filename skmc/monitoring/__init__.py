"""Watch a deployed model, with false alarms bounded however often you look."""

from skmc.monitoring._monitor import Monitor
from skmc.monitoring._report import MonitorReport

__all__ = ["Monitor", "MonitorReport"]
