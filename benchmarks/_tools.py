"""Arguments, timing and tables that the benchmarks share."""

import argparse
import logging
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def parser(description: str | None, with_data: bool = False) -> argparse.ArgumentParser:
    """Start a benchmark's command line, and keep the peers' chatter off it."""
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    arguments = argparse.ArgumentParser(description=description)
    if with_data:
        arguments.add_argument(
            "--data",
            type=Path,
            metavar="DIR",
            help=(
                "a folder of Parquet files with a manifest.json (default: the "
                "bundled sets)"
            ),
        )
        arguments.add_argument(
            "--only", nargs="+", metavar="NAME", help="data sets to run"
        )
    return arguments


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    """Return the result of ``work``, and its median time in seconds."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return result, float(np.median(seconds))


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))


def show(title: str, table: pd.DataFrame | pd.Series) -> None:
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)
