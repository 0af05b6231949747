"""
Calibrated overall, and wrong in two groups
===========================================

A score is too high in the north and too low in the south. The errors cancel, so the
usual calibration curve shows nothing.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.calibration import calibration_curve

import skmc

rng = np.random.default_rng(0)
X = pd.DataFrame({"region": rng.choice(["north", "south"], 40_000)})
score = rng.uniform(0.15, 0.85, len(X))
y = rng.random(len(X)) < score + np.where(X["region"] == "north", -0.12, 0.12)

figure, (left, right) = plt.subplots(
    1, 2, figsize=(8, 4), sharey=True, layout="constrained"
)
curves = [
    (left, "all rows", X["region"].notna(), "black"),
    (right, "south: predictions too low", X["region"] == "south", "tab:blue"),
    (right, "north: predictions too high", X["region"] == "north", "tab:orange"),
]
for ax, label, rows, color in curves:
    observed, predicted = calibration_curve(
        y[rows], score[rows], n_bins=7, strategy="quantile"
    )
    ax.plot(predicted, observed, "o-", color=color, label=label)
for ax, title in (left, "Calibrated overall"), (right, "Wrong in each group"):
    ax.plot([0, 1], [0, 1], ":", color="grey", label="observed = predicted")
    ax.set(title=title, xlabel="Predicted risk", xlim=(0, 1), ylim=(0, 1.15))
    ax.legend(loc="upper left", frameon=False)
left.set(ylabel="Observed rate")

print(skmc.audit(X, y, score))
