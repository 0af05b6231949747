"""
Probabilities from an SVM
=========================

The hinge loss cares only about the side of the boundary, so an SVM's margin flattens
near ±1. Wrapping the SVM gives probabilities.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import expit
from sklearn.svm import SVC

from skmc import MulticalibratedClassifier

rng = np.random.default_rng(0)
X = rng.uniform(-3, 3, size=(4000, 1))
y = rng.uniform(size=len(X)) < expit(X[:, 0])
model = MulticalibratedClassifier(SVC(gamma=2), random_state=0).fit(X, y)

grid = np.linspace(-3, 3, 300)[:, None]
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.plot(grid, model.estimator_.decision_function(grid))
left.set(xlabel="x", ylabel="Margin", title="The SVM")
right.plot(grid, model.predict_proba(grid)[:, 1], label="predicted")
right.plot(grid, expit(grid), "k:", label="true")
right.set(xlabel="x", ylabel="Probability", title="The wrapped SVM")
right.legend()
plt.show()
