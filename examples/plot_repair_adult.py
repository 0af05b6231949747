"""
Audit and repair a logistic regression
======================================

Train a model of income on the Adult census data, find the groups that it gets wrong,
repair it, and audit it again on rows that neither step has seen.
"""

from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from skmc import MulticalibratedClassifier, compare
from skmc.datasets import load_adult

X, y = load_adult(return_X_y=True)
X_train, X_rest, y_train, y_rest = train_test_split(
    X, y, train_size=0.35, random_state=0
)
X_repair, X_test, y_repair, y_test = train_test_split(
    X_rest, y_rest, test_size=0.46, random_state=0
)

encode = make_column_transformer(
    (
        OneHotEncoder(handle_unknown="ignore"),
        make_column_selector(dtype_include="category"),
    ),
    remainder=StandardScaler(),
)
model = make_pipeline(encode, LogisticRegression(max_iter=1000)).fit(X_train, y_train)
repaired = MulticalibratedClassifier(FrozenEstimator(model), random_state=0)
repaired.fit(X_repair, y_repair)

before, after = model.predict_proba(X_test), repaired.predict_proba(X_test)
result = compare(
    X_test, y_test, before, after, subgroups=["sex", "race", "age", "marital_status"]
)

print("== The logistic regression ==", result.before, sep="\n")
print("\n== The repair ==", repaired.summary(), sep="\n")
print("\n== Before and after, on rows that neither has seen ==", result, sep="\n")

if result.loss_change_high < 0 and result.after.verdict == "within_tolerance":
    print("\nUse the repaired model: it passes the audit, and its log loss is lower.")
else:
    print("\nDo not use the repaired model yet: take the next step above.")

result.plot()
