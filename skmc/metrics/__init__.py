"""Audits, comparisons, estimates and the scorer, with their results and displays."""

from skmc.metrics._audit import AuditReport, SegmentDisplay, audit
from skmc.metrics._compare import Comparison, ComparisonDisplay, compare
from skmc.metrics._estimate import Estimate, EstimateDisplay, estimate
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
    "Estimate",
    "EstimateDisplay",
    "HeatMapDisplay",
    "MCAuditor",
    "ReliabilityDisplay",
    "SegmentDisplay",
    "audit",
    "compare",
    "estimate",
]
