"""The ``Partitions`` protocol on Dask.

Graphs are plain dicts of tasks. Building them from ``dask.delayed`` objects would merge
one graph for each task, in time that grows with the square of the partitions.
"""

import math
import operator
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import dask
import dask.array
import dask.threaded
import numpy as np

_FAN_IN = 8
# A shuffle cuts a partition into at most this many parts at a time.
_MAX_WAYS = 32

Reader = Callable[[Any], Any]
Graph = dict[Hashable, Any]


def _add(first: Any, second: Any) -> Any:
    """Return ``first + second``, but add lists item by item."""
    if isinstance(first, list):
        return [_add(*pair) for pair in zip(first, second, strict=True)]
    return first + second


def _add_all(*values: Any) -> Any:
    """Sum the arguments, adding lists item by item."""
    return reduce(_add, values)


def _as_list(*values: Any) -> list[Any]:
    return list(values)


def _identity(partition: Any) -> Any:
    return partition


def _compose(first: Reader, second: Reader, partition: Any) -> Any:
    return second(first(partition))


def _call(function: list[Callable[..., Any]], *arguments: Any) -> Any:
    """Call the function in a list of one, which a task of its own holds."""
    return function[0](*arguments)


def _read_pair(readers: tuple[Reader, Reader], pair: list[Any]) -> tuple[Any, ...]:
    """Apply each of two functions to its own item of a pair of partitions."""
    return tuple(read(each) for read, each in zip(readers, pair, strict=True))


def _numbered(read: Reader, function: Any, partition: Any, index: int) -> Any:
    return function(read(partition), index)


def _split(read: Reader, split: Any, stride: int, n_ways: int, partition: Any) -> Any:
    return split(read(partition), stride, n_ways)


def _join(join: Any, *parts: Any) -> Any:
    return join(list(parts))


def _add_tasks(
    graph: Graph, name: str, function: Any, arguments: list[tuple[Any, ...]]
) -> list[Any]:
    """Add a call of ``function`` for each tuple of arguments; return their keys.

    The function is a task of its own, so that its data is serialised only once.
    """
    name = f"{name}-{uuid.uuid4().hex}"
    graph[shared := f"function-{name}"] = (partial(_identity, [function]),)
    keys = [(name, index) for index in range(len(arguments))]
    for key, own in zip(keys, arguments, strict=True):
        graph[key] = (_call, shared, *own)
    return keys


@dataclass(frozen=True, eq=False)
class _Collection:
    """Some results of a graph, in the form that ``dask.compute`` takes."""

    graph: Graph
    keys: list[Any]
    __dask_scheduler__ = staticmethod(dask.threaded.get)

    @staticmethod
    def __dask_optimize__(graph: Graph, keys: Any, **options: Any) -> Graph:
        return graph

    def __dask_graph__(self) -> Graph:
        return self.graph

    def __dask_keys__(self) -> list[Any]:
        return self.keys

    def __dask_tokenize__(self) -> Any:
        return self.keys[0]

    def __dask_postcompute__(self) -> tuple[Any, tuple[()]]:
        return list, ()

    def __dask_postpersist__(self) -> tuple[Any, tuple[()]]:
        return self._with_graph, ()

    def _with_graph(self, graph: Graph, **options: Any) -> "_Collection":
        return _Collection(dict(graph), self.keys)


@dataclass(frozen=True, eq=False)
class DaskPartitions:
    """Partitions as the results of a graph, run on the ``Client`` or on local threads.

    Mapped functions are composed into ``read``, and run in the task that uses their
    result. So workers neither keep nor send intermediate results.
    """

    graph: Graph
    keys: list[Any]
    read: Reader = _identity
    in_memory = False

    @classmethod
    def of_lists(cls, columns: list["DaskPartitions"]) -> "DaskPartitions":
        """Return partitions that each list the same partition of all ``columns``."""
        graph = {key: task for each in columns for key, task in each.graph.items()}
        rows = list(zip(*(each.keys for each in columns), strict=True))
        return cls(graph, _add_tasks(graph, "zip", _as_list, rows))

    def __len__(self) -> int:
        return len(self.keys)

    def map(self, function: Reader) -> "DaskPartitions":
        return DaskPartitions(
            self.graph, self.keys, partial(_compose, self.read, function)
        )

    def map_numbered(self, function: Callable[[Any, int], Any]) -> "DaskPartitions":
        graph, numbered = dict(self.graph), partial(_numbered, self.read, function)
        arguments = [(key, index) for index, key in enumerate(self.keys)]
        return DaskPartitions(graph, _add_tasks(graph, "map", numbered, arguments))

    def zip(self, other: "DaskPartitions") -> "DaskPartitions":
        return self.of_lists([self, other]).map(
            partial(_read_pair, (self.read, other.read))
        )

    def _results(self, name: str) -> tuple[Graph, list[Any]]:
        """Return a new graph in which each partition is read, and those tasks' keys."""
        graph = dict(self.graph)
        return graph, _add_tasks(graph, name, self.read, [(key,) for key in self.keys])

    def sum(self, function: Reader) -> Any:
        # A fixed tree, so the result does not depend on which worker finishes first.
        graph, keys = self.map(function)._results("part")
        while len(keys) > 1:
            keys = _add_tasks(graph, "sum", _add_all, _runs(keys, _FAN_IN))
        return dask.compute(_Collection(graph, keys), traverse=False)[0][0]

    def joined(self, size: int, join: Callable[[list[Any]], Any]) -> "DaskPartitions":
        graph, keys = self._results("read")
        runs = _runs(keys, size)
        return DaskPartitions(
            graph, _add_tasks(graph, "join", partial(_join, join), runs)
        )

    def persist(self) -> "DaskPartitions":
        (kept,) = dask.persist(_Collection(*self._results("keep")), traverse=False)
        return DaskPartitions(kept.graph, kept.keys)

    def regroup(self, split: Any, join: Any) -> "DaskPartitions":
        # As in Dask's own shuffle by tasks, each stage sorts by one digit of the hash.
        n_stages = max(math.ceil(math.log(len(self), _MAX_WAYS)), 1)
        n_ways = math.ceil(len(self) ** (1 / n_stages))
        graph, read, keys = dict(self.graph), self.read, dict(enumerate(self.keys))
        for stride in (n_ways**stage for stage in range(n_stages)):
            cut = partial(_split, read, split, stride, n_ways)
            cuts = _add_tasks(graph, "split", cut, [(key,) for key in keys.values()])
            parts: dict[int, list[Any]] = {}
            for number, key in zip(keys, cuts, strict=True):
                first = number - number // stride % n_ways * stride
                for way in range(n_ways):
                    part = f"part-{key[0]}", number, way
                    graph[part] = (operator.getitem, key, way)
                    parts.setdefault(first + way * stride, []).append(part)
            arguments = [tuple(each) for each in parts.values()]
            joined = _add_tasks(graph, "join", partial(_join, join), arguments)
            read, keys = _identity, dict(zip(parts, joined, strict=True))
        return DaskPartitions(graph, list(keys.values()))

    def to_array(self, like: np.ndarray) -> Any:
        """Return partitions that are arrays as one Dask array. ``like`` has no rows."""
        graph, keys = self._results("predict")
        name, others = keys[0][0], (0,) * (like.ndim - 1)
        for key in keys:
            graph[*key, *others] = graph.pop(key)
        chunks = (np.nan,) * len(keys), *((size,) for size in like.shape[1:])
        return dask.array.Array(graph, name, chunks, meta=like)


def _runs(keys: list[Any], size: int) -> list[tuple[Any, ...]]:
    """Cut a list into runs of this size."""
    return [tuple(keys[start : start + size]) for start in range(0, len(keys), size)]
