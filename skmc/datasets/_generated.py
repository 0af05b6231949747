"""Generated data whose true probabilities are known."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch, check_random_state

from skmc._utils._options import check_between, check_integer, check_option


def make_subgroup_gap(
    n_samples: int = 10_000,
    *,
    gap: float = 0.15,
    kind: str = "shift",
    return_X_y: bool = False,
    random_state: Any = None,
) -> Any:
    """Generate a score that is true for everyone except women in the north.

    The columns are ``sex``, ``region``, ``age`` and ``score``. The score is uniform
    between 0.25 and 0.75, and one row in six is in the subgroup.

    Parameters
    ----------
    n_samples : int, default=10000
        The number of rows.
    gap : float, default=0.15
        How far the score is off in the subgroup; between -0.25 and 0.25.
    kind : {"shift", "crossing"}, default="shift"
        "shift" makes the score too high by ``gap``. "crossing" makes it too high
        below 0.5 and too low above, so that it is right on average.
    return_X_y : bool, default=False
        Return ``(data, target)`` in place of a Bunch.
    random_state : int, RandomState or None, default=None
        Seeds the rows.

    Returns
    -------
    data : Bunch or tuple
        With the frame ``data``, the 0 or 1 ``target``, each row's true
        ``probability``, and the mask ``in_subgroup``.

    Examples
    --------
    >>> from skmc.datasets import make_subgroup_gap
    >>> data = make_subgroup_gap(gap=0.1, random_state=0)
    >>> error = data.data["score"] - data.probability
    >>> float(error[data.in_subgroup].mean().round(6))
    0.1
    """
    check_integer(n_samples, "n_samples", 1)
    check_between(gap, "gap", -0.25 - 1e-12, 0.25 + 1e-12)
    check_option(kind, "kind", ("shift", "crossing"))
    rng = check_random_state(random_state)
    score = rng.uniform(0.25, 0.75, n_samples)
    X = pd.DataFrame(
        {
            "sex": pd.Categorical(rng.choice(["female", "male"], n_samples)),
            "region": pd.Categorical(rng.choice(["north", "south", "west"], n_samples)),
            "age": rng.randint(18, 80, n_samples),
            "score": score,
        }
    )
    in_subgroup = ((X["sex"] == "female") & (X["region"] == "north")).to_numpy()
    error = gap if kind == "shift" else gap * np.sign(0.5 - score)
    probability = score - error * in_subgroup
    y = (rng.uniform(size=n_samples) < probability).astype(int)
    if return_X_y:
        return X, y
    return Bunch(data=X, target=y, probability=probability, in_subgroup=in_subgroup)
