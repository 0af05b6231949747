"""Audits: the statistics, the scorer, the report and its pictures."""

from skmc.metrics._audit import audit
from skmc.metrics._compare import Comparison, compare
from skmc.metrics._displays import ComparisonDisplay, SegmentDisplay
from skmc.metrics._group_displays import (
    CumulativeResidualDisplay,
    HeatMapDisplay,
    ReliabilityDisplay,
)
from skmc.metrics._report import AuditReport
from skmc.metrics._scorer import MCAuditor

__all__ = [
    "AuditReport",
    "Comparison",
    "ComparisonDisplay",
    "CumulativeResidualDisplay",
    "HeatMapDisplay",
    "MCAuditor",
    "ReliabilityDisplay",
    "SegmentDisplay",
    "audit",
    "compare",
]
