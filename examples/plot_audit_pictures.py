"""
Four pictures of one audit
==========================

The score is true for everyone except women in the north. For them it is too high at
low scores and too low at high ones, so it is right on average.
"""

from skmc.datasets import make_subgroup_gap
from skmc.metrics import (
    CumulativeResidualDisplay,
    HeatMapDisplay,
    ReliabilityDisplay,
    SegmentDisplay,
)

X, y = make_subgroup_gap(40_000, kind="crossing", return_X_y=True, random_state=0)

# %%
# The audit finds the group, though its overall gap is about zero.
SegmentDisplay.from_predictions(X, y, X["score"], n_segments=6)

# %%
# Its running sum of residuals falls, and then rises again.
CumulativeResidualDisplay.from_predictions(X, y, X["score"])

# %%
# By region, the north leaves the diagonal on both sides.
ReliabilityDisplay.from_predictions(X, y, X["score"], by="region")

# %%
# A heat map shows mean gaps, so it needs rows on one side of the crossing.
low = X["score"] < 0.5
HeatMapDisplay.from_predictions(X[low], y[low], X["score"][low], by=["sex", "region"])
