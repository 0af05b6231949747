"""
Choose a network's size
=======================

The loss falls with the number of nodes, and the penalty αn/k rises. The network with
the least sum wins. On new rows, its violation falls with its loss.
"""

from sklearn.datasets import make_friedman1

from skmc import SizeRegularizedMLP
from skmc.theory import UnluckySizesDisplay

X, y = make_friedman1(8000, noise=1.0, random_state=0)
model = SizeRegularizedMLP(alpha=0.01, k=16, random_state=0).fit(X[:5000], y[:5000])
model.plot_path(X=X[5000:], y=y[5000:])

print(model.summary())

# %%
# A size is unlucky if k more nodes lower the loss by more than α.
UnluckySizesDisplay.from_path(model.path_, k=16, alpha=0.01)
