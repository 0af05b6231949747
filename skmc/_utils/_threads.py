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
    """Return the libraries whose limit scikit-learn's own threads obey."""
    return ThreadpoolController().select(user_api="openmp")


def count_threads(n_jobs: int | None) -> int:
    """Return how many threads to use; None is all that this process may take."""
    cores = _count_cores()
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)
    # joblib sets this variable in its workers, to share the cores among them.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    limits = [library.num_threads for library in _openmp().lib_controllers]
    return max(min(cores, *limits, int(limit) if limit.isdigit() else cores), 1)


class _ThreadState(threading.local):
    turn: Any = None
    is_in_map = False


_thread_state = _ThreadState()


class Threads:
    """A pool that maps in order. joblib's polls too slowly for steps this short."""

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
        """Apply ``function`` to each item.

        numpy lets go of the GIL in every call, and for short arrays the handing over
        costs more than the call. With ``take_turns``, only one thread runs at a time,
        except inside ``out_of_turn``.
        """
        items = list(items)
        if self.count == 1 or len(items) < 2:
            return [function(item) for item in items]
        if take_turns:
            function = functools.partial(_call_with_lock, threading.Lock(), function)
        function = functools.partial(_call_unless_failed, [], function)
        jobs = [(self._executor.submit(function, item), item) for item in items]
        # Waking a caller that waits takes too long, so it works from the other end.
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
    """Tell whether this is the main thread, with no helpers at work beside it."""
    return (
        threading.current_thread() is threading.main_thread()
        and not _thread_state.is_in_map
    )


def _call_unless_failed(
    errors: list[BaseException], function: Callable[[T], R], item: T
) -> R:
    """After an error or Ctrl-C in any thread, start no other item."""
    if errors:
        raise errors[0]
    try:
        return function(item)
    except BaseException as error:
        errors.append(error)
        raise


def _call_with_lock(turn: Any, function: Callable[[T], R], item: T) -> R:
    with turn:
        _thread_state.turn = turn
        try:
            return function(item)
        finally:
            _thread_state.turn = None


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let other threads have their turn during a long call."""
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
