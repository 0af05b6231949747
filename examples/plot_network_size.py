"""
Choose a network's size
=======================

The loss falls with the number of nodes, and the penalty αn/k rises. The network with
the least sum wins.
"""

from sklearn.datasets import make_friedman1

from skmc import SizeRegularizedMLP
from skmc.theory import UnluckySizesDisplay

X, y = make_friedman1(5000, noise=1.0, random_state=0)
model = SizeRegularizedMLP(alpha=0.01, k=16, random_state=0).fit(X, y)
model.plot_path()

print(f"{model.n_nodes_} nodes, and a target of {model.gamma_:.2f} for the violation.")
print(f"A fresh auditor shows that it is at least {model.audit_.lower_bound:.2f}.")

# %%
# A size is unlucky if k more nodes lower the loss by more than α.
UnluckySizesDisplay.from_path(model.path_, k=16, alpha=0.01)
