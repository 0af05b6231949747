"""Compile kernels on first use, and run them on threads."""

import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import joblib
import numba
from numba.core import event

T = TypeVar("T")
R = TypeVar("R")

# Below this many rows, threads cost more than they save.
MANY_ROWS = 50_000


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``function`` lazily, as serial code that releases the GIL.

    numba's own parallel mode is avoided: it loads a second OpenMP runtime beside
    torch's, and does not survive a fork. Its cache notices changes to a kernel's
    own file only, so a kernel calls no kernel of another file.
    """
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # no folder is writable, so compile in every process
        return numba.njit(function, **options)


class _CompileNotice(event.Listener):
    """Tell a person at a terminal, once, why the first call is slow."""

    shown = False

    def on_start(self, started: event.Event) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("skmc.")
        if ours and not self.shown and sys.stderr and sys.stderr.isatty():
            self.shown = True
            print("skmc: compiling kernels on first use ...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        """Say nothing more; numba requires the method."""


event.register("numba:compile", _CompileNotice())

_count_cores = functools.cache(joblib.cpu_count)


def count_threads(n_jobs: int | None) -> int:
    """Return how many threads to use; None is all that this process may take."""
    cores = _count_cores()
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(cores + 1 + n_jobs, 1)
    # joblib sets this variable in its workers, to share the cores among them.
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, max(int(limit), 1)) if limit.isdigit() else cores


class Threads:
    """A pool that maps in order. joblib's polls too slowly for steps this short."""

    def __init__(self, n_jobs: int | None) -> None:
        self.count = count_threads(n_jobs)
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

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
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.count - 1)
        if take_turns:
            function = functools.partial(_in_turn, threading.Lock(), function)
        return _share(function, items, self._pool, min(self.count, len(items)) - 1)


class _ThreadState(threading.local):
    turn: Any = None
    is_sharing = False


_held = _ThreadState()


def is_only_thread() -> bool:
    """Tell whether this is the main thread, with no helpers at work beside it."""
    return (
        threading.current_thread() is threading.main_thread() and not _held.is_sharing
    )


def _share(
    function: Callable[[T], R], items: list[T], pool: ThreadPoolExecutor, n_helpers: int
) -> list[R]:
    """Work beside the helpers, since waking a caller that waits takes too long."""
    results: dict[int, R] = {}
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        try:
            while (index := _pop(waiting)) is not None:
                results[index] = function(items[index])
        finally:
            waiting.clear()  # after an error or Ctrl-C, nobody starts another item

    helpers = [pool.submit(work) for _ in range(n_helpers)]
    was_sharing, _held.is_sharing = _held.is_sharing, True
    try:
        work()
    finally:
        _held.is_sharing = was_sharing
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(items))]


def _pop(waiting: list[int]) -> int | None:
    try:
        return waiting.pop()
    except IndexError:
        return None


def _in_turn(turn: Any, function: Callable[[T], R], item: T) -> R:
    with turn:
        _held.turn = turn
        try:
            return function(item)
        finally:
            _held.turn = None


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Let other threads have their turn during a long call."""
    turn = _held.turn
    if turn is None:
        yield
        return
    _held.turn = None
    turn.release()
    try:
        yield
    finally:
        turn.acquire()
        _held.turn = turn
