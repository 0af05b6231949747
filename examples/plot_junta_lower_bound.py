"""
Many sizes can be unlucky
=========================

The label is the majority of m coins. The best predictor that reads n of them leaves a
violation above √α for nearly every n, to an auditor that reads k others. So the number
of failing sizes is of the order k/α, as large as the upper bound allows.
"""

import matplotlib.pyplot as plt
import numpy as np

from skmc import theory

k, alpha = 3, 0.001
case = theory.junta_lower_bound(k, alpha)
violations = np.array(
    [theory.majority_junta_violation(n, k, case.m) for n in range(case.m + 1)]
)
n_failing, most = (violations > alpha**0.5).sum(), theory.max_unlucky_sizes(k, alpha)
print(f"Of {case.m + 1} sizes, {n_failing} are not √α-multiaccurate.")
print(f"The theorems say at least {case.bound:.1f}, and at most {most:.0f}.")

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.4), layout="constrained")
left.plot(violations, label="best junta")
left.axhline(alpha**0.5, color="black", linestyle=":", label="√α")
left.set(xlabel="Coins read, n", ylabel="Violation", ylim=0)
left.legend()
bars = right.bar(
    ["Lower bound\nk/(6π²α)", "Counted", "Upper bound\nk/α"],
    [case.bound, n_failing, most],
    color=["0.7", "C0", "0.7"],
)
right.bar_label(bars, fmt="%.0f")
right.set(ylabel="Failing sizes", yscale="log", ylim=(10, 2 * most))
plt.show()
