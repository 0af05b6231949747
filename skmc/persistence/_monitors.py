"""Store a monitor, and check a stored one."""

from typing import Any

import numpy as np

from skmc._binning._coding import RangeCoding
from skmc._inference._wealth import N_RANGES, Wealth
from skmc.monitoring import Monitor
from skmc.monitoring._state import State
from skmc.persistence._checks import check_edges, require
from skmc.persistence._codec import decode


def monitor_parts(monitor: Monitor) -> dict[str, Any]:
    """Return the fitted state of a monitor to save, by its key in the file."""
    state = monitor._fitted_state()
    monitor._check_unchanged()
    return {"state": state}


def build_monitor(
    content: dict[str, Any], options: dict[str, Any], version: int
) -> Monitor:
    """Return the monitor that a file's content describes, once it is checked."""
    state = decode(content["state"], version)
    require(isinstance(state, State), "the monitor")
    _check_state(state)
    monitor = Monitor(**options)
    monitor._install(state)
    return monitor


def _check_state(state: State) -> None:
    """Raise a ValueError unless a loaded monitor's arrays are consistent."""
    wealth = state.wealth
    log = state.log
    require(len(log.labels) == wealth.n_batches, "the log")
    for hashes in log.digests, log.contents, log.designs:
        require(hashes.shape == (wealth.n_batches,), "the log")
    require(log.cells.shape[1:] == (4,), "the log")
    require(np.isin(log.cells[:, 1], range(wealth.n_batches)).all(), "the log")
    require(state.history.moments.shape == (4,), "the history")
    require(
        state.keys.shape == (len(wealth.shares), 2 * state.max_depth), "the segments"
    )
    require((state.keys[:, ::2] < len(state.columns)).all(), "the segments")
    require((wealth.shares > 0).all() and wealth.shares.sum() <= 1, "the shares")
    for name, empty in vars(Wealth.at_start(wealth.shares, wealth.n_batches)).items():
        require(np.shape(getattr(wealth, name)) == np.shape(empty), f"the {name}")
    require(len(state.score_edges) < N_RANGES, "the ranges of scores")
    for column in state.columns:
        if isinstance(column.coding, RangeCoding):
            check_edges(column.coding.edges, f"the coding of {column.coding.name!r}")
