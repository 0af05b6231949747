"""
Intervals that cover in every group
===================================

Delivery times vary more over long distances, and more by sea. Intervals of one width
cover 90% of these generated rows, but far fewer of those that go by sea.
"""

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import train_test_split

from skmc import MulticalibratedIntervals, MulticalibratedRegressor, audit, compare

rng, n_rows = np.random.default_rng(0), 30_000
X = pd.DataFrame(
    {"distance": rng.uniform(1, 9, n_rows), "by_sea": rng.random(n_rows) < 0.2}
)
days = X["distance"] + (1 + X["distance"] / 4) * rng.gamma(2, 0.5 + X["by_sea"])
X, X_test, days, days_test = train_test_split(X, days, random_state=0)

line = LinearRegression().fit(X, days)
margin = np.quantile(np.abs(days - line.predict(X)), 0.9)
one_width = np.add.outer(line.predict(X_test), [-margin, margin])
model = MulticalibratedIntervals(LinearRegression(), random_state=0).fit(X, days)

result = compare(
    X_test, days_test, one_width, model.predict_interval(X_test), coverage=0.9
)
print(result)
result.plot()

# %%
# A promise to the customer needs one end only: the day by which 95% arrive.
promise = MulticalibratedRegressor(
    LinearRegression(), loss="quantile", quantile=0.95, random_state=0
).fit(X, days)
print(audit(X_test, days_test, promise.predict(X_test), quantile=0.95))
