"""Audits, comparisons and the scorer, with their results and displays."""

from skmc.metrics._audit import AuditReport, SegmentDisplay, audit
from skmc.metrics._compare import Comparison, ComparisonDisplay, compare
from skmc.metrics._group_displays import (
    CumulativeResidualDisplay,
    HeatMapDisplay,
    ReliabilityDisplay,
)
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
