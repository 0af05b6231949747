"""Minima, inverses and hulls, for losses that have no closed forms."""

from collections.abc import Callable

import numpy as np


def minimise(
    function: Callable[[np.ndarray, np.ndarray], np.ndarray],
    parameters: np.ndarray,
    grid: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise ``function(parameter, x)`` for each parameter; return x and the value.

    The best point of the grid is refined by zooming in, which needs no smoothness.
    """
    column = parameters.reshape(-1, 1)
    points = np.broadcast_to(grid, (len(column), len(grid)))
    rows = np.arange(len(column))
    for _ in range(14):
        values = function(column, points)
        best = values.argmin(axis=1)
        low, at, high = (
            points[rows, np.clip(best + shift, 0, points.shape[1] - 1)]
            for shift in (-1, 0, 1)
        )
        points = np.hstack(
            [
                np.linspace(low, at, 6, endpoint=False, axis=1),
                np.linspace(at, high, 7, axis=1),
            ]
        )
    return at.reshape(parameters.shape), values[rows, best].reshape(parameters.shape)


def invert(
    function: Callable[[np.ndarray], np.ndarray], values: np.ndarray
) -> np.ndarray:
    """Return the largest x in [0, 1] where a rising function is at most each value."""
    low, high = np.zeros_like(values), np.ones_like(values)
    for _ in range(52):
        middle = (low + high) / 2
        below = function(middle) <= values
        low = np.where(below, middle, low)
        high = np.where(below, high, middle)
    return np.where(low > 0, high, low)


def lower_convex_hull(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the corners of the largest convex function below points with rising x."""
    corners: list[int] = []
    for new in range(len(x)):
        while len(corners) > 1:
            a, b = corners[-2:]
            if (y[b] - y[a]) * (x[new] - x[a]) < (y[new] - y[a]) * (x[b] - x[a]):
                break
            corners.pop()
        corners.append(new)
    return x[corners], y[corners]
