"""Align several Dask collections, so that their rows match within each partition."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import dask
import dask.array
import numpy as np
import pandas as pd

from skmc._frames._dask import DaskPartitions

# Matches the task names of a frame's shuffle, but not those of indexing an array.
_SHUFFLE = re.compile("shuffle(?!-(split|sorter|taker))", re.IGNORECASE)


def align_collections(
    arguments: dict[str, Any], on_dask: dict[str, Any], needed: list[int] | None
) -> DaskPartitions:
    """Return partitions that each hold a list of all the arguments' own rows.

    ``on_dask`` is the subset of ``arguments`` that are Dask collections. The others,
    which are None or column names, are repeated in every partition. ``needed`` holds
    the positions of the columns of X to load; None loads all.
    """
    _check_partitions(arguments, on_dask)
    if any(isinstance(each, dask.array.Array) for each in on_dask.values()):
        _check_shuffles(on_dask)
        partitions = DaskPartitions.of_lists([*map(_blocks, on_dask.values())])
    else:
        partitions = _align_frames(on_dask, needed)
    _check_indexes(on_dask, partitions)
    fixed = {name: None if name in on_dask else v for name, v in arguments.items()}
    return partitions.map(partial(_all_arguments, fixed, list(on_dask)))


def _check_partitions(arguments: dict[str, Any], on_dask: dict[str, Any]) -> None:
    """Raise unless all data arguments are on Dask, with equally many partitions."""
    for name, value in arguments.items():
        if name not in on_dask and not isinstance(value, str | int | None):
            raise ValueError(
                f"{' and '.join(on_dask)} lie on Dask, but {name} is in memory. Give "
                "all of them as Dask collections with the same partitions."
            )
    counts = {
        name: each.numblocks[0]
        if isinstance(each, dask.array.Array)
        else each.npartitions
        for name, each in on_dask.items()
    }
    if len(set(counts.values())) > 1:
        raise ValueError(
            f"The numbers of partitions differ: {counts}. Take all from one Dask frame."
        )


def _align_frames(on_dask: dict[str, Any], needed: list[int] | None) -> DaskPartitions:
    """Return partitions that hold a list of each Dask frame's or series' own rows.

    All are put in one Dask expression, so that they share shuffles, and so that the
    columns of X that are not ``needed`` are never loaded.
    """
    from dask.dataframe import map_partitions

    X, *others = on_dask.values()
    names = None
    if needed is not None and "X" in on_dask and X.ndim == 2:
        names = X.columns
        X = X[[names[at] for at in sorted(set(needed) or {0})]]
    packed = map_partitions(
        _pack,
        X,
        *others,
        meta=(None, object),
        align_dataframes=False,
        enforce_metadata=False,
    )
    return _blocks(packed.simplify()).map(partial(_unpack, names))


def _pack(*values: Any) -> pd.Series:
    """Wrap one partition of each argument in a Series, for ``map_partitions``."""
    return pd.Series(dict(enumerate(values)), dtype=object)


def _unpack(names: pd.Index | None, packed: pd.Series) -> list[Any]:
    """Undo ``_pack``, and restore X to the columns ``names`` by adding blank ones."""
    X, *others = packed.tolist()
    if names is not None:  # so that the loaded columns keep their positions
        blank = pd.Series(False, X.index)
        columns = {at: X.get(name, blank) for at, name in enumerate(names)}
        X = pd.DataFrame(columns, X.index, copy=False).set_axis(names, axis=1)
    return [X, *others]


def _all_arguments(
    fixed: dict[str, Any], names: list[str], values: list[Any]
) -> list[Any]:
    """Return all arguments in order, with one partition's ``values`` for ``names``."""
    return list((fixed | dict(zip(names, values, strict=True))).values())


def _blocks(values: Any) -> DaskPartitions:
    """Return a Dask collection as partitions, split by rows only."""
    if isinstance(values, dask.array.Array) and values.ndim > 1:
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    # Optimising may merge partitions, and differently for each argument.
    blocks = values.to_delayed(optimize_graph=False)
    blocks = list(blocks.ravel()) if isinstance(blocks, np.ndarray) else blocks
    # All blocks share one graph.
    return DaskPartitions(dict(blocks[0].dask), [block.key for block in blocks])


def _check_shuffles(on_dask: dict[str, Any]) -> None:
    """Raise if the collections come from different shuffles, so rows may not match.

    An array has no index to compare, so only its task graph can show this.
    """
    shuffles = [_shuffle_task_names(each) for each in on_dask.values()]
    pairs = zip(on_dask, shuffles, strict=True)
    if differing := [name for name, tasks in pairs if tasks != shuffles[0]]:
        raise ValueError(
            f"{next(iter(on_dask))} and {' and '.join(differing)} do not come from "
            "one run of a shuffle, and each run orders the rows anew. But rows match "
            "by position. Give columns in place of arrays, or call persist() on the "
            "frame before you take any of them."
        )


def _shuffle_task_names(values: Any) -> set[str]:
    """Return the names of the shuffle tasks in a Dask collection's graph."""
    keys = _blocks(values).graph
    names = (str(key[0] if isinstance(key, tuple) else key) for key in keys)
    return {name for name in names if _SHUFFLE.search(name)}


def _check_indexes(on_dask: dict[str, Any], partitions: DaskPartitions) -> None:
    """Raise if the index of a Dask frame or series differs from the first one's."""
    names = [n for n, each in on_dask.items() if not isinstance(each, dask.array.Array)]
    if len(names) < 2:
        return
    differs = partitions.sum(_indexes_differ)
    pairs = zip(names, differs, strict=True)
    if differing := [name for name, wrong in pairs if wrong]:
        raise ValueError(
            f"{names[0]} and {' and '.join(differing)} differ in their index, so they "
            f"may not hold the same rows in the same order. To match by label, join "
            f"them into one frame first. If the positions are right, pass "
            f"{differing[0]}.to_dask_array()."
        )


def _indexes_differ(values: list[Any]) -> np.ndarray:
    """Flag each pandas argument whose index has the first's length but other labels."""
    indexes = [v.index for v in values if not isinstance(v, np.ndarray)]
    first = indexes[0]
    return np.array(
        [len(each) == len(first) and not each.equals(first) for each in indexes]
    )


def empty_like(X: Any) -> Any:
    """Return an in-memory array or frame with a Dask X's columns and no rows."""
    if isinstance(X, dask.array.Array):
        return np.empty((0, *X.shape[1:]), X.dtype)
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def map_to_array(
    function: Callable[[Any], np.ndarray], X: Any, like: np.ndarray
) -> Any:
    """Apply ``function`` lazily to each partition of X, and return a Dask array.

    ``like`` is a result with no rows, which gives the dtype and the other dimensions.
    """
    blocks = _blocks(X).map(lambda part: function(part) if len(part) else like)
    return blocks.to_array(like)
