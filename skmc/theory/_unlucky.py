"""Sizes at which minimising the loss need not give multicalibration."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from skmc._render import _axes as draw
from skmc._utils._arrays import as_numbers, as_vector, refuse_rows
from skmc._utils._options import check_between, check_integer
from skmc.losses import SquaredError
from skmc.losses._proper import resolve_dual_form


def unlucky_sizes(
    sizes: ArrayLike, losses: ArrayLike, k: int, alpha: float
) -> pd.DataFrame:
    """Find the sizes n at which k more would lower the best loss by more than α.

    A measured curve is noisy, so its running minimum is taken as the best loss. It
    is also sparse, so the loss at n + k is known only to lie between its neighbours.
    The answer is about this curve: better training could change it.

    Parameters
    ----------
    sizes : array-like of shape (n_candidates,)
        The sizes, in any order.
    losses : array-like of shape (n_candidates,)
        Their losses, none of them negative.
    k : int
        How much the size grows when one auditor is added.
    alpha : float
        The gain that makes a size unlucky.

    Returns
    -------
    table : DataFrame
        One row a size: ``n_nodes``, the running minimum ``loss``, the least and the
        most that k more could gain (``gain_low``, ``gain_high``), and the ``status``
        "lucky", "unlucky" or "unknown".

    Examples
    --------
    >>> from skmc.theory import unlucky_sizes
    >>> table = unlucky_sizes([0, 2, 4, 6], [0.25, 0.1, 0.095, 0.099], k=2, alpha=0.01)
    >>> table["status"].tolist()
    ['unlucky', 'lucky', 'lucky', 'unknown']
    """
    check_integer(k, "k", 1)
    check_between(alpha, "alpha", 0)
    given = {"sizes": sizes, "losses": losses}
    n, loss = (
        as_numbers(as_vector(values, np.size(sizes), name), name)
        for name, values in given.items()
    )
    refuse_rows(
        loss, loss < 0, "losses", "Give losses, not scores such as neg_log_loss."
    )
    best = pd.Series(loss).groupby(n if (n % 1).any() else n.astype(int)).min().cummin()
    n, loss = best.index.to_numpy(), best.to_numpy()
    gain_low = loss - loss[np.searchsorted(n, n + k, side="right") - 1]
    gain_high = loss - np.append(loss, 0)[np.searchsorted(n, n + k)]
    status = np.select(
        [gain_low > alpha, gain_high <= alpha], ["unlucky", "lucky"], "unknown"
    )
    return pd.DataFrame(
        {
            "n_nodes": n,
            "loss": loss,
            "gain_low": gain_low,
            "gain_high": gain_high,
            "status": status,
        }
    )


def max_unlucky_sizes(
    k: int, alpha: float, *, loss: Any = "squared_error", networks: bool = False
) -> float:
    """Bound the number of unlucky sizes (Theorems 1.2, 1.3, B.5 and B.6).

    Parameters
    ----------
    k : int
        How much the size grows when one auditor is added; with ``networks``, the
        nodes of an auditor.
    alpha : float
        The gain that makes a size unlucky.
    loss : {"squared_error", "log_loss"} or ProperLoss, default="squared_error"
        The loss that is minimised.
    networks : bool, default=False
        Count the nodes that join an auditor to a network: two for the squared loss,
        which clips, and otherwise one.

    Returns
    -------
    bound : float
        k/α for the squared loss, and otherwise B·k/α.

    Examples
    --------
    >>> from skmc.theory import max_unlucky_sizes
    >>> max_unlucky_sizes(14, 0.01, networks=True)
    1600.0
    """
    check_integer(k, "k", 1)
    check_between(alpha, "alpha", 0)
    loss = resolve_dual_form(loss)
    if isinstance(loss, SquaredError):
        return (k + 2 * networks) / alpha
    return loss.bound * (k + networks) / alpha


def violation_bound(
    alpha: float, epsilon: float = 0.0, *, loss: Any = "squared_error"
) -> float:
    """Bound γ at a lucky size, or at the size that a penalty of αn/k picks.

    Parameters
    ----------
    alpha : float
        The gain that makes a size unlucky.
    epsilon : float, default=0.0
        How far the model's loss is from the least at its size.
    loss : {"squared_error", "log_loss"} or ProperLoss, default="squared_error"
        The loss that is minimised.

    Returns
    -------
    gamma : float
        √(2λ(α + ε)), which is √(α + ε) for the squared loss.

    Examples
    --------
    >>> from skmc.theory import violation_bound
    >>> violation_bound(0.01), round(violation_bound(0.02, loss="log_loss"), 9)
    (0.1, 0.1)
    """
    check_between(alpha, "alpha", 0)
    if epsilon != 0:
        check_between(epsilon, "epsilon", 0)
    return resolve_dual_form(loss).gamma(alpha + epsilon)


class UnluckySizesDisplay:
    """A loss curve, with each size marked as lucky, unlucky or unknown.

    Parameters
    ----------
    table : DataFrame
        The result of :func:`unlucky_sizes`.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.

    Examples
    --------
    >>> from skmc.theory import UnluckySizesDisplay
    >>> path = {"n_nodes": [0, 2, 4], "loss": [0.25, 0.1, 0.1]}
    >>> UnluckySizesDisplay.from_path(path, k=2, alpha=0.01).table["status"].tolist()
    ['unlucky', 'lucky', 'unknown']
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table = table

    @classmethod
    def from_path(cls, path: Any, k: int, alpha: float, *, ax: Any = None) -> Self:
        """Draw the ``path_`` of a network or a search.

        Parameters
        ----------
        path : DataFrame
            With the columns ``n_nodes`` and ``loss``.
        k : int
            How much the size grows when one auditor is added.
        alpha : float
            The gain that makes a size unlucky.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        return cls(unlucky_sizes(path["n_nodes"], path["loss"], k, alpha)).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture on ``ax``, or on a new figure, and return the display."""
        ax, table = draw.axes(ax), self.table
        ax.plot(table["n_nodes"], table["loss"], color=draw.GREY, linewidth=1)
        styles = {
            "unlucky": ("X", draw.RED),
            "unknown": (".", draw.GREY),
            "lucky": ("o", draw.BLUE),
        }
        for status, (marker, colour) in styles.items():
            part = table[table["status"] == status]
            ax.plot(
                part["n_nodes"],
                part["loss"],
                marker,
                color=colour,
                markersize=7,
                label=status,
            )
        draw.size_axis(ax, table["n_nodes"])
        ax.set_ylabel("Least loss up to this size")
        draw.legend(ax)
        self.ax_, self.figure_ = ax, ax.figure
        return self
