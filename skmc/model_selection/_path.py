"""Tabulate and plot the loss and the size penalty of candidate models."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skmc._render import _axes as draw


def size_path(sizes: Any, losses: Any, alpha: float, k: float) -> pd.DataFrame:
    """Return a table of each candidate's size n, loss, penalty α·n/k, and their sum."""
    penalty = alpha / k * np.asarray(sizes)
    return pd.DataFrame(
        {
            "n_nodes": sizes,
            "loss": losses,
            "penalty": penalty,
            "objective": losses + penalty,
        }
    )


class SizePathDisplay:
    """The loss, the penalty and their sum against the size, with the winner marked.

    Parameters
    ----------
    path : DataFrame
        The ``path_`` of a size-regularised network or search.

    Attributes
    ----------
    ax_ : matplotlib Axes
        The axes that were drawn on.
    figure_ : matplotlib Figure
        Their figure.
    violation_ax_ : matplotlib Axes
        The second y axis, if the path has the column ``violation``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skmc.model_selection import SizePathDisplay
    >>> path = pd.DataFrame({"n_nodes": [1, 9], "loss": [1, 0.5], "penalty": [0, 0.1]})
    >>> display = SizePathDisplay(path.eval("objective = loss + penalty")).plot()
    >>> display.ax_.get_xlabel()
    'Size n'
    """

    def __init__(self, path: pd.DataFrame) -> None:
        self.path = path

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None) -> Self:
        """Draw the path of a fitted estimator.

        Parameters
        ----------
        estimator : estimator
            A fitted size-regularised network or search.
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        check_is_fitted(estimator)
        return cls(estimator.path_).plot(ax=ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the picture.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. None makes a new figure.

        Returns
        -------
        display : object
            The picture and its numbers.
        """
        ax = draw.axes(ax)
        path = self.path.dropna(subset="loss").sort_values(["n_nodes", "loss"])
        is_grown = (
            path["growths"] > 0 if "growths" in path else np.zeros(len(path), bool)
        )
        trained = path[~is_grown].drop_duplicates("n_nodes")
        grown = path[is_grown]
        ax.plot(
            trained["n_nodes"], trained["loss"], "o--", color=draw.GREY, label="loss"
        )
        ax.plot(
            trained["n_nodes"],
            trained["objective"],
            "s-",
            color=draw.BLUE,
            label="objective",
        )
        # On its own, the penalty would flatten the other two curves.
        floor = path["loss"].min()
        ax.plot(
            path["n_nodes"],
            floor + path["penalty"],
            ":",
            color="black",
            label="penalty, above the least loss",
        )
        if len(grown):
            ax.plot(
                grown["n_nodes"],
                grown["objective"],
                "^",
                color=draw.GROUP_COLOURS[2],
                label="objective, grown",
            )
        best = path.iloc[path["objective"].argmin()]
        ax.plot(
            best["n_nodes"],
            best["objective"],
            "*",
            color=draw.RED,
            markersize=16,
            label=f"winner, n = {best['n_nodes']:g}",
        )
        draw.size_axis(ax, path["n_nodes"])
        ax.set_ylabel("Held-out loss")
        if "violation" in path:
            self.violation_ax_ = _draw_violations(ax, path, trained)
        draw.legend(ax, above="violation" in path)
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _draw_violations(ax: Any, path: pd.DataFrame, trained: pd.DataFrame) -> Any:
    """Draw each candidate's violation on a second y axis, and return that axis."""
    colour, twin = draw.GROUP_COLOURS[1], ax.twinx()
    twin.plot(trained["n_nodes"], trained["violation"], color=colour, linewidth=1)
    twin.plot(path["n_nodes"], path["violation"], "d", color=colour)
    twin.set_ylim(bottom=0)
    twin.set_ylabel("Violation on new rows", color=colour)
    ax.plot([], [], "d-", color=colour, label="violation (right axis)")
    return twin
