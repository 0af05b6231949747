"""The ``Partitions`` protocol on Dask.

Nothing is cached, so a lost worker costs only time.
"""

import math
import operator
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import dask
import dask.array

_FAN_IN = 4
_MANY_TASKS = 2000

Reader = Callable[[Any], Any]


def _shared_function(function: Callable[..., Any]) -> Any:
    """Wrap a function in one Dask node, so that its data is serialised only once.

    The node holds a list of one item. Tasks run the function through ``_call``.
    """
    return dask.delayed([function], name=f"function-{uuid.uuid4().hex}", traverse=False)


def _call(function: list[Callable[..., Any]], *arguments: Any) -> Any:
    """Call the function that ``_shared_function`` wrapped in a list."""
    return function[0](*arguments)


def _add(first: Any, second: Any) -> Any:
    """Return ``first + second``, but add lists item by item."""
    if isinstance(first, list):
        return [_add(*pair) for pair in zip(first, second, strict=True)]
    return first + second


def _add_all(*values: Any) -> Any:
    """Sum the arguments, adding lists item by item."""
    return reduce(_add, values)


def _as_tuple(*values: Any) -> tuple[Any, ...]:
    return values


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a delayed call of ``function``, with a key of its own."""
    return dask.delayed(function, pure=False)(*arguments)


def _identity(partition: Any) -> Any:
    return partition


def _compose(
    first: Reader, second: Callable[..., Any], partition: Any, *rest: Any
) -> Any:
    """Return ``second(first(partition), *rest)``."""
    return second(first(partition), *rest)


def _read_pair(
    readers: tuple[Reader, Reader], pair: tuple[Any, Any]
) -> tuple[Any, ...]:
    """Apply each of two functions to its own item of a pair of partitions."""
    return tuple(read(partition) for read, partition in zip(readers, pair, strict=True))


def _exchange(lists: list[Any], join: Any, keys: Iterable[Any]) -> list[Any]:
    """Shuffle delayed lists: for each key, a task joins all the lists' items there.

    The task for key k computes ``join([each[k] for each in lists])``.
    """
    return [
        _task(join, [_task(operator.getitem, each, key) for each in lists])
        for key in keys
    ]


def _join_bundles(join: Any, bundles: list[list[Any]]) -> list[Any]:
    """Join several lists of parts position by position, into one list of parts."""
    return [join(list(parts)) for parts in zip(*bundles, strict=True)]


@dataclass(frozen=True)
class DaskPartitions:
    """Partitions as delayed objects, run on the current ``Client`` or local threads.

    Mapped functions are composed into ``read``, and run in the task that uses their
    result. So workers neither keep nor send intermediate results.
    """

    inputs: list[Any]
    read: Reader = _identity
    in_memory = False

    def __len__(self) -> int:
        return len(self.inputs)

    def map(self, function: Reader) -> "DaskPartitions":
        return DaskPartitions(self.inputs, partial(_compose, self.read, function))

    def zip(self, other: "DaskPartitions") -> "DaskPartitions":
        pairs = zip(self.inputs, other.inputs, strict=True)
        return DaskPartitions(
            [_task(_as_tuple, *pair) for pair in pairs],
            partial(_read_pair, (self.read, other.read)),
        )

    def tasks(self, function: Reader) -> list[Any]:
        """Return the delayed result of ``function`` for each partition."""
        shared = _shared_function(partial(_compose, self.read, function))
        return [_task(_call, shared, partition) for partition in self.inputs]

    def sum(self, function: Reader) -> Any:
        # A fixed tree, so the result does not depend on which worker finishes first.
        values = self.tasks(function)
        while len(values) > 1:
            values = [
                _task(_add_all, *values[i : i + _FAN_IN])
                for i in range(0, len(values), _FAN_IN)
            ]
        return values[0].compute()

    def regroup(self, split: Any, join: Any, n_parts: int) -> "DaskPartitions":
        shared = _shared_function(partial(_compose, self.read, split))
        splits = [
            _task(_call, shared, partition, index, n_parts)
            for index, partition in enumerate(self.inputs)
        ]
        if len(splits) * n_parts <= _MANY_TASKS:
            return DaskPartitions(_exchange(splits, join, range(n_parts)))
        # A task for each partition and part would swamp the scheduler. So shuffle in
        # two steps: join bundles of parts across several partitions, then unbundle.
        size, joined = math.isqrt(n_parts), []
        for start in range(0, n_parts, size):
            cut = slice(start, start + size)
            bundles = [
                _exchange(splits[at : at + size], partial(_join_bundles, join), [cut])[
                    0
                ]
                for at in range(0, len(splits), size)
            ]
            joined += _exchange(bundles, join, range(min(size, n_parts - start)))
        return DaskPartitions(joined)

    def run_in_waves(self, step: Any, merge: Any, waves: list[range]) -> Any:
        shared = _shared_function(partial(_compose, self.read, step))
        state = None
        for wave in waves:
            results = [_task(_call, shared, self.inputs[at], at, state) for at in wave]
            state = _task(merge, state, results)
        return dask.compute(state)[0]
