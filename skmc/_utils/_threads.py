"""Run kernels on a pool of threads."""

import functools
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# Below this many rows, threads cost more than they save.
MANY_ROWS = 50_000

_count_cores = functools.cache(joblib.cpu_count)


@functools.cache
def _openmp() -> ThreadpoolController:
    """Return a controller of the loaded OpenMP libraries, to read their limits."""
    return ThreadpoolController().select(user_api="openmp")


def count_threads(n_jobs: int | None) -> int:
    """Convert ``n_jobs`` to a number of threads.

    None means all cores, within the OpenMP limits that scikit-learn's threads obey.
    Negative values count back from all cores, as in joblib.
    """
    cores = _count_cores()
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)
    # joblib sets this variable in its workers, to share the cores among them.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    limits = [library.num_threads for library in _openmp().lib_controllers]
    return max(min(cores, *limits, int(limit) if limit.isdigit() else cores), 1)


class _ThreadState(threading.local):
    """Thread-local state of ``Threads.map``."""

    turn: Any = None  # the lock that this thread holds under ``take_turns``
    is_in_map = False  # whether this thread is running a parallel ``map``


_thread_state = _ThreadState()


class Threads:
    """A thread pool whose ``map`` keeps the order, and uses the calling thread too.

    joblib's pool polls too slowly for tasks as short as a boosting step.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self.count = count_threads(n_jobs)

    @functools.cached_property
    def _executor(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.count - 1)

    def __enter__(self) -> "Threads":
        return self

    def __exit__(self, *exception: object) -> None:
        if "_executor" in vars(self):
            self._executor.shutdown(cancel_futures=True)

    def map(
        self, function: Callable[[T], R], items: Iterable[T], take_turns: bool = False
    ) -> list[R]:
        """Apply ``function`` to each item in parallel, and return a list of results.

        numpy releases the GIL in every call, and for short arrays the switch between
        threads costs more than the call. With ``take_turns``, only one thread runs at a
        time, except inside ``out_of_turn``.
        """
        items = list(items)
        if self.count == 1 or len(items) < 2:
            return [function(item) for item in items]
        if take_turns:
            function = functools.partial(_call_with_lock, threading.Lock(), function)
        function = functools.partial(_call_unless_failed, [], function)
        jobs = [(self._executor.submit(function, item), item) for item in items]
        # Waking a waiting thread is slow, so the caller runs items too, last first.
        was_in_map, _thread_state.is_in_map = _thread_state.is_in_map, True
        results = []
        try:
            for future, item in reversed(jobs):
                if future.cancel():  # no pool thread has started it
                    results.append(function(item))
                else:
                    results.append(future.result())
        finally:
            _thread_state.is_in_map = was_in_map
        return results[::-1]


def is_only_thread() -> bool:
    """Tell whether this is the main thread, and is not inside a parallel ``map``."""
    return (
        threading.current_thread() is threading.main_thread()
        and not _thread_state.is_in_map
    )


def _call_unless_failed(
    errors: list[BaseException], function: Callable[[T], R], item: T
) -> R:
    """Return ``function(item)``, or re-raise the first error of an earlier call.

    The threads share ``errors``, so no item starts after an error or Ctrl-C.
    """
    if errors:
        raise errors[0]
    try:
        return function(item)
    except BaseException as error:
        errors.append(error)
        raise


def _call_with_lock(turn: Any, function: Callable[[T], R], item: T) -> R:
    """Return ``function(item)``, holding the lock ``turn`` for the call.

    The lock is recorded for this thread, so that ``out_of_turn`` can release it.
    """
    with turn:
        _thread_state.turn = turn
        try:
            return function(item)
        finally:
            _thread_state.turn = None


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Release the lock of ``Threads.map(take_turns=True)`` for the block, if held.

    Use it around a long call that releases the GIL, so that other threads can run.
    """
    turn = _thread_state.turn
    if turn is None:
        yield
        return
    _thread_state.turn = None
    turn.release()
    try:
        yield
    finally:
        turn.acquire()
        _thread_state.turn = turn
