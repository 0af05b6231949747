"""
Estimate outcomes before the labels arrive
==========================================

A score of income knows only age, education and hours of work. New rows come in, mostly
of married people, and their mean score is far too low. ``estimate`` corrects it from
4,000 labelled rows, and says how accurate the score will be.
"""

from sklearn.linear_model import LogisticRegression

import skmc

X, y = skmc.datasets.load_adult(return_X_y=True)
seen = X[["age", "education_num", "hours_per_week"]]
X["score"] = LogisticRegression().fit(seen[:5000], y[:5000]).predict_proba(seen)[:, 1]
old, rest = X[5000:9000], X[9000:]
new = rest[(rest["marital_status"] == "Married-civ-spouse") | (rest.index % 4 == 0)]

result = skmc.estimate(
    old,
    y[old.index],
    old["score"],
    new,
    new["score"],
    subgroups=["sex", "marital_status", "age"],
    random_state=0,
)
print(result)
print(f"\nThe true share, which the estimate never saw: {y[new.index].mean():.1%}")
result.plot()
