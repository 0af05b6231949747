"""Partitions on Dask. Nothing is cached, so a lost worker costs only time."""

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
    """Put a function, with whatever it carries, into the graph a single time."""
    return dask.delayed([function], name=f"function-{uuid.uuid4().hex}", traverse=False)


def _call(function: list[Callable[..., Any]], *arguments: Any) -> Any:
    return function[0](*arguments)


def _add(first: Any, second: Any) -> Any:
    if isinstance(first, list):
        return [_add(*pair) for pair in zip(first, second, strict=True)]
    return first + second


def _add_all(*values: Any) -> Any:
    return reduce(_add, values)


def _as_tuple(*values: Any) -> tuple[Any, ...]:
    return values


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    return dask.delayed(function, pure=False)(*arguments)


def _identity(partition: Any) -> Any:
    return partition


def _compose(
    first: Reader, second: Callable[..., Any], partition: Any, *rest: Any
) -> Any:
    return second(first(partition), *rest)


def _read_pair(
    readers: tuple[Reader, Reader], pair: tuple[Any, Any]
) -> tuple[Any, ...]:
    return tuple(read(partition) for read, partition in zip(readers, pair, strict=True))


def _exchange(lists: list[Any], join: Any, keys: Iterable[Any]) -> list[Any]:
    """For each key, join what each of the delayed lists holds there."""
    return [
        _task(join, [_task(operator.getitem, each, key) for each in lists])
        for key in keys
    ]


def _join_bundles(join: Any, bundles: list[list[Any]]) -> list[Any]:
    return [join(list(parts)) for parts in zip(*bundles, strict=True)]


@dataclass(frozen=True)
class DaskPartitions:
    """Delayed pieces. They run on the current ``Client``, or else on local threads.

    Maps are composed into ``read`` and run in the task that uses their result, so
    that workers neither keep nor send what lies between.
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
        # A task for each partition and part would swamp the scheduler. So parts travel in
        # bundles, and those from several pieces are joined before they are undone.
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
