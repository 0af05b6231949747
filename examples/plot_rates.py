"""
Repair rates of doctor visits
=============================

A Poisson regression knows the insurance plan and the patient's health, but not age.
The repair may read age, and may not read sex, by which we audit all the same.
"""

from sklearn.compose import make_column_transformer
from sklearn.linear_model import PoissonRegressor
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skmc import MulticalibratedRegressor, compare
from skmc.datasets import load_rand_hie

data = load_rand_hie()
X, X_test, visits, visits_test, exposure, exposure_test = train_test_split(
    data.data, data.target, data.exposure, test_size=0.5, random_state=0
)

known = ["coins", "idp", "disea", "physlm"]
model = make_pipeline(
    make_column_transformer((StandardScaler(), known)), PoissonRegressor(alpha=1e-3)
)
repaired = MulticalibratedRegressor(
    model, loss="poisson", features=known, repair_groups=["xage"], random_state=0
).fit(X, visits, exposure=exposure)
print(repaired.summary())

# %%
# Gaps by age shrink. Gaps by sex stay, since nothing may read that column. The file
# does not say which rows are one person's, so the intervals are somewhat too narrow.
result = compare(
    X_test,
    visits_test,
    repaired.estimator_.predict(X_test),
    repaired.predict(X_test),
    subgroups=["xage", "female"],
    max_depth=1,
    exposure=exposure_test,
)
result.plot()
