"""Compile kernels on first use."""

import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba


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


@functools.cache
def announce_compiling(first_kernel: Any) -> None:
    """Print a notice, once, if stderr is a terminal and the kernel is not cached."""
    folder = first_kernel.stats.cache_path
    is_cached = folder and any(Path(folder).glob(f"*{first_kernel.__name__}*"))
    if not is_cached and sys.stderr and sys.stderr.isatty():
        print("skmc: compiling kernels on first use ...", file=sys.stderr)
