"""
Repair a five-year risk, with censored rows
===========================================

In this generated cohort, the score ignores diabetes, which doubles the hazard. Those
patients also leave the study sooner, and some patients die of other causes first.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from skmc import MulticalibratedSurvival, compare
from skmc.metrics import ReliabilityDisplay

rng, n_rows = np.random.default_rng(0), 30_000
X = pd.DataFrame(
    {"age": rng.integers(40, 85, n_rows), "diabetes": rng.random(n_rows) < 0.25}
)
hazard = 0.03 * np.exp((X["age"] - 60) / 15)
X["risk"] = 1 - np.exp(-5 * hazard)
# The rates of leaving (0), of the event (1) and of a competing death (2).
rates = [0.08 + 0.1 * X["diabetes"], hazard * (1 + X["diabetes"]), hazard / 3]
times = rng.exponential(1 / np.array(rates))
y = pd.DataFrame({"event": times.argmin(axis=0), "years": times.min(axis=0)})
X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, random_state=0)

ReliabilityDisplay.from_predictions(
    X_test, y_test, X_test["risk"], by="diabetes", horizon=5
)

# %%
# The repair learns from every row, for as long as it was followed.
model = MulticalibratedSurvival(horizon=5, score_column="risk", random_state=0)
repaired = model.fit(X, y).predict(X_test)
groups = ["age", "diabetes"]
result = compare(X_test, y_test, X_test["risk"], repaired, subgroups=groups, horizon=5)
print(result)
result.plot()
